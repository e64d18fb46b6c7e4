//! The element types of a caller's arrays.

use crate::fused::Leaf;
use crate::matrix::{Buffer, Csr, Dense};
use crate::{Context, Element, Matrix, Result, Storage};

/// `f64` or `f32`. Fused passes work in this type, and builtins in `f64`.
pub trait Float: Element {
    #[doc(hidden)]
    fn widen(x: Matrix<Self>) -> Result<Matrix>;
    #[doc(hidden)]
    fn narrow(x: Matrix) -> Result<Matrix<Self>>;
}

macro_rules! float {
    ($($ty:ty: $convert:expr),*) => {$(
        impl Float for $ty {
            fn widen(x: Matrix<Self>) -> Result<Matrix> {
                $convert(x)
            }

            fn narrow(x: Matrix) -> Result<Matrix<Self>> {
                $convert(x)
            }
        }
    )*};
}

float!(f64: Ok, f32: convert);

fn convert<From: Element, To: Element>(x: Matrix<From>) -> Result<Matrix<To>> {
    let cast = |cells: &[From]| -> Result<Buffer<To>> {
        let mut buffer = Buffer::for_overwrite(cells.len())?;
        buffer.iter_mut().zip(cells).for_each(|(to, from)| *to = To::from_f64(from.to_f64()));
        Ok(buffer)
    };
    Ok(match x.storage() {
        Storage::Dense(x) => Dense::new(x.rows(), x.cols(), cast(x.values())?).into(),
        Storage::Sparse(x) => {
            // A tiny value may round to a zero, which a `Csr` does not store.
            let converted = Csr::new(x.pattern().clone(), cast(x.values())?);
            Leaf::Sparse(converted.view()).to_matrix(Context::shared())?
        }
    })
}
