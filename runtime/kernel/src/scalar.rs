//! DML's scalars: their types, arithmetic and text. Constant folding and both back ends share this.

use std::fmt;
use std::sync::Arc;

use crate::op::{BinaryOp, UnaryOp};

#[derive(Clone, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    Double(f64),
    Str(Arc<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ScalarType {
    Bool,
    Int,
    Double,
    Str,
}

impl ScalarType {
    /// The type of `op x`, or `None` where that is an error.
    pub fn of_unary(op: UnaryOp, x: Self) -> Option<Self> {
        match (op, x) {
            (_, Self::Str) => None,
            (UnaryOp::Not | UnaryOp::IsNan | UnaryOp::IsInfinite, _) => Some(Self::Bool),
            (UnaryOp::Neg, Self::Bool | Self::Int) => Some(Self::Int),
            _ => Some(Self::Double),
        }
    }

    /// The type of `a op b`, or `None` where that is an error.
    pub fn of_binary(op: BinaryOp, a: Self, b: Self) -> Option<Self> {
        match op {
            _ if op.is_comparison() => Some(Self::Bool),
            _ if a.max(b) == Self::Str => (op == BinaryOp::Add).then_some(Self::Str),
            _ if op.is_logical() => Some(Self::Bool),
            BinaryOp::Div | BinaryOp::Pow => Some(Self::Double),
            _ => Some(a.max(b).max(Self::Int)),
        }
    }
}

impl Scalar {
    /// The value of a script's `$name` argument, from its text on the command line.
    pub fn of_argument(text: &str) -> Self {
        let is_numeral =
            text.contains(|c: char| c.is_ascii_digit()) || matches!(text, "NaN" | "Infinity" | "-Infinity");
        let unquoted = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
        match text {
            "TRUE" | "FALSE" => Self::Bool(text == "TRUE"),
            _ if let Ok(integer) = text.parse() => Self::Int(integer),
            _ if is_numeral && let Ok(double) = text.parse() => Self::Double(double),
            _ => unquoted.unwrap_or(text).into(),
        }
    }

    pub fn ty(&self) -> ScalarType {
        match self {
            Self::Bool(_) => ScalarType::Bool,
            Self::Int(_) => ScalarType::Int,
            Self::Double(_) => ScalarType::Double,
            Self::Str(_) => ScalarType::Str,
        }
    }

    pub fn to_double(&self) -> Result<f64, String> {
        match self {
            Self::Bool(x) => Ok(f64::from(*x)),
            Self::Int(x) => Ok(*x as f64),
            Self::Double(x) => Ok(*x),
            Self::Str(text) => text.trim().parse().map_err(|_| format!("the string \"{text}\" is not a number")),
        }
    }

    /// Truncates toward zero.
    pub fn to_int(&self) -> Result<i64, String> {
        match self {
            Self::Int(x) => Ok(*x),
            Self::Str(text) if let Ok(exact) = text.trim().parse() => Ok(exact),
            _ => self.to_double().map(|x| x as i64),
        }
    }

    pub fn to_bool(&self) -> Result<bool, String> {
        match self {
            Self::Str(text) => Ok(text.eq_ignore_ascii_case("true")),
            _ => self.to_double().map(|x| x != 0.0),
        }
    }

    pub fn to_text(&self) -> Arc<str> {
        match self {
            Self::Str(text) => text.clone(),
            _ => self.to_string().into(),
        }
    }

    pub fn cast(&self, to: ScalarType) -> Result<Self, String> {
        match to {
            ScalarType::Bool => self.to_bool().map(Self::Bool),
            ScalarType::Int => self.to_int().map(Self::Int),
            ScalarType::Double => self.to_double().map(Self::Double),
            ScalarType::Str => Ok(Self::Str(self.to_text())),
        }
    }

    pub fn unary(op: UnaryOp, x: &Self) -> Result<Self, String> {
        let ty = ScalarType::of_unary(op, x.ty()).ok_or_else(|| no_strings(op.spelling()))?;
        Self::typed(op.apply(x.to_double()?), ty)
    }

    pub fn binary(op: BinaryOp, a: &Self, b: &Self) -> Result<Self, String> {
        let ty = ScalarType::of_binary(op, a.ty(), b.ty()).ok_or_else(|| no_strings(op.spelling()))?;
        if ty == ScalarType::Str {
            return Ok(Self::Str(format!("{a}{b}").into()));
        }
        if a.ty().max(b.ty()) == ScalarType::Str {
            let order = a.to_text().encode_utf16().cmp(b.to_text().encode_utf16());
            return Self::typed(op.apply(f64::from(order as i8), 0.0), ty);
        }
        if ty == ScalarType::Int {
            return op.on_ints(a.to_int()?, b.to_int()?).map(Self::Int);
        }
        Self::typed(op.apply(a.to_double()?, b.to_double()?), ty)
    }

    fn typed(x: f64, ty: ScalarType) -> Result<Self, String> {
        match ty {
            ScalarType::Int => checked_int(x).map(Self::Int),
            _ => Self::Double(x).cast(ty),
        }
    }
}

fn no_strings(operator: &str) -> String {
    format!("`{operator}` does not take a string")
}

/// The result of integer arithmetic, which DML carries out in doubles.
#[inline]
pub fn checked_int(x: f64) -> Result<i64, String> {
    #[cold]
    fn overflow(x: f64) -> String {
        format!("the result {} is not a 64-bit integer", JavaDouble(x))
    }
    if x.abs() <= i64::MAX as f64 { Ok(x as i64) } else { Err(overflow(x)) }
}

impl BinaryOp {
    /// The operator on two integers, where it gives one.
    #[inline(always)]
    pub fn on_ints(self, a: i64, b: i64) -> Result<i64, String> {
        // Sums of such integers are exact in doubles, so the trip through them can be spared.
        let small = (a.wrapping_add(1 << 52) | b.wrapping_add(1 << 52)) as u64 >> 53 == 0;
        match self {
            Self::Add if small => Ok(a + b),
            Self::Sub if small => Ok(a - b),
            // As in SystemDS, the exact result is what gets rounded.
            Self::Add => checked_int((i128::from(a) + i128::from(b)) as f64),
            Self::Sub => checked_int((i128::from(a) - i128::from(b)) as f64),
            Self::Mul if let Some(product) = a.checked_mul(b) => checked_int(product as f64),
            _ => checked_int(self.apply(a as f64, b as f64)),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(x) => f.write_str(if *x { "TRUE" } else { "FALSE" }),
            Self::Int(x) => write!(f, "{x}"),
            Self::Double(x) => JavaDouble(*x).fmt(f),
            Self::Str(text) => f.write_str(text),
        }
    }
}

/// Prints a double as Java does: `3.0`, `1.0E7`, `Infinity`.
pub struct JavaDouble(pub f64);

impl fmt::Display for JavaDouble {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let x = self.0;
        if x.is_infinite() {
            f.write_str(if x > 0.0 { "Infinity" } else { "-Infinity" })
        } else if x.is_nan() || x == 0.0 || (1e-3..1e7).contains(&x.abs()) {
            write!(f, "{x:?}")
        } else {
            let text = format!("{x:E}");
            f.write_str(&if text.contains('.') { text } else { text.replace('E', ".0E") })
        }
    }
}

macro_rules! scalar_from {
    ($($ty:ty => $variant:ident),*) => {$(
        impl From<$ty> for Scalar {
            fn from(x: $ty) -> Self {
                Self::$variant(x.into())
            }
        }
    )*};
}

scalar_from!(bool => Bool, i64 => Int, f64 => Double, &str => Str, String => Str, Arc<str> => Str);
