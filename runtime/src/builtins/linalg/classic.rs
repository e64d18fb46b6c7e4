//! The classic iterations for eigenvalues and singular values. A vector's sign is an accident of the algorithm, and
//! scripts' output shows it, so small matrices go through the algorithms that SystemDS uses.

use super::Columns;
use super::backend::not_converged;
use super::householder::{add_scaled, dot, make_reflector, product, reflect};
use crate::Result;

/// The most sweeps for one value.
const SWEEPS: usize = 100;

/// Eigenvalues in rising order and their vectors, by tridiagonal reduction and implicit QL (Martin and Wilkinson 1968).
pub fn symmetric_eigen(mut a: Columns) -> Result<(Vec<f64>, Columns)> {
    let n = a.height;
    let (mut main, mut side) = tridiagonalise(&mut a);
    let mut vectors = product(&a, n.saturating_sub(1), 1, n)?;
    flush_negligible(&mut [&mut main, &mut side]);
    for low in 0..n {
        for sweep in 0.. {
            let is_split = |&at: &usize| {
                let scale = main[at].abs() + main[at + 1].abs();
                side[at].abs() + scale == scale
            };
            match (low..n - 1).find(is_split).unwrap_or(n - 1) {
                high if high == low => break,
                _ if sweep == SWEEPS => return Err(not_converged(())),
                high => ql_sweep(&mut main, &mut side, low, high, &mut vectors),
            }
        }
    }
    // Two sorts by selection, which settle the order of equal values.
    let mut order: Vec<usize> = (0..n).collect();
    for sign in [-1.0, 1.0] {
        for at in 0..n {
            let next = (at..n).reduce(|best, other| if sign * main[other] < sign * main[best] { other } else { best });
            main.swap(at, next.unwrap_or(at));
            order.swap(at, next.unwrap_or(at));
        }
        flush_negligible(&mut [&mut main]);
    }
    Ok((main, vectors.select(&order)?))
}

/// Returns the diagonal and the one beside it, and leaves the reflectors below the diagonal of `a`.
fn tridiagonalise(a: &mut Columns) -> (Vec<f64>, Vec<f64>) {
    let n = a.height;
    let mut side = vec![0.0; n];
    for k in 1..n {
        let (done, rest) = a.cells.split_at_mut(k * n);
        let reflector = &mut done[(k - 1) * n + k..];
        let leads_up = reflector[0] > 0.0;
        side[k - 1] = make_reflector(reflector, leads_up);
        if reflector[0] == 0.0 {
            continue;
        }
        let mut pull: Vec<f64> = rest.chunks(n).map(|column| dot(&column[k..], reflector) / reflector[0]).collect();
        let along = dot(&pull, reflector) / (2.0 * reflector[0]);
        add_scaled(&mut pull, -along, reflector);
        for (column, (&own, &pulled)) in rest.chunks_mut(n).zip(reflector.iter().zip(&pull)) {
            let cells = column[k..].iter_mut().zip(reflector.iter().zip(&pull));
            cells.for_each(|(cell, (h, p))| *cell -= own * p + pulled * h);
        }
    }
    (a.diagonal().collect(), side)
}

/// Sets to zero what is lost in the rounding of the largest value.
fn flush_negligible(groups: &mut [&mut [f64]]) {
    let floor =
        groups.iter().flat_map(|group| group.iter()).fold(0.0, |most, x| x.abs().max(most)) * f64::EPSILON / 2.0;
    groups.iter_mut().flat_map(|group| group.iter_mut()).filter(|x| x.abs() <= floor).for_each(|x| *x = 0.0);
}

fn ql_sweep(main: &mut [f64], side: &mut [f64], low: usize, high: usize, vectors: &mut Columns) {
    let slope = (main[low + 1] - main[low]) / (2.0 * side[low]);
    let root = (1.0 + slope * slope).sqrt();
    let mut lead = main[high] - main[low] + side[low] / if slope < 0.0 { slope - root } else { slope + root };
    let (mut cos, mut sin, mut owed) = (1.0, 1.0, 0.0);
    for at in (low..high).rev() {
        let (bulge, kept) = (sin * side[at], cos * side[at]);
        // The length takes the sign of the larger part.
        let length = bulge.hypot(lead).copysign(if bulge.abs() >= lead.abs() { bulge } else { lead });
        side[at + 1] = length;
        if length == 0.0 {
            (main[at + 1], side[high]) = (main[at + 1] - owed, 0.0);
            return;
        }
        (cos, sin) = (lead / length, bulge / length);
        let below = main[at + 1] - owed;
        let change = (main[at] - below) * sin + 2.0 * cos * kept;
        owed = sin * change;
        main[at + 1] = below + owed;
        lead = cos * change - kept;
        vectors.rotate(at + 1, at, cos, sin);
    }
    (main[low], side[low], side[high]) = (main[low] - owed, lead, 0.0);
}

