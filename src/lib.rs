//! Fused, parallel, vectorised linear algebra.
