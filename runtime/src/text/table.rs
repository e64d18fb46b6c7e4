//! `toString` of matrices, frames and lists.

use std::fmt::{Result, Write};

use crate::frame::Cell;
use crate::{Frame, List, Matrix, Scalar, Value};

const LIST_TITLE: &str = "List containing:\n[";

/// How much of a value is shown, and how.
pub struct Layout<'a> {
    pub rows: usize,
    pub cols: usize,
    /// Without it, up to three decimals with no trailing zeros.
    pub decimals: Option<u16>,
    /// Shows a matrix as one line for each non-zero.
    pub sparse: bool,
    pub separator: &'a str,
    pub line_end: &'a str,
}

impl Default for Layout<'_> {
    fn default() -> Self {
        Self { rows: 100, cols: 100, decimals: Some(3), sparse: false, separator: " ", line_end: "\n" }
    }
}

impl Layout<'_> {
    pub fn show(&self, value: &Value) -> crate::Result<String> {
        self.measure(value, &mut 0)?;
        let mut out = String::new();
        // Writing to a string cannot fail.
        let _ = self.value(&mut out, value);
        Ok(out)
    }

    /// Adds about the length of a value's text to `bytes`, and fails as soon as that is too long to hold.
    fn measure(&self, value: &Value, bytes: &mut usize) -> crate::Result<()> {
        let shown = |(rows, cols): (usize, usize)| rows.min(self.rows).saturating_mul(cols.min(self.cols).max(1));
        let cell = 1 + usize::from(self.decimals.unwrap_or(0)) + self.separator.len();
        *bytes = bytes.saturating_add(match value {
            Value::Scalar(Scalar::Str(text)) => text.len(),
            Value::Matrix(x) if self.sparse => shown(x.shape()).min(x.stored_len()).saturating_mul(cell),
            Value::Matrix(x) => shown(x.shape()).saturating_mul(cell),
            Value::Frame(frame) => shown(frame.shape()),
            Value::List(_) => LIST_TITLE.len(),
            Value::Null | Value::Scalar(_) => 1,
        });
        super::check_length(*bytes)?;
        let Value::List(list) = value else { return Ok(()) };
        list.entries().iter().try_for_each(|entry| self.measure(entry, bytes))
    }

    fn value(&self, out: &mut String, value: &Value) -> Result {
        match value {
            Value::Null => out.write_str("null"),
            Value::Scalar(x) => write!(out, "{x}"),
            Value::Matrix(x) if self.sparse => self.nonzeros(out, x),
            Value::Matrix(x) => (0..x.rows().min(self.rows))
                .try_for_each(|row| self.line(out, x.cols(), |out, col| self.number(out, x.get(row, col)))),
            Value::Frame(frame) => self.frame(out, frame),
            Value::List(list) => self.list(out, list),
        }
    }

    fn line(&self, out: &mut String, cols: usize, cell: impl Fn(&mut String, usize) -> Result) -> Result {
        for col in 0..cols.min(self.cols) {
            out.push_str(if col > 0 { self.separator } else { "" });
            cell(out, col)?;
        }
        out.write_str(self.line_end)
    }

    fn number(&self, out: &mut String, x: f64) -> Result {
        if !x.is_finite() {
            return write!(out, "{}", Cell::Double(x));
        }
        let (x, decimals) = (x + 0.0, usize::from(self.decimals.unwrap_or(3)));
        // Java pads the shortest digits with zeros, and looks at the exact value only to round.
        let start = out.len();
        write!(out, "{x}")?;
        let shortest = out[start..].split_once('.').map_or(0, |(_, fraction)| fraction.len());
        if shortest > decimals {
            // Java rounds 0.0005 to three decimals, and its like, toward zero.
            let is_lone_five = shortest == decimals + 1 && out[start..].trim_start_matches(['-', '0', '.']) == "5";
            let x = if is_lone_five && decimals >= 3 { x * 0.0 } else { x };
            out.truncate(start);
            write!(out, "{x:.decimals$}")?;
            if self.decimals.is_none() {
                out.truncate(out.trim_end_matches('0').trim_end_matches('.').len());
            }
        } else if self.decimals.is_some() {
            out.extend((shortest == 0 && decimals > 0).then_some('.'));
            out.extend(std::iter::repeat_n('0', decimals - shortest));
        }
        Ok(())
    }

    fn nonzeros(&self, out: &mut String, x: &Matrix) -> Result {
        for row in 0..x.rows().min(self.rows) {
            x.row(row).slice(0..x.cols().min(self.cols)).for_each_nonzero(|col, value| {
                let _ =
                    write!(out, "{}{1}{2}{1}", row + 1, self.separator, col + 1).and_then(|()| self.number(out, value));
                out.push_str(self.line_end);
            });
        }
        Ok(())
    }

    fn frame(&self, out: &mut String, frame: &Frame) -> Result {
        let (rows, cols) = frame.shape();
        write!(out, "# FRAME: nrow = {rows}, ncol = {cols}{}#{}", self.line_end, self.separator)?;
        self.line(out, cols, |out, col| out.write_str(&frame.name(col)))?;
        write!(out, "#{}", self.separator)?;
        self.line(out, cols, |out, col| out.write_str(frame.column(col).ty().name()))?;
        (0..rows.min(self.rows)).try_for_each(|row| {
            self.line(out, cols, |out, col| match frame.get(row, col) {
                Cell::Double(x) => self.number(out, x),
                Cell::Bool(x) => write!(out, "{}", Scalar::Bool(x)),
                cell => write!(out, "{cell}"),
            })
        })
    }

    fn list(&self, out: &mut String, list: &List) -> Result {
        out.push_str(LIST_TITLE);
        for (at, entry) in list.entries().iter().enumerate() {
            out.push_str(if at > 0 { ", " } else { "" });
            out.push_str(match entry {
                Value::Matrix(_) => "\nMatrix:\n",
                Value::Frame(_) => "\n",
                _ => "",
            });
            self.value(out, entry)?;
        }
        out.write_char(']')
    }
}
