//! Runs a cell loop with no compiler, to the same bits as the compiled body.
//!
//! The loop becomes a tape for a machine with one accumulator, which takes most of the vector registers. A chain of
//! operators then stays in registers, and choosing the next one costs little beside its work.
#![allow(unsafe_code)]
#![allow(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]

use crate::plan::{Literal, Term, TermId};
use crate::simd::{
    Ahead, Cache, Element, Entry, Fold, Job, Lanes, LoopCall, MAX_WIDTH, Stream, Vector, prefetch, specialise,
};
use crate::{BinaryOp, CellLoop, UnaryOp};

/// The most vectors in the accumulator, and the most cells.
const VECTORS: usize = 16;
const BLOCK: usize = VECTORS * MAX_WIDTH;
/// A call of up to this many cells is taken to be in the cache.
const CACHED_CELLS: usize = 1024;
const LOOKAHEAD_BYTES: usize = 2560;

/// The vectors in the accumulator.
#[inline(always)]
const fn vectors<V: Lanes>() -> usize {
    if V::REGISTERS >= 2 * VECTORS { VECTORS } else { V::REGISTERS / 4 * 3 }
}

pub struct Evaluator<T> {
    tape: Vec<(Action<T>, Slot)>,
    /// The same with prefetches spread through it. Inputs are read in bursts, which the hardware does not keep up with.
    fetching_tape: Vec<(Action<T>, Slot)>,
    constants: Vec<[T; MAX_WIDTH]>,
    temporaries: usize,
    /// A loop of one operator has a precompiled body.
    alone: Option<(Entry<T>, [Slot; 2])>,
    interpret: unsafe fn(&Self, &LoopCall<T>, *mut T),
}

/// What happens to the accumulator, given a slot.
#[derive(Clone, Copy)]
#[rustfmt::skip]
enum Action<T> {
    Load, Store, Fetch, Fold(Fold),
    Add, Sub, SubFrom, Mul, Div, DivInto, Min, Max, Eq, Ne, Lt, Le, Gt, Ge,
    Neg, Abs, Sqrt, Square,
    /// Between the slot and this one.
    Select(Slot),
    /// Any other operator, by its precompiled loop. A unary one ignores the slot.
    Call(Entry<T>),
}

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Input(u32),
    Constant(u32),
    Temporary(u32),
    Output(u32),
}

/// Where [`Action::Call`] puts the accumulator.
const SPARE: Slot = Slot::Temporary(0);

impl<T: Element> Action<T> {
    /// For an accumulator that holds the left operand, and for one that holds the right if that is possible.
    fn binary(op: BinaryOp) -> (Self, Option<Self>) {
        match op {
            BinaryOp::Add => (Self::Add, Some(Self::Add)),
            BinaryOp::Sub => (Self::Sub, Some(Self::SubFrom)),
            BinaryOp::Mul => (Self::Mul, Some(Self::Mul)),
            BinaryOp::Div => (Self::Div, Some(Self::DivInto)),
            BinaryOp::Min => (Self::Min, None),
            BinaryOp::Max => (Self::Max, None),
            BinaryOp::Eq => (Self::Eq, Some(Self::Eq)),
            BinaryOp::Ne => (Self::Ne, Some(Self::Ne)),
            BinaryOp::Lt => (Self::Lt, Some(Self::Gt)),
            BinaryOp::Le => (Self::Le, Some(Self::Ge)),
            BinaryOp::Gt => (Self::Gt, Some(Self::Lt)),
            BinaryOp::Ge => (Self::Ge, Some(Self::Le)),
            _ => (Self::Call(op.entry()), None),
        }
    }

    /// The action for a cell-wise step, the operand that it wants in the accumulator, and those that it reads.
    fn of(
        step: Term,
        held: Option<TermId>,
        is_constant: impl Fn(TermId) -> bool,
    ) -> (Self, TermId, [Option<TermId>; 2]) {
        match step {
            Term::Unary(UnaryOp::Neg, x) => (Self::Neg, x, [None; 2]),
            Term::Unary(UnaryOp::Abs, x) => (Self::Abs, x, [None; 2]),
            Term::Unary(UnaryOp::Sqrt, x) => (Self::Sqrt, x, [None; 2]),
            Term::Unary(UnaryOp::IsNan, x) => (Self::Ne, x, [Some(x), None]),
            Term::Unary(op, x) => (Self::Call(op.entry()), x, [None; 2]),
            Term::Binary(BinaryOp::Mul, a, b) if a == b => (Self::Square, a, [None; 2]),
            Term::Binary(op, a, b) => match Self::binary(op) {
                (_, Some(reversed)) if held == Some(b) || (held != Some(a) && is_constant(a)) => {
                    (reversed, b, [Some(a), None])
                }
                (action, _) => (action, a, [Some(b), None]),
            },
            Term::Select(test, yes, no) => (Self::Select(SPARE), test, [Some(yes), Some(no)]),
            _ => unreachable!("the step is cell-wise"),
        }
    }
}

