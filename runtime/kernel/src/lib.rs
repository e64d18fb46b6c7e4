//! What fusedml's operators mean, from one scalar to one fused pass. Depends on std alone.

pub mod counter;
pub mod element;
pub mod op;
pub mod plan;
pub mod scalar;
pub mod scalar_loop;

pub use op::{AggOp, Axis, BinaryOp, UnaryOp};
pub use plan::{Plan, Term, TermId};
pub use scalar::{Scalar, ScalarType};
