//! `table`: the weighted count of each pair of codes.

use std::borrow::Cow;
use std::ops::Range;

use super::build::{self, shape_of};
use super::codes::{Positions, TILE, extremes};
use crate::kernel::scalar::JavaDouble;
use crate::matrix::{Buffer, Pattern, memory};
use crate::{Context, Csr, Dense, Error, Matrix, Result, Value, bail, parallel};

/// One number for each entry, or the same for all.
enum Entries<'a> {
    Each(Cow<'a, [f64]>),
    All(f64),
}

impl Entries<'_> {
    #[inline]
    fn get(&self, entry: usize) -> f64 {
        match self {
            Self::Each(values) => values[entry],
            Self::All(value) => *value,
        }
    }
}

struct Table<'a> {
    row_codes: Entries<'a>,
    col_codes: Entries<'a>,
    weights: Entries<'a>,
    len: usize,
    rows: usize,
    cols: usize,
}

/// `table(a, b [, weights] [, rows, cols] [, pad])`.
pub fn table(cx: &Context, a: &Value, b: &Value, rest: &[Value]) -> Result<Matrix> {
    let one = Value::from(1.0);
    let (weights, size) = match rest {
        [] => (&one, None),
        [weights] => (weights, None),
        [rows, cols] => (&one, Some((rows, cols))),
        [weights, rows, cols] | [weights, rows, cols, _] => (weights, Some((rows, cols))),
        _ => bail!("table takes at most 6 arguments"),
    };
    let mut matrices = [a, b, weights].into_iter().filter_map(|x| x.matrix().ok()).filter(|x| x.shape() != (1, 1));
    let first = matrices.next();
    if let Some((first, other)) =
        first.and_then(|first| Some((first, matrices.find(|x| x.rows() * x.cols() != first.rows() * first.cols())?)))
    {
        bail!("table needs inputs of one length, but got {} and {}", shape_of(first), shape_of(other));
    }
    let len = first.map_or(1, |x| x.rows().saturating_mul(x.cols()));
    let (row_codes, col_codes, weights) = (entries(a)?, entries(b)?, entries(weights)?);
    // A negative size asks for the largest code.
    let given = |size: &Value| size.to_int().map(|size| usize::try_from(size).ok());
    let (rows, cols) = size.map_or(Ok((None, None)), |(rows, cols)| Ok::<_, Error>((given(rows)?, given(cols)?)))?;
    let has_entry_per_row = rows.is_none_or(|rows| rows == len) && counts_from_one(cx, &row_codes);
    let (rows, cols) = match rows.zip(cols) {
        // Counting finds a bad code by itself, which spares a pass.
        Some((rows, cols)) if !has_entry_per_row && !cx.settings.prefers_sparse(rows, cols, len) => (rows, cols),
        _ => (
            if has_entry_per_row { len } else { rows.unwrap_or(largest_code(cx, &row_codes)?) },
            cols.unwrap_or(largest_code(cx, &col_codes)?),
        ),
    };
    let table = Table { row_codes, col_codes, weights, len, rows, cols };
    if has_entry_per_row {
        table.expanded(cx)
    } else if cx.settings.prefers_sparse(rows, cols, len) {
        table.sparse(cx)
    } else {
        build::compact(cx, table.dense(cx)?)
    }
}

fn entries(x: &Value) -> Result<Entries<'_>> {
    match x {
        Value::Matrix(x) if x.shape() != (1, 1) => x.cells().map(Entries::Each),
        _ => x.to_double().map(Entries::All),
    }
}

/// As in `table(seq(1, n), labels)`, the usual way to make indicator columns or a permutation.
fn counts_from_one(cx: &Context, codes: &Entries) -> bool {
    const BLOCK: usize = 1 << 15;
    let Entries::Each(codes) = codes else { return false };
    let rises = |at: Range<usize>| {
        codes[at.start + 1..].iter().zip(&codes[at]).fold(true, |all, (next, code)| all & (*next == code + 1.0))
    };
    (codes.first(), codes.last()) == (Some(&1.0), Some(&(codes.len() as f64)))
        && !parallel::map(cx, codes.len(), build::blocks(codes.len() - 1, BLOCK), rises).contains(&false)
}

