//! The two routines that the library's `dmv` and `ema` run on a whole frame through `map`.

use rustc_hash::FxHashMap;

use crate::frame::{Cell, CellType, Column};
use crate::{Result, bail};

/// Replaces the cells that lack the pattern which more than `threshold` of a column has, at the finest level where
/// one does.
pub fn mark_disguised(column: &Column, threshold: f64, replacement: &str) -> Result<Column> {
    for level in 0..5 {
        let patterns: Vec<_> =
            column.iter().map(|cell| pattern(&cell.text().unwrap_or("NULL".into()), level)).collect();
        let mut counts = FxHashMap::default();
        patterns.iter().for_each(|pattern| *counts.entry(pattern).or_insert(0_usize) += 1);
        if let Some((count, usual)) = counts.into_iter().map(|(pattern, count)| (count, pattern)).max()
            && count as f64 / column.len() as f64 > threshold
        {
            let cells = column
                .iter()
                .zip(&patterns)
                .map(|(cell, pattern)| if pattern == usual { cell } else { Cell::Text(replacement) });
            return Column::collect(CellType::String, cells);
        }
    }
    Ok(column.clone())
}

/// Runs of one class of character, with their lengths. Each level forgets more: lengths below ten, then lengths and
/// case, then the points in numbers, then the spaces between words.
fn pattern(text: &str, level: usize) -> Vec<(char, usize)> {
    let class = |c: char| match c {
        _ if c.is_numeric() => '0',
        _ if c.is_lowercase() || c.is_uppercase() && level >= 2 => 'a',
        _ if c.is_uppercase() => 'A',
        ' ' | '.' | '-' => c,
        _ => '?',
    };
    let classes: Vec<_> = text.chars().map(class).collect();
    let length = |run: &[char]| [run.len(), run.len().ilog10() as usize, 0][level.min(2)];
    let mut runs: Vec<_> = classes.chunk_by(char::eq).map(|run| (run[0], length(run))).collect();
    for (outer, inner) in [('0', '.'), ('a', ' ')].into_iter().take(level.saturating_sub(2)) {
        runs.retain(|run| run.0 != inner);
        runs.dedup_by(|a, b| a.0 == outer && b.0 == outer);
    }
    runs
}

/// Exponential smoothing that fills the gaps of a series.
pub struct Smoothing<'a> {
    pub tries: usize,
    pub mode: &'a str,
    pub period: usize,
    /// For the level, the trend and the season. One that is NaN is searched for.
    pub weights: [f64; 3],
}

/// From a series, its period and the weights to the fitted series.
type Smoother = fn(&[f64], usize, [f64; 3]) -> Vec<f64>;

impl Smoothing<'_> {
    pub fn apply(&self, column: &Column) -> Result<Column> {
        let series = column.iter().map(|cell| Ok(cell.number()?.unwrap_or(f64::NAN))).collect::<Result<Vec<_>>>()?;
        let (smooth, least): (Smoother, _) = match self.mode {
            "single" => (single, 1),
            "double" => (double, 2),
            "triple" if self.period > 0 => (triple, self.period.saturating_mul(2)),
            _ => bail!("the mode is single, double, or triple with a positive frequency"),
        };
        if series.len() < least {
            bail!("{} smoothing needs at least {least} values", self.mode);
        }
        // Multiples of irrational steps spread evenly over the cube, and are the same in every run.
        let candidate = |index: usize| {
            let spread = [0.819_172_513_396, 0.671_043_606_704, 0.549_700_477_902]
                .map(|step| (0.5 + step * index as f64).fract());
            std::array::from_fn(|at| if self.weights[at].is_nan() { spread[at] } else { self.weights[at] })
        };
        let tries = if self.weights.iter().any(|weight| weight.is_nan()) { self.tries.max(1) } else { 1 };
        let fits = (0..tries).map(|index| smooth(&series, self.period, candidate(index))).map(|fit| {
            let squares = series.iter().zip(&fit).filter(|(x, _)| !x.is_nan()).map(|(x, fit)| (x - fit).powi(2));
            (squares.sum::<f64>(), fit)
        });
        let best = fits.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default().1;
        Column::collect(CellType::Fp64, best.into_iter().map(Cell::Double))
    }
}

fn or_last(x: f64, fit: &[f64]) -> f64 {
    if x.is_nan() { fit[fit.len() - 1] } else { x }
}

fn single(series: &[f64], _: usize, [alpha, ..]: [f64; 3]) -> Vec<f64> {
    let mut fit = vec![series[0]];
    series[1..].iter().for_each(|&x| fit.push(alpha * or_last(x, &fit) + (1.0 - alpha) * fit[fit.len() - 1]));
    fit
}

/// Holt's update of a level and a trend by one value.
fn advance((level, trend): (f64, f64), x: f64, [alpha, beta, _]: [f64; 3]) -> (f64, f64) {
    let next = alpha * x + (1.0 - alpha) * (level + trend);
    (next, beta * (next - level) + (1.0 - beta) * trend)
}

fn double(series: &[f64], _: usize, weights: [f64; 3]) -> Vec<f64> {
    let mut state = (series[1], series[1] - series[0]);
    let mut fit = vec![series[0], state.0 + state.1];
    for &x in &series[2..] {
        state = advance(state, or_last(x, &fit), weights);
        fit.push(state.0 + state.1);
    }
    fit
}

/// Additive Holt-Winters, started from a moving average over the first two periods.
fn triple(series: &[f64], period: usize, weights: [f64; 3]) -> Vec<f64> {
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let centred = |window: &[f64]| (mean(&window[..period]) + mean(&window[window.len() - period..])) / 2.0;
    let trend: Vec<_> = series[..2 * period].windows(period | 1).map(centred).collect();
    let residuals: Vec<_> = series[period / 2..].iter().zip(&trend).map(|(x, trend)| x - trend).collect();
    let mut season: Vec<_> =
        (0..period).map(|at| (residuals[at] + residuals.get(at + period).unwrap_or(&residuals[at])) / 2.0).collect();
    season.rotate_right(period / 2);
    let offset = mean(&season);
    season.iter_mut().for_each(|x| *x -= offset);

    // The least-squares line through the trend, at positions 1, 2, ...
    let middle = (trend.len() + 1) as f64 / 2.0;
    let steps = || (1..=trend.len()).map(|at| at as f64 - middle);
    let slope =
        steps().zip(&trend).map(|(step, y)| step * y).sum::<f64>() / steps().map(|step| step * step).sum::<f64>();
    let mut state = (mean(&trend) - slope * middle, slope);

    let mut fit = [&series[..period], &[state.0 + state.1 + season[0]]].concat();
    for (at, &x) in series[period..series.len() - 1].iter().enumerate() {
        let x = or_last(x, &fit);
        state = advance(state, x - season[at], weights);
        season.push(weights[2] * (x - state.0) + (1.0 - weights[2]) * season[at]);
        fit.push(state.0 + state.1 + season[at + 1]);
    }
    fit
}
