//! What emitted Rust calls, besides the builtins. It changes with the compiler, and is not for use by hand.
#![forbid(unsafe_code)]

mod depth;
mod executable;
mod kernel;
mod parfor;
mod place;

/// The one import of an emitted module.
pub mod prelude {
    pub use std::prelude::rust_2024::*;
    pub use std::process::ExitCode;
    pub use std::sync::Arc;

    pub use fusedml_kernel::plan::{Literal, Template};
    pub use fusedml_kernel::scalar::{JavaDouble, checked_int};
    pub use fusedml_kernel::{AggOp, Axis, BinaryOp, Body, Fold, Term, UnaryOp, Vector};
    pub use ndarray::Array2;

    pub use super::depth::nested;
    pub use super::executable::Executable;
    pub use super::kernel::{Kernel, KernelPlan};
    pub use super::parfor::parallel_for;
    pub use super::place::{At, Source, Timed};
    pub use crate::builtins::parfor::Merge;
    pub use crate::builtins::*;
    pub use crate::flow::Counter;
    pub use crate::fused::{CompiledLoop, Operand};
    pub use crate::interop::{CowMatrix, Destination, Float, FromDml, Input, Target};
    pub use crate::text::concatenate;
    pub use crate::{Context, Frame, List, Matrix, Result, Scalar, Value, dynamic};
}
