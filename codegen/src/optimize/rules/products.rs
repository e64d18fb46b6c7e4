//! Transposes and products, where each cell of the result keeps its terms.

use fusedml_kernel::{AggOp, Axis, BinaryOp, UnaryOp};

use super::*;
use crate::ir::Dim;

/// `t(t(X))` is `X`, and so is the transpose of one cell.
pub fn double_transpose(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Transpose(inner) = e.expr(value) else { return None };
    match e.expr(inner) {
        Transpose(x) => Some(x),
        _ => Some(inner).filter(|&x| e.stamp(x).cells() == Some(1)),
    }
    .filter(|&x| e.is_matrix(x))
}

/// `t(t(A) %*% B)` is `t(B) %*% A`, and `t(X) %*% X` is its own transpose.
pub fn transposed_product(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Transpose(product) = e.expr(value) else { return None };
    let MatMul(left, b) = e.expr(product) else { return None };
    let Transpose(a) = e.expr(left) else { return None };
    if a == b {
        return Some(product);
    }
    // The message for a mismatch would name the operands the other way round.
    (e.sole(product) != Opaque && e.succeeds(product)).then(|| {
        let left = e.build(Transpose(b));
        e.build(MatMul(left, a))
    })
}

/// `t(X) * t(Y)` is `t(X * Y)`.
pub fn cellwise_on_transposes(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Binary(op, a, b) = e.expr(value) else { return None };
    let (Transpose(x), Transpose(y)) = (e.sole(a), e.sole(b)) else { return None };
    // A pass goes better over the transposes of wide matrices.
    (e.succeeds(value) && !e.stamp(x).is_wide()).then(|| {
        let cells = e.build(Binary(op, x, y));
        e.build(Transpose(cells))
    })
}

/// `-A %*% B` is `-(A %*% B)`, which leaves `A` to be read in place.
pub fn negated_factor(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let MatMul(a, b) = e.expr(value) else { return None };
    let Unary(UnaryOp::Neg, a) = e.sole(a) else { return None };
    let product = e.build(MatMul(a, b));
    Some(e.build(Unary(UnaryOp::Neg, product)))
}

/// `X %*% ones` is `rowSums(X)` for a column of ones, and `v %*% ones` repeats the column `v` by broadcasting.
/// Likewise with the ones on the left.
pub fn product_with_ones(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let MatMul(a, b) = e.expr(value) else { return None };
    let is_ones = |x| e.stamp(x).uniform() == Some(1.0);
    let simpler = match (e.shape(a), e.shape(b)) {
        _ if !e.succeeds(value) => return None,
        (_, (_, Dim::ONE)) if is_ones(b) => Aggregate(AggOp::Sum, Axis::Row, a),
        ((Dim::ONE, _), _) if is_ones(a) => Aggregate(AggOp::Sum, Axis::Col, b),
        // Until chains have been regrouped, this would hide two factors of one.
        ((_, Dim::ONE), _) if e.last_round && (is_ones(a) || is_ones(b)) => Binary(BinaryOp::Mul, a, b),
        _ => return None,
    };
    Some(e.build(simpler))
}

/// `v %*% c` is `v * c` for a 1 x 1 matrix `c`.
pub fn product_with_cell(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let MatMul(a, b) = e.expr(value) else { return None };
    let has_cell = [a, b].iter().any(|&x| e.stamp(x).cells() == Some(1));
    (has_cell && e.succeeds(value)).then(|| e.build(Binary(BinaryOp::Mul, a, b)))
}

/// `X - v * ones` is `X - v` where `X` would broadcast `v` as far as the ones do.
pub fn replicated_operand(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Binary(op, a, b) = e.expr(value) else { return None };
    let original = |replica, other| {
        let Binary(BinaryOp::Mul, x, y) = e.expr(replica) else { return None };
        let spreads = |ones| e.stamp(ones).uniform() == Some(1.0) && e.broadcasts(ones, other);
        let v = [(x, y), (y, x)].into_iter().find(|&(_, ones)| spreads(ones))?.0;
        (e.is_matrix(other) && e.is_matrix(v) && e.succeeds(replica)).then_some(v)
    };
    let (a, b) = original(b, a).map(|b| (a, b)).or_else(|| Some((original(a, b)?, b)))?;
    Some(e.build(Binary(op, a, b)))
}

/// `trace(A %*% B)` is `sum(A * t(B))`, and `diag(A %*% B)` is `rowSums(A * t(B))`.
pub fn diagonal_of_product(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Builtin(name, product) = e.expr(value) else { return None };
    let MatMul(a, b) = e.sole(product) else { return None };
    (e.succeeds(product) && e.shape(a).0.same(e.shape(b).1)).then(|| {
        let b = e.build(Transpose(b));
        let terms = e.build(Binary(BinaryOp::Mul, a, b));
        e.build(Aggregate(AggOp::Sum, if name == "trace" { Axis::All } else { Axis::Row }, terms))
    })
}