/// Fails if a code is below 1. Entries with a NaN code are left out of the table.
fn largest_code(cx: &Context, codes: &Entries) -> Result<usize> {
    let codes = match codes {
        Entries::Each(codes) => codes,
        Entries::All(code) => std::slice::from_ref(code),
    };
    let (low, high) = extremes(cx, codes);
    if low < 1.0 {
        bail!("table needs codes of 1 or more, but found {}", JavaDouble(low));
    }
    Ok(high as usize)
}

/// The 0-based position that a code names. That of NaN lies beyond any table.
#[inline]
fn position(code: f64) -> usize {
    (code as i64 as usize).wrapping_sub(1)
}

impl Table<'_> {
    /// Calls `visit` with the 0-based row and column and the weight of each of these entries that is in the table.
    #[inline]
    fn for_each(&self, entries: Range<usize>, mut visit: impl FnMut(usize, usize, f64)) {
        for entry in entries {
            let (row, col) = (position(self.row_codes.get(entry)), position(self.col_codes.get(entry)));
            if row < self.rows && col < self.cols {
                visit(row, col, self.weights.get(entry));
            }
        }
    }

    /// For one entry in each row.
    fn expanded(&self, cx: &Context) -> Result<Matrix> {
        let shape = (self.rows, self.cols);
        if cx.settings.prefers_sparse(self.rows, self.cols, self.len) {
            return build::one_per_row(cx, shape, |rows, columns, values| {
                for ((column, value), entry) in columns.iter_mut().zip(values).zip(rows) {
                    let col = position(self.col_codes.get(entry));
                    (*column, *value) = (col as u32, if col < self.cols { self.weights.get(entry) } else { 0.0 });
                }
            });
        }
        build::dense_blocks(cx, shape, self.rows.saturating_mul(self.cols), &|rows, out| {
            out.fill(0.0);
            self.for_each(rows.clone(), |row, col, weight| out[(row - rows.start) * self.cols + col] = weight);
        })
    }

    /// Adds these entries to their cells. False if it meets a code below 1.
    fn count(&self, entries: Range<usize>, cells: &mut [f64]) -> bool {
        entries.clone().step_by(TILE).all(|first| {
            let tile = first..entries.end.min(first + TILE);
            let mut positions = Positions::new(tile.len());
            let mut descend = |codes: &Entries, count| match codes {
                Entries::Each(codes) => positions.descend(codes[tile.clone()].iter().copied(), count),
                Entries::All(code) => positions.descend((0..TILE).map(|_| *code), count),
            };
            let is_valid = descend(&self.row_codes, self.rows) && descend(&self.col_codes, self.cols);
            let mut add = |at: usize, weight: f64| cells.get_mut(at).into_iter().for_each(|cell| *cell += weight);
            match self.weights {
                Entries::Each(ref weights) => positions.iter().zip(&weights[tile]).for_each(|(at, &x)| add(at, x)),
                Entries::All(weight) => positions.iter().for_each(|at| add(at, weight)),
            }
            is_valid
        })
    }

    /// A table that is small beside its input is counted in several copies, which are then added in order.
    fn dense(&self, cx: &Context) -> Result<Matrix> {
        let cells = self.rows.saturating_mul(self.cols);
        let copies = (self.len / cells.max(1 << 12).saturating_mul(8)).clamp(1, 32);
        let blocks = build::blocks(self.len.max(1), self.len.div_ceil(copies));
        let mut parts = parallel::map(cx, self.len, blocks, |entries| {
            let mut part = Buffer::zeros(cells)?;
            if !self.count(entries.start..entries.end.min(self.len), &mut part) {
                largest_code(cx, &self.row_codes).and(largest_code(cx, &self.col_codes))?;
            }
            Ok(part)
        })
        .into_iter()
        .collect::<Result<Vec<Buffer>>>()?;
        let mut total = parts.remove(0);
        parts.iter().for_each(|part| build::add_to(&mut total, part));
        Ok(Dense::new(self.rows, self.cols, total).into())
    }

    /// Deals the entries into bands of rows that fit the cache, then sorts and sums each band on its own. Both steps
    /// keep the order of a cell's weights.
    fn sparse(&self, cx: &Context) -> Result<Matrix> {
        build::check_sparse(self.rows, self.cols)?;
        memory::check(self.len, 2 * size_of::<Entry>())?;
        let wanted_bands = (self.len >> 14).clamp(1, 1024);
        let shift = self.rows.div_ceil(wanted_bands).next_power_of_two().trailing_zeros().min(31);
        let bands = self.rows.div_ceil(1 << shift);
        let work = self.len.saturating_mul(4);

        let dealt = parallel::map(cx, work, build::blocks(self.len, (self.len / 32).max(1 << 16)), |entries| {
            let mut starts = vec![0; bands + 1];
            self.for_each(entries.clone(), |row, _, _| starts[(row >> shift) + 1] += 1);
            (0..bands).for_each(|band| starts[band + 1] += starts[band]);
            let (mut next, mut cells) = (starts.clone(), Buffer::<f64>::for_overwrite(2 * starts[bands])?);
            let out = cells.as_chunks_mut().0;
            self.for_each(entries, |row, col, weight| {
                out[next[row >> shift]] = entry(row & ((1 << shift) - 1), col, weight);
                next[row >> shift] += 1;
            });
            Ok((starts, cells))
        });
        let dealt = dealt.into_iter().collect::<Result<Vec<_>>>()?;
        let pieces = |band: usize| {
            dealt.iter().map(move |(starts, cells)| &cells.as_chunks::<2>().0[starts[band]..starts[band + 1]])
        };

        let lens = || (0..bands).map(|band| pieces(band).map(<[Entry]>::len).sum::<usize>());
        let total = lens().sum();
        let (mut offsets, mut columns, mut values) =
            (memory::indices(self.rows + 1)?, memory::indices(total)?, Buffer::for_overwrite(total)?);
        let outs = build::split(&mut columns, lens()).zip(build::split(&mut values, lens()));
        let tasks = offsets[1..].chunks_mut(1 << shift).zip(outs).enumerate();
        let kept = parallel::map(cx, work, tasks, |(band, (counts, (columns, values)))| {
            sum_band(pieces(band), counts, columns, values)
        });

        let (mut from, mut to) = (0, 0);
        for (len, kept) in lens().zip(kept) {
            if from != to {
                columns.copy_within(from..from + kept, to);
                values.copy_within(from..from + kept, to);
            }
            (from, to) = (from + len, to + kept);
        }
        columns.truncate(to);
        values.truncate(to);
        (0..self.rows).for_each(|row| offsets[row + 1] += offsets[row]);
        Ok(Csr::new(Pattern { cols: self.cols, offsets, columns }, values).into())
    }
}

