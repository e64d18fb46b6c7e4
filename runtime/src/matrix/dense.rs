//! A matrix that stores every cell, row after row.

use super::{Buffer, DenseView, Element};
use crate::Result;

#[derive(Debug)]
pub struct Dense<T: Element = f64> {
    rows: usize,
    cols: usize,
    values: Buffer<T>,
}

impl<T: Element> Dense<T> {
    /// # Panics
    /// Unless there are `rows * cols` values.
    #[inline]
    pub fn new(rows: usize, cols: usize, values: Buffer<T>) -> Self {
        assert_eq!(rows.checked_mul(cols), Some(values.len()));
        Self { rows, cols, values }
    }

    /// # Panics
    /// Unless there are `rows * cols` values.
    pub fn from_vec(rows: usize, cols: usize, values: Vec<T>) -> Self {
        Self::new(rows, cols, values.into())
    }

    /// From a [room](Buffer::room) of length `start`, to which its cells have been added.
    #[inline(always)]
    pub(crate) fn in_room(rows: usize, cols: usize, cells: Vec<T>, start: usize) -> Self {
        Self { rows, cols, values: Buffer::from_room(cells, start) }
    }

    pub fn zeros(rows: usize, cols: usize) -> Result<Self> {
        Ok(Self::new(rows, cols, Buffer::zeros(rows.saturating_mul(cols))?))
    }

    /// A matrix of unspecified values, for a caller that writes every one.
    #[inline]
    pub fn for_overwrite(rows: usize, cols: usize) -> Result<Self> {
        Ok(Self::new(rows, cols, Buffer::for_overwrite(rows.saturating_mul(cols))?))
    }

    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self::new(self.rows, self.cols, Buffer::copy_of(&self.values)?))
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline]
    pub fn cols(&self) -> usize {
        self.cols
    }

    #[inline]
    pub fn values(&self) -> &[T] {
        &self.values
    }

    #[inline]
    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[T] {
        &self.values[row * self.cols..][..self.cols]
    }

    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.values[row * self.cols..][..self.cols]
    }

    pub(super) fn buffer(&self) -> &Buffer<T> {
        &self.values
    }

    #[inline]
    pub fn into_buffer(self) -> Buffer<T> {
        self.values
    }

    pub fn nonzeros(&self) -> usize {
        self.values.iter().filter(|&&x| x != T::ZERO).count()
    }

    pub fn view(&self) -> DenseView<'_, T> {
        DenseView::row_major(self.rows, self.cols, &self.values)
    }
}
