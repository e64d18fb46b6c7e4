//! The VM's form of a function: flat steps over numbered registers.

use fusedml_codegen::ir::{FuncId, Merge};
use fusedml_codegen::schedule::{Dynamic, Ty};
use fusedml_codegen::source::PlaceId;
use fusedml_kernel::{BinaryOp, UnaryOp};
use fusedml_runtime::Value;
use fusedml_runtime::fused::Operator;
use fusedml_runtime::stats::Site;

use super::builtins::Adapter;

/// A position among a frame's numbers, values or counters; the step says which.
pub type Reg = u32;
/// A position in [`Code::steps`].
pub type Label = u32;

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
    Select { to: Reg, test: Reg, yes: Reg, no: Reg },
    Rows { to: Reg, matrix: Reg },
    Cols { to: Reg, matrix: Reg },
    GetCell { to: Reg, matrix: Reg, row: Reg, col: Reg },
    SetCell { matrix: Reg, row: Reg, col: Reg, x: Reg },
    Drop { value: Reg },
    Task { task: u32 },
    Call { task: u32, callee: FuncId },
    Return,
    Jump { target: Label },
    JumpUnless { test: Reg, target: Label },
    /// Goes back to the head of a `while` loop.
    Repeat { target: Label },
    /// Sets up a counter. A step of `Reg::MAX` is one that was left out.
    Count { counter: Reg, from: Reg, to: Reg, step: Reg },
    /// Goes back to a loop's body with the counter's next value, if it has one.
    Next { counter: Reg, to: Reg, target: Label },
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
}

pub enum Action {
    /// Stores each argument in its result; also stands for the arguments and results of a call.
    Transfer,
    Concat,
    Dynamic(Dynamic),
    Builtin(Adapter),
    /// With the place of each term.
    Fused(Operator, Vec<PlaceId>),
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