impl<T: Element> Evaluator<T> {
    pub fn new(code: &CellLoop) -> Self {
        let steps = || (0..).zip(code.steps.iter().copied());
        // What each step reads from memory, and so when each value there is read last.
        let (mut actions, mut last_read, mut held) = (Vec::new(), vec![None; code.steps.len()], None);
        for (at, step) in steps() {
            actions.push(step.is_cellwise().then(|| {
                let (action, wanted, others) =
                    Action::<T>::of(step, held, |id| matches!(code.steps[id as usize], Term::Const(_)));
                let load = (held.replace(at) != Some(wanted)).then_some(wanted);
                others.into_iter().chain([load]).flatten().for_each(|read| last_read[read as usize] = Some(at));
                (action, load, others)
            }));
        }
        // An output may be an input's memory, so it is written only once every input has been read.
        let inputs = steps().filter(|(_, step)| matches!(step, Term::Input(_)));
        let inputs_read = inputs.filter_map(|(at, _)| last_read[at as usize]).max().unwrap_or(0);

        let mut this = Self {
            tape: Vec::new(),
            constants: Vec::new(),
            fetching_tape: Vec::new(),
            temporaries: 1,
            alone: None,
            interpret: interpret::<T>,
        };
        let (mut slots, mut free, mut first, mut late) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for ((at, step), action) in steps().zip(actions) {
            let outputs = (0..).zip(&code.outputs).filter(|(_, output)| output.0 == at);
            let outputs =
                outputs.map(|(index, output)| (output.1.map_or(Action::Store, Action::Fold), Slot::Output(index)));
            let Some((action, load, others)) = action else {
                let slot = this.given(step);
                first.extend(outputs.flat_map(|output| [(Action::Load, slot), output]));
                slots.push(slot);
                continue;
            };
            let [operand, second] = others.map(|read| read.map_or(SPARE, |read| slots[read as usize]));
            this.tape.extend(load.map(|read| (Action::Load, slots[read as usize])));
            this.tape.push((if let Action::Select(_) = action { Action::Select(second) } else { action }, operand));
            for read in others.into_iter().chain([load]).flatten().filter(|&read| last_read[read as usize] == Some(at))
            {
                let slot = slots[read as usize];
                if matches!(slot, Slot::Temporary(_))
                    && !free.contains(&slot)
                    && !late.iter().any(|&(_, kept)| kept == slot)
                {
                    free.push(slot);
                }
            }
            let (waiting, now): (Vec<_>, Vec<_>) =
                outputs.partition(|output| matches!(output.0, Action::Store) && at < inputs_read);
            let mut slot = now.iter().find(|output| matches!(output.0, Action::Store)).map(|output| output.1);
            this.tape.extend(now);
            if slot.is_none() && (last_read[at as usize].is_some() || !waiting.is_empty()) {
                slot = free.pop().or_else(|| {
                    this.temporaries += 1;
                    Some(Slot::Temporary(this.temporaries as u32 - 1))
                });
                this.tape.extend(slot.map(|slot| (Action::Store, slot)));
            }
            let slot = slot.unwrap_or(SPARE);
            late.extend(waiting.into_iter().flat_map(|output| [(Action::Load, slot), output]));
            slots.push(slot);
        }
        this.tape = [first, this.tape, late].concat();
        this.fetching_tape = this.tape.clone();
        for input in (0..code.inputs).rev() {
            this.fetching_tape
                .insert(input * this.tape.len() / code.inputs, (Action::Fetch, Slot::Input(input as u32)));
        }
        if let (false, &[(result, None)]) = (code.is_compound(), &code.outputs[..]) {
            this.alone = match code.steps[result as usize] {
                Term::Unary(op, x) => Some((op.entry(), [slots[x as usize]; 2])),
                Term::Binary(op, a, b) => Some((op.entry(), [slots[a as usize], slots[b as usize]])),
                _ => None,
            };
        }
        this
    }

