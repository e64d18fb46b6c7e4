//! Runs scripts that are known only at run time.

mod vm;

pub use vm::{Program, refusal};
