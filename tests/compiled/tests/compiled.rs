//! Runs the compiled cases, each in a process of its own.

#[path = "../../scripts/case.rs"]
mod case;
#[path = "../../scripts/output.rs"]
mod output;

use std::path::Path;
use std::process::{Command, Output};

fn executable() -> Command {
    Command::new(env!("CARGO_BIN_EXE_compiled-cases"))
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap().trim_end()
}

#[test]
fn cases_print_what_they_should() {
    let listing = executable().env_remove("CASE").output().unwrap();
    let fault = |path| Some(format!("{path}: {}", check(Path::new(path)).err()?));
    let faults: Vec<_> = text(&listing.stdout).lines().filter_map(fault).collect();
    assert!(!listing.stdout.is_empty() && faults.is_empty(), "{} failed:\n{}", faults.len(), faults.join("\n"));
}

fn check(path: &Path) -> Result<(), String> {
    let scratch = tempfile::tempdir().unwrap();
    case::copy(path.parent().unwrap(), scratch.path());
    let Output { status, stdout, stderr } = executable().env("CASE", path).current_dir(&scratch).output().unwrap();
    let error = (!status.success()).then(|| text(&stderr).to_owned());
    if !matches!(status.code(), Some(0 | 1)) {
        return Err(format!("{status}: {}", text(&stderr)));
    }
    case::verify(path, text(&stdout), error)
}

fn arguments(words: &[&str]) -> (Option<i32>, String, String) {
    // With no scratch folder, nothing can spill.
    let variables = [("CASE", "arguments.dml"), ("FUSEDML_SCRATCH_DIR", "absent")];
    let output = executable().envs(variables).args(words).output().unwrap();
    (output.status.code(), text(&output.stdout).into(), text(&output.stderr).into())
}

#[test]
fn an_executable_takes_arguments_and_options() {
    let (status, stdout, stderr) = arguments(&["rows=4", "scale=0.5", "name=a=b", "--threads", "2", "--memory=1G"]);
    assert_eq!((status, &*stdout, &*stderr), (Some(0), "a=b 7.5", ""));

    let (_, _, stderr) = arguments(&["name=x", "row=4", "--stats"]);
    assert!(stderr.contains("does not read `$row`") && stderr.contains("arguments.dml:4:"), "{stderr}");
    let (status, stdout, _) = arguments(&["--help"]);
    assert!(status == Some(0) && stdout.contains("scale=") && stdout.contains("--threads"), "{stdout}");
}

#[test]
fn a_wrong_call_and_a_fault_have_their_own_statuses() {
    for wrong in [&["--thread=2"][..], &["--threads", "0"], &["--memory"], &["name"]] {
        assert_eq!(arguments(wrong).0, Some(2), "{wrong:?}");
    }
    let (status, _, stderr) = arguments(&["name=x", "rows=100000", "--memory=100K"]);
    assert!(status == Some(1) && stderr.contains("out of memory"), "{stderr}");
}
