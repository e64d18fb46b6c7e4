//! Order statistics. A weight is a repeat count, and NaN is the greatest value.

use super::build::{self, column};
use super::moments::{Sum, paired_cells};
use super::sort::{self, key};
use crate::kernel::scalar::JavaDouble;
use crate::matrix::{Buffer, memory};
use crate::{Context, Dense, Matrix, Result, Value, bail, parallel};

/// `quantile(x [, weights], p)`: the value of rank `ceil(p * n)`. For a scalar `p` and an even `n`, the mean of that
/// value and the next.
pub fn quantile(cx: &Context, x: &Matrix, second: &Value, third: Option<&Value>) -> Result<Value> {
    let (weights, p) = optional_weights(second, third)?;
    let Value::Matrix(p) = p else { return averaged(cx, x, weights, p.to_double()?).map(Value::from) };
    let ranked = Ranked::new(cx, x, weights)?;
    let values = p.cells()?.iter().map(|&p| Ok(ranked.at(rank(p, ranked.total)?))).collect::<Result<_>>()?;
    Ok(Matrix::from(Dense::from_vec(p.rows(), p.cols(), values)).into())
}

pub fn median(cx: &Context, x: &Matrix, weights: Option<&Matrix>) -> Result<f64> {
    averaged(cx, x, weights, 0.5)
}

/// The mean of the middle half, in which a value on its edge counts in part.
pub fn inter_quartile_mean(cx: &Context, x: &Matrix, weights: Option<&Matrix>) -> Result<f64> {
    let ranked = Ranked::new(cx, x, weights)?;
    let shares = ranked.between(0.25 * ranked.total, 0.75 * ranked.total);
    Ok(shares.map(|(value, count)| value * count).collect::<Sum>().value() / (0.5 * ranked.total))
}

/// `interQuantile(x [, weights], p)`: the sorted values above the quantile `p` and up to the quantile `1 - p`.
pub fn inter_quantile(cx: &Context, x: &Matrix, second: &Value, third: Option<&Value>) -> Result<Matrix> {
    let (weights, p) = optional_weights(second, third)?;
    let (ranked, p) = (Ranked::new(cx, x, weights)?, p.to_double()?);
    let (low, high) = (rank(p, ranked.total)?, rank(1.0 - p, ranked.total)?);
    memory::check((high - low) as usize, size_of::<f64>())?;
    let values = ranked.between(low, high).flat_map(|(value, count)| std::iter::repeat_n(value, count as usize));
    Ok(column(values.collect()))
}

fn optional_weights<'a>(second: &'a Value, third: Option<&'a Value>) -> Result<(Option<&'a Matrix>, &'a Value)> {
    third.map_or(Ok((None, second)), |third| Ok((Some(second.matrix()?), third)))
}

fn rank(p: f64, total: f64) -> Result<f64> {
    if !(0.0..=1.0).contains(&p) {
        bail!("a quantile's probability must be from 0 to 1, not {}", JavaDouble(p));
    }
    Ok((p * total).ceil())
}

fn averaged(cx: &Context, x: &Matrix, weights: Option<&Matrix>, p: f64) -> Result<f64> {
    let ranks = |total: f64| {
        let first = rank(p, total)?;
        Ok::<_, crate::Error>([first.max(1.0), if total % 2.0 == 0.0 { first + 1.0 } else { first }.clamp(1.0, total)])
    };
    let [a, b] = if weights.is_none() && !x.is_sparse() && x.stored_len() > 0 {
        select(cx, build::stored(x), ranks(x.stored_len() as f64)?.map(|rank| rank as usize - 1))?
    } else {
        let ranked = Ranked::new(cx, x, weights)?;
        ranks(ranked.total)?.map(|rank| ranked.at(rank))
    };
    Ok(a.midpoint(b))
}

