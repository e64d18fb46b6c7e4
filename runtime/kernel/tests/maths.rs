//! The vector functions against the standard library, and against their scalar forms.
#![allow(unsafe_code)]

use fusedml_kernel::simd::{Ahead, LoopCall, Stream};
use fusedml_kernel::tile::primitives;
use fusedml_kernel::{BinaryOp, CellLoop, Element, Range, Term, UnaryOp};

const SPECIAL: [f64; 20] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    2.0,
    0.5,
    3.0,
    4.0,
    -2.5,
    1e-310,
    -1e-310,
    1e-42,
    709.78,
    -745.1,
    88.7,
    f64::MAX,
    f64::MIN,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

/// Special values, then numbers of every size, then many of ordinary sizes.
fn samples<T: Element>(seed: u64) -> Vec<T> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut samples: Vec<f64> =
        (0..SPECIAL.len().pow(2)).map(|i| SPECIAL[i / SPECIAL.len().pow(seed as u32) % SPECIAL.len()]).collect();
    samples.extend((0..2000).map(|_| f64::from_bits(rng.u64(..))));
    for scale in [1e-3, 1.0, 3.0, 30.0, 800.0, 1e6] {
        samples.extend((0..3001).map(|_| (2.0 * rng.f64() - 1.0) * scale));
    }
    samples.into_iter().map(T::from_f64).collect()
}

fn on_vectors<T: Element>(step: Term, a: &[T], b: &[T]) -> Vec<T> {
    let code = CellLoop { inputs: 2, steps: vec![Term::Input(0), Term::Input(1), step], outputs: vec![(2, None)] };
    let mut out = vec![T::ZERO; a.len()];
    let (inputs, outputs) =
        ([a, b].map(|cells| Stream { at: cells.as_ptr(), step: 1, row_step: 0 }), [out.as_mut_ptr()]);
    let call =
        LoopCall { rows: 1, len: a.len(), inputs: inputs.as_ptr(), outputs: outputs.as_ptr(), ahead: Ahead::default() };
    // SAFETY: two inputs and one output of one length, and a single step needs no scratch memory.
    unsafe { (primitives().evaluator)(&code).run(&call, std::ptr::null_mut()) };
    out
}

fn assert_within_4_ulp<T: Element>(got: T, exact: f64, call: impl Fn() -> String) {
    let (got, wanted) = (got.to_f64(), T::from_f64(exact).to_f64());
    let ulp = if T::IS_DOUBLE {
        wanted.abs().next_up() - wanted.abs()
    } else {
        f64::from((wanted.abs() as f32).next_up()) - wanted.abs()
    };
    let is_close = got == wanted || (got - wanted).abs() <= 4.0 * ulp || (got.is_nan() && wanted.is_nan());
    assert!(is_close, "{} gives {got:e} in {}, not {wanted:e}", call(), T::NAME);
}

fn check_accuracy<T: Element>() {
    use UnaryOp::*;
    let (a, b) = (samples::<T>(0), samples::<T>(1));
    let functions = [f64::exp, f64::ln, f64::sin, f64::cos, f64::tan, f64::asin, f64::acos, f64::atan];
    let hyperbolic = [Sinh, Cosh, Tanh].into_iter().zip([f64::sinh, f64::cosh, f64::tanh]);
    for (op, exact) in [Exp, Log, Sin, Cos, Tan, Asin, Acos, Atan].into_iter().zip(functions).chain(hyperbolic) {
        for (x, got) in a.iter().zip(on_vectors(Term::Unary(op, 0), &a, &a)) {
            assert_within_4_ulp(got, exact(x.to_f64()), || format!("{op:?}({x:?})"));
        }
    }
    for ((x, y), got) in a.iter().zip(&b).zip(on_vectors(Term::Binary(BinaryOp::Pow, 0, 1), &a, &b)) {
        let (x, y) = (x.to_f64(), y.to_f64());
        let exact = if x.abs() == 1.0 && !y.is_finite() { f64::NAN } else { x.powf(y) };
        assert_within_4_ulp(got, exact, || format!("{x:e} ^ {y:e}"));
    }
}

#[test]
fn functions_are_within_4_ulp() {
    check_accuracy::<f64>();
    check_accuracy::<f32>();
}

