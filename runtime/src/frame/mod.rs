//! A table whose columns each have a name and a type.
#![forbid(unsafe_code)]

mod cell;
mod column;
mod convert;
#[cfg(feature = "frames")]
mod java;
#[cfg(feature = "frames")]
pub(crate) mod lambda;
mod schema;
#[cfg(feature = "frames")]
mod spec;
#[cfg(feature = "frames")]
pub(crate) mod tokenize;
#[cfg(feature = "frames")]
pub(crate) mod transform;

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

#[cfg(feature = "io")]
pub(crate) use cell::spells_missing;
pub use cell::{Cell, CellType};
pub use column::Column;
use fusedml_kernel::BinaryOp;

use crate::matrix::memory;
use crate::{Context, Error, Result, Scalar, Value, bail, parallel};

/// What joining takes for each column, with its name and the search for duplicates.
const COLUMN_BYTES: usize = 512;

/// The time that a frame's cell takes, in the units of [`parallel::map`].
pub(crate) const CELL_WORK: usize = 16;

/// Clones, and slices of whole columns, share each column until it is written.
#[derive(Clone, Debug, Default)]
pub struct Frame(Arc<Shared>);

#[derive(Clone, Debug, Default)]
struct Shared {
    rows: usize,
    fields: Vec<Field>,
}

#[derive(Clone, Debug)]
struct Field {
    /// Without one, the column is called after its position.
    name: Option<Arc<str>>,
    cells: Arc<Column>,
    note: Note,
}

/// What `transformencode` keeps about a column beside its cells.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Note {
    /// The number of categories or bins.
    pub codes: Option<usize>,
    /// The value that missing cells take.
    pub fill: Option<Arc<str>>,
}

#[cfg(feature = "io")]
impl Note {
    /// Both parts as SystemDS's text formats hold them.
    pub(crate) fn to_texts(&self) -> (i64, &str) {
        (self.codes.map_or(-1, |codes| codes as i64), self.fill.as_deref().unwrap_or("null"))
    }

    pub(crate) fn set_from_text(&mut self, is_fill: bool, text: &str) {
        if is_fill {
            self.fill = Some(text).filter(|text| !matches!(*text, "" | "null")).map(Arc::from);
        } else {
            self.codes = text.parse().ok();
        }
    }
}

impl Frame {
    /// A frame whose columns are called `C1`, `C2` and so on.
    ///
    /// # Panics
    /// Unless every column has `rows` cells.
    pub fn new(rows: usize, columns: impl IntoIterator<Item = impl Into<Arc<Column>>>) -> Self {
        Self::of(
            rows,
            columns.into_iter().map(|cells| Field { name: None, cells: cells.into(), note: Note::default() }).collect(),
        )
    }

    fn of(rows: usize, fields: Vec<Field>) -> Self {
        assert!(fields.iter().all(|field| field.cells.len() == rows));
        Self(Arc::new(Shared { rows, fields }))
    }

    /// The frame whose rows are those of `pieces`, each a list of columns of these types.
    pub fn from_pieces(cx: &Context, types: &[CellType], pieces: Vec<Vec<Column>>) -> Result<Self> {
        let rows = pieces.iter().filter_map(|columns| columns.first()).map(Column::len).sum();
        let mut by_column = vec![Vec::new(); types.len()];
        pieces
            .into_iter()
            .for_each(|columns| by_column.iter_mut().zip(columns).for_each(|(all, piece)| all.push(piece)));
        let columns =
            parallel::map(cx, rows * types.len() * CELL_WORK, types.iter().zip(by_column), |(&ty, pieces)| {
                Column::concat(ty, pieces)
            });
        Ok(Self::new(rows, columns.into_iter().collect::<Result<Vec<_>>>()?))
    }

    /// One row of strings.
    pub fn row_of(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let columns = texts.into_iter().map(|text| Column::collect(CellType::String, [Cell::Text(text.as_ref())]));
        Ok(Self::new(1, columns.collect::<Result<Vec<_>>>()?))
    }

    /// Renames the first columns.
    pub fn with_names(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for (col, (field, name)) in Arc::make_mut(&mut self.0).fields.iter_mut().zip(names).enumerate() {
            field.name = Some(name.as_ref()).filter(|&name| name != default_name(col)).map(Arc::from);
        }
        self
    }

    pub fn rows(&self) -> usize {
        self.0.rows
    }

