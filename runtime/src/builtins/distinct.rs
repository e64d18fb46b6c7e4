//! The distinct values of a matrix, its rows or its columns.

use super::build::{self, column};
use super::sort::{self, ITEM_WORK, key};
use crate::kernel::simd::vectorised;
use crate::matrix::{Buffer, Row, memory};
use crate::{Context, Dense, Matrix, Result, Value, bail, ops, parallel};

/// The distinct values of the whole as a column, or of each row or column, padded with zeros.
pub fn unique(cx: &Context, x: &Matrix, dir: &str, order: &str) -> Result<Matrix> {
    let (rises, is_hashed) = match order {
        "rising" | "appearance" | "hash" => (order == "rising", order == "hash"),
        _ => bail!("`order` must be \"rising\", \"appearance\" or \"hash\", not \"{order}\""),
    };
    let find = |values: &[f64], zero_at: Option<usize>| match rises {
        true => distinct(cx, values, zero_at.is_some()),
        false => as_they_appear(cx, values, zero_at),
    };
    match dir {
        "rc" => {
            let rows = if x.is_sparse() { x.rows() } else { 0 };
            let mut values = find(build::stored(x), first_absent((0..rows).map(|row| x.row(row)), x.cols()))?;
            let count = values.len();
            if is_hashed {
                as_in_hash_set(&mut values, count);
            }
            Ok(column(values))
        }
        "r" => {
            let rows = each_row(cx, x, |row| find(row.stored(), first_absent([row], x.cols())))?;
            let width = rows.iter().map(Vec::len).max().unwrap_or(0);
            build::dense(cx, (x.rows(), width), |row, out| {
                let (values, padding) = out.split_at_mut(rows[row].len());
                values.copy_from_slice(&rows[row]);
                padding.fill(0.0);
                if is_hashed {
                    as_in_hash_set(values, width);
                }
            })
        }
        "c" => ops::transpose(cx, &unique(cx, &ops::transpose(cx, x)?, "r", order)?),
        _ => bail!("`dir` must be \"r\", \"c\" or \"rc\", not \"{dir}\""),
    }
}

/// How many stored cells come before the first one that is not stored.
fn first_absent<'a>(rows: impl IntoIterator<Item = Row<'a>>, cols: usize) -> Option<usize> {
    let (whole_rows, row) = rows.into_iter().enumerate().find(|(_, row)| row.stored().len() < cols)?;
    Some(whole_rows * cols + (0..cols).take_while(|&col| row.get(col) != 0.0).count())
}

/// The distinct values by first appearance, with a zero before the value at `zero_at`.
fn as_they_appear(cx: &Context, values: &[f64], zero_at: Option<usize>) -> Result<Vec<f64>> {
    let (early, late) = values.split_at(zero_at.unwrap_or(0));
    let (early, late) = (without_most_repeats(cx, early)?, without_most_repeats(cx, late)?);
    memory::check(early.len() + late.len(), 4 * size_of::<f64>())?;
    let kept = early.iter().copied().chain(zero_at.map(|_| 0.0)).chain(late.iter().copied());
    let mut pairs: Vec<[f64; 2]> = kept.enumerate().map(|(at, x)| [x, at as f64]).collect();
    sort::sort::<2>(cx, pairs.as_flattened_mut(), false)?;
    pairs.dedup_by_key(|pair| key(pair[0]));
    pairs.iter_mut().for_each(|pair| pair.reverse());
    sort::sort::<2>(cx, pairs.as_flattened_mut(), false)?;
    Ok(pairs.into_iter().map(|[_, x]| x).collect())
}

/// From the order of first appearance to that of a Java `HashSet` that has held `most` values. Java reorders a bucket of
/// more than eight, and this does not.
fn as_in_hash_set(values: &mut [f64], most: usize) {
    let buckets = (most * 4).div_ceil(3).next_power_of_two().max(16);
    values.sort_by_key(|x| {
        let hash = (x.to_bits() ^ x.to_bits() >> 32) as u32;
        (hash ^ hash >> 16) as usize % buckets
    });
}

pub fn count_distinct(cx: &Context, x: &Matrix, dir: &str) -> Result<Value> {
    match dir {
        "r" => row_count_distinct(cx, x).map(Value::from),
        "c" => col_count_distinct(cx, x).map(Value::from),
        _ => Ok((unique(cx, x, dir, "rising")?.rows() as i64).into()),
    }
}

/// The count is exact, whatever sketch is asked for.
pub fn count_distinct_approx(cx: &Context, x: &Matrix, _sketch: &str, dir: &str) -> Result<Value> {
    count_distinct(cx, x, dir)
}

pub fn row_count_distinct(cx: &Context, x: &Matrix) -> Result<Matrix> {
    counts_by_row(cx, x).map(column)
}

pub fn col_count_distinct(cx: &Context, x: &Matrix) -> Result<Matrix> {
    Ok(Dense::from_vec(1, x.cols(), counts_by_row(cx, &ops::transpose(cx, x)?)?).into())
}

fn counts_by_row(cx: &Context, x: &Matrix) -> Result<Vec<f64>> {
    each_row(cx, x, |row| {
        let values = row.stored();
        let count = if values.len() <= FEW { count_few(values) } else { distinct(cx, values, false)?.len() };
        Ok((count + usize::from(values.len() < x.cols())) as f64)
    })
}

/// Up to this many values, comparing all pairs is faster than sorting.
const FEW: usize = 64;

fn count_few(values: &[f64]) -> usize {
    const LANES: usize = 8;
    vectorised(
        #[inline(always)]
        || {
            // NaN equals nothing, so it serves as padding, and counts apart.
            let mut padded = [f64::NAN; FEW + LANES];
            padded[..values.len()].copy_from_slice(values);
            let mut count = usize::from(values.iter().fold(false, |found, x| found | x.is_nan()));
            for (at, &x) in values.iter().enumerate() {
                let later = &padded[at + 1..][..(values.len() - at - 1).next_multiple_of(LANES)];
                let equal = |group: &[f64; LANES]| group.iter().fold(false, |found, &other| found | (other == x));
                count += usize::from(!later.as_chunks().0.iter().any(equal) & !x.is_nan());
            }
            count
        },
    )
}

/// Whether the matrix has zeros that it does not store.
pub(super) fn has_absent_cells(x: &Matrix) -> bool {
    x.stored_len() < x.rows().saturating_mul(x.cols())
}

fn each_row<R: Send>(cx: &Context, x: &Matrix, task: impl Fn(Row) -> Result<R> + Sync) -> Result<Vec<R>> {
    memory::check(x.rows(), size_of::<R>())?;
    let work = (x.stored_len() + x.rows()) * ITEM_WORK;
    let parts = parallel::map(cx, work, build::blocks(x.rows(), build::block_len(x.rows(), work)), |rows| {
        rows.map(|row| task(x.row(row))).collect::<Result<Vec<R>>>()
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
