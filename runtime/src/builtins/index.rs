//! Reading and writing ranges and single cells.

use std::ops::Range;

use super::build;
use crate::cluster::exchange;
use crate::matrix::{Buffer, Row};
use crate::{Context, Dense, Error, Matrix, Result, Storage, Value, bail};

/// The first row, last row, first column and last column: 1-based, inclusive, and none where left out.
pub type Bounds = [Option<i64>; 4];

pub fn slice(
    cx: &Context,
    x: &Value,
    first_row: Option<&Value>,
    last_row: Option<&Value>,
    first_col: Option<&Value>,
    last_col: Option<&Value>,
) -> Result<Value> {
    let given = [first_row, last_row, first_col, last_col];
    match x {
        Value::Matrix(x) => slice_matrix(cx, x, bounds(given)?).map(Value::from),
        Value::Frame(x) => {
            ranges(x.shape(), bounds(given)?).and_then(|(rows, cols)| x.slice(rows, cols)).map(Value::from)
        }
        Value::List(x) => list_bounds(given).and_then(|(first, last)| x.index(first, last)).map(Value::from),
        other => bail!("{} cannot be indexed", other.kind()),
    }
}

pub fn assign_slice(
    cx: &Context,
    mut x: Value,
    first_row: Option<&Value>,
    last_row: Option<&Value>,
    first_col: Option<&Value>,
    last_col: Option<&Value>,
    value: &Value,
) -> Result<Value> {
    let given = [first_row, last_row, first_col, last_col];
    match (&mut x, value) {
        (Value::Matrix(x), Value::Matrix(value)) => assign_matrix(cx, x, bounds(given)?, value)?,
        (Value::Matrix(x), Value::Scalar(value)) => assign_number(cx, x, bounds(given)?, value.to_double()?)?,
        (Value::Matrix(_), other) => bail!("{} cannot be assigned to part of a matrix", other.kind()),
        (Value::Frame(x), _) => {
            ranges(x.shape(), bounds(given)?).and_then(|(rows, cols)| x.assign(cx, rows, cols, value))?
        }
        (Value::List(x), _) => list_bounds(given).and_then(|(first, last)| x.assign(first, last, value))?,
        (other, _) => bail!("{} cannot be indexed", other.kind()),
    }
    Ok(x)
}

/// A list is one column.
fn list_bounds(given: [Option<&Value>; 4]) -> Result<(&Value, &Value)> {
    let [_, _, first_col, last_col] = bounds([None, None, given[2], given[3]])?;
    range("column", first_col, last_col, 1)?;
    Ok((given[0].unwrap_or(&Value::Null), given[1].unwrap_or(&Value::Null)))
}

/// `x[row, col]` as a number.
#[inline]
pub fn get_cell(x: &Matrix, row: i64, col: i64) -> Result<f64> {
    let (row, col) = cell(x.shape(), row, col)?;
    if x.split().is_some() { exchange::cell(x, row, col) } else { Ok(x.get(row, col)) }
}

/// `x[row, col] = value`.
#[inline]
pub fn set_cell(x: &mut Matrix, row: i64, col: i64, value: f64) -> Result<()> {
    let (row, col) = cell(x.shape(), row, col)?;
    if x.split().is_some() {
        *x = exchange::whole(Context::shared(), x.clone())?;
    }
    if !x.is_sparse()
        && let Storage::Dense(x) = x.storage_mut()?
    {
        let at = row * x.cols() + col;
        x.values_mut()[at] = value;
        return Ok(());
    }
    x.write_row(Context::shared(), row, col..col + 1, Row::Dense(&[value]))
}

#[inline]
pub(crate) fn cell((rows, cols): (usize, usize), row: i64, col: i64) -> Result<(usize, usize)> {
    #[cold]
    fn outside(row: i64, col: i64, rows: usize, cols: usize) -> Error {
        Error::new(format!("the cell [{row}, {col}] is outside the {rows} x {cols} matrix"))
    }
    let at = ((row as u64).wrapping_sub(1), (col as u64).wrapping_sub(1));
    if at.0 < rows as u64 && at.1 < cols as u64 {
        return Ok((at.0 as usize, at.1 as usize));
    }
    Err(outside(row, col, rows, cols))
}

/// The bounds as a script gave them, truncated to integers.
pub fn bounds(given: [Option<&Value>; 4]) -> Result<Bounds> {
    let [a, b, c, d] = given.map(|bound| bound.map(Value::to_int).transpose());
    Ok([a?, b?, c?, d?])
}

/// The 0-based rows and columns that the bounds name in a matrix or frame of this shape.
pub fn ranges((rows, cols): (usize, usize), bounds: Bounds) -> Result<(Range<usize>, Range<usize>)> {
    Ok((range("row", bounds[0], bounds[1], rows)?, range("column", bounds[2], bounds[3], cols)?))
}

