//! One borrowed row of a matrix in either format.

use std::ops::Range;

use super::Element;

#[derive(Clone, Copy, Debug)]
pub enum Row<'a, T: Element = f64> {
    Dense(&'a [T]),
    /// The non-zeros. Each lies at its entry of `columns`, less `origin`.
    Sparse {
        origin: usize,
        columns: &'a [u32],
        values: &'a [T],
    },
}

impl<'a, T: Element> Row<'a, T> {
    pub const EMPTY: Self = Self::Sparse { origin: 0, columns: &[], values: &[] };

    #[inline]
    pub fn sparse((columns, values): (&'a [u32], &'a [T])) -> Self {
        Self::Sparse { origin: 0, columns, values }
    }

    /// The stored cells: all of a dense row, and the non-zeros of a sparse one.
    #[inline]
    pub fn stored(self) -> &'a [T] {
        match self {
            Self::Dense(values) | Self::Sparse { values, .. } => values,
        }
    }

    #[inline]
    pub fn get(self, col: usize) -> T {
        match self {
            Self::Dense(cells) => cells[col],
            Self::Sparse { origin, columns, values } => {
                columns.binary_search(&((origin + col) as u32)).map_or(T::ZERO, |at| values[at])
            }
        }
    }

    /// These columns, numbered from 0 again.
    #[inline]
    pub fn slice(self, cols: Range<usize>) -> Self {
        match self {
            Self::Dense(cells) => Self::Dense(&cells[cols]),
            Self::Sparse { origin, columns, values } => {
                let kept = positions(columns, origin + cols.start..origin + cols.end);
                Self::Sparse { origin: origin + cols.start, columns: &columns[kept.clone()], values: &values[kept] }
            }
        }
    }

    /// Calls `visit` with the column and value of each non-zero, from left to right.
    #[inline]
    pub fn for_each_nonzero(self, mut visit: impl FnMut(usize, T)) {
        match self {
            Self::Dense(cells) => {
                cells.iter().enumerate().filter(|(_, x)| **x != T::ZERO).for_each(|(col, &x)| visit(col, x));
            }
            Self::Sparse { origin, columns, values } => {
                columns.iter().zip(values).for_each(|(&col, &x)| visit(col as usize - origin, x));
            }
        }
    }

    /// Overwrites every cell of `out`, which is as wide as the row.
    #[inline]
    pub fn copy_to(self, out: &mut [T]) {
        match (self, out) {
            // A call of `memcpy` costs several times as much as a cell or two.
            (Self::Dense(&[x]), [out]) => *out = x,
            (Self::Dense(&[x, y]), [first, second]) => (*first, *second) = (x, y),
            (Self::Dense(cells), out) => out.copy_from_slice(cells),
            (Self::Sparse { .. }, out) => {
                out.fill(T::ZERO);
                self.for_each_nonzero(|col, x| out[col] = x);
            }
        }
    }
}

/// The positions in the rising `columns` of those that lie in `cols`.
#[inline]
pub(super) fn positions(columns: &[u32], cols: Range<usize>) -> Range<usize> {
    let before = |bound: usize| columns.partition_point(|&col| (col as usize) < bound);
    before(cols.start)..before(cols.end)
}
