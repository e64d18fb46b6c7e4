//! Two vectors that work as one. Their instructions alternate, so one runs while the other waits for a result.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::Lanes;

#[derive(Clone, Copy)]
pub struct Pair<V>(V, V);

/// Methods that do the same to each half.
macro_rules! by_halves {
    ($result:ty: $($name:ident($($other:ident),*))*) => {$(
        #[inline(always)]
        fn $name(self $(, $other: Self)*) -> $result {
            Pair(self.0.$name($($other.0),*), self.1.$name($($other.1),*))
        }
    )*};
}

macro_rules! arithmetic {
    ($($trait:ident $name:ident($($other:ident)?)),*) => {$(
        impl<V: Lanes> $trait for Pair<V> {
            type Output = Self;
            by_halves!(Self: $name($($other)?));
        }
    )*};
}

arithmetic!(Add add(other), Sub sub(other), Mul mul(other), Div div(other), Neg neg());

impl<V: Lanes> Lanes for Pair<V> {
    type Element = V::Element;
    type Mask = Pair<V::Mask>;
    type Looped = Self;
    const WIDTH: usize = 2 * V::WIDTH;
    const REGISTERS: usize = V::REGISTERS / 2;
    const FUSED: bool = V::FUSED;

    #[inline(always)]
    fn broadcast(x: V::Element) -> Self {
        let half = V::broadcast(x);
        Pair(half, half)
    }

    #[inline(always)]
    unsafe fn load(from: *const V::Element) -> Self {
        // SAFETY: the caller vouches for both halves.
        unsafe { Pair(V::load(from), V::load(from.add(V::WIDTH))) }
    }

    #[inline(always)]
    unsafe fn load_masked(from: *const V::Element, mask: Self::Mask) -> Self {
        // SAFETY: the caller vouches for the mask's lanes.
        unsafe { Pair(V::load_masked(from, mask.0), V::load_masked(from.wrapping_add(V::WIDTH), mask.1)) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut V::Element) {
        // SAFETY: the caller vouches for both halves.
        unsafe {
            self.0.store(to);
            self.1.store(to.add(V::WIDTH));
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut V::Element, count: usize) {
        // SAFETY: the caller vouches for `count` cells, or for all.
        unsafe {
            if count < V::WIDTH {
                return self.0.store_first(to, count);
            }
            self.0.store(to);
            self.1.store_first(to.add(V::WIDTH), count - V::WIDTH);
        }
    }

    #[inline(always)]
    fn first(count: usize) -> Self::Mask {
        Pair(V::first(count), V::first(count.saturating_sub(V::WIDTH)))
    }

    #[inline(always)]
    fn all(mask: Self::Mask) -> bool {
        V::all(mask.0) & V::all(mask.1)
    }

    #[inline(always)]
    fn blend(mask: Self::Mask, yes: Self, no: Self) -> Self {
        Pair(V::blend(mask.0, yes.0, no.0), V::blend(mask.1, yes.1, no.1))
    }

    by_halves!(Self::Mask: less(other) less_equal(other) equal(other) unequal(other));
    by_halves!(Self: mul_add(factor, term) sqrt() abs() copysign(sign) floor() ceil() trunc() min_or(other) max_or(other)
        low_bits_to_exponent() exponent_to_low_bits());
}
