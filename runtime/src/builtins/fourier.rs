//! Discrete Fourier transforms of any length. An inverse is divided by the length.

use std::cell::RefCell;

use rustfft::num_complex::Complex;
use rustfft::{FftDirection, FftPlanner};

use super::build::{self, extent, shape_of};
use super::reshape::reshape;
use crate::matrix::memory;
use crate::{Context, Dense, Matrix, Result, Value, bail, ops, parallel};

/// The real and the imaginary part.
type Parts = (Matrix, Matrix);

pub fn fft(cx: &Context, re: &Matrix, im: Option<&Matrix>) -> Result<Parts> {
    both_ways(cx, re, im, FftDirection::Forward)
}

pub fn ifft(cx: &Context, re: &Matrix, im: Option<&Matrix>) -> Result<Parts> {
    both_ways(cx, re, im, FftDirection::Inverse)
}

pub fn fft_rows(cx: &Context, re: &Matrix, im: Option<&Matrix>) -> Result<Parts> {
    each_row(cx, re, im, FftDirection::Forward)
}

pub fn ifft_rows(cx: &Context, re: &Matrix, im: Option<&Matrix>) -> Result<Parts> {
    each_row(cx, re, im, FftDirection::Inverse)
}

/// `stft(re [, im], window, overlap)`: the transforms of each row's windows, side by side. The last is padded with zeros.
pub fn stft(cx: &Context, re: &Matrix, second: &Value, third: i64, fourth: Option<i64>) -> Result<Parts> {
    let (im, window, overlap) = match fourth {
        Some(overlap) => (Some(second.matrix()?), third, overlap),
        None => (None, second.to_int()?, third),
    };
    let (window, overlap) = (extent("window", window)?, extent("overlap", overlap)?);
    if overlap >= window || window > re.cols() {
        bail!("stft needs an overlap below the window, and a window of at most {} cells", re.cols());
    }
    check_parts(re, im)?;
    let step = window - overlap;
    let frames = (re.cols() - overlap).div_ceil(step);
    let cut = |x: &Matrix| {
        build::dense(cx, (x.rows().saturating_mul(frames), window), |frame, out| {
            let start = frame % frames * step;
            let (cells, padding) = out.split_at_mut(window.min(x.cols() - start));
            x.row(frame / frames).slice(start..start + cells.len()).copy_to(cells);
            padding.fill(0.0);
        })
    };
    let parts = fft_rows(cx, &cut(re)?, im.map(cut).transpose()?.as_ref())?;
    let join = |part| reshape(cx, part, re.rows(), frames.saturating_mul(window));
    Ok((join(parts.0)?, join(parts.1)?))
}

fn check_parts(re: &Matrix, im: Option<&Matrix>) -> Result<()> {
    match im.filter(|im| im.shape() != re.shape()) {
        Some(im) => bail!("the real part is {}, but the imaginary part is {}", shape_of(re), shape_of(im)),
        None => Ok(()),
    }
}

fn both_ways(cx: &Context, re: &Matrix, im: Option<&Matrix>, direction: FftDirection) -> Result<Parts> {
    let transposed = |(re, im): Parts| Ok::<_, crate::Error>((ops::transpose(cx, &re)?, ops::transpose(cx, &im)?));
    let parts = each_row(cx, re, im, direction)?;
    if re.rows() == 1 {
        return Ok(parts);
    }
    let (re, im) = transposed(parts)?;
    transposed(each_row(cx, &re, Some(&im), direction)?)
}

fn each_row(cx: &Context, re: &Matrix, im: Option<&Matrix>, direction: FftDirection) -> Result<Parts> {
    thread_local!(static PLANNER: RefCell<FftPlanner<f64>> = RefCell::new(FftPlanner::new()));
    check_parts(re, im)?;
    let (rows, len) = re.shape();
    let (mut out_re, mut out_im) = (Dense::for_overwrite(rows, len)?, Dense::for_overwrite(rows, len)?);
    if rows > 0 && len > 0 {
        // A length with a large prime factor is padded to several times itself.
        memory::check(len, 16 * size_of::<Complex<f64>>())?;
        let transform = PLANNER.with_borrow_mut(|planner| planner.plan_fft(len, direction));
        let scale = if direction == FftDirection::Inverse { 1.0 / len as f64 } else { 1.0 };
        let work = 4 * rows * len;
        let block = build::block_len(rows, work);
        let outs = out_re.values_mut().chunks_mut(block * len).zip(out_im.values_mut().chunks_mut(block * len));
        parallel::for_each(cx, work, build::blocks(rows, block).zip(outs), |(rows, (out_re, out_im))| {
            for (row, (out_re, out_im)) in rows.zip(out_re.chunks_mut(len).zip(out_im.chunks_mut(len))) {
                re.row(row).copy_to(out_re);
                im.map_or(crate::matrix::Row::EMPTY, |im| im.row(row)).copy_to(out_im);
            }
            let mut cells: Vec<_> = out_re.iter().zip(&*out_im).map(|(&re, &im)| Complex::new(re, im)).collect();
            transform.process(&mut cells);
            for (cell, (re, im)) in cells.iter().zip(out_re.iter_mut().zip(out_im)) {
                (*re, *im) = (cell.re * scale, cell.im * scale);
            }
        });
    }
    Ok((out_re.into(), out_im.into()))
}
