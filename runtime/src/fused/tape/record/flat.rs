//! Frees a tape from its shape, so that a loop whose operands shrink or grow is not bound again at each call.

use fusedml_kernel::bind::Extent;
use fusedml_kernel::{AggOp, Axis, Plan, Term, TermId};

use crate::Element;
use crate::fused::tape::{Action, Bound, Tape, Value};

impl<T: Element> Tape<T> {
    /// Does nothing unless the tape is only loops over all the cells of one shape.
    pub(super) fn flatten(&mut self, plan: &Plan, extents: &[Extent]) {
        let input = |id: TermId| if let Term::Input(index) = plan.term(id) { Some(index as usize) } else { None };
        let (mut read, mut sliced) = (plan.outputs.clone(), Vec::new());
        for &term in &plan.terms {
            match term {
                Term::Input(_) | Term::Const(_) => {}
                Term::Aggregate(AggOp::Sum | AggOp::Min | AggOp::Max | AggOp::Prod, Axis::All, x) => read.push(x),
                Term::Rows { x, .. } if let Some(index) = input(x) => sliced.push(index),
                _ if term.is_cellwise() => read.extend(term.operands()),
                _ => return,
            }
        }
        let is_number = |id: TermId| extents[id as usize] == Extent::new(1, 1);
        let is_window = |&id: &TermId| matches!(plan.term(id), Term::Rows { .. });
        let windows = (0..plan.terms.len() as TermId).filter(is_window);
        let matrices = read.iter().copied().filter(|&id| !is_number(id)).chain(windows);
        let mut shapes = matrices.map(|id| extents[id as usize]);
        let has_one_shape = shapes.next().is_some_and(|first| {
            first.rows * first.cols == self.cells && self.cells > 1 && shapes.all(|shape| shape == first)
        });
        let has_no_size = |action: &Action<T>| match action {
            Action::Loop(cell_loop) => (cell_loop.rows, cell_loop.len) == (1, self.cells),
            Action::Set(..) | Action::Compute(..) | Action::Splat(..) | Action::Total(..) | Action::Window { .. } => {
                true
            }
            _ => false,
        };
        if !has_one_shape || !self.actions.iter().all(has_no_size) {
            return;
        }

        (self.is_flat, self.work, self.cells) = (true, self.work / self.cells, 1);
        for action in &mut self.actions {
            match action {
                Action::Loop(cell_loop) => cell_loop.len = 1,
                Action::Window { stride, .. } => *stride = None,
                _ => {}
            }
        }
        // Each slice gave one bound, and no other term here gives any.
        for (bound, index) in self.bounds.iter_mut().zip(sliced) {
            if let Bound::Span { first, last, .. } = *bound {
                *bound = Bound::Rows { first, last, input: index };
            }
            if !read.iter().any(|&id| input(id) == Some(index)) {
                self.inputs[index] = Value::Sliced;
                self.outputs.iter_mut().for_each(|output| output.may_replace.retain(|&dead| dead != index));
            }
        }
    }
}
