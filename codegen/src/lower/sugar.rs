//! The builtins that are operators of the IR, or short combinations of them, so that they can fuse.

use fusedml_kernel::{AggOp, Axis, BinaryOp, Scalar, UnaryOp};

use super::Result;
use super::builder::{Builder, described};
use super::call::{Given, missing};
use crate::Diagnostic;
use crate::ir::{Op, Type, ValueId};
use crate::source::Span;
use crate::syntax::{Argument, ExprKind, Name};

#[derive(Clone, Copy, PartialEq)]
pub enum Sugar {
    Unary(UnaryOp),
    Binary(BinaryOp),
    Aggregate(AggOp, Axis),
    Deviation(Axis),
    /// `min` and `max`, of one matrix or cell by cell.
    Extreme(AggOp, BinaryOp),
    /// A binary operator that a string names.
    Named,
    Cast(Type),
    Log,
    Mean,
    Select,
    Transpose,
    Rows,
    Cols,
    Length,
    Matrix,
    Seq,
    Identity,
    List,
    Exists,
    Ifdef,
    Eval(Type),
}

#[rustfmt::skip]
const TABLE: &[(&str, Sugar)] = {
    use {AggOp as A, Axis::*, BinaryOp as B, Sugar::*, UnaryOp as U};
    &[
        ("ceiling", Unary(U::Ceil)), ("is.na", Unary(U::IsNan)), ("isNA", Unary(U::IsNan)),
        ("isNaN", Unary(U::IsNan)), ("isInf", Unary(U::IsInfinite)), ("log", Log),
        ("sum", Aggregate(A::Sum, All)), ("rowSums", Aggregate(A::Sum, Row)), ("colSums", Aggregate(A::Sum, Col)),
        ("mean", Mean), ("avg", Mean), ("rowMeans", Aggregate(A::Mean, Row)), ("colMeans", Aggregate(A::Mean, Col)),
        ("prod", Aggregate(A::Prod, All)), ("rowProds", Aggregate(A::Prod, Row)), ("colProds", Aggregate(A::Prod, Col)),
        ("var", Aggregate(A::Var, All)), ("rowVars", Aggregate(A::Var, Row)), ("colVars", Aggregate(A::Var, Col)),
        ("sd", Deviation(All)), ("rowSds", Deviation(Row)), ("colSds", Deviation(Col)),
        ("min", Extreme(A::Min, B::Min)), ("rowMins", Aggregate(A::Min, Row)), ("colMins", Aggregate(A::Min, Col)),
        ("max", Extreme(A::Max, B::Max)), ("rowMaxs", Aggregate(A::Max, Row)), ("colMaxs", Aggregate(A::Max, Col)),
        ("pmin", Extreme(A::Min, B::Min)), ("rowIndexMin", Aggregate(A::IndexMin, Row)),
        ("pmax", Extreme(A::Max, B::Max)), ("rowIndexMax", Aggregate(A::IndexMax, Row)),
        ("outer", Named), ("ppred", Named), ("ifelse", Select), ("t", Transpose),
        ("as.integer", Cast(Type::Int)), ("as.double", Cast(Type::Double)),
        ("as.logical", Cast(Type::Bool)), ("as.boolean", Cast(Type::Bool)),
        ("as.scalar", Cast(Type::Scalar)), ("castAsScalar", Cast(Type::Scalar)),
        ("nrow", Rows), ("ncol", Cols), ("length", Length), ("matrix", Matrix), ("seq", Seq),
        ("compress", Identity), ("decompress", Identity), ("list", List), ("exists", Exists), ("ifdef", Ifdef),
        ("eval", Eval(Type::Matrix)), ("evalList", Eval(Type::List)),
    ]
};

fn entries() -> impl Iterator<Item = (&'static str, Sugar)> {
    let unary = UnaryOp::ALL.iter().map(|&op| (op.spelling(), Sugar::Unary(op)));
    let binary = BinaryOp::ALL.iter().map(|&op| (op.spelling(), Sugar::Binary(op)));
    TABLE.iter().copied().chain(unary).chain(binary).filter(|(name, _)| name.starts_with(char::is_alphabetic))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    entries().map(|(name, _)| name)
}

impl Sugar {
    pub fn find(name: &str) -> Option<Self> {
        entries().find(|&(known, _)| known == name).map(|(_, sugar)| sugar)
    }

