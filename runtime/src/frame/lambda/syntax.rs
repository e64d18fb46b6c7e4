//! Parses the Java expressions that `map` takes.

use regex_lite::Regex;

use super::eval::Val;
use crate::frame::java;
use crate::{Result, bail};

/// The height of an expression, which evaluation recurses over.
const MAX_DEPTH: usize = 100;
/// Binary operators, loosest first.
const LEVELS: [&[&str]; 7] = [&["||"], &["&&"], &["|"], &["&"], &["==", "!="], &["<=", ">=", "<", ">"], &["+", "-"]];
const TIGHTEST: &[&str] = &["*", "/", "%"];

pub struct Lambda {
    pub parameters: usize,
    pub body: Expr,
}

pub enum Expr {
    Constant(Val<'static>),
    Parameter(usize),
    Not(Box<Expr>),
    /// Operators of one precedence, applied from the left.
    Chain(Box<Expr>, Vec<(&'static str, Expr)>),
    Choice(Box<[Expr; 3]>),
    Array(Vec<Expr>),
    /// A method, whose receiver is its first argument, or a static one such as `Integer.valueOf`.
    Call(String, Vec<Expr>),
    /// A method whose regular expression is compiled once.
    RegexCall(String, Regex, Vec<Expr>),
}

pub fn parse(text: &str) -> Result<Lambda> {
    let Some((head, rest)) = text.split_once("->") else { bail!("expected a lambda, such as x -> x.length()") };
    let parameters: Vec<_> = head.trim().trim_matches(['(', ')']).split(',').map(str::trim).collect();
    let mut parser = Parser { rest, parameters, depth: 0 };
    let body = parser.expression()?;
    if !parser.rest.trim().is_empty() {
        return parser.unexpected();
    }
    Ok(Lambda { parameters: parser.parameters.len(), body })
}

struct Parser<'a> {
    rest: &'a str,
    parameters: Vec<&'a str>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn unexpected<T>(&self) -> Result<T> {
        bail!("this Java is not supported: {:?}", self.rest.trim().chars().take(30).collect::<String>())
    }

    fn eat(&mut self, token: &str) -> bool {
        let rest = self
            .rest
            .trim_start()
            .strip_prefix(token)
            .filter(|rest| !(matches!(token, "&" | "|") && rest.starts_with(token)));
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { self.unexpected() }
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (rest, taken) = (self.rest.trim_start(), self.rest.trim_start().trim_start_matches(belongs));
        self.rest = taken;
        &rest[..rest.len() - taken.len()]
    }

    fn name(&mut self) -> &'a str {
        self.take_while(|c| c.is_alphanumeric() || c == '_')
    }

