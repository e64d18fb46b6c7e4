//! The functions behind the builtin table of `fusedml-codegen`. Each takes the [`Context`](crate::Context), then its
//! row's parameters, and returns a `Result`.
#![forbid(unsafe_code)]

pub mod bind;
pub(crate) mod build;
pub mod cast;
mod codes;
pub mod control;
pub mod cumulative;
pub mod distinct;
#[cfg(feature = "stats")]
pub mod distribution;
pub mod dnn;
pub mod einsum;
pub mod eval;
#[cfg(feature = "io")]
pub mod files;
pub mod filter;
#[cfg(feature = "linalg")]
pub mod fourier;
pub mod frame;
pub mod grouped;
pub mod index;
#[cfg(feature = "linalg")]
pub mod linalg;
#[cfg(feature = "io")]
pub mod lineage;
pub mod list;
pub mod moments;
pub mod order;
pub mod parfor;
pub mod quantile;
pub mod random;
pub mod ranks;
pub mod rearrange;
pub mod reshape;
mod sort;
pub mod table;
#[cfg(test)]
mod tests;
pub mod text;
#[cfg(feature = "frames")]
pub mod transform;
