//! Primitives over the stored cells of a CSR tile. They treat absent cells as absorbing; the pass answers for that.
#![allow(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]

use super::columns::load_part;
use super::rows::{fold_each, store_first};
use super::{for_fold, width_of};
use crate::simd::{Cache, Element, Fold, Lanes, MAX_WIDTH, Vector, prefetch};

/// How far ahead the stored cells and their columns are fetched, in cells.
const LOOKAHEAD: usize = 1024;

/// A dense operand of this size is mostly outside the second cache, so what the stored cells select is fetched early.
const DISTANT_BYTES: usize = 1 << 20;
const ROWS_AHEAD: usize = 8;

/// The pattern of some rows.
#[derive(Clone, Copy)]
pub struct SparseRows<'a> {
    /// One more than there are rows. Only their differences count.
    pub offsets: &'a [usize],
    /// Those of the first row onward.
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
}

/// The row of `dense` that a stored cell's column selects.
#[inline(always)]
fn selected<T>(dense: *const [T], width: usize, column: u32) -> *const T {
    let offset = column as usize * width;
    assert!(offset + width <= dense.len());
    dense.cast::<T>().wrapping_add(offset)
}

/// For each stored cell, the column of a later one. None if `dense` is at hand.
#[inline(always)]
fn upcoming<T>(columns: &[u32], dense: *const [T]) -> &[u32] {
    columns.get(ROWS_AHEAD..).filter(|_| dense.len() >= DISTANT_BYTES / size_of::<T>()).unwrap_or(&[])
}

/// Fetches `N` vectors of the row that a column selects. For one cache line the CPU looks far enough ahead by itself,
/// and each instruction more would shorten its reach.
#[inline(always)]
fn fetch_row<V: Lanes, const N: usize>(first: *const V::Element, width: usize, column: Option<&u32>) {
    if const { N * size_of::<V>() > 64 }
        && let Some(&column) = column
    {
        let row = first.wrapping_add(column as usize * width).addr();
        for line in 0..(N * size_of::<V>()).div_ceil(64) {
            prefetch(row + 64 * line, Cache::First);
        }
    }
}

#[inline(always)]
fn fetch_later<T>(cells: &[T]) {
    prefetch(cells.as_ptr().wrapping_add(LOOKAHEAD).addr(), Cache::First);
}

#[inline(always)]
pub fn dot_stored<T: Element, V: Lanes<Element = T>>(
    out: &mut [T],
    x: SparseRows,
    values: &[T],
    v: &[T],
    spare: &mut Vec<T>,
) {
    // With no branch at the ends of rows, many cache misses are in flight at once. That repays a second step over the
    // cells only if most rows fit in two vectors.
    if const { size_of::<V>() == 64 } {
        spare.resize(values.len().max(spare.len()), T::ZERO);
        gather_scaled(&mut spare[..values.len()], x.columns, values, v);
        return fold_segments::<T, V>(Fold::Sum, out, x.offsets, spare);
    }
    for (row, out) in out.iter_mut().enumerate() {
        let (mut sum, mut other) = (T::ZERO, T::ZERO);
        for (&col, &value) in x.columns[x.stored(row)].iter().zip(&values[x.stored(row)]) {
            (sum, other) = (other, sum + value * v[col as usize]);
        }
        *out = sum + other;
    }
}

