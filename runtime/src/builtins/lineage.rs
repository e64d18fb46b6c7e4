//! `lineage`, and the builtins that the compiler adds for it and for privacy labels.

use std::fmt::Write;
use std::sync::Arc;

use super::random::{UNSEEDED, sample_options, seed_or_fresh};
use crate::io::{Privacy, Trace};
use crate::{Context, Result, Value};

/// The compiler puts the steps in place of the value.
pub fn lineage(cx: &Context, steps: &Value) -> Result<Arc<str>> {
    let mut text = steps.scalar()?.to_text().trim_end().to_owned();
    if let Some(Trace { seed, inputs, .. }) = &*cx.lineage.recorded() {
        seed.iter().for_each(|seed| _ = write!(text, "\nseed {seed}"));
        for (path, fingerprints) in inputs {
            fingerprints.iter().for_each(|fingerprint| _ = write!(text, "\ninput {path:?}: {fingerprint}"));
        }
    }
    Ok(text.into())
}

/// Starts recording, with the section, key and value of each fact about the program. Gives the first position.
pub fn start(cx: &Context, facts: &[Value]) -> Result<i64> {
    let seed = cx.lineage.replay.as_ref().and_then(|replay| replay.trace.seed);
    let mut trace = Trace { seed, ..Trace::default() };
    let text = |value: &Value| value.scalar().map(|text| text.to_text().to_string());
    for [section, key, value] in facts.as_chunks().0 {
        trace.program.entry(text(section)?).or_default().insert(text(key)?, text(value)?);
    }
    if !cx.arguments.is_empty() {
        trace.program.insert("late_arguments".into(), cx.arguments.clone());
    }
    *cx.lineage.recorded() = Some(trace);
    Ok(0)
}

pub fn position(_: &Context, outer: i64, site: i64, counter: i64) -> Result<i64> {
    Ok(mix(mix(outer, site), counter))
}

pub fn seed(cx: &Context, position: i64, stated: i64) -> Result<i64> {
    if stated != UNSEEDED {
        return Ok(stated);
    }
    let run = *cx.lineage.recorded().get_or_insert_default().seed.get_or_insert_with(|| seed_or_fresh(cx, UNSEEDED));
    Ok(mix(mix(0, run), position) & i64::MAX)
}

pub fn sample_seed(cx: &Context, position: i64, replace: &Value, stated: Option<i64>) -> Result<(bool, i64)> {
    let (replace, stated) = sample_options(replace, stated)?;
    Ok((replace, seed(cx, position, stated)?))
}

/// The text of the trace of the `write` at this position. In a replay, only the one that is sought has any.
pub fn trace(cx: &Context, position: i64, steps: &str, reads_clock: bool) -> Result<Arc<str>> {
    if cx.lineage.replay.as_ref().is_some_and(|replay| replay.trace.position != position) {
        return Ok("".into());
    }
    let (steps, shared) = (steps.lines().map(String::from).collect(), cx.lineage.recorded().clone());
    Ok(Trace { steps, reads_clock, position, ..shared.unwrap_or_default() }.to_text().into())
}

pub fn privacy(_: &Context, path: &str) -> Result<(bool, bool)> {
    Ok(Privacy::of_file(path)?.flags().into())
}

/// The stronger of the label that a value carries and the one that its `write` states.
pub fn label(_: &Context, private: bool, aggregation: bool, stated: Option<&str>) -> Result<Arc<str>> {
    let carried = match (private, aggregation) {
        (true, _) => Privacy::Private,
        (_, true) => Privacy::PrivateAggregation,
        _ => Privacy::None,
    };
    Ok(carried.max(stated.map_or(Ok(Privacy::None), Privacy::parse)?).name().into())
}

/// SplitMix64's step on `state` with `word` mixed in. Stored traces depend on it.
fn mix(state: i64, word: i64) -> i64 {
    let x = ((state ^ word) as u64).wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    (x ^ x >> 31) as i64
}
