//! Borrowed matrices, which a fused pass reads in place.

use ndarray::{ArrayBase, ArrayView2, Ix2, ViewRepr};

use super::{Dense, Element};
use crate::{Result, bail};

#[derive(Clone, Copy, Debug)]
pub enum View<'a, T> {
    Dense(DenseView<'a, T>),
    Sparse(CsrView<'a, T>),
}

/// Dense cells with any strides: an `ArrayView2`, spelt so that its lifetime can shrink.
#[derive(Clone, Copy, Debug)]
pub struct DenseView<'a, T>(pub ArrayBase<ViewRepr<&'a T>, Ix2, T>);

/// Rows in the form of a [`Pattern`](super::Pattern), except that `offsets` may start above 0 and values may be zero.
#[derive(Clone, Copy, Debug)]
pub struct CsrView<'a, T> {
    pub(crate) cols: usize,
    pub(crate) offsets: &'a [usize],
    pub(crate) columns: &'a [u32],
    pub(crate) values: &'a [T],
}

impl<T: Element> View<'_, T> {
    #[inline]
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Dense(x) => x.0.dim(),
            Self::Sparse(x) => (x.rows(), x.cols),
        }
    }
}

impl<'a, T: Element> DenseView<'a, T> {
    /// # Panics
    /// If there are fewer than `rows * cols` values.
    pub fn row_major(rows: usize, cols: usize, values: &'a [T]) -> Self {
        Self(ArrayView2::from_shape((rows, cols), values).expect("the values fill the shape"))
    }
}

impl<'a, T: Element> CsrView<'a, T> {
    /// Checks the parts, in time linear in their length.
    pub fn new(cols: usize, offsets: &'a [usize], columns: &'a [u32], values: &'a [T]) -> Result<Self> {
        if columns.len() != values.len() || !offsets.is_sorted() || offsets.last().is_none_or(|&end| end > values.len())
        {
            bail!("CSR offsets must rise to at most the number of values, and each value needs one column");
        }
        let view = Self { cols, offsets, columns, values };
        for row in 0..view.rows() {
            let columns = view.row(row).0;
            if !columns.is_sorted_by(|a, b| a < b) || columns.last().is_some_and(|&last| last as usize >= cols) {
                bail!("the CSR columns of row {row} must rise strictly and stay below {cols}");
            }
        }
        Ok(view)
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn cols(&self) -> usize {
        self.cols
    }

    pub fn nonzeros(&self) -> usize {
        self.offsets[self.rows()] - self.offsets[0]
    }

    /// The columns and values of one row.
    #[inline]
    pub fn row(&self, row: usize) -> (&'a [u32], &'a [T]) {
        let stored = self.offsets[row]..self.offsets[row + 1];
        (&self.columns[stored.clone()], &self.values[stored])
    }

    pub fn get(&self, row: usize, col: usize) -> T {
        let (columns, values) = self.row(row);
        columns.binary_search(&(col as u32)).map_or(T::ZERO, |at| values[at])
    }

    pub fn to_dense(&self) -> Result<Dense<T>> {
        let mut dense = Dense::zeros(self.rows(), self.cols)?;
        for row in 0..self.rows() {
            let ((columns, values), out) = (self.row(row), dense.row_mut(row));
            columns.iter().zip(values).for_each(|(&col, &value)| out[col as usize] = value);
        }
        Ok(dense)
    }
}
