//! The stamp of each operator's result, given those of its arguments and that it succeeds.

use fusedml_kernel::plan::Literal;
use fusedml_kernel::{AggOp, Axis, BinaryOp, Scalar, ScalarType, UnaryOp};

use super::effects::within;
use super::{Dim, Op, Stamp, Type};

/// Longer strings are built at run time, so that folding `s = s + s` cannot exhaust memory.
const LONGEST_FOLDED_STRING: usize = 4096;

/// For the operators that have one result and no row in the builtin table.
pub(super) fn stamp(op: &Op, args: &[&Stamp]) -> Stamp {
    match *op {
        Op::Const(ref value) => Stamp::of_constant(value.clone()),
        Op::Null => Stamp::of(Type::Null),
        Op::Unary(op) => unary(op, args[0]),
        Op::Binary(op) => checked(binary(op, args[0], args[1]), args),
        Op::Select => checked(select(args[0], args[1], args[2]), args),
        Op::Aggregate(op, axis) => aggregate(op, axis, args[0]),
        Op::MatMul => product(args[0], args[1]),
        Op::Transpose if args[0].is_matrix() => Stamp { rows: args[0].cols, cols: args[0].rows, ..args[0].clone() },
        Op::Transpose => {
            Stamp::of(if matches!(args[0].ty, Type::Frame | Type::Any) { args[0].ty } else { Type::Matrix })
        }
        Op::Rows => Stamp::of_extent(args[0].rows),
        Op::Cols => Stamp::of_extent(args[0].cols),
        Op::Slice => match args[0].ty {
            Type::Matrix | Type::Frame => {
                let (rows, cols) = args[0].range([args[1], args[2], args[3], args[4]]);
                let is_inside = within(args[1], args[2], args[0].rows) && within(args[3], args[4], args[0].cols);
                Stamp { rows, cols, fill: args[0].fill.filter(|_| is_inside), ..args[0].clone() }
            }
            Type::List => Stamp::of(Type::List),
            _ => Stamp::default(),
        },
        Op::AssignSlice | Op::SetCell => match args[0].ty {
            Type::Matrix | Type::Frame => {
                Stamp { density: args[0].density.filter(|&density| density == 1.0), fill: None, ..args[0].clone() }
            }
            Type::List => Stamp::of(Type::List),
            _ => Stamp::default(),
        },
        Op::GetCell => Stamp::of(Type::Double),
        Op::Fill => filled(args[0].number(), Some(1.0), args[1].extent, args[2].extent),
        Op::Seq => Stamp { density: Some(1.0), ..Stamp::matrix(seq_length(args[0], args[1], args[2]), Dim::ONE) },
        Op::Coerce(to) => coerce(args[0], to),
        _ => Stamp::default(),
    }
}

/// A matrix whose cells are known is replaced by them, so they are known only if its shapes cannot raise an error.
fn checked(result: Stamp, args: &[&Stamp]) -> Stamp {
    Stamp { fill: result.fill.filter(|_| args.iter().all(|arg| arg.broadcasts_to(&result))), ..result }
}

fn folded(result: Result<Scalar, String>) -> Option<Stamp> {
    let fits = |value: &Scalar| !matches!(value, Scalar::Str(text) if text.len() > LONGEST_FOLDED_STRING);
    result.ok().filter(fits).map(Stamp::of_constant)
}

fn filled(cell: Option<f64>, density: Option<f64>, rows: Dim, cols: Dim) -> Stamp {
    let density = cell.map(|cell| f64::from(cell != 0.0)).or(density);
    Stamp { fill: cell.map(Literal), density, ..Stamp::matrix(rows, cols) }
}

/// The scalar types that a scalar of this type may have.
fn possible(ty: Type) -> impl Iterator<Item = ScalarType> {
    let all = [ScalarType::Bool, ScalarType::Int, ScalarType::Double, ScalarType::Str];
    all.into_iter().filter(move |&each| Type::from(each).fits(ty))
}

/// An operator that fails for every type still needs one for its result.
fn either(types: impl Iterator<Item = ScalarType>) -> Stamp {
    Stamp::of(types.map(Type::from).reduce(Type::meet).unwrap_or(Type::Double))
}

fn unary(op: UnaryOp, x: &Stamp) -> Stamp {
    if x.is_matrix() {
        let density = if op.apply(0.0) == 0.0 { x.density } else { Some(1.0) };
        filled(x.uniform().map(|x| op.apply(x)), density, x.rows, x.cols)
    } else if x.ty.is_scalar() {
        let constant = x.constant.as_ref().and_then(|x| folded(Scalar::unary(op, x)));
        constant.unwrap_or_else(|| either(possible(x.ty).filter_map(|x| ScalarType::of_unary(op, x))))
    } else {
        Stamp::default()
    }
}

