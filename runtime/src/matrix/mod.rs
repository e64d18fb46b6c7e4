//! Matrices: dense in row-major order, or sparse in CSR form.

mod buffer;
mod capacity;
mod csr;
mod dense;
mod edits;
mod mapped;
pub mod memory;
mod row;
mod view;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use fusedml_kernel::Range;

pub use buffer::Buffer;
pub use csr::{Csr, CsrBuilder, Pattern};
pub use dense::Dense;
pub use fusedml_kernel::Element;
pub use row::Row;
pub use view::{CsrView, DenseView, View};

use crate::cluster::Split;
use crate::{Context, Result};

/// A matrix in either format. Clones share their cells until one is written.
#[derive(Clone, Debug)]
pub struct Matrix<T: Element = f64>(Arc<Shared<T>>);

#[derive(Debug)]
struct Shared<T: Element> {
    storage: Storage<T>,
    /// Rows of a sparse `storage` that have been written since it was built.
    edits: Option<Box<edits::Edits<T>>>,
    range: OnceLock<Range>,
    /// Its cells are those of an input file, or of another matrix.
    is_read_only: bool,
    /// With this, `storage` is an empty sparse matrix that must not be read.
    split: Option<Box<Split<T>>>,
}

#[derive(Debug)]
pub enum Storage<T: Element = f64> {
    Dense(Dense<T>),
    Sparse(Csr<T>),
}

impl<T: Element> Matrix<T> {
    /// All zeros: sparse when it is large.
    pub fn zeros(cx: &Context, rows: usize, cols: usize) -> Result<Self> {
        if cx.settings.prefers_sparse(rows, cols, 0) {
            return Ok(CsrBuilder::new(rows, cols)?.finish().into());
        }
        Ok(Dense::zeros(rows, cols)?.into())
    }

    /// A 1 x 1 matrix.
    pub fn cell(value: T) -> Self {
        Dense::from_vec(1, 1, vec![value]).into()
    }

    #[inline]
    pub fn storage(&self) -> &Storage<T> {
        assert!(self.split().is_none(), "only a program that was compiled for several ranks can run on them");
        self.0.edits.as_ref().map_or(&self.0.storage, |edits| edits.merged(&self.0.storage))
    }

    /// The cells for writing, copied first if they are shared.
    #[inline]
    pub fn storage_mut(&mut self) -> Result<&mut Storage<T>> {
        if self.is_shared() {
            *self = self.storage().try_clone()?.into();
        }
        let shared = self.unshared();
        shared.settle();
        Ok(&mut shared.storage)
    }

    /// # Panics
    /// If the matrix is shared.
    #[inline]
    #[allow(unsafe_code)]
    fn unshared(&mut self) -> &mut Shared<T> {
        assert!(!self.is_shared());
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        // SAFETY: this is the only owner, and no weak reference is ever made. `Arc::get_mut` must allow for those, at
        // the price of a locked instruction for each cell that a loop writes.
        let shared = unsafe { &mut *Arc::as_ptr(&self.0).cast_mut() };
        shared.range.take();
        shared
    }

    /// The range of its cells: that which `scan` finds, once until the next write.
    pub(crate) fn range(&self, scan: impl FnOnce() -> Range) -> Range {
        // A scan may wait on other threads, so it runs outside the lock.
        let range = self.0.range.get().copied().unwrap_or_else(scan);
        *self.0.range.get_or_init(|| range)
    }

    /// The cells, copied only if they are shared.
    pub fn into_storage(mut self) -> Result<Storage<T>> {
        Ok(std::mem::replace(self.storage_mut()?, Storage::Dense(Dense::from_vec(0, 0, Vec::new()))))
    }

