//! Emits each case as a module, as `fusedml compile` would, and the table that `main` looks them up in.
//!
//! The default is `cases` and a spread of the conformance cases. `FUSEDML_CASES=DIR` takes every `DIR/GROUP/NAME.dml`
//! instead, or with `FUSEDML_TEST_FILTER=TEXT` those whose path holds the text. `FUSEDML_LIB` names a library.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use fusedml_codegen::emit::{self, Interface};
use fusedml_codegen::{FileLoader, Options, Script};

/// Every this many conformance cases, one is compiled.
const SPREAD: usize = 5;

fn main() {
    let (mut modules, mut table) = (String::new(), String::new());
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    for (index, path) in chosen().iter().enumerate() {
        env::set_current_dir(path.parent().unwrap()).unwrap();
        let script = Script::read(path.file_name().unwrap()).unwrap();
        let options = Options { late_arguments: true, ..Options::default() };
        let compile = || fusedml_codegen::compile(script, &mut FileLoader::new(variable("FUSEDML_LIB")), &options);
        // A panic fails its own case, and not the build of all.
        let schedule = std::panic::catch_unwind(|| compile().map_err(|diagnostics| diagnostics.to_string()));
        let compiled = match schedule.unwrap_or_else(|_| Err("the compiler panicked".into())) {
            Ok(schedule) => {
                let runtime = emit::parse_path("fusedml_runtime").unwrap();
                let rust = emit::source(&schedule, Interface::Script { defaults: &[], skip_zeros: false }, &runtime);
                let group = path.parent().unwrap().file_name().unwrap().display();
                let file = out.join(format!("{group}-{}.rs", path.file_stem().unwrap().display()));
                fs::write(&file, rust).unwrap();
                writeln!(modules, "#[path = {file:?}] pub mod case_{index};").unwrap();
                format!("Ok(case_{index}::main)")
            }
            Err(report) => format!("Err({report:?})"),
        };
        writeln!(table, "({path:?}, {compiled}),").unwrap();
    }
    fs::write(out.join("cases.rs"), format!("{modules}\nconst CASES: &[Case] = &[\n{table}];\n")).unwrap();
}

fn chosen() -> Vec<PathBuf> {
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap());
    let Some(root) = variable("FUSEDML_CASES") else {
        let spread = scripts(&package.with_file_name("conformance")).into_iter().step_by(SPREAD);
        return scripts(&package.join("cases")).into_iter().chain(spread).collect();
    };
    let filter = variable("FUSEDML_TEST_FILTER").unwrap_or_default();
    scripts(Path::new(&root)).into_iter().filter(|path| path.to_string_lossy().contains(&filter)).collect()
}

fn variable(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok()
}

fn scripts(root: &Path) -> Vec<PathBuf> {
    println!("cargo::rerun-if-changed={}", root.display());
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = entries(root).flat_map(|group| entries(&group)).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "dml"));
    paths.sort();
    paths
}