    fn given(&mut self, step: Term) -> Slot {
        let Term::Const(Literal(x)) = step else {
            let Term::Input(index) = step else { unreachable!("a loop has no other steps") };
            return Slot::Input(index);
        };
        self.constants.push([T::from_f64(x); MAX_WIDTH]);
        Slot::Constant(self.constants.len() as u32 - 1)
    }

    /// The cells of scratch memory that [`Self::run`] needs.
    pub fn scratch_cells(&self) -> usize {
        if self.alone.is_some() { 0 } else { self.temporaries * BLOCK }
    }

    /// # Safety
    /// As for the loop's [`Entry`]; and `scratch` is valid for [`Self::scratch_cells`], apart from all else.
    #[inline]
    pub unsafe fn run(&self, call: &LoopCall<T>, scratch: *mut T) {
        // SAFETY: the caller's.
        unsafe {
            let Some((entry, [a, b])) = self.alone else { return (self.interpret)(self, call, scratch) };
            let start = Cursor { evaluator: self, call, scratch, row: 0, col: 0 };
            entry(&LoopCall { inputs: [start.stream(a), start.stream(b)].as_ptr(), ..*call });
        }
    }
}

/// # Safety
/// As for [`Evaluator::run`].
unsafe fn interpret<T: Element>(evaluator: &Evaluator<T>, call: &LoopCall<T>, scratch: *mut T) {
    specialise(Cursor { evaluator, call, scratch, row: 0, col: 0 });
}

/// A place in a call whose caller vouches for it.
struct Cursor<'a, T> {
    evaluator: &'a Evaluator<T>,
    call: &'a LoopCall<T>,
    scratch: *mut T,
    row: usize,
    col: usize,
}

impl<T: Element> Job<T> for Cursor<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<V: Lanes<Element = T>>(self) {
        self.blocks::<V::Looped>();
    }
}

