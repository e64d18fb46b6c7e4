//! Chooses the instructions for a function of the IR. Each value gets a variable of its own, values flow between
//! regions through copies, and every position that takes ownership is marked as a move; later passes tidy these.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use fusedml_kernel::{BinaryOp, Plan, Scalar, ScalarType, Term};
use smallvec::{SmallVec, smallvec};

use super::coalesce::Hint;
use super::{Arg, Block, Dynamic, Function, Instruction, Op, Ty, Var, Variable, order};
use crate::builtins::{self, Builtin, Kind};
use crate::ir::{self, Fused, Merge, Node, RegionId, Type, ValueId};
use crate::source::PlaceId;

/// How many instructions back the first part of a string is sought, to join all its parts at once.
const CONCAT_REACH: usize = 64;

type Args = SmallVec<[Arg; 4]>;

/// The function, and the copies whose two sides should become one variable.
pub(super) fn function(program: &ir::Program, source: &ir::Function) -> (Function, Vec<Hint>) {
    let mut builder = Builder {
        program,
        source,
        function: empty(source),
        values: SecondaryMap::new(),
        uses: source.use_counts(),
        hints: Vec::new(),
        depth: 0,
        place: source.place,
    };
    let body = &source.regions[source.body];
    let params: Vec<_> = body.params.iter().map(|&param| builder.var_for(param)).collect();
    let results: Vec<_> = body.results.iter().map(|&result| builder.var_for(result)).collect();
    let body = builder.block(|builder| {
        builder.enter(source.body, &params);
        builder.leave(source.body, &results);
    });
    (Function { params, body, results, ..builder.function }, builder.hints)
}

pub(super) fn empty(source: &ir::Function) -> Function {
    let (name, place) = (source.name.clone(), source.place);
    Function {
        name,
        place,
        params: Vec::new(),
        body: Vec::new(),
        results: Vec::new(),
        vars: PrimaryMap::new(),
        fused_values: Default::default(),
    }
}

struct Builder<'a> {
    program: &'a ir::Program,
    source: &'a ir::Function,
    /// Its body is the block that is being filled.
    function: Function,
    values: SecondaryMap<ValueId, Option<Arg>>,
    uses: SecondaryMap<ValueId, u32>,
    hints: Vec<Hint>,
    depth: u32,
    place: PlaceId,
}

