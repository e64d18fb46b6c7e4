//! Rust identifiers for DML's names.

use proc_macro2::{Ident, Span};
use rustc_hash::{FxHashMap, FxHashSet};

/// The keywords of every edition, and the values that emitted code names or that a pattern would match.
const RESERVED: &str = "abstract as async await become box break const continue crate do dyn else enum extern false \
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self Self static struct \
    super trait true try type typeof unsafe unsized use virtual where while yield \
    cx drop nested parallel_for checked_int concatenate Err JavaDouble Literal None Ok Some";

/// The array that `dml!` writes into. No name of DML's is spelt with a leading `_`.
pub const DESTINATION: &str = "_out";

/// The name with what Rust does not allow replaced.
pub fn spell(name: &str) -> String {
    let name: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    match name.trim_start_matches('_') {
        name if !name.starts_with(|c: char| c.is_ascii_alphabetic()) => format!("v{name}"),
        name if RESERVED.split_whitespace().any(|word| word == name) => format!("{name}_"),
        name => name.into(),
    }
}

pub fn ident(name: &str) -> Ident {
    Ident::new(name, Span::call_site())
}

/// The names of one scope.
#[derive(Clone, Default)]
pub struct Names {
    taken: FxHashSet<String>,
    /// The number that each stem last got.
    numbers: FxHashMap<String, usize>,
}

impl Names {
    pub fn reserve(&mut self, name: &str) {
        self.taken.insert(spell(name));
    }

    pub fn has(&self, name: &str) -> bool {
        self.taken.contains(name)
    }

    pub fn forget<'a>(&mut self, names: impl IntoIterator<Item = &'a String>) {
        names.into_iter().for_each(|name| _ = self.taken.remove(name));
    }

    /// `name`, or else the first of `name_2`, `name_3` and so on that is free.
    pub fn fresh(&mut self, name: &str) -> Ident {
        let name = spell(name);
        if self.taken.insert(name.clone()) { ident(&name) } else { self.numbered(&format!("{name}_"), 2) }
    }

    /// The stem with the next free number, from `first`.
    pub fn numbered(&mut self, stem: &str, first: usize) -> Ident {
        let number = self.numbers.entry(stem.into()).or_insert(first - 1);
        loop {
            *number += 1;
            let name = format!("{stem}{number}");
            if self.taken.insert(name.clone()) {
                return ident(&name);
            }
        }
    }
}
