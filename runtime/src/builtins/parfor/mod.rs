//! Runs the iterations of a `parfor` on several threads.
//!
//! The iterations are cut into chunks by their number alone. Each chunk starts from the loop's initial values, and
//! the chunks' results are merged in order, so the number of threads changes no bit. The exception is a large result
//! that is written in parts: each thread keeps one copy of it for all its chunks, which gives the same answer as long
//! as the iterations are independent.

mod overlay;
mod spread;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use fusedml_kernel::BinaryOp;
use overlay::{is_same, overlay};

use crate::flow::Counter;
use crate::{Context, Error, Matrix, Result, Scalar, Value, cluster, dynamic, parallel};

const CHUNKS: u64 = 128;
/// The most cells that are worth copying and comparing once for each chunk.
const SMALL_CELLS: usize = 1024;

/// How the loop combines what its iterations did to one variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// Each wrote its own cells or entries.
    Disjoint,
    /// Each added to it with `+=`.
    Sum,
    /// The value stands that the last iteration to change it left.
    Last,
}

/// Runs some consecutive iterations: takes the carried variables as they are before, and returns them as they are after.
pub type Body<'a> = dyn Fn(Counter, Vec<Value>) -> Result<Vec<Value>> + Sync + 'a;

thread_local!(static IN_PARFOR: Cell<bool> = const { Cell::new(false) });

/// Returns the carried variables as they are after the loop, or the error of the first iteration that fails.
pub fn run(cx: &Context, counter: Counter, carried: Vec<(Value, Merge)>, body: &Body) -> Result<Vec<Value>> {
    if let Some(cluster) = cluster::together() {
        return spread::run(cx, cluster, counter, carried, body);
    }
    let (mut initial, merges): (Vec<Value>, Vec<Merge>) = carried.into_iter().unzip();
    let kept: Vec<usize> =
        (0..merges.len()).filter(|&at| merges[at] == Merge::Disjoint && is_large(&initial[at])).collect();
    let chunk_len = counter.remaining().div_ceil(CHUNKS).max(1);
    let chunks = counter.remaining().div_ceil(chunk_len) as usize;
    // An inner loop that copied a large result would do so in every iteration of the outer one.
    let workers = if IN_PARFOR.get() && !kept.is_empty() { 1 } else { parallel::threads().min(chunks).max(1) };

    let large: Vec<Value> = kept.iter().map(|&at| std::mem::take(&mut initial[at])).collect();
    let before = if workers > 1 { large.clone() } else { Vec::new() };
    let progress = Progress {
        counter,
        started: 0,
        merged: 0,
        finished: BTreeMap::new(),
        totals: Some(initial.clone()),
        failure: None,
    };
    let shared = Loop { cx, body, initial, merges, kept, chunk_len, progress: Mutex::new(progress) };
    let mut copies = parallel::map(cx, usize::MAX, vec![large; workers], |large| {
        let outer = IN_PARFOR.replace(true);
        let copy = shared.work(large);
        IN_PARFOR.set(outer);
        copy
    });

    let progress = shared.progress.into_inner().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, error)) = progress.failure {
        return Err(error);
    }
    let mut totals = progress.totals.unwrap_or_default();
    copies.sort_by_key(|&(last_chunk, _)| last_chunk);
    for (worker, (_, copy)) in copies.into_iter().enumerate() {
        for (index, (&at, value)) in shared.kept.iter().zip(copy).enumerate() {
            match worker {
                0 => totals[at] = value,
                _ => overlay(cx, &mut totals[at], &before[index], value)?,
            }
        }
    }
    Ok(totals)
}

fn is_large(value: &Value) -> bool {
    match value {
        Value::Matrix(x) => x.rows().saturating_mul(x.cols()) > SMALL_CELLS,
        Value::Frame(x) => x.rows() * x.cols() > SMALL_CELLS,
        Value::List(x) => x.len() > SMALL_CELLS,
        Value::Null | Value::Scalar(_) => false,
    }
}

