//! Parses a CSV table of numbers: counts the rows of each chunk, then parses each straight into its rows.

use std::ops::Range;

use super::layout::Layout;
use super::notation::Notation;
use super::records::{Field, Records, is_blank};
use crate::builtins::build;
use crate::cluster::{self, Split};
use crate::io::Description;
use crate::io::source::{Chunk, excerpt, parse_chunks};
use crate::{Context, Dense, Matrix, Result, parallel};

struct Parser<'a> {
    layout: &'a Layout<'a>,
    about: &'a Description,
    notation: Notation<'a>,
    /// Whether a blank line is a row of one empty cell.
    blank_rows: bool,
}

pub fn read<'a>(cx: &Context, layout: &'a Layout<'a>, about: &'a Description, blank_rows: bool) -> Result<Matrix> {
    let parser = Parser { layout, about, notation: Notation::new(layout, about, true), blank_rows };
    let (chunks, cols) = (layout.chunks(cx), layout.cols);
    let bytes = chunks.iter().map(|chunk| chunk.text.len()).sum();
    let count = |chunks: &[Chunk<'a>]| {
        parallel::map(cx, bytes, chunks, |&chunk| chunk.lines().filter(|line| parser.is_row(chunk, line)).count())
    };
    let counts = cluster::together().map_or_else(|| Ok(count(&chunks)), |cluster| cluster.map(&chunks, count))?;
    let rows: usize = counts.iter().sum();
    if rows.saturating_mul(cols.saturating_sub(1)) > bytes || cols == 0 {
        // The file cannot hold so many cells, so a row is ragged: find it before anything is allocated.
        for &rest in &chunks {
            let (mut records, mut fields) = (Records { rest, separator: layout.separator }, Vec::new());
            while records.next(&mut fields)? {
                if !is_blank(&fields) {
                    layout.cells(rest.part, &fields)?;
                }
            }
        }
    }
    let (placement, own) = cluster::own_rows((rows, cols));
    let (chunks, counts) = if own.len() < rows { parser.within(chunks, counts, &own) } else { (chunks, counts) };
    let mut x = Dense::for_overwrite(own.len(), cols)?;
    let outputs = build::split(x.values_mut(), counts.iter().map(|count| count * cols));
    let filled = cluster::agree(parse_chunks(cx, &chunks, outputs, |chunk, out| parser.chunk(chunk, out)))?;
    let message = "empty cells are read as 0; default= gives another value, and fill=FALSE refuses them";
    let empty = chunks.iter().zip(filled).find_map(|(chunk, filled)| Some((chunk, filled?)));
    let empty = empty.filter(|_| (about.fill, about.default, about.nonzeros) == (None, None, None));
    let checked = empty.map_or(Ok(()), |(chunk, (place, col))| Err(chunk.part.fault_at(place, col, message)));
    if let Err(warning) = cluster::agree(checked) {
        cx.warn(warning.message());
    }
    // pandas leaves the name of its row labels empty, and R leaves it out.
    if let Some(name) = layout.header.first().filter(|name| name.is_empty() || layout.header.len() + 1 == cols) {
        let message = "this column has no name, so it may hold row labels; it is read as data";
        cx.warn(layout.bodies[0].part.fault_at(name.text, 0, message).message());
    }
    Ok(Split::matrix(placement, (rows, cols), build::compact(cx, x.into())?))
}

impl<'a> Parser<'a> {
    #[inline]
    fn is_row(&self, rest: Chunk<'a>, line: &'a [u8]) -> bool {
        self.blank_rows || !Records { rest, separator: self.layout.separator }.skip_blanks(line).is_empty()
    }

    /// The chunks that hold some of `rows`, each from the first of those on, and how many it holds.
    fn within(&self, chunks: Vec<Chunk<'a>>, counts: Vec<usize>, rows: &Range<usize>) -> (Vec<Chunk<'a>>, Vec<usize>) {
        let mut end = 0;
        let trim = |(mut chunk, count): (Chunk<'a>, usize)| {
            let (start, around) = (end, chunk);
            end += count;
            let kept = Some(start.max(rows.start)..end.min(rows.end)).filter(|kept| !kept.is_empty())?;
            let lines = std::iter::from_fn(|| chunk.next_line()).filter(|line| self.is_row(around, line));
            lines.take(kept.start - start).for_each(drop);
            Some((chunk, kept.len()))
        };
        chunks.into_iter().zip(counts).filter_map(trim).unzip()
    }

