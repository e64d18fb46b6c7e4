//! The sparse matrices of sprs.

use std::ops::Deref;

use sprs::{CsMat, CsMatBase, CsMatViewI, SpIndex};

use super::{CowMatrix, Float, FromDml, Input};
use crate::matrix::{CsrBuilder, CsrView, Pattern, View};
use crate::{Csr, Result, Storage};

/// Read in place if it is CSR, and not a slice of later rows.
impl<T: Float, Offsets, Columns, Values> Input<T> for CsMatBase<T, u32, Offsets, Columns, Values, usize>
where
    Offsets: Deref<Target = [usize]>,
    Columns: Deref<Target = [u32]>,
    Values: Deref<Target = [T]>,
{
    fn bind(&self) -> Result<CowMatrix<'_, T>> {
        let (offsets, columns, values) = self.view().into_raw_storage();
        if !self.is_csr() || offsets[0] != 0 {
            return copy(self.view());
        }
        // sprs has checked what `CsrView::new` would.
        Ok(CowMatrix::view(View::Sparse(CsrView { cols: self.cols(), offsets, columns, values })))
    }
}

/// Copied, since passes read 32-bit columns.
impl<T: Float, Offsets, Columns, Values> Input<T> for CsMatBase<T, usize, Offsets, Columns, Values, usize>
where
    Offsets: Deref<Target = [usize]>,
    Columns: Deref<Target = [usize]>,
    Values: Deref<Target = [T]>,
{
    fn bind(&self) -> Result<CowMatrix<'_, T>> {
        copy(self.view())
    }
}

fn copy<T: Float, I: SpIndex>(x: CsMatViewI<T, I, usize>) -> Result<CowMatrix<'static, T>> {
    if x.is_csc() {
        return copy(x.to_other_storage().view());
    }
    let mut builder = CsrBuilder::new(x.rows(), x.cols())?;
    builder.reserve(x.nnz())?;
    for row in x.outer_iterator() {
        row.iter().for_each(|(col, &value)| builder.push(col, value));
        builder.end_row();
    }
    Ok(CowMatrix::owned(builder.finish().into()))
}

impl<T: Float> FromDml<T> for sprs::CsMatI<T, u32, usize> {
    fn from_dml(x: CowMatrix<T>) -> Result<Self> {
        let shape = x.shape();
        let (Pattern { offsets, columns, .. }, values) = parts(x)?;
        Self::try_new(shape, offsets, columns, values).map_err(|(.., cause)| cause.to_string().into())
    }
}

impl<T: Float> FromDml<T> for CsMat<T> {
    fn from_dml(x: CowMatrix<T>) -> Result<Self> {
        let shape = x.shape();
        let (Pattern { offsets, columns, .. }, values) = parts(x)?;
        Ok(Self::new(shape, offsets, columns.into_iter().map(|col| col as usize).collect(), values))
    }
}

fn parts<T: Float>(x: CowMatrix<T>) -> Result<(Pattern, Vec<T>)> {
    let (pattern, values) = match x.into_matrix()?.into_storage()? {
        Storage::Dense(x) => Csr::from_dense(&x)?.into_parts(),
        Storage::Sparse(x) => x.into_parts(),
    };
    Ok((std::sync::Arc::unwrap_or_clone(pattern), values.into_vec()))
}
