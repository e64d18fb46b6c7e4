//! What a spreadsheet leaves in a table of texts: formatted numbers, a row of units, a row of totals.

use std::sync::Arc;

use super::layout::{Layout, SAMPLE};
use super::notation::Notation;
use crate::frame::{Cell, CellType, Column};
use crate::io::numbers;
use crate::io::source::excerpt;
use crate::{Context, Frame, Result};

const TOTALS: [&str; 10] =
    ["total", "totals", "grand", "subtotal", "sum", "summe", "gesamt", "totale", "totaal", "suma"];
/// Totals are often rounded.
const TOTAL_TOLERANCE: f64 = 0.005;

enum Numbers {
    AsWritten,
    Rewritten(Column),
    /// They are numbers if this cell groups its thousands.
    InDoubt(String),
}

/// Rewrites each column that holds only numbers in the plain notation, which `as.matrix` and the rest expect.
pub fn with_plain_numbers(cx: &Context, layout: &Layout, notation: &Notation, frame: Frame) -> Result<Frame> {
    let (found, part) = (frame.per_column(cx, |col, column| numbers_in(notation, col, column))?, layout.bodies[0].part);
    let has_proof = found.iter().any(|numbers| matches!(numbers, Numbers::Rewritten(_)));
    let mut columns = Vec::new();
    for (col, numbers) in found.into_iter().enumerate() {
        if let Numbers::InDoubt(text) = &numbers {
            let place = format!("in column {} ({})", col + 1, frame.name(col));
            let complaint = notation.complaint(text.as_bytes()).unwrap_or_default();
            // Left as text, `250.000` would later pass for 250.
            match numbers::parse(text.as_bytes()) {
                Some(_) if has_proof => return Err(part.fault(format!("{place}, {complaint}"))),
                Some(_) => {}
                None => cx.warn(part.fault(format!("{place}, {complaint}; it is kept as text")).message()),
            }
        }
        columns.push(if let Numbers::Rewritten(column) = numbers { column.into() } else { frame.column(col).clone() });
    }
    Ok(Frame::new(frame.rows(), columns).with_names(frame.names()))
}

fn numbers_in(notation: &Notation, col: usize, column: &Column) -> Result<Numbers> {
    let texts = || column.iter().filter_map(text);
    let is_number = |text: &str| is_number(notation, text);
    if !texts().any(|text| notation.rewrites(text.as_bytes())) || !texts().all(is_number) {
        return Ok(Numbers::AsWritten);
    }
    let mut out = Column::new(CellType::String);
    for cell in column.iter() {
        match text(cell).map(|text| notation.plain(text.as_bytes(), col).ok_or(text)) {
            None => out.push(cell)?,
            Some(Ok(plain)) => out.push(Cell::Text(&String::from_utf8_lossy(&plain)))?,
            Some(Err(text)) => return Ok(Numbers::InDoubt(text.into())),
        }
    }
    Ok(Numbers::Rewritten(out))
}

fn text(cell: Cell<'_>) -> Option<&str> {
    if let Cell::Text(text) = cell { Some(text).filter(|text| !text.is_empty()) } else { None }
}

fn is_number(notation: &Notation, text: &str) -> bool {
    // Without groups, the column plays no part.
    notation.ungrouped(text.as_bytes()).is_some() || notation.number(text.as_bytes(), 0).is_some()
}

/// Warns of a first row that has texts above columns of numbers, and nothing else. Using those as numbers will fail.
pub fn check_units(cx: &Context, layout: &Layout, notation: &Notation, frame: &Frame) {
    let is_number = |text: &str| numbers::parse(text.as_bytes()).is_some() || is_number(notation, text);
    let is_unit = |column: &Column| {
        let below = || column.iter().skip(1).take(SAMPLE).filter_map(text);
        text(column.get(0)).is_some_and(|unit| !is_number(unit)) && below().count() > 1 && below().all(is_number)
    };
    let filled = || frame.columns().enumerate().filter(|(_, column)| !column.is_empty() && !column.get(0).is_blank());
    if let Some((col, column)) = filled().next().filter(|_| filled().all(|(_, column)| is_unit(column))) {
        let (body, unit) = (layout.bodies[0], excerpt(column.get(0).to_string().as_bytes()));
        let message = format!(
            "{unit} stands above numbers, so this row may hold units; it is read as data, and F[2:nrow(F), ] leaves it out"
        );
        cx.warn(body.part.fault_at(body.text.trim_ascii_start(), col, message).message());
    }
}

/// Refuses a last row that is labelled as a total and holds one, since nothing later would notice it.
pub fn check_totals(layout: &Layout, frame: &Frame) -> Result<()> {
    let Some(last) = frame.rows().checked_sub(1).filter(|&last| last > 1) else { return Ok(()) };
    let label = (0..frame.cols()).find_map(|col| text(frame.get(last, col))).unwrap_or_default();
    let word = label.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    let is_total = |column: &Arc<Column>| {
        let number = |row| column.get(row).number().ok().flatten().filter(|x| x.is_finite());
        number(last).is_some_and(|x| ((0..last).filter_map(number).sum::<f64>() - x).abs() < TOTAL_TOLERANCE * x.abs())
    };
    if TOTALS.iter().any(|total| total.eq_ignore_ascii_case(word))
        && let Some(col) = (0..frame.cols()).find(|&col| is_total(frame.column(col)))
        && let Some(body) = layout.bodies.last()
    {
        let message = format!(
            "the row {} holds the sum of the rows above it; footer=1 leaves it out, and footer=0 reads it as data",
            excerpt(label.as_bytes())
        );
        return Err(body.part.fault_at(&body.text[body.text.trim_ascii_end().len()..], col, message));
    }
    Ok(())
}
