//! A plan restated for known shapes: compound aggregates spelt out, and each product given its algorithm.

use std::collections::HashMap;

use super::Extent;
use crate::plan::{Literal, Plan, Term, TermId};
use crate::{AggOp, Axis, BinaryOp, Element, Fold, Range, UnaryOp};

pub type NodeId = TermId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Scalar,
    Dense,
    Sparse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Input(usize),
    /// A number of the script, which loops compile in.
    Literal(Literal),
    /// A number that comes from the shapes, which loops take as an input.
    Size(Literal),
    /// These three are views of a whole matrix. The second operand is the first row or column, from 1.
    Transposed(NodeId),
    RowWindow(NodeId, NodeId),
    ColWindow(NodeId, NodeId),

    /// A cell-wise term over nodes.
    Cell(Term),
    Fill(NodeId),
    /// From, to, step; and whether it is [serial](Extent::serial).
    Seq(NodeId, NodeId, Option<NodeId>, bool),
    Fold(Fold, Axis, NodeId),
    /// The rows of the first, times all of the second.
    Product(NodeId, NodeId),
    /// `t(a) %*% b`, summed over their rows.
    Cross(NodeId, NodeId),
    /// Like `ColWindow`, but of rows as they go by.
    Columns(NodeId, NodeId),
    Cbind(NodeId, NodeId),

    /// These two take whole sparse matrices, and find the pattern of their result.
    SparseProduct(NodeId, NodeId),
    SparseCbind(NodeId, NodeId),
}

impl Op {
    pub fn operands(self) -> impl Iterator<Item = NodeId> {
        let operands = match self {
            Self::Input(_) | Self::Literal(_) | Self::Size(_) => [None; 3],
            Self::Transposed(x) | Self::Fill(x) | Self::Fold(_, _, x) => [Some(x), None, None],
            Self::Cell(term) => {
                let mut operands = term.operands();
                std::array::from_fn(|_| operands.next())
            }
            Self::Seq(from, to, step, _) => [Some(from), Some(to), step],
            Self::RowWindow(a, b)
            | Self::ColWindow(a, b)
            | Self::Product(a, b)
            | Self::Cross(a, b)
            | Self::Columns(a, b)
            | Self::Cbind(a, b)
            | Self::SparseProduct(a, b)
            | Self::SparseCbind(a, b) => [Some(a), Some(b), None],
        };
        operands.into_iter().flatten()
    }

    /// Whether it can be read with no computing, once its operands exist.
    #[inline]
    pub fn is_view(self) -> bool {
        use Op::*;
        matches!(self, Input(_) | Literal(_) | Size(_) | Transposed(_) | RowWindow(..) | ColWindow(..))
    }

    /// Whether it is complete only at the end of its pass.
    pub fn is_sink(self) -> bool {
        matches!(self, Self::Cross(..) | Self::Fold(_, Axis::All | Axis::Col, _))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub op: Op,
    pub rows: usize,
    pub cols: usize,
    /// The term that it came from.
    pub term: TermId,
    /// A guess at its cells where the sparse inputs have none.
    background: Range,
}

impl Node {
    #[inline]
    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.cols)
    }

    #[inline]
    pub fn cells(&self) -> usize {
        self.rows * self.cols
    }

    /// It guides the choice of algorithms, and proves nothing.
    pub fn looks_sparse(&self) -> bool {
        self.background.is_zero() && self.cols > 1 && !matches!(self.op, Op::Fill(_))
    }
}

#[derive(Debug)]
pub struct Graph {
    /// Operands come first. Some are used by no output.
    pub nodes: Vec<Node>,
    /// Each output's node, and whether it is a scalar.
    pub outputs: Vec<(NodeId, bool)>,
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }
}

impl Graph {
    pub fn new(plan: &Plan, extents: &[Extent], formats: &[Format]) -> Self {
        let graph = Self { nodes: Vec::new(), outputs: Vec::new() };
        let mut builder = Builder { graph, interned: HashMap::new(), term: 0, formats };
        let (mut nodes, mut scalars) = (Vec::new(), Vec::new());
        for (id, (&term, &extent)) in plan.terms.iter().zip(extents).enumerate() {
            builder.term = id as TermId;
            nodes.push(builder.restate(term.map(|operand| nodes[operand as usize]), extent));
            scalars.push(match term {
                Term::Input(index) => formats[index as usize] == Format::Scalar,
                Term::Const(_) | Term::Aggregate(_, Axis::All, _) => true,
                _ => term.is_cellwise() && term.operands().all(|operand| scalars[operand as usize]),
            });
        }
        builder.graph.outputs = plan.outputs.iter().map(|&id| (nodes[id as usize], scalars[id as usize])).collect();
        builder.graph
    }

