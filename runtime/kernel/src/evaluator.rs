//! Runs a cell loop with no compiler: one precompiled loop for each step, over chunks that stay in the first cache.
//! It gives the same bits as the compiled body.
#![allow(unsafe_code)]

use crate::CellLoop;
use crate::plan::{Literal, Term};
use crate::simd::{self, Ahead, Body, Element, Entry, Fold, LoopCall, MAX_WIDTH, Stream, Vector};

/// Cells at a time. A multiple of every vector width, so that each cell meets the same total as in one long loop.
const CHUNK: usize = 512;

pub struct Evaluator<T> {
    calls: Vec<Call<T>>,
    constants: Vec<[T; MAX_WIDTH]>,
    inputs: usize,
    temporaries: usize,
}

struct Call<T> {
    entry: Entry<T>,
    inputs: [Slot; 3],
    output: Slot,
}

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Input(usize),
    Constant(usize),
    Temporary(usize),
    Output(usize),
    Totals(usize),
}

impl<T: Element> Evaluator<T> {
    pub fn new(code: &CellLoop) -> Self {
        let mut evaluator = Self { calls: Vec::new(), constants: Vec::new(), inputs: code.inputs, temporaries: 0 };
        let mut last_use: Vec<usize> = (0..code.steps.len()).collect();
        for (at, step) in code.steps.iter().enumerate() {
            step.operands().for_each(|operand| last_use[operand as usize] = at);
        }
        // An output may be an input's memory, so it is written only once every input has been read.
        let reads = code.steps.iter().zip(&last_use).filter(|(step, _)| matches!(step, Term::Input(_)));
        let inputs_read = reads.map(|(_, &at)| at).max().unwrap_or(0);
        let (mut slots, mut free, mut late_stores) = (Vec::<Slot>::new(), Vec::new(), Vec::new());
        for (at, &step) in code.steps.iter().enumerate() {
            let outputs = || code.outputs.iter().enumerate().filter(|(_, output)| output.0 as usize == at);
            let mut stores = outputs().filter(|(_, output)| output.1.is_none()).map(|(index, _)| Slot::Output(index));
            let mut inputs = [Slot::Temporary(0); 3];
            for (input, operand) in inputs.iter_mut().zip(step.operands()) {
                *input = slots[operand as usize];
                let is_kept = late_stores.iter().any(|&(kept, _)| kept == *input) || free.contains(input);
                if last_use[operand as usize] == at && matches!(input, Slot::Temporary(_)) && !is_kept {
                    free.push(*input);
                }
            }
            let slot = match step {
                Term::Input(index) => Slot::Input(index as usize),
                Term::Const(Literal(x)) => {
                    evaluator.constants.push([T::from_f64(x); MAX_WIDTH]);
                    Slot::Constant(evaluator.constants.len() - 1)
                }
                _ => {
                    let direct = if at >= inputs_read { stores.next() } else { None };
                    let output = direct.or_else(|| free.pop()).unwrap_or_else(|| {
                        evaluator.temporaries += 1;
                        Slot::Temporary(evaluator.temporaries - 1)
                    });
                    evaluator.calls.push(Call { entry: step_entry(step), inputs, output });
                    output
                }
            };
            for (index, fold) in outputs().filter_map(|(index, output)| Some((index, output.1?))) {
                evaluator.calls.push(Call {
                    entry: copy_entry(Some(fold)),
                    inputs: [slot; 3],
                    output: Slot::Totals(index),
                });
            }
            late_stores.extend(stores.map(|output| (slot, output)));
            slots.push(slot);
        }
        let copy = |(from, output)| Call { entry: copy_entry(None), inputs: [from; 3], output };
        evaluator.calls.extend(late_stores.into_iter().map(copy));
        evaluator
    }

    /// The cells of scratch memory that [`Self::run`] needs.
    pub fn scratch_cells(&self) -> usize {
        self.temporaries * CHUNK
    }

