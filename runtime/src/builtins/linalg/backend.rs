//! Every use of faer. It runs on one thread; blocks of columns go to others through [`parallel`].

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::evd::{ComputeEigenvectors, evd_real, evd_scratch};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::{Accum, ColMut, MatMut, MatRef, Par, Side};

use super::Columns;
use crate::matrix::memory;
use crate::{Context, Error, Result, parallel};

/// The columns that LU eliminates at once, and that one task updates.
const PANEL: usize = 128;
const TASK_COLUMNS: usize = 128;

fn view(height: usize, cells: &[f64]) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(cells, height, cells.len() / height.max(1))
}

fn view_mut(height: usize, cells: &mut [f64]) -> MatMut<'_, f64> {
    MatMut::from_column_major_slice_mut(cells, height, cells.len() / height.max(1))
}

fn owned(x: MatRef<f64>) -> Result<Columns> {
    let mut out = Columns::zeros(x.nrows(), x.ncols())?;
    view_mut(x.nrows(), &mut out.cells).copy_from(x);
    Ok(out)
}

/// Calls `update` on blocks of whole columns. Each cell takes about `depth` multiplications.
fn update_columns(cx: &Context, height: usize, cells: &mut [f64], depth: usize, update: &(dyn Fn(&mut [f64]) + Sync)) {
    let work = cells.len().saturating_mul(depth) / 8;
    parallel::for_each(cx, work, cells.chunks_mut(TASK_COLUMNS * height.max(1)), update);
}

/// Moves the cell at `order[i]` to `i`, in the part of every column that starts at `first`.
fn permute(height: usize, cells: &mut [f64], first: usize, order: &[usize]) {
    if cells.is_empty() {
        return;
    }
    let moved: Vec<(usize, usize)> = order.iter().copied().enumerate().filter(|(to, from)| to != from).collect();
    let mut held = vec![0.0; moved.len()];
    for column in cells.chunks_mut(height) {
        held.iter_mut().zip(&moved).for_each(|(held, &(_, from))| *held = column[first + from]);
        held.iter().zip(&moved).for_each(|(&held, &(to, _))| column[first + to] = held);
    }
}

/// `P A = L U` with partial pivoting.
pub struct Lu {
    /// `L` below the diagonal, and `U`. Past a zero pivot they mean nothing.
    pub factors: Columns,
    /// Row `i` of `P A` is row `rows[i]` of `A`.
    pub rows: Vec<usize>,
    pub swaps: usize,
}

impl Lu {
    pub fn new(cx: &Context, mut factors: Columns) -> Self {
        let n = factors.height;
        let (mut rows, mut swaps): (Vec<usize>, _) = ((0..n).collect(), 0);
        for first in (0..n).step_by(PANEL) {
            let (width, height) = (PANEL.min(n - first), n - first);
            let (done, rest) = factors.cells.split_at_mut(first * n);
            let (panel, rest) = rest.split_at_mut(width * n);
            let (mut order, mut inverse) = (vec![0usize; height], vec![0; height]);
            let mut scratch =
                MemBuffer::new(lu_in_place_scratch::<usize, f64>(height, width, Par::Seq, Default::default()));
            let below = view_mut(n, panel).subrows_mut(first, height);
            let stack = MemStack::new(&mut scratch);
            swaps +=
                lu_in_place(below, &mut order, &mut inverse, Par::Seq, stack, Default::default()).0.transposition_count;

            let reordered: Vec<usize> = order.iter().map(|&from| rows[first + from]).collect();
            rows[first..].copy_from_slice(&reordered);
            update_columns(cx, n, done, 1, &|cells| permute(n, cells, first, &order));
            let (pivots, multipliers) = view(n, panel).subrows(first, height).split_at_row(width);
            update_columns(cx, n, rest, width, &|cells| {
                permute(n, cells, first, &order);
                let (mut top, bottom) = view_mut(n, cells).subrows_mut(first, height).split_at_row_mut(width);
                pivots.solve_unit_lower_triangular_in_place(top.as_mut());
                matmul(bottom, Accum::Add, multipliers, top.as_ref(), -1.0, Par::Seq);
            });
        }
        Self { factors, rows, swaps }
    }

