//! `eval` and `evalList` become calls of generated functions, which compare the name with each that it could be.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use fusedml_kernel::BinaryOp;

use super::builder::Builder;
use super::modules::Callee;
use super::{Lowering, Result};
use crate::Diagnostic;
use crate::ir::{FuncId, Op, Stamp, Type, ValueId};
use crate::source::{FileId, Span};
use crate::syntax::Name;

#[derive(Default)]
pub struct Uses {
    /// Each with its result's type, and the span of its first call.
    dispatchers: Vec<(Type, FuncId, Span)>,
    /// The files that call `eval`. It can name their functions.
    files: BTreeSet<FileId>,
    /// The string literals that have not been looked up yet.
    mentions: Vec<(FileId, Arc<str>, Span)>,
}

impl Uses {
    pub fn mention(&mut self, file: FileId, text: &Arc<str>, span: Span) {
        let function = text.rsplit("::").next().unwrap_or_default();
        if (1..100).contains(&function.len())
            && function.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            self.mentions.push((file, text.clone(), span));
        }
    }
}

impl Lowering<'_> {
    /// Lowers every function that `eval` can name, which may name more, and then the dispatchers.
    pub(super) fn dispatchers(&mut self, main: FileId) -> Result<()> {
        let mut callees = BTreeMap::<Rc<str>, Callee>::new();
        let mut built = (0, 0);
        for name in &self.options.keep {
            let unknown = || Diagnostic::error(None, format!("`--keep {name}` names no function of the library"));
            let span = Span { file: main, start: 0, end: 0 };
            callees.insert(name[..].into(), self.named(main, name, span)?.ok_or_else(unknown)?);
        }
        while !self.eval.dispatchers.is_empty() && self.errors.is_empty() {
            for file in [main].into_iter().chain(self.eval.files.clone()) {
                for callee in self.modules.functions(file) {
                    callees.entry(callee.name.text.clone()).or_insert(callee);
                }
            }
            for (file, name, span) in std::mem::take(&mut self.eval.mentions) {
                if !callees.contains_key(&*name) {
                    callees.extend(self.named(file, &name, span)?.map(|callee| (name[..].into(), callee)));
                }
            }
            let wanted = (callees.len(), self.eval.dispatchers.len());
            if std::mem::replace(&mut built, wanted) == wanted {
                break;
            }
            for (result, id, span) in self.eval.dispatchers.clone() {
                self.functions[id] =
                    crate::ir::Function::new(self.functions[id].name.clone(), self.functions[id].place);
                Builder::new(self, id, main).dispatcher(result, &callees, span)?;
            }
            self.drain();
        }
        Ok(())
    }

    fn named(&mut self, file: FileId, name: &str, span: Span) -> Result<Option<Callee>> {
        match self.modules.find(file, &Name { text: name.into(), span }) {
            Ok(None) => self.modules.builtin(file, name, Some(span)),
            found => Ok(found.ok().flatten()),
        }
    }
}

impl Builder<'_, '_> {
    pub fn eval(&mut self, result: Type, name: ValueId, args: &[ValueId], span: Span) -> ValueId {
        self.program.eval.files.insert(self.file);
        let known = self.program.eval.dispatchers.iter().find(|&&(ty, ..)| ty == result).map(|&(_, id, _)| id);
        let id = known.unwrap_or_else(|| {
            let id = self.program.declare(if result == Type::List { "evalList" } else { "eval" }, span);
            self.program.eval.dispatchers.push((result, id, span));
            id
        });
        let args = self.row_value("list", args, span);
        let node = self.node(Op::Call(id), &[name, args], span);
        let [value, is_known] = [result, Type::Bool].map(|ty| self.f.add_result(node, Stamp::of(ty)));
        self.row("__eval_check", &[name, is_known], span);
        value
    }

    fn dispatcher(mut self, result: Type, callees: &BTreeMap<Rc<str>, Callee>, span: Span) -> Result<()> {
        let [name, args] = [Type::Str, Type::List].map(|ty| self.f.add_param(self.f.body, Stamp::of(ty)));
        let callees: Vec<_> = callees.iter().collect();
        let results = self.search(result, [name, args], &callees, span)?;
        self.finish(results);
        Ok(())
    }

    /// A binary search, so that the branches nest no deeper than a logarithm. Gives the result, and whether the name
    /// is known, which the caller checks so that the error names its place.
    fn search(
        &mut self,
        result: Type,
        params: [ValueId; 2],
        callees: &[(&Rc<str>, &Callee)],
        span: Span,
    ) -> Result<Vec<ValueId>> {
        let [name, args] = params;
        let (low, high) = callees.split_at(callees.len() / 2);
        let Some(&(pivot, callee)) = high.first() else {
            let nothing = if result == Type::List { args } else { self.zero_matrix(span) };
            return Ok(vec![nothing, self.constant(false, span)]);
        };
        let label = self.constant(&**pivot, span);
        let test = self.binary(if low.is_empty() { BinaryOp::Eq } else { BinaryOp::Lt }, name, label, span)?;
        self.choose(test, span, |builder, holds| match (low.is_empty(), holds) {
            (true, true) => Ok(vec![builder.dispatch(result, callee, label, args)?, builder.constant(true, span)]),
            (true, false) => builder.search(result, params, &[], span),
            (false, _) => builder.search(result, params, if holds { low } else { high }, span),
        })
    }

    fn zero_matrix(&mut self, span: Span) -> ValueId {
        let zero = self.constant(0.0, span);
        self.row_value("as.matrix", &[zero], span)
    }

    fn dispatch(&mut self, result: Type, callee: &Callee, name: ValueId, args: ValueId) -> Result<ValueId> {
        let span = callee.name.span;
        let spreads = !matches!(&callee.params[..], [only] if only.ty == Type::List);
        let mut request = vec![args, name, self.constant(spreads, span)];
        request.extend(callee.params.iter().map(|param| self.constant(&*param.name.text, span)));
        let args = self.row_value("__eval_arguments", &request, span);
        let mut values = Vec::new();
        for (at, param) in callee.params.iter().enumerate() {
            let position = self.constant(at as i64, span);
            let entry = self.row("__eval_argument", &[args, position], span);
            let (given, is_given) = (self.f[entry].results[0], self.f[entry].results[1]);
            let value = self.choose(is_given, span, |builder, is_given| {
                if is_given {
                    return Ok(vec![builder.coerce(given, param.ty, param.name.span)?]);
                }
                let default = builder.default(callee, at, &values).ok().flatten();
                Ok(vec![default.unwrap_or_else(|| {
                    builder.stop(&format!("`{}` needs the argument `{}`", callee.name.text, param.name.text), span);
                    builder.null(span)
                })])
            })?;
            values.push(Some(value[0]));
        }
        let values: Vec<_> = values.into_iter().flatten().collect();
        let results = self.invoke(callee, &values, if result == Type::List { usize::MAX } else { 1 }, span);
        if result == Type::List {
            let names = callee.results.iter().map(|result| self.constant(&*result.name.text, span));
            let pairs: Vec<_> = names.zip(results).flat_map(|(name, value)| [name, value]).collect();
            return Ok(self.row_value("__named_list", &pairs, span));
        }
        Ok(if results.is_empty() { self.zero_matrix(span) } else { self.row_value("as.matrix", &results, span) })
    }
}
