//! Means, central moments and covariance, with or without weights. Each takes two passes: for the mean, then about it.

use std::borrow::Cow;

use super::build::{self, shape_of};
use crate::{Context, Matrix, Result, Value, bail, parallel};

/// A sum that keeps its rounding errors on the side. Only the first addition of a step waits for the step before.
#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    rounded: f64,
    error: f64,
}

impl Sum {
    #[inline]
    pub fn add(&mut self, x: f64) {
        let rounded = self.rounded + x;
        let taken = rounded - self.rounded;
        self.error += (self.rounded - (rounded - taken)) + (x - taken);
        self.rounded = rounded;
    }

    #[inline]
    pub fn value(self) -> f64 {
        // Beside an infinity the error is NaN.
        if self.error.is_nan() { self.rounded } else { self.rounded + self.error }
    }
}

impl FromIterator<f64> for Sum {
    fn from_iter<I: IntoIterator<Item = f64>>(terms: I) -> Self {
        let mut sum = Self::default();
        terms.into_iter().for_each(|term| sum.add(term));
        sum
    }
}

/// `moment(x [, weights], order)`.
pub fn moment(cx: &Context, x: &Matrix, second: &Value, order: Option<i64>) -> Result<f64> {
    let (weights, order) = match order {
        Some(order) => (Some(second.matrix()?), order),
        None => (None, second.to_int()?),
    };
    let sample = Sample::new(cx, x, weights)?;
    let (values, order) = (&sample.values[..], moment_order(order)?);
    if order == 0 {
        return Ok(sample.total);
    }
    let mean = sample.mean(values);
    let sum = match order {
        2 => sample.sum([values; 2], |x, _| (x - mean).powi(2)),
        3 => sample.sum([values; 2], |x, _| (x - mean).powi(3)),
        4 => sample.sum([values; 2], |x, _| (x - mean).powi(4)),
        _ => sample.sum([values; 2], |x, _| (x - mean).powi(order)),
    };
    Ok(sum / sample.total)
}

pub(super) fn moment_order(order: i64) -> Result<i32> {
    i32::try_from(order)
        .ok()
        .filter(|&order| order >= 0)
        .ok_or_else(|| format!("there is no moment of order {order}").into())
}

pub fn weighted_mean(cx: &Context, x: &Matrix, weights: &Matrix) -> Result<f64> {
    let sample = Sample::new(cx, x, Some(weights))?;
    Ok(sample.mean(&sample.values))
}

pub fn cov(cx: &Context, x: &Matrix, y: &Matrix, weights: Option<&Matrix>) -> Result<f64> {
    let sample = Sample::new(cx, x, weights)?;
    let both = [&sample.values[..], &paired_cells(x, y)?];
    let [x_mean, y_mean] = both.map(|values| sample.mean(values));
    let sum = sample.sum(both, |x, y| (x - x_mean) * (y - y_mean));
    Ok(if sample.total == 1.0 { 0.0 } else { sum / (sample.total - 1.0) })
}

/// The cells of `other`, which has one for each of `x`.
pub(super) fn paired_cells<'a>(x: &Matrix, other: &'a Matrix) -> Result<Cow<'a, [f64]>> {
    if x.shape() != other.shape() {
        bail!("the inputs must have one shape, but are {} and {}", shape_of(x), shape_of(other));
    }
    other.cells()
}

struct Sample<'a> {
    cx: &'a Context,
    values: Cow<'a, [f64]>,
    weights: Option<Cow<'a, [f64]>>,
    total: f64,
}

impl<'a> Sample<'a> {
    fn new(cx: &'a Context, x: &'a Matrix, weights: Option<&'a Matrix>) -> Result<Self> {
        let (values, weights) = (x.cells()?, weights.map(|weights| paired_cells(x, weights)).transpose()?);
        let total = weights.as_deref().map_or(values.len() as f64, |weights| sum(cx, [weights], |[weight]| weight));
        Ok(Self { cx, values, weights, total })
    }

    /// The weighted sum of `term` over pairs of cells.
    fn sum(&self, [x, y]: [&[f64]; 2], term: impl Fn(f64, f64) -> f64 + Sync) -> f64 {
        match &self.weights {
            Some(weights) => sum(self.cx, [x, y, weights], |[x, y, weight]| weight * term(x, y)),
            None => sum(self.cx, [x, y], |[x, y]| term(x, y)),
        }
    }

    fn mean(&self, values: &[f64]) -> f64 {
        self.sum([values; 2], |x, _| x) / self.total
    }
}

/// The sum of `term` over inputs of one length, compensated across tiles.
fn sum<const N: usize>(cx: &Context, inputs: [&[f64]; N], term: impl Fn([f64; N]) -> f64 + Sync) -> f64 {
    const TILE: usize = 512;
    let len = inputs[0].len();
    let parts = parallel::map(cx, len, build::blocks(len, 64 * TILE), |block| {
        let tiles = block.clone().step_by(TILE).map(|start| inputs.map(|input| &input[start..len.min(start + TILE)]));
        tiles.map(|tile| tile_sum(tile, &term)).collect::<Sum>().value()
    });
    parts.into_iter().collect::<Sum>().value()
}

/// The plain sum of `term` over inputs of one length, in lanes that vectorise.
#[inline(always)]
pub(super) fn tile_sum<const N: usize>(inputs: [&[f64]; N], term: impl Fn([f64; N]) -> f64) -> f64 {
    const LANES: usize = 8;
    let (len, mut lanes) = (inputs[0].len(), [0.0; LANES]);
    let inputs = inputs.map(|input| input[..len].as_chunks::<LANES>());
    for group in 0..len / LANES {
        (0..LANES).for_each(|lane| lanes[lane] += term(inputs.map(|(groups, _)| groups[group][lane])));
    }
    lanes.into_iter().chain((0..len % LANES).map(|at| term(inputs.map(|(_, tail)| tail[at])))).sum()
}