    /// Whether both are clones of one matrix, neither written since.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether writing to it needs a copy first.
    #[inline]
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1 || self.0.is_read_only
    }

    /// This rank's share, if no rank holds all the cells.
    #[inline]
    pub(crate) fn split(&self) -> Option<&Split<T>> {
        self.0.split.as_deref().filter(|_| cfg!(feature = "mpi"))
    }

    #[inline]
    pub fn shape(&self) -> (usize, usize) {
        if let Some(split) = self.split() {
            return split.shape;
        }
        match &self.0.storage {
            Storage::Dense(x) => (x.rows(), x.cols()),
            Storage::Sparse(x) => (x.rows(), x.cols()),
        }
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.shape().0
    }

    #[inline]
    pub fn cols(&self) -> usize {
        self.shape().1
    }

    /// The cell at a 0-based position inside the shape.
    #[inline]
    pub fn get(&self, row: usize, col: usize) -> T {
        match &self.0.storage {
            Storage::Dense(x) => x.values()[row * x.cols() + col],
            Storage::Sparse(_) => self.row(row).get(col),
        }
    }

    pub fn view(&self) -> View<'_, T> {
        match self.storage() {
            Storage::Dense(x) => View::Dense(x.view()),
            Storage::Sparse(x) => View::Sparse(x.view()),
        }
    }

    /// Every cell in row-major order, borrowed if the matrix is dense.
    pub fn cells(&self) -> Result<Cow<'_, [T]>> {
        Ok(match self.storage() {
            Storage::Dense(x) => Cow::Borrowed(x.values()),
            Storage::Sparse(x) => {
                memory::check(x.rows().saturating_mul(x.cols()), size_of::<T>())?;
                Cow::Owned(x.view().to_dense()?.into_buffer().into_vec())
            }
        })
    }

    pub fn into_dense(self) -> Result<Dense<T>> {
        if let Storage::Sparse(x) = self.storage() {
            return x.view().to_dense();
        }
        match self.into_storage()? {
            Storage::Dense(x) => Ok(x),
            Storage::Sparse(x) => x.view().to_dense(),
        }
    }

    /// The matrix that `arrange` makes of the cells of this one, if it is dense. Both share them until one is written.
    pub(crate) fn sharing_cells(&self, arrange: impl FnOnce(Buffer<T>) -> Storage<T>) -> Option<Self> {
        Some(Self::read_only(arrange(mapped::Mapped::lent_by(self)?.into())))
    }

    fn read_only(storage: Storage<T>) -> Self {
        Self(Arc::new(Shared { storage, edits: None, range: OnceLock::new(), is_read_only: true, split: None }))
    }

    /// The same cells in the format that the settings prefer.
    pub fn compact(self, cx: &Context) -> Result<Self> {
        let sparse = |nonzeros| cx.settings.prefers_sparse(self.rows(), self.cols(), nonzeros);
        Ok(match self.storage() {
            Storage::Dense(x) if sparse(0) && sparse(x.nonzeros()) => Csr::from_dense(x)?.into(),
            Storage::Sparse(x) if !sparse(x.values().len()) => x.view().to_dense()?.into(),
            _ => self,
        })
    }
}

#[cfg(feature = "io")]
impl Matrix {
    /// The doubles at the end of a mapped file, in place, if they are aligned.
    pub(crate) fn mapped(contents: Arc<dyn AsRef<[u8]> + Send + Sync>, rows: usize, cols: usize) -> Option<Self> {
        let cells = mapped::Mapped::input(contents, rows * cols)?;
        Some(Self::read_only(Storage::Dense(Dense::new(rows, cols, cells.into()))))
    }
}

impl<T: Element> Storage<T> {
    fn try_clone(&self) -> Result<Self> {
        Ok(match self {
            Self::Dense(x) => Self::Dense(x.try_clone()?),
            Self::Sparse(x) => Self::Sparse(Csr::new(x.pattern().clone(), Buffer::copy_of(x.values())?)),
        })
    }
}

impl<T: Element> Default for Matrix<T> {
    fn default() -> Self {
        Dense::from_vec(0, 0, Vec::new()).into()
    }
}

impl<T: Element> From<Storage<T>> for Matrix<T> {
    fn from(storage: Storage<T>) -> Self {
        Self(Arc::new(Shared { storage, edits: None, range: OnceLock::new(), is_read_only: false, split: None }))
    }
}

impl From<Split> for Matrix {
    fn from(split: Split) -> Self {
        let none = Csr::new(Pattern { cols: 0, offsets: vec![0], columns: Vec::new() }, Buffer::default());
        let mut x = Self::from(none);
        x.unshared().split = Some(split.into());
        x
    }
}

impl<T: Element> From<Dense<T>> for Matrix<T> {
    fn from(x: Dense<T>) -> Self {
        Storage::Dense(x).into()
    }
}

impl<T: Element> From<Csr<T>> for Matrix<T> {
    fn from(x: Csr<T>) -> Self {
        Storage::Sparse(x).into()
    }
}
