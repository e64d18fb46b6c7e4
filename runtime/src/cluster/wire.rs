//! Values as bytes, for another rank of the same program.

use crate::matrix::CsrBuilder;
use crate::{Dense, List, Matrix, Result, Scalar, Storage, Value, bail};

const UNCHANGED: u64 = 0;
const NULL: u64 = 1;
const BOOL: u64 = 2;
const INT: u64 = 3;
const DOUBLE: u64 = 4;
const TEXT: u64 = 5;
const DENSE: u64 = 6;
const SPARSE: u64 = 7;
const LIST: u64 = 8;

/// Whether one value is a clone of another that was not written since.
type IsSame = fn(&Value, &Value) -> bool;

#[derive(Default)]
pub struct Writer(pub Vec<u8>);

pub struct Reader<'a>(pub &'a [u8]);

impl Writer {
    pub fn number(&mut self, x: u64) {
        self.numbers([x]);
    }

    fn numbers(&mut self, all: impl IntoIterator<Item = u64>) {
        self.0.extend(all.into_iter().flat_map(u64::to_le_bytes));
    }

    pub fn text(&mut self, text: &str) {
        self.number(text.len() as u64);
        self.0.extend_from_slice(text.as_bytes());
    }

    /// Leaves out what is as it was `before`, which the reader has too. Lists nest only to a fixed depth.
    pub fn value(&mut self, x: &Value, before: &Value, is_same: IsSame) -> Result<()> {
        match x {
            _ if is_same(before, x) => self.number(UNCHANGED),
            Value::Null => self.number(NULL),
            &Value::Scalar(Scalar::Bool(x)) => self.numbers([BOOL, x.into()]),
            &Value::Scalar(Scalar::Int(x)) => self.numbers([INT, x as u64]),
            &Value::Scalar(Scalar::Double(x)) => self.numbers([DOUBLE, x.to_bits()]),
            Value::Scalar(Scalar::Str(text)) => {
                self.number(TEXT);
                self.text(text);
            }
            Value::Matrix(x) => self.matrix(x),
            Value::List(list) => {
                self.numbers([LIST, list.len() as u64]);
                for (at, entry) in list.entries().iter().enumerate() {
                    self.number(list.name(at).is_some().into());
                    list.name(at).inspect(|name| self.text(name));
                    self.value(entry, entry_of(before, at), is_same)?;
                }
            }
            Value::Frame(_) => bail!("with --distributed, a frame cannot be a result of `parfor`; use `for`"),
        }
        Ok(())
    }

    fn matrix(&mut self, x: &Matrix) {
        self.numbers([if x.is_sparse() { SPARSE } else { DENSE }, x.rows() as u64, x.cols() as u64]);
        match x.storage() {
            Storage::Dense(x) => self.numbers(x.values().iter().map(|cell| cell.to_bits())),
            Storage::Sparse(x) => (0..x.rows()).map(|row| x.row(row)).for_each(|(columns, values)| {
                self.number(values.len() as u64);
                self.numbers(columns.iter().zip(values).flat_map(|(&col, cell)| [col.into(), cell.to_bits()]));
            }),
        }
    }
}

impl<'a> Reader<'a> {
    pub fn number(&mut self) -> u64 {
        let bytes;
        (bytes, self.0) = self.0.split_first_chunk().expect("the writer wrote a number");
        u64::from_le_bytes(*bytes)
    }

    pub fn text(&mut self) -> &'a str {
        let len = self.number() as usize;
        let bytes;
        (bytes, self.0) = self.0.split_at(len);
        str::from_utf8(bytes).expect("the writer wrote a text")
    }

    pub fn value(&mut self, before: &Value) -> Result<Value> {
        Ok(match self.number() {
            UNCHANGED => before.clone(),
            NULL => Value::Null,
            BOOL => (self.number() == 1).into(),
            INT => (self.number() as i64).into(),
            DOUBLE => f64::from_bits(self.number()).into(),
            TEXT => self.text().into(),
            DENSE => {
                let mut x = Dense::for_overwrite(self.number() as usize, self.number() as usize)?;
                x.values_mut().fill_with(|| f64::from_bits(self.number()));
                Matrix::from(x).into()
            }
            SPARSE => {
                let rows = self.number() as usize;
                let mut x = CsrBuilder::new(rows, self.number() as usize)?;
                for _ in 0..rows {
                    (0..self.number()).for_each(|_| x.push(self.number() as usize, f64::from_bits(self.number())));
                    x.end_row();
                }
                Matrix::from(x.finish()).into()
            }
            _ => {
                let (mut entries, mut names) = (Vec::new(), Vec::new());
                for at in 0..self.number() as usize {
                    names.push((self.number() == 1).then(|| self.text().into()));
                    entries.push(self.value(entry_of(before, at))?);
                }
                if names.iter().any(Option::is_some) { List::named(entries, names) } else { List::new(entries) }?.into()
            }
        })
    }
}

fn entry_of(list: &Value, at: usize) -> &Value {
    list.list().ok().and_then(|list| list.entries().get(at)).unwrap_or(&Value::Null)
}
