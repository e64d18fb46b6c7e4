//! The VM's form of a function: flat steps over numbered registers.

use fusedml_codegen::ir::{FuncId, Merge};
use fusedml_codegen::schedule::{Dynamic, Ty};
use fusedml_codegen::source::PlaceId;
use fusedml_kernel::{BinaryOp, Known, Predicted, Term, TermId, UnaryOp, predict_loops};
use fusedml_runtime::Value;
use fusedml_runtime::fused::Operator;
use fusedml_runtime::stats::Site;

use super::builtins::Adapter;
use super::routine::Routine;
use crate::engine::jit::{Forecast, Kernel, WARM, Watch};

/// A position among a frame's numbers, values or counters; the step says which.
pub type Reg = u32;
/// A position in [`Code::steps`].
pub type Label = u32;

/// Reading a cell from memory takes as long as this many additions.
const READ_WORK: u64 = 13;

#[derive(Default)]
pub struct Code {
    pub steps: Vec<Step>,
    /// One for each step.
    pub places: Vec<PlaceId>,
    /// The first contents of the number registers, constants included.
    pub numbers: Vec<u64>,
    pub values: u32,
    pub counters: u32,
    pub params: Vec<Target>,
    pub results: Vec<Source>,
    pub tasks: Vec<Task>,
    pub parfors: Vec<Parfor>,
    pub scalar_loops: Vec<ScalarLoop>,
    /// What was cut out of the function, to be planned when its sizes are known.
    pub parts: Vec<Routine>,
}

/// Numbers are unboxed: an integer as an `i64`, and a boolean as the double 0 or 1.
#[derive(Clone, Copy, Debug)]
#[rustfmt::skip]
pub enum Step {
    Copy { to: Reg, x: Reg },
    Widen { to: Reg, x: Reg },
    Truncate { to: Reg, x: Reg },
    /// A double to an integer, failing if it is too large.
    Narrow { to: Reg, x: Reg },
    Unary { op: UnaryOp, to: Reg, x: Reg },
    Binary { op: BinaryOp, to: Reg, a: Reg, b: Reg },
    /// From two integers to a double or a boolean.
    OnInts { op: BinaryOp, to: Reg, a: Reg, b: Reg },
    /// The commonest operators have steps of their own, which spares a second dispatch.
    Add { to: Reg, a: Reg, b: Reg },
    Sub { to: Reg, a: Reg, b: Reg },
    Mul { to: Reg, a: Reg, b: Reg },
    AddInts { to: Reg, a: Reg, b: Reg },
    SubInts { to: Reg, a: Reg, b: Reg },
    MulInts { to: Reg, a: Reg, b: Reg },
    Select { to: Reg, test: Reg, yes: Reg, no: Reg },
    Rows { to: Reg, matrix: Reg },
    Cols { to: Reg, matrix: Reg },
    GetCell { to: Reg, matrix: Reg, row: Reg, col: Reg },
    SetCell { matrix: Reg, row: Reg, col: Reg, x: Reg },
    Drop { value: Reg },
    Task { task: u32 },
    Call { task: u32, callee: FuncId },
    CallPart { task: u32, part: u32 },
    Return,
    Jump { target: Label },
    JumpUnless { test: Reg, target: Label },
    /// Goes back to the head of a `while` loop.
    Repeat { target: Label },
    /// Sets up a counter. A step of `Reg::MAX` is one that was left out.
    Count { counter: Reg, from: Reg, to: Reg, step: Reg },
    /// Goes back to a loop's body with the counter's next value, if it has one.
    Next { counter: Reg, to: Reg, target: Label },
    /// Comes before each iteration of a scalar loop, and hands the rest of it to compiled code if there is some.
    Compiled { scalar_loop: u32 },
    /// Where progress is shown, these mark a function's outermost loops: the start, each iteration and the end.
    Begin { counter: Option<Reg> },
    Advance,
    End,
    /// Hands the loop that follows to workers, or else lets it run in order.
    Fork { parfor: u32 },
    /// Where a worker ends.
    Join { parfor: u32 },
}

