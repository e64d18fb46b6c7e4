//! What the stages do to dense tiles, whether a feeder or a tape has found them.

use fusedml_kernel::Fold;
use fusedml_kernel::simd::Ahead;
use fusedml_kernel::tile::{Strided, primitives};

use crate::Element;

/// `out = a %*% b`.
#[inline]
pub fn product<T: Element>(out: &mut [T], a: &[T], b: &[T], [rows, inner, cols]: [usize; 3], ahead: Ahead) {
    let run = primitives();
    if cols == 1 {
        (run.dot_rows)(out, a, b, ahead);
    } else if rows == 1 {
        out.fill(T::ZERO);
        (run.weigh_columns)(out, b, a, ahead);
    } else {
        (run.product)(out, cols, Strided::row_major(a, rows, inner), Strided::row_major(b, inner, cols), false, ahead);
    }
}

/// `total += t(a) %*% b`; if it is `symmetric`, at least the upper triangle.
#[inline]
pub fn cross<T: Element>(
    total: &mut [T],
    a: &[T],
    b: &[T],
    [rows, inner, cols]: [usize; 3],
    symmetric: bool,
    mut ahead: Ahead,
) {
    let run = primitives();
    if rows == 1 {
        return (run.weigh_columns)(total, b, a, ahead);
    }
    let (left, right) = (Strided::row_major(a, inner, rows).transposed(), Strided::row_major(b, inner, cols));
    if !symmetric || cols == 0 {
        return (run.product)(total, cols, left, right, true, ahead);
    }
    let band = if cols <= 96 { 8 } else { 48 };
    let share = ahead.bytes.div_ceil(cols.div_ceil(band));
    for first in (0..cols).step_by(band) {
        let (left, right) = (left.row_range(first..cols.min(first + band)), right.col_range(first..cols));
        (run.product)(&mut total[first * cols + first..], cols, left, right, true, ahead.take(share));
    }
}

/// Copies the upper triangle of a square over the lower, in bands that stay in the cache.
pub fn mirror<T: Element>(cells: &mut [T], size: usize) {
    const BAND: usize = 16;
    let mut band = Vec::new();
    for first in (0..size).step_by(BAND) {
        let end = size.min(first + BAND);
        band.resize((end - first) * end, T::ZERO);
        let columns = Strided::row_major(cells, size, size).row_range(0..end).col_range(first..end);
        (primitives().copy)(&mut band, columns.transposed());
        (first..end)
            .zip(band.chunks(end))
            .for_each(|(row, column)| cells[row * size..][..row].copy_from_slice(&column[..row]));
    }
}

/// Reduces each row of `x`, or sums each row of `x * factors`.
#[inline]
pub fn fold_rows<T: Element>(fold: Fold, out: &mut [T], x: &[T], factors: Option<&[T]>, ahead: Ahead) {
    match factors {
        Some(factors) => (primitives().sum_row_products)(out, x, factors, ahead),
        None => (primitives().fold_rows)(fold, out, x, ahead),
    }
}

/// Folds each column of `x`, or of `x * factors`, into its total.
#[inline]
pub fn fold_columns<T: Element>(fold: Fold, totals: &mut [T], x: &[T], factors: Option<&[T]>, ahead: Ahead) {
    match factors {
        Some(factors) => (primitives().sum_column_products)(totals, x, factors, ahead),
        None => (primitives().fold_columns)(fold, totals, x, ahead),
    }
}
