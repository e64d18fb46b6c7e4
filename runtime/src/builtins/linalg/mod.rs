//! Solvers and decompositions.

mod backend;
mod classic;
mod columns;
mod householder;

use std::sync::Once;

use backend::Lu;
use columns::Columns;

use super::build::{self, column, shape_of};
use super::rearrange::{diag, square};
use crate::fused::Operand;
use crate::{Context, Matrix, Result, bail, ops};

/// The largest square that goes through the [`classic`] iterations. Larger ones are several times faster in faer, and
/// their signs would hang on the last bit of every sum anyway.
const CLASSIC_SIDE: usize = 100;

/// The solution of `a x = b`, by least squares if `a` is tall.
pub fn solve(cx: &Context, a: &Matrix, b: &Matrix) -> Result<Matrix> {
    if a.rows() != b.rows() || a.rows() < a.cols() {
        bail!(
            "solve needs a square or tall matrix and as many rows on the right, not {} and {}",
            shape_of(a),
            shape_of(b)
        );
    }
    solve_columns(cx, a, Columns::of(cx, b)?)
}

pub fn inv(cx: &Context, a: &Matrix) -> Result<Matrix> {
    let n = square("inv", a)?;
    solve_columns(cx, a, Columns::identity(n, n)?)
}

fn solve_columns(cx: &Context, a: &Matrix, mut b: Columns) -> Result<Matrix> {
    if a.rows() == a.cols() {
        let lu = Lu::new(cx, Columns::of(cx, a)?);
        if lu.factors.diagonal().all(|pivot| pivot != 0.0) {
            lu.solve(cx, &mut b);
            return b.into_matrix(cx);
        }
    }
    // SystemDS always solves through QR, where rounding seldom leaves an exact zero, and its library counts on an answer
    // for collinear columns.
    let mut r = Columns::of(cx, a)?;
    let reflectors = householder::qr(cx, &mut r)?;
    if r.diagonal().any(|pivot| pivot == 0.0) {
        bail!("the matrix is singular");
    }
    if a.rows() == a.cols() {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            cx.warn("a matrix is singular to working precision, so its solution or inverse may mean little")
        });
    }
    householder::apply(cx, b.height, 0, &reflectors.cells, &mut b.cells);
    backend::solve_upper(&r, &mut b);
    let width = b.width;
    super::index::block(cx, &b.into_matrix(cx)?, 0..a.cols(), 0..width)
}

/// 0 if a pivot is no more than the rounding error of the terms that cancelled in it.
pub fn det(cx: &Context, a: &Matrix) -> Result<f64> {
    let n = square("det", a)?;
    let Lu { factors, swaps, .. } = Lu::new(cx, Columns::of(cx, a)?);
    let is_noise = |(k, pivot): (usize, f64)| {
        let cancelled: f64 = (0..k).map(|at| (factors.column(at)[k] * factors.column(k)[at]).abs()).sum();
        pivot.is_finite() && pivot.abs() <= n.min(16) as f64 * f64::EPSILON * cancelled
    };
    if factors.diagonal().enumerate().any(is_noise) && is_finite(a) {
        return Ok(0.0);
    }
    Ok(factors.diagonal().product::<f64>() * if swaps % 2 == 0 { 1.0 } else { -1.0 })
}

/// `[P, L, U]`.
pub fn lu(cx: &Context, a: &Matrix) -> Result<(Matrix, Matrix, Matrix)> {
    let n = square("lu", a)?;
    let Lu { factors, rows, .. } = Lu::new(cx, Columns::of(cx, a)?);
    if factors.diagonal().any(|pivot| pivot == 0.0) {
        bail!("the matrix is singular");
    }
    let factors = factors.into_matrix(cx)?;
    let lower = build::dense(cx, (n, n), |row, out| {
        out[..row].copy_from_slice(&factors.row(row).stored()[..row]);
        out[row..].fill(0.0);
        out[row] = 1.0;
    })?;
    let permutation = build::sparse(cx, (n, n), n, &|row, out| out.push(rows[row], 1.0))?;
    Ok((permutation, lower, super::rearrange::upper_tri(cx, &factors, true, true)?))
}

/// The lower factor.
pub fn cholesky(cx: &Context, a: &Matrix) -> Result<Matrix> {
    square("cholesky", a)?;
    let mut factor = Columns::of_transpose(a.clone())?;
    if !is_symmetric(&factor) {
        bail!("cholesky needs a symmetric matrix");
    }
    if !backend::cholesky(&mut factor) {
        bail!("the matrix is not positive definite");
    }
    factor.columns_from(0).enumerate().for_each(|(col, cells)| cells[..col].fill(0.0));
    factor.into_matrix(cx)
}

/// `[H, R]`, where `H` holds the Householder vectors.
pub fn qr(cx: &Context, a: &Matrix) -> Result<(Matrix, Matrix)> {
    let mut r = Columns::of(cx, a)?;
    let reflectors = householder::qr(cx, &mut r)?;
    Ok((reflectors.into_matrix(cx)?, r.into_matrix(cx)?))
}

