//! What a caller can pass as a matrix.

use std::sync::Arc;

use ndarray::{ArrayBase, ArrayRef, ArrayView1, Axis, Data, Ix0, Ix1, Ix2, IxDyn};

use super::{CowMatrix, Float};
use crate::matrix::{CsrView, DenseView, View};
use crate::{Error, Matrix, Result};

/// A value that DML can read as a matrix of `T`, with no copy.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a DML matrix of `{T}`",
    note = "pass an ndarray array or view, a slice, a `Matrix`, a `CsrView` or a number",
    note = "the arrays of one call must all hold `f64`, or all `f32`"
)]
pub trait Input<T: Float> {
    fn bind(&self) -> Result<CowMatrix<'_, T>>;
}

/// Says that a one-dimensional input is a column, so that it may be broadcast over several columns.
#[derive(Clone, Copy, Debug)]
pub struct Column<A>(pub A);

/// Says that a one-dimensional input is a row.
#[derive(Clone, Copy, Debug)]
pub struct Row<A>(pub A);

impl<T: Float, A: Input<T>> Input<T> for Column<A> {
    fn bind(&self) -> Result<CowMatrix<'_, T>> {
        self.0.bind()?.annotated("Column", None, Some(1))
    }
}

impl<T: Float, A: Input<T>> Input<T> for Row<A> {
    fn bind(&self) -> Result<CowMatrix<'_, T>> {
        self.0.bind()?.annotated("Row", Some(1), None)
    }
}

#[inline(always)]
fn vector<T: Float>(x: ArrayView1<T>) -> CowMatrix<T> {
    let mut column = CowMatrix::view(View::Dense(DenseView(x.insert_axis(Axis(1)))));
    column.unoriented = x.len() != 1;
    column
}

/// One `impl` for each row: its extra parameters, its type, and how `x: &Self` binds.
macro_rules! inputs {
    ($([$($generics:tt)*] $ty:ty: |$x:ident| $bind:expr,)*) => {$(
        impl<T: Float, $($generics)*> Input<T> for $ty {
            #[inline(always)]
            fn bind(&self) -> Result<CowMatrix<'_, T>> {
                let $x = self;
                $bind
            }
        }
    )*};
}

inputs! {
    [A: Input<T> + ?Sized] &A: |x| A::bind(x),
    [A: Input<T> + ?Sized] &mut A: |x| A::bind(x),
    [A: Input<T> + ?Sized] Box<A>: |x| A::bind(x),
    [A: Input<T> + ?Sized] Arc<A>: |x| A::bind(x),
    [] ArrayRef<T, Ix0>: |x| Ok(CowMatrix::number(x[()].to_f64())),
    [] ArrayRef<T, Ix1>: |x| Ok(vector(x.view())),
    [] ArrayRef<T, Ix2>: |x| Ok(CowMatrix::view(View::Dense(DenseView(x.view())))),
    [] ArrayRef<T, IxDyn>: |x| match (x.view().into_dimensionality(), x.view().into_dimensionality()) {
        (Ok(x), _) => Ok(vector(x)),
        (_, Ok(x)) => Ok(CowMatrix::view(View::Dense(DenseView(x)))),
        _ => Err(Error::new(format!("a DML matrix has one or two dimensions, not {}", x.ndim()))),
    },
    [S: Data<Elem = T>] ArrayBase<S, Ix0, T>: |x| ArrayRef::<T, Ix0>::bind(x),
    [S: Data<Elem = T>] ArrayBase<S, Ix1, T>: |x| ArrayRef::<T, Ix1>::bind(x),
    [S: Data<Elem = T>] ArrayBase<S, Ix2, T>: |x| ArrayRef::<T, Ix2>::bind(x),
    [S: Data<Elem = T>] ArrayBase<S, IxDyn, T>: |x| ArrayRef::<T, IxDyn>::bind(x),
    [] [T]: |x| Ok(vector(x.into())),
    [] Vec<T>: |x| x.as_slice().bind(),
    [const N: usize] [T; N]: |x| x.as_slice().bind(),
    [] Matrix<T>: |x| Ok(CowMatrix::shared(x)),
    [] CsrView<'_, T>: |x| Ok(CowMatrix::view(View::Sparse(*x))),
    [] f64: |x| Ok(CowMatrix::number(*x)),
    [] f32: |x| Ok(CowMatrix::number((*x).into())),
    [] bool: |x| Ok(CowMatrix::number((*x).into())),
    [] i32: |x| Ok(CowMatrix::number((*x).into())),
    [] u32: |x| Ok(CowMatrix::number((*x).into())),
    [] i64: |x| Ok(CowMatrix::number(*x as f64)),
    [] u64: |x| Ok(CowMatrix::number(*x as f64)),
    [] isize: |x| Ok(CowMatrix::number(*x as f64)),
    [] usize: |x| Ok(CowMatrix::number(*x as f64)),
}

impl<T: Float> Matrix<T> {
    /// A copy of any input, for many calls: a `Matrix` remembers the range of its cells once a pass has checked it.
    pub fn copy_of(x: impl Input<T>) -> Result<Self> {
        x.bind()?.into_matrix()
    }
}

/// Takes over the array's cells, unless they are not in row-major order.
impl<T: Float> TryFrom<ndarray::Array2<T>> for Matrix<T> {
    type Error = Error;

    fn try_from(x: ndarray::Array2<T>) -> Result<Self> {
        if !x.is_standard_layout() {
            return Self::copy_of(x);
        }
        let (rows, cols) = x.dim();
        let (mut cells, start) = x.into_raw_vec_and_offset();
        cells.drain(..start.unwrap_or(0));
        cells.truncate(rows * cols);
        Ok(crate::Dense::from_vec(rows, cols, cells).into())
    }
}
