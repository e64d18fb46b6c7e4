//! Pooling and its gradients. A maximum ignores the padding; an average counts it as zeros.

use std::ops::Range;

use super::window::{Geometry, sizes};
use super::{dense_row, expect_shape};
use crate::builtins::build;
use crate::{Context, List, Matrix, Result};

pub fn max_pool(cx: &Context, x: &Matrix, input: &List, size: &List, stride: &List, padding: &List) -> Result<Matrix> {
    let larger = |a: f64, b: f64| if (b > a) | b.is_nan() { b } else { a };
    pool(cx, x, geometry(x, input, size, stride, padding)?, f64::NEG_INFINITY, larger, 1.0)
}

pub fn avg_pool(cx: &Context, x: &Matrix, input: &List, size: &List, stride: &List, padding: &List) -> Result<Matrix> {
    let geometry = geometry(x, input, size, stride, padding)?;
    pool(cx, x, geometry, 0.0, |a, b| a + b, share(geometry))
}

/// Each window's gradient goes to its first maximum.
pub fn max_pool_backward(
    cx: &Context,
    x: &Matrix,
    dout: &Matrix,
    input: &List,
    size: &List,
    stride: &List,
    padding: &List,
) -> Result<Matrix> {
    let geometry = geometry(x, input, size, stride, padding)?;
    let width = geometry.across.input;
    spread(cx, x, dout, geometry, |plane, out, rows, cols, gradient| {
        let (mut best, mut most) = (rows.start * width + cols.start, f64::NEG_INFINITY);
        for row in rows {
            for (at, &x) in (row * width + cols.start..).zip(&plane[row * width..][cols.clone()]) {
                best = std::hint::select_unpredictable(x > most, at, best);
                most = if x > most { x } else { most };
            }
        }
        out[best] += gradient;
    })
}

pub fn avg_pool_backward(
    cx: &Context,
    x: &Matrix,
    dout: &Matrix,
    input: &List,
    size: &List,
    stride: &List,
    padding: &List,
) -> Result<Matrix> {
    let geometry = geometry(x, input, size, stride, padding)?;
    let (width, share) = (geometry.across.input, share(geometry));
    spread(cx, x, dout, geometry, |_, out, rows, cols, gradient| {
        rows.for_each(|row| out[row * width..][cols.clone()].iter_mut().for_each(|cell| *cell += gradient * share));
    })
}

fn geometry(x: &Matrix, input: &List, size: &List, stride: &List, padding: &List) -> Result<Geometry> {
    let geometry = Geometry::new(x, input, sizes("pool_size", size)?, stride, padding)?;
    expect_shape("the input", x, geometry.input_shape())?;
    Ok(geometry)
}

fn share(geometry: Geometry) -> f64 {
    1.0 / (geometry.down.window * geometry.across.window) as f64
}

fn work(geometry: Geometry) -> usize {
    let (images, cells) = geometry.output_shape(geometry.channels);
    images.saturating_mul(cells).saturating_mul(geometry.down.window * geometry.across.window)
}

/// Reduces the window's rows to one line first, which vectorises, and then each window's part of that line.
fn pool(
    cx: &Context,
    x: &Matrix,
    geometry: Geometry,
    start: f64,
    combine: impl Fn(f64, f64) -> f64 + Sync,
    scale: f64,
) -> Result<Matrix> {
    let (Geometry { down, across, .. }, shape) = (geometry, geometry.output_shape(geometry.channels));
    let windows: Vec<Range<usize>> = (0..across.output).map(|at| across.covered(at)).collect();
    build::dense_blocks(cx, shape, work(geometry), &|images, outs| {
        let (mut scratch, mut line) = (Vec::new(), vec![0.0; across.input]);
        for (image, out) in images.zip(outs.chunks_mut(shape.1)) {
            let mut outs = out.chunks_exact_mut(across.output);
            for plane in dense_row(x, image, &mut scratch).chunks_exact(geometry.plane()) {
                for (row, out) in (0..down.output).zip(&mut outs) {
                    line.fill(start);
                    for cells in down.covered(row).map(|row| &plane[row * across.input..]) {
                        line.iter_mut().zip(cells).for_each(|(total, &x)| *total = combine(*total, x));
                    }
                    for (out, cols) in out.iter_mut().zip(&windows) {
                        *out = scale
                            * match line[cols.clone()] {
                                [a, b] => combine(a, b),
                                [a, b, c] => combine(combine(a, b), c),
                                ref cells => cells.iter().fold(start, |total, &x| combine(total, x)),
                            };
                    }
                }
            }
        }
    })
}

/// Calls `add` with a channel of the input and of its gradient, the rows and columns of a window that is not all
/// padding, and that window's gradient.
fn spread(
    cx: &Context,
    x: &Matrix,
    dout: &Matrix,
    geometry: Geometry,
    add: impl Fn(&[f64], &mut [f64], Range<usize>, Range<usize>, f64) + Sync,
) -> Result<Matrix> {
    expect_shape("the gradient", dout, geometry.output_shape(geometry.channels))?;
    let (Geometry { down, across, .. }, size) = (geometry, geometry.plane());
    let windows: Vec<Range<usize>> = (0..across.output).map(|at| across.covered(at)).collect();
    build::dense_blocks(cx, x.shape(), work(geometry), &|images, outs| {
        let (mut scratch, mut dout_scratch) = (Vec::new(), Vec::new());
        for (image, out) in images.zip(outs.chunks_mut(x.cols())) {
            let mut gradients = dense_row(dout, image, &mut dout_scratch).chunks_exact(across.output);
            for (plane, out) in dense_row(x, image, &mut scratch).chunks_exact(size).zip(out.chunks_exact_mut(size)) {
                out.fill(0.0);
                for (rows, gradients) in (0..down.output).map(|at| down.covered(at)).zip(&mut gradients) {
                    let inside = windows.iter().zip(gradients).filter(|(cols, _)| !cols.is_empty() && !rows.is_empty());
                    inside.for_each(|(cols, &gradient)| add(plane, out, rows.clone(), cols.clone(), gradient));
                }
            }
        }
    })
}
