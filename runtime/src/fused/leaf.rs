//! A whole value, as a pass reads it.
#![allow(unsafe_code)]

use std::ops::Range as Span;

use fusedml_kernel::Range;
use fusedml_kernel::bind::Form;
use fusedml_kernel::tile::{Strided, primitives};

use super::{Operand, Output, sparse};
use crate::matrix::{CsrView, Row, View};
use crate::{Context, Dense, Element, Matrix, Result, Storage, parallel};

/// The cells that one task copies or scans.
const CHUNK_CELLS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub enum Leaf<'a, T> {
    Scalar(f64),
    Dense(Strided<'a, T>),
    Sparse(CsrView<'a, T>),
}

impl<'a, T: Element> Leaf<'a, T> {
    /// A scalar, or the first cell of a matrix that has one.
    #[inline]
    pub fn first(&self) -> f64 {
        match self {
            Self::Scalar(x) => *x,
            Self::Dense(x) => x.get(0, 0).to_f64(),
            Self::Sparse(x) => x.get(0, 0).to_f64(),
        }
    }

    #[inline]
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Scalar(_) => (1, 1),
            Self::Dense(x) => x.shape(),
            Self::Sparse(x) => (x.rows(), x.cols()),
        }
    }

    #[inline]
    pub(super) fn form(&self) -> Form {
        match self {
            Self::Scalar(_) => Form::Scalar,
            Self::Dense(x) if x.as_slice().is_some() => Form::Packed,
            Self::Dense(x) if x.as_rows().is_some() => Form::Rows,
            Self::Dense(_) => Form::Strided,
            Self::Sparse(_) => Form::Sparse(None),
        }
    }

    #[inline]
    pub fn rows(self, rows: Span<usize>) -> Self {
        match self {
            Self::Scalar(_) => self,
            Self::Dense(x) => Self::Dense(x.row_range(rows)),
            Self::Sparse(x) => Self::Sparse(CsrView { offsets: &x.offsets[rows.start..=rows.end], ..x }),
        }
    }

    /// The stored cells, if they lie together in row-major order.
    #[inline]
    pub fn cells(&self) -> Option<&'a [T]> {
        match self {
            Self::Scalar(_) => None,
            Self::Dense(x) => x.as_slice(),
            Self::Sparse(x) => Some(&x.values[x.offsets[0]..x.offsets[x.rows()]]),
        }
    }

    pub(super) fn range(&self, cx: &Context) -> Range {
        let ((rows, cols), scan) = (self.shape(), primitives().range);
        let stored = match (self, self.cells()) {
            (_, Some(cells)) if cells.len() <= CHUNK_CELLS => scan(cells),
            (_, Some(cells)) => parallel::map(cx, cells.len(), cells.chunks(CHUNK_CELLS), scan)
                .into_iter()
                .fold(Range::EMPTY, Range::union),
            (Self::Dense(x), None) if x.transposed().as_slice().is_some() => Self::Dense(x.transposed()).range(cx),
            (Self::Dense(x), None) => {
                let cells = (0..rows).flat_map(|row| (0..cols).map(move |col| x.get(row, col)));
                cells.fold(Range::EMPTY, |range, x| range.union(Range::exactly(x.to_f64())))
            }
            _ => Range::exactly(T::from_f64(self.first()).to_f64()),
        };
        match self {
            Self::Sparse(x) if x.nonzeros() < rows * cols => stored.union(Range::ZERO),
            _ => stored,
        }
    }

    /// Writes every cell, in row-major order.
    pub(super) fn copy_to(self, out: &mut [T]) {
        match self {
            Self::Scalar(x) => out.fill(T::from_f64(x)),
            Self::Dense(x) => (primitives().copy)(out, x),
            Self::Sparse(x) => {
                out.chunks_mut(x.cols).enumerate().for_each(|(row, out)| Row::sparse(x.row(row)).copy_to(out));
            }
        }
    }

    /// A copy in the same format.
    pub(crate) fn to_matrix(self, cx: &Context) -> Result<Matrix<T>> {
        match self {
            Self::Sparse(x) => Ok(sparse::join(&[(x, 0..x.cols)])?.into()),
            dense => Ok(dense.to_dense(cx)?.into()),
        }
    }

    pub(crate) fn to_dense(self, cx: &Context) -> Result<Dense<T>> {
        let x = match self {
            Self::Scalar(x) => return Ok(Dense::from_vec(1, 1, vec![T::from_f64(x)])),
            Self::Sparse(x) => return x.to_dense(),
            Self::Dense(x) => x,
        };
        let (rows, cols) = x.shape();
        let mut copy = Dense::for_overwrite(rows, cols)?;
        // Whole cache lines of a transposed source go to one task.
        let band = (CHUNK_CELLS / cols.max(1) + 1).next_multiple_of(32);
        parallel::for_each(
            cx,
            rows * cols,
            copy.values_mut().chunks_mut(band * cols.max(1)).enumerate(),
            |(index, out)| {
                (primitives().copy)(out, x.row_range(index * band..index * band + out.len() / cols));
            },
        );
        Ok(copy)
    }
}

impl<'a, T: Element> From<&'a Dense<T>> for Leaf<'a, T> {
    #[inline(always)]
    fn from(x: &'a Dense<T>) -> Self {
        Self::Dense(Strided::row_major(x.values(), x.rows(), x.cols()))
    }
}

impl<'a, T: Element> From<&'a Matrix<T>> for Leaf<'a, T> {
    #[inline(always)]
    fn from(x: &'a Matrix<T>) -> Self {
        match x.storage() {
            Storage::Dense(x) => x.into(),
            Storage::Sparse(x) => Self::Sparse(x.view()),
        }
    }
}

impl<'a, T: Element> From<&'a Operand<'_, T>> for Leaf<'a, T> {
    #[inline]
    fn from(x: &'a Operand<T>) -> Self {
        match x {
            Operand::Scalar(x) => Self::Scalar(*x),
            Operand::Matrix(x) => Self::from(*x),
            Operand::Owned(x) => x.into(),
            Operand::View(x) => x.into(),
        }
    }
}

impl<'a, T: Element> From<&View<'a, T>> for Leaf<'a, T> {
    #[inline(always)]
    fn from(x: &View<'a, T>) -> Self {
        match x {
            View::Sparse(x) => Self::Sparse(*x),
            View::Dense(x) => {
                let strides = [x.0.strides()[0], x.0.strides()[1]];
                // SAFETY: an ndarray view borrows exactly these cells.
                Self::Dense(unsafe { Strided::from_raw_parts(x.0.as_ptr(), x.0.dim(), strides) })
            }
        }
    }
}

impl<'a, T: Element> From<&'a Output<T>> for Leaf<'a, T> {
    #[inline]
    fn from(x: &'a Output<T>) -> Self {
        match x {
            Output::Scalar(x) => Self::Scalar(*x),
            Output::Dense(x) => x.into(),
            Output::Matrix(x) => x.into(),
            Output::Lent(x) => Self::Dense(Strided::row_major(x.cells(), x.shape.0, x.shape.1)),
        }
    }
}
