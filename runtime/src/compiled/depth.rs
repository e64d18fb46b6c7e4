//! The limit on recursion, for functions that call each other on the native stack.

use std::cell::Cell;

use crate::flow::MAX_CALL_DEPTH;
use crate::{Result, bail};

/// Half the stack of a thread that `std` or rayon starts.
const DEFAULT_BUDGET: usize = 1 << 20;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// Where the stack stood at the outermost call.
    static BASE: Cell<usize> = const { Cell::new(0) };
    static BUDGET: Cell<usize> = const { Cell::new(DEFAULT_BUDGET) };
}

/// Lets recursion on this thread use half of a stack of this size.
pub(super) fn declare_stack(bytes: usize) {
    BUDGET.set(bytes / 2);
}

/// Makes a call that may recurse, unless calls already nest too deeply.
#[inline]
pub fn nested<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    let _level = Level::enter()?;
    call()
}

struct Level;

impl Level {
    fn enter() -> Result<Self> {
        let depth = DEPTH.get();
        let here = (&raw const depth).addr();
        if depth == 0 {
            BASE.set(here);
        }
        if depth >= MAX_CALL_DEPTH {
            bail!("calls nest more than {MAX_CALL_DEPTH} deep");
        }
        if BASE.get().abs_diff(here) > BUDGET.get() {
            bail!("calls nest {depth} deep, which takes more than {} MiB of this thread's stack", BUDGET.get() >> 20);
        }
        DEPTH.set(depth + 1);
        Ok(Self)
    }
}

impl Drop for Level {
    #[inline]
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}