struct Loop<'a> {
    cx: &'a Context,
    body: &'a Body<'a>,
    /// `Null` at the positions in `kept`.
    initial: Vec<Value>,
    merges: Vec<Merge>,
    /// The positions of the variables that a worker keeps from chunk to chunk.
    kept: Vec<usize>,
    chunk_len: u64,
    progress: Mutex<Progress>,
}

struct Progress {
    counter: Counter,
    started: usize,
    merged: usize,
    /// The results of chunks that wait for an earlier one.
    finished: BTreeMap<usize, Vec<Value>>,
    /// Away while a worker merges into it. No lock is held then, as merging may wait for other threads.
    totals: Option<Vec<Value>>,
    failure: Option<(usize, Error)>,
}

impl Loop<'_> {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs chunks until none is left. Returns the last one's number and this worker's large results.
    fn work(&self, mut large: Vec<Value>) -> (usize, Vec<Value>) {
        let mut last = 0;
        while let Some((chunk, iterations)) = self.next_chunk() {
            last = chunk;
            if let Err(error) = self.run_chunk(chunk, iterations, &mut large) {
                let failure = &mut self.progress().failure;
                if failure.as_ref().is_none_or(|&(first, _)| chunk < first) {
                    *failure = Some((chunk, error));
                }
            }
        }
        (last, large)
    }

    fn next_chunk(&self) -> Option<(usize, Counter)> {
        let mut progress = self.progress();
        if progress.failure.is_some() || progress.counter.remaining() == 0 {
            return None;
        }
        progress.started += 1;
        Some((progress.started - 1, progress.counter.split_off(self.chunk_len)))
    }

    fn run_chunk(&self, chunk: usize, iterations: Counter, large: &mut [Value]) -> Result<()> {
        let starts = self.initial.iter().zip(&self.merges).map(|(value, &merge)| start(self.cx, value, merge));
        let mut values = starts.collect::<Result<Vec<Value>>>()?;
        let mut exchange = |values: &mut [Value]| {
            self.kept.iter().zip(&mut *large).for_each(|(&at, large)| std::mem::swap(&mut values[at], large));
        };
        exchange(&mut values);
        values = (self.body)(iterations, values)?;
        exchange(&mut values);

        let mut progress = self.progress();
        progress.finished.insert(chunk, values);
        let Some(mut totals) = progress.totals.take() else { return Ok(()) };
        while let Some(values) = {
            let next = progress.merged;
            progress.finished.remove(&next)
        } {
            progress.merged += 1;
            drop(progress);
            merge(self.cx, &self.merges, &self.initial, &mut totals, values)?;
            progress = self.progress();
        }
        progress.totals = Some(totals);
        Ok(())
    }
}

/// What a variable holds before a chunk.
fn start(cx: &Context, initial: &Value, merge: Merge) -> Result<Value> {
    match (merge, initial) {
        (Merge::Sum, Value::Matrix(x)) => Matrix::zeros(cx, x.rows(), x.cols()).map(Value::from),
        (Merge::Sum, Value::Scalar(Scalar::Str(_))) => Ok("".into()),
        (Merge::Sum, Value::Scalar(x)) => Ok(Scalar::Int(0).cast(x.ty())?.into()),
        _ => Ok(initial.clone()),
    }
}

/// Takes the values after a chunk into the totals.
fn merge(cx: &Context, merges: &[Merge], initial: &[Value], totals: &mut [Value], values: Vec<Value>) -> Result<()> {
    for (at, (total, value)) in totals.iter_mut().zip(values).enumerate() {
        match (merges[at], &initial[at]) {
            (Merge::Sum, Value::Matrix(_) | Value::Scalar(_)) => {
                *total = dynamic::binary(cx, BinaryOp::Add, std::mem::take(total), value)?;
            }
            (Merge::Disjoint, initial) => overlay(cx, total, initial, value)?,
            (_, initial) if is_same(initial, &value) => {}
            _ => *total = value,
        }
    }
    Ok(())
}