    /// Its parameters, and how many of them are needed.
    fn params(self) -> (&'static [&'static str], usize) {
        match self {
            Self::Binary(_) => (&["a", "b"], 2),
            Self::Named => (&["a", "b", "operator"], 3),
            Self::Log => (&["x", "base"], 1),
            Self::Mean => (&["x", "weights"], 1),
            Self::Select => (&["test", "yes", "no"], 3),
            Self::Matrix => (&["data", "rows", "cols", "byrow"], 3),
            Self::Seq => (&["from", "to", "incr"], 2),
            Self::Eval(_) => (&["name"], 1),
            _ => (&["x"], 1),
        }
    }
}

impl Builder<'_, '_> {
    pub fn sugar(&mut self, sugar: Sugar, name: &Name, args: &[Argument], span: Span) -> Result<ValueId> {
        match sugar {
            Sugar::List => return self.list(args, span),
            Sugar::Exists => return self.exists(args, span),
            Sugar::Ifdef => return self.ifdef(args, span),
            _ => {}
        }
        let (params, needed) = sugar.params();
        // SystemDS's library has an `ifelse` with a stray name on an argument.
        let has_rest =
            matches!(sugar, Sugar::Extreme(..) | Sugar::Eval(_)) || (sugar == Sugar::Select && args.len() == 3);
        let reads = self.accesses.list.len();
        let matched = self.arguments(name, params, has_rest, args)?;
        if let Some(absent) = matched.slots[..needed].iter().position(Option::is_none) {
            return Err(missing(name, params[absent], params, span));
        }
        // No `parfor` can change the shape of a result.
        if matches!(sugar, Sugar::Rows | Sugar::Cols | Sugar::Length) && args[0].value.variable().is_some() {
            self.accesses.list.truncate(reads);
        }
        let given: Vec<_> = matched.slots.into_iter().flatten().chain(matched.rest).collect();
        self.apply(sugar, &given, span)
    }

    fn apply(&mut self, sugar: Sugar, args: &[Given], span: Span) -> Result<ValueId> {
        let (x, ty) = (args[0].value, self.f.ty(args[0].value));
        let values: Vec<_> = args.iter().map(|arg| arg.value).collect();
        Ok(match (sugar, &args[1..]) {
            // SystemDS's `glm` ends a loop on NaN only because SystemDS rounds that to 0.
            (Sugar::Unary(UnaryOp::Round), _)
                if ty.is_scalar() && self.program.modules.systemds_builtin(self.file).is_some() =>
            {
                let (is_nan, zero) = (self.unary(UnaryOp::IsNan, x, span)?, self.constant(0.0, span));
                let rounded = self.unary(UnaryOp::Round, x, span)?;
                self.emit(Op::Select, &[is_nan, zero, rounded], span)
            }
            (Sugar::Unary(op), _) => self.unary(op, x, span)?,
            (Sugar::Binary(op), _) => self.binary(op, x, values[1], span)?,
            (Sugar::Aggregate(op, axis), _) => self.aggregate(op, axis, args[0], span)?,
            (Sugar::Deviation(axis), _) => {
                let variance = self.aggregate(AggOp::Var, axis, args[0], span)?;
                self.unary(UnaryOp::Sqrt, variance, span)?
            }
            (Sugar::Extreme(op, _), []) => self.aggregate(op, Axis::All, args[0], span)?,
            (Sugar::Extreme(_, op), more) => {
                let extreme = more.iter().try_fold(x, |a, b| self.binary(op, a, b.value, span))?;
                let is_double = more.len() > 1 && self.f.ty(extreme).is_scalar();
                if is_double { self.coerce(extreme, Type::Double, span)? } else { extreme }
            }
            (Sugar::Named, _) => self.binary(self.named_operator(args[2])?, x, values[1], span)?,
            // Unlike a conversion, it also unwraps a frame or a list.
            (Sugar::Cast(Type::Scalar), _) if ty == Type::Any => self.as_scalar(x, span),
            (Sugar::Cast(to), _) => self.coerce(x, to, span)?,
            (Sugar::Log, [base]) => {
                let (x, base) = (self.unary(UnaryOp::Log, x, span)?, self.unary(UnaryOp::Log, base.value, span)?);
                self.binary(BinaryOp::Div, x, base, span)?
            }
            (Sugar::Log, _) => self.unary(UnaryOp::Log, x, span)?,
            (Sugar::Mean, []) => self.aggregate(AggOp::Mean, Axis::All, args[0], span)?,
            (Sugar::Mean, _) => {
                let args = self.coerce_all(args, Type::Matrix)?;
                self.row_value("__weighted_mean", &args, span)
            }
            (Sugar::Select, _) => self.emit(Op::Select, &values, span),
            (Sugar::Transpose, _) => {
                let x = if matches!(ty, Type::Frame | Type::Any) { x } else { self.coerce(x, Type::Matrix, span)? };
                self.emit(Op::Transpose, &[x], span)
            }
            (Sugar::Rows | Sugar::Cols, _) if ty.is_number() || ty == Type::Str => {
                return Err(Diagnostic::error(args[0].span, format!("{} has no rows or columns", described(ty))));
            }
            (Sugar::Rows, _) => self.emit(Op::Rows, &[x], span),
            (Sugar::Cols, _) => self.emit(Op::Cols, &[x], span),
            (Sugar::Length, _) if ty == Type::Matrix => {
                let (rows, cols) = (self.emit(Op::Rows, &[x], span), self.emit(Op::Cols, &[x], span));
                self.binary(BinaryOp::Mul, rows, cols, span)?
            }
            (Sugar::Length, _) => self.row_value("length", &[x], span),
            (Sugar::Matrix, _) => self.matrix(args, span)?,
            (Sugar::Seq, _) => {
                let mut bounds = self.coerce_all(args, Type::Number)?;
                bounds.resize_with(3, || self.null(span));
                self.emit(Op::Seq, &bounds, span)
            }
            (Sugar::Eval(result), _) => {
                let name = self.coerce(x, Type::Str, args[0].span)?;
                self.eval(result, name, &values[1..], span)
            }
            (Sugar::Identity | Sugar::List | Sugar::Exists | Sugar::Ifdef, _) => x,
        })
    }

