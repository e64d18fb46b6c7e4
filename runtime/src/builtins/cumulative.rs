//! Running sums, products and extremes.

use ndarray::{ArrayViewMut2, Axis};

use super::build::{self, shape_of};
use super::moments::Sum;
use crate::kernel::Fold;
use crate::kernel::simd::vectorised;
use crate::matrix::{CsrBuilder, memory};
use crate::{Context, Csr, Dense, Matrix, Result, Storage, bail, parallel};

/// The fewest columns that one thread takes, so that it reads whole pages.
const STRIP: usize = 256;

pub fn cumsum(cx: &Context, x: &Matrix) -> Result<Matrix> {
    if let Storage::Sparse(x) = x.storage() {
        memory::check(x.cols(), size_of::<Sum>())?;
        let nonzeros = nonzero_sums(x);
        if cx.settings.prefers_sparse(x.rows(), x.cols(), nonzeros) {
            return sparse_cumsum(x, nonzeros);
        }
    }
    scan(cx, x, Sum::default(), |sum, x| {
        sum.add(x);
        sum.value()
    })
}

/// Adds a row to the sums, and calls `changed` with each column whose sum becomes or stops being non-zero.
fn add_row(sums: &mut [Sum], (columns, values): (&[u32], &[f64]), mut changed: impl FnMut(u32, bool)) {
    for (&col, &x) in columns.iter().zip(values) {
        let sum = &mut sums[col as usize];
        let was_nonzero = sum.value() != 0.0;
        sum.add(x);
        if was_nonzero != (sum.value() != 0.0) {
            changed(col, !was_nonzero);
        }
    }
}

/// The non-zeros of the running sums. They are few where later cells cancel earlier ones, as in a matrix of differences.
fn nonzero_sums(x: &Csr) -> usize {
    let (mut sums, mut open, mut total) = (vec![Sum::default(); x.cols()], 0, 0usize);
    for row in 0..x.rows() {
        add_row(&mut sums, x.row(row), |_, opens| if opens { open += 1 } else { open -= 1 });
        total = total.saturating_add(open);
    }
    total
}

fn sparse_cumsum(x: &Csr, nonzeros: usize) -> Result<Matrix> {
    let (mut sums, mut open) = (vec![Sum::default(); x.cols()], Vec::new());
    let mut out = CsrBuilder::new(x.rows(), x.cols())?;
    out.reserve(nonzeros)?;
    for row in 0..x.rows() {
        add_row(&mut sums, x.row(row), |col, opens| open.extend(opens.then_some(col as usize)));
        // Two rising runs, which this sort merges in linear time.
        open.sort();
        open.retain(|&col| sums[col].value() != 0.0);
        open.iter().for_each(|&col| out.push(col, sums[col].value()));
        out.end_row();
    }
    Ok(out.finish().into())
}

pub fn cumprod(cx: &Context, x: &Matrix) -> Result<Matrix> {
    build::compact(cx, running(cx, x, 1.0, |a, b| a * b)?)
}

pub fn cummin(cx: &Context, x: &Matrix) -> Result<Matrix> {
    running(cx, x, f64::INFINITY, |a, b| Fold::Min.apply(a, b))
}

pub fn cummax(cx: &Context, x: &Matrix) -> Result<Matrix> {
    running(cx, x, f64::NEG_INFINITY, |a, b| Fold::Max.apply(a, b))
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
    } else if (2..=STRIP).contains(&cols) && !x.is_sparse() {
        let (mut states, rows) = (vec![start; cols], out.values_mut().chunks_exact_mut(cols));
        let cells = build::stored(x).chunks_exact(cols);
        vectorised(
            #[inline(always)]
            || {
                for (out, row) in rows.zip(cells) {
                    out.iter_mut().zip(row).zip(&mut states).for_each(|((out, &x), state)| *out = step(state, x));
                }
            },
        );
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
