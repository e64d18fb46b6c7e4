//! Flattens a function of the schedule into steps.

use std::collections::HashMap;

use fusedml_codegen::emit::scalar_loop::{self, is_scalar_loop};
use fusedml_codegen::ir::Fused;
use fusedml_codegen::schedule::{Arg, Block, Function, Instruction, Op, Ty, Var};
use fusedml_codegen::source::PlaceId;
use fusedml_kernel::{BinaryOp, Known, Scalar, Term};
use fusedml_runtime::flow::Counter;
use fusedml_runtime::fused::Operator;
use fusedml_runtime::stats::Site;
use fusedml_runtime::{Frame, List, Matrix, Place, Value};

use super::code::{Action, Code, Label, Parfor, Reg, ScalarLoop, Source, Step, Target, Task};
use super::{Program, builtins, constants, locate};
use crate::engine::jit::{Kernel, Watch};

/// Assumed of a loop whose count is not known.
const LIKELY_TRIPS: u64 = 8;

pub fn assemble(program: &Program, function: &Function) -> Code {
    let mut assembler = Assembler {
        program,
        function,
        in_scalar_loop: None,
        loop_depth: 0,
        repeats: 1,
        code: Code::default(),
        regs: HashMap::new(),
        constants: HashMap::new(),
        place: function.place,
    };
    assembler.code.params = function.params.iter().map(|&param| assembler.target(param)).collect();
    assembler.block(&function.body);
    assembler.push(Step::Return);
    assembler.code.results = function.results.iter().map(|&result| assembler.target(result).taken()).collect();
    assembler.code
}

struct Assembler<'a> {
    program: &'a Program,
    function: &'a Function,
    /// Within a loop that may be compiled, the first step of each of its instructions so far.
    in_scalar_loop: Option<Vec<Label>>,
    loop_depth: usize,
    /// As [`Task::repeats`].
    repeats: u64,
    code: Code,
    regs: HashMap<Var, Reg>,
    /// By their bits.
    constants: HashMap<u64, Reg>,
    place: PlaceId,
}

