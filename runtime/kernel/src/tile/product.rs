//! The dense product. One register-blocked kernel serves `A %*% B` and `t(A) %*% B`, thin or large, since it reads A
//! one cell at a time through its strides.
#![allow(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]

use std::mem::MaybeUninit;

use super::Strided;
use super::columns::load_part;
use super::layout::copy_to;
use super::rows::store_first;
use crate::simd::{Ahead, Cache, Element, Job, Lanes, Prefetch, Vector, specialise};

/// The rows of B that a block sums before it adds to the result.
pub const DEPTH: usize = 256;
/// The widest panel of B, in vectors.
const PANEL: usize = 4;
/// From this many rows of A, a panel of a wide B is read often enough to repay copying it.
const ROWS_TO_PACK: usize = 32;

#[repr(align(64))]
struct Packed(MaybeUninit<[u8; DEPTH * PANEL * 64]>);

#[inline(always)]
pub fn product<T: Element, V: Lanes<Element = T>>(
    out: &mut [T],
    stride: usize,
    a: Strided<T>,
    b: Strided<T>,
    add: bool,
    ahead: Ahead,
) {
    let (rows, cols) = (a.rows, b.cols);
    if rows == 0 || cols == 0 {
        return;
    }
    assert!(a.cols == b.rows && cols <= stride && (rows - 1) * stride + cols <= out.len());
    let vectors = cols.div_ceil(V::WIDTH);
    let panels = vectors.div_ceil(widest::<V>());
    let pack = (b.col_stride != 1 && cols > 1) || (rows >= ROWS_TO_PACK && b.row_stride.unsigned_abs() > 256);
    let mut packed = Packed(MaybeUninit::uninit());
    let mut prefetch =
        ahead.over(a.cols * panels * rows.div_ceil(tallest::<V>(vectors.div_ceil(panels))), Cache::Second);
    for start in (0..a.cols.max(1)).step_by(DEPTH) {
        let inner = start..a.cols.min(start + DEPTH);
        let (a, mut col) = (a.col_range(inner.clone()), 0);
        for panels_left in (1..=panels).rev() {
            let wide = (vectors - col / V::WIDTH).div_ceil(panels_left);
            let mut panel = b.row_range(inner.clone()).col_range(col..cols.min(col + wide * V::WIDTH));
            if pack {
                let (to, stride) = (packed.0.as_mut_ptr().cast::<T>(), wide * V::WIDTH);
                // SAFETY: the buffer holds `DEPTH` rows of `PANEL` vectors, and the view is of what was written.
                panel = unsafe {
                    copy_to::<T, V>(to, stride, panel);
                    Strided::from_raw_parts(to, panel.shape(), [stride as isize, 1])
                };
            }
            let mut row = 0;
            while row < rows {
                // The last two blocks share what is left, so that neither is too short to hide latency.
                let (left, most) = (rows - row, tallest::<V>(wide));
                let tall =
                    if left > most && left < 2 * most { left.div_ceil(2).next_multiple_of(2) } else { left.min(most) };
                let a = a.row_range(row..row + tall);
                let block =
                    Block { out: out[row * stride + col..].as_mut_ptr(), stride, a, b: panel, add: add || start > 0 };
                // SAFETY: the assertion above puts this block of the result inside `out`.
                unsafe { block.dispatch::<V>(wide, &mut prefetch) };
                row += tall;
            }
            col += wide * V::WIDTH;
        }
    }
}

/// The most vectors across a panel.
#[inline(always)]
fn widest<V: Lanes>() -> usize {
    (V::REGISTERS / 5).clamp(2, PANEL)
}

/// The columns of B that a product takes at once. It is fastest if they lie together.
pub fn panel_cols<T: Element>() -> usize {
    struct Cols;
    impl<T: Element> Job<T> for Cols {
        type Output = usize;
        #[inline(always)]
        fn run<V: Lanes<Element = T>>(self) -> usize {
            widest::<V>() * V::WIDTH
        }
    }
    specialise::<T, _>(Cols)
}

/// The most rows whose sums fit in registers beside one row of a panel and one cell of A.
#[inline(always)]
const fn tallest<V: Lanes>(wide: usize) -> usize {
    match (V::REGISTERS - 1 - wide) / wide {
        8.. => 8,
        6.. => 6,
        4.. => 4,
        _ => 2,
    }
}

struct Block<'a, T> {
    out: *mut T,
    stride: usize,
    a: Strided<'a, T>,
    /// Its rows are contiguous.
    b: Strided<'a, T>,
    add: bool,
}

impl<T: Element> Block<'_, T> {
    #[inline(always)]
    unsafe fn dispatch<V: Lanes<Element = T>>(&self, wide: usize, prefetch: &mut Prefetch) {
        macro_rules! first_that_fits {
            ($($wide:literal: $($tall:literal)*;)*) => {$($(
                if const { $tall <= tallest::<V>($wide) && ($wide <= 2 || $wide <= V::REGISTERS / 5) } {
                    if wide == $wide && self.a.rows <= $tall {
                        // SAFETY: the caller's.
                        return unsafe {
                            // Without mask registers, a mask would push a sum out of its own.
                            if const { V::REGISTERS < 32 } && self.b.cols == $wide * V::WIDTH {
                                self.multiply::<V, $tall, $wide, false>(prefetch)
                            } else {
                                self.multiply::<V, $tall, $wide, true>(prefetch)
                            }
                        };
                    }
                }
            )*)*};
        }
        first_that_fits!(1: 4 6 8; 2: 2 4 6 8; 3: 2 4 5 6 8; 4: 2 3 4 5 6;);
        unreachable!("a block is at most as tall as its panel allows");
    }

    /// # Safety
    /// `out` is valid for the rows of A by the columns of B, which fill more than `WIDE - 1` vectors; all `WIDE`
    /// unless it is `MASKED`.
    #[inline(always)]
    unsafe fn multiply<V: Lanes<Element = T>, const TALL: usize, const WIDE: usize, const MASKED: bool>(
        &self,
        prefetch: &mut Prefetch,
    ) {
        let Self { out, stride, a, b, add } = *self;
        let last = b.cols - (WIDE - 1) * V::WIDTH;
        let (mask, mut sums, mut rows) = (V::first(last), [[V::splat(0.0); WIDE]; TALL], [a.at; TALL]);
        for r in 0..TALL {
            // Spare rows repeat the last one.
            rows[r] = a.address(r.min(a.rows - 1), 0);
        }
        // SAFETY: reads stay inside the shapes of A and B, and writes inside the block.
        unsafe {
            for k in 0..a.cols {
                prefetch.tick();
                let mut across = [V::splat(0.0); WIDE];
                for n in 0..WIDE {
                    across[n] = load_part(b.address(k, 0).add(n * V::WIDTH), MASKED && n + 1 == WIDE, mask);
                }
                for r in 0..TALL {
                    let factor = V::broadcast(*rows[r].offset(k as isize * a.col_stride));
                    for n in 0..WIDE {
                        sums[r][n] = factor.mul_add(across[n], sums[r][n]);
                    }
                }
            }
            for r in 0..TALL {
                for n in 0..WIDE {
                    if r < a.rows {
                        let at = out.add(r * stride + n * V::WIDTH);
                        let sum =
                            if add { sums[r][n] + load_part(at, MASKED && n + 1 == WIDE, mask) } else { sums[r][n] };
                        store_first(sum, at, if MASKED && n + 1 == WIDE { last } else { V::WIDTH });
                    }
                }
            }
        }
    }
}
