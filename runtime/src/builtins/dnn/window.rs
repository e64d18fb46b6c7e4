//! How a window slides over an image.

use std::ops::Range;

use crate::matrix::memory;
use crate::{List, Matrix, Result, bail};

/// One direction of the sliding.
#[derive(Clone, Copy)]
pub struct Slide {
    pub input: usize,
    pub window: usize,
    pub stride: usize,
    pub padding: usize,
    pub output: usize,
}

impl Slide {
    fn new(input: usize, window: usize, stride: usize, padding: usize) -> Result<Self> {
        if window == 0 || stride == 0 || window > input + 2 * padding {
            bail!("a window of {window} with stride {stride} does not fit {input} cells with padding {padding}");
        }
        Ok(Self { input, window, stride, padding, output: (input + 2 * padding - window) / stride + 1 })
    }

    /// The input positions under the window of this output position.
    #[inline]
    pub fn covered(self, at: usize) -> Range<usize> {
        let inside = |padded: usize| padded.saturating_sub(self.padding).min(self.input);
        inside(at * self.stride)..inside(at * self.stride + self.window)
    }

    /// The output positions at which this position of the window is not over padding.
    pub fn reached(self, offset: usize) -> Range<usize> {
        let first_from = |padded: usize| padded.saturating_sub(offset).div_ceil(self.stride).min(self.output);
        first_from(self.padding)..first_from(self.padding + self.input)
    }

    /// The input position under a position of the window, at an output position that has [reached](Self::reached) it.
    #[inline]
    pub fn source(self, at: usize, offset: usize) -> usize {
        at * self.stride + offset - self.padding
    }
}

#[derive(Clone, Copy)]
pub struct Geometry {
    pub images: usize,
    pub channels: usize,
    pub down: Slide,
    pub across: Slide,
}

impl Geometry {
    /// `batch` has a row for each image.
    pub fn new(batch: &Matrix, input: &List, window: [usize; 2], stride: &List, padding: &List) -> Result<Self> {
        let [images, channels, height, width] = sizes("input_shape", input)?;
        let (stride, padding) = (sizes::<2>("stride", stride)?, sizes::<2>("padding", padding)?);
        if images != batch.rows() {
            bail!("`input_shape` is for {images} images, but there are {} rows", batch.rows());
        }
        if channels == 0 || height == 0 || width == 0 {
            bail!("an image needs at least one cell");
        }
        let down = Slide::new(height, window[0], stride[0], padding[0])?;
        let across = Slide::new(width, window[1], stride[1], padding[1])?;
        // No size that is computed later can overflow.
        for pair in [[height, width], [down.output, across.output], window] {
            memory::check(channels.saturating_mul(pair[0]).saturating_mul(pair[1]), size_of::<f64>())?;
        }
        Ok(Self { images, channels, down, across })
    }

    /// The cells of one channel of the input.
    pub fn plane(&self) -> usize {
        self.down.input * self.across.input
    }

    /// The cells of one channel of the output.
    pub fn positions(&self) -> usize {
        self.down.output * self.across.output
    }

    pub fn input_shape(&self) -> (usize, usize) {
        (self.images, self.channels * self.plane())
    }

    pub fn output_shape(&self, channels: usize) -> (usize, usize) {
        (self.images, channels.saturating_mul(self.positions()))
    }
}

/// The numbers in a parameter such as `stride=[2, 2]`.
pub fn sizes<const N: usize>(name: &str, list: &List) -> Result<[usize; N]> {
    let mut sizes = [0; N];
    if list.len() != N {
        bail!("`{name}` needs {N} numbers, not {}", list.len());
    }
    for (size, entry) in sizes.iter_mut().zip(list.entries()) {
        *size = match entry.to_int()? {
            number @ 0..=0x7FFF_FFFF => number as usize,
            number => bail!("`{name}` cannot hold {number}"),
        };
    }
    Ok(sizes)
}
