//! Takes a block of rows through the stages of a pass, one tile at a time.
//!
//! Tiles are slices of leaves, of results and of scratch memory, found by address. That is sound because a program
//! never gives a stage's output the buffer of one of its inputs, except in a loop, which takes pointers; and because
//! the blocks that threads work on share no row.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use fusedml_kernel::bind::{Domain, Home, Kind, Stage, TileId};
use fusedml_kernel::simd::{Ahead, LoopCall, MAX_WIDTH, Stream};
use fusedml_kernel::tile::{Primitives, SparseRows, Strided, primitives};
use smallvec::SmallVec;

use super::Output;
use super::leaf::Leaf;
use super::prefetch::Share;
use super::right::Right;
use super::staged::width;
use super::sweep::Sweep;
use super::totals::{Lanes, Total, fold_lanes};
use super::workspace::Workspace;
use crate::{Element, Result};

/// Where the first row of each tile lies, for those in leaves and results.
#[derive(Default)]
pub struct Targets<'r, T>(SmallVec<[*mut T; 16]>, PhantomData<&'r mut T>);

// SAFETY: leaves are only read, and each row of a result is written by the one thread that has its block.
unsafe impl<T: Element> Sync for Targets<'_, T> {}

impl<'r, T: Element> Targets<'r, T> {
    #[inline]
    pub fn find(
        &mut self,
        sweep: &Sweep<T>,
        results: &'r mut [Output<T>],
        overwritten: &[(usize, usize)],
    ) -> Result<()> {
        let mut stored = SmallVec::<[*mut T; 4]>::new();
        for result in results {
            stored.push(result.cells_mut()?.as_mut_ptr());
        }
        let start = |home| match home {
            Home::Result(result) => stored[result],
            Home::Leaf(leaf) => match overwritten.iter().find(|pair| pair.1 == leaf) {
                Some(&(result, _)) => stored[result],
                None => sweep.leaves[leaf].cells().expect("a leaf is read in place only if packed").as_ptr().cast_mut(),
            },
            Home::Scalar(_) | Home::Rows(_) | Home::Scratch(_) => std::ptr::null_mut(),
        };
        sweep.staged.program.tiles.iter().for_each(|tile| self.0.push(start(tile.home)));
        Ok(())
    }
}

pub struct Feeder<'a, T: Element> {
    pub sweep: &'a Sweep<'a, T>,
    targets: &'a [*mut T],
    rights: &'a [Right<'a, T>],
    prefetches: &'a [Share],
    pub run: &'static Primitives<T>,
    workspace: Workspace,
    /// The stored cells that a scratch buffer has room for.
    capacity: usize,
    evaluator_scratch: *mut T,
    /// The rows of the current tile, and each tile's cells for them.
    pub rows: Range<usize>,
    tiles: &'a mut [*mut [T]],
    partial: &'a mut [Total<T>],
    pub spare: Vec<T>,
    /// All zeros between stages.
    pub blank_row: Vec<T>,
}

/// Writes these rows of the stored results, and adds them to the totals of the others.
pub fn feed<T: Element>(
    sweep: &Sweep<T>,
    targets: &Targets<T>,
    rights: &[Right<T>],
    prefetches: &[Share],
    block: Range<usize>,
    partial: &mut [Total<T>],
) -> Result<()> {
    let mut tiles = SmallVec::<[*mut [T]; 16]>::new();
    targets.0.iter().for_each(|&at| tiles.push(std::ptr::slice_from_raw_parts_mut(at, 0)));
    let mut feeder = Feeder {
        sweep,
        targets: &targets.0,
        rights,
        prefetches,
        run: primitives(),
        workspace: Workspace::take(),
        capacity: 0,
        evaluator_scratch: std::ptr::null_mut(),
        rows: 0..0,
        tiles: &mut tiles,
        partial,
        spare: Vec::new(),
        blank_row: Vec::new(),
    };
    feeder.feed(block)
}

