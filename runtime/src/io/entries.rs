//! A matrix from cells that come in any order.

use std::ops::Range;

use crate::matrix::{Buffer, CsrBuilder, Pattern, memory};
use crate::{Context, Csr, Dense, Matrix, Result};

/// A cell at a 0-based position.
#[derive(Clone, Copy)]
pub struct Entry {
    pub row: u32,
    pub col: u32,
    pub value: f64,
}

/// What a position that is given again holds.
#[derive(Clone, Copy)]
pub enum Repeated {
    Last,
    Sum,
}

impl Repeated {
    #[inline]
    fn merge(self, old: &mut f64, new: f64) {
        *old = if matches!(self, Self::Sum) && *old != 0.0 { *old + new } else { new };
    }
}

/// The smallest shape that holds the entries.
pub fn extent(pieces: &[Vec<Entry>]) -> (usize, usize) {
    let grow = |(rows, cols): (usize, usize), x: &Entry| (rows.max(x.row as usize + 1), cols.max(x.col as usize + 1));
    pieces.iter().flatten().fold((0, 0), grow)
}

/// The entries must lie inside the shape.
pub fn assemble(
    cx: &Context,
    (rows, cols): (usize, usize),
    pieces: Vec<Vec<Entry>>,
    repeated: Repeated,
) -> Result<Matrix> {
    let count = pieces.iter().map(Vec::len).sum();
    if !cx.settings.prefers_sparse(rows, cols, count) {
        let mut x = Dense::zeros(rows, cols)?;
        let cells = x.values_mut();
        pieces
            .into_iter()
            .flatten()
            .for_each(|x| repeated.merge(&mut cells[x.row as usize * cols + x.col as usize], x.value));
        return Ok(x.into());
    }
    // A counting sort by row keeps the order within each.
    memory::check(rows, 2 * size_of::<usize>())?;
    let mut offsets = vec![0; rows + 2];
    pieces.iter().flatten().for_each(|x| offsets[x.row as usize + 2] += 1);
    (2..offsets.len()).for_each(|row| offsets[row] += offsets[row - 1]);
    let (mut columns, mut values) = (memory::indices(count)?, Buffer::for_overwrite(count)?);
    let cells = &mut *values;
    for x in pieces.into_iter().flatten() {
        let at = &mut offsets[x.row as usize + 1];
        (columns[*at], cells[*at]) = (x.col, x.value);
        *at += 1;
    }
    offsets.pop();
    Ok(canonical(Pattern { cols, offsets, columns }, values, repeated)?.into())
}

/// A sparse matrix from rows whose cells may be out of order, repeated or zero.
pub fn canonical(pattern: Pattern, values: Buffer, repeated: Repeated) -> Result<Csr> {
    let Pattern { cols, offsets, columns } = &pattern;
    let rows = || offsets.windows(2).map(|ends| ends[0]..ends[1]);
    let mut builder = CsrBuilder::new(offsets.len() - 1, *cols)?;
    // Counting has no early exit, so it vectorises. Columns may fall only where a row starts.
    let falls = columns.iter().zip(columns.iter().skip(1)).filter(|(a, b)| a >= b).count();
    let starts_lower =
        |row: &Range<usize>| row.start > 0 && !row.is_empty() && columns[row.start - 1] >= columns[row.start];
    if !values.contains(&0.0) && falls == rows().filter(starts_lower).count() {
        return Ok(Csr::new(pattern, values));
    }
    builder.reserve(values.len())?;
    let mut cells = Vec::new();
    for row in rows() {
        cells.extend(row.map(|at| (columns[at], values[at])));
        cells.sort_by_key(|&(col, _)| col);
        cells.dedup_by(|new, old| (new.0 == old.0).then(|| repeated.merge(&mut old.1, new.1)).is_some());
        cells.drain(..).for_each(|(col, value)| builder.push(col as usize, value));
        builder.end_row();
    }
    Ok(builder.finish())
}
