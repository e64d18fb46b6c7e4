//! DML functions as Rust functions.

use fusedml::{Result, dml};
use ndarray::{Array1, Array2, Axis, array};

use crate::{assert_close, matrix};

dml! {
    /// Subtracts each column's mean.
    center = function(matrix[double] X) return (matrix[double] Y) { Y = X - colMeans(X) }

    describe = function(matrix[double] X, string name, int digits, boolean loud) return (string text, double total) {
        total = sum(X)
        text = name + digits
        if (loud) text = text + "!"
    }

    depth = function(int n) return (int d) {
        d = 0
        if (n != 0) d = 1 + depth(n - 1)
    }

    squares = function(int n) return (matrix[double] R) {
        R = matrix(0, rows=n, cols=1)
        parfor (i in 1:n) R[i, 1] = i * i
    }
}

dml!("loop = function(double type) return (string match) { match = 'type ' + type }");

fusedml::include_dml!("tests/rust/models/ridge.dml");

#[test]
fn matrices_come_back_as_arrays_of_the_input_element() -> Result<()> {
    let x = matrix(6, 3, 1);
    assert_close(&center(&x)?, &(&x - &x.mean_axis(Axis(0)).unwrap()), 1e-14);
    assert_eq!(center(array![[1.0_f32], [3.0]].view())?, array![[-1.0_f32], [1.0]]);
    let flat: Vec<f64> = center_as([1.0, 3.0])?;
    assert_eq!(flat, [-1.0, 1.0]);
    Ok(())
}

#[test]
fn scalars_have_rust_types() -> Result<()> {
    assert_eq!(describe([1.0, 2.0], "x", 3, true)?, ("x3!".into(), 3.0));
    assert_eq!(loop_(1.5)?, "type 1.5");
    assert_eq!(squares(3)?, array![[1.0], [4.0], [9.0]]);
    Ok(())
}

#[test]
fn endless_recursion_is_an_error() -> Result<()> {
    assert_eq!(depth(100)?, 100);
    assert!(depth(-1).unwrap_err().message().contains("calls nest"));
    assert_eq!(depth(100)?, 100);
    Ok(())
}

#[test]
fn a_file_and_what_it_sources_are_compiled() -> Result<()> {
    let (x, w) = (matrix(40, 3, 1), array![1.0, -2.0, 3.0]);
    let (fitted, steps): (Array1<f64>, i64) = ridge_as(&x, x.dot(&w), 0.0)?;
    assert_close(&fitted, &w, 1e-8);
    assert_eq!(steps, 3);

    let error = ridge(&x, Array2::zeros((40, 1)), -1.0).unwrap_err();
    let places: Vec<_> = error.trace().iter().map(|place| (place.file.replace('\\', "/"), place.line)).collect();
    assert_eq!(places, [("tests/rust/models/checks.dml".into(), 2), ("tests/rust/models/ridge.dml".into(), 6)]);
    Ok(())
}
