//! `map`: applies a Java lambda, in a small subset of the language, to the cells, rows or columns of a frame.

mod cleaning;
mod eval;
mod porter;
mod syntax;

use eval::{Val, eval};
use syntax::{Expr, Lambda};

use super::{CELL_WORK, Cell, CellType, Column, Frame};
use crate::builtins::build;
use crate::{Context, Error, Result, bail, parallel};

/// `margin` is 0 for cells, 1 for rows and 2 for columns. A lambda of two parameters takes each pair of rows.
pub fn map(cx: &Context, frame: &Frame, text: &str, margin: i64) -> Result<Frame> {
    if let Some(call) = text.trim().strip_prefix("UtilFunctions.") {
        return whole_frame(cx, frame, call);
    }
    let Lambda { parameters, body } = syntax::parse(text)?;
    let (rows, cols) = frame.shape();
    match (parameters, margin) {
        (1, 0) => by_row(cx, (rows, cols), |row, out| {
            out.iter_mut()
                .zip(frame.columns())
                .try_for_each(|(out, column)| push(out, &body, [column.get(row)], Cell::Missing))
        }),
        (2, 0) if cols > 0 => by_row(cx, (rows, rows), |row, out| {
            out.iter_mut().enumerate().try_for_each(|(other, out)| {
                let first = if other > row { frame.get(row, 0) } else { Cell::Missing };
                push(out, &body, [first, frame.get(other, 0)], Cell::Text("0.0"))
            })
        }),
        (1, 1) => by_row(cx, (rows, cols), |row, out| {
            let texts = on_array(&body, frame.columns().map(|column| column.get(row)), cols)?;
            out.iter_mut().zip(texts.iter()).try_for_each(|(out, text)| out.push(Cell::Text(text)))
        }),
        (1, 2) => {
            let columns = frame.per_column(cx, |_, column| {
                Column::collect(
                    CellType::String,
                    on_array(&body, column.iter(), rows)?.iter().map(|text| Cell::Text(text)),
                )
            });
            Ok(Frame::new(rows, columns?))
        }
        _ => bail!("the lambda takes one parameter with margin 0, 1 or 2, or two with margin 0"),
    }
}

/// A frame of strings. `fill` adds one row to the columns that it is given.
fn by_row(
    cx: &Context,
    (rows, cols): (usize, usize),
    fill: impl Fn(usize, &mut [Column]) -> Result<()> + Sync,
) -> Result<Frame> {
    crate::matrix::memory::check(rows.saturating_mul(cols), 32)?;
    let work = rows * cols * 4 * CELL_WORK;
    let pieces = parallel::map(cx, work, build::blocks(rows, build::block_len(rows, work).max(256)), |mut rows| {
        let mut columns = vec![Column::new(CellType::String); cols];
        rows.try_for_each(|row| {
            fill(row, &mut columns).map_err(|error| Error::new(format!("in row {}: {error}", row + 1)))
        })?;
        Ok(columns)
    });
    Frame::from_pieces(cx, &vec![CellType::String; cols], pieces.into_iter().collect::<Result<_>>()?)
}

/// Adds the lambda's value, or `otherwise` if a cell is missing.
fn push<const N: usize>(out: &mut Column, body: &Expr, cells: [Cell; N], otherwise: Cell) -> Result<()> {
    if cells.contains(&Cell::Missing) {
        return out.push(otherwise);
    }
    match eval(body, &cells.map(|cell| Val::Text(cell.text().unwrap_or_default())))? {
        Val::Text(text) => out.push(Cell::Text(&text)),
        Val::Int(x) => out.push(Cell::Int(x)),
        other => out.push(Cell::Text(&other.to_string())),
    }
}

fn on_array<'a>(body: &Expr, cells: impl Iterator<Item = Cell<'a>>, length: usize) -> Result<std::sync::Arc<[String]>> {
    match eval(body, &[Val::Array(cells.map(|cell| cell.to_string()).collect())])? {
        Val::Array(texts) if texts.len() == length => Ok(texts),
        _ => bail!("with a margin, the lambda must give an array of {length} strings"),
    }
}

fn whole_frame(cx: &Context, frame: &Frame, call: &str) -> Result<Frame> {
    let (name, arguments) = call.strip_suffix(')').and_then(|call| call.split_once('(')).unwrap_or((call, ""));
    let number = |text: &str| Cell::Text(text).number().map(|x| x.unwrap_or(f64::NAN));
    match (name, arguments.split_once(','), &arguments.split(';').collect::<Vec<_>>()[..]) {
        ("syntacticalPatternDiscovery", Some((threshold, replacement)), _) => {
            let threshold = number(threshold)?;
            frame.map_columns(cx, |_, column| cleaning::mark_disguised(column, threshold, replacement))
        }
        ("exponentialMovingAverageImputation", _, &[tries, mode, period, alpha, beta, gamma]) => {
            let (tries, period) = (number(tries)? as usize, number(period)? as usize);
            let smoothing =
                cleaning::Smoothing { tries, mode, period, weights: [number(alpha)?, number(beta)?, number(gamma)?] };
            frame.map_columns(cx, |_, column| smoothing.apply(column))
        }
        _ => bail!("UtilFunctions.{name} is not supported on a whole frame, or not with these arguments"),
    }
}
