//! `rand` and `sample`. With a seed they draw the numbers that SystemDS draws: each block of 1000 x 1000 cells has a
//! seed of its own, from which come a stream of values and a stream of positions.

mod generators;
mod poisson;
mod sample;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;

use generators::{Lcg, NORMAL_PAIRS, Well, normal_pair};
use poisson::Poisson;
pub use sample::sample;
#[cfg(feature = "io")]
pub(super) use sample::sample_options;

use super::build::{self, extent};
use super::index;
use super::reshape::fill;
use crate::cluster::{self, Split};
use crate::kernel::scalar::JavaDouble;
use crate::matrix::{Row, memory};
use crate::{Context, Dense, Matrix, Result, bail, parallel};

pub(super) const UNSEEDED: i64 = -1;
const BLOCK: usize = 1000;
/// The time that a uniform value takes, and any other, in the units of [`parallel::map`].
const UNIFORM_WORK: usize = 2;
const SLOW_WORK: usize = 16;

#[derive(Clone, Copy)]
enum Pdf {
    Uniform { min: f64, width: f64 },
    Normal,
    Poisson { mean: f64 },
}

#[expect(clippy::too_many_arguments, reason = "these are DML's parameters")]
pub fn rand(
    cx: &Context,
    rows: i64,
    cols: i64,
    min: f64,
    max: f64,
    sparsity: f64,
    pdf: &str,
    lambda: f64,
    seed: i64,
) -> Result<Matrix> {
    let (rows, cols) = (extent("rows", rows)?, extent("cols", cols)?);
    if !(0.0..=1.0).contains(&sparsity) {
        bail!("`sparsity` must be from 0 to 1, not {}", JavaDouble(sparsity));
    }
    let (layout, own) = cluster::own_rows((rows, cols));
    let placed = |part| Split::matrix(layout, (rows, cols), part);
    let pdf = match pdf.to_ascii_lowercase().as_str() {
        "uniform" if min == max && (sparsity == 1.0 || min == 0.0) => {
            return fill(cx, min, own.len(), cols).map(placed);
        }
        "uniform" => Pdf::Uniform { min, width: if min == max { 0.0 } else { max - min } },
        "normal" => Pdf::Normal,
        "poisson" if lambda > 0.0 && lambda <= 1e15 => Pdf::Poisson { mean: lambda },
        "poisson" => bail!("`lambda` must be above 0 and at most 1.0E15, not {}", JavaDouble(lambda)),
        _ => bail!("`pdf` must be \"uniform\", \"normal\" or \"poisson\", not \"{pdf}\""),
    };
    if rows == 0 || cols == 0 || 1.0 - sparsity == 1.0 {
        return Matrix::zeros(cx, own.len(), cols).map(placed);
    }
    let nonzeros = (rows as f64 * cols as f64 * sparsity) as usize;
    let sparse = sparsity < 1.0 && cx.settings.prefers_sparse(rows, cols, nonzeros);
    // The grid has only the bands that hold this process's rows.
    let (above, bands, across) = (own.start / BLOCK, own.end.div_ceil(BLOCK), cols.div_ceil(BLOCK));
    let (height, own) = (rows.min(bands * BLOCK) - above * BLOCK, own.start % BLOCK..own.end - above * BLOCK);
    let nonzeros = (height as f64 * cols as f64 * sparsity) as usize;
    memory::check(bands.saturating_mul(across), size_of::<i64>())?;
    // Room is found first, so that a size that fits nowhere is refused before any seed is drawn.
    let is_full = sparsity == 1.0 && !matches!(pdf, Pdf::Poisson { .. });
    let room = if is_full { own.len() } else { height };
    let out =
        if sparse { memory::check(nonzeros, 24).map(|()| None) } else { Dense::for_overwrite(room, cols).map(Some) }?;

    let mut well = Well::from_lcg(Lcg::new(seed_or_fresh(cx, seed)));
    let seeds = std::iter::repeat_with(|| well.long()).take(bands * across).skip(above * across).collect();
    let grid = Grid { rows: height, cols, across, seeds, pdf, sparsity };
    let bands = match out {
        Some(out) if is_full => return Ok(placed(grid.full(cx, out, own.start).into())),
        Some(out) => grid.dense(cx, out).into(),
        None => grid.sparse(cx, nonzeros)?,
    };
    index::block(cx, &bands, own, 0..cols).map(placed)
}

