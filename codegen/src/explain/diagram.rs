//! Draws one pass as SVG, with data flowing from left to right.

use std::fmt::{self, Display, Formatter};

use fusedml_kernel::Term;
use fusedml_kernel::plan::Template;

use super::formula;
use super::html::Escaped;
use super::report::PassReport;

/// In pixels, for the page's 12-pixel monospace font.
const CHARACTER: f64 = 7.3;
const HEIGHT: f64 = 24.0;
const ROW: f64 = 34.0;
const GAP: f64 = 22.0;

pub(super) fn colour(pass: &PassReport) -> &'static str {
    template_colour(pass.template)
}

pub(super) fn template_colour(template: Option<Template>) -> &'static str {
    match template {
        Some(Template::Cell) => "#2f7ed8",
        Some(Template::MultiAgg) => "#9355c9",
        Some(Template::Row) => "#1a9467",
        Some(Template::Outer) => "#d9700f",
        None => "#7b8494",
    }
}

/// An input's name, or an operator with its literal operands and the name of its result.
pub(super) fn vertex_label(pass: &PassReport, id: usize) -> String {
    let literal = |id| Some(pass.plan.term(id)).filter(|term| matches!(term, Term::Const(_))).map(formula::label);
    let (term, about) = (pass.plan.terms[id], &pass.terms[id]);
    let mut words = vec![formula::label(term)];
    match term {
        Term::Input(_) => return about.name.clone().unwrap_or_default(),
        Term::Binary(_, a, _) if let Some(left) = literal(a) => words.insert(0, left),
        _ => words.extend(term.operands().filter_map(literal)),
    }
    words.extend(about.name.as_ref().filter(|_| about.stored_because.is_some()).map(|name| format!("→ {name}")));
    words.join(" ")
}

pub(super) struct Diagram<'a>(pub &'a PassReport);

#[derive(Clone, Copy, Default)]
struct Cell {
    column: usize,
    row: f64,
    x: f64,
    width: f64,
}

impl Diagram<'_> {
    fn operands(&self, id: usize) -> impl Iterator<Item = usize> {
        self.0.plan.terms[id].operands().map(|operand| operand as usize).filter(|&operand| self.is_drawn(operand))
    }

    fn is_drawn(&self, id: usize) -> bool {
        !matches!(self.0.plan.terms[id], Term::Const(_))
    }

    /// Each term goes as far right as its consumers allow, and in the row of its deepest operand if that is free.
    fn lay_out(&self, drawn: &[usize]) -> Vec<Cell> {
        let count = self.0.terms.len();
        let (mut depths, mut heights) = (vec![0; count], vec![0; count]);
        for &id in drawn {
            depths[id] = self.operands(id).map(|operand| depths[operand] + 1).max().unwrap_or(0);
        }
        for &id in drawn.iter().rev() {
            self.operands(id).for_each(|operand| heights[operand] = heights[operand].max(heights[id] + 1));
        }
        let last = drawn.iter().map(|&id| heights[id]).max().unwrap_or(0);
        let mut cells = vec![Cell::default(); count];
        let mut widths = vec![0.0_f64; last + 1];
        let mut taken: Vec<Vec<f64>> = vec![Vec::new(); last + 1];
        let mut next_row = 0.0;
        for &id in drawn {
            let column = last - heights[id];
            let deepest = self.operands(id).max_by_key(|&operand| (cells[operand].column, depths[operand]));
            let mut row = deepest.map_or(next_row, |operand| cells[operand].row);
            while taken[column].contains(&row) {
                row += 1.0;
            }
            next_row = f64::max(next_row, row + 1.0);
            taken[column].push(row);
            let width = CHARACTER * vertex_label(self.0, id).chars().count() as f64 + 16.0;
            widths[column] = widths[column].max(width);
            cells[id] = Cell { column, row, x: 0.0, width };
        }
        for cell in &mut cells {
            let before: f64 = widths[..cell.column].iter().map(|width| width + GAP).sum();
            cell.x = 2.0 + before + (widths[cell.column] - cell.width) / 2.0;
        }
        cells
    }
}

impl Display for Diagram<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let drawn: Vec<usize> = (0..self.0.terms.len()).filter(|&id| self.is_drawn(id)).collect();
        let cells = self.lay_out(&drawn);
        let middle = |cell: Cell| ROW * (cell.row + 0.5);
        let width = drawn.iter().map(|&id| cells[id].x + cells[id].width + 2.0).fold(0.0, f64::max);
        let height = drawn.iter().map(|&id| ROW * (cells[id].row + 1.0)).fold(0.0, f64::max);
        writeln!(
            out,
            r#"<svg width="{width:.0}" height="{height:.0}" role="img" aria-label="The operators of this pass">"#
        )?;
        for &id in &drawn {
            for from in self.operands(id).map(|operand| cells[operand]) {
                let to = cells[id];
                let (x1, y1, x2, y2) = (from.x + from.width, middle(from), to.x, middle(to));
                // An edge that skips columns runs between two rows, clear of the boxes.
                let lane = if to.column > from.column + 1 { y1 + if y2 < y1 { -ROW } else { ROW } / 2.0 } else { y1 };
                let (start, turn) = ((x1 + GAP).min(x2 - GAP).max(x1), x2 - GAP);
                let (leave, arrive) = ((x1 + start) / 2.0, x2 - GAP / 2.0);
                write!(out, r#"<path d="M{x1:.0} {y1}C{leave:.0} {y1} {leave:.0} {lane} {start:.0} {lane}H{turn:.0}"#)?;
                writeln!(out, r#"C{arrive:.0} {lane} {arrive:.0} {y2} {x2:.0} {y2}"/>"#)?;
            }
        }
        for &id in &drawn {
            let (cell, about) = (cells[id], &self.0.terms[id]);
            let class = match self.0.plan.terms[id] {
                Term::Input(_) => "input",
                _ if about.stored_because.is_some() => "output",
                _ => "virtual",
            };
            let (x, y, width) = (cell.x, middle(cell), cell.width);
            let tip = format!("{}\n{}", about.name.as_ref().unwrap_or(&about.expression), about.shape);
            write!(out, r#"<g class="{class}"><title>{}</title>"#, Escaped(&tip))?;
            write!(out, r#"<rect x="{x:.0}" y="{}" width="{width:.0}" height="{HEIGHT}"/>"#, y - HEIGHT / 2.0)?;
            writeln!(
                out,
                r#"<text x="{:.0}" y="{y}">{}</text></g>"#,
                x + width / 2.0,
                Escaped(&vertex_label(self.0, id))
            )?;
        }
        write!(out, "</svg>")
    }
}
