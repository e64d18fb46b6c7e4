//! Carries over to one value what some iterations changed in another.

use std::sync::Arc;

use crate::builtins::build;
use crate::frame::Cell;
use crate::matrix::Row;
use crate::{Context, Frame, List, Matrix, Result, Scalar, Value};

/// Writes to `total` the cells or entries in which `changed` differs from `initial`.
pub fn overlay(cx: &Context, total: &mut Value, initial: &Value, changed: Value) -> Result<()> {
    if is_same(initial, &changed) {
        return Ok(());
    }
    let untouched = is_same(initial, total);
    match (total, initial, changed) {
        (total, _, changed) if untouched => *total = changed,
        (Value::Matrix(total), Value::Matrix(initial), Value::Matrix(changed))
            if [total.shape(), changed.shape()] == [initial.shape(); 2] =>
        {
            overlay_matrix(cx, total, initial, &changed)?;
        }
        (Value::Frame(total), Value::Frame(initial), Value::Frame(changed))
            if [total.shape(), changed.shape()] == [initial.shape(); 2] =>
        {
            overlay_frame(total, initial, &changed)?;
        }
        (Value::List(total), Value::List(initial), Value::List(changed))
            if [total.len(), changed.len()] == [initial.len(); 2] =>
        {
            overlay_list(total, initial, &changed)?;
        }
        (total, _, changed) => *total = changed,
    }
    Ok(())
}

/// Whether `b` is a clone of `a` that was not written since.
pub fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Null, Value::Null) => true,
        (Value::Scalar(Scalar::Double(a)), Value::Scalar(Scalar::Double(b))) => a.to_bits() == b.to_bits(),
        (Value::Scalar(a), Value::Scalar(b)) => a == b,
        (Value::Matrix(a), Value::Matrix(b)) => a.is_same(b),
        (Value::List(a), Value::List(b)) => a.is_same(b),
        (Value::Frame(a), Value::Frame(b)) => {
            a.shape() == b.shape() && (0..a.cols()).all(|col| Arc::ptr_eq(a.column(col), b.column(col)))
        }
        _ => false,
    }
}

/// The sign of zero does not count, as a sparse row drops it.
#[inline]
fn differs(a: f64, b: f64) -> bool {
    a != b && !(a.is_nan() && b.is_nan())
}

fn overlay_matrix(cx: &Context, total: &mut Matrix, initial: &Matrix, changed: &Matrix) -> Result<()> {
    let cols = total.cols();
    if !changed.is_sparse() {
        let cells = build::stored(changed);
        build::update_blocks(cx, build::make_dense(total)?, cells.len(), &|rows, out| {
            let mut scratch = Vec::new();
            let before = if initial.is_sparse() {
                scratch.resize(out.len(), 0.0);
                rows.clone().zip(scratch.chunks_mut(cols)).for_each(|(row, out)| initial.row(row).copy_to(out));
                &scratch
            } else {
                &build::stored(initial)[rows.start * cols..]
            };
            for (out, (&before, &after)) in out.iter_mut().zip(before.iter().zip(&cells[rows.start * cols..])) {
                *out = if differs(before, after) { after } else { *out };
            }
        });
        return Ok(());
    }
    for row in 0..total.rows() {
        let changes = row_changes(initial.row(row), changed.row(row));
        if changes.len() > 1 && row_changes(initial.row(row), total.row(row)).is_empty() {
            total.write_row(cx, row, 0..cols, changed.row(row))?;
        } else {
            changes.into_iter().try_for_each(|(col, x)| total.write_row(cx, row, col..col + 1, Row::Dense(&[x])))?;
        }
    }
    Ok(())
}

/// The column and new value of each cell that differs.
fn row_changes(before: Row, after: Row) -> Vec<(usize, f64)> {
    let mut changes = Vec::new();
    after.for_each_nonzero(|col, x| changes.extend(differs(before.get(col), x).then_some((col, x))));
    before.for_each_nonzero(|col, _| changes.extend((after.get(col) == 0.0).then_some((col, 0.0))));
    changes
}

fn overlay_frame(total: &mut Frame, initial: &Frame, changed: &Frame) -> Result<()> {
    let same = |a: Cell, b: Cell| a == b || [a, b].iter().all(|x| x.text().as_deref() == Some("NaN"));
    for col in (0..total.cols()).filter(|&col| !Arc::ptr_eq(initial.column(col), changed.column(col))) {
        for row in (0..total.rows()).filter(|&row| !same(initial.get(row, col), changed.get(row, col))) {
            total.set(row, col, changed.get(row, col))?;
        }
    }
    Ok(())
}

fn overlay_list(total: &mut List, initial: &List, changed: &List) -> Result<()> {
    let entries = initial.entries().iter().zip(changed.entries()).enumerate();
    entries.filter(|(_, (a, b))| !is_same(a, b)).try_for_each(|(at, (_, entry))| total.set(at, entry.clone()))
}
