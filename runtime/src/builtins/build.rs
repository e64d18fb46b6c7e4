//! How builtins make their results: in blocks of rows, on several threads, in either format.

use std::ops::Range;

use crate::kernel::simd::vectorised;
use crate::matrix::{Buffer, Pattern, Row, memory};
use crate::{Context, Csr, Dense, Matrix, Result, Storage, bail, parallel};

/// The cell operations in one task: enough to hide the hand-off, few enough to share evenly.
const BLOCK_WORK: usize = 1 << 15;

/// How many of `count` items, which cost `work` in all, make one task.
pub fn block_len(count: usize, work: usize) -> usize {
    (BLOCK_WORK / (work / count.max(1)).max(1)).max(1)
}

/// `0..count` in pieces of `len`.
pub fn blocks(count: usize, len: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    (0..count).step_by(len.max(1)).map(move |start| start..count.min(start.saturating_add(len.max(1))))
}

/// A dense matrix. `fill` gets a range of rows and their cells, and writes every one.
pub fn dense_blocks(
    cx: &Context,
    (rows, cols): (usize, usize),
    work: usize,
    fill: &(dyn Fn(Range<usize>, &mut [f64]) + Sync),
) -> Result<Matrix> {
    let mut out = Dense::for_overwrite(rows, cols)?;
    update_blocks(cx, &mut out, work, fill);
    Ok(out.into())
}

/// Calls `update` with each block's range of rows and its cells.
pub fn update_blocks(cx: &Context, x: &mut Dense, work: usize, update: &(dyn Fn(Range<usize>, &mut [f64]) + Sync)) {
    let (rows, cols) = (x.rows(), x.cols());
    let len = block_len(rows, work);
    if cols > 0 && len >= rows {
        update(0..rows, x.values_mut());
    } else if cols > 0 {
        let blocks = blocks(rows, len).zip(x.values_mut().chunks_mut(len * cols));
        parallel::for_each(cx, work, blocks, |(rows, cells)| update(rows, cells));
    }
}

/// A dense matrix. `fill` writes every cell of one row.
pub fn dense(cx: &Context, shape: (usize, usize), fill: impl Fn(usize, &mut [f64]) + Sync) -> Result<Matrix> {
    dense_blocks(cx, shape, shape.0.saturating_mul(shape.1), &|rows, cells| {
        rows.zip(cells.chunks_exact_mut(shape.1)).for_each(|(row, out)| fill(row, out));
    })
}

/// Takes the cells of a sparse row from left to right. With no room it only counts them.
#[derive(Default)]
pub struct Sink<'a> {
    columns: &'a mut [u32],
    values: &'a mut [f64],
    len: usize,
}

impl Sink<'_> {
    #[inline]
    pub fn push(&mut self, col: usize, value: f64) {
        if value != 0.0 {
            if !self.values.is_empty() {
                (self.columns[self.len], self.values[self.len]) = (col as u32, value);
            }
            self.len += 1;
        }
    }

    /// Adds a row whose first cell lands in column `at`.
    #[inline]
    pub fn extend(&mut self, at: usize, row: Row) {
        let Row::Sparse { origin, columns, values } = row else {
            return row.for_each_nonzero(|col, value| self.push(at + col, value));
        };
        if !self.values.is_empty() {
            let shift = at.wrapping_sub(origin) as u32;
            self.columns[self.len..].iter_mut().zip(columns).for_each(|(out, col)| *out = col.wrapping_add(shift));
            self.values[self.len..][..values.len()].copy_from_slice(values);
        }
        self.len += values.len();
    }
}

