//! The Matrix Market exchange format.

use std::collections::HashSet;

use super::entries::{Entry, Repeated, assemble};
use super::numbers::{self, words};
use super::source::{Chunk, excerpt, parse_chunks};
use super::{Part, Sink, cells, nonzeros};
use crate::{Context, Dense, Matrix, Result};

pub const BANNER: &[u8] = b"%%MatrixMarket";

pub fn read(cx: &Context, parts: &[Part]) -> Result<Matrix> {
    let part = &parts[0];
    let mut rest = part.whole();
    let banner = String::from_utf8_lossy(rest.next_line().unwrap_or_default()).to_ascii_lowercase();
    let ["%%matrixmarket", "matrix", layout, field, symmetry] = banner.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return Err(part.fault("the first line must be like \"%%MatrixMarket matrix coordinate real general\""));
    };
    let refuse = |column, word: &str| {
        Err(part.fault_at(part.text(), column, format!("{} is not supported", excerpt(word.as_bytes()))))
    };
    let (is_array, constant) = match (layout, field) {
        ("array" | "coordinate", "real" | "double" | "integer" | "unsigned-integer") => (layout == "array", None),
        ("coordinate", "pattern") => (false, Some(1.0)),
        ("array" | "coordinate", _) => return refuse(3, field),
        _ => return refuse(2, layout),
    };
    // The factor between a cell and its mirror image.
    let mirror = match symmetry {
        "general" => None,
        "symmetric" | "hermitian" => Some(1.0),
        "skew-symmetric" => Some(-1.0),
        _ => return refuse(4, symmetry),
    };
    let line = std::iter::from_fn(|| rest.next_line()).find(|line| !matches!(line.trim_ascii(), [] | [b'%', ..]));
    let line = line.unwrap_or(rest.text);
    let sizes: Option<Vec<_>> = words(line).take(4).map(|word| Some(numbers::parse_index(word)? as usize)).collect();
    let (rows, cols, count) = match (sizes.as_deref(), is_array, mirror) {
        (Some([rows, cols, ..]), _, Some(_)) if rows != cols => {
            return Err(part.fault_at(line, 1, "a symmetric matrix must be square"));
        }
        (Some(&[rows, cols, count]), false, _) => (rows, cols, count),
        (Some(&[rows, cols]), true, None) => (rows, cols, rows * cols),
        (Some(&[rows, cols]), true, Some(factor)) => {
            (rows, cols, rows * (rows + 1) / 2 - if factor < 0.0 { rows } else { 0 })
        }
        _ => {
            return Err(part.fault_at(
                line,
                0,
                "expected the rows, the columns and, for coordinates, the number of cells",
            ));
        }
    };
    let chunks = [rest.split(cx), Chunk::all(cx, &parts[1..])].concat();
    let check = |found: usize| match found == count {
        true => Ok(()),
        false => Err(part.fault_at(line, 0, format!("the header claims {count} cells, but the file holds {found}"))),
    };
    if is_array {
        let pieces = parse_values(cx, &chunks)?;
        check(pieces.iter().map(Vec::len).sum())?;
        return Matrix::from(from_columns(rows, cols, pieces, mirror)?).compact(cx);
    }
    let mut pieces = cells::parse_entries(cx, &chunks, (rows, cols), constant)?;
    check(pieces.iter().map(Vec::len).sum())?;
    if let Some(factor) = mirror {
        if let Some(Entry { row, col, .. }) = beyond_triangle(&pieces, factor) {
            let (row, col) = (row + 1, col + 1);
            return Err(part.fault(format!(
                "a {symmetry} file cannot hold the cell ({row}, {col}), which follows from the others; for a file that \
                 holds every cell, write \"general\" in its first line"
            )));
        }
        let image = |x: &Entry| Entry { row: x.col, col: x.row, value: factor * x.value };
        pieces.push(pieces.iter().flatten().filter(|x| x.row != x.col).map(image).collect());
    }
    assemble(cx, (rows, cols), pieces, Repeated::Sum)
}

/// A cell that mirroring would count twice, or one on the diagonal of a skew matrix.
fn beyond_triangle(pieces: &[Vec<Entry>], factor: f64) -> Option<Entry> {
    let cells = || pieces.iter().flatten().copied().filter(|x| x.value != 0.0);
    let upper: HashSet<_> = cells().filter(|x| x.row < x.col).map(|x| (x.col, x.row)).collect();
    cells().find(|x| factor < 0.0 && x.row == x.col || upper.contains(&(x.row, x.col)))
}

fn parse_values(cx: &Context, chunks: &[Chunk]) -> Result<Vec<Vec<f64>>> {
    parse_chunks(cx, chunks, 0.., |chunk, _| {
        let number = |word| {
            numbers::parse(word)
                .ok_or_else(|| chunk.part.fault_at(word, 0, format!("{} is not a number", excerpt(word))))
        };
        chunk.lines().filter(|line| !line.starts_with(b"%")).flat_map(words).map(number).collect()
    })
}

/// The values run down each column; with a `mirror`, only through the lower triangle.
fn from_columns(rows: usize, cols: usize, pieces: Vec<Vec<f64>>, mirror: Option<f64>) -> Result<Dense> {
    let mut x = Dense::zeros(rows, cols)?;
    let first_row = |col| mirror.map_or(0, |factor| col + usize::from(factor < 0.0));
    let positions = (0..cols).flat_map(|col| (first_row(col)..rows).map(move |row| (row, col)));
    let cells = x.values_mut();
    for (value, (row, col)) in pieces.into_iter().flatten().zip(positions) {
        if let Some(factor) = mirror {
            cells[col * cols + row] = factor * value;
        }
        cells[row * cols + col] = value;
    }
    Ok(x)
}

pub fn write(cx: &Context, sink: &Sink, x: &Matrix) -> Result<()> {
    let header = format!("%%MatrixMarket matrix coordinate real general\n{} {} {}\n", x.rows(), x.cols(), nonzeros(x));
    sink.write(header.as_bytes())?;
    cells::write_matrix(cx, sink, x)
}
