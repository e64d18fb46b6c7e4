//! Precedence climbing over expressions.

use fusedml_kernel::{BinaryOp, Scalar, UnaryOp};

use super::lexer::{Token, unquote};
use super::parser::{Parser, Result};
use super::{Argument, Expr, ExprKind, Infix, Link, Range, Target};
use crate::Diagnostic;

/// Loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Lowest,
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Product,
    Modulus,
    MatMul,
    Sign,
    Power,
}

impl Infix {
    fn precedence(self) -> Precedence {
        match self {
            Self::Cellwise(BinaryOp::Or) => Precedence::Or,
            Self::Cellwise(BinaryOp::And) => Precedence::And,
            Self::Cellwise(BinaryOp::Add | BinaryOp::Sub) => Precedence::Sum,
            Self::Cellwise(BinaryOp::Mul | BinaryOp::Div) => Precedence::Product,
            Self::Cellwise(BinaryOp::Mod | BinaryOp::IntDiv) => Precedence::Modulus,
            Self::Cellwise(BinaryOp::Pow) => Precedence::Power,
            Self::Cellwise(_) => Precedence::Comparison,
            Self::MatMul => Precedence::MatMul,
        }
    }
}

impl Parser<'_> {
    pub fn expression(&mut self) -> Result<Expr> {
        self.tighter_than(Precedence::Lowest)
    }

    fn tighter_than(&mut self, floor: Precedence) -> Result<Expr> {
        self.nested(|parser| {
            let start = parser.span();
            let first = parser.operand()?;
            let mut links = Vec::new();
            while let Token::Infix(op) = parser.peek(0)
                && op.precedence() > floor
            {
                let span = parser.span();
                parser.take();
                // `^` alone groups to the right.
                let right = if op.precedence() == Precedence::Power { Precedence::Sign } else { op.precedence() };
                links.push(Link { op, span, operand: parser.tighter_than(right)? });
            }
            if links.is_empty() {
                return Ok(first);
            }
            Ok(Expr { kind: ExprKind::Chain(first.into(), links), span: parser.since(start) })
        })
    }

    pub fn operand(&mut self) -> Result<Expr> {
        let start = self.span();
        let kind = match self.peek(0) {
            Token::Name if self.peek(1) == Token::Mark('(') => {
                let call = ExprKind::Call(self.name()?, self.list(['(', ')'], Self::argument)?);
                // SystemDS lets a call end in `;` even among arguments.
                if self.peek(0) == Token::Mark(';') && matches!(self.peek(1), Token::Mark(')' | ',')) {
                    self.take();
                }
                call
            }
            Token::Name if self.assignment_follows() => {
                ExprKind::Read(Target { name: self.name()?, index: None, span: start })
            }
            Token::Name => ExprKind::Read(self.target()?),
            Token::Mark('[') => ExprKind::Brackets(self.list(['[', ']'], Self::expression)?),
            Token::Mark('(') => {
                self.take();
                let inner = self.expression()?;
                self.mark(')')?;
                inner.kind
            }
            Token::Not => {
                self.take();
                ExprKind::Unary(UnaryOp::Not, self.tighter_than(Precedence::Not)?.into())
            }
            Token::Infix(Infix::Cellwise(sign @ (BinaryOp::Add | BinaryOp::Sub))) => {
                self.take();
                signed(sign, self.tighter_than(Precedence::Sign)?)
            }
            Token::ScriptArgument => ExprKind::ScriptArgument(self.take()[1..].into()),
            _ => ExprKind::Literal(self.literal()?),
        };
        Ok(Expr { kind, span: self.since(start) })
    }

    fn literal(&mut self) -> Result<Scalar> {
        let span = self.span();
        let too_large = || Diagnostic::error(span, "this number is too large for a 64-bit integer");
        Ok(match self.peek(0) {
            Token::Int => Scalar::Int(self.take().trim_end_matches(['l', 'L']).parse().map_err(|_| too_large())?),
            Token::Double => Scalar::Double(self.take().trim_end_matches(['l', 'L']).parse().map_err(|_| too_large())?),
            Token::Str => unquote(self.take()).into(),
            Token::Bool(truth) => {
                self.take();
                truth.into()
            }
            _ => return Err(self.unexpected("an expression")),
        })
    }

    /// Whether the brackets after a name start the next statement, as in `a = b [c, d] = f()`.
    fn assignment_follows(&self) -> bool {
        let mut open = 0;
        for ahead in 1.. {
            match self.peek(ahead) {
                Token::Mark('[') => open += 1,
                Token::Mark(']') if open == 1 => return self.peek(ahead + 1) == Token::Assign,
                Token::Mark(']') if open > 1 => open -= 1,
                Token::End => break,
                _ if open == 0 => break,
                _ => {}
            }
        }
        false
    }

    pub fn target(&mut self) -> Result<Target> {
        let name = self.name()?;
        let mut index = None;
        if self.eat(Token::Mark('[')) {
            let rows = self.range()?;
            let cols = if self.eat(Token::Mark(',')) { self.range()? } else { Range::All };
            self.mark(']')?;
            index = Some(Box::new([rows, cols]));
        }
        Ok(Target { span: self.since(name.span), name, index })
    }

    fn range(&mut self) -> Result<Range> {
        if matches!(self.peek(0), Token::Mark(',' | ']')) {
            return Ok(Range::All);
        }
        let first = self.expression()?;
        Ok(if self.eat(Token::Mark(':')) { Range::Between(first, self.expression()?) } else { Range::One(first) })
    }

    pub fn argument(&mut self) -> Result<Argument> {
        let name = (self.peek(1) == Token::Assign).then(|| self.name()).transpose()?;
        if name.is_some() {
            self.take();
        }
        Ok(Argument { name, value: self.expression()? })
    }
}

/// A signed literal is a literal: negating an integer at run time would round it through a double.
fn signed(sign: BinaryOp, operand: Expr) -> ExprKind {
    match operand.kind {
        kind if sign == BinaryOp::Add => kind,
        ExprKind::Literal(Scalar::Int(x)) => ExprKind::Literal(Scalar::Int(-x)),
        ExprKind::Literal(Scalar::Double(x)) => ExprKind::Literal(Scalar::Double(-x)),
        _ => ExprKind::Unary(UnaryOp::Neg, operand.into()),
    }
}
