//! Each decomposition multiplies back to its input.

use super::{assert_close, eager, for_seeds, matrix_of, whole_numbers};
use crate::builtins::{linalg, rearrange};
use crate::fused::Operand;
use crate::{Matrix, ops};

fn product(factors: &[&Matrix]) -> Matrix {
    let times = |a, b: &&Matrix| ops::matmul(&eager(), Operand::Owned(a), Operand::Matrix(b)).unwrap();
    factors[1..].iter().fold(factors[0].clone(), times)
}

fn t(x: &Matrix) -> Matrix {
    ops::transpose(&eager(), x).unwrap()
}

fn identity(n: usize) -> Matrix {
    matrix_of((n, n), |row, col| f64::from(row == col))
}

fn check_decompositions(a: &Matrix) {
    let (cx, gram) = (eager(), product(&[&t(a), a]));
    let (u, s, v) = linalg::svd(&cx, a).unwrap();
    assert_close("svd", &product(&[&u, &s, &t(&v)]), a);
    assert_close("its left vectors", &product(&[&t(&u), &u]), &identity(s.rows()));
    assert!((0..s.rows()).map(|at| -s.get(at, at)).chain([0.0]).is_sorted());

    let (values, vectors) = linalg::eigen(&cx, &gram).unwrap();
    assert_close("eigen", &product(&[&vectors, &rearrange::diag(&cx, &values).unwrap(), &t(&vectors)]), &gram);
    assert!(values.cells().unwrap().is_sorted());

    let r = linalg::qr(&cx, a).unwrap().1;
    assert_close("qr", &product(&[&t(&r), &r]), &gram);
    assert_close("its triangle", &rearrange::upper_tri(&cx, &r, true, true).unwrap(), &r);
}

#[test]
fn small_and_degenerate_matrices_decompose() {
    for_seeds(300, |rng| {
        let shape = (rng.usize(0..8), rng.usize(0..8));
        let a = whole_numbers(rng, shape, false);
        check_decompositions(&a);
        let gram = product(&[&t(&a), &a]);
        let root = linalg::sqrt_matrix(&eager(), &gram).unwrap();
        assert_close("the square root", &product(&[&root, &root]), &gram);
    });
}

/// 131 crosses a panel of LU and two of QR, and is past the classic iterations.
#[test]
fn blocked_solvers_agree_with_products() {
    for n in [0, 1, 5, 131] {
        let (cx, mut rng) = (eager(), fastrand::Rng::with_seed(1));
        let [a, x, tall] = [(n, n), (n, 2), (n + 9, n)].map(|shape| matrix_of(shape, |_, _| rng.f64() - 0.5));
        check_decompositions(&a);
        assert_close("solve", &linalg::solve(&cx, &a, &product(&[&a, &x])).unwrap(), &x);
        assert_close("least squares", &linalg::solve(&cx, &tall, &product(&[&tall, &x])).unwrap(), &x);
        assert_close("inv", &product(&[&linalg::inv(&cx, &a).unwrap(), &a]), &identity(n));
        let (p, l, u) = linalg::lu(&cx, &a).unwrap();
        assert_close("lu", &product(&[&l, &u]), &product(&[&p, &a]));
        let gram = product(&[&t(&tall), &tall]);
        let factor = linalg::cholesky(&cx, &gram).unwrap();
        assert_close("cholesky", &product(&[&factor, &t(&factor)]), &gram);
    }
}

#[test]
fn a_matrix_that_is_not_symmetric_has_eigenvectors() {
    let a = matrix_of((5, 5), |row, col| if row == col { 9.0 * row as f64 } else { (row * 2 + col) as f64 / 9.0 });
    let (values, vectors) = linalg::eigen(&eager(), &a).unwrap();
    assert_close(
        "eigen",
        &product(&[&a, &vectors]),
        &product(&[&vectors, &rearrange::diag(&eager(), &values).unwrap()]),
    );
    assert_close(
        "lengths",
        &rearrange::diag(&eager(), &product(&[&t(&vectors), &vectors])).unwrap(),
        &matrix_of((5, 1), |_, _| 1.0),
    );
}

#[test]
fn special_values_and_extreme_scales_cause_no_panic() {
    for_seeds(200, |rng| {
        let (cx, n, scale) = (eager(), rng.usize(1..6), [1e-300, 1.0, 1e300][rng.usize(..3)]);
        let cells = whole_numbers(rng, (n, n), true);
        let a = matrix_of((n, n), |row, col| cells.get(row, col) * scale);
        let is_finite = a.cells().unwrap().iter().all(|x| x.is_finite());
        assert_eq!(linalg::svd(&cx, &a).is_ok(), is_finite);
        assert!(linalg::eigen(&cx, &a).is_err() || is_finite);
        assert!(linalg::qr(&cx, &a).is_ok() && linalg::det(&cx, &a).is_ok());
        assert!(linalg::cholesky(&cx, &a).is_err() || (0..n).all(|at| a.get(at, at) > 0.0));
    });
}
