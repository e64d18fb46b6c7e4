//! Builtins that look for values: `removeEmpty`, `replace` and `contains`.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::build::{self, shape_of};
use super::distinct::has_absent_cells;
use crate::frame::{Cell, Column};
use crate::matrix::{Row, memory};
use crate::{Context, Dense, Frame, Matrix, Result, Storage, Value, bail, parallel};

/// Keeps the rows or columns that have a non-zero, or those at which `select` has one. With none left, `keep_one`
/// gives one of zeros.
pub fn remove_empty(cx: &Context, x: &Value, margin: &str, select: Option<&Matrix>, keep_one: bool) -> Result<Value> {
    let by_rows = match margin {
        "rows" => true,
        "cols" => false,
        _ => bail!("`margin` must be \"rows\" or \"cols\", not \"{margin}\""),
    };
    let (rows, cols) = if let Value::Frame(x) = x { x.shape() } else { x.matrix()?.shape() };
    let len = if by_rows { rows } else { cols };
    memory::check(len, 1 + size_of::<usize>())?;
    let keep = match (select, x) {
        (Some(select), _) if select.rows().saturating_mul(select.cols()) < len => {
            bail!("`select` is {}, but there are {len} {margin} to choose from", shape_of(select))
        }
        (Some(select), _) => {
            let cells = select.cells()?;
            mask(cx, len, len, |at| cells[at] != 0.0)
        }
        (None, Value::Frame(x)) => {
            let filled = |cell: Cell| !cell.is_blank() && !cell.number().is_ok_and(|number| number == Some(0.0));
            match by_rows {
                true => mask(cx, rows, rows * cols, |row| x.columns().any(|column| filled(column.get(row)))),
                false => x.columns().map(|column| column.iter().any(filled)).collect(),
            }
        }
        (None, _) if by_rows => filled_rows(cx, x.matrix()?),
        (None, _) => filled_cols(x.matrix()?),
    };
    match x {
        Value::Frame(x) => select_in_frame(x, by_rows, &keep, keep_one).map(Value::from),
        _ if !keep.contains(&true) => {
            let left = usize::from(keep_one);
            let (rows, cols) = if by_rows { (left, cols) } else { (rows, left) };
            Matrix::zeros(cx, rows, cols).map(Value::from)
        }
        _ if !keep.contains(&false) => Ok(x.clone()),
        _ if by_rows => select_rows(cx, x.matrix()?, &keep).map(Value::from),
        _ => select_cols(cx, x.matrix()?, &keep).map(Value::from),
    }
}

fn mask(cx: &Context, len: usize, work: usize, test: impl Fn(usize) -> bool + Sync) -> Vec<bool> {
    let (mut mask, block) = (vec![false; len], build::block_len(len, work));
    parallel::for_each(cx, work, build::blocks(len, block).zip(mask.chunks_mut(block)), |(positions, out)| {
        out.iter_mut().zip(positions).for_each(|(out, at)| *out = test(at));
    });
    mask
}

fn filled_rows(cx: &Context, x: &Matrix) -> Vec<bool> {
    if x.cols() == 1 && !x.is_sparse() {
        let cells = build::stored(x);
        return mask(cx, cells.len(), cells.len(), |row| cells[row] != 0.0);
    }
    mask(cx, x.rows(), 8 * x.rows(), |row| x.row(row).stored().iter().any(|&x| x != 0.0))
}

fn filled_cols(x: &Matrix) -> Vec<bool> {
    let mut filled = vec![false; x.cols()];
    for row in 0..x.rows() {
        match x.row(row) {
            Row::Dense(cells) => filled.iter_mut().zip(cells).for_each(|(filled, &x)| *filled |= x != 0.0),
            sparse => sparse.for_each_nonzero(|col, _| filled[col] = true),
        }
        if row.is_power_of_two() && !filled.contains(&false) {
            break;
        }
    }
    filled
}

fn positions(keep: &[bool]) -> Vec<usize> {
    (0..keep.len()).filter(|&at| keep[at]).collect()
}

/// The runs of kept rows among these, found with no branch that depends on them.
fn runs(keep: &[bool], rows: Range<usize>) -> Vec<Range<usize>> {
    let (mut edges, mut count) = (vec![0; rows.len() + 1], 0);
    for row in rows.clone() {
        edges[count] = row;
        count += usize::from(keep[row] != (count % 2 == 1));
    }
    edges[count] = rows.end;
    edges[..count.next_multiple_of(2)].chunks_exact(2).map(|pair| pair[0]..pair[1]).collect()
}

fn select_rows(cx: &Context, x: &Matrix, keep: &[bool]) -> Result<Matrix> {
    let cols = x.cols();
    if let Storage::Sparse(x) = x.storage() {
        let pieces = parallel::map(cx, x.rows() + x.values().len(), build::row_blocks(x), |rows| (x, runs(keep, rows)));
        return build::stack(cx, cols, &pieces);
    }
    if cols == 0 {
        return Matrix::zeros(cx, positions(keep).len(), 0);
    }
    let (cells, block) = (build::stored(x), build::block_len(x.rows(), x.stored_len()));
    let counts: Vec<usize> = keep.chunks(block).map(|keep| keep.iter().filter(|&&kept| kept).count()).collect();
    let mut out = Dense::for_overwrite(counts.iter().sum(), cols)?;
    let outs = build::split(out.values_mut(), counts.iter().map(|count| count * cols));
    parallel::for_each(
        cx,
        cells.len(),
        cells.chunks(block * cols).zip(keep.chunks(block)).zip(outs),
        |((cells, keep), out)| {
            if cols == 1 {
                return compress(cells, keep, out);
            }
            let kept = cells.chunks_exact(cols).zip(keep).filter(|&(_, &kept)| kept);
            out.chunks_exact_mut(cols).zip(kept).for_each(|(out, (row, _))| out.copy_from_slice(row));
        },
    );
    Ok(out.into())
}

