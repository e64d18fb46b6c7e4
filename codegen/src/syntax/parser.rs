//! Recursive descent over statements and definitions.

use std::path::Path;

use super::lexer::{Token, tokenize, unquote};
use super::{Definition, Expr, ExprKind, For, Import, MAX_NESTING, Module, Name, Param, Statement, StatementKind};
use crate::Diagnostic;
use crate::ir::Type;
use crate::source::{FileId, Span};

pub(super) type Result<T> = std::result::Result<T, Diagnostic>;

pub fn parse(file: FileId, text: &str) -> Result<Module> {
    Parser::new(file, text)?.module()
}

pub(super) struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token, Span)>,
    at: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn new(file: FileId, text: &'a str) -> Result<Self> {
        Ok(Self { text, tokens: tokenize(file, text)?, at: 0, depth: 0 })
    }

    pub fn peek(&self, ahead: usize) -> Token {
        self.tokens.get(self.at + ahead).map_or(Token::End, |&(token, _)| token)
    }

    pub fn span(&self) -> Span {
        self.tokens[self.at].1
    }

    /// From `start` to the last token taken.
    pub fn since(&self, start: Span) -> Span {
        Span { end: self.tokens[self.at - 1].1.end, ..start }
    }

    fn spelling(&self) -> &'a str {
        &self.text[self.span().start as usize..self.span().end as usize]
    }

    pub fn take(&mut self) -> &'a str {
        let spelling = self.spelling();
        self.at += usize::from(self.peek(0) != Token::End);
        spelling
    }

    pub fn eat(&mut self, token: Token) -> bool {
        (self.peek(0) == token).then(|| self.take()).is_some()
    }

    pub fn unexpected(&self, wanted: &str) -> Diagnostic {
        let found = match self.peek(0) {
            Token::End => "the end of the script".into(),
            Token::Str => "a string".into(),
            _ => format!("`{}`", self.spelling()),
        };
        let error = Diagnostic::error(self.span(), format!("expected {wanted}, found {found}"));
        match (self.spelling(), wanted) {
            ("<-", _) => error.note("`<-` assigns; to compare with a negative number, write `< -`"),
            ("=", "`)`") => error.note("`=` assigns; to compare, write `==`"),
            (":", _) => error.note("`a:b` can stand only in brackets and after `in`; elsewhere write `seq(a, b)`"),
            ("[", _) => error.note("only a variable can be indexed"),
            _ => error,
        }
    }

    fn expect(&mut self, token: Token, wanted: &str) -> Result<&'a str> {
        if self.peek(0) == token { Ok(self.take()) } else { Err(self.unexpected(wanted)) }
    }

    pub fn mark(&mut self, mark: char) -> Result<()> {
        if self.eat(Token::Mark(mark)) { Ok(()) } else { Err(self.unexpected(&format!("`{mark}`"))) }
    }

    fn word(&mut self, word: &str) -> Result<&'a str> {
        if self.spelling() == word { Ok(self.take()) } else { Err(self.unexpected(&format!("`{word}`"))) }
    }

    pub fn name(&mut self) -> Result<Name> {
        let span = self.span();
        Ok(Name { text: self.expect(Token::Name, "a name")?.into(), span })
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(Diagnostic::error(self.span(), format!("this is nested more than {MAX_NESTING} levels deep")));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Items with commas between them, within a pair of marks.
    pub fn list<T>(&mut self, [open, close]: [char; 2], item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.mark(open)?;
        let mut items = Vec::new();
        while !self.eat(Token::Mark(close)) {
            if !items.is_empty() && !self.eat(Token::Mark(',')) {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn skip_semicolons(&mut self) {
        while self.eat(Token::Mark(';')) {}
    }

    fn module(&mut self) -> Result<Module> {
        let mut module = Module::default();
        let mut folder = String::new();
        loop {
            self.skip_semicolons();
            let start = self.span();
            match (self.peek(0), self.peek(1), self.peek(2)) {
                (Token::End, ..) => return Ok(module),
                (Token::Name, Token::Assign, Token::Function) => module.functions.push(self.definition()?.into()),
                (_, Token::Mark('('), _) if self.spelling() == "setwd" => folder = self.path()?,
                (_, Token::Mark('('), _) if self.spelling() == "source" => {
                    let path = Path::new(&folder).join(self.path()?).to_string_lossy().into();
                    self.word("as")?;
                    module.imports.push(Import { path, namespace: self.name()?.text, span: self.since(start) });
                }
                _ => module.body.push(self.statement()?),
            }
        }
    }

    /// `word("path")`.
    fn path(&mut self) -> Result<String> {
        self.take();
        self.mark('(')?;
        let path = unquote(self.expect(Token::Str, "a path in quotes")?);
        self.mark(')')?;
        Ok(path)
    }

    fn definition(&mut self) -> Result<Definition> {
        let name = self.name()?;
        self.take();
        self.take();
        let params = self.list(['(', ')'], Self::param)?;
        let results = if self.word("return").is_ok() { self.list(['(', ')'], Self::param)? } else { Vec::new() };
        if let Some(default) = results.iter().find_map(|result| result.default.as_ref()) {
            return Err(Diagnostic::error(default.span, "a result cannot have a default"));
        }
        if self.peek(0) != Token::Mark('{') {
            return Err(self.unexpected("`{`"));
        }
        Ok(Definition { name, params, results, body: self.block()? })
    }

    fn param(&mut self) -> Result<Param> {
        let ty = self.ty()?;
        let name = self.name()?;
        let default = self.eat(Token::Assign).then(|| self.expression()).transpose()?;
        Ok(Param { name, ty, default })
    }

    fn ty(&mut self) -> Result<Type> {
        let outer = self.name()?;
        let inner = self.eat(Token::Mark('[')).then(|| self.name()).transpose()?;
        if inner.is_some() {
            self.mark(']')?;
        }
        let name = inner.filter(|_| outer.text.eq_ignore_ascii_case("scalar")).unwrap_or(outer);
        Ok(match name.text.to_ascii_lowercase().as_str() {
            "boolean" => Type::Bool,
            "int" | "integer" => Type::Int,
            "double" => Type::Double,
            "string" => Type::Str,
            "matrix" => Type::Matrix,
            "frame" => Type::Frame,
            "list" => Type::List,
            "unknown" => Type::Any,
            _ => {
                let types = "`matrix[double]`, `frame[unknown]`, `list[unknown]`, `double`, `int`, `boolean`, `string`";
                let error = Diagnostic::error(name.span, format!("expected a type, found `{}`", name.text));
                return Err(error.note(format!("the types are {types}")));
            }
        })
    }

    fn block(&mut self) -> Result<Vec<Statement>> {
        let start = self.span();
        let mut block = Vec::new();
        if self.eat(Token::Mark('{')) {
            self.skip_semicolons();
            while !self.eat(Token::Mark('}')) {
                if self.peek(0) == Token::End {
                    return Err(Diagnostic::error(start, "this `{` is never closed"));
                }
                block.push(self.nested(Self::statement)?);
            }
        } else {
            block.push(self.nested(Self::statement)?);
        }
        self.skip_semicolons();
        Ok(block)
    }

    fn statement(&mut self) -> Result<Statement> {
        let start = self.span();
        let statement = match self.peek(0) {
            Token::If => {
                let (condition, span) = (self.condition()?, self.since(start));
                let then = self.block()?;
                let otherwise = if self.eat(Token::Else) { self.block()? } else { Vec::new() };
                Statement { kind: StatementKind::If(condition, then, otherwise), span }
            }
            Token::While => {
                let (condition, span) = (self.condition()?, self.since(start));
                Statement { kind: StatementKind::While(condition, self.block()?), span }
            }
            Token::For | Token::Parfor => {
                let (mut head, span) = (self.for_head()?, self.since(start));
                head.body = self.block()?;
                Statement { kind: StatementKind::For(head), span }
            }
            _ => Statement { kind: self.simple_statement()?, span: self.since(start) },
        };
        self.skip_semicolons();
        Ok(statement)
    }

    fn simple_statement(&mut self) -> Result<StatementKind> {
        let start = self.span();
        let mut targets = match (self.peek(0), self.peek(1)) {
            (Token::Name, Token::Mark('(')) if matches!(self.spelling(), "source" | "setwd") => {
                return Err(Diagnostic::error(start, format!("`{}` can stand only at the top level", self.spelling())));
            }
            (Token::Name, Token::Mark('(')) => return Ok(StatementKind::Assign(Vec::new(), self.operand()?)),
            (Token::Name, _)
                if matches!(self.spelling(), "break" | "next" | "return") && self.peek(1) != Token::Assign =>
            {
                return Err(Diagnostic::error(start, format!("DML has no `{}` statement", self.spelling())));
            }
            (Token::Name, _) => vec![self.target()?],
            (Token::Mark('['), _) => self.list(['[', ']'], Self::target)?,
            _ => return Err(self.unexpected("a statement")),
        };
        if targets.len() == 1 && self.eat(Token::Accumulate) {
            return Ok(StatementKind::Accumulate(targets.remove(0), self.expression()?));
        }
        self.expect(Token::Assign, "`=`")?;
        if self.peek(0) == Token::Function {
            return Err(Diagnostic::error(self.since(start), "a function can be defined only at the top level"));
        }
        let value = self.expression()?;
        if targets.len() != 1 && !matches!(value.kind, ExprKind::Call(..)) {
            return Err(Diagnostic::error(value.span, "only a call can give several results"));
        }
        Ok(StatementKind::Assign(targets, value))
    }

    /// A keyword, then an expression in parentheses.
    fn condition(&mut self) -> Result<Expr> {
        self.take();
        self.mark('(')?;
        let condition = self.expression()?;
        self.mark(')')?;
        Ok(condition)
    }

    fn for_head(&mut self) -> Result<Box<For>> {
        let parallel = self.take() == "parfor";
        self.mark('(')?;
        let counter = self.name()?;
        self.word("in")?;
        let first = self.expression()?;
        let misfit = Diagnostic::error(first.span, "a loop runs over `from:to` or `seq(from, to, step)`");
        let (from, to, step) = match (self.eat(Token::Mark(':')), first) {
            (true, first) => (first, self.expression()?, None),
            (_, Expr { kind: ExprKind::Call(name, args), .. }) if &*name.text == "seq" && args.len() <= 3 => {
                let mut bounds = args.into_iter().map(|arg| arg.value);
                let (from, to) = bounds.next().zip(bounds.next()).ok_or(misfit)?;
                (from, to, bounds.next())
            }
            _ => return Err(misfit),
        };
        let mut options = Vec::new();
        while self.eat(Token::Mark(',')) {
            options.push(self.argument()?);
        }
        self.mark(')')?;
        Ok(Box::new(For { parallel, counter, from, to, step, options, body: Vec::new() }))
    }
}
