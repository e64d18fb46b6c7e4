//! Elementary functions on vectors, within 4 ulp over the whole range. A lane's result depends on that lane alone.
//!
//! The polynomials are Chebyshev fits, lowest power first.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LOG2_E, SQRT_2};

use super::element::Float;
use super::vector::{by_lane, indicator};
use super::{Element, Lanes, Vector};

/// `(e^r - 1 - r) / r^2`, for `|r|` up to `ln(2) / 2`.
#[rustfmt::skip]
const EXP: [&[f64]; 2] = [
    &[0.5, 0.16666576989698775, 0.041666554617204574, 0.008363179052722578, 0.0013926183587713494],
    &[0.5000000000000001, 0.16666666666666669, 0.04166666666662413, 0.008333333333330062, 0.0013888888917213717,
      0.00019841269863053618, 2.4801521295954376e-5, 2.7557268459997064e-6, 2.7620088445409746e-7, 2.510038549551032e-8],
];
/// `(2 atanh(s) / s - 2) / z`, where `z = s^2` and `|s|` is at most `3 - 2 sqrt(2)`.
#[rustfmt::skip]
const LOG: [&[f64]; 2] = [
    &[0.6666668504515603, 0.39988778282162807, 0.2958005304318844],
    &[0.6666666666666666, 0.4000000000000088, 0.2857142857080323, 0.2222222239180047, 0.18181795630884753,
      0.15386240205813478, 0.13268759668560612, 0.13086767009948175],
];
/// `(sin(r) / r - 1) / z` and `(cos(r) - 1) / z`, where `z = r^2` and `|r|` is at most `pi / 4`.
#[rustfmt::skip]
const SIN: &[f64] = &[-0.16666666666666666, 0.008333333333330936, -0.00019841269836740532, 2.7557316093198404e-6,
    -2.5051129896450185e-8, 1.5917988979397435e-10];
#[rustfmt::skip]
const COS: &[f64] = &[-0.5, 0.04166666666666664, -0.0013888888888880734, 2.480158729366189e-5, -2.7557315555381283e-7,
    2.0875885001628906e-9, -1.136789634714201e-11];
/// `(atan(t) / t - 1) / z`, where `z = t^2` and `|t|` is at most `sqrt(2) - 1`; and the same of `asin`, up to a half.
#[rustfmt::skip]
const ATAN: &[f64] = &[-0.3333333333333333, 0.1999999999999548, -0.14285714284657894, 0.11111111014561013,
    -0.09090904549884611, 0.07692182535116648, -0.06664502215671447, 0.058580687568615106, -0.05085030492810941,
    0.03921955253255129, -0.019162068915902577];
#[rustfmt::skip]
const ASIN: &[f64] = &[0.16666666666666669, 0.07499999999998433, 0.04464285714635543, 0.030381944138531247,
    0.02237217294214989, 0.017352392720869973, 0.013971212973552933, 0.011479177415184906, 0.01032281435018578,
    0.005457506718640358, 0.01740087944269402, -0.014851887071247204, 0.028757851367421566];
/// What rounding takes from a quarter turn.
const HALF_PI_LOW: [f64; 2] = [-4.371139000186243e-8, 6.123233995736766e-17];
/// Sums whose leading parts have few bits, so that their products with a small whole number are exact.
const LN_2: [[f64; 2]; 2] = [[0.693115234375, 3.1946184945309415e-5], [0.6931471803691238, 1.9082149292705877e-10]];
const HALF_PI: [f64; 4] = [1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32];

/// The first of a pair for `f32`, the second for `f64`.
#[inline(always)]
fn pick<V: Lanes, C: Copy>(pair: [C; 2]) -> C {
    pair[usize::from(V::Element::IS_DOUBLE)]
}

/// From here up to twice this, the spacing of floats is 1.
#[inline(always)]
fn whole_numbers<V: Lanes>() -> f64 {
    (1u64 << V::Element::MANTISSA_BITS) as f64
}

