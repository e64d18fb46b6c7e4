//! The commands and their options.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use fusedml::engine::{Jit, PlanCache, TierOptions, refusal};
use fusedml_codegen::explain::{Format, Stage};
use fusedml_codegen::fusion::{self, Selector};
use fusedml_codegen::{FileLoader, Options, Script, ir};
use fusedml_runtime::launch::{self, Launch};

/// Runs and compiles DML, with chains of matrix operators fused into single passes.
#[derive(Parser)]
#[command(name = "fusedml", version, after_help = crate::systemds::HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a script now, compiling its hot kernels on the side
    Run {
        #[command(flatten)]
        script: ScriptArgs,
        /// Print the plan on stderr before running
        #[arg(long, value_name = "TYPE", num_args = 0..=1, require_equals = true, default_missing_value = "runtime")]
        explain: Option<Explain>,
    },
    /// Show what the compiler makes of a script
    Explain {
        #[command(flatten)]
        script: ScriptArgs,
        /// Which form of the script to show
        #[arg(long, default_value = "plans", value_parser = one_of(Stage::ALL.map(|it| (it.name(), it))))]
        stage: Stage,
        /// Text, a Graphviz graph, or one HTML page with every stage
        #[arg(long, default_value = "text", value_parser = one_of(Format::ALL.map(|it| (it.name(), it))))]
        format: Format,
    },
    /// Compile a script to an executable, or to Rust
    Compile {
        #[command(flatten)]
        script: ScriptArgs,
        #[command(flatten)]
        args: crate::compile::Args,
    },
    /// Report a script's mistakes without running it
    Check {
        #[command(flatten)]
        script: ScriptArgs,
    },
    /// Compute again the value that a lineage trace describes
    Replay {
        /// The `.lineage` file that `run --lineage` put beside an output
        #[arg(value_hint = ValueHint::FilePath)]
        trace: PathBuf,
        /// Write the value here, as it was written then [default: print it as CSV]
        #[arg(short, long, value_name = "FILE")]
        output: Option<String>,
    },
    /// List or remove the compiled kernels
    Cache {
        #[command(subcommand)]
        action: crate::cache::Action,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// SystemDS's names for the stages.
#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Explain {
    #[value(alias = "recompile_hops")]
    Hops,
    #[value(alias = "codegen_recompile")]
    Codegen,
    #[value(alias = "recompile_runtime")]
    Runtime,
}

#[derive(Args, Clone)]
pub struct ScriptArgs {
    /// The DML file
    #[arg(value_name = "SCRIPT", value_hint = ValueHint::FilePath)]
    pub path: PathBuf,
    /// Values for the script's `$name` arguments
    #[arg(value_name = "NAME=VALUE", value_parser = parse_argument)]
    pub arguments: Vec<(String, String)>,
    /// Stands in for the file's contents: SystemDS's `-s`.
    #[arg(long, hide = true)]
    text: Option<String>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Options for any script")]
pub struct Common {
    /// Where DML-bodied builtins and sourced scripts are found [default: FUSEDML_LIB, SYSTEMDS_JAR_FILE or SYSTEMDS_ROOT]
    #[arg(long, global = true, value_name = "DIR|JAR", value_parser = parse_library)]
    pub lib: Vec<PathBuf>,
    /// A library function that `eval` may call though no string literal names it
    #[arg(long, global = true, value_name = "NAME")]
    pub keep: Vec<String>,
    /// How many threads compute [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = launch::parse_threads)]
    pub threads: Option<NonZeroUsize>,
    /// The most that matrices may hold in memory, such as 500M or 8GiB; the rest goes to disk [default: nine tenths of memory]
    #[arg(long, global = true, value_name = "BYTES", value_parser = launch::parse_bytes)]
    pub memory: Option<usize>,
    /// Run as one rank of an MPI job; or explain or compile for one
    #[arg(long, global = true, conflicts_with = "lineage")]
    pub distributed: bool,
    /// Split matrices larger than this over the ranks. Implies --distributed [default: 16MB]
    #[arg(long, global = true, value_name = "BYTES", value_parser = launch::parse_threshold, conflicts_with = "lineage")]
    pub distribute_above: Option<u64>,
    /// Let a sparse matrix's absent cells absorb NaN and infinities, with no check
    #[arg(long, global = true)]
    pub skip_zeros: bool,
    /// How fused plans are chosen [default: cost]
    #[arg(long, global = true, value_name = "SELECTOR", value_parser = one_of(Selector::ALL.map(|it| (it.name(), it))))]
    pub fusion: Option<Selector>,
    /// When kernels are compiled: in the background once they are hot, before they run, or never [default: auto]
    #[arg(long, global = true, value_name = "WHEN", value_parser = one_of(JITS))]
    pub jit: Option<Jit>,
    /// Which constants are compiled into kernels, and whether kernels are kept [default: adaptive]
    #[arg(long, global = true, value_name = "MODE", value_parser = one_of(PLAN_CACHES))]
    pub plan_cache: Option<PlanCache>,
    /// Take kernels from a file made by `compile --emit bundle`
    #[arg(long, global = true, value_name = "FILE")]
    pub bundle: Vec<PathBuf>,
    /// Leave out the rewrites and whole-program passes
    #[arg(long, global = true)]
    pub no_optimize: bool,
    /// Apply at most N rewrite rules, to find by bisection the one that changes an answer
    #[arg(long, global = true, value_name = "N", hide = true)]
    pub rewrite_limit: Option<usize>,
    /// Make unseeded `rand` and `sample` repeat from run to run
    #[arg(long, global = true, value_name = "N", allow_negative_numbers = true)]
    pub seed: Option<i64>,
    /// Put a trace of how it was computed beside each file that is written
    #[arg(long, global = true)]
    pub lineage: bool,
    /// Print a table of statistics on stderr, with N heavy hitters
    #[arg(long, global = true, value_name = "N", num_args = 0..=1, require_equals = true)]
    pub stats: Option<Option<usize>>,
    /// Write the statistics as JSON
    #[arg(long, global = true, value_name = "FILE")]
    pub stats_json: Option<PathBuf>,
    /// Take defaults from a SystemDS configuration file
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

const JITS: [(&str, Jit); 3] = [("auto", Jit::Auto), ("sync", Jit::Sync), ("off", Jit::Off)];
const PLAN_CACHES: [(&str, PlanCache); 3] =
    [("adaptive", PlanCache::Adaptive), ("constant", PlanCache::Constant), ("off", PlanCache::Off)];

/// Parses one of these names, and offers them in help and completions.
fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    let names = choices.map(|(name, _)| name);
    PossibleValuesParser::new(names).map(move |name| BTreeMap::from(choices)[&*name])
}

/// A script, and all that says how to compile it.
#[derive(Clone)]
pub struct Source {
    pub script: ScriptArgs,
    pub common: Common,
}

impl Source {
    /// Another script with the same arguments and options.
    pub fn sibling(&self, path: PathBuf) -> Self {
        Self { script: ScriptArgs { path, text: None, ..self.script.clone() }, common: self.common.clone() }
    }

