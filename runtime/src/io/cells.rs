//! SystemDS's `text` format: a line `row column value` for each cell.

use std::io::Write;

use super::csv::{Field, push_cell, quoted_field};
use super::entries::{Entry, Repeated, assemble, extent};
use super::numbers::{self, push_double, push_position, words};
use super::source::{Chunk, NOT_UTF8, excerpt, parse_chunks};
use super::{Description, Part, Sink};
use crate::frame::{Cell, CellType, Column};
use crate::{Context, Frame, Matrix, Result};

/// The line that SystemDS writes for a matrix of zeros.
pub const NO_CELLS: &[u8] = b"0 0 0\n";
const HINT: &str = "each line holds a row, a column and a value (for another kind of file, pass format=)";

pub fn read_matrix(cx: &Context, parts: &[Part], about: &Description) -> Result<Matrix> {
    let limit = (about.rows.unwrap_or(usize::MAX), about.cols.unwrap_or(usize::MAX));
    let pieces = parse_entries(cx, &Chunk::all(cx, parts), limit, None)?;
    let (rows, cols) = extent(&pieces);
    let shape = (about.rows.unwrap_or(rows), about.cols.unwrap_or(cols));
    if rows == 0 && (about.rows.is_none() || about.cols.is_none()) {
        return Err(parts[0].fault("the file holds no cells; for a matrix of zeros, pass rows= and cols="));
    }
    // Too few cells are refused before the matrix is made.
    let cells = pieces.iter().map(Vec::len).sum();
    about.check(&parts[0], shape, || Some(cells).filter(|&cells| Some(cells) < about.nonzeros))?;
    assemble(cx, shape, pieces, Repeated::Last)
}

/// The cells on the lines of each chunk. With a `constant` value, the lines hold only positions.
pub fn parse_entries(
    cx: &Context,
    chunks: &[Chunk],
    shape: (usize, usize),
    constant: Option<f64>,
) -> Result<Vec<Vec<Entry>>> {
    parse_chunks(cx, chunks, 0.., |mut chunk, _| {
        let mut entries = Vec::with_capacity(memchr::memchr_iter(chunk.line_end, chunk.text).count() + 1);
        loop {
            while let Some((entry, rest)) = plain_entry(chunk.text, shape).filter(|_| constant.is_none()) {
                entries.push(entry);
                chunk.text = rest;
            }
            let Some(line) = chunk.next_line().map(<[u8]>::trim_ascii) else { return Ok(entries) };
            if matches!(line, [] | [b'%', ..]) {
                continue;
            }
            let mut rest = line;
            let row = take_position(chunk.part, &mut rest, 0, shape.0);
            if row.is_err() && words(line).all(|word| numbers::parse(word) == Some(0.0)) {
                continue;
            }
            let (row, col) = (row?, take_position(chunk.part, &mut rest, 1, shape.1)?);
            let Some(value) = constant.map_or_else(|| numbers::parse(rest), |value| rest.is_empty().then_some(value))
            else {
                return Err(chunk.part.fault_at(line, 2, format!("{} is not one number; {HINT}", excerpt(rest))));
            };
            entries.push(Entry { row, col, value });
        }
    })
}

/// The usual line: three bare numbers between single spaces. Returns what follows it, or `None` for any other line.
#[inline]
fn plain_entry(mut text: &[u8], (rows, cols): (usize, usize)) -> Option<(Entry, &[u8])> {
    let mut position = |limit: usize| {
        let (mut number, mut digits) = (0, 0);
        // Nine digits cannot overflow.
        while let Some(digit @ b'0'..=b'9') = text.get(digits).filter(|_| digits < 9) {
            (number, digits) = (number * 10 + u32::from(digit - b'0'), digits + 1);
        }
        text = text[digits..].strip_prefix(b" ")?;
        number.checked_sub(1).filter(|&at| (at as usize) < limit)
    };
    let (row, col) = (position(rows)?, position(cols)?);
    let (value, length) = fast_float2::parse_partial(text).ok()?;
    Some((Entry { row, col, value }, text[length..].strip_prefix(b"\n")?))
}

