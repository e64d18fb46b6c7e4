//! Shows on a terminal how far the outermost running loop has come.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use fusedml_codegen::source::{PlaceId, Sources};
use fusedml_runtime::status;

use crate::engine::jit::lock;

const REFRESH: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Progress {
    current: Mutex<Option<Loop>>,
    iterations: AtomicU64,
}

struct Loop {
    place: PlaceId,
    /// None for a `while`.
    total: Option<u64>,
    start: Instant,
}

impl Progress {
    pub fn begin(&self, place: PlaceId, total: Option<u64>) {
        self.iterations.store(0, Relaxed);
        *lock(&self.current) = Some(Loop { place, total, start: Instant::now() });
    }

    pub fn advance(&self, iterations: u64) {
        self.iterations.fetch_add(iterations, Relaxed);
    }

    pub fn end(&self) {
        *lock(&self.current) = None;
        status::hidden(|| ());
    }

    /// Keeps the line current while `run` runs.
    pub fn shown_during<T>(&self, sources: &Sources, run: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            let (running, ended) = mpsc::channel::<()>();
            // With no thread to be had, nothing is shown.
            let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
                while ended.recv_timeout(REFRESH) == Err(RecvTimeoutError::Timeout) {
                    self.show(sources);
                }
            });
            let outcome = run();
            self.end();
            drop(running);
            outcome
        })
    }

    fn show(&self, sources: &Sources) {
        let current = lock(&self.current);
        let Some(Loop { place, total, start }) = current.as_ref().filter(|it| it.start.elapsed() > status::QUIET)
        else {
            return;
        };
        let (file, line, _) = sources.locate(sources.places[*place].span);
        let file = file.rsplit(std::path::is_separator).next().unwrap_or_default();
        let (done, seconds) = (self.iterations.load(Relaxed), start.elapsed().as_secs());
        // An unrolled loop has fewer iterations than the script's, but the same share of them is done.
        let share = total.map(|total| format!("{:.0}% of the loop", 100.0 * done as f64 / total.max(1) as f64));
        status::show(&format!(
            "{file}:{line}: {} in {seconds} s",
            share.unwrap_or_else(|| format!("{done} iterations"))
        ));
    }
}
