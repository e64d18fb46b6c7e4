//! Fused, parallel, vectorised linear algebra: DML, the language of Apache SystemDS, compiled to Rust.
//!
//! ```
//! use fusedml::dml;
//! use ndarray::{Array1, array};
//!
//! let x = array![[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]];
//! let (w, v) = (array![1.0, 0.5, 0.25], array![1.0, -1.0]);
//!
//! // One pass over `x`, with no copy and no temporary.
//! let q: Array1<f64> = dml!(t(x) %*% (w * (x %*% v)))?;
//! assert_eq!(q, x.t().dot(&(&w * &x.dot(&v))));
//! # Ok::<(), fusedml::Error>(())
//! ```
//!
//! The [`guide`] covers the macros, inputs and results, build scripts and features.

#[cfg(feature = "engine")]
pub mod engine;

#[doc = include_str!("../docs/rust.md")]
pub mod guide {}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}

#[cfg(feature = "engine")]
pub use engine::Engine;
#[doc(hidden)]
pub use fusedml_macros as __macros;
pub use fusedml_runtime as runtime;
pub use fusedml_runtime::interop::{Column, Destination, Float, FromDml, Input, Row};
pub use fusedml_runtime::matrix::CsrView;
pub use fusedml_runtime::{Error, ErrorKind, Frame, List, Matrix, Place, Result, Scalar, Value, ndarray};

/// Compiles a DML expression over the variables in scope, or DML functions to Rust functions.
///
/// An expression gives a [`Result`] of the type that the caller asks for. Annotations and bindings come first, and
/// `=>` names an array to write into.
///
/// ```
/// # use fusedml::dml;
/// # use ndarray::{Array2, array};
/// let (x, weights) = (array![[1.0, 2.0], [3.0, 4.0]], array![10.0, 100.0]);
/// let total: f64 = dml!(sum(x ^ 2))?;
/// let mut scaled: Array2<f64> = dml!(w: row = &weights; x * w)?;
/// dml!(x / total => &mut scaled)?;
///
/// dml! {
///     center = function(matrix[double] X) return (matrix[double] Y) { Y = X - colMeans(X) }
/// }
/// assert_eq!(center(&x)?, array![[-1.0, -1.0], [1.0, 1.0]]);
/// # Ok::<(), fusedml::Error>(())
/// ```
///
/// The [`guide`] has the rest.
#[macro_export]
macro_rules! dml {
    ($($dml:tt)*) => { $crate::__macros::dml! { $crate $($dml)* } };
}

/// Compiles the functions of a DML file to Rust functions. The path starts at the package's folder.
///
/// ```ignore
/// fusedml::include_dml!("models/glm.dml");
/// ```
#[macro_export]
macro_rules! include_dml {
    ($path:literal $(,)?) => {
        $crate::__macros::include_dml! { $crate $path }
    };
}
