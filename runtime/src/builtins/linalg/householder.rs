//! Householder reflections, with the signs and the scale that SystemDS gives them.
//!
//! A reflector `h` stands for `I - h h' / h[0]`. Its first cell is from 1 to 2, unless all are zero and it does nothing.

use super::{Columns, backend};
use crate::builtins::moments::tile_sum;
use crate::{Context, Result};

/// The most reflectors that are applied as one block, and the fewest that repay forming it.
const BLOCK: usize = 64;
const UNBLOCKED: usize = 8;

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    tile_sum([a, b], |[a, b]| a * b)
}

/// `y += factor * x`.
pub fn add_scaled(y: &mut [f64], factor: f64, x: &[f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += factor * x);
}

fn norm(x: &[f64]) -> f64 {
    match dot(x, x) {
        squares if (1e-280..1e280).contains(&squares) || squares.is_nan() => squares.sqrt(),
        _ => x.iter().fold(0.0, |norm: f64, &x| norm.hypot(x)),
    }
}

/// Turns `x` into the reflector that takes it to a multiple of the first axis, and returns that multiple. It is negative
/// if `leads_up`.
pub fn make_reflector(x: &mut [f64], leads_up: bool) -> f64 {
    let norm = norm(x);
    if norm == 0.0 {
        return 0.0;
    }
    let image = if leads_up { -norm } else { norm };
    x.iter_mut().for_each(|x| *x /= -image);
    x[0] += 1.0;
    image
}

pub fn reflect(reflector: &[f64], x: &mut [f64]) {
    if reflector[0] != 0.0 {
        add_scaled(x, -dot(reflector, x) / reflector[0], reflector);
    }
}

/// The first `width` columns of the product of the reflectors, of which number `k` starts at row `k + offset`.
pub fn product(reflectors: &Columns, count: usize, offset: usize, width: usize) -> Result<Columns> {
    let mut out = Columns::identity(reflectors.height, width)?;
    for k in (0..count).rev() {
        let reflector = &reflectors.column(k)[k + offset..];
        out.columns_from(k + offset).for_each(|column| reflect(reflector, &mut column[k + offset..]));
    }
    Ok(out)
}

/// Overwrites `a` with `R`, and returns the reflectors, each in its column from the diagonal down.
pub fn qr(cx: &Context, a: &mut Columns) -> Result<Columns> {
    let (height, count) = (a.height, a.height.min(a.width));
    let mut reflectors = Columns::zeros(height, a.width)?;
    for first in (0..count).step_by(BLOCK) {
        let width = BLOCK.min(count - first);
        let (panel, rest) = a.cells[first * height..].split_at_mut(width * height);
        let reflectors = &mut reflectors.cells[first * height..][..width * height];
        factor_panel(cx, height, first, panel, reflectors);
        apply(cx, height, first, reflectors, rest);
    }
    Ok(reflectors)
}

fn factor_panel(cx: &Context, height: usize, first: usize, panel: &mut [f64], reflectors: &mut [f64]) {
    let half = panel.len() / height / 2;
    if half == 0 {
        reflectors[first..].swap_with_slice(&mut panel[first..]);
        let leads_up = reflectors[first] > 0.0;
        panel[first] = make_reflector(&mut reflectors[first..], leads_up);
        return;
    }
    let ((left, right), (early, late)) = (panel.split_at_mut(half * height), reflectors.split_at_mut(half * height));
    factor_panel(cx, height, first, left, early);
    apply(cx, height, first, early, right);
    factor_panel(cx, height, first + half, right, late);
}

/// Applies reflectors in order to the columns in `cells`. The first starts at row `first`.
pub fn apply(cx: &Context, height: usize, first: usize, reflectors: &[f64], cells: &mut [f64]) {
    if reflectors.len().min(cells.len()) >= UNBLOCKED * height {
        return backend::reflect_all(cx, height, first, reflectors, cells);
    }
    for column in cells.chunks_mut(height) {
        reflectors
            .chunks(height)
            .zip(first..)
            .for_each(|(reflector, row)| reflect(&reflector[row..], &mut column[row..]));
    }
}
