//! Between frames and matrices, and from a cell to the narrowest type that holds it.

use super::{CELL_WORK, Cell, CellType, Column, Frame};
use crate::{Context, Dense, Matrix, Result, parallel};

/// The cells of a matrix that one task fills: few enough to stay in cache while it goes column by column.
const BLOCK_CELLS: usize = 1 << 14;

impl Frame {
    /// Each column takes the narrowest type that holds its numbers exactly.
    pub fn from_matrix(cx: &Context, x: &Matrix) -> Result<Self> {
        let ((rows, cols), cells) = (x.shape(), x.cells()?);
        let columns = parallel::map(cx, cells.len() * CELL_WORK, 0..cols, |col| {
            let cells = (0..rows).map(|row| Cell::Double(cells[row * cols + col]));
            Column::collect(Column::narrowest_type(cells.clone()), cells)
        });
        Ok(Self::new(rows, columns.into_iter().collect::<Result<Vec<_>>>()?))
    }

    /// Blank cells become `blank`.
    pub fn to_matrix(&self, cx: &Context, blank: f64) -> Result<Matrix> {
        let number =
            |col, row| Ok(self.get(row, col).number().map_err(|error| self.fault(col, &error))?.unwrap_or(blank));
        fill_by_column(cx, self.rows(), self.cols(), number)?.compact(cx)
    }
}

/// The dense matrix whose cells are `cell(col, row)`.
fn fill_by_column(
    cx: &Context,
    rows: usize,
    cols: usize,
    cell: impl Fn(usize, usize) -> Result<f64> + Sync,
) -> Result<Matrix> {
    let mut out = Dense::for_overwrite(rows, cols)?;
    let block_rows = BLOCK_CELLS.div_ceil(cols.max(1));
    let blocks = out.values_mut().chunks_mut(block_rows * cols.max(1)).enumerate();
    let done = parallel::map(cx, rows * cols * CELL_WORK, blocks, |(block, out)| {
        for col in 0..cols {
            for (row, out) in out.chunks_mut(cols).enumerate() {
                out[col] = cell(col, block * block_rows + row)?;
            }
        }
        Ok(())
    });
    done.into_iter().collect::<Result<()>>()?;
    Ok(out.into())
}

impl Column {
    /// The narrowest type that holds every cell that is not blank.
    pub fn narrowest_type<'a>(cells: impl Iterator<Item = Cell<'a>>) -> CellType {
        // A float holds only 24 bits of a whole number.
        let mut wide_integers = false;
        let types = cells.filter(|cell| !cell.is_blank()).map(|cell| {
            let ty = cell.narrowest_type();
            wide_integers |= ty == CellType::Int32 && cell.number().is_ok_and(|x| x.is_some_and(|x| x.abs() > 16e6));
            ty
        });
        match types.reduce(CellType::join) {
            Some(CellType::Fp32) if wide_integers => CellType::Fp64,
            ty => ty.unwrap_or(CellType::String),
        }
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
            _ if f64::from(x as f32) == x || x.is_nan() => CellType::Fp32,
            _ => CellType::Fp64,
        }
    }
}
