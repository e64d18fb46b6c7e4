//! The places that errors name, as `Source` statics with a line and a column.

use std::path::Path;

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::Emitter;
use super::scalar::number;
use crate::source::PlaceId;

/// The longest line of DML that a comment repeats in full.
const QUOTED_CHARS: usize = 160;

impl Emitter<'_> {
    /// `&SOURCE, line, column`.
    pub(super) fn place(&mut self, place: PlaceId) -> TokenStream {
        let sources = &self.schedule.sources;
        let chain: Vec<_> = std::iter::successors(Some(place), |&place| sources.places[place].inlined_at).collect();
        let mut caller = None;
        for &place in chain.iter().rev() {
            let (file, line, column) = sources.locate(sources.places[place].span);
            let (source, line, column) = (self.source(file, caller), number(line), number(column));
            caller = Some(quote!(&#source, #line, #column));
        }
        caller.unwrap_or_default()
    }

    /// What follows a `Result` to give its error the place and return it.
    pub(super) fn check(&mut self, place: PlaceId) -> TokenStream {
        let place = self.place(place);
        quote!(.at(#place)?)
    }

    fn source(&mut self, file: &str, caller: Option<TokenStream>) -> Ident {
        let key = (file.to_owned(), caller.as_ref().map(TokenStream::to_string));
        if let Some(name) = self.source_names.get(&key) {
            return name.clone();
        }
        let stem = Path::new(file).file_stem().unwrap_or_default().to_string_lossy().to_uppercase();
        let name =
            self.names.fresh(if caller.is_none() && file == super::script(self.schedule) { "SCRIPT" } else { &stem });
        let caller = caller.map(|caller| quote!(.called_from(#caller)));
        self.sources.extend(quote!(static #name: Source = Source::file(#file) #caller;));
        self.source_names.insert(key, name.clone());
        name
    }

    /// A comment that repeats the place's line.
    pub(super) fn quote_line(&mut self, place: PlaceId, with_position: bool) -> TokenStream {
        let sources = &self.schedule.sources;
        let span = sources.places[place].span;
        let ((file, line, _), mut chars) = (sources.locate(span), sources.line(span).trim().chars());
        let text: String = chars.by_ref().take(QUOTED_CHARS).collect();
        let text = if chars.next().is_some() { text + "..." } else { text };
        self.comment(&if with_position { format!("{file}:{line}: {text}") } else { text })
    }
}
