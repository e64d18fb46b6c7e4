//! Operators on whole sparse matrices, whose result has a pattern of its own.

use std::ops::Range;

use fusedml_kernel::Fold;
use fusedml_kernel::simd::{Cache, prefetch};

use super::absent::add_scaled;
use crate::builtins::build::split;
use crate::matrix::{Buffer, CsrBuilder, CsrView, Pattern, memory};
use crate::{Context, Csr, Dense, Element, Matrix, Result, parallel};

pub fn transpose<T: Element>(cx: &Context, x: CsrView<T>) -> Result<Csr<T>> {
    // The builder checks the new width and height.
    CsrBuilder::<T>::new(x.cols, x.rows())?;
    let mut values = Buffer::<T>::for_overwrite(x.nonzeros())?;
    // One place further than usual, so that each counter ends as the offset of the next row.
    let mut offsets = vec![0; x.cols + 2];
    x.columns[x.offsets[0]..x.offsets[x.rows()]].iter().for_each(|&col| offsets[col as usize + 2] += 1);
    (2..offsets.len()).for_each(|col| offsets[col] += offsets[col - 1]);
    let mut columns = memory::indices::<u32>(x.nonzeros())?;
    // Each task searches every row for its own band of columns, which pays only where rows are long enough.
    let work = 4 * x.nonzeros();
    let count = if work < cx.settings.parallel_work { 1 } else { parallel::threads().min(work / 16 / x.rows().max(1)) };
    let width = x.cols.div_ceil(count.max(1)).max(1);
    let starts: Vec<usize> = (0..x.cols).step_by(width).chain([x.cols]).map(|col| offsets[col + 1]).collect();
    let lens = || starts.windows(2).map(|pair| pair[1] - pair[0]);
    let bands = offsets[1..=x.cols].chunks_mut(width).zip(split(&mut columns, lens()).zip(split(&mut values, lens())));
    parallel::for_each(cx, work, bands.enumerate(), |(band, (next, (columns, cells)))| {
        let (first, start) = (band * width, starts[band]);
        for row in 0..x.rows() {
            let (cols, values) = x.row(row);
            let skipped = if band == 0 { 0 } else { cols.partition_point(|&col| (col as usize) < first) };
            for (&col, &value) in std::iter::zip(&cols[skipped..], &values[skipped..]) {
                let Some(at) = next.get_mut(col as usize - first) else { break };
                let place = *at - start;
                // Writes wait for their lines in turn, but prefetches overlap.
                prefetch(columns.as_ptr().wrapping_add(place).addr(), Cache::First);
                prefetch(cells.as_ptr().wrapping_add(place).addr(), Cache::First);
                (columns[place], cells[place]) = (row as u32, value);
                *at += 1;
            }
        }
    });
    offsets.pop();
    without_zeros(Csr::new(Pattern { cols: x.rows(), offsets, columns }, values))
}

/// The given columns of each part, side by side.
pub fn join<T: Element>(parts: &[(CsrView<T>, Range<usize>)]) -> Result<Csr<T>> {
    let rows = parts[0].0.rows();
    let mut builder = CsrBuilder::new(rows, parts.iter().map(|(_, cols)| cols.len()).sum())?;
    builder.reserve(parts.iter().filter(|(x, cols)| cols.len() == x.cols).map(|(x, _)| x.nonzeros()).sum())?;
    for row in 0..rows {
        let mut start = 0;
        for (x, cols) in parts {
            let (columns, values) = x.row(row);
            let from = columns.partition_point(|&col| (col as usize) < cols.start);
            let cells = columns[from..].iter().map(|&col| col as usize).zip(&values[from..]);
            cells
                .take_while(|(col, _)| *col < cols.end)
                .for_each(|(col, &x)| builder.push(start + col - cols.start, x));
            start += cols.len();
        }
        builder.end_row();
    }
    Ok(builder.finish())
}

/// One matrix under the other.
pub fn stack<T: Element>([top, bottom]: [CsrView<T>; 2]) -> Result<Csr<T>> {
    let mut builder = CsrBuilder::new(top.rows() + bottom.rows(), top.cols)?;
    builder.reserve(top.nonzeros() + bottom.nonzeros())?;
    for (columns, values) in [top, bottom].iter().flat_map(|x| (0..x.rows()).map(|row| x.row(row))) {
        columns.iter().zip(values).for_each(|(&col, &x)| builder.push(col as usize, x));
        builder.end_row();
    }
    Ok(builder.finish())
}