/// Even and odd powers are two chains, which halves the latency.
#[inline(always)]
fn polynomial<V: Lanes>(x: V, coefficients: &[f64]) -> V {
    let (square, count) = (x * x, coefficients.len());
    let (mut behind, mut ahead) = (V::splat(coefficients[count - 1]), V::splat(coefficients[count - 2]));
    let mut next = count - 2;
    while next > 0 {
        next -= 1;
        (behind, ahead) = (ahead, behind.mul_add(square, V::splat(coefficients[next])));
    }
    behind.mul_add(x, ahead)
}

/// The whole number nearest to `x * factor`, which must be small.
#[inline(always)]
fn nearest<V: Lanes>(x: V, factor: f64) -> V {
    let shift = V::splat(1.5 * whole_numbers::<V>());
    x.mul_add(V::splat(factor), shift) - shift
}

#[inline(always)]
fn power_of_two<V: Lanes>(k: V) -> V {
    (k + V::splat(whole_numbers::<V>() + f64::from(V::Element::EXPONENT_BIAS))).low_bits_to_exponent()
}

#[inline(always)]
pub(super) fn scale_by_bits<V: Lanes>(x: V, k: V) -> V {
    if V::all(k.abs().less(V::splat(f64::from(V::Element::EXPONENT_BIAS - 2)))) {
        return x * power_of_two(k);
    }
    std::hint::cold_path();
    let half = (k * V::splat(0.5)).floor();
    x * power_of_two(half) * power_of_two(k - half)
}

/// The mantissa and exponent of a positive number that is normal, as is its inverse.
#[inline(always)]
fn split_normal<V: Lanes>(x: V) -> (V, V) {
    let exponent = x.exponent_to_low_bits() - V::splat(whole_numbers::<V>() + f64::from(V::Element::EXPONENT_BIAS));
    (x * power_of_two(-exponent), exponent)
}

#[inline(always)]
pub(super) fn split_by_bits<V: Lanes>(x: V) -> (V, V) {
    let largest = pick::<V, _>([1e37, 1e307]);
    if V::all(x.max_or(V::splat(1.0 / largest)).min_or(V::splat(largest)).equal(x)) {
        return split_normal(x);
    }
    std::hint::cold_path();
    let (zero, one, infinity) = (V::splat(0.0), V::splat(1.0), V::splat(f64::INFINITY));
    // Scaling toward 1 first makes denormals normal, and keeps the inverse of the exponent in range.
    let shift = V::blend(x.less(one), V::splat(64.0), V::splat(-64.0));
    let (mantissa, exponent) = split_normal(x.abs() * power_of_two(shift));
    let mantissa = V::blend(zero.less_equal(x), mantissa, V::splat(f64::NAN));
    let (at_zero, at_infinity) = (x.equal(zero), x.equal(infinity));
    (
        V::blend(at_zero, one, V::blend(at_infinity, one, mantissa)),
        V::blend(at_zero, -infinity, V::blend(at_infinity, infinity, exponent - shift)),
    )
}

/// `(q, k)` such that `e^(x + low) = (1 + q) * 2^k`.
#[inline(always)]
fn exp_parts<V: Lanes>(x: V, low: Option<V>) -> (V, V) {
    let [ln_2_high, ln_2_low] = pick::<V, _>(LN_2);
    let k = nearest(x, LOG2_E);
    let mut r = k.mul_add(V::splat(-ln_2_low), k.mul_add(V::splat(-ln_2_high), x));
    if let Some(low) = low {
        r = r + low;
    }
    (polynomial(r, pick::<V, _>(EXP)).mul_add(r * r, r), k)
}

#[inline(always)]
pub(super) fn exp<V: Lanes>(x: V) -> V {
    let saturated = V::splat(pick::<V, _>([105.0, 750.0]));
    let (q, k) = exp_parts(saturated.min_or((-saturated).max_or(x)), None);
    (q + V::splat(1.0)).scale(k)
}

