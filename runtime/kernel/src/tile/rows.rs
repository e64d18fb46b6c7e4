//! Reductions along rows. One vector's worth of rows is in flight, and they end together in one vector.
#![allow(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]

use super::{for_fold, width_of};
use crate::simd::{Ahead, Cache, Element, Fold, Lanes, MAX_WIDTH, Prefetch, Vector};

/// From this width, rows are reduced one at a time, which reads memory in order.
pub const LONG_ROW: usize = 256;

/// Lane `i` of the result is the fold of all the lanes of `vectors[i]`.
#[inline(always)]
pub(super) fn fold_each<V: Lanes>(fold: Fold, mut vectors: [V; MAX_WIDTH]) -> V {
    for round in 1..=MAX_WIDTH.ilog2() {
        for i in 0..V::WIDTH >> round {
            let (even, odd) = vectors[2 * i].unzip(vectors[2 * i + 1]);
            vectors[i] = fold.combine(even, odd);
        }
    }
    vectors[0]
}

/// Lane `i` is the fold of row `i`, or its dot product with the weights.
///
/// # Safety
/// The first `V::WIDTH` rows and the weights are valid for `width` cells.
#[inline(always)]
unsafe fn fold_lanes<T: Element, V: Lanes<Element = T>>(
    fold: Fold,
    rows: [*const T; MAX_WIDTH],
    weights: Option<*const T>,
    width: usize,
    prefetch: &mut Prefetch,
) -> V {
    let (mut totals, mut col) = ([V::splat(fold.identity()); MAX_WIDTH], 0);
    // SAFETY: whole vectors end at or before `width`, and the mask ends there.
    unsafe {
        while col + V::WIDTH <= width {
            for i in 0..V::WIDTH {
                totals[i] = step(fold, totals[i], rows[i], weights, col, None, prefetch);
            }
            col += V::WIDTH;
        }
        if col < width {
            let mask = V::first(width - col);
            for i in 0..V::WIDTH {
                totals[i] = step(fold, totals[i], rows[i], weights, col, Some(mask), prefetch);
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
    row: *const T,
    weights: Option<*const T>,
    width: usize,
    prefetch: &mut Prefetch,
) -> T {
    let (mut totals, mut col) = ([V::splat(fold.identity()); 4], 0);
    // SAFETY: whole vectors end at or before `width`, and the mask ends there.
    unsafe {
        while col + 4 * V::WIDTH <= width {
            for total in &mut totals {
                *total = step(fold, *total, row, weights, col, None, prefetch);
                col += V::WIDTH;
            }
        }
        while col < width {
            totals[0] = step(fold, totals[0], row, weights, col, Some(V::first(width - col)), prefetch);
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
    row: *const V::Element,
    weights: Option<*const V::Element>,
    col: usize,
    mask: Option<V::Mask>,
    prefetch: &mut Prefetch,
) -> V {
    prefetch.tick();
    // SAFETY: the caller's.
    unsafe {
        match (weights, mask) {
            (Some(weights), None) => V::load(row.add(col)).mul_add(V::load(weights.add(col)), total),
            (Some(weights), Some(mask)) => {
                V::load_masked(row.add(col), mask).mul_add(V::load_masked(weights.add(col), mask), total)
            }
            (None, None) => fold.combine(total, V::load(row.add(col))),
            (None, Some(mask)) => V::blend(mask, fold.combine(total, V::load_masked(row.add(col), mask)), total),
        }
    }
}

#[inline(always)]
fn reduce<T: Element, V: Lanes<Element = T>>(
    fold: Fold,
    out: &mut [T],
    x: &[T],
    width: usize,
    v: Option<&[T]>,
    ahead: Ahead,
) {
    assert_eq!(x.len(), out.len() * width);
    let mut prefetch = ahead.over(out.len() * width.div_ceil(V::WIDTH), Cache::First);
    let (mut row, weights) = (0, v.map(<[T]>::as_ptr));
    while row < out.len() && width >= LONG_ROW {
        // SAFETY: the row and the weights have `width` cells.
        out[row] = unsafe { fold_long::<T, V>(fold, x.as_ptr().add(row * width), weights, width, &mut prefetch) };
        row += 1;
    }
    while row < out.len() {
        let count = out.len() - row;
        let mut rows = [x.as_ptr(); MAX_WIDTH];
        for i in 0..V::WIDTH {
            // Spare lanes repeat the last row.
            rows[i] = x.as_ptr().wrapping_add((row + i.min(count - 1)) * width);
        }
        // SAFETY: each pointer starts a row of `x`, `v` has `width` cells, and the mask ends with `out`.
        unsafe {
            let totals = fold_lanes::<T, V>(fold, rows, weights, width, &mut prefetch);
            store_first(totals, out.as_mut_ptr().add(row), count);
        }
        row += V::WIDTH;
    }
}

/// Stores `count` lanes, or all. A whole store is faster on some levels, and a later load need not wait for it.
///
/// # Safety
/// `to` is valid for that many cells.
#[inline(always)]
pub(super) unsafe fn store_first<V: Lanes>(x: V, to: *mut V::Element, count: usize) {
    // SAFETY: the caller's.
    unsafe { if count >= V::WIDTH { x.store(to) } else { x.store_masked(to, V::first(count)) } }
}

#[inline(always)]
pub fn dot_rows<T: Element, V: Lanes<Element = T>>(out: &mut [T], x: &[T], v: &[T], ahead: Ahead) {
    reduce::<T, V>(Fold::Sum, out, x, v.len(), Some(v), ahead);
}

#[inline(always)]
pub fn fold_rows<T: Element, V: Lanes<Element = T>>(fold: Fold, out: &mut [T], x: &[T], ahead: Ahead) {
    let width = width_of(x.len(), out.len());
    for_fold!(fold, |fold| reduce::<T, V>(fold, out, x, width, None, ahead));
}
