//! The stamp rules that rows of the builtin table name.

use fusedml_kernel::Scalar;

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

pub fn reshape(args: &[&Stamp], results: &mut [Stamp]) {
    let density = args[0].density.filter(|_| args[0].ty == Type::Matrix);
    results[0] = Stamp { density, ..Stamp::matrix(args[1].extent, args[2].extent) };
}

pub fn bias_row(args: &[&Stamp], results: &mut [Stamp]) {
    results[0] = Stamp::matrix(Dim::ONE, args[1].extent);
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
    let along = args.iter().try_fold(0u64, |sum, x| sum.checked_add(dims(x).0.constant()?));
    let weighted: Option<f64> = args.iter().map(|x| Some(x.density? * dims(x).0.constant()? as f64)).sum();
    let densest = || args.iter().try_fold(0.0, |most, x| Some(x.density?.max(most)));
    result.density = weighted.zip(along).map(|(sum, along)| sum / along.max(1) as f64).or_else(densest);
    let shared = || args.iter().map(|x| dims(x).1);
    let across = shared().find(|&dim| dim.constant().is_some()).or_else(|| shared().find(|&dim| dim != Dim::Unknown));
    (along.map_or(Dim::Unknown, Dim::Const), across.unwrap_or_default())
}

pub fn table(args: &[&Stamp], results: &mut [Stamp]) {
    let (rows, cols) = match args[2..] {
        [rows, cols] | [_, rows, cols] | [_, rows, cols, _] => (rows, cols),
        _ => (args[0], args[1]),
    };
    results[0] = Stamp::matrix(rows.extent, cols.extent);
    let entries = args[..2].iter().filter(|x| x.ty == Type::Matrix).find_map(|x| x.cells());
    results[0].density =
        entries.zip(results[0].cells()).map(|(entries, cells)| (entries as f64 / cells.max(1) as f64).min(1.0));
}

