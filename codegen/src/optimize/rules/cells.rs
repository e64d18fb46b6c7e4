//! Casts, and 1 x 1 matrices. Such a matrix becomes scalar arithmetic inside `matrix(x, 1, 1)`, which is dead unless
//! the matrix escapes.

use fusedml_kernel::{AggOp, Axis, BinaryOp};

use super::*;
use crate::ir::{Dim, Type};

fn is_cell(e: &Editor, value: ValueId) -> bool {
    e.is_matrix(value) && e.shape(value) == (Dim::ONE, Dim::ONE)
}

/// The double in a 1 x 1 matrix, or a number as a double.
fn unboxed(e: &mut Editor, value: ValueId) -> ValueId {
    if !e.is_matrix(value) {
        return e.double(value);
    }
    let one = e.constant(1);
    e.build(GetCell(value, one, one))
}

fn boxed(e: &mut Editor, number: ValueId) -> ValueId {
    let (cell, one) = (e.double(number), e.constant(1));
    e.build(Fill(cell, one, one))
}

/// The row and the column of a range of one cell.
fn position(e: &mut Editor, [row, _, col, _]: [ValueId; 4]) -> Option<[ValueId; 2]> {
    let is_index = |bound| e.ty(bound) == Type::Null || e.ty(bound).is_number();
    (is_index(row) && is_index(col))
        .then(|| [row, col].map(|bound| if e.ty(bound) == Type::Null { e.constant(1) } else { bound }))
}

/// A cast to the type that a value already has.
pub fn redundant_cast(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let (ty, x) = match e.expr(value) {
        Coerce(ty, x) => (ty, x),
        Builtin("as.scalar", x) => (Type::Scalar, x),
        Builtin("as.matrix", x) => (Type::Matrix, x),
        _ => return None,
    };
    (e.ty(x) != Type::Null && e.ty(x).fits(ty)).then_some(x)
}

/// `as.scalar` of a 1 x 1 matrix reads its cell, and `as.matrix` of a number fills one.
pub fn cast_of_cell(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    match e.expr(value) {
        Builtin("as.scalar", x) if is_cell(e, x) => Some(unboxed(e, x)),
        Builtin("as.matrix", x) if e.ty(x).is_number() => Some(boxed(e, x)),
        Coerce(ty, x) if ty.is_number() && is_cell(e, x) => {
            let cell = unboxed(e, x);
            Some(e.build(Coerce(ty, cell)))
        }
        _ => None,
    }
}

/// A cell-wise operator on 1 x 1 matrices works on their cells.
pub fn cellwise_on_cells(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let args = e.args(value);
    if !is_cell(e, value) || !args.iter().all(|&arg| is_cell(e, arg) || e.ty(arg).is_number()) {
        return None;
    }
    let cells: Args = args.into_iter().map(|arg| unboxed(e, arg)).collect();
    let cell = e.op(e.definition(value)?.op.clone(), &cells);
    Some(boxed(e, cell))
}

/// `colSums` of a column, and `rowSums` of a row, are its `sum`.
pub fn aggregate_to_cell(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Aggregate(op @ (AggOp::Sum | AggOp::Mean | AggOp::Min | AggOp::Max), axis, x) = e.expr(value) else {
        return None;
    };
    if axis == Axis::All {
        return is_cell(e, x).then(|| unboxed(e, x));
    }
    (is_cell(e, value) && e.is_matrix(x)).then(|| {
        let total = e.build(Aggregate(op, Axis::All, x));
        boxed(e, total)
    })
}

/// `t(v) %*% w` is `sum(v * w)` for two columns of one length, and so is a slice of a row times a column.
pub fn dot_product(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let MatMul(row, w) = e.expr(value) else { return None };
    if !matches!(e.expr(row), Transpose(_) | Slice(..)) || !is_cell(e, value) || !e.succeeds(value) {
        return None;
    }
    let v = e.build(Transpose(row));
    let terms = e.build(Binary(BinaryOp::Mul, v, w));
    let sum = e.build(Aggregate(AggOp::Sum, Axis::All, terms));
    Some(boxed(e, sum))
}

/// `X[i, j]` reads one cell.
pub fn slice_to_cell(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Slice(x, bounds) = e.expr(value) else { return None };
    let [row, col] = if is_cell(e, value) { position(e, bounds)? } else { return None };
    let cell = e.build(GetCell(x, row, col));
    Some(boxed(e, cell))
}

/// `X[i, j] = y` writes one cell.
pub fn assignment_to_cell(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let AssignSlice(x, bounds, new) = e.expr(value) else { return None };
    let range = e.stamp(x).range(bounds.map(|bound| e.stamp(bound)));
    if !e.is_matrix(x) || range != (Dim::ONE, Dim::ONE) || !(is_cell(e, new) || e.ty(new).is_number()) {
        return None;
    }
    let ([row, col], cell) = (position(e, bounds)?, unboxed(e, new));
    Some(e.build(SetCell(x, row, col, cell)))
}

/// A cell holds what was just written to it.
pub fn cell_just_written(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let GetCell(x, row, col) = e.expr(value) else { return None };
    let SetCell(_, written_row, written_col, cell) = e.expr(x) else { return None };
    ((row, col) == (written_row, written_col)).then(|| e.double(cell))
}
