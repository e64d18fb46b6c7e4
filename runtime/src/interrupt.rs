//! Lets Ctrl-C end a process of our own with its output written and its temporary files gone.
//!
//! Signals are caught only once there is something to tidy, and never in a program that merely links the library.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, Once, PoisonError, RwLock, mpsc};
use std::time::Duration;
use std::{fs, io, thread};

use crate::Sink;

/// How long buffered output waits for a reader that has stalled.
const FLUSH_PATIENCE: Duration = Duration::from_millis(500);
/// A child process may put a file into a folder while that is being removed.
const REMOVAL_ATTEMPTS: usize = 8;

static IS_OURS: AtomicBool = AtomicBool::new(false);
static POSTPONED: RwLock<()> = RwLock::new(());

/// Declares that no other code of this process cares about its signals.
pub fn own_process() {
    IS_OURS.store(true, Relaxed);
}

/// A file or folder that removes itself when it is dropped, and that an interrupt removes too.
pub struct Temporary<T> {
    pub inner: T,
    _listed: Listed,
}

struct Listed(PathBuf);

impl<T: AsRef<Path>> Temporary<T> {
    pub fn new(make: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        watch();
        let mut paths = paths();
        let inner = make()?;
        paths.push(inner.as_ref().into());
        Ok(Self { _listed: Listed(inner.as_ref().into()), inner })
    }
}

impl<T> Deref for Temporary<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        paths().retain(|path| *path != self.0);
    }
}

/// An interrupt waits until this is dropped, so that several renames happen together or not at all.
pub fn postpone() -> impl Sized {
    POSTPONED.read()
}

/// From now on, an interrupt tidies up before it ends the process.
pub(crate) fn watch() {
    static WATCHING: Once = Once::new();
    if IS_OURS.load(Relaxed) {
        WATCHING.call_once(|| _ = crate::signals::catch(tidy));
    }
}

/// Gives the locks that keep every other thread from making or renaming a file.
fn tidy() -> impl Sized {
    let (renames, paths) = (POSTPONED.write(), paths());
    for path in paths.iter() {
        let remove = |_| if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.is_ok();
        (0..REMOVAL_ATTEMPTS).any(remove);
    }
    let (done, flushed) = mpsc::channel();
    let _ = thread::Builder::new().spawn(move || done.send(Sink::BufferedStdout.flush()));
    let _ = flushed.recv_timeout(FLUSH_PATIENCE);
    (renames, paths)
}

fn paths() -> MutexGuard<'static, Vec<PathBuf>> {
    static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}
