//! Builtins that sort: `order`, and distinct values.

use super::build::{self, column};
use super::sort::{self, ITEM_WORK, key};
use crate::matrix::{Buffer, Row, memory};
use crate::{Context, Dense, Matrix, Result, Value, bail, ops, parallel};

pub fn order(cx: &Context, x: &Matrix, by: &Value, decreasing: bool, index: bool) -> Result<Matrix> {
    let by = match by {
        Value::Matrix(by) => by.cells()?.iter().map(|&col| col as i64).collect(),
        _ => vec![by.to_int()?],
    };
    let by = by.into_iter().map(|col| Ok(super::index::range("column", Some(col), Some(col), x.cols())?.start));
    let by = by.collect::<Result<Vec<usize>>>()?;
    let (&[first, ..], rows) = (&by[..], x.rows()) else { bail!("`by` names no column") };
    if x.cols() == 1 && !index {
        let mut values = sort::copy_of(cx, &x.cells()?)?;
        sort::sort::<1>(cx, &mut values, decreasing)?;
        return Ok(Dense::new(rows, 1, values).into());
    }

    let mut pairs = build::dense(cx, (rows, 2), |row, out| out.copy_from_slice(&[x.get(row, first), row as f64]))?;
    let cells = build::make_dense(&mut pairs)?.values_mut();
    sort::sort::<2>(cx, cells, decreasing)?;
    let pairs = cells.as_chunks_mut::<2>().0;
    let mut tied = vec![&mut *pairs];
    for &col in &by[1..] {
        let runs = tied.into_iter().flat_map(|run| run.chunk_by_mut(|a, b| key(a[0]) == key(b[0])));
        tied = runs.filter(|run| run.len() > 1).collect();
        let work = tied.iter().map(|run| run.len() * ITEM_WORK).sum();
        let len = build::block_len(tied.len(), work);
        let sorted = parallel::map(cx, work, tied.chunks_mut(len), |runs| {
            runs.iter_mut().try_for_each(|run| {
                run.iter_mut().for_each(|pair| pair[0] = x.get(pair[1] as usize, col));
                sort::sort::<2>(cx, run.as_flattened_mut(), decreasing)
            })
        });
        sorted.into_iter().collect::<Result<()>>()?;
    }
    if index {
        return build::dense(cx, (rows, 1), |row, out| out[0] = pairs[row][1] + 1.0);
    }
    build::gather(cx, x, x.shape(), |row| x.row(pairs[row][1] as usize))
}

/// The distinct values in rising order: of the whole as a column, or of each row or column, padded with zeros.
pub fn unique(cx: &Context, x: &Matrix, dir: &str) -> Result<Matrix> {
    match dir {
        "rc" => distinct(cx, build::stored(x), has_absent_cells(x)).map(column),
        "r" => {
            let rows = each_row(cx, x, |values| values)?;
            let width = rows.iter().map(Vec::len).max().unwrap_or(0);
            build::dense(cx, (x.rows(), width), |row, out| {
                let (values, padding) = out.split_at_mut(rows[row].len());
                values.copy_from_slice(&rows[row]);
                padding.fill(0.0);
            })
        }
        "c" => ops::transpose(cx, &unique(cx, &ops::transpose(cx, x)?, "r")?),
        _ => bail!("`dir` must be \"r\", \"c\" or \"rc\", not \"{dir}\""),
    }
}

pub fn count_distinct(cx: &Context, x: &Matrix, dir: &str) -> Result<Value> {
    match dir {
        "r" => row_count_distinct(cx, x).map(Value::from),
        "c" => col_count_distinct(cx, x).map(Value::from),
        _ => Ok((unique(cx, x, dir)?.rows() as i64).into()),
    }
}

/// The count is exact, whatever sketch is asked for.
pub fn count_distinct_approx(cx: &Context, x: &Matrix, _sketch: &str, dir: &str) -> Result<Value> {
    count_distinct(cx, x, dir)
}

pub fn row_count_distinct(cx: &Context, x: &Matrix) -> Result<Matrix> {
    each_row(cx, x, |values| values.len() as f64).map(column)
}

