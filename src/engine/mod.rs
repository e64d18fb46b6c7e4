#![doc = include_str!("../../docs/engine.md")]

mod jit;
mod run;
mod values;
mod vm;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub use fusedml_codegen::fusion::Selector;
use fusedml_codegen::{Options, Script};
use fusedml_runtime::stats::Stats;
use fusedml_runtime::{Result, Settings, Sink};

pub use self::jit::{Jit, Listed, PlanCache, Store, TierOptions, Tiers};
pub use self::run::{Cancel, Prepared, Run};
pub use self::values::{IntoValue, Outputs};
pub use self::vm::{Program, refusal};

/// How scripts are compiled and run. The scripts that one engine prepares share their compiled kernels.
#[derive(Clone, Default)]
pub struct Engine {
    libraries: Vec<PathBuf>,
    options: Options,
    settings: Settings,
    stats: Option<Arc<Stats>>,
    tier_options: TierOptions,
    /// Made by the first `prepare`.
    tiers: OnceLock<Result<Arc<Tiers>>>,
}

impl Engine {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a folder of scripts, or SystemDS's jar, to those that hold DML-bodied builtins and sourced scripts.
    pub fn library(self, path: impl Into<PathBuf>) -> Self {
        self.with(|engine| engine.libraries.push(path.into()))
    }

    pub fn fusion(self, selector: Selector) -> Self {
        self.with(|engine| engine.options.fusion.selector = selector)
    }

    /// Lets a sparse matrix's absent cells absorb NaN and infinities, with no check.
    pub fn skip_zeros(self, skip: bool) -> Self {
        self.with(|engine| engine.settings.skip_zeros = skip)
    }

    pub fn jit(self, jit: Jit) -> Self {
        self.with(|engine| engine.tier_options.jit = jit)
    }

    pub fn plan_cache(self, plan_cache: PlanCache) -> Self {
        self.with(|engine| engine.tier_options.plan_cache = plan_cache)
    }

    /// Keeps compiled kernels here, and not in `FUSEDML_CACHE_DIR` or the user's cache folder.
    pub fn cache_folder(self, path: impl Into<PathBuf>) -> Self {
        self.with(|engine| engine.tier_options.cache_folder = Some(path.into()))
    }

    /// Takes kernels from a file made by `fusedml compile --emit bundle`. It holds native code, which will run.
    pub fn bundle(self, path: impl Into<PathBuf>) -> Self {
        self.with(|engine| engine.tier_options.bundles.push(path.into()))
    }

    /// Adds the times and counts of every run to these statistics.
    pub fn stats(self, stats: Arc<Stats>) -> Self {
        self.with(|engine| engine.stats = Some(stats))
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        Self { tiers: OnceLock::new(), ..self }
    }

    /// Parses a script. It is checked and compiled at its first run, when its inputs and outputs are known.
    pub fn prepare(&self, source: impl Into<String>) -> Result<Prepared> {
        self.prepare_script(Script::new("<script>", source))
    }

    /// [`Self::prepare`], for a file. It may source the files beside it.
    pub fn prepare_file(&self, path: impl AsRef<Path>) -> Result<Prepared> {
        self.prepare_script(Script::read(path).map_err(|cause| cause.to_string())?)
    }

    fn prepare_script(&self, script: Script) -> Result<Prepared> {
        let new = || Tiers::new(self.tier_options.clone(), self.stats.clone().unwrap_or_default(), Sink::Stdout);
        let tiers = self.tiers.get_or_init(|| new().map(Arc::new)).clone()?;
        Prepared::new(self.clone(), tiers, script)
    }
}