#[test]
fn scalars_have_the_bits_of_vectors() {
    let (a, b) = (samples::<f64>(0), samples::<f64>(1));
    let same = |x: f64, y: f64| x.to_bits() == y.to_bits() || (x.is_nan() && y.is_nan());
    for &op in UnaryOp::ALL {
        for (&x, got) in a.iter().zip(on_vectors(Term::Unary(op, 0), &a, &b)) {
            assert!(same(got, op.apply(x)), "{op:?}({x:e})");
        }
    }
    for &op in BinaryOp::ALL {
        for ((&x, &y), got) in a.iter().zip(&b).zip(on_vectors(Term::Binary(op, 0, 1), &a, &b)) {
            assert!(same(got, op.apply(x, y)), "{op:?}({x:e}, {y:e})");
        }
    }
}

#[test]
fn well_known_angles_are_rounded_correctly() {
    use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};
    let calls = [(UnaryOp::Atan, 1.0), (UnaryOp::Asin, 1.0), (UnaryOp::Acos, -1.0), (UnaryOp::Acos, 0.0)];
    assert_eq!(calls.map(|(op, x)| op.apply(x)), [FRAC_PI_4, FRAC_PI_2, PI, FRAC_PI_2]);
    assert_eq!([UnaryOp::Acos.apply(1.0), UnaryOp::Sinh.apply(0.0), UnaryOp::Cosh.apply(0.0)], [0.0, 0.0, 1.0]);
}

#[test]
fn powers_with_exact_results_are_exact() {
    for (x, y, power) in
        [(10.0, 5.0, 1e5), (2.0, -10.0, 1.0 / 1024.0), (4.0, 1.5, 8.0), (81.0, 0.25, 3.0), (8.0, 1.0 / 3.0, 2.0)]
    {
        assert_eq!(BinaryOp::Pow.apply(x, y), power);
    }
    let bases = samples::<f64>(0);
    let exponents: Vec<_> = (0..bases.len()).map(|at| (at % 141) as f64 - 70.0).collect();
    for ((&x, &y), got) in
        bases.iter().zip(&exponents).zip(on_vectors(Term::Binary(BinaryOp::Pow, 0, 1), &bases, &exponents))
    {
        assert_within_4_ulp(got, x.powf(y), || format!("{x:e} ^ {y}"));
        assert!(got.is_nan() || got.to_bits() == BinaryOp::Pow.apply(x, y).to_bits(), "{x:e} ^ {y}");
    }
    for y in -22..=22 {
        assert_eq!(BinaryOp::Pow.apply(10.0, y.into()), format!("1e{y}").parse::<f64>().unwrap());
    }
    for (x, y) in (-1..1000).flat_map(|x| [0.2, 0.45, 0.75, 1.5, -0.25].map(|y| (f64::from(x), y))) {
        let (got, exact) = (BinaryOp::Pow.apply(x, y), x.powf(y));
        assert_within_4_ulp(got, exact, || format!("{x} ^ {y}"));
        assert!(exact.fract() != 0.0 || got == exact, "{x} ^ {y}");
    }
}

#[test]
fn ranges_hold_every_result() {
    let mut rng = fastrand::Rng::with_seed(3);
    let holds = |range: Range, x: f64| {
        if x.is_nan() { range.nan } else { range.low <= x && x <= range.high && (x != 0.0 || range.zero) }
    };
    let mut cells = || -> Vec<f64> {
        let count = rng.usize(1..4);
        (0..count)
            .map(|_| if rng.bool() { SPECIAL[rng.usize(..SPECIAL.len())] } else { rng.f64() * 6.0 - 2.0 })
            .collect()
    };
    for _ in 0..5000 {
        let (a, b) = (cells(), cells());
        let [of_a, of_b] = [&a, &b].map(|cells| (primitives().range)(cells));
        for (&op, &x) in UnaryOp::ALL.iter().flat_map(|op| a.iter().map(move |x| (op, x))) {
            assert!(holds(Range::unary::<f64>(op, of_a), op.apply(x)), "{op:?} of {x:e} in {a:?}");
        }
        for &op in BinaryOp::ALL {
            let range = Range::binary::<f64>(op, of_a, of_b);
            assert!(a.iter().all(|&x| b.iter().all(|&y| holds(range, op.apply(x, y)))), "{op:?} of {a:?} and {b:?}");
        }
    }
}
