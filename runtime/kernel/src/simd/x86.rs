//! Vectors for AVX2 and AVX-512.
//!
//! Every intrinsic here is sound for one reason: these types are instantiated only by the functions of `level.rs`
//! that enable their features.

use std::arch::x86_64::*;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::Lanes;
use super::element::Float;

macro_rules! methods {
    ($(fn $name:ident($($params:tt)*) -> $result:ty = $value:expr;)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        fn $name($($params)*) -> $result {
            // SAFETY: see the module's note.
            unsafe { $value }
        }
    )*};
}

macro_rules! memory_methods {
    ($(fn $name:ident($($params:tt)*) -> $result:ty = $value:expr;)*) => {$(
        #[inline(always)]
        unsafe fn $name($($params)*) -> $result {
            // SAFETY: see the module's note; the caller vouches for the pointer.
            unsafe { $value }
        }
    )*};
}

/// What all four types spell alike, followed by their own methods.
macro_rules! vector {
    (
        $name:ident($register:ty): $element:ident, $mask:ty, $registers:literal;
        $set:ident $load:ident $store:ident $add:ident $sub:ident $mul:ident $div:ident $fma:ident $sqrt:ident
        $min:ident $max:ident $and:ident $andnot:ident $or:ident $xor:ident $round:ident $compare:ident
        $to_bits:ident $from_bits:ident $left:ident $right:ident $shift:literal;
        $($rest:tt)*
    ) => {
        #[derive(Clone, Copy)]
        pub struct $name($register);

        impl Add for $name { type Output = Self; methods!(fn add(self, other: Self) -> Self = Self($add(self.0, other.0));); }
        impl Sub for $name { type Output = Self; methods!(fn sub(self, other: Self) -> Self = Self($sub(self.0, other.0));); }
        impl Mul for $name { type Output = Self; methods!(fn mul(self, other: Self) -> Self = Self($mul(self.0, other.0));); }
        impl Div for $name { type Output = Self; methods!(fn div(self, other: Self) -> Self = Self($div(self.0, other.0));); }
        impl Neg for $name { type Output = Self; methods!(fn neg(self) -> Self = Self($xor(self.0, $set(-0.0)));); }

        impl Lanes for $name {
            type Element = $element;
            type Mask = $mask;
            const WIDTH: usize = size_of::<$register>() / size_of::<$element>();
            const REGISTERS: usize = $registers;
            const FUSED: bool = true;

            memory_methods! {
                fn load(from: *const $element) -> Self = Self($load(from));
                fn store(self, to: *mut $element) -> () = $store(to, self.0);
            }

            methods! {
                fn broadcast(x: $element) -> Self = Self($set(x));
                fn less(self, other: Self) -> $mask = $compare::<_CMP_LT_OQ>(self.0, other.0);
                fn less_equal(self, other: Self) -> $mask = $compare::<_CMP_LE_OQ>(self.0, other.0);
                fn equal(self, other: Self) -> $mask = $compare::<_CMP_EQ_OQ>(self.0, other.0);
                fn unequal(self, other: Self) -> $mask = $compare::<_CMP_NEQ_UQ>(self.0, other.0);
                fn mul_add(self, factor: Self, term: Self) -> Self = Self($fma(self.0, factor.0, term.0));
                fn sqrt(self) -> Self = Self($sqrt(self.0));
                fn abs(self) -> Self = Self($andnot($set(-0.0), self.0));
                fn copysign(self, sign: Self) -> Self = Self($or(self.abs().0, $and($set(-0.0), sign.0)));
                fn floor(self) -> Self = Self($round::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self.0));
                fn ceil(self) -> Self = Self($round::<{ _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC }>(self.0));
                fn trunc(self) -> Self = Self($round::<{ _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC }>(self.0));
                fn min_or(self, other: Self) -> Self = Self($min(self.0, other.0));
                fn max_or(self, other: Self) -> Self = Self($max(self.0, other.0));
                fn low_bits_to_exponent(self) -> Self = Self($from_bits($left::<$shift>($to_bits(self.0))));
                fn exponent_to_low_bits(self) -> Self = {
                    let whole_numbers = $set((1u64 << $element::MANTISSA_BITS) as $element);
                    Self($or($from_bits($right::<$shift>($to_bits(self.0))), whole_numbers))
                };
            }

            $($rest)*
        }
    };
}

macro_rules! avx2_methods {
    ($element:ty, $load:ident $store:ident $blend:ident $signs:ident $to_bits:ident; $lanes:expr) => {
        memory_methods! {
            fn load_masked(from: *const $element, mask: Self::Mask) -> Self = Self($load(from, $to_bits(mask)));
            fn store_masked(self, to: *mut $element, mask: Self::Mask) -> () = $store(to, $to_bits(mask), self.0);
        }
        methods! {
            fn first(count: usize) -> Self::Mask = Self($lanes).less(Self::broadcast(count.min(Self::WIDTH) as _));
            fn all(mask: Self::Mask) -> bool = $signs(mask) == (1 << Self::WIDTH) - 1;
            fn blend(mask: Self::Mask, yes: Self, no: Self) -> Self = Self($blend(no.0, yes.0, mask));
        }
    };
}

