//! Between a Rust caller's arrays and compiled DML, with no copies.
#![forbid(unsafe_code)]

mod cow;
mod float;
mod input;
mod output;
#[cfg(feature = "sprs")]
mod sprs;

pub use cow::CowMatrix;
pub use float::Float;
pub use input::{Column, Input, Row};
pub use output::{Destination, FromDml, Target};
