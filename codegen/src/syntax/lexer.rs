//! Text to tokens. Newlines are white space.

use fusedml_kernel::BinaryOp;
use logos::{Lexer, Logos};

use super::{Infix, MAX_SCRIPT_BYTES};
use crate::Diagnostic;
use crate::source::{FileId, Span};

/// `in`, `as`, `return` and `source` are names, which the parser knows by their position.
#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f\u{feff}]+")]
#[logos(skip(r"#[^\n]*", allow_greedy = true))]
pub enum Token {
    #[regex(r"([A-Za-z_][A-Za-z0-9_]*::)?[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z][A-Za-z0-9_]*)*")]
    Name,
    #[regex(r"\$[A-Za-z0-9_]+")]
    ScriptArgument,
    #[regex(r"[0-9]+[lL]?")]
    Int,
    #[regex(r"(([0-9]+\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+)[lL]?")]
    Double,
    #[token("\"", |lexer| string(lexer, b'"'))]
    #[token("'", |lexer| string(lexer, b'\''))]
    Str,
    #[token("/*", comment)]
    Comment,
    #[token("TRUE", |_| true)]
    #[token("FALSE", |_| false)]
    Bool(bool),
    #[token("if")]
    If,
    #[token("else")]
    Else,
    #[token("while")]
    While,
    #[token("for")]
    For,
    #[token("parfor")]
    Parfor,
    #[token("function")]
    Function,
    #[token("+", |_| Infix::Cellwise(BinaryOp::Add))]
    #[token("-", |_| Infix::Cellwise(BinaryOp::Sub))]
    #[token("*", |_| Infix::Cellwise(BinaryOp::Mul))]
    #[token("/", |_| Infix::Cellwise(BinaryOp::Div))]
    #[token("^", |_| Infix::Cellwise(BinaryOp::Pow))]
    #[token("%%", |_| Infix::Cellwise(BinaryOp::Mod))]
    #[token("%/%", |_| Infix::Cellwise(BinaryOp::IntDiv))]
    #[token("==", |_| Infix::Cellwise(BinaryOp::Eq))]
    #[token("!=", |_| Infix::Cellwise(BinaryOp::Ne))]
    #[token("<", |_| Infix::Cellwise(BinaryOp::Lt))]
    #[token("<=", |_| Infix::Cellwise(BinaryOp::Le))]
    #[token(">", |_| Infix::Cellwise(BinaryOp::Gt))]
    #[token(">=", |_| Infix::Cellwise(BinaryOp::Ge))]
    #[regex("&&?", |_| Infix::Cellwise(BinaryOp::And))]
    #[regex(r"\|\|?", |_| Infix::Cellwise(BinaryOp::Or))]
    #[token("%*%", |_| Infix::MatMul)]
    Infix(Infix),
    #[token("!")]
    Not,
    #[token("=")]
    #[token("<-")]
    Assign,
    #[token("+=")]
    Accumulate,
    #[token("(", |_| '(')]
    // SystemDS skips a full stop, and its library has one after a call.
    #[regex(r"\)(\.[ \r\n])?", |_| ')')]
    #[token("[", |_| '[')]
    #[token("]", |_| ']')]
    #[token("{", |_| '{')]
    #[token("}", |_| '}')]
    #[token(",", |_| ',')]
    #[token(":", |_| ':')]
    #[token(";", |_| ';')]
    Mark(char),
    End,
}

fn string(lexer: &mut Lexer<Token>, quote: u8) -> bool {
    let mut escaped = false;
    let length = lexer.remainder().bytes().position(|byte| {
        let closes = byte == quote && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    });
    length.map(|length| lexer.bump(length + 1)).is_some()
}

fn comment(lexer: &mut Lexer<Token>) -> bool {
    lexer.remainder().find("*/").map(|length| lexer.bump(length + 2)).is_some()
}

/// The last token is [`Token::End`].
pub fn tokenize(file: FileId, text: &str) -> Result<Vec<(Token, Span)>, Diagnostic> {
    if text.len() > MAX_SCRIPT_BYTES {
        let message = format!("the script is larger than the limit of {} MiB", MAX_SCRIPT_BYTES >> 20);
        return Err(Diagnostic::error(Span { file, start: 0, end: 0 }, message));
    }
    let mut tokens = Vec::new();
    for (token, range) in Token::lexer(text).spanned() {
        let span = Span { file, start: range.start as u32, end: text.ceil_char_boundary(range.end) as u32 };
        match token {
            Ok(Token::Comment) => {}
            Ok(token) => tokens.push((token, span)),
            Err(()) => {
                let message = match &text[range.start..span.end as usize] {
                    "\"" | "'" => "this string is never closed".into(),
                    "/*" => "this comment is never closed".into(),
                    other => format!("`{}` has no meaning in DML", other.escape_debug()),
                };
                return Err(Diagnostic::error(span, message));
            }
        }
    }
    let end = tokens.last().map_or(0, |(_, span)| span.end);
    tokens.push((Token::End, Span { file, start: end, end }));
    Ok(tokens)
}

/// The text of a string token. A doubled backslash stays doubled, as regular expressions in DML rely on.
pub fn unquote(token: &str) -> String {
    let mut text = String::with_capacity(token.len());
    let mut rest = token[1..token.len() - 1].chars();
    while let Some(next) = rest.next() {
        match (next == '\\').then(|| rest.next()).flatten() {
            None => text.push(next),
            Some('b') => text.push('\u{8}'),
            Some('t') => text.push('\t'),
            Some('n') => text.push('\n'),
            Some('f') => text.push('\u{c}'),
            Some('r') => text.push('\r'),
            Some(quote @ ('"' | '\'')) => text.push(quote),
            Some(other) => text.extend(['\\', other]),
        }
    }
    text
}
