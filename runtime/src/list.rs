//! An ordered collection of values, which may have names.

#[derive(Clone, Debug, Default)]
pub struct List {}
