//! Builtins that stop a run, or read the clock or the script's arguments.

use std::sync::LazyLock;
use std::time::Instant;

use fusedml_kernel::bind::Extent;

use crate::{Context, Error, Result, Scalar, Value, bail};

pub fn stop(_: &Context, message: &str) -> Result<()> {
    Err(Error::new(message))
}

pub fn assert(_: &Context, condition: bool) -> Result<()> {
    if !condition {
        bail!("the assertion failed");
    }
    Ok(())
}

pub fn inner_size(_: &Context, rows: i64, cols: i64, other_rows: i64, other_cols: i64) -> Result<i64> {
    Extent::new(rows as usize, cols as usize).times(Extent::new(other_rows as usize, other_cols as usize))?;
    Ok(cols)
}

pub fn time(_: &Context) -> Result<i64> {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let now = START.elapsed().as_nanos() as i64;
    // The ranks of a job must take the same branches, so all go by the first one's clock.
    Ok(crate::cluster::together().map_or(now, |cluster| cluster.each([now as usize])[0][0] as i64))
}

pub fn argument(cx: &Context, name: &str) -> Result<Value> {
    let Some(text) = cx.arguments.get(name) else { bail!("the argument `${name}` was not given: pass `{name}=VALUE`") };
    Ok(Scalar::of_argument(text).into())
}

pub fn has_argument(cx: &Context, name: &str) -> Result<bool> {
    Ok(cx.arguments.contains_key(name))
}
