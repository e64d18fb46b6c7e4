//! Writes to a sparse matrix. An insertion into CSR moves all that follows it, so written rows wait on the side, and
//! are merged in when the matrix is next read as a whole.

use std::ops::Range;
use std::sync::OnceLock;

use super::row::positions;
use super::{Csr, Element, Matrix, Pattern, Row, Shared, Storage, memory};
use crate::{Context, Result};

/// The cost of finding and changing a sparse row, and of writing one non-zero, in dense cells written.
const ROW_COST: usize = 128;
const NONZERO_COST: usize = 16;

/// Columns and values.
type OwnedRow<T> = (Vec<u32>, Vec<T>);

#[derive(Debug)]
pub(super) struct Edits<T: Element> {
    /// For each row, its new cells if it has been written.
    rows: Vec<Option<Box<OwnedRow<T>>>>,
    nonzeros: usize,
    /// What writing and merging have cost so far, in dense cells written.
    cost: usize,
    merged: OnceLock<Storage<T>>,
}

impl<T: Element> Edits<T> {
    fn row<'a>(&'a self, base: &'a Csr<T>, row: usize) -> (&'a [u32], &'a [T]) {
        self.rows[row].as_deref().map_or_else(|| base.row(row), |(columns, values)| (&columns[..], &values[..]))
    }

    #[cold]
    pub(super) fn merged<'a>(&'a self, base: &'a Storage<T>) -> &'a Storage<T> {
        let Storage::Sparse(base) = base else { return base };
        self.merged.get_or_init(|| {
            let mut offsets = Vec::with_capacity(base.rows() + 1);
            let (mut columns, mut values) = (Vec::with_capacity(self.nonzeros), Vec::with_capacity(self.nonzeros));
            offsets.push(0);
            for row in 0..base.rows() {
                let row = self.row(base, row);
                columns.extend_from_slice(row.0);
                values.extend_from_slice(row.1);
                offsets.push(values.len());
            }
            Storage::Sparse(Csr::new(Pattern { cols: base.cols(), offsets, columns }, values.into()))
        })
    }
}

impl<T: Element> Shared<T> {
    /// Folds the waiting rows into the storage.
    #[inline]
    pub(super) fn settle(&mut self) {
        if let Some(edits) = self.edits.take() {
            edits.merged(&self.storage);
            if let Some(merged) = edits.merged.into_inner() {
                self.storage = merged;
            }
        }
    }
}

impl<T: Element> Matrix<T> {
    /// One row. Unlike [`Self::storage`], this never merges waiting writes.
    #[inline]
    pub fn row(&self, row: usize) -> Row<'_, T> {
        match (&self.0.storage, &self.0.edits) {
            (Storage::Dense(x), _) => Row::Dense(x.row(row)),
            (Storage::Sparse(x), None) => Row::sparse(x.row(row)),
            (Storage::Sparse(x), Some(edits)) => Row::sparse(edits.row(x, row)),
        }
    }

    /// Whether reading it as a whole would merge rows that have been written.
    pub(crate) fn has_waiting_rows(&self) -> bool {
        self.0.edits.as_ref().is_some_and(|edits| edits.merged.get().is_none())
    }

    #[inline]
    pub fn is_sparse(&self) -> bool {
        matches!(self.0.storage, Storage::Sparse(_))
    }

    /// How many cells are stored: all of a dense matrix, and the non-zeros of a sparse one.
    #[inline]
    pub fn stored_len(&self) -> usize {
        match (&self.0.storage, &self.0.edits) {
            (Storage::Dense(x), _) => x.values().len(),
            (Storage::Sparse(x), None) => x.values().len(),
            (Storage::Sparse(_), Some(edits)) => edits.nonzeros,
        }
    }

    /// Overwrites `cols` of one row. A sparse matrix turns dense once it is full enough, or once its writes have cost
    /// as much as the dense form would.
    pub fn write_row(&mut self, cx: &Context, row: usize, cols: Range<usize>, new: Row<T>) -> Result<()> {
        if (!self.is_sparse() || self.is_shared())
            && let Storage::Dense(x) = self.storage_mut()?
        {
            new.copy_to(&mut x.row_mut(row)[cols]);
            return Ok(());
        }
        let ((height, width), nonzeros) = (self.shape(), self.stored_len());
        let shared = self.unshared();
        let mut spent = 0;
        if let Some(edits) = shared.edits.as_ref().filter(|edits| edits.merged.get().is_some()) {
            spent = edits.cost + 4 * (height + nonzeros);
            shared.settle();
        }
        let Storage::Sparse(base) = &shared.storage else { unreachable!("dense matrices were written above") };
        let edits = shared.edits.get_or_insert_with(|| {
            Box::new(Edits { rows: vec![None; height], nonzeros, cost: spent, merged: OnceLock::new() })
        });
        // A waiting cell is held twice while it is merged.
        memory::check(nonzeros + new.stored().len(), 2 * (size_of::<T>() + size_of::<u32>()))?;

        let (old_columns, old_values) = base.row(row);
        let (columns, values) =
            &mut **edits.rows[row].get_or_insert_with(|| Box::new((old_columns.to_vec(), old_values.to_vec())));
        let (replaced, old_len) = (positions(columns, cols.clone()), columns.len());
        new.for_each_nonzero(|col, x| {
            columns.push((cols.start + col) as u32);
            values.push(x);
        });
        let added = columns.len() - old_len;
        replace_with_tail(columns, replaced.clone(), added);
        replace_with_tail(values, replaced.clone(), added);
        edits.nonzeros = nonzeros + added - replaced.len();
        edits.cost += ROW_COST + NONZERO_COST * added + (old_len - replaced.end);

        let cells = height.saturating_mul(width);
        let worth_dense = edits.cost > cells || !cx.settings.prefers_sparse(height, width, edits.nonzeros);
        if worth_dense && memory::check(cells, 2 * size_of::<T>()).is_ok() {
            let mut dense = super::Dense::zeros(height, width)?;
            for row in 0..height {
                let out = dense.row_mut(row);
                self.row(row).for_each_nonzero(|col, x| out[col] = x);
            }
            *self = dense.into();
        }
        Ok(())
    }
}

/// Moves the last `count` items into the place of those in `replaced`.
fn replace_with_tail<T>(items: &mut Vec<T>, replaced: Range<usize>, count: usize) {
    items[replaced.end..].rotate_right(count);
    items.drain(replaced);
}
