//! Between frames and matrices, and from a cell to the narrowest type that holds it.

use super::{CELL_WORK, Cell, CellType, Column, Frame};
use crate::builtins::build;
use crate::{Context, Dense, Error, Matrix, Result, parallel};

/// The cells of a matrix that one task fills: few enough to stay in cache while it goes column by column.
const BLOCK_CELLS: usize = 1 << 14;

impl Frame {
    /// Each column takes the narrowest type that holds its numbers exactly.
    pub fn from_matrix(cx: &Context, x: &Matrix) -> Result<Self> {
        let ((rows, cols), cells) = (x.shape(), x.cells()?);
        crate::matrix::memory::check(rows.saturating_add(16).saturating_mul(cols), size_of::<Cell>())?;
        let columns = parallel::map(cx, cells.len() * CELL_WORK, 0..cols, |col| {
            let cells = (0..rows).map(|row| Cell::Double(cells[row * cols + col]));
            let ty = match cells.clone().map(Cell::narrowest_type).reduce(CellType::join) {
                Some(CellType::Fp64) if cells.clone().all(|cell| matches!(cell, Cell::Double(x) if is_float(x))) => {
                    CellType::Fp32
                }
                ty => ty.unwrap_or(CellType::Fp64),
            };
            Column::collect(ty, cells)
        });
        Ok(Self::new(rows, columns.into_iter().collect::<Result<Vec<_>>>()?))
    }

    /// Blank cells become NaN.
    pub fn to_matrix(&self, cx: &Context) -> Result<Matrix> {
        build::compact(cx, self.map_to_dense(cx, |_, cell| Ok(cell.number()?.unwrap_or(f64::NAN)))?.into())
    }

    /// The matrix whose cells are `number(column, cell)`.
    pub(super) fn map_to_dense(
        &self,
        cx: &Context,
        number: impl Fn(usize, Cell) -> Result<f64> + Sync,
    ) -> Result<Dense> {
        let (rows, cols) = self.shape();
        let mut out = Dense::for_overwrite(rows, cols)?;
        let block_rows = BLOCK_CELLS.div_ceil(cols.max(1));
        let blocks = out.values_mut().chunks_mut(block_rows * cols.max(1)).zip((0..).step_by(block_rows));
        let done = parallel::map(cx, rows * cols * CELL_WORK, blocks, |(out, first)| {
            for (col, column) in self.columns().enumerate() {
                for (out, row) in out.chunks_mut(cols).zip(first..) {
                    let fault = |error| self.fault(col, &Error::new(format!("in row {}, {error}", row + 1)));
                    out[col] = number(col, column.get(row)).map_err(fault)?;
                }
            }
            Ok(())
        });
        done.into_iter().collect::<Result<()>>().map(|()| out)
    }
}

impl Cell<'_> {
    /// A text counts as the number or boolean that it spells.
    pub fn narrowest_type(self) -> CellType {
        let Ok(Some(x)) = self.number() else {
            let single = matches!(self, Self::Text(text) if text.chars().take(2).count() == 1);
            return if single { CellType::Character } else { CellType::String };
        };
        match x {
            _ if x.to_bits() == 0 || x == 1.0 => CellType::Boolean,
            _ if f64::from(x as i32).to_bits() == x.to_bits() => CellType::Int32,
            _ if x.fract() == 0.0 && x != 0.0 && x.abs() < i64::MAX as f64 => CellType::Int64,
            _ if is_float(x) => CellType::Fp32,
            _ => CellType::Fp64,
        }
    }
}

fn is_float(x: f64) -> bool {
    f64::from(x as f32) == x || x.is_nan()
}
