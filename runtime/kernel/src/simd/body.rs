//! The kernel ABI: a safe [`Body`] says what happens to one vector of cells, and one loop drives it over a tile.

use std::marker::PhantomData;

use super::{Element, Job, Lanes, Level, Vector, level};

/// The most lanes that any vector has.
pub const MAX_WIDTH: usize = 16;

/// The generated part of a cell loop.
pub trait Body<const INPUTS: usize, const OUTPUTS: usize> {
    /// For each output: none if it is stored, or how it is reduced.
    const FOLDS: [Option<Fold>; OUTPUTS];

    /// Must be `#[inline(always)]`, or it runs without the level's instructions.
    fn cells<V: Vector>(inputs: [V; INPUTS]) -> [V; OUTPUTS];
}

/// An associative reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum,
    Min,
    Max,
    Prod,
}

impl Fold {
    #[inline(always)]
    pub const fn identity(self) -> f64 {
        match self {
            Self::Sum => 0.0,
            Self::Min => f64::INFINITY,
            Self::Max => f64::NEG_INFINITY,
            Self::Prod => 1.0,
        }
    }

    #[inline(always)]
    pub fn combine<V: Lanes>(self, total: V, x: V) -> V {
        match self {
            Self::Sum => total + x,
            Self::Min => total.min(x),
            Self::Max => total.max(x),
            Self::Prod => total * x,
        }
    }

    #[inline(always)]
    pub fn apply<T: Element>(self, total: T, x: T) -> T {
        self.combine(super::portable::Portable::<T, 1, false>([total]), super::portable::Portable([x])).0[0]
    }
}

/// Memory that the next tile will read. A stage fetches it bit by bit while it computes, so that memory never idles.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Ahead {
    /// An address, which is never read: it need not be valid.
    pub at: usize,
    pub bytes: usize,
}

impl Ahead {
    /// Spreads the fetching over this many ticks, of at most a cache line each. With nothing to fetch, ticks name
    /// the stack, since an unmapped address would cost a walk of the page tables each time.
    #[inline(always)]
    pub fn over(self, ticks: usize, cache: Cache) -> Prefetch {
        if self.bytes == 0 {
            return Prefetch { at: (&raw const self).addr(), step: 0, cache };
        }
        // A division of floats is much cheaper than one of integers.
        let step = (self.bytes as u32 as f32 / ticks as u32 as f32 + 0.99) as usize;
        Prefetch { at: self.at, step: step.min(64), cache }
    }

    /// The same for [`Prefetch::tick_at`], over this many vectors.
    #[inline(always)]
    pub fn over_vectors<V: Lanes>(self, vectors: usize, cache: Cache) -> Prefetch {
        self.over(vectors * size_of::<V>() / 64, cache)
    }

    /// Splits off the first bytes.
    #[inline]
    pub fn take(&mut self, bytes: usize) -> Self {
        let taken = Self { at: self.at, bytes: bytes.min(self.bytes) };
        *self = Self { at: self.at + taken.bytes, bytes: self.bytes - taken.bytes };
        taken
    }

    /// Fetches all of it now.
    #[inline]
    pub fn fetch(self) {
        (self.at..self.at + self.bytes).step_by(64).for_each(|at| prefetch(at, Cache::First));
    }
}

pub struct Prefetch {
    at: usize,
    step: usize,
    cache: Cache,
}

impl Prefetch {
    #[inline(always)]
    pub fn tick(&mut self) {
        prefetch(self.at, self.cache);
        self.at = self.at.wrapping_add(self.step);
    }

    /// Ticks once for each cache line's worth of the vectors in an unrolled run, of which this is the `nth`.
    #[inline(always)]
    pub fn tick_at<V: Lanes>(&mut self, nth: usize) {
        if (nth * size_of::<V>()).is_multiple_of(64) {
            self.tick();
        }
    }
}

/// Where a prefetched line should wait: in the first cache only if the stage has little else there.
#[derive(Clone, Copy, Debug)]
pub enum Cache {
    First,
    Second,
}

/// Fetches the cache line at any address.
#[inline(always)]
pub fn prefetch(address: usize, cache: Cache) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault, and every x86-64 CPU has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        match cache {
            Cache::First => _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address)),
            Cache::Second => _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(address)),
        }
    }
    let _ = (address, cache);
}

/// One input of a loop.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Stream<T> {
    pub at: *const T,
    /// 1 if a row is `len` cells; 0 if it is one value, repeated [`MAX_WIDTH`] times.
    pub step: usize,
    pub row_step: isize,
}

/// One run of a loop, over `rows` rows of `len` cells.
///
/// A stored output is those cells with no gaps, which are either those of an input or apart from every input. A
/// reduced one is [`MAX_WIDTH`] running totals: a row's cell `i` joins the total at `i` modulo the width of
/// [`Lanes::Looped`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LoopCall<T> {
    pub rows: usize,
    pub len: usize,
    pub inputs: *const Stream<T>,
    pub outputs: *const *mut T,
    pub ahead: Ahead,
}

