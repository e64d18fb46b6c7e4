//! Reductions along rows. One vector's worth of rows is in flight, and they end together in one vector.
#![allow(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]

use super::columns::load_part;
use super::{Factors, for_fold, width_of};
use crate::simd::{Ahead, Cache, Element, Fold, Lanes, MAX_WIDTH, Prefetch, Vector};

/// From this width, rows are reduced one at a time, which reads memory in order.
pub const LONG_ROW: usize = 256;

/// Takes `$all` rows in groups of a vector's worth: `$count` rows from `$first`, with each lane's offset in `$rows`.
macro_rules! for_groups {
    ($all:expr, $width:expr, |$first:ident, $count:ident, $rows:ident| $body:expr) => {{
        let ($count, mut $rows) = ($all.min(V::WIDTH), [0; MAX_WIDTH]);
        for i in 0..V::WIDTH {
            // Spare lanes repeat the last row.
            $rows[i] = i.min($count.saturating_sub(1)) * $width;
        }
        for group in 0..$all.div_ceil(V::WIDTH) {
            // The last group goes back over some rows, so that it is whole.
            let $first = (group * V::WIDTH).min($all - $count);
            $body
        }
    }};
}
pub(super) use for_groups;

/// Lane `i` of the result is the fold of all the lanes of `vectors[i]`.
#[inline(always)]
pub(super) fn fold_each<V: Lanes>(fold: Fold, mut vectors: [V; MAX_WIDTH]) -> V {
    // A loop over the rounds would leave the array in memory.
    halve::<V, 8>(fold, &mut vectors);
    halve::<V, 4>(fold, &mut vectors);
    halve::<V, 2>(fold, &mut vectors);
    halve::<V, 1>(fold, &mut vectors);
    vectors[0]
}

/// The round of [`fold_each`] that leaves this many vectors, if the level has one.
#[inline(always)]
fn halve<V: Lanes, const LEFT: usize>(fold: Fold, vectors: &mut [V; MAX_WIDTH]) {
    if const { LEFT < V::WIDTH } {
        for i in 0..LEFT {
            let (even, odd) = vectors[2 * i].unzip(vectors[2 * i + 1], LEFT == 1);
            vectors[i] = fold.combine(even, odd);
        }
    }
}

/// Lane `i` is the fold of row `i`, or its dot product with the weights.
///
/// # Safety
/// The rows that start at the first `V::WIDTH` offsets, and their factors, are valid for `width` cells.
#[inline(always)]
unsafe fn fold_lanes<T: Element, V: Lanes<Element = T>>(
    fold: Fold,
    x: *const T,
    rows: [usize; MAX_WIDTH],
    weights: Factors<*const T>,
    width: usize,
    prefetch: &mut Prefetch,
) -> V {
    let (mut totals, mut col) = ([V::splat(fold.identity()); MAX_WIDTH], 0);
    // SAFETY: whole vectors end at or before `width`, and the mask ends there.
    unsafe {
        // Four rows are too few to hide the latency of an addition, so each has a second total.
        if const { V::WIDTH <= 4 && V::REGISTERS >= 16 } && width >= 6 * V::WIDTH {
            let mut others = totals;
            while col + 2 * V::WIDTH <= width {
                for i in 0..V::WIDTH {
                    prefetch.tick();
                    totals[i] = step(fold, totals[i], x, rows[i], weights, col, None);
                    others[i] = step(fold, others[i], x, rows[i], weights, col + V::WIDTH, None);
                }
                col += 2 * V::WIDTH;
            }
            for i in 0..V::WIDTH {
                totals[i] = fold.combine(totals[i], others[i]);
            }
        }
        while col + V::WIDTH <= width {
            for i in 0..V::WIDTH {
                prefetch.tick_at::<V>(i);
                totals[i] = step(fold, totals[i], x, rows[i], weights, col, None);
            }
            col += V::WIDTH;
        }
        if col < width {
            let mask = V::first(width % V::WIDTH);
            for i in 0..V::WIDTH {
                prefetch.tick_at::<V>(i);
                totals[i] = step(fold, totals[i], x, rows[i], weights, col, Some(mask));
            }
        }
    }
    fold_each(fold, totals)
}

