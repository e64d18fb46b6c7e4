//! Frees a tape from its shape, so that a loop whose operands shrink or grow is not bound again at each call.

use fusedml_kernel::bind::Extent;
use fusedml_kernel::{AggOp, Axis, Plan, Term, TermId};

use crate::Element;
use crate::fused::tape::{Action, Bound, Part, Tape, Value};

impl<T: Element> Tape<T> {
    /// None, having changed nothing, unless the tape is only loops over all the cells of one shape.
    pub(super) fn flatten(&mut self, plan: &Plan, extents: &[Extent]) -> Option<()> {
        let (mut read, mut views) = (plan.outputs.clone(), Vec::new());
        for (id, &term) in (0..).zip(&plan.terms) {
            match term {
                Term::Input(_) | Term::Const(_) => {}
                Term::Aggregate(AggOp::Sum | AggOp::Min | AggOp::Max | AggOp::Prod, Axis::All, x) => read.push(x),
                Term::Rows { .. } | Term::Cols { .. } | Term::Transpose(_) => views.push(id),
                _ => read.extend(term.is_cellwise().then(|| term.operands())?),
            }
        }
        read.retain(|&id| extents[id as usize] != Extent::new(1, 1));
        let shape = extents[*read.first()? as usize];
        let has_no_size = |action: &Action<T>| match action {
            Action::Loop(cell_loop) => (cell_loop.rows, cell_loop.len) == (1, self.cells),
            Action::Set(..) | Action::Compute(..) | Action::Splat(..) | Action::Total(..) => true,
            _ => matches!(action, Action::Window { .. }),
        };
        let has_one_shape =
            shape.rows * shape.cols == self.cells && read.iter().all(|&id| extents[id as usize] == shape);
        (has_one_shape && self.actions.iter().all(has_no_size)).then_some(())?;
        let parts: Vec<_> = views.iter().copied().filter(|id| read.contains(id)).collect();
        let parts: Vec<_> =
            parts.into_iter().map(|id| self.part(plan, extents, id, &mut views)).collect::<Option<_>>()?;
        // A single row, as in `X[i, ]`, keeps its length, and is checked sooner against a fixed one.
        let varies = |part: &Part| [part.rows, part.cols].into_iter().flatten().any(|[first, last]| first != last);
        (views.is_empty() && (parts.is_empty() || parts.iter().any(varies))).then_some(())?;

        (self.is_flat, self.work, self.cells) = (true, self.work / self.cells, 1);
        for action in &mut self.actions {
            if let Action::Loop(cell_loop) = action {
                cell_loop.len = 1;
            }
        }
        for &Part { input, .. } in &parts {
            if !read.iter().any(|&id| plan.term(id) == Term::Input(input as u32)) {
                self.inputs[input] = Value::Sliced;
                self.outputs.iter_mut().for_each(|output| output.may_replace.retain(|&dead| dead != input));
            }
        }
        self.bounds = parts.into_iter().map(Bound::Part).collect();
        Some(())
    }

    /// What a view shows of an input. Takes the terms that this accounts for out of `views`.
    fn part(&self, plan: &Plan, extents: &[Extent], mut id: TermId, views: &mut Vec<TermId>) -> Option<Part> {
        let range = |first, last| Some([self.number(plan, first)?, self.number(plan, last)?]);
        let (shape, mut part) = (extents[id as usize], Part::default());
        let input = loop {
            views.retain(|&view| view != id);
            (id, part) = match plan.term(id) {
                Term::Input(input) => break input,
                Term::Transpose(x) if part == Part::default() => (x, Part { is_turned: true, ..part }),
                Term::Cols { x, first, last } if part.rows.or(part.cols).is_none() => {
                    (x, Part { cols: Some(range(first, last)?), ..part })
                }
                Term::Rows { x, first, last } if part.rows.is_none() => {
                    (x, Part { rows: Some(range(first, last)?), ..part })
                }
                _ => return None,
            };
        };
        let part = Part { input: input as usize, width: extents[id as usize].cols, ..part };
        let shape = if part.is_turned { (shape.cols, shape.rows) } else { (shape.rows, shape.cols) };
        part.is_packed(shape).then_some(part)
    }
}