/// The bits of a row within its band and of a column, then a weight. Doubles, so that pooled buffers can hold it.
type Entry = [f64; 2];

fn entry(row: usize, col: usize, weight: f64) -> Entry {
    [f64::from_bits((row as u64) << 32 | col as u64), weight]
}

/// Writes a band's non-zeros in order, and each row's number of them. Returns the total.
fn sum_band<'a>(
    pieces: impl Iterator<Item = &'a [Entry]> + Clone,
    counts: &mut [usize],
    columns: &mut [u32],
    values: &mut [f64],
) -> usize {
    let row_of = |entry: &Entry| (entry[0].to_bits() >> 32) as usize;
    pieces.clone().flatten().for_each(|entry| counts[row_of(entry)] += 1);
    counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let mut by_row = vec![(0u32, 0.0); values.len()];
    for entry in pieces.flatten() {
        let next = &mut counts[row_of(entry)];
        by_row[*next] = (entry[0].to_bits() as u32, entry[1]);
        *next += 1;
    }
    let (mut start, mut kept) = (0, 0);
    for count in counts {
        let (row, before) = (&mut by_row[start..*count], kept);
        row.sort_by_key(|&(col, _)| col);
        for cell in row.chunk_by(|a, b| a.0 == b.0) {
            (columns[kept], values[kept]) = (cell[0].0, cell.iter().map(|&(_, weight)| weight).sum());
            kept += usize::from(values[kept] != 0.0);
        }
        start = std::mem::replace(count, kept - before);
    }
    kept
}