/// # Safety
/// The row and the weights are valid for `width` cells.
#[inline(always)]
unsafe fn fold_long<T: Element, V: Lanes<Element = T>>(
    fold: Fold,
    x: *const T,
    row: usize,
    weights: Factors<*const T>,
    width: usize,
    prefetch: &mut Prefetch,
) -> T {
    let (mut totals, mut col) = ([V::splat(fold.identity()); 4], 0);
    // SAFETY: whole vectors end at or before `width`, and the mask ends there.
    unsafe {
        while col + 4 * V::WIDTH <= width {
            for n in 0..4 {
                prefetch.tick_at::<V>(n);
                totals[n] = step(fold, totals[n], x, row, weights, col, None);
                col += V::WIDTH;
            }
        }
        while col < width {
            prefetch.tick();
            totals[0] = step(fold, totals[0], x, row, weights, col, Some(V::first(width - col)));
            col += V::WIDTH;
        }
    }
    let total = fold.combine(fold.combine(totals[0], totals[1]), fold.combine(totals[2], totals[3]));
    fold_each(fold, [total; MAX_WIDTH]).to_array()[0]
}

/// Takes one vector of a row, from `col`, into its total.
///
/// # Safety
/// The row and the weights are valid from `col` for the mask's lanes, or for a whole vector.
#[inline(always)]
unsafe fn step<V: Lanes>(
    fold: Fold,
    total: V,
    x: *const V::Element,
    row: usize,
    weights: Factors<*const V::Element>,
    col: usize,
    mask: Option<V::Mask>,
) -> V {
    // SAFETY: the caller's.
    unsafe {
        let (is_masked, lanes) = (mask.is_some(), mask.unwrap_or(V::first(0)));
        let cells = load_part::<V>(x.add(row).add(col), is_masked, lanes);
        match (weights, mask) {
            (Factors::Weights(weights), _) => cells.mul_add(load_part(weights.add(col), is_masked, lanes), total),
            (Factors::Cells(y), _) => total + cells * load_part(y.add(row).add(col), is_masked, lanes),
            (Factors::None, None) => fold.combine(total, cells),
            (Factors::None, Some(mask)) => V::blend(mask, fold.combine(total, cells), total),
        }
    }
}

#[inline(always)]
fn reduce<T: Element, V: Lanes<Element = T>>(
    fold: Fold,
    out: &mut [T],
    x: &[T],
    width: usize,
    weights: Factors<*const T>,
    ahead: Ahead,
) {
    assert_eq!(x.len(), out.len() * width);
    let mut prefetch = ahead.over_vectors::<V>(out.len() * width.div_ceil(V::WIDTH), Cache::First);
    if width >= LONG_ROW {
        for row in 0..out.len() {
            // SAFETY: the row and the weights have `width` cells.
            out[row] = unsafe { fold_long::<T, V>(fold, x.as_ptr(), row * width, weights, width, &mut prefetch) };
        }
        return;
    }
    for_groups!(out.len(), width, |first, count, rows| {
        // SAFETY: `count` rows of `x` and cells of `out` lie from `first`, and the callers have checked the factors.
        unsafe {
            let weights = if let Factors::Cells(y) = weights { Factors::Cells(y.add(first * width)) } else { weights };
            let totals = fold_lanes::<T, V>(fold, x.as_ptr().add(first * width), rows, weights, width, &mut prefetch);
            store_first(totals, out.as_mut_ptr().add(first), count);
        }
    });
}

/// Stores `count` lanes, or all. A whole store is faster on some levels, and a later load need not wait for it.
///
/// # Safety
/// `to` is valid for that many cells.
#[inline(always)]
pub(super) unsafe fn store_first<V: Lanes>(x: V, to: *mut V::Element, count: usize) {
    // SAFETY: the caller's.
    unsafe { if count >= V::WIDTH { x.store(to) } else { x.store_first(to, count) } }
}

#[inline(always)]
pub fn dot_rows<T: Element, V: Lanes<Element = T>>(out: &mut [T], x: &[T], v: &[T], ahead: Ahead) {
    reduce::<T, V>(Fold::Sum, out, x, v.len(), Factors::Weights(v.as_ptr()), ahead);
}

#[inline(always)]
pub fn sum_row_products<T: Element, V: Lanes<Element = T>>(out: &mut [T], x: &[T], y: &[T], ahead: Ahead) {
    assert_eq!(x.len(), y.len());
    reduce::<T, V>(Fold::Sum, out, x, width_of(x.len(), out.len()), Factors::Cells(y.as_ptr()), ahead);
}

#[inline(always)]
pub fn fold_rows<T: Element, V: Lanes<Element = T>>(fold: Fold, out: &mut [T], x: &[T], ahead: Ahead) {
    let width = width_of(x.len(), out.len());
    for_fold!(fold, |fold| reduce::<T, V>(fold, out, x, width, Factors::None, ahead));
}