pub fn col_count_distinct(cx: &Context, x: &Matrix) -> Result<Matrix> {
    let counts = each_row(cx, &ops::transpose(cx, x)?, |values| values.len() as f64)?;
    Ok(Dense::from_vec(1, x.cols(), counts).into())
}

/// Whether the matrix has zeros that it does not store.
pub(super) fn has_absent_cells(x: &Matrix) -> bool {
    x.stored_len() < x.rows().saturating_mul(x.cols())
}

/// What `keep` makes of each row's distinct values.
fn each_row<R: Send>(cx: &Context, x: &Matrix, keep: fn(Vec<f64>) -> R) -> Result<Vec<R>> {
    memory::check(x.rows(), size_of::<R>())?;
    let work = (x.stored_len() + x.rows()) * ITEM_WORK;
    let parts = parallel::map(cx, work, build::blocks(x.rows(), build::block_len(x.rows(), work)), |rows| {
        let values = rows.map(|row| x.row(row)).map(Row::stored);
        values.map(|values| distinct(cx, values, values.len() < x.cols()).map(keep)).collect::<Result<Vec<R>>>()
    });
    Ok(parts.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

fn distinct(cx: &Context, values: &[f64], with_zero: bool) -> Result<Vec<f64>> {
    let mut kept = without_most_repeats(cx, values)?;
    sort::sort::<1>(cx, &mut kept, false)?;
    let mut distinct: Vec<f64> = kept.chunk_by(|&a, &b| key(a) == key(b)).map(|run| run[0]).collect();
    if with_zero {
        distinct.insert(distinct.partition_point(|&x| x < 0.0), 0.0);
    }
    Ok(distinct)
}

/// Drops the values that a small cache has seen, so that a column of few categories is not sorted whole.
fn without_most_repeats(cx: &Context, values: &[f64]) -> Result<Buffer> {
    const SLOT_BITS: u32 = 13;
    const BLOCK: usize = 1 << 18;
    if values.len() < 1 << SLOT_BITS {
        return Buffer::copy_of(values);
    }
    let mut kept = Buffer::for_overwrite(values.len())?;
    let counts =
        parallel::map(cx, 4 * values.len(), values.chunks(BLOCK).zip(kept.chunks_mut(BLOCK)), |(values, out)| {
            let (mut seen, mut count) = (vec![values[0].to_bits(); 1 << SLOT_BITS], 1);
            out[0] = values[0];
            for &x in &values[1..] {
                let slot = (x.to_bits() ^ x.to_bits() >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - SLOT_BITS);
                out[count] = x;
                count += usize::from(std::mem::replace(&mut seen[slot as usize], x.to_bits()) != x.to_bits());
            }
            count
        });
    let len = counts.into_iter().enumerate().fold(0, |len, (block, count)| {
        kept.copy_within(block * BLOCK..block * BLOCK + count, len);
        len + count
    });
    kept.truncate(len);
    Ok(kept)
}

/// For each row, numbers the distinct pairs of labels by first appearance, and gives the size of each cell's class.
/// A cell where either label is 0 is in no class.
pub fn row_class_meet(cx: &Context, a: &Matrix, b: &Matrix) -> Result<(Matrix, Matrix)> {
    if a.cols() != b.cols() || (a.rows() != b.rows() && a.rows() != 1) {
        bail!("rowClassMeet needs matrices of one shape, not {} and {}", build::shape_of(a), build::shape_of(b));
    }
    let classes = build::dense(cx, b.shape(), |row, out| {
        let (labels, mut numbers) = (a.row(row % a.rows()), std::collections::HashMap::new());
        out.fill(0.0);
        b.row(row).for_each_nonzero(|col, label| {
            if labels.get(col) != 0.0 {
                let next = numbers.len() + 1;
                out[col] = *numbers.entry((key(labels.get(col)), key(label))).or_insert(next) as f64;
            }
        });
    })?;
    let sizes = build::dense(cx, b.shape(), |row, out| {
        let (classes, mut sizes) = (classes.row(row), vec![0.0; b.cols() + 1]);
        classes.for_each_nonzero(|_, class| sizes[class as usize] += 1.0);
        out.iter_mut().zip(classes.stored()).for_each(|(out, &class)| *out = sizes[class as usize]);
    })?;
    Ok((classes, sizes))
}
