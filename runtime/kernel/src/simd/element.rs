//! The number types that a matrix can hold.

use std::fmt::Debug;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

/// `f64` or `f32`. All zero bits are the value zero.
pub trait Element:
    Float
    + Copy
    + Debug
    + Default
    + PartialOrd
    + Send
    + Sync
    + 'static
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
{
    const ZERO: Self;
    const ONE: Self;
    /// As Rust spells the type.
    const NAME: &'static str;
    const IS_DOUBLE: bool = size_of::<Self>() == 8;
    fn from_f64(x: f64) -> Self;
    fn to_f64(self) -> f64;
}

/// What the vectors need of an element. It cannot be named outside, which seals [`Element`].
pub trait Float: Sized {
    const MANTISSA_BITS: u32;
    const EXPONENT_BIAS: u32;
    #[cfg(target_arch = "x86_64")]
    type Avx2: super::Lanes<Element = Self>;
    #[cfg(target_arch = "x86_64")]
    type Avx512: super::Lanes<Element = Self>;
    fn fused_mul_add(self, factor: Self, term: Self) -> Self;
    fn to_raw(self) -> u64;
    fn from_raw(bits: u64) -> Self;
}

macro_rules! element {
    ($($ty:ident $avx2:ident $avx512:ident),*) => {$(
        impl Element for $ty {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const NAME: &'static str = stringify!($ty);

            #[inline(always)]
            fn from_f64(x: f64) -> Self { x as Self }
            #[inline(always)]
            fn to_f64(self) -> f64 { self.into() }
        }

        impl Float for $ty {
            const MANTISSA_BITS: u32 = Self::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: u32 = Self::MAX_EXP as u32 - 1;
            #[cfg(target_arch = "x86_64")]
            type Avx2 = super::x86::$avx2;
            #[cfg(target_arch = "x86_64")]
            type Avx512 = super::x86::$avx512;

            #[inline(always)]
            fn fused_mul_add(self, factor: Self, term: Self) -> Self { self.mul_add(factor, term) }
            #[inline(always)]
            fn to_raw(self) -> u64 { self.to_bits().into() }
            #[inline(always)]
            fn from_raw(bits: u64) -> Self { Self::from_bits(bits as _) }
        }
    )*};
}

element!(f64 F64x4 F64x8, f32 F32x8 F32x16);
