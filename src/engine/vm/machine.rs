//! Calls, returns, parfor loops and the traces of errors.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::mem::{replace, take};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fusedml_codegen::ir::Merge;
use fusedml_runtime::builtins::parfor;
use fusedml_runtime::{Context, Error, ErrorKind, Result, Value, bail, flow};

use super::Program;
use super::code::{Action, Code, Step};
use super::progress::Progress;
use super::registers::{Registers, Scratch};
use super::routine::{Choice, History, Routine};

/// Parfor loops nested deeper than this, as by recursion, run in order: each level takes native stack.
const MAX_FORKS: usize = 8;

/// One thread's share of a run.
pub struct Machine<'a> {
    pub program: &'a Program,
    pub cx: &'a Context,
    pub cancelled: &'a AtomicBool,
    pub scratch: Scratch,
    /// Iterations of loops since the tiers were last told.
    pub laps: u64,
    /// How many loops have passed their `Begin` and not their `End`.
    pub marked_loops: usize,
    /// The calls of DML functions, and the parfor loops, that are open.
    depth: usize,
    forks: usize,
    /// The loop that this worker runs, in its outermost frame.
    parfor: Option<u32>,
    callers: Vec<Frame<'a>>,
    spare: Vec<Registers>,
    /// None for a worker, which keeps to the general plans.
    replanning: Option<Replanning<'a>>,
}

pub struct Frame<'a> {
    pub code: &'a Code,
    /// The step after the one being taken.
    pub next: usize,
    pub registers: Registers,
}

struct Replanning<'a> {
    /// By the routine's address, with its latest special plan.
    histories: HashMap<usize, (History, Option<&'a Code>)>,
    /// The end of the list that keeps those plans alive for the run.
    kept: &'a Kept,
}

#[derive(Default)]
struct Kept(OnceCell<Box<(Arc<Code>, Kept)>>);

impl<'a> Machine<'a> {
    pub fn call(
        program: &Program,
        cx: &Context,
        cancelled: &AtomicBool,
        entry: &Routine,
        args: Vec<Value>,
    ) -> Result<Vec<Value>> {
        let kept = Kept::default();
        let replanning = program.replans.then(|| Replanning { histories: HashMap::new(), kept: &kept });
        let mut machine = Machine { replanning, ..Machine::new(program, cx, cancelled) };
        machine.scratch.args = args;
        let mut frame = machine.enter(entry)?;
        machine.run(&mut frame)?;
        Ok(frame.code.results.iter().map(|result| frame.registers.fetch(result)).collect())
    }

    fn new(program: &'a Program, cx: &'a Context, cancelled: &'a AtomicBool) -> Self {
        let (scratch, laps, marked_loops, depth, forks, parfor, callers, spare, replanning) = Default::default();
        Self { program, cx, cancelled, scratch, laps, marked_loops, depth, forks, parfor, callers, spare, replanning }
    }

