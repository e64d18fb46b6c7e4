//! Joining strings, which can double in each step of a loop.

use std::fmt::{self, Arguments, Write};

use crate::matrix::memory;
use crate::{Error, Result};

/// Fails unless a string of this length fits, with its parts, its room to grow and the copy that is shared.
pub fn check_length(bytes: usize) -> Result<()> {
    memory::check_uncounted(bytes, 4)
}

/// `push_str` that reports a lack of memory.
pub(crate) fn append(text: &mut String, part: &str) -> Result<()> {
    check_length(text.len() + part.len()).map(|()| text.push_str(part))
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
        self.fault = append(&mut self.text, part).err();
        if self.fault.is_some() { Err(fmt::Error) } else { Ok(()) }
    }
}
