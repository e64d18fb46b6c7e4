//! `fusedml compile`.

mod executable;
mod package;
mod sources;

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::{ValueEnum, ValueHint};
use fusedml::engine::refusal;
use fusedml_codegen::emit::{self, Interface};
use fusedml_codegen::source::Sources;
use fusedml_codegen::{Entry, Options, Script, syntax};
use fusedml_runtime::io::replace_file;
use fusedml_runtime::{Result, bail};

use self::executable::Toolchain;
use self::package::Runtime;
use crate::cli::Source;

#[derive(clap::Args)]
pub struct Args {
    /// Where the result goes [default: the script's name without `.dml`; stdout for `--emit rust`]
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::AnyPath)]
    output: Option<PathBuf>,
    /// What to make
    #[arg(long, value_name = "KIND", default_value = "exe")]
    emit: Emit,
    /// The scripts after the first, for a bundle.
    #[arg(long, hide = true)]
    also: Vec<PathBuf>,
    /// With `--emit rust`: write nothing, and fail if OUT is out of date
    #[arg(long, requires = "output", requires = "emit")]
    check: bool,
    /// Make a Rust function of each DML function, and leave out the top level [default if it has no statements]
    #[arg(long)]
    functions: bool,
    /// Compile each NAME=VALUE in as a constant, and not as a default that a run can override
    #[arg(long)]
    fixed_arguments: bool,
    /// The platform that the executable is for, as rustc names it
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// Let the executable read and write Parquet files [default if the script or an argument says `parquet`]
    #[arg(long)]
    parquet: bool,
    /// With `--emit rust`: the path by which the module reaches the runtime, such as `fusedml::runtime`
    #[arg(long, value_name = "PATH", default_value = "fusedml_runtime", value_parser = parse_path)]
    runtime_path: String,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Emit {
    /// An executable that needs no toolchain
    Exe,
    /// A Rust module that needs only the runtime
    Rust,
    /// A cargo package, with a copy of the runtime
    Crate,
    /// The compiled kernels of one or more scripts, for `run --bundle`
    Bundle,
}

fn parse_path(text: &str) -> Result<String, String> {
    emit::parse_path(text).map(|_| text.into())
}

impl Args {
    /// Why these options cannot go together, if they cannot.
    pub fn conflict(&self) -> Option<&'static str> {
        let rules = [
            (
                !self.also.is_empty() && self.emit != Emit::Bundle,
                "expected NAME=VALUE; only a bundle takes several scripts",
            ),
            (self.check && self.emit != Emit::Rust, "--check needs --emit rust"),
            (self.runtime_path != "fusedml_runtime" && self.emit != Emit::Rust, "--runtime-path needs --emit rust"),
            (self.target.is_some() && self.emit != Emit::Exe, "--target needs --emit exe"),
            (
                self.functions && matches!(self.emit, Emit::Exe | Emit::Bundle),
                "--functions needs --emit rust or --emit crate",
            ),
        ];
        rules.into_iter().find_map(|(broken, message)| broken.then_some(message))
    }
}

pub fn run(source: &Source, args: &Args) -> Result<()> {
    let stem = source.script.path.file_stem().unwrap_or_default();
    let output = args
        .output
        .clone()
        .unwrap_or_else(|| Path::new(stem).with_added_extension(if args.emit == Emit::Bundle { "bundle" } else { "" }));
    let is_output =
        |script| fs::canonicalize(script).is_ok_and(|script| fs::canonicalize(&output).is_ok_and(|it| it == script));
    if args.also.iter().chain([&source.script.path]).any(is_output) {
        bail!("the output would replace the script; choose another with -o");
    }
    if args.emit == Emit::Bundle {
        let others = args.also.iter().map(|path| source.sibling(path.clone()));
        let bundle = crate::run::bundle(&[source.clone()].into_iter().chain(others).collect::<Vec<_>>())?;
        return replace_file(&output, &bundle, None);
    }
    let script = source.script()?;
    let functions = args.functions || args.emit != Emit::Exe && only_defines_functions(&script);
    let (entry, interface) = match functions {
        true => (Entry::Functions, Interface::Functions(&[])),
        false => (
            Entry::default(),
            Interface::Script { defaults: &source.script.arguments, skip_zeros: source.common.skip_zeros },
        ),
    };
    let mut options = Options { entry, late_arguments: !functions, ..source.options() };
    options.arguments.retain(|_, _| functions || args.fixed_arguments);
    let schedule = fusedml_codegen::compile(script, &mut source.loader(), &options).map_err(refusal)?;
    let rust = emit::source(&schedule, interface, &emit::parse_path(&args.runtime_path)?);

    let mut features: Vec<_> = emit::features(&schedule).into_keys().collect();
    if args.parquet || features.contains(&"io") && rust.contains("parquet") {
        features.push("parquet");
    }
    features.extend(options.fusion.distribute_above.map(|_| "mpi"));
    match args.emit {
        Emit::Rust if args.output.is_none() => crate::print(&rust)?,
        Emit::Rust if args.check => check(&output, &rust)?,
        Emit::Rust => replace_file(&output, rust.as_bytes(), None)?,
        Emit::Crate => {
            let file = if functions { "src/lib.rs" } else { "src/main.rs" };
            if fs::read_dir(&output).is_ok_and(|mut entries| entries.next().is_some())
                && !is_generated(&output.join(file))
            {
                bail!("{} holds other files; choose an empty folder with -o", output.display());
            }
            let name = package_name(&stem.to_string_lossy());
            Runtime::find().write_package(&output, &name, "fusedml", &features, (file, &rust))?;
        }
        Emit::Exe | Emit::Bundle => {
            let output = if args.output.is_some() { output } else { with_suffix(output, args.target.as_deref()) };
            Toolchain::new(runtime_folder(&crate::cache::private_folder()?), args.target.as_deref())?
                .build(&rust, &features, &output)?;
        }
    }
    Ok(())
}

/// The folder in the cache where the runtime is built.
pub fn runtime_folder(cache: &Path) -> PathBuf {
    cache.join("fusedml-runtime-build")
}

fn only_defines_functions(script: &Script) -> bool {
    let file = Sources::default().add_file(String::new(), String::new());
    syntax::parse(file, &script.text).is_ok_and(|module| module.body.is_empty() && !module.functions.is_empty())
}

fn check(committed: &Path, rust: &str) -> Result<()> {
    // Git may have changed the line endings.
    if !fs::read_to_string(committed).map_err(cannot("read", committed))?.lines().eq(rust.lines()) {
        bail!("{} is out of date; run the same command without --check", committed.display());
    }
    Ok(())
}

fn is_generated(file: &Path) -> bool {
    fs::read_to_string(file).is_ok_and(|text| text.starts_with(emit::HEADER))
}

/// A name that cargo takes for a package and for its executable.
fn package_name(stem: &str) -> String {
    let name = stem.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let is_taken = ["build", "deps", "examples", "incremental", "test", "fusedml_runtime"].contains(&&*name);
    if is_taken || emit::parse_path(&name).is_err() { format!("dml_{name}") } else { name }
}

fn with_suffix(name: PathBuf, target: Option<&str>) -> PathBuf {
    name.with_added_extension(match target {
        None => std::env::consts::EXE_EXTENSION,
        Some(target) if target.contains("windows") => "exe",
        Some(target) if target.starts_with("wasm") => "wasm",
        Some(_) => "",
    })
}

fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> String {
    move |cause| format!("cannot {verb} {}: {cause}", path.display())
}
