//! Aggregates pushed into their operands.

use fusedml_kernel::AggOp::*;
use fusedml_kernel::Axis;

use super::*;
use crate::ir::Dim;

/// `rowSums` of a column, and `colSums` of a row, is that vector.
pub fn aggregate_of_one(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Aggregate(Sum | Mean | Min | Max | Prod, axis, x) = e.expr(value) else { return None };
    let single = matches!((axis, e.shape(x)), (Axis::Row, (_, Dim::ONE)) | (Axis::Col, (Dim::ONE, _)));
    (single && e.is_matrix(x)).then_some(x)
}

/// `sum(t(X))` is `sum(X)`, and `rowSums(t(X))` is `t(colSums(X))`.
pub fn aggregate_of_transpose(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Aggregate(op @ (Sum | Mean | Min | Max | Prod | Var), axis, transposed) = e.expr(value) else { return None };
    let Transpose(x) = e.expr(transposed) else { return None };
    let across = match axis {
        _ if !e.is_matrix(x) => return None,
        Axis::All => return Some(e.build(Aggregate(op, axis, x))),
        Axis::Row => e.build(Aggregate(op, Axis::Col, x)),
        Axis::Col => e.build(Aggregate(op, Axis::Row, x)),
    };
    Some(e.build(Transpose(across)))
}

/// `sum(rowSums(X))` is `sum(X)`; likewise `min` and `max`.
pub fn nested_aggregates(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Aggregate(op @ (Sum | Min | Max), Axis::All, inner) = e.expr(value) else { return None };
    let Aggregate(inner_op, Axis::Row | Axis::Col, x) = e.sole(inner) else { return None };
    (inner_op == op).then(|| e.build_for(inner, Aggregate(op, Axis::All, x)))
}

/// `sum(rev(X))` is `sum(X)`, as is the sum of `X` in another shape, or of a column `X` on a diagonal.
pub fn aggregate_of_rearrangement(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Aggregate(op @ (Sum | Mean | Min | Max), Axis::All, moved) = e.expr(value) else { return None };
    let x = match e.expr(moved) {
        Builtin("rev", x) => x,
        Builtin("diag", x) if op == Sum && e.shape(x).1 == Dim::ONE => x,
        Builtin("__matrix", x) if e.stamp(x).cells()? == e.stamp(moved).cells()? => x,
        _ => return None,
    };
    e.is_matrix(x).then(|| e.build(Aggregate(op, Axis::All, x)))
}