pub(super) fn seed_or_fresh(cx: &Context, seed: i64) -> i64 {
    match &cx.next_seed {
        _ if seed != UNSEEDED => seed,
        // Consecutive seeds would start alike.
        Some(next) => Well::from_lcg(Lcg::new(next.fetch_add(1, Relaxed))).long(),
        None => RandomState::new().hash_one(0) as i64,
    }
}

struct Grid {
    rows: usize,
    cols: usize,
    /// The number of blocks side by side.
    across: usize,
    seeds: Vec<i64>,
    pdf: Pdf,
    sparsity: f64,
}

impl Grid {
    /// With every cell filled, a cell's place tells its draw, so the work can be cut anywhere.
    fn full(&self, cx: &Context, mut out: Dense, first_row: usize) -> Dense {
        let cells = out.values_mut();
        let work = cells.len() * if let Pdf::Normal = self.pdf { SLOW_WORK } else { UNIFORM_WORK };
        let len = build::block_len(cells.len(), work);
        parallel::for_each(cx, work, cells.chunks_mut(len).enumerate(), |(piece, mut cells)| {
            let mut at = first_row * self.cols + piece * len;
            while !cells.is_empty() {
                let (row, col) = (at / self.cols, at % self.cols);
                let width = BLOCK.min(self.cols - col / BLOCK * BLOCK);
                let before = row % BLOCK * width + col % BLOCK;
                let run = if self.across == 1 { BLOCK * width - before } else { width - col % BLOCK };
                let out = cells.split_off_mut(..run.min(cells.len())).unwrap_or_default();
                self.fill(Lcg::new(self.seeds[row / BLOCK * self.across + col / BLOCK]), 1 + before, out);
                at += run;
            }
        });
        out
    }

    /// Writes the draws of a block from the one numbered `first`.
    fn fill(&self, lcg: Lcg, first: usize, mut out: &mut [f64]) {
        if let Pdf::Uniform { min, width } = self.pdf {
            return lcg.after(first).fill(out, |draw| min + width * draw);
        }
        let mut lcg = lcg.after(first & !1);
        let (mut tile, mut skipped) = ([0.0; 2 * NORMAL_PAIRS], first % 2);
        while let Some(part) = out.split_off_mut(..out.len().min(tile.len() - skipped)).filter(|part| !part.is_empty())
        {
            lcg.fill_normal(&mut tile[..(skipped + part.len()).next_multiple_of(2)]);
            part.copy_from_slice(&tile[skipped..][..part.len()]);
            skipped = 0;
        }
    }

    fn dense(&self, cx: &Context, mut out: Dense) -> Dense {
        let work = out.values().len() * SLOW_WORK;
        parallel::for_each(cx, work, out.values_mut().chunks_mut(BLOCK * self.cols).enumerate(), |(band, cells)| {
            cells.fill(0.0);
            self.for_each_in_band(band, |row, col, value| cells[row * self.cols + col] = value);
        });
        out
    }