    /// A frame for the routine, which takes the scratch arguments.
    fn enter(&mut self, routine: &'a Routine) -> Result<Frame<'a>> {
        let code = self.special(routine).unwrap_or_else(|| routine.general(self.program, self.cx));
        let mut registers = self.spare.pop().unwrap_or_default();
        registers.prepare(code);
        registers.store_all(&code.params, &mut self.scratch.args)?;
        Ok(Frame { code, next: 0, registers })
    }

    fn special(&mut self, routine: &'a Routine) -> Option<&'a Code> {
        let Replanning { histories, kept } = self.replanning.as_mut().filter(|_| routine.is_vague)?;
        let (history, latest) = histories.entry(std::ptr::from_ref(routine).addr()).or_default();
        match routine.choose(self.program, self.cx, &self.scratch.args, history) {
            Choice::General => return None,
            Choice::Same => {}
            Choice::New(code) => {
                let (code, rest) = &**kept.0.get_or_init(|| Box::new((code, Kept::default())));
                (*latest, *kept) = (Some(&**code), rest);
            }
        }
        *latest
    }

    /// Runs until the frame returns, or its share of a parfor ends.
    fn run(&mut self, frame: &mut Frame<'a>) -> Result<()> {
        self.control(frame).map_err(|error| {
            let callers = self
                .callers
                .iter()
                .rev()
                .filter(|caller| !caller.is_in_part())
                .map(|caller| caller.code.places[caller.next - 1]);
            let place = match frame.code.steps[frame.next - 1] {
                // A worker has traced it as far as this frame.
                Step::Fork { .. } if !error.trace().is_empty() => None,
                Step::Task { task }
                    if let Action::Fused(_, terms) = &frame.code.tasks[task as usize].action
                        && let Some(&(place, _)) = error.term().and_then(|term| terms.get(term as usize)) =>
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
                    if self.depth == flow::MAX_CALL_DEPTH {
                        bail!("calls are nested more than {} deep", flow::MAX_CALL_DEPTH);
                    }
                    self.depth += 1;
                    self.descend(frame, task, self.program.routine(callee))?;
                }
                Step::CallPart { task, part } => self.descend(frame, task, &frame.code.parts[part as usize])?,
                Step::Return => {
                    let Some(caller) = self.callers.pop() else { return Ok(()) };
                    let Frame { code, mut registers, .. } = replace(frame, caller);
                    registers.fetch_all(&code.results, &mut self.scratch.args);
                    registers.values.clear();
                    self.spare.push(registers);
                    self.depth -= usize::from(!frame.is_in_part());
                    if let Step::Call { task, .. } | Step::CallPart { task, .. } = frame.code.steps[frame.next - 1] {
                        frame.registers.store_all(&frame.code.tasks[task as usize].results, &mut self.scratch.args)?;
                    }
                }
                Step::Begin { counter } => {
                    self.marked_loops += 1;
                    let total = counter.map(|counter| frame.registers.counters[counter as usize].remaining());
                    self.progress().inspect(|progress| progress.begin(frame.code.places[frame.next - 1], total));
                }
                Step::End => {
                    self.progress().inspect(|progress| progress.end());
                    self.marked_loops -= 1;
                }
                Step::Fork { parfor } if self.forks < MAX_FORKS => self.fork(frame, parfor)?,
                Step::Join { parfor } if self.callers.is_empty() && self.parfor == Some(parfor) => return Ok(()),
                _ => {}
            }
        }
    }

    fn descend(&mut self, frame: &mut Frame<'a>, task: u32, callee: &'a Routine) -> Result<()> {
        frame.registers.fetch_all(&frame.code.tasks[task as usize].args, &mut self.scratch.args);
        let callee = self.enter(callee)?;
        self.callers.push(replace(frame, callee));
        Ok(())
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
        let (depth, forks, marked_loops) = (self.depth, self.forks + 1, self.marked_loops);
        let counter = take(&mut registers.counters[parfor.counter as usize]);
        let merged = parfor::run(cx, counter, carried, &|iterations, values| {
            let mut frame = Frame { code, next, registers: registers.clone() };
            frame.registers.counters[parfor.counter as usize] = iterations;
            store(&mut frame.registers, values)?;
            Machine { marked_loops, depth, forks, parfor: Some(id), ..Machine::new(program, cx, cancelled) }
                .run(&mut frame)?;
            Ok(parfor.carried.iter().map(|(target, _)| frame.registers.fetch(&target.taken())).collect())
        })?;
        store(registers, merged)?;
        frame.next = parfor.end as usize;
        Ok(())
    }

    /// Where the innermost marked loop reports, if it is the outermost too.
    #[inline]
    pub fn progress(&self) -> Option<&'a Progress> {
        self.program.progress.as_ref().filter(|_| self.marked_loops == 1)
    }

    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) {
            return Err(Error::of_kind(ErrorKind::Cancelled, "the run was cancelled"));
        }
        Ok(())
    }
}

impl Frame<'_> {
    /// Whether it waits for a part of its own function, which the script knows nothing of.
    fn is_in_part(&self) -> bool {
        matches!(self.code.steps[self.next - 1], Step::CallPart { .. })
    }
}
