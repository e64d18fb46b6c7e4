//! `dml!` and `include_dml!`, as a crate that uses ndarray meets them.
#![warn(clippy::pedantic)]
#![allow(clippy::float_cmp, clippy::cast_precision_loss, clippy::many_single_char_names)]

mod allocation;
mod arrays;
mod expressions;
mod functions;

use ndarray::{Array, Array1, Array2, Dimension};

fn matrix(rows: usize, cols: usize, seed: u64) -> Array2<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array2::from_shape_simple_fn((rows, cols), || random.f64() - 0.5)
}

fn vector(len: usize, seed: u64) -> Array1<f64> {
    matrix(1, len, seed).row(0).to_owned()
}

#[track_caller]
fn assert_close<D: Dimension>(found: &Array<f64, D>, wanted: &Array<f64, D>, tolerance: f64) {
    assert_eq!(found.shape(), wanted.shape());
    let close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * (1.0 + b.abs());
    assert!(found.iter().zip(wanted).all(close), "found\n{found}\nwanted\n{wanted}");
}
