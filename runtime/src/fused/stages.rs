//! Takes a block of rows through the stages of a pass, one tile at a time.
//!
//! Tiles are slices of leaves, of results and of scratch memory, found by address. That is sound because a program
//! never gives a stage's output the buffer of one of its inputs, except in a loop, which takes pointers; and because
//! the blocks that threads work on share no row.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use fusedml_kernel::Fold;
use fusedml_kernel::bind::{Domain, Home, Kind, Op, Sequence, Stage, TileId};
use fusedml_kernel::simd::{Ahead, LoopCall, MAX_WIDTH, Stream};
use fusedml_kernel::tile::{Primitives, SparseRows, Strided, primitives};
use smallvec::SmallVec;

use super::absent::{self, Poison};
use super::leaf::Leaf;
use super::staged::width;
use super::sweep::{Partial, Results, Sweep};
use super::totals::{Lanes, Total, fold_lanes};
use super::workspace::Workspace;
use crate::matrix::CsrView;
use crate::{Context, Dense, Element, Result};

/// A block smaller than this is likely in the cache already.
const PREFETCHED_BYTES: usize = 1 << 17;

/// The right operand of a product.
pub enum Right<'a, T: Element> {
    /// In row-major order; transposed if the product is sampled.
    Dense {
        cells: Packed<'a, T>,
        /// Its special values by column, if it has any and the left operand is sparse.
        special: Option<Vec<usize>>,
    },
    Sparse(CsrView<'a, T>),
}

pub enum Packed<'a, T: Element> {
    Borrowed(&'a [T]),
    Copied(Dense<T>),
}

impl<T: Element> std::ops::Deref for Packed<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Borrowed(cells) => cells,
            Self::Copied(x) => x.values(),
        }
    }
}

impl<'a, T: Element> Right<'a, T> {
    pub fn new(cx: &Context, leaf: Leaf<'a, T>, from: Domain, to: Domain) -> Result<Self> {
        let leaf = match (leaf, to) {
            (Leaf::Sparse(x), _) => return Ok(Self::Sparse(x)),
            (Leaf::Dense(x), Domain::Stored(_)) => Leaf::Dense(x.transposed()),
            _ => leaf,
        };
        let cells =
            leaf.cells().map_or_else(|| leaf.to_dense(cx).map(Packed::Copied), |cells| Ok(Packed::Borrowed(cells)))?;
        let is_checked = matches!(from, Domain::Stored(_)) && !cx.settings.skip_zeros;
        let has_special = is_checked && !Leaf::Dense(Strided::row_major(&cells, cells.len(), 1)).range(cx).is_finite();
        Ok(Self::Dense { special: has_special.then(|| absent::count_special(&cells, width(to))), cells })
    }
}

/// Where the first row of each tile lies, for those in leaves and results.
pub struct Targets<'r, T>(SmallVec<[*mut T; 16]>, PhantomData<&'r mut T>);

// SAFETY: leaves are only read, and each row of a result is written by the one thread that has its block.
unsafe impl<T: Element> Sync for Targets<'_, T> {}

impl<'r, T: Element> Targets<'r, T> {
    pub fn new(sweep: &Sweep<T>, results: &'r mut Results<T>, overwritten: &[(usize, usize)]) -> Result<Self> {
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
            Home::Scalar(_) | Home::Scratch(_) => std::ptr::null_mut(),
        };
        Ok(Self(sweep.staged.program.tiles.iter().map(|tile| start(tile.home)).collect(), PhantomData))
    }
}

pub struct Feeder<'a, T: Element> {
    sweep: &'a Sweep<'a, T>,
    targets: &'a [*mut T],
    rights: &'a [Right<'a, T>],
    run: &'static Primitives<T>,
    workspace: Workspace,
    /// The stored cells that a scratch buffer has room for.
    capacity: usize,
    evaluator_scratch: *mut T,
    /// The rows of the current tile, and each tile's cells for them.
    rows: Range<usize>,
    tiles: SmallVec<[*mut [T]; 16]>,
    partial: Partial<T>,
    spare: Vec<T>,
}

