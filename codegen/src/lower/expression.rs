//! Expressions other than calls.

use fusedml_kernel::{BinaryOp, Scalar, UnaryOp};

use super::Result;
use super::builder::{Builder, described};
use super::dependence::Use;
use crate::Diagnostic;
use crate::ir::{Op, Type, ValueId};
use crate::source::Span;
use crate::syntax::{Expr, ExprKind, Infix, Link, Range, Target};

/// The value of a name that needs no assignment.
pub fn constant(name: &str) -> Option<f64> {
    match name {
        "pi" => Some(std::f64::consts::PI),
        "Inf" => Some(f64::INFINITY),
        "NaN" => Some(f64::NAN),
        _ => None,
    }
}

impl Builder<'_, '_> {
    pub fn expression(&mut self, expression: &Expr) -> Result<ValueId> {
        let span = expression.span;
        match &expression.kind {
            ExprKind::Literal(value) => Ok(self.literal(value, span)),
            ExprKind::Read(target) if target.index.is_some() => {
                self.part(target, Use::Read).map(|part| self.emit(Op::Slice, &part, span))
            }
            ExprKind::Read(target) => {
                self.accesses.record(target, Use::Read, None);
                self.read(&target.name)
            }
            ExprKind::ScriptArgument(name) => self.script_argument(name, None, span),
            ExprKind::Unary(op, operand) => self.expression(operand).and_then(|x| self.unary(*op, x, span)),
            ExprKind::Chain(first, links) => {
                let first = self.expression(first)?;
                links.iter().try_fold(first, |left, link| self.link(left, link))
            }
            ExprKind::Call(name, args) => self.call(name, args, 1, span).map(|results| results[0]),
            ExprKind::Brackets(items) => {
                let items: Vec<_> = items.iter().map(|item| self.expression(item)).collect::<Result<_>>()?;
                Ok(self.row_value("list", &items, span))
            }
        }
    }

    fn literal(&mut self, value: &Scalar, span: Span) -> ValueId {
        if let Scalar::Str(text) = value {
            self.program.eval.mention(self.file, text, span);
        }
        self.constant(value.clone(), span)
    }

    fn link(&mut self, left: ValueId, Link { op, span, operand }: &Link) -> Result<ValueId> {
        let right = self.expression(operand)?;
        match *op {
            Infix::Cellwise(op) => self.binary(op, left, right, *span),
            Infix::MatMul => {
                let operands = [self.coerce(left, Type::Matrix, *span)?, self.coerce(right, Type::Matrix, *span)?];
                Ok(self.emit(Op::MatMul, &operands, *span))
            }
        }
    }

    pub fn unary(&mut self, op: UnaryOp, x: ValueId, span: Span) -> Result<ValueId> {
        match self.f.ty(x) {
            ty @ (Type::Str | Type::Frame | Type::List) => Err(misapplied(op.spelling(), ty, span)),
            _ => Ok(self.emit(Op::Unary(op), &[x], span)),
        }
    }

    pub fn binary(&mut self, op: BinaryOp, a: ValueId, b: ValueId, span: Span) -> Result<ValueId> {
        for (ty, other) in [(a, b), (b, a)].map(|(this, other)| (self.f.ty(this), self.f.ty(other))) {
            match (ty, other) {
                (Type::Matrix | Type::Frame | Type::List, Type::Str) if op == BinaryOp::Add => {
                    let hint = "`toString(X)` gives its text, and `as.scalar(X)` its one cell";
                    return self.fail(
                        Diagnostic::error(span, format!("{} cannot be joined to a string", described(ty))).note(hint),
                        span,
                    );
                }
                (Type::Str, _) if op == BinaryOp::Add => {}
                (Type::Str, _) if op.is_comparison() && other != Type::Matrix => {}
                (Type::Frame, _) if op.is_comparison() => {}
                (Type::Str | Type::Frame | Type::List, _) => return Err(misapplied(op.spelling(), ty, span)),
                _ => {}
            }
        }
        Ok(self.emit(Op::Binary(op), &[a, b], span))
    }

    /// The arguments of the slice that an indexed variable means.
    pub fn part(&mut self, target: &Target, usage: Use) -> Result<[ValueId; 5]> {
        let whole = self.read(&target.name)?;
        if self.f.ty(whole).is_scalar() {
            let message = format!("`{}` is {}, which cannot be indexed", target.name.text, described(self.f.ty(whole)));
            return Err(Diagnostic::error(target.span, message));
        }
        let mut bounds = [whole; 4];
        for (range, ends) in target.index.iter().flat_map(|index| index.iter()).zip(bounds.as_chunks_mut().0) {
            *ends = match range {
                Range::All => [self.null(target.span); 2],
                Range::One(at) => [self.bound(at, whole)?; 2],
                Range::Between(first, last) => [self.bound(first, whole)?, self.bound(last, whole)?],
            };
        }
        self.accesses.record(target, usage, Some(bounds));
        Ok([whole, bounds[0], bounds[1], bounds[2], bounds[3]])
    }

    fn bound(&mut self, bound: &Expr, whole: ValueId) -> Result<ValueId> {
        let value = self.expression(bound)?;
        if self.f.ty(value) == Type::Str && self.f.ty(whole) == Type::Matrix {
            return Err(Diagnostic::error(bound.span, "the index of a matrix cannot be a string"));
        }
        self.coerce(value, Type::Scalar, bound.span)
    }

    /// `$name`, or `ifdef($name, default)`.
    pub fn script_argument(&mut self, name: &str, default: Option<&Expr>, span: Span) -> Result<ValueId> {
        let options = self.program.options;
        match (options.arguments.get(name), default) {
            (Some(text), _) => Ok(self.literal(&Scalar::of_argument(text), span)),
            (None, _) if options.late_arguments => self.late_argument(name, default, span),
            (None, Some(default)) => self.expression(default),
            (None, None) => {
                let hint = format!("pass `{name}=VALUE`, or give it a default with `ifdef(${name}, VALUE)`");
                let error = Diagnostic::error(span, format!("the argument `${name}` was not given"));
                Err(error.suggest(name, options.arguments.keys().map(|given| &given[..])).note(hint))
            }
        }
    }

    fn late_argument(&mut self, name: &str, default: Option<&Expr>, span: Span) -> Result<ValueId> {
        let name = self.constant(name, span);
        let Some(default) = default else { return Ok(self.row_value("__argument", &[name], span)) };
        let is_absent = self.row_value("__has_argument", &[name], span);
        let is_absent = self.emit(Op::Unary(UnaryOp::Not), &[is_absent], span);
        // An argument whose default is a number must be one too, so that operators on it can fuse.
        let mut ty = Type::Scalar;
        let chosen = self.choose(is_absent, span, |builder, is_absent| {
            let value =
                if is_absent { builder.expression(default)? } else { builder.row_value("__argument", &[name], span) };
            if is_absent && builder.f.ty(value).is_number() {
                ty = Type::Number;
            }
            Ok(vec![if is_absent { value } else { builder.coerce(value, ty, span)? }])
        })?;
        Ok(chosen[0])
    }
}

fn misapplied(operator: &str, ty: Type, span: Span) -> Diagnostic {
    let error = Diagnostic::error(span, format!("`{operator}` does not take {}", described(ty)));
    match ty {
        Type::Frame => error.note("`as.matrix` converts a frame of numbers"),
        Type::List => error.note("an entry of a list is a list itself, until `as.scalar` or `as.matrix` unwraps it"),
        _ => error,
    }
}
