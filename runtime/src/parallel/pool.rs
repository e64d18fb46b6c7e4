//! Work on rayon's threads: the caller's pool in a library, and one of our own in a process that runs one script.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// How long an idle thread of our own pool stays awake. Waking one takes about 50 microseconds, which is as long as
/// a whole pass over a mini-batch.
const LINGER: Duration = Duration::from_micros(250);

/// Set in a process of our own: the threads that it asked for, and those that it got.
static WANTED: OnceLock<Option<NonZeroUsize>> = OnceLock::new();
static STARTED: OnceLock<usize> = OnceLock::new();

thread_local!(static IS_BUSY: Cell<bool> = const { Cell::new(false) });

/// Declares that this process only runs one script. The pool starts when it is first needed, with the script's
/// thread as one of its members.
pub fn own_process(threads: Option<NonZeroUsize>) {
    WANTED.get_or_init(|| threads);
}

pub fn threads() -> usize {
    let Some(wanted) = WANTED.get() else { return rayon::current_num_threads() };
    *STARTED.get_or_init(|| {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(wanted.map_or(0, NonZeroUsize::get));
        builder.use_current_thread().build_global().map_or(1, |()| rayon::current_num_threads())
    })
}

pub fn map<I: Iterator + Send, R: Send>(items: I, task: &(impl Fn(I::Item) -> R + Sync)) -> Vec<R> {
    let helpers = items.size_hint().1.unwrap_or(usize::MAX).min(threads()).saturating_sub(1);
    let (queue, results) = (Mutex::new(items.enumerate()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    share(helpers, &|| {
        let done: Vec<_> = std::iter::from_fn(next).map(|(index, item)| (index, task(item))).collect();
        results.lock().unwrap_or_else(PoisonError::into_inner).extend(done);
    });
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_unstable_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Runs `drain` here and on `helpers` other threads.
fn share(helpers: usize, drain: &(dyn Fn() + Sync)) {
    let is_outermost = WANTED.get().is_some() && rayon::current_thread_index() == Some(0) && !IS_BUSY.replace(true);
    rayon::in_place_scope(|scope| {
        (0..helpers).for_each(|_| scope.spawn(|_| drain()));
        drain();
    });
    if is_outermost {
        if helpers > 0 {
            rayon::spawn_broadcast(|_| linger());
            // Takes this thread's own copy off its queue.
            rayon::yield_local();
        }
        IS_BUSY.set(false);
    }
}

/// Keeps looking for work, without going to sleep.
fn linger() {
    if IS_BUSY.replace(true) {
        return;
    }
    let mut idle_since = Instant::now();
    while idle_since.elapsed() < LINGER {
        if rayon::yield_now() == Some(rayon::Yield::Executed) {
            idle_since = Instant::now();
        }
        std::hint::spin_loop();
    }
    IS_BUSY.set(false);
}