/// A mostly empty matrix. `fill` runs twice for each row: to count its non-zeros, then to write them.
pub fn sparse(
    cx: &Context,
    (rows, cols): (usize, usize),
    work: usize,
    fill: &(dyn Fn(usize, &mut Sink) + Sync),
) -> Result<Matrix> {
    check_sparse(rows, cols)?;
    let work = work.saturating_add(8 * rows);
    let len = block_len(rows, work);
    let mut offsets = memory::indices(rows + 1)?;
    parallel::for_each(cx, work, blocks(rows, len).zip(offsets[1..].chunks_mut(len)), |(rows, counts)| {
        for (row, count) in rows.zip(counts) {
            let mut counter = Sink::default();
            fill(row, &mut counter);
            *count = counter.len;
        }
    });
    (0..rows).for_each(|row| offsets[row + 1] += offsets[row]);

    let (mut columns, mut values) = (memory::indices(offsets[rows])?, Buffer::for_overwrite(offsets[rows])?);
    let lens = || blocks(rows, len).map(|rows| offsets[rows.end] - offsets[rows.start]);
    let pieces = blocks(rows, len).zip(split(&mut columns, lens()).zip(split(&mut values, lens())));
    parallel::for_each(cx, work, pieces, |(rows, (columns, values))| {
        let mut sink = Sink { columns, values, len: 0 };
        rows.for_each(|row| fill(row, &mut sink));
    });
    Matrix::from(Csr::new(Pattern { cols, offsets, columns }, values)).compact(cx)
}

/// A sparse matrix with at most one non-zero in each row. `fill` writes the columns and values of a range of rows, where
/// a zero stands for none.
pub fn one_per_row(
    cx: &Context,
    (rows, cols): (usize, usize),
    fill: impl Fn(Range<usize>, &mut [u32], &mut [f64]) + Sync,
) -> Result<Matrix> {
    check_sparse(rows, cols)?;
    let (mut offsets, mut columns, mut values) =
        (memory::indices(rows + 1)?, memory::indices(rows)?, Buffer::for_overwrite(rows)?);
    let (work, len) = (rows.saturating_mul(2), BLOCK_WORK / 2);
    let outs = offsets[1..].chunks_mut(len).zip(columns.chunks_mut(len).zip(values.chunks_mut(len)));
    let gaps = parallel::map(cx, work, blocks(rows, len).zip(outs), |(rows, (ends, (columns, values)))| {
        ends.iter_mut().zip(rows.start + 1..).for_each(|(end, at)| *end = at);
        fill(rows, columns, values);
        has_zero(values)
    });
    if gaps.contains(&true) {
        let (cells, mut kept) = (&mut values[..], 0);
        for row in 0..rows {
            (columns[kept], cells[kept]) = (columns[row], cells[row]);
            kept += usize::from(cells[row] != 0.0);
            offsets[row + 1] = kept;
        }
        columns.truncate(kept);
        values.truncate(kept);
    }
    Ok(Csr::new(Pattern { cols, offsets, columns }, values).into())
}

pub fn has_zero(values: &[f64]) -> bool {
    vectorised(
        #[inline(always)]
        || values.iter().fold(false, |found, &x| found | (x == 0.0)),
    )
}

/// Runs of whole rows of sparse matrices that are `cols` wide, one under another. Each piece is one task.
pub fn stack(cx: &Context, cols: usize, pieces: &[(&Csr, Vec<Range<usize>>)]) -> Result<Matrix> {
    let size = |(x, runs): &(&Csr, Vec<Range<usize>>)| {
        let starts = &x.pattern().offsets;
        runs.iter().fold((0, 0), |(rows, len), run| (rows + run.len(), len + starts[run.end] - starts[run.start]))
    };
    let (heights, lens): (Vec<usize>, Vec<usize>) = pieces.iter().map(size).unzip();
    let (rows, total) = (heights.iter().sum::<usize>(), lens.iter().sum());
    let (mut offsets, mut columns, mut values) =
        (memory::indices(rows + 1)?, memory::indices(total)?, Buffer::for_overwrite(total)?);
    let firsts = lens.iter().scan(0, |first, len| Some(std::mem::replace(first, *first + len)));
    let cells = split(&mut columns, lens.iter().copied()).zip(split(&mut values, lens.iter().copied()));
    let tasks = pieces.iter().zip(firsts).zip(split(&mut offsets[1..], heights.into_iter()).zip(cells));
    parallel::for_each(cx, rows + total, tasks, |(((x, runs), first), (ends, (columns, values)))| {
        let (from, mut at) = (x.view(), 0);
        for (run, ends) in runs.iter().zip(split(ends, runs.iter().map(Range::len))) {
            let stored = from.offsets[run.start]..from.offsets[run.end];
            let old_ends = &from.offsets[run.start + 1..];
            ends.iter_mut().zip(old_ends).for_each(|(end, old)| *end = first + at + (old - stored.start));
            columns[at..][..stored.len()].copy_from_slice(&from.columns[stored.clone()]);
            values[at..][..stored.len()].copy_from_slice(&from.values[stored.clone()]);
            at += stored.len();
        }
    });
    Matrix::from(Csr::new(Pattern { cols, offsets, columns }, values)).compact(cx)
}