    pub fn script(&self) -> Result<Script, String> {
        match &self.script.text {
            Some(text) => Ok(Script::new(self.script.path.to_string_lossy(), text)),
            None => Script::read(&self.script.path).map_err(|cause| cause.to_string()),
        }
    }

    pub fn loader(&self) -> FileLoader {
        if !self.common.lib.is_empty() {
            return FileLoader::new(&self.common.lib);
        }
        let variables = ["FUSEDML_LIB", "SYSTEMDS_JAR_FILE", "SYSTEMDS_ROOT"].into_iter().filter_map(std::env::var_os);
        let first = variables.filter(|paths| !paths.is_empty()).take(1);
        FileLoader::new(first.flat_map(|paths| std::env::split_paths(&paths).collect::<Vec<_>>()))
    }

    pub fn optimized(&self) -> fusedml_runtime::Result<ir::Program> {
        fusedml_codegen::optimized(self.script()?, &mut self.loader(), &self.options()).map_err(refusal)
    }

    pub fn options(&self) -> Options {
        Options { arguments: self.script.arguments.iter().cloned().collect(), ..self.common.options() }
    }
}

impl Explain {
    pub fn stage(self) -> Stage {
        match self {
            Self::Hops => Stage::Hops,
            Self::Codegen => Stage::Plans,
            Self::Runtime => Stage::Instructions,
        }
    }
}

impl Common {
    pub fn options(&self) -> Options {
        let Self { keep, fusion, memory, no_optimize, rewrite_limit, lineage, .. } = self.clone();
        Options {
            keep,
            lineage,
            optimize: !no_optimize,
            rewrite_limit,
            fusion: fusion::Options {
                selector: fusion.unwrap_or_default(),
                memory: memory.map(|bytes| bytes as u64),
                distribute_above: self.launch().distribute_above,
            },
            ..Options::default()
        }
    }

    pub fn tiers(&self) -> TierOptions {
        let (jit, plan_cache) = (self.jit.unwrap_or_default(), self.plan_cache.unwrap_or_default());
        TierOptions { jit, plan_cache, cache_folder: None, bundles: self.bundle.clone() }
    }

    pub fn launch(&self) -> Launch {
        let stats = self.stats.map(|hitters| hitters.unwrap_or(launch::HEAVY_HITTERS));
        let distribute_above = launch::threshold(self.distributed, self.distribute_above);
        Launch {
            distribute_above,
            threads: self.threads,
            memory: self.memory,
            stats,
            stats_json: self.stats_json.clone(),
        }
    }
}

fn parse_argument(word: &str) -> Result<(String, String), &'static str> {
    let (name, value) = word.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

fn parse_library(path: &str) -> std::io::Result<PathBuf> {
    std::fs::metadata(path).map(|_| path.into())
}