/// Multiplies each stored value by the cell of `v` that its column selects. Scalar loads beat gather instructions.
#[inline(always)]
fn gather_scaled<T: Element>(out: &mut [T], columns: &[u32], values: &[T], v: &[T]) {
    let (out, out_rest) = out.as_chunks_mut::<8>();
    let (values, values_rest) = values.as_chunks::<8>();
    for ((out, columns), values) in out.iter_mut().zip(columns.as_chunks::<8>().0).zip(values) {
        fetch_later(columns);
        fetch_later(values);
        for i in 0..8 {
            out[i] = values[i] * v[columns[i] as usize];
        }
    }
    for ((out, &col), &value) in out_rest.iter_mut().zip(&columns[8 * values.len()..]).zip(values_rest) {
        *out = value * v[col as usize];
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

/// The vectors in the widest strip: four cache lines, if the registers hold them.
#[inline(always)]
const fn widest<V: Lanes>() -> usize {
    if size_of::<V>() < 64 && V::REGISTERS >= 16 { 8 } else { 4 }
}

/// Evaluates `$strip` with `$n` as a constant: `$vectors`, which is from 1 to [`widest`].
macro_rules! with_vectors {
    ($vectors:expr, |$n:ident| $strip:expr) => {
        with_vectors!($vectors, $n, $strip, 1 2 3 4 5 6 7 8)
    };
    ($vectors:expr, $n:ident, $strip:expr, $($count:literal)*) => {
        $(if const { $count <= widest::<V>() } {
            if $vectors == $count {
                const $n: usize = $count;
                $strip
            }
        })*
    };
}

/// Runs `$strip` for each strip of vectors across `$width` columns.
macro_rules! for_strips {
    ($width:expr, $strip:ident($($arg:expr),*)) => {
        for col in (0..$width).step_by(widest::<V>() * V::WIDTH) {
            let vectors = ($width - col).div_ceil(V::WIDTH).min(widest::<V>());
            with_vectors!(vectors, |N| $strip::<T, V, N>($($arg,)* $width, col));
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
    let (mask, mut later) = (V::first(last), upcoming(x.columns, b).iter());
    for row in 0..x.rows() {
        // A few sums swap places with others, which makes twice the chains of additions.
        let (mut sums, mut others) = ([V::splat(0.0); N], [V::splat(0.0); N]);
        for (&column, &value) in x.columns[x.stored(row)].iter().zip(&values[x.stored(row)]) {
            fetch_row::<V, N>(b.as_ptr().wrapping_add(col), width, later.next());
            let (from, factor) = (selected(b, width, column).wrapping_add(col), V::broadcast(value));
            for n in 0..N {
                // SAFETY: `selected` has checked the row, and the mask ends with it.
                let cells = unsafe { load_part::<V>(from.add(n * V::WIDTH), n + 1 == N, mask) };
                sums[n] = factor.mul_add(cells, sums[n]);
            }
            if N <= 4 {
                (sums, others) = (others, sums);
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
            // The next tile, since memory would idle until then.
            for at in x.stored(row).step_by(8) {
                prefetch(values.as_ptr().wrapping_add(values.len() + at).addr(), Cache::Second);
                prefetch(x.columns.as_ptr().wrapping_add(values.len() + at).addr(), Cache::Second);
            }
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
    let mut later = upcoming(x.columns, totals).iter();
    for row in 0..x.rows() {
        let mut across = [V::splat(0.0); N];
        for n in 0..N {
            // SAFETY: `b` has `width` cells for each row, and the mask ends with them.
            across[n] = unsafe { load_part(b.as_ptr().add(row * width + col + n * V::WIDTH), n + 1 == N, mask) };
        }
        for (&column, &value) in x.columns[x.stored(row)].iter().zip(&values[x.stored(row)]) {
            fetch_row::<V, N>(totals.cast::<T>().wrapping_add(col), width, later.next());
            let (to, factor) = (selected(totals, width, column).wrapping_add(col).cast_mut(), V::broadcast(value));
            for n in 0..N {
                // SAFETY: `selected` has checked the row, and the mask ends with it.
                unsafe {
                    let to = to.add(n * V::WIDTH);
                    let total = factor.mul_add(across[n], load_part(to, n + 1 == N, mask));
                    if n + 1 == N { total.store_first(to, last) } else { total.store(to) }
                }
            }
        }
    }
}

#[inline(always)]
pub fn sample_product<T: Element, V: Lanes<Element = T>>(out: &mut [T], x: SparseRows, u: &[T], v: &[T]) {
    let width = width_of(u.len(), x.rows());
    assert_eq!(out.len(), x.offsets[x.rows()] - x.offsets[0]);
    match width.div_ceil(V::WIDTH) {
        0 => out.fill(T::ZERO),
        vectors if vectors <= widest::<V>() => {
            with_vectors!(vectors, |N| sample::<T, V, N, false>(out, x, u, v, width));
        }
        _ => sample::<T, V, 4, true>(out, x, u, v, width),
    }
}

/// The last `N` vectors of a row of `u` stay in registers. With `LONG`, others come before them.
#[inline(always)]
fn sample<T: Element, V: Lanes<Element = T>, const N: usize, const LONG: bool>(
    out: &mut [T],
    x: SparseRows,
    u: &[T],
    v: &[T],
    width: usize,
) {
    let before = if LONG { (width.div_ceil(V::WIDTH) - N) * V::WIDTH } else { 0 };
    let mask = V::first(width - before - (N - 1) * V::WIDTH);
    // Each dot product waits here as a vector, until there are enough to be summed across together.
    let (mut waiting, mut at) = ([V::splat(0.0); MAX_WIDTH], 0);
    let later = upcoming(x.columns, v);
    // SAFETY: `u` has `width` cells for each row, `selected` checks the rows of `v`, the mask ends with them, and
    // `at` counts the stored cells, for each of which `out` has room.
    unsafe {
        for row in 0..x.rows() {
            let (left, mut kept) = (u.as_ptr().add(row * width), [V::splat(0.0); N]);
            for n in 0..N {
                kept[n] = load_part(left.add(before + n * V::WIDTH), n + 1 == N, mask);
            }
            for &column in &x.columns[x.stored(row)] {
                fetch_row::<V, N>(v.as_ptr(), width, later.get(at));
                let right = selected(v, width, column);
                let mut sum = kept[0] * load_part(right.add(before), N == 1, mask);
                for n in 1..N {
                    sum = kept[n].mul_add(load_part(right.add(before + n * V::WIDTH), n + 1 == N, mask), sum);
                }
                for n in 0..before / V::WIDTH {
                    sum = V::load(left.add(n * V::WIDTH)).mul_add(V::load(right.add(n * V::WIDTH)), sum);
                }
                waiting[at % V::WIDTH] = sum;
                at += 1;
                if at % V::WIDTH == 0 {
                    fold_each(Fold::Sum, waiting).store(out.as_mut_ptr().add(at - V::WIDTH));
                }
            }
        }
        store_first(fold_each(Fold::Sum, waiting), out.as_mut_ptr().add(at - at % V::WIDTH), at % V::WIDTH);
    }
}
