//! LIBSVM's format: a label, then `index:value` pairs, on each line. The label is the matrix's last column.

use std::collections::HashSet;

use super::entries::{Repeated, canonical};
use super::numbers::{self, push_double, push_position};
use super::source::{Chunk, excerpt, parse_chunks};
use super::{Description, Part, Sink};
use crate::matrix::Pattern;
use crate::{Context, Matrix, Result, bail};

/// Stands for the label's column until the number of features is known.
const LABEL: u32 = u32::MAX;

#[derive(Default)]
struct Rows {
    lengths: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f64>,
}

/// Indices count from 1, unless one is 0, as scikit-learn writes them.
pub fn read(cx: &Context, parts: &[Part], about: &Description) -> Result<Matrix> {
    let (separator, colon) = marks(about).map_err(|error| parts[0].fault(error))?;
    let pieces = parse_chunks(cx, &Chunk::all(cx, parts), 0.., |chunk, _| parse(chunk, separator, colon))?;
    let indices = || pieces.iter().flat_map(|piece| &piece.indices).filter(|&&index| index != LABEL);
    let first = u32::from(indices().all(|&index| index > 0));
    let found = indices().max().map_or(0, |last| (last + 1 - first) as usize);
    // More than stated is reported with the other contradictions.
    let features = about.cols.unwrap_or(0).max(found);
    let Ok(label) = u32::try_from(features) else { bail!("a LIBSVM file has at most {LABEL} features") };
    let count = pieces.iter().map(|piece| piece.values.len()).sum();
    let (mut offsets, mut columns, mut values) = (vec![0], Vec::with_capacity(count), Vec::with_capacity(count));
    for piece in pieces {
        piece.lengths.iter().for_each(|length| offsets.push(offsets[offsets.len() - 1] + length));
        columns.extend(piece.indices.iter().map(|&index| if index == LABEL { label } else { index - first }));
        values.extend(piece.values);
    }
    if offsets.len() == 1 && about.rows != Some(0) {
        return Err(parts[0].fault("the file holds no rows"));
    }
    Matrix::from(canonical(Pattern { cols: features + 1, offsets, columns }, values.into(), Repeated::Last)?)
        .compact(cx)
}

/// What stands between pairs, besides blanks, and what between an index and its value.
fn marks(about: &Description) -> Result<(u8, u8)> {
    let byte = |stated: &Option<String>, usual| match stated.as_deref().map(str::trim_ascii).map(str::as_bytes) {
        None | Some([]) => Some(usual),
        Some(&[byte]) => (byte.is_ascii_punctuation() && !b"#.+-".contains(&byte)).then_some(byte),
        _ => None,
    };
    match (byte(&about.separator, b','), byte(&about.index_separator, b':')) {
        (Some(separator), Some(colon)) if separator != colon => Ok((separator, colon)),
        _ => bail!("sep and indSep of a LIBSVM file are two different characters that no number holds"),
    }
}

fn parse(chunk: Chunk, separator: u8, colon: u8) -> Result<Rows> {
    let mut rows = Rows::default();
    for line in chunk.lines() {
        let line = &line[..memchr::memchr(b'#', line).unwrap_or(line.len())];
        let mut fields = line.split(|&byte| byte <= b' ' || byte == separator).filter(|field| !field.is_empty());
        let fault =
            |column, field, what| chunk.part.fault_at(line, column, format!("{} is not {what}", excerpt(field)));
        let Some(label) = fields.next() else { continue };
        let label = numbers::parse(label).ok_or_else(|| fault(0, label, "a label; for other separators, pass sep="))?;
        let start = rows.values.len();
        for (column, field) in fields.enumerate().filter(|(_, field)| !field.starts_with(b"qid:")) {
            let pair = field.iter().position(|&byte| byte == colon).and_then(|at| {
                numbers::parse_index(&field[..at]).filter(|&index| index != LABEL).zip(numbers::parse(&field[at + 1..]))
            });
            let (index, value) =
                pair.ok_or_else(|| fault(column + 1, field, "index:value; for another mark, pass indSep="))?;
            rows.indices.push(index);
            rows.values.push(value);
        }
        if let Some(index) = repeated(&rows.indices[start..]) {
            return Err(chunk.part.fault_at(line, 1, format!("the index {index} is given twice")));
        }
        if label != 0.0 {
            rows.indices.push(LABEL);
            rows.values.push(label);
        }
        rows.lengths.push(rows.values.len() - start);
    }
    Ok(rows)
}

fn repeated(indices: &[u32]) -> Option<u32> {
    let mut seen = HashSet::new();
    (!indices.is_sorted_by(|a, b| a < b)).then(|| indices.iter().copied().find(|&index| !seen.insert(index)))?
}

pub fn write(cx: &Context, sink: &Sink, x: &Matrix, about: &Description) -> Result<()> {
    let Some(label) = x.cols().checked_sub(1) else { bail!("a LIBSVM file needs a column of labels") };
    let [separator, colon] = [&about.separator, &about.index_separator].map(|text| text.as_deref().unwrap_or_default());
    marks(about)?;
    if separator.is_empty() || separator.contains(['\r', '\n']) || colon.len() != 1 || colon.trim_ascii().is_empty() {
        bail!("with sep={separator:?} and indSep={colon:?} the file could not be read back");
    }
    sink.write_rows(cx, x.rows(), x.stored_len(), |rows, out| {
        for row in rows {
            push_double(out, x.get(row, label));
            x.row(row).for_each_nonzero(|col, value| {
                if col < label {
                    out.extend_from_slice(separator.as_bytes());
                    push_position(out, col);
                    out.extend_from_slice(colon.as_bytes());
                    push_double(out, value);
                }
            });
            out.push(b'\n');
        }
    })
}