    fn sparse(&self, cx: &Context, nonzeros: usize) -> Result<Matrix> {
        build::check_sparse(self.rows, self.cols)?;
        let (bands, work) = (self.rows.div_ceil(BLOCK), (nonzeros + self.seeds.len()) * SLOW_WORK);
        let bands = parallel::map(cx, work, 0..bands, |band| {
            let (mut cells, mut ends) = (Vec::with_capacity(nonzeros / bands * 9 / 8), vec![0; BLOCK + 1]);
            self.for_each_in_band(band, |row, col, value| {
                if value != 0.0 {
                    cells.push((row as u32, col as u32, value));
                    ends[row + 1] += 1;
                }
            });
            (0..BLOCK).for_each(|row| ends[row + 1] += ends[row]);
            let (mut next, mut columns, mut values) = (ends.clone(), vec![0; cells.len()], vec![0.0; cells.len()]);
            for (row, col, value) in cells {
                let at = &mut next[row as usize];
                (columns[*at], values[*at]) = (col, value);
                *at += 1;
            }
            (ends, columns, values)
        });
        build::sparse(cx, (self.rows, self.cols), nonzeros, &|row, out| {
            let (ends, columns, values) = &bands[row / BLOCK];
            let stored = ends[row % BLOCK]..ends[row % BLOCK + 1];
            out.extend(0, Row::sparse((&columns[stored.clone()], &values[stored])));
        })
    }

    /// Calls `visit` with the row within the band, the column and the value of each filled cell, block by block.
    fn for_each_in_band(&self, band: usize, mut visit: impl FnMut(usize, usize, f64)) {
        let height = BLOCK.min(self.rows - band * BLOCK);
        for (cols, &seed) in build::blocks(self.cols, BLOCK).zip(&self.seeds[band * self.across..]) {
            let mut draws = Draws::new(self.pdf, seed);
            let mut positions = Lcg::new((draws.next() * (1u64 << 63) as f64) as i64);
            let mut fill = |row, col| match (self.pdf, draws.next()) {
                (Pdf::Uniform { min, width }, draw) => visit(row, col, min + width * draw),
                (_, draw) => visit(row, col, draw),
            };
            if jumps(height, cols.len(), self.sparsity) {
                let (miss, width, mut at) = ((1.0 - self.sparsity).ln(), cols.len() as u32, 0u32);
                loop {
                    let gap = positions.double().ln() / miss;
                    // `ceil` is a call where the target has no instruction for it.
                    at = at.saturating_add(gap as u32).saturating_add(u32::from(f64::from(gap as u32) < gap));
                    if at > height as u32 * width {
                        break;
                    }
                    fill(((at - 1) / width) as usize, cols.start + ((at - 1) % width) as usize);
                }
            } else {
                for row in 0..height {
                    cols.clone().filter(|_| positions.double() <= self.sparsity).for_each(|col| fill(row, col));
                }
            }
        }
    }
}

/// Whether SystemDS holds such a block sparse, and so draws the gaps between its cells.
fn jumps(rows: usize, cols: usize, sparsity: f64) -> bool {
    let (rows, cols) = (rows as f64, cols as f64);
    let count = (sparsity * rows * cols).trunc();
    let share = count / rows / cols;
    let cells = (share * rows * cols).ceil();
    let used_rows = rows.min(cells);
    let sparse_bytes = 8.0 * rows + used_rows * (88.0 + (12.0 * (cells / used_rows).max(4.0)).floor());
    sparsity < 1.0 && share < 0.4 && cols > 1.0 && (count == 0.0 || sparse_bytes < 8.0 * rows * cols + 48.0)
}

/// The values of one block.
enum Draws {
    Uniform(Lcg),
    Normal(Lcg, Option<f64>),
    Poisson(Box<Poisson>),
}

impl Draws {
    fn new(pdf: Pdf, seed: i64) -> Self {
        match pdf {
            Pdf::Uniform { .. } => Self::Uniform(Lcg::new(seed)),
            Pdf::Normal => Self::Normal(Lcg::new(seed), None),
            Pdf::Poisson { mean } => Self::Poisson(Poisson::new(mean, seed).into()),
        }
    }

    #[inline]
    fn next(&mut self) -> f64 {
        match self {
            Self::Uniform(lcg) => lcg.double(),
            Self::Normal(lcg, spare) => spare.take().unwrap_or_else(|| {
                let [first, second] = normal_pair(lcg.double(), lcg.double());
                *spare = Some(second);
                first
            }),
            Self::Poisson(poisson) => poisson.draw(),
        }
    }
}