    /// The range of a node that is computed from operands with these ranges. With `absorbing`, zero times anything
    /// is zero.
    pub fn range<T: Element>(&self, op: Op, absorbing: bool, of: impl Fn(NodeId) -> Range) -> Range {
        match op {
            Op::Literal(x) | Op::Size(x) => Range::exactly(T::from_f64(x.0).to_f64()),
            Op::Cell(Term::Binary(BinaryOp::Mul | BinaryOp::Div, a, _)) if absorbing && of(a).is_zero() => Range::ZERO,
            Op::Cell(Term::Binary(BinaryOp::Mul, _, b)) if absorbing && of(b).is_zero() => Range::ZERO,
            Op::Cell(Term::Unary(op, x)) => Range::unary::<T>(op, of(x)),
            Op::Cell(Term::Binary(op, a, b)) => Range::binary::<T>(op, of(a), of(b)),
            Op::Cell(Term::Select(test, yes, no)) => Range::select(of(test), of(yes), of(no)),
            Op::Fill(x) | Op::Transposed(x) | Op::RowWindow(x, _) | Op::ColWindow(x, _) | Op::Columns(x, _) => of(x),
            Op::Seq(from, to, ..) => Range::between(of(from).low.min(of(to).low), of(from).high.max(of(to).high)),
            Op::Cbind(a, b) | Op::SparseCbind(a, b) => of(a).union(of(b)),
            Op::Fold(fold, Axis::Row, x) => Range::fold::<T>(fold, of(x), self[x].cols),
            Op::Product(a, b) => {
                Range::fold::<T>(Fold::Sum, Range::binary::<T>(BinaryOp::Mul, of(a), of(b)), self[a].cols)
            }
            _ => Range::ANY,
        }
    }
}

/// The guess at a dense operand's cells.
const ORDINARY: Range = Range::between(1.0, 2.0);
/// Up to this width, a sparse operand of a product is read as dense rows: vectors then beat skipping zeros.
const THIN: usize = 256;
/// A right operand of this many cells no longer stays in the first caches.
const LARGE: usize = 1 << 15;

struct Builder<'a> {
    graph: Graph,
    interned: HashMap<(Op, usize, usize), NodeId>,
    term: TermId,
    formats: &'a [Format],
}

