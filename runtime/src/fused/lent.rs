//! A result that is written straight into the caller's memory.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use super::{Operand, Operator, Output};
use crate::{Context, Element, Result};

/// Row-major cells that [`Operator::run_into`] holds the only reference to. It does not outlive that call.
#[derive(Debug)]
pub struct Lent<T> {
    cells: NonNull<[T]>,
    pub(super) shape: (usize, usize),
    /// It takes a row as well as a column.
    is_vector: bool,
}

// SAFETY: it stands for a `&mut [T]`.
unsafe impl<T: Send> Send for Lent<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Lent<T> {}

impl<T> Lent<T> {
    pub(super) fn cells(&self) -> &[T] {
        // SAFETY: the borrow that `run_into` took is still alive, and is used through this value alone.
        unsafe { self.cells.as_ref() }
    }

    pub(super) fn cells_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { self.cells.as_mut() }
    }
}

impl<T: Element> Output<T> {
    /// Whether these are lent cells that can hold a result of this shape, which they then take on.
    #[inline]
    pub(super) fn accepts(&mut self, (rows, cols): (usize, usize)) -> bool {
        let Self::Lent(lent) = self else { return false };
        let accepts = lent.shape == (rows, cols) || lent.is_vector && lent.shape == (cols, rows);
        lent.shape = if accepts { (rows, cols) } else { lent.shape };
        accepts
    }
}

impl Operator {
    /// Runs a plan of one output, and writes that into `cells` if it has `shape` and is computed cell by cell.
    /// Otherwise returns it.
    #[inline]
    pub(crate) fn run_into<T: Element>(
        &self,
        cx: &Context,
        inputs: &mut [Operand<T>],
        cells: &mut [T],
        shape: (usize, usize),
        is_vector: bool,
    ) -> Result<Option<Output<T>>> {
        assert!(shape.0 * shape.1 == cells.len() && self.plan().outputs.len() == 1);
        let mut output = Output::Lent(Lent { cells: cells.into(), shape, is_vector });
        self.run(cx, inputs, std::slice::from_mut(&mut output))?;
        Ok(Some(output).filter(|output| !matches!(output, Output::Lent(_))))
    }
}
