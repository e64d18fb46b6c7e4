//! Joining matrices side by side or one under another.

use std::sync::Arc;

use smallvec::SmallVec;

use super::build::{self, shape_of};
use super::index::copy_rows;
use crate::matrix::{Buffer, Row, memory};
use crate::{Context, Csr, Dense, Frame, Matrix, Result, Storage, Value, bail};

/// Also `append`: adds entries to a list, and lines to a string.
pub fn cbind(cx: &Context, first: Value, rest: &[Value]) -> Result<Value> {
    match first {
        Value::Scalar(first) => {
            let lines = rest.iter().map(Value::scalar).collect::<Result<Vec<_>>>()?;
            let lines = std::fmt::from_fn(|out| lines.iter().try_for_each(|line| write!(out, "\n{line}")));
            Ok(crate::text::concatenate(format_args!("{first}{lines}"))?.into())
        }
        _ => join(cx, first, rest, cbind_matrices, Frame::append_cols),
    }
}

pub fn rbind(cx: &Context, first: Value, rest: &[Value]) -> Result<Value> {
    join(cx, first, rest, rbind_matrices, Frame::append_rows)
}

fn join(
    cx: &Context,
    first: Value,
    rest: &[Value],
    matrices: fn(&Context, Matrix, &[&Matrix]) -> Result<Matrix>,
    frames: fn(&mut Frame, &Frame) -> Result<()>,
) -> Result<Value> {
    match first {
        Value::Matrix(first) => {
            matrices(cx, first, &rest.iter().map(Value::matrix).collect::<Result<SmallVec<[_; 4]>>>()?).map(Value::from)
        }
        Value::Frame(mut first) => {
            rest.iter().try_for_each(|other| match other {
                Value::Matrix(other) => frames(&mut first, &Frame::from_matrix(cx, other)?),
                _ => frames(&mut first, other.frame()?),
            })?;
            Ok(first.into())
        }
        Value::List(list) if rest.is_empty() => match list.entries() {
            [] => Ok(Matrix::default().into()),
            [first @ (Value::Matrix(_) | Value::Frame(_)), rest @ ..] => {
                join(cx, first.clone(), rest, matrices, frames)
            }
            [other, ..] => bail!("a list to be joined holds matrices or frames, not {}", other.kind()),
        },
        Value::List(mut list) => {
            rest.iter().try_for_each(|entry| list.append(entry))?;
            Ok(list.into())
        }
        other => bail!("expected a matrix, a frame or a list, found {}", other.kind()),
    }
}

pub fn cbind_matrices(cx: &Context, first: Matrix, rest: &[&Matrix]) -> Result<Matrix> {
    if let Some(other) = rest.iter().find(|x| x.rows() != first.rows()) {
        bail!("cbind needs equal numbers of rows, but joins {} with {}", shape_of(&first), shape_of(other));
    }
    let (mut parts, mut cols) = (Vec::new(), 0usize);
    for part in [&first].into_iter().chain(rest.iter().copied()).filter(|x| x.cols() > 0) {
        parts.push((cols, part));
        cols = cols.saturating_add(part.cols());
    }
    let shape = (first.rows(), cols);
    if let [(_, only)] = parts[..] {
        return Ok(only.clone());
    }
    if let Some(nonzeros) = sparse_join(cx, shape, parts.iter().map(|(_, part)| *part)) {
        return build::sparse(cx, shape, nonzeros, &|row, out| {
            parts.iter().for_each(|(at, part)| out.extend(*at, part.row(row)));
        });
    }
    build::dense_blocks(cx, shape, shape.0.saturating_mul(cols), &|rows, out| {
        for &(at, part) in parts.iter().filter(|_| !rows.is_empty()) {
            let width = part.cols();
            if part.is_sparse() {
                let outs = rows.clone().zip(out.chunks_exact_mut(cols));
                outs.for_each(|(row, out)| part.row(row).copy_to(&mut out[at..at + width]));
            } else {
                copy_rows(&build::stored(part)[rows.start * width..], width, &mut out[at..], cols, width);
            }
        }
    })
}