pub fn without_zeros<T: Element>(x: Csr<T>) -> Result<Csr<T>> {
    let has_zeros = x.values().chunks(256).any(|values| values.iter().fold(false, |found, &x| found | (x == T::ZERO)));
    if !has_zeros {
        return Ok(x);
    }
    let (old, mut values) = x.into_parts();
    let kept = values.iter().filter(|&&x| x != T::ZERO).count();
    let (mut offsets, mut columns) = (memory::indices(old.offsets.len())?, memory::indices(kept + 1)?);
    let (cells, mut end) = (&mut *values, 0);
    for (row, offset) in old.offsets.windows(2).zip(&mut offsets[1..]) {
        // Each cell is written, and kept or not, with no branch on the data.
        for at in row[0]..row[1] {
            (columns[end], cells[end]) = (old.columns[at], cells[at]);
            end += usize::from(cells[end] != T::ZERO);
        }
        *offset = end;
    }
    columns.truncate(kept);
    Ok(Csr::new(Pattern { cols: old.cols, offsets, columns }, Buffer::copy_of(&values[..kept])?))
}

/// For each row, the last column that holds its extreme, NaN aside; 1 if there is none.
pub fn index_of<T: Element>(cx: &Context, fold: Fold, x: CsrView<T>) -> Result<Dense<T>> {
    const BAND: usize = 1 << 12;
    let sign = if fold == Fold::Max { 1.0 } else { -1.0 };
    let mut result = Dense::for_overwrite(x.rows(), 1)?;
    parallel::for_each(cx, x.nonzeros() + x.rows(), result.values_mut().chunks_mut(BAND).enumerate(), |(band, out)| {
        for (row, out) in (band * BAND..).zip(out) {
            let (columns, values) = x.row(row);
            let stored_at_end =
                columns.iter().rev().zip((0..x.cols).rev()).take_while(|(col, last)| **col as usize == *last).count();
            let last_zero = (columns.len() < x.cols).then(|| (0.0, x.cols - stored_at_end - 1));
            let cells = values.iter().zip(columns).map(|(value, &col)| (sign * value.to_f64(), col as usize));
            let best =
                cells.chain(last_zero).fold((f64::NEG_INFINITY, 0), |best, cell| if cell > best { cell } else { best });
            *out = T::from_f64(best.1 as f64 + 1.0);
        }
    });
    Ok(result)
}

/// Gustavson's product, for finite operands.
pub fn product<T: Element>(cx: &Context, a: CsrView<T>, b: CsrView<T>) -> Result<Matrix<T>> {
    let (rows, cols) = (a.rows(), b.cols);
    let terms =
        |row: usize| std::iter::zip(a.row(row).0, a.row(row).1).map(|(&k, &factor)| (factor, b.row(k as usize)));
    let work: usize = (0..rows).flat_map(terms).map(|(_, (columns, _))| columns.len()).sum();
    let band = rows.div_ceil((work / cols.max(cx.settings.parallel_work / 4)).clamp(1, 64)).max(1);
    if !cx.settings.prefers_sparse(rows, cols, work / 2) && memory::check(rows * cols, size_of::<T>()).is_ok() {
        let mut result = Dense::zeros(rows, cols)?;
        parallel::for_each(cx, work, result.values_mut().chunks_mut(band * cols).enumerate(), |(index, out)| {
            for (row, out) in (index * band..).zip(out.chunks_mut(cols)) {
                terms(row).for_each(|(factor, row)| add_scaled(out, factor, row, true));
            }
        });
        return Matrix::from(result).compact(cx);
    }
    let bands = parallel::map(cx, work, (0..rows).step_by(band), |first| {
        let mut builder = CsrBuilder::new(band.min(rows - first), cols)?;
        let (mut sums, mut touched) = (Buffer::<T>::zeros(cols)?, Vec::new());
        for row in first..rows.min(first + band) {
            for (factor, (columns, values)) in terms(row) {
                for (&col, &x) in columns.iter().zip(values) {
                    // A sum that has cancelled is listed twice, and found zero the second time.
                    if sums[col as usize] == T::ZERO {
                        touched.push(col);
                    }
                    sums[col as usize] += factor * x;
                }
            }
            touched.sort_unstable();
            builder.reserve(touched.len())?;
            touched.drain(..).for_each(|col| builder.push(col as usize, std::mem::take(&mut sums[col as usize])));
            builder.end_row();
        }
        Ok(builder.finish())
    });
    let bands = bands.into_iter().collect::<Result<Vec<Csr<T>>>>()?;
    let pattern = stacked(cols, bands.iter().map(|band| &**band.pattern()));
    let mut values = Buffer::for_overwrite(pattern.columns.len())?;
    values.truncate(0);
    bands.iter().try_for_each(|band| values.extend_from_slice(band.values()))?;
    Matrix::from(Csr::new(pattern, values)).compact(cx)
}

/// The rows of each band in turn.
pub fn stacked<'a>(cols: usize, bands: impl Iterator<Item = &'a Pattern> + Clone) -> Pattern {
    let nonzeros = bands.clone().map(|band| band.columns.len()).sum();
    let mut pattern = Pattern { cols, offsets: vec![0], columns: Vec::with_capacity(nonzeros) };
    for band in bands {
        let start = pattern.columns.len();
        pattern.offsets.extend(band.offsets[1..].iter().map(|offset| start + offset));
        pattern.columns.extend_from_slice(&band.columns);
    }
    pattern
}
