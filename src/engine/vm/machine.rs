//! The loop that takes steps.

use std::mem::{replace, take};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fusedml_codegen::ir::{FuncId, Merge};
use fusedml_kernel::BinaryOp;
use fusedml_kernel::scalar::checked_int;
use fusedml_runtime::builtins::{index, parfor};
use fusedml_runtime::flow::{self, Counter};
use fusedml_runtime::{Context, Error, ErrorKind, Result, Value, bail};

use super::Program;
use super::code::{Action, Code, Reg, Step};
use super::registers::{Registers, Scratch};

/// Parfor loops nested deeper than this, as by recursion, run in order: each level takes native stack.
const MAX_FORKS: usize = 8;

/// One thread's share of a run.
pub struct Machine<'a> {
    program: &'a Program,
    cx: &'a Context,
    cancelled: &'a AtomicBool,
    /// The calls and the parfor loops that were open when this worker started.
    depth: usize,
    forks: usize,
    /// The loop that this worker runs, in its outermost frame.
    parfor: Option<u32>,
    callers: Vec<Frame<'a>>,
    spare: Vec<Registers>,
    scratch: Scratch,
}

struct Frame<'a> {
    code: &'a Code,
    /// The step after the one being taken.
    next: usize,
    registers: Registers,
}

impl<'a> Machine<'a> {
    pub fn new(program: &'a Program, cx: &'a Context, cancelled: &'a AtomicBool) -> Self {
        let (callers, spare, scratch) = Default::default();
        Self { program, cx, cancelled, depth: 0, forks: 0, parfor: None, callers, spare, scratch }
    }

    pub fn call(mut self, function: FuncId, args: Vec<Value>) -> Result<Vec<Value>> {
        self.scratch.args = args;
        let mut frame = self.enter(function)?;
        self.run(&mut frame)?;
        Ok(frame.code.results.iter().map(|result| frame.registers.fetch(result)).collect())
    }

