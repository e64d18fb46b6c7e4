//! A dense matrix stored column after column, which is how the decompositions work on it.

use crate::matrix::Buffer;
use crate::{Context, Dense, Matrix, Result, ops};

pub struct Columns {
    pub height: usize,
    pub width: usize,
    pub cells: Buffer,
}

impl Columns {
    pub fn zeros(height: usize, width: usize) -> Result<Self> {
        Ok(Self { height, width, cells: Buffer::zeros(height.saturating_mul(width))? })
    }

    pub fn identity(height: usize, width: usize) -> Result<Self> {
        let mut out = Self::zeros(height, width)?;
        (0..height.min(width)).for_each(|at| out.column_mut(at)[at] = 1.0);
        Ok(out)
    }

    pub fn of(cx: &Context, x: &Matrix) -> Result<Self> {
        Self::of_transpose(ops::transpose(cx, x)?)
    }

    pub fn of_transpose(x: Matrix) -> Result<Self> {
        Ok(Self { height: x.cols(), width: x.rows(), cells: x.into_dense()?.into_buffer() })
    }

    pub fn into_matrix(self, cx: &Context) -> Result<Matrix> {
        ops::transpose(cx, &self.into_transpose())
    }

    pub fn into_transpose(self) -> Matrix {
        Dense::new(self.width, self.height, self.cells).into()
    }

    #[inline]
    pub fn column(&self, col: usize) -> &[f64] {
        &self.cells[col * self.height..][..self.height]
    }

    #[inline]
    pub fn column_mut(&mut self, col: usize) -> &mut [f64] {
        &mut self.cells[col * self.height..][..self.height]
    }

    /// The columns from this one on.
    pub fn columns_from(&mut self, col: usize) -> impl Iterator<Item = &mut [f64]> {
        self.cells[col * self.height..].chunks_mut(self.height.max(1))
    }

    pub fn diagonal(&self) -> impl Iterator<Item = f64> {
        (0..self.height.min(self.width)).map(|at| self.column(at)[at])
    }

    /// The columns at these positions, in this order.
    pub fn select(&self, order: &[usize]) -> Result<Self> {
        let mut out = Self::zeros(self.height, order.len())?;
        out.columns_from(0).zip(order).for_each(|(out, &col)| out.copy_from_slice(self.column(col)));
        Ok(out)
    }

    /// Turns two different columns: `a` to `cos a + sin b`, and `b` to `cos b - sin a`.
    pub fn rotate(&mut self, a: usize, b: usize, cos: f64, sin: f64) {
        let ranges = [a, b].map(|col| col * self.height..(col + 1) * self.height);
        let [a, b] = self.cells.get_disjoint_mut(ranges).expect("the columns differ");
        a.iter_mut().zip(b).for_each(|(a, b)| (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a));
    }
}
