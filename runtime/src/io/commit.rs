//! Replaces a data file and the files that describe it as if in one step.
//!
//! No system renames two files at once. So the `.mtd` file first becomes a marker that holds both the old and the new
//! description, each with the size and time of its data. Wherever a kill falls, a reader finds the one that fits.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde_json::{Map, Value as Json, json};

use super::description::{beside, metadata_fields, metadata_path, parse_fields};
use super::{Sink, failure, trace};
use crate::{Result, bail, interrupt};

/// The marker's `format`, which makes other readers refuse the data.
const UNFINISHED: &str = "unfinished write";

/// Files that are written in full, and wait for their names.
#[must_use]
pub struct Commit {
    pub(super) steps: Vec<Step>,
    /// If the first step puts a marker in place: its path, and what was there.
    displaced: Option<(PathBuf, Option<Vec<u8>>)>,
}

pub(super) enum Step {
    Rename(Sink),
    Remove(PathBuf),
}

impl Commit {
    /// `data` will have its `metadata` and `trace` beside it, and nothing that described the old file.
    pub fn stage(data: Sink, metadata: Option<&str>, trace: Option<&str>) -> Result<Self> {
        let (mut steps, mut displaced) = (Vec::new(), None);
        if !data.is_pending() {
            return Ok(Self { steps, displaced });
        }
        let (about, lineage) = (metadata_path(data.path()), beside(data.path(), ".lineage"));
        let (old, new) = (fs::read(&about).ok(), metadata.map(str::as_bytes));
        if old.as_deref() != new || data.path().is_dir() {
            let new = new.map_or(Ok(Map::new()), parse_fields)?;
            let marker = json!({
                "format": UNFINISHED,
                "old": { "data": stamp(data.path()), "fields": metadata_fields(&about).ok() },
                "new": { "data": stamp(data.pending_path()), "fields": new },
            });
            steps.push(Step::put(&about, Some(format!("{marker:#}\n").as_bytes()))?);
            displaced = Some((about.clone(), old));
        }
        steps.push(Step::Rename(data));
        if trace.is_some() || fs::read(&lineage).is_ok_and(|old| old.starts_with(trace::MAGIC.as_bytes())) {
            steps.push(Step::put(&lineage, trace.map(str::as_bytes))?);
        }
        if displaced.is_some() {
            steps.push(Step::put(&about, new)?);
        }
        Ok(Self { steps, displaced })
    }

    pub fn run(self) -> Result<()> {
        let _together = interrupt::postpone();
        let mut steps = self.steps.into_iter();
        if let Some((about, old)) = self.displaced {
            let mut next = || steps.next().map_or(Ok(()), Step::run);
            next()?;
            // Data that cannot be replaced gets its description back.
            next().inspect_err(|_| _ = Step::put(&about, old.as_deref()).and_then(Step::run))?;
        }
        steps.try_for_each(Step::run)
    }
}

impl Step {
    /// The step after which `path` holds these bytes, or does not exist.
    fn put(path: &Path, bytes: Option<&[u8]>) -> Result<Self> {
        let Some(bytes) = bytes else { return Ok(Self::Remove(path.into())) };
        let sink = Sink::create(path)?;
        sink.write(bytes)?;
        Ok(Self::Rename(sink))
    }

    pub(super) fn run(self) -> Result<()> {
        match self {
            Self::Rename(sink) => sink.rename(),
            Self::Remove(path) => fs::remove_file(path),
        }
        .map_err(failure)
    }
}

/// What a rename keeps of a file. Null if there is no file.
fn stamp(path: &Path) -> Json {
    let nanos = |file: &Metadata| Some(file.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos().to_string());
    fs::metadata(path).map_or(Json::Null, |file| json!({ "bytes": file.len(), "modified": nanos(&file) }))
}

/// The `fields` of the `.mtd` file at `path`, or, if it is a marker, those that fit the data.
pub fn settle(path: &Path, fields: Map<String, Json>) -> Result<Map<String, Json>> {
    if fields.get("format").is_none_or(|format| format != UNFINISHED) {
        return Ok(fields);
    }
    let found = stamp(&path.with_extension(""));
    let sides = ["old", "new"].into_iter().filter_map(|side| fields.get(side));
    match sides.filter(|side| side["data"] == found).map(|side| side["fields"].as_object()).collect::<Vec<_>>()[..] {
        [Some(fields)] => Ok(fields.clone()),
        _ => bail!(
            "a write was interrupted, and it is not known which description fits the data; write it again, or keep \
             only the \"fields\" that fit. A folder that was being replaced is now inside one named .fusedml*"
        ),
    }
}
