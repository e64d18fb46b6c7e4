//! A table whose columns each have a name and a type.

#[derive(Clone, Debug, Default)]
pub struct Frame {}