impl<T: Element> Cursor<'_, T> {
    #[inline(always)]
    fn blocks<V: Lanes<Element = T>>(mut self) {
        let (LoopCall { rows, len, mut ahead, .. }, block) = (*self.call, vectors::<V>() * V::WIDTH);
        let mut masks = [V::first(0); VECTORS];
        for n in 0..vectors::<V>() {
            masks[n] = V::first(if n < len % block / V::WIDTH { V::WIDTH } else { 0 });
        }
        masks[len % block / V::WIDTH] = V::first(len % V::WIDTH);
        let is_streaming = ahead.bytes > 0 || rows > 1 || len > CACHED_CELLS;
        let tape = if is_streaming { &self.evaluator.fetching_tape } else { &self.evaluator.tape };
        let share = if ahead.bytes == 0 { 0 } else { ahead.bytes / (rows * len.div_ceil(block)).max(1) + 1 };
        for row in 0..rows {
            (self.row, self.col) = (row, 0);
            while self.col < len {
                if share > 0 {
                    ahead.take(share.next_multiple_of(64).min(2 * block * size_of::<T>())).fetch();
                }
                let cells = block.min(len - self.col);
                // SAFETY: a whole block, or the masks' lanes, lie inside the row.
                unsafe {
                    if cells == block {
                        self.block::<V>(tape, block, None)
                    } else {
                        self.block::<V>(tape, cells, Some(&masks))
                    }
                }
                self.col += cells;
            }
        }
    }

    /// # Safety
    /// The slot is one of the evaluator's.
    #[inline(always)]
    unsafe fn stream(&self, slot: Slot) -> Stream<T> {
        let cells = |at: *mut T| Stream { at: at.cast_const(), step: 1, row_step: 0 };
        // SAFETY: the slots were numbered from the loop that the call's arrays are for.
        unsafe {
            match slot {
                Slot::Input(index) => {
                    let input = *self.call.inputs.add(index as usize);
                    Stream {
                        at: input
                            .at
                            .wrapping_offset(self.row as isize * input.row_step + (self.col * input.step) as isize),
                        ..input
                    }
                }
                Slot::Constant(index) => {
                    Stream { at: self.evaluator.constants.as_ptr().add(index as usize).cast(), step: 0, row_step: 0 }
                }
                Slot::Temporary(index) => cells(self.scratch.add(index as usize * BLOCK)),
                Slot::Output(index) => {
                    cells((*self.call.outputs.add(index as usize)).wrapping_add(self.row * self.call.len + self.col))
                }
            }
        }
    }

    /// Plays the tape on `len` cells: a whole block, or those under the masks.
    #[inline(always)]
    unsafe fn block<V: Lanes<Element = T>>(
        &self,
        tape: &[(Action<T>, Slot)],
        len: usize,
        masks: Option<&[V::Mask; VECTORS]>,
    ) {
        let mut held = [V::splat(0.0); VECTORS];
        macro_rules! each {
            (|$n:ident| $body:expr) => {
                for $n in 0..vectors::<V>() {
                    $body
                }
            };
        }
        macro_rules! load {
            ($at:expr, $n:expr) => {
                match masks {
                    None => V::load($at.add($n * V::WIDTH)),
                    Some(masks) => V::load_masked($at.wrapping_add($n * V::WIDTH), masks[$n]),
                }
            };
        }
        // SAFETY: every stream holds the block's cells or one repeated value, and a total is one vector.
        unsafe {
            for &(action, slot) in tape {
                macro_rules! update {
                    (|$held:pat_param, $x:ident| $value:expr) => {{
                        let Stream { at, step, .. } = self.stream(slot);
                        if step == 0 {
                            let $x = V::load(at);
                            each!(|n| {
                                let $held = held[n];
                                held[n] = $value
                            })
                        } else {
                            each!(|n| {
                                let ($held, $x) = (held[n], load!(at, n));
                                held[n] = $value
                            })
                        }
                    }};
                }
                match action {
                    Action::Fetch => {
                        let Stream { at, step, row_step } = self.stream(slot);
                        if step == 1 && (self.call.rows == 1 || row_step != 0) {
                            let next = at.addr() + LOOKAHEAD_BYTES;
                            (0..(len * size_of::<T>()).div_ceil(64))
                                .for_each(|line| prefetch(next + line * 64, Cache::First));
                        }
                    }
                    Action::Load => update!(|_, x| x),
                    Action::Add => update!(|a, b| a + b),
                    Action::Sub => update!(|a, b| a - b),
                    Action::SubFrom => update!(|a, b| b - a),
                    Action::Mul => update!(|a, b| a * b),
                    Action::Div => update!(|a, b| a / b),
                    Action::DivInto => update!(|a, b| b / a),
                    Action::Min => update!(|a, b| a.min(b)),
                    Action::Max => update!(|a, b| a.max(b)),
                    Action::Eq => update!(|a, b| a.eq(b)),
                    Action::Ne => update!(|a, b| a.ne(b)),
                    Action::Lt => update!(|a, b| a.lt(b)),
                    Action::Le => update!(|a, b| a.le(b)),
                    Action::Gt => update!(|a, b| a.gt(b)),
                    Action::Ge => update!(|a, b| a.ge(b)),
                    Action::Neg => each!(|n| held[n] = -held[n]),
                    Action::Abs => each!(|n| held[n] = held[n].abs()),
                    Action::Sqrt => each!(|n| held[n] = held[n].sqrt()),
                    Action::Square => each!(|n| held[n] = held[n] * held[n]),
                    Action::Select(no) => {
                        let (Stream { at, step, .. }, no) = (self.stream(slot), self.stream(no));
                        each!(|n| {
                            let yes = if step == 0 { V::load(at) } else { load!(at, n) };
                            held[n] = held[n].select(yes, if no.step == 0 { V::load(no.at) } else { load!(no.at, n) })
                        })
                    }
                    Action::Store => {
                        let at = self.stream(slot).at;
                        each!(|n| match masks {
                            None => held[n].store(at.cast_mut().add(n * V::WIDTH)),
                            Some(_) if n * V::WIDTH >= len => {}
                            Some(_) => held[n].store_first(at.cast_mut().add(n * V::WIDTH), len - n * V::WIDTH),
                        })
                    }
                    Action::Fold(fold) => {
                        let Slot::Output(index) = slot else { continue };
                        let totals = *self.call.outputs.add(index as usize);
                        let mut total = V::load(totals);
                        crate::tile::for_fold!(fold, |fold| each!(|n| {
                            let next = fold.combine(total, held[n]);
                            total = if let Some(masks) = masks { V::blend(masks[n], next, total) } else { next }
                        }));
                        total.store(totals);
                    }
                    Action::Call(entry) => {
                        let spare = self.stream(SPARE);
                        each!(|n| held[n].store(self.scratch.add(n * V::WIDTH)));
                        let (inputs, outputs) = ([spare, self.stream(slot)], [self.scratch]);
                        entry(&LoopCall {
                            rows: 1,
                            len,
                            inputs: inputs.as_ptr(),
                            outputs: outputs.as_ptr(),
                            ahead: Ahead::default(),
                        });
                        each!(|n| held[n] = V::load(spare.at.add(n * V::WIDTH)))
                    }
                }
            }
        }
    }
}
