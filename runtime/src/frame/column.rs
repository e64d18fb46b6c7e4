//! The cells of one column of a frame.

use std::fmt::Write;

use super::{Cell, CellType};
use crate::matrix::memory;
use crate::{Result, bail};

/// Cells of one type, any of which may be missing. Writing a cell converts it to that type.
#[derive(Clone, Debug)]
pub struct Column {
    ty: CellType,
    cells: Cells,
}

#[derive(Clone, Debug)]
enum Cells {
    Ints(Vec<Option<i64>>),
    Doubles(Vec<Option<f64>>),
    Texts(Texts),
}

/// Strings in one buffer, so that a cell costs no allocation.
#[derive(Clone, Debug, Default)]
struct Texts {
    buffer: String,
    spans: Vec<Span>,
    /// The bytes of `buffer` that were overwritten.
    garbage: usize,
}

/// The start and end of a text in the buffer.
type Span = (usize, usize);
const MISSING: Span = (1, 0);

impl Column {
    pub fn new(ty: CellType) -> Self {
        let cells = match ty {
            CellType::Boolean | CellType::Int32 | CellType::Int64 => Cells::Ints(Vec::new()),
            CellType::Fp32 | CellType::Fp64 => Cells::Doubles(Vec::new()),
            CellType::Character | CellType::String => Cells::Texts(Texts::default()),
        };
        Self { ty, cells }
    }

    pub fn collect<'a>(ty: CellType, cells: impl IntoIterator<Item = Cell<'a>>) -> Result<Self> {
        let mut column = Self::new(ty);
        column.extend(cells)?;
        Ok(column)
    }

    /// The cells of `pieces`, each of type `ty`, one after another.
    pub(super) fn concat(ty: CellType, pieces: Vec<Self>) -> Result<Self> {
        let mut column = Self::new(ty);
        column.reserve(pieces.iter().map(Self::len).sum())?;
        pieces.into_iter().try_for_each(|piece| column.append(&piece))?;
        Ok(column)
    }

    /// Converts the cells to a type that holds them.
    pub fn widen(&mut self, ty: CellType) -> Result<()> {
        if ty != self.ty {
            *self = Self::collect(ty, self.iter())?;
        }
        Ok(())
    }

    pub fn ty(&self) -> CellType {
        self.ty
    }

    pub fn len(&self) -> usize {
        match &self.cells {
            Cells::Ints(cells) => cells.len(),
            Cells::Doubles(cells) => cells.len(),
            Cells::Texts(texts) => texts.spans.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, row: usize) -> Cell<'_> {
        let cell = match (&self.cells, self.ty) {
            (Cells::Ints(cells), CellType::Boolean) => cells[row].map(|x| Cell::Bool(x != 0)),
            (Cells::Ints(cells), _) => cells[row].map(Cell::Int),
            (Cells::Doubles(cells), CellType::Fp32) => cells[row].map(|x| Cell::Float(x as f32)),
            (Cells::Doubles(cells), _) => cells[row].map(Cell::Double),
            (Cells::Texts(texts), _) => texts.get(row).map(Cell::Text),
        };
        cell.unwrap_or(Cell::Missing)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Cell<'_>> + Clone {
        (0..self.len()).map(|row| self.get(row))
    }

    #[inline]
    pub fn push(&mut self, cell: Cell) -> Result<()> {
        match &mut self.cells {
            Cells::Ints(cells) => cells.push(to_int(cell, self.ty)?),
            Cells::Doubles(cells) => cells.push(cell.number()?),
            Cells::Texts(texts) => {
                let span = texts.store(cell);
                texts.spans.push(span);
            }
        }
        Ok(())
    }

    pub fn extend<'a>(&mut self, cells: impl IntoIterator<Item = Cell<'a>>) -> Result<()> {
        let mut cells = cells.into_iter();
        self.reserve(cells.size_hint().0)?;
        cells.try_for_each(|cell| self.push(cell))
    }

    /// Adds the cells of `other`, in bulk if it is of the same type.
    pub(super) fn append(&mut self, other: &Self) -> Result<()> {
        self.reserve(other.len())?;
        let is_alike = self.ty == other.ty;
        match (&mut self.cells, &other.cells) {
            (Cells::Ints(cells), Cells::Ints(more)) if is_alike => cells.extend_from_slice(more),
            (Cells::Doubles(cells), Cells::Doubles(more)) if is_alike => cells.extend_from_slice(more),
            (Cells::Texts(texts), Cells::Texts(more)) => {
                // A missing span still ends before it starts.
                let shift = texts.buffer.len();
                texts.spans.extend(more.spans.iter().map(|&(start, end)| (start + shift, end + shift)));
                texts.buffer.push_str(&more.buffer);
                texts.garbage += more.garbage;
            }
            _ => return self.extend(other.iter()),
        }
        Ok(())
    }

    fn reserve(&mut self, more: usize) -> Result<()> {
        memory::check(more, size_of::<Span>())?;
        match &mut self.cells {
            Cells::Ints(cells) => cells.reserve(more),
            Cells::Doubles(cells) => cells.reserve(more),
            Cells::Texts(texts) => texts.spans.reserve(more),
        }
        Ok(())
    }

    pub fn set(&mut self, row: usize, cell: Cell) -> Result<()> {
        match &mut self.cells {
            Cells::Ints(cells) => cells[row] = to_int(cell, self.ty)?,
            Cells::Doubles(cells) => cells[row] = cell.number()?,
            Cells::Texts(texts) => {
                texts.garbage += texts.get(row).map_or(0, str::len);
                texts.spans[row] = texts.store(cell);
                if texts.garbage > texts.buffer.len() / 2 + texts.spans.len() {
                    *self = Self::collect(self.ty, self.iter())?;
                }
            }
        }
        Ok(())
    }
}

impl Texts {
    #[inline]
    fn get(&self, row: usize) -> Option<&str> {
        let (start, end) = self.spans[row];
        self.buffer.get(start..end)
    }

    #[inline]
    fn store(&mut self, cell: Cell) -> Span {
        let start = self.buffer.len();
        match cell {
            Cell::Missing => return MISSING,
            Cell::Text(text) => self.buffer.push_str(text),
            _ => _ = write!(self.buffer, "{cell}"),
        }
        (start, self.buffer.len())
    }
}

/// Numbers are truncated, but a text must spell a whole number.
fn to_int(cell: Cell, ty: CellType) -> Result<Option<i64>> {
    let whole = match cell {
        Cell::Int(x) => x,
        Cell::Text(text) if let Ok(x) = text.parse() => x,
        Cell::Text("t" | "T") if ty == CellType::Boolean => 1,
        Cell::Text("f" | "F") if ty == CellType::Boolean => 0,
        _ => match cell.number()? {
            Some(x) if ty == CellType::Boolean && !x.is_nan() => i64::from(x != 0.0),
            Some(x) if x.fract().abs() > 0.0 && matches!(cell, Cell::Text(_)) => {
                bail!("\"{cell}\" is not a whole number")
            }
            Some(x) if x.abs() > i64::MAX as f64 => bail!("{cell} does not fit in an {} column", ty.name()),
            Some(x) if !x.is_nan() => x as i64,
            _ => return Ok(None),
        },
    };
    if ty == CellType::Int32 && i32::try_from(whole).is_err() {
        bail!("{cell} does not fit in an INT32 column");
    }
    Ok(Some(whole))
}