impl Builder<'_> {
    fn add(&mut self, op: Op, rows: usize, cols: usize) -> NodeId {
        let graph = &mut self.graph;
        *self.interned.entry((op, rows, cols)).or_insert_with(|| {
            let background = match op {
                Op::Input(index) if self.formats[index] == Format::Sparse => Range::ZERO,
                Op::SparseProduct(..) | Op::SparseCbind(..) => Range::ZERO,
                Op::Literal(_) | Op::Fill(_) | Op::Transposed(_) | Op::RowWindow(..) | Op::ColWindow(..) => {
                    graph.range::<f64>(op, true, |x| graph[x].background)
                }
                Op::Cell(_) if self.formats.contains(&Format::Sparse) => {
                    graph.range::<f64>(op, true, |x| graph[x].background)
                }
                _ => ORDINARY,
            };
            graph.nodes.push(Node { op, rows, cols, term: self.term, background });
            graph.nodes.len() as NodeId - 1
        })
    }

    /// The term's operands are nodes already.
    fn restate(&mut self, term: Term, Extent { rows, cols, serial }: Extent) -> NodeId {
        let op = match term {
            Term::Input(index) => Op::Input(index as usize),
            Term::Const(x) => Op::Literal(x),
            Term::Binary(BinaryOp::Mul, a, b) => {
                let masked = [self.masked_by(a, b), self.masked_by(b, a)];
                Op::Cell(Term::Binary(BinaryOp::Mul, masked[0], masked[1]))
            }
            Term::Unary(..) | Term::Binary(..) | Term::Select(..) => Op::Cell(term),
            Term::Aggregate(op, axis, x) => return self.aggregate(op, axis, x),
            Term::MatMul(a, b) => return self.product(a, b),
            Term::Transpose(x) => return self.transposed(x),
            Term::Cbind(a, b) if self.graph[a].looks_sparse() || self.graph[b].looks_sparse() => Op::SparseCbind(a, b),
            Term::Cbind(a, b) => Op::Cbind(a, b),
            Term::Rows { x, first, .. } => Op::RowWindow(x, first),
            Term::Cols { x, first, .. } if self.graph[x].op.is_view() || self.graph[x].looks_sparse() => {
                Op::ColWindow(x, first)
            }
            Term::Cols { x, first, .. } => Op::Columns(x, first),
            Term::Fill { value, .. } => Op::Fill(value),
            Term::Seq { from, to, step } => Op::Seq(from, to, step, serial),
        };
        self.add(op, rows, cols)
    }

    /// Under a sparse mask, a sparse product is computed row by row at the mask's cells alone.
    fn masked_by(&mut self, x: NodeId, mask: NodeId) -> NodeId {
        let (product, mask) = (self.graph[x], self.graph[mask]);
        let is_mask =
            mask.looks_sparse() && mask.shape() == product.shape() && !matches!(mask.op, Op::SparseProduct(..));
        match product.op {
            Op::SparseProduct(a, b) if is_mask => self.add(Op::Product(a, b), product.rows, product.cols),
            _ => x,
        }
    }

    fn literal(&mut self, x: f64) -> NodeId {
        self.add(Op::Literal(Literal(x)), 1, 1)
    }

    fn size(&mut self, count: usize) -> NodeId {
        self.add(Op::Size(Literal(count as f64)), 1, 1)
    }

    fn binary(&mut self, op: BinaryOp, a: NodeId, b: NodeId) -> NodeId {
        let (left, right) = (self.graph[a], self.graph[b]);
        let meet = |a, b| if a == 1 { b } else { a };
        self.add(Op::Cell(Term::Binary(op, a, b)), meet(left.rows, right.rows), meet(left.cols, right.cols))
    }

    fn fold(&mut self, fold: Fold, axis: Axis, x: NodeId) -> NodeId {
        let (rows, cols) = self.graph[x].shape();
        let shape = match axis {
            Axis::All => (1, 1),
            Axis::Row => (rows, 1),
            Axis::Col => (1, cols),
        };
        if shape == (rows, cols) {
            return x;
        }
        // A flat loop reduces a long vector best. A short row stays in its pass.
        let is_total = shape == (1, 1) && (axis == Axis::Col || cols > THIN);
        self.add(Op::Fold(fold, if is_total { Axis::All } else { axis }, x), shape.0, shape.1)
    }

    fn aggregate(&mut self, op: AggOp, axis: Axis, x: NodeId) -> NodeId {
        let (rows, cols) = self.graph[x].shape();
        let count = match axis {
            Axis::All => rows * cols,
            Axis::Row => cols,
            Axis::Col => rows,
        };
        match op {
            AggOp::Sum | AggOp::Min | AggOp::Max | AggOp::Prod => self.fold(op.fold(), axis, x),
            AggOp::Mean => {
                let (sum, count) = (self.fold(Fold::Sum, axis, x), self.size(count));
                self.binary(BinaryOp::Div, sum, count)
            }
            AggOp::Var => self.variance(axis, x, count),
            AggOp::IndexMax | AggOp::IndexMin => self.index_of(op.fold(), x),
        }
    }

    /// The mean comes first, since a sum of squares would cancel.
    fn variance(&mut self, axis: Axis, x: NodeId, count: usize) -> NodeId {
        use BinaryOp::{Add, Div, Mul, Ne, Sub};
        let mean = self.aggregate(AggOp::Mean, axis, x);
        let mut deviation = self.binary(Sub, x, mean);
        let mut absent_squares = None;
        if self.graph[x].looks_sparse() {
            let (zero, (rows, cols)) = (self.literal(0.0), self.graph[x].shape());
            deviation = self.add(Op::Cell(Term::Select(x, deviation, zero)), rows, cols);
            let is_stored = self.binary(Ne, x, zero);
            let (stored, count) = (self.fold(Fold::Sum, axis, is_stored), self.size(count));
            let absent = self.binary(Sub, count, stored);
            let absent_sum = self.binary(Mul, absent, mean);
            absent_squares = Some(self.binary(Mul, absent_sum, mean));
        }
        let squares = self.binary(Mul, deviation, deviation);
        let sum = self.fold(Fold::Sum, axis, squares);
        let sum = absent_squares.map_or(sum, |absent| self.binary(Add, sum, absent));
        let freedom = self.size(if count == 1 { 1 } else { count.saturating_sub(1) });
        self.binary(Div, sum, freedom)
    }

    /// The last column that holds the row's extreme, NaN aside; 1 if there is none.
    fn index_of(&mut self, fold: Fold, x: NodeId) -> NodeId {
        let (rows, cols) = self.graph[x].shape();
        let (one, worst, last) = (self.literal(1.0), self.literal(fold.identity()), self.size(cols));
        let is_nan = self.add(Op::Cell(Term::Unary(UnaryOp::IsNan, x)), rows, cols);
        let numbers = self.add(Op::Cell(Term::Select(is_nan, worst, x)), rows, cols);
        let best = self.fold(fold, Axis::Row, numbers);
        let is_best = self.binary(BinaryOp::Eq, x, best);
        let counting = self.add(Op::Seq(one, last, Some(one), false), cols, 1);
        let columns = self.transposed(counting);
        let candidates = self.add(Op::Cell(Term::Select(is_best, columns, one)), rows, cols);
        self.fold(Fold::Max, Axis::Row, candidates)
    }

    fn transposed(&mut self, x: NodeId) -> NodeId {
        let Node { op, rows, cols, .. } = self.graph[x];
        match op {
            _ if (rows, cols) == (1, 1) => x,
            Op::Transposed(x) => x,
            Op::Fill(_) => self.add(op, cols, rows),
            Op::Cross(a, b) => self.add(Op::Cross(b, a), cols, rows),
            // A product much larger than its operands must not be stored only to be turned.
            Op::Product(a, b) if rows * cols / 4 > self.graph[a].cells() + self.graph[b].cells() => {
                let (a, b) = (self.transposed(a), self.transposed(b));
                self.add(Op::Product(b, a), cols, rows)
            }
            _ => self.add(Op::Transposed(x), cols, rows),
        }
    }

    fn product(&mut self, a: NodeId, b: NodeId) -> NodeId {
        let (left, right) = (self.graph[a], self.graph[b]);
        let (rows, inner, cols) = (left.rows, left.cols, right.cols);
        if inner == 1 {
            return self.binary(BinaryOp::Mul, a, b);
        }
        if (rows, cols) == (1, 1) {
            let column = self.transposed(a);
            let products = self.binary(BinaryOp::Mul, column, b);
            return self.fold(Fold::Sum, Axis::All, products);
        }
        if left.looks_sparse() && right.looks_sparse() && rows.min(cols) > THIN {
            return self.add(Op::SparseProduct(a, b), rows, cols);
        }
        let is_stored = |x: NodeId| self.graph[x].op.is_view() && !self.graph[x].looks_sparse();
        let sums_over_rows = match (left.op, right.op) {
            // Each block of rows has its own copy of a sum, so a large result is better made row by row.
            (Op::Transposed(x), _) if is_stored(x) && is_stored(b) => {
                if x == b {
                    inner >= 64 && cols <= 2048
                } else {
                    rows * cols < 2 * LARGE || rows < inner / 16
                }
            }
            (Op::Transposed(x), _) => inner * 4 >= rows.min(cols) || self.graph[x].looks_sparse(),
            (_, Op::Transposed(w)) if rows < 8 && (rows == 1 || right.cells() >= LARGE) => {
                let columns = self.transposed(a);
                let product = self.add(Op::Product(w, columns), cols, rows);
                return self.add(Op::Transposed(product), rows, cols);
            }
            _ if left.looks_sparse() || right.cells() < LARGE => false,
            _ if right.looks_sparse() => rows <= THIN && !matches!(right.op, Op::Transposed(_)),
            _ => rows < 16 || (!right.op.is_view() && right.cells() / 4 > left.cells() + rows * cols),
        };
        let op = if sums_over_rows { Op::Cross(self.transposed(a), b) } else { Op::Product(a, b) };
        self.add(op, rows, cols)
    }
}
