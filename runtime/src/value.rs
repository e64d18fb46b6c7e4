//! A DML value whose type is known only at run time.

use crate::{Frame, List, Matrix, Scalar};

/// Cloning is cheap: matrices, frames and lists share their contents until one is written.
#[derive(Clone, Debug, Default)]
pub enum Value {
    /// An argument or index that was left out, or a variable that holds nothing yet.
    #[default]
    Null,
    Scalar(Scalar),
    Matrix(Matrix),
    Frame(Frame),
    List(List),
}

macro_rules! accessors {
    ($($method:ident $variant:ident $wanted:literal,)*) => {
        impl Value {$(
            #[inline]
            pub fn $method(&self) -> crate::Result<&$variant> {
                match self {
                    Self::$variant(x) => Ok(x),
                    other => Err(other.is_not($wanted)),
                }
            }
        )*}
    };
}

accessors! {
    scalar Scalar "a scalar",
    matrix Matrix "a matrix",
    frame Frame "a frame",
    list List "a list",
}

impl Value {
    #[cold]
    fn is_not(&self, wanted: &str) -> crate::Error {
        format!("expected {wanted}, found {}", self.kind()).into()
    }

    /// For messages: "a matrix".
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "no value",
            Self::Scalar(Scalar::Str(_)) => "a string",
            Self::Scalar(_) => "a scalar",
            Self::Matrix(_) => "a matrix",
            Self::Frame(_) => "a frame",
            Self::List(_) => "a list",
        }
    }

    /// A scalar, or the one cell of a 1 x 1 matrix.
    pub fn to_scalar(&self) -> crate::Result<Scalar> {
        match self {
            Self::Matrix(x) if x.shape() == (1, 1) => Ok(Scalar::Double(x.get(0, 0))),
            _ => self.scalar().cloned(),
        }
    }

    pub fn to_double(&self) -> crate::Result<f64> {
        Ok(self.to_scalar()?.to_double()?)
    }

    pub fn to_int(&self) -> crate::Result<i64> {
        Ok(self.to_scalar()?.to_int()?)
    }

    pub fn to_bool(&self) -> crate::Result<bool> {
        Ok(self.to_scalar()?.to_bool()?)
    }
}

macro_rules! value_from {
    ($($ty:ty => $variant:ident),*) => {$(
        impl From<$ty> for Value {
            #[inline]
            fn from(x: $ty) -> Self {
                Self::$variant(x.into())
            }
        }
    )*};
}

value_from!(bool => Scalar, i64 => Scalar, f64 => Scalar, &str => Scalar, String => Scalar);
value_from!(std::sync::Arc<str> => Scalar, Scalar => Scalar, Matrix => Matrix, Frame => Frame, List => List);

macro_rules! from_value {
    ($($ty:ty: |$x:ident| $convert:expr,)*) => {$(
        impl TryFrom<Value> for $ty {
            type Error = crate::Error;

            fn try_from($x: Value) -> crate::Result<Self> {
                $convert
            }
        }
    )*};
}

// The clone outlives the value, so a matrix that was not shared before is not shared after.
from_value! {
    bool: |x| x.to_bool(),
    i64: |x| x.to_int(),
    f64: |x| x.to_double(),
    std::sync::Arc<str>: |x| Ok(x.to_scalar()?.to_text()),
    Matrix: |x| x.matrix().cloned(),
    Frame: |x| x.frame().cloned(),
    List: |x| x.list().cloned(),
}