    /// A frame for the function, which takes the scratch arguments.
    fn enter(&mut self, function: FuncId) -> Result<Frame<'a>> {
        let code = self.program.code(function);
        let mut registers = self.spare.pop().unwrap_or_default();
        registers.prepare(code);
        registers.store_all(&code.params, &mut self.scratch.args)?;
        Ok(Frame { code, next: 0, registers })
    }

    /// Runs until the frame returns, or its share of a parfor ends.
    fn run(&mut self, frame: &mut Frame<'a>) -> Result<()> {
        self.control(frame).map_err(|error| {
            let callers = self.callers.iter().rev().map(|caller| caller.code.places[caller.next - 1]);
            let place = match frame.code.steps[frame.next - 1] {
                // A worker has traced it as far as this frame.
                Step::Fork { .. } if !error.trace().is_empty() => None,
                Step::Task { task }
                    if let Action::Fused(_, places) = &frame.code.tasks[task as usize].action
                        && let Some(&place) = error.term().and_then(|term| places.get(term as usize)) =>
                {
                    Some(place)
                }
                _ => Some(frame.code.places[frame.next - 1]),
            };
            place.into_iter().chain(callers).fold(error, |error, place| self.program.trace(error, place))
        })
    }

    /// Takes the steps that change frames.
    fn control(&mut self, frame: &mut Frame<'a>) -> Result<()> {
        loop {
            match self.straight(frame)? {
                Step::Call { task, callee } => {
                    self.check_cancelled()?;
                    if self.depth + self.callers.len() >= flow::MAX_CALL_DEPTH {
                        bail!("calls are nested more than {} deep", flow::MAX_CALL_DEPTH);
                    }
                    frame.registers.fetch_all(&frame.code.tasks[task as usize].args, &mut self.scratch.args);
                    let callee = self.enter(callee)?;
                    self.callers.push(replace(frame, callee));
                }
                Step::Return => {
                    let Some(caller) = self.callers.pop() else { return Ok(()) };
                    let Frame { code, mut registers, .. } = replace(frame, caller);
                    registers.fetch_all(&code.results, &mut self.scratch.args);
                    registers.values.clear();
                    self.spare.push(registers);
                    if let Step::Call { task, .. } = frame.code.steps[frame.next - 1] {
                        frame.registers.store_all(&frame.code.tasks[task as usize].results, &mut self.scratch.args)?;
                    }
                }
                Step::Fork { parfor } if self.forks < MAX_FORKS => self.fork(frame, parfor)?,
                Step::Join { parfor } if self.callers.is_empty() && self.parfor == Some(parfor) => return Ok(()),
                _ => {}
            }
        }
    }

    fn fork(&self, frame: &mut Frame<'a>, id: u32) -> Result<()> {
        let Frame { code, next, ref mut registers } = *frame;
        let parfor = &code.parfors[id as usize];
        let carried = parfor.carried.iter().map(|&(target, merge)| {
            let merge = match merge {
                Merge::Disjoint => parfor::Merge::Disjoint,
                Merge::Sum => parfor::Merge::Sum,
                Merge::Last => parfor::Merge::Last,
            };
            (registers.fetch(&target.taken()), merge)
        });
        let carried = carried.collect();
        let store = |registers: &mut Registers, values: Vec<Value>| {
            parfor.carried.iter().zip(values).try_for_each(|(&(target, _), value)| registers.store(target, value))
        };
        let (program, cx, cancelled) = (self.program, self.cx, self.cancelled);
        let (depth, forks) = (self.depth + self.callers.len(), self.forks + 1);
        let counter = take(&mut registers.counters[parfor.counter as usize]);
        let merged = parfor::run(cx, counter, carried, &|iterations, values| {
            let mut frame = Frame { code, next, registers: registers.clone() };
            frame.registers.counters[parfor.counter as usize] = iterations;
            store(&mut frame.registers, values)?;
            Machine { depth, forks, parfor: Some(id), ..Machine::new(program, cx, cancelled) }.run(&mut frame)?;
            Ok(parfor.carried.iter().map(|(target, _)| frame.registers.fetch(&target.taken())).collect())
        })?;
        store(registers, merged)?;
        frame.next = parfor.end as usize;
        Ok(())
    }

    #[inline]
    fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) {
            return Err(Error::of_kind(ErrorKind::Cancelled, "the run was cancelled"));
        }
        Ok(())
    }

    /// Takes steps within the frame, and returns the first one that it cannot take.
    fn straight(&mut self, frame: &mut Frame<'a>) -> Result<Step> {
        let mut next = frame.next;
        let outcome = self.steps(frame.code, &mut next, &mut frame.registers);
        frame.next = next;
        outcome
    }

    #[inline(always)]
    fn steps(&mut self, code: &Code, next: &mut usize, registers: &mut Registers) -> Result<Step> {
        let (steps, mut numbers) = (&code.steps[..], &mut registers.numbers[..]);
        macro_rules! int {
            ($reg:expr) => {
                numbers[$reg as usize] as i64
            };
        }
        macro_rules! double {
            ($reg:expr) => {
                f64::from_bits(numbers[$reg as usize])
            };
        }
        macro_rules! set {
            (int $reg:expr, $x:expr) => {
                numbers[$reg as usize] = $x as u64
            };
            ($reg:expr, $x:expr) => {
                numbers[$reg as usize] = f64::to_bits($x)
            };
        }
        loop {
            let step = &steps[*next];
            *next += 1;
            match *step {
                Step::Copy { to, x } => set!(int to, int!(x)),
                Step::Widen { to, x } => set!(to, int!(x) as f64),
                Step::Truncate { to, x } => set!(int to, double!(x) as i64),
                Step::Narrow { to, x } => set!(int to, checked_int(double!(x))?),
                Step::Unary { op, to, x } => set!(to, op.apply(double!(x))),
                Step::Binary { op, to, a, b } => set!(to, op.apply(double!(a), double!(b))),
                Step::OnInts { op, to, a, b } => set!(to, op.apply(int!(a) as f64, int!(b) as f64)),
                Step::Add { to, a, b } => set!(to, BinaryOp::Add.apply(double!(a), double!(b))),
                Step::Sub { to, a, b } => set!(to, BinaryOp::Sub.apply(double!(a), double!(b))),
                Step::Mul { to, a, b } => set!(to, BinaryOp::Mul.apply(double!(a), double!(b))),
                Step::AddInts { to, a, b } => set!(int to, BinaryOp::Add.on_ints(int!(a), int!(b))?),
                Step::SubInts { to, a, b } => set!(int to, BinaryOp::Sub.on_ints(int!(a), int!(b))?),
                Step::Select { to, test, yes, no } => set!(int to, int!(if double!(test) != 0.0 { yes } else { no })),
                Step::Rows { to, matrix } => set!(int to, registers.values[matrix as usize].matrix()?.rows()),
                Step::Cols { to, matrix } => set!(int to, registers.values[matrix as usize].matrix()?.cols()),
                Step::GetCell { to, matrix, row, col } => {
                    set!(to, index::get_cell(registers.values[matrix as usize].matrix()?, int!(row), int!(col))?);
                }
                Step::SetCell { matrix, row, col, x } => match &mut registers.values[matrix as usize] {
                    Value::Matrix(matrix) => index::set_cell(matrix, int!(row), int!(col), double!(x))?,
                    other => _ = other.matrix()?,
                },
                Step::Drop { value } => registers.values[value as usize] = Value::Null,
                Step::Task { task } => {
                    self.check_cancelled()?;
                    registers.perform(self.cx, &code.tasks[task as usize], &mut self.scratch)?;
                    numbers = &mut registers.numbers;
                }
                Step::Jump { target } => *next = target as usize,
                Step::JumpUnless { test, target } if double!(test) == 0.0 => *next = target as usize,
                Step::JumpUnless { .. } => {}
                Step::Repeat { target } => {
                    self.check_cancelled()?;
                    *next = target as usize;
                }
                Step::Count { counter, from, to, step } => {
                    let step = (step != Reg::MAX).then(|| int!(step));
                    registers.counters[counter as usize] = Counter::new(int!(from), int!(to), step)?;
                }
                Step::Next { counter, to, target } => {
                    if let Some(value) = registers.counters[counter as usize].next() {
                        self.check_cancelled()?;
                        set!(int to, value);
                        *next = target as usize;
                    }
                }
                Step::Call { .. } | Step::Return | Step::Fork { .. } | Step::Join { .. } => return Ok(*step),
            }
        }
    }
}
