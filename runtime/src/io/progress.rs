//! A line on a terminal that shows how far a long read has come.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use crate::status;

pub struct Progress {
    total: usize,
    start: Instant,
    /// The work done, and the percentage on show.
    state: Mutex<(usize, Option<usize>)>,
}

impl Progress {
    pub fn new(total: usize) -> Self {
        Self { total, start: Instant::now(), state: Mutex::default() }
    }

    pub fn advance(&self, path: &Path, work: usize) {
        let (done, shown) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        *done += work;
        let percent = *done * 100 / self.total.max(1);
        if *shown != Some(percent) && self.start.elapsed() > status::QUIET {
            *shown = Some(percent);
            status::show(&format!("reading {:?}: {percent}%", path.file_name().unwrap_or_default()));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Ok((_, Some(_))) = self.state.get_mut() {
            status::hidden(|| ());
        }
    }
}
