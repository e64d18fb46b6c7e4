//! Vectors as plain arrays, for any target. One lane of them is how scalars are computed.

use std::array::from_fn;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Element, Lanes};

#[derive(Clone, Copy)]
pub struct Portable<T, const N: usize, const FUSED: bool>(pub [T; N]);

/// One double, for the operators that use no multiply-add.
pub type Single = Portable<f64, 1, false>;

/// Methods that compute each lane from the same lane of their operands.
macro_rules! lanewise {
    ($($name:ident($this:ident $(, $other:ident)*) -> $result:ty = $wrap:path, |$lane:ident| $value:expr;)*) => {$(
        #[inline(always)]
        fn $name($this $(, $other: Self)*) -> $result {
            $wrap(from_fn(|$lane| $value))
        }
    )*};
}

macro_rules! arithmetic {
    ($($trait:ident $name:ident($($other:ident)?)),*) => {$(
        impl<T: Element, const N: usize, const FUSED: bool> $trait for Portable<T, N, FUSED> {
            type Output = Self;
            lanewise!($name(self $(, $other)?) -> Self = Self, |i| self.0[i].$name($($other.0[i])?););
        }
    )*};
}

arithmetic!(Add add(other), Sub sub(other), Mul mul(other), Div div(other), Neg neg());

impl<T: Element, const N: usize, const FUSED: bool> Lanes for Portable<T, N, FUSED> {
    type Element = T;
    type Mask = [bool; N];
    type Looped = Self;
    const WIDTH: usize = N;
    const REGISTERS: usize = if cfg!(target_arch = "aarch64") { 16 } else { 8 };
    const FUSED: bool = FUSED;

    #[inline(always)]
    fn broadcast(x: T) -> Self {
        Self([x; N])
    }

    #[inline(always)]
    unsafe fn load(from: *const T) -> Self {
        // SAFETY: the caller vouches for N cells.
        Self(unsafe { from.cast::<[T; N]>().read() })
    }

    #[inline(always)]
    unsafe fn load_masked(from: *const T, mask: [bool; N]) -> Self {
        // SAFETY: the caller vouches for the mask's lanes.
        Self(from_fn(|i| if mask[i] { unsafe { *from.add(i) } } else { T::ZERO }))
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut T) {
        // SAFETY: the caller vouches for N cells.
        unsafe { to.cast::<[T; N]>().write(self.0) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut T, count: usize) {
        // SAFETY: the caller vouches for these lanes.
        (0..N).filter(|&i| i < count).for_each(|i| unsafe { *to.add(i) = self.0[i] });
    }

    #[inline(always)]
    fn first(count: usize) -> [bool; N] {
        from_fn(|i| i < count)
    }

    #[inline(always)]
    fn all(mask: [bool; N]) -> bool {
        mask == [true; N]
    }

    #[inline(always)]
    fn blend(mask: [bool; N], yes: Self, no: Self) -> Self {
        Self(from_fn(|i| if mask[i] { yes.0[i] } else { no.0[i] }))
    }

    lanewise! {
        less(self, other) -> [bool; N] = std::convert::identity, |i| self.0[i] < other.0[i];
        less_equal(self, other) -> [bool; N] = std::convert::identity, |i| self.0[i] <= other.0[i];
        equal(self, other) -> [bool; N] = std::convert::identity, |i| self.0[i] == other.0[i];
        unequal(self, other) -> [bool; N] = std::convert::identity, |i| self.0[i] != other.0[i];
        mul_add(self, factor, term) -> Self = Self, |i| match FUSED {
            true => self.0[i].fused_mul_add(factor.0[i], term.0[i]),
            false => self.0[i] * factor.0[i] + term.0[i],
        };
        sqrt(self) -> Self = Self, |i| T::from_f64(self.0[i].to_f64().sqrt());
        abs(self) -> Self = Self, |i| T::from_f64(self.0[i].to_f64().abs());
        copysign(self, sign) -> Self = Self, |i| T::from_f64(self.0[i].to_f64().copysign(sign.0[i].to_f64()));
        floor(self) -> Self = Self, |i| T::from_f64(self.0[i].to_f64().floor());
        ceil(self) -> Self = Self, |i| T::from_f64(self.0[i].to_f64().ceil());
        trunc(self) -> Self = Self, |i| T::from_f64(self.0[i].to_f64().trunc());
        min_or(self, other) -> Self = Self, |i| if self.0[i] < other.0[i] { self.0[i] } else { other.0[i] };
        max_or(self, other) -> Self = Self, |i| if self.0[i] > other.0[i] { self.0[i] } else { other.0[i] };
        low_bits_to_exponent(self) -> Self = Self, |i| T::from_raw(self.0[i].to_raw() << T::MANTISSA_BITS);
        exponent_to_low_bits(self) -> Self = Self, |i| {
            let whole_numbers = u64::from(T::EXPONENT_BIAS + T::MANTISSA_BITS) << T::MANTISSA_BITS;
            T::from_raw(self.0[i].to_raw() >> T::MANTISSA_BITS | whole_numbers)
        };
    }
}