impl<'a, T: Element> Feeder<'a, T> {
    #[inline]
    pub fn new(sweep: &'a Sweep<'a, T>, targets: &'a Targets<T>, rights: &'a [Right<'a, T>]) -> Self {
        Self {
            sweep,
            targets: &targets.0,
            rights,
            run: primitives(),
            workspace: Workspace::take(),
            capacity: 0,
            evaluator_scratch: std::ptr::null_mut(),
            rows: 0..0,
            tiles: SmallVec::new(),
            partial: SmallVec::new(),
            spare: Vec::new(),
        }
    }

    /// Writes these rows of the stored results, and returns what they add to the others.
    pub fn feed(&mut self, block: Range<usize>) -> Result<Partial<T>> {
        let (sweep, program) = (self.sweep, &self.sweep.staged.program);
        for total in &sweep.staged.totals {
            self.partial.push(total.map(|(fold, cells)| Total::new(fold, cells)).transpose()?);
        }
        let tile_rows = sweep.tile_rows.min(block.len());
        let prefetches = if block.len() > tile_rows { self.plan_prefetches(block.len()) } else { Vec::new() };
        self.rows = block.start..block.start;
        while self.rows.end < block.end {
            let (end, stored) = self.next_tile(block.end);
            if self.tiles.is_empty() || stored > self.capacity {
                self.lay_out(tile_rows, stored)?;
            }
            self.locate(self.rows.end..end);
            let mut rights = self.rights.iter();
            for (index, stage) in program.stages.iter().enumerate() {
                let ahead = prefetches.get(index).map_or_else(Ahead::default, |share| self.ahead(share));
                match stage.kind {
                    Kind::Loop(code) => self.run_loop(stage, code, sweep.staged.costs[index].0, ahead),
                    Kind::Product(_) => {
                        self.product(stage, rights.next().expect("each product has its operand"), ahead)
                    }
                    Kind::Cross { symmetric, .. } => self.cross(stage, symmetric, ahead),
                    Kind::FoldColumns(fold) => self.fold_columns(stage, fold, ahead),
                    Kind::FoldRows(fold) => self.fold_rows(stage, fold, ahead),
                    Kind::Repeat(_) => {}
                    _ => self.move_cells(stage),
                }
            }
        }
        Ok(std::mem::take(&mut self.partial))
    }

    /// Where the next tile ends, and the most cells that a driver stores in it.
    #[inline]
    fn next_tile(&self, limit: usize) -> (usize, usize) {
        let (sweep, start) = (self.sweep, self.rows.end);
        let mut end = limit.min(start + sweep.tile_rows);
        let budget = sweep.cx.settings.tile_cells / 4;
        for driver in sweep.drivers {
            let offsets = driver.rows(start..end).offsets;
            end = start + offsets[1..].partition_point(|&offset| offset - offsets[0] <= budget).max(1);
        }
        (end, sweep.drivers.iter().map(|driver| driver.before(end) - driver.before(start)).max().unwrap_or(0))
    }

    /// Places the scratch buffers, and fills those that are the same for every tile.
    fn lay_out(&mut self, rows: usize, stored: usize) -> Result<()> {
        let (sweep, program) = (self.sweep, &self.sweep.staged.program);
        self.capacity =
            if sweep.drivers.is_empty() { 0 } else { (stored + stored / 2).max(sweep.cx.settings.tile_cells / 4) };
        let mut used: usize = sweep.staged.kernels.iter().map(|kernel| kernel.scratch_cells()).max().unwrap_or(0);
        let mut take = |cells: usize| {
            let start = used;
            used = used.saturating_add(cells.next_multiple_of(MAX_WIDTH));
            (start, cells)
        };
        let cells = |domain| if let Domain::Dense(width) = domain { rows * width } else { self.capacity };
        let slots: SmallVec<[_; 16]> = program.scratch.iter().map(|&domain| take(cells(domain))).collect();
        let place = |home| match home {
            Home::Scratch(slot) => slots[slot],
            Home::Scalar(_) => take(MAX_WIDTH),
            Home::Leaf(_) | Home::Result(_) => (0, 0),
        };
        let places: SmallVec<[_; 16]> = program.tiles.iter().map(|tile| tile.home).map(place).collect();
        let base = self.workspace.reserve::<T>(used)?;
        self.evaluator_scratch = base;
        self.tiles = places
            .iter()
            .map(|&(start, cells)| std::ptr::slice_from_raw_parts_mut(base.wrapping_add(start), cells))
            .collect();

        for (id, tile) in program.tiles.iter().enumerate() {
            if let Home::Scalar(leaf) = tile.home {
                self.write(id).fill(T::from_f64(sweep.leaves[leaf].first()));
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
        for ((tile, cells), &first) in sweep.staged.program.tiles.iter().zip(&mut self.tiles).zip(self.targets) {
            let [start, end] = [rows.start, rows.end].map(|row| sweep.cells_above(tile.domain, row));
            let at = match tile.home {
                Home::Scalar(_) => continue,
                Home::Scratch(_) => cells.cast(),
                Home::Leaf(_) | Home::Result(_) => first.wrapping_add(start),
            };
            *cells = std::ptr::slice_from_raw_parts_mut(at, end - start);
        }
        self.rows = rows;
    }

    #[inline]
    fn read(&self, tile: TileId) -> &'a [T] {
        // SAFETY: see the module's note. The slice is dropped before the next stage.
        unsafe { &*self.tiles[tile] }
    }

    #[inline]
    fn write(&self, tile: TileId) -> &'a mut [T] {
        let cells = self.tiles[tile];
        // SAFETY: as for `read`; an output is never a leaf.
        unsafe { &mut *cells }
    }

    /// The tile's pattern, unless it is dense.
    #[inline]
    fn pattern(&self, tile: TileId) -> Option<SparseRows<'a>> {
        let Domain::Stored(driver) = self.sweep.staged.program.tiles[tile].domain else { return None };
        Some(self.sweep.drivers[driver].rows(self.rows.clone()))
    }