fn binary(op: BinaryOp, a: &Stamp, b: &Stamp) -> Stamp {
    let has = |ty| a.ty == ty || b.ty == ty;
    if a.ty.is_scalar() && b.ty.is_scalar() {
        let constant = a.constant.as_ref().zip(b.constant.as_ref()).and_then(|(a, b)| folded(Scalar::binary(op, a, b)));
        let types = possible(a.ty).flat_map(|a| possible(b.ty).filter_map(move |b| ScalarType::of_binary(op, a, b)));
        constant.unwrap_or_else(|| either(types))
    } else if op == BinaryOp::Add && has(Type::Str) && !has(Type::Frame) {
        Stamp::of(Type::Str)
    } else if has(Type::Matrix) && !has(Type::Frame) {
        let ((a_rows, a_cols), (b_rows, b_cols)) = (a.shape(), b.shape());
        let cell = a.uniform().zip(b.uniform()).map(|(a, b)| op.apply(a, b));
        filled(cell, binary_density(op, a, b), a_rows.broadcast(b_rows), a_cols.broadcast(b_cols))
    } else {
        Stamp::default()
    }
}

/// Takes the operands' zeros to fall independently, and their other cells to be finite.
fn binary_density(op: BinaryOp, a: &Stamp, b: &Stamp) -> Option<f64> {
    let density = |x: &Stamp| if x.is_matrix() { x.density } else { Some(f64::from(x.number() != Some(0.0))) };
    let (left, right) = (density(a), density(b));
    if matches!(op, BinaryOp::Mul | BinaryOp::And) {
        return match (left, right) {
            (Some(left), Some(right)) => Some(left * right),
            _ => left.or(right).filter(|&density| density < 1.0),
        };
    }
    let keeps_zero = |a, b| op.apply(a, b) == 0.0;
    match (a.number(), b.number()) {
        (_, Some(b)) if keeps_zero(0.0, b) => left,
        (Some(a), _) if keeps_zero(a, 0.0) => right,
        (None, None) if op == BinaryOp::Div => left,
        (None, None) if keeps_zero(0.0, 0.0) => match (left, right) {
            (Some(left), Some(right)) => Some(left + right - left * right),
            _ => left.or(right).filter(|&density| density == 1.0),
        },
        _ => Some(1.0),
    }
}

fn select(test: &Stamp, yes: &Stamp, no: &Stamp) -> Stamp {
    if test.ty.is_scalar() && ((yes.ty.is_scalar() && no.ty.is_scalar()) || (yes.is_matrix() && no.is_matrix())) {
        yes.meet(no)
    } else if [test, yes, no].iter().any(|arg| arg.is_matrix()) {
        let (rows, cols) = [yes, no]
            .iter()
            .fold(test.shape(), |(rows, cols), arg| (rows.broadcast(arg.shape().0), cols.broadcast(arg.shape().1)));
        Stamp::matrix(rows, cols)
    } else {
        Stamp::default()
    }
}

fn aggregate(op: AggOp, axis: Axis, x: &Stamp) -> Stamp {
    let (rows, cols) = x.shape();
    let (rows, cols, reduced) = match axis {
        Axis::All => return Stamp::of(Type::Double),
        Axis::Row => (rows, Dim::ONE, cols),
        Axis::Col => (Dim::ONE, cols, rows),
    };
    let indexes = matches!(op, AggOp::IndexMax | AggOp::IndexMin);
    let density = if indexes { Some(1.0) } else { any_of(x.density, reduced) };
    Stamp { density, ..Stamp::matrix(rows, cols) }
}

fn product(a: &Stamp, b: &Stamp) -> Stamp {
    let term = a.density.zip(b.density).map(|(a, b)| a * b);
    let inner = if a.cols.constant().is_some() { a.cols } else { b.rows };
    let (rows, cols) = if a.is_matrix() && b.is_matrix() { (a.rows, b.cols) } else { Default::default() };
    Stamp { density: any_of(term, inner), ..Stamp::matrix(rows, cols) }
}

/// The chance that any of `count` cells is not zero.
fn any_of(density: Option<f64>, count: Dim) -> Option<f64> {
    match count {
        Dim::Const(count) => density.map(|density| 1.0 - (1.0 - density).powf(count as f64)),
        _ => density.filter(|&density| density == 1.0),
    }
}

fn seq_length(from: &Stamp, to: &Stamp, step: &Stamp) -> Dim {
    // Only whole numbers that add up exactly: otherwise the length depends on rounding.
    let whole = |x: &Stamp| x.number().filter(|x| x.fract() == 0.0 && x.abs() < 1e15);
    match (whole(from), whole(to), whole(step)) {
        (Some(from), Some(to), _) if step.ty == Type::Null => Dim::Const((to - from).abs() as u64 + 1),
        (Some(from), Some(to), Some(step)) if step != 0.0 && (to - from) * step >= 0.0 => {
            Dim::Const((to - from).abs() as u64 / step.abs() as u64 + 1)
        }
        (Some(1.0), None, Some(1.0)) if to.ty == Type::Int => to.extent,
        _ => Dim::Unknown,
    }
}

fn coerce(x: &Stamp, to: Type) -> Stamp {
    if x.ty != Type::Null && x.ty.fits(to) {
        return x.clone();
    }
    let constant = x.constant.as_ref().zip(to.scalar()).and_then(|(x, to)| folded(x.cast(to)));
    let keeps_extent = x.ty.is_number() && matches!(to, Type::Int | Type::Double);
    constant.unwrap_or(Stamp { extent: if keeps_extent { x.extent } else { Dim::Unknown }, ..Stamp::of(to) })
}
