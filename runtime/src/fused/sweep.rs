//! The skeleton of every pass: begin, feed rows, merge, finish. It owns the threads and the order of reduction.
//!
//! Blocks of rows depend on shapes and non-zeros alone, and merge in order, so the bits do not depend on threads.

use std::ops::Range;

use fusedml_kernel::Fold;
use fusedml_kernel::bind::{Domain, Graph, Home, Kind, Pass, Stage};
use fusedml_kernel::tile::Strided;
use smallvec::SmallVec;

use super::feeder::{self, Targets};
use super::leaf::Leaf;
use super::proof::Driver;
use super::right::Right;
use super::staged::Staged;
use super::totals::Total;
use super::{Output, dense, loops, prefetch, sparse};
use crate::matrix::Buffer;
use crate::{Context, Csr, Dense, Element, Matrix, Result, Settings, parallel};

const MOST_BLOCKS: usize = 128;
/// Vector additions that take as long as one of the cell operations that [`parallel`] counts.
const ADDITIONS_PER_OPERATION: usize = 4;
/// What starting and merging one cell of a block's totals costs, in additions, times the share of overhead allowed.
const WORK_PER_TOTAL_CELL: usize = 16 * 16;
/// The cells that the totals of all blocks may hold, unless two blocks need more.
const TOTAL_CELLS: usize = 1 << 22;

/// What some rows add to the results: one total for each, unused if it is stored.
type Partial<T> = SmallVec<[Total<T>; 4]>;

pub struct Sweep<'a, T: Element> {
    pub cx: &'a Context,
    pub graph: &'a Graph,
    pub pass: &'a Pass,
    pub staged: &'a Staged<T>,
    pub leaves: &'a [Leaf<'a, T>],
    pub drivers: &'a [Driver<'a, T>],
    pub tile_rows: usize,
}

