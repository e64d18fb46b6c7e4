//! What one run shares between its instructions.

use std::sync::atomic::AtomicI64;
use std::sync::{Arc, LazyLock};

use crate::stats::{Site, Stats, Timer};
use crate::{Result, Sink};

/// The thresholds of a run. Tests lower them, so that small inputs reach the paths of large ones.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Cell operations below which waking another thread costs more than it saves.
    pub parallel_work: usize,
    /// The cells that the first cache holds: a pass's tile of every value, and the next one.
    pub tile_cells: usize,
    /// A matrix is stored sparse below this share of non-zeros...
    pub sparse_density: f64,
    /// ...if it has at least this many cells.
    pub sparse_cells: usize,
    /// Absent cells absorb NaN and infinities, with no check.
    pub skip_zeros: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { parallel_work: 1 << 17, tile_cells: 4096, sparse_density: 0.2, sparse_cells: 1 << 14, skip_zeros: false }
    }
}

impl Settings {
    pub fn prefers_sparse(&self, rows: usize, cols: usize, nonzeros: usize) -> bool {
        let cells = rows.saturating_mul(cols);
        // A row offset and one stored cell take as much room as three dense cells.
        cols > 3 && cells >= self.sparse_cells && (nonzeros as f64) < self.sparse_density * cells as f64
    }
}

#[derive(Default)]
pub struct Context {
    pub settings: Settings,
    pub sink: Sink,
    /// Where unseeded `rand` and `sample` take their seeds from. With none, every run draws other numbers.
    pub next_seed: Option<Arc<AtomicI64>>,
    /// The text of an executable's `$name` arguments.
    pub arguments: std::collections::BTreeMap<String, String>,
    #[cfg(feature = "io")]
    pub lineage: crate::io::Lineage,
    /// None unless statistics were asked for.
    pub stats: Option<Arc<Stats>>,
    /// None unless loops may be compiled at run time.
    pub compiler: Option<Arc<dyn crate::fused::LoopCompiler>>,
}

impl Context {
    /// Default settings, printing to stdout.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Context> = LazyLock::new(Context::default);
        &SHARED
    }

    /// Writes one line of the script's output.
    pub fn print(&self, line: &str) -> Result<()> {
        self.sink.print(line)
    }

    /// Tells the user of something that does not stop the run.
    pub fn warn(&self, message: &str) {
        self.sink.warn(message);
    }

    /// Charges the time until the guard is dropped to an instruction, if statistics are on.
    #[inline]
    pub fn timer<'a>(&'a self, site: &'a Site) -> Option<Timer<'a>> {
        self.stats.as_ref().map(|stats| stats.timer(site))
    }
}
