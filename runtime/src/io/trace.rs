//! The lineage trace as it is stored. Every release opens the versions before its own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use flate2::Crc;
use serde_json::{Value as Json, from_value, json};

use super::Part;
use crate::{Error, Result, Value, bail};

pub(super) const MAGIC: &str = "fusedml lineage ";
const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    /// The lines of the value's slice of the program. They are for people; a replay runs the scripts.
    pub steps: Vec<String>,
    pub reads_clock: bool,
    /// Which execution of which `write` it was.
    pub position: i64,
    /// None if nothing had been drawn without a seed.
    pub seed: Option<i64>,
    /// Each path that had been read, and the fingerprints of what it held.
    pub inputs: BTreeMap<String, BTreeSet<String>>,
    /// The scripts and their arguments, by section and key.
    pub program: BTreeMap<String, BTreeMap<String, String>>,
}

impl Trace {
    pub fn to_text(&self) -> String {
        let Self { steps, reads_clock, position, seed, inputs, program } = self;
        let body = json!({
            "steps": steps, "reads_clock": reads_clock, "position": position, "seed": seed, "inputs": inputs,
            "program": program,
        });
        let body = format!("{body:#}\n");
        format!("{MAGIC}{VERSION} {}\n{body}", checksum([body.as_bytes()]))
    }

    pub fn read(path: &Path) -> Result<Self> {
        let parts = Part::open_all(path)?;
        Self::parse(parts[0].bytes()).map_err(|error| parts[0].fault(error.message()))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let Some(rest) = bytes.strip_prefix(MAGIC.as_bytes()) else { bail!("this is not a lineage trace") };
        let damaged = |cause: &dyn std::fmt::Display| Error::new(format!("the trace is damaged: {cause}"));
        let text = str::from_utf8(rest).map_err(|cause| damaged(&cause))?;
        let (header, body) = text.split_once('\n').unwrap_or((text, ""));
        let (version, sum) = header.split_once(' ').unwrap_or((header, ""));
        match version.parse::<u32>() {
            Ok(VERSION) => {}
            Ok(newer) if newer > VERSION => {
                bail!("the trace is of version {newer}, and this fusedml opens up to {VERSION}; use a newer one")
            }
            _ => return Err(damaged(&"it has no version")),
        }
        if sum != checksum([body.as_bytes()]) {
            return Err(damaged(&"its checksum does not match"));
        }
        let fields = || {
            let mut body = Json::Object(serde_json::from_str(body)?);
            Ok::<_, serde_json::Error>(Self {
                steps: from_value(body["steps"].take())?,
                reads_clock: from_value(body["reads_clock"].take())?,
                position: from_value(body["position"].take())?,
                seed: from_value(body["seed"].take())?,
                inputs: from_value(body["inputs"].take())?,
                program: from_value(body["program"].take())?,
            })
        };
        fields().map_err(|cause| damaged(&cause))
    }

    /// The entries of one section of [`Self::program`].
    pub fn section(&self, name: &str) -> BTreeMap<String, String> {
        self.program.get(name).cloned().unwrap_or_default()
    }
}

pub(super) fn checksum<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut crc = Crc::new();
    pieces.into_iter().for_each(|piece| crc.update(piece));
    spelled(&crc)
}

/// A checksum of a value's bits, whether it is stored dense or sparse.
pub fn value_checksum(value: &Value) -> String {
    let mut crc = Crc::new();
    match value {
        Value::Matrix(x) => {
            let mut bytes = Vec::new();
            for row in 0..x.rows() {
                x.row(row).for_each_nonzero(|col, cell| {
                    bytes.extend([row as u64, col as u64, cell.to_bits()].map(u64::to_le_bytes).as_flattened());
                    if bytes.len() >= 1 << 16 {
                        crc.update(&bytes);
                        bytes.clear();
                    }
                });
            }
            crc.update(&bytes);
        }
        Value::Frame(frame) => {
            frame.columns().flat_map(|column| column.iter()).for_each(|cell| crc.update(format!("{cell}\0").as_bytes()))
        }
        Value::Scalar(x) => crc.update(crate::frame::Cell::from(x).to_string().as_bytes()),
        Value::List(list) => list.entries().iter().for_each(|entry| crc.update(value_checksum(entry).as_bytes())),
        Value::Null => {}
    }
    spelled(&crc)
}

fn spelled(crc: &Crc) -> String {
    format!("crc32:{:08x}", crc.sum())
}