/// Appends in place where `first` is not shared, in amortised time linear in what is added.
pub fn rbind_matrices(cx: &Context, first: Matrix, rest: &[&Matrix]) -> Result<Matrix> {
    if let Some(other) = rest.iter().find(|x| x.cols() != first.cols()) {
        bail!("rbind needs equal numbers of columns, but joins {} with {}", shape_of(&first), shape_of(other));
    }
    let (old, cols) = first.shape();
    let added = rest.iter().fold(0usize, |rows, x| rows.saturating_add(x.rows()));
    let shape = (old.saturating_add(added), cols);
    let parts = || [&first].into_iter().chain(rest.iter().copied());
    let in_place = !first.is_shared() && added <= old / 2;
    if in_place && !first.is_sparse() {
        let grown = append_dense(first.into_dense()?, shape.0, rest)?.into();
        // Reviewing the format at each doubling keeps the total linear.
        return if shape.0.checked_ilog2() > old.checked_ilog2() { build::compact(cx, grown) } else { Ok(grown) };
    }
    let sparse = sparse_join(cx, shape, parts());
    if in_place && sparse.is_some() {
        let Storage::Sparse(first) = first.into_storage()? else { unreachable!("a dense one was extended above") };
        return append_sparse(first, rest).map(Matrix::from);
    }
    if sparse.is_some() {
        return stack_sparse(cx, cols, parts());
    }

    let ends: Vec<usize> = parts()
        .scan(0usize, |end, part| {
            *end = end.saturating_add(part.rows());
            Some(*end)
        })
        .collect();
    let parts: Vec<&Matrix> = parts().collect();
    let locate = |row: usize| {
        let at = ends.partition_point(|&end| end <= row);
        (parts[at], row + parts[at].rows() - ends[at])
    };
    build::dense_blocks(cx, shape, shape.0.saturating_mul(cols), &|rows, mut out| {
        while !out.is_empty() {
            let (part, row) = locate(rows.end - out.len() / cols);
            let run = if part.is_sparse() { part.row(row) } else { Row::Dense(&build::stored(part)[row * cols..]) };
            let len = if part.is_sparse() { cols } else { run.stored().len().min(out.len()) };
            run.slice(0..len).copy_to(out.split_off_mut(..len).unwrap_or_default());
        }
    })
}

/// The non-zeros of the result, if a part is sparse and the result should be.
fn sparse_join<'a>(
    cx: &Context,
    (rows, cols): (usize, usize),
    parts: impl Iterator<Item = &'a Matrix> + Clone,
) -> Option<usize> {
    if !parts.clone().any(Matrix::is_sparse) {
        return None;
    }
    let count = |x: &Matrix| match x.is_sparse() {
        true => x.stored_len(),
        false => build::stored(x).iter().filter(|&&x| x != 0.0).count(),
    };
    Some(parts.map(count).sum()).filter(|&nonzeros| cx.settings.prefers_sparse(rows, cols, nonzeros))
}

fn stack_sparse<'a>(cx: &Context, cols: usize, parts: impl Iterator<Item = &'a Matrix>) -> Result<Matrix> {
    let convert = |part: &Matrix| match part.storage() {
        Storage::Dense(x) => Csr::from_dense(x).map(Matrix::from),
        Storage::Sparse(_) => Ok(part.clone()),
    };
    let (parts, mut pieces) = (parts.map(convert).collect::<Result<Vec<_>>>()?, Vec::new());
    for part in &parts {
        if let Storage::Sparse(x) = part.storage() {
            pieces.extend(build::row_blocks(x).map(|rows| (x, vec![rows])));
        }
    }
    build::stack(cx, cols, &pieces)
}

fn append_dense(first: Dense, rows: usize, rest: &[&Matrix]) -> Result<Dense> {
    let cols = first.cols();
    let mut cells: Buffer = first.into_buffer();
    rest.iter().try_for_each(|part| cells.extend_from_slice(&part.cells()?))?;
    Ok(Dense::new(rows, cols, cells))
}

fn append_sparse(first: Csr, rest: &[&Matrix]) -> Result<Csr> {
    let (mut shared, mut values) = first.into_parts();
    let pattern = Arc::make_mut(&mut shared);
    let mut added = Vec::new();
    for part in rest {
        memory::check(pattern.offsets.len() + part.rows(), size_of::<usize>())?;
        for row in 0..part.rows() {
            part.row(row).for_each_nonzero(|col, value| {
                pattern.columns.push(col as u32);
                added.push(value);
            });
            pattern.offsets.push(pattern.columns.len());
        }
    }
    values.extend_from_slice(&added)?;
    Ok(Csr::new(shared, values))
}