/// An instruction on boxed values.
pub struct Task {
    pub action: Action,
    pub args: Vec<Source>,
    pub results: Vec<Target>,
    /// For those that statistics report.
    pub site: Option<Site>,
    /// How often a call of the function is sure, or likely, to run it.
    pub repeats: u64,
}

pub enum Action {
    /// Stores each argument in its result; also stands for the arguments and results of a call.
    Transfer,
    Concat,
    Dynamic(Dynamic),
    Builtin(Adapter),
    /// With each term's place, and its shape as far as the planner knew it.
    Fused(Box<Operator>, Vec<(PlaceId, Known)>),
}

#[derive(Clone, Debug)]
pub enum Source {
    Bool(Reg),
    Int(Reg),
    Double(Reg),
    Clone(Reg),
    Move(Reg),
    Const(Value),
}

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub ty: Ty,
    pub reg: Reg,
}

pub struct Parfor {
    pub counter: Reg,
    /// The step after the loop's `Join`.
    pub end: Label,
    pub carried: Vec<(Target, Merge)>,
}

pub struct ScalarLoop {
    pub kernel: Kernel,
    pub watch: Watch,
    /// Where the kernel's operands lie, in its order; with each matrix, whether it is written.
    pub numbers: Vec<Reg>,
    pub matrices: Vec<(Reg, bool)>,
    pub counter: Option<Reg>,
    /// Whether it has a `Begin`.
    pub is_marked: bool,
    /// The first step of each instruction, in the kernel's order.
    pub instructions: Vec<Label>,
    pub end: Label,
}

impl Code {
    /// The kernels that it is likely to need; with `any_size`, also if its matrices are not of the planned shapes.
    pub fn kernels(&self, any_size: bool) -> Vec<Kernel> {
        let mut kernels: Vec<_> = self.scalar_loops.iter().map(|scalar_loop| scalar_loop.kernel.clone()).collect();
        for task in &self.tasks {
            let Action::Fused(operator, terms) = &task.action else { continue };
            for exact in [true, false].into_iter().take(1 + usize::from(any_size)) {
                let known = |term| {
                    let Known { rows, cols } = terms[term as usize].1;
                    let [rows, cols] = [rows, cols].map(|size| size.filter(|&size| exact || size == 1));
                    Known { rows, cols }
                };
                kernels
                    .extend(predict_loops(operator.plan(), known).iter().map(|found| Kernel::cell_loop(&found.code)));
            }
        }
        kernels
    }

    pub fn forecast(&self) -> Forecast {
        let mut forecast = Forecast::default();
        for task in &self.tasks {
            let Action::Fused(operator, terms) = &task.action else { continue };
            let (plan, known) = (operator.plan(), |term: TermId| terms[term as usize].1);
            let cells = |term| {
                let sizes = [known(term).rows, known(term).cols];
                sizes.iter().fold(task.repeats, |cells, size| cells.saturating_mul(size.unwrap_or(0) as u64))
            };
            if (0..terms.len() as TermId).map(cells).fold(0, u64::saturating_add) < WARM {
                continue;
            }
            let sliced =
                |term: &Term| if let Term::Rows { x, .. } | Term::Cols { x, .. } = *term { Some(x) } else { None };
            let sliced: Vec<_> = plan.terms.iter().filter_map(sliced).collect();
            for (id, term) in (0..).zip(&plan.terms) {
                if matches!(term, Term::Input(_) | Term::Rows { .. } | Term::Cols { .. }) && !sliced.contains(&id) {
                    forecast.work = forecast.work.saturating_add(cells(id).saturating_mul(READ_WORK));
                }
            }
            for Predicted { code, origins, uses } in predict_loops(plan, known) {
                let work =
                    origins.into_iter().map(cells).max().unwrap_or(0).saturating_mul((code.cost() * uses) as u64);
                forecast.work = forecast.work.saturating_add(work);
                forecast.kernels.push((Kernel::cell_loop(&code), work));
            }
        }
        forecast
    }
}

impl Target {
    /// Reads what was stored here, leaving nothing.
    pub fn taken(self) -> Source {
        match self.ty {
            Ty::Bool => Source::Bool(self.reg),
            Ty::Int => Source::Int(self.reg),
            Ty::Double => Source::Double(self.reg),
            _ => Source::Move(self.reg),
        }
    }
}
