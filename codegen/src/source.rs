//! Script text, and places in it.

use cranelift_entity::{PrimaryMap, entity_impl};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(u32);
entity_impl!(FileId, "file");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PlaceId(u32);
entity_impl!(PlaceId, "place");

/// A range of bytes in one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub file: FileId,
    pub start: u32,
    pub end: u32,
}

/// A span, and the call that it was inlined into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub span: Span,
    pub inlined_at: Option<PlaceId>,
}

#[derive(Clone, Debug)]
pub struct File {
    pub name: String,
    pub text: String,
    line_starts: Vec<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub files: PrimaryMap<FileId, File>,
    pub places: PrimaryMap<PlaceId, Place>,
}

impl Sources {
    pub fn add_file(&mut self, name: String, text: String) -> FileId {
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at as u32 + 1)).collect();
        self.files.push(File { name, text, line_starts })
    }

    /// The file's name, and the 1-based line and column where the span starts.
    pub fn locate(&self, span: Span) -> (&str, u32, u32) {
        let file = &self.files[span.file];
        let line = file.line_starts.partition_point(|&start| start <= span.start);
        let before = &file.text[file.line_starts[line - 1] as usize..span.start as usize];
        (&file.name, line as u32, before.chars().count() as u32 + 1)
    }

    /// The text of the line where the span starts.
    pub fn line(&self, span: Span) -> &str {
        let file = &self.files[span.file];
        let line = file.line_starts.partition_point(|&start| start <= span.start);
        file.text[file.line_starts[line - 1] as usize..].lines().next().unwrap_or_default()
    }

    /// A place's own span, then those of the calls that it was inlined through.
    pub fn call_chain(&self, place: PlaceId) -> impl Iterator<Item = Span> {
        std::iter::successors(Some(place), |&place| self.places[place].inlined_at).map(|place| self.places[place].span)
    }
}
