//! Matrices of one number, sequences, and matrices with no cells.

use fusedml_kernel::{AggOp, Axis, BinaryOp};

use super::*;
use crate::ir::{Dim, Type};

/// The number in every cell of a matrix.
fn cell_of(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    match e.expr(value) {
        Fill(cell, ..) if e.ty(cell).is_number() => Some(cell),
        _ => e.stamp(value).fill.map(|cell| cell.0).map(|cell| e.constant(cell)),
    }
}

/// `exp(matrix(x, n, m)) + y` is `matrix(exp(x) + y, n, m)`.
pub fn cellwise_on_constant_matrix(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let args = e.args(value);
    let matrix = args.iter().copied().find(|&arg| e.is_matrix(arg))?;
    let Fill(cell, rows, cols) = e.expr(matrix) else { return None };
    let numbers: Args = args.iter().map(|&arg| if arg == matrix { cell } else { arg }).collect();
    if !numbers.iter().all(|&number| e.ty(number).is_number()) {
        return None;
    }
    let cells: Args = numbers.into_iter().map(|number| e.double(number)).collect();
    let cell = e.op(e.definition(value)?.op.clone(), &cells);
    let cell = e.double(cell);
    Some(e.build_for(matrix, Fill(cell, rows, cols)))
}

/// `X * matrix(c, n, m)` is `X * c`, unless the constant matrix is what gives the result its shape.
pub fn constant_matrix_operand(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let mut args = e.args(value);
    for index in 0..args.len() {
        let covered = |&other: &ValueId| other != args[index] && e.is_matrix(other) && e.broadcasts(args[index], other);
        if args.iter().any(covered)
            && let Some(cell) = cell_of(e, args[index])
        {
            args[index] = cell;
            return Some(e.op(e.definition(value)?.op.clone(), &args));
        }
    }
    None
}

pub fn transposed_constant(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Transpose(x) = e.expr(value) else { return None };
    let Fill(cell, rows, cols) = e.expr(x) else { return None };
    Some(e.build_for(x, Fill(cell, cols, rows)))
}

/// A part of a constant matrix, within bounds, holds the same number.
pub fn slice_of_constant(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let (Slice(x, _) | GetCell(x, ..)) = e.expr(value) else { return None };
    let cell = if e.succeeds(value) { cell_of(e, x)? } else { return None };
    if !e.is_matrix(value) {
        return Some(e.double(cell));
    }
    let (rows, cols) = e.shape(value);
    let [rows, cols] = [rows.constant()?, cols.constant()?].map(|extent| e.constant(extent as i64));
    Some(e.build(Fill(cell, rows, cols)))
}

/// The first term, the step and the length of a sequence of whole numbers, all small enough to add up exactly.
fn whole_seq(e: &Editor, value: ValueId) -> Option<[f64; 3]> {
    let Seq(from, to, step) = e.expr(value) else { return None };
    let (length, from, to) = (e.shape(value).0.constant()? as f64, e.number(from)?, e.number(to)?);
    let step = if e.ty(step) == Type::Null { 1_f64.copysign(to - from) } else { e.number(step)? };
    Some([from, step, length]).filter(|_| from.abs().max(to.abs()) * length < 1e15)
}

fn build_seq(e: &mut Editor, [from, step, length]: [f64; 3]) -> ValueId {
    let [from, to, step] = [from, from + step * (length - 1.0), step].map(|x| e.constant(x));
    e.build(Seq(from, to, step))
}

/// `seq(1, 9) + 1` is `seq(2, 10)`.
pub fn shifted_seq(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Binary(op @ (BinaryOp::Add | BinaryOp::Sub), x, shift) = e.expr(value) else { return None };
    let shift = e.number(shift).filter(|shift| shift.fract() == 0.0 && shift.abs() < 1e12)?;
    let [from, step, length] = whole_seq(e, x)?;
    Some(build_seq(e, [op.apply(from, shift), step, length]))
}

/// `rev(seq(1, 9))` is `seq(9, 1, -1)`.
pub fn reversed_seq(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let [from, step, length] = whole_seq(e, e.args(value)[0])?;
    Some(build_seq(e, [from + step * (length - 1.0), -step, length]))
}

/// Sums and extremes of a constant matrix, and the sum of a sequence or of no cells.
pub fn aggregate_of_constants(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Aggregate(op, axis, x) = e.expr(value) else { return None };
    let (rows, cols) = if e.is_matrix(x) { e.shape(x) } else { return None };
    let count = match axis {
        Axis::All if rows == Dim::Const(0) || cols == Dim::Const(0) => 0,
        Axis::All => e.stamp(x).cells()?,
        Axis::Row => cols.constant()?,
        Axis::Col => rows.constant()?,
    };
    let cell = match (op, e.stamp(x).uniform(), whole_seq(e, x)) {
        (AggOp::Sum, ..) if count == 0 => 0.0,
        (AggOp::Sum, _, Some([from, step, n])) if axis == Axis::All => n * from + n * (n - 1.0) / 2.0 * step,
        (AggOp::Sum, Some(cell), _) => cell * count as f64 + 0.0,
        (AggOp::Min | AggOp::Max, Some(cell), _) if count > 0 => cell,
        _ => return None,
    };
    let (cell, one) = (e.constant(cell), e.constant(1));
    let (rows, cols) = match axis {
        Axis::All => return Some(cell),
        Axis::Row => (e.build(Rows(x)), one),
        Axis::Col => (one, e.build(Cols(x))),
    };
    Some(e.build(Fill(cell, rows, cols)))
}

/// A product over no terms is zero, and so is one of zeros with a matrix that is proven finite.
pub fn empty_product(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let MatMul(a, b) = e.expr(value) else { return None };
    let is_finite = |x| algebra::is_truth(e, x) || e.stamp(x).uniform().is_some_and(f64::is_finite);
    let annuls = |zeros, x| e.stamp(zeros).uniform() == Some(0.0) && is_finite(x);
    (e.succeeds(value) && (e.shape(a).1 == Dim::Const(0) || annuls(a, b) || annuls(b, a))).then(|| {
        let (zero, rows, cols) = (e.constant(0.0), e.build(Rows(a)), e.build(Cols(b)));
        e.build(Fill(zero, rows, cols))
    })
}

/// `rbind(E, X)` is `X` where `E` has its columns and no rows; likewise `cbind`.
pub fn empty_append(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let (Builtin(name, _), &[a, b]) = (e.expr(value), &e.args(value)[..]) else { return None };
    let oriented = |x| if name == "rbind" { e.shape(x) } else { (e.shape(x).1, e.shape(x).0) };
    let adds_nothing = |empty, x| oriented(empty).0 == Dim::Const(0) && oriented(empty).1.same(oriented(x).1);
    let pairs = [(a, b), (b, a)].into_iter().filter(|_| e.is_matrix(a) && e.is_matrix(b));
    pairs.filter(|&(empty, x)| adds_nothing(empty, x)).map(|(_, x)| x).next()
}
