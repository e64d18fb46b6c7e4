//! A function's variables and control flow. `instruction` has the rest of its statements.

use cranelift_entity::SecondaryMap;
use proc_macro2::{Ident, TokenStream};
use quote::quote;
use rustc_hash::FxHashMap;

use super::Emitter;
use super::export::as_matrix;
use super::locals::Locals;
use super::names::{DESTINATION, Names, ident, spell};
use super::scalar::{Expr, variant};
use crate::ir::{FuncId, Merge};
use crate::schedule::{Arg, Block, Function, Instruction, Op, Ty, Var};

/// The most operators in one expression.
const FOLDED_OPERATORS: usize = 12;
/// The most temporaries that wait at once. Each instruction looks at them all.
const MAX_WAITING: usize = 64;

pub(super) struct FunctionEmitter<'a, 'b> {
    pub module: &'b mut Emitter<'a>,
    pub function: &'a Function,
    pub locals: Locals,
    /// The current instruction's, as [`Locals`] counts.
    pub position: usize,
    pub statements: TokenStream,
    pub loop_depth: usize,
    pub id: FuncId,
    /// The result that goes into the caller's array, until a kernel has written it there.
    pub unwritten_result: Option<Var>,
    uses_context: bool,
    names: Names,
    idents: SecondaryMap<Var, Option<Ident>>,
    /// For each DML name, its identifiers and the variable that has each now.
    holders: FxHashMap<String, Vec<(Ident, Var)>>,
    /// Temporaries that are not computed yet, since their one reader may take them as subexpressions. No variable
    /// is assigned while they wait.
    waiting: Vec<Waiting>,
    /// What the current instruction has taken from `waiting`: the variables that it reads, and its operators.
    taken: (Vec<Var>, usize),
}

struct Waiting {
    var: Var,
    value: Expr,
    reads: Vec<Var>,
    operators: usize,
}

impl Emitter<'_> {
    pub(super) fn function(&mut self, id: FuncId) -> TokenStream {
        let function = &self.schedule.functions[id];
        let mut emitter = FunctionEmitter {
            function,
            locals: Locals::of(function),
            position: 0,
            statements: TokenStream::new(),
            loop_depth: 0,
            id,
            unwritten_result: self.writes_result_of(id).then(|| function.results[0]),
            uses_context: false,
            names: Names::default(),
            idents: SecondaryMap::new(),
            holders: FxHashMap::default(),
            waiting: Vec::new(),
            taken: Default::default(),
            module: self,
        };
        emitter.definition()
    }

    fn writes_result_of(&self, id: FuncId) -> bool {
        self.writes_result && self.schedule.entries.contains(&id)
    }
}

