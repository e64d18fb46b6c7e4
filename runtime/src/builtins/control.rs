//! Builtins that stop a run or read the clock.

use std::sync::LazyLock;
use std::time::Instant;

use crate::{Context, Error, Result, bail};

pub fn stop(_: &Context, message: &str) -> Result<()> {
    Err(Error::new(message))
}

pub fn assert(_: &Context, condition: bool) -> Result<()> {
    if !condition {
        bail!("the assertion failed");
    }
    Ok(())
}

pub fn time(_: &Context) -> Result<i64> {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    Ok(START.elapsed().as_nanos() as i64)
}
