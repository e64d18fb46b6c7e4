//! One call of a tape: where its cells are, its numbers, and what each action does with them.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;

use fusedml_kernel::simd::{Ahead, LoopCall, MAX_WIDTH, Stream};
use fusedml_kernel::tile::{Strided, primitives};

use super::{Action, BASES, Bound, Cells, Loop, NUMBERS, Number, Part, STREAMS, Slot, View};
use crate::fused::totals::{Lanes, fold_lanes};
use crate::fused::{Operands, alone, dense, loops};
use crate::{Context, Element};

const REPORTED_TOGETHER: usize = 16;

/// The recorder uses no base and no number before it is set.
pub struct Frame<T> {
    bases: [MaybeUninit<*mut T>; BASES],
    numbers: [MaybeUninit<f64>; NUMBERS],
    /// That of all its matrices, if the tape is flat.
    pub shape: Option<(usize, usize)>,
}

impl<T: Element> Frame<T> {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self {
            bases: [const { MaybeUninit::uninit() }; BASES],
            numbers: [const { MaybeUninit::uninit() }; NUMBERS],
            shape: None,
        }
    }

    #[inline]
    pub(super) fn set_base(&mut self, base: usize, at: *mut T) {
        self.bases[base % BASES].write(at);
    }

    #[inline]
    pub(super) fn set_number(&mut self, slot: Slot, x: f64) {
        self.numbers[usize::from(slot) % NUMBERS].write(x);
    }

    #[inline]
    pub(super) fn number(&self, number: Number) -> f64 {
        match number {
            // SAFETY: see the type's note.
            Number::In(slot) => unsafe { self.numbers[usize::from(slot) % NUMBERS].assume_init() },
            Number::Literal(x) => x,
        }
    }

    #[inline]
    pub(super) fn is_within(&mut self, bound: &Bound, operands: &dyn Operands<T>) -> bool {
        match *bound {
            Bound::Span { first, last, len, extent } => self.span(first, last, extent) == Some(len),
            Bound::Part(ref part) => {
                let shape = operands.peek(part.input).and_then(|whole| self.shape_of(part, whole.shape()));
                shape.is_some_and(|shape| *self.shape.get_or_insert(shape) == shape)
            }
            Bound::Size(size, wanted) => self.number(size) == wanted as f64,
        }
    }

    /// None unless the tape can read this part of an operand of that shape.
    #[inline]
    fn shape_of(&self, part: &Part, (height, width): (usize, usize)) -> Option<(usize, usize)> {
        let span =
            |range: Option<[Number; 2]>, all| range.map_or(Some(all), |[first, last]| self.span(first, last, all));
        let (rows, cols) = (span(part.rows, height)?, span(part.cols, width)?);
        let has_strides = width == part.width || height == 1 || part.rows.is_none();
        (has_strides && rows * cols > 1 && part.is_packed((rows, cols))).then_some(if part.is_turned {
            (cols, rows)
        } else {
            (rows, cols)
        })
    }

    /// How many rows or columns lie from `first` to `last`, if the first is whole and all are among `extent`.
    #[inline]
    fn span(&self, first: Number, last: Number, extent: usize) -> Option<usize> {
        let (first, last) = (self.number(first), self.number(last));
        let is_inside = 1.0 <= first && first <= last && last <= extent as f64;
        (is_inside && first as i64 as f64 == first).then(|| (last - first) as i64 as usize + 1)
    }

    #[inline]
    fn at(&self, cells: Cells) -> *mut T {
        // SAFETY: see the type's note.
        unsafe { self.bases[usize::from(cells.base) % BASES].assume_init() }.wrapping_add(cells.offset)
    }

    /// # Safety
    /// The action is the next one of a tape that has set up this frame.
    #[inline(always)]
    pub(super) unsafe fn perform(&mut self, cx: &Context, action: &Action<T>, scale: usize, evaluator: Cells) {
        let (run, ahead) = (primitives::<T>(), Ahead::default());
        // SAFETY: see the note on tapes. Each slice is dropped before the next action.
        unsafe {
            let read = |cells: Cells| std::slice::from_raw_parts(self.at(cells), cells.len);
            let write = |cells: Cells| std::slice::from_raw_parts_mut(self.at(cells), cells.len);
            match *action {
                Action::Set(slot, x) => self.set_number(slot, x),
                Action::Read(slot, cells) => self.set_number(slot, (*self.at(cells)).to_f64()),
                Action::Compute(slot, term) => {
                    self.set_number(slot, alone::on_numbers(term, |slot| self.number(Number::In(slot as Slot))));
                }
                Action::Splat(to, x) => {
                    self.at(to).cast::<Lanes<T>>().write(Lanes([T::from_f64(self.number(x)); MAX_WIDTH]))
                }
                Action::Fill(to, x) => write(to).fill(T::from_f64(self.number(x))),
                Action::Total(slot, fold, lanes) => {
                    self.set_number(slot, fold_lanes(fold, &*self.at(lanes).cast::<Lanes<T>>()))
                }
                Action::Window { base, from, first, stride } => {
                    let skipped = self.number(Number::In(first)) as isize - 1;
                    self.set_base(base.into(), self.at(from).wrapping_offset(skipped * stride));
                }
                Action::Copy(to, View { cells, shape, strides }) => {
                    (run.copy)(write(to), Strided::from_raw_parts(self.at(cells), shape, strides));
                }
                Action::Loop(ref cell_loop) => self.run_loop(cx, cell_loop, scale, self.at(evaluator)),
                Action::Spread(to, column) => (run.spread)(write(to), read(column)),
                Action::Place(to, stride, View { cells, shape, strides }) => {
                    (run.place)(write(to), stride, Strided::from_raw_parts(self.at(cells), shape, strides));
                }
                Action::FoldRows(fold, to, x, y) => dense::fold_rows(fold, write(to), read(x), y.map(read), ahead),
                Action::FoldColumns(fold, to, x, y) => {
                    dense::fold_columns(fold, write(to), read(x), y.map(read), ahead);
                }
                Action::IndexRows(fold, to, x) => (run.index_rows)(fold, write(to), read(x), ahead),
                Action::Product(to, [a, b], sizes) => dense::product(write(to), read(a), read(b), sizes, ahead),
                Action::Cross(to, [a, b], sizes, symmetric) => {
                    dense::cross(write(to), read(a), read(b), sizes, symmetric, ahead);
                    if symmetric {
                        dense::mirror(write(to), sizes[0]);
                    }
                }
            }
        }
    }

    /// # Safety
    /// As for [`Self::perform`]; and `scratch` has room for the evaluator.
    #[inline(always)]
    unsafe fn run_loop(&self, cx: &Context, cell_loop: &Loop<T>, scale: usize, scratch: *mut T) {
        let Loop { kernel, rows, evaluated, .. } = cell_loop;
        let (mut inputs, mut outputs) = ([MaybeUninit::uninit(); STREAMS], [MaybeUninit::uninit(); STREAMS]);
        for (stream, &(cells, step, row_step)) in inputs.iter_mut().zip(&cell_loop.inputs) {
            stream.write(Stream { at: self.at(cells).cast_const(), step, row_step });
        }
        for (output, &cells) in outputs.iter_mut().zip(&cell_loop.outputs) {
            output.write(self.at(cells));
        }
        let (rows, len) = (*rows, cell_loop.len * scale);
        if !kernel.is_settled() {
            // A lost count does no harm, and a locked instruction would cost as much as a small loop.
            let calls = evaluated.load(Relaxed);
            evaluated.store(calls.wrapping_add(1), Relaxed);
            if calls < REPORTED_TOGETHER || calls.is_multiple_of(REPORTED_TOGETHER) {
                let together = if calls < REPORTED_TOGETHER { 1 } else { REPORTED_TOGETHER };
                loops::report(cx, [(kernel, rows * len * together)].into_iter());
            }
        }
        let (inputs, outputs) = (inputs.as_ptr().cast(), outputs.as_ptr().cast());
        // SAFETY: the caller's.
        unsafe { kernel.run(&LoopCall { rows, len, inputs, outputs, ahead: Ahead::default() }, scratch) };
    }
}
