//! A conformance case, on either back end. `NAME.dml` must print `NAME.out` and, if there is a `NAME.err`, fail with
//! an error that names that line.

use std::fs;
use std::path::Path;

use crate::output;

/// Judges what the case printed, and the report of its error if it failed.
pub fn verify(path: &Path, stdout: &str, report: Option<String>) -> Result<(), String> {
    let name = path.file_name().unwrap();
    let place =
        fs::read_to_string(path.with_extension("err")).map(|line| format!("{}:{}:", name.display(), line.trim()));
    match (report, place.ok()) {
        (None, None) => {}
        (Some(report), Some(place)) if report.contains(&place) => {}
        (None, Some(place)) => return Err(format!("no error at {place}")),
        (Some(report), _) => return Err(report),
    }
    let Ok(wanted) = fs::read_to_string(path.with_extension("out")) else { return Ok(()) };
    output::compare(stdout.trim_end().lines(), wanted.trim_end().lines())
}

/// Cases write files beside themselves, so they run in a copy of their folder.
pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let target = to.join(entry.file_name().unwrap());
        if entry.is_dir() { copy(&entry, &target) } else { _ = fs::copy(&entry, &target).unwrap() }
    }
}
