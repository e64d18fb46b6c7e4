//! Tests that run DML scripts: file tests, the conformance cases and random programs.
//!
//! `FUSEDML_TEST_FILTER=text` keeps only the files whose path holds that text.

mod case;
mod conformance;
mod engine;
mod explain;
mod files;
mod language;
mod output;
mod programs;
mod random;
mod schedule;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fusedml::engine::{Jit, Program, TierOptions, Tiers, refusal};
use fusedml_codegen::{FileLoader, Options, Script, fusion, ir};
use fusedml_runtime::stats::Stats;
use fusedml_runtime::{Context, Result, Settings, Sink, Value};

/// What a script printed, and how it ended.
struct Outcome {
    stdout: String,
    results: Result<Vec<Value>>,
}

fn run(script: Script, options: &Options, settings: Settings, inputs: Vec<Value>) -> Outcome {
    run_on(
        tiers(TierOptions { jit: Jit::Off, ..TierOptions::default() }, Arc::default()),
        script,
        options,
        settings,
        inputs,
    )
}

fn run_on(tiers: Arc<Tiers>, script: Script, options: &Options, settings: Settings, inputs: Vec<Value>) -> Outcome {
    let stdout = Arc::new(Mutex::new(String::new()));
    let printed = stdout.clone();
    let sink = Sink::Lines(Arc::new(move |line| *printed.lock().unwrap() += &format!("{line}\n")));
    let cx = Context { settings, sink, compiler: Some(tiers.clone()), ..Context::default() };
    let results = program(tiers, script, options).and_then(|program| program.run(&cx, inputs, &AtomicBool::new(false)));
    let stdout = stdout.lock().unwrap().clone();
    Outcome { stdout, results }
}

fn program(tiers: Arc<Tiers>, script: Script, options: &Options) -> Result<Program> {
    let optimized = fusedml_codegen::optimized(script, &mut FileLoader::default(), options).map_err(refusal)?;
    let mut fused = optimized.clone();
    fusion::run(&mut fused, &options.fusion);
    ir::verify(&fused)?;
    Ok(Program::new(optimized, options, tiers))
}

fn tiers(options: TierOptions, stats: Arc<Stats>) -> Arc<Tiers> {
    Tiers::new(options, stats, Sink::Stdout).unwrap().into()
}

/// Scripts read and write relative paths, so a test that runs such scripts holds this. It starts at the repository's root.
fn working_directory() -> MutexGuard<'static, ()> {
    static HELD: Mutex<()> = Mutex::new(());
    let held = HELD.lock().unwrap_or_else(PoisonError::into_inner);
    std::env::set_current_dir(env!("CARGO_MANIFEST_DIR")).unwrap();
    held
}

/// The seeds of a property test, which runs `count` cases unless told otherwise.
fn seeds(count: u64) -> std::ops::Range<u64> {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let first = setting("FUSEDML_RANDOM_SEED", 0);
    first..first + setting("FUSEDML_RANDOM_CASES", count)
}

fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

/// The entries of a folder, in order.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// Checks each script of each group in a folder, and reports all that fail. Deeper files are there to be sourced.
fn check_groups(root: &Path, check: impl Fn(&Path) -> Result<(), String> + std::panic::RefUnwindSafe) {
    let mut paths: Vec<_> = entries(root).iter().flat_map(|group| entries(group)).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "dml"));
    assert!(!paths.is_empty(), "no scripts under {}", root.display());
    let filter = std::env::var("FUSEDML_TEST_FILTER").unwrap_or_default();
    let fault = |path: &PathBuf| {
        let outcome = std::panic::catch_unwind(|| check(path)).unwrap_or_else(|_| Err("panicked".into()));
        Some(format!("{}: {}", path.strip_prefix(root).unwrap().display(), outcome.err()?))
    };
    let faults: Vec<_> =
        paths.iter().filter(|path| path.to_string_lossy().contains(&filter)).filter_map(fault).collect();
    assert!(faults.is_empty(), "{} failed:\n\n{}", faults.len(), faults.join("\n\n"));
}
