//! What a caller can ask a result to be.

use ndarray::{Array1, Array2, ArrayBase, ArrayRef, ArrayViewMut2, Axis, DataMut, Ix1, Ix2, Slice};

use super::{CowMatrix, Float};
use crate::matrix::Buffer;
use crate::{Matrix, Result, bail};

/// A type that a DML matrix or number can become. Arrays take over the result's cells, with no copy.
#[diagnostic::on_unimplemented(
    message = "a DML result of `{T}` cannot become `{Self}`",
    note = "ask for `Array2`, `Array1`, `Vec` or `Matrix` with the element type of the inputs, or for a number"
)]
pub trait FromDml<T: Float>: Sized {
    fn from_dml(x: CowMatrix<T>) -> Result<Self>;
}

impl<T: Float> FromDml<T> for Matrix<T> {
    fn from_dml(x: CowMatrix<T>) -> Result<Self> {
        x.into_matrix()
    }
}

impl<T: Float> FromDml<T> for Array2<T> {
    #[inline(always)]
    fn from_dml(x: CowMatrix<T>) -> Result<Self> {
        let x = x.into_dense()?;
        let shape = (x.rows(), x.cols());
        let array = match x.into_buffer().into_parts() {
            (cells, 0) => Array2::from_shape_vec(shape, cells),
            parts => array(parts).into_shape_with_order(shape),
        };
        array.or_else(|_| bail!("ndarray cannot hold a {} x {} matrix", shape.0, shape.1))
    }
}

impl<T: Float> FromDml<T> for Array1<T> {
    #[inline(always)]
    fn from_dml(x: CowMatrix<T>) -> Result<Self> {
        Ok(array(vector(x)?.into_parts()))
    }
}

impl<T: Float> FromDml<T> for Vec<T> {
    fn from_dml(x: CowMatrix<T>) -> Result<Self> {
        vector(x).map(Buffer::into_vec)
    }
}

#[inline(always)]
fn vector<T: Float>(x: CowMatrix<T>) -> Result<Buffer<T>> {
    match x.shape() {
        (1, _) | (_, 1) => Ok(x.into_dense()?.into_buffer()),
        (rows, cols) => bail!("the result is a {rows} x {cols} matrix, but one row or one column is wanted"),
    }
}

#[inline(always)]
fn array<T: Float>((cells, start): (Vec<T>, usize)) -> Array1<T> {
    let mut array = Array1::from_vec(cells);
    if start > 0 {
        array.slice_axis_inplace(Axis(0), Slice::from(start..));
    }
    array
}

macro_rules! numbers {
    ($($ty:ty: |$x:ident| $convert:expr,)*) => {$(
        impl<T: Float> FromDml<T> for $ty {
            #[inline]
            fn from_dml(x: CowMatrix<T>) -> Result<Self> {
                let $x = x.into_number()?;
                $convert
            }
        }
    )*};
}

numbers! {
    f64: |x| Ok(x),
    f32: |x| Ok(x as f32),
    bool: |x| Ok(x != 0.0),
    i32: |x| whole(x),
    i64: |x| whole(x),
    usize: |x| whole(x),
}

fn whole<N: TryFrom<i128>>(x: f64) -> Result<N> {
    match N::try_from(x as i128) {
        Ok(whole) if x.fract() == 0.0 => Ok(whole),
        _ => bail!("{x} is not a whole number that fits `{}`", std::any::type_name::<N>()),
    }
}

/// An array of the caller's that a result can be written into.
#[diagnostic::on_unimplemented(
    message = "a DML result of `{T}` cannot be written into `{Self}`",
    note = "pass a mutable ndarray array or view, or a mutable slice, with the element type of the inputs"
)]
pub trait Destination<T: Float> {
    /// Its cells; those of a one-dimensional array as a column.
    fn cells(&mut self) -> Target<'_, T>;
}

pub struct Target<'a, T> {
    pub(crate) cells: ArrayViewMut2<'a, T>,
    pub(crate) one_dimensional: bool,
}

impl<T: Float> Target<'_, T> {
    /// Copies a result in.
    pub fn assign(mut self, x: CowMatrix<T>) -> Result<()> {
        let (rows, cols) = x.shape();
        if self.one_dimensional && cols != 1 {
            self.cells = self.cells.reversed_axes();
        }
        if self.cells.dim() != (rows, cols) {
            let (to_rows, to_cols) = self.cells.dim();
            bail!("the result is {rows} x {cols}, but its destination is {to_rows} x {to_cols}");
        }
        self.cells.assign(&x.into_dense()?.view().0);
        Ok(())
    }
}

macro_rules! destinations {
    ($([$($generics:tt)*] $ty:ty: |$x:ident| $cells:expr,)*) => {$(
        impl<T: Float, $($generics)*> Destination<T> for $ty {
            #[inline]
            fn cells(&mut self) -> Target<'_, T> {
                let $x = self;
                $cells
            }
        }
    )*};
}

destinations! {
    [A: Destination<T> + ?Sized] &mut A: |x| A::cells(x),
    [] ArrayRef<T, Ix1>: |x| Target { cells: x.view_mut().insert_axis(Axis(1)), one_dimensional: true },
    [] ArrayRef<T, Ix2>: |x| Target { cells: x.view_mut(), one_dimensional: false },
    [S: DataMut<Elem = T>] ArrayBase<S, Ix1, T>: |x| ArrayRef::<T, Ix1>::cells(x),
    [S: DataMut<Elem = T>] ArrayBase<S, Ix2, T>: |x| ArrayRef::<T, Ix2>::cells(x),
    [] [T]: |x| Target { cells: ndarray::aview_mut1(x).insert_axis(Axis(1)), one_dimensional: true },
    [] Vec<T>: |x| x.as_mut_slice().cells(),
}
