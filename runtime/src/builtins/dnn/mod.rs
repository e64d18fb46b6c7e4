//! Layers of neural networks. A row holds one image, in channel, height, width order.

mod channels;
mod convolution;
mod lstm;
mod pooling;
mod window;

pub use channels::{batch_norm2d, batch_norm2d_backward, bias_add, bias_multiply};
pub use convolution::{conv2d, conv2d_backward_data, conv2d_backward_filter};
pub use lstm::{lstm, lstm_backward};
use ndarray::{ArrayView2, ArrayViewMut2};
pub use pooling::{avg_pool, avg_pool_backward, max_pool, max_pool_backward};

use super::build::shape_of;
use crate::matrix::Row;
use crate::{Matrix, Result, bail};

fn expect_shape(name: &str, x: &Matrix, (rows, cols): (usize, usize)) -> Result<()> {
    if x.shape() != (rows, cols) {
        bail!("{name} must be {rows} x {cols}, but is {}", shape_of(x));
    }
    Ok(())
}

/// Every cell of a row. A sparse one is spread out in `scratch`.
fn dense_row<'a>(x: &'a Matrix, row: usize, scratch: &'a mut Vec<f64>) -> &'a [f64] {
    match x.row(row) {
        Row::Dense(cells) => cells,
        sparse => {
            scratch.resize(x.cols(), 0.0);
            sparse.copy_to(scratch);
            scratch
        }
    }
}

/// The first cells, as a matrix of this shape.
fn view(shape: (usize, usize), cells: &[f64]) -> ArrayView2<'_, f64> {
    ArrayView2::from_shape(shape, cells).expect("the cells fill the shape")
}

fn view_mut(shape: (usize, usize), cells: &mut [f64]) -> ArrayViewMut2<'_, f64> {
    ArrayViewMut2::from_shape(shape, cells).expect("the cells fill the shape")
}

/// `out = a b`, or with `add`, `out += a b`, on this thread.
fn product(mut out: ArrayViewMut2<f64>, a: ArrayView2<f64>, b: ArrayView2<f64>, add: bool) {
    ndarray::linalg::general_mat_mul(1.0, &a, &b, f64::from(add), &mut out);
}
