//! The cell-wise and aggregate operators.

macro_rules! operators {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $spelling:literal $method:ident $cost:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name { $($variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// How DML writes it.
            pub fn spelling(self) -> &'static str {
                match self { $(Self::$variant => $spelling,)* }
            }

            /// The method that computes it on vectors.
            pub fn method(self) -> &'static str {
                match self { $(Self::$variant => stringify!($method),)* }
            }

            /// Its time per cell, in additions.
            pub fn cost(self) -> u32 {
                match self { $(Self::$variant => $cost,)* }
            }
        }
    };
}

operators! {
    /// A cell-wise operator of one operand.
    UnaryOp {
        Neg "-" neg 1,
        Not "!" not 1,
        Abs "abs" abs 1,
        Sign "sign" sign 2,
        Round "round" round 3,
        Floor "floor" floor 1,
        Ceil "ceil" ceil 1,
        Sqrt "sqrt" sqrt 12,
        Exp "exp" exp 16,
        Log "log" ln 24,
        Sin "sin" sin 40,
        Cos "cos" cos 40,
        Tan "tan" tan 200,
        Asin "asin" asin 200,
        Acos "acos" acos 200,
        Atan "atan" atan 200,
        Sinh "sinh" sinh 200,
        Cosh "cosh" cosh 200,
        Tanh "tanh" tanh 28,
        IsNan "is.nan" is_nan 1,
        IsInfinite "is.infinite" is_infinite 2,
    }
}

operators! {
    /// A cell-wise operator of two operands. Comparisons and logic give 0 or 1.
    BinaryOp {
        Add "+" add 1,
        Sub "-" sub 1,
        Mul "*" mul 1,
        Div "/" div 8,
        Pow "^" pow 80,
        Mod "%%" modulus 11,
        IntDiv "%/%" int_div 9,
        Min "min" min 2,
        Max "max" max 2,
        Eq "==" eq 1,
        Ne "!=" ne 1,
        Lt "<" lt 1,
        Le "<=" le 1,
        Gt ">" gt 1,
        Ge ">=" ge 1,
        And "&" and 2,
        Or "|" or 2,
        Xor "xor" xor 2,
        BitAnd "bitwAnd" bit_and 30,
        BitOr "bitwOr" bit_or 30,
        BitXor "bitwXor" bit_xor 30,
        ShiftLeft "bitwShiftL" shift_left 30,
        ShiftRight "bitwShiftR" shift_right 30,
    }
}

impl UnaryOp {
    /// The operator on one cell.
    #[inline]
    pub fn apply(self, x: f64) -> f64 {
        match self {
            Self::Neg => -x,
            Self::Not => f64::from(x == 0.0),
            Self::Abs => x.abs(),
            Self::Sign => {
                if x == 0.0 {
                    x
                } else {
                    x.signum()
                }
            }
            Self::Round => x.floor() + f64::from(x - x.floor() >= 0.5),
            Self::Floor => x.floor(),
            Self::Ceil => x.ceil(),
            Self::Sqrt => x.sqrt(),
            Self::Exp => x.exp(),
            Self::Log => x.ln(),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Tan => x.tan(),
            Self::Asin => x.asin(),
            Self::Acos => x.acos(),
            Self::Atan => x.atan(),
            Self::Sinh => x.sinh(),
            Self::Cosh => x.cosh(),
            Self::Tanh => x.tanh(),
            Self::IsNan => f64::from(x.is_nan()),
            Self::IsInfinite => f64::from(x.is_infinite()),
        }
    }
}

impl BinaryOp {
    /// The operator on one pair of cells.
    #[inline]
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Pow => a.powf(b),
            Self::Mod => a - (a / b).trunc() * b,
            Self::IntDiv => (a / b).trunc(),
            Self::Min => {
                if a < b || a.is_nan() {
                    a
                } else {
                    b
                }
            }
            Self::Max => {
                if a > b || a.is_nan() {
                    a
                } else {
                    b
                }
            }
            Self::Eq => f64::from(a == b),
            Self::Ne => f64::from(a != b),
            Self::Lt => f64::from(a < b),
            Self::Le => f64::from(a <= b),
            Self::Gt => f64::from(a > b),
            Self::Ge => f64::from(a >= b),
            Self::And => f64::from(a != 0.0 && b != 0.0),
            Self::Or => f64::from(a != 0.0 || b != 0.0),
            Self::Xor => f64::from((a != 0.0) != (b != 0.0)),
            Self::BitAnd => f64::from(a as i32 & b as i32),
            Self::BitOr => f64::from(a as i32 | b as i32),
            Self::BitXor => f64::from(a as i32 ^ b as i32),
            Self::ShiftLeft => f64::from((a as i32).wrapping_shl(b as i32 as u32)),
            Self::ShiftRight => f64::from((a as i32 as u32).wrapping_shr(b as i32 as u32) as i32),
        }
    }

    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }

    pub fn is_logical(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::Xor)
    }

    pub fn is_bitwise(self) -> bool {
        matches!(self, Self::BitAnd | Self::BitOr | Self::BitXor | Self::ShiftLeft | Self::ShiftRight)
    }
}

/// A reduction. `sd` is the square root of `Var`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum AggOp {
    Sum,
    Mean,
    Min,
    Max,
    Prod,
    Var,
    /// The 1-based column of each row's last maximum; only along [`Axis::Row`].
    IndexMax,
    IndexMin,
}

/// What an aggregate gives one value for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Axis {
    /// `sum`: a scalar.
    All,
    /// `rowSums`: n x 1.
    Row,
    /// `colSums`: 1 x m.
    Col,
}
