//! Runs the snippets of the README and the docs, in a folder that holds the examples and their data.
//!
//! | block | check |
//! | --- | --- |
//! | `r` | The script runs. |
//! | `sh` | Each line that calls `fusedml` succeeds; building an executable gets as far as the compiler. |
//! | `text`, right after one of those | It is what they printed. |
//! | `rust` | Its page is one of rustdoc's tests, or the block stands in the sources. |

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::{FUSEDML, Sandbox, outcome};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const TESTED_BY_RUSTDOC: [&str; 3] = ["README.md", "engine.md", "rust.md"];

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain(["README.md", "CONTRIBUTING.md"].map(|name| Path::new(ROOT).join(name)));
    pages.filter(|page| page.extension().is_some_and(|extension| extension == "md")).collect()
}

#[test]
fn snippets_run() {
    std::thread::scope(|scope| pages().into_iter().for_each(|page| _ = scope.spawn(move || run_page(&page))));
}

fn run_page(page: &Path) {
    let sandbox = Sandbox::with("");
    ["examples", "data"].into_iter().for_each(|name| symlink(Path::new(ROOT).join(name), sandbox.path(name)).unwrap());
    let (text, mut printed) = (fs::read_to_string(page).unwrap(), None);
    let parts: Vec<_> = text.split("\n```").collect();
    for [prose, block] in parts.as_chunks().0 {
        let (kind, code) = block.split_once('\n').unwrap();
        printed = match (kind, printed.filter(|_| prose.trim().is_empty())) {
            ("r", _) => {
                sandbox.write("s.dml", code);
                run_line(&sandbox, page, "fusedml s.dml")
            }
            ("sh", _) => {
                code.lines().map(|line| run_line(&sandbox, page, line)).collect::<Vec<_>>().into_iter().collect()
            }
            ("text", Some(printed)) => {
                assert_eq!(printed, format!("{code}\n"), "{}", page.display());
                None
            }
            _ if kind.starts_with("rust") => {
                let is_tested = kind == "rust" || kind == "rust,no_run";
                let is_tested = is_tested && TESTED_BY_RUSTDOC.iter().any(|name| page.ends_with(name));
                assert!(is_tested || holds(&Path::new(ROOT).join("codegen/src"), code), "{}:\n{code}", page.display());
                None
            }
            _ => None,
        };
    }
}

/// What the line prints, if it can run here.
fn run_line(sandbox: &Sandbox, page: &Path, line: &str) -> Option<String> {
    let words = line.strip_prefix("fusedml ").or(line.strip_prefix("cargo xtask "))?;
    let mut shell = sandbox.program("sh");
    shell.args(["-c", &format!("\"$0\" {words}"), FUSEDML]).env("SYSTEMDS_ROOT", "data");
    let builds = words.starts_with("compile ") && !words.contains("--emit");
    let run = outcome(shell.envs(builds.then_some(("RUSTC", "absent"))));
    let is_right = if builds { run.stderr.contains("needs a Rust toolchain") } else { run.status == Some(0) };
    assert!(is_right, "{}: {line}\n{}", page.display(), run.stderr);
    (!builds).then_some(run.stdout)
}

fn holds(path: &Path, code: &str) -> bool {
    match fs::read_dir(path) {
        Ok(mut entries) => entries.any(|entry| holds(&entry.unwrap().path(), code)),
        Err(_) => fs::read_to_string(path).is_ok_and(|text| text.contains(code)),
    }
}

#[test]
fn links_lead_to_files_and_headings() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
            let is_there = target.exists() && (wanted.is_empty() || fs::read_to_string(target).is_ok_and(has_heading));
            assert!(is_there, "{}: {link}", page.display());
        }
    }
}
