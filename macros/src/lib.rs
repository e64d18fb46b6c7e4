//! The expansion of fusedml's `dml!` and `include_dml!`: spans in, tokens out. Use them through `fusedml`, which
//! passes its own path as the first token, so that it may be renamed.
#![forbid(unsafe_code)]

mod binding;
mod compile;
mod text;

use fusedml_codegen::emit::{Interface, Shape};
use fusedml_codegen::{Entry, Script};
use proc_macro2::{Delimiter, Spacing, Span, TokenStream, TokenTree};
use quote::quote;
use syn::{Error, Result};

use crate::binding::Binding;
use crate::compile::Job;
use crate::text::{Text, lone_string};

#[doc(hidden)]
#[proc_macro]
pub fn dml(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let (root, tokens) = split_root(input);
    let mut parts: Vec<_> = tokens.split(|token| is_mark(token, ';')).filter(|part| !part.is_empty()).collect();
    let last = parts.pop().unwrap_or_default();
    if defines_functions(last) {
        parts.push(last);
        return functions(&root, &parts).unwrap_or_else(Error::into_compile_error).into();
    }
    let expansion = expression(&root, &parts, last).unwrap_or_else(Error::into_compile_error);
    quote!({ #expansion }).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn include_dml(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let (root, tokens) = split_root(input);
    let expand = || {
        let literal: syn::LitStr = syn::parse2(tokens.into_iter().collect())?;
        // Errors at run time name the file as `file!()` would, and not by this machine's path.
        let path = compile::package_folder().join(literal.value());
        let relative = std::env::current_dir().ok().and_then(|folder| path.strip_prefix(folder).ok());
        let script = Script::read(relative.unwrap_or(&path)).map_err(|cause| Error::new(literal.span(), cause))?;
        let compiled = Job { script, text: None, span: literal.span() }.compile(Entry::Functions)?;
        Ok(compiled.items(Interface::Functions(&[]), &root))
    };
    expand().unwrap_or_else(Error::into_compile_error).into()
}

fn split_root(input: proc_macro::TokenStream) -> (TokenStream, Vec<TokenTree>) {
    let mut tokens = TokenStream::from(input).into_iter();
    (tokens.by_ref().take(1).collect(), tokens.collect())
}

fn is_mark(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(mark) if mark.as_char() == wanted)
}

/// Whether the macro's last part is a definition rather than an expression.
fn defines_functions(last: &[TokenTree]) -> bool {
    let is_keyword = |word: &str| word == "function";
    match lone_string(last) {
        Some(string) => string.value().split(|c: char| !c.is_alphanumeric() && c != '_').any(is_keyword),
        None => last.iter().any(|token| matches!(token, TokenTree::Ident(word) if is_keyword(&word.to_string()))),
    }
}

fn job<'a>(text: &'a Text, first: Option<&TokenTree>) -> Job<'a> {
    let file = first.map_or_else(Span::call_site, TokenTree::span).unwrap().file();
    Job { script: Script::new(file, &text.text), text: Some(text), span: Span::call_site() }
}

fn statements(parts: &[&[TokenTree]]) -> Text {
    let mut text = Text::new();
    for part in parts {
        text.add("", part);
        text.semicolon();
    }
    text
}

fn functions(root: &TokenStream, parts: &[&[TokenTree]]) -> Result<TokenStream> {
    let text = statements(parts);
    let compiled = job(&text, parts[0].first()).compile(Entry::Functions)?;
    Ok(compiled.items(Interface::Functions(&[]), root))
}

/// `bindings; statements; results => destination`, of which only the results are needed.
fn expression(root: &TokenStream, parts: &[&[TokenTree]], last: &[TokenTree]) -> Result<TokenStream> {
    let (bindings, parts) = parts.split_at(parts.iter().take_while(|part| Binding::starts(part)).count());
    let bindings = bindings.iter().map(|part| syn::parse2(part.iter().cloned().collect()));
    let bindings: Vec<Binding> = bindings.collect::<Result<_>>()?;
    let (results, destination) = results(last)?;

    let mut text = statements(parts);
    let outputs: Vec<_> = (1..=results.len()).map(|number| format!("_{number}")).collect();
    for (output, result) in outputs.iter().zip(&results) {
        text.add(&format!("{output}="), result);
    }
    let inputs = bindings.iter().map(|binding| (binding.name.clone(), binding.stamp.clone())).collect();
    let compiled = job(&text, last.first()).compile(Entry::Script { inputs, outputs })?;
    let shapes: Vec<_> = bindings.iter().map(|binding| Shape::of(&binding.name, &binding.stamp)).collect();
    let items = compiled.items(Interface::Expression { shapes: &shapes, into: destination.is_some() }, root);

    let main = &compiled.schedule.functions[compiled.schedule.entries[0]];
    let free = main.params[bindings.len()..].iter().filter_map(|&param| main.vars[param].name.as_deref());
    let values = bindings.into_iter().map(|binding| binding.value).chain(free.map(|name| text.variable(name)));
    let args = destination.into_iter().chain(values.map(|value| quote!(&(#value))));
    // The literal takes the element type of the arrays, and is an `f64` if there are none.
    Ok(quote!(#items __dml::evaluate(0.0, #(#args),*)))
}

/// The one expression or those of a tuple, and the Rust expression after any `=>`.
fn results(tokens: &[TokenTree]) -> Result<(Vec<Vec<TokenTree>>, Option<TokenStream>)> {
    let is_joint = |token: &TokenTree| matches!(token, TokenTree::Punct(mark) if mark.spacing() == Spacing::Joint);
    let arrow =
        tokens.windows(2).position(|pair| is_mark(&pair[0], '=') && is_joint(&pair[0]) && is_mark(&pair[1], '>'));
    let (tokens, destination) = arrow.map_or((tokens, None), |at| (&tokens[..at], Some(&tokens[at + 2..])));
    let destination =
        destination.map(|tokens| syn::parse2::<syn::Expr>(tokens.iter().cloned().collect())).transpose()?;
    let results = match tokens {
        [TokenTree::Group(group)] if group.delimiter() == Delimiter::Parenthesis && destination.is_none() => {
            let inner = Vec::from_iter(group.stream());
            inner.split(|token| is_mark(token, ',')).filter(|part| !part.is_empty()).map(<[_]>::to_vec).collect()
        }
        _ => vec![tokens.to_vec()],
    };
    if results.iter().all(Vec::is_empty) || Binding::starts(tokens) {
        return Err(Error::new(Span::call_site(), "expected a DML expression or DML functions"));
    }
    Ok((results, destination.map(|destination| quote!(#destination))))
}
