//! A matrix that stores only its non-zeros, in compressed sparse rows.

use std::sync::Arc;

use super::{Buffer, CsrView, Dense, Element, memory};
use crate::{Result, bail};

/// Where the non-zeros are. Matrices with the same non-zeros share one, which lets a pass pair their cells for free.
///
/// `offsets` starts at 0, never falls and has one entry more than there are rows. Each row's `columns` rise
/// strictly and stay below `cols`.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    pub cols: usize,
    pub offsets: Vec<usize>,
    pub columns: Vec<u32>,
}

/// No stored value is zero.
#[derive(Debug)]
pub struct Csr<T: Element = f64> {
    pattern: Arc<Pattern>,
    values: Buffer<T>,
}

impl<T: Element> Csr<T> {
    /// # Panics
    /// Unless there is one value for each position of the pattern.
    pub fn new(pattern: impl Into<Arc<Pattern>>, values: Buffer<T>) -> Self {
        let pattern = pattern.into();
        assert!(pattern.offsets.last() == Some(&values.len()) && pattern.columns.len() == values.len());
        Self { pattern, values }
    }

    pub fn from_dense(x: &Dense<T>) -> Result<Self> {
        let mut builder = CsrBuilder::new(x.rows(), x.cols())?;
        for row in 0..x.rows() {
            x.row(row).iter().enumerate().for_each(|(col, &value)| builder.push(col, value));
            builder.end_row();
        }
        Ok(builder.finish())
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.pattern.offsets.len() - 1
    }

    #[inline]
    pub fn cols(&self) -> usize {
        self.pattern.cols
    }

    pub fn pattern(&self) -> &Arc<Pattern> {
        &self.pattern
    }

    #[inline]
    pub fn values(&self) -> &[T] {
        &self.values
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    pub fn into_parts(self) -> (Arc<Pattern>, Buffer<T>) {
        (self.pattern, self.values)
    }

    /// The columns and values of one row.
    #[inline]
    pub fn row(&self, row: usize) -> (&[u32], &[T]) {
        self.view().row(row)
    }

    #[inline]
    pub fn view(&self) -> CsrView<'_, T> {
        let Pattern { cols, offsets, columns } = &*self.pattern;
        CsrView { cols: *cols, offsets, columns, values: &self.values }
    }
}

/// Builds a [`Csr`] row by row, each from left to right.
pub struct CsrBuilder<T: Element = f64> {
    rows: usize,
    pattern: Pattern,
    values: Vec<T>,
}

impl<T: Element> CsrBuilder<T> {
    pub fn new(rows: usize, cols: usize) -> Result<Self> {
        if cols > u32::MAX as usize {
            bail!("a sparse matrix has at most {} columns, not {cols}", u32::MAX);
        }
        memory::check(rows, size_of::<usize>())?;
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Ok(Self { rows, pattern: Pattern { cols, offsets, columns: Vec::new() }, values: Vec::new() })
    }

    /// Makes room for `nonzeros` more, or fails if they would not fit in memory.
    pub fn reserve(&mut self, nonzeros: usize) -> Result<()> {
        memory::check(self.values.len().saturating_add(nonzeros), size_of::<T>() + size_of::<u32>())?;
        self.pattern.columns.reserve(nonzeros);
        self.values.reserve(nonzeros);
        Ok(())
    }

    /// Adds a cell to the current row, unless it is zero.
    #[inline]
    pub fn push(&mut self, col: usize, value: T) {
        if value != T::ZERO {
            self.pattern.columns.push(col as u32);
            self.values.push(value);
        }
    }

    #[inline]
    pub fn end_row(&mut self) {
        self.pattern.offsets.push(self.values.len());
    }

    /// Rows that were not reached are empty.
    pub fn finish(mut self) -> Csr<T> {
        self.pattern.offsets.resize(self.rows + 1, self.values.len());
        Csr::new(self.pattern, self.values.into())
    }
}
