//! Restates a plan for several ranks: as ordinary plans on each rank's own part, with exchanges between them.
//!
//! It looks at shapes and layouts alone, never at formats or cells. So every rank makes the same exchanges in the same
//! order, and the compiler can show them.
//!
//! 1. `choose` finds the layout in which each term is cheapest.
//! 2. `restate` writes each output in that layout, as local terms and exchanges.
//! 3. `stages` cuts those into one plan for each round of exchanges.
#![forbid(unsafe_code)]

mod choose;
mod restate;
mod stages;

use std::ops::Range;

use crate::bind::Extent;
use crate::{Fold, Plan, TermId};

/// What `--distribute-above` is by default.
pub const DEFAULT_THRESHOLD: u64 = 16_000_000;

/// Which of a matrix's cells a rank holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    Whole,
    Rows,
    /// What the transpose of a matrix split by rows is.
    Cols,
}

impl Layout {
    pub fn transposed(self) -> Self {
        match self {
            Self::Whole => Self::Whole,
            Self::Rows => Self::Cols,
            Self::Cols => Self::Rows,
        }
    }

    /// The extent that is split.
    pub fn extent(self, (rows, cols): (usize, usize)) -> usize {
        if self == Self::Cols { cols } else { rows }
    }
}

/// One rank's place in a job.
#[derive(Clone, Copy, Debug)]
pub struct Team {
    pub rank: usize,
    pub ranks: usize,
    /// A matrix is split if it would take more bytes than this as a dense one.
    pub threshold: u64,
}

impl Team {
    /// The rows or columns, out of `len`, that a rank holds.
    pub fn share(&self, rank: usize, len: usize) -> Range<usize> {
        let boundary = |rank| (len as u128 * rank as u128 / self.ranks as u128) as usize;
        boundary(rank)..boundary(rank + 1)
    }

    /// The length of each rank's share.
    pub fn shares(&self, len: usize) -> Vec<usize> {
        (0..self.ranks).map(|rank| self.share(rank, len).len()).collect()
    }

    pub fn own(&self, len: usize) -> Range<usize> {
        self.share(self.rank, len)
    }

    /// No share is empty, and an extent that broadcasts is never split.
    pub fn can_split(&self, len: usize) -> bool {
        len >= self.ranks.max(2)
    }

    /// The layout of a matrix that nothing but its size decides.
    pub fn layout(&self, (rows, cols): (usize, usize)) -> Layout {
        let is_large = (rows as u64).saturating_mul(cols as u64).saturating_mul(8) > self.threshold;
        if is_large && self.can_split(rows) { Layout::Rows } else { Layout::Whole }
    }
}

/// A plan, and all that one call tells of it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub team: Team,
    pub plan: &'a Plan,
    /// By term.
    pub extents: &'a [Extent],
    /// By input.
    pub layouts: &'a [Layout],
    /// The value of a term that is a bound.
    pub number: &'a dyn Fn(TermId) -> f64,
}

/// A value of a call. The first ones are its inputs.
pub type Slot = usize;

#[derive(Debug)]
pub struct Division {
    pub slots: usize,
    pub stages: Vec<Stage>,
    pub outputs: Vec<Placed>,
}

/// A slot that holds one rank's part of a matrix of this shape.
#[derive(Clone, Copy, Debug)]
pub struct Placed {
    pub slot: Slot,
    pub layout: Layout,
    pub shape: (usize, usize),
}

/// A local plan, which may have no outputs, and then some exchanges.
#[derive(Debug, Default)]
pub struct Stage {
    pub plan: Plan,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    /// Each with the slot of its result, which every rank gets whole.
    pub exchanges: Vec<(Exchange, Slot)>,
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub kind: Kind,
    pub source: Placed,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// Combines the ranks' partial results, in the order of the ranks.
    Total(Fold),
    /// Joins these of the rows or columns that are split.
    Gather(Range<usize>),
}

impl Call<'_> {
    pub fn divide(&self) -> Division {
        let (nodes, outputs) = restate::outputs(self, &choose::choices(self));
        stages::cut(&nodes, outputs)
    }

    /// Whether nothing is split and nothing is worth splitting.
    pub fn is_local(&self) -> bool {
        let sized = (0..self.extents.len()).map(|id| self.team.layout(self.shape(id as TermId)));
        sized.chain(self.layouts.iter().copied()).all(|layout| layout == Layout::Whole)
    }

    fn shape(&self, id: TermId) -> (usize, usize) {
        let Extent { rows, cols, .. } = self.extents[id as usize];
        (rows, cols)
    }
}

impl Exchange {
    /// The cells of its result.
    pub fn cells(&self) -> usize {
        let Placed { layout, shape, .. } = self.source;
        match &self.kind {
            Kind::Total(_) => shape.0 * shape.1,
            Kind::Gather(range) => range.len() * layout.transposed().extent(shape),
        }
    }
}
