//! What is known of a value before it is computed.

use fusedml_kernel::{Scalar, ScalarType};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Type {
    /// No value: an argument that was left out, or a variable not yet assigned. It meets any type as that type.
    Null,
    Bool,
    Int,
    Double,
    Str,
    /// A boolean, an integer or a double; which one depends on the path taken.
    Number,
    /// A number or a string.
    Scalar,
    Matrix,
    Frame,
    List,
    #[default]
    Any,
}

/// A number of rows or columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Dim {
    Const(u64),
    /// Unknown, but equal to every other extent with this symbol in the function.
    Symbol(u32),
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stamp {
    pub ty: Type,
    pub rows: Dim,
    pub cols: Dim,
    /// The estimated share of non-zeros. It guides costs and proves nothing.
    pub density: Option<f64>,
    pub constant: Option<Scalar>,
}

impl Stamp {
    pub fn of(ty: Type) -> Self {
        Self { ty, ..Self::default() }
    }

    pub fn matrix(rows: Dim, cols: Dim) -> Self {
        Self { rows, cols, ..Self::of(Type::Matrix) }
    }
}

impl From<ScalarType> for Type {
    fn from(ty: ScalarType) -> Self {
        match ty {
            ScalarType::Bool => Self::Bool,
            ScalarType::Int => Self::Int,
            ScalarType::Double => Self::Double,
            ScalarType::Str => Self::Str,
        }
    }
}
