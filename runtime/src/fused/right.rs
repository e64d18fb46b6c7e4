//! The right operand of a product, in the form that every tile of the pass reads best.

use fusedml_kernel::bind::Domain;
use fusedml_kernel::simd::Ahead;
use fusedml_kernel::tile::{DEPTH, Strided, panel_cols, primitives};

use super::absent;
use super::leaf::Leaf;
use super::staged::width;
use crate::matrix::{Buffer, CsrView};
use crate::{Context, Dense, Element, Result, parallel};

pub enum Right<'a, T: Element> {
    /// In row-major order; transposed if the product is sampled.
    Dense {
        cells: Packed<'a, T>,
        /// Its special values by column, if it has any and the left operand is sparse.
        special: Option<Vec<usize>>,
    },
    Panels(Panels<T>),
    Sparse(CsrView<'a, T>),
}

pub enum Packed<'a, T: Element> {
    Borrowed(&'a [T]),
    Copied(Dense<T>),
}

impl<T: Element> std::ops::Deref for Packed<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Borrowed(cells) => cells,
            Self::Copied(x) => x.values(),
        }
    }
}

impl<'a, T: Element> Right<'a, T> {
    pub fn new(cx: &Context, leaf: Leaf<'a, T>, rows: usize, from: Domain, to: Domain) -> Result<Self> {
        let leaf = match (leaf, to) {
            (Leaf::Sparse(x), _) => return Ok(Self::Sparse(x)),
            (Leaf::Dense(x), Domain::Stored(_)) => Leaf::Dense(x.transposed()),
            (Leaf::Dense(x), _) if matches!(from, Domain::Dense(_)) && Panels::repay(rows, x) => {
                return Panels::new(cx, x).map(Self::Panels);
            }
            _ => leaf,
        };
        let cells =
            leaf.cells().map_or_else(|| leaf.to_dense(cx).map(Packed::Copied), |cells| Ok(Packed::Borrowed(cells)))?;
        let is_checked = matches!(from, Domain::Stored(_)) && !cx.settings.skip_zeros;
        let has_special = is_checked && !Leaf::Dense(Strided::row_major(&cells, cells.len(), 1)).range(cx).is_finite();
        Ok(Self::Dense { special: has_special.then(|| absent::count_special(&cells, width(to))), cells })
    }
}

/// A wide matrix as strips of a few vectors, each in row-major order, so that a product reads it from end to end.
pub struct Panels<T: Element> {
    cells: Buffer<T>,
    rows: usize,
    cols: usize,
    /// The columns of one strip.
    width: usize,
}

impl<T: Element> Panels<T> {
    /// Rows no longer than this are read as fast where they lie.
    const SHORT_ROW: usize = 512 / size_of::<T>();

    fn repay(left_rows: usize, x: Strided<T>) -> bool {
        x.shape().0 > 0
            && x.shape().1 > Self::SHORT_ROW
            && (left_rows >= 64 || (left_rows > 1 && x.as_slice().is_none()))
    }

    fn new(cx: &Context, x: Strided<T>) -> Result<Self> {
        let (rows, cols) = x.shape();
        // With few rows, a wider strip stays in the first cache too, and takes fewer calls.
        let least = if rows <= DEPTH / 4 { Self::SHORT_ROW / 2 } else { 1 };
        let width = least.next_multiple_of(panel_cols::<T>());
        let mut cells = Buffer::for_overwrite(rows * cols)?;
        parallel::for_each(cx, rows * cols, cells.chunks_mut(rows * width).enumerate(), |(index, panel)| {
            (primitives().copy)(panel, x.col_range(index * width..index * width + panel.len() / rows));
        });
        Ok(Self { cells, rows, cols, width })
    }

    /// `out = a %*% self`.
    pub fn multiply(&self, out: &mut [T], a: Strided<T>, mut ahead: Ahead) {
        let width = self.width;
        let share = ahead.bytes.div_ceil(self.rows.div_ceil(DEPTH) * self.cols.div_ceil(width));
        for start in (0..self.rows).step_by(DEPTH) {
            let inner = start..self.rows.min(start + DEPTH);
            for (index, panel) in self.cells.chunks(self.rows * width).enumerate() {
                let b = Strided::row_major(panel, self.rows, panel.len() / self.rows).row_range(inner.clone());
                (primitives().product)(
                    &mut out[index * width..],
                    self.cols,
                    a.col_range(inner.clone()),
                    b,
                    start > 0,
                    ahead.take(share),
                );
            }
        }
    }
}
