//! Rust tokens as DML text. Each keeps its line and column, so that a fault at run time names its place in the
//! Rust file, and a diagnostic leads back to the token.

use std::ops::Range;

use fusedml_codegen::source;
use proc_macro2::{Delimiter, Ident, Spacing, Span, TokenStream, TokenTree};
use quote::quote;

pub struct Text {
    pub text: String,
    /// 1-based, as the compiler's spans are.
    line: usize,
    column: usize,
    pieces: Vec<Piece>,
    gap: Gap,
}

/// What may separate the next token from the last. Spans alone cannot say: another macro may have moved the tokens.
#[derive(Clone, Copy, PartialEq)]
enum Gap {
    /// It continues an operator or a name.
    Forbidden,
    Optional,
    Needed,
}

struct Piece {
    bytes: Range<usize>,
    span: Span,
    /// None for a delimiter, and for a string that holds DML.
    token: Option<TokenTree>,
}

/// The contents of a string literal that stands alone.
pub fn lone_string(tokens: &[TokenTree]) -> Option<syn::LitStr> {
    syn::parse2(tokens.iter().cloned().collect()).ok()
}

impl Text {
    pub fn new() -> Self {
        Self { text: String::new(), line: 1, column: 1, pieces: Vec::new(), gap: Gap::Optional }
    }

    /// Adds a statement or an expression, as tokens or in a string, with `prefix` just before it.
    pub fn add(&mut self, prefix: &str, tokens: &[TokenTree]) {
        let Some(first) = tokens.first() else { return };
        if !prefix.is_empty() {
            self.move_to(first.span(), -(prefix.len() as isize));
            self.write(prefix);
            self.gap = Gap::Optional;
        }
        if let Some(string) = lone_string(tokens) {
            let opening = first.to_string().find('"').map_or(0, |at| at + 1);
            self.move_to(string.span(), opening as isize);
            // The line break ends any comment.
            let text = string.value();
            let ends_in_comment = text.rsplit('\n').next().is_some_and(|line| line.contains('#'));
            self.piece(&if ends_in_comment { text + "\n" } else { text }, string.span(), None);
        } else {
            self.tokens(tokens);
        }
    }

    /// Ends a statement.
    pub fn semicolon(&mut self) {
        self.write(";");
        self.gap = Gap::Optional;
    }

    fn tokens(&mut self, mut tokens: &[TokenTree]) {
        while let [token, rest @ ..] = tokens {
            tokens = rest;
            match token {
                TokenTree::Punct(mark)
                    if let (Some(doc), '#') = (rest.first().and_then(doc_comment), mark.as_char()) =>
                {
                    for line in doc.split('\n') {
                        self.move_to(mark.span(), 0);
                        self.write(&format!("#'{line}\n"));
                        self.gap = Gap::Optional;
                    }
                    tokens = &rest[1..];
                }
                TokenTree::Punct(mark) => {
                    // `macro_rules!` forgets the spacing within what is not one operator in Rust, such as `%*%`.
                    let joint =
                        mark.spacing() == Spacing::Joint || rest.first().is_some_and(|next| touches(token, next));
                    let mark = mark.as_char();
                    let after_word = self.text.ends_with(|c: char| !c.is_ascii_punctuation() || c == '_');
                    if after_word && self.gap == Gap::Needed {
                        self.gap = if mark == '.' || mark == ':' && joint { Gap::Forbidden } else { Gap::Optional };
                    }
                    self.token(&mark.to_string(), token);
                    let continues = joint || matches!(mark, '.' | '$') || self.text.ends_with("::");
                    let before_mark = matches!(rest.first(), Some(TokenTree::Punct(_)));
                    self.gap = if continues {
                        Gap::Forbidden
                    } else if before_mark {
                        Gap::Needed
                    } else {
                        Gap::Optional
                    };
                }
                // Another macro's `$x:expr` is Rust, and its names may not be those of the tokens around it.
                TokenTree::Group(group)
                    if group.delimiter() == Delimiter::None && syn::parse2::<syn::Lit>(group.stream()).is_err() =>
                {
                    self.token(&format!("_rust{}", self.pieces.len()), token);
                }
                TokenTree::Group(group) => {
                    let inner = Vec::from_iter(group.stream());
                    let [open, close] = match group.delimiter() {
                        Delimiter::None => ["", ""],
                        Delimiter::Parenthesis => ["(", ")"],
                        Delimiter::Bracket => ["[", "]"],
                        Delimiter::Brace => ["{", "}"],
                    };
                    self.delimiter(open, group.span_open());
                    self.tokens(&inner);
                    self.delimiter(close, group.span_close());
                }
                TokenTree::Ident(name) => self.token(name.to_string().trim_start_matches("r#"), token),
                TokenTree::Literal(literal) => {
                    let text = literal.to_string();
                    let is_number = text.starts_with(|c: char| c.is_ascii_digit());
                    self.token(&if is_number { text.replace('_', "") } else { text }, token);
                }
            }
        }
    }