/// The 0-based positions that `first:last` names among `len` of `what`.
pub fn range(what: &str, first: Option<i64>, last: Option<i64>, len: usize) -> Result<Range<usize>> {
    if first.is_none() && last.is_none() {
        return Ok(0..len);
    }
    let (first, last) = (first.unwrap_or(1), last.unwrap_or(len as i64));
    if 1 <= first && first <= last && last as u64 <= len as u64 {
        Ok(first as usize - 1..last as usize)
    } else if first == last {
        bail!("the {what} index {first} is outside 1:{len}")
    } else if first > last {
        bail!("the {what} range {first}:{last} ends before it starts")
    } else {
        bail!("the {what} range {first}:{last} is outside 1:{len}")
    }
}

pub fn slice_matrix(cx: &Context, x: &Matrix, bounds: Bounds) -> Result<Matrix> {
    let (rows, cols) = ranges(x.shape(), bounds)?;
    block(cx, x, rows, cols)
}

/// The cells in these 0-based ranges, which lie inside the shape.
pub fn block(cx: &Context, x: &Matrix, rows: Range<usize>, cols: Range<usize>) -> Result<Matrix> {
    let (shape, width) = ((rows.len(), cols.len()), x.cols());
    if shape == x.shape() {
        return Ok(x.clone());
    }
    if let Some(split) = x.split() {
        return exchange::block(cx, split, rows, cols);
    }
    if x.is_sparse() {
        return build::gather(cx, x, shape, |row| x.row(rows.start + row).slice(cols.clone()));
    }
    let cells = &build::stored(x)[rows.start * width..rows.end * width];
    if shape.0 == 1 {
        return Ok(Dense::new(1, shape.1, Buffer::copy_of(&cells[cols])?).into());
    }
    // Reading a row costs a cache line at least.
    build::dense_blocks(cx, shape, shape.0 * shape.1.max(width.min(8)), &|part, out| {
        let from = &cells[part.start * width..part.end * width];
        copy_rows(&from[cols.start.min(from.len())..], width, out, shape.1, shape.1);
    })
}

/// Copies the first `width` cells of each row of `from` to the start of each row of `to`.
pub(super) fn copy_rows(from: &[f64], from_stride: usize, to: &mut [f64], to_stride: usize, width: usize) {
    fn narrow<const WIDTH: usize>(from: &[f64], from_stride: usize, to: &mut [f64], to_stride: usize) {
        let rows = to.chunks_mut(to_stride).zip(from.chunks(from_stride));
        rows.for_each(|(to, from)| to[..WIDTH].copy_from_slice(&from[..WIDTH]));
    }
    match width {
        0 => {}
        _ if width == from_stride && width == to_stride => to.copy_from_slice(from),
        1 => narrow::<1>(from, from_stride, to, to_stride),
        2 => narrow::<2>(from, from_stride, to, to_stride),
        _ => {
            let rows = to.chunks_mut(to_stride).zip(from.chunks(from_stride));
            rows.for_each(|(to, from)| to[..width].copy_from_slice(&from[..width]));
        }
    }
}

/// `x[bounds] = value`, in place. A 1 x 1 value fills the range.
pub fn assign_matrix(cx: &Context, x: &mut Matrix, bounds: Bounds, value: &Matrix) -> Result<()> {
    if value.shape() == (1, 1) {
        return assign_number(cx, x, bounds, value.get(0, 0));
    }
    let (rows, cols) = ranges(x.shape(), bounds)?;
    if value.shape() != (rows.len(), cols.len()) {
        bail!("a {} matrix cannot be assigned to a {} x {} range", build::shape_of(value), rows.len(), cols.len());
    }
    if value.shape() == x.shape() {
        *x = value.clone();
    } else if x.is_sparse() || value.is_sparse() {
        rows.enumerate().try_for_each(|(from, to)| x.write_row(cx, to, cols.clone(), value.row(from)))?;
    } else if !rows.is_empty() {
        let (width, cells) = (x.cols(), build::stored(value));
        let target = &mut build::make_dense(x)?.values_mut()[rows.start * width + cols.start..rows.end * width];
        copy_rows(cells, cols.len(), target, width, cols.len());
    }
    Ok(())
}

/// Sets every cell of `x[bounds]`, in place.
pub fn assign_number(cx: &Context, x: &mut Matrix, bounds: Bounds, value: f64) -> Result<()> {
    let (mut rows, cols) = ranges(x.shape(), bounds)?;
    if cols.is_empty() {
        return Ok(());
    }
    if !x.is_sparse() {
        let x = build::make_dense(x)?;
        rows.for_each(|row| x.row_mut(row)[cols.clone()].fill(value));
        return Ok(());
    }
    let mut cells = Buffer::for_overwrite(if value == 0.0 { 0 } else { cols.len() })?;
    cells.fill(value);
    let new = if value == 0.0 { Row::EMPTY } else { Row::Dense(&cells) };
    rows.try_for_each(|row| x.write_row(cx, row, cols.clone(), new))
}