    fn coerce_all(&mut self, args: &[Given], to: Type) -> Result<Vec<ValueId>> {
        args.iter().map(|arg| self.coerce(arg.value, to, arg.span)).collect()
    }

    fn aggregate(&mut self, op: AggOp, axis: Axis, x: Given, span: Span) -> Result<ValueId> {
        let x = self.coerce(x.value, Type::Matrix, x.span)?;
        Ok(self.emit(Op::Aggregate(op, axis), &[x], span))
    }

    fn named_operator(&self, operator: Given) -> Result<BinaryOp> {
        let name = self.f.stamp(operator.value).constant.as_ref().map(Scalar::to_text).unwrap_or_default();
        let name = name.replace("&&", "&").replace("||", "|");
        BinaryOp::ALL.iter().copied().find(|op| op.spelling() == name).ok_or_else(|| {
            let known: Vec<_> = BinaryOp::ALL.iter().map(|op| op.spelling()).collect();
            let error = Diagnostic::error(operator.span, "expected a constant string that names an operator");
            error.note(format!("the operators are {}", known.join(" ")))
        })
    }

    fn matrix(&mut self, args: &[Given], span: Span) -> Result<ValueId> {
        let (data, shape) = (args[0].value, self.coerce_all(&args[1..3], Type::Int)?);
        let data = match self.f.ty(data) {
            ty if ty.is_number() => return Ok(self.emit(Op::Fill, &[data, shape[0], shape[1]], span)),
            Type::List | Type::Frame => self.row_value("as.matrix", &[data], span),
            _ => data,
        };
        let by_row = self.coerce_all(&args[3..], Type::Bool)?.pop().unwrap_or_else(|| self.constant(true, span));
        Ok(self.row_value("__matrix", &[data, shape[0], shape[1], by_row], span))
    }

    fn list(&mut self, args: &[Argument], span: Span) -> Result<ValueId> {
        let has_names = args.iter().any(|arg| arg.name.is_some());
        let mut values = Vec::new();
        for Argument { name, value } in args {
            match name {
                Some(name) => values.push(self.constant(&*name.text, name.span)),
                None if has_names => {
                    return Err(Diagnostic::error(value.span, "name all the entries of a list, or none"));
                }
                None => {}
            }
            values.push(self.expression(value)?);
        }
        Ok(self.row_value(if has_names { "__named_list" } else { "list" }, &values, span))
    }

    fn exists(&mut self, args: &[Argument], span: Span) -> Result<ValueId> {
        let name = match args {
            [arg] => arg.value.variable().map(|name| &*name.text).or(arg.value.string()),
            _ => None,
        };
        let name = name.ok_or_else(|| Diagnostic::error(span, "`exists` takes a variable, or its name in quotes"))?;
        let binding = self.variables.get(name).copied();
        Ok(binding.and_then(|binding| binding.assigned).unwrap_or_else(|| self.constant(binding.is_some(), span)))
    }

    fn ifdef(&mut self, args: &[Argument], span: Span) -> Result<ValueId> {
        match args {
            [first, default] if let ExprKind::ScriptArgument(name) = &first.value.kind => {
                self.script_argument(name, Some(&default.value), span)
            }
            _ => Err(Diagnostic::error(span, "`ifdef` is called as `ifdef($name, default)`")),
        }
    }
}
