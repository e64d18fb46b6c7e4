//! Values as text: joined strings, `toString`, and the formats of `print`.
#![forbid(unsafe_code)]

mod join;
mod printf;
mod table;

#[cfg(feature = "frames")]
pub(crate) use join::append;
pub use join::{check_length, concatenate};
pub(crate) use printf::printf;
pub(crate) use table::Layout;
