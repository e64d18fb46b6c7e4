//! Matrices, builtins and fused passes: all that a compiled DML program links.

pub mod builtins;
pub mod cluster;
#[doc(hidden)]
pub mod compiled;
mod context;
pub mod dynamic;
mod error;
pub mod flow;
pub mod frame;
pub mod fused;
pub mod interop;
pub mod interrupt;
#[cfg(feature = "io")]
pub mod io;
pub mod launch;
pub mod list;
pub mod matrix;
pub mod ops;
pub mod parallel;
mod signals;
mod sink;
pub mod stats;
pub mod status;
pub mod text;
mod value;

pub use context::{Context, Settings};
pub use error::{Error, ErrorKind, Place, Result};
pub use frame::Frame;
pub use fusedml_kernel as kernel;
pub use fusedml_kernel::Scalar;
pub use list::List;
pub use matrix::{Csr, Dense, Element, Matrix, Storage};
pub use ndarray;
pub use sink::Sink;
pub use value::Value;