    /// Overwrites `b` with the solution of `A x = b`.
    pub fn solve(&self, cx: &Context, b: &mut Columns) {
        let n = self.factors.height;
        let factors = view(n, &self.factors.cells);
        update_columns(cx, n, &mut b.cells, n, &|cells| {
            permute(n, cells, 0, &self.rows);
            factors.solve_unit_lower_triangular_in_place(view_mut(n, cells));
            factors.solve_upper_triangular_in_place(view_mut(n, cells));
        });
    }
}

/// Overwrites the first rows of `b` with the solution of `R x = b`, for the upper triangle of `r`.
pub fn solve_upper(r: &Columns, b: &mut Columns) {
    let triangle = view(r.height, &r.cells).subrows(0, r.width);
    triangle.solve_upper_triangular_in_place(view_mut(b.height, &mut b.cells).subrows_mut(0, r.width));
}

/// Applies reflectors in order to the columns in `cells`, as one block (Puglisi 1992). The first starts at row `first`,
/// and each later one a row further down.
pub fn reflect_all(cx: &Context, height: usize, first: usize, reflectors: &[f64], cells: &mut [f64]) {
    let vectors = view(height, reflectors).subrows(first, height - first);
    let count = vectors.ncols();
    let mut gram = vec![0.0; count * count];
    matmul(view_mut(count, &mut gram), Accum::Replace, vectors.transpose(), vectors, 1.0, Par::Seq);
    // A leading cell is half its vector's squared length, or the vector is zero.
    (0..count).for_each(|at| gram[at * count + at] = vectors[(at, at)].max(1.0));
    update_columns(cx, height, cells, 2 * count, &|cells| {
        let target = view_mut(height, cells).subrows_mut(first, height - first);
        let mut shares = vec![0.0; count * target.ncols()];
        matmul(view_mut(count, &mut shares), Accum::Replace, vectors.transpose(), target.as_ref(), 1.0, Par::Seq);
        view(count, &gram).solve_lower_triangular_in_place(view_mut(count, &mut shares));
        matmul(target, Accum::Add, vectors, view(count, &shares), -1.0, Par::Seq);
    });
}

/// Overwrites the lower triangle with its Cholesky factor. False if the matrix is not positive definite.
pub fn cholesky(a: &mut Columns) -> bool {
    let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<f64>(a.height, Par::Seq, Default::default()));
    let (a, stack) = (view_mut(a.height, &mut a.cells), MemStack::new(&mut scratch));
    cholesky_in_place(a, Default::default(), Par::Seq, stack, Default::default()).is_ok()
}

/// faer takes its scratch space, several copies of the input, with no way to fail.
fn check_scratch(a: &Columns) -> Result<()> {
    memory::check(a.cells.len(), 8 * size_of::<f64>())
}

pub fn not_converged<E>(_: E) -> Error {
    Error::new("the decomposition did not converge")
}

/// Eigenvalues in rising order, and their vectors.
pub fn symmetric_eigen(a: &Columns) -> Result<(Vec<f64>, Columns)> {
    check_scratch(a)?;
    let eigen = view(a.height, &a.cells).self_adjoint_eigen(Side::Lower).map_err(not_converged)?;
    Ok((eigen.S().column_vector().iter().copied().collect(), owned(eigen.U())?))
}

/// The real and the imaginary parts of the eigenvalues, and the vectors. A complex pair has its vector's two parts.
pub fn general_eigen(a: &Columns) -> Result<(Vec<f64>, Vec<f64>, Columns)> {
    check_scratch(a)?;
    let n = a.height;
    let (mut real, mut imaginary, mut vectors) = (vec![0.0; n], vec![0.0; n], Columns::zeros(n, n)?);
    let needed = evd_scratch::<f64>(n, ComputeEigenvectors::No, ComputeEigenvectors::Yes, Par::Seq, Default::default());
    evd_real(
        view(n, &a.cells),
        ColMut::from_slice_mut(&mut real).as_diagonal_mut(),
        ColMut::from_slice_mut(&mut imaginary).as_diagonal_mut(),
        None,
        Some(view_mut(n, &mut vectors.cells)),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(needed)),
        Default::default(),
    )
    .map_err(not_converged)?;
    Ok((real, imaginary, vectors))
}

/// The thin decomposition, with falling singular values.
pub fn svd(a: &Columns) -> Result<(Columns, Vec<f64>, Columns)> {
    check_scratch(a)?;
    let svd = view(a.height, &a.cells).thin_svd().map_err(not_converged)?;
    Ok((owned(svd.U())?, svd.S().column_vector().iter().copied().collect(), owned(svd.V())?))
}
