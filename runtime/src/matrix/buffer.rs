//! The cells of a matrix: counted against the memory limit, aligned to a cache line, and recycled; or on disk.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::mapped::Mapped;
use super::{Element, memory};
use crate::Result;

const CACHE_LINE: usize = 64;
/// Below this size, padding for alignment would cost more than it saves.
const ALIGNED_BYTES: usize = 1024;
const POOLED_BUFFERS: usize = 16;

/// Freed buffers with their sizes in bytes, oldest first. Reuse spares the page faults of fresh memory.
type Pool = Vec<(usize, Box<dyn Any + Send>)>;

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> = Mutex::new(Vec::new());
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug, Default)]
pub struct Buffer<T: Element = f64> {
    /// The cells are `vec[start..]`.
    vec: Vec<T>,
    start: usize,
    /// Whether it came from [`Self::allocate`], and so is of a size that will be asked for again.
    recycled: bool,
    /// If there is one, it holds the cells, and `vec` is empty.
    mapped: Option<Box<Mapped<T>>>,
}

impl<T: Element> Buffer<T> {
    pub fn zeros(len: usize) -> Result<Self> {
        Self::allocate(len, true)
    }

    /// A buffer of unspecified values, for a caller that writes every one.
    pub fn for_overwrite(len: usize) -> Result<Self> {
        Self::allocate(len, false)
    }

    pub fn copy_of(cells: &[T]) -> Result<Self> {
        let mut buffer = Self::for_overwrite(cells.len())?;
        buffer.copy_from_slice(cells);
        Ok(buffer)
    }

    #[inline]
    fn allocate(len: usize, clear: bool) -> Result<Self> {
        if len < ALIGNED_BYTES / size_of::<T>() {
            return Ok(small(len, clear).into());
        }
        let in_memory = memory::check_with_reserve(len, size_of::<T>()).and_then(|()| Self::in_memory(len, clear));
        in_memory.or_else(|_| match Mapped::scratch(len) {
            Ok(mapped) => Ok(mapped.into()),
            Err(cause) => (memory::check(len, size_of::<T>()).and_then(|()| Self::in_memory(len, clear)))
                .map_err(|error| format!("{}, and {cause}", error.message()).into()),
        })
    }

    fn in_memory(len: usize, clear: bool) -> Result<Self> {
        let padding = CACHE_LINE / size_of::<T>();
        let padded = len.saturating_add(padding);
        let mut vec = match take_pooled::<T>(padded) {
            Some(mut vec) => {
                vec.truncate(if clear { 0 } else { padded });
                vec.resize(padded, T::ZERO);
                vec
            }
            None if padded < memory::COUNTED_BYTES / size_of::<T>() => small(padded, clear),
            None => memory::zeroed(padded)?,
        };
        let start = vec.as_ptr().align_offset(CACHE_LINE).min(padding);
        vec.truncate(start + len);
        Ok(Self::from_room(vec, start))
    }

    /// A `Vec` with spare room for `len` cells, for a caller that has checked the limit and then writes them in place.
    #[inline(always)]
    pub(crate) fn room(len: usize) -> Vec<T> {
        if len < ALIGNED_BYTES / size_of::<T>() {
            return Vec::with_capacity(len);
        }
        let padding = CACHE_LINE / size_of::<T>();
        let mut vec = take_pooled::<T>(len + padding).unwrap_or_else(|| Vec::with_capacity(len + padding));
        vec.resize(vec.as_ptr().align_offset(CACHE_LINE).min(padding), T::ZERO);
        vec
    }

    /// The cells that were added to a [room](Self::room) of length `start`.
    #[inline(always)]
    pub(super) fn from_room(vec: Vec<T>, start: usize) -> Self {
        memory::note_taken(vec.capacity() * size_of::<T>());
        Self { vec, start, recycled: true, mapped: None }
    }

