//! A plan for known shapes, in the few operators that the runtime has.

use crate::plan::{Literal, Term, TermId};
use crate::{Axis, BinaryOp, Element, Fold, Range, UnaryOp};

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
    /// From, to, step; and whether it is [serial](super::Extent::serial).
    Seq(NodeId, NodeId, Option<NodeId>, bool),
    Fold(Fold, Axis, NodeId),
    /// The last column that holds each row's extreme, NaN aside; 1 if there is none.
    Index(Fold, NodeId),
    /// The rows of the first, times all of the second.
    Product(NodeId, NodeId),
    /// `t(a) %*% b`, summed over their rows.
    Cross(NodeId, NodeId),
    /// Like `ColWindow`, but of rows as they go by.
    Columns(NodeId, NodeId),
    Cbind(NodeId, NodeId),
    /// Two or three whole matrices, one under another.
    Rbind(NodeId, NodeId, Option<NodeId>),

    /// These three take whole sparse matrices, and find the pattern of their result.
    SparseProduct(NodeId, NodeId),
    SparseCbind(NodeId, NodeId),
    SparseRbind(NodeId, NodeId),
    /// `Index` of a whole sparse matrix.
    SparseIndex(Fold, NodeId),
}

impl Op {
    pub fn operands(self) -> impl Iterator<Item = NodeId> {
        let operands = match self {
            Self::Input(_) | Self::Literal(_) | Self::Size(_) => [None; 3],
            Self::Transposed(x) | Self::Fill(x) | Self::Fold(_, _, x) | Self::Index(_, x) | Self::SparseIndex(_, x) => {
                [Some(x), None, None]
            }
            Self::Cell(term) => {
                let mut operands = term.operands();
                std::array::from_fn(|_| operands.next())
            }
            Self::Seq(a, b, c, _) | Self::Rbind(a, b, c) => [Some(a), Some(b), c],
            Self::RowWindow(a, b)
            | Self::ColWindow(a, b)
            | Self::Product(a, b)
            | Self::Cross(a, b)
            | Self::Columns(a, b)
            | Self::Cbind(a, b)
            | Self::SparseProduct(a, b)
            | Self::SparseCbind(a, b)
            | Self::SparseRbind(a, b) => [Some(a), Some(b), None],
        };
        operands.into_iter().flatten()
    }

    /// Whether it can be read with no computing, once its operands exist.
    #[inline]
    pub fn is_view(self) -> bool {
        use Op::*;
        matches!(self, Input(_) | Literal(_) | Size(_) | Transposed(_) | RowWindow(..) | ColWindow(..))
    }

    /// Whether it takes whole operands, and finds the pattern of a sparse result.
    #[inline]
    pub fn finds_pattern(self) -> bool {
        matches!(self, Self::SparseProduct(..) | Self::SparseCbind(..) | Self::SparseRbind(..))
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
    pub(super) background: Range,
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
    /// What a tree of `Cbind` nodes joins, from left to right. It does not look into a node that `is_whole`.
    pub fn parts(&self, id: NodeId, is_whole: impl Fn(NodeId) -> bool) -> impl Iterator<Item = NodeId> {
        let mut open = vec![id];
        std::iter::from_fn(move || {
            loop {
                let id = open.pop()?;
                match self[id].op {
                    Op::Cbind(a, b) if !is_whole(id) => open.extend([b, a]),
                    _ => return Some(id),
                }
            }
        })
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
            // `replace` of NaN, as after a division by row sums that may be zero.
            Op::Cell(Term::Select(test, yes, no)) if self[test].op == Op::Cell(Term::Unary(UnaryOp::IsNan, no)) => {
                Range::select(of(test), of(yes), Range { nan: false, ..of(no) })
            }
            Op::Cell(Term::Select(test, yes, no)) => Range::select(of(test), of(yes), of(no)),
            Op::Fill(x) | Op::Transposed(x) | Op::RowWindow(x, _) | Op::ColWindow(x, _) | Op::Columns(x, _) => of(x),
            Op::Seq(from, to, ..) => Range::between(of(from).low.min(of(to).low), of(from).high.max(of(to).high)),
            Op::Cbind(a, b) | Op::SparseCbind(a, b) => of(a).union(of(b)),
            Op::Fold(fold, Axis::Row, x) => Range::fold::<T>(fold, of(x), self[x].cols),
            Op::Index(_, x) => Range::between(1.0, self[x].cols as f64),
            Op::Product(a, b) => {
                Range::fold::<T>(Fold::Sum, Range::binary::<T>(BinaryOp::Mul, of(a), of(b)), self[a].cols)
            }
            _ => Range::ANY,
        }
    }
}
