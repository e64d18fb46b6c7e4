//! Restates `cbind`, `rbind` and slices of columns. A few columns that were joined stay apart for as long as they can,
//! since a loop over columns needs no shuffling.

use super::map::Map;
use super::restate::Builder;
use super::{NodeId, Op};
use crate::{Axis, Fold, Term};

/// Each column that is kept apart has its own copy of the cell-wise work.
const FEW_COLUMNS: usize = 8;
/// Shorter columns would not fill the vectors of a loop.
const LEAST_ROWS: usize = 8;

/// What is known of single columns. Both are remembered since a graph has many more paths than nodes.
#[derive(Default)]
pub(super) struct Columns {
    follows_join: Map<NodeId, bool>,
    taken: Map<(NodeId, usize), NodeId>,
}

impl Builder<'_> {
    pub fn cbind(&mut self, a: NodeId, b: NodeId) -> Op {
        let is_sparse = |x: NodeId| self.graph[x].looks_sparse();
        match self.graph[a].op {
            // Dense parts are joined first, so that the sparse one is copied once.
            Op::SparseCbind(first, dense) if !is_sparse(dense) && !is_sparse(b) => {
                Op::SparseCbind(first, self.join(dense, b))
            }
            _ if is_sparse(a) || is_sparse(b) => Op::SparseCbind(a, b),
            _ => Op::Cbind(a, b),
        }
    }

    pub fn rbind(&mut self, a: NodeId, b: NodeId) -> Op {
        match self.graph[a].op {
            _ if self.graph[a].looks_sparse() || self.graph[b].looks_sparse() => Op::SparseRbind(a, b),
            Op::Rbind(first, second, None) => Op::Rbind(first, second, Some(b)),
            _ => Op::Rbind(a, b, None),
        }
    }

    pub fn slice_columns(&mut self, x: NodeId, first: NodeId, cols: usize) -> NodeId {
        let bound = self.graph[first].op;
        match bound {
            Op::Literal(first) if cols == 1 && self.follows_join(x) => {
                self.column(x, (first.0 as usize).saturating_sub(1))
            }
            _ => self.copy_columns(x, first, cols),
        }
    }

    /// `2 * cbind(a, b) + cbind(c, d)` is `cbind(2 * a + c, 2 * b + d)`.
    pub fn cell_by_columns(&mut self, term: Term) -> Option<NodeId> {
        let matrices = || term.operands().filter(|&x| self.graph[x].shape() != (1, 1));
        let first = matrices().next().filter(|&x| self.is_few_columns(x))?;
        matrices()
            .all(|x| self.graph[x].shape() == self.graph[first].shape() && self.is_few_columns(x))
            .then_some(())?;
        let columns: Vec<_> = (0..self.graph[first].cols).map(|col| self.cell_in_column(term, col)).collect();
        columns.into_iter().reduce(|a, b| self.join(a, b))
    }

    /// `rowSums(cbind(a, b))` is `a + b`.
    pub fn fold_by_columns(&mut self, fold: Fold, axis: Axis, x: NodeId) -> Option<NodeId> {
        (axis == Axis::Row && self.is_few_columns(x)).then_some(())?;
        let columns: Vec<_> = self.graph.parts(x, |_| false).collect();
        columns.into_iter().reduce(|a, b| self.binary(fold.into(), a, b))
    }

    fn join(&mut self, a: NodeId, b: NodeId) -> NodeId {
        self.add(Op::Cbind(a, b), self.graph[a].rows, self.graph[a].cols + self.graph[b].cols)
    }

    fn copy_columns(&mut self, x: NodeId, first: NodeId, cols: usize) -> NodeId {
        let node = self.graph[x];
        let op = if node.op.is_view() || node.looks_sparse() { Op::ColWindow(x, first) } else { Op::Columns(x, first) };
        self.add(op, node.rows, cols)
    }

    /// Whether it joins a few single columns, and nothing else.
    fn is_few_columns(&self, x: NodeId) -> bool {
        let node = self.graph[x];
        let widths = || self.graph.parts(x, |_| false).take(FEW_COLUMNS + 1).map(|part| self.graph[part].cols);
        matches!(node.op, Op::Cbind(..))
            && node.rows >= LEAST_ROWS
            && node.cols <= FEW_COLUMNS
            && widths().eq(std::iter::repeat_n(1, node.cols))
    }

    /// Whether it joins a few columns, or is cell-wise work on such a join.
    fn follows_join(&mut self, x: NodeId) -> bool {
        let Op::Cell(term) = self.graph[x].op else { return self.is_few_columns(x) };
        self.columns.follows_join.get(&x).copied().unwrap_or_else(|| {
            let follows = !self.graph[x].looks_sparse() && term.operands().any(|operand| self.follows_join(operand));
            *self.columns.follows_join.entry(x).or_insert(follows)
        })
    }

    /// One column of a node, from 0; or the node, if it has only one to broadcast.
    fn column(&mut self, x: NodeId, col: usize) -> NodeId {
        if let Some(&known) = self.columns.taken.get(&(x, col)) {
            return known;
        }
        let op = self.graph[x].op;
        let column = match op {
            _ if self.graph[x].cols == 1 => x,
            Op::Cell(term) if self.follows_join(x) => self.cell_in_column(term, col),
            _ if self.is_few_columns(x)
                && let Some(part) = self.graph.parts(x, |_| false).nth(col) =>
            {
                part
            }
            _ => {
                let first = self.literal(col as f64 + 1.0);
                self.copy_columns(x, first, 1)
            }
        };
        *self.columns.taken.entry((x, col)).or_insert(column)
    }

    fn cell_in_column(&mut self, term: Term, col: usize) -> NodeId {
        let term = term.map(|operand| self.column(operand, col));
        self.cell(term)
    }
}
