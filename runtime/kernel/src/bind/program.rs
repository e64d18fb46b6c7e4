//! What a pass does to each tile of rows, and where its values live meanwhile.

use super::NodeId;
use crate::plan::TermId;
use crate::{CellLoop, Fold};

pub type TileId = usize;

/// Which cells of its rows a tile holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Domain {
    /// All, at this width.
    Dense(usize),
    /// Those in the pattern of this driver.
    Stored(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Home {
    /// Read in place. Here and below, a leaf is a position in [`Pass::leaves`](super::Pass::leaves).
    Leaf(usize),
    /// Only a loop can read these two: one value for every cell, and rows with gaps between them or one for all.
    Scalar(usize),
    Rows(usize),
    Scratch(usize),
    /// Written straight into this result of the pass.
    Result(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Tile {
    pub domain: Domain,
    pub home: Home,
}

impl Tile {
    /// How a loop over this domain reads it: 1 cell by cell, or 0 as one value for a row or for all.
    #[inline]
    pub fn step(self, domain: Domain) -> usize {
        usize::from(self.domain == domain && !matches!(self.home, Home::Scalar(_)))
    }

    /// Whether such a loop must go row by row for its sake.
    #[inline]
    pub fn needs_rows(self, domain: Domain) -> bool {
        match self.home {
            Home::Scalar(_) => false,
            home => matches!(home, Home::Rows(_)) || self.domain != domain,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// This loop of the program. Its stores go to the stage's outputs, and its folds to the stage's totals.
    Loop(usize),
    /// Copies rows of a strided leaf.
    Load(usize),
    /// Fills every row from a leaf that is a scalar or a row. It runs before the first tile, not for each.
    Repeat(usize),
    /// Finds a leaf's cells at the output's pattern.
    Lookup(usize),
    /// Generates rows of this `Seq` node.
    Seq(NodeId),
    /// Broadcasts a column. For a wide loop it fills just one vector in each row.
    Spread,
    /// From a pattern to dense rows, and back.
    Scatter,
    Gather,
    /// Copies columns, from the one that this leaf numbers.
    Columns(usize),
    /// Puts its inputs side by side.
    Cbind,
    /// Copies rows of these leaves, as if each lay under the one before.
    Rbind([Option<usize>; 3]),
    /// With a second input, these two sum the products of their inputs' cells.
    FoldRows(Fold),
    FoldColumns(Fold),
    /// Finds the column of each dense row's extreme.
    IndexRows(Fold),
    /// The input times this leaf, at the cells of the output's domain.
    Product(usize),
    /// Adds `t(first input) %*% second input` to a total. Only the first may be sparse.
    Cross {
        /// Only the upper triangle is computed.
        symmetric: bool,
        /// The result is the transpose of the total.
        transposed: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub kind: Kind,
    pub inputs: Vec<TileId>,
    pub outputs: Vec<TileId>,
    /// The results of the pass that it accumulates, each with the domain that is reduced.
    pub totals: Vec<(usize, Domain)>,
    /// For a fold over a pattern: the cells outside it are the fold's identity, and not zeros.
    pub skips_absent: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Where the pass is only loops over whole matrices, these are its cells, and every tile is one wide.
    pub rows: usize,
    pub tiles: Vec<Tile>,
    pub stages: Vec<Stage>,
    /// Each loop, with the term of the plan behind each of its steps.
    pub loops: Vec<(CellLoop, Vec<TermId>)>,
    /// The scratch buffers: the fewest that the lifetimes of the tiles allow.
    pub scratch: Vec<Domain>,
    /// Pairs of a result and a disposable leaf whose rows are dead by the time that the result's are written.
    pub overwrites: Vec<(usize, usize)>,
}

impl Program {
    /// Gives a buffer to each tile whose home is `Scratch`.
    pub(super) fn assign_scratch(&mut self) {
        let mut last_use = vec![0; self.tiles.len()];
        for (at, stage) in self.stages.iter().enumerate() {
            stage.inputs.iter().for_each(|&tile| last_use[tile] = last_use[tile].max(at));
            if matches!(stage.kind, Kind::Repeat(_)) {
                last_use[stage.outputs[0]] = usize::MAX;
            }
        }
        let mut free: Vec<usize> = Vec::new();
        for (at, stage) in self.stages.iter().enumerate() {
            let dying = stage.inputs.iter().filter(|&&id| last_use[id] == at);
            let mut dying: Vec<_> = dying
                .filter_map(|&id| if let Home::Scratch(slot) = self.tiles[id].home { Some(slot) } else { None })
                .collect();
            dying.sort_unstable();
            dying.dedup();
            // A loop reads each cell before it writes it.
            if matches!(stage.kind, Kind::Loop(_)) {
                free.append(&mut dying);
            }
            for &id in &stage.outputs {
                let Tile { domain, home: Home::Scratch(slot) } = &mut self.tiles[id] else { continue };
                let reusable =
                    free.iter().rposition(|&slot| self.scratch[slot] == *domain && last_use[id] != usize::MAX);
                *slot = reusable.map_or(self.scratch.len(), |position| free.remove(position));
                if *slot == self.scratch.len() {
                    self.scratch.push(*domain);
                }
            }
            free.append(&mut dying);
        }
    }

    pub(super) fn find_overwrites(&mut self, is_disposable: impl Fn(usize) -> bool) {
        for (at, stage) in self.stages.iter().enumerate() {
            // A loop reads each cell before it writes it.
            let readers = &self.stages[at + usize::from(matches!(stage.kind, Kind::Loop(_)))..];
            for &output in &stage.outputs {
                let Tile { domain: domain @ Domain::Dense(_), home: Home::Result(result) } = self.tiles[output] else {
                    continue;
                };
                for (id, tile) in self.tiles.iter().enumerate() {
                    if let Home::Leaf(leaf) = tile.home
                        && tile.domain == domain
                        && is_disposable(leaf)
                        && !readers.iter().any(|stage| stage.inputs.contains(&id) || stage.kind == Kind::Lookup(leaf))
                    {
                        self.overwrites.push((result, leaf));
                    }
                }
            }
        }
    }

    /// Treats the matrices as columns if nothing tells their rows apart.
    pub(super) fn flatten(&mut self) {
        let mut domains =
            self.tiles.iter().filter(|tile| !matches!(tile.home, Home::Scalar(_))).map(|tile| tile.domain);
        let Some(first @ Domain::Dense(width)) = domains.next() else { return };
        let is_loop =
            |stage: &Stage| matches!(stage.kind, Kind::Loop(_)) && stage.totals.iter().all(|total| total.1 == first);
        let has_rows = self.tiles.iter().any(|tile| matches!(tile.home, Home::Rows(_)));
        if !has_rows && domains.all(|domain| domain == first) && self.stages.iter().all(is_loop) {
            self.rows *= width;
            self.tiles.iter_mut().for_each(|tile| tile.domain = Domain::Dense(1));
            self.scratch.fill(Domain::Dense(1));
            self.stages.iter_mut().flat_map(|stage| &mut stage.totals).for_each(|total| total.1 = Domain::Dense(1));
        }
    }
}
