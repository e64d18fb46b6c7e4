//! `matrix()` of a number, a string or another matrix.

use super::build::{self, extent, shape_of};
use crate::cluster::exchange;
use crate::matrix::CsrBuilder;
use crate::{Context, Dense, Matrix, Result, Scalar, Storage, Value, bail, ops};

pub fn matrix(cx: &Context, data: Value, rows: i64, cols: i64, by_row: bool) -> Result<Matrix> {
    let (rows, cols) = (extent("rows", rows)?, extent("cols", cols)?);
    match exchange::reshape(cx, data, (rows, cols), by_row)? {
        Value::Matrix(x) if x.split().is_some() => Ok(x),
        Value::Scalar(Scalar::Str(text)) => parse(cx, &text, rows, cols),
        Value::Scalar(value) => fill(cx, value.to_double()?, rows, cols),
        Value::Matrix(x) if rows.checked_mul(cols) != x.rows().checked_mul(x.cols()) => match x.shape() {
            (1, 1) => fill(cx, x.get(0, 0), rows, cols),
            _ => bail!("a {} matrix cannot be reshaped to {rows} x {cols}", shape_of(&x)),
        },
        Value::Matrix(x) if by_row => reshape(cx, x, rows, cols),
        Value::Matrix(x) => ops::transpose(cx, &reshape(cx, ops::transpose(cx, &x)?, cols, rows)?),
        other => bail!("matrix() takes a number, a string or a matrix, not {}", other.kind()),
    }
}

pub fn fill(cx: &Context, value: f64, rows: usize, cols: usize) -> Result<Matrix> {
    if value == 0.0 {
        return Matrix::zeros(cx, rows, cols);
    }
    build::dense_blocks(cx, (rows, cols), rows.saturating_mul(cols), &|_, out| out.fill(value))
}

fn parse(cx: &Context, text: &str, rows: usize, cols: usize) -> Result<Matrix> {
    let number = |word: &str| word.parse().or_else(|_| bail!("\"{word}\" in the text of a matrix is not a number"));
    let values: Vec<f64> = text.split_whitespace().map(number).collect::<Result<_>>()?;
    match values[..] {
        [value] => fill(cx, value, rows, cols),
        _ if rows.checked_mul(cols) == Some(values.len()) => Ok(Dense::from_vec(rows, cols, values).into()),
        _ => bail!("the text has {} numbers, which do not fill a {rows} x {cols} matrix", values.len()),
    }
}

/// The same cells in row-major order, in a shape with as many. A dense `x` is not copied.
pub fn reshape(cx: &Context, x: Matrix, rows: usize, cols: usize) -> Result<Matrix> {
    if x.shape() == (rows, cols) {
        return Ok(x);
    }
    if x.is_shared()
        && let Some(view) = x.sharing_cells(|cells| Storage::Dense(Dense::new(rows, cols, cells)))
    {
        return Ok(view);
    }
    let width = x.cols();
    let sparse = match x.storage() {
        Storage::Sparse(sparse) if cx.settings.prefers_sparse(rows, cols, sparse.values().len()) => sparse,
        _ => return Ok(Dense::new(rows, cols, x.into_dense()?.into_buffer()).into()),
    };
    let mut out = CsrBuilder::new(rows, cols)?;
    out.reserve(sparse.values().len())?;
    let mut row_start = 0;
    for row in 0..sparse.rows() {
        x.row(row).for_each_nonzero(|col, value| {
            while row * width + col - row_start >= cols {
                out.end_row();
                row_start += cols;
            }
            out.push(row * width + col - row_start, value);
        });
    }
    Ok(out.finish().into())
}