impl<'a, T: Element> Feeder<'a, T> {
    #[inline]
    fn feed(&mut self, block: Range<usize>) -> Result<()> {
        let (sweep, program) = (self.sweep, &self.sweep.staged.program);
        let tile_rows = sweep.tile_rows.min(block.len());
        self.rows = block.start..block.start;
        while self.rows.end < block.end {
            let (end, stored) = self.next_tile(block.end);
            if self.rows.is_empty() || stored > self.capacity {
                self.lay_out(tile_rows, stored)?;
            }
            self.locate(self.rows.end..end);
            self.prefetches.iter().skip(program.stages.len()).for_each(|share| self.ahead(share).fetch());
            let mut rights = self.rights.iter();
            for (index, stage) in program.stages.iter().enumerate() {
                let ahead = self.prefetches.get(index).map_or_else(Ahead::default, |share| self.ahead(share));
                match stage.kind {
                    Kind::Loop(code) => self.run_loop(stage, code, sweep.staged.costs[index].0, ahead),
                    Kind::Product(_) => {
                        self.product(stage, rights.next().expect("each product has its operand"), ahead)
                    }
                    Kind::Cross { symmetric, .. } => self.cross(stage, symmetric, ahead),
                    Kind::FoldColumns(fold) => self.fold_columns(stage, fold, ahead),
                    Kind::FoldRows(fold) => self.fold_rows(stage, fold, ahead),
                    Kind::IndexRows(fold) => {
                        (self.run.index_rows)(fold, self.write(stage.outputs[0]), self.read(stage.inputs[0]), ahead)
                    }
                    Kind::Repeat(_) => {}
                    _ => self.move_cells(stage),
                }
            }
        }
        Ok(())
    }

    /// Where the next tile ends, and the most cells that a driver stores in it.
    #[inline]
    fn next_tile(&self, limit: usize) -> (usize, usize) {
        let (sweep, start) = (self.sweep, self.rows.end);
        let mut end = limit.min(start + sweep.tile_rows);
        let budget = sweep.cx.settings.tile_cells * 2;
        for driver in sweep.drivers {
            let offsets = driver.rows(start..end).offsets;
            // A binary search would wait for memory at each step.
            end = start + offsets[1..].iter().take_while(|&&offset| offset - offsets[0] <= budget).count().max(1);
        }
        (end, sweep.drivers.iter().map(|driver| driver.before(end) - driver.before(start)).max().unwrap_or(0))
    }

    /// Places the scratch buffers, and fills those that are the same for every tile.
    fn lay_out(&mut self, rows: usize, stored: usize) -> Result<()> {
        let (sweep, program) = (self.sweep, &self.sweep.staged.program);
        self.capacity =
            if sweep.drivers.is_empty() { 0 } else { (stored + stored / 2).max(sweep.cx.settings.tile_cells * 2) };
        let mut used: usize = sweep.staged.kernels.iter().map(|kernel| kernel.scratch_cells()).max().unwrap_or(0);
        let mut take = |cells: usize| {
            let start = used;
            used = used.saturating_add(cells.next_multiple_of(MAX_WIDTH));
            (start, cells)
        };
        let cells = |domain| if let Domain::Dense(width) = domain { rows * width } else { self.capacity };
        let mut slots = SmallVec::<[_; 16]>::new();
        program.scratch.iter().for_each(|&domain| slots.push(take(cells(domain))));
        let (scalars, _) = take(sweep.leaves.len() * MAX_WIDTH);
        let base = self.workspace.reserve::<T>(used)?;
        self.evaluator_scratch = base;
        let place = |(start, cells)| std::ptr::slice_from_raw_parts_mut(base.wrapping_add(start), cells);
        for (id, tile) in program.tiles.iter().enumerate() {
            match tile.home {
                Home::Scratch(slot) => self.tiles[id] = place(slots[slot]),
                Home::Scalar(leaf) => {
                    self.tiles[id] = place((scalars + leaf * MAX_WIDTH, MAX_WIDTH));
                    self.write(id).fill(T::from_f64(sweep.leaves[leaf].first()));
                }
                _ => {}
            }
        }
        for stage in &program.stages {
            let Kind::Repeat(leaf) = stage.kind else { continue };
            let out = self.write(stage.outputs[0]);
            match sweep.leaves[leaf] {
                Leaf::Dense(row) if !out.is_empty() => {
                    let (first, rest) = out.split_at_mut(row.shape().1);
                    (self.run.copy)(first, row);
                    rest.chunks_mut(first.len()).for_each(|out| out.copy_from_slice(first));
                }
                Leaf::Scalar(x) => out.fill(T::from_f64(x)),
                _ => {}
            }
        }
        Ok(())
    }

    #[inline]
    fn locate(&mut self, rows: Range<usize>) {
        let sweep = self.sweep;
        for ((tile, cells), &first) in sweep.staged.program.tiles.iter().zip(&mut *self.tiles).zip(self.targets) {
            let [start, end] = [rows.start, rows.end].map(|row| sweep.cells_above(tile.domain, row));
            let at = match tile.home {
                Home::Scalar(_) | Home::Rows(_) => continue,
                Home::Scratch(_) => cells.cast(),
                Home::Leaf(_) | Home::Result(_) => first.wrapping_add(start),
            };
            *cells = std::ptr::slice_from_raw_parts_mut(at, end - start);
        }
        self.rows = rows;
    }

