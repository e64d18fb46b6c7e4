//! What comes before the DML in `dml!`: `name: annotation`, or `name: annotation = rust`.

use fusedml_codegen::ir::{Dim, Stamp, Type};
use proc_macro2::{Ident, Spacing, TokenStream, TokenTree};
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, LitFloat, LitInt, Result, Token, bracketed, parenthesized, token};

/// The share of non-zeros of a `sparse` input that states none.
const SPARSE_DENSITY: f64 = 0.01;

pub struct Binding {
    pub name: String,
    pub stamp: Stamp,
    pub value: TokenStream,
}

impl Binding {
    pub fn starts(tokens: &[TokenTree]) -> bool {
        let is_colon = |mark: &proc_macro2::Punct| mark.as_char() == ':' && mark.spacing() == Spacing::Alone;
        matches!(tokens, [TokenTree::Ident(_), TokenTree::Punct(mark), ..] if is_colon(mark))
    }
}

impl Parse for Binding {
    fn parse(input: ParseStream) -> Result<Self> {
        let name: Ident = input.parse()?;
        input.parse::<Token![:]>()?;
        let stamp = annotation(input)?;
        let value = if input.is_empty() {
            quote!(#name)
        } else {
            input.parse::<Token![=]>()?;
            let value: syn::Expr = input.parse()?;
            quote!(#value)
        };
        Ok(Self { name: name.unraw().to_string(), stamp, value })
    }
}

fn annotation(input: ParseStream) -> Result<Stamp> {
    let kind: Ident = input.parse()?;
    Ok(match &*kind.to_string() {
        "double" => Stamp::of(Type::Double),
        "int" => Stamp::of(Type::Int),
        "boolean" => Stamp::of(Type::Bool),
        "string" => Stamp::of(Type::Str),
        "column" => extents(input).map(|[rows]| Stamp::matrix(rows, Dim::ONE))?,
        "row" => extents(input).map(|[cols]| Stamp::matrix(Dim::ONE, cols))?,
        "matrix" => extents(input).map(|[rows, cols]| Stamp::matrix(rows, cols))?,
        "sparse" => {
            let density = Some(density(input)?);
            extents(input).map(|[rows, cols]| Stamp { density, ..Stamp::matrix(rows, cols) })?
        }
        _ => {
            let expected = "expected `matrix`, `column`, `row`, `sparse`, `double`, `int`, `boolean` or `string`";
            return Err(Error::new(kind.span(), expected));
        }
    })
}

/// `[1000, _]`, or nothing.
fn extents<const N: usize>(input: ParseStream) -> Result<[Dim; N]> {
    if !input.peek(token::Bracket) {
        return Ok([Dim::Unknown; N]);
    }
    let inner;
    let brackets = bracketed!(inner in input);
    let extent = |input: ParseStream| match input.parse::<Option<Token![_]>>()? {
        Some(_) => Ok(Dim::Unknown),
        None => input.parse::<LitInt>()?.base10_parse().map(Dim::Const),
    };
    let extents = Vec::from_iter(inner.parse_terminated(extent, Token![,])?);
    let expected = if N == 1 { "expected one length" } else { "expected rows and columns, as in `[1000, _]`" };
    extents.try_into().map_err(|_| Error::new(brackets.span.join(), expected))
}

/// `(0.001)`, or nothing.
fn density(input: ParseStream) -> Result<f64> {
    if !input.peek(token::Paren) {
        return Ok(SPARSE_DENSITY);
    }
    let inner;
    parenthesized!(inner in input);
    let literal: LitFloat = inner.parse()?;
    let density = literal.base10_parse().ok().filter(|density| (0.0..=1.0).contains(density));
    density.ok_or_else(|| Error::new(literal.span(), "expected a share of non-zeros, from 0.0 to 1.0"))
}
