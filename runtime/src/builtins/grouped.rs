//! `aggregate`: one statistic for each group of rows.

use std::borrow::Cow;

use super::build::{self, shape_of};
use super::codes::{Positions, TILE, extremes};
use super::moments::{Sum, moment_order};
use crate::kernel::BinaryOp;
use crate::kernel::scalar::JavaDouble;
use crate::matrix::{Row, memory};
use crate::{Context, Dense, Matrix, Result, bail, parallel};

/// A weight is a repeat count, except that `min` and `max` compare each value times its weight. A group with no rows
/// gives 0, or NaN for a central moment.
pub fn aggregate(
    cx: &Context,
    target: &Matrix,
    groups: &Matrix,
    statistic: &str,
    weights: Option<&Matrix>,
    count: Option<i64>,
    order: Option<i64>,
) -> Result<Matrix> {
    let codes = groups.cells()?;
    let x = &match target.shape() {
        (rows, _) if rows == codes.len() => target.clone(),
        (1, cols) if cols == codes.len() => super::reshape::reshape(cx, target.clone(), cols, 1)?,
        _ => bail!("`groups` is {}, but needs one code for each of {} rows", shape_of(groups), target.rows()),
    };
    let weights = weights.map(Matrix::cells).transpose()?;
    if let Some(weights) = weights.as_ref().filter(|weights| weights.len() != codes.len()) {
        bail!("there are {} weights for {} rows", weights.len(), codes.len());
    }
    let (low, high) = extremes(cx, &codes);
    if low < 1.0 {
        bail!("`groups` needs codes of 1 or more, but has {}", JavaDouble(low));
    }
    let count = count.and_then(|count| usize::try_from(count).ok()).unwrap_or(high as usize);
    memory::check(count.saturating_mul(x.cols().max(1)), 4 * size_of::<f64>())?;
    let groups = Groups { cx, x, codes, weights, count };

    let sums = || groups.sum(|_, x| x);
    let cells = match statistic.to_ascii_lowercase().as_str() {
        "sum" => sums(),
        "count" => groups.finish(vec![0.0; count * x.cols()], &groups.sizes(), |_, size| size),
        "mean" => groups.means(&groups.sizes()),
        "min" => groups.extreme(f64::INFINITY, |a, b| BinaryOp::Min.apply(a, b)),
        "max" => groups.extreme(f64::NEG_INFINITY, |a, b| BinaryOp::Max.apply(a, b)),
        "variance" => groups.central(2, |sum, size| if size == 1.0 || size == 0.0 { 0.0 } else { sum / (size - 1.0) }),
        "centralmoment" => match order {
            Some(order) => groups.central(moment_order(order)?, |sum, size| sum / size),
            None => bail!("fn=\"centralmoment\" needs an `order`"),
        },
        _ => bail!("`fn` must be sum, count, mean, variance, centralmoment, min or max, not \"{statistic}\""),
    };
    build::compact(cx, Dense::from_vec(count, x.cols(), cells).into())
}

struct Groups<'a> {
    cx: &'a Context,
    x: &'a Matrix,
    codes: Cow<'a, [f64]>,
    weights: Option<Cow<'a, [f64]>>,
    count: usize,
}

