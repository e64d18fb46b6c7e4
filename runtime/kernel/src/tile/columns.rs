//! Reductions down columns. A strip of columns stays in registers while the tile's rows go by.
#![allow(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]

use super::rows::{fold_each, store_first};
use super::{Factors, for_fold, width_of};
use crate::Range;
use crate::simd::{Ahead, Cache, Element, Fold, Lanes, MAX_WIDTH, Prefetch, Vector};

struct Tile<'a, T> {
    fold: Fold,
    x: &'a [T],
    rows: usize,
    width: usize,
    factors: Factors<&'a [T]>,
}

impl<T: Element> Tile<'_, T> {
    #[inline(always)]
    fn reduce<V: Lanes<Element = T>>(&self, totals: &mut [T], ahead: Ahead) {
        assert!(totals.len() == self.width && self.x.len() == self.rows * self.width);
        let mut prefetch = ahead.over_vectors::<V>(self.rows * self.width.div_ceil(V::WIDTH), Cache::First);
        let mut col = 0;
        while col < self.width {
            // Narrow strips take several rows at once, so that additions do not wait for each other.
            col += match (self.width - col).div_ceil(V::WIDTH) {
                1 => self.strip::<V, 1, 4>(totals, col, &mut prefetch),
                2 => self.strip::<V, 2, 4>(totals, col, &mut prefetch),
                3 | 5 | 6 => self.strip::<V, 3, 2>(totals, col, &mut prefetch),
                _ => self.strip::<V, 4, 2>(totals, col, &mut prefetch),
            };
        }
    }

    /// Reduces `N` vectors of columns from `col`, of which the last may be partial. Returns their width.
    #[inline(always)]
    fn strip<V: Lanes<Element = T>, const N: usize, const ROWS: usize>(
        &self,
        totals: &mut [T],
        col: usize,
        prefetch: &mut Prefetch,
    ) -> usize {
        let last = self.width - col - (N - 1) * V::WIDTH;
        let (mask, mut sums, mut row) = (V::first(last), [[V::splat(self.fold.identity()); N]; ROWS], 0);
        // SAFETY: rows stay below `self.rows`, and the mask ends the strip at or before `self.width`.
        unsafe {
            while row + ROWS <= self.rows {
                for r in 0..ROWS {
                    self.add_row(&mut sums[r], row + r, col, mask, prefetch, r * N);
                }
                row += ROWS;
            }
            for row in row..self.rows {
                self.add_row(&mut sums[0], row, col, mask, prefetch, 0);
            }
            for n in 0..N {
                for r in 1..ROWS {
                    sums[0][n] = self.fold.combine(sums[0][n], sums[r][n]);
                }
                let at = totals.as_mut_ptr().add(col + n * V::WIDTH);
                let total = self.fold.combine(load_part::<V>(at, n + 1 == N, mask), sums[0][n]);
                store_first(total, at, if n + 1 == N { last } else { V::WIDTH });
            }
        }
        N * V::WIDTH
    }

    #[inline(always)]
    unsafe fn add_row<V: Lanes<Element = T>, const N: usize>(
        &self,
        sums: &mut [V; N],
        row: usize,
        col: usize,
        mask: V::Mask,
        prefetch: &mut Prefetch,
        vectors_before: usize,
    ) {
        for n in 0..N {
            prefetch.tick_at::<V>(vectors_before + n);
            // SAFETY: the caller's; and there is a weight for each row, or a factor for each cell.
            sums[n] = unsafe {
                let at = row * self.width + col + n * V::WIDTH;
                let x = load_part::<V>(self.x.as_ptr().add(at), n + 1 == N, mask);
                match self.factors {
                    Factors::Cells(y) => sums[n] + x * load_part(y.as_ptr().add(at), n + 1 == N, mask),
                    Factors::Weights(weights) => x.mul_add(V::broadcast(*weights.get_unchecked(row)), sums[n]),
                    Factors::None => self.fold.combine(sums[n], x),
                }
            };
        }
    }
}

/// # Safety
/// `from` is valid for the mask's lanes if `masked`, and else for a whole vector.
#[inline(always)]
pub(super) unsafe fn load_part<V: Lanes>(from: *const V::Element, masked: bool, mask: V::Mask) -> V {
    // SAFETY: the caller's.
    unsafe { if masked { V::load_masked(from, mask) } else { V::load(from) } }
}

#[inline(always)]
pub fn weigh_columns<T: Element, V: Lanes<Element = T>>(totals: &mut [T], x: &[T], weights: &[T], ahead: Ahead) {
    Tile { fold: Fold::Sum, x, rows: weights.len(), width: totals.len(), factors: Factors::Weights(weights) }
        .reduce::<V>(totals, ahead);
}

#[inline(always)]
pub fn sum_column_products<T: Element, V: Lanes<Element = T>>(totals: &mut [T], x: &[T], y: &[T], ahead: Ahead) {
    assert_eq!(x.len(), y.len());
    let (rows, width) = (width_of(x.len(), totals.len()), totals.len());
    Tile { fold: Fold::Sum, x, rows, width, factors: Factors::Cells(y) }.reduce::<V>(totals, ahead);
}

#[inline(always)]
pub fn fold_columns<T: Element, V: Lanes<Element = T>>(fold: Fold, totals: &mut [T], x: &[T], ahead: Ahead) {
    let (rows, width) = (width_of(x.len(), totals.len()), totals.len());
    for_fold!(fold, |fold| Tile { fold, x, rows, width, factors: Factors::None }.reduce::<V>(totals, ahead));
}

#[inline(always)]
pub fn range<T: Element, V: Lanes<Element = T>>(x: &[T]) -> Range {
    let (infinity, zero) = (V::splat(f64::INFINITY), V::splat(0.0));
    let (mut low, mut high, mut nearest_zero, mut nan) = (infinity, -infinity, infinity, zero);
    let vectors = x.chunks_exact(V::WIDTH);
    let range = vectors.remainder().iter().fold(Range::EMPTY, |range, x| range.union(Range::exactly(x.to_f64())));
    if x.len() < V::WIDTH {
        return range;
    }
    for cells in vectors {
        // SAFETY: the chunk is one vector long.
        let x = unsafe { V::load(cells.as_ptr()) };
        (low, high, nearest_zero) = (x.min_or(low), x.max_or(high), x.abs().min_or(nearest_zero));
        nan = V::blend(x.equal(x), nan, x);
    }
    let across = [low, -high, nearest_zero, nan];
    let mut least = [0.0; 4];
    for i in 0..4 {
        least[i] = fold_each(Fold::Min, [across[i]; MAX_WIDTH]).to_array()[0].to_f64();
    }
    range.union(Range { low: least[0], high: -least[1], zero: least[2] == 0.0, nan: least[3].is_nan() })
}
