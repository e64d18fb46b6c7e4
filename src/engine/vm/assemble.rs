//! Flattens a function of the schedule into steps.

use std::collections::HashMap;

use fusedml_codegen::schedule::{Arg, Block, Function, Instruction, Op, Ty, Var};
use fusedml_codegen::source::{PlaceId, Sources};
use fusedml_kernel::{BinaryOp, Scalar};
use fusedml_runtime::fused::Operator;
use fusedml_runtime::stats::Site;
use fusedml_runtime::{Frame, List, Matrix, Value};

use super::code::{Action, Code, Label, Parfor, Reg, Source, Step, Target, Task};
use super::{builtins, locate};

pub fn assemble(function: &Function, sources: &Sources) -> Code {
    let mut assembler = Assembler {
        function,
        sources,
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
    function: &'a Function,
    sources: &'a Sources,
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
            Op::Fused(fused) => {
                let places = fused.origins.iter().map(|&(_, place)| place).collect();
                self.task(instruction, Action::Fused(Operator::new(fused.plan.clone()), places), [])
            }
            &Op::Call(callee) => {
                self.task(instruction, Action::Transfer, []);
                Step::Call { task: self.code.tasks.len() as u32 - 1, callee }
            }
            Op::If { then, otherwise } => return self.branch(&args[0], then, otherwise),
            Op::While { condition, body } => return self.repeat(condition, &args[0], body),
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
        if self.ty(a) == Ty::Int && self.ty(b) == Ty::Int {
            let (a, b) = (self.number(a), self.number(b));
            return match op {
                BinaryOp::Add => Step::AddInts { to, a, b },
                BinaryOp::Sub => Step::SubInts { to, a, b },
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
            place: locate(self.sources, self.sources.places[self.place].span),
            operator: instruction.op.label().into(),
            template: if let Op::Fused(fused) = &instruction.op { fused.template } else { None },
        });
        self.code.tasks.push(Task { action, args, results, site });
        Step::Task { task: self.code.tasks.len() as u32 - 1 }
    }

    fn branch(&mut self, test: &Arg, then: &Block, otherwise: &Block) {
        let test = self.number(test);
        let to_otherwise = self.push(Step::JumpUnless { test, target: 0 });
        self.block(then);
        let to_end = (!otherwise.is_empty()).then(|| self.push(Step::Jump { target: 0 }));
        self.land(to_otherwise);
        self.block(otherwise);
        to_end.into_iter().for_each(|jump| self.land(jump));
    }

    fn repeat(&mut self, condition: &Block, test: &Arg, body: &Block) {
        let head = self.here();
        self.block(condition);
        let test = self.number(test);
        let to_end = self.push(Step::JumpUnless { test, target: 0 });
        self.block(body);
        self.push(Step::Repeat { target: head });
        self.land(to_end);
    }

    fn count(&mut self, instruction: &Instruction) {
        let Op::For { counter: var, body, parallel } = &instruction.op else { unreachable!("called on loops alone") };
        let [from, to, step] = self.numbers(&instruction.args);
        let step = if instruction.args[2] == Arg::Null { Reg::MAX } else { step };
        let (counter, parfor) = (self.code.counters, self.code.parfors.len() as u32);
        self.code.counters += 1;
        self.push(Step::Count { counter, from, to, step });
        if let Some(carried) = parallel {
            let carried = carried.iter().map(|&(var, merge)| (self.target(var), merge)).collect();
            self.code.parfors.push(Parfor { counter, end: 0, carried });
            self.push(Step::Fork { parfor });
        }
        let to_next = self.push(Step::Jump { target: 0 });
        self.block(body);
        self.land(to_next);
        let to = self.target(*var).reg;
        self.push(Step::Next { counter, to, target: to_next + 1 });
        if parallel.is_some() {
            self.code.parfors[parfor as usize].end = self.push(Step::Join { parfor }) + 1;
        }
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

    fn double(&mut self, arg: &Arg) -> Reg {
        match *arg {
            Arg::Const(Scalar::Int(x)) => self.constant((x as f64).to_bits()),
            _ if self.ty(arg) == Ty::Int => {
                let (to, x) = (self.code.new_number(0), self.number(arg));
                self.push(Step::Widen { to, x });
                to
            }
            _ => self.number(arg),
        }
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
