//! Strided matrices, and the primitives that only move cells.
#![allow(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]

use std::marker::PhantomData;
use std::ops::Range;

use super::rows::store_first;
use super::width_of;
use crate::simd::{Cache, Element, Lanes, MAX_WIDTH, Vector, prefetch};

const ROWS_AHEAD: usize = 48;
const NARROW: usize = 128;

/// Borrowed dense cells with any strides.
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a, T> {
    pub(super) at: *const T,
    pub(super) rows: usize,
    pub(super) cols: usize,
    pub(super) row_stride: isize,
    pub(super) col_stride: isize,
    cells: PhantomData<&'a [T]>,
}

// SAFETY: it is a shared borrow of plain numbers.
unsafe impl<T: Element> Send for Strided<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Element> Sync for Strided<'_, T> {}

impl<'a, T: Element> Strided<'a, T> {
    /// # Panics
    /// Unless there are `rows * cols` cells.
    #[inline]
    pub fn row_major(cells: &'a [T], rows: usize, cols: usize) -> Self {
        assert_eq!(rows.checked_mul(cols), Some(cells.len()));
        Self { at: cells.as_ptr(), rows, cols, row_stride: cols as isize, col_stride: 1, cells: PhantomData }
    }

    /// # Safety
    /// `at` is aligned and not null, and every cell of the shape is borrowed for `'a`.
    #[inline]
    pub unsafe fn from_raw_parts(
        at: *const T,
        (rows, cols): (usize, usize),
        [row_stride, col_stride]: [isize; 2],
    ) -> Self {
        Self { at, rows, cols, row_stride, col_stride, cells: PhantomData }
    }

    #[inline]
    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.cols)
    }

    #[inline]
    pub fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows, row_stride: self.col_stride, col_stride: self.row_stride, ..self }
    }

    /// # Panics
    /// If the rows are out of bounds.
    #[inline]
    pub fn row_range(self, rows: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.rows);
        Self { at: self.address(rows.start, 0), rows: rows.len(), ..self }
    }

    #[inline]
    pub fn col_range(self, cols: Range<usize>) -> Self {
        self.transposed().row_range(cols).transposed()
    }

    /// The cells, if they lie in row-major order with no gaps.
    #[inline]
    pub fn as_slice(&self) -> Option<&'a [T]> {
        if self.rows == 0 || self.cols == 0 {
            return Some(&[]);
        }
        let is_packed =
            (self.cols == 1 || self.col_stride == 1) && (self.rows == 1 || self.row_stride == self.cols as isize);
        // SAFETY: with these strides, the slice is exactly the borrowed cells.
        is_packed.then(|| unsafe { std::slice::from_raw_parts(self.at, self.rows * self.cols) })
    }

    /// The first cell and the distance between rows, if each row has no gaps.
    #[inline]
    pub fn as_rows(&self) -> Option<(*const T, isize)> {
        (self.col_stride == 1).then_some((self.at, if self.rows == 1 { 0 } else { self.row_stride }))
    }

    /// # Panics
    /// If the cell is out of bounds.
    #[inline]
    pub fn get(&self, row: usize, col: usize) -> T {
        assert!(row < self.rows && col < self.cols);
        // SAFETY: the cell is inside the shape.
        unsafe { *self.address(row, col) }
    }

    #[inline(always)]
    pub(super) fn address(&self, row: usize, col: usize) -> *const T {
        self.at.wrapping_offset(
            (row as isize).wrapping_mul(self.row_stride).wrapping_add((col as isize).wrapping_mul(self.col_stride)),
        )
    }
}

#[inline(always)]
pub fn spread<T: Element, V: Lanes<Element = T>>(out: &mut [T], column: &[T]) {
    let width = width_of(out.len(), column.len());
    // A row's last vector may run into the next row, which is then written over it.
    let padded = width.next_multiple_of(V::WIDTH);
    let roomy = column.len().saturating_sub((padded - width).div_ceil(width.max(1)));
    let to = out.as_mut_ptr();
    // SAFETY: the first `roomy` rows have `padded` cells of `out` from their start.
    unsafe {
        if padded == V::WIDTH {
            for row in 0..roomy {
                V::broadcast(column[row]).store(to.add(row * width));
            }
        } else {
            for row in 0..roomy {
                let x = V::broadcast(column[row]);
                for n in 0..padded / V::WIDTH {
                    x.store(to.add(row * width + n * V::WIDTH));
                }
            }
        }
    }
    for row in roomy..column.len() {
        out[row * width..][..width].fill(column[row]);
    }
}

