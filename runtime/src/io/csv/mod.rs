//! Tables of separated values.

mod frame;
mod layout;
mod matrix;
mod notation;
mod records;
mod spreadsheet;

use std::io::Write;

use layout::Layout;
pub use records::{Field, quoted_field};

use super::numbers::push_double;
use super::{DataType, Description, Part, Sink, visit_cells};
use crate::frame::Cell;
use crate::{Context, Frame, Matrix, Result, Value, bail};

/// Starts the lines on which SystemDS keeps its notes on a frame's columns.
const META: &str = "#Meta·";

pub fn read(cx: &Context, parts: &[Part], about: &Description) -> Result<Value> {
    let is_frame = about.data_type == Some(DataType::Frame);
    let layout = Layout::detect(cx, parts, about, is_frame)?;
    let parse = |blank_rows| -> Result<(usize, Value)> {
        match is_frame {
            true => frame::read(cx, &layout, about, blank_rows).map(|frame| (frame.rows(), frame.into())),
            false => matrix::read(cx, &layout, about, blank_rows).map(|x| (x.rows(), x.into())),
        }
    };
    let (rows, value) = parse(false)?;
    let has_gap = |text: &[u8]| [&b"\n\n"[..], b"\n\r\n"].iter().any(|gap| memchr::memmem::find(text, gap).is_some());
    match about.rows {
        // With one column, an empty cell looks like a blank line.
        Some(stated) if layout.cols == 1 && rows < stated => return Ok(parse(true)?.1),
        None if rows == 0 && !(is_frame && layout.cols > 0) => {
            return Err(parts[0].fault("the file holds no rows of data"));
        }
        None if layout.cols == 1 && layout.bodies.iter().any(|body| has_gap(body.text)) => {
            cx.warn(parts[0].fault("blank lines are left out; if they are empty cells, pass rows=").message());
        }
        _ => {}
    }
    Ok(value)
}

pub fn write_matrix(cx: &Context, sink: &Sink, x: &Matrix, about: &Description) -> Result<()> {
    let separator = write_header(sink, about, (1..=x.cols()).map(|col| format!("C{col}")))?.as_bytes();
    let zero: &[u8] = if about.sparse { b"" } else { b"0" };
    sink.write_rows(cx, x.rows(), x.rows().saturating_mul(x.cols()), |rows, out| {
        for row in rows {
            visit_cells(x, row, |value| {
                if value.to_bits() == 0 {
                    out.extend_from_slice(zero)
                } else {
                    push_double(out, value)
                }
                if let [byte] = separator { out.push(*byte) } else { out.extend_from_slice(separator) }
            });
            out.truncate(out.len() - separator.len() * x.cols().min(1));
            out.push(b'\n');
        }
    })
}

pub fn write_frame(cx: &Context, sink: &Sink, frame: &Frame, about: &Description) -> Result<()> {
    let separator = write_header(sink, about, frame.names())?;
    if frame.has_notes() {
        let (codes, fills): (Vec<_>, Vec<_>) = (0..frame.cols()).map(|col| frame.note(col).to_texts()).unzip();
        let mut out = format!("{META}MV{separator}").into_bytes();
        push_record(&mut out, fills.into_iter().map(Cell::Text), separator);
        out.extend(format!("{META}ND{separator}").bytes());
        push_record(&mut out, codes.into_iter().map(Cell::Int), separator);
        sink.write(&out)?;
    }
    sink.write_rows(cx, frame.rows(), frame.rows() * frame.cols(), |rows, out| {
        rows.for_each(|row| push_record(out, frame.columns().map(|column| column.get(row)), separator));
    })
}

/// Writes the names if a header is asked for, and returns the separator.
fn write_header<'a>(sink: &Sink, about: &'a Description, names: impl Iterator<Item: AsRef<str>>) -> Result<&'a str> {
    let separator = about.separator.as_deref().unwrap_or_default();
    if separator.is_empty() || separator.contains(|c: char| c.is_alphanumeric() || "\"\r\n.-".contains(c)) {
        bail!("with sep={separator:?} the file could not be read back");
    }
    let mut out = Vec::new();
    if about.header == Some(true) {
        push_record(&mut out, names.collect::<Vec<_>>().iter().map(|name| Cell::Text(name.as_ref())), separator);
    }
    sink.write(&out)?;
    Ok(separator)
}

fn push_record<'a>(out: &mut Vec<u8>, cells: impl Iterator<Item = Cell<'a>>, separator: &str) {
    for (col, cell) in cells.enumerate() {
        out.extend_from_slice(if col > 0 { separator.as_bytes() } else { b"" });
        push_cell(out, cell, separator);
    }
    out.push(b'\n');
}

/// Appends a cell, in quotes if a reader would otherwise take it for something else.
pub fn push_cell(out: &mut Vec<u8>, cell: Cell, separator: &str) {
    let needs_quotes = |text: &str| {
        text.is_empty()
            || text.trim_ascii().len() < text.len()
            || text.bytes().any(|byte| b"\"\r\n".contains(&byte) || separator.as_bytes().contains(&byte))
            || ["\u{feff}", META, "sep=", "%%", "\u{1f}"].iter().any(|mark| text.starts_with(mark))
    };
    match cell {
        Cell::Missing => {}
        Cell::Text(text) if needs_quotes(text) => _ = write!(out, "\"{}\"", text.replace('"', "\"\"")),
        Cell::Text(text) => out.extend_from_slice(text.as_bytes()),
        Cell::Double(x) => push_double(out, x),
        _ => _ = write!(out, "{cell}"),
    }
}