/// `[values, vectors]`, in rising order.
pub fn eigen(cx: &Context, a: &Matrix) -> Result<(Matrix, Matrix)> {
    square("eigen", a)?;
    let (scaled, scale) = normalised("eigen", Columns::of_transpose(a.clone())?)?;
    let (values, vectors) = if is_symmetric(&scaled) { symmetric_eigen(scaled)? } else { general_eigen(cx, a, scale)? };
    Ok((column(values.into_iter().map(|value| value * scale).collect()), vectors.into_matrix(cx)?))
}

/// Reads the lower triangle.
fn symmetric_eigen(mut a: Columns) -> Result<(Vec<f64>, Columns)> {
    if a.height > CLASSIC_SIDE {
        return backend::symmetric_eigen(&a);
    }
    for col in 0..a.width {
        (0..col).for_each(|row| a.column_mut(col)[row] = a.column(row)[col]);
    }
    classic::symmetric_eigen(a)
}

fn general_eigen(cx: &Context, a: &Matrix, scale: f64) -> Result<(Vec<f64>, Columns)> {
    let mut a = Columns::of(cx, a)?;
    a.cells.iter_mut().for_each(|x| *x /= scale);
    let (real, imaginary, mut vectors) = backend::general_eigen(&a)?;
    if imaginary.iter().any(|&part| part != 0.0) {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| cx.warn("a matrix has complex eigenvalues, of which eigen gives the real parts"));
    }
    for (vector, _) in vectors.columns_from(0).zip(imaginary).filter(|&(_, part)| part == 0.0) {
        let length = householder::dot(vector, vector).sqrt();
        vector.iter_mut().for_each(|x| *x /= length);
    }
    let mut order: Vec<usize> = (0..real.len()).collect();
    order.sort_by(|&a, &b| real[a].total_cmp(&real[b]));
    Ok((order.iter().map(|&at| real[at]).collect(), vectors.select(&order)?))
}

/// `[U, S, V]`, thin, with `S` diagonal and falling.
pub fn svd(cx: &Context, a: &Matrix) -> Result<(Matrix, Matrix, Matrix)> {
    let is_wide = a.rows() < a.cols();
    let (tall, scale) =
        normalised("svd", if is_wide { Columns::of_transpose(a.clone()) } else { Columns::of(cx, a) }?)?;
    let is_small = tall.cells.len().saturating_mul(tall.width) <= CLASSIC_SIDE.pow(3);
    let (u, values, v) = if is_small { classic::svd(tall)? } else { backend::svd(&tall)? };
    let (u, v) = if is_wide { (v, u) } else { (u, v) };
    let values = column(values.into_iter().map(|value| value * scale).collect());
    Ok((u.into_matrix(cx)?, diag(cx, &values)?, v.into_matrix(cx)?))
}

/// The principal square root of a symmetric matrix with no negative eigenvalue.
pub fn sqrt_matrix(cx: &Context, a: &Matrix) -> Result<Matrix> {
    let n = square("sqrtMatrixJava", a)?;
    let (scaled, scale) = normalised("sqrtMatrixJava", Columns::of_transpose(a.clone())?)?;
    if !is_symmetric(&scaled) {
        bail!("sqrtMatrixJava needs a symmetric matrix");
    }
    let (values, mut vectors) = symmetric_eigen(scaled)?;
    if n > 0 && values[0] < -(n as f64) * f64::EPSILON * values[n - 1].abs() {
        bail!("the matrix has a negative eigenvalue, and so no real square root");
    }
    for (vector, value) in vectors.columns_from(0).zip(values) {
        let factor = (value.max(0.0) * scale).sqrt().sqrt();
        vector.iter_mut().for_each(|x| *x *= factor);
    }
    let half = vectors.into_transpose();
    ops::matmul(cx, Operand::Owned(ops::transpose(cx, &half)?), Operand::Matrix(&half))
}

fn is_finite(a: &Matrix) -> bool {
    build::stored(a).iter().all(|x| x.is_finite())
}

/// The matrix divided by a power of two, which is exact, so that no square of a cell overflows; and that power.
fn normalised(name: &str, mut a: Columns) -> Result<(Columns, f64)> {
    let largest = a.cells.iter().map(|x| x.abs().to_bits()).max().unwrap_or(0);
    let scale = f64::from_bits(largest & f64::INFINITY.to_bits()).max(f64::MIN_POSITIVE);
    if scale.is_infinite() {
        bail!("{name} needs a matrix with no NaN or infinity");
    }
    a.cells.iter_mut().for_each(|x| *x /= scale);
    Ok((a, scale))
}

/// Up to rounding, beside the size of the two cells and of those on the diagonal.
fn is_symmetric(a: &Columns) -> bool {
    const TOLERANCE: f64 = 1e-10;
    let roots: Vec<f64> = a.diagonal().map(|x| x.abs().sqrt()).collect();
    let agree = |row: usize, col: usize| {
        let (below, above) = (a.column(col)[row], a.column(row)[col]);
        below == above || (below - above).abs() <= TOLERANCE * below.abs().max(roots[row] * roots[col])
    };
    // In bands, so that the mirrored cells stay in the cache.
    build::blocks(a.height, 16)
        .all(|rows| (0..rows.end).all(|col| rows.clone().all(|row| row == col || agree(row, col))))
}
