//! The cell-wise and aggregate operators.

use crate::simd::{self, Body, Element, Entry, Fold, Job, Lanes, Single, Vector};

/// Operators of at least this cost evaluate polynomials, whose rounding depends on the SIMD level.
const POLYNOMIAL_COST: u32 = 16;

macro_rules! operators {
    ($(#[$doc:meta])* $name:ident $operands:tt: $arity:literal { $($variant:ident $spelling:literal $method:ident $cost:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name { $($variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// How DML writes it.
            pub fn spelling(self) -> &'static str {
                match self { $(Self::$variant => $spelling,)* }
            }

            /// The method of [`Vector`] that computes it.
            pub fn method(self) -> &'static str {
                match self { $(Self::$variant => stringify!($method),)* }
            }

            /// Its time per cell, in additions.
            #[inline]
            pub fn cost(self) -> u32 {
                match self { $(Self::$variant => $cost,)* }
            }

            /// The loop that computes it alone.
            pub(crate) fn entry<T: Element>(self) -> Entry<T> {
                match self {$(
                    Self::$variant => {
                        struct Alone;
                        impl Body<$arity, 1> for Alone {
                            const FOLDS: [Option<Fold>; 1] = [None];
                            #[inline(always)]
                            fn cells<V: Vector>(inputs: [V; $arity]) -> [V; 1] {
                                [call!($method inputs $operands)]
                            }
                        }
                        simd::entry::<T, Alone, $arity, 1>()
                    }
                )*}
            }

            #[inline(always)]
            fn on_lane<V: Lanes<Element = f64>>(self, cells: [f64; $arity]) -> f64 {
                let inputs = cells.map(V::broadcast);
                match self { $(Self::$variant => call!($method inputs $operands),)* }.to_array()[0]
            }

            #[inline(always)]
            fn on_cells(self, cells: [f64; $arity]) -> f64 {
                struct Cells($name, [f64; $arity]);
                impl Job<f64> for Cells {
                    type Output = f64;
                    #[inline(always)]
                    fn run<V: Lanes<Element = f64>>(self) -> f64 {
                        self.0.on_lane::<V>(self.1)
                    }
                }
                #[inline(never)]
                fn on_level(job: Cells) -> f64 {
                    simd::on_one_lane(job)
                }
                if self.cost() < POLYNOMIAL_COST { self.on_lane::<Single>(cells) } else { on_level(Cells(self, cells)) }
            }
        }
    };
}

macro_rules! call {
    ($method:ident $inputs:ident ($($at:literal),*)) => { V::$method($($inputs[$at]),*) };
}

operators! {
    /// A cell-wise operator of one operand.
    UnaryOp(0): 1 {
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
        Tan "tan" tan 48,
        Asin "asin" asin 36,
        Acos "acos" acos 36,
        Atan "atan" atan 30,
        Sinh "sinh" sinh 32,
        Cosh "cosh" cosh 26,
        Tanh "tanh" tanh 28,
        IsNan "is.nan" is_nan 1,
        IsInfinite "is.infinite" is_infinite 2,
    }
}

operators! {
    /// A cell-wise operator of two operands. Comparisons and logic give 0 or 1.
    BinaryOp(0, 1): 2 {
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
        self.on_cells([x])
    }
}

impl BinaryOp {
    /// The operator on one pair of cells.
    #[inline]
    pub fn apply(self, a: f64, b: f64) -> f64 {
        self.on_cells([a, b])
    }

    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }

    pub fn is_logical(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::Xor)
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

/// What combines two results of a fold.
impl From<Fold> for BinaryOp {
    fn from(fold: Fold) -> Self {
        match fold {
            Fold::Sum => Self::Add,
            Fold::Min => Self::Min,
            Fold::Max => Self::Max,
            Fold::Prod => Self::Mul,
        }
    }
}

impl AggOp {
    /// The reduction that it is, or that it starts from.
    pub fn fold(self) -> Fold {
        match self {
            Self::Sum | Self::Mean | Self::Var => Fold::Sum,
            Self::Min | Self::IndexMin => Fold::Min,
            Self::Max | Self::IndexMax => Fold::Max,
            Self::Prod => Fold::Prod,
        }
    }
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
