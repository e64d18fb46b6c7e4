//! The matrix type of functions that Rust calls.

use super::Float;
use crate::builtins::index;
use crate::fused::{Leaf, Operand, Operands, Output};
use crate::matrix::{DenseView, View};
use crate::{Context, Dense, Error, Matrix, Result, Value, bail};

/// A matrix that may still be the caller's array. Fused passes read it in place; a builtin gets a copy.
#[derive(Clone, Debug)]
pub struct CowMatrix<'a, T: Float> {
    cells: Cells<'a, T>,
    /// It is a one-dimensional input, or follows cell by cell from one, and nobody has said which way it lies.
    pub(crate) unoriented: bool,
}

#[derive(Debug)]
enum Cells<'a, T: Float> {
    /// A 1 x 1 matrix.
    Number(f64),
    View(View<'a, T>),
    Shared(&'a Matrix<T>),
    Owned(Matrix<T>),
    /// A result of at most [`SMALL_CELLS`], for which the allocation that sharing needs would be a real cost.
    Small(Dense<T>),
    /// A builtin's result. It stays in `f64` until a pass reads it, so that updates in a loop convert nothing.
    Wide(Matrix),
}

const SMALL_CELLS: usize = 4096;

impl<T: Float> Clone for Cells<'_, T> {
    fn clone(&self) -> Self {
        match self {
            Self::Number(x) => Self::Number(*x),
            Self::View(x) => Self::View(*x),
            Self::Shared(x) => Self::Shared(x),
            Self::Owned(x) => Self::Owned(x.clone()),
            Self::Small(x) => Self::Small(Dense::from_vec(x.rows(), x.cols(), x.values().to_vec())),
            Self::Wide(x) => Self::Wide(x.clone()),
        }
    }
}

impl<'a, T: Float> CowMatrix<'a, T> {
    #[inline]
    const fn new(cells: Cells<'a, T>) -> Self {
        Self { cells, unoriented: false }
    }

    #[inline]
    pub const fn number(x: f64) -> Self {
        Self::new(Cells::Number(x))
    }

    #[inline]
    pub fn view(x: View<'a, T>) -> Self {
        Self::new(Cells::View(x))
    }

    #[inline]
    pub fn shared(x: &'a Matrix<T>) -> Self {
        Self::new(Cells::Shared(x))
    }

    #[inline]
    pub fn owned(x: Matrix<T>) -> Self {
        Self::new(Cells::Owned(x))
    }

    /// A result, which leaves a scalar behind.
    #[inline(always)]
    pub(crate) fn taken_from(output: &mut Output<T>, unoriented: bool) -> Self {
        let cells = match std::mem::take(output) {
            Output::Scalar(x) => Cells::Number(x),
            Output::Dense(x) if x.rows() * x.cols() <= SMALL_CELLS => Cells::Small(x),
            matrix => Cells::Owned(matrix.into_matrix()),
        };
        Self { cells, unoriented }
    }

