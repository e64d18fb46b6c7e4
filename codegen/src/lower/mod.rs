//! The checker: syntax trees to the IR.
//!
//! The script's own functions are all lowered, and those of other files when a call reaches them. Every value gets
//! its type, and every mistake that the types reveal becomes a diagnostic. Shapes are checked when the program runs.

mod builder;
mod call;
mod control;
mod dependence;
mod eval;
mod expression;
mod liveness;
mod modules;
mod parfor;
mod read;
mod statement;
pub(crate) mod sugar;

use std::collections::VecDeque;
use std::rc::Rc;

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use self::builder::Builder;
use self::liveness::Liveness;
use self::modules::{Callee, Modules};
use crate::ir::{FuncId, Function, Program, Stamp, Type, ValueId, infer};
use crate::source::{FileId, Span};
use crate::syntax::{Name, Statement};
use crate::{Diagnostic, Diagnostics, Entry, Loader, Options, Script};

type Result<T> = std::result::Result<T, Diagnostic>;

/// Later errors are mostly the consequences of earlier ones.
const MAX_ERRORS: usize = 20;

pub fn run(script: Script, loader: &mut dyn Loader, options: &Options) -> std::result::Result<Program, Diagnostics> {
    let mut lowering = Lowering {
        options,
        modules: Modules::new(loader),
        functions: PrimaryMap::new(),
        requested: FxHashMap::default(),
        queue: VecDeque::new(),
        eval: eval::Uses::default(),
        has_loose_results: false,
        errors: Vec::new(),
        warnings: Vec::new(),
    };
    let entries = lowering.program(script);
    let Lowering { modules: Modules { sources, .. }, functions, has_loose_results, mut errors, warnings, .. } =
        lowering;
    match entries {
        Ok(entries) if errors.is_empty() => {
            let mut program = Program { sources, functions, entries, warnings: tidy(warnings), remarks: Vec::new() };
            if has_loose_results {
                infer::program(&mut program);
            }
            Ok(program)
        }
        outcome => {
            errors.extend(outcome.err());
            Err(Diagnostics { sources, list: tidy(errors) })
        }
    }
}

/// In the order of the text, and once each, though a loop or a function may be lowered several times.
fn tidy(mut list: Vec<Diagnostic>) -> Vec<Diagnostic> {
    list.sort_by_key(|diagnostic| diagnostic.span.map(|span| (span.file, span.start)));
    list.dedup_by_key(|diagnostic| diagnostic.span);
    list
}

struct Lowering<'a> {
    options: &'a Options,
    modules: Modules<'a>,
    functions: PrimaryMap<FuncId, Function>,
    /// By the span of the definition's name, and the number of results.
    requested: FxHashMap<(Span, usize), FuncId>,
    queue: VecDeque<(FuncId, Callee, usize)>,
    eval: eval::Uses,
    has_loose_results: bool,
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
}

impl Lowering<'_> {
    /// Returns the entries.
    fn program(&mut self, script: Script) -> Result<Vec<FuncId>> {
        let (file, body) = self.modules.load_main(script)?;
        let main = match &self.options.entry {
            Entry::Script { inputs, outputs } => Some(self.top_level(file, &body, inputs, outputs)),
            Entry::Functions => None,
        };
        let functions = self.modules.functions(file);
        let functions = functions.iter().map(|callee| self.request(callee, callee.results.len())).collect();
        self.drain();
        self.dispatchers(file)?;
        Ok(main.map_or(functions, |main| vec![main]))
    }

    /// Reserves the id of a function that has no body yet.
    fn declare(&mut self, name: &str, span: Span) -> FuncId {
        self.functions.push(Function::new(name.into(), self.modules.place(span)))
    }

    /// The function that gives the callee's first `results` results. It need not assign the others.
    fn request(&mut self, callee: &Callee, results: usize) -> FuncId {
        let name = &callee.name;
        if let Some(&id) = self.requested.get(&(name.span, results)) {
            return id;
        }
        let id = self.declare(&self.modules.public_name(name), name.span);
        self.requested.insert((name.span, results), id);
        self.queue.push_back((id, callee.clone(), results));
        id
    }

    fn drain(&mut self) {
        while let Some((id, callee, results)) = self.queue.pop_front() {
            let params = callee.params.iter().map(|param| (param.name.text.clone(), Stamp::of(param.ty))).collect();
            let results: Vec<_> = callee.results[..results].iter().map(|it| (it.name.clone(), it.ty)).collect();
            let mut builder = Builder::new(self, id, callee.name.span.file);
            builder.in_function = true;
            builder.function(params, &callee.body, &results);
        }
    }

    fn top_level(
        &mut self,
        file: FileId,
        body: &[Statement],
        inputs: &[(String, Stamp)],
        outputs: &[String],
    ) -> FuncId {
        let span = Span { file, start: 0, end: 0 };
        let mut params: Vec<(Rc<str>, Stamp)> =
            inputs.iter().map(|(name, stamp)| (name[..].into(), stamp.clone())).collect();
        if self.options.free_inputs {
            let free = liveness::free_variables(body, params.iter().map(|(name, _)| name.clone()).collect());
            let free = free.into_iter().filter(|name| expression::constant(name).is_none());
            params.extend(free.map(|name| (name, Stamp::of(Type::Matrix))));
        }
        let results: Vec<_> = outputs.iter().map(|name| (Name { text: name[..].into(), span }, Type::Any)).collect();
        let id = self.declare("main", span);
        Builder::new(self, id, file).function(params, body, &results);
        id
    }

    fn report(&mut self, error: Diagnostic) {
        if self.errors.len() < MAX_ERRORS {
            self.errors.push(error);
        }
    }
}

impl Builder<'_, '_> {
    fn function(mut self, params: Vec<(Rc<str>, Stamp)>, body: &[Statement], results: &[(Name, Type)]) {
        self.liveness = Liveness::of(body, results.iter().map(|(name, _)| name.text.clone()).collect());
        for (name, stamp) in params {
            let value = self.f.add_param(self.f.body, stamp);
            self.assign(&name, value);
        }
        self.block(body);
        let values = results.iter().map(|(name, ty)| {
            let value = if self.variables.contains_key(&name.text) {
                self.result(name, *ty)
            } else {
                Err(Diagnostic::error(name.span, format!("the result `{}` is never assigned", name.text)))
            };
            value.unwrap_or_else(|error| self.recover(error, name.span))
        });
        let values = values.collect();
        self.finish(values);
    }

    /// An `int` result that is a double on only some paths stays one, as SystemDS's library relies on. Inference
    /// then widens the results of its calls. A function that Rust calls keeps to its signature.
    fn result(&mut self, name: &Name, declared: Type) -> Result<ValueId> {
        let value = self.read(name)?;
        let is_loose = declared == Type::Int && self.f.ty(value) == Type::Number;
        if is_loose && !(self.program.options.entry == Entry::Functions && self.is_in_main_script()) {
            self.program.has_loose_results = true;
            return Ok(value);
        }
        self.coerce(value, declared, name.span)
    }
}