impl Builder<'_> {
    fn block(&mut self, fill: impl FnOnce(&mut Self)) -> Block {
        let (outer, place) = (std::mem::take(&mut self.function.body), self.place);
        self.depth += 1;
        fill(self);
        self.depth -= 1;
        self.place = place;
        std::mem::replace(&mut self.function.body, outer)
    }

    /// Lowers the region's nodes, with its parameters in these variables.
    fn enter(&mut self, region: RegionId, params: &[Var]) {
        let (source, place) = (self.source, self.place);
        self.define_all(&source.regions[region].params, params);
        for node in order::nodes(source, region) {
            self.place = source.nodes[node].place;
            self.node(&source.nodes[node]);
        }
        self.place = place;
    }

    /// Copies the region's results into these variables, all at once: some may be read from the same variables.
    fn leave(&mut self, region: RegionId, targets: &[Var]) {
        let results = &self.source.regions[region].results;
        let staged: Vec<_> = results
            .iter()
            .zip(targets)
            .map(|(&result, &target)| {
                let ty = self.function.vars[target].ty;
                let stage = self.var(ty);
                let value = self.owned(result, ty);
                self.copy(stage, value, true);
                stage
            })
            .collect();
        targets.iter().zip(staged).for_each(|(&target, stage)| self.copy(target, Arg::Move(stage), true));
    }

    fn node(&mut self, node: &Node) {
        let args = &node.args[..];
        match &node.op {
            ir::Op::Const(scalar) => self.values[node.results[0]] = Some(Arg::Const(scalar.clone())),
            ir::Op::Null => self.values[node.results[0]] = Some(Arg::Null),
            &ir::Op::Unary(op) => match self.number(args[0]).and_then(|x| ScalarType::of_unary(op, x)) {
                Some(ty) => self.compute(node, Op::Unary(op), self.plain(args), &[ty.into()]),
                None => self.dynamic(node, Dynamic::Unary(op)),
            },
            &ir::Op::Binary(op) => self.binary(node, op),
            ir::Op::Select => match [0, 1, 2].map(|at| self.number(args[at])) {
                [Some(_), Some(yes), Some(no)] if yes == no => {
                    let args = self.typed(args, &[Ty::Bool, yes.into(), yes.into()]);
                    self.compute(node, Op::Select, args, &[yes.into()]);
                }
                _ => self.dynamic(node, Dynamic::Select),
            },
            ir::Op::Rows if self.ty(args[0]) != Ty::Matrix => self.dynamic(node, Dynamic::Rows),
            ir::Op::Cols if self.ty(args[0]) != Ty::Matrix => self.dynamic(node, Dynamic::Cols),
            ir::Op::Rows => self.compute(node, Op::Rows, self.plain(args), &[Ty::Int]),
            ir::Op::Cols => self.compute(node, Op::Cols, self.plain(args), &[Ty::Int]),
            ir::Op::Slice => self.builtin(node, row("__slice")),
            ir::Op::AssignSlice => self.builtin(node, row("__assign_slice")),
            ir::Op::GetCell => {
                let args = self.typed(args, &[Ty::Matrix, Ty::Int, Ty::Int]);
                self.compute(node, Op::GetCell, args, &[Ty::Double]);
            }
            ir::Op::SetCell => {
                let cell = self.typed(&args[1..], &[Ty::Int, Ty::Int, Ty::Double]);
                let (before, after) = (self.owned(args[0], Ty::Matrix), self.var(Ty::Matrix));
                self.copy(after, before, true);
                self.push(Op::SetCell, cell, smallvec![after]);
                self.define(node.results[0], after);
            }
            ir::Op::Coerce(Type::Number | Type::Scalar) if self.ty(args[0]) > Ty::Str => {
                self.dynamic(node, Dynamic::Scalar);
            }
            &ir::Op::Coerce(ty) => self.values[node.results[0]] = Some(self.read(args[0], ty.into())),
            ir::Op::Builtin(builtin) => self.builtin(node, builtin),
            &ir::Op::Call(id) => {
                let types =
                    |function, values: &[ValueId]| values.iter().map(|&value| stamp_ty(function, value)).collect();
                let (params, results): (Vec<_>, Vec<_>) = match self.program.functions.get(id) {
                    Some(callee) => {
                        (types(callee, &callee[callee.body].params), types(callee, &callee[callee.body].results))
                    }
                    None => (types(self.source, args), types(self.source, &node.results)),
                };
                let args = args.iter().zip(params).map(|(&arg, ty)| self.owned(arg, ty)).collect();
                self.compute(node, Op::Call(id), args, &results);
            }
            &ir::Op::If { then, otherwise } => self.branch(node, then, otherwise),
            &ir::Op::While { condition, body } => self.repeat(node, condition, body),
            ir::Op::For { body, parallel } => self.count(node, *body, parallel.as_deref()),
            ir::Op::Fused(fused) => self.fused(node, args, (**fused).clone()),
            &ir::Op::Aggregate(op, axis) => self.alone(node, Term::Aggregate(op, axis, 0)),
            ir::Op::MatMul => self.alone(node, Term::MatMul(0, 1)),
            ir::Op::Transpose if self.ty(args[0]) != Ty::Matrix => self.dynamic(node, Dynamic::Transpose),
            ir::Op::Transpose => self.alone(node, Term::Transpose(0)),
            ir::Op::Fill => self.alone(node, Term::Fill { value: 0, rows: 1, cols: 2 }),
            ir::Op::Seq => {
                let step = (self.plain(args)[2] != Arg::Null).then_some(2);
                self.alone(node, Term::Seq { from: 0, to: 1, step });
            }
        }
    }

    fn binary(&mut self, node: &Node, op: BinaryOp) {
        let (a, b) = (node.args[0], node.args[1]);
        let numbers = self.number(a).zip(self.number(b));
        if let Some(ty) = numbers.and_then(|(a, b)| ScalarType::of_binary(op, a, b)) {
            self.compute(node, Op::Binary(op), self.plain(&node.args), &[ty.into()]);
        } else if op == BinaryOp::Add && self.ty(a).max(self.ty(b)) == Ty::Str {
            let mut parts = self.take_parts(a).unwrap_or_else(|| self.plain(&[a]));
            parts.extend(self.plain(&[b]));
            self.compute(node, Op::Concat, parts, &[Ty::Str]);
        } else {
            self.dynamic(node, Dynamic::Binary(op));
        }
    }

    /// Takes back the `Concat` that made a string which nothing else uses, and gives its parts.
    fn take_parts(&mut self, text: ValueId) -> Option<Args> {
        let made_here = self.source.values[text].node.is_some_and(|node| {
            matches!(self.source.nodes[node].op, ir::Op::Binary(_)) && self.source.values[text].name.is_none()
        });
        let var = self.plain(&[text])[0].var().filter(|_| made_here && self.uses[text] == 1)?;
        let block = &mut self.function.body;
        let makes = |instruction: &Instruction| matches!(instruction.op, Op::Concat) && instruction.results[0] == var;
        let back = block.iter().rev().take(CONCAT_REACH).position(makes)?;
        Some(block.remove(block.len() - 1 - back).args)
    }

    fn dynamic(&mut self, node: &Node, op: Dynamic) {
        let args = node.args.iter().map(|&arg| self.owned(arg, Ty::Value)).collect();
        self.compute(node, Op::Dynamic(op), args, &[Ty::Value]);
    }

    fn builtin(&mut self, node: &Node, builtin: &'static Builtin) {
        let kinds = builtin.params.iter().map(|param| param.kind).chain(std::iter::repeat(Kind::Rest));
        let args = node.args.iter().zip(kinds).map(|(&arg, kind)| match kind {
            Kind::OwnedMatrix | Kind::Owned | Kind::Rest => self.owned(arg, kind.into()),
            _ => self.read(arg, kind.into()),
        });
        let args = args.collect();
        let results: Vec<Ty> = builtin.results.iter().map(|&ty| ty.into()).collect();
        self.compute(node, Op::Builtin(builtin), args, &results);
    }

    /// An operator that fusion left, since the types of its operands are not known, as a plan of its own.
    fn alone(&mut self, node: &Node, term: Term) {
        let inputs = &node.args[..term.operands().count()];
        let terms: Vec<_> = (0..inputs.len() as u32).map(Term::Input).chain([term]).collect();
        let origins = vec![(None, node.place); terms.len()];
        let plan = Plan { terms, outputs: vec![inputs.len() as u32] };
        self.fused(node, inputs, Fused { plan, template: None, origins });
    }

    fn fused(&mut self, node: &Node, inputs: &[ValueId], fused: Fused) {
        let origins = fused.origins.iter().filter_map(|&(value, _)| value);
        self.function.fused_values.extend(origins.map(|value| (value, self.source.values[value].clone())));
        let parses_strings = fused.plan.terms.iter().any(|term| matches!(term, Term::Fill { .. } | Term::Seq { .. }));
        let args = inputs.iter().map(|&input| match (self.ty(input), self.source.values[input].stamp.ty) {
            (Ty::Matrix | Ty::Frame | Ty::List, _) => self.owned(input, Ty::Matrix),
            (Ty::Value, Type::Any) => self.read(input, Ty::Value),
            (Ty::Value, Type::Scalar) if !parses_strings => self.read(input, Ty::Value),
            _ => self.read(input, Ty::Double),
        });
        let args = args.collect();
        let results = node.results.iter().zip(&fused.plan.outputs).map(|(&result, &output)| {
            let total = matches!(fused.plan.term(output), Term::Aggregate(_, fusedml_kernel::Axis::All, _));
            match self.source.values[result].stamp.ty {
                Type::Matrix => Ty::Matrix,
                Type::Any if !total => Ty::Matrix,
                _ => Ty::Double,
            }
        });
        let results: Vec<_> = results.collect();
        self.compute(node, Op::Fused(Box::new(fused)), args, &results);
    }

    fn branch(&mut self, node: &Node, then: RegionId, otherwise: RegionId) {
        let test = self.read(node.args[0], Ty::Bool);
        let results: Vec<_> = node.results.iter().map(|&result| self.var_for(result)).collect();
        let [then, otherwise] = [then, otherwise].map(|region| {
            self.block(|builder| {
                builder.enter(region, &[]);
                for (&value, &result) in builder.source.regions[region].results.iter().zip(&results) {
                    let value = builder.owned(value, builder.function.vars[result].ty);
                    builder.copy(result, value, false);
                }
            })
        });
        self.push(Op::If { then, otherwise }, smallvec![test], smallvec![]);
        self.define_all(&node.results, &results);
    }

    fn repeat(&mut self, node: &Node, condition: RegionId, body: RegionId) {
        let carried = self.carry(&node.args, &self.source.regions[body].params);
        let mut test = Arg::Null;
        let condition = self.block(|builder| {
            builder.enter(condition, &carried);
            test = builder.read(builder.source.regions[condition].results[0], Ty::Bool);
        });
        let body = self.block(|builder| {
            builder.enter(body, &carried);
            builder.leave(body, &carried);
        });
        self.push(Op::While { condition, body }, smallvec![test], smallvec![]);
        self.define_all(&node.results, &carried);
    }

    fn count(&mut self, node: &Node, body: RegionId, merges: Option<&[Merge]>) {
        let bounds = self.typed(&node.args[..3], &[Ty::Int; 3]);
        let counter = self.var(Ty::Int);
        let carried = self.carry(&node.args[3..], &self.source.regions[body].params[1..]);
        let body = self.block(|builder| {
            builder.enter(body, &[&[counter], &carried[..]].concat());
            builder.leave(body, &carried);
        });
        let parallel = merges.map(|merges| carried.iter().copied().zip(merges.iter().copied()).collect());
        self.push(Op::For { counter, body, parallel }, bounds, smallvec![]);
        self.define_all(&node.results, &carried);
    }

    /// A variable for each parameter of a loop, holding its first value.
    fn carry(&mut self, initial: &[ValueId], params: &[ValueId]) -> Vec<Var> {
        let carried = initial.iter().zip(params).map(|(&initial, &param)| {
            let var = self.var_for(param);
            let initial = self.owned(initial, self.function.vars[var].ty);
            self.copy(var, initial, false);
            var
        });
        carried.collect()
    }

    /// Emits an instruction whose results, of these types, are the node's.
    fn compute(&mut self, node: &Node, op: Op, args: Args, types: &[Ty]) {
        let results: SmallVec<_> = types.iter().map(|&ty| self.var(ty)).collect();
        self.push(op, args, results.clone());
        self.define_all(&node.results, &results);
    }

    fn define_all(&mut self, values: &[ValueId], vars: &[Var]) {
        values.iter().zip(vars).for_each(|(&value, &var)| self.define(value, var));
    }

    /// Records where a value lies, and gives it the type that its stamp promises.
    fn define(&mut self, value: ValueId, var: Var) {
        self.values[value] = Some(Arg::Read(var));
        let arg = self.read(value, stamp_ty(self.source, value));
        for var in arg.var().into_iter().chain([var]) {
            let name = &mut self.function.vars[var].name;
            *name = name.take().or_else(|| self.source.values[value].name.clone());
        }
        self.values[value] = Some(arg);
    }

    fn plain(&self, values: &[ValueId]) -> Args {
        values.iter().map(|&value| self.values[value].clone().expect("a value is defined before its use")).collect()
    }

    fn ty(&self, value: ValueId) -> Ty {
        self.function.ty(&self.plain(&[value])[0])
    }

    fn number(&self, value: ValueId) -> Option<ScalarType> {
        self.ty(value).scalar().filter(|&ty| ty != ScalarType::Str)
    }

    fn typed(&mut self, values: &[ValueId], types: &[Ty]) -> Args {
        values.iter().zip(types).map(|(&value, &ty)| self.read(value, ty)).collect()
    }

    /// The value, fit for a position that wants this type.
    fn read(&mut self, value: ValueId, wanted: Ty) -> Arg {
        let arg = self.plain(&[value]).remove(0);
        let ty = self.function.ty(&arg);
        if ty == wanted || wanted == Ty::Value || arg == Arg::Null {
            return arg;
        }
        let cast = |scalar: &Scalar| scalar.cast(wanted.scalar()?).ok();
        if let Arg::Const(scalar) = &arg
            && let Some(scalar) = cast(scalar)
        {
            return Arg::Const(scalar);
        }
        let result = self.var(wanted);
        match wanted {
            Ty::Str if ty.is_number() => self.push(Op::Concat, smallvec![arg], smallvec![result]),
            _ => self.push(Op::Convert, smallvec![moved(arg)], smallvec![result]),
        }
        Arg::Read(result)
    }

    fn owned(&mut self, value: ValueId, wanted: Ty) -> Arg {
        moved(self.read(value, wanted))
    }

    fn copy(&mut self, target: Var, value: Arg, may_rename: bool) {
        if let Some(source) = value.var() {
            self.hints.push(Hint { target, source, depth: self.depth, may_rename });
        }
        self.push(Op::Assign, smallvec![value], smallvec![target]);
    }

    fn push(&mut self, op: Op, args: Args, results: SmallVec<[Var; 2]>) {
        self.function.body.push(Instruction { op, args, results, place: self.place });
    }

    fn var(&mut self, ty: Ty) -> Var {
        self.function.vars.push(Variable { ty, name: None })
    }

    fn var_for(&mut self, value: ValueId) -> Var {
        let (ty, name) = (stamp_ty(self.source, value), self.source.values[value].name.clone());
        self.function.vars.push(Variable { ty, name })
    }
}

fn stamp_ty(function: &ir::Function, value: ValueId) -> Ty {
    function.values[value].stamp.ty.into()
}

fn moved(arg: Arg) -> Arg {
    arg.var().map_or(arg, Arg::Move)
}

fn row(name: &str) -> &'static Builtin {
    builtins::find(name).expect("the table has the rows for indexing")
}
