//! Spells DML's aggregates in folds and cell-wise nodes.

use std::collections::BTreeSet;

use super::map::Map;
use super::restate::{Builder, THIN};
use super::{NodeId, Op};
use crate::{AggOp, Axis, BinaryOp, Fold, Term};

impl Builder<'_> {
    pub fn fold(&mut self, fold: Fold, axis: Axis, x: NodeId) -> NodeId {
        let (rows, cols) = self.graph[x].shape();
        let shape = match axis {
            Axis::All => (1, 1),
            Axis::Row => (rows, 1),
            Axis::Col => (1, cols),
        };
        if shape == (rows, cols) {
            return x;
        }
        if let Some(folded) = self.fold_by_columns(fold, axis, x) {
            return folded;
        }
        // A flat loop reduces a long vector best. A short row stays in its pass.
        let is_total = shape == (1, 1) && (axis == Axis::Col || cols > THIN);
        self.add(Op::Fold(fold, if is_total { Axis::All } else { axis }, x), shape.0, shape.1)
    }

    pub fn aggregate(&mut self, op: AggOp, axis: Axis, x: NodeId) -> NodeId {
        let count = self.count(axis, x);
        match op {
            AggOp::Sum | AggOp::Min | AggOp::Max => self.reduce(op.fold(), axis, x),
            AggOp::Prod => self.fold(Fold::Prod, axis, x),
            AggOp::Mean => {
                let (sum, count) = (self.reduce(Fold::Sum, axis, x), self.size(count));
                self.binary(BinaryOp::Div, sum, count)
            }
            AggOp::Var => self.variance(axis, x, count),
            AggOp::IndexMax | AggOp::IndexMin => self.index_of(op.fold(), x),
        }
    }

    /// The mean comes first, since a sum of squares would cancel.
    fn variance(&mut self, axis: Axis, x: NodeId, count: usize) -> NodeId {
        let mean = self.aggregate(AggOp::Mean, axis, x);
        let deviation = self.binary(BinaryOp::Sub, x, mean);
        let squares = self.binary(BinaryOp::Mul, deviation, deviation);
        let (sum, freedom) =
            (self.reduce(Fold::Sum, axis, squares), self.size(if count == 1 { 1 } else { count.saturating_sub(1) }));
        self.binary(BinaryOp::Div, sum, freedom)
    }

    /// Where `x` is a function of one sparse matrix and is not zero at its zeros, as in `(X - colMeans(X)) ^ 2`, the
    /// absent cells of a row or column all have one value, and are counted and not visited.
    fn reduce(&mut self, fold: Fold, axis: Axis, x: NodeId) -> NodeId {
        let Some((sparse, cone, along)) = self.function_of_sparse(x, axis) else {
            return self.fold(fold, axis, x);
        };
        // Only a sum can leave absent cells out of a loop's total.
        let along = if along == Axis::All && fold != Fold::Sum { Axis::Row } else { along };
        let (zero, nothing) = (self.literal(0.0), self.literal(fold.identity()));
        let mut at_zero = Map::from_iter([(sparse, zero)]);
        for id in cone {
            let Op::Cell(term) = self.graph[id].op else { continue };
            let twin = self.cell(term.map(|operand| *at_zero.get(&operand).unwrap_or(&operand)));
            at_zero.insert(id, twin);
        }
        let (stored, is_stored) =
            (self.cell(Term::Select(sparse, x, nothing)), self.binary(BinaryOp::Ne, sparse, zero));
        let (of_stored, stored_count) = (self.fold(fold, along, stored), self.fold(Fold::Sum, along, is_stored));
        let count = self.size(self.count(along, x));
        let absent_count = self.binary(BinaryOp::Sub, count, stored_count);
        let all = if fold == Fold::Sum { self.binary(BinaryOp::Mul, absent_count, at_zero[&x]) } else { at_zero[&x] };
        let of_absent = self.cell(Term::Select(absent_count, all, nothing));
        let of_both = self.binary(fold.into(), of_stored, of_absent);
        self.fold(fold, axis, of_both)
    }

    /// The sparse matrix, the cell-wise nodes from it up to `x`, and an axis along which their other operands do not vary.
    fn function_of_sparse(&self, x: NodeId, mut axis: Axis) -> Option<(NodeId, BTreeSet<NodeId>, Axis)> {
        let (mut sparse, mut cone, mut open) = (None, BTreeSet::new(), vec![x]);
        let (rows, cols) = self.graph[x].shape();
        if !self.has_sparse_input() || self.graph[x].looks_sparse() || rows.min(cols) < 2 {
            return None;
        }
        while let Some(id) = open.pop() {
            let node = self.graph[id];
            match (node.rows == rows, node.cols == cols, node.op) {
                (true, true, Op::Cell(term)) => {
                    open.extend(cone.insert(id).then(|| term.operands()).into_iter().flatten())
                }
                (true, true, _) if node.looks_sparse() && *sparse.get_or_insert(id) == id => {}
                (true, false, _) if axis != Axis::Col => axis = Axis::Row,
                (false, true, _) if axis != Axis::Row => axis = Axis::Col,
                (false, false, _) => {}
                _ => return None,
            }
        }
        Some((sparse?, cone, axis))
    }

    fn count(&self, axis: Axis, x: NodeId) -> usize {
        match axis {
            Axis::All => self.graph[x].cells(),
            Axis::Row => self.graph[x].cols,
            Axis::Col => self.graph[x].rows,
        }
    }

    fn index_of(&mut self, fold: Fold, x: NodeId) -> NodeId {
        let (rows, cols) = self.graph[x].shape();
        if self.graph[x].looks_sparse() {
            return self.add(Op::SparseIndex(fold, x), rows, 1);
        }
        let op = if cols > 1 { Op::Index(fold, x) } else { Op::Fill(self.literal(1.0)) };
        self.add(op, rows, 1)
    }
}
