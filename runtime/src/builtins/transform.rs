//! Builtins that turn the text in frames into features.

use super::build::extent;
pub use crate::frame::transform::{apply, categorical_mask, column_map, decode, encode};
use crate::frame::{lambda, tokenize};
use crate::{Context, Error, Frame, Result};

pub fn tokenize(cx: &Context, frame: &Frame, spec: &str, max_tokens: i64) -> Result<Frame> {
    tokenize::tokenize(cx, frame, spec, extent("max_tokens", max_tokens)?)
}

pub fn map(cx: &Context, frame: &Frame, java: &str, margin: i64) -> Result<Frame> {
    lambda::map(cx, frame, java, margin).map_err(|error| Error::new(format!("map: {error}")))
}
