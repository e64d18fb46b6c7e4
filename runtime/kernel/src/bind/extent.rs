//! The shape of each term of a plan, and the errors that shapes can cause.

use crate::plan::{Plan, Term, TermId};
use crate::scalar::JavaDouble;
use crate::{AggOp, Axis};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub rows: usize,
    pub cols: usize,
    /// A sequence whose additions round, so that no cell can be found without those before it.
    pub serial: bool,
}

impl Extent {
    #[inline]
    pub fn new(rows: usize, cols: usize) -> Self {
        Self { rows, cols, serial: false }
    }

    #[inline]
    pub fn times(self, other: Self) -> Result<Self, String> {
        if self.cols != other.rows {
            return Err(format!("`%*%` cannot multiply {self} by {other}: the inner dimensions differ"));
        }
        Ok(Self::new(self.rows, other.cols))
    }
}

impl std::fmt::Display for Extent {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} x {}", self.rows, self.cols)
    }
}

/// The most cells that a matrix may have, stored or not: up to here, a double counts them exactly.
const MAX_CELLS: usize = 1 << if usize::BITS < 64 { usize::BITS - 2 } else { 53 };

/// The cells of `seq(from, to, step)`.
#[derive(Clone, Copy, Debug)]
pub struct Sequence {
    pub from: f64,
    pub step: f64,
    pub len: usize,
}

impl Sequence {
    pub fn new(from: f64, to: f64, step: Option<f64>) -> Result<Self, String> {
        let step = step.unwrap_or(if from > to { -1.0 } else { 1.0 });
        let steps = if from == to { 0.0 } else { (to - from) / step };
        if !(steps >= 0.0 && steps.is_finite()) {
            let [from, to, step] = [from, to, step].map(JavaDouble);
            return Err(format!("seq cannot get from {from} to {to} in steps of {step}"));
        }
        Ok(Self { from, step, len: (steps as usize).saturating_add(1) })
    }

    fn is_exact(&self) -> bool {
        let span = self.from.abs() + self.step.abs() * self.len as f64;
        self.from.fract() == 0.0 && self.step.fract() == 0.0 && span < 9e15
    }
}

/// Appends one extent for each term. `input` gives an input's shape, and `number` the value of a 1 x 1 input.
#[inline]
pub fn measure(
    plan: &Plan,
    input: impl Fn(usize) -> (usize, usize),
    number: impl Fn(usize) -> f64,
    extents: &mut Vec<Extent>,
) -> Result<(), (TermId, String)> {
    for (id, &term) in plan.terms.iter().enumerate() {
        let value = |id: TermId| match plan.term(id) {
            Term::Const(x) => Ok(x.0),
            Term::Input(index) if input(index as usize) == (1, 1) => Ok(number(index as usize)),
            _ => Err(format!("expected a number, found a {} matrix", extents[id as usize])),
        };
        let extent =
            extent_of(term, extents, &input, value).and_then(|extent| match extent.rows.checked_mul(extent.cols) {
                Some(..=MAX_CELLS) => Ok(extent),
                _ => Err(format!("a matrix of {extent} is too large: the limit is {MAX_CELLS} cells")),
            });
        extents.push(extent.map_err(|message| (id as TermId, message))?);
    }
    Ok(())
}

#[inline]
pub(super) fn extent_of(
    term: Term,
    extents: &[Extent],
    input: impl Fn(usize) -> (usize, usize),
    value: impl Fn(TermId) -> Result<f64, String>,
) -> Result<Extent, String> {
    let of = |id: TermId| extents[id as usize];
    let (rows, cols) = match term {
        Term::Input(index) => input(index as usize),
        Term::Const(_) | Term::Aggregate(_, Axis::All, _) => (1, 1),
        Term::Unary(_, x) => (of(x).rows, of(x).cols),
        Term::Binary(op, a, b) => return broadcast(op.spelling(), of(a), of(b)),
        Term::Select(test, yes, no) => return broadcast("ifelse", broadcast("ifelse", of(test), of(yes))?, of(no)),
        Term::Aggregate(AggOp::IndexMax | AggOp::IndexMin, Axis::Col, _) => {
            return Err("only rows have an index".into());
        }
        Term::Aggregate(_, Axis::Row, x) => (of(x).rows, 1),
        Term::Aggregate(_, Axis::Col, x) => (1, of(x).cols),
        Term::MatMul(a, b) => return of(a).times(of(b)),
        Term::Transpose(x) => (of(x).cols, of(x).rows),
        Term::Cbind(a, b) if of(a).rows == of(b).rows => (of(a).rows, of(a).cols.saturating_add(of(b).cols)),
        Term::Cbind(a, b) => {
            return Err(format!("cbind needs equal numbers of rows, but joins {} with {}", of(a), of(b)));
        }
        Term::Rbind(a, b) if of(a).cols == of(b).cols => (of(a).rows.saturating_add(of(b).rows), of(a).cols),
        Term::Rbind(a, b) => {
            return Err(format!("rbind needs equal numbers of columns, but joins {} with {}", of(a), of(b)));
        }
        Term::Rows { x, first, last } => (span("rows", value(first)?, value(last)?, of(x).rows, of(x))?, of(x).cols),
        Term::Cols { x, first, last } => (of(x).rows, span("columns", value(first)?, value(last)?, of(x).cols, of(x))?),
        Term::Fill { value: cell, rows, cols } => {
            let (_, rows, cols) = (value(cell)?, value(rows)?, value(cols)?);
            if !(rows > -1.0 && cols > -1.0) {
                return Err(format!("a matrix cannot have {rows} rows and {cols} columns"));
            }
            (rows as usize, cols as usize)
        }
        Term::Seq { from, to, step } => {
            let sequence = Sequence::new(value(from)?, value(to)?, step.map(&value).transpose()?)?;
            return Ok(Extent { rows: sequence.len, cols: 1, serial: !sequence.is_exact() });
        }
    };
    Ok(Extent::new(rows, cols))
}

#[inline]
fn broadcast(operator: &str, a: Extent, b: Extent) -> Result<Extent, String> {
    let meet = |a, b| if a == b || b == 1 { Some(a) } else { (a == 1).then_some(b) };
    match (meet(a.rows, b.rows), meet(a.cols, b.cols)) {
        (Some(rows), Some(cols)) => Ok(Extent::new(rows, cols)),
        _ => Err(format!("`{operator}` cannot combine {a} with {b}: each dimension must be equal or 1")),
    }
}

fn span(what: &str, first: f64, last: f64, available: usize, matrix: Extent) -> Result<usize, String> {
    let (first, last) = (first as i64, last as i64);
    if first < 1 || last < first || last as u64 > available as u64 {
        return Err(format!("{what} {first}:{last} are not a range inside a {matrix} matrix"));
    }
    Ok((last - first) as usize + 1)
}
