//! The functions behind the builtin table of `fusedml-codegen`. Each takes the [`Context`](crate::Context), then its
//! row's parameters, and returns a `Result`.

pub mod cast;
pub mod control;
pub mod list;
pub mod text;