/// One item stands alone, and any other number makes a tuple.
pub(super) fn tuple(items: &[TokenStream]) -> TokenStream {
    if let [item] = items { item.clone() } else { quote!((#(#items),*)) }
}

impl FunctionEmitter<'_, '_> {
    fn definition(&mut self) -> TokenStream {
        let function = self.function;
        let ty = |this: &Self, var: &Var| this.module.ty(function.vars[*var].ty, &quote!('a));
        let params: Vec<_> = function.params.iter().map(|var| (self.pattern(*var), ty(self, var))).collect();
        let out = self.unwritten_result.map(|_| ident(DESTINATION));
        let params = params
            .iter()
            .map(|(pattern, ty)| quote!(#pattern: #ty))
            .chain(out.as_ref().map(|out| quote!(#out: Target<T>)));
        self.instructions(&function.body, 0);
        self.position += 1;
        if let Some(result) = self.unwritten_result {
            let (value, check) = (self.owned(&Arg::Move(result)), self.module.check(function.place));
            let value = as_matrix(function.vars[result].ty, &value, &check);
            self.push(quote!(#out.assign(#value) #check;));
        }
        let returned = if out.is_some() { &[][..] } else { &function.results };
        let results: Vec<_> = returned.iter().map(|&var| self.owned(&Arg::Move(var))).collect();
        self.flush();

        let has_matrix = function.params.iter().chain(returned).any(|&var| function.vars[var].ty == Ty::Matrix);
        let lifetime = has_matrix.then(|| quote!('a,));
        let generics = self.module.generic.then(|| quote!(<#lifetime T: Float>));
        let visibility = (!self.module.generic && self.module.schedule.entries.contains(&self.id)).then(|| quote!(pub));
        let cx = if self.uses_context { quote!(cx) } else { quote!(_) };
        let types: Vec<_> = returned.iter().map(|var| ty(self, var)).collect();
        let (name, body) = (&self.module.functions[&self.id], &self.statements);
        let (results, types) = (tuple(&results), tuple(&types));
        let docs = visibility.is_some().then(|| quote!(#[doc = " The script's top level."]));
        // The statements follow the DML, whose formulas and control flow may trip any lint.
        quote! {
            #docs
            #[allow(unused_assignments, while_true, clippy::all, clippy::pedantic)]
            #visibility fn #name #generics(#cx: &Context, #(#params),*) -> Result<#types> {
                #body
                Ok(#results)
            }
        }
    }

    /// The instructions of a block that opens after the position `start`.
    fn instructions(&mut self, block: &Block, start: usize) {
        let trailing_drops = block.iter().rev().take_while(|instruction| matches!(instruction.op, Op::Drop)).count();
        for (at, instruction) in block.iter().enumerate() {
            self.position += 1;
            self.taken = Default::default();
            match &instruction.op {
                Op::Drop => self.drop(&instruction.args[0], (at >= block.len() - trailing_drops).then_some(start)),
                Op::If { then, otherwise } => self.branch(&instruction.args[0], then, otherwise),
                Op::While { condition, body } => self.repeat(&instruction.args[0], condition, body),
                Op::For { counter, body, parallel } => self.count(instruction, *counter, body, parallel.as_deref()),
                _ => {
                    self.settle_before(instruction);
                    self.instruction(instruction);
                }
            }
        }
    }

    /// The statements that `fill` emits, apart from those before.
    fn nested(&mut self, fill: impl FnOnce(&mut Self)) -> TokenStream {
        self.flush();
        let outer = std::mem::take(&mut self.statements);
        fill(self);
        self.flush();
        std::mem::replace(&mut self.statements, outer)
    }

    fn block(&mut self, block: &Block) -> TokenStream {
        self.nested(|this| this.instructions(block, this.position))
    }

    /// At the end of its own block, a variable drops itself.
    fn drop(&mut self, arg: &Arg, ending_block: Option<usize>) {
        let usage = arg.var().map(|var| &self.locals.usage[var]).filter(|usage| usage.reads > 0);
        if usage.is_some_and(|usage| ending_block.is_none_or(|start| start > 0 && !usage.is_declared_after(start))) {
            let name = self.read(arg);
            self.push(quote!(drop(#name);));
        }
    }

    fn branch(&mut self, test: &Arg, then: &Block, otherwise: &Block) {
        let test = self.read(test);
        self.declare_ahead();
        let is_branch = |instruction: &Instruction| matches!(instruction.op, Op::If { .. });
        let ends_in_branch = otherwise.iter().position(is_branch).is_some_and(|at| at + 1 == otherwise.len());
        let (then, otherwise) = (self.block(then), self.block(otherwise));
        if ends_in_branch && otherwise.clone().into_iter().next().is_some_and(|first| first.to_string() == "if") {
            return self.push(quote!(if #test { #then } else #otherwise));
        }
        let swaps = !otherwise.is_empty() && (then.is_empty() || test.is_negation());
        let (test, then, otherwise) = if swaps { (test.negated(), otherwise, then) } else { (test, then, otherwise) };
        let otherwise = (!otherwise.is_empty()).then(|| quote!(else { #otherwise }));
        let statement = quote!(if #test { #then } #otherwise);
        self.push(statement);
    }

    fn repeat(&mut self, test: &Arg, condition: &Block, body: &Block) {
        self.declare_ahead();
        self.loop_depth += 1;
        let (start, mut value) = (self.position, None);
        let condition = self.nested(|this| {
            this.instructions(condition, usize::MAX);
            this.position += 1;
            value = Some(this.read(test));
        });
        let body = self.nested(|this| this.instructions(body, start));
        self.loop_depth -= 1;
        let stop = value.clone().map(Expr::negated);
        self.push(match condition.is_empty() {
            true => quote!(while #value { #body }),
            false => quote!(loop { #condition if #stop { break; } #body }),
        });
    }

    fn count(&mut self, instruction: &Instruction, counter: Var, body: &Block, parallel: Option<&[(Var, Merge)]>) {
        let [from, to] = [0, 1].map(|at| self.typed(&instruction.args[at], Ty::Int));
        let step = self.optional(&instruction.args[2], |this, step| this.typed(step, Ty::Int));
        let check = self.module.check(instruction.place);
        let values = quote!(Counter::new(#from, #to, #step) #check);
        self.declare_ahead();
        let counter = if self.locals.usage[counter].reads > 0 { self.pattern(counter) } else { quote!(_) };
        self.loop_depth += 1;
        let body = self.block(body);
        self.loop_depth -= 1;
        let Some(carried) = parallel else { return self.push(quote!(for #counter in #values { #body })) };

        let names: Vec<_> = carried.iter().map(|&(var, _)| self.read(&Arg::Move(var))).collect();
        let boxed: Vec<_> = carried.iter().map(|&(var, _)| self.value(&Arg::Move(var))).collect();
        let merges = carried.iter().map(|&(_, merge)| variant(merge));
        let merged: Vec<_> = carried.iter().map(|_| self.temporary()).collect();
        let types = || carried.iter().map(|&(var, _)| self.function.vars[var].ty);
        let unboxed = types().zip(&merged).map(|(ty, value)| self.module.unbox(quote!(#value), ty, &quote!(?)));
        let unboxed: Vec<_> = unboxed.collect();
        let (cx, place, share) =
            (self.context(), self.module.place(instruction.place), self.local(|names| names.fresh("iterations")));
        self.push(quote! {
            let [#(#merged),*] = parallel_for(#cx, (#place), #values, [#((#boxed, #merges)),*], |#share, [#(#merged),*]| {
                #(let mut #names = #unboxed;)*
                for #counter in #share { #body }
                Ok([#(#boxed),*])
            })?;
            #(#names = #unboxed;)*
        });
    }

    /// Declares the variables that the current branch or loop assigns for the code after it.
    fn declare_ahead(&mut self) {
        self.flush();
        for var in self.locals.declared_before.remove(&self.position).unwrap_or_default() {
            let mutable = self.locals.usage[var].is_mutable().then(|| quote!(mut));
            // The instruction's own arguments are evaluated after this, so it hides none of them.
            let name = self.declare(var, if self.taken.0.is_empty() { self.position - 1 } else { 0 });
            let ty = self.module.ty(self.function.vars[var].ty, &quote!('_));
            self.push(quote!(let #mutable #name: #ty;));
        }
    }

    /// Names the variable. It may hide a namesake that is not mentioned after the position `after`.
    pub fn declare(&mut self, var: Var, after: usize) -> Ident {
        if let Some(name) = &self.idents[var] {
            return name.clone();
        }
        let name = match &self.function.vars[var].name {
            None => self.temporary(),
            Some(name) => {
                let mut holders = self.holders.remove(&spell(name)).unwrap_or_default();
                let free = holders.iter().position(|&(_, holder)| after > 0 && self.locals.usage[holder].last <= after);
                let local = free.map_or_else(|| self.local(|names| names.fresh(name)), |at| holders.remove(at).0);
                holders.insert(free.unwrap_or(holders.len()), (local.clone(), var));
                self.holders.insert(spell(name), holders);
                local
            }
        };
        self.idents[var] = Some(name.clone());
        name
    }

    /// Declares the variable in a pattern of the current instruction.
    pub fn pattern(&mut self, var: Var) -> TokenStream {
        let usage = &self.locals.usage[var];
        if usage.reads == 0 {
            return quote!(_);
        }
        let mutable = usage.is_mutable().then(|| quote!(mut));
        let name = self.declare(var, self.position);
        quote!(#mutable #name)
    }

    pub fn temporary(&mut self) -> Ident {
        self.local(|names| names.numbered("t", 1))
    }

    /// The first of the candidates that no item has.
    fn local(&mut self, mut candidate: impl FnMut(&mut Names) -> Ident) -> Ident {
        let mut candidates = std::iter::repeat_with(|| candidate(&mut self.names));
        candidates.find(|name| self.module.keep_for_locals(name)).expect("candidates never end")
    }

    pub fn context(&mut self) -> TokenStream {
        self.uses_context = true;
        quote!(cx)
    }

    /// A constant, a variable, or the expression of a temporary that waited.
    pub fn read(&mut self, arg: &Arg) -> Expr {
        let var = match arg {
            Arg::Read(var) | Arg::Move(var) => *var,
            Arg::Const(value) => return Expr::constant(value),
            Arg::Null => return Expr::call(quote!(Value::Null), Ty::Value, false),
        };
        if let Some(at) = self.waiting.iter().position(|waiting| waiting.var == var) {
            let Waiting { value, reads, operators, .. } = self.waiting.remove(at);
            self.taken.0.extend(reads);
            self.taken.1 += operators;
            return value;
        }
        self.taken.0.push(var);
        Expr::variable(
            self.idents[var].as_ref().expect("a variable is assigned before it is read"),
            self.function.vars[var].ty,
        )
    }

    pub fn is_waiting(&self, arg: &Arg) -> bool {
        self.waiting.iter().any(|waiting| Some(waiting.var) == arg.var())
    }

    /// Computes the waiting temporaries now, if the instruction would spoil or skip one.
    fn settle_before(&mut self, instruction: &Instruction) {
        let spoils = |var: &Var| {
            instruction.args.contains(&Arg::Move(*var))
                || matches!(instruction.op, Op::SetCell) && instruction.results[0] == *var
        };
        // A `Select` might not evaluate it, and the others would be hard to read.
        let wants_plain = matches!(instruction.op, Op::Select | Op::Concat | Op::Fused(_));
        let skips = |waiting: &Waiting| wants_plain && (waiting.value.fallible || waiting.value.ty == Ty::Str);
        let is_urgent = |waiting: &Waiting| waiting.reads.iter().any(spoils) || skips(waiting);
        if self.waiting.len() >= MAX_WAITING || self.waiting.iter().any(is_urgent) {
            self.flush();
        }
    }

    /// Assigns a value that has no effect and moves nothing. A string is a `String`.
    pub fn assign_pure(&mut self, var: Var, value: Expr) {
        let (usage, (reads, operators)) = (&self.locals.usage[var], std::mem::take(&mut self.taken));
        if usage.is_temporary_at(self.position)
            && self.function.vars[var].name.is_none()
            && operators < FOLDED_OPERATORS
        {
            self.waiting.push(Waiting { var, value, reads, operators: operators + 1 });
        } else {
            self.assign(var, stored(&value));
        }
    }

    pub fn assign(&mut self, var: Var, value: TokenStream) {
        let usage = &self.locals.usage[var];
        let statement = if usage.reads == 0 || usage.starts_at(self.position) {
            let (pattern, ty) = (self.pattern(var), self.annotation(var, &value));
            quote!(let #pattern #ty = #value;)
        } else {
            let name = &self.idents[var];
            quote!(#name = #value;)
        };
        self.push(statement);
    }

    /// The type of a `let`, where rustc might choose another or none.
    fn annotation(&self, var: Var, value: &TokenStream) -> Option<TokenStream> {
        let ty = self.function.vars[var].ty;
        let ends_in_call = value.clone().into_iter().last().is_some_and(|last| last.to_string() == "?");
        let needed = matches!(ty, Ty::Int | Ty::Double | Ty::Str) && !ends_in_call;
        let ty = self.module.ty(ty, &quote!('_));
        needed.then(|| quote!(: #ty))
    }

    pub fn push(&mut self, statement: TokenStream) {
        self.flush();
        self.statements.extend(statement);
    }

    fn flush(&mut self) {
        for Waiting { var, value, .. } in std::mem::take(&mut self.waiting) {
            let value = stored(&value);
            let (name, ty) = (self.declare(var, 0), self.annotation(var, &value));
            self.statements.extend(quote!(let #name #ty = #value;));
        }
    }
}

fn stored(value: &Expr) -> TokenStream {
    if value.ty == Ty::Str { quote!(Arc::from(#value)) } else { quote!(#value) }
}
