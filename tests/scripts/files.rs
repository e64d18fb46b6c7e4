//! File tests: each `tests/files/GROUP/NAME.dml` says in its comments what is expected of it.
//!
//! | directive | meaning |
//! | --- | --- |
//! | `# plan: TEXT` | A pass is exactly this, as `template: statement; statement`. Several must come in order. |
//! | `# ir: TEXT` | A line of the optimised IR holds this. Several must come in order. |
//! | `# trace: TEXT`, `# trace-not: TEXT` | As `ir`, for the names of applied rules and the decisions about calls. |
//! | `# plan-not: TEXT`, `# ir-not: TEXT` | No pass, or no line, holds this. |
//! | `# plan-count: N TEXT`, `# ir-count: N TEXT` | Exactly N do. Without a text, there are N in all. |
//! | `# stdout: TEXT` | The next line that it prints, under every selector. It prints no others. |
//! | `# error: TEXT` | It fails, under every selector, with a report that holds this. |
//! | `# args: NAME=VALUE ...` | Its `$` arguments. |
//! | `# run-args: NAME=VALUE ...` | These replace them for running, so that plans can be pinned for large sizes. |
//! | `# inputs: NAME ...` | Matrices of unknown size and density, for a script that is planned and not run. |
//! | `# fusion: SELECTOR`, `# memory: BYTES` | The planner's options for the `plan` directives that follow. |
//! | `# script: PATH` | Tests that file, relative to this one, in place of this one's text. |
//! | `# lib: PATH` | A folder of scripts for planning, relative to this file. |
//!
//! A script runs only if it has a `stdout` or an `error` directive. Temporaries count from `$1` in each pass.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use fusedml_codegen::explain::{self, Format, Stage};
use fusedml_codegen::fusion::Selector;
use fusedml_codegen::ir::{Dim, Program, Stamp};
use fusedml_codegen::{Entry, FileLoader, Options, Script};
use fusedml_runtime::Settings;
use regex_lite::{Captures, Regex};

use crate::{check_groups, folder, output, run, working_directory};

const CHECKS: [&str; 8] = ["trace", "trace-not", "plan", "plan-not", "plan-count", "ir", "ir-not", "ir-count"];
const OPTIONS: [&str; 9] = ["stdout", "error", "args", "run-args", "inputs", "script", "lib", "fusion", "memory"];

#[test]
fn files() {
    let _held = working_directory();
    check_groups(&folder("files"), check);
}

#[derive(Clone, Copy)]
struct Directives<'a>(&'a [(&'a str, &'a str)]);

impl<'a> Directives<'a> {
    fn all(self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |directive| directive.0 == name).map(|directive| directive.1)
    }

    fn arguments(self, name: &str) -> BTreeMap<String, String> {
        let pairs = self.all(name).flat_map(str::split_whitespace).map(|pair| pair.split_once('=').unwrap());
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }
}

fn check(path: &Path) -> Result<(), String> {
    static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^\s*# ([a-z-]+): ?(.*)$").unwrap());
    let own = Script::read(path).unwrap();
    let list: Vec<_> = DIRECTIVE.captures_iter(&own.text).map(|found| found.extract().1.into()).collect();
    if let Some((name, _)) = list.iter().find(|(name, _)| !OPTIONS.contains(name) && !CHECKS.contains(name)) {
        return Err(format!("`{name}` is no directive"));
    }
    let directives = Directives(&list);
    let script =
        directives.all("script").next().map_or(own.clone(), |other| Script::read(path.with_file_name(other)).unwrap());
    let inputs = directives.all("inputs").flat_map(str::split_whitespace);
    let inputs = inputs.map(|name| (name.into(), Stamp::matrix(Dim::Unknown, Dim::Unknown))).collect();
    let entry = Entry::Script { inputs, outputs: Vec::new() };
    let mut options = Options { entry, arguments: directives.arguments("args"), ..Options::default() };

    let is_planned = list.iter().any(|(name, _)| CHECKS.contains(name));
    let is_run = directives.all("stdout").chain(directives.all("error")).next().is_some();
    if is_planned {
        let mut loader = FileLoader::new(directives.all("lib").map(|folder| path.parent().unwrap().join(folder)));
        let program = fusedml_codegen::optimized(script.clone(), &mut loader, &options);
        check_listings(&program.map_err(|diagnostics| diagnostics.to_string())?, directives)?;
    } else if !is_run {
        return Err("it expects nothing".into());
    }
    options.arguments.extend(directives.arguments("run-args"));
    Selector::ALL.into_iter().filter(|_| is_run).try_for_each(|selector| {
        options.fusion.selector = selector;
        check_run(script.clone(), &options, directives).map_err(|fault| format!("under {selector}, {fault}"))
    })
}