    /// Fills `out` from a chunk. Returns the line and column of the first empty cell.
    fn chunk(&self, mut chunk: Chunk<'a>, out: &mut [f64]) -> Result<Option<(&'a [u8], usize)>> {
        let Layout { separator, cols, trailing_separator, .. } = *self.layout;
        let is_plain = !self.notation.decimal_comma
            && !trailing_separator
            && matches!(separator, [b',' | b';' | b'\t' | b' ' | b'|'])
            && self
                .about
                .missing
                .iter()
                .flatten()
                .all(|text| !fast_float2::parse(text).is_ok_and(|x: f64| !x.is_nan()));
        let (mut fields, mut first_empty) = (Vec::new(), None);
        for row in out.chunks_exact_mut(cols.max(1)) {
            if is_plain && let Some(rest) = plain_row(chunk.text, separator[0], chunk.line_end, row) {
                chunk.text = rest;
                continue;
            }
            let around = chunk;
            let line =
                std::iter::from_fn(|| chunk.next_line()).find(|line| self.is_row(around, line)).unwrap_or_default();
            if !(Records { rest: Chunk { text: line, ..chunk }, separator }).next(&mut fields)? {
                fields.push(Field { text: line, quoted: false });
            }
            for (col, (field, cell)) in self.layout.cells(chunk.part, &fields)?.iter().zip(row).enumerate() {
                let text = field.text.trim_ascii();
                *cell = self
                    .cell(text, col)
                    .ok_or_else(|| chunk.part.fault_at(line, col, self.complaint(text, &fields)))?;
                first_empty = first_empty.or(text.is_empty().then_some((line, col)));
            }
        }
        Ok(first_empty)
    }

    fn cell(&self, text: &[u8], col: usize) -> Option<f64> {
        match text {
            [] => (self.about.fill != Some(false)).then(|| self.about.default.unwrap_or(0.0)),
            _ if self.about.missing.iter().flatten().any(|missing| missing.as_bytes() == text) => Some(f64::NAN),
            _ => self.notation.number(text, col),
        }
    }

    /// Why `text`, a cell of `record`, is refused, and what would settle it.
    #[cold]
    fn complaint(&self, text: &[u8], record: &[Field]) -> String {
        let has_digit = |text: &[u8]| text.iter().any(u8::is_ascii_digit);
        let hint = match text {
            [] => return "the cell is empty, and fill=FALSE".into(),
            _ if let Some(complaint) = self.notation.complaint(text) => return complaint,
            _ if record.len() == 1 && has_digit(text) => "for another separator pass sep=",
            _ if has_digit(text) => {
                "write numbers like -1234.5, with no unit or brackets; for text pass data_type=\"frame\""
            }
            _ if record.len() > 1 && !record.iter().any(|field| has_digit(field.text)) => {
                "the line holds none; for lines above or below the numbers pass skip= or footer=, and for text \
                 data_type=\"frame\""
            }
            _ => {
                "for a column of text pass data_type=\"frame\", for a header header=TRUE, for a last row of totals \
                 footer=1, and for a missing value naStrings="
            }
        };
        format!("{} is not a number: {hint}", excerpt(text))
    }
}

/// The usual row: bare numbers between single separators. Returns what follows it, or `None` for any other line.
#[inline]
fn plain_row<'a>(mut text: &'a [u8], separator: u8, line_end: u8, row: &mut [f64]) -> Option<&'a [u8]> {
    let (last, others) = row.split_last_mut()?;
    for cell in others {
        let length;
        (*cell, length) = fast_float2::parse_partial(text).ok()?;
        text = text[length..].strip_prefix(&[separator])?;
    }
    let length;
    (*last, length) = fast_float2::parse_partial(text).ok()?;
    match text[length..] {
        [end, ..] if end == line_end => Some(&text[length + 1..]),
        [b'\r', b'\n', ..] => Some(&text[length + 2..]),
        _ => None,
    }
}
