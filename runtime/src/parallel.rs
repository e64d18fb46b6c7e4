//! The one way in which work reaches other threads.

use crate::Context;

/// Calls `task` on every item and returns the results in order. `work` is the total, in cell operations: little
/// work stays on this thread. Items must not depend on the number of threads, or the bits of a sum would.
pub fn map<I, R>(cx: &Context, work: usize, items: I, task: impl Fn(I::Item) -> R + Sync) -> Vec<R>
where
    I: IntoIterator<IntoIter: Send>,
    R: Send,
{
    #[cfg(feature = "threads")]
    if work >= cx.settings.parallel_work && rayon::current_num_threads() > 1 {
        return on_pool(items.into_iter(), &task);
    }
    let _ = (cx, work);
    items.into_iter().map(task).collect()
}

/// How many threads [`map`] can use.
pub fn threads() -> usize {
    #[cfg(feature = "threads")]
    return rayon::current_num_threads();
    #[cfg(not(feature = "threads"))]
    1
}

/// [`map`] with no results.
pub fn for_each<I: IntoIterator<IntoIter: Send>>(cx: &Context, work: usize, items: I, task: impl Fn(I::Item) + Sync) {
    map(cx, work, items, task);
}

#[cfg(feature = "threads")]
fn on_pool<I: Iterator + Send, R: Send>(items: I, task: &(impl Fn(I::Item) -> R + Sync)) -> Vec<R> {
    use std::sync::{Mutex, PoisonError};

    let helpers = items.size_hint().1.unwrap_or(usize::MAX).min(rayon::current_num_threads()).saturating_sub(1);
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

/// Runs `drain` here and on `helpers` threads of the caller's rayon pool.
#[cfg(feature = "threads")]
fn share(helpers: usize, drain: &(dyn Fn() + Sync)) {
    rayon::in_place_scope(|scope| {
        (0..helpers).for_each(|_| scope.spawn(|_| drain()));
        drain();
    });
}
