//! The cases under `tests/conformance`. `NAME.dml` must print `NAME.out` and, if there is a `NAME.err`, fail with an
//! error that names that line.

use std::fs;
use std::path::Path;

use fusedml_codegen::fusion::{self, Selector};
use fusedml_codegen::{Options, Script};
use fusedml_runtime::Settings;

use crate::{check_groups, entries, folder, output, run};

/// Cases read and write relative paths, so this test changes the working directory. No other test depends on that.
#[test]
fn conformance() {
    let scratch = tempfile::tempdir().unwrap();
    copy(&folder("conformance"), scratch.path());
    check_groups(scratch.path(), |path| {
        let group = path.parent().unwrap();
        std::env::set_current_dir(group).unwrap();
        let selectors = if group.ends_with("traps") { &Selector::ALL[..] } else { &[Selector::Cost] };
        selectors
            .iter()
            .try_for_each(|&selector| check(path, selector).map_err(|fault| format!("under {selector}, {fault}")))
    });
    std::env::set_current_dir(env!("CARGO_MANIFEST_DIR")).unwrap();
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in entries(from) {
        let target = to.join(entry.file_name().unwrap());
        if entry.is_dir() { copy(&entry, &target) } else { _ = fs::copy(&entry, &target).unwrap() }
    }
}

fn check(path: &Path, selector: Selector) -> Result<(), String> {
    let name = path.file_name().unwrap();
    let options = Options { fusion: fusion::Options { selector, memory: None }, ..Options::default() };
    let outcome = run(Script::read(name).unwrap(), &options, Settings::default(), Vec::new());
    let place =
        fs::read_to_string(path.with_extension("err")).map(|line| format!("{}:{}:", name.display(), line.trim()));
    match (outcome.results.map_err(|error| error.report()), place.ok()) {
        (Ok(_), None) => {}
        (Err(report), Some(place)) if report.contains(&place) => {}
        (Ok(_), Some(place)) => return Err(format!("no error at {place}")),
        (Err(report), _) => return Err(report),
    }
    let Ok(wanted) = fs::read_to_string(path.with_extension("out")) else { return Ok(()) };
    output::compare(outcome.stdout.trim_end().lines(), wanted.trim_end().lines())
}
