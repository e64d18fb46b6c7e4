//! The ABI of a loop of scalar arithmetic and dense cell accesses that is compiled at run time.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::atomic::AtomicBool;

use crate::counter::Counter;

/// Runs the rest of a loop. It takes arrays of as many numbers and matrices as it was compiled for, and the counter
/// of a `for`. It returns 0 at the end or when cancelled, and otherwise the 1-based position of the instruction that
/// would fail, whose operands it leaves among the numbers.
///
/// A number is the bits of an `i64` or of a double; a boolean is the double 0 or 1.
pub type Entry = unsafe extern "C" fn(*mut u64, *mut Cells, &mut Counter, &AtomicBool) -> u32;

/// A borrowed dense matrix.
#[repr(C)]
pub struct Cells<'a> {
    at: *mut f64,
    rows: usize,
    cols: usize,
    /// Zero unless the borrow is exclusive.
    writable_rows: usize,
    borrow: PhantomData<&'a mut [f64]>,
}

impl<'a> Cells<'a> {
    /// # Panics
    /// Unless there are `rows * cols` cells.
    pub fn reading(cells: &'a [f64], (rows, cols): (usize, usize)) -> Self {
        assert_eq!(rows.checked_mul(cols), Some(cells.len()));
        Self { at: cells.as_ptr().cast_mut(), rows, cols, writable_rows: 0, borrow: PhantomData }
    }

    /// # Panics
    /// Unless there are `rows * cols` cells.
    pub fn writing(cells: &'a mut [f64], (rows, cols): (usize, usize)) -> Self {
        assert_eq!(rows.checked_mul(cols), Some(cells.len()));
        Self { at: cells.as_mut_ptr(), rows, cols, writable_rows: rows, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn rows(&self) -> i64 {
        self.rows as i64
    }

    #[inline(always)]
    pub fn cols(&self) -> i64 {
        self.cols as i64
    }

    /// Positions are 1-based.
    #[inline(always)]
    pub fn get(&self, row: i64, col: i64) -> Option<f64> {
        // SAFETY: the offset lies among the borrowed cells.
        self.offset(row, col, self.rows).map(|offset| unsafe { *self.at.add(offset) })
    }

    #[inline(always)]
    pub fn set(&mut self, row: i64, col: i64, x: f64) -> Option<()> {
        // SAFETY: the offset lies among the borrowed cells, and only an exclusive borrow has writable rows.
        self.offset(row, col, self.writable_rows).map(|offset| unsafe { *self.at.add(offset) = x })
    }

    #[inline(always)]
    fn offset(&self, row: i64, col: i64, rows: usize) -> Option<usize> {
        let (row, col) = ((row as u64).wrapping_sub(1), (col as u64).wrapping_sub(1));
        (row < rows as u64 && col < self.cols as u64).then(|| row as usize * self.cols + col as usize)
    }
}
