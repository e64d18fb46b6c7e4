//! The codes of `table` and `aggregate`: numbers from 1, which are truncated. NaN names nothing.

use crate::kernel::simd::vectorised;
use crate::{Context, parallel};

/// The most entries in one [`Positions`].
pub const TILE: usize = 256;

/// Where some entries lie in a row-major array, found in vectors. They are doubles, with NaN for those outside it.
pub struct Positions {
    cells: [f64; TILE],
    len: usize,
}

impl Positions {
    #[inline]
    pub fn new(len: usize) -> Self {
        Self { cells: [0.0; TILE], len }
    }

    /// Adds an axis of `count` places, along which the codes place the entries. False if a code is below 1.
    #[inline]
    pub fn descend(&mut self, codes: impl Iterator<Item = f64>, count: usize) -> bool {
        let count = count as f64;
        vectorised(
            #[inline(always)]
            || {
                let mut has_low = false;
                for (at, code) in self.cells[..self.len].iter_mut().zip(codes) {
                    let place = code.trunc() - 1.0;
                    has_low |= place < 0.0;
                    *at = if (place >= 0.0) & (place < count) { *at * count + place } else { f64::NAN };
                }
                !has_low
            },
        )
    }

    /// Those outside the array come out beyond the end of any.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        // Adding 2^52 leaves a whole number in the low bits, sooner than a cast that must saturate.
        const SHIFT: f64 = (1u64 << 52) as f64;
        let whole = |at: &f64| usize::try_from((at + SHIFT).to_bits() ^ SHIFT.to_bits()).unwrap_or(usize::MAX);
        self.cells[..self.len].iter().map(whole)
    }
}

/// The least and the greatest of the values that are not NaN.
pub fn extremes(cx: &Context, values: &[f64]) -> (f64, f64) {
    const LANES: usize = 8;
    const NONE: (f64, f64) = (f64::INFINITY, f64::NEG_INFINITY);
    let widen =
        |(low, high): (f64, f64), (a, b): (f64, f64)| (if a < low { a } else { low }, if b > high { b } else { high });
    let parts = parallel::map(cx, values.len(), values.chunks(1 << 16), |block| {
        let (mut lows, mut highs) = ([NONE.0; LANES], [NONE.1; LANES]);
        let (groups, tail) = block.as_chunks::<LANES>();
        for group in groups {
            for lane in 0..LANES {
                (lows[lane], highs[lane]) = widen((lows[lane], highs[lane]), (group[lane], group[lane]));
            }
        }
        lows.into_iter().zip(highs).chain(tail.iter().map(|&x| (x, x))).fold(NONE, widen)
    });
    parts.into_iter().fold(NONE, widen)
}
