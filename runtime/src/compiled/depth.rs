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

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    fn descend<const BYTES: usize>() -> Result<()> {
        let frame = black_box([0_u8; BYTES]);
        nested(descend::<BYTES>).inspect(|()| _ = black_box(&frame))
    }

    #[test]
    fn recursion_stops_at_the_stack_budget_or_the_depth() {
        let error = descend::<10_000>().unwrap_err();
        assert!(error.message().ends_with("more than 1 MiB of this thread's stack"), "{error}");

        const STACK: usize = 64 << 20;
        let roomy = std::thread::Builder::new().stack_size(STACK).spawn(|| {
            declare_stack(STACK);
            descend::<1>().unwrap_err()
        });
        assert_eq!(roomy.unwrap().join().unwrap().message(), "calls nest more than 10000 deep");
    }
}
