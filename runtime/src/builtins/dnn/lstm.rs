//! A long short-term memory layer and its gradients.
//!
//! The gates are in the order input, forget, output, candidate, and the input weights lie above the recurrent ones. A
//! cache has a row for each step, which holds that step's values for one sequence after another. Sequences are
//! independent, so each task takes some of them through every step.

use std::borrow::Cow;
use std::ops::Range;

use super::{expect_shape, product, view};
use crate::builtins::build::{self, add_to, shape_of};
use crate::kernel::UnaryOp;
use crate::kernel::tile::{Strided, primitives};
use crate::{Context, Dense, Matrix, Result, bail, parallel};

type Five = (Matrix, Matrix, Matrix, Matrix, Matrix);

/// The fewest sequences in a task, so that its products are not thin, and the most tasks.
const TASK_SEQUENCES: usize = 32;
const TASKS: usize = 16;

/// `[out, c, cacheOut, cacheC, cacheGates]`.
pub fn lstm(
    cx: &Context,
    x: &Matrix,
    w: &Matrix,
    b: &Matrix,
    out0: &Matrix,
    c0: &Matrix,
    sequences: bool,
) -> Result<Five> {
    let layer = Layer::new(x, w, b, out0, c0)?;
    let Layer { count, steps, hidden, .. } = layer;
    let cache = |width: usize| Dense::for_overwrite(steps, count.saturating_mul(width));
    let (mut outs, mut states, mut gates) = (cache(hidden)?, cache(hidden)?, cache(4 * hidden)?);
    let [out_parts, state_parts, gate_parts] = [&mut outs, &mut states, &mut gates].map(|cache| layer.deal(cache));
    let tasks = build::blocks(count, layer.group).zip(out_parts.into_iter().zip(state_parts).zip(gate_parts));
    parallel::for_each(cx, layer.work(), tasks, |(rows, ((outs, states), gates))| {
        let [mut last_out, mut last_state] = [&layer.out0, &layer.c0].map(|start| part(start, hidden, &rows));
        for (step, ((out, state), gates)) in outs.into_iter().zip(states).zip(gates).enumerate() {
            gates.chunks_mut(4 * hidden).for_each(|gates| gates.copy_from_slice(&layer.bias));
            product(gates, 4 * hidden, layer.input(step, &rows), layer.input_weights(), true);
            product(gates, 4 * hidden, view((rows.len(), hidden), last_out), layer.recurrent_weights(), true);
            state.copy_from_slice(last_state);
            for (gates, (out, state)) in
                gates.chunks_mut(4 * hidden).zip(out.chunks_mut(hidden).zip(state.chunks_mut(hidden)))
            {
                advance(gates, state, out);
            }
            (last_out, last_state) = (out, state);
        }
    });

    let first = if sequences { 0 } else { steps - 1 };
    let by_sequence = |cache: &Dense, first: usize| {
        build::dense(cx, (count, (steps - first) * hidden), |row, out| {
            (first..)
                .zip(out.chunks_mut(hidden))
                .for_each(|(step, out)| out.copy_from_slice(&cache.row(step)[row * hidden..][..hidden]));
        })
    };
    Ok((by_sequence(&outs, first)?, by_sequence(&states, steps - 1)?, outs.into(), states.into(), gates.into()))
}

/// Activates one sequence's gates, and takes its state and output one step on.
fn advance(gates: &mut [f64], state: &mut [f64], out: &mut [f64]) {
    let hidden = state.len();
    let (sigmoids, candidate) = gates.split_at_mut(3 * hidden);
    sigmoids.iter_mut().for_each(|x| *x = -*x);
    apply(UnaryOp::Exp, sigmoids);
    sigmoids.iter_mut().for_each(|x| *x = 1.0 / (1.0 + *x));
    apply(UnaryOp::Tanh, candidate);
    let [input, forget, output, candidate] = quarters(gates);
    (0..hidden).for_each(|at| state[at] = forget[at] * state[at] + input[at] * candidate[at]);
    out.copy_from_slice(state);
    apply(UnaryOp::Tanh, out);
    out.iter_mut().zip(output).for_each(|(out, gate)| *out *= *gate);
}

fn apply(op: UnaryOp, cells: &mut [f64]) {
    (primitives().apply)(op, cells);
}

