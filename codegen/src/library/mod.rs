//! The builtins that are written in DML. A function whose name starts with `_` is private to them.

use crate::Script;

/// What errors put before the name of one of these files.
const FOLDER: &str = "<library>/";

macro_rules! files {
    ($($name:literal),*) => { [$((concat!($name, ".dml"), include_str!(concat!($name, ".dml")))),*] };
}

const FILES: &[(&str, &str)] = &files![
    "classification",
    "design",
    "factorisation",
    "glm",
    "measures",
    "preparation",
    "regression",
    "unsupervised"
];

/// The file that defines a builtin.
pub fn script(name: &str) -> Option<Script> {
    let definition = format!("\n{name} = function(");
    let found = FILES.iter().find(|(_, text)| text.contains(&definition));
    found.map(|(file, text)| Script::new(format!("{FOLDER}{file}"), *text))
}

pub fn holds(file_name: &str) -> bool {
    file_name.starts_with(FOLDER)
}

/// Whether ours stands in for SystemDS's even under `--lib`, because theirs relies on a defect of SystemDS:
/// a rewrite that is wrong for NaN, and a named list's being ordered by the hashes of its names.
pub fn overrides(name: &str) -> bool {
    matches!(name, "imputeByMode" | "hyperband")
}

/// The names of the DML-bodied builtins of SystemDS 3.4.0.
pub fn systemds_names() -> impl Iterator<Item = &'static str> {
    include_str!("systemds-names.txt").split_whitespace()
}
