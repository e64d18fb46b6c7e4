//! Convolution and its gradients, as products with the image's patches. A band of output rows is unfolded at a time,
//! so that its patches stay in the cache.

use std::ops::Range;

use super::window::{Geometry, sizes};
use super::{dense_row, expect_shape, product, view};
use crate::builtins::build;
use crate::matrix::{Buffer, memory};
use crate::{Context, Dense, List, Matrix, Result, bail, ops, parallel};

/// The cells of a band's patches, unless that leaves the product fewer columns than it needs to be fast.
const BAND_CELLS: usize = 1 << 15;
const BAND_POSITIONS: usize = 192;
/// The most sums of the filters' gradient that are kept apart.
const PARTIAL_SUMS: usize = 16;

pub fn conv2d(
    cx: &Context,
    x: &Matrix,
    filters: &Matrix,
    input: &List,
    filter: &List,
    stride: &List,
    padding: &List,
) -> Result<Matrix> {
    let conv = Convolution::new(x, input, filter, stride, padding)?;
    expect_shape("the input", x, conv.geometry.input_shape())?;
    expect_shape("the filter", filters, conv.filter_shape())?;
    let (filters, shape) = (filters.cells()?, conv.geometry.output_shape(conv.filters));
    build::dense_blocks(cx, shape, conv.work(), &|images, outs| {
        let (mut scratch, mut patches) = (Vec::new(), conv.room());
        for (image, out) in images.zip(outs.chunks_mut(shape.1)) {
            let (image, stride) = (dense_row(x, image, &mut scratch), conv.geometry.positions());
            for (band, positions) in conv.bands() {
                conv.unfold(image, band, &mut patches);
                let patches = view((conv.depth, positions.len()), &patches);
                product(&mut out[positions.start..], stride, view(conv.filter_shape(), &filters), patches, false);
            }
        }
    })
}

pub fn conv2d_backward_filter(
    cx: &Context,
    x: &Matrix,
    dout: &Matrix,
    input: &List,
    filter: &List,
    stride: &List,
    padding: &List,
) -> Result<Matrix> {
    let conv = Convolution::new(x, input, filter, stride, padding)?;
    expect_shape("the input", x, conv.geometry.input_shape())?;
    expect_shape("the gradient", dout, conv.geometry.output_shape(conv.filters))?;
    let group = build::block_len(x.rows(), conv.work()).max(x.rows().div_ceil(PARTIAL_SUMS));
    let parts = parallel::map(cx, conv.work(), build::blocks(x.rows(), group), |images| {
        let mut part = Buffer::zeros(conv.filters.saturating_mul(conv.depth))?;
        let (mut scratch, mut dout_scratch, mut patches) = (Vec::new(), Vec::new(), conv.room());
        for image in images {
            let dout = view(conv.image_shape(), dense_row(dout, image, &mut dout_scratch));
            let image = dense_row(x, image, &mut scratch);
            for (band, positions) in conv.bands() {
                conv.unfold(image, band, &mut patches);
                let patches = view((conv.depth, positions.len()), &patches);
                // The patches are the larger operand, and the left one is never repacked.
                product(&mut part, conv.filters, patches, dout.col_range(positions).transposed(), true);
            }
        }
        Result::<Buffer>::Ok(part)
    });
    let mut total = Dense::zeros(conv.depth, conv.filters)?;
    for part in parts {
        build::add_to(total.values_mut(), &part?);
    }
    ops::transpose(cx, &total.into())
}

pub fn conv2d_backward_data(
    cx: &Context,
    filters: &Matrix,
    dout: &Matrix,
    input: &List,
    filter: &List,
    stride: &List,
    padding: &List,
) -> Result<Matrix> {
    let conv = Convolution::new(dout, input, filter, stride, padding)?;
    expect_shape("the filter", filters, conv.filter_shape())?;
    expect_shape("the gradient", dout, conv.geometry.output_shape(conv.filters))?;
    let (filters, shape) = (filters.cells()?, conv.geometry.input_shape());
    build::dense_blocks(cx, shape, conv.work(), &|images, outs| {
        let (mut scratch, mut patches) = (Vec::new(), conv.room());
        for (image, out) in images.zip(outs.chunks_mut(shape.1)) {
            let dout = view(conv.image_shape(), dense_row(dout, image, &mut scratch));
            out.fill(0.0);
            for (band, positions) in conv.bands() {
                let filters = view(conv.filter_shape(), &filters).transposed();
                product(&mut patches, positions.len(), filters, dout.col_range(positions), false);
                conv.fold(&mut patches, band, out);
            }
        }
    })
}