    fn deeper(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            bail!("the expression nests more than {MAX_DEPTH} deep");
        }
        Ok(())
    }

    fn expression(&mut self) -> Result<Expr> {
        self.deeper()?;
        let mut expr = self.chain(0)?;
        if self.eat("?") {
            let yes = self.expression()?;
            self.expect(":")?;
            expr = Expr::Choice(Box::new([expr, yes, self.expression()?]));
        }
        self.depth -= 1;
        Ok(expr)
    }

    fn chain(&mut self, level: usize) -> Result<Expr> {
        let operand = |parser: &mut Self| if level < LEVELS.len() { parser.chain(level + 1) } else { parser.unary() };
        let (first, mut rest) = (operand(self)?, Vec::new());
        while let Some(&operator) = LEVELS.get(level).unwrap_or(&TIGHTEST).iter().find(|operator| self.eat(operator)) {
            rest.push((operator, operand(self)?));
        }
        Ok(if rest.is_empty() { first } else { Expr::Chain(first.into(), rest) })
    }

    fn unary(&mut self) -> Result<Expr> {
        let depth = self.depth;
        let mut expr = if self.eat("!") {
            self.deeper()?;
            Expr::Not(self.unary()?.into())
        } else if self.eat("-") {
            self.deeper()?;
            Expr::Chain(Expr::Constant(Val::Int(-1)).into(), vec![("*", self.unary()?)])
        } else {
            self.primary()?
        };
        loop {
            if self.eat("[") {
                expr = Expr::Call("[]".into(), vec![expr, self.expression()?]);
                self.expect("]")?;
            } else if self.eat(".") {
                let name = self.name().to_owned();
                let arguments = if self.eat("(") { self.list(")")? } else { Vec::new() };
                expr = method(name, std::iter::once(expr).chain(arguments).collect())?;
            } else {
                self.depth = depth;
                return Ok(expr);
            }
            self.deeper()?;
        }
    }

    fn list(&mut self, close: &str) -> Result<Vec<Expr>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(self.expression()?);
        }
        Ok(items)
    }

    fn primary(&mut self) -> Result<Expr> {
        let start = self.rest;
        if self.eat("(") {
            return self.expression().and_then(|inner| self.expect(")").map(|()| inner));
        } else if self.eat("\"") {
            return Ok(Expr::Constant(Val::Text(self.literal('"')?.into())));
        } else if self.eat("'") {
            return Ok(Expr::Constant(Val::Char(self.literal('\'')?.encode_utf16().next().unwrap_or(0))));
        }
        let number = self.take_while(|c| c.is_ascii_digit() || c == '.');
        if let Some(number) = number.parse().map(Val::Int).ok().or(number.parse().map(Val::Double).ok()) {
            return Ok(Expr::Constant(number));
        }
        self.rest = start;
        Ok(match self.name() {
            name if let Some(at) = self.parameters.iter().position(|known| *known == name && !name.is_empty()) => {
                Expr::Parameter(at)
            }
            name @ ("true" | "false") => Expr::Constant(Val::Bool(name == "true")),
            "null" => Expr::Constant(Val::Null),
            "new" if self.name() == "String" && self.eat("[") && self.eat("]") && self.eat("{") => {
                Expr::Array(self.list("}")?)
            }
            class @ ("UtilFunctions" | "PorterStemmer" | "Integer" | "Long" | "Double" | "String" | "Math") => {
                self.expect(".")?;
                let name = format!("{class}.{}", self.name());
                self.expect("(")?;
                Expr::Call(name, self.list(")")?)
            }
            _ => {
                self.rest = start;
                return self.unexpected();
            }
        })
    }

    /// The text up to the closing quote.
    fn literal(&mut self, quote: char) -> Result<String> {
        let (mut text, mut chars) = (String::new(), self.rest.chars());
        while let Some(c) = chars.next() {
            if c == quote {
                self.rest = chars.as_str();
                return Ok(text);
            }
            text.push(match (c == '\\').then(|| chars.next()).flatten() {
                None => c,
                Some('n') => '\n',
                Some('t') => '\t',
                Some('r') => '\r',
                Some(c @ ('\\' | '"' | '\'')) => c,
                Some('u')
                    if let Some(c) = u32::from_str_radix(&chars.by_ref().take(4).collect::<String>(), 16)
                        .ok()
                        .and_then(char::from_u32) =>
                {
                    c
                }
                Some(other) => bail!("the escape \\{other} is not valid in a Java string; write \\\\{other}"),
            });
        }
        bail!("a string is never closed")
    }
}

fn method(name: String, mut arguments: Vec<Expr>) -> Result<Expr> {
    if !matches!(&*name, "replaceAll" | "replaceFirst" | "matches" | "split") {
        return Ok(Expr::Call(name, arguments));
    }
    let Some(Expr::Constant(Val::Text(pattern))) = arguments.get(1) else {
        bail!("the pattern of `{name}` must be a string literal")
    };
    let regex = if name == "matches" { java::regex(&format!("^(?:{pattern})$")) } else { java::regex(pattern) }?;
    arguments.remove(1);
    Ok(Expr::RegexCall(name, regex, arguments))
}
