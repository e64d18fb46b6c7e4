//! The state of one function while it is lowered: its variables, and the region that is being filled.

use std::mem::{replace, take};
use std::rc::Rc;

use cranelift_entity::EntityRef;
use fusedml_kernel::Scalar;
use rustc_hash::FxHashMap;

use super::dependence::Accesses;
use super::liveness::Liveness;
use super::{Lowering, Result, expression};
use crate::ir::{FuncId, Function, NodeId, Op, RegionId, Stamp, Type, ValueId};
use crate::source::{FileId, Span};
use crate::syntax::Name;
use crate::{Diagnostic, Severity, builtins};

pub struct Builder<'a, 'b> {
    pub program: &'a mut Lowering<'b>,
    id: FuncId,
    pub f: Function,
    pub region: RegionId,
    /// The file whose functions and namespaces a call can name.
    pub file: FileId,
    pub in_function: bool,
    pub variables: FxHashMap<Rc<str>, Binding>,
    /// What each change to the variables replaced, so that leaving a region can undo it.
    trail: Vec<(Rc<str>, Option<Binding>)>,
    /// Whether every path to here has passed a `stop`.
    pub stopped: bool,
    pub liveness: Liveness,
    /// The types that each loop's variables have come to, by the loop's span.
    pub loop_types: FxHashMap<Span, Vec<Type>>,
    pub accesses: Accesses,
    /// How many defaults of parameters are being evaluated within each other.
    pub open_defaults: usize,
}

#[derive(Clone, Copy)]
pub struct Binding {
    pub value: ValueId,
    /// A boolean that says whether the variable holds anything, where that depends on the path.
    pub assigned: Option<ValueId>,
}

impl<'a, 'b> Builder<'a, 'b> {
    pub fn new(program: &'a mut Lowering<'b>, id: FuncId, file: FileId) -> Self {
        let f = program.functions[id].clone();
        let (variables, trail, liveness, loop_types, accesses) = Default::default();
        let (region, in_function, stopped, open_defaults) = (f.body, false, false, 0);
        Self {
            program,
            id,
            f,
            region,
            file,
            in_function,
            variables,
            trail,
            stopped,
            liveness,
            loop_types,
            accesses,
            open_defaults,
        }
    }

    pub fn finish(mut self, results: Vec<ValueId>) {
        self.f[self.region].results = results;
        self.program.functions[self.id] = self.f;
    }

    pub fn is_in_main_script(&self) -> bool {
        self.file.index() == 0
    }

    pub fn node(&mut self, op: Op, args: &[ValueId], span: Span) -> NodeId {
        self.f.append(self.region, op, args, self.program.modules.place(span))
    }

    pub fn emit(&mut self, op: Op, args: &[ValueId], span: Span) -> ValueId {
        let node = self.node(op, args, span);
        self.f.result(node)
    }

    pub fn constant(&mut self, value: impl Into<Scalar>, span: Span) -> ValueId {
        self.emit(Op::Const(value.into()), &[], span)
    }

    pub fn null(&mut self, span: Span) -> ValueId {
        self.emit(Op::Null, &[], span)
    }

    /// A call of a row of the builtin table, with an argument for each of its parameters.
    pub fn row(&mut self, name: &str, args: &[ValueId], span: Span) -> NodeId {
        self.node(Op::Builtin(builtins::find(name).expect("the table has every row that lowering names")), args, span)
    }

    pub fn row_value(&mut self, name: &str, args: &[ValueId], span: Span) -> ValueId {
        let node = self.row(name, args, span);
        self.f.result(node)
    }

    /// An error when the program gets here.
    pub fn stop(&mut self, message: &str, span: Span) {
        let message = self.constant(message, span);
        self.row("stop", &[message], span);
    }

    /// A value of any type, which the program never gets to use.
    pub fn unreachable(&mut self, span: Span) -> ValueId {
        let null = self.null(span);
        self.emit(Op::Coerce(Type::Any), &[null], span)
    }

    /// An error that SystemDS finds only when it gets here. In a function it waits until then, so that the rest of
    /// the file stays usable.
    pub fn fail(&mut self, error: Diagnostic, span: Span) -> Result<ValueId> {
        if !self.in_function {
            return Err(error);
        }
        self.stop(&error.message, span);
        self.program.warnings.push(Diagnostic { severity: Severity::Warning, ..error }.note("this fails if it runs"));
        Ok(self.unreachable(span))
    }

    /// Reports an error, and gives a value with which checking can go on.
    pub fn recover(&mut self, error: Diagnostic, span: Span) -> ValueId {
        self.program.report(error);
        self.unreachable(span)
    }

    /// Fills a region. What that does to the variables is undone afterward.
    pub fn inside<T>(&mut self, region: RegionId, fill: impl FnOnce(&mut Self) -> T) -> T {
        let (outer, changes, stopped) = (replace(&mut self.region, region), self.trail.len(), self.stopped);
        let outcome = fill(self);
        for (name, before) in self.trail.drain(changes..).rev() {
            match before {
                Some(binding) => self.variables.insert(name, binding),
                None => self.variables.remove(&name),
            };
        }
        (self.region, self.stopped) = (outer, stopped);
        outcome
    }

    /// Evaluates an expression of another file, which sees only these variables.
    pub fn in_scope<T>(
        &mut self,
        file: FileId,
        variables: impl Iterator<Item = (Rc<str>, ValueId)>,
        evaluate: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let variables = variables.map(|(name, value)| (name, Binding { value, assigned: None })).collect();
        let outer = (replace(&mut self.file, file), replace(&mut self.variables, variables), take(&mut self.accesses));
        let outcome = evaluate(self);
        (self.file, self.variables, self.accesses) = outer;
        outcome
    }

