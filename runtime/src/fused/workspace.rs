//! Each thread's scratch memory for tiles, kept between calls.

use std::cell::Cell;

use crate::matrix::memory;
use crate::{Element, Result};

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "read through pointers")] [u8; 64]);

/// A larger workspace serves one pass only.
const KEPT_LINES: usize = (8 << 20) / size_of::<CacheLine>();

thread_local!(static KEPT: Cell<Vec<CacheLine>> = const { Cell::new(Vec::new()) });

pub struct Workspace(Vec<CacheLine>);

impl Workspace {
    #[inline]
    pub fn take() -> Self {
        Self(KEPT.take())
    }

    /// Room for `cells` of unspecified values, valid until the next call.
    #[inline]
    pub fn reserve<T: Element>(&mut self, cells: usize) -> Result<*mut T> {
        let lines = cells.div_ceil(size_of::<CacheLine>() / size_of::<T>());
        if lines > self.0.len() {
            memory::check(lines, size_of::<CacheLine>())?;
            self.0 = vec![CacheLine([0; 64]); lines];
        }
        Ok(self.0.as_mut_ptr().cast())
    }
}

impl Drop for Workspace {
    #[inline]
    fn drop(&mut self) {
        if self.0.len() <= KEPT_LINES {
            KEPT.set(std::mem::take(&mut self.0));
        }
    }
}
