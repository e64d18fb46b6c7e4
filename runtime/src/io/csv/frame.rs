//! Parses a CSV table of texts. Each chunk is parsed as if it started outside quotes, and again where it did not.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::layout::Layout;
use super::notation::Notation;
use super::records::{Records, is_blank};
use super::spreadsheet;
use crate::frame::{Cell, CellType, Column, spells_missing};
use crate::io::Description;
use crate::io::source::{Chunk, NOT_UTF8, excerpt, parse_chunks};
use crate::{Context, Frame, Result, bail};

struct Parser<'a> {
    layout: &'a Layout<'a>,
    about: &'a Description,
    types: Vec<CellType>,
    notation: Notation<'a>,
    blank_rows: bool,
}

pub fn read(cx: &Context, layout: &Layout, about: &Description, blank_rows: bool) -> Result<Frame> {
    let part = layout.bodies[0].part;
    // A stated separator reads the text as it stands.
    let guess = about.separator.is_none();
    let notation = Notation::new(layout, about, guess);
    let parser = Parser { layout, about, types: about.column_types(part, layout.cols)?, notation, blank_rows };
    let header = if layout.header.is_empty() || layout.header.len() == layout.cols {
        &layout.header
    } else {
        layout.cells(part, &layout.header)?
    };
    let names = header
        .iter()
        .enumerate()
        .map(|(col, name)| name.to_text().ok_or_else(|| part.fault_at(name.text, col, NOT_UTF8)));
    let names = names.collect::<Result<Vec<_>>>()?;

    // pandas leaves one name out, that of its row labels.
    if names.iter().filter(|name| name.is_empty()).count() > 1 {
        cx.warn(
            part.fault("the header leaves several columns unnamed; if the names stand lower, pass skip=").message(),
        );
    }

    let mut pieces = Vec::new();
    for &body in &layout.bodies {
        let chunks = split_outside_quotes(cx, body);
        // Positions count the bytes that remain, since a record may run past its chunk.
        let ends = chunks.iter().scan(body.text.len(), |left, chunk| Some((*left, *left -= chunk.text.len(), *left)));
        let ends: Vec<_> = ends.map(|(start, (), end)| (start, end)).collect();
        let parse =
            |start: usize, end| parser.records(Chunk { text: &body.text[body.text.len() - start..], ..body }, end);
        let failed = AtomicBool::new(false);
        let attempt = |start, end| parse(start, end).inspect_err(|_| failed.store(true, Relaxed)).ok();
        let guesses = parse_chunks(cx, &chunks, &ends, |_, &(start, end)| {
            Ok((!failed.load(Relaxed)).then(|| attempt(start, end)).flatten())
        })?;
        let mut left = body.text.len();
        for (guess, (start, end)) in guesses.into_iter().zip(ends) {
            let columns;
            (columns, left) = guess.filter(|_| left == start).map_or_else(|| parse(left, end), Ok)?;
            pieces.push(columns);
        }
    }
    let mut frame = Frame::from_pieces(cx, &parser.types, pieces)?.with_names(names);
    if guess || about.decimal_comma.is_some() {
        frame = spreadsheet::with_plain_numbers(cx, layout, &parser.notation, frame)?;
    }
    if about.rows.is_none() && !layout.header.is_empty() {
        spreadsheet::check_units(cx, layout, &parser.notation, &frame);
    }
    if (about.rows, about.footer) == (None, None) {
        spreadsheet::check_totals(layout, &frame)?;
    }
    for note in &layout.notes {
        for (col, field) in note[1..].iter().take(layout.cols).enumerate() {
            frame.note_mut(col).set_from_text(note[0].text.ends_with(b"MV"), &field.to_text().unwrap_or_default());
        }
    }
    Ok(frame)
}

/// Pieces that each hold an even number of quotes, and so start at a record unless a quote is stray.
fn split_outside_quotes<'a>(cx: &Context, mut body: Chunk<'a>) -> Vec<Chunk<'a>> {
    let is_odd = |text: &[u8]| memchr::memchr_iter(b'"', text).count() % 2 == 1;
    let mut chunks = Vec::new();
    while let (whole, Some(chunk)) = (body.text, body.next_piece(cx)) {
        if is_odd(chunk.text) {
            while body.next_line().is_some_and(|line| !is_odd(line)) {}
        }
        chunks.push(Chunk { text: &whole[..whole.len() - body.text.len()], ..body });
    }
    chunks
}

impl<'a> Parser<'a> {
    /// Parses records until at most `end` bytes remain, and tells how many do.
    fn records(&self, rest: Chunk<'a>, end: usize) -> Result<(Vec<Column>, usize)> {
        let mut columns: Vec<_> = self.types.iter().copied().map(Column::new).collect();
        let (mut records, mut fields) = (Records { rest, separator: self.layout.separator }, Vec::new());
        let fill = self
            .about
            .default
            .filter(|&x| x != 0.0 && self.about.fill != Some(false))
            .map_or(Cell::Missing, Cell::Double);
        let empty_is_missing = self.layout.quotes_all && self.about.separator.is_none();
        while records.rest.text.len() > end && records.next(&mut fields)? {
            if is_blank(&fields) && !self.blank_rows {
                continue;
            }
            for (col, (field, column)) in self.layout.cells(rest.part, &fields)?.iter().zip(&mut columns).enumerate() {
                let text = field.to_text().ok_or_else(|| rest.part.fault_at(field.text, col, NOT_UTF8))?;
                let pushed = match &*text {
                    "" if !field.quoted || empty_is_missing => column.push(fill),
                    text if self.about.missing.iter().flatten().any(|missing| missing == text) => column.push(fill),
                    text if column.ty() >= CellType::Character => column.push(Cell::Text(text)),
                    text if spells_missing(text.as_bytes()) => column.push(fill),
                    text => self.push_number(column, col, text.trim_ascii()),
                };
                pushed.map_err(|error| rest.part.fault_at(field.text, col, error))?;
            }
        }
        Ok((columns, records.rest.text.len()))
    }

    #[inline]
    fn push_number(&self, column: &mut Column, col: usize, text: &str) -> Result<()> {
        let bytes = text.as_bytes();
        let pushed = match self.notation.rewrites(bytes).then(|| self.notation.plain(bytes, col)) {
            None => column.push(Cell::Text(text)),
            Some(Some(plain)) => column.push(Cell::Text(&String::from_utf8_lossy(&plain))),
            Some(None) if let Some(complaint) = self.notation.complaint(bytes) => bail!("{complaint}"),
            Some(None) => Err(format!("{} is not a number", excerpt(bytes)).into()),
        };
        pushed.map_err(|error| format!("{error}; see schema= and naStrings=").into())
    }
}