macro_rules! avx512_methods {
    ($element:ty, $load:ident $store:ident $blend:ident $scale:ident $mantissa:ident $exponent:ident $permute:ident;
     $even:expr, $odd:expr) => {
        memory_methods! {
            fn load_masked(from: *const $element, mask: Self::Mask) -> Self = Self($load(mask, from));
            fn store_masked(self, to: *mut $element, mask: Self::Mask) -> () = $store(to, mask, self.0);
        }
        methods! {
            fn first(count: usize) -> Self::Mask = ((1u32 << count.min(Self::WIDTH)) - 1) as _;
            fn all(mask: Self::Mask) -> bool = mask == !0;
            fn blend(mask: Self::Mask, yes: Self, no: Self) -> Self = Self($blend(mask, no.0, yes.0));
            fn scale(self, k: Self) -> Self = Self($scale(self.0, k.0));
            fn split(self) -> (Self, Self) = {
                // Adding zero turns -0 into 0, whose mantissa is 1.
                let x = (self + Self::broadcast(0.0)).0;
                (Self($mantissa::<_MM_MANT_NORM_1_2, _MM_MANT_SIGN_NAN>(x)), Self($exponent(x)))
            };
            fn unzip(self, other: Self) -> (Self, Self) =
                (Self($permute(self.0, $even, other.0)), Self($permute(self.0, $odd, other.0)));
        }
    };
}

/// Restores the order of the 64-bit parts after a shuffle that worked within each half of two vectors.
const HALVES_IN_ORDER: i32 = 0b11_01_10_00;

vector! {
    F64x4(__m256d): f64, __m256d, 16;
    _mm256_set1_pd _mm256_loadu_pd _mm256_storeu_pd _mm256_add_pd _mm256_sub_pd _mm256_mul_pd _mm256_div_pd
    _mm256_fmadd_pd _mm256_sqrt_pd _mm256_min_pd _mm256_max_pd _mm256_and_pd _mm256_andnot_pd _mm256_or_pd
    _mm256_xor_pd _mm256_round_pd _mm256_cmp_pd _mm256_castpd_si256 _mm256_castsi256_pd _mm256_slli_epi64
    _mm256_srli_epi64 52;
    avx2_methods!(f64, _mm256_maskload_pd _mm256_maskstore_pd _mm256_blendv_pd _mm256_movemask_pd _mm256_castpd_si256;
        _mm256_setr_pd(0.0, 1.0, 2.0, 3.0));
    methods!(fn unzip(self, other: Self) -> (Self, Self) = (
        Self(_mm256_permute4x64_pd::<HALVES_IN_ORDER>(_mm256_unpacklo_pd(self.0, other.0))),
        Self(_mm256_permute4x64_pd::<HALVES_IN_ORDER>(_mm256_unpackhi_pd(self.0, other.0))),
    ););
}

vector! {
    F32x8(__m256): f32, __m256, 16;
    _mm256_set1_ps _mm256_loadu_ps _mm256_storeu_ps _mm256_add_ps _mm256_sub_ps _mm256_mul_ps _mm256_div_ps
    _mm256_fmadd_ps _mm256_sqrt_ps _mm256_min_ps _mm256_max_ps _mm256_and_ps _mm256_andnot_ps _mm256_or_ps
    _mm256_xor_ps _mm256_round_ps _mm256_cmp_ps _mm256_castps_si256 _mm256_castsi256_ps _mm256_slli_epi32
    _mm256_srli_epi32 23;
    avx2_methods!(f32, _mm256_maskload_ps _mm256_maskstore_ps _mm256_blendv_ps _mm256_movemask_ps _mm256_castps_si256;
        _mm256_setr_ps(0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0));
    methods!(fn unzip(self, other: Self) -> (Self, Self) = {
        let even = _mm256_castps_pd(_mm256_shuffle_ps::<0b10_00_10_00>(self.0, other.0));
        let odd = _mm256_castps_pd(_mm256_shuffle_ps::<0b11_01_11_01>(self.0, other.0));
        (
            Self(_mm256_castpd_ps(_mm256_permute4x64_pd::<HALVES_IN_ORDER>(even))),
            Self(_mm256_castpd_ps(_mm256_permute4x64_pd::<HALVES_IN_ORDER>(odd))),
        )
    };);
}

vector! {
    F64x8(__m512d): f64, __mmask8, 32;
    _mm512_set1_pd _mm512_loadu_pd _mm512_storeu_pd _mm512_add_pd _mm512_sub_pd _mm512_mul_pd _mm512_div_pd
    _mm512_fmadd_pd _mm512_sqrt_pd _mm512_min_pd _mm512_max_pd _mm512_and_pd _mm512_andnot_pd _mm512_or_pd
    _mm512_xor_pd _mm512_roundscale_pd _mm512_cmp_pd_mask _mm512_castpd_si512 _mm512_castsi512_pd _mm512_slli_epi64
    _mm512_srli_epi64 52;
    avx512_methods!(f64, _mm512_maskz_loadu_pd _mm512_mask_storeu_pd _mm512_mask_blend_pd _mm512_scalef_pd
        _mm512_getmant_pd _mm512_getexp_pd _mm512_permutex2var_pd;
        _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15));
}

vector! {
    F32x16(__m512): f32, __mmask16, 32;
    _mm512_set1_ps _mm512_loadu_ps _mm512_storeu_ps _mm512_add_ps _mm512_sub_ps _mm512_mul_ps _mm512_div_ps
    _mm512_fmadd_ps _mm512_sqrt_ps _mm512_min_ps _mm512_max_ps _mm512_and_ps _mm512_andnot_ps _mm512_or_ps
    _mm512_xor_ps _mm512_roundscale_ps _mm512_cmp_ps_mask _mm512_castps_si512 _mm512_castsi512_ps _mm512_slli_epi32
    _mm512_srli_epi32 23;
    avx512_methods!(f32, _mm512_maskz_loadu_ps _mm512_mask_storeu_ps _mm512_mask_blend_ps _mm512_scalef_ps
        _mm512_getmant_ps _mm512_getexp_ps _mm512_permutex2var_ps;
        _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30),
        _mm512_setr_epi32(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31));
}