impl<'a, T: Element> Sweep<'a, T> {
    #[inline]
    pub fn new(
        cx: &'a Context,
        graph: &'a Graph,
        pass: &'a Pass,
        staged: &'a Staged<T>,
        leaves: &'a [Leaf<'a, T>],
        drivers: &'a [Driver<'a, T>],
    ) -> Self {
        Self { cx, graph, pass, staged, leaves, drivers, tile_rows: staged.tile_rows(&cx.settings) }
    }

    /// `results` holds the dead inputs that `overwritten` pairs with their leaves, and scalars elsewhere.
    pub fn run(&self, results: &mut [Output<T>], overwritten: &[(usize, usize)]) -> Result<()> {
        let (mut rights, mut targets, mut partial) = (SmallVec::new(), Targets::default(), Partial::new());
        self.begin(results, &mut rights)?;
        targets.find(self, results, overwritten)?;
        let prefetches = prefetch::plan(self);
        let feed = |rows, partial: &mut Partial<T>| {
            self.start_totals(partial)?;
            feeder::feed(self, &targets, &rights, &prefetches, rows, partial)
        };
        let (rows, work) = (self.staged.program.rows, self.work_above(self.staged.program.rows));
        match self.block_count(work) {
            1 => feed(0..rows, &mut partial)?,
            count => {
                let feed_block = |rows| {
                    let mut partial = Partial::new();
                    feed(rows, &mut partial).map(|()| partial)
                };
                let partials =
                    parallel::map(self.cx, work / ADDITIONS_PER_OPERATION, self.blocks(count, work), feed_block);
                partial = partials.into_iter().reduce(|a, b| Ok(merge(a?, b?))).expect("there are blocks")?;
            }
        }
        drop(targets);
        self.finish(&mut partial, results)
    }

    #[inline]
    fn start_totals(&self, partial: &mut Partial<T>) -> Result<()> {
        for total in &self.staged.totals {
            let (fold, cells) = total.unwrap_or((Fold::Sum, 0));
            partial.push(Total::new(fold, cells)?);
        }
        Ok(())
    }

    /// The cells of a domain in the rows above this one.
    #[inline]
    pub fn cells_above(&self, domain: Domain, row: usize) -> usize {
        match domain {
            Domain::Dense(width) => row * width,
            Domain::Stored(driver) => self.drivers[driver].before(row),
        }
    }

    /// The time for the rows above this one, in additions.
    #[inline]
    fn work_above(&self, row: usize) -> usize {
        let units =
            |domain| if let Domain::Stored(driver) = domain { self.drivers[driver].before(row) + row } else { row };
        self.staged
            .costs
            .iter()
            .fold(0, |work, &(domain, cost)| units(domain).saturating_mul(cost).saturating_add(work))
    }

    fn block_count(&self, work: usize) -> usize {
        if !is_worth_sharing(&self.cx.settings, work) {
            return 1;
        }
        let for_work = work / ADDITIONS_PER_OPERATION / (self.cx.settings.parallel_work / 2).max(1);
        let total_cells: usize = self.staged.totals.iter().flatten().map(|total| total.1).sum();
        let for_totals = (work / WORK_PER_TOTAL_CELL).min(TOTAL_CELLS) / total_cells.max(1);
        let for_totals = if work / 32 >= total_cells { for_totals.max(2) } else { 1 };
        let rows = self.staged.program.rows;
        // Two threads gain more than short tiles lose, unless the pass is a single loop.
        let is_lumpy = self.staged.program.stages.iter().any(|stage| !matches!(stage.kind, Kind::Loop(_)));
        let for_rows = (rows / self.tile_rows).max(if is_lumpy { rows.min(2) } else { 1 });
        1 << for_work.min(for_totals).min(for_rows).clamp(1, MOST_BLOCKS).ilog2()
    }

    /// Ranges of rows with equal work.
    fn blocks(&self, count: usize, work: usize) -> Vec<Range<usize>> {
        let rows = self.staged.program.rows;
        let boundary = |block: usize| {
            let (mut low, mut high) = (0, rows);
            while low < high {
                let middle = low + (high - low) / 2;
                if self.work_above(middle) < work / count * block { low = middle + 1 } else { high = middle }
            }
            // Blocks that start on a cache line keep loads aligned, and share no line of a result.
            if block == count {
                rows
            } else if rows / count >= 64 {
                low / 16 * 16
            } else {
                low
            }
        };
        let boundaries: Vec<_> = (0..=count).map(boundary).collect();
        boundaries.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }

    /// Allocates the stored results, and lists the right operand of each product in the form that its stage reads.
    fn begin(&self, results: &mut [Output<T>], rights: &mut SmallVec<[Right<'a, T>; 4]>) -> Result<()> {
        let (staged, program) = (self.staged, &self.staged.program);
        for tile in &program.tiles {
            let Home::Result(result) = tile.home else { continue };
            let node = &self.graph[self.pass.results[result]];
            results[result] = match (&results[result], tile.domain) {
                (Output::Scalar(_), Domain::Dense(_)) => Output::Dense(Dense::for_overwrite(node.rows, node.cols)?),
                (_, Domain::Stored(driver)) => {
                    let driver = &self.drivers[driver];
                    Output::Matrix(Csr::new(driver.to_pattern(), Buffer::for_overwrite(driver.nonzeros())?).into())
                }
                _ => continue,
            };
        }
        for stage in &program.stages {
            if let Kind::Product(leaf) = stage.kind {
                let [from, to] = [stage.inputs[0], stage.outputs[0]].map(|tile| program.tiles[tile].domain);
                rights.push(Right::new(self.cx, self.leaves[leaf], self.pass.rows, from, to)?);
            }
        }
        let loops = program.stages.iter().zip(&staged.costs).filter_map(|(stage, cost)| match stage.kind {
            Kind::Loop(index) => Some((&staged.kernels[index], self.cells_above(cost.0, program.rows))),
            _ => None,
        });
        loops::report(self.cx, loops);
        Ok(())
    }

    fn finish(&self, partial: &mut [Total<T>], results: &mut [Output<T>]) -> Result<()> {
        for stage in &self.staged.program.stages {
            for &(result, domain) in &stage.totals {
                results[result] = self.finish_total(&mut partial[result], result, stage, domain)?;
            }
        }
        for tile in self.staged.program.tiles.iter().filter(|tile| matches!(tile.domain, Domain::Stored(_))) {
            if let Home::Result(result) = tile.home
                && let crate::Storage::Sparse(x) = std::mem::take(&mut results[result]).into_matrix().into_storage()?
            {
                results[result] = Output::Matrix(Matrix::from(sparse::without_zeros(x)?).compact(self.cx)?);
            }
        }
        Ok(())
    }

    fn finish_total(&self, total: &mut Total<T>, result: usize, stage: &Stage, domain: Domain) -> Result<Output<T>> {
        let (rows, cols) = self.graph[self.pass.results[result]].shape();
        // Absent cells count as zeros, which only a sum can ignore.
        let fold =
            self.staged.totals[result].map(|total| total.0).filter(|&fold| fold != Fold::Sum && !stage.skips_absent);
        let absent = fold.zip(if let Domain::Stored(driver) = domain { Some(&self.drivers[driver]) } else { None });
        if let Kind::Loop(_) = stage.kind {
            if absent.is_some_and(|(_, driver)| driver.nonzeros() < self.pass.rows * driver.cols()) {
                total.add(0.0);
            }
            return Ok(Output::Scalar(total.scalar()));
        }
        let mut cells = total.take_cells();
        if let Some((fold, driver)) = absent {
            let mut stored = vec![0; cols];
            driver.rows(0..self.pass.rows).columns[..driver.nonzeros()]
                .iter()
                .for_each(|&col| stored[col as usize] += 1);
            let with_zeros = cells.iter_mut().zip(stored).filter(|(_, stored)| *stored < self.pass.rows);
            with_zeros.for_each(|(cell, _)| *cell = fold.apply(*cell, T::ZERO));
        }
        Ok(Output::Dense(match stage.kind {
            Kind::Cross { symmetric: true, .. } => {
                dense::mirror(&mut cells, cols);
                Dense::new(rows, cols, cells)
            }
            Kind::Cross { transposed: true, .. } if rows > 1 && cols > 1 => {
                Leaf::Dense(Strided::row_major(&cells, cols, rows).transposed()).to_dense(self.cx)?
            }
            _ => Dense::new(rows, cols, cells),
        }))
    }
}

