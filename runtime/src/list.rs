//! An ordered collection of values, which may have names.

use std::ops::Range;
use std::sync::Arc;

use crate::{Result, Scalar, Value, bail};

/// Dropping and printing a list recurse once for each level.
const MAX_DEPTH: usize = 500;

/// Clones share their entries until one is written.
#[derive(Clone, Debug, Default)]
pub struct List(Arc<Shared>);

#[derive(Clone, Debug, Default)]
struct Shared {
    entries: Vec<Value>,
    /// The names of the first entries; the others have none.
    names: Vec<Option<Arc<str>>>,
    /// At least the number of levels of lists inside this one.
    depth: usize,
}

impl List {
    pub fn new(entries: Vec<Value>) -> Result<Self> {
        Self::named(entries, Vec::new())
    }

    /// A list whose first entries have these names.
    pub fn named(entries: Vec<Value>, names: Vec<Option<Arc<str>>>) -> Result<Self> {
        let depth = entries.iter().try_fold(0, depth_with)?;
        Ok(Self(Arc::new(Shared { entries, names, depth })))
    }

    pub fn len(&self) -> usize {
        self.0.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.entries.is_empty()
    }

    pub fn entries(&self) -> &[Value] {
        &self.0.entries
    }

    /// The name of the entry at a 0-based position.
    pub fn name(&self, at: usize) -> Option<&Arc<str>> {
        self.0.names.get(at)?.as_ref()
    }

    /// The 0-based position of the first entry with this name.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.0.names.iter().position(|known| known.as_deref() == Some(name))
    }

    /// Whether both are clones of one list, neither written since.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// `append(L, entry)`. A list of one entry adds that entry, with its name.
    pub fn append(&mut self, entry: &Value) -> Result<()> {
        let (entry, name) = match entry {
            Value::List(single) if single.len() == 1 => (&single.entries()[0], single.name(0)),
            _ => (entry, None),
        };
        if name.is_some() {
            let list = Arc::make_mut(&mut self.0);
            list.names.resize(list.entries.len(), None);
            list.names.push(name.cloned());
        }
        self.push(entry.clone())
    }

    /// Adds an entry, in amortised constant time unless the list is shared.
    pub fn push(&mut self, entry: Value) -> Result<()> {
        let list = Arc::make_mut(&mut self.0);
        list.depth = depth_with(list.depth, &entry)?;
        list.entries.push(entry);
        Ok(())
    }

    /// Replaces the entry at a 0-based position inside the list.
    pub fn set(&mut self, at: usize, entry: Value) -> Result<()> {
        let list = Arc::make_mut(&mut self.0);
        list.depth = depth_with(list.depth, &entry)?;
        list.entries[at] = entry;
        Ok(())
    }

    /// `L[first:last]`. Each bound is a 1-based position, a name, or `Null` for that end.
    pub fn index(&self, first: &Value, last: &Value) -> Result<Self> {
        self.slice(self.range(first, last)?)
    }

    /// `L[first:last] = value`. A list gives its entries, and any other value is one entry.
    pub fn assign(&mut self, first: &Value, last: &Value, value: &Value) -> Result<()> {
        let range = self.range(first, last)?;
        match value {
            Value::List(source) if source.len() == range.len() => {
                for (from, at) in range.enumerate() {
                    self.set(at, source.entries()[from].clone())?;
                    if let (Some(name), Some(slot)) = (source.name(from), Arc::make_mut(&mut self.0).names.get_mut(at))
                    {
                        *slot = Some(name.clone());
                    }
                }
                Ok(())
            }
            Value::List(source) => bail!("cannot assign a list of {} entries to {}", source.len(), range.len()),
            _ if range.len() == 1 => self.set(range.start, value.clone()),
            _ => bail!("cannot assign {} to {} entries of a list", value.kind(), range.len()),
        }
    }

    /// Takes out the entry at a 1-based position, or with a name, and returns the list of that entry.
    pub fn remove(&mut self, position: &Value) -> Result<Self> {
        let at = self.position(position)?;
        let removed = self.slice(at..at + 1)?;
        let list = Arc::make_mut(&mut self.0);
        list.entries.remove(at);
        if at < list.names.len() {
            list.names.remove(at);
        }
        Ok(removed)
    }

    fn slice(&self, range: Range<usize>) -> Result<Self> {
        let names = self.0.names.iter().take(range.end).skip(range.start).cloned().collect();
        Self::named(self.entries()[range].to_vec(), names)
    }

    fn range(&self, first: &Value, last: &Value) -> Result<Range<usize>> {
        let start = if let Value::Null = first { 0 } else { self.position(first)? };
        let end = if let Value::Null = last { self.len() } else { self.position(last)? + 1 };
        if end <= start && !self.is_empty() {
            bail!("the range {}:{end} of a list descends", start + 1);
        }
        Ok(start..end)
    }

    fn position(&self, index: &Value) -> Result<usize> {
        if let Value::Scalar(Scalar::Str(name)) = index {
            let Some(at) = self.find(name) else { bail!("the list has no entry named \"{name}\"") };
            return Ok(at);
        }
        let position = index.to_int()?;
        if position < 1 || position as usize > self.len() {
            bail!("position {position} is outside a list of {} entries", self.len());
        }
        Ok(position as usize - 1)
    }
}

/// The depth of a list once it also holds `entry`.
fn depth_with(depth: usize, entry: &Value) -> Result<usize> {
    match entry {
        Value::List(inner) if inner.0.depth >= MAX_DEPTH => bail!("lists nest at most {MAX_DEPTH} deep"),
        Value::List(inner) => Ok(depth.max(inner.0.depth + 1)),
        _ => Ok(depth),
    }
}
