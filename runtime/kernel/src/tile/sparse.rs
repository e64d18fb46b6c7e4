//! Primitives over the stored cells of a CSR tile. They treat absent cells as absorbing; the pass answers for that.
#![allow(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]

use super::columns::load_part;
use super::rows::{fold_each, fold_lanes, store_first};
use super::{for_fold, width_of};
use crate::simd::{Ahead, Element, Fold, Lanes, MAX_WIDTH, Vector};

/// How many stored cells ahead the rows of a dense operand are fetched.
const LOOKAHEAD: usize = 16;
/// A dense operand of up to this size stays in the second cache, and needs no prefetching.
const CACHED_BYTES: usize = 1 << 19;

/// The pattern of some rows.
#[derive(Clone, Copy)]
pub struct SparseRows<'a> {
    /// One more than there are rows. Only their differences count.
    pub offsets: &'a [usize],
    /// Those of the first row onward. Any beyond the last row only guide prefetching.
    pub columns: &'a [u32],
}

impl SparseRows<'_> {
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Where a row's cells lie in `columns`, and in the tile's values.
    #[inline(always)]
    pub fn stored(&self, row: usize) -> std::ops::Range<usize> {
        self.offsets[row] - self.offsets[0]..self.offsets[row + 1] - self.offsets[0]
    }

    /// The row of `dense` that the stored cell at `at` selects, from `col` on. Prefetches that of a later cell.
    #[inline(always)]
    fn selected<T>(&self, at: usize, dense: *const [T], width: usize, col: usize, cells: usize) -> *const T {
        let start = dense.cast::<T>().wrapping_add(col);
        if dense.len() * size_of::<T>() > CACHED_BYTES
            && let Some(&later) = self.columns.get(at + LOOKAHEAD)
        {
            let at = start.wrapping_add(later as usize * width).addr();
            Ahead { at, bytes: (cells * size_of::<T>()).min(256) + 56 }.fetch();
        }
        let offset = self.columns[at] as usize * width;
        assert!(offset + width <= dense.len());
        start.wrapping_add(offset)
    }
}

#[inline(always)]
pub fn fold_stored<T: Element, V: Lanes<Element = T>>(fold: Fold, out: &mut [T], offsets: &[usize], values: &[T]) {
    for_fold!(fold, |fold| fold_segments::<T, V>(fold, out, offsets, values));
}

#[inline(always)]
fn fold_segments<T: Element, V: Lanes<Element = T>>(fold: Fold, out: &mut [T], offsets: &[usize], values: &[T]) {
    let (identity, x) = (V::splat(fold.identity()), SparseRows { offsets, columns: &[] });
    assert_eq!(x.rows(), out.len());
    for first in (0..out.len()).step_by(V::WIDTH) {
        let mut totals = [identity; MAX_WIDTH];
        for i in 0..V::WIDTH.min(out.len() - first) {
            let row = &values[x.stored(first + i)];
            let (mut at, mut total) = (0, identity);
            // Two vectors at a time, so that short rows of differing lengths take the same branches.
            loop {
                for _ in 0..2 {
                    let mask = V::first(row.len().saturating_sub(at));
                    // SAFETY: the mask ends with the row.
                    let cells = unsafe { V::load_masked(row.as_ptr().wrapping_add(at), mask) };
                    total = fold.combine(total, V::blend(mask, cells, identity));
                    at += V::WIDTH;
                }
                if at >= row.len() {
                    break;
                }
            }
            totals[i] = total;
        }
        // SAFETY: the count ends with `out`.
        unsafe { store_first(fold_each(fold, totals), out.as_mut_ptr().add(first), out.len() - first) };
    }
}

/// Runs `$strip` for each strip of up to four vectors across `$width` columns.
macro_rules! for_strips {
    ($width:expr, $strip:ident($($arg:expr),*)) => {
        for col in (0..$width).step_by(4 * V::WIDTH) {
            match ($width - col).div_ceil(V::WIDTH) {
                1 => $strip::<T, V, 1>($($arg,)* $width, col),
                2 => $strip::<T, V, 2>($($arg,)* $width, col),
                3 => $strip::<T, V, 3>($($arg,)* $width, col),
                _ => $strip::<T, V, 4>($($arg,)* $width, col),
            }
        }
    };
}

#[inline(always)]
pub fn sparse_product<T: Element, V: Lanes<Element = T>>(out: &mut [T], x: SparseRows, values: &[T], b: &[T]) {
    let width = width_of(out.len(), x.rows());
    for_strips!(width, product_strip(out, x, values, b));
}