    #[inline]
    pub fn read(&self, tile: TileId) -> &'a [T] {
        // SAFETY: see the module's note. The slice is dropped before the next stage.
        unsafe { &*self.tiles[tile] }
    }

    #[inline]
    pub fn write(&self, tile: TileId) -> &'a mut [T] {
        let cells = self.tiles[tile];
        // SAFETY: as for `read`; an output is never a leaf.
        unsafe { &mut *cells }
    }

    /// The tile's pattern, unless it is dense.
    #[inline]
    pub fn pattern(&self, tile: TileId) -> Option<SparseRows<'a>> {
        let Domain::Stored(driver) = self.sweep.staged.program.tiles[tile].domain else { return None };
        Some(self.sweep.drivers[driver].rows(self.rows.clone()))
    }

    #[inline]
    pub fn width(&self, tile: TileId) -> usize {
        width(self.sweep.staged.program.tiles[tile].domain)
    }

    #[inline]
    pub fn matrix(&self, tile: TileId) -> Strided<'a, T> {
        Strided::row_major(self.read(tile), self.rows.len(), self.width(tile))
    }

    #[inline]
    pub fn total(&mut self, result: usize) -> &mut Total<T> {
        &mut self.partial[result]
    }

    #[inline]
    fn ahead(&self, share: &Share) -> Ahead {
        let tile = self.tiles[share.tile];
        let bytes = tile.len() * size_of::<T>();
        let [from, to] = [share.from, share.to].map(|part| (part * bytes as u32 as f32) as usize);
        Ahead { at: tile.addr() + bytes + from, bytes: to - from }
    }

    fn run_loop(&mut self, stage: &Stage, code: usize, domain: Domain, ahead: Ahead) {
        let (sweep, kernel) = (self.sweep, &self.sweep.staged.kernels[code]);
        let mut by_rows = false;
        let mut stream = |&id: &TileId| {
            let (tile, at) = (sweep.staged.program.tiles[id], self.tiles[id].cast::<T>().cast_const());
            let (at, row_step) = match tile.home {
                Home::Scalar(_) => (at, 0),
                Home::Rows(leaf) => {
                    let Leaf::Dense(x) = sweep.leaves[leaf] else { unreachable!("only a dense leaf has rows") };
                    let (first, row_step) = x.as_rows().expect("the form of the leaf says so");
                    (first.wrapping_offset(self.rows.start as isize * row_step), row_step)
                }
                _ => (at, width(tile.domain) as isize),
            };
            by_rows |= tile.needs_rows(domain);
            Stream { at, step: tile.step(domain), row_step }
        };
        let (mut inputs, mut outputs) = (SmallVec::<[_; 16]>::new(), SmallVec::<[*mut T; 16]>::new());
        stage.inputs.iter().for_each(|tile| inputs.push(stream(tile)));
        let folds = || kernel.code().outputs.iter().filter_map(|output| output.1);
        let mut totals = SmallVec::<[Lanes<T>; 4]>::new();
        folds().for_each(|fold| totals.push(Lanes::identity(fold)));
        let (mut stores, mut lanes) = (stage.outputs.iter(), totals.iter_mut());
        for (_, fold) in &kernel.code().outputs {
            let target = if fold.is_some() {
                lanes.next().map(|lanes| lanes.0.as_mut_ptr())
            } else {
                stores.next().map(|&tile| self.tiles[tile].cast())
            };
            outputs.push(target.expect("the stage has a target for each output of its loop"));
        }
        let cells = sweep.cells_above(domain, self.rows.end) - sweep.cells_above(domain, self.rows.start);
        let (rows, len) = if by_rows { (self.rows.len(), width(domain)) } else { (1, cells) };
        let call = LoopCall { rows, len, inputs: inputs.as_ptr(), outputs: outputs.as_ptr(), ahead };
        // SAFETY: each stream holds the tile's rows in the loop's domain, and `lay_out` made room for the evaluator.
        unsafe { kernel.run(&call, self.evaluator_scratch) };
        for ((total, fold), lanes) in stage.totals.iter().zip(folds()).zip(&totals) {
            self.total(total.0).add(fold_lanes(fold, lanes));
        }
    }
}
