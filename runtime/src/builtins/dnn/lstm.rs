//! A long short-term memory layer and its gradients.
//!
//! The gates are in the order input, forget, output, candidate, and the input weights lie above the recurrent ones. A
//! cache has a row for each step, which holds that step's values for one sequence after another. Sequences are
//! independent, so each task takes some of them through every step.

use std::borrow::Cow;

use ndarray::{ArrayView2, ArrayViewMut3, Axis, Zip, s};

use super::{expect_shape, product, view, view_mut};
use crate::builtins::build::{self, shape_of};
use crate::kernel::UnaryOp;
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
    let [mut out_steps, mut state_steps, mut gate_steps] =
        [(&mut outs, hidden), (&mut states, hidden), (&mut gates, 4 * hidden)].map(|(cache, width)| {
            ArrayViewMut3::from_shape((steps, count, width), cache.values_mut()).expect("it has that size")
        });
    let [out_parts, state_parts, gate_parts] = [&mut out_steps, &mut state_steps, &mut gate_steps]
        .map(|cache| cache.axis_chunks_iter_mut(Axis(1), layer.group));
    let tasks = build::blocks(count, layer.group).zip(out_parts.zip(state_parts.zip(gate_parts)));
    parallel::for_each(cx, layer.work(), tasks, |(rows, (mut outs, (mut states, mut gates)))| {
        let [mut out, mut state] = [&layer.out0, &layer.c0].map(|start| layer.rows(start, hidden, &rows).to_owned());
        for step in 0..steps {
            let mut gates = gates.index_axis_mut(Axis(0), step);
            gates.assign(&view((1, 4 * hidden), &layer.bias));
            product(gates.view_mut(), layer.input(step, &rows), layer.input_weights(), true);
            product(gates.view_mut(), out.view(), layer.recurrent_weights(), true);
            let [out_rows, state_rows] = [&mut out, &mut state].map(|x| cells_mut(x.view_mut()).chunks_mut(hidden));
            for (gates, (out, state)) in cells_mut(gates).chunks_mut(4 * hidden).zip(out_rows.zip(state_rows)) {
                advance(gates, state, out);
            }
            outs.index_axis_mut(Axis(0), step).assign(&out);
            states.index_axis_mut(Axis(0), step).assign(&state);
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
    cells.iter_mut().for_each(|x| *x = op.apply(*x));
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
        let (mut dw, mut dx) = (view_mut(w.shape(), dw), view_mut((rows.len(), x.cols()), dx));
        for step in (0..steps).rev() {
            let cached =
                |cache, step: usize, width| layer.rows(&<&[f64]>::from(cache)[step * count * width..], width, &rows);
            let before = |cache, start| {
                step.checked_sub(1).map_or(layer.rows(start, hidden, &rows), |step| cached(cache, step, hidden))
            };
            let mut dh = view_mut((rows.len(), hidden), dh);
            if let Some(given) = step.checked_sub(first_given) {
                dh += &layer
                    .rows(&dout, (steps - first_given) * hidden, &rows)
                    .slice(s![.., given * hidden..(given + 1) * hidden]);
            }
            let [mut dgates, mut squashed] =
                [cached(&gates[..], step, 4 * hidden), cached(&states[..], step, hidden)].map(|x| x.to_owned());
            apply(UnaryOp::Tanh, cells_mut(squashed.view_mut()));
            Zip::from(dgates.rows_mut())
                .and(view_mut((rows.len(), hidden), dstate).rows_mut())
                .and(dh.rows())
                .and(squashed.rows())
                .and(before(&states[..], &layer.c0).rows())
                .for_each(|gates, dstate, dh, squashed, earlier| {
                    let gates = cells_mut(gates);
                    retreat(
                        gates,
                        cells_mut(dstate),
                        [dh, squashed, earlier].map(|x| x.to_slice().unwrap_or_default()),
                    );
                    db.iter_mut().zip(gates).for_each(|(sum, x)| *sum += *x);
                });
            product(dw.slice_mut(s![..features, ..]), layer.input(step, &rows).t(), dgates.view(), true);
            product(dw.slice_mut(s![features.., ..]), before(&outs[..], &layer.out0).t(), dgates.view(), true);
            product(
                dx.slice_mut(s![.., step * features..(step + 1) * features]),
                dgates.view(),
                layer.input_weights().t(),
                false,
            );
            product(dh, dgates.view(), layer.recurrent_weights().t(), false);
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

fn cells_mut<D: ndarray::Dimension>(x: ndarray::ArrayViewMut<'_, f64, D>) -> &mut [f64] {
    x.into_slice().expect("whole rows are contiguous")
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

    /// These sequences' rows of a matrix with a row for each.
    fn rows<'c>(&self, cells: &'c [f64], width: usize, rows: &std::ops::Range<usize>) -> ArrayView2<'c, f64> {
        view((rows.len(), width), &cells[rows.start * width..])
    }

    fn input(&self, step: usize, rows: &std::ops::Range<usize>) -> ArrayView2<'_, f64> {
        let all = self.rows(&self.x, self.steps * self.features, rows);
        all.slice_move(s![.., step * self.features..(step + 1) * self.features])
    }

    fn input_weights(&self) -> ArrayView2<'_, f64> {
        view((self.features, 4 * self.hidden), &self.weights)
    }

    fn recurrent_weights(&self) -> ArrayView2<'_, f64> {
        view((self.hidden, 4 * self.hidden), &self.weights[self.features * 4 * self.hidden..])
    }
}
