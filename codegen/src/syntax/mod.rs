//! DML text to a syntax tree. The tree holds no meaning, and is never deeper than [`MAX_NESTING`].

mod expression;
mod lexer;
mod parser;

use std::rc::Rc;

use fusedml_kernel::{BinaryOp, Scalar, UnaryOp};
pub use parser::parse;

use crate::ir::Type;
use crate::source::Span;

/// The size of the largest script.
pub const MAX_SCRIPT_BYTES: usize = 16 << 20;

/// How deep blocks, `else if` arms, brackets and operands may lie within each other. Passes recurse this deep.
pub const MAX_NESTING: usize = 200;

#[derive(Debug, Default)]
pub struct Module {
    pub imports: Vec<Import>,
    pub functions: Vec<Rc<Definition>>,
    pub body: Vec<Statement>,
}

/// `source(path) as namespace`. The path starts with the folder of any `setwd` before it.
#[derive(Debug)]
pub struct Import {
    pub path: String,
    pub namespace: Rc<str>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Name {
    pub text: Rc<str>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Definition {
    pub name: Name,
    pub params: Vec<Param>,
    pub results: Vec<Param>,
    pub body: Vec<Statement>,
}

#[derive(Debug)]
pub struct Param {
    pub name: Name,
    pub ty: Type,
    pub default: Option<Expr>,
}

#[derive(Debug)]
pub struct Statement {
    pub kind: StatementKind,
    /// Of a compound statement, only the head.
    pub span: Span,
}

#[derive(Debug)]
pub enum StatementKind {
    /// With no target or several, the value is a call.
    Assign(Vec<Target>, Expr),
    /// `+=`.
    Accumulate(Target, Expr),
    If(Expr, Vec<Statement>, Vec<Statement>),
    While(Expr, Vec<Statement>),
    For(Box<For>),
}

#[derive(Debug)]
pub struct For {
    pub parallel: bool,
    pub counter: Name,
    pub from: Expr,
    pub to: Expr,
    pub step: Option<Expr>,
    pub options: Vec<Argument>,
    pub body: Vec<Statement>,
}

/// A variable, or a part of one.
#[derive(Debug)]
pub struct Target {
    pub name: Name,
    pub index: Option<Box<[Range; 2]>>,
    pub span: Span,
}

/// The rows or the columns of an index.
#[derive(Debug)]
pub enum Range {
    All,
    One(Expr),
    Between(Expr, Expr),
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum ExprKind {
    Literal(Scalar),
    Read(Target),
    /// `$name`, without the `$`.
    ScriptArgument(String),
    Unary(UnaryOp, Box<Expr>),
    /// Operators that apply from left to right. They are not nested, so that a long sum makes no deep tree.
    Chain(Box<Expr>, Vec<Link>),
    Call(Name, Vec<Argument>),
    /// `[a, b, ...]`.
    Brackets(Vec<Expr>),
}

#[derive(Debug)]
pub struct Link {
    pub op: Infix,
    pub span: Span,
    pub operand: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Infix {
    Cellwise(BinaryOp),
    MatMul,
}

#[derive(Debug)]
pub struct Argument {
    pub name: Option<Name>,
    pub value: Expr,
}

impl Range {
    pub fn bounds(&self) -> impl Iterator<Item = &Expr> {
        match self {
            Self::All => [None, None],
            Self::One(at) => [Some(at), None],
            Self::Between(first, last) => [Some(first), Some(last)],
        }
        .into_iter()
        .flatten()
    }
}

impl Target {
    pub fn bounds(&self) -> impl Iterator<Item = &Expr> {
        self.index.iter().flat_map(|index| index.iter()).flat_map(Range::bounds)
    }
}

impl Expr {
    /// Calls `visit` on this expression and on every one within it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        match &self.kind {
            ExprKind::Literal(_) | ExprKind::ScriptArgument(_) => {}
            ExprKind::Read(target) => target.bounds().for_each(|bound| bound.walk(visit)),
            ExprKind::Unary(_, operand) => operand.walk(visit),
            ExprKind::Chain(first, links) => {
                first.walk(visit);
                links.iter().for_each(|link| link.operand.walk(visit));
            }
            ExprKind::Call(_, args) => args.iter().for_each(|arg| arg.value.walk(visit)),
            ExprKind::Brackets(items) => items.iter().for_each(|item| item.walk(visit)),
        }
    }

    /// The name, if this is a plain variable.
    pub fn variable(&self) -> Option<&Name> {
        match &self.kind {
            ExprKind::Read(Target { name, index: None, .. }) => Some(name),
            _ => None,
        }
    }

    /// The text, if this is a string literal.
    pub fn string(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Literal(Scalar::Str(text)) => Some(text),
            _ => None,
        }
    }
}

impl Statement {
    pub fn targets(&self) -> &[Target] {
        match &self.kind {
            StatementKind::Assign(targets, _) => targets,
            StatementKind::Accumulate(target, _) => std::slice::from_ref(target),
            _ => &[],
        }
    }

    /// The expressions that it evaluates itself, outside its blocks.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        use StatementKind::*;
        let own = match &self.kind {
            Assign(_, value) | Accumulate(_, value) | If(value, ..) | While(value, _) => [Some(value), None, None],
            For(head) => [Some(&head.from), Some(&head.to), head.step.as_ref()],
        };
        own.into_iter().flatten().chain(self.targets().iter().flat_map(Target::bounds))
    }

    pub fn blocks(&self) -> impl Iterator<Item = &[Statement]> {
        match &self.kind {
            StatementKind::Assign(..) | StatementKind::Accumulate(..) => [None, None],
            StatementKind::If(_, then, otherwise) => [Some(&then[..]), Some(&otherwise[..])],
            StatementKind::While(_, body) => [Some(&body[..]), None],
            StatementKind::For(head) => [Some(&head.body[..]), None],
        }
        .into_iter()
        .flatten()
    }
}

/// Calls `visit` on every statement of the block, nested ones included.
pub fn walk<'a>(block: &'a [Statement], visit: &mut impl FnMut(&'a Statement)) {
    for statement in block {
        visit(statement);
        statement.blocks().for_each(|nested| walk(nested, visit));
    }
}