/// The values at two equal or consecutive positions of the sorted order, in linear time. In a long input, a sample
/// gives bounds between which they very likely lie, and one pass collects what does.
fn select(cx: &Context, values: &[f64], [first, last]: [usize; 2]) -> Result<[f64; 2]> {
    const SAMPLE: usize = 1 << 12;
    /// Four standard deviations of a rank within the sample.
    const MARGIN: usize = 128;
    let pick = |values: &mut [f64], skipped: usize| {
        let (_, &mut value, above) = values.select_nth_unstable_by_key(first - skipped, |&x| key(x));
        [value, above.iter().filter(|_| last > first).copied().min_by_key(|&x| key(x)).unwrap_or(value)]
    };
    if values.len() >= 16 * SAMPLE {
        let sample: Vec<f64> = values.iter().copied().step_by((values.len() / SAMPLE) | 1).collect();
        let (sample, at) = (sort::sorted(cx, &sample)?, first / ((values.len() / SAMPLE) | 1));
        let low = at.checked_sub(MARGIN).map_or(f64::NEG_INFINITY, |at| sample[at]);
        let high = sample.get(at + MARGIN).copied().unwrap_or(f64::INFINITY);
        let parts = parallel::map(cx, 2 * values.len(), values.chunks(1 << 15), |block| {
            let (mut below, mut inside, mut held) = (0, Vec::new(), [0.0; 256]);
            for tile in block.chunks(held.len()) {
                // Every value is written, and kept or not by the count, so that no branch depends on it.
                let mut kept = 0;
                for &x in tile {
                    held[kept % held.len()] = x;
                    kept += usize::from((x >= low) & (x <= high));
                    below += usize::from(x < low);
                }
                inside.extend_from_slice(&held[..kept]);
            }
            (below, inside)
        });
        let (below, inside): (Vec<usize>, Vec<Vec<f64>>) = parts.into_iter().unzip();
        let (below, mut inside) = (below.into_iter().sum(), inside.concat());
        if below <= first && last < below + inside.len() {
            return Ok(pick(&mut inside, below));
        }
    }
    Ok(pick(&mut Buffer::copy_of(values)?, 0))
}

/// Sorted values with their ranks, from 1.
struct Ranked {
    /// Each value, followed by its last rank if they are `weighted`.
    cells: Buffer,
    weighted: bool,
    total: f64,
}

impl Ranked {
    fn new(cx: &Context, x: &Matrix, weights: Option<&Matrix>) -> Result<Self> {
        let (count, stored) = (x.rows() as f64 * x.cols() as f64, build::stored(x));
        let ranked = match weights {
            Some(weights) => {
                let (values, weights) = (x.cells()?, paired_cells(x, weights)?);
                if let Some(&odd) = weights.iter().find(|&&weight| weight < 0.0 || (weight as u64) as f64 != weight) {
                    bail!("the weights of a quantile are whole numbers of 0 or more, not {}", JavaDouble(odd));
                }
                Self::weighted(cx, values.len(), |at| [values[at], weights[at]])?
            }
            None if x.is_sparse() => {
                let zeros = [0.0, count - stored.len() as f64];
                Self::weighted(cx, stored.len() + 1, |at| stored.get(at).map_or(zeros, |&value| [value, 1.0]))?
            }
            None => Self { cells: sort::sorted(cx, stored)?, weighted: false, total: count },
        };
        if ranked.total == 0.0 {
            bail!("a quantile needs at least one value");
        }
        Ok(ranked)
    }

    fn weighted(cx: &Context, len: usize, entry: impl Fn(usize) -> [f64; 2] + Sync) -> Result<Self> {
        let mut cells =
            build::dense(cx, (len, 2), |at, out| out.copy_from_slice(&entry(at)))?.into_dense()?.into_buffer();
        sort::sort::<2>(cx, &mut cells, false)?;
        let mut total = 0.0;
        for [_, weight] in cells.as_chunks_mut().0 {
            total += *weight;
            *weight = total;
        }
        Ok(Self { cells, weighted: true, total })
    }

    fn at(&self, rank: f64) -> f64 {
        if !self.weighted {
            return self.cells[rank.max(1.0) as usize - 1];
        }
        let entries = self.cells.as_chunks::<2>().0;
        entries[entries.partition_point(|&[_, last]| last < rank.max(1.0))][0]
    }

    /// Each value with ranks above `low` and up to `high`, and how many of those it has.
    fn between(&self, low: f64, high: f64) -> impl Iterator<Item = (f64, f64)> {
        let mut before = 0.0;
        self.cells.chunks_exact(1 + usize::from(self.weighted)).filter_map(move |entry| {
            let last = entry.get(1).copied().unwrap_or(before + 1.0);
            let count = last.min(high) - std::mem::replace(&mut before, last).max(low);
            (count > 0.0).then_some((entry[0], count))
        })
    }
}