fn check_run(script: Script, options: &Options, directives: Directives) -> Result<(), String> {
    let outcome = run(script, options, Settings::default(), Vec::new());
    match (outcome.results.map_err(|error| error.report()), directives.all("error").next()) {
        (Ok(_), None) => {}
        (Err(report), Some(_)) if directives.all("error").all(|text| report.contains(text)) => {}
        (Ok(_), Some(text)) => return Err(format!("no error with `{text}`")),
        (Err(report), _) => return Err(report),
    }
    output::compare(outcome.stdout.trim_end().lines(), directives.all("stdout"))
}

fn check_listings(program: &Program, directives: Directives) -> Result<(), String> {
    let trace = program.remarks.iter().map(|remark| remark.text.to_string()).collect();
    for (kind, lines) in [("ir", program.to_string().lines().map(String::from).collect::<Vec<_>>()), ("trace", trace)] {
        check_listing(kind, &lines, directives, |line, text| line.contains(text))?;
    }
    let mut options = fusedml_codegen::fusion::Options::default();
    for section in directives.0.chunk_by(|_, next| !["fusion", "memory"].contains(&next.0)) {
        match section[0] {
            ("fusion", selector) => options.selector = selector.parse()?,
            ("memory", bytes) => options.memory = bytes.parse().ok(),
            _ => {}
        }
        let passes = passes(&explain::render(program, &options, Stage::Plans, Format::Text));
        let outcome = check_listing("plan", &passes, Directives(section), |pass, text| pass == text);
        outcome.map_err(|fault| format!("under {}, {fault}", options.selector))?;
    }
    Ok(())
}

fn check_listing(
    kind: &str,
    lines: &[String],
    directives: Directives,
    matches: fn(&str, &str) -> bool,
) -> Result<(), String> {
    let count = |text: &str| lines.iter().filter(|line| line.contains(text)).count();
    let mut rest = lines.iter();
    for &(name, text) in directives.0 {
        let holds = match name.strip_prefix(kind) {
            Some("") => rest.any(|line| matches(line, text)),
            Some("-not") => count(text) == 0,
            Some("-count") => {
                let (number, text) = text.split_once(' ').unwrap_or((text, ""));
                number.parse() == Ok(count(text))
            }
            _ => true,
        };
        if !holds {
            return Err(format!("`{name}: {text}` does not hold of\n{}", lines.join("\n")));
        }
    }
    Ok(())
}

/// Each pass of an explanation, on one line and without comments.
fn passes(explanation: &str) -> Vec<String> {
    static TEMPORARY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\d+").unwrap());
    let lines = explanation.lines().map(|line| line.split('#').next().unwrap().trim_end());
    let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
    let one_line = |pass: &[&str]| {
        let statements: Vec<_> = pass[1..].iter().map(|line| line.trim()).collect();
        let mut numbers = BTreeMap::new();
        let renumber = |found: &Captures| {
            let next = numbers.len() + 1;
            format!("${}", numbers.entry(found[0].to_owned()).or_insert(next))
        };
        format!("{} {}", pass[0], TEMPORARY.replace_all(&statements.join("; "), renumber))
    };
    lines.chunk_by(|_, next| next.starts_with(' ')).map(one_line).collect()
}