/// Whether this many additions repay another thread.
#[inline]
pub fn is_worth_sharing(settings: &Settings, work: usize) -> bool {
    work / ADDITIONS_PER_OPERATION >= settings.parallel_work
}

fn merge<T: Element>(mut first: Partial<T>, next: Partial<T>) -> Partial<T> {
    first.iter_mut().zip(next).for_each(|(total, next)| total.merge(next));
    first
}

#[cfg(test)]
mod tests {
    use fusedml_kernel::bind::{self, Form, Format, Sparsity, Step};
    use fusedml_kernel::{AggOp, Axis, Plan, Term, UnaryOp};

    use super::*;

    #[test]
    fn a_pass_can_be_fed_in_two_halves() -> Result<()> {
        let terms = vec![Term::Input(0), Term::Unary(UnaryOp::Neg, 0), Term::Aggregate(AggOp::Sum, Axis::Col, 1)];
        let (plan, mut extents) = (Plan { terms, outputs: vec![1, 2] }, Vec::new());
        bind::measure(&plan, |_| (4, 2), |_| 0.0, &mut extents).unwrap();
        let graph = Graph::new(&plan, &extents, &[Format::Dense]);
        let [Step::Pass(pass)] = &bind::schedule(&graph)[..] else { panic!("the plan takes one pass") };
        let staged = Staged::new(&graph, pass, &[Form::Packed], &Sparsity::default(), &loops::Loops::default());
        let x = Dense::from_vec(4, 2, (1..=8).map(f64::from).collect());
        let leaves = [Leaf::from(&x)];
        let sweep = Sweep::new(Context::shared(), &graph, pass, &staged, &leaves, &[]);

        let (mut results, mut targets) = (<[Output; 2]>::default(), Targets::default());
        sweep.begin(&mut results, &mut SmallVec::new())?;
        targets.find(&sweep, &mut results, &[])?;
        let mut halves = [Partial::new(), Partial::new()];
        for (half, rows) in halves.iter_mut().zip([0..2, 2..4]).rev() {
            sweep.start_totals(half)?;
            feeder::feed(&sweep, &targets, &[], &[], rows, half)?;
        }
        drop(targets);
        let [first, second] = halves;
        sweep.finish(&mut merge(first, second), &mut results)?;

        let [stored, sums] = results.map(Output::into_matrix);
        assert_eq!(*stored.cells()?, [-1.0, -2.0, -3.0, -4.0, -5.0, -6.0, -7.0, -8.0]);
        assert_eq!(*sums.cells()?, [-16.0, -20.0]);
        Ok(())
    }
}