    /// A branch whose arms give the same number of values.
    pub fn choose(
        &mut self,
        condition: ValueId,
        span: Span,
        mut arm: impl FnMut(&mut Self, bool) -> Result<Vec<ValueId>>,
    ) -> Result<Vec<ValueId>> {
        let regions = [self.f.new_region(), self.f.new_region()];
        for (region, taken) in regions.into_iter().zip([true, false]) {
            self.f[region].results = self.inside(region, |builder| arm(builder, taken))?;
        }
        Ok(self.join(condition, regions, span))
    }

    /// The branch between two finished regions.
    pub fn join(&mut self, condition: ValueId, [then, otherwise]: [RegionId; 2], span: Span) -> Vec<ValueId> {
        let node = self.node(Op::If { then, otherwise }, &[condition], span);
        let results = (0..self.f[then].results.len()).map(|index| {
            let [a, b] = [then, otherwise].map(|region| self.f.ty(self.f[region].results[index]));
            self.f.add_result(node, Stamp::of(a.meet(b)))
        });
        results.collect()
    }

    pub fn bind(&mut self, name: &Rc<str>, binding: Binding) {
        self.f[binding.value].name.get_or_insert_with(|| name.to_string());
        self.trail.push((name.clone(), self.variables.insert(name.clone(), binding)));
    }

    pub fn forget(&mut self, name: &Rc<str>) {
        self.trail.push((name.clone(), self.variables.remove(name)));
    }

    pub fn assign(&mut self, name: &Rc<str>, value: ValueId) {
        self.bind(name, Binding { value, assigned: None });
    }

    /// The binding of a variable that holds something on some path.
    pub fn lookup(&self, name: &str) -> Option<Binding> {
        self.variables.get(name).copied().filter(|binding| self.f.ty(binding.value) != Type::Null)
    }

    pub fn read(&mut self, name: &Name) -> Result<ValueId> {
        let Some(Binding { value, assigned }) = self.lookup(&name.text) else {
            return match expression::constant(&name.text) {
                Some(constant) => Ok(self.constant(constant, name.span)),
                None if self.stopped && self.variables.contains_key(&name.text) => Ok(self.unreachable(name.span)),
                None => Err(self.undefined(name)),
            };
        };
        if let Some(assigned) = assigned {
            let message = format!("`{}` has no value: no assignment to it has run", name.text);
            self.choose(assigned, name.span, |builder, assigned| {
                if !assigned {
                    builder.stop(&message, name.span);
                }
                Ok(Vec::new())
            })?;
            self.assign(&name.text, value);
        }
        Ok(value)
    }

    fn undefined(&self, name: &Name) -> Diagnostic {
        let known = self.variables.keys().map(|known| &known[..]).filter(|&known| known != &*name.text);
        let error = Diagnostic::error(name.span, format!("the variable `{}` is not defined here", name.text));
        let error = error.suggest(&name.text, known.chain(["TRUE", "FALSE", "NaN", "Inf"]));
        if self.in_function && error.notes.is_empty() {
            return error.note("a function sees only its parameters and its own variables");
        }
        error
    }

    /// Converts a value as a call does. A number serves as a 1 x 1 matrix, and the other way round.
    pub fn coerce(&mut self, value: ValueId, to: Type, span: Span) -> Result<ValueId> {
        let from = self.f.ty(value);
        // An integer that comes from a call may yet turn out to be another number: see `Builder::result`.
        if from.fits(to) && (to != Type::Int || self.f.stamp(value).constant.is_some()) {
            Ok(value)
        } else if from == Type::Any || (from.is_scalar() && to.is_scalar()) {
            Ok(self.emit(Op::Coerce(to), &[value], span))
        } else if to.is_scalar() {
            let scalar = self.as_scalar(value, span);
            self.coerce(scalar, to, span)
        } else if to == Type::Matrix && from.is_scalar() && from != Type::Str {
            Ok(self.row_value("as.matrix", &[value], span))
        } else {
            Err(Diagnostic::error(span, format!("expected {}, found {}", described(to), described(from))))
        }
    }

    /// `as.scalar`. A cell that was sliced out just for this is read in place.
    pub fn as_scalar(&mut self, value: ValueId, span: Span) -> ValueId {
        let Some(id) = self.fresh_cell(value) else { return self.row_value("as.scalar", &[value], span) };
        self.f[self.region].nodes.pop();
        let (args, place) = (self.f[id].args.clone(), self.f[id].place);
        let node = self.f.append(self.region, Op::GetCell, &[args[0], args[1], args[3]], place);
        self.f.result(node)
    }

    /// The slice that gives this value, if it is one cell of a matrix and nothing has used it yet.
    pub fn fresh_cell(&self, value: ValueId) -> Option<NodeId> {
        self.f[value].node.filter(|id| {
            let (node, is_last) = (&self.f[*id], self.f[self.region].nodes.last() == Some(id));
            is_last && self.f[value].name.is_none() && matches!(node.op, Op::Slice) && self.is_cell(&node.args)
        })
    }

    /// Whether the arguments of a slice pick one cell of a matrix.
    pub fn is_cell(&self, args: &[ValueId]) -> bool {
        let is_point = |at: usize| args[at] == args[at + 1] && self.f.ty(args[at]).is_scalar();
        self.f.ty(args[0]) == Type::Matrix && is_point(1) && is_point(3)
    }
}

/// For messages: "a matrix".
pub fn described(ty: Type) -> String {
    format!("{} {ty}", if ty == Type::Int { "an" } else { "a" })
}
