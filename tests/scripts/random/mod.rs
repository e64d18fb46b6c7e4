//! Random DAGs of operators, under every selector, against a naive evaluator.
//!
//! `FUSEDML_RANDOM_CASES` sets how many, and `FUSEDML_RANDOM_SEED` the first seed.

mod ball;
mod compiled;
mod generate;

use std::fmt::Write;

use fastrand::Rng;
use fusedml_codegen::explain::{self, Format, Stage};
use fusedml_codegen::fusion::{self, Selector};
use fusedml_codegen::ir::{Dim, Stamp};
use fusedml_codegen::{Entry, FileLoader, Options, Script};
use fusedml_runtime::matrix::{Csr, Dense};
use fusedml_runtime::{Matrix, Settings, Value};

use self::ball::Grid;
use self::generate::{Generator, Variable};
use crate::run;

const MAX_STATEMENTS: usize = 14;
const MAX_REPORTS: usize = 5;

#[test]
fn random_programs() {
    let seeds = crate::seeds(300);
    let count = seeds.end - seeds.start;
    let (mut faults, mut cells, mut known) = (Vec::new(), 0, 0);
    for seed in seeds {
        let statements = 1 + seed as usize % MAX_STATEMENTS;
        let case = Case::new(seed, statements);
        let expected = || case.outputs.iter().flat_map(|output| &output.value.cells);
        (cells, known) = (cells + expected().count(), known + expected().filter(|cell| cell.is_known()).count());
        if let Some(fault) = case.fault() {
            let shorter = (1..statements).find_map(|statements| Case::new(seed, statements).fault());
            faults.push(format!("seed {seed} {}", shorter.unwrap_or(fault)));
        }
        if faults.len() == MAX_REPORTS {
            break;
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
    println!("{count} programs; {known} of {cells} result cells had an answer to compare with");
    assert!(count < 100 || known > cells / 10 * 8, "the evaluator gives up on too many cells");
}

struct Case {
    script: String,
    /// Each with whether it is stored sparse.
    inputs: Vec<(Variable, bool)>,
    outputs: Vec<Variable>,
    options: Options,
    settings: Settings,
    /// Inputs that the caller keeps cannot be overwritten.
    keeps_inputs: bool,
}

impl Case {
    /// A case with fewer statements is a prefix of one with more.
    fn new(seed: u64, statements: usize) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut generator = Generator::new(rng.fork());
        (0..statements).for_each(|_| generator.add_statement());
        let settings = Settings {
            parallel_work: rng.choice([1, 64, 1 << 17]).unwrap(),
            tile_cells: rng.choice([16, 64, 256, 4096]).unwrap(),
            sparse_cells: rng.choice([1, 1, 1 << 14]).unwrap(),
            ..Settings::default()
        };
        let (optimize, keeps_inputs, knowledge) = (rng.u8(..4) > 0, rng.bool(), rng.u8(..3));
        let (mut inputs, mut stamps, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        for variable in generator.variables {
            if variable.is_input {
                let Grid { rows, cols, cells } = &variable.value;
                let density = cells.iter().filter(|cell| cell.value != 0.0).count() as f64 / cells.len().max(1) as f64;
                let [rows, cols] =
                    [rows, cols].map(|&size| if knowledge > 0 { Dim::Const(size as u64) } else { Dim::Unknown });
                let stamp = Stamp { density: (knowledge > 1).then_some(density), ..Stamp::matrix(rows, cols) };
                stamps.push((variable.name.clone(), stamp));
                inputs.push((variable, rng.u8(..8) < if density < 0.3 { 7 } else { 1 }));
            } else if rng.u8(..8) == 0 || !variable.is_used {
                outputs.push(variable);
            }
        }
        let entry =
            Entry::Script { inputs: stamps, outputs: outputs.iter().map(|output| output.name.clone()).collect() };
        let options = Options { entry, optimize, ..Options::default() };
        Self { script: generator.script, inputs, outputs, options, settings, keeps_inputs }
    }

    fn fault(&self) -> Option<String> {
        Selector::ALL.into_iter().rev().find_map(|selector| {
            let options =
                Options { fusion: fusion::Options { selector, ..Default::default() }, ..self.options.clone() };
            let outcome = std::panic::catch_unwind(|| self.check(&options)).unwrap_or_else(|_| Err("panicked".into()));
            Some(format!("under {selector}: {}\n{}", outcome.err()?, self.describe(&options)))
        })
    }

    fn check(&self, options: &Options) -> Result<(), String> {
        let inputs: Vec<_> = self.inputs.iter().map(|(input, is_sparse)| matrix(&input.value, *is_sparse)).collect();
        let kept = if self.keeps_inputs { inputs.clone() } else { Vec::new() };
        let outcome = run(Script::new("random.dml", &self.script), options, self.settings.clone(), inputs);
        let results = outcome.results.map_err(|error| error.report())?;
        assert_eq!(results.len(), self.outputs.len());
        let inputs = self.inputs.iter().map(|(input, _)| input).zip(&kept);
        self.outputs.iter().zip(&results).chain(inputs).try_for_each(|(wanted, got)| compare(wanted, got))
    }

    fn describe(&self, options: &Options) -> String {
        let mut text = format!("optimize: {}, {:?}\n", options.optimize, self.settings);
        for (Variable { name, value, .. }, is_sparse) in &self.inputs {
            let cells: Vec<_> = value.cells.iter().take(24).map(|cell| cell.value).collect();
            let format = if *is_sparse { "sparse" } else { "dense" };
            writeln!(text, "{name}: {} x {}, {format}, from {cells:?}", value.rows, value.cols).unwrap();
        }
        let program =
            fusedml_codegen::optimized(Script::new("random.dml", &self.script), &mut FileLoader::default(), options);
        let plans = program.map(|program| explain::render(&program, &options.fusion, Stage::Plans, Format::Text));
        text + &self.script + &plans.unwrap_or_default()
    }
}

fn matrix(grid: &Grid, is_sparse: bool) -> Value {
    let dense = Dense::from_vec(grid.rows, grid.cols, grid.cells.iter().map(|cell| cell.value).collect());
    Value::Matrix(if is_sparse { Csr::from_dense(&dense).unwrap().into() } else { dense.into() })
}

fn compare(wanted: &Variable, got: &Value) -> Result<(), String> {
    let (name, Grid { rows, cols, cells }) = (&wanted.name, &wanted.value);
    let got = match got {
        Value::Matrix(x) if !wanted.is_scalar && x.shape() == (*rows, *cols) => x.clone(),
        Value::Scalar(x) if wanted.is_scalar => Matrix::cell(x.to_double()?),
        _ => return Err(format!("{name} is {got:?}, and should be {rows} x {cols}")),
    };
    for (at, cell) in cells.iter().enumerate() {
        let (row, col) = (at / cols, at % cols);
        if !cell.holds(got.get(row, col)) {
            return Err(format!("{name}[{}, {}] is {}, and should be {cell:?}", row + 1, col + 1, got.get(row, col)));
        }
    }
    Ok(())
}
