//! The two generators whose numbers SystemDS draws.

use std::f64::consts::TAU;

use crate::kernel::UnaryOp;
use crate::kernel::tile::primitives;

pub const NORMAL_PAIRS: usize = 128;
const MULTIPLIER: u64 = 0x5_DEEC_E66D;

/// The map `x -> a x + c` that takes an [`Lcg`] some steps ahead.
#[derive(Clone, Copy)]
struct Leap(u64, u64);

impl Leap {
    const STEP: Self = Self(MULTIPLIER, 11 << 16);

    #[inline]
    const fn apply(self, state: u64) -> u64 {
        state.wrapping_mul(self.0).wrapping_add(self.1)
    }

    const fn then(self, next: Self) -> Self {
        Self(self.0.wrapping_mul(next.0), next.apply(self.1))
    }

    const fn of(mut steps: usize) -> Self {
        let (mut leap, mut power) = (Self(1, 0), Self::STEP);
        while steps > 0 {
            if steps & 1 == 1 {
                leap = leap.then(power);
            }
            (power, steps) = (power.then(power), steps >> 1);
        }
        leap
    }
}

/// `java.util.Random`. Its 48 bits of state are the high ones here, so that no step needs a mask.
#[derive(Clone, Copy, PartialEq)]
pub struct Lcg(u64);

impl Lcg {
    pub fn new(seed: i64) -> Self {
        Self((seed as u64 ^ MULTIPLIER) << 16)
    }

    /// The generator as it is after this many calls of [`Self::double`].
    pub fn after(self, doubles: usize) -> Self {
        Self(Leap::of(2 * doubles).apply(self.0))
    }

    #[inline]
    fn bits(&mut self, count: u32) -> u32 {
        self.0 = Leap::STEP.apply(self.0);
        (self.0 >> (64 - count)) as u32
    }

    /// The next two states. Both come from the old one, so that neither waits for the other.
    #[inline]
    fn two_steps(&mut self) -> [u64; 2] {
        let first = Leap::STEP.apply(self.0);
        self.0 = const { Leap::of(2) }.apply(self.0);
        [first, self.0]
    }

    #[inline]
    pub fn double(&mut self) -> f64 {
        let [high, low] = self.two_steps();
        ((high >> 38 << 27 | low >> 37) as i64) as f64 / (1u64 << 53) as f64
    }

    /// Writes `map(self.double())` to every cell.
    #[inline]
    pub fn fill(&mut self, out: &mut [f64], map: impl Fn(f64) -> f64) {
        let (pairs, tail) = out.as_chunks_mut();
        for pair in pairs {
            let mut fork = *self;
            *pair = [map(fork.double()), map(fork.double())];
            self.0 = const { Leap::of(4) }.apply(self.0);
        }
        tail.iter_mut().for_each(|cell| *cell = map(self.double()));
    }

    /// [`normal_pair`] in vectors, which may round otherwise, for at most [`NORMAL_PAIRS`] pairs.
    pub fn fill_normal(&mut self, out: &mut [f64]) {
        self.fill(out, |draw| draw);
        let (pairs, apply) = (out.as_chunks_mut::<2>().0, primitives::<f64>().apply);
        let mut parts = [[0.0; NORMAL_PAIRS]; 3];
        let [radii, cosines, sines] = parts.each_mut().map(|part| &mut part[..pairs.len()]);
        for (at, &[for_radius, for_angle]) in pairs.iter().enumerate() {
            (radii[at], cosines[at], sines[at]) = (for_radius, TAU * for_angle, TAU * for_angle);
        }
        apply(UnaryOp::Log, radii);
        radii.iter_mut().for_each(|x| *x *= -2.0);
        apply(UnaryOp::Sqrt, radii);
        apply(UnaryOp::Cos, cosines);
        apply(UnaryOp::Sin, sines);
        (0..pairs.len()).for_each(|at| pairs[at] = [radii[at] * cosines[at], radii[at] * sines[at]]);
    }

    #[inline]
    fn long(&mut self) -> i64 {
        let [high, low] = self.two_steps().map(|state| state as i64 >> 32);
        (high << 32).wrapping_add(low)
    }

    /// One of `0..bound`, which is in `1..2^31`.
    #[inline]
    pub fn below(&mut self, bound: u32) -> u32 {
        if bound.is_power_of_two() {
            return ((u64::from(bound) * u64::from(self.bits(31))) >> 31) as u32;
        }
        loop {
            let drawn = self.bits(31);
            if drawn - drawn % bound + (bound - 1) < 1 << 31 {
                return drawn % bound;
            }
        }
    }

    /// Draws from `0..bound`, which is in `1..2^63`.
    #[inline]
    pub fn below_long(&mut self, bound: u64) -> impl Iterator<Item = u64> {
        // The quotient from the reciprocal is at most 1 too small, and is ready sooner than that of a division.
        let reciprocal = u128::from(u64::MAX / bound);
        std::iter::repeat_with(move || {
            loop {
                let drawn = (self.long() & i64::MAX) as u64;
                let rest = drawn - ((u128::from(drawn) * reciprocal) >> 64) as u64 * bound;
                let rest = rest.min(rest.wrapping_sub(bound));
                if drawn - rest + (bound - 1) < 1 << 63 {
                    return rest;
                }
            }
        })
    }
}

/// Two standard normal values from two uniform ones, by Box and Muller's method.
#[inline]
pub fn normal_pair(for_radius: f64, for_angle: f64) -> [f64; 2] {
    let (radius, (sin, cos)) = ((-2.0 * for_radius.ln()).sqrt(), (TAU * for_angle).sin_cos());
    [radius * cos, radius * sin]
}

/// WELL1024a.
pub struct Well {
    words: [u32; 32],
    at: usize,
}

impl Well {
    /// The generator of the seeds of a matrix's blocks.
    pub fn from_lcg(mut lcg: Lcg) -> Self {
        Self { words: std::array::from_fn(|_| lcg.bits(32)), at: 0 }
    }

    /// Spreads the seed over the state as the Mersenne Twister does.
    pub fn new(seed: i64) -> Self {
        let mut words = [0; 32];
        (words[0], words[1]) = ((seed >> 32) as u32, seed as u32);
        for at in 2..words.len() {
            let earlier = words[at - 2] as i32;
            words[at] = ((earlier ^ (earlier >> 30)) as u32).wrapping_mul(1_812_433_253).wrapping_add(at as u32);
        }
        Self { words, at: 0 }
    }

    #[inline]
    fn word(&mut self) -> u32 {
        let [first, a, b, c, z] = [0, 3, 24, 10, 31].map(|offset| self.words[(self.at + offset) % 32]);
        let (p, q) = (first ^ a ^ (a >> 8), b ^ (b << 19) ^ c ^ (c << 14));
        self.words[self.at % 32] = p ^ q;
        self.at = (self.at + 31) % 32;
        self.words[self.at] = z ^ (z << 11) ^ p ^ (p << 7) ^ q ^ (q << 13);
        self.words[self.at]
    }

    pub fn long(&mut self) -> i64 {
        (u64::from(self.word()) << 32 | u64::from(self.word())) as i64
    }

    #[inline]
    pub fn double(&mut self) -> f64 {
        (i64::from(self.word() >> 6) << 26 | i64::from(self.word() >> 6)) as f64 / (1u64 << 52) as f64
    }
}