    fn token(&mut self, text: &str, token: &TokenTree) {
        self.move_to(token.span(), 0);
        self.piece(text, token.span(), Some(token.clone()));
    }

    fn delimiter(&mut self, text: &str, span: Span) {
        if !text.is_empty() {
            self.gap = Gap::Optional;
            self.move_to(span, 0);
            self.piece(text, span, None);
            self.gap = Gap::Optional;
        }
    }

    /// Pads the text up to where the span starts, and `shift` columns on, as far as that lies ahead.
    fn move_to(&mut self, span: Span, shift: isize) {
        let (start, length) = (span.unwrap(), self.text.len());
        if self.gap != Gap::Forbidden {
            self.write(&"\n".repeat(start.line().saturating_sub(self.line)));
            let column = if start.line() == self.line { start.column().saturating_add_signed(shift) } else { 0 };
            self.write(&" ".repeat(column.saturating_sub(self.column)));
        }
        if self.gap == Gap::Needed && self.text.len() == length {
            self.write(" ");
        }
    }

    fn piece(&mut self, text: &str, span: Span, token: Option<TokenTree>) {
        self.pieces.push(Piece { bytes: self.text.len()..self.text.len() + text.len(), span, token });
        self.write(text);
        self.gap = Gap::Needed;
    }

    fn write(&mut self, text: &str) {
        self.text += text;
        for c in text.chars() {
            (self.line, self.column) = if c == '\n' { (self.line + 1, 1) } else { (self.line, self.column + 1) };
        }
    }

    /// The Rust expression that a variable stands for, with the place and the hygiene of its first mention.
    pub fn variable(&self, name: &str) -> TokenStream {
        let in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.' | '$');
        let stands_alone = |bytes: &Range<usize>| {
            let (before, after) = (&self.text[..bytes.start], &self.text[bytes.end..]);
            !before.ends_with(in_name) && !after.starts_with(in_name) && !after.trim_start().starts_with('(')
        };
        let mentions = self.text.match_indices(name).map(|(at, _)| at..at + name.len()).filter(stands_alone);
        let is_code = |piece: &Piece| !matches!(piece.token, Some(TokenTree::Literal(_)));
        let pieces = mentions.map(|bytes| self.pieces_of(bytes)).find(|pieces| pieces.iter().all(is_code));
        let tokens = |piece: &Piece| match &piece.token {
            Some(token) => quote!(#token),
            None => {
                let parts = name.split('.').map(|part| Ident::new(part, piece.span));
                quote!(#(#parts).*)
            }
        };
        pieces.unwrap_or_default().iter().map(tokens).collect()
    }

    /// An error that underlines the tokens of a span, unless it lies in a string.
    pub fn error(&self, span: source::Span, message: &str) -> Option<syn::Error> {
        let pieces = self.pieces_of(span.start as usize..span.end as usize);
        let in_string = |piece: &Piece| piece.token.is_none() && piece.bytes.len() > 1;
        let ends = [pieces.first()?, pieces.last()?];
        let marks = ends.map(|piece| Ident::new("here", piece.span));
        (!ends.into_iter().any(in_string)).then(|| syn::Error::new_spanned(quote!(#(#marks)*), message))
    }

    /// The token in which a span starts.
    pub fn span(&self, span: source::Span) -> Option<Span> {
        self.pieces_of(span.start as usize..span.end as usize).first().map(|piece| piece.span)
    }

    /// The pieces that these bytes touch; for none at the end, the last.
    fn pieces_of(&self, bytes: Range<usize>) -> &[Piece] {
        let first = self.pieces.partition_point(|piece| piece.bytes.end <= bytes.start);
        let end = self.pieces.partition_point(|piece| piece.bytes.start < bytes.end);
        self.pieces.get(first.min(end.saturating_sub(1))..end).unwrap_or_default()
    }
}

fn touches(mark: &TokenTree, next: &TokenTree) -> bool {
    let (end, start) = (mark.span().unwrap().end(), next.span().unwrap());
    matches!(next, TokenTree::Punct(_)) && (end.line(), end.column()) == (start.line(), start.column())
}

/// The text of `[doc = "..."]`, which is how a `///` comment reaches a macro.
fn doc_comment(token: &TokenTree) -> Option<String> {
    let TokenTree::Group(group) = token else { return None };
    match &Vec::from_iter(group.stream())[..] {
        [TokenTree::Ident(name), _, text @ ..] if name == "doc" => Some(lone_string(text)?.value()),
        _ => None,
    }
}
