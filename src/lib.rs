//! Fused, parallel, vectorised linear algebra.

#[cfg(feature = "engine")]
pub mod engine;
