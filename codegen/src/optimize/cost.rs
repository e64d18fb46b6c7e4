//! What the passes that move work need to know of its size.

use cranelift_entity::EntitySet;
use fusedml_kernel::BinaryOp;

use super::expr::Expr;
use crate::ir::{Dim, Function, Op, ValueId};

/// What an unknown extent is taken to be.
const UNKNOWN_EXTENT: f64 = 10_000.0;

/// Matrices of up to this many cells stay in the first-level cache, where a pass costs less than its call.
const SMALL_CELLS: f64 = 4096.0;

pub fn extent(dim: Dim) -> f64 {
    dim.constant().map_or(UNKNOWN_EXTENT, |n| n as f64)
}

pub fn cells(f: &Function, value: ValueId) -> f64 {
    let (rows, cols) = f.stamp(value).shape();
    extent(rows) * extent(cols)
}

pub fn is_small(f: &Function, value: ValueId) -> bool {
    f.stamp(value).cells().is_some_and(|cells| cells as f64 <= SMALL_CELLS)
}

/// Whether a fused pass can take a value in without storing it.
pub fn is_fusable_matrix(f: &Function, value: ValueId) -> bool {
    f.stamp(value).is_matrix() && f.definition(value).is_some_and(|node| fuses(&node.op))
}

pub fn fuses(op: &Op) -> bool {
    op.is_cellwise() || matches!(op, Op::Aggregate(..) | Op::MatMul | Op::Transpose | Op::Slice | Op::Fill | Op::Seq)
}

/// Whether a value is a product that may be much larger than its operands, as `U %*% t(V)` is.
pub fn is_expanding_product(f: &Function, value: ValueId) -> bool {
    let Expr::MatMul(a, b) = Expr::of(f, value) else { return false };
    let (rows, cols) = f.stamp(value).shape();
    let inner = f.stamp(a).cols.constant().or(f.stamp(b).rows.constant());
    match (rows.constant(), cols.constant(), inner) {
        _ if is_small(f, value) => false,
        (Some(_), Some(_), Some(_)) => cells(f, value) > 2.0 * (cells(f, a) + cells(f, b)),
        (rows, cols, inner) => !rows.into_iter().chain(cols).any(|outer| outer <= 2 * inner.unwrap_or(16)),
    }
}

/// The expanding products of a function, with the cell-wise operators and transposes on top of them.
pub fn expansions(f: &Function) -> EntitySet<ValueId> {
    let mut expansions = EntitySet::new();
    for node in f.nodes_within(f.body).map(|node| &f[node]) {
        let keeps_size = node.op.is_cellwise() || matches!(node.op, Op::Transpose);
        let inherits = keeps_size && node.args.iter().any(|&arg| expansions.contains(arg));
        expansions.extend(node.results.iter().copied().filter(|&value| inherits || is_expanding_product(f, value)));
    }
    expansions
}

/// Whether a value is a matrix that is better computed inside the pass that reads it than shared with another region.
pub fn is_virtual(f: &Function, value: ValueId) -> bool {
    match Expr::of(f, value) {
        Expr::Aggregate(..) => false,
        Expr::MatMul(..) => is_expanding_product(f, value),
        _ => is_fusable_matrix(f, value),
    }
}

/// The time that a cell-wise operator takes for each cell, in additions.
pub fn arithmetic(f: &Function, value: ValueId) -> u32 {
    match Expr::of(f, value) {
        Expr::Unary(op, _) => op.cost(),
        Expr::Binary(BinaryOp::Pow, _, exponent) if f.stamp(exponent).number() == Some(2.0) => 1,
        Expr::Binary(op, ..) => op.cost(),
        Expr::Select(..) => 1,
        _ => 0,
    }
}
