//! A fused operator as data: a small DAG of matrix operators that holds no sizes and no formats.
//!
//! The runtime computes any plan for any operands. It binds the plan to their shapes and formats, and makes as few
//! passes as the data flow allows: one for a plan that fits a template. Inside a plan a scalar is a 1 x 1 matrix,
//! and an extent of 1 broadcasts against any other, from either side.

use crate::op::{AggOp, Axis, BinaryOp, UnaryOp};

/// A position in [`Plan::terms`].
pub type TermId = u32;

/// One operator of a [`Plan`]. Its operands come before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// The operand at this position of the call.
    Input(u32),
    Const(Literal),
    Unary(UnaryOp, TermId),
    Binary(BinaryOp, TermId, TermId),
    /// `ifelse(test, yes, no)`.
    Select(TermId, TermId, TermId),
    Aggregate(AggOp, Axis, TermId),
    MatMul(TermId, TermId),
    Transpose(TermId),
    Cbind(TermId, TermId),
    Rbind(TermId, TermId),
    /// `x[first:last, ]`, 1-based and inclusive. Bounds are `Input` or `Const` terms, here and below.
    Rows {
        x: TermId,
        first: TermId,
        last: TermId,
    },
    /// `x[, first:last]`.
    Cols {
        x: TermId,
        first: TermId,
        last: TermId,
    },
    /// `matrix(value, rows, cols)`.
    Fill {
        value: TermId,
        rows: TermId,
        cols: TermId,
    },
    /// `seq(from, to, step)`; with no step, 1 or -1.
    Seq {
        from: TermId,
        to: TermId,
        step: Option<TermId>,
    },
}

impl Term {
    /// The same operator on other operands.
    pub fn map(self, mut f: impl FnMut(TermId) -> TermId) -> Self {
        match self {
            Self::Input(_) | Self::Const(_) => self,
            Self::Unary(op, x) => Self::Unary(op, f(x)),
            Self::Binary(op, a, b) => Self::Binary(op, f(a), f(b)),
            Self::Select(test, yes, no) => Self::Select(f(test), f(yes), f(no)),
            Self::Aggregate(op, axis, x) => Self::Aggregate(op, axis, f(x)),
            Self::MatMul(a, b) => Self::MatMul(f(a), f(b)),
            Self::Transpose(x) => Self::Transpose(f(x)),
            Self::Cbind(a, b) => Self::Cbind(f(a), f(b)),
            Self::Rbind(a, b) => Self::Rbind(f(a), f(b)),
            Self::Rows { x, first, last } => Self::Rows { x: f(x), first: f(first), last: f(last) },
            Self::Cols { x, first, last } => Self::Cols { x: f(x), first: f(first), last: f(last) },
            Self::Fill { value, rows, cols } => Self::Fill { value: f(value), rows: f(rows), cols: f(cols) },
            Self::Seq { from, to, step } => Self::Seq { from: f(from), to: f(to), step: step.map(f) },
        }
    }

    pub fn operands(self) -> impl DoubleEndedIterator<Item = TermId> {
        let (mut operands, mut count) = ([0; 3], 0);
        self.map(|id| {
            operands[count] = id;
            count += 1;
            id
        });
        operands.into_iter().take(count)
    }

    pub fn is_cellwise(self) -> bool {
        matches!(self, Self::Unary(..) | Self::Binary(..) | Self::Select(..))
    }
}

/// A double that compares and hashes by its bits.
#[derive(Clone, Copy, Debug)]
pub struct Literal(pub f64);

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Literal {}

impl std::hash::Hash for Literal {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Plan {
    pub terms: Vec<Term>,
    /// A full aggregate, or cell-wise work on scalars alone, comes back as a scalar; anything else as a matrix.
    pub outputs: Vec<TermId>,
}

impl Plan {
    pub fn push(&mut self, term: Term) -> TermId {
        self.terms.push(term);
        self.terms.len() as TermId - 1
    }

    pub fn term(&self, id: TermId) -> Term {
        self.terms[id as usize]
    }
}

/// The kinds of fused pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Template {
    Cell,
    MultiAgg,
    Row,
    Outer,
}

impl Template {
    pub const ALL: [Self; 4] = [Self::Cell, Self::MultiAgg, Self::Row, Self::Outer];

    pub fn name(self) -> &'static str {
        ["cell", "multi_agg", "row", "outer"][self as usize]
    }
}
