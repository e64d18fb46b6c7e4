//! Running sums, products and extremes.

use ndarray::{ArrayViewMut2, Axis};

use super::build::{self, shape_of};
use super::moments::Sum;
use crate::kernel::BinaryOp;
use crate::{Context, Dense, Matrix, Result, bail, parallel};

/// The fewest columns that one thread takes, so that it reads whole pages.
const STRIP: usize = 256;

pub fn cumsum(cx: &Context, x: &Matrix) -> Result<Matrix> {
    scan(cx, x, Sum::default(), |sum, x| {
        sum.add(x);
        sum.value()
    })
}

pub fn cumprod(cx: &Context, x: &Matrix) -> Result<Matrix> {
    build::compact(cx, running(cx, x, 1.0, |a, b| a * b)?)
}

pub fn cummin(cx: &Context, x: &Matrix) -> Result<Matrix> {
    running(cx, x, f64::INFINITY, |a, b| BinaryOp::Min.apply(a, b))
}

pub fn cummax(cx: &Context, x: &Matrix) -> Result<Matrix> {
    running(cx, x, f64::NEG_INFINITY, |a, b| BinaryOp::Max.apply(a, b))
}

fn running(cx: &Context, x: &Matrix, start: f64, op: impl Fn(f64, f64) -> f64 + Sync) -> Result<Matrix> {
    scan(cx, x, start, |state, x| {
        *state = op(*state, x);
        *state
    })
}

/// Runs `step` down each column.
fn scan<S: Copy + Sync>(
    cx: &Context,
    x: &Matrix,
    start: S,
    step: impl Fn(&mut S, f64) -> f64 + Sync,
) -> Result<Matrix> {
    let (rows, cols) = x.shape();
    let mut out = Dense::for_overwrite(rows, cols)?;
    if cols == 1 {
        let mut state = start;
        out.values_mut().iter_mut().zip(x.cells()?.iter()).for_each(|(out, &x)| *out = step(&mut state, x));
    } else if rows > 0 && cols > 0 {
        let width = cols.div_ceil(parallel::threads()).max(STRIP);
        let mut cells = ArrayViewMut2::from_shape((rows, cols), out.values_mut()).expect("the cells fill the shape");
        let strips = build::blocks(cols, width).zip(cells.axis_chunks_iter_mut(Axis(1), width));
        parallel::for_each(cx, rows * cols, strips, |(strip, mut cells)| {
            let mut states = vec![start; strip.len()];
            for (row, out) in cells.rows_mut().into_iter().enumerate() {
                let out = out.into_slice().expect("a row is contiguous");
                x.row(row).slice(strip.clone()).copy_to(out);
                out.iter_mut().zip(&mut states).for_each(|(cell, state)| *cell = step(state, *cell));
            }
        });
    }
    Ok(out.into())
}

pub fn row_cumsum(cx: &Context, x: &Matrix) -> Result<Matrix> {
    build::dense(cx, x.shape(), |row, out| {
        let mut sum = Sum::default();
        x.row(row).copy_to(out);
        for cell in out {
            sum.add(*cell);
            *cell = sum.value();
        }
    })
}

/// `z[i] = x[i, 1] + x[i, 2] * z[i - 1]`, from 0.
pub fn cumsumprod(_: &Context, x: &Matrix) -> Result<Matrix> {
    if x.cols() != 2 {
        bail!("cumsumprod needs two columns, not {}", shape_of(x));
    }
    let (mut out, mut last) = (Dense::for_overwrite(x.rows(), 1)?, 0.0);
    for (out, [value, weight]) in out.values_mut().iter_mut().zip(x.cells()?.as_chunks().0) {
        last = value + weight * last;
        *out = last;
    }
    Ok(out.into())
}
