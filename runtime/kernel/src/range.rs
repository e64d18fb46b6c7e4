//! Interval arithmetic over cells, which proves that an expression is zero where a sparse operand is.

use crate::simd::{Element, Fold};
use crate::{BinaryOp, UnaryOp};

/// A set that holds every value which some cells may have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub low: f64,
    pub high: f64,
    /// False if zero is ruled out, though it may lie between the ends.
    pub zero: bool,
    pub nan: bool,
}

impl Range {
    pub const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY, zero: false, nan: false };
    pub const ANY: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY, zero: true, nan: true };
    pub const ZERO: Self = Self::between(0.0, 0.0);
    const BOOLEAN: Self = Self::between(0.0, 1.0);

    pub const fn between(low: f64, high: f64) -> Self {
        Self { low, high, zero: low <= 0.0 && 0.0 <= high, nan: false }
    }

    pub fn exactly(x: f64) -> Self {
        if x.is_nan() { Self { nan: true, ..Self::EMPTY } } else { Self::between(x, x) }
    }

    pub fn union(self, other: Self) -> Self {
        let (low, high) = (self.low.min(other.low), self.high.max(other.high));
        Self { low, high, zero: self.zero || other.zero, nan: self.nan || other.nan }
    }

    pub fn is_zero(self) -> bool {
        self.point() == Some(0.0)
    }

    pub fn is_finite(self) -> bool {
        !self.nan && self.low > f64::NEG_INFINITY && self.high < f64::INFINITY
    }

    fn point(self) -> Option<f64> {
        (self.low == self.high && !self.nan).then_some(self.low)
    }

    fn hull(values: impl IntoIterator<Item = f64>) -> Self {
        let hull = values.into_iter().fold(Self::EMPTY, |hull, x| hull.union(Self::exactly(x)));
        Self { nan: hull.nan, ..Self::between(hull.low, hull.high) }
    }

    /// Moves the ends outward by a relative error, but never across zero, and rounds them as `T` would.
    fn widened<T: Element>(self, ulps: f64) -> Self {
        let error = (ulps * if T::IS_DOUBLE { f64::EPSILON } else { f32::EPSILON.into() }).min(1.0);
        let outward = |x: f64, direction: f64| match x.is_finite() {
            true => T::from_f64(x + direction * x.abs() * error).to_f64(),
            false => x,
        };
        Self { nan: self.nan, ..Self::between(outward(self.low, -1.0), outward(self.high, 1.0)) }
    }

    pub fn unary<T: Element>(op: UnaryOp, x: Self) -> Self {
        use UnaryOp::*;
        let ends = Self::hull([op.apply(x.low), op.apply(x.high)]);
        match op {
            Not => Self::binary::<T>(BinaryOp::Eq, x, Self::ZERO),
            IsNan => {
                if x.nan {
                    Self::BOOLEAN
                } else {
                    Self::ZERO
                }
            }
            IsInfinite => {
                if x.is_finite() {
                    Self::ZERO
                } else {
                    Self::BOOLEAN
                }
            }
            _ if x.nan || ends.nan => Self::ANY,
            Neg | Sign => Self { zero: x.zero, ..ends },
            Abs if x.low < 0.0 && x.high > 0.0 => Self { low: 0.0, zero: x.zero, ..ends },
            Abs | Round | Floor | Ceil | Sqrt => ends.widened::<T>(0.0),
            // At these points every function is exact.
            _ if x.point() == Some(f64::from(matches!(op, Log | Acos))) => ends,
            Exp | Log | Asin | Acos | Atan | Sinh | Tanh => ends.widened::<T>(16.0),
            Cosh => ends.union(Self::exactly(1.0)).widened::<T>(16.0),
            Sin | Cos => Self::between(-1.0, 1.0).widened::<T>(16.0),
            Tan => Self::between(-1e20, 1e20),
        }
    }

    pub fn binary<T: Element>(op: BinaryOp, a: Self, b: Self) -> Self {
        use BinaryOp::*;
        // Rounding is monotone, so the operator's own results at the corners bound it.
        let corners =
            || Self::hull([a.low, a.high].into_iter().flat_map(|x| [op.apply(x, b.low), op.apply(x, b.high)]));
        let truth = |x: Self| Self::binary::<T>(Ne, x, Self::ZERO);
        let apart = a.high < b.low || b.high < a.low || (a.is_zero() && !b.zero) || (b.is_zero() && !a.zero);
        let result = match op {
            Eq | Ne if apart && !(a.nan || b.nan) => Self::exactly(f64::from(op == Ne)),
            Eq | Ne if a.point().and(b.point()).is_some() => corners(),
            Eq | Ne => Self::BOOLEAN,
            Lt | Le | Gt | Ge => {
                if a.nan || b.nan {
                    Self::BOOLEAN
                } else {
                    corners()
                }
            }
            And => Self::binary::<T>(Min, truth(a), truth(b)),
            Or => Self::binary::<T>(Max, truth(a), truth(b)),
            Xor => Self::binary::<T>(Ne, truth(a), truth(b)),
            BitAnd if a.is_zero() || b.is_zero() => Self::ZERO,
            ShiftLeft | ShiftRight if a.is_zero() => Self::ZERO,
            BitOr | BitXor if a.is_zero() && b.is_zero() => Self::ZERO,
            BitAnd | BitOr | BitXor | ShiftLeft | ShiftRight => Self::between(i32::MIN.into(), i32::MAX.into()),
            Mul | Div if a.is_zero() && (b.nan || if op == Mul { !b.is_finite() } else { b.zero }) => {
                return Self { nan: true, ..a };
            }
            Mul if b.is_zero() && !a.is_finite() => return Self { nan: true, ..b },
            _ if a.nan || b.nan => Self::ANY,
            Mul if (a.zero && !b.is_finite()) || (b.zero && !a.is_finite()) => Self::ANY,
            Add | Sub | Mul | Min | Max => corners(),
            Div | IntDiv if a.is_zero() && !b.zero => Self::ZERO,
            Div if b.low > 0.0 || b.high < 0.0 => corners(),
            IntDiv => Self::binary::<T>(Div, a, b).union(Self::ZERO),
            Mod if a.is_zero() && !b.zero && b.is_finite() => Self::ZERO,
            Pow if b.point() == Some(2.0) => {
                let size = Self::unary::<T>(UnaryOp::Abs, a);
                Self::binary::<T>(Mul, size, size)
            }
            Pow if b.is_finite() && (a.low > 0.0 || (a.low == 0.0 && b.low > 0.0)) => corners().widened::<T>(16.0),
            Pow if b.point().is_some_and(|power| power > 0.0 && power % 2.0 == 1.0) => corners().widened::<T>(16.0),
            Pow if b.point().is_some_and(|power| power > 0.0 && power % 2.0 == 0.0) => {
                corners().union(Self::ZERO).widened::<T>(16.0)
            }
            Div | Mod | Pow => Self::ANY,
        };
        if result.nan { Self::ANY } else { result.widened::<T>(0.0) }
    }

    pub fn select(test: Self, yes: Self, no: Self) -> Self {
        match (test.is_zero(), test.zero) {
            (true, _) => no,
            (_, false) => yes,
            _ => yes.union(no),
        }
    }

    /// The fold of `count` values from `x`, in any order.
    pub fn fold<T: Element>(fold: Fold, x: Self, count: usize) -> Self {
        match fold {
            _ if count == 0 => Self::exactly(fold.identity()),
            Fold::Min | Fold::Max => x,
            Fold::Sum => {
                let count = count as f64;
                let sum = Self::binary::<T>(BinaryOp::Mul, x, Self::exactly(count)).widened::<T>(count + 2.0);
                if sum.is_finite() { sum } else { Self::ANY }
            }
            Fold::Prod => Self::ANY,
        }
    }
}