/// The thin decomposition of a matrix with no fewer rows than columns, by bidiagonal reduction and implicit QR (Golub and
/// Reinsch 1970).
pub fn svd(mut a: Columns) -> Result<(Columns, Vec<f64>, Columns)> {
    let (m, n) = (a.height, a.width);
    let (lefts, rights) = (n.min(m.saturating_sub(1)), n.saturating_sub(2));
    let (mut main, mut side, mut right) = (vec![0.0; n], vec![0.0; n], Columns::zeros(n, n)?);
    for k in 0..n {
        let (done, rest) = a.cells.split_at_mut((k + 1) * m);
        let column = &mut done[k * m + k..];
        main[k] = column[0];
        if k < lefts {
            main[k] = make_reflector(column, main[k] >= 0.0);
            rest.chunks_mut(m).for_each(|other| reflect(column, &mut other[k..]));
        }
        let row = &mut right.column_mut(k)[k + 1..];
        row.iter_mut().zip(rest.chunks(m)).for_each(|(cell, other)| *cell = other[k]);
        side[k] = row.first().copied().unwrap_or(0.0);
        if k < rights {
            side[k] = make_reflector(row, side[k] >= 0.0);
            let mut pull = vec![0.0; m - k - 1];
            rest.chunks(m).zip(&*row).for_each(|(other, &h)| add_scaled(&mut pull, h, &other[k + 1..]));
            let lead = row[0].max(1.0);
            rest.chunks_mut(m).zip(&*row).for_each(|(other, &h)| add_scaled(&mut other[k + 1..], -h / lead, &pull));
        }
    }
    let mut parts = Bidiagonal { main, side, u: product(&a, lefts, 0, n)?, v: product(&right, rights, 1, n)? };
    for high in (0..n).rev() {
        parts.isolate(high)?;
    }
    let Bidiagonal { main, u, v, .. } = parts;
    let mut order: Vec<usize> = (0..n).collect();
    order.sort_by(|&a, &b| main[b].total_cmp(&main[a]));
    Ok((u.select(&order)?, order.iter().map(|&at| main[at]).collect(), v.select(&order)?))
}

/// `u B v'`, where `B` has the diagonal `main` with `side` above it.
struct Bidiagonal {
    main: Vec<f64>,
    side: Vec<f64>,
    u: Columns,
    v: Columns,
}

/// The length of a pair, and the cosine and sine that turn it onto the first axis.
fn rotation(a: f64, b: f64) -> (f64, f64, f64) {
    let length = a.hypot(b);
    if length == 0.0 { (0.0, 1.0, 0.0) } else { (length, a / length, b / length) }
}

impl Bidiagonal {
    /// Iterates until `main[high]` is a singular value.
    fn isolate(&mut self, high: usize) -> Result<()> {
        let negligible = |x: f64, a: f64, b: f64| x.abs() <= 1e-290 + f64::EPSILON * (a.abs() + b.abs());
        for _ in 0..SWEEPS + high {
            let Self { main, side, .. } = self;
            let split = (0..high).rfind(|&at| negligible(side[at], main[at], main[at + 1]));
            split.inspect(|&at| side[at] = 0.0);
            let low = split.map_or(0, |at| at + 1);
            if low == high {
                if main[high] <= 0.0 {
                    self.v.column_mut(high).iter_mut().for_each(|x| *x = -*x);
                }
                main[high] = main[high].abs();
                return Ok(());
            }
            let zero =
                (low..=high).rfind(|&at| negligible(main[at], side[at], if at > low { side[at - 1] } else { 0.0 }));
            zero.inspect(|&at| main[at] = 0.0);
            match zero {
                None => self.qr_sweep(low, high),
                Some(at) if at == high => self.clear_column(low, high),
                Some(at) => self.clear_row(at, high),
            }
        }
        Err(not_converged(()))
    }

    /// With `main[high]` zero, chases the cell above it up and out.
    fn clear_column(&mut self, low: usize, high: usize) {
        let mut stray = std::mem::take(&mut self.side[high - 1]);
        for at in (low..high).rev() {
            let (length, cos, sin) = rotation(self.main[at], stray);
            self.main[at] = length;
            if at > low {
                (stray, self.side[at - 1]) = (-sin * self.side[at - 1], cos * self.side[at - 1]);
            }
            self.v.rotate(at, high, cos, sin);
        }
    }

    /// With `main[row]` zero, chases the cell beside it right and out.
    fn clear_row(&mut self, row: usize, high: usize) {
        let mut stray = std::mem::take(&mut self.side[row]);
        for at in row + 1..=high {
            let (length, cos, sin) = rotation(self.main[at], stray);
            (self.main[at], stray, self.side[at]) = (length, -sin * self.side[at], cos * self.side[at]);
            self.u.rotate(at, row, cos, sin);
        }
    }

    fn qr_sweep(&mut self, low: usize, high: usize) {
        let Self { main, side, u, v } = self;
        let corner = [main[high], main[high - 1], side[high - 1], main[low], side[low]];
        let scale = corner.iter().fold(0.0, |most, x| x.abs().max(most));
        let [last, before, link, first, next] = corner.map(|x| x / scale);
        let (gap, coupling) = (((before + last) * (before - last) + link * link) / 2.0, (last * link).powi(2));
        let root = (gap * gap + coupling).sqrt();
        let shift = if root == 0.0 { 0.0 } else { coupling / if gap < 0.0 { gap - root } else { gap + root } };
        let (mut lead, mut bulge) = ((first + last) * (first - last) + shift, first * next);
        for at in low..high {
            let (length, cos, sin) = rotation(lead, bulge);
            if at > low {
                side[at - 1] = length;
            }
            (lead, side[at]) = (cos * main[at] + sin * side[at], cos * side[at] - sin * main[at]);
            (bulge, main[at + 1]) = (sin * main[at + 1], cos * main[at + 1]);
            v.rotate(at, at + 1, cos, sin);

            let (length, cos, sin) = rotation(lead, bulge);
            main[at] = length;
            (lead, main[at + 1]) = (cos * side[at] + sin * main[at + 1], cos * main[at + 1] - sin * side[at]);
            (bulge, side[at + 1]) = (sin * side[at + 1], cos * side[at + 1]);
            u.rotate(at, at + 1, cos, sin);
        }
        side[high - 1] = lead;
    }
}
