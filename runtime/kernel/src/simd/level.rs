//! The SIMD levels, and the choice between them at run time.

use std::sync::LazyLock;

use super::portable::Portable;
use super::{Element, Lanes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Level {
    Portable,
    Avx2,
    Avx512,
}

impl Level {
    pub const ALL: [Self; 3] = [Self::Portable, Self::Avx2, Self::Avx512];

    /// The best level of this CPU, capped by `FUSEDML_SIMD`. It never changes, so neither do the bits of a sum.
    #[inline]
    pub fn active() -> Self {
        static ACTIVE: LazyLock<Level> = LazyLock::new(|| {
            let cap = std::env::var("FUSEDML_SIMD").unwrap_or_default();
            let named = Level::ALL.into_iter().find(|level| level.name() == cap);
            Level::detect().min(named.unwrap_or(Level::Avx512))
        });
        *ACTIVE
    }

    pub fn name(self) -> &'static str {
        ["portable", "avx2", "avx512"][self as usize]
    }

    /// The best level of this CPU.
    pub fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("bmi2") {
            let wide = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512dq");
            return if wide { Self::Avx512 } else { Self::Avx2 };
        }
        Self::Portable
    }
}

/// Work that is written once for every level. `run` must be `#[inline(always)]`, as must all that it calls on
/// vectors, since only inlined code gets the level's instructions.
pub trait Job<T: Element> {
    type Output;
    fn run<V: Lanes<Element = T>>(self) -> Self::Output;
}

/// Whether the target has fused multiply-add with no need to ask the CPU.
const ALWAYS_FUSED: bool = cfg!(target_arch = "aarch64");

pub(super) fn on_portable<T: Element, J: Job<T>>(job: J) -> J::Output {
    job.run::<Portable<T, 4, ALWAYS_FUSED>>()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,bmi2")]
pub(super) fn on_avx2<T: Element, J: Job<T>>(job: J) -> J::Output {
    job.run::<T::Avx2>()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512dq,avx2,fma,bmi2")]
pub(super) fn on_avx512<T: Element, J: Job<T>>(job: J) -> J::Output {
    job.run::<T::Avx512>()
}

/// Runs the job on the active level.
#[inline]
pub fn specialise<T: Element, J: Job<T>>(job: J) -> J::Output {
    match Level::active() {
        // SAFETY: the active level is one that this CPU has.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { on_avx512(job) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe { on_avx2(job) },
        _ => on_portable(job),
    }
}

/// Runs plain loops with the instructions of the active level, which changes none of their bits. The closure, and all
/// that it calls in those loops, must be `#[inline(always)]`.
#[inline]
pub fn vectorised<R>(loops: impl FnOnce() -> R) -> R {
    struct Loops<F>(F);
    impl<R, F: FnOnce() -> R> Job<f64> for Loops<F> {
        type Output = R;
        #[inline(always)]
        fn run<V: Lanes<Element = f64>>(self) -> R {
            self.0()
        }
    }
    specialise(Loops(loops))
}

/// Runs the job on one lane that rounds as the active level does.
#[inline]
pub fn on_one_lane<J: Job<f64>>(job: J) -> J::Output {
    #[cfg(target_arch = "x86_64")]
    if Level::active() > Level::Portable {
        #[target_feature(enable = "avx2,fma")]
        fn fused<J: Job<f64>>(job: J) -> J::Output {
            job.run::<Portable<f64, 1, true>>()
        }
        // SAFETY: every level above the portable one has these features.
        return unsafe { fused(job) };
    }
    job.run::<Portable<f64, 1, ALWAYS_FUSED>>()
}
