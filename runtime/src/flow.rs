//! What DML's control flow means.

pub use fusedml_kernel::counter::Counter;

/// The deepest that calls of DML functions may nest.
pub const MAX_CALL_DEPTH: usize = 10_000;
