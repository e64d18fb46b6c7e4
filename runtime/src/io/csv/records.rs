//! Splits CSV text into records and fields. Unlike the `csv` crate, it takes separators of several characters and
//! tells which fields were quoted, which a text needs to read back as it was written.

use std::borrow::Cow;

use crate::Result;
use crate::io::source::Chunk;

/// A field without the blanks or quotes around it. Quotes inside it are still doubled.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub text: &'a [u8],
    pub quoted: bool,
}

impl<'a> Field<'a> {
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// None unless it is UTF-8.
    #[inline]
    pub fn to_text(self) -> Option<Cow<'a, str>> {
        let text = str::from_utf8(self.text).ok()?;
        Some(if self.quoted && text.contains('"') { text.replace("\"\"", "\"").into() } else { text.into() })
    }
}

/// The quoted field that starts `text`, and what follows its closing quote.
pub fn quoted_field(text: &[u8]) -> Option<(Field<'_>, &[u8])> {
    let inside = text.strip_prefix(b"\"")?;
    let mut at = memchr::memchr(b'"', inside)?;
    while inside.get(at + 1) == Some(&b'"') {
        at += 2 + memchr::memchr(b'"', &inside[at + 2..])?;
    }
    Some((Field { text: &inside[..at], quoted: true }, &inside[at + 1..]))
}

/// Whether a record is a line of blanks.
pub fn is_blank(record: &[Field]) -> bool {
    matches!(record, [Field { text: [], quoted: false }])
}

#[derive(Clone)]
pub struct Records<'a> {
    pub rest: Chunk<'a>,
    /// Not empty.
    pub separator: &'a [u8],
}

impl<'a> Records<'a> {
    /// Replaces `fields` with those of the next record, if there is one.
    pub fn next(&mut self, fields: &mut Vec<Field<'a>>) -> Result<bool> {
        fields.clear();
        let mut text = self.rest.text;
        if text.is_empty() {
            return Ok(false);
        }
        loop {
            let start = self.skip_blanks(text);
            let field;
            (field, text) = match quoted_field(start).map(|(field, after)| (field, self.skip_blanks(after))) {
                Some((field, after)) if after.is_empty() || self.is_boundary(after) => (field, after),
                None if start.first() == Some(&b'"') => {
                    return Err(self.rest.part.fault_at(start, fields.len(), "this quote is never closed"));
                }
                // Text after the closing quote makes the quotes part of the field.
                _ => {
                    let end = (0..start.len()).find(|&at| self.is_boundary(&start[at..])).unwrap_or(start.len());
                    let bare = start[..end].trim_ascii_end();
                    if bare.contains(&b'\r') {
                        let message = "some lines end in a bare carriage return, and others in a line feed";
                        return Err(self.rest.part.fault_at(start, fields.len(), message));
                    }
                    (Field { text: bare, quoted: false }, &start[end..])
                }
            };
            fields.push(field);
            if text.first().is_none_or(|&byte| byte == self.rest.line_end) {
                self.rest.text = text.get(1..).unwrap_or(text);
                return Ok(true);
            }
            text = &text[self.separator.len()..];
        }
    }

    /// Whether a field ends at the first byte of `text`.
    #[inline]
    fn is_boundary(&self, text: &[u8]) -> bool {
        text[0] == self.rest.line_end
            || text[0] == self.separator[0] && (self.separator.len() == 1 || text.starts_with(self.separator))
    }

    #[inline]
    pub fn skip_blanks(&self, mut text: &'a [u8]) -> &'a [u8] {
        while text.first().is_some_and(u8::is_ascii_whitespace) && !self.is_boundary(text) {
            text = &text[1..];
        }
        text
    }
}
