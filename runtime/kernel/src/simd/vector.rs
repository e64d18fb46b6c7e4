//! What each cell-wise operator means. Constant folding, the evaluator and generated code all end here.

use super::{Element, Lanes, MAX_WIDTH, maths};

macro_rules! operators {
    ($($(#[$doc:meta])* fn $name:ident($this:ident $(, $other:ident)*) = $value:expr;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        #[allow(clippy::wrong_self_convention)]
        fn $name($this $(, $other: Self)*) -> Self {
            $value
        }
    )*};
}

/// DML's operators on several cells at once, beside `+ - * /`, `sqrt`, `abs`, `floor` and `ceil` of [`Lanes`].
/// Comparisons and logic give 0 or 1.
pub trait Vector: Lanes {
    #[inline(always)]
    fn splat(x: f64) -> Self {
        Self::broadcast(Element::from_f64(x))
    }

    operators! {
        fn eq(self, other) = indicator(self.equal(other));
        fn ne(self, other) = indicator(self.unequal(other));
        fn lt(self, other) = indicator(self.less(other));
        fn le(self, other) = indicator(self.less_equal(other));
        fn gt(self, other) = other.lt(self);
        fn ge(self, other) = other.le(self);
        /// `ifelse`: NaN counts as true.
        fn select(self, yes, no) = Self::blend(self.unequal(Self::splat(0.0)), yes, no);
        fn not(self) = self.eq(Self::splat(0.0));
        fn and(self, other) = self.select(other.ne(Self::splat(0.0)), Self::splat(0.0));
        fn or(self, other) = self.select(Self::splat(1.0), other.ne(Self::splat(0.0)));
        fn xor(self, other) = self.not().ne(other.not());
        fn is_nan(self) = self.ne(self);
        fn is_infinite(self) = self.abs().eq(Self::splat(f64::INFINITY));

        /// NaN if either is. In a reduction `self` is the total, and one instruction lies on its path.
        fn min(self, other) = Self::blend(other.equal(other), other.min_or(self), other);
        fn max(self, other) = Self::blend(other.equal(other), other.max_or(self), other);
        fn sign(self) = Self::blend(Self::splat(0.0).less(self.abs()), Self::splat(1.0).copysign(self), self);
        /// Halves go up. Adding 0.5 first would round twice.
        fn round(self) = self.floor() + (self - self.floor()).ge(Self::splat(0.5));
        fn int_div(self, other) = (self / other).trunc();
        /// Not `fmod`: the quotient is rounded first, so `1 %% 0.1` is 0.
        fn modulus(self, other) = self - self.int_div(other) * other;

        fn exp(self) = maths::exp(self);
        fn ln(self) = maths::ln(self);
        fn tanh(self) = maths::tanh(self);
        fn pow(self, other) = maths::pow(self, other);
        fn sin(self) = maths::sine(self, 0.0, |x, _| x.sin());
        fn cos(self) = maths::sine(self, 1.0, |x, _| x.cos());
        fn tan(self) = maths::tan(self);
        fn asin(self) = maths::asin(self);
        fn acos(self) = maths::acos(self);
        fn atan(self) = maths::atan(self);
        fn sinh(self) = maths::sinh(self);
        fn cosh(self) = maths::cosh(self);

        fn bit_and(self, other) = by_lane(self, other, |a, b| f64::from(a as i32 & b as i32));
        fn bit_or(self, other) = by_lane(self, other, |a, b| f64::from(a as i32 | b as i32));
        fn bit_xor(self, other) = by_lane(self, other, |a, b| f64::from(a as i32 ^ b as i32));
        fn shift_left(self, other) = by_lane(self, other, |a, b| f64::from((a as i32).wrapping_shl(b as i32 as u32)));
        fn shift_right(self, other) = by_lane(self, other, |a, b| f64::from((a as i32).wrapping_shr(b as i32 as u32)));
    }

    /// The lanes, then zeros.
    #[inline(always)]
    fn to_array(self) -> [Self::Element; MAX_WIDTH] {
        let mut lanes = [Self::Element::ZERO; MAX_WIDTH];
        // SAFETY: no vector is wider than the array.
        unsafe { self.store(lanes.as_mut_ptr()) };
        lanes
    }

    #[inline(always)]
    fn from_array(lanes: &[Self::Element; MAX_WIDTH]) -> Self {
        // SAFETY: no vector is wider than the array.
        unsafe { Self::load(lanes.as_ptr()) }
    }
}

impl<V: Lanes> Vector for V {}

#[inline(always)]
pub(super) fn indicator<V: Lanes>(mask: V::Mask) -> V {
    V::blend(mask, V::splat(1.0), V::splat(0.0))
}

#[inline(always)]
pub(super) fn by_lane<V: Lanes>(a: V, b: V, f: impl Fn(f64, f64) -> f64) -> V {
    let (mut a, b) = (a.to_array(), b.to_array());
    for lane in 0..V::WIDTH {
        a[lane] = Element::from_f64(f(a[lane].to_f64(), b[lane].to_f64()));
    }
    V::from_array(&a)
}