/// Copies the cells that are kept, with no branch that depends on them.
fn compress(cells: &[f64], keep: &[bool], out: &mut [f64]) {
    let mut at = 0;
    for (&cell, &kept) in cells.iter().zip(keep) {
        let Some(slot) = out.get_mut(at) else { break };
        *slot = cell;
        at += usize::from(kept);
    }
}

fn select_cols(cx: &Context, x: &Matrix, keep: &[bool]) -> Result<Matrix> {
    let kept = positions(keep);
    if !x.is_sparse() {
        return build::dense(cx, (x.rows(), kept.len()), |row, out| {
            let cells = x.row(row).stored();
            out.iter_mut().zip(&kept).for_each(|(out, &col)| *out = cells[col]);
        });
    }
    memory::check(x.cols(), size_of::<u32>())?;
    let mut renumbered = vec![0; x.cols()];
    kept.iter().zip(0u32..).for_each(|(&old, new)| renumbered[old] = new);
    build::sparse(cx, (x.rows(), kept.len()), x.stored_len(), &|row, out| {
        x.row(row)
            .for_each_nonzero(|col, value| out.push(renumbered[col] as usize, if keep[col] { value } else { 0.0 }));
    })
}

fn select_in_frame(x: &Frame, by_rows: bool, keep: &[bool], keep_one: bool) -> Result<Frame> {
    let kept = positions(keep);
    let blank = |ty, rows| Column::collect(ty, std::iter::repeat_n(Cell::Missing, rows));
    Ok(match (by_rows, kept.is_empty() && keep_one) {
        (true, false) => x.select_rows(kept.into_iter())?,
        (false, false) => x.select_cols(kept.into_iter()),
        (true, true) => {
            let columns = x.columns().map(|column| blank(column.ty(), 1)).collect::<Result<Vec<_>>>()?;
            Frame::new(1, columns).with_names(x.names())
        }
        (false, true) => Frame::new(x.rows(), [blank(crate::frame::CellType::String, x.rows())?]),
    })
}

/// Equality under which NaN is NaN.
#[inline]
fn matches(x: f64, pattern: f64) -> bool {
    (x == pattern) | (x.is_nan() & pattern.is_nan())
}

pub fn replace(cx: &Context, x: Value, pattern: &Value, replacement: &Value) -> Result<Value> {
    if let Value::Frame(x) = &x {
        return x.replace(cx, &pattern.to_scalar()?, &replacement.to_scalar()?).map(Value::from);
    }
    let (mut x, pattern, replacement) = (Matrix::try_from(x)?, pattern.to_double()?, replacement.to_double()?);
    let replaced = move |x: f64| if matches(x, pattern) { replacement } else { x };
    let work = x.stored_len();
    if x.is_sparse() && replaced(0.0) == 0.0 {
        if any_stored(cx, &x, pattern) {
            x = build::sparse(cx, x.shape(), work, &|row, out| {
                x.row(row).for_each_nonzero(|col, value| out.push(col, replaced(value)));
            })?;
        }
    } else if x.is_sparse() || !x.is_shared() {
        let x = build::make_dense(&mut x)?;
        build::update_blocks(cx, x, x.values().len(), &|_, cells| cells.iter_mut().for_each(|x| *x = replaced(*x)));
    } else if any_stored(cx, &x, pattern) {
        x = build::dense_blocks(cx, x.shape(), work, &|rows, out| {
            let cells = &build::stored(&x)[rows.start * x.cols()..];
            out.iter_mut().zip(cells).for_each(|(out, &x)| *out = replaced(x));
        })?;
    }
    Ok(x.into())
}

/// Whether a cell equals a number, or a row equals a row vector.
pub fn contains(cx: &Context, x: &Matrix, pattern: &Value) -> Result<bool> {
    let wanted = match pattern {
        Value::Matrix(wanted) if wanted.shape() != (1, 1) => wanted,
        _ => {
            let pattern = pattern.to_double()?;
            return Ok((pattern == 0.0 && has_absent_cells(x)) || any_stored(cx, x, pattern));
        }
    };
    if wanted.shape() != (1, x.cols()) {
        bail!("`pattern` must be a number or a 1 x {} row, not {}", x.cols(), shape_of(wanted));
    }
    memory::check(x.rows(), 1)?;
    let wanted = wanted.cells()?;
    let nonzeros = wanted.iter().filter(|&&x| x != 0.0).count();
    let equal = mask(cx, x.rows(), 8 * x.rows(), |row| match x.row(row) {
        Row::Dense(cells) => cells.iter().zip(wanted.iter()).all(|(&x, &wanted)| matches(x, wanted)),
        Row::Sparse { columns, values, .. } => {
            values.len() == nonzeros && columns.iter().zip(values).all(|(&col, &x)| matches(x, wanted[col as usize]))
        }
    });
    Ok(equal.contains(&true))
}

fn any_stored(cx: &Context, x: &Matrix, pattern: f64) -> bool {
    let (cells, found) = (build::stored(x), AtomicBool::new(false));
    parallel::for_each(cx, cells.len() / 2, cells.chunks(1 << 15), |block| {
        // A test after each cell would keep the loop from being vectorised.
        let hit = |cells: &[f64]| cells.iter().fold(false, |hit, &x| hit | matches(x, pattern));
        if !found.load(Relaxed) && block.chunks(256).any(hit) {
            found.store(true, Relaxed);
        }
    });
    found.into_inner()
}
