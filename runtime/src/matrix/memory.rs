//! The process's memory for matrices: its limit, its use, and fresh pages.
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc_zeroed};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Element;
use super::capacity::available;
use crate::{Error, Result, bail};

static LIMIT: AtomicUsize = AtomicUsize::new(0);
static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

/// Smaller blocks are not counted, so that they cost no atomic operation.
pub(super) const COUNTED_BYTES: usize = 1 << 15;

pub fn set_limit(bytes: usize) {
    LIMIT.store(bytes.max(1), Relaxed);
}

/// The most bytes that matrices may hold at once. By default, nine tenths of what the process can have.
pub fn limit() -> usize {
    if LIMIT.load(Relaxed) == 0 {
        set_limit(available().map_or(usize::MAX, |bytes| bytes / 10 * 9));
    }
    LIMIT.load(Relaxed)
}

/// The most bytes that matrices have held at once.
pub fn peak_bytes() -> usize {
    PEAK.load(Relaxed)
}

/// Fails unless `count` more items of `size` bytes fit under the limit. Call it before a large `Vec` is made.
#[inline]
pub fn check(count: usize, size: usize) -> Result<()> {
    let bytes = count.saturating_mul(size);
    if bytes >= COUNTED_BYTES && bytes.saturating_add(LIVE.load(Relaxed)) > limit() {
        return Err(out_of_memory(count as f64 * size as f64));
    }
    Ok(())
}

/// As [`check`], but a large request must leave a fifth of the limit for the working memory of builtins.
#[inline]
pub fn check_with_reserve(count: usize, size: usize) -> Result<()> {
    let is_large = count.saturating_mul(size) >= COUNTED_BYTES && count > limit() / 64 / size;
    check(if is_large { count.saturating_add(limit() / 5 / size) } else { count }, size)
}

/// Fails if text or a frame needs more than the process can have. The limit for matrices does not bind them.
pub fn check_uncounted(count: usize, size: usize) -> Result<()> {
    static AVAILABLE: LazyLock<usize> = LazyLock::new(|| available().unwrap_or(usize::MAX));
    if count.saturating_mul(size) >= COUNTED_BYTES && count > *AVAILABLE / size {
        let [wanted, available] = [count as f64 * size as f64, *AVAILABLE as f64].map(|bytes| bytes / 1e6);
        bail!("out of memory: this needs {wanted:.0} MB, and the process can have {available:.0} MB");
    }
    Ok(())
}

fn out_of_memory(bytes: f64) -> Error {
    let [wanted, live, limit] = [bytes, LIVE.load(Relaxed) as f64, limit() as f64].map(|bytes| bytes / 1e6);
    Error::new(format!(
        "out of memory: this needs {wanted:.0} MB, with {live:.0} MB in use and a limit of {limit:.0} MB"
    ))
}

#[inline]
pub(super) fn note_taken(bytes: usize) {
    if bytes >= COUNTED_BYTES {
        PEAK.fetch_max(LIVE.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }
}

#[inline]
pub(super) fn note_freed(bytes: usize) {
    if bytes >= COUNTED_BYTES {
        LIVE.fetch_sub(bytes, Relaxed);
    }
}

/// Zeros for the offsets or columns of a sparse matrix, under the limit and in huge pages.
pub(crate) fn indices<I: Copy + From<u8>>(len: usize) -> Result<Vec<I>> {
    check(len, size_of::<I>())?;
    let mut indices = vec![I::from(0); len];
    advise_huge_pages(indices.as_mut_ptr().cast(), len * size_of::<I>());
    Ok(indices)
}

/// `vec![0; len]` that reports failure and asks for huge pages.
pub(super) fn zeroed<T: Element>(len: usize) -> Result<Vec<T>> {
    let failure = || out_of_memory(len as f64 * size_of::<T>() as f64);
    let layout = Layout::array::<T>(len).map_err(|_| failure())?;
    if len == 0 {
        return Ok(Vec::new());
    }
    // SAFETY: the layout is not empty.
    let start = unsafe { alloc_zeroed(layout) };
    if start.is_null() {
        return Err(failure());
    }
    advise_huge_pages(start, layout.size());
    // SAFETY: the global allocator gave this block for `len` elements, and zero bits are a valid element.
    Ok(unsafe { Vec::from_raw_parts(start.cast(), len, len) })
}

#[cfg(target_os = "linux")]
pub(super) fn advise_huge_pages(start: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    if bytes >= HUGE_PAGE {
        let before = start.addr() % 4096;
        // SAFETY: the advice changes no contents, and a refusal is harmless.
        unsafe { libc::madvise(start.wrapping_sub(before).cast(), bytes + before, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn advise_huge_pages(_: *mut u8, _: usize) {}
