//! Random programs with loops, branches, calls, aliases and left indexing: all optimisations on against all off.
//!
//! `FUSEDML_RANDOM_CASES` sets how many, and `FUSEDML_RANDOM_SEED` the first seed.

mod expressions;
mod statements;
mod wide;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use fusedml::engine::{Jit, TierOptions};
use fusedml_codegen::fusion::{self, Selector};
use fusedml_codegen::ir::{Dim, Stamp};
use fusedml_codegen::{Entry, FileLoader, Options, Script};
use fusedml_runtime::matrix::Dense;
use fusedml_runtime::{Scalar, Settings, Value};
use regex_lite::Regex;

use crate::{Outcome, output, run, run_on, seeds, tiers};

const MAX_STATEMENTS: usize = 12;
const MAX_REPORTS: usize = 3;
static LINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"random\.dml:(\d+)").unwrap());

#[test]
fn optimised_programs() {
    let fault = |seed: u64| {
        let statements = 1 + seed as usize % MAX_STATEMENTS;
        let fault = check(seed, statements).err()?;
        Some(format!("seed {seed}: {}", (1..statements).find_map(|fewer| check(seed, fewer).err()).unwrap_or(fault)))
    };
    let faults: Vec<_> = seeds(200).filter_map(fault).take(MAX_REPORTS).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

/// Runs each program on compiled kernels too, and leaves it in `FUSEDML_CASES` for `tests/compiled` to build ahead of time.
#[test]
#[ignore = "takes rustc for each program; `fuzz/programs` runs it"]
fn programs_on_every_tier() {
    let folder = PathBuf::from(std::env::var_os("FUSEDML_CASES").unwrap()).join("random");
    let options =
        TierOptions { jit: Jit::Sync, cache_folder: Some(folder.with_file_name(".cache")), ..TierOptions::default() };
    let (compiled, on) = (tiers(options, Arc::default()), Options::default());
    std::fs::create_dir_all(&folder).unwrap();
    for seed in seeds(20) {
        let mut rng = Rng::with_seed(seed);
        let (rows, cols, cells) = input(&mut rng);
        let cells = cells.iter().map(|&cell| Scalar::Double(cell).to_string()).collect::<Vec<_>>().join(" ");
        // The compiler cannot see through `removeEmpty`.
        let sizes = if rng.bool() { "" } else { "; X = removeEmpty(target=X, margin='rows', select=seq(1, nrow(X)))" };
        let body = statements::program(rng, 1 + seed as usize % MAX_STATEMENTS);
        let script = Script::new("random.dml", format!("X = matrix('{cells}', {rows}, {cols}){sizes}\n{body}"));
        let path = folder.join(format!("seed{seed}.dml"));
        std::fs::write(&path, &script.text).unwrap();

        let plain = run(script.clone(), &unoptimised(&on), Settings::default(), Vec::new());
        std::fs::write(path.with_extension("out"), &plain.stdout).unwrap();
        if let Err(error) = &plain.results {
            std::fs::write(path.with_extension("err"), &LINE.captures(&error.report()).unwrap()[1]).unwrap();
        }
        let fast = run_on(compiled.clone(), script, &on, Settings::default(), Vec::new());
        compare(fast, plain).unwrap_or_else(|fault| panic!("{}: {fault}", path.display()));
    }
}

fn input(rng: &mut Rng) -> (usize, usize, Vec<f64>) {
    let (rows, cols) = (rng.choice([2, 3, 5, 18]).unwrap(), rng.choice([2, 3, 4, 17]).unwrap());
    let mut cells: Vec<_> = (0..rows * cols).map(|_| f64::from(rng.i8(-4..5))).collect();
    if rng.u8(..5) == 0 {
        cells[rng.usize(..rows * cols)] = rng.choice([f64::NAN, f64::INFINITY, f64::NEG_INFINITY]).unwrap();
    }
    (rows, cols, cells)
}

fn unoptimised(on: &Options) -> Options {
    Options { optimize: false, fusion: fusion::Options { selector: Selector::Off, ..on.fusion }, ..on.clone() }
}

/// A program with fewer statements is a prefix of one with more.
fn check(seed: u64, statements: usize) -> Result<(), String> {
    let mut rng = Rng::with_seed(seed);
    let (rows, cols, cells) = input(&mut rng);
    let input = Value::Matrix(Dense::from_vec(rows, cols, cells).into());
    let is_known = rng.bool();
    let [rows, cols] = [rows, cols].map(|size| if is_known { Dim::Const(size as u64) } else { Dim::Unknown });
    let entry = Entry::Script { inputs: vec![("X".into(), Stamp::matrix(rows, cols))], outputs: Vec::new() };
    let script = Script::new("random.dml", statements::program(rng, statements));

    let on = Options { entry, ..Options::default() };
    let off = unoptimised(&on);
    let outcome = |options| run(script.clone(), options, Settings::default(), vec![input.clone()]);
    let compared = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| compare(outcome(&on), outcome(&off))));
    compared.unwrap_or_else(|_| Err("panicked".into())).map_err(|fault| {
        let optimized = fusedml_codegen::optimized(script.clone(), &mut FileLoader::default(), &on);
        let listing = optimized.map(|program| program.to_string() + &program.trace()).unwrap_or_default();
        format!("{fault}\nX = {input:?}\n{}\n{listing}", script.text)
    })
}

/// The same lines must be printed, and an error must name the same lines of the script and be one that was put there.
fn compare(on: Outcome, off: Outcome) -> Result<(), String> {
    let [got, wanted] = [&on, &off].map(|outcome| outcome.results.as_ref().err().map(|error| error.report()));
    let lines = |report: &String| LINE.find_iter(report).map(|line| line.as_str().to_owned()).collect::<Vec<_>>();
    let is_meant = |report: &String| report.contains("stopped") || report.contains("print(sum(X[");
    if got.as_ref().map(lines) != wanted.as_ref().map(lines) || !wanted.as_ref().is_none_or(is_meant) {
        return Err(format!("it ends with {got:?}, and without optimisation with {wanted:?}"));
    }
    output::compare(on.stdout.lines(), off.stdout.lines())
}