    #[inline]
    fn width(&self, tile: TileId) -> usize {
        width(self.sweep.staged.program.tiles[tile].domain)
    }

    #[inline]
    fn matrix(&self, tile: TileId) -> Strided<'a, T> {
        Strided::row_major(self.read(tile), self.rows.len(), self.width(tile))
    }

    #[inline]
    fn total(&mut self, result: usize) -> &mut Total<T> {
        self.partial[result].as_mut().expect("the stage's result accumulates")
    }

    /// Deals the wide streams of the next tile out to the stages, each in proportion to its time.
    fn plan_prefetches(&self, rows: usize) -> Vec<Share> {
        let (staged, tiles) = (self.sweep.staged, &self.sweep.staged.program.tiles);
        let is_stream = |&id: &TileId| matches!(tiles[id].home, Home::Leaf(_));
        let widest = (0..tiles.len()).filter(is_stream).map(|id| self.width(id)).max().unwrap_or(0);
        let can_fetch = |stage: &Stage| {
            matches!(
                stage.kind,
                Kind::Loop(_) | Kind::Product(_) | Kind::Cross { .. } | Kind::FoldRows(_) | Kind::FoldColumns(_)
            )
        };
        if staged.costs.len() < 2 || !self.sweep.drivers.is_empty() || rows * widest * size_of::<T>() < PREFETCHED_BYTES
        {
            return Vec::new();
        }
        let mut streams = (0..tiles.len()).filter(is_stream).filter(|&id| self.width(id) * 4 > widest).peekable();
        let total: usize = streams.clone().map(|id| self.width(id)).sum();
        let stages = staged.program.stages.iter().zip(&staged.costs);
        let times: Vec<_> = stages
            .map(|(stage, &(domain, cost))| if can_fetch(stage) && width(domain) * 4 > widest { cost } else { 0 })
            .collect();
        let (all_time, mut owed, mut from) = (times.iter().sum::<usize>().max(1) as f32, 0.0, 0.0);
        let share = |time: usize| {
            let (Some(&tile), true) = (streams.peek(), time > 0) else { return Share::default() };
            owed += time as f32 / all_time * total as f32;
            let to = (from + owed / self.width(tile) as f32 + 0.01).min(1.0);
            owed -= (to - from) * self.width(tile) as f32;
            let share = Share { tile, from, to };
            from = if to < 1.0 { to } else { streams.next().map_or(0.0, |_| 0.0) };
            share
        };
        times.into_iter().map(share).collect()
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
        let stream = |&tile: &TileId| {
            let is_scalar = matches!(sweep.staged.program.tiles[tile].home, Home::Scalar(_));
            Stream { at: self.tiles[tile].cast::<T>().cast_const(), step: usize::from(!is_scalar) }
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
        let len = sweep.cells_above(domain, self.rows.end) - sweep.cells_above(domain, self.rows.start);
        let call = LoopCall { len, inputs: inputs.as_ptr(), outputs: outputs.as_ptr(), ahead };
        // SAFETY: all tiles of a loop have its domain, so `len` cells, and `lay_out` made room for the evaluator.
        unsafe { kernel.run(&call, self.evaluator_scratch) };
        for ((total, fold), lanes) in stage.totals.iter().zip(folds()).zip(&totals) {
            self.total(total.0).add(fold_lanes(fold, lanes));
        }
    }

    fn product(&mut self, stage: &Stage, right: &Right<T>, ahead: Ahead) {
        let (from, to) = (stage.inputs[0], stage.outputs[0]);
        let (a, out, cols) = (self.read(from), self.write(to), self.width(to));
        let (b, special) = match right {
            Right::Sparse(b) => return self.product_with_sparse(from, to, *b),
            Right::Dense { cells, special } => (&**cells, special),
        };
        match (self.pattern(from), self.pattern(to)) {
            (_, Some(pattern)) => (self.run.sample_product)(out, pattern, a, b),
            (Some(pattern), None) => {
                if cols == 1 {
                    // With no branch at the ends of rows, many cache misses are in flight at once.
                    self.spare.clear();
                    self.spare.extend(a.iter().zip(pattern.columns).map(|(&x, &col)| x * b[col as usize]));
                    (self.run.fold_stored)(Fold::Sum, out, pattern.offsets, &self.spare);
                } else {
                    (self.run.sparse_product)(out, pattern, a, b);
                }
                special.iter().for_each(|special| absent::spoil_product(out, pattern, b, special));
            }
            (None, None) if cols == 1 => (self.run.dot_rows)(out, a, b, ahead),
            (None, None) if self.sweep.pass.rows == 1 => {
                out.fill(T::ZERO);
                (self.run.weigh_columns)(out, b, a, ahead);
            }
            (None, None) => (self.run.product)(
                out,
                cols,
                self.matrix(from),
                Strided::row_major(b, self.width(from), cols),
                false,
                ahead,
            ),
        }
    }

    /// `b` is finite, so zeros on the left can be skipped.
    fn product_with_sparse(&mut self, from: TileId, to: TileId, b: CsrView<T>) {
        let (a, out, skip_zeros) = (self.read(from), self.write(to), self.sweep.cx.settings.skip_zeros);
        let (stored, mask) = (self.pattern(from), self.pattern(to));
        let add_row = |sums: &mut [T], row: usize| {
            let mut add = |k: usize, factor: T| absent::add_scaled(sums, factor, b.row(k), skip_zeros);
            match stored {
                Some(x) => x.stored(row).for_each(|at| add(x.columns[at] as usize, a[at])),
                None => a[row * b.rows()..][..b.rows()]
                    .iter()
                    .enumerate()
                    .filter(|(_, x)| **x != T::ZERO)
                    .for_each(|(k, &x)| add(k, x)),
            }
        };
        let Some(mask) = mask else {
            out.fill(T::ZERO);
            return out.chunks_mut(b.cols).enumerate().for_each(|(row, out)| add_row(out, row));
        };
        // Sums outside the mask are never read, so they need no clearing.
        self.spare.resize(b.cols.max(self.spare.len()), T::ZERO);
        let sums = &mut self.spare[..b.cols];
        for row in (0..mask.rows()).filter(|&row| !mask.stored(row).is_empty()) {
            mask.stored(row).for_each(|at| sums[mask.columns[at] as usize] = T::ZERO);
            add_row(sums, row);
            mask.stored(row).for_each(|at| out[at] = sums[mask.columns[at] as usize]);
        }
    }

    fn cross(&mut self, stage: &Stage, symmetric: bool, mut ahead: Ahead) {
        let (first, second, rows, run) = (stage.inputs[0], stage.inputs[1], self.rows.len(), self.run);
        let (a, b, cols, pattern) = (self.read(first), self.read(second), self.width(second), self.pattern(first));
        let (left, right) = (pattern.is_none().then(|| self.matrix(first).transposed()), self.matrix(second));
        let skip_zeros = self.sweep.cx.settings.skip_zeros;
        let total = self.total(stage.totals[0].0);
        match (pattern, left) {
            (Some(pattern), _) => {
                (run.sparse_cross)(&mut total.cells, pattern, a, b);
                if !skip_zeros && !(run.range)(b).is_finite() {
                    total.poison.get_or_insert_with(|| Poison::new(total.cells.len(), cols)).add(pattern, b);
                }
            }
            (_, Some(left)) if symmetric && cols > 1 => {
                let band = if cols <= 96 { 8 } else { 48 };
                let share = ahead.bytes.div_ceil(cols.div_ceil(band));
                for first in (0..cols).step_by(band) {
                    let (left, right) = (left.row_range(first..cols.min(first + band)), right.col_range(first..cols));
                    (run.product)(&mut total.cells[first * cols + first..], cols, left, right, true, ahead.take(share));
                }
            }
            (_, Some(left)) if a.len() != rows => (run.product)(&mut total.cells, cols, left, right, true, ahead),
            _ => (run.weigh_columns)(&mut total.cells, b, a, ahead),
        }
        total.count_rows(rows);
    }

    fn fold_columns(&mut self, stage: &Stage, fold: Fold, ahead: Ahead) {
        let (x, pattern, rows, run) =
            (self.read(stage.inputs[0]), self.pattern(stage.inputs[0]), self.rows.len(), self.run);
        let total = self.total(stage.totals[0].0);
        let totals = &mut *total.cells;
        match pattern.map(|pattern| pattern.columns.iter().map(|&col| col as usize).zip(x)) {
            Some(cells) if fold == Fold::Sum => cells.for_each(|(col, &x)| totals[col] += x),
            Some(cells) => cells.for_each(|(col, &x)| totals[col] = fold.apply(totals[col], x)),
            None => (run.fold_columns)(fold, totals, x, ahead),
        }
        total.count_rows(rows);
    }

    fn fold_rows(&mut self, stage: &Stage, fold: Fold, ahead: Ahead) {
        let (x, out) = (self.read(stage.inputs[0]), self.write(stage.outputs[0]));
        let Domain::Stored(driver) = self.sweep.staged.program.tiles[stage.inputs[0]].domain else {
            return (self.run.fold_rows)(fold, out, x, ahead);
        };
        let (pattern, cols) = (self.sweep.drivers[driver].rows(self.rows.clone()), self.sweep.drivers[driver].cols());
        (self.run.fold_stored)(fold, out, pattern.offsets, x);
        if fold != Fold::Sum {
            let with_zeros = out.iter_mut().enumerate().filter(|&(row, _)| pattern.stored(row).len() < cols);
            with_zeros.for_each(|(_, out)| *out = fold.apply(*out, T::ZERO));
        }
    }

    fn move_cells(&mut self, stage: &Stage) {
        let (sweep, to) = (self.sweep, stage.outputs[0]);
        let (out, cols, rows) = (self.write(to), self.width(to), self.rows.clone());
        let input = |index: usize| self.read(stage.inputs[index]);
        match (stage.kind, self.pattern(to)) {
            _ if out.is_empty() => {}
            (Kind::Load(leaf), _) if let Leaf::Dense(x) = sweep.leaves[leaf] => (self.run.copy)(out, x.row_range(rows)),
            (Kind::Lookup(leaf), Some(pattern)) => {
                let leaf = sweep.leaves[leaf];
                look_up(out, pattern, if leaf.shape().0 == 1 { leaf } else { leaf.rows(rows) });
            }
            (Kind::Gather, Some(pattern)) => look_up(out, pattern, Leaf::Dense(self.matrix(stage.inputs[0]))),
            (Kind::Spread, Some(pattern)) => {
                input(0).iter().enumerate().for_each(|(row, &x)| out[pattern.stored(row)].fill(x))
            }
            (Kind::Spread, None) => (self.run.spread)(out, input(0)),
            (Kind::Scatter, _) if let Some(x) = self.pattern(stage.inputs[0]) => {
                out.fill(T::ZERO);
                for (row, out) in out.chunks_mut(cols).enumerate() {
                    x.stored(row).for_each(|at| out[x.columns[at] as usize] = input(0)[at]);
                }
            }
            (Kind::Columns(first), _) => {
                let start = sweep.leaves[first].first() as usize - 1;
                (self.run.copy)(out, self.matrix(stage.inputs[0]).col_range(start..start + cols));
            }
            (Kind::Cbind, _) => {
                let (left, right, split) = (input(0), input(1), self.width(stage.inputs[0]));
                for (row, out) in out.chunks_mut(cols).enumerate() {
                    out[..split].copy_from_slice(&left[row * split..][..split]);
                    out[split..].copy_from_slice(&right[row * (cols - split)..][..cols - split]);
                }
            }
            (Kind::Seq(id), _) if let Op::Seq(from, to, step, _) = sweep.graph[id].op => {
                let number = |id| sweep.leaves[sweep.pass.leaves.partition_point(|&leaf| leaf < id)].first();
                let sequence = Sequence::new(number(from), number(to), step.map(number)).expect("it has been measured");
                let first = sequence.from + rows.start as f64 * sequence.step;
                out.iter_mut()
                    .zip(0..)
                    .for_each(|(out, row): (_, i32)| *out = T::from_f64(first + f64::from(row) * sequence.step));
            }
            _ => unreachable!("the stage does not fit its operands"),
        }
    }
}

/// A part of one stream's next tile, as fractions.
#[derive(Default)]
struct Share {
    tile: TileId,
    from: f32,
    to: f32,
}

/// The cells of `x` at the pattern. One row of `x` stands for all.
fn look_up<T: Element>(out: &mut [T], pattern: SparseRows, x: Leaf<T>) {
    for row in 0..pattern.rows() {
        let (wanted, from) = (&pattern.columns[pattern.stored(row)], row.min(x.shape().0 - 1));
        let out = &mut out[pattern.stored(row)];
        match x {
            Leaf::Scalar(x) => out.fill(T::from_f64(x)),
            Leaf::Dense(x) => out.iter_mut().zip(wanted).for_each(|(out, &col)| *out = x.get(from, col as usize)),
            Leaf::Sparse(x) => {
                let ((columns, values), mut i, mut j) = (x.row(from), 0, 0);
                // A merge with no branch on the data, which would be mispredicted half the time.
                while let (Some(&a), Some(&b)) = (wanted.get(i), columns.get(j)) {
                    out[i] = if a == b { values[j] } else { T::ZERO };
                    (i, j) = (i + usize::from(a <= b), j + usize::from(b <= a));
                }
                out[i..].fill(T::ZERO);
            }
        }
    }
}
