//! The `dml!` and `include_dml!` macros.
