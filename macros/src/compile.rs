//! Runs the compiler for a macro, and turns what it says into Rust's errors.

use std::path::PathBuf;

use fusedml_codegen::emit::{self, Interface};
use fusedml_codegen::schedule::Schedule;
use fusedml_codegen::source::{Sources, Span};
use fusedml_codegen::{Diagnostic, Entry, FileLoader, Options, Script};
use proc_macro2::TokenStream;
use quote::quote;
use syn::Result;

use crate::text::Text;

/// The features that `fusedml` turns on here along with the runtime's.
const FEATURES: [(&str, bool); 4] = [
    ("frames", cfg!(feature = "frames")),
    ("io", cfg!(feature = "io")),
    ("linalg", cfg!(feature = "linalg")),
    ("stats", cfg!(feature = "stats")),
];

/// A script, and where the macro got it.
pub struct Job<'a> {
    pub script: Script,
    /// None for a file.
    pub text: Option<&'a Text>,
    /// What an error underlines when it has no token of its own.
    pub span: proc_macro2::Span,
}

pub struct Compiled {
    pub schedule: Schedule,
    files: Vec<PathBuf>,
}

pub fn package_folder() -> PathBuf {
    std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default().into()
}

impl Job<'_> {
    pub fn compile(&self, entry: Entry) -> Result<Compiled> {
        let libraries = std::env::var_os("FUSEDML_LIB").filter(|paths| !paths.is_empty());
        let mut loader = FileLoader::new(libraries.iter().flat_map(std::env::split_paths).chain([package_folder()]));
        let options = Options { entry, free_inputs: true, ..Options::default() };
        let schedule = fusedml_codegen::compile(self.script.clone(), &mut loader, &options).map_err(|diagnostics| {
            let errors = diagnostics.list.iter().map(|diagnostic| self.error(diagnostic, &diagnostics.sources));
            errors.reduce(combine).expect("a refusal has a reason")
        })?;
        for (feature, (builtin, span)) in emit::features(&schedule) {
            if FEATURES.contains(&(feature, false)) {
                let message = format!("`{builtin}` needs the feature `{feature}` of fusedml");
                return Err(self.error(&Diagnostic::error(span, message), &schedule.sources));
            }
        }
        let own = self.text.is_none().then(|| PathBuf::from(&self.script.name));
        Ok(Compiled { schedule, files: loader.files_read().iter().cloned().chain(own).collect() })
    }

    /// Underlines the DML's own tokens, or quotes the line of a file.
    fn error(&self, diagnostic: &Diagnostic, sources: &Sources) -> syn::Error {
        let is_own = |span: &Span| sources.files.keys().next() == Some(span.file);
        let own = self.text.zip(diagnostic.span.filter(is_own));
        let message = [std::slice::from_ref(&diagnostic.message), &diagnostic.notes].concat().join("\n");
        let Some((text, span)) = own else {
            return syn::Error::new(self.span, diagnostic.render(sources).trim_start_matches("error: "));
        };
        text.error(span, &message).unwrap_or_else(|| {
            // A macro cannot underline a part of a string.
            let (_, line, column) = sources.locate(span);
            syn::Error::new(text.span(span).unwrap_or(self.span), format!("{message}\nat line {line}, column {column}"))
        })
    }
}

impl Compiled {
    /// The items, with those that make cargo rebuild when the DML's sources change. `root` is the path of `fusedml`.
    pub fn items(&self, interface: Interface, root: &TokenStream) -> TokenStream {
        let items = emit::tokens(&self.schedule, interface, &quote!(#root::runtime));
        let files = self.files.iter().filter_map(|file| std::path::absolute(file).ok()?.to_str().map(str::to_owned));
        quote! {
            #items
            const _: () = {
                let _ = ::core::option_env!("FUSEDML_LIB");
                #(let _ = ::core::include_bytes!(#files);)*
            };
        }
    }
}

fn combine(mut first: syn::Error, second: syn::Error) -> syn::Error {
    first.combine(second);
    first
}
