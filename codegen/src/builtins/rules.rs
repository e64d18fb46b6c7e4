//! The stamp rules that rows of the builtin table name.
