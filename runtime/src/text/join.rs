//! Joining strings, which can double in each step of a loop.

use std::fmt::{self, Arguments, Write};

use crate::matrix::memory;
use crate::{Error, Result};

/// Fails unless a string of this length fits, with its parts, its room to grow and the copy that is shared.
pub fn check_length(bytes: usize) -> Result<()> {
    memory::check_uncounted(bytes, 4)
}

/// `format!` that reports a lack of memory.
pub fn concatenate(parts: Arguments) -> Result<String> {
    let mut joined = Joined::default();
    let _ = joined.write_fmt(parts);
    joined.fault.map_or(Ok(joined.text), Err)
}

#[derive(Default)]
struct Joined {
    text: String,
    fault: Option<Error>,
}

impl Write for Joined {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        self.fault = check_length(self.text.len() + part.len()).err();
        if self.fault.is_some() { Err(fmt::Error) } else { self.text.write_str(part) }
    }
}
