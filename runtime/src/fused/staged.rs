//! A pass's program with its loops' bodies, and the sizes that suit it.

use std::sync::Arc;

use fusedml_kernel::Fold;
use fusedml_kernel::bind::{self, Domain, Form, Graph, Home, Kind, Pass, Program, Sparsity, Stage};

use fusedml_kernel::tile::{DEPTH, LONG_ROW};

use super::loops::{LoopKernel, Loops};
use crate::{Element, Settings};

/// From this many additions for each cell, a loop does not wait for the second cache.
const COSTLY_LOOP: usize = 20;

pub struct Staged<T: Element> {
    pub forms: Vec<Form>,
    pub program: Program,
    pub kernels: Vec<Arc<LoopKernel<T>>>,
    /// For each stage, the domain that it goes over and its time for a row or a stored cell of that, in additions.
    pub costs: Vec<(Domain, usize)>,
    /// For each result that accumulates: its fold, and its cells unless it is a scalar.
    pub totals: Vec<Option<(Fold, usize)>>,
    /// The cells of one row: in all dense tiles, and in scratch buffers alone.
    pub row_cells: usize,
    scratch_cells: usize,
    /// The fewest rows with which the primitives run at full speed.
    least_rows: usize,
    /// Whether a costly loop goes over its widest tiles, and whether a product has much work for each cell that it writes.
    has_costly_loop: bool,
    has_deep_product: bool,
}

impl<T: Element> Staged<T> {
    pub fn new(graph: &Graph, pass: &Pass, forms: &[Form], sparsity: &Sparsity, loops: &Loops<T>) -> Self {
        let program = bind::lower(graph, pass, forms, sparsity);
        let in_place =
            program.tiles.iter().filter(|tile| matches!(tile.home, Home::Leaf(_) | Home::Rows(_) | Home::Result(_)));
        let scratch_cells = program.scratch.iter().copied().map(width).sum();
        let mut staged = Self {
            forms: forms.to_vec(),
            kernels: program.loops.iter().map(|(code, _)| loops.kernel(code)).collect(),
            costs: Vec::new(),
            totals: vec![None; pass.results.len()],
            row_cells: in_place.map(|tile| width(tile.domain)).sum::<usize>() + scratch_cells,
            scratch_cells,
            least_rows: 1,
            has_costly_loop: false,
            has_deep_product: false,
            program: Program::default(),
        };
        program.stages.iter().for_each(|stage| staged.add(graph, pass, &program, stage));
        Self { program, ..staged }
    }

    fn add(&mut self, graph: &Graph, pass: &Pass, program: &Program, stage: &Stage) {
        let input = |index: usize| program.tiles[stage.inputs[index]].domain;
        let output = stage.outputs.first().map_or_else(|| stage.totals[0].1, |&tile| program.tiles[tile].domain);
        let lanes = 64 / size_of::<T>();
        // A product reads its other operand once for each tile, so a larger one needs taller tiles.
        let rows_for = |cells: usize| {
            if cells <= 1 << 11 {
                64
            } else if cells <= 1 << 15 {
                128
            } else {
                240
            }
        };
        let (domain, per_cell, least_rows) = match stage.kind {
            Kind::Loop(index) => {
                let code = &program.loops[index].0;
                let folds = code.outputs.iter().filter_map(|output| output.1);
                stage.totals.iter().zip(folds).for_each(|(total, fold)| self.totals[total.0] = Some((fold, 0)));
                let widest = program.tiles.iter().map(|tile| width(tile.domain)).max();
                self.has_costly_loop |= code.cost() >= COSTLY_LOOP && Some(width(output)) == widest;
                (output, code.cost(), 1)
            }
            Kind::Product(leaf) => match (input(0), output, self.forms[leaf], graph[pass.leaves[leaf]]) {
                (from, _, Form::Sparse(_), _) => (from, 256, 1),
                (from @ Domain::Stored(_), _, _, b) => (from, 24 + 3 * b.cols, 1),
                (_, to @ Domain::Stored(_), _, b) => (to, 24 + 3 * b.rows, 1),
                (from, _, _, b) if b.cols == 1 => (from, 2, lanes),
                (from, _, _, b) => {
                    self.has_deep_product |= b.rows >= DEPTH;
                    (from, b.cols.next_multiple_of(lanes) / 2, rows_for(b.cells()))
                }
            },
            Kind::Cross { .. } => {
                let cells = graph[pass.results[stage.totals[0].0]].cells();
                self.totals[stage.totals[0].0] = Some((Fold::Sum, cells));
                match (input(0), input(1)) {
                    (from @ Domain::Stored(_), across) => (from, 24 + 4 * width(across), 1),
                    (Domain::Dense(1), across) => (across, 2, lanes),
                    (from, across) => {
                        self.has_deep_product |= width(from).min(width(across)) >= DEPTH;
                        (across, width(from) / 2 + 1, rows_for(cells))
                    }
                }
            }
            Kind::FoldColumns(fold) => {
                self.totals[stage.totals[0].0] = Some((fold, graph[pass.results[stage.totals[0].0]].cells()));
                (input(0), if matches!(input(0), Domain::Stored(_)) { 16 } else { 2 }, lanes)
            }
            Kind::FoldRows(_) => (input(0), 2, lanes),
            Kind::IndexRows(_) => (input(0), 4, lanes),
            Kind::Load(_) => (output, 4, 4 * lanes),
            Kind::Lookup(_) | Kind::Gather => (output, 24, 1),
            Kind::Repeat(_) => (output, 0, 1),
            _ => (output, 2, 1),
        };
        self.costs.push((domain, per_cell * if let Domain::Dense(width) = domain { width } else { 1 }));
        // A long row keeps a reduction busy by itself.
        let is_long_reduction = least_rows == lanes && width(domain) >= LONG_ROW;
        self.least_rows = self.least_rows.max(if is_long_reduction { 2 } else { least_rows });
    }

    #[inline]
    pub fn tile_rows(&self, settings: &Settings) -> usize {
        if self.program.stages.len() == 1 && self.least_rows == 1 && self.costs[0].0 == Domain::Dense(1) {
            return settings.tile_cells.max(1);
        }
        // Sparse tiles are bounded by their stored cells, and gain more from length than from the first cache.
        let is_sparse = self.costs.iter().any(|cost| matches!(cost.0, Domain::Stored(_)));
        let (cells, scratch) = (settings.tile_cells * if is_sparse { 32 } else { 1 }, self.scratch_cells.max(1));
        // Scratch memory stays in the second cache, unless a product would then have too few rows for its registers, or
        // would wait for its other operand.
        let for_products = if self.has_deep_product {
            240
        } else if self.least_rows > 16 {
            24
        } else {
            1
        };
        let most =
            (24 * settings.tile_cells / scratch).max((1024 * settings.tile_cells / scratch).min(for_products)).max(1);
        // A costly loop loses more from starting and draining than from leaving the first cache.
        let cells = if self.has_costly_loop { cells * 4 } else { cells };
        // Many stages are better in the second cache than with so few cells that starting each takes most of its time.
        let widest = self.costs.iter().map(|cost| width(cost.0)).max().unwrap_or(0);
        let least = self.least_rows.max(settings.tile_cells / 8 / widest.max(1));
        let rows = (cells / 2 / self.row_cells.max(1)).max(least.min(most).min(cells)).max(1);
        if rows > 8 { rows / 8 * 8 } else { rows }
    }
}

/// The cells in a row of a dense tile.
#[inline]
pub fn width(domain: Domain) -> usize {
    if let Domain::Dense(width) = domain { width } else { 0 }
}
