//! Each expression three ways: `dml!`, ndarray's operators as a careful user writes them, and fused by hand.

use fusedml::dml;
use ndarray::{Array1, Array2, ArrayView1, Axis, Zip};

use crate::Bench;

const OUTPUTS: usize = 4;

/// Values in [-0.5, 0.5).
fn matrix(rows: usize, cols: usize, salt: usize) -> Array2<f64> {
    Array2::from_shape_fn((rows, cols), |(row, col)| {
        ((row * cols + col) * 7919 + salt * 104_729) as f64 % 1009.0 / 1009.0 - 0.5
    })
}

fn vector(len: usize, salt: usize) -> Array1<f64> {
    matrix(1, len, salt).row(0).to_owned()
}

fn largest(row: ArrayView1<f64>) -> f64 {
    row.fold(f64::NEG_INFINITY, |a, &b| a.max(b))
}

pub fn run(bench: &mut Bench, rows: usize, cols: usize) {
    cellwise(bench, rows, cols);
    aggregates(bench, rows, cols);
    products(bench, rows, cols);
}

fn cellwise(bench: &mut Bench, rows: usize, cols: usize) {
    let [a, b, c] = [1, 2, 3].map(|salt| matrix(rows, cols, salt));
    let (mean, scale) = (vector(cols, 4), vector(cols, 5) + 1.0);
    let three = || Zip::from(&a).and(&b).and(&c);
    bench.case("multiply_add", || dml!(a * b + c), || &a * &b + &c, || three().map_collect(|a, b, c| a * b + c));
    bench.case(
        "momentum",
        || dml!(a - 0.01 * (0.9 * b + 0.1 * c)),
        || &a - 0.01 * (0.9 * &b + 0.1 * &c),
        || three().map_collect(|a, b, c| a - 0.01 * (0.9 * b + 0.1 * c)),
    );
    bench.case(
        "sigmoid",
        || dml!(1 / (1 + exp(-a))),
        || 1.0 / (1.0 + (-&a).exp()),
        || a.mapv(|a| 1.0 / (1.0 + (-a).exp())),
    );
    bench.case(
        "standardise",
        || dml!(mean: row; scale: row; (a - mean) / scale),
        || (&a - &mean) / &scale,
        || Zip::from(&a).and_broadcast(&mean).and_broadcast(&scale).map_collect(|a, mean, scale| (a - mean) / scale),
    );
    bench.case(
        "softmax",
        || dml!(e = exp(a - rowMaxs(a)); e / rowSums(e)),
        || {
            let e = (&a - &a.map_axis(Axis(1), largest).insert_axis(Axis(1))).mapv_into(f64::exp);
            let totals = e.sum_axis(Axis(1)).insert_axis(Axis(1));
            e / &totals
        },
        || {
            let mut out = Array2::zeros(a.dim());
            Zip::from(out.rows_mut()).and(a.rows()).for_each(|mut out, row| {
                let top = largest(row);
                out.zip_mut_with(&row, |out, a| *out = (a - top).exp());
                out /= out.sum();
            });
            out
        },
    );
}

fn aggregates(bench: &mut Bench, rows: usize, cols: usize) {
    let [a, b, c] = [1, 2, 3].map(|salt| matrix(rows, cols, salt));
    bench.case(
        "distance",
        || dml!(sum((a - b) ^ 2)),
        || (&a - &b).pow2().sum(),
        || Zip::from(&a).and(&b).fold(0.0, |sum, a, b| sum + (a - b) * (a - b)),
    );
    bench.case(
        "weighted_dot",
        || dml!(sum(a * b * c)),
        || (&a * &b * &c).sum(),
        || Zip::from(&a).and(&b).and(&c).fold(0.0, |sum, a, b, c| sum + a * b * c),
    );
    bench.case(
        "row_dots",
        || dml!(rowSums(a * b)),
        || (&a * &b).sum_axis(Axis(1)),
        || Zip::from(a.rows()).and(b.rows()).map_collect(|a, b| a.dot(&b)),
    );
    bench.case(
        "column_norms",
        || dml!(sqrt(colSums(a ^ 2))),
        || a.pow2().sum_axis(Axis(0)).sqrt(),
        || {
            let mut sums = Array1::zeros(cols);
            a.rows().into_iter().for_each(|row| sums.zip_mut_with(&row, |sum, a| *sum += a * a));
            sums.mapv_into(f64::sqrt)
        },
    );
}

fn products(bench: &mut Bench, rows: usize, cols: usize) {
    let (x, w, v, y) = (matrix(rows, cols, 1), vector(rows, 2), vector(cols, 3), vector(rows, 4).signum());
    bench.case(
        "hessian_vector",
        || dml!(t(x) %*% (w * (x %*% v))),
        || x.t().dot(&(&w * x.dot(&v))),
        || {
            let mut out = Array1::zeros(cols);
            Zip::from(x.rows()).and(&w).for_each(|row, w| out.scaled_add(w * row.dot(&v), &row));
            out
        },
    );
    bench.case(
        "logistic_loss",
        || dml!(sum(log(1 + exp(-y * (x %*% v))))),
        || (1.0 + (-&y * x.dot(&v)).exp()).ln().sum(),
        || Zip::from(x.rows()).and(&y).fold(0.0, |sum, row, y| sum + (1.0 + (-y * row.dot(&v)).exp()).ln()),
    );

    // One row through two layers. The first layer's weights have the cells.
    let (input, hidden, output) = (w, x, matrix(cols, OUTPUTS, 5));
    let (b1, b2) = (v, vector(OUTPUTS, 6));
    bench.case(
        "network",
        || dml!(input: row; b1: row; b2: row; tanh(max(input %*% hidden + b1, 0) %*% output + b2)),
        || ((input.dot(&hidden) + &b1).mapv_into(|h| h.max(0.0)).dot(&output) + &b2).mapv_into(f64::tanh),
        || {
            let (mut h, mut out) = (b1.clone(), b2.clone());
            Zip::from(&input).and(hidden.rows()).for_each(|&input, row| h.scaled_add(input, &row));
            Zip::from(&h).and(output.rows()).for_each(|h, row| out.scaled_add(h.max(0.0), &row));
            out.mapv_into(f64::tanh)
        },
    );
}
