//! What absent cells do to a product with NaN or infinities: zero times either is NaN.
//!
//! A sum is spared only if every special value that it should have met fell on a stored cell. Counting those costs
//! no more than the product itself, where visiting the zeros could cost the whole shape.

use fusedml_kernel::tile::SparseRows;

use crate::Element;

fn is_special<T: Element>(x: T) -> bool {
    !x.to_f64().is_finite()
}

/// For each column of `dense`, how many of its cells are special.
pub fn count_special<T: Element>(dense: &[T], width: usize) -> Vec<usize> {
    let mut counts = vec![0; width];
    dense.chunks(width).for_each(|row| add_special(&mut counts, row));
    counts
}

fn add_special<T: Element>(counts: &mut [usize], row: &[T]) {
    counts.iter_mut().zip(row).for_each(|(count, &x)| *count += usize::from(is_special(x)));
}

fn spoil<T: Element>(out: &mut [T], met: &[usize], special: &[usize]) {
    for ((out, met), special) in out.iter_mut().zip(met).zip(special) {
        if met < special {
            *out = T::from_f64(f64::NAN);
        }
    }
}

/// Mends `out = x %*% b`, given the [counts](count_special) of `b`.
pub fn spoil_product<T: Element>(out: &mut [T], x: SparseRows, b: &[T], special: &[usize]) {
    let mut met = vec![0; special.len()];
    for (row, out) in out.chunks_mut(special.len()).enumerate() {
        met.fill(0);
        x.columns[x.stored(row)].iter().for_each(|&col| add_special(&mut met, &b[col as usize * special.len()..]));
        spoil(out, &met, special);
    }
}

/// Adds `factor` times a sparse row to a dense one.
#[inline]
pub fn add_scaled<T: Element>(out: &mut [T], factor: T, (columns, values): (&[u32], &[T]), skip_zeros: bool) {
    columns.iter().zip(values).for_each(|(&col, &x)| out[col as usize] += factor * x);
    if is_special(factor) && !skip_zeros {
        let mut stored = columns.iter().peekable();
        let absent =
            out.iter_mut().enumerate().filter(|&(col, _)| stored.next_if(|&&next| next as usize == col).is_none());
        absent.for_each(|(_, out)| *out = T::from_f64(f64::NAN));
    }
}

/// The special values that `t(x) %*% b` has seen so far.
pub struct Poison {
    /// For each column of `b`.
    special: Vec<usize>,
    /// For each cell of the result.
    met: Vec<usize>,
}

impl Poison {
    pub fn new(cells: usize, width: usize) -> Self {
        Self { special: vec![0; width], met: vec![0; cells] }
    }

    pub fn add<T: Element>(&mut self, x: SparseRows, b: &[T]) {
        let width = self.special.len();
        for (row, cells) in b.chunks(width).enumerate() {
            add_special(&mut self.special, cells);
            x.columns[x.stored(row)].iter().for_each(|&col| add_special(&mut self.met[col as usize * width..], cells));
        }
    }

    pub fn merged(a: Option<Box<Self>>, b: Option<Box<Self>>) -> Option<Box<Self>> {
        a.into_iter().chain(b).reduce(|mut a, b| {
            a.special.iter_mut().chain(&mut a.met).zip(b.special.iter().chain(&b.met)).for_each(|(a, b)| *a += b);
            a
        })
    }

    pub fn apply<T: Element>(&self, result: &mut [T]) {
        let width = self.special.len();
        result.chunks_mut(width).zip(self.met.chunks(width)).for_each(|(out, met)| spoil(out, met, &self.special));
    }
}