/// A compiled loop. The caller vouches for the CPU's level, and for as many inputs and outputs as the body has.
pub type Entry<T> = unsafe extern "C" fn(&LoopCall<T>);

/// The body compiled for the active level.
pub fn entry<T: Element, B: Body<I, O>, const I: usize, const O: usize>() -> Entry<T> {
    match Level::active() {
        Level::Portable => entry_at::<T, B, I, O, { Level::Portable as u8 }>,
        Level::Avx2 => entry_at::<T, B, I, O, { Level::Avx2 as u8 }>,
        Level::Avx512 => entry_at::<T, B, I, O, { Level::Avx512 as u8 }>,
    }
}

/// The body compiled for one level, given as `Level as u8`.
///
/// # Safety
/// As for [`Entry`] and [`LoopCall`].
pub unsafe extern "C" fn entry_at<T: Element, B: Body<I, O>, const I: usize, const O: usize, const LEVEL: u8>(
    call: &LoopCall<T>,
) {
    let job = Drive::<T, B, I, O>(call, PhantomData);
    #[cfg(target_arch = "x86_64")]
    if const { LEVEL == Level::Avx512 as u8 } {
        // SAFETY: the caller vouches for the level.
        unsafe { level::on_avx512(job) }
    } else if const { LEVEL == Level::Avx2 as u8 } {
        // SAFETY: as above.
        unsafe { level::on_avx2(job) }
    } else {
        level::on_portable(job)
    }
    #[cfg(not(target_arch = "x86_64"))]
    level::on_portable(job)
}

struct Drive<'a, T, B, const I: usize, const O: usize>(&'a LoopCall<T>, PhantomData<B>);

impl<T: Element, B: Body<I, O>, const I: usize, const O: usize> Job<T> for Drive<'_, T, B, I, O> {
    type Output = ();

    #[inline(always)]
    fn run<V: Lanes<Element = T>>(self) {
        self.drive::<V::Looped>();
    }
}

impl<T: Element, B: Body<I, O>, const I: usize, const O: usize> Drive<'_, T, B, I, O> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "iterators slow the compilation of every kernel")]
    fn drive<V: Lanes<Element = T>>(self) {
        let LoopCall { rows, len, inputs, outputs, ahead } = *self.0;
        // SAFETY: only `entry_at` makes this job, and its caller vouches for every pointer and length. Each vector's
        // inputs are loaded before its outputs are stored, so an output may be an input.
        unsafe {
            let (starts, mut outputs) = (&*inputs.cast::<[Stream<T>; I]>(), *outputs.cast::<[*mut T; O]>());
            let (mut cells, mut totals) = ([V::splat(0.0); I], [V::splat(0.0); O]);
            for o in 0..O {
                if B::FOLDS[o].is_some() {
                    totals[o] = V::load(outputs[o]);
                }
            }
            let mut prefetch = ahead.over(rows * (len / V::WIDTH), Cache::Second);
            let mask = V::first(len % V::WIDTH);
            for row in 0..rows {
                let (mut inputs, mut done) = (*starts, 0);
                for i in 0..I {
                    inputs[i].at = inputs[i].at.offset(row as isize * inputs[i].row_step);
                }
                macro_rules! step {
                    ($is_whole:expr) => {{
                        let is_whole = $is_whole;
                        if is_whole {
                            prefetch.tick();
                            for i in 0..I {
                                cells[i] = V::load(inputs[i].at);
                                inputs[i].at = inputs[i].at.add(inputs[i].step * V::WIDTH);
                            }
                        } else {
                            std::hint::cold_path();
                            for i in 0..I {
                                // Spare lanes repeat a real cell, so that they take no slow path of their own.
                                cells[i] =
                                    V::blend(mask, V::load_masked(inputs[i].at, mask), V::broadcast(*inputs[i].at));
                            }
                        }
                        let results = B::cells(cells);
                        if is_whole {
                            for o in 0..O {
                                match B::FOLDS[o] {
                                    None => results[o].store(outputs[o].add(done)),
                                    Some(fold) => totals[o] = fold.combine(totals[o], results[o]),
                                }
                            }
                        } else {
                            std::hint::cold_path();
                            for o in 0..O {
                                match B::FOLDS[o] {
                                    None => results[o].store_first(outputs[o].add(done), len - done),
                                    Some(fold) => {
                                        totals[o] = V::blend(mask, fold.combine(totals[o], results[o]), totals[o])
                                    }
                                }
                            }
                        }
                    }};
                }
                // One copy of the body compiles faster than two, but holds all its operands in registers at once.
                if const { I + O <= 4 } {
                    while done < len {
                        step!(len - done >= V::WIDTH);
                        done += V::WIDTH;
                    }
                } else {
                    while done + V::WIDTH <= len {
                        step!(true);
                        done += V::WIDTH;
                    }
                    if done < len {
                        step!(false);
                    }
                }
                for o in 0..O {
                    if B::FOLDS[o].is_none() {
                        outputs[o] = outputs[o].add(len);
                    }
                }
            }
            for o in 0..O {
                if B::FOLDS[o].is_some() {
                    totals[o].store(outputs[o]);
                }
            }
        }
    }
}
