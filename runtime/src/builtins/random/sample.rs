//! `sample`: random whole numbers, with or without replacement.

use std::collections::HashSet;

use super::generators::Lcg;
use super::{UNSEEDED, seed_or_fresh};
use crate::builtins::build::extent;
use crate::matrix::memory;
use crate::{Context, Dense, Matrix, Result, Scalar, Value, bail, parallel};

/// Whether to replace, and the seed. In `sample(range, size, 42)` the third argument is the seed.
pub fn sample_options(replace: &Value, seed: Option<i64>) -> Result<(bool, i64)> {
    Ok(match (replace.to_scalar()?, seed) {
        (Scalar::Int(_) | Scalar::Double(_), None) => (false, replace.to_int()?),
        (replace, seed) => (replace.to_bool()?, seed.unwrap_or(UNSEEDED)),
    })
}

pub fn sample(cx: &Context, range: i64, size: i64, replace: &Value, seed: Option<i64>) -> Result<Matrix> {
    let (replace, seed) = sample_options(replace, seed)?;
    let (range, size) = (extent("range", range)?, extent("size", size)?);
    if size > range && (!replace || range == 0) {
        bail!("sample cannot draw {size} values from {range} without replacement");
    }
    let mut out = Dense::for_overwrite(size, 1)?;
    let (values, mut lcg) = (out.values_mut(), Lcg::new(seed_or_fresh(cx, seed)));
    if replace {
        with_replacement(cx, lcg, range.max(1) as u64, values);
    } else if range > i32::MAX as usize || (seed == UNSEEDED && size < range / 16) {
        // No sequence has to be matched, so the time need not grow with the range.
        memory::check(size, 2 * size_of::<u64>())?;
        let mut seen = HashSet::with_capacity(size);
        let draws = lcg.below_long(range as u64).filter(|&value| seen.insert(value));
        values.iter_mut().zip(draws).for_each(|(out, value)| *out = (1 + value) as f64);
    } else if size > 0 {
        shuffled_reservoir(&mut lcg, range as u32, values);
    }
    Ok(out.into())
}

/// Each block leaps to its own first draw, which holds unless one before it had to draw again.
fn with_replacement(cx: &Context, start: Lcg, range: u64, values: &mut [f64]) {
    const BLOCK: usize = 1 << 14;
    let draw = |mut lcg: Lcg, out: &mut [f64]| {
        out.iter_mut().zip(lcg.below_long(range)).for_each(|(out, value)| *out = (1 + value as i64) as f64);
        lcg
    };
    let ends = parallel::map(cx, 4 * values.len(), values.chunks_mut(BLOCK).enumerate(), |(block, out)| {
        draw(start.after(block * BLOCK), out)
    });
    if let Some(next) = (1..ends.len()).find(|&block| ends[block - 1] != start.after(block * BLOCK)) {
        draw(ends[next - 1], &mut values[next * BLOCK..]);
    }
}

fn shuffled_reservoir(lcg: &mut Lcg, range: u32, values: &mut [f64]) {
    let size = values.len() as u32;
    values.iter_mut().zip(1..=size).for_each(|(out, value)| *out = value.into());
    for value in size + 1..=range {
        if lcg.below(value) < size {
            values[lcg.below(size) as usize] = value.into();
        }
    }
    for at in 0..size - 1 {
        values.swap(at as usize, (at + lcg.below(size - at)) as usize);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_draw_what_one_generator_would() {
        // In the largest range, a quarter of the draws are rejected.
        for range in [1, 1000, 1 << 40, 3 << 61] {
            let (mut values, mut lcg) = (vec![0.0; 40_000], Lcg::new(7));
            with_replacement(&Context::default(), lcg, range, &mut values);
            assert!(values.into_iter().eq(lcg.below_long(range).take(40_000).map(|value| (1 + value) as f64)));
        }
    }
}
