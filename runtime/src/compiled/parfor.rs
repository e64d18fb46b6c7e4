//! `parfor`, with the carried values as arrays that a pattern can take apart.

use super::place::{Site, locate};
use crate::builtins::parfor::{self, Merge};
use crate::flow::Counter;
use crate::{Context, Result, Value};

/// Calls `body` on shares of the iterations, each with its own carried values, and merges what it returns.
pub fn parallel_for<const N: usize>(
    cx: &Context,
    (source, line, column): Site,
    iterations: Counter,
    carried: [(Value, Merge); N],
    body: impl Fn(Counter, [Value; N]) -> Result<[Value; N]> + Sync,
) -> Result<[Value; N]> {
    let array = |values: Vec<Value>| values.try_into().expect("`parfor` keeps the number of values");
    let merged = parfor::run(cx, iterations, carried.into(), &|share, values| Ok(body(share, array(values))?.into()));
    // A fault in the body has its place already.
    merged
        .map(array)
        .map_err(|error| if error.trace().is_empty() { locate(error, source, line, column) } else { error })
}