/// Takes a 1-based row (`field` 0) or column from the start of `rest`, and the blanks after it.
#[inline]
fn take_position(part: &Part, rest: &mut &[u8], field: usize, limit: usize) -> Result<u32> {
    let (word, after) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len()));
    *rest = after.trim_ascii_start();
    let what = ["row", "column"][field];
    match numbers::parse_index(word) {
        Some(position @ 1..) if position as usize <= limit => Ok(position - 1),
        Some(position @ 1..) => {
            Err(part.fault_at(word, field, format!("{what} {position} is beyond the stated {limit}")))
        }
        _ => Err(part.fault_at(word, field, format!("{} is not a {what}, counted from 1; {HINT}", excerpt(word)))),
    }
}

pub fn write_matrix(cx: &Context, sink: &Sink, x: &Matrix) -> Result<()> {
    sink.write_rows(cx, x.rows(), x.stored_len(), |rows, out| {
        for row in rows {
            x.row(row).for_each_nonzero(|col, value| {
                push_positions(out, row, col);
                push_double(out, value);
                out.push(b'\n');
            });
        }
    })
}

#[inline]
fn push_positions(out: &mut Vec<u8>, row: usize, col: usize) {
    for position in [row, col] {
        push_position(out, position);
        out.push(b' ');
    }
}

/// A cell's text runs to the end of its line. A cell with no line is missing among strings, and otherwise zero.
pub fn read_frame(parts: &[Part], about: &Description) -> Result<Frame> {
    let (mut cells, mut notes) = (Vec::new(), Vec::new());
    for part in parts.iter().filter(|part| part.text() != NO_CELLS) {
        let mut rest = part.whole();
        while let (whole, Some(line)) = (rest.text, rest.next_line()) {
            let mut text = line.trim_ascii();
            // Rows -1 and -2 hold a column's number of codes and its value for missing cells.
            let is_note = text.first() == Some(&b'-');
            if text.is_empty() {
                continue;
            }
            text = &text[usize::from(is_note)..];
            let row = take_position(part, &mut text, 0, if is_note { 2 } else { about.rows.unwrap_or(usize::MAX) })?;
            let col = take_position(part, &mut text, 1, about.cols.unwrap_or(usize::MAX))?;
            let mut field = Field { text, quoted: false };
            if let Some((quoted, after)) = quoted_field(&whole[line.trim_ascii_end().len() - text.len()..])
                && matches!(after, [] | [b'\n' | b'\r', ..])
            {
                (field, rest.text) = (quoted, after);
            }
            if is_note { &mut notes } else { &mut cells }.push((row as usize, col as usize, part, field));
        }
    }
    let rows = about.rows.or(cells.iter().map(|cell| cell.0 + 1).max()).unwrap_or(0);
    let cols = about.cols.or(cells.iter().chain(&notes).map(|cell| cell.1 + 1).max()).unwrap_or(0);
    crate::matrix::memory::check(rows.saturating_add(16).saturating_mul(cols), 16)?;
    let column = |ty| {
        Column::collect(
            ty,
            std::iter::repeat_n(if ty < CellType::Character { Cell::Int(0) } else { Cell::Missing }, rows),
        )
    };
    let mut columns = about.column_types(&parts[0], cols)?.into_iter().map(column).collect::<Result<Vec<_>>>()?;
    for (row, col, part, field) in cells {
        let text = field.to_text().ok_or_else(|| part.fault_at(field.text, 2, NOT_UTF8))?;
        columns[col].set(row, Cell::Text(&text)).map_err(|error| part.fault_at(field.text, 2, error))?;
    }
    let mut frame = Frame::new(rows, columns);
    for (row, col, _, field) in notes {
        frame.note_mut(col).set_from_text(row == 1, &field.to_text().unwrap_or_default());
    }
    Ok(frame)
}

pub fn write_frame(cx: &Context, sink: &Sink, frame: &Frame) -> Result<()> {
    let mut notes = Vec::new();
    for col in (0..frame.cols()).filter(|_| frame.has_notes()) {
        let (codes, fill) = frame.note(col).to_texts();
        let _ = write!(notes, "-1 {0} {codes}\n-2 {0} ", col + 1);
        push_cell(&mut notes, Cell::Text(fill), "\n");
        notes.push(b'\n');
    }
    sink.write(&notes)?;
    sink.write_rows(cx, frame.rows(), frame.rows() * frame.cols(), |rows, out| {
        for row in rows {
            for (col, column) in frame.columns().enumerate() {
                let cell = match column.get(row) {
                    Cell::Missing if column.ty() >= CellType::Character => continue,
                    Cell::Missing => Cell::Double(f64::NAN),
                    cell => cell,
                };
                push_positions(out, row, col);
                push_cell(out, cell, "\n");
                out.push(b'\n');
            }
        }
    })
}
