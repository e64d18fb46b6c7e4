//! Layers that treat each channel as a whole: biases and batch normalisation.

use std::borrow::Cow;

use super::expect_shape;
use crate::builtins::build::{self, column, shape_of};
use crate::builtins::moments::{Sum, tile_sum};
use crate::{Context, Matrix, Result, bail, parallel};

pub fn bias_add(cx: &Context, x: Matrix, bias: &Matrix) -> Result<Matrix> {
    let (channels, bias) = (Channels::new(cx, &x, bias)?, bias.cells()?);
    channels.update(x, |channel| bias[channel], |x, bias| x + bias)
}

pub fn bias_multiply(cx: &Context, x: Matrix, bias: &Matrix) -> Result<Matrix> {
    let (channels, bias) = (Channels::new(cx, &x, bias)?, bias.cells()?);
    if x.is_sparse() && bias.iter().all(|factor| factor.is_finite()) {
        return build::sparse(cx, x.shape(), x.stored_len(), &|row, out| {
            x.row(row).for_each_nonzero(|col, value| out.push(col, value * bias[col / channels.size]));
        });
    }
    channels.update(x, |channel| bias[channel], |x, bias| x * bias)
}

pub fn bias_row(cx: &Context, bias: &Matrix, cols: i64) -> Result<Matrix> {
    bias_add(cx, Matrix::zeros(cx, 1, cols as usize)?, bias)
}

/// `[Y, running mean, running variance, mean, 1 / sd]`. The variance is divided by n.
#[expect(clippy::too_many_arguments, reason = "these are DML's parameters")]
pub fn batch_norm2d(
    cx: &Context,
    x: &Matrix,
    gamma: &Matrix,
    beta: &Matrix,
    running_mean: &Matrix,
    running_var: &Matrix,
    mode: &str,
    epsilon: f64,
    momentum: f64,
) -> Result<(Matrix, Matrix, Matrix, Matrix, Matrix)> {
    let channels = Channels::new(cx, x, gamma)?;
    let (gamma, beta) = (gamma.cells()?, channels.vector("beta", beta)?);
    let mut running_mean = channels.vector("the running mean", running_mean)?.into_owned();
    let mut running_var = channels.vector("the running variance", running_var)?.into_owned();
    let (mean, var) = match mode.to_ascii_lowercase().as_str() {
        "test" => (running_mean.clone(), running_var.clone()),
        "train" => {
            let cells = x.cells()?;
            let mean = channels.means([&cells], |_, [x]| x);
            let var = channels.means([&cells], |channel, [x]| (x - mean[channel]).powi(2));
            for (running, new) in running_mean.iter_mut().zip(&mean).chain(running_var.iter_mut().zip(&var)) {
                *running = momentum * *running + (1.0 - momentum) * new;
            }
            (mean, var)
        }
        _ => bail!("the mode must be \"train\" or \"test\", not \"{mode}\""),
    };
    let inverse_sd: Vec<f64> = var.iter().map(|var| 1.0 / (var + epsilon).sqrt()).collect();
    let of_channel = |at: usize| (mean[at], inverse_sd[at] * gamma[at], beta[at]);
    let y = channels.update(x.clone(), of_channel, |x, (mean, scale, shift)| (x - mean) * scale + shift)?;
    Ok((y, column(running_mean), column(running_var), column(mean), column(inverse_sd)))
}

/// `[dX, dgamma, dbeta]`. `inverse_sd` already holds epsilon.
pub fn batch_norm2d_backward(
    cx: &Context,
    x: &Matrix,
    dout: &Matrix,
    gamma: &Matrix,
    _epsilon: f64,
    mean: &Matrix,
    inverse_sd: &Matrix,
) -> Result<(Matrix, Matrix, Matrix)> {
    let channels = Channels::new(cx, x, gamma)?;
    expect_shape("the gradient", dout, x.shape())?;
    let (mean, inverse_sd) = (channels.vector("the mean", mean)?, channels.vector("the inverse sd", inverse_sd)?);
    let (cells, gradients, gamma) = (x.cells()?, dout.cells()?, gamma.cells()?);
    let shift = channels.means([&gradients], |_, [gradient]| gradient);
    let slope = channels.means([&cells, &gradients], |at, [x, gradient]| (x - mean[at]) * inverse_sd[at] * gradient);
    let dx = build::dense(cx, x.shape(), |row, out| {
        for (at, out) in out.chunks_mut(channels.size).enumerate() {
            let (mean, shift, slope, scale) =
                (mean[at], shift[at], slope[at] * inverse_sd[at], gamma[at] * inverse_sd[at]);
            let start = row * x.cols() + at * channels.size;
            let inputs = cells[start..].iter().zip(&gradients[start..]);
            out.iter_mut()
                .zip(inputs)
                .for_each(|(out, (x, gradient))| *out = scale * (gradient - shift - (x - mean) * slope));
        }
    })?;
    let total = |means: Vec<f64>| column(means.into_iter().map(|mean| mean * channels.cells_each()).collect());
    Ok((dx, total(slope), total(shift)))
}

struct Channels<'a> {
    cx: &'a Context,
    images: usize,
    count: usize,
    /// The cells of one channel of one image.
    size: usize,
}

impl<'a> Channels<'a> {
    /// `per_channel` is a column with a cell for each channel.
    fn new(cx: &'a Context, x: &Matrix, per_channel: &Matrix) -> Result<Self> {
        let count = per_channel.rows();
        if per_channel.cols() != 1 || count == 0 || !x.cols().is_multiple_of(count) {
            bail!(
                "a {} matrix does not give one value for each channel of {} columns",
                shape_of(per_channel),
                x.cols()
            );
        }
        Ok(Self { cx, images: x.rows(), count, size: x.cols() / count })
    }

    fn vector<'m>(&self, name: &str, x: &'m Matrix) -> Result<Cow<'m, [f64]>> {
        expect_shape(name, x, (self.count, 1))?;
        x.cells()
    }

    fn cells_each(&self) -> f64 {
        self.images as f64 * self.size as f64
    }

    /// Maps each cell, with what `of_channel` gives for its channel. Writes over `x` unless it is shared.
    fn update<P: Copy>(
        &self,
        mut x: Matrix,
        of_channel: impl Fn(usize) -> P + Sync,
        map: impl Fn(f64, P) -> f64 + Sync,
    ) -> Result<Matrix> {
        let update_row = |row: &mut [f64]| {
            for (parameters, cells) in (0..self.count).map(&of_channel).zip(row.chunks_exact_mut(self.size)) {
                cells.iter_mut().for_each(|cell| *cell = map(*cell, parameters));
            }
        };
        if x.is_shared() || x.is_sparse() {
            return build::dense(self.cx, x.shape(), |row, out| {
                x.row(row).copy_to(out);
                update_row(out);
            });
        }
        let (work, cols) = (x.stored_len(), x.cols());
        build::update_blocks(self.cx, build::make_dense(&mut x)?, work, &|_, rows| {
            rows.chunks_mut(cols).for_each(update_row)
        });
        Ok(x)
    }

    /// The mean of `term` over each channel.
    fn means<const N: usize>(&self, inputs: [&[f64]; N], term: impl Fn(usize, [f64; N]) -> f64 + Sync) -> Vec<f64> {
        parallel::map(self.cx, inputs[0].len(), 0..self.count, |channel| {
            let sums = (0..self.images).map(|image| {
                let planes = inputs.map(|cells| &cells[(image * self.count + channel) * self.size..][..self.size]);
                tile_sum(planes, |cells| term(channel, cells))
            });
            sums.collect::<Sum>().value() / self.cells_each()
        })
    }
}
