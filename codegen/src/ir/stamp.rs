//! What is known of a value before it is computed.

use std::fmt;

use fusedml_kernel::plan::Literal;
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

#[derive(Clone, Debug, Default)]
pub struct Stamp {
    pub ty: Type,
    pub rows: Dim,
    pub cols: Dim,
    /// The estimated share of non-zeros. It guides costs and proves nothing.
    pub density: Option<f64>,
    /// The value of a scalar.
    pub constant: Option<Scalar>,
    /// What a scalar comes to when it is truncated and used as a size or an index.
    pub extent: Dim,
    /// The value of every cell of a matrix.
    pub fill: Option<Literal>,
}

impl Type {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Bool | Self::Int | Self::Double | Self::Number)
    }

    pub fn is_scalar(self) -> bool {
        self.is_number() || matches!(self, Self::Str | Self::Scalar)
    }

    /// The scalar type, where it is one alone.
    pub fn scalar(self) -> Option<ScalarType> {
        match self {
            Self::Bool => Some(ScalarType::Bool),
            Self::Int => Some(ScalarType::Int),
            Self::Double => Some(ScalarType::Double),
            Self::Str => Some(ScalarType::Str),
            _ => None,
        }
    }

    /// The narrowest type that holds both.
    pub fn meet(self, other: Self) -> Self {
        match (self, other) {
            (Self::Null, ty) | (ty, Self::Null) => ty,
            _ if self == other => self,
            _ if self.is_number() && other.is_number() => Self::Number,
            _ if self.is_scalar() && other.is_scalar() => Self::Scalar,
            _ => Self::Any,
        }
    }

    /// Whether every value of this type is also one of `other`.
    pub fn fits(self, other: Self) -> bool {
        self.meet(other) == other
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

impl Dim {
    pub const ONE: Self = Self::Const(1);

    pub fn constant(self) -> Option<u64> {
        if let Self::Const(n) = self { Some(n) } else { None }
    }

    /// Whether the two are proven equal.
    pub fn same(self, other: Self) -> bool {
        self == other && self != Self::Unknown
    }

    pub fn meet(self, other: Self) -> Self {
        if self == other { self } else { Self::Unknown }
    }

    /// The extent of a cell-wise result, given that the operator succeeds.
    pub fn broadcast(self, other: Self) -> Self {
        match (self, other) {
            (Self::ONE, dim) | (dim, Self::ONE) => dim,
            (Self::Const(n), _) | (_, Self::Const(n)) => Self::Const(n),
            _ => self.meet(other),
        }
    }

    /// Whether this is proven to broadcast to `target` and leave it as it is.
    pub fn broadcasts_to(self, target: Self) -> bool {
        self == Self::ONE || self.same(target)
    }
}

/// Where densities that differ are rounded up to, so that a fixed point is reached in a few steps.
const DENSITY_CLASSES: [f64; 5] = [1e-4, 1e-2, 0.1, 0.4, 1.0];

impl Stamp {
    pub fn of(ty: Type) -> Self {
        Self { ty, ..Self::default() }
    }

    pub fn matrix(rows: Dim, cols: Dim) -> Self {
        Self { rows, cols, ..Self::of(Type::Matrix) }
    }

    pub fn of_constant(value: Scalar) -> Self {
        let whole = value.to_int().ok().filter(|_| value.ty() != ScalarType::Str);
        let extent = whole.and_then(|n| u64::try_from(n).ok()).map_or(Dim::Unknown, Dim::Const);
        Self { ty: value.ty().into(), extent, constant: Some(value), ..Self::default() }
    }

    /// The integer that equals an extent.
    pub fn of_extent(extent: Dim) -> Self {
        match extent {
            Dim::Const(n) => Self::of_constant(Scalar::Int(n as i64)),
            _ => Self { extent, ..Self::of(Type::Int) },
        }
    }

    pub fn is_matrix(&self) -> bool {
        self.ty == Type::Matrix
    }

    /// The value of a constant number.
    pub fn number(&self) -> Option<f64> {
        self.constant.as_ref().filter(|_| self.ty.is_number())?.to_double().ok()
    }

    /// The value of a constant number, or of every cell of a constant matrix.
    pub fn uniform(&self) -> Option<f64> {
        self.number().or(self.fill.map(|fill| fill.0))
    }

    /// Rows and columns as an operand of a cell-wise operator, to which a scalar is 1 x 1.
    pub fn shape(&self) -> (Dim, Dim) {
        if self.ty.is_scalar() { (Dim::ONE, Dim::ONE) } else { (self.rows, self.cols) }
    }

    pub fn cells(&self) -> Option<u64> {
        let (rows, cols) = self.shape();
        Some(rows.constant()?.saturating_mul(cols.constant()?))
    }

    /// Whether it is expected to be stored sparse.
    pub fn is_sparse(&self) -> bool {
        self.fill.is_none() && self.density.is_some_and(|density| density < crate::fusion::estimate::SPARSE)
    }

    /// Whether it is a matrix of a few long rows, which a pass cannot take a tile at a time.
    pub fn is_wide(&self) -> bool {
        let sizes = self.rows.constant().zip(self.cols.constant());
        self.is_matrix() && sizes.is_some_and(|(rows, cols)| (1..=128).contains(&rows) && cols >= 4096.max(64 * rows))
    }

    /// Whether this is proven to broadcast to `target` and leave its shape as it is.
    pub fn broadcasts_to(&self, target: &Self) -> bool {
        let ((rows, cols), (to_rows, to_cols)) = (self.shape(), target.shape());
        rows.broadcasts_to(to_rows) && cols.broadcasts_to(to_cols)
    }

    /// The shape of the part of this that the four bounds of a slice pick.
    pub fn range(&self, [top, bottom, left, right]: [&Self; 4]) -> (Dim, Dim) {
        let bound = |bound: &Self, default| if bound.ty == Type::Null { default } else { bound.extent };
        let length = |first, last, whole| match (bound(first, Dim::ONE), bound(last, whole)) {
            (Dim::ONE, last) => last,
            (first, last) if first.same(last) => Dim::ONE,
            (Dim::Const(first), Dim::Const(last)) if first < last => Dim::Const(last - first + 1),
            _ => Dim::Unknown,
        };
        (length(top, bottom, self.rows), length(left, right, self.cols))
    }

    /// What is known of a value that is one or the other.
    pub fn meet(&self, other: &Self) -> Self {
        if self.ty == Type::Null {
            return other.or_unassigned();
        }
        if other.ty == Type::Null {
            return self.or_unassigned();
        }
        let density = self.density.zip(other.density).and_then(|(a, b)| {
            if a == b { Some(a) } else { DENSITY_CLASSES.into_iter().find(|&class| class >= a.max(b)) }
        });
        Self {
            ty: self.ty.meet(other.ty),
            rows: self.rows.meet(other.rows),
            cols: self.cols.meet(other.cols),
            density,
            constant: self.constant.clone().filter(|_| self.same_constant(other)),
            extent: self.extent.meet(other.extent),
            fill: self.fill.filter(|_| self.fill == other.fill),
        }
    }

    /// A variable that may hold nothing keeps its type and shape, but is never replaced by a constant.
    fn or_unassigned(&self) -> Self {
        Self { constant: None, extent: Dim::Unknown, fill: None, ..self.clone() }
    }

    /// Whether all that `other` claims is true of this too.
    pub fn fits(&self, other: &Self) -> bool {
        Self { density: other.density, ..self.meet(other) } == *other
    }

    fn map_dims(&self, mut f: impl FnMut(Dim) -> Dim) -> Self {
        Self { rows: f(self.rows), cols: f(self.cols), extent: f(self.extent), ..self.clone() }
    }

    /// What holds in another function, where this one's symbols mean nothing.
    pub fn without_symbols(&self) -> Self {
        self.map_dims(|dim| dim.constant().map_or(Dim::Unknown, Dim::Const))
    }

    fn same_constant(&self, other: &Self) -> bool {
        match (&self.constant, &other.constant) {
            (Some(Scalar::Double(a)), Some(Scalar::Double(b))) => a.to_bits() == b.to_bits(),
            (a, b) => a == b,
        }
    }
}

/// Constants compare by their bits, so that a stamp of NaN equals itself.
impl PartialEq for Stamp {
    fn eq(&self, other: &Self) -> bool {
        let facts = |stamp: &Self| (stamp.ty, stamp.rows, stamp.cols, stamp.density, stamp.extent, stamp.fill);
        facts(self) == facts(other) && self.same_constant(other)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Bool => "boolean",
            Self::Int => "integer",
            Self::Double => "double",
            Self::Str => "string",
            Self::Number => "number",
            Self::Scalar => "scalar",
            Self::Matrix => "matrix",
            Self::Frame => "frame",
            Self::List => "list",
            Self::Any => "any",
        })
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Const(n) => write!(f, "{n}"),
            Self::Symbol(symbol) => write!(f, "s{symbol}"),
            Self::Unknown => f.write_str("?"),
        }
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.ty)?;
        if matches!(self.ty, Type::Matrix | Type::Frame) {
            write!(f, "[{} x {}", self.rows, self.cols)?;
            if let Some(density) = self.density.filter(|&density| density < 1.0) {
                write!(f, ", density {density:.1e}")?;
            }
            f.write_str("]")?;
        }
        match &self.constant {
            Some(Scalar::Str(text)) => write!(f, " {text:?}"),
            Some(number) => write!(f, " {number}"),
            None => Ok(()),
        }
    }
}