struct Convolution {
    geometry: Geometry,
    filters: usize,
    /// The cells of one patch.
    depth: usize,
    /// The output rows in a band.
    band: usize,
}

impl Convolution {
    fn new(batch: &Matrix, input: &List, filter: &List, stride: &List, padding: &List) -> Result<Self> {
        let [filters, channels, height, width] = sizes("filter_shape", filter)?;
        let geometry = Geometry::new(batch, input, [height, width], stride, padding)?;
        if channels != geometry.channels {
            bail!("the filters have {channels} channels, but the images have {}", geometry.channels);
        }
        let (depth, rows) = (channels * height * width, geometry.down.output);
        let most = (BAND_CELLS / depth).max(BAND_POSITIONS).div_ceil(geometry.across.output);
        let band = rows.div_ceil(rows.div_ceil(most));
        memory::check(depth.saturating_mul(band * geometry.across.output), size_of::<f64>() * parallel::threads())?;
        Ok(Self { geometry, filters, depth, band })
    }

    fn filter_shape(&self) -> (usize, usize) {
        (self.filters, self.depth)
    }

    /// One image of the output, with a row for each filter.
    fn image_shape(&self) -> (usize, usize) {
        (self.filters, self.geometry.positions())
    }

    fn work(&self) -> usize {
        [self.geometry.images, self.geometry.positions(), 1 + self.filters / 8]
            .into_iter()
            .fold(self.depth, usize::saturating_mul)
    }

    fn room(&self) -> Vec<f64> {
        vec![0.0; self.depth * self.band * self.geometry.across.output]
    }

    /// Each band's output rows, and its positions in a channel.
    fn bands(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let width = self.geometry.across.output;
        build::blocks(self.geometry.down.output, self.band)
            .map(move |rows| (rows.clone(), rows.start * width..rows.end * width))
    }

    /// Patches have a row for each cell of the filter, and a column for each position of the band. For each run of them
    /// that belongs to one output row, `visit` gets the cells, those of them that are not over padding, and where in the
    /// image the first of those lies.
    #[inline]
    fn for_each_run(
        &self,
        band: Range<usize>,
        patches: &mut [f64],
        mut visit: impl FnMut(&mut [f64], Range<usize>, usize),
    ) {
        let Geometry { channels, down, across, .. } = self.geometry;
        let mut runs = patches.chunks_exact_mut(across.output);
        let reached: Vec<Range<usize>> = (0..across.window).map(|dx| across.reached(dx)).collect();
        for channel in 0..channels {
            for dy in 0..down.window {
                let rows = down.reached(dy);
                for (dx, cols) in reached.iter().enumerate() {
                    for (row, run) in band.clone().zip(&mut runs) {
                        if rows.contains(&row) && !cols.is_empty() {
                            let line = (channel * down.input + down.source(row, dy)) * across.input;
                            visit(run, cols.clone(), line + across.source(cols.start, dx));
                        } else {
                            visit(run, 0..0, 0);
                        }
                    }
                }
            }
        }
    }

    fn unfold(&self, image: &[f64], band: Range<usize>, patches: &mut [f64]) {
        let stride = self.geometry.across.stride;
        self.for_each_run(band, patches, |run, inside, at| {
            for margin in [0..inside.start, inside.end..run.len()] {
                match &mut run[margin] {
                    [] => {}
                    [cell] => *cell = 0.0,
                    cells => cells.fill(0.0),
                }
            }
            match stride {
                1 => run[inside.clone()].copy_from_slice(&image[at..at + inside.len()]),
                _ => run[inside].iter_mut().enumerate().for_each(|(col, cell)| *cell = image[at + col * stride]),
            }
        });
    }

    /// Adds every patch to the cells that it covers.
    fn fold(&self, patches: &mut [f64], band: Range<usize>, image: &mut [f64]) {
        let stride = self.geometry.across.stride;
        self.for_each_run(band, patches, |run, inside, at| match stride {
            1 => build::add_to(&mut image[at..], &run[inside]),
            _ => run[inside].iter().enumerate().for_each(|(col, x)| image[at + col * stride] += x),
        });
    }
}
