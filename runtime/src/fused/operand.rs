//! What goes into a fused operator, and what comes out.

use super::Leaf;
use crate::matrix::View;
use crate::{Dense, Element, Matrix, Result, Storage};

pub enum Operand<'a, T: Element = f64> {
    Scalar(f64),
    Matrix(&'a Matrix<T>),
    /// A matrix at its last use: a result may be written over it.
    Owned(Matrix<T>),
    View(View<'a, T>),
}

impl<T: Element> Operand<'_, T> {
    #[inline]
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Scalar(_) => (1, 1),
            Self::Matrix(x) => x.shape(),
            Self::Owned(x) => x.shape(),
            Self::View(x) => x.shape(),
        }
    }

    /// A scalar, or the first cell of a matrix that has one.
    #[inline]
    pub(crate) fn first(&self) -> f64 {
        Leaf::from(self).first()
    }

    #[inline]
    pub(crate) fn matrix(&self) -> Option<&Matrix<T>> {
        match self {
            Self::Matrix(x) => Some(x),
            Self::Owned(x) => Some(x),
            _ => None,
        }
    }

    /// Takes the matrix out, if it is dense and nobody else can see it.
    #[inline]
    pub(super) fn take_unshared(&mut self) -> Option<Matrix<T>> {
        if !matches!(self, Self::Owned(x) if !x.is_shared() && !x.is_sparse()) {
            return None;
        }
        let Self::Owned(x) = std::mem::replace(self, Self::Scalar(0.0)) else { return None };
        Some(x)
    }
}

/// A call's operands, where their owner keeps them. For small ones, a list of [`Operand`]s costs more than the work.
pub trait Operands<T: Element> {
    fn count(&self) -> usize;
    /// None if it is neither a number nor a dense matrix of `T`.
    fn peek(&self, index: usize) -> Option<Leaf<'_, T>>;
    /// Takes a dense matrix out, if this is its last use and nobody else can see it.
    fn take_unshared(&mut self, index: usize) -> Option<Matrix<T>>;
}

impl<T: Element> Operands<T> for &mut [Operand<'_, T>] {
    #[inline]
    fn count(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn peek(&self, index: usize) -> Option<Leaf<'_, T>> {
        self[index].matrix().is_none_or(|x| !x.is_sparse()).then(|| Leaf::from(&self[index]))
    }

    fn take_unshared(&mut self, index: usize) -> Option<Matrix<T>> {
        self[index].take_unshared()
    }
}

#[derive(Debug)]
pub enum Output<T: Element = f64> {
    Scalar(f64),
    /// A new matrix, which a caller that wants only its cells need not share.
    Dense(Dense<T>),
    Matrix(Matrix<T>),
    /// Never returned: it exists only within [`Operator::run_into`](super::Operator).
    Lent(super::lent::Lent<T>),
}

impl<T: Element> Default for Output<T> {
    fn default() -> Self {
        Self::Scalar(0.0)
    }
}

impl<T: Element> Output<T> {
    /// A scalar, or the first cell of a matrix that has one.
    #[inline(always)]
    pub fn into_scalar(self) -> f64 {
        match self {
            Self::Scalar(x) => x,
            Self::Dense(x) => x.values()[0].to_f64(),
            Self::Lent(x) => x.cells()[0].to_f64(),
            Self::Matrix(x) => x.get(0, 0).to_f64(),
        }
    }

    #[inline]
    pub fn into_matrix(self) -> Matrix<T> {
        match self {
            Self::Scalar(x) => Matrix::cell(T::from_f64(x)),
            Self::Dense(x) => x.into(),
            Self::Lent(_) => unreachable!("lent cells are the last result, and are not shared"),
            Self::Matrix(x) => x,
        }
    }

    /// [`Self::into_scalar`], leaving a scalar behind.
    #[inline(always)]
    pub fn take_scalar(&mut self) -> f64 {
        if let Self::Scalar(x) = *self { x } else { std::mem::take(self).into_scalar() }
    }

    /// [`Self::into_matrix`], likewise.
    #[inline(always)]
    pub fn take_matrix(&mut self) -> Matrix<T> {
        if matches!(self, Self::Matrix(_))
            && let Self::Matrix(x) = std::mem::take(self)
        {
            x
        } else {
            std::mem::take(self).into_matrix()
        }
    }

    /// The stored cells, for writing.
    #[inline]
    pub(super) fn cells_mut(&mut self) -> Result<&mut [T]> {
        Ok(match self {
            Self::Scalar(_) => &mut [],
            Self::Dense(x) => x.values_mut(),
            Self::Lent(x) => x.cells_mut(),
            Self::Matrix(x) => match x.storage_mut()? {
                Storage::Dense(x) => x.values_mut(),
                Storage::Sparse(x) => x.values_mut(),
            },
        })
    }
}
