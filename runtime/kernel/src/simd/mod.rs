//! Vectors of cells, and every cell-wise operator on them.
//!
//! This module and its children use nothing else in the crate, so they are all that rustc needs for a kernel at run
//! time. The vector types are private: code reaches one only through [`Job`], after the CPU has been checked.
#![allow(unsafe_code)]

mod body;
mod element;
mod level;
mod maths;
#[cfg(target_arch = "x86_64")]
mod pair;
mod portable;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::{Add, Div, Mul, Neg, Sub};

pub use body::{Ahead, Body, Cache, Entry, Fold, LoopCall, MAX_WIDTH, Prefetch, Stream, entry, entry_at, prefetch};
pub use element::Element;
pub use level::{Job, Level, vectorised};
pub(crate) use level::{on_one_lane, specialise};
pub(crate) use portable::Single;
pub use vector::Vector;

/// The instructions of one SIMD level. All but [`Self::mul_add`] give the same bits on every level.
pub trait Lanes:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
{
    type Element: Element;
    type Mask: Copy;
    /// What a cell loop takes at each step: enough lanes that a chain of operators keeps the CPU busy.
    type Looped: Lanes<Element = Self::Element>;
    const WIDTH: usize;
    const REGISTERS: usize;
    /// Whether [`Self::mul_add`] rounds once.
    const FUSED: bool;

    fn broadcast(x: Self::Element) -> Self;
    /// # Safety
    /// `from` is valid for `WIDTH` cells.
    unsafe fn load(from: *const Self::Element) -> Self;
    /// Lanes outside the mask are zero.
    ///
    /// # Safety
    /// `from` is valid for the mask's lanes.
    unsafe fn load_masked(from: *const Self::Element, mask: Self::Mask) -> Self;
    /// # Safety
    /// `to` is valid for `WIDTH` cells.
    unsafe fn store(self, to: *mut Self::Element);
    /// Stores the first `count` lanes, or all.
    ///
    /// # Safety
    /// `to` is valid for those lanes.
    unsafe fn store_first(self, to: *mut Self::Element, count: usize);

    /// The first `count` lanes, or all.
    fn first(count: usize) -> Self::Mask;
    fn less(self, other: Self) -> Self::Mask;
    fn less_equal(self, other: Self) -> Self::Mask;
    fn equal(self, other: Self) -> Self::Mask;
    /// Also where either is NaN.
    fn unequal(self, other: Self) -> Self::Mask;
    fn all(mask: Self::Mask) -> bool;
    fn blend(mask: Self::Mask, yes: Self, no: Self) -> Self;

    /// `self * factor + term`.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn sqrt(self) -> Self;
    fn abs(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn trunc(self) -> Self;
    /// The smaller, or `other` if either is NaN.
    fn min_or(self, other: Self) -> Self;
    /// The larger, or `other` if either is NaN.
    fn max_or(self, other: Self) -> Self;

    /// One round of a transposition, of which there are `log2(WIDTH)`: the even lanes of `self` then of `other`, and
    /// likewise the odd ones. A level may order the lanes as it likes until the last round.
    #[inline(always)]
    fn unzip(self, other: Self, _is_last_round: bool) -> (Self, Self) {
        let (lanes, mut parts) = ([self.to_array(), other.to_array()], [[Self::Element::ZERO; MAX_WIDTH]; 2]);
        for lane in 0..2 * Self::WIDTH {
            parts[lane % 2][lane / 2] = lanes[lane / Self::WIDTH][lane % Self::WIDTH];
        }
        (Self::from_array(&parts[0]), Self::from_array(&parts[1]))
    }

    /// The bits of a number from `2^MANTISSA_BITS` up to twice that, moved so that its low bits are the exponent.
    fn low_bits_to_exponent(self) -> Self;
    /// The biased exponent of a positive number, in the low bits of `2^MANTISSA_BITS`.
    fn exponent_to_low_bits(self) -> Self;

    /// `self * 2^k`, rounded once, for a whole `k` of at most twice the largest exponent and `self` near 1.
    #[inline(always)]
    fn scale(self, k: Self) -> Self {
        maths::scale_by_bits(self, k)
    }

    /// A mantissa from 1 to below 2, and an exponent. Zero and infinity give 1 and an infinite exponent; a negative
    /// number gives a NaN mantissa.
    #[inline(always)]
    fn split(self) -> (Self, Self) {
        maths::split_by_bits(self)
    }
}
