//! The types that the cells of a frame spell, and the repairs that follow from them.

use super::{Cell, CellType, Column, Frame};
use crate::{Context, Result, bail};

impl Frame {
    /// The types that the first row of `schema` names, one for each column.
    fn types_in(&self, schema: &Self) -> Result<Vec<CellType>> {
        if schema.rows() == 0 || schema.cols() != self.cols() {
            bail!("the schema must be a row of {} types, not {} x {}", self.cols(), schema.rows(), schema.cols());
        }
        schema.columns().map(|column| CellType::parse(&column.get(0).to_string())).collect()
    }

    /// A row with the narrowest type of each column. `·n` follows it where cells are missing.
    pub fn detect_schema(&self, cx: &Context) -> Result<Self> {
        Self::row_of(self.per_column(cx, |_, column| {
            let (mut ty, mut has_missing) = (None, false);
            for cell in column.iter() {
                match spelt_type(cell, ty.unwrap_or(CellType::Boolean)) {
                    Some(CellType::String) => return Ok(CellType::String.name().to_owned()),
                    Some(found) => ty = Some(ty.map_or(found, |ty| join_spelt(ty, found))),
                    None => has_missing = true,
                }
            }
            Ok(format!("{}{}", ty.map_or("UNKNOWN", CellType::name), if has_missing { "·n" } else { "" }))
        })?)
    }

    pub fn apply_schema(&self, cx: &Context, schema: &Self) -> Result<Self> {
        let types = self.types_in(schema)?;
        self.map_columns(cx, |col, column| Column::collect(types[col], column.iter()))
    }

    /// Cells that do not spell their column's type become missing.
    pub fn drop_invalid_type(&self, cx: &Context, schema: &Self) -> Result<Self> {
        let types = self.types_in(schema)?;
        self.drop_cells(cx, |col, cell| !fits(cell, types[col]))
    }

    /// Cells for which `is_invalid(column, cell)` holds become missing.
    pub fn drop_cells(&self, cx: &Context, is_invalid: impl Fn(usize, Cell) -> bool + Sync) -> Result<Self> {
        self.map_columns(cx, |col, column| {
            Column::collect(
                column.ty(),
                column.iter().map(|cell| if is_invalid(col, cell) { Cell::Missing } else { cell }),
            )
        })
    }

    /// Swaps two cells of a row where each is of the other's type, and not of its own.
    pub fn swap_misplaced(&self, schema: &Self) -> Result<Self> {
        let (types, mut out) = (self.types_in(schema)?, self.clone());
        // Here a number does not pass for a string.
        let belongs = |cell: Cell, col: usize| match types[col] {
            CellType::String => !fits(cell, CellType::Fp64),
            ty => fits(cell, ty),
        };
        for row in 0..self.rows() {
            let cell = |col| self.get(row, col);
            let mut misplaced: Vec<_> =
                (0..self.cols()).filter(|&col| !cell(col).is_blank() && !belongs(cell(col), col)).rev().collect();
            while let Some(a) = misplaced.pop() {
                if let Some(at) = misplaced.iter().rposition(|&b| belongs(cell(a), b) && belongs(cell(b), a)) {
                    let b = misplaced.remove(at);
                    out.set(row, a, cell(b))?;
                    out.set(row, b, cell(a))?;
                }
            }
        }
        Ok(out)
    }
}

/// Whether a cell is of a type, whatever its width.
fn fits(cell: Cell, ty: CellType) -> bool {
    let widest = match ty {
        CellType::String => return true,
        CellType::Character => return cell.text().is_some_and(|text| text.chars().count() == 1),
        CellType::Boolean => ty,
        CellType::Int32 | CellType::Int64 => CellType::Int64,
        CellType::Fp32 | CellType::Fp64 => CellType::Fp64,
    };
    let cell = if let Cell::Text(text) = cell { Cell::Text(text.trim().trim_matches('"')) } else { cell };
    spelt_type(cell, CellType::Boolean).is_some_and(|found| found <= widest)
}

/// SystemDS takes small whole numbers among floats as floats.
fn join_spelt(a: CellType, b: CellType) -> CellType {
    if (a.min(b), a.max(b)) == (CellType::Int32, CellType::Fp32) { CellType::Fp32 } else { a.join(b) }
}

/// The first type from `least` on that a cell spells, unless it is blank.
fn spelt_type(cell: Cell, least: CellType) -> Option<CellType> {
    let text = match cell {
        _ if cell.is_blank() => return None,
        Cell::Text(text) if least == CellType::Int32 && text.parse::<i32>().is_ok() => return Some(least),
        Cell::Text(text) => text,
        _ => return Some(cell.narrowest_type()),
    };
    let whole = text
        .split_once('.')
        .filter(|(_, zeros)| zeros.bytes().all(|byte| byte == b'0'))
        .map_or(text, |(whole, _)| whole);
    let is_word = ["t", "f", "true", "false"].iter().any(|word| word.eq_ignore_ascii_case(text));
    Some(match (whole.parse::<i64>(), text.parse::<f64>()) {
        _ if least == CellType::Boolean && (is_word || matches!(whole, "0" | "1")) => CellType::Boolean,
        (Ok(x), _) if least <= CellType::Int64 && i32::try_from(x).is_ok() => CellType::Int32,
        (Ok(_), _) if least <= CellType::Int64 => CellType::Int64,
        // A float keeps seven digits.
        (_, Ok(x)) if least <= CellType::Fp64 => {
            let is_short = text.trim_start_matches('-').len() <= 7 && (x as f32).is_finite() == x.is_finite();
            let survives = text.len() < 13 && (1e-5..1e4).contains(&x) && (x as f32).to_string() == x.to_string();
            if is_short || survives || !x.is_finite() { CellType::Fp32 } else { CellType::Fp64 }
        }
        _ if text.chars().take(2).count() == 1 => CellType::Character,
        _ => CellType::String,
    })
}