#[inline(always)]
pub fn copy<T: Element, V: Lanes<Element = T>>(out: &mut [T], x: Strided<T>) {
    assert_eq!(out.len(), x.rows * x.cols);
    if let Some(cells) = x.as_slice() {
        out.copy_from_slice(cells);
    } else {
        // SAFETY: `out` has room for every row.
        unsafe { copy_to::<T, V>(out.as_mut_ptr(), x.cols, x) };
    }
}

#[inline(always)]
pub fn place<T: Element, V: Lanes<Element = T>>(out: &mut [T], stride: usize, x: Strided<T>) {
    if x.rows > 0 && x.cols > 0 {
        assert!(x.cols <= stride && (x.rows - 1) * stride + x.cols <= out.len());
        // SAFETY: `out` has room for every row.
        unsafe { copy_to::<T, V>(out.as_mut_ptr(), stride, x) };
    }
}

/// # Safety
/// `to` is valid for the rows of `x`, `stride` apart.
#[inline(always)]
pub(super) unsafe fn copy_to<T: Element, V: Lanes<Element = T>>(to: *mut T, stride: usize, x: Strided<T>) {
    // SAFETY: every position is inside the shape of `x`, and masks end with it.
    unsafe {
        if x.col_stride == 1 && x.cols > 1 {
            for row in 0..x.rows {
                for col in (0..x.cols).step_by(V::WIDTH) {
                    let cells = V::load_masked(x.address(row, col), V::first(x.cols - col));
                    store_first(cells, to.add(row * stride + col), x.cols - col);
                }
            }
        } else if x.cols == 1 && x.row_stride.unsigned_abs() <= V::WIDTH {
            for row in 0..x.rows {
                *to.add(row * stride) = *x.address(row, 0);
            }
        } else if x.row_stride == 1 && x.rows > 1 {
            // The hardware does not foresee such long strides. A narrow matrix is followed by its next rows.
            let (down, across) = if x.cols <= NARROW { (x.rows, 0) } else { (0, 2 * V::WIDTH) };
            for col in (0..x.cols).step_by(V::WIDTH) {
                for row in (0..x.rows).step_by(V::WIDTH) {
                    let mut block = [V::splat(0.0); MAX_WIDTH];
                    for i in 0..V::WIDTH {
                        let col = (col + i).min(x.cols - 1);
                        prefetch(x.address(row + down, col + across).addr(), Cache::Second);
                        block[i] = V::load_masked(x.address(row, col), V::first(x.rows - row));
                    }
                    let block = transpose(block);
                    for i in 0..V::WIDTH {
                        if row + i < x.rows {
                            store_first(block[i], to.add((row + i) * stride + col), x.cols - col);
                        }
                    }
                }
            }
        } else if x.cols == 1 {
            // Each cell may have a cache line of its own, and the hardware does not foresee such long strides.
            for row in 0..x.rows {
                prefetch(x.address(row + ROWS_AHEAD, 0).addr(), Cache::Second);
                *to.add(row * stride) = *x.address(row, 0);
            }
        } else {
            for row in 0..x.rows {
                for col in 0..x.cols {
                    *to.add(row * stride + col) = *x.address(row, col);
                }
            }
        }
    }
}

#[inline(always)]
fn transpose<V: Lanes>(mut block: [V; MAX_WIDTH]) -> [V; MAX_WIDTH] {
    let rounds = V::WIDTH.ilog2();
    for round in 0..rounds {
        let before = block;
        for i in 0..V::WIDTH / 2 {
            (block[i], block[i + V::WIDTH / 2]) = before[2 * i].unzip(before[2 * i + 1], round + 1 == rounds);
        }
    }
    block
}