/// `[dX, dW, db, dout0, dc0]`. Without the caches, runs the forward pass again.
#[expect(clippy::too_many_arguments, reason = "these are DML's parameters")]
pub fn lstm_backward(
    cx: &Context,
    x: &Matrix,
    w: &Matrix,
    b: &Matrix,
    out0: &Matrix,
    c0: &Matrix,
    sequences: bool,
    dout: &Matrix,
    dc: &Matrix,
    outs: Option<&Matrix>,
    states: Option<&Matrix>,
    gates: Option<&Matrix>,
) -> Result<Five> {
    let (Some(outs), Some(states), Some(gates)) = (outs, states, gates) else {
        let (_, _, outs, states, gates) = lstm(cx, x, w, b, out0, c0, false)?;
        return lstm_backward(cx, x, w, b, out0, c0, sequences, dout, dc, Some(&outs), Some(&states), Some(&gates));
    };
    let layer = Layer::new(x, w, b, out0, c0)?;
    let Layer { count, steps, hidden, features, group, .. } = layer;
    let first_given = if sequences { 0 } else { steps - 1 };
    expect_shape("dout", dout, (count, (steps - first_given).saturating_mul(hidden)))?;
    expect_shape("dc", dc, (count, hidden))?;
    expect_shape("cacheOut", outs, (steps, count * hidden))?;
    expect_shape("cacheC", states, (steps, count * hidden))?;
    expect_shape("cacheGates", gates, (steps, count * 4 * hidden))?;
    let (dout, outs, states, gates) = (dout.cells()?, outs.cells()?, states.cells()?, gates.cells()?);

    let (mut dx, mut dout0, mut dc0) =
        (Dense::for_overwrite(count, x.cols())?, Dense::zeros(count, hidden)?, dc.clone().into_dense()?);
    let carried = dout0.values_mut().chunks_mut(group * hidden).zip(dc0.values_mut().chunks_mut(group * hidden));
    let tasks = build::blocks(count, group).zip(dx.values_mut().chunks_mut(group * x.cols()).zip(carried));
    let parts = parallel::map(cx, 2 * layer.work(), tasks, |(rows, (dx, (dh, dstate)))| {
        // The weights' gradient, with the bias's as its last row.
        let mut sums = Dense::zeros(features + hidden + 1, 4 * hidden)?;
        let (dw, db) = sums.values_mut().split_at_mut((features + hidden) * 4 * hidden);
        let (mut dgates, mut squashed) = (vec![0.0; rows.len() * 4 * hidden], vec![0.0; rows.len() * hidden]);
        for step in (0..steps).rev() {
            let [last_out, last_state] = [(&outs, &layer.out0), (&states, &layer.c0)].map(|(cache, start)| {
                part(step.checked_sub(1).map_or(start, |last| &cache[last * count * hidden..]), hidden, &rows)
            });
            dgates.copy_from_slice(part(&gates[step * count * 4 * hidden..], 4 * hidden, &rows));
            squashed.copy_from_slice(part(&states[step * count * hidden..], hidden, &rows));
            apply(UnaryOp::Tanh, &mut squashed);
            for (at, dgates) in dgates.chunks_mut(4 * hidden).enumerate() {
                let own = at * hidden..(at + 1) * hidden;
                if let Some(given) = step.checked_sub(first_given) {
                    let given = &dout[((rows.start + at) * (steps - first_given) + given) * hidden..];
                    add_to(&mut dh[own.clone()], given);
                }
                retreat(dgates, &mut dstate[own.clone()], [&*dh, &squashed, last_state].map(|x| &x[own.clone()]));
                add_to(db, dgates);
            }
            let (dgates, last_out) = (view((rows.len(), 4 * hidden), &dgates), view((rows.len(), hidden), last_out));
            product(dw, 4 * hidden, layer.input(step, &rows).transposed(), dgates, true);
            product(&mut dw[features * 4 * hidden..], 4 * hidden, last_out.transposed(), dgates, true);
            product(&mut dx[step * features..], x.cols(), dgates, layer.input_weights().transposed(), false);
            product(dh, hidden, dgates, layer.recurrent_weights().transposed(), false);
        }
        Result::<Dense>::Ok(sums)
    });
    let (mut dw, mut db) = (Dense::zeros(w.rows(), w.cols())?, Dense::zeros(1, w.cols())?);
    for part in parts {
        dw.values_mut().iter_mut().chain(db.values_mut()).zip(part?.values()).for_each(|(sum, x)| *sum += x);
    }
    Ok((dx.into(), dw.into(), db.into(), dout0.into(), dc0.into()))
}

