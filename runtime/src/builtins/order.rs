//! `order`.

use super::build;
use super::sort::{self, ITEM_WORK, key};
use crate::kernel::simd::{Cache, prefetch};
use crate::{Context, Dense, Matrix, Result, Value, bail, parallel};

const ROWS_AHEAD: usize = 16;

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
    let dense = if x.is_sparse() { &[] } else { build::stored(x) };
    build::gather(cx, x, x.shape(), |row| {
        // The rows lie anywhere, and each copy would wait for its own.
        if let Some(cell) = pairs.get(row + ROWS_AHEAD).and_then(|pair| dense.get(pair[1] as usize * x.cols())) {
            prefetch(std::ptr::from_ref(cell).addr(), Cache::First);
        }
        x.row(pairs[row][1] as usize)
    })
}
