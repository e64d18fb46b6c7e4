//! The one way in which work reaches other threads.
#![forbid(unsafe_code)]

#[cfg(feature = "threads")]
mod pool;

#[cfg(feature = "threads")]
pub use pool::own_process;

use crate::Context;

/// Calls `task` on every item and returns the results in order. `work` is the total, in cell operations: little
/// work stays on this thread. Items must not depend on the number of threads, or the bits of a sum would.
pub fn map<I, R>(cx: &Context, work: usize, items: I, task: impl Fn(I::Item) -> R + Sync) -> Vec<R>
where
    I: IntoIterator<IntoIter: Send>,
    R: Send,
{
    #[cfg(feature = "threads")]
    if work >= cx.settings.parallel_work && threads() > 1 {
        return pool::map(items.into_iter(), &task);
    }
    let _ = (cx, work);
    items.into_iter().map(task).collect()
}

/// How many threads [`map`] can use.
pub fn threads() -> usize {
    #[cfg(feature = "threads")]
    return pool::threads();
    #[cfg(not(feature = "threads"))]
    1
}

/// [`map`] with no results.
pub fn for_each<I: IntoIterator<IntoIter: Send>>(cx: &Context, work: usize, items: I, task: impl Fn(I::Item) + Sync) {
    map(cx, work, items, task);
}
