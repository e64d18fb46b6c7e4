//! Calls: finding the function, and matching arguments to its parameters.

use super::Result;
use super::builder::Builder;
use super::modules::Callee;
use super::sugar::{self, Sugar};
use crate::builtins::{self, Builtin, Kind};
use crate::ir::{Op, Stamp, Type, ValueId};
use crate::source::Span;
use crate::syntax::{Argument, Name};
use crate::{Diagnostic, library};

/// How deep the defaults of parameters may call functions that use defaults.
const MAX_OPEN_DEFAULTS: usize = 3;

/// An argument's value, and where it was written.
#[derive(Clone, Copy)]
pub struct Given {
    pub value: ValueId,
    pub span: Span,
}

/// The arguments of one call: one slot for each parameter, then any that are left over.
pub struct Matched {
    pub slots: Vec<Option<Given>>,
    pub rest: Vec<Given>,
}

impl Builder<'_, '_> {
    /// Gives at least `wanted` results.
    pub fn call(&mut self, name: &Name, args: &[Argument], wanted: usize, span: Span) -> Result<Vec<ValueId>> {
        let results = if let Some(callee) = self.program.modules.find(self.file, name)? {
            self.call_written(&callee, name, args, wanted, span)?
        } else if let Some(sugar) = Sugar::find(&name.text) {
            vec![self.sugar(sugar, name, args, span)?]
        } else if let Some(builtin) = native(&name.text) {
            self.call_row(builtin, name, args, span)?
        } else if let Some(callee) = self.program.modules.builtin(self.file, &name.text, Some(name.span))? {
            self.call_written(&callee, name, args, wanted, span)?
        } else {
            self.unknown(name, wanted)?
        };
        match results.len() {
            count if count >= wanted => Ok(results),
            0 => Err(Diagnostic::error(span, format!("`{}` gives no result", name.text))),
            count => Err(Diagnostic::error(
                span,
                format!("`{}` gives {}, not {wanted}", name.text, counted(count, "result")),
            )),
        }
    }

    fn unknown(&mut self, name: &Name, wanted: usize) -> Result<Vec<ValueId>> {
        let text = &*name.text;
        if let Some((_, reason)) = builtins::LEFT_OUT.iter().find(|(names, _)| names.contains(&text)) {
            let message = format!("fusedml leaves out SystemDS's builtin `{text}`: {reason}");
            return Ok(vec![self.fail(Diagnostic::error(name.span, message), name.span)?; wanted]);
        }
        let error = Diagnostic::error(name.span, format!("there is no function `{text}`"));
        if library::systemds_names().any(|known| known == text) {
            return Err(
                error.note("SystemDS's library has it: pass `--lib SystemDS.jar`, or set FUSEDML_LIB to that path")
            );
        }
        let natives =
            builtins::all().iter().flat_map(|builtin| builtin.names).copied().filter(|name| !name.starts_with("__"));
        let builtins = natives.chain(sugar::names()).chain(library::systemds_names());
        Err(error
            .suggest(text, builtins.map(|name| -> &str { name }).chain(self.program.modules.function_names(self.file))))
    }

    /// Evaluates the arguments in order. Named ones take their parameters, and the others fill those that remain.
    /// With `has_rest`, as in SystemDS, an unknown name is ignored.
    pub fn arguments(&mut self, name: &Name, params: &[&str], has_rest: bool, args: &[Argument]) -> Result<Matched> {
        let mut slots = vec![None; params.len()];
        let mut positional = Vec::new();
        for arg in args {
            let given = Given { value: self.expression(&arg.value)?, span: arg.value.span };
            let position = arg.name.as_ref().and_then(|label| params.iter().position(|&param| param == &*label.text));
            match (&arg.name, position) {
                (Some(label), Some(at)) if slots[at].is_some() => {
                    return Err(Diagnostic::error(label.span, format!("the argument `{}` is given twice", label.text)));
                }
                (_, Some(at)) => slots[at] = Some(given),
                (Some(label), None) if !has_rest => {
                    let error =
                        Diagnostic::error(label.span, format!("`{}` has no parameter `{}`", name.text, label.text));
                    return Err(error.suggest(&label.text, params.iter().copied()).note(signature(name, params)));
                }
                _ => positional.push(given),
            }
        }
        let mut positional = positional.into_iter();
        slots.iter_mut().filter(|slot| slot.is_none()).for_each(|slot| *slot = positional.next());
        let rest: Vec<_> = positional.collect();
        if let Some(extra) = rest.first().filter(|_| !has_rest) {
            let message =
                format!("`{}` takes at most {}, not {}", name.text, counted(params.len(), "argument"), args.len());
            return Err(Diagnostic::error(extra.span, message).note(signature(name, params)));
        }
        Ok(Matched { slots, rest })
    }