#[inline(always)]
pub(super) fn tanh<V: Lanes>(x: V) -> V {
    let one = V::splat(1.0);
    let (q, k) = exp_parts(V::splat(40.0).min_or(x.abs() + x.abs()), None);
    let power = power_of_two(k);
    let exp_minus_one = power.mul_add(q, power - one);
    (exp_minus_one / (exp_minus_one + V::splat(2.0))).copysign(x)
}

/// `e^|x| / 2`, which is finite for longer than `e^|x|`, and the parts of the latter.
#[inline(always)]
fn half_exp<V: Lanes>(x: V) -> (V, (V, V)) {
    let (q, k) = exp_parts(V::splat(pick::<V, _>([105.0, 750.0])).min_or(x.abs()), None);
    ((q + V::splat(1.0)).scale(k - V::splat(1.0)), (q, k))
}

#[inline(always)]
pub(super) fn cosh<V: Lanes>(x: V) -> V {
    let half = half_exp(x).0;
    half + V::splat(0.25) / half
}

#[inline(always)]
pub(super) fn sinh<V: Lanes>(x: V) -> V {
    let ((half, (q, k)), one) = (half_exp(x), V::splat(1.0));
    let power = power_of_two(V::splat(40.0).min_or(k));
    let exp_minus_one = power.mul_add(q, power - one);
    let small = (exp_minus_one + exp_minus_one / (exp_minus_one + one)) * V::splat(0.5);
    V::blend(x.abs().less(V::splat(20.0)), small, half).copysign(x)
}

/// `t` plus its odd powers from the third.
#[inline(always)]
fn odd_series<V: Lanes>(t: V, square: V, coefficients: &[f64]) -> V {
    (t * square).mul_add(polynomial(square, coefficients), t)
}

#[inline(always)]
fn plus_quarter_turns<V: Lanes>(angle: V, turns: V) -> V {
    turns.mul_add(V::splat(FRAC_PI_2), turns.mul_add(V::splat(pick::<V, _>(HALF_PI_LOW)), angle))
}

#[inline(always)]
pub(super) fn atan<V: Lanes>(x: V) -> V {
    let (size, one) = (x.abs(), V::splat(1.0));
    let (is_low, is_high) = (size.less(V::splat(SQRT_2 - 1.0)), V::splat(SQRT_2 + 1.0).less(size));
    let t = V::blend(is_low, size, V::blend(is_high, -one, size - one))
        / V::blend(is_low, one, V::blend(is_high, size, size + one));
    let turns = V::blend(is_low, V::splat(0.0), V::blend(is_high, one, V::splat(0.5)));
    plus_quarter_turns(odd_series(t, t * t, ATAN), turns).copysign(x)
}

/// Whether `|x|` is at most a half. If so, `asin(|x|)`; and otherwise `acos(|x|)`.
#[inline(always)]
fn arc<V: Lanes>(x: V) -> (V::Mask, V) {
    let (size, half) = (x.abs(), V::splat(0.5));
    let is_low = size.less_equal(half);
    let square = V::blend(is_low, size * size, half - half * size);
    let angle = odd_series(V::blend(is_low, size, square.sqrt()), square, ASIN);
    (is_low, V::blend(is_low, angle, angle + angle))
}

#[inline(always)]
pub(super) fn asin<V: Lanes>(x: V) -> V {
    let (is_low, angle) = arc(x);
    V::blend(is_low, angle, plus_quarter_turns(-angle, V::splat(1.0))).copysign(x)
}

#[inline(always)]
pub(super) fn acos<V: Lanes>(x: V) -> V {
    let ((is_low, angle), zero) = (arc(x), V::splat(0.0));
    let turns = V::blend(is_low, V::splat(1.0), V::blend(x.less(zero), V::splat(2.0), zero));
    plus_quarter_turns(V::blend(is_low, -angle.copysign(x), angle.copysign(x)), turns)
}

/// `(f, e)` such that `x = (1 + f) * 2^e`, with `1 + f` between the square roots of a half and of two.
#[inline(always)]
fn log_parts<V: Lanes>(x: V) -> (V, V) {
    let ((mantissa, exponent), one) = (x.split(), V::splat(1.0));
    let high = V::splat(SQRT_2).less(mantissa);
    (V::blend(high, mantissa * V::splat(0.5), mantissa) - one, V::blend(high, exponent + one, exponent))
}