/// The arguments start `(path, data_type, value_type, format, rows, cols)`.
pub fn read(args: &[&Stamp], results: &mut [Stamp]) {
    let text = |at: usize| args[at].constant.as_ref().map(|text| text.to_text().to_ascii_lowercase());
    results[0].ty = match (text(1).as_deref(), text(2).as_deref()) {
        (Some("matrix"), _) => Type::Matrix,
        (Some("frame"), _) => Type::Frame,
        (Some("list"), _) => Type::List,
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

/// The value of a constant string.
fn text(arg: &Stamp) -> Option<&str> {
    if let Some(Scalar::Str(text)) = &arg.constant { Some(text) } else { None }
}

/// Every result has the shape of the first argument.
pub fn same_shape(args: &[&Stamp], results: &mut [Stamp]) {
    results.fill(Stamp::matrix(args[0].rows, args[0].cols));
}

/// The cells of the first argument, in another order.
pub fn same_cells(args: &[&Stamp], results: &mut [Stamp]) {
    results[0] = Stamp { density: args[0].density, ..Stamp::matrix(args[0].rows, args[0].cols) };
}

pub fn per_row(args: &[&Stamp], results: &mut [Stamp]) {
    results[0] = Stamp::matrix(args[0].rows, Dim::ONE);
}

pub fn per_col(args: &[&Stamp], results: &mut [Stamp]) {
    results[0] = Stamp::matrix(Dim::ONE, args[0].cols);
}

pub fn column(_: &[&Stamp], results: &mut [Stamp]) {
    results[0].cols = Dim::ONE;
}

pub fn rand(args: &[&Stamp], results: &mut [Stamp]) {
    let density = args[4].number().filter(|share| (0.0..=1.0).contains(share));
    results[0] = Stamp { density, ..Stamp::matrix(args[0].extent, args[1].extent) };
}

pub fn sample(args: &[&Stamp], results: &mut [Stamp]) {
    results[0] = Stamp { density: Some(1.0), ..Stamp::matrix(args[1].extent, Dim::ONE) };
}

pub fn order(args: &[&Stamp], results: &mut [Stamp]) {
    match args[3].number() {
        Some(0.0) => same_cells(args, results),
        Some(_) => per_row(args, results),
        None => results[0].rows = args[0].rows,
    }
}

pub fn remove_empty(args: &[&Stamp], results: &mut [Stamp]) {
    replace(args, results);
    let (result, margin) = (&mut results[0], text(args[1]));
    result.density = args[0].density;
    if margin != Some("cols") {
        result.rows = Dim::Unknown;
    }
    if margin != Some("rows") {
        result.cols = Dim::Unknown;
    }
}

pub fn replace(args: &[&Stamp], results: &mut [Stamp]) {
    if let ty @ (Type::Matrix | Type::Frame) = args[0].ty {
        let density = args[0].density.filter(|_| args[1].number().is_some_and(|pattern| pattern != 0.0));
        results[0] = Stamp { ty, density, ..Stamp::matrix(args[0].rows, args[0].cols) };
    }
}

pub fn diag(args: &[&Stamp], results: &mut [Stamp]) {
    let Stamp { rows, cols, .. } = *args[0];
    results[0].rows = rows;
    if cols == Dim::ONE {
        results[0].cols = rows;
        results[0].density = rows.constant().map(|n| 1.0 / n.max(1) as f64).or(Some(1e-2));
    } else if cols.constant().is_some() || cols.same(rows) {
        results[0].cols = Dim::ONE;
    }
}

pub fn aggregate(args: &[&Stamp], results: &mut [Stamp]) {
    // A row vector may be read as a column.
    let is_tall = args[0].rows.constant().is_some_and(|rows| rows != 1) || args[0].rows.same(args[1].rows);
    let cols =
        if args[0].cols == Dim::ONE || (is_tall && args[1].cols == Dim::ONE) { args[0].cols } else { Dim::Unknown };
    results[0] = Stamp::matrix(args[4].extent, cols);
}

pub fn quantile(args: &[&Stamp], results: &mut [Stamp]) {
    let p = if args[2].ty == Type::Null { args[1] } else { args[2] };
    if p.is_matrix() {
        results[0] = Stamp::matrix(p.rows, p.cols);
    } else if p.ty.is_scalar() {
        results[0].ty = Type::Double;
    }
}

pub fn unique(args: &[&Stamp], results: &mut [Stamp]) {
    match text(args[1]) {
        Some("rc") => results[0].cols = Dim::ONE,
        Some("r") => results[0].rows = args[0].rows,
        Some("c") => results[0].cols = args[0].cols,
        _ => {}
    }
}

pub fn count_distinct(args: &[&Stamp], results: &mut [Stamp]) {
    match text(args[args.len() - 1]) {
        Some("rc") => results[0].ty = Type::Int,
        Some("r") => per_row(args, results),
        Some("c") => per_col(args, results),
        _ => {}
    }
}

pub fn solve(args: &[&Stamp], results: &mut [Stamp]) {
    results[0] = Stamp::matrix(args[0].cols, args[1].cols);
}

pub fn eigen(args: &[&Stamp], results: &mut [Stamp]) {
    same_shape(args, results);
    per_row(args, results);
}

pub fn svd(args: &[&Stamp], results: &mut [Stamp]) {
    let Stamp { rows, cols, .. } = *args[0];
    let rank = rows.constant().zip(cols.constant()).map_or(rows.meet(cols), |(rows, cols)| Dim::Const(rows.min(cols)));
    results.iter_mut().zip([rows, rank, cols]).for_each(|(result, rows)| *result = Stamp::matrix(rows, rank));
}

pub fn einsum(args: &[&Stamp], results: &mut [Stamp]) {
    match text(args[0]).and_then(|spec| spec.split_once("->")).map(|(_, output)| output.trim().len()) {
        Some(0) => results[0].ty = Type::Double,
        Some(1) => results[0] = Stamp::matrix(Dim::Unknown, Dim::ONE),
        Some(_) => results[0].ty = Type::Matrix,
        None => {}
    }
}

/// The first result has a row for each of the first argument.
pub fn same_rows(args: &[&Stamp], results: &mut [Stamp]) {
    results[0].rows = args[0].rows;
}

pub fn rows_of_second(args: &[&Stamp], results: &mut [Stamp]) {
    same_rows(&args[1..], results);
}

/// Images, then columns with a cell for each channel, as the third argument is.
pub fn batch_norm(args: &[&Stamp], results: &mut [Stamp]) {
    same_shape(&args[2..], results);
    same_shape(args, &mut results[..1]);
}

/// Each result has the shape of the argument in its place.
pub fn gradients(args: &[&Stamp], results: &mut [Stamp]) {
    results.iter_mut().zip(args).for_each(|(result, arg)| *result = Stamp::matrix(arg.rows, arg.cols));
}
