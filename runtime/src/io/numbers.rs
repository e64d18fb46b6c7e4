//! Numbers to and from the text of a file.

use std::io::Write;

use fusedml_kernel::scalar::JavaDouble;

use crate::frame::spells_missing;

/// A number that fills `text`, or a usual spelling of a missing or boolean value.
#[inline]
pub fn parse(text: &[u8]) -> Option<f64> {
    fast_float2::parse(text).ok().or_else(|| match text {
        _ if spells_missing(text) => Some(f64::NAN),
        _ if text.eq_ignore_ascii_case(b"true") => Some(1.0),
        _ => text.eq_ignore_ascii_case(b"false").then_some(0.0),
    })
}

/// A row, a column or a count.
#[inline]
pub fn parse_index(text: &[u8]) -> Option<u32> {
    let digits = |sum: u32, byte: &u8| sum.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?);
    text.iter().try_fold(0, digits).filter(|_| !text.is_empty()).or_else(|| {
        fast_float2::parse(text).ok().and_then(|x: f64| Some(x as u32).filter(|&whole| f64::from(whole) == x))
    })
}

/// The fields of a line, between blanks.
#[inline]
pub fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// Appends the shortest digits that read back to the same bits, as Java lays them out.
#[inline]
pub fn push_double(out: &mut Vec<u8>, x: f64) {
    if (1e-3..1e7).contains(&x.abs()) {
        out.extend_from_slice(zmij::Buffer::new().format_finite(x).as_bytes());
    } else {
        let _ = write!(out, "{}", JavaDouble(x));
    }
}

/// Appends a 0-based position as a 1-based number.
#[inline]
pub fn push_position(out: &mut Vec<u8>, position: usize) {
    out.extend_from_slice(itoa::Buffer::new().format(position + 1).as_bytes());
}
