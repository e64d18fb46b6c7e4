//! `rowIndexMax` and `rowIndexMin`. Each lane keeps the best cell that it has met, and where that was.
#![allow(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]

use super::rows::{LONG_ROW, fold_each, for_groups, store_first};
use super::width_of;
use crate::simd::{Ahead, Cache, Element, Fold, Lanes, MAX_WIDTH, Prefetch, Vector};

#[inline(always)]
pub fn index_rows<T: Element, V: Lanes<Element = T>>(fold: Fold, out: &mut [T], x: &[T], ahead: Ahead) {
    let (width, sign) = (width_of(x.len(), out.len()), V::splat(if fold == Fold::Min { -1.0 } else { 1.0 }));
    let mut prefetch = ahead.over_vectors::<V>(out.len() * width.div_ceil(V::WIDTH), Cache::First);
    if width < LONG_ROW {
        return for_groups!(out.len(), width, |first, count, rows| {
            // SAFETY: `count` rows of `x` and cells of `out` lie from `first`.
            unsafe {
                let (_, columns) = last_maxima(x.as_ptr().add(first * width), rows, width, sign, &mut prefetch);
                store_first(columns.max_or(V::splat(1.0)), out.as_mut_ptr().add(first), count);
            }
        });
    }
    // A long row is cut into a part for each lane. The last ones may overlap.
    let (len, mut parts) = (width.div_ceil(V::WIDTH), [0; MAX_WIDTH]);
    for i in 0..V::WIDTH {
        parts[i] = (i * len).min(width - len);
    }
    for (out, row) in out.iter_mut().zip(x.chunks_exact(width)) {
        // SAFETY: each part ends inside the row.
        let (maxima, columns) = unsafe { last_maxima(row.as_ptr(), parts, len, sign, &mut prefetch) };
        let (maxima, columns, mut best) = (maxima.to_array(), columns.to_array(), (f64::NEG_INFINITY, 1.0));
        for i in 0..V::WIDTH {
            let found = (maxima[i].to_f64(), columns[i].to_f64() + parts[i] as f64);
            if columns[i] != T::ZERO && found > best {
                best = found;
            }
        }
        *out = T::from_f64(best.1);
    }
}

/// Lane `i` has the largest of `sign` times the cells of row `i`, NaN aside; and its last column, or 0 if there is none.
///
/// # Safety
/// The rows that start at the first `V::WIDTH` offsets are valid for `width` cells.
#[inline(always)]
unsafe fn last_maxima<T: Element, V: Lanes<Element = T>>(
    x: *const T,
    rows: [usize; MAX_WIDTH],
    width: usize,
    sign: V,
    prefetch: &mut Prefetch,
) -> (V, V) {
    let (mut maxima, mut columns) = ([V::splat(f64::NEG_INFINITY); MAX_WIDTH], [V::splat(0.0); MAX_WIDTH]);
    let mut numbers = V::from_array(&std::array::from_fn(|lane| T::from_f64(lane as f64 + 1.0)));
    macro_rules! take {
        (|$i:ident| $cells:expr) => {
            for $i in 0..V::WIDTH {
                prefetch.tick_at::<V>($i);
                // SAFETY: whole vectors end at or before `width`, and the mask ends there.
                let cells = sign * unsafe { $cells };
                columns[$i] = V::blend(maxima[$i].less_equal(cells), numbers, columns[$i]);
                maxima[$i] = cells.max_or(maxima[$i]);
            }
        };
    }
    let (whole, mask) = (width - width % V::WIDTH, V::first(width % V::WIDTH));
    for vector in 0..width / V::WIDTH {
        take!(|i| V::load(x.add(rows[i] + vector * V::WIDTH)));
        numbers = numbers + V::splat(V::WIDTH as f64);
    }
    if whole < width {
        take!(|i| V::blend(mask, V::load_masked(x.add(rows[i] + whole), mask), V::splat(f64::NAN)));
    }
    let of_rows = fold_each(Fold::Max, maxima);
    for i in 0..V::WIDTH {
        columns[i] = V::blend(maxima[i].equal(V::broadcast(of_rows.to_array()[i])), columns[i], V::splat(0.0));
    }
    (of_rows, fold_each(Fold::Max, columns))
}