#[inline(always)]
pub(super) fn ln<V: Lanes>(x: V) -> V {
    let [ln_2_high, ln_2_low] = pick::<V, _>(LN_2);
    let (f, e) = log_parts(x);
    let s = f / (f + V::splat(2.0));
    let z = s * s;
    let correction = s.mul_add(z.mul_add(polynomial(z, pick::<V, _>(LOG)), -f), e * V::splat(ln_2_low));
    e.mul_add(V::splat(ln_2_high), f + correction)
}

/// `x^y` where that is exact or special, or where the vector form would be less accurate.
#[inline(never)]
fn pow_of_one_lane<T: Element>(x: f64, y: f64) -> f64 {
    let cell = T::from_f64(x);
    match y {
        2.0 => (cell * cell).to_f64(),
        3.0 => (cell * cell * cell).to_f64(),
        4.0 => ((cell * cell) * (cell * cell)).to_f64(),
        -1.0 => 1.0 / x,
        0.5 if x >= 0.0 => x.abs().sqrt(),
        // C gives 1 here; the reference follows Java.
        _ if x.abs() == 1.0 && !y.is_finite() => f64::NAN,
        _ => x.powf(y),
    }
}

/// The product of two sums of a double and a much smaller one.
#[inline(always)]
fn long_product<V: Lanes>((a, a_low): (V, V), (b, b_low): (V, V)) -> (V, V) {
    let high = a * b;
    (high, a.mul_add(b_low, a_low.mul_add(b, a.mul_add(b, -high))))
}

/// `x^y` for a small whole `y`, in twice the precision so that exact results are exact; and the lanes where it holds.
/// It leaves out -1, 2, 3 and 4, which loops spell as a plain quotient or product.
#[inline(always)]
fn whole_power<V: Lanes>(x: V, y: V) -> (V, V::Mask) {
    let (zero, one) = (V::splat(0.0), V::splat(1.0));
    let is_plain = y.eq(-one) + y.ge(V::splat(2.0)) * y.le(V::splat(4.0));
    let applies = y.eq(y.floor()) * y.abs().le(V::splat(64.0)) * is_plain.not();
    if V::all(applies.equal(zero)) {
        return (zero, zero.less(zero));
    }
    let (mut rest, mut square, mut power) = (applies.select(y.abs(), zero), (x, zero), (one, zero));
    while !V::all(rest.equal(zero)) {
        let half = (rest * V::splat(0.5)).floor();
        let (is_even, next) = (rest.equal(half + half), long_product(power, square));
        power = (V::blend(is_even, power.0, next.0), V::blend(is_even, power.1, next.1));
        (rest, square) = (half, long_product(square, square));
    }
    let ((high, low), mut value) = (power, power.0 + power.1);
    if !V::all(zero.less_equal(y)) {
        let inverse = one / high;
        value = V::blend(
            y.less(zero),
            inverse.mul_add((-low).mul_add(inverse, (-high).mul_add(inverse, one)), inverse),
            value,
        );
    }
    let is_in_range = high.abs().gt(V::splat(1e-280)) * high.abs().lt(V::splat(1e280)) + x.eq(zero) * y.gt(zero);
    (value, zero.less(applies * is_in_range))
}