impl Groups<'_> {
    /// Keeps `width` states for each group. `add` gets a row, its weight, and its group's position among the states and
    /// those states. Where they are few, blocks of rows have their own, which are then merged in order.
    #[inline(always)]
    fn fold<S: Copy + Send + Sync>(
        &self,
        width: usize,
        start: S,
        add: impl Fn(usize, f64, usize, &mut [S]) + Sync,
        merge: impl Fn(&mut S, S),
    ) -> Vec<S> {
        let (rows, states) = (self.codes.len(), self.count * width);
        let work = 4 * if width > 1 { rows + self.x.stored_len() } else { rows };
        let copies = (work / states.max(1 << 10).saturating_mul(64)).clamp(1, 32);
        let mut parts = parallel::map(self.cx, work, build::blocks(rows, rows.div_ceil(copies)), |rows| {
            let mut states = vec![start; states];
            for (codes, first) in self.codes[rows.clone()].chunks(TILE).zip(rows.step_by(TILE)) {
                let weights = self.weights.as_ref().map_or(&[1.0; TILE][..], |weights| &weights[first..]);
                let mut groups = Positions::new(codes.len());
                groups.descend(codes.iter().copied(), self.count);
                for (at, (group, &weight)) in groups.iter().zip(weights).enumerate() {
                    if group < self.count {
                        add(first + at, weight, group * width, &mut states[group * width..][..width]);
                    }
                }
            }
            states
        })
        .into_iter();
        let mut total = parts.next().unwrap_or_else(|| vec![start; states]);
        parts.for_each(|part| total.iter_mut().zip(part).for_each(|(total, state)| merge(total, state)));
        total
    }

    /// Calls `add` with the state, its position, the value and the weight of each cell. Absent cells are passed over if
    /// `skip_zeros` and the weight is finite.
    fn fold_cells<S: Copy + Send + Sync>(
        &self,
        start: S,
        skip_zeros: bool,
        add: impl Fn(&mut S, usize, f64, f64) + Sync,
        merge: impl Fn(&mut S, S),
    ) -> Vec<S> {
        if self.x.cols() == 1 && !self.x.is_sparse() {
            let cells = build::stored(self.x);
            return self.fold(1, start, |row, weight, at, state| add(&mut state[0], at, cells[row], weight), merge);
        }
        let add_row = |row, weight: f64, at, states: &mut [S]| match self.x.row(row) {
            Row::Dense(cells) => {
                states.iter_mut().zip(cells).zip(at..).for_each(|((state, &x), at)| add(state, at, x, weight));
            }
            row if skip_zeros && weight.is_finite() => {
                row.for_each_nonzero(|col, x| add(&mut states[col], at + col, x, weight));
            }
            Row::Sparse { columns, values, .. } => {
                let mut stored = columns.iter().zip(values).peekable();
                for (col, state) in states.iter_mut().enumerate() {
                    let x = stored.next_if(|&(&next, _)| next as usize == col).map_or(0.0, |(_, &x)| x);
                    add(state, at + col, x, weight);
                }
            }
        };
        self.fold(self.x.cols(), start, add_row, merge)
    }

    /// The weighted sums of `term`, which gets a cell's position in the result and its value.
    fn sum(&self, term: impl Fn(usize, f64) -> f64 + Sync) -> Vec<f64> {
        let skip_zeros = self.x.is_sparse() && (0..self.count * self.x.cols()).all(|at| term(at, 0.0) == 0.0);
        let add = |sum: &mut Sum, at, x, weight: f64| sum.add(weight * term(at, x));
        let sums = self.fold_cells(Sum::default(), skip_zeros, add, |total, part| total.add(part.value()));
        sums.into_iter().map(Sum::value).collect()
    }

    /// Each group's total weight.
    fn sizes(&self) -> Vec<f64> {
        self.fold(1, 0.0, |_, weight, _, size| size[0] += weight, |total, part| *total += part)
    }

    /// Maps each cell, with the size of its group.
    fn finish(&self, mut cells: Vec<f64>, sizes: &[f64], map: fn(f64, f64) -> f64) -> Vec<f64> {
        for (cells, &size) in cells.chunks_mut(self.x.cols().max(1)).zip(sizes) {
            cells.iter_mut().for_each(|cell| *cell = map(*cell, size));
        }
        cells
    }

    fn means(&self, sizes: &[f64]) -> Vec<f64> {
        self.finish(self.sum(|_, x| x), sizes, |sum, size| if size == 0.0 { 0.0 } else { sum / size })
    }

    fn central(&self, order: i32, scale: fn(f64, f64) -> f64) -> Vec<f64> {
        let sizes = self.sizes();
        let means = self.means(&sizes);
        let sums = match order {
            2 => self.sum(|at, x| (x - means[at]).powi(2)),
            _ => self.sum(|at, x| (x - means[at]).powi(order)),
        };
        self.finish(sums, &sizes, scale)
    }

    fn extreme(&self, start: f64, pick: impl Fn(f64, f64) -> f64 + Sync) -> Vec<f64> {
        let add = |best: &mut f64, _, x, weight: f64| *best = pick(*best, weight * x);
        let cells = self.fold_cells(start, false, add, |best, other| *best = pick(*best, other));
        let seen = self.fold(1, 0.0, |_, _, _, seen| seen[0] = 1.0, |total, part| *total += part);
        self.finish(cells, &seen, |best, seen| if seen == 0.0 { 0.0 } else { best })
    }
}
