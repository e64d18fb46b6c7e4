//! DML text to a syntax tree.

/// The size of the largest script.
pub const MAX_SCRIPT_BYTES: usize = 16 << 20;