impl Assembler<'_> {
    fn block(&mut self, block: &Block) {
        let outer = self.place;
        for instruction in block {
            self.place = instruction.place;
            let here = self.here();
            self.in_scalar_loop.iter_mut().for_each(|instructions| instructions.push(here));
            self.instruction(instruction);
        }
        self.place = outer;
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let (args, results) = (&instruction.args[..], &instruction.results[..]);
        let target = results.first().map(|&result| self.target(result));
        let Target { ty, reg: to } = target.unwrap_or(Target { ty: Ty::Value, reg: 0 });
        let step = match &instruction.op {
            Op::Assign | Op::Convert if ty.is_number() && (self.ty(&args[0]).is_number() || args[0] == Arg::Null) => {
                self.convert(&args[0], ty, to)
            }
            Op::Assign | Op::Convert => self.task(instruction, Action::Transfer, [ty]),
            Op::Drop => Step::Drop { value: self.value(&args[0]) },
            &Op::Unary(op) => {
                let x = self.double(&args[0]);
                self.narrowed(Step::Unary { op, to, x }, ty, to)
            }
            &Op::Binary(op) => self.binary(op, &args[0], &args[1], ty, to),
            Op::Select => {
                let [test, yes, no] = self.numbers(args);
                Step::Select { to, test, yes, no }
            }
            Op::Rows => Step::Rows { to, matrix: self.value(&args[0]) },
            Op::Cols => Step::Cols { to, matrix: self.value(&args[0]) },
            Op::GetCell => {
                let [row, col] = self.numbers(&args[1..]);
                Step::GetCell { to, matrix: self.value(&args[0]), row, col }
            }
            Op::SetCell => {
                let [row, col, x] = self.numbers(args);
                Step::SetCell { matrix: to, row, col, x }
            }
            Op::Concat => self.task(instruction, Action::Concat, []),
            &Op::Dynamic(op) => self.task(instruction, Action::Dynamic(op), []),
            Op::Builtin(builtin) => self.task(instruction, Action::Builtin(builtins::adapter(builtin)), []),
            Op::Fused(fused) => self.fused(instruction, fused),
            &Op::Call(callee) => {
                self.task(instruction, Action::Transfer, []);
                let task = self.code.tasks.len() as u32 - 1;
                let part = callee.as_u32().checked_sub(self.program.routines.len() as u32);
                part.map_or(Step::Call { task, callee }, |part| Step::CallPart { task, part })
            }
            Op::If { then, otherwise } => return self.branch(&args[0], then, otherwise),
            Op::While { condition, body } => return self.repeat(instruction, condition, body),
            Op::For { .. } => return self.count(instruction),
        };
        self.push(step);
    }

    fn convert(&mut self, x: &Arg, ty: Ty, to: Reg) -> Step {
        match (self.ty(x), ty) {
            (Ty::Bool | Ty::Double, Ty::Int) => Step::Truncate { to, x: self.number(x) },
            (Ty::Int, Ty::Double) => Step::Widen { to, x: self.number(x) },
            (Ty::Int | Ty::Double, Ty::Bool) => {
                Step::Binary { op: BinaryOp::Ne, to, a: self.double(x), b: self.constant(0) }
            }
            _ => Step::Copy { to, x: self.number(x) },
        }
    }

    fn binary(&mut self, op: BinaryOp, a: &Arg, b: &Arg, ty: Ty, to: Reg) -> Step {
        if ty == Ty::Int && self.ty(a).max(self.ty(b)) <= Ty::Int || (self.ty(a), self.ty(b)) == (Ty::Int, Ty::Int) {
            let (a, b) = (self.as_type(a, Ty::Int), self.as_type(b, Ty::Int));
            return match op {
                BinaryOp::Add => Step::AddInts { to, a, b },
                BinaryOp::Sub => Step::SubInts { to, a, b },
                BinaryOp::Mul => Step::MulInts { to, a, b },
                _ => self.narrowed(Step::OnInts { op, to, a, b }, ty, to),
            };
        }
        let (a, b) = (self.double(a), self.double(b));
        let step = match op {
            BinaryOp::Add => Step::Add { to, a, b },
            BinaryOp::Sub => Step::Sub { to, a, b },
            BinaryOp::Mul => Step::Mul { to, a, b },
            _ => Step::Binary { op, to, a, b },
        };
        self.narrowed(step, ty, to)
    }

    /// Completes a step that leaves a double in a register of this type.
    fn narrowed(&mut self, step: Step, ty: Ty, to: Reg) -> Step {
        if ty != Ty::Int {
            return step;
        }
        self.push(step);
        Step::Narrow { to, x: to }
    }

    /// `defaults` are the types of the first arguments, where a `Null` stands for a default.
    fn task<const N: usize>(&mut self, instruction: &Instruction, action: Action, defaults: [Ty; N]) -> Step {
        let args = instruction.args.iter().enumerate().map(|(at, arg)| match *arg {
            Arg::Read(var) if !self.ty(arg).is_number() => Source::Clone(self.target(var).reg),
            Arg::Read(var) | Arg::Move(var) => self.target(var).taken(),
            Arg::Const(ref scalar) => Source::Const(scalar.clone().into()),
            Arg::Null => Source::Const(defaults.get(at).map_or(Value::Null, |&ty| default(ty))),
        });
        let args = args.collect();
        let results = instruction.results.iter().map(|&result| self.target(result)).collect();
        let site = matches!(instruction.op, Op::Fused(_) | Op::Builtin(_) | Op::Dynamic(_)).then(|| Site {
            place: self.locate(),
            operator: instruction.op.label().into(),
            template: if let Op::Fused(fused) = &instruction.op { fused.template } else { None },
        });
        self.code.tasks.push(Task { action, args, results, site, repeats: self.repeats });
        Step::Task { task: self.code.tasks.len() as u32 - 1 }
    }

    fn fused(&mut self, instruction: &Instruction, fused: &Fused) -> Step {
        let (plan, lifted) = constants::lift(self.program, fused, instruction.args.len());
        let terms = (0..).zip(&fused.origins).map(|(term, &(_, place))| match fused.plan.term(term) {
            Term::Const(_) => (place, Known { rows: Some(1), cols: Some(1) }),
            _ => (place, self.function.known(fused, term)),
        });
        let action = Action::Fused(Operator::new(plan).at(self.locate().to_string()).into(), terms.collect());
        let lifted: Vec<_> = lifted.into_iter().map(|x| Source::Double(self.constant(x.to_bits()))).collect();
        let step = self.task(instruction, action, []);
        self.code.tasks.last_mut().expect("it was just added").args.extend(lifted);
        step
    }

    fn locate(&self) -> Place {
        let sources = &self.program.ir.sources;
        locate(sources, sources.places[self.place].span)
    }

    fn branch(&mut self, test: &Arg, then: &Block, otherwise: &Block) {
        let test = self.number(test);
        let to_otherwise = self.push(Step::JumpUnless { test, target: 0 });
        self.repeated(then, 0);
        let to_end = (!otherwise.is_empty()).then(|| self.push(Step::Jump { target: 0 }));
        self.land(to_otherwise);
        self.repeated(otherwise, 0);
        to_end.into_iter().for_each(|jump| self.land(jump));
    }

    fn repeat(&mut self, instruction: &Instruction, condition: &Block, body: &Block) {
        self.mark(Step::Begin { counter: None });
        let (head, compiled) = (self.here(), self.open_scalar_loop(instruction));
        compiled.map(|step| self.push(step));
        self.block(condition);
        let test = self.number(&instruction.args[0]);
        let to_end = self.push(Step::JumpUnless { test, target: 0 });
        self.loop_body(body, LIKELY_TRIPS);
        self.push(Step::Repeat { target: head });
        self.land(to_end);
        compiled.inspect(|_| self.close_scalar_loop(instruction, None));
        self.mark(Step::End);
    }

    fn repeated(&mut self, block: &Block, times: u64) {
        let outer = self.repeats;
        self.repeats = outer.saturating_mul(times);
        self.block(block);
        self.repeats = outer;
    }

    fn loop_body(&mut self, body: &Block, trips: u64) {
        self.loop_depth += 1;
        self.repeated(body, trips);
        self.loop_depth -= 1;
        self.mark(Step::Advance);
    }

    fn is_marked(&self) -> bool {
        self.loop_depth == 0 && self.program.progress.is_some()
    }

    fn mark(&mut self, step: Step) {
        if self.is_marked() {
            self.push(step);
        }
    }

    /// For an outermost loop that may be compiled, the step that comes before each iteration.
    fn open_scalar_loop(&mut self, instruction: &Instruction) -> Option<Step> {
        let opens = self.program.tiers.is_active() && self.in_scalar_loop.is_none();
        (opens && is_scalar_loop(self.function, instruction)).then(|| {
            self.in_scalar_loop = Some(vec![self.here()]);
            Step::Compiled { scalar_loop: self.code.scalar_loops.len() as u32 }
        })
    }

    fn close_scalar_loop(&mut self, instruction: &Instruction, counter: Option<Reg>) {
        let compiled_in = |place, x| constants::is_compiled_in(self.program, place, x);
        let emitted = scalar_loop::scalar_loop(self.function, instruction, &compiled_in);
        let scalar_loop = ScalarLoop {
            kernel: Kernel::scalar_loop(emitted.source, emitted.matrices.len()),
            watch: Watch::default(),
            numbers: emitted.numbers.iter().map(|number| self.number(number)).collect(),
            matrices: emitted.matrices.iter().map(|&(var, written)| (self.target(var).reg, written)).collect(),
            counter,
            is_marked: self.is_marked(),
            instructions: self.in_scalar_loop.take().unwrap_or_default(),
            end: self.here(),
        };
        self.code.scalar_loops.push(scalar_loop);
    }

    fn count(&mut self, instruction: &Instruction) {
        let Op::For { counter: var, body, parallel } = &instruction.op else { unreachable!("called on loops alone") };
        let [from, to, step] = self.numbers(&instruction.args);
        let step = if instruction.args[2] == Arg::Null { Reg::MAX } else { step };
        let (counter, parfor) = (self.code.counters, self.code.parfors.len() as u32);
        self.code.counters += 1;
        self.push(Step::Count { counter, from, to, step });
        self.mark(Step::Begin { counter: Some(counter) });
        if let Some(carried) = parallel {
            let carried = carried.iter().map(|&(var, merge)| (self.target(var), merge)).collect();
            self.code.parfors.push(Parfor { counter, end: 0, carried });
            self.push(Step::Fork { parfor });
        }
        let to_next = self.push(Step::Jump { target: 0 });
        let compiled = self.open_scalar_loop(instruction);
        self.loop_body(body, trips(&instruction.args).unwrap_or(LIKELY_TRIPS));
        self.land(to_next);
        compiled.map(|step| self.push(step));
        let to = self.target(*var).reg;
        self.push(Step::Next { counter, to, target: to_next + 1 });
        compiled.inspect(|_| self.close_scalar_loop(instruction, Some(counter)));
        if parallel.is_some() {
            self.code.parfors[parfor as usize].end = self.push(Step::Join { parfor }) + 1;
        }
        self.mark(Step::End);
    }

    fn here(&self) -> Label {
        self.code.steps.len() as Label
    }

    fn push(&mut self, step: Step) -> Label {
        self.code.steps.push(step);
        self.code.places.push(self.place);
        self.here() - 1
    }

    /// Points a jump at the next step.
    fn land(&mut self, jump: Label) {
        let here = self.here();
        if let Step::Jump { target } | Step::JumpUnless { target, .. } = &mut self.code.steps[jump as usize] {
            *target = here;
        }
    }

    fn ty(&self, arg: &Arg) -> Ty {
        self.function.ty(arg)
    }

    fn target(&mut self, var: Var) -> Target {
        let ty = self.function.vars[var].ty;
        let code = &mut self.code;
        let fresh = || if ty.is_number() { code.new_number(0) } else { code.new_value() };
        Target { ty, reg: *self.regs.entry(var).or_insert_with(fresh) }
    }

    /// A register that is never written holds no value, which is what a `Null` in place of a matrix must report.
    fn value(&mut self, arg: &Arg) -> Reg {
        match arg.var() {
            Some(var) => self.target(var).reg,
            None => self.code.new_value(),
        }
    }

    fn constant(&mut self, bits: u64) -> Reg {
        *self.constants.entry(bits).or_insert_with(|| self.code.new_number(bits))
    }

    fn number(&mut self, arg: &Arg) -> Reg {
        match *arg {
            Arg::Read(var) | Arg::Move(var) => self.target(var).reg,
            Arg::Const(Scalar::Int(x)) => self.constant(x as u64),
            Arg::Const(Scalar::Double(x)) => self.constant(x.to_bits()),
            Arg::Const(Scalar::Bool(x)) => self.constant(f64::from(x).to_bits()),
            Arg::Const(Scalar::Str(_)) | Arg::Null => self.constant(0),
        }
    }

    fn numbers<const N: usize>(&mut self, args: &[Arg]) -> [Reg; N] {
        std::array::from_fn(|at| self.number(&args[at]))
    }

    /// A register that holds the number as an `Int` or a `Double`.
    fn as_type(&mut self, arg: &Arg, ty: Ty) -> Reg {
        match *arg {
            _ if (self.ty(arg) == Ty::Int) == (ty == Ty::Int) => self.number(arg),
            Arg::Const(Scalar::Int(x)) => self.constant((x as f64).to_bits()),
            _ => {
                let to = self.code.new_number(0);
                let step = self.convert(arg, ty, to);
                self.push(step);
                to
            }
        }
    }

    fn double(&mut self, arg: &Arg) -> Reg {
        self.as_type(arg, Ty::Double)
    }
}

impl Code {
    fn new_number(&mut self, bits: u64) -> Reg {
        self.numbers.push(bits);
        self.numbers.len() as Reg - 1
    }

    fn new_value(&mut self) -> Reg {
        self.values += 1;
        self.values - 1
    }
}

/// The iterations of a `for` loop with constant bounds.
fn trips(bounds: &[Arg]) -> Option<u64> {
    let bound = |at: usize| if let Arg::Const(Scalar::Int(x)) = bounds[at] { Some(x) } else { None };
    let step = if bounds[2] == Arg::Null { None } else { Some(bound(2)?) };
    Counter::new(bound(0)?, bound(1)?, step).ok().map(|counter| counter.remaining())
}

fn default(ty: Ty) -> Value {
    match ty {
        Ty::Bool | Ty::Int | Ty::Double => 0.0.into(),
        Ty::Str => "".into(),
        Ty::Matrix => Matrix::default().into(),
        Ty::Frame => Frame::default().into(),
        Ty::List => List::default().into(),
        Ty::Value => Value::Null,
    }
}
