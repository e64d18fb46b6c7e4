//! The fusedml compiler: DML text to a schedule, and to Rust. It runs nothing.

pub mod builtins;
pub mod fusion;
pub mod ir;
pub mod source;