/// Turns one sequence's gates into the gradients of their inputs, and takes the state's gradient one step back.
fn retreat(gates: &mut [f64], dstate: &mut [f64], [dout, squashed, earlier]: [&[f64]; 3]) {
    let [input, forget, output, candidate] = quarters(gates);
    for at in 0..dstate.len() {
        let (i, f, o, g) = (input[at], forget[at], output[at], candidate[at]);
        let total = dstate[at] + dout[at] * o * (1.0 - squashed[at] * squashed[at]);
        input[at] = total * g * i * (1.0 - i);
        forget[at] = total * earlier[at] * f * (1.0 - f);
        output[at] = dout[at] * squashed[at] * o * (1.0 - o);
        candidate[at] = total * i * (1.0 - g * g);
        dstate[at] = total * f;
    }
}

fn quarters(gates: &mut [f64]) -> [&mut [f64]; 4] {
    let mut parts = gates.chunks_mut(gates.len() / 4);
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

/// These sequences' cells of a matrix with a row for each.
fn part<'a>(cells: &'a [f64], width: usize, rows: &Range<usize>) -> &'a [f64] {
    &cells[rows.start * width..rows.end * width]
}

struct Layer<'a> {
    /// The number of sequences, and how many make a task.
    count: usize,
    group: usize,
    steps: usize,
    features: usize,
    hidden: usize,
    x: Cow<'a, [f64]>,
    weights: Cow<'a, [f64]>,
    bias: Cow<'a, [f64]>,
    out0: Cow<'a, [f64]>,
    c0: Cow<'a, [f64]>,
}

impl<'a> Layer<'a> {
    fn new(x: &'a Matrix, w: &'a Matrix, b: &'a Matrix, out0: &'a Matrix, c0: &'a Matrix) -> Result<Self> {
        let (count, hidden) = (x.rows(), w.cols() / 4);
        let features = w.rows().saturating_sub(hidden);
        if hidden == 0
            || features == 0
            || x.cols() == 0
            || !w.cols().is_multiple_of(4)
            || !x.cols().is_multiple_of(features)
        {
            bail!(
                "for X of N x (T * D), W must be (D + M) x (4 * M), but they are {} and {}",
                shape_of(x),
                shape_of(w)
            );
        }
        expect_shape("b", b, (1, w.cols()))?;
        expect_shape("out0", out0, (count, hidden))?;
        expect_shape("c0", c0, (count, hidden))?;
        Ok(Self {
            count,
            group: count.div_ceil(TASKS).max(TASK_SEQUENCES),
            steps: x.cols() / features,
            features,
            hidden,
            x: x.cells()?,
            weights: w.cells()?,
            bias: b.cells()?,
            out0: out0.cells()?,
            c0: c0.cells()?,
        })
    }

    fn work(&self) -> usize {
        (self.count * self.steps).saturating_mul(self.weights.len() / 8 + 40 * self.hidden)
    }

    /// For each task, its part of each step of a cache.
    fn deal<'c>(&self, cache: &'c mut Dense) -> Vec<Vec<&'c mut [f64]>> {
        let mut tasks: Vec<Vec<_>> = build::blocks(self.count, self.group).map(|_| Vec::new()).collect();
        let (step, task) = (cache.cols(), cache.cols() / self.count.max(1) * self.group);
        for step in cache.values_mut().chunks_mut(step.max(1)) {
            tasks.iter_mut().zip(step.chunks_mut(task)).for_each(|(task, part)| task.push(part));
        }
        tasks
    }

    fn input(&self, step: usize, rows: &Range<usize>) -> Strided<'_, f64> {
        let all = view((self.count, self.steps * self.features), &self.x);
        all.row_range(rows.clone()).col_range(step * self.features..(step + 1) * self.features)
    }

    fn input_weights(&self) -> Strided<'_, f64> {
        view((self.features, 4 * self.hidden), &self.weights)
    }

    fn recurrent_weights(&self) -> Strided<'_, f64> {
        view((self.hidden, 4 * self.hidden), &self.weights[self.features * 4 * self.hidden..])
    }
}
