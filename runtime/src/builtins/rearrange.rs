//! Builtins that move or mask cells.

use std::ops::Range;

use super::build::{self, shape_of};
use super::index::copy_rows;
use super::moments::Sum;
use crate::kernel::simd::vectorised;
use crate::matrix::Pattern;
use crate::{Context, Csr, Matrix, Result, Storage, bail};

pub fn rev(cx: &Context, x: &Matrix) -> Result<Matrix> {
    let rows = x.rows();
    if x.cols() == 1 && !x.is_sparse() {
        return build::dense_blocks(cx, x.shape(), rows, &|part, out| {
            let from = build::stored(x)[..rows - part.start].iter().rev();
            out.iter_mut().zip(from).for_each(|(out, &value)| *out = value);
        });
    }
    build::gather(cx, x, x.shape(), |row| x.row(rows - 1 - row))
}

/// Moves every row down by `shift`; those that fall off the end come back at the start.
pub fn roll(cx: &Context, x: &Matrix, shift: i64) -> Result<Matrix> {
    let (rows, cols) = x.shape();
    let shift = shift.rem_euclid(rows.max(1) as i64) as usize;
    let source = |row: usize| if row < shift { row + rows - shift } else { row - shift };
    if x.is_sparse() {
        return build::gather(cx, x, x.shape(), |row| x.row(source(row)));
    }
    build::dense_blocks(cx, x.shape(), rows * cols, &|part, out| {
        let (cells, start) = (build::stored(x), source(part.start) * cols);
        let (head, wrapped) = out.split_at_mut(out.len().min(cells.len() - start));
        head.copy_from_slice(&cells[start..][..head.len()]);
        copy_rows(&cells[..wrapped.len()], cols, wrapped, cols, cols);
    })
}

/// The diagonal matrix of a column, or the diagonal of a square matrix.
pub fn diag(cx: &Context, x: &Matrix) -> Result<Matrix> {
    match x.shape() {
        (n, 1) if cx.settings.prefers_sparse(n, n, n) => sparse_diagonal(cx, x),
        (n, 1) => build::dense(cx, (n, n), |row, out| {
            out.fill(0.0);
            out[row] = x.get(row, 0);
        }),
        (rows, cols) if rows == cols => build::dense(cx, (rows, 1), |row, out| out[0] = x.get(row, row)),
        _ => bail!("diag needs a column or a square matrix, not {}", shape_of(x)),
    }
}

fn sparse_diagonal(cx: &Context, x: &Matrix) -> Result<Matrix> {
    let (n, cells) = (x.rows(), x.cells()?);
    build::check_sparse(n, n)?;
    let whole = |values| {
        let pattern = Pattern { cols: n, offsets: (0..n + 1).collect(), columns: (0..n as u32).collect() };
        Storage::Sparse(Csr::new(pattern, values))
    };
    if !build::has_zero(&cells)
        && let Some(shared) = x.sharing_cells(|values| {
            vectorised(
                #[inline(always)]
                || whole(values),
            )
        })
    {
        return Ok(shared);
    }
    build::one_per_row(cx, (n, n), |rows, columns, values| {
        columns.iter_mut().zip(rows.clone()).for_each(|(col, row)| *col = row as u32);
        values.copy_from_slice(&cells[rows]);
    })
}

pub fn trace(_: &Context, x: &Matrix) -> Result<f64> {
    Ok((0..square("trace", x)?).map(|at| x.get(at, at)).collect::<Sum>().value())
}

/// The side of a square matrix.
pub(super) fn square(name: &str, x: &Matrix) -> Result<usize> {
    if x.rows() != x.cols() {
        bail!("{name} needs a square matrix, not {}", shape_of(x));
    }
    Ok(x.rows())
}

pub fn lower_tri(cx: &Context, x: &Matrix, diagonal: bool, values: bool) -> Result<Matrix> {
    triangle(cx, x, values, &|row| 0..x.cols().min(row + usize::from(diagonal)))
}

pub fn upper_tri(cx: &Context, x: &Matrix, diagonal: bool, values: bool) -> Result<Matrix> {
    triangle(cx, x, values, &|row| x.cols().min(row + usize::from(!diagonal))..x.cols())
}

/// Zeros, but for the cells of `x`, or ones, in each row's `kept` columns.
fn triangle(cx: &Context, x: &Matrix, values: bool, kept: &(dyn Fn(usize) -> Range<usize> + Sync)) -> Result<Matrix> {
    if values && x.is_sparse() {
        return build::sparse(cx, x.shape(), x.stored_len(), &|row, out| {
            out.extend(kept(row).start, x.row(row).slice(kept(row)));
        });
    }
    build::dense(cx, x.shape(), |row, out| {
        let kept = kept(row);
        out[..kept.start].fill(0.0);
        out[kept.end..].fill(0.0);
        if values { x.row(row).slice(kept.clone()).copy_to(&mut out[kept]) } else { out[kept].fill(1.0) }
    })
}
