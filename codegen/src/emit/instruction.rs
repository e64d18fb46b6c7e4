//! The instructions that hold no others.

use fusedml_kernel::Scalar;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::function::{FunctionEmitter, tuple};
use super::names::{DESTINATION, ident};
use super::scalar::{Expr, variant};
use crate::builtins::{Builtin, Kind};
use crate::ir::Fused;
use crate::schedule::{Arg, Dynamic, Instruction, Op, Ty, Var};
use crate::source::PlaceId;

impl FunctionEmitter<'_, '_> {
    pub fn instruction(&mut self, instruction: &Instruction) {
        let Instruction { op, args, results, place } = instruction;
        if let Some(value) = self.pure(instruction) {
            return self.assign_pure(results[0], value);
        }
        let result_ty = || self.function.vars[results[0]].ty;
        match op {
            Op::Assign => {
                let value = self.typed(&args[0], result_ty());
                self.assign(results[0], value);
            }
            Op::Convert => {
                let (ty, value, check) = (result_ty(), self.value(&args[0]), self.module.check(*place));
                self.assign(results[0], self.module.unbox(value, ty, &check));
            }
            Op::SetCell => {
                let [row, col, value] =
                    [(0, Ty::Int), (1, Ty::Int), (2, Ty::Double)].map(|(at, ty)| self.typed(&args[at], ty));
                let (x, check) = (self.read(&Arg::Read(results[0])), self.module.check(*place));
                let x = if self.module.generic { quote!(#x.wide_mut()?) } else { quote!(&mut #x) };
                self.push(quote!(index::set_cell(#x, #row, #col, #value) #check;));
            }
            Op::Dynamic(op) => {
                let (name, op) = match *op {
                    Dynamic::Unary(op) => (format_ident!("unary"), Some(variant(op))),
                    Dynamic::Binary(op) => (format_ident!("binary"), Some(variant(op))),
                    other => (format_ident!("{}", format!("{other:?}").to_lowercase()), None),
                };
                let args: Vec<_> = op.into_iter().chain(args.iter().map(|arg| self.value(arg))).collect();
                let (cx, check) = (self.context(), self.module.check(*place));
                self.assign(results[0], quote!(dynamic::#name(#cx, #(#args),*) #check));
            }
            Op::Builtin(builtin) => self.builtin(instruction, builtin),
            Op::Call(id) => {
                let callee = &self.module.schedule.functions[*id];
                let args = args.iter().zip(&callee.params).map(|(arg, &param)| self.typed(arg, callee.vars[param].ty));
                let args: Vec<_> = args.collect();
                let (cx, check) = (self.context(), self.module.check(*place));
                let (name, element) = (&self.module.functions[id], self.module.generic.then(|| quote!(::<T>)));
                let call = quote!(#name #element(#cx, #(#args),*));
                let call = if self.module.calls.is_recursive(*id) { quote!(nested(|| #call)) } else { call };
                self.bind(results, quote!(#call #check), tuple, |_, _| None);
            }
            Op::Fused(fused) => self.fused(instruction, fused),
            _ => unreachable!("the rest are pure, or control flow"),
        }
    }

    /// The value of an instruction that gives a scalar, has no effect and moves nothing.
    fn pure(&mut self, Instruction { op, args, results, place }: &Instruction) -> Option<Expr> {
        let ty = self.function.vars[*results.first()?].ty;
        Some(match op {
            Op::Assign | Op::Convert
                if ty.is_number() && (args[0] == Arg::Null || self.function.ty(&args[0]).is_number()) =>
            {
                self.number(&args[0], ty)
            }
            Op::Convert if ty.is_number() && self.function.ty(&args[0]) == Ty::Value => {
                let method = format_ident!("to_{}", format!("{ty:?}").to_lowercase());
                let (value, check) = (self.read(&args[0]), self.module.check(*place));
                Expr::call(quote!(#value.#method() #check), ty, true)
            }
            &Op::Unary(op) => Expr::unary(op, self.read(&args[0]), ty, || self.module.check(*place)),
            &Op::Binary(op) => {
                Expr::binary(op, self.read(&args[0]), self.read(&args[1]), ty, || self.module.check(*place))
            }
            Op::Select => {
                Expr::select(&self.number(&args[0], Ty::Bool), &self.number(&args[1], ty), &self.number(&args[2], ty))
            }
            Op::Concat => self.concat(args, *place),
            Op::Rows | Op::Cols => {
                let (x, extent) = (self.place_of(&args[0], Ty::Matrix), format_ident!("{}", op.label()));
                Expr::extent(&quote!(#x.#extent()))
            }
            Op::GetCell => {
                let (x, check) = (self.place_of(&args[0], Ty::Matrix), self.module.check(*place));
                let [row, col] = [1, 2].map(|at| self.number(&args[at], Ty::Int));
                let cell = match self.module.generic {
                    true => quote!(#x.get_cell(#row, #col)),
                    false => quote!(index::get_cell(&#x, #row, #col)),
                };
                Expr::call(quote!(#cell #check), ty, true)
            }
            _ => return None,
        })
    }

    fn concat(&mut self, parts: &[Arg], place: PlaceId) -> Expr {
        let (mut text, mut args, mut fallible) = (String::new(), Vec::new(), false);
        for part in parts.iter().filter(|&part| *part != Arg::Null) {
            if let Arg::Const(value) = part {
                text += &value.to_string().replace('{', "{{").replace('}', "}}");
                continue;
            }
            let (is_variable, value) = (!self.is_waiting(part), self.read(part));
            fallible |= value.fallible;
            match value.ty {
                Ty::Bool => args.push(quote!(Scalar::Bool(#value))),
                Ty::Double => args.push(quote!(JavaDouble(#value))),
                _ if is_variable => {
                    text += &format!("{{{}}}", quote!(#value));
                    continue;
                }
                _ => args.push(quote!(#value)),
            }
            text += "{}";
        }
        // Only strings that are joined to strings can grow without bound.
        let may_double =
            parts.iter().filter(|part| part.var().is_some() && self.function.ty(part) >= Ty::Str).count() > 1;
        let tokens = match &args[..] {
            _ if may_double => {
                let check = self.module.check(place);
                quote!(concatenate(format_args!(#text #(, #args)*)) #check)
            }
            [only] if text == "{}" && parts.iter().all(|part| self.function.ty(part) != Ty::Int) => {
                quote!(#only.to_string())
            }
            _ => quote!(format!(#text #(, #args)*)),
        };
        Expr::call(tokens, Ty::Str, fallible || may_double)
    }

    fn builtin(&mut self, instruction: &Instruction, builtin: &'static Builtin) {
        let mut args = vec![self.context()];
        for (at, param) in builtin.params.iter().enumerate() {
            args.push(if param.kind == Kind::Rest {
                let rest: Vec<_> = instruction.args[at..].iter().map(|arg| self.value(arg)).collect();
                quote!(&[#(#rest),*])
            } else {
                self.argument(&instruction.args[at], param.kind)
            });
        }
        self.module.note_builtin(builtin, instruction);
        let (module, function) = (format_ident!("{}", builtin.module), format_ident!("{}", builtin.function));
        let (call, place) = (quote!(#module::#function(#(#args),*)), self.module.place(instruction.place));
        let types = instruction.args.iter().filter(|&arg| *arg != Arg::Null).map(|arg| self.function.ty(arg));
        let mut types = types.chain(instruction.results.iter().map(|&var| self.function.vars[var].ty));
        let call = if !self.module.generic && types.any(|ty| matches!(ty, Ty::Matrix | Ty::Frame)) {
            let label = instruction.op.label();
            quote!(Timed::start(cx, #label, #place).end(#call)?)
        } else {
            quote!(#call.at(#place)?)
        };
        let generic = self.module.generic;
        let adopt = |ty, x: &TokenStream| (generic && ty == Ty::Matrix).then(|| quote!(CowMatrix::<T>::from(#x)));
        self.bind(&instruction.results, call, tuple, adopt);
    }

    fn argument(&mut self, arg: &Arg, kind: Kind) -> TokenStream {
        let maybe = |this: &mut Self, kind| this.optional(arg, |this, arg| this.argument(arg, kind));
        match kind {
            Kind::Bool | Kind::Int | Kind::Double => self.typed(arg, kind.into()),
            Kind::Str if *arg == Arg::Null => quote!(""),
            Kind::Str if matches!(arg, Arg::Const(_)) => self.place_of(arg, Ty::Str),
            Kind::Matrix if self.module.generic => {
                let x = self.place_of(arg, Ty::Matrix);
                quote!(&#x.to_wide()?)
            }
            Kind::Any if self.function.ty(arg) != Ty::Value => {
                let x = self.value(arg);
                quote!(&#x)
            }
            Kind::Str | Kind::Matrix | Kind::Frame | Kind::List | Kind::Any => {
                let x = self.place_of(arg, kind.into());
                quote!(&#x)
            }
            Kind::OwnedMatrix => self.wide(arg),
            Kind::Owned | Kind::Rest => self.value(arg),
            Kind::MaybeBool => maybe(self, Kind::Bool),
            Kind::MaybeInt => maybe(self, Kind::Int),
            Kind::MaybeDouble => maybe(self, Kind::Double),
            Kind::MaybeStr => maybe(self, Kind::Str),
            Kind::MaybeMatrix => maybe(self, Kind::Matrix),
            Kind::MaybeAny => maybe(self, Kind::Any),
        }
    }

    fn fused(&mut self, instruction: &Instruction, fused: &Fused) {
        let Instruction { args, results, .. } = instruction;
        let function = self.function;
        let hot = self.module.is_small || self.loop_depth > 0 || self.module.calls.is_repeated(self.id);
        let kernel = self.module.kernel(function, instruction, fused, hot);
        let inputs: Vec<_> = args.iter().map(|arg| self.operand(arg, instruction)).collect();
        let (cx, comment) = (self.context(), self.module.quote_kernel(instruction, fused, false));
        self.push(comment);
        let array = |items: &[TokenStream]| quote!([#(#items),*]);
        let method = |ty| format_ident!("{}", if ty == Ty::Matrix { "matrix" } else { "scalar" });
        let is_final = |&var: &Var| self.locals.usage[var].is_temporary_at(self.position);
        if self.unwritten_result.take_if(|result| results[..] == [*result] && is_final(result)).is_some() {
            let out = ident(DESTINATION);
            self.push(quote!(#kernel.apply_into(#cx, [#(#inputs),*], #out)?;));
        } else if self.module.generic {
            let call = quote!(#kernel.apply::<T, _, _>(#cx, [#(#inputs),*])?);
            self.bind(results, call, array, |ty, x| (ty != Ty::Matrix).then(|| quote!(#x.into_number()?)));
        } else if let [result] = results[..] {
            let method = method(function.vars[result].ty);
            self.assign(result, quote!(#kernel.#method(#cx, [#(#inputs),*])?));
        } else {
            self.bind(results, quote!(#kernel.run(#cx, [#(#inputs),*])?), array, |ty, x| {
                let method = format_ident!("into_{}", method(ty));
                Some(quote!(#x.#method()))
            });
        }
    }

    fn operand(&mut self, arg: &Arg, instruction: &Instruction) -> TokenStream {
        let ty = if *arg == Arg::Null { Ty::Matrix } else { self.function.ty(arg) };
        let x = if ty.is_number() { self.typed(arg, Ty::Double) } else { self.place_of(arg, ty) };
        let check = (ty == Ty::Value).then(|| self.module.check(instruction.place));
        match (ty, matches!(arg, Arg::Read(_)), self.module.generic) {
            (Ty::Matrix, true, false) => quote!(Operand::Matrix(&#x)),
            (Ty::Matrix, false, false) => quote!(Operand::Owned(#x)),
            (Ty::Matrix, true, true) => quote!(#x.lend()),
            (Ty::Matrix, false, true) => x,
            (Ty::Value, _, false) => quote!(dynamic::operand(&#x) #check),
            (Ty::Value, _, true) => quote!(CowMatrix::try_from(&#x) #check),
            (_, _, false) => quote!(Operand::Scalar(#x)),
            (_, _, true) => quote!(CowMatrix::number(#x)),
        }
    }

    /// Assigns the results of a call. `shape` makes their pattern, and `convert` gives a result of a type from what
    /// the call returned for it, unless they are the same.
    fn bind(
        &mut self,
        results: &[Var],
        call: TokenStream,
        shape: impl Fn(&[TokenStream]) -> TokenStream,
        convert: impl Fn(Ty, &TokenStream) -> Option<TokenStream>,
    ) {
        let function = self.function;
        match *results {
            [] => return self.push(quote!(#call;)),
            [result] if shape(&[TokenStream::new()]).is_empty() => {
                return self.assign(result, convert(function.vars[result].ty, &call).unwrap_or(call));
            }
            _ => {}
        }
        let (mut patterns, mut later) = (Vec::new(), Vec::new());
        for &result in results {
            let (usage, ty) = (&self.locals.usage[result], function.vars[result].ty);
            if usage.reads == 0 || usage.starts_at(self.position) && convert(ty, &call).is_none() {
                patterns.push(self.pattern(result));
            } else {
                // A converted result hides what the call returned for it.
                let (starts, position) = (usage.starts_at(self.position), self.position);
                let name = if starts { self.declare(result, position) } else { self.temporary() };
                patterns.push(quote!(#name));
                later.push((result, convert(ty, &quote!(#name)).unwrap_or(quote!(#name))));
            }
        }
        let pattern = shape(&patterns);
        self.push(quote!(let #pattern = #call;));
        later.into_iter().for_each(|(result, value)| self.assign(result, value));
    }

    fn number(&mut self, arg: &Arg, ty: Ty) -> Expr {
        if *arg == Arg::Null { Expr::constant(&Scalar::Int(0)) } else { self.read(arg) }.convert(ty)
    }

    /// Something to borrow a `ty` from.
    fn place_of(&mut self, arg: &Arg, ty: Ty) -> TokenStream {
        if *arg == Arg::Null {
            return self.typed(arg, ty);
        }
        let x = self.read(arg);
        quote!(#x)
    }

    /// An owned value of the argument's own type.
    pub fn owned(&mut self, arg: &Arg) -> TokenStream {
        let (is_variable, x) = (arg.var().is_some() && !self.is_waiting(arg), self.read(arg));
        match arg {
            _ if x.ty == Ty::Str && !is_variable => quote!(Arc::from(#x)),
            Arg::Read(_) if !x.ty.is_number() => quote!(#x.clone()),
            _ => quote!(#x),
        }
    }

    /// An owned `ty`.
    pub fn typed(&mut self, arg: &Arg, ty: Ty) -> TokenStream {
        match ty {
            Ty::Value => self.value(arg),
            _ if ty.is_number() => {
                let x = self.number(arg, ty);
                quote!(#x)
            }
            Ty::Str if *arg == Arg::Null => quote!(Arc::default()),
            Ty::Matrix if *arg == Arg::Null && self.module.generic => quote!(CowMatrix::<T>::default()),
            _ if *arg == Arg::Null => {
                let ty = self.module.ty(ty, &quote!('_));
                quote!(#ty::default())
            }
            _ => self.owned(arg),
        }
    }

    /// An owned `Matrix` of doubles.
    fn wide(&mut self, arg: &Arg) -> TokenStream {
        if !self.module.generic {
            return self.typed(arg, Ty::Matrix);
        }
        let x = self.place_of(arg, Ty::Matrix);
        if matches!(arg, Arg::Read(_)) { quote!(#x.to_wide()?) } else { quote!(#x.into_wide()?) }
    }

    /// An owned `Value`.
    pub fn value(&mut self, arg: &Arg) -> TokenStream {
        let x = match self.function.ty(arg) {
            Ty::Value => return self.owned(arg),
            Ty::Matrix => self.wide(arg),
            Ty::Str if arg.var().is_none() || self.is_waiting(arg) => self.place_of(arg, Ty::Str),
            _ => self.owned(arg),
        };
        quote!(Value::from(#x))
    }

    pub fn optional(&mut self, arg: &Arg, present: impl FnOnce(&mut Self, &Arg) -> TokenStream) -> TokenStream {
        if *arg == Arg::Null {
            return quote!(None);
        }
        let x = present(self, arg);
        quote!(Some(#x))
    }
}