    /// Appends in amortised constant time per cell.
    pub fn extend_from_slice(&mut self, cells: &[T]) -> Result<()> {
        let (old, new) = (self.len(), self.len() + cells.len());
        if let Some(mapped) = &mut self.mapped
            && mapped.capacity >= new
        {
            mapped.set_len(new);
        } else if self.vec.capacity() - self.vec.len() >= cells.len() {
            self.vec.extend_from_slice(cells);
            return Ok(());
        } else {
            let mut grown = Self::for_overwrite(new.max(old / 2 * 3))?;
            grown.truncate(new);
            grown[..old].copy_from_slice(self);
            self.recycled = false;
            *self = grown;
        }
        self[old..].copy_from_slice(cells);
        Ok(())
    }

    pub fn truncate(&mut self, len: usize) {
        self.vec.truncate(self.start + len);
        self.mapped.iter_mut().for_each(|mapped| mapped.set_len(len.min(mapped.cells().len())));
    }

    pub(super) fn mapped(&self) -> Option<&Mapped<T>> {
        self.mapped.as_deref()
    }

    /// The `Vec`, and the position in it where the cells start.
    #[inline(always)]
    pub fn into_parts(mut self) -> (Vec<T>, usize) {
        if self.mapped.is_some() {
            return (self.to_vec(), 0);
        }
        memory::note_freed(self.vec.capacity() * size_of::<T>());
        let parts = (std::mem::take(&mut self.vec), self.start);
        std::mem::forget(self);
        parts
    }

    pub fn into_vec(self) -> Vec<T> {
        let (mut vec, start) = self.into_parts();
        vec.drain(..start);
        vec
    }
}

/// Zeroed memory bypasses the allocator's per-thread cache, so it is asked for only when it is needed.
#[inline]
fn small<T: Element>(len: usize, clear: bool) -> Vec<T> {
    if clear { vec![T::ZERO; len] } else { vec![T::ONE; len] }
}

/// A pooled `Vec` with room for about `len` cells. With none, frees as much as the caller is about to take, so that
/// the pool never raises the peak.
fn take_pooled<T: Element>(len: usize) -> Option<Vec<T>> {
    let wanted = len.saturating_mul(size_of::<T>());
    if wanted < memory::COUNTED_BYTES {
        return None;
    }
    let mut pool = pool();
    let fits = |bytes: usize| bytes >= wanted && bytes - wanted <= wanted / 8;
    if let Some(at) = pool.iter().rposition(|(bytes, vec)| fits(*bytes) && vec.is::<Vec<T>>()) {
        return pool.remove(at).1.downcast().ok().map(|vec| *vec);
    }
    let mut freed = 0;
    pool.retain(|&(bytes, _)| {
        // A small request is not worth the loss of a large buffer.
        let keep = freed >= wanted || bytes / 16 > wanted;
        freed += if keep { 0 } else { bytes };
        keep
    });
    None
}

impl<T: Element> Drop for Buffer<T> {
    fn drop(&mut self) {
        let bytes = self.vec.capacity() * size_of::<T>();
        memory::note_freed(bytes);
        if self.recycled && bytes >= memory::COUNTED_BYTES {
            let mut pool = pool();
            if pool.len() == POOLED_BUFFERS {
                pool.remove(0);
            }
            pool.push((bytes, Box::new(std::mem::take(&mut self.vec))));
        }
    }
}

impl<T: Element> From<Vec<T>> for Buffer<T> {
    fn from(vec: Vec<T>) -> Self {
        memory::note_taken(vec.capacity() * size_of::<T>());
        Self { vec, start: 0, recycled: false, mapped: None }
    }
}

impl<T: Element> From<Mapped<T>> for Buffer<T> {
    fn from(mapped: Mapped<T>) -> Self {
        Self { vec: Vec::new(), start: 0, recycled: false, mapped: Some(Box::new(mapped)) }
    }
}

impl<T: Element> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match &self.mapped {
            None => &self.vec[self.start..],
            Some(mapped) => mapped.cells(),
        }
    }
}

impl<T: Element> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.mapped {
            None => &mut self.vec[self.start..],
            Some(mapped) => mapped.cells_mut(),
        }
    }
}
