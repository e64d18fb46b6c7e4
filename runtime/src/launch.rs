//! How a process that runs one script starts and ends: shared by `fusedml run` and compiled executables.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use fusedml_kernel::distribute::DEFAULT_THRESHOLD;

use crate::cluster::{self, Cluster};
use crate::matrix::memory;
use crate::{Context, ErrorKind, Result, Sink};

/// The heavy hitters that `--stats` lists.
pub const HEAVY_HITTERS: usize = 10;

const MAX_THREADS: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub threads: Option<NonZeroUsize>,
    pub memory: Option<usize>,
    /// Asks for the table of statistics, with this many heavy hitters.
    pub stats: Option<usize>,
    pub stats_json: Option<PathBuf>,
    /// Joins an MPI job, in which matrices of more than this many bytes are split.
    pub distribute_above: Option<u64>,
}

impl Launch {
    /// Applies the process's limits, and makes the context of the run.
    pub fn start(&self) -> Result<Context> {
        let cluster = self.distribute_above.map(Cluster::join).transpose()?;
        // The ranks on one machine share its cores and its memory.
        #[cfg(feature = "threads")]
        crate::parallel::own_process(self.threads.or(cluster.and_then(|cluster| {
            let ranks = cluster.ranks_on_these_cores();
            NonZeroUsize::new((std::thread::available_parallelism().ok()?.get() / ranks).max(1))
        })));
        if let Some(bytes) = self.memory.or_else(|| cluster.map(|cluster| memory::limit() / cluster.neighbours)) {
            memory::set_limit(bytes);
        }
        let stats = (self.stats.is_some() || self.stats_json.is_some()).then(Arc::default);
        let next_seed = cluster.map(|cluster| Arc::new(cluster.seed().into()));
        Ok(Context { sink: Sink::BufferedStdout, stats, next_seed, ..Context::default() })
    }

    /// Flushes the output, and reports the outcome and the statistics.
    pub fn finish(&self, cx: &Context, outcome: Result<()>) -> ExitCode {
        let flushed = cx.sink.flush();
        let mut report = String::new();
        let outcome = outcome.and(flushed);
        let has_stopped = outcome.is_err();
        let errors = [outcome, self.write_json(cx)].into_iter().filter_map(Result::err);
        for error in errors.filter(|error| error.kind() != ErrorKind::OutputClosed) {
            report += &(error.report() + "\n");
        }
        // With stderr closed there is nobody left to tell.
        let tell = |text: &str| _ = std::io::stderr().write_all(text.as_bytes());
        let succeeded = if let Some(cluster) = cluster::current() {
            cluster.leave((has_stopped || !report.is_empty()).then_some(&|| tell(&report)))
        } else {
            tell(&report);
            report.is_empty()
        };
        if let Some((hitters, stats)) = self.stats.zip(cx.stats.as_ref()).filter(|_| cluster::is_first()) {
            tell(&stats.table(hitters));
        }
        if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }

    fn write_json(&self, cx: &Context) -> Result<()> {
        let Some((path, stats)) = self.stats_json.as_ref().zip(cx.stats.as_ref()).filter(|_| cluster::is_first())
        else {
            return Ok(());
        };
        std::fs::write(path, stats.json()).map_err(|cause| format!("cannot write {}: {cause}", path.display()).into())
    }
}

/// Reads the value of `--threads`.
pub fn parse_threads(text: &str) -> Result<NonZeroUsize, String> {
    let threads = text.parse::<NonZeroUsize>().ok().filter(|threads| threads.get() <= MAX_THREADS);
    threads.ok_or_else(|| format!("expected a number from 1 to {MAX_THREADS}"))
}

/// Reads the value of `--distribute-above`, which may be 0.
pub fn parse_threshold(text: &str) -> Result<u64, String> {
    if text == "0" { Ok(0) } else { parse_bytes(text).map(|bytes| bytes as u64) }
}

/// What `--distributed` and `--distribute-above` come to. The second implies the first.
pub fn threshold(distributed: bool, above: Option<u64>) -> Option<u64> {
    above.or(distributed.then_some(DEFAULT_THRESHOLD))
}

/// Reads the value of `--memory`: `500000000`, `500M`, `1.5GB` or `2GiB`.
pub fn parse_bytes(text: &str) -> Result<usize, String> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = text[number.len()..].to_ascii_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000_f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t"].iter().position(|&known| known == prefix);
    let bytes = number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * base.powi(power as i32));
    bytes.filter(|&bytes| bytes >= 1.0).map(|bytes| bytes as usize).ok_or("expected a size such as 500M or 8GiB".into())
}