    /// # Safety
    /// As for the loop's [`Entry`]; and `scratch` is valid for [`Self::scratch_cells`], apart from all else.
    pub unsafe fn run(&self, call: &LoopCall<T>, scratch: *mut T) {
        // With nothing to keep in the cache, one chunk will do.
        let (tall, wide) =
            if self.calls.len() == 1 { (call.rows, call.len) } else { ((CHUNK / call.len.max(1)).max(1), CHUNK) };
        let mut ahead = call.ahead;
        let chunks = || call.rows.div_ceil(tall) * call.len.div_ceil(wide);
        let share = if ahead.bytes == 0 { 0 } else { ahead.bytes.div_ceil(self.calls.len() * chunks()) };
        let (mut row, mut col) = (0, 0);
        while row < call.rows && call.len > 0 {
            let (rows, len) = (tall.min(call.rows - row), wide.min(call.len - col));
            let cells = |at: *mut T| Stream { at: at.cast_const(), step: 1, row_step: len as isize };
            // SAFETY: the slots were numbered from the loop that the caller's arrays are for.
            let stream = |slot| unsafe {
                match slot {
                    Slot::Input(index) => {
                        let input = *call.inputs.add(index);
                        Stream { at: input.at.offset(row as isize * input.row_step).add(col * input.step), ..input }
                    }
                    Slot::Constant(index) => Stream { at: self.constants[index].as_ptr(), step: 0, row_step: 0 },
                    Slot::Temporary(index) => cells(scratch.wrapping_add(index * CHUNK)),
                    Slot::Output(index) => cells((*call.outputs.add(index)).add(row * call.len + col)),
                    Slot::Totals(index) => cells(*call.outputs.add(index)),
                }
            };
            // Unless the caller has something to fetch, the steps take turns to fetch each input's next chunk.
            let streams = (0..if share == 0 && call.len > 2 * len { self.inputs } else { 0 })
                .map(|index| stream(Slot::Input(index)));
            let bytes = len * size_of::<T>();
            let mut next_chunks =
                streams.filter(|input| input.step == 1).map(|input| Ahead { at: input.at.addr() + bytes, bytes });
            for Call { entry, inputs: [a, b, c], output } in &self.calls {
                let (inputs, outputs) = ([stream(*a), stream(*b), stream(*c)], [stream(*output).at.cast_mut()]);
                let ahead = next_chunks.next().unwrap_or_else(|| ahead.take(share));
                let call = LoopCall { rows, len, inputs: inputs.as_ptr(), outputs: outputs.as_ptr(), ahead };
                // SAFETY: each stream holds the chunk, and the output is one of the inputs or apart from them.
                unsafe { entry(&call) };
            }
            (row, col) = if col + len == call.len { (row + rows, 0) } else { (row, col + len) };
        }
    }
}

fn step_entry<T: Element>(step: Term) -> Entry<T> {
    struct Select;
    impl Body<3, 1> for Select {
        const FOLDS: [Option<Fold>; 1] = [None];
        #[inline(always)]
        fn cells<V: Vector>([test, yes, no]: [V; 3]) -> [V; 1] {
            [test.select(yes, no)]
        }
    }
    match step {
        Term::Unary(op, _) => op.entry(),
        Term::Binary(op, ..) => op.entry(),
        _ => simd::entry::<T, Select, 3, 1>(),
    }
}

/// The loop that stores or reduces its input as it is.
fn copy_entry<T: Element>(fold: Option<Fold>) -> Entry<T> {
    const ALL: [Option<Fold>; 5] = [Some(Fold::Sum), Some(Fold::Min), Some(Fold::Max), Some(Fold::Prod), None];
    struct Copy<const FOLD: usize>;
    impl<const FOLD: usize> Body<1, 1> for Copy<FOLD> {
        const FOLDS: [Option<Fold>; 1] = [ALL[FOLD]];
        #[inline(always)]
        fn cells<V: Vector>(inputs: [V; 1]) -> [V; 1] {
            inputs
        }
    }
    match fold {
        Some(Fold::Sum) => simd::entry::<T, Copy<0>, 1, 1>(),
        Some(Fold::Min) => simd::entry::<T, Copy<1>, 1, 1>(),
        Some(Fold::Max) => simd::entry::<T, Copy<2>, 1, 1>(),
        Some(Fold::Prod) => simd::entry::<T, Copy<3>, 1, 1>(),
        None => simd::entry::<T, Copy<4>, 1, 1>(),
    }
}