    pub fn cols(&self) -> usize {
        self.0.fields.len()
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.rows(), self.cols())
    }

    pub fn name(&self, col: usize) -> Cow<'_, str> {
        self.0.fields[col].name.as_deref().map_or_else(|| default_name(col).into(), Cow::from)
    }

    pub fn names(&self) -> impl Iterator<Item = Cow<'_, str>> {
        (0..self.cols()).map(|col| self.name(col))
    }

    pub fn column(&self, col: usize) -> &Arc<Column> {
        &self.0.fields[col].cells
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.0.fields.iter().map(|field| &*field.cells)
    }

    pub fn note(&self, col: usize) -> &Note {
        &self.0.fields[col].note
    }

    pub fn note_mut(&mut self, col: usize) -> &mut Note {
        &mut Arc::make_mut(&mut self.0).fields[col].note
    }

    pub fn has_notes(&self) -> bool {
        self.0.fields.iter().any(|field| field.note != Note::default())
    }

    /// The cell at a 0-based position inside the shape.
    #[inline]
    pub fn get(&self, row: usize, col: usize) -> Cell<'_> {
        self.column(col).get(row)
    }

    /// Writes the cell at a 0-based position inside the shape, converted to its column's type. A column widens to
    /// hold a number, but one of numbers takes no other text.
    pub fn set(&mut self, row: usize, col: usize, cell: Cell) -> Result<()> {
        let column = self.column_mut(col);
        if column.ty() != CellType::String && !cell.is_blank() {
            let ty = column.ty().join(cell.narrowest_type());
            if ty < CellType::Character || column.ty() == CellType::Character {
                column.widen(ty)?;
            }
        }
        column.set(row, cell).map_err(|error| self.fault(col, &error))
    }

    fn column_mut(&mut self, col: usize) -> &mut Column {
        Arc::make_mut(&mut Arc::make_mut(&mut self.0).fields[col].cells)
    }

    /// Says in which column an error arose.
    pub(crate) fn fault(&self, col: usize, error: &Error) -> Error {
        Error::new(format!("column {} ({}) of the frame: {}", col + 1, self.name(col), error.message()))
    }

    /// Runs `task` on every column in parallel. An error names its column.
    pub(crate) fn per_column<'a, R: Send>(
        &'a self,
        cx: &Context,
        task: impl Fn(usize, &'a Arc<Column>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let task = |col| task(col, self.column(col)).map_err(|error| self.fault(col, &error));
        parallel::map(cx, self.rows() * self.cols() * CELL_WORK, 0..self.cols(), task).into_iter().collect()
    }

    /// A frame of the same shape and names, each column made from the old one.
    pub(crate) fn map_columns<C: Into<Arc<Column>> + Send>(
        &self,
        cx: &Context,
        task: impl Fn(usize, &Arc<Column>) -> Result<C> + Sync,
    ) -> Result<Self> {
        Ok(Self::new(self.rows(), self.per_column(cx, task)?).with_names(self.names()))
    }

    /// The cells in 0-based ranges inside the shape.
    pub fn slice(&self, rows: Range<usize>, cols: Range<usize>) -> Result<Self> {
        let columns = self.select_cols(cols);
        if rows.len() == self.rows() { Ok(columns) } else { columns.select_rows(rows) }
    }

    /// The rows at 0-based positions inside the shape, in the order given.
    pub fn select_rows(&self, rows: impl ExactSizeIterator<Item = usize> + Clone) -> Result<Self> {
        let fields = self.0.fields.iter().map(|Field { name, cells, note }| {
            let cells = Column::collect(cells.ty(), rows.clone().map(|row| cells.get(row)))?;
            Ok(Field { name: name.clone(), cells: cells.into(), note: note.clone() })
        });
        Ok(Self::of(rows.len(), fields.collect::<Result<_>>()?))
    }

    /// The columns at 0-based positions inside the shape, in the order given.
    pub fn select_cols(&self, cols: impl Iterator<Item = usize>) -> Self {
        Self::of(self.rows(), cols.map(|col| self.0.fields[col].clone()).collect())
    }

    /// Writes a scalar, or a frame or matrix of their shape, to 0-based ranges inside the shape.
    pub fn assign(&mut self, cx: &Context, rows: Range<usize>, cols: Range<usize>, value: &Value) -> Result<()> {
        let source = match value {
            Value::Scalar(scalar) => {
                let text = scalar.to_text();
                return cols.into_iter().try_for_each(|col| {
                    let cell =
                        if self.column(col).ty() == CellType::String { Cell::Text(&text) } else { scalar.into() };
                    rows.clone().try_for_each(|row| self.set(row, col, cell))
                });
            }
            Value::Matrix(x) => &Self::from_matrix(cx, x)?,
            _ => value.frame()?,
        };
        if source.shape() != (rows.len(), cols.len()) {
            bail!("cannot assign {} x {} cells to {} x {}", source.rows(), source.cols(), rows.len(), cols.len());
        }
        for (col, cells) in cols.zip(source.columns()) {
            rows.clone().zip(cells.iter()).try_for_each(|(row, cell)| self.set(row, col, cell))?;
        }
        Ok(())
    }

    /// `cbind`. If two columns would have one name, all are called after their positions.
    pub fn append_cols(&mut self, other: &Self) -> Result<()> {
        if self.shape() == (0, 0) {
            *self = other.clone();
            return Ok(());
        }
        if self.rows() != other.rows() {
            bail!("cannot cbind frames of {} and {} rows", self.rows(), other.rows());
        }
        memory::check_uncounted(self.cols() + other.cols(), COLUMN_BYTES)?;
        let mut seen = HashSet::new();
        let unique = self.names().chain(other.names()).all(|name| seen.insert(name));
        let appended = other.0.fields.iter().zip(other.names());
        let fields = &mut Arc::make_mut(&mut self.0).fields;
        fields.extend(appended.map(|(field, name)| Field { name: Some(name.into()), ..field.clone() }));
        if !unique {
            fields.iter_mut().for_each(|field| field.name = None);
        }
        Ok(())
    }

    /// `rbind`, in time linear in `other` unless this frame is shared. Columns widen to hold both types.
    pub fn append_rows(&mut self, other: &Self) -> Result<()> {
        if self.rows() == 0 && (self.cols() == 0 || self.cols() == other.cols()) {
            *self = other.clone();
            return Ok(());
        }
        if self.cols() != other.cols() {
            bail!("cannot rbind frames of {} and {} columns", self.cols(), other.cols());
        }
        memory::check_uncounted((self.rows() + other.rows()).saturating_mul(self.cols()), size_of::<Cell>())?;
        // Left empty on an error, so that no frame has columns of unequal length.
        let mut frame = std::mem::take(self);
        for (col, more) in other.columns().enumerate() {
            let column = frame.column_mut(col);
            column.widen(column.ty().join(more.ty()))?;
            column.append(more)?;
        }
        Arc::make_mut(&mut frame.0).rows += other.rows();
        *self = frame;
        Ok(())
    }

    /// `replace`: cells that equal `pattern` take `replacement`, and their column widens if it must.
    pub fn replace(&self, cx: &Context, pattern: &Scalar, replacement: &Scalar) -> Result<Self> {
        let (text, number) = (pattern.to_text(), Cell::from(pattern).number().ok().flatten());
        let matches = |cell: Cell| match (cell, number) {
            (Cell::Text(cell), _) => *cell == *text,
            (_, Some(number)) => {
                cell.number().is_ok_and(|x| x.is_some_and(|x| x == number || x.is_nan() && number.is_nan()))
            }
            _ => false,
        };
        self.map_columns(cx, |_, column| {
            if !column.iter().any(matches) {
                return Ok(column.clone());
            }
            let replacement = Cell::from(replacement);
            let cells = column.iter().map(|cell| if matches(cell) { replacement } else { cell });
            Column::collect(column.ty().join(replacement.narrowest_type()), cells).map(Arc::new)
        })
    }

    /// `a op b` for a comparison of two frames, or of a frame and a scalar: a frame of booleans. Two cells compare
    /// as texts if either is one. A missing cell equals only another.
    pub fn compare(cx: &Context, op: BinaryOp, a: &Value, b: &Value) -> Result<Self> {
        fn cell(side: &Value, row: usize, col: usize) -> Cell<'_> {
            match side {
                Value::Frame(frame) => frame.get(row, col),
                _ => side.scalar().map_or(Cell::Missing, Cell::from),
            }
        }
        let frame = match (a, b) {
            _ if !op.is_comparison() => bail!("`{}` does not take a frame: convert it with as.matrix", op.spelling()),
            (Value::Frame(a), Value::Frame(b)) if a.shape() != b.shape() => {
                bail!("cannot compare frames of {} x {} and {} x {} cells", a.rows(), a.cols(), b.rows(), b.cols())
            }
            (Value::Frame(frame), Value::Frame(_) | Value::Scalar(_)) | (Value::Scalar(_), Value::Frame(frame)) => {
                frame
            }
            _ => bail!("cannot compare {} with {}", a.kind(), b.kind()),
        };
        let holds = |a: Cell, b: Cell| {
            let (a, b) = match (a, b) {
                (Cell::Missing, Cell::Missing) => (0.0, 0.0),
                (Cell::Missing, _) | (_, Cell::Missing) => (f64::NAN, 0.0),
                (Cell::Text(_), _) | (_, Cell::Text(_)) => (f64::from(a.text().cmp(&b.text()) as i8), 0.0),
                (Cell::Int(a), Cell::Int(b)) => (f64::from(a.cmp(&b) as i8), 0.0),
                _ => [a, b].map(|x| x.number().ok().flatten().unwrap_or(f64::NAN)).into(),
            };
            Cell::Bool(op.apply(a, b) != 0.0)
        };
        let columns = frame.per_column(cx, |col, _| {
            Column::collect(CellType::Boolean, (0..frame.rows()).map(|row| holds(cell(a, row, col), cell(b, row, col))))
        });
        Ok(Self::new(frame.rows(), columns?))
    }
}

fn default_name(col: usize) -> String {
    format!("C{}", col + 1)
}
