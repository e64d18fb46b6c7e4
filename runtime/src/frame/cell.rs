//! One cell of a frame, and the types that a column can have.

use std::borrow::Cow;
use std::fmt;

use fusedml_kernel::scalar::JavaDouble;

use crate::{Result, Scalar, bail};

/// In order of width: each type can stand for the values of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CellType {
    Boolean,
    Int32,
    Int64,
    Fp32,
    Fp64,
    Character,
    String,
}

impl CellType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Boolean => "BOOLEAN",
            Self::Int32 => "INT32",
            Self::Int64 => "INT64",
            Self::Fp32 => "FP32",
            Self::Fp64 => "FP64",
            Self::Character => "CHARACTER",
            Self::String => "STRING",
        }
    }

    pub fn parse(name: &str) -> Result<Self> {
        // `detectSchema` marks a column that has missing cells.
        Ok(match name.trim().trim_end_matches("·n").to_ascii_uppercase().as_str() {
            "BOOLEAN" => Self::Boolean,
            "INT32" | "UINT8" | "UINT4" => Self::Int32,
            "INT64" | "INT" => Self::Int64,
            "FP32" => Self::Fp32,
            "FP64" | "DOUBLE" => Self::Fp64,
            "CHARACTER" => Self::Character,
            "STRING" | "HASH32" | "HASH64" | "UNKNOWN" => Self::String,
            _ => bail!("\"{name}\" is not a column type: use STRING, FP64, FP32, INT64, INT32, BOOLEAN or CHARACTER"),
        })
    }

    /// The narrowest type that holds the values of both.
    pub fn join(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (Self::Int32 | Self::Int64, Self::Fp32) => Self::Fp64,
            (narrow, Self::Character) if narrow != Self::Character => Self::String,
            (_, wide) => wide,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Missing,
    Bool(bool),
    Int(i64),
    Float(f32),
    Double(f64),
    Text(&'a str),
}

impl<'a> Cell<'a> {
    /// Whether it is missing or an empty text.
    pub fn is_blank(self) -> bool {
        matches!(self, Self::Missing | Self::Text(""))
    }

    /// The cell as Java writes it, unless it is missing.
    pub fn text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Missing => None,
            Self::Text(text) => Some(text.into()),
            _ => Some(self.to_string().into()),
        }
    }

    /// The cell as a number, unless it is blank or spells a missing value.
    pub fn number(self) -> Result<Option<f64>> {
        Ok(Some(match self {
            Self::Missing | Self::Text("") => return Ok(None),
            Self::Bool(x) => x.into(),
            Self::Int(x) => x as f64,
            Self::Float(x) => x.into(),
            Self::Double(x) => x,
            // Codes and counts are common, and parse several times faster as what they are.
            Self::Text(text)
                if text.len() < 10
                    && let Ok(x) = text.parse::<u32>() =>
            {
                x.into()
            }
            Self::Text(text) => match text.trim() {
                text if let Ok(x) = text.parse() => x,
                text if text.eq_ignore_ascii_case("true") => 1.0,
                text if text.eq_ignore_ascii_case("false") => 0.0,
                text if spells_missing(text.as_bytes()) => return Ok(None),
                _ => bail!("{:?} is not a number", text.chars().take(40).collect::<String>()),
            },
        }))
    }

    /// A missing cell gives the string `null`.
    pub fn to_scalar(self) -> Scalar {
        match self {
            Self::Missing => "null".into(),
            Self::Bool(x) => x.into(),
            Self::Int(x) => x.into(),
            Self::Float(x) => f64::from(x).into(),
            Self::Double(x) => x.into(),
            Self::Text(text) => text.into(),
        }
    }
}

/// Whether it is what R, a spreadsheet or a database writes in place of a number.
pub fn spells_missing(text: &[u8]) -> bool {
    ["NA", "N/A", "#N/A", "null"].iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text))
}

impl<'a> From<&'a Scalar> for Cell<'a> {
    fn from(scalar: &'a Scalar) -> Self {
        match scalar {
            Scalar::Bool(x) => Self::Bool(*x),
            Scalar::Int(x) => Self::Int(*x),
            Scalar::Double(x) => Self::Double(*x),
            Scalar::Str(text) => Self::Text(text),
        }
    }
}

impl<'a> From<Option<&'a str>> for Cell<'a> {
    fn from(text: Option<&'a str>) -> Self {
        text.map_or(Self::Missing, Self::Text)
    }
}

impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Missing => f.write_str("null"),
            Self::Bool(x) => x.fmt(f),
            Self::Int(x) => x.fmt(f),
            // The double nearest to a float's shortest digits prints those digits.
            Self::Float(x) => JavaDouble(x.to_string().parse().unwrap_or(x.into())).fmt(f),
            Self::Double(x) => JavaDouble(x).fmt(f),
            Self::Text(text) => f.write_str(text),
        }
    }
}