    fn call_row(
        &mut self,
        builtin: &'static Builtin,
        name: &Name,
        args: &[Argument],
        span: Span,
    ) -> Result<Vec<ValueId>> {
        let params: Vec<_> =
            builtin.params.iter().filter(|param| param.kind != Kind::Rest).map(|param| param.name).collect();
        let Matched { slots, rest } = self.arguments(name, &params, params.len() < builtin.params.len(), args)?;
        let mut values = Vec::new();
        for (param, slot) in builtin.params.iter().zip(slots) {
            let (ty, is_optional) = declared(param.kind);
            values.push(match (slot, &param.default) {
                (Some(given), _) => self.coerce(given.value, ty, given.span)?,
                (None, Some(_))
                    if (builtin.is("unique") && param.name == "order")
                        && let Some(caller) = self.program.modules.systemds_builtin(self.file) =>
                {
                    // The results of SystemDS's library show its order, which is another after an `rbind`.
                    self.constant(if caller == "union" { "appearance" } else { "hash" }, span)
                }
                (None, Some(default)) => self.constant(default.clone(), span),
                (None, None) if is_optional => self.null(span),
                (None, None) if builtin.is("print") => self.constant("", span),
                (None, None) => self.fail(missing(name, param.name, &params, span), span)?,
            });
        }
        values.extend(rest.iter().map(|given| given.value));
        if builtin.is("read") {
            self.state_data_type(builtin, &mut values, span);
        }
        self.stopped |= builtin.is("stop");
        let node = self.node(Op::Builtin(builtin), &values, span);
        Ok(self.f[node].results.to_vec())
    }

    fn call_written(
        &mut self,
        callee: &Callee,
        name: &Name,
        args: &[Argument],
        wanted: usize,
        span: Span,
    ) -> Result<Vec<ValueId>> {
        let params: Vec<_> = callee.params.iter().map(|param| &*param.name.text).collect();
        let slots = self.arguments(name, &params, false, args)?.slots;
        let takes_scalar = matches!(slots.first(), Some(Some(first)) if self.f.ty(first.value).is_scalar());
        let version = self.program.modules.on_scalars(callee).filter(|_| takes_scalar);
        let callee = version.as_ref().unwrap_or(callee);
        let mut values = Vec::new();
        for (param, slot) in callee.params.iter().zip(&slots) {
            values.push(slot.map(|given| self.coerce(given.value, param.ty, given.span)).transpose()?);
        }
        for at in 0..values.len() {
            if values[at].is_none() {
                values[at] =
                    Some(self.default(callee, at, &values)?.ok_or_else(|| missing(name, params[at], &params, span))?);
            }
        }
        Ok(self.invoke(callee, &values.into_iter().flatten().collect::<Vec<_>>(), wanted, span))
    }

    /// The default of a parameter, if it has one. It sees the callee's file, and the arguments known so far.
    pub fn default(&mut self, callee: &Callee, at: usize, known: &[Option<ValueId>]) -> Result<Option<ValueId>> {
        let Some(default) = &callee.params[at].default else { return Ok(None) };
        if self.open_defaults == MAX_OPEN_DEFAULTS {
            return Err(Diagnostic::error(
                default.span,
                format!("defaults are nested more than {MAX_OPEN_DEFAULTS} deep"),
            ));
        }
        let known =
            callee.params.iter().zip(known).filter_map(|(param, &value)| Some((param.name.text.clone(), value?)));
        self.open_defaults += 1;
        let value = self.in_scope(default.span.file, known, |builder| builder.expression(default));
        self.open_defaults -= 1;
        self.coerce(value?, callee.params[at].ty, default.span).map(Some)
    }

    /// Calls a function with arguments of its types, for at most `wanted` results.
    pub fn invoke(&mut self, callee: &Callee, args: &[ValueId], wanted: usize, span: Span) -> Vec<ValueId> {
        let results = &callee.results[..wanted.min(callee.results.len())];
        let id = self.program.request(callee, results.len());
        let node = self.node(Op::Call(id), args, span);
        results.iter().map(|result| self.f.add_result(node, Stamp::of(result.ty))).collect()
    }
}

fn native(name: &str) -> Option<&'static Builtin> {
    builtins::find(if name.eq_ignore_ascii_case("rand") { "rand" } else { name }).filter(|_| !name.starts_with("__"))
}

/// The type of a parameter of this kind, and whether it can be left out.
fn declared(kind: Kind) -> (Type, bool) {
    use Kind::*;
    let ty = match kind {
        Bool | MaybeBool => Type::Bool,
        Int | MaybeInt => Type::Int,
        Double | MaybeDouble => Type::Double,
        Str | MaybeStr => Type::Str,
        Matrix | OwnedMatrix | MaybeMatrix => Type::Matrix,
        Frame => Type::Frame,
        List => Type::List,
        Any | Owned | MaybeAny | Rest => Type::Any,
    };
    (ty, matches!(kind, MaybeBool | MaybeInt | MaybeDouble | MaybeStr | MaybeMatrix | MaybeAny))
}

pub fn missing(name: &Name, param: &str, params: &[&str], span: Span) -> Diagnostic {
    Diagnostic::error(span, format!("`{}` needs the argument `{param}`", name.text)).note(signature(name, params))
}

fn signature(name: &Name, params: &[&str]) -> String {
    format!("it is called as `{}({})`", name.text, params.join(", "))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
