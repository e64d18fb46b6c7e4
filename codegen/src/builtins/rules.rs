//! The stamp rules that rows of the builtin table name.

use crate::ir::{Dim, Stamp, Type};

pub fn as_scalar(args: &[&Stamp], results: &mut [Stamp]) {
    match args[0].ty {
        Type::Matrix => results[0].ty = Type::Double,
        Type::Bool | Type::Int | Type::Double | Type::Str | Type::Number => results[0] = args[0].clone(),
        _ => {}
    }
}

pub fn as_matrix(args: &[&Stamp], results: &mut [Stamp]) {
    match args[0].ty {
        Type::Matrix => results[0] = args[0].clone(),
        Type::Frame => results[0] = Stamp::matrix(args[0].rows, args[0].cols),
        Type::Null | Type::List | Type::Any => {}
        _ => results[0] = Stamp::matrix(Dim::Const(1), Dim::Const(1)),
    }
}

/// The extent that an integer argument gives.
fn extent(arg: &Stamp) -> Dim {
    arg.constant.as_ref().and_then(|x| u64::try_from(x.to_int().ok()?).ok()).map_or(Dim::Unknown, Dim::Const)
}

fn known(dim: Dim) -> Option<u64> {
    if let Dim::Const(extent) = dim { Some(extent) } else { None }
}

fn cells(x: &Stamp) -> Option<f64> {
    Some(known(x.rows)? as f64 * known(x.cols)? as f64)
}

pub fn reshape(args: &[&Stamp], results: &mut [Stamp]) {
    let density = args[0].density.filter(|_| args[0].ty == Type::Matrix);
    results[0] = Stamp { density, ..Stamp::matrix(extent(args[1]), extent(args[2])) };
}

pub fn cbind(args: &[&Stamp], results: &mut [Stamp]) {
    let (cols, rows) = bind(args, &mut results[0], |x| (x.cols, x.rows));
    (results[0].rows, results[0].cols) = (rows, cols);
}

pub fn rbind(args: &[&Stamp], results: &mut [Stamp]) {
    (results[0].rows, results[0].cols) = bind(args, &mut results[0], |x| (x.rows, x.cols));
}

/// Sets the type and density. `dims` gives the extent that adds up, then the one that is shared.
fn bind(args: &[&Stamp], result: &mut Stamp, dims: fn(&Stamp) -> (Dim, Dim)) -> (Dim, Dim) {
    result.ty = match args[0].ty {
        Type::List if args.len() == 1 => Type::Any,
        ty @ (Type::Null | Type::Matrix | Type::Frame | Type::List | Type::Any) => ty,
        _ => Type::Str,
    };
    if result.ty != Type::Matrix {
        return (Dim::Unknown, Dim::Unknown);
    }
    let along = args.iter().try_fold(0u64, |sum, x| sum.checked_add(known(dims(x).0)?));
    let weighted: Option<f64> = args.iter().map(|x| Some(x.density? * known(dims(x).0)? as f64)).sum();
    let densest = || args.iter().try_fold(0.0, |most, x| Some(x.density?.max(most)));
    result.density = weighted.zip(along).map(|(sum, along)| sum / along.max(1) as f64).or_else(densest);
    let shared = || args.iter().map(|x| dims(x).1);
    let across = shared().find(|&dim| known(dim).is_some()).or_else(|| shared().find(|&dim| dim != Dim::Unknown));
    (along.map_or(Dim::Unknown, Dim::Const), across.unwrap_or_default())
}

pub fn table(args: &[&Stamp], results: &mut [Stamp]) {
    let (rows, cols) = match args[2..] {
        [rows, cols] | [_, rows, cols] | [_, rows, cols, _] => (rows, cols),
        _ => (args[0], args[1]),
    };
    results[0] = Stamp::matrix(extent(rows), extent(cols));
    let entries = args[..2].iter().filter(|x| x.ty == Type::Matrix).find_map(|x| cells(x));
    results[0].density = entries.zip(cells(&results[0])).map(|(entries, cells)| (entries / cells.max(1.0)).min(1.0));
}

/// The arguments start `(path, data_type, value_type, format, rows, cols)`.
pub fn read(args: &[&Stamp], results: &mut [Stamp]) {
    let text = |at: usize| args[at].constant.as_ref().map(|text| text.to_text().to_ascii_lowercase());
    results[0].ty = match (text(1).as_deref(), text(2).as_deref()) {
        (Some("matrix"), _) => Type::Matrix,
        (Some("frame"), _) => Type::Frame,
        (Some("scalar"), Some("double")) => Type::Double,
        (Some("scalar"), Some("int")) => Type::Int,
        (Some("scalar"), Some("boolean")) => Type::Bool,
        (Some("scalar"), Some("string")) => Type::Str,
        (Some("scalar"), _) => Type::Scalar,
        _ => Type::Any,
    };
    if results[0].ty == Type::Matrix {
        // Data of another size is an error. A LIBSVM file has a column of labels beside its `cols`.
        let stated = |at: usize| args[at].constant.as_ref()?.to_int().ok()?.try_into().ok().map(Dim::Const);
        results[0].rows = stated(4).unwrap_or_default();
        results[0].cols = stated(5).filter(|_| text(3).is_some_and(|name| !name.contains("svm"))).unwrap_or_default();
    }
}
