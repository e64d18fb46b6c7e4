//! The functions behind the builtin table of `fusedml-codegen`. Each takes the [`Context`](crate::Context), then its
//! row's parameters, and returns a `Result`.

pub mod bind;
pub(crate) mod build;
pub mod cast;
pub mod control;
pub mod eval;
#[cfg(feature = "io")]
pub mod files;
pub mod frame;
pub mod index;
pub mod list;
pub mod parfor;
pub mod reshape;
pub mod table;
pub mod text;
#[cfg(feature = "frames")]
pub mod transform;
