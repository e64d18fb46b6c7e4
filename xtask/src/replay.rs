//! `fusedml replay`: runs the scripts in a trace up to the `write` that made it, with no other effect.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fusedml::engine::{Program, refusal};
use fusedml_codegen::{FileLoader, Loader, Options, Request, Script};
use fusedml_runtime::io::{self as files, Description, Format, Replay, Trace, value_checksum};
use fusedml_runtime::{Result, Sink, bail};
use serde_json::{Value as Json, json};

use crate::cli::Common;

pub fn run(path: &Path, output: Option<&str>, mut common: Common) -> Result<ExitCode> {
    if common.launch().distribute_above.is_some() {
        bail!("a replay runs as one process; leave out --distributed");
    }
    let (trace, receipt) = (Trace::read(path)?, Replay::receipt(path));
    if trace.reads_clock {
        bail!("{}: the value depends on `time()`, so it cannot be computed again", path.display());
    }
    follow(&receipt["plan"], &mut common);
    let options = Options {
        arguments: trace.section("arguments"),
        keep: trace.section("keep").into_keys().collect(),
        late_arguments: trace.section("compiler").contains_key("late_arguments"),
        lineage: true,
        ..common.options()
    };
    let mut loader = Recorded { requests: trace.section("requests"), scripts: trace.section("scripts") };
    let Some(script) = loader.script(&Request::Main) else { bail!("{}: the trace holds no script", path.display()) };
    let (launch, mut cx, tiers) = crate::run::start(&common)?;
    let ir = fusedml_codegen::optimized(script, &mut loader, &options).map_err(refusal)?;
    cx.arguments = trace.section("late_arguments");
    cx.sink = Sink::Lines(Arc::new(|_| {}));
    cx.lineage.replay = Some(Replay { trace, found: Default::default() });
    let outcome = Program::new(ir, &options, tiers).with_progress().run(&cx, Vec::new(), &AtomicBool::new(false));
    let Some((value, stated)) = cx.lineage.replay.take().and_then(|replay| replay.found.into_inner()) else {
        outcome?;
        bail!("the script ended without reaching the `write` of {}", path.display());
    };
    if receipt["value"].as_str().is_some_and(|written| written != value_checksum(&value)) {
        bail!(
            "the replay's bits differ from those that were written; the same bits take the same build of fusedml, the \
             same kind of CPU, and the plan options {}",
            receipt["plan"]
        );
    }
    let written = match output {
        Some(output) => files::write(&cx, &value, output, stated),
        None => files::write(&cx, &value, "/dev/stdout", Description { format: Some(Format::Csv), ..<_>::default() }),
    };
    Ok(launch.finish(&cx, written))
}

/// The options that can change the last bits of a result.
pub fn plan(common: &Common) -> Json {
    let Common { fusion, memory, no_optimize, skip_zeros, .. } = common;
    let fusion = fusion.unwrap_or_default().name();
    json!({ "fusion": fusion, "memory": memory, "no_optimize": no_optimize, "skip_zeros": skip_zeros })
}

/// Takes from a [`plan`] the options that the command line leaves open.
fn follow(plan: &Json, common: &mut Common) {
    common.fusion = common.fusion.or_else(|| plan["fusion"].as_str()?.parse().ok());
    common.memory = common.memory.or_else(|| plan["memory"].as_u64()?.try_into().ok());
    common.no_optimize |= plan["no_optimize"] == true;
    common.skip_zeros |= plan["skip_zeros"] == true;
}

/// Answers each request for a script as it was answered when the trace was made.
struct Recorded {
    requests: BTreeMap<String, String>,
    scripts: BTreeMap<String, String>,
}

impl Recorded {
    fn script(&self, request: &Request) -> Option<Script> {
        let name = self.requests.get(&request.key())?;
        Some(Script::new(name, self.scripts.get(name)?))
    }
}

impl Loader for Recorded {
    fn source(&mut self, path: &str, importer: &str) -> io::Result<Option<Script>> {
        Ok(self.script(&Request::Source { path, importer }))
    }

    fn builtin(&mut self, name: &str) -> io::Result<Option<Script>> {
        Ok(self.script(&Request::Builtin(name)))
    }

    fn metadata(&mut self, path: &str) -> Option<Script> {
        FileLoader::default().metadata(path)
    }
}