    fn peek_own(&self) -> Option<Leaf<'_, T>> {
        match &self.cells {
            Cells::Number(x) => Some(Leaf::Scalar(*x)),
            Cells::Shared(x) if !x.is_sparse() => Some(Leaf::from(*x)),
            Cells::Owned(x) if !x.is_sparse() => Some(x.into()),
            Cells::Small(x) => Some(x.into()),
            _ => None,
        }
    }

    /// The same cells, borrowed.
    #[inline]
    pub fn lend(&self) -> CowMatrix<'_, T> {
        let cells = match &self.cells {
            Cells::Owned(x) => Cells::Shared(x),
            Cells::Small(x) => Cells::View(View::Dense(x.view())),
            other => other.clone(),
        };
        CowMatrix { cells, unoriented: self.unoriented }
    }

    #[inline(always)]
    pub fn shape(&self) -> (usize, usize) {
        match &self.cells {
            Cells::Number(_) => (1, 1),
            Cells::View(x) => x.shape(),
            Cells::Shared(x) => x.shape(),
            Cells::Owned(x) => x.shape(),
            Cells::Small(x) => (x.rows(), x.cols()),
            Cells::Wide(x) => x.shape(),
        }
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.shape().0
    }

    #[inline]
    pub fn cols(&self) -> usize {
        self.shape().1
    }

    /// The cell at a 1-based position.
    #[inline]
    pub fn get_cell(&self, row: i64, col: i64) -> Result<f64> {
        let (row, col) = index::cell(self.shape(), row, col)?;
        Ok(match &self.cells {
            Cells::Number(x) => *x,
            Cells::View(View::Dense(x)) => x.0[[row, col]].to_f64(),
            Cells::View(View::Sparse(x)) => x.get(row, col).to_f64(),
            Cells::Shared(x) => x.get(row, col).to_f64(),
            Cells::Owned(x) => x.get(row, col).to_f64(),
            Cells::Small(x) => x.row(row)[col].to_f64(),
            Cells::Wide(x) => x.get(row, col),
        })
    }

    /// The matrix that builtins take, for an update in place.
    #[inline]
    pub fn wide_mut(&mut self) -> Result<&mut Matrix> {
        if !matches!(self.cells, Cells::Wide(_)) {
            *self = std::mem::take(self).into_wide()?.into();
        }
        let Cells::Wide(x) = &mut self.cells else { unreachable!("it was just widened") };
        Ok(x)
    }

    /// The matrix that builtins take.
    pub fn to_wide(&self) -> Result<Matrix> {
        self.lend().into_wide()
    }

    pub fn into_wide(self) -> Result<Matrix> {
        match self.cells {
            Cells::Number(x) => Ok(Matrix::cell(x)),
            Cells::Wide(x) => Ok(x),
            _ => T::widen(self.into_matrix()?),
        }
    }

    /// Copies the cells only if they are a view.
    pub fn into_matrix(self) -> Result<Matrix<T>> {
        match self.into_operand()? {
            Operand::Scalar(x) => Ok(Matrix::cell(T::from_f64(x))),
            Operand::Matrix(x) => Ok(x.clone()),
            Operand::Owned(x) => Ok(x),
            Operand::View(x) => Leaf::from(&x).to_matrix(Context::shared()),
        }
    }

    /// Copies the cells only if they are borrowed, shared or sparse.
    #[inline(always)]
    pub fn into_dense(self) -> Result<Dense<T>> {
        if let Cells::Small(x) = self.cells { Ok(x) } else { self.into_matrix()?.into_dense() }
    }

    #[inline]
    pub(crate) fn into_operand(self) -> Result<Operand<'a, T>> {
        Ok(match self.cells {
            Cells::Number(x) => Operand::Scalar(x),
            Cells::View(x) => Operand::View(x),
            Cells::Shared(x) => Operand::Matrix(x),
            Cells::Owned(x) => Operand::Owned(x),
            Cells::Small(x) => Operand::Owned(x.into()),
            Cells::Wide(x) => Operand::Owned(T::narrow(x)?),
        })
    }

    /// The value of a 1 x 1 matrix.
    #[inline(always)]
    pub fn into_number(self) -> Result<f64> {
        if let Cells::Number(x) = self.cells {
            std::mem::forget(self);
            return Ok(x);
        }
        self.into_cell()
    }

    fn into_cell(self) -> Result<f64> {
        match self.shape() {
            (1, 1) => self.get_cell(1, 1),
            (rows, cols) => bail!("expected a number, found a {rows} x {cols} matrix"),
        }
    }

    /// Checks the extents that an annotation promised the planner. Where it promises one row, a one-dimensional
    /// input is that row.
    #[inline(always)]
    pub fn annotated(mut self, name: &str, rows: Option<usize>, cols: Option<usize>) -> Result<Self> {
        if let (Cells::View(View::Dense(x)), true, Some(1)) = (&mut self.cells, self.unoriented, rows) {
            x.0 = x.0.reversed_axes();
        }
        let found = self.shape();
        if rows.is_some_and(|rows| rows != found.0) || cols.is_some_and(|cols| cols != found.1) {
            return Err(wrong_shape(name, found, [rows, cols]));
        }
        Ok(Self { unoriented: self.unoriented && cols.is_none() && rows != Some(1), ..self })
    }
}

#[cold]
fn wrong_shape(name: &str, (rows, cols): (usize, usize), wanted: [Option<usize>; 2]) -> Error {
    let [wanted_rows, wanted_cols] = wanted.map(|extent| extent.map_or("_".into(), |extent| extent.to_string()));
    Error::new(format!("`{name}` is {rows} x {cols}, but its annotation says {wanted_rows} x {wanted_cols}"))
}

impl<T: Float> Default for CowMatrix<'_, T> {
    #[inline]
    fn default() -> Self {
        Self::view(View::Dense(DenseView::row_major(0, 0, &[])))
    }
}

impl<T: Float> From<Matrix> for CowMatrix<'_, T> {
    #[inline]
    fn from(x: Matrix) -> Self {
        Self::new(Cells::Wide(x))
    }
}

impl<T: Float, const N: usize> Operands<T> for [CowMatrix<'_, T>; N] {
    #[inline(always)]
    fn count(&self) -> usize {
        N
    }

    #[inline(always)]
    fn peek(&self, index: usize) -> Option<Leaf<'_, T>> {
        match &self[index].cells {
            Cells::View(x) => Some(x.into()),
            _ => self[index].peek_own(),
        }
    }

    fn take_unshared(&mut self, index: usize) -> Option<Matrix<T>> {
        let cells = &mut self[index].cells;
        let is_unshared = matches!(cells, Cells::Owned(x) if !x.is_shared());
        if is_unshared && let Cells::Owned(x) = std::mem::replace(cells, Cells::Number(0.0)) { Some(x) } else { None }
    }
}

/// A matrix or a number.
impl<T: Float> TryFrom<&Value> for CowMatrix<'_, T> {
    type Error = Error;

    fn try_from(x: &Value) -> Result<Self> {
        match crate::dynamic::operand(x)? {
            Operand::Scalar(x) => Ok(Self::number(x)),
            _ => Ok(x.matrix()?.clone().into()),
        }
    }
}
