//! `fusedml run`, and the bundles that it can use.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::time::Instant;

use fusedml::engine::{Jit, Program, TierOptions, Tiers, refusal};
use fusedml_codegen::Options;
use fusedml_codegen::explain::{self, Format, Stage};
use fusedml_runtime::stats::Count;
use fusedml_runtime::{Result, Sink};

use crate::cli::{Explain, Source};

pub fn run(source: &Source, explain: Option<Explain>) -> Result<ExitCode> {
    let launch = source.common.launch();
    let mut cx = launch.start()?;
    let tiers = Arc::new(Tiers::new(source.common.tiers(), cx.stats.clone().unwrap_or_default(), cx.sink.clone())?);
    cx.compiler = Some(tiers.clone());
    cx.settings.skip_zeros = source.common.skip_zeros;
    cx.next_seed = source.common.seed.map(|seed| AtomicI64::new(seed).into());

    let (start, options) = (Instant::now(), source.options());
    let ir = source.optimized()?;
    if let Some(stats) = &cx.stats {
        stats.add(Count::PlanningMicros, start.elapsed().as_micros() as u64);
    }
    if let Some(explain) = explain {
        crate::tell(&explain::render(&ir, &options.fusion, explain.stage(), Format::Text));
        // That stage ends with the trace already.
        if explain.stage() != Stage::Hops {
            crate::tell(&ir.trace().to_string());
        }
    }
    let outcome = Program::new(ir, &options, tiers).with_progress().run(&cx, Vec::new(), &AtomicBool::new(false));
    Ok(launch.finish(&cx, outcome.map(drop)))
}

/// The bytes of a bundle for these scripts, which have the same options.
pub fn bundle(sources: &[Source]) -> Result<Vec<u8>> {
    let options = TierOptions { jit: Jit::Auto, bundles: Vec::new(), ..sources[0].common.tiers() };
    let tiers = Arc::new(Tiers::new(options, Arc::default(), Sink::Stdout)?);
    let programs = sources.iter().map(|source| {
        // A run knows its arguments, so plans are closest to its own if those with defaults are taken as given.
        let late = Options { late_arguments: true, ..source.options() };
        let with_late = |_| fusedml_codegen::optimized(source.script()?, &mut source.loader(), &late).map_err(refusal);
        Ok(Program::new(source.optimized().or_else(with_late)?, &source.options(), tiers.clone()))
    });
    Program::bundle(&programs.collect::<Result<Vec<_>>>()?, &tiers)
}
