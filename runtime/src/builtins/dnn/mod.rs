//! Layers of neural networks. A row holds one image, in channel, height, width order.

mod channels;
mod convolution;
mod lstm;
mod pooling;
mod window;

pub use channels::{batch_norm2d, batch_norm2d_backward, bias_add, bias_multiply, bias_row};
pub use convolution::{conv2d, conv2d_backward_data, conv2d_backward_filter};
pub use lstm::{lstm, lstm_backward};
pub use pooling::{avg_pool, avg_pool_backward, max_pool, max_pool_backward};

use super::build::shape_of;
use crate::kernel::tile::{Strided, primitives};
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
fn view((rows, cols): (usize, usize), cells: &[f64]) -> Strided<'_, f64> {
    Strided::row_major(&cells[..rows * cols], rows, cols)
}

/// `out = a b`, or with `add`, `out += a b`, on this thread. The rows of `out` are `stride` apart.
fn product(out: &mut [f64], stride: usize, a: Strided<f64>, b: Strided<f64>, add: bool) {
    (primitives().product)(out, stride, a, b, add, Default::default());
}
