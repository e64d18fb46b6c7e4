//! `fusedml run`, and the bundles that it can use.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::time::Instant;

use fusedml::engine::{Jit, Program, TierOptions, Tiers, refusal};
use fusedml_codegen::explain::{self, Format, Stage};
use fusedml_codegen::{Options, describe_labels, fusion, ir};
use fusedml_runtime::io::Privacy;
use fusedml_runtime::launch::Launch;
use fusedml_runtime::stats::Count;
use fusedml_runtime::{Context, Result, Sink, cluster};

use crate::cli::{Common, Explain, Source};

pub fn run(source: &Source, explain: Option<Explain>) -> Result<ExitCode> {
    let (launch, cx, tiers) = start(&source.common)?;
    match prepare(source, explain, &cx, tiers) {
        Ok(program) => Ok(launch.finish(&cx, program.run(&cx, Vec::new(), &AtomicBool::new(false)).map(drop))),
        // The ranks of a job end together, and one reports.
        Err(error) if launch.distribute_above.is_some() => Ok(launch.finish(&cx, Err(error))),
        Err(error) => Err(error),
    }
}

fn prepare(source: &Source, explain: Option<Explain>, cx: &Context, tiers: Arc<Tiers>) -> Result<Program> {
    let (start, options) = (Instant::now(), source.options());
    let ir = source.optimized()?;
    if let Some(stats) = &cx.stats {
        stats.add(Count::PlanningMicros, start.elapsed().as_micros() as u64);
    }
    for name in options.arguments.keys().filter(|name| !names_argument(&ir, name)) {
        cx.warn(&format!("the script does not read `${name}`"));
    }
    if let Some(explain) = explain.filter(|_| cluster::is_first()) {
        crate::tell(&explanation(&ir, &options.fusion, explain.stage(), Format::Text));
        // That stage ends with the trace already.
        if explain.stage() != Stage::Hops {
            crate::tell(&ir.trace().to_string());
        }
    }
    Ok(Program::new(ir, &options, tiers).with_progress())
}

fn names_argument(program: &ir::Program, name: &str) -> bool {
    let mut after_dollars = program.sources.files.values().flat_map(|file| file.text.split('$').skip(1));
    after_dollars.any(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next() == Some(name))
}

/// Applies the options that say how to run.
pub fn start(common: &Common) -> Result<(Launch, Context, Arc<Tiers>)> {
    let launch = common.launch();
    let mut cx = launch.start()?;
    let tiers = Arc::new(Tiers::new(common.tiers(), cx.stats.clone().unwrap_or_default(), cx.sink.clone())?);
    cx.compiler = Some(tiers.clone());
    cx.settings.skip_zeros = common.skip_zeros;
    cx.next_seed = common.seed.map(|seed| AtomicI64::new(seed).into()).or(cx.next_seed);
    cx.lineage.plan = crate::replay::plan(common);
    Ok((launch, cx, tiers))
}

/// A stage of the compilation. As text, it starts with the privacy labels that the input files have now.
pub fn explanation(program: &ir::Program, options: &fusion::Options, stage: Stage, format: Format) -> String {
    let label_of = |path: &str| Privacy::of_file(path).unwrap_or_default().flags();
    let has_comments = format == Format::Text && stage != Stage::Rust;
    let labels = if has_comments { describe_labels(program, label_of) } else { String::new() };
    labels + &explain::render(program, options, stage, format)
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
