//! What the compiler tells a user about a script.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::source::{Sources, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// None for a fault in the options, which no script text caused.
    pub span: Option<Span>,
    pub notes: Vec<String>,
}

/// Why a compilation failed. It displays each diagnostic with its source line and `file:line:column`.
#[derive(Clone)]
pub struct Diagnostics {
    /// The script that was compiled is the first file.
    pub sources: Sources,
    pub list: Vec<Diagnostic>,
}

impl Diagnostic {
    pub fn error(span: impl Into<Option<Span>>, message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, message: message.into(), span: span.into(), notes: Vec::new() }
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Adds the candidate that `name` is most likely a misspelling of, if any is near.
    pub fn suggest<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        let lowercase = name.to_lowercase();
        let limit = name.len() / 3;
        let near = candidates.into_iter().filter(|candidate| candidate.len().abs_diff(name.len()) <= limit);
        match near.map(|candidate| (strsim::osa_distance(&lowercase, &candidate.to_lowercase()), candidate)).min() {
            Some((distance, nearest)) if distance <= limit => self.note(format!("did you mean `{nearest}`?")),
            _ => self,
        }
    }

    pub fn render(&self, sources: &Sources) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let snippet = self.span.map(|span| {
            let file = &sources.files[span.file];
            let marked = AnnotationKind::Primary.span(span.start as usize..span.end as usize);
            Snippet::source(&file.text).path(&file.name).annotation(marked)
        });
        let notes = self.notes.iter().map(|note| Level::NOTE.message(note));
        Renderer::plain()
            .render(&[Group::with_title(level.primary_title(&self.message)).elements(snippet).elements(notes)])
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let rendered: Vec<_> = self.list.iter().map(|diagnostic| diagnostic.render(&self.sources)).collect();
        f.write_str(&rendered.join("\n\n"))
    }
}

impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Diagnostics {}
