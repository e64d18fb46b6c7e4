//! `fusedml run`.

use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use fusedml::engine::{Program, refusal};
use fusedml_runtime::Result;
use fusedml_runtime::stats::Count;

use crate::cli::{Explain, Source};

pub fn run(source: &Source, explain: Option<Explain>) -> Result<ExitCode> {
    let launch = source.common.launch();
    let mut cx = launch.start()?;
    cx.settings.skip_zeros = source.common.skip_zeros;
    let start = Instant::now();
    let schedule =
        fusedml_codegen::compile(source.script()?, &mut source.loader(), &source.options()).map_err(refusal)?;
    if explain.is_some() {
        eprint!("{schedule}");
    }
    let program = Program::new(schedule);
    if let Some(stats) = &cx.stats {
        stats.add(Count::PlanningMicros, start.elapsed().as_micros() as u64);
    }
    let outcome = program.run(&cx, Vec::new(), &AtomicBool::new(false));
    Ok(launch.finish(&cx, outcome.map(drop)))
}