#[inline(always)]
pub(super) fn pow<V: Lanes>(x: V, y: V) -> V {
    let (zero, one) = (V::splat(0.0), V::splat(1.0));
    if V::all(y.equal(V::splat(2.0))) {
        return x * x;
    }
    if V::all(y.equal(V::splat(0.5))) && V::all(zero.less_equal(x)) {
        return x.abs().sqrt();
    }
    if !(V::FUSED && V::Element::IS_DOUBLE) {
        return by_lane(x, y, pow_of_one_lane::<V::Element>);
    }
    let (by_squaring, is_by_squaring) = whole_power(x, y);
    if V::all(is_by_squaring) {
        return by_squaring;
    }
    // ln(x) as a sum of two doubles, since `y` magnifies its error.
    let (f, e) = log_parts(x);
    let inverse = one / (f + V::splat(2.0));
    let s = f * inverse;
    let s_low = (-s).mul_add(f, f - (s + s)) * inverse;
    let (z, whole) = (s * s, e * V::splat(LN_2[1][0]));
    let tail = (s * z).mul_add(polynomial(z, LOG[1]), e.mul_add(V::splat(LN_2[1][1]), (s_low + s_low) * (one + z)));
    let log = whole + (s + s);
    let log_low = (whole - log) + (s + s) + tail;
    let (log, log_low) = (log + log_low, (log - (log + log_low)) + log_low);
    let product = y * log;
    let (q, k) = exp_parts(product, Some(y.mul_add(log_low, y.mul_add(log, -product))));
    let power = (q + one).scale(k);

    // Simple fractions of whole numbers often have exact results, which users expect.
    let quarters = y * V::splat(4.0);
    let is_fraction = y.ne(y.floor()) * y.ne(V::splat(0.5)) * y.abs().le(V::splat(32.0));
    let is_not_whole = y.gt(zero) * (power - power.round()).abs().gt(power * V::splat(1e-14));
    let is_irrational = x.ne(x.floor()) + quarters.ne(quarters.floor()) * y.abs().gt(one) + is_not_whole;
    // Zero and one are common after a clamp or a mask, and need no call.
    let is_own_power = x.eq(one) + x.eq(zero) * y.gt(zero);
    let power = is_own_power.select(x.abs(), power);
    let usable = is_fraction * (is_irrational * product.abs().lt(V::splat(700.0)) + is_own_power);
    let (power, usable) =
        (V::blend(is_by_squaring, by_squaring, power), zero.less(V::blend(is_by_squaring, one, usable)));
    if V::all(usable) { power } else { V::blend(usable, power, by_lane(x, y, pow_of_one_lane::<V::Element>)) }
}

/// `(sin(r), cos(r), k)`, where `x` is `r` and `k` quarter turns.
#[inline(always)]
fn circle<V: Lanes>(x: V) -> (V, V, V) {
    let k = nearest(x, FRAC_2_PI);
    let mut r = x;
    for part in HALF_PI {
        r = k.mul_add(V::splat(-part), r);
    }
    let z = r * r;
    (odd_series(r, z, SIN), z.mul_add(polynomial(z, COS), V::splat(1.0)), k)
}

/// `value`, with `exact` in the lanes that are too large, or too narrow, for the short reduction of [`circle`].
#[inline(always)]
fn unless_large<V: Lanes>(x: V, value: V, exact: impl Fn(f64, f64) -> f64) -> V {
    let small = x.abs().less(V::splat(1e6));
    match V::Element::IS_DOUBLE {
        true if V::all(small) => value,
        true => V::blend(small, value, by_lane(x, x, exact)),
        false => by_lane(x, x, exact),
    }
}

/// The sine of `x` plus `quarter_turns`.
#[inline(always)]
pub(super) fn sine<V: Lanes>(x: V, quarter_turns: f64, exact: impl Fn(f64, f64) -> f64) -> V {
    let ((sin, cos, k), half) = (circle(x), V::splat(0.5));
    let half_turns = (k + V::splat(quarter_turns)) * half;
    let turns = half_turns.floor() * half;
    let value = V::blend(half_turns.equal(half_turns.floor()), sin, cos);
    unless_large(x, value * indicator::<V>(turns.equal(turns.floor())).mul_add(V::splat(2.0), V::splat(-1.0)), exact)
}

#[inline(always)]
pub(super) fn tan<V: Lanes>(x: V) -> V {
    let (sin, cos, k) = circle(x);
    let half_turns = k * V::splat(0.5);
    let is_even = half_turns.equal(half_turns.floor());
    unless_large(x, V::blend(is_even, sin, -cos) / V::blend(is_even, cos, sin), |x, _| x.tan())
}
