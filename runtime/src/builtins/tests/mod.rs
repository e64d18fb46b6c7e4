//! Seeded property tests of the numeric builtins.

mod formats;
#[cfg(feature = "linalg")]
mod linalg;
mod models;
#[cfg(feature = "threads")]
mod parfor;

use fastrand::Rng;

use crate::{Context, Csr, Dense, List, Matrix, Settings};

/// Thresholds under which small matrices are sparse, and all work is shared.
fn eager() -> Context {
    let settings = Settings { parallel_work: 1, sparse_cells: 1, sparse_density: 0.5, ..Settings::default() };
    Context { settings, ..Context::default() }
}

fn for_seeds(count: u64, check: impl Fn(&mut Rng)) {
    (0..count).for_each(|seed| check(&mut Rng::with_seed(seed)));
}

fn matrix_of((rows, cols): (usize, usize), mut cell: impl FnMut(usize, usize) -> f64) -> Matrix {
    Dense::from_vec(rows, cols, (0..rows * cols).map(|at| cell(at / cols, at % cols)).collect()).into()
}

/// A dense matrix of small whole numbers, many of them zeros; with `special`, also of NaN and infinities.
fn whole_numbers(rng: &mut Rng, shape: (usize, usize), special: bool) -> Matrix {
    let density = rng.f64().powi(2);
    matrix_of(shape, |_, _| match rng.u8(..40) {
        _ if rng.f64() > density => 0.0,
        kind @ 0..3 if special => [f64::NAN, f64::INFINITY, f64::NEG_INFINITY][usize::from(kind)],
        _ => rng.i8(-4..=4).into(),
    })
}

fn sparse(x: &Matrix) -> Matrix {
    Csr::from_dense(&x.clone().into_dense().unwrap()).unwrap().into()
}

fn list(numbers: &[usize]) -> List {
    List::new(numbers.iter().map(|&number| (number as i64).into()).collect()).unwrap()
}

#[track_caller]
fn assert_close(what: &str, got: &Matrix, wanted: &Matrix) {
    assert_eq!(got.shape(), wanted.shape(), "{what}");
    if let crate::Storage::Sparse(x) = got.storage() {
        let pattern = x.pattern();
        crate::matrix::CsrView::new(pattern.cols, &pattern.offsets, &pattern.columns, x.values()).unwrap();
        assert!(!x.values().contains(&0.0), "{what} stores a zero");
    }
    for (at, (a, b)) in got.cells().unwrap().iter().zip(wanted.cells().unwrap().iter()).enumerate() {
        let is_close = a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= 1e-9 * (1.0 + a.abs().min(b.abs()));
        assert!(is_close, "{what}: cell {at} of {:?} is {a}, not {b}", got.shape());
    }
}