#[inline(always)]
fn product_strip<T: Element, V: Lanes<Element = T>, const N: usize>(
    out: &mut [T],
    x: SparseRows,
    values: &[T],
    b: &[T],
    width: usize,
    col: usize,
) {
    let last = width - col - (N - 1) * V::WIDTH;
    let mask = V::first(last);
    for row in 0..x.rows() {
        // The sums swap places, which makes two chains of additions.
        let (mut sums, mut others) = ([V::splat(0.0); N], [V::splat(0.0); N]);
        for at in x.stored(row) {
            let (from, factor) =
                (x.selected(at, b, width, col, (width - col).min(N * V::WIDTH)), V::broadcast(values[at]));
            for n in 0..N {
                // SAFETY: `selected` has checked the row, and the mask ends with it.
                let cells = unsafe { load_part::<V>(from.add(n * V::WIDTH), n + 1 == N, mask) };
                (sums[n], others[n]) = (others[n], factor.mul_add(cells, sums[n]));
            }
        }
        for n in 0..N {
            let count = if n + 1 == N { last } else { V::WIDTH };
            // SAFETY: `out` has `width` cells for each row.
            unsafe { store_first(sums[n] + others[n], out.as_mut_ptr().add(row * width + col + n * V::WIDTH), count) };
        }
    }
}

#[inline(always)]
pub fn sparse_cross<T: Element, V: Lanes<Element = T>>(totals: &mut [T], x: SparseRows, values: &[T], b: &[T]) {
    let width = width_of(b.len(), x.rows());
    if width == 1 {
        for (row, &factor) in b.iter().enumerate() {
            for (&col, &value) in x.columns[x.stored(row)].iter().zip(&values[x.stored(row)]) {
                totals[col as usize] += value * factor;
            }
        }
    } else {
        for_strips!(width, cross_strip(totals, x, values, b));
    }
}

#[inline(always)]
fn cross_strip<T: Element, V: Lanes<Element = T>, const N: usize>(
    totals: &mut [T],
    x: SparseRows,
    values: &[T],
    b: &[T],
    width: usize,
    col: usize,
) {
    let last = width - col - (N - 1) * V::WIDTH;
    let (mask, totals) = (V::first(last), std::ptr::from_mut(totals));
    for row in 0..x.rows() {
        let mut across = [V::splat(0.0); N];
        for n in 0..N {
            // SAFETY: `b` has `width` cells for each row, and the mask ends with them.
            across[n] = unsafe { load_part(b.as_ptr().add(row * width + col + n * V::WIDTH), n + 1 == N, mask) };
        }
        for at in x.stored(row) {
            let to = x.selected(at, totals, width, col, (width - col).min(N * V::WIDTH)).cast_mut();
            let factor = V::broadcast(values[at]);
            for n in 0..N {
                // SAFETY: `selected` has checked the row, and the mask ends with it.
                unsafe {
                    let to = to.add(n * V::WIDTH);
                    let total = factor.mul_add(across[n], load_part(to, n + 1 == N, mask));
                    if n + 1 == N { total.store_masked(to, mask) } else { total.store(to) }
                }
            }
        }
    }
}

#[inline(always)]
pub fn sample_product<T: Element, V: Lanes<Element = T>>(out: &mut [T], x: SparseRows, u: &[T], v: &[T]) {
    let width = width_of(u.len(), x.rows());
    let (mut row, mut no_prefetch) = (0, Ahead::default().over(1));
    for first in (0..out.len()).step_by(V::WIDTH) {
        let (mut left, mut right) = ([u.as_ptr(); MAX_WIDTH], [v.as_ptr(); MAX_WIDTH]);
        for i in 0..V::WIDTH {
            // Spare lanes repeat the last cell.
            let at = (first + i).min(out.len() - 1);
            while x.offsets[row + 1] - x.offsets[0] <= at {
                row += 1;
            }
            (left[i], right[i]) = (u.as_ptr().wrapping_add(row * width), x.selected(at, v, width, 0, width));
        }
        // SAFETY: `row` is a row of `u`, `selected` has checked those of `v`, and the count ends with `out`.
        unsafe {
            let products = fold_lanes::<T, V>(Fold::Sum, right, Some(left), width, &mut no_prefetch);
            store_first(products, out.as_mut_ptr().add(first), out.len() - first);
        }
    }
}
