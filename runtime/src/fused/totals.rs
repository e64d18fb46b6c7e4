//! What a pass accumulates. Sums are plain within a tile, and compensated, in `f64`, across tiles.

use fusedml_kernel::Fold;
use fusedml_kernel::simd::MAX_WIDTH;

use super::absent::Poison;
use crate::matrix::Buffer;
use crate::{Element, Result};

/// A sum of many cells is compensated once it has this many rows, if that adds little to their cost.
const PLAIN_ROWS: usize = 512;
const COMPENSATED_CELLS: usize = 1 << 12;

/// One vector of the widest level.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Lanes<T>(pub [T; MAX_WIDTH]);

impl<T: Element> Lanes<T> {
    #[inline]
    pub fn identity(fold: Fold) -> Self {
        Self([T::from_f64(fold.identity()); MAX_WIDTH])
    }
}

#[inline]
pub fn fold_lanes<T: Element>(fold: Fold, lanes: &Lanes<T>) -> f64 {
    #[inline(always)]
    fn by_halves(mut lanes: [f64; MAX_WIDTH], combine: impl Fn(f64, f64) -> f64) -> f64 {
        for half in [8, 4, 2, 1] {
            (0..half).for_each(|i| lanes[i] = combine(lanes[i], lanes[i + half]));
        }
        lanes[0]
    }
    match fold {
        Fold::Sum => by_halves(lanes.0.map(T::to_f64), |a, b| a + b),
        _ => by_halves(lanes.0.map(T::to_f64), |a, b| fold.apply(a, b)),
    }
}

/// A running total, with what rounding has dropped from it.
#[derive(Clone, Copy, Default)]
pub struct Compensated {
    total: f64,
    lost: f64,
}

impl Compensated {
    #[inline]
    fn add(&mut self, x: f64) {
        let total = self.total + x;
        let taken = total - self.total;
        self.lost += (self.total - (total - taken)) + (x - taken);
        self.total = total;
    }

    fn merge(&mut self, other: Self) {
        self.add(other.total);
        self.lost += other.lost;
    }

    fn value(self) -> f64 {
        if self.lost.is_finite() { self.total + self.lost } else { self.total }
    }
}

pub struct Total<T: Element> {
    fold: Fold,
    scalar: Compensated,
    /// What primitives add to.
    pub cells: Buffer<T>,
    /// The rows in `cells`, and the sums of earlier ones.
    rows: usize,
    earlier: Vec<Compensated>,
    pub poison: Option<Box<Poison>>,
}

impl<T: Element> Total<T> {
    /// With no cells, it is a scalar.
    #[inline]
    pub fn new(fold: Fold, cells: usize) -> Result<Self> {
        let mut cells = if cells == 0 { Buffer::default() } else { Buffer::zeros(cells)? };
        if fold != Fold::Sum {
            cells.fill(T::from_f64(fold.identity()));
        }
        let scalar = Compensated { total: fold.identity(), lost: 0.0 };
        Ok(Self { fold, scalar, cells, rows: 0, earlier: Vec::new(), poison: None })
    }

    #[inline]
    pub fn add(&mut self, x: f64) {
        match self.fold {
            Fold::Sum => self.scalar.add(x),
            fold => self.scalar.total = fold.apply(self.scalar.total, x),
        }
    }

    /// Notes that more rows have been added to the cells.
    #[inline]
    pub fn count_rows(&mut self, rows: usize) {
        self.rows += rows;
        let is_small = self.cells.len() <= COMPENSATED_CELLS;
        let due = if is_small {
            PLAIN_ROWS
        } else if T::IS_DOUBLE {
            usize::MAX
        } else {
            self.cells.len()
        };
        if self.rows >= due && self.fold == Fold::Sum {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.earlier.resize(self.cells.len(), Compensated::default());
        self.earlier.iter_mut().zip(&mut *self.cells).for_each(|(sum, x)| sum.add(std::mem::take(x).to_f64()));
        self.rows = 0;
    }

    /// Takes in the total of the rows that follow.
    pub fn merge(&mut self, mut next: Self) {
        self.add(next.scalar.total);
        self.scalar.lost += next.scalar.lost;
        self.poison = Poison::merged(self.poison.take(), next.poison.take());
        let cells = self.cells.iter_mut().zip(&*next.cells);
        match self.fold {
            Fold::Sum if self.earlier.is_empty() && next.earlier.is_empty() => cells.for_each(|(sum, &x)| *sum += x),
            Fold::Sum => {
                self.flush();
                next.flush();
                self.earlier.iter_mut().zip(&next.earlier).for_each(|(sum, &x)| sum.merge(x));
            }
            fold => cells.for_each(|(total, &x)| *total = fold.apply(*total, x)),
        }
    }

    pub fn scalar(&self) -> f64 {
        self.scalar.value()
    }

    pub fn take_cells(&mut self) -> Buffer<T> {
        if !self.earlier.is_empty() {
            self.flush();
            self.cells.iter_mut().zip(&self.earlier).for_each(|(x, sum)| *x = T::from_f64(sum.value()));
        }
        if let Some(poison) = &self.poison {
            poison.apply(&mut self.cells);
        }
        std::mem::take(&mut self.cells)
    }
}
