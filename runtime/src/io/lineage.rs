//! What a run adds to its program's lineage: its seed and its inputs. And the state of a replay.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use serde_json::{Value as Json, json};

use super::description::{metadata_fields, metadata_path};
use super::trace::{Trace, checksum, value_checksum};
use super::{Description, Part};
use crate::{Error, ErrorKind, Result, Value, bail};

#[derive(Default)]
pub struct Lineage {
    /// The options that can change the last bits of a result. They go into the `.mtd` file, since the trace is the
    /// same under every plan.
    pub plan: Json,
    pub replay: Option<Replay>,
    /// What all traces of this run share so far. None unless the program asks for lineage.
    recorded: Mutex<Option<Trace>>,
}

/// A run that writes nothing, and ends at the `write` that a trace describes.
pub struct Replay {
    pub trace: Trace,
    /// The value, and how it was to be written.
    pub found: OnceLock<(Value, Description)>,
}

impl Lineage {
    pub(crate) fn recorded(&self) -> MutexGuard<'_, Option<Trace>> {
        self.recorded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records what a file holds. In a replay, fails if it held something else.
    pub(super) fn note_input(&self, path: &Path, parts: &[Part]) -> Result<()> {
        if self.recorded().is_none() {
            return Ok(());
        }
        let mut metadata = metadata_fields(&metadata_path(path))?;
        metadata.remove("lineage");
        let metadata = if metadata.is_empty() { String::new() } else { Json::Object(metadata).to_string() };
        let bytes: usize = parts.iter().map(|part| part.bytes().len()).sum();
        let sum = checksum(parts.iter().map(Part::bytes).chain([metadata.as_bytes()]));
        let (name, now) = (path.to_string_lossy().into_owned(), format!("{bytes} bytes, {sum}"));
        let before = self.replay.as_ref().and_then(|replay| replay.trace.inputs.get(&name));
        if let Some(before) = before.into_iter().flatten().find(|&before| *before != now) {
            bail!("{name} or its .mtd file has changed since the trace was made: it was {before}, and is {now}");
        }
        self.recorded().get_or_insert_default().inputs.entry(name).or_default().insert(now);
        Ok(())
    }

    /// What the `.mtd` file says of a value's trace: which it is, and what a replay must do and give.
    pub(super) fn receipt(&self, trace: &str, value: &Value) -> Json {
        json!({ "trace": checksum([trace.as_bytes()]), "value": value_checksum(value), "plan": self.plan })
    }
}

impl Replay {
    /// Takes the place of `write`. Only the one that is sought has a trace.
    pub(crate) fn offer(&self, value: &Value, stated: Description) -> Result<()> {
        if stated.lineage.as_ref().is_none_or(String::is_empty) {
            return Ok(());
        }
        _ = self.found.set((value.clone(), Description { lineage: None, ..stated }));
        Err(Error::of_kind(ErrorKind::Cancelled, "the replay has found its value"))
    }

    /// What the `.mtd` file beside the trace at `path` says of it. Null if there is none, or it speaks of another trace.
    pub fn receipt(path: &Path) -> Json {
        let receipt = metadata_fields(&metadata_path(&path.with_extension(""))).unwrap_or_default().remove("lineage");
        let own = std::fs::read(path).map(|bytes| checksum([&bytes[..]])).unwrap_or_default();
        receipt.filter(|receipt| receipt["trace"] == own).unwrap_or_default()
    }
}
