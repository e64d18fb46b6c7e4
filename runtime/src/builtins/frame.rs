//! Builtins that make frames, and that inspect and repair their types.

use super::build::extent;
use super::list::texts;
use crate::frame::{Cell, CellType, Column};
use crate::{Context, Frame, List, Matrix, Result, Value, bail};

/// `data` holds every cell row by row, or one row, or one cell. One type stands for all.
pub fn frame(_: &Context, data: &Value, rows: i64, cols: i64, schema: Option<&Value>) -> Result<Frame> {
    let (rows, cols) = (extent("rows", rows)?, extent("cols", cols)?);
    crate::matrix::memory::check(rows.saturating_add(16).saturating_mul(cols), size_of::<Cell>())?;
    let cells: Vec<Cell> = match data {
        Value::Matrix(x) => x.cells()?.iter().copied().map(Cell::Double).collect(),
        _ => {
            let entries = data.list().map_or(std::slice::from_ref(data), List::entries);
            entries.iter().map(|entry| entry.scalar().map(Cell::from)).collect::<Result<_>>()?
        }
    };
    if ![1, cols, rows * cols].contains(&cells.len()) {
        bail!("{} values do not fill a frame of {rows} x {cols}, or one of its rows", cells.len());
    }
    let names = schema.map_or(Ok(vec!["STRING".into()]), texts)?;
    let types = names.iter().flat_map(|names| names.split(',')).map(CellType::parse).collect::<Result<Vec<_>>>()?;
    if ![1, cols].contains(&types.len()) {
        bail!("the schema has {} types for {cols} columns", types.len());
    }
    let column =
        |col| Column::collect(types[col % types.len()], (0..rows).map(|row| cells[(row * cols + col) % cells.len()]));
    Ok(Frame::new(rows, (0..cols).map(column).collect::<Result<Vec<_>>>()?))
}

pub fn column_names(_: &Context, frame: &Frame) -> Result<Frame> {
    Frame::row_of(frame.names())
}

pub fn type_of(_: &Context, frame: &Frame) -> Result<Frame> {
    Frame::row_of(frame.columns().map(|column| column.ty().name()))
}

pub fn detect_schema(cx: &Context, frame: &Frame) -> Result<Frame> {
    frame.detect_schema(cx)
}

pub fn apply_schema(cx: &Context, frame: &Frame, schema: &Frame) -> Result<Frame> {
    frame.apply_schema(cx, schema)
}

pub fn drop_invalid_type(cx: &Context, frame: &Frame, schema: &Frame) -> Result<Frame> {
    frame.drop_invalid_type(cx, schema)
}

pub fn drop_invalid_length(cx: &Context, frame: &Frame, limits: &Matrix) -> Result<Frame> {
    if limits.rows() == 0 || limits.cols() != frame.cols() {
        bail!("the limits must be a row of {} numbers, not {} x {}", frame.cols(), limits.rows(), limits.cols());
    }
    frame.drop_cells(cx, |col, cell| {
        let limit = limits.get(0, col);
        limit != -1.0 && cell.text().is_some_and(|text| text.encode_utf16().count() as f64 > limit)
    })
}

pub fn value_swap(_: &Context, frame: &Frame, schema: &Frame) -> Result<Frame> {
    frame.swap_misplaced(schema)
}

pub fn replicate(cx: &Context, frame: &Frame, row: &Frame) -> Result<Frame> {
    if row.shape() != (1, frame.cols()) {
        bail!("freplicate takes a row of {} cells, not {} x {}", frame.cols(), row.rows(), row.cols());
    }
    frame.map_columns(cx, |col, column| {
        Column::collect(column.ty().join(row.column(col).ty()), std::iter::repeat_n(row.get(0, col), frame.rows()))
    })
}