/// The rows of `x`, in blocks that each make a piece for [`stack`].
pub fn row_blocks(x: &Csr) -> impl ExactSizeIterator<Item = Range<usize>> + Send + use<> {
    blocks(x.rows(), block_len(x.rows(), x.rows() + x.values().len()))
}

/// Fails unless a sparse matrix can have this shape.
pub fn check_sparse(rows: usize, cols: usize) -> Result<()> {
    if cols > u32::MAX as usize {
        bail!("a sparse matrix has at most {} columns, not {cols}", u32::MAX);
    }
    memory::check(rows, size_of::<usize>())
}

/// Consecutive pieces of `items` with these lengths.
pub fn split<T>(mut items: &mut [T], lens: impl Iterator<Item = usize>) -> impl Iterator<Item = &mut [T]> {
    lens.map(move |len| items.split_off_mut(..len).unwrap_or_default())
}

/// The matrix whose rows are `row(0)`, `row(1)`, ..., each taken from `source` and `cols` wide.
pub fn gather<'a>(
    cx: &Context,
    source: &Matrix,
    (rows, cols): (usize, usize),
    row: impl Fn(usize) -> Row<'a> + Sync,
) -> Result<Matrix> {
    if source.is_sparse() && cx.settings.prefers_sparse(rows, cols, 0) {
        let work = (source.stored_len() / source.rows().max(1)).saturating_mul(rows);
        return sparse(cx, (rows, cols), work, &|at, out| out.extend(0, row(at)));
    }
    dense(cx, (rows, cols), |at, out| row(at).copy_to(out))
}

/// [`Matrix::compact`], but a sample spares a full count where a matrix is plainly dense.
pub fn compact(cx: &Context, x: Matrix) -> Result<Matrix> {
    const SAMPLE: usize = 251;
    if let Storage::Dense(dense) = x.storage() {
        let sample = dense.values().iter().step_by((dense.values().len() / SAMPLE) | 1);
        let wanted = 1.5 * cx.settings.sparse_density * sample.len() as f64;
        if !cx.settings.prefers_sparse(x.rows(), x.cols(), 0) || sample.filter(|&&x| x != 0.0).count() as f64 > wanted {
            return Ok(x);
        }
    }
    x.compact(cx)
}

/// The cells that a matrix stores, in row-major order.
pub fn stored(x: &Matrix) -> &[f64] {
    match x.storage() {
        Storage::Dense(x) => x.values(),
        Storage::Sparse(x) => x.values(),
    }
}

/// The cells of `x` for writing, once it is dense and its own.
pub fn make_dense(x: &mut Matrix) -> Result<&mut Dense> {
    if x.is_sparse() {
        *x = x.clone().into_dense()?.into();
    }
    match x.storage_mut()? {
        Storage::Dense(x) => Ok(x),
        Storage::Sparse(_) => unreachable!("it was made dense above"),
    }
}

/// `sums += terms`, as far as the shorter goes.
pub fn add_to(sums: &mut [f64], terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

pub fn column(values: Vec<f64>) -> Matrix {
    Dense::from_vec(values.len(), 1, values).into()
}

/// A size that a script gave.
pub fn extent(name: &str, value: i64) -> Result<usize> {
    usize::try_from(value).or_else(|_| bail!("`{name}` must be 0 or more, not {value}"))
}

/// For messages: "3 x 4".
pub fn shape_of(x: &Matrix) -> String {
    format!("{} x {}", x.rows(), x.cols())
}
