//! Vectors for AVX2 and AVX-512.
//!
//! Every intrinsic here is sound for one reason: these types are instantiated only by the functions of `level.rs`
//! that enable their features.

use std::arch::x86_64::*;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::Lanes;
use super::element::Float;
use super::pair::Pair;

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
    ($element:ty, $load:ident $blend:ident $signs:ident $to_bits:ident $from_bits:ident $halves:ident;
     $even:expr, $odd:expr) => {
        type Looped = Pair<Self>;

        memory_methods! {
            fn load_masked(from: *const $element, mask: Self::Mask) -> Self = Self($load(from, $to_bits(mask)));
            fn store_first(self, to: *mut $element, count: usize) -> () =
                store_bytes(to.cast(), $to_bits(self.0), count.min(Self::WIDTH) * size_of::<$element>());
        }
        methods! {
            fn first(count: usize) -> Self::Mask = {
                let bytes = count.min(Self::WIDTH) * size_of::<$element>();
                $from_bits(_mm256_loadu_si256(ONES_THEN_ZEROS.0.as_ptr().cast::<u8>().add(32 - bytes).cast()))
            };
            fn all(mask: Self::Mask) -> bool = $signs(mask) == (1 << Self::WIDTH) - 1;
            fn blend(mask: Self::Mask, yes: Self, no: Self) -> Self = Self($blend(no.0, yes.0, mask));
            // Moving lanes between the halves of a vector is slow, so it is done only once.
            fn unzip(self, other: Self, is_last_round: bool) -> (Self, Self) = match is_last_round {
                true => (Self($halves::<0x20>(self.0, other.0)), Self($halves::<0x31>(self.0, other.0))),
                false => (Self($even(self.0, other.0)), Self($odd(self.0, other.0))),
            };
        }
    };
}

macro_rules! avx512_methods {
    ($element:ty, $load:ident $store:ident $blend:ident $scale:ident $mantissa:ident $exponent:ident $permute:ident;
     $even:expr, $odd:expr) => {
        type Looped = Self;

        memory_methods! {
            fn load_masked(from: *const $element, mask: Self::Mask) -> Self = Self($load(mask, from));
            fn store_first(self, to: *mut $element, count: usize) -> () = $store(to, Self::first(count), self.0);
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
            fn unzip(self, other: Self, _is_last_round: bool) -> (Self, Self) =
                (Self($permute(self.0, $even, other.0)), Self($permute(self.0, $odd, other.0)));
        }
    };
}

/// Each mask of the first lanes is a window on these 64 bytes.
#[repr(align(64))]
struct Masks([i64; 8]);
const ONES_THEN_ZEROS: &Masks = &Masks([-1, -1, -1, -1, 0, 0, 0, 0]);

/// Stores the first bytes of `x`, a multiple of four. AVX2's masked store is microcoded on AMD's CPUs.
///
/// # Safety
/// `to` is valid for that many bytes.
#[inline(always)]
unsafe fn store_bytes(mut to: *mut u8, x: __m256i, bytes: usize) {
    // SAFETY: see the module's note; each store takes one bit of `bytes`.
    unsafe {
        if bytes == 32 {
            return _mm256_storeu_si256(to.cast(), x);
        }
        let mut rest = _mm256_castsi256_si128(x);
        if bytes & 16 != 0 {
            _mm_storeu_si128(to.cast(), rest);
            (to, rest) = (to.add(16), _mm256_extracti128_si256::<1>(x));
        }
        if bytes & 8 != 0 {
            _mm_storeu_si64(to, rest);
            (to, rest) = (to.add(8), _mm_srli_si128::<8>(rest));
        }
        if bytes & 4 != 0 {
            _mm_storeu_si32(to, rest);
        }
    }
}

vector! {
    F64x4(__m256d): f64, __m256d, 16;
    _mm256_set1_pd _mm256_loadu_pd _mm256_storeu_pd _mm256_add_pd _mm256_sub_pd _mm256_mul_pd _mm256_div_pd
    _mm256_fmadd_pd _mm256_sqrt_pd _mm256_min_pd _mm256_max_pd _mm256_and_pd _mm256_andnot_pd _mm256_or_pd
    _mm256_xor_pd _mm256_round_pd _mm256_cmp_pd _mm256_castpd_si256 _mm256_castsi256_pd _mm256_slli_epi64
    _mm256_srli_epi64 52;
    avx2_methods!(f64, _mm256_maskload_pd _mm256_blendv_pd _mm256_movemask_pd _mm256_castpd_si256 _mm256_castsi256_pd
        _mm256_permute2f128_pd; _mm256_unpacklo_pd, _mm256_unpackhi_pd);
}

vector! {
    F32x8(__m256): f32, __m256, 16;
    _mm256_set1_ps _mm256_loadu_ps _mm256_storeu_ps _mm256_add_ps _mm256_sub_ps _mm256_mul_ps _mm256_div_ps
    _mm256_fmadd_ps _mm256_sqrt_ps _mm256_min_ps _mm256_max_ps _mm256_and_ps _mm256_andnot_ps _mm256_or_ps
    _mm256_xor_ps _mm256_round_ps _mm256_cmp_ps _mm256_castps_si256 _mm256_castsi256_ps _mm256_slli_epi32
    _mm256_srli_epi32 23;
    avx2_methods!(f32, _mm256_maskload_ps _mm256_blendv_ps _mm256_movemask_ps _mm256_castps_si256 _mm256_castsi256_ps
        _mm256_permute2f128_ps; _mm256_shuffle_ps::<0b10_00_10_00>, _mm256_shuffle_ps::<0b11_01_11_01>);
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
