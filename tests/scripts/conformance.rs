//! The cases under `tests/conformance`, on the VM.

use std::path::Path;

use fusedml_codegen::fusion::{self, Selector};
use fusedml_codegen::{Options, Script};
use fusedml_runtime::Settings;

use crate::{case, check_groups, folder, run, working_directory};

#[test]
fn conformance() {
    let _held = working_directory();
    let scratch = tempfile::tempdir().unwrap();
    case::copy(&folder("conformance"), scratch.path());
    check_groups(scratch.path(), |path| {
        let group = path.parent().unwrap();
        std::env::set_current_dir(group).unwrap();
        let selectors = if group.ends_with("traps") { &Selector::ALL[..] } else { &[Selector::Cost] };
        selectors
            .iter()
            .try_for_each(|&selector| check(path, selector).map_err(|fault| format!("under {selector}, {fault}")))
    });
}

fn check(path: &Path, selector: Selector) -> Result<(), String> {
    let name = path.file_name().unwrap();
    let options = Options { fusion: fusion::Options { selector, ..Default::default() }, ..Options::default() };
    let outcome = run(Script::read(name).unwrap(), &options, Settings::default(), Vec::new());
    case::verify(path, &outcome.stdout, outcome.results.err().map(|error| error.report()))
}
