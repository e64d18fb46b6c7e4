//! Matrices between ranks: gathers and totals.

use std::ops::Range;

use fusedml_kernel::distribute::Layout;
use fusedml_kernel::{BinaryOp, Fold};

use super::{Cluster, Split, joined, own_rows};
use crate::builtins::{build, index, ranks, reshape};
use crate::fused::Operand;
use crate::matrix::{Buffer, Pattern, memory};
use crate::{Context, Csr, Dense, Error, Matrix, Result, Storage, Value, ops};

/// A total is sent whole to every rank if all the copies together have no more cells than this.
const SMALL_CELLS: usize = 1 << 16;
/// A matrix up to this size is gathered when one cell is read, as a loop is likely to read more.
const READ_WHOLE_CELLS: usize = 1 << 22;

/// The matrix with all its cells on every rank.
pub fn whole(cx: &Context, x: Matrix) -> Result<Matrix> {
    let Some(split) = x.split() else { return Ok(x) };
    if let Some(whole) = split.whole.get() {
        return Ok(whole.clone());
    }
    let whole = join(cx, split, 0..split.shape.0, 0..split.shape.1)?;
    Ok(split.whole.get_or_init(|| whole).clone())
}

/// Keeps only this rank's rows of a large matrix.
pub fn keep_own(cx: &Context, x: Matrix) -> Result<Matrix> {
    let (layout, rows) = own_rows(x.shape());
    if layout == Layout::Whole || x.split().is_some() {
        return Ok(x);
    }
    Ok(Split::matrix(layout, x.shape(), index::block(cx, &x, rows, 0..x.cols())?))
}

/// The cells in these ranges. They stay split if the split extent is not cut.
pub fn block(cx: &Context, split: &Split, rows: Range<usize>, cols: Range<usize>) -> Result<Matrix> {
    let (Split { layout, part, .. }, shape) = (split, (rows.len(), cols.len()));
    match (layout, split.whole.get()) {
        (_, Some(whole)) => index::block(cx, whole, rows, cols),
        _ if layout.extent(shape) < layout.extent(split.shape) => join(cx, split, rows, cols),
        (Layout::Cols, _) => Ok(Split::matrix(*layout, shape, index::block(cx, part, rows, 0..part.cols())?)),
        _ => Ok(Split::matrix(*layout, shape, index::block(cx, part, 0..part.rows(), cols)?)),
    }
}

/// The operand of `matrix()`: whole, or else in its new shape already, where no cell has to change ranks.
pub fn reshape(cx: &Context, data: Value, (rows, cols): (usize, usize), by_row: bool) -> Result<Value> {
    let Value::Matrix(x) = &data else { return Ok(data) };
    let Some(split) = x.split() else { return Ok(data) };
    let (team, (old_rows, old_cols)) = (joined().team, split.shape);
    let ends_alike =
        |rank| team.share(rank, rows).end.checked_mul(cols) == Some(team.share(rank, old_rows).end * old_cols);
    if !(by_row && split.layout == Layout::Rows && team.can_split(rows) && (0..team.ranks).all(ends_alike)) {
        return ranks::gather(cx, data);
    }
    let part = split.part.clone();
    drop(data);
    Ok(Split::matrix(Layout::Rows, (rows, cols), reshape::reshape(cx, part, team.own(rows).len(), cols)?).into())
}

#[cold]
pub fn cell(x: &Matrix, row: usize, col: usize) -> Result<f64> {
    match x.split().filter(|_| x.rows() * x.cols() > READ_WHOLE_CELLS) {
        Some(split) => Ok(block(Context::shared(), split, row..row + 1, col..col + 1)?.get(0, 0)),
        None => Ok(whole(Context::shared(), x.clone())?.get(row, col)),
    }
}

fn join(cx: &Context, split: &Split, rows: Range<usize>, cols: Range<usize>) -> Result<Matrix> {
    let (cluster, shape) = (joined(), (rows.len(), cols.len()));
    let own = cluster.team.own(split.layout.extent(split.shape));
    let within = |range: Range<usize>| {
        range.start.clamp(own.start, own.end) - own.start..range.end.clamp(own.start, own.end) - own.start
    };
    let cut = |rows: Range<usize>, cols: Range<usize>| match rows.is_empty() || cols.is_empty() {
        true => Ok(Dense::from_vec(rows.len(), cols.len(), Vec::new()).into()),
        false => index::block(cx, &split.part, rows, cols),
    };
    let join = || match split.layout {
        Layout::Cols => ops::transpose(cx, &cluster.stack(cx, &ops::transpose(cx, &cut(rows, within(cols))?)?)?),
        _ => cluster.stack(cx, &cut(within(rows), cols)?),
    };
    join().map_err(|error| {
        let ((rows, cols), cause) = (shape, error.message());
        Error::new(format!("this needs a {rows} x {cols} matrix whole on every rank, and it does not fit: {cause}"))
    })
}

impl Cluster {
    /// Every rank's rows, one under another.
    fn stack(&self, cx: &Context, own: &Matrix) -> Result<Matrix> {
        let parts = self.each([own.rows(), own.is_sparse().into()]);
        let lens: Vec<_> = parts.iter().map(|part| part[0]).collect();
        let (rows, cols) = (lens.iter().sum::<usize>(), own.cols());
        if parts.iter().all(|part| part[1] == 0) {
            memory::check(rows * cols, size_of::<f64>())?;
            let mut all = Dense::for_overwrite(rows, cols)?;
            self.gather(build::stored(own), all.values_mut(), &Vec::from_iter(lens.iter().map(|len| len * cols)))?;
            return Ok(all.into());
        }
        let own = match own.storage() {
            Storage::Dense(x) => &Csr::from_dense(x)?,
            Storage::Sparse(x) => x,
        };
        build::check_sparse(rows, cols)?;
        let mut offsets = vec![0; rows + 1];
        let row_lens: Vec<_> = own.pattern().offsets.windows(2).map(|pair| pair[1] - pair[0]).collect();
        self.gather(&row_lens, &mut offsets[1..], &lens)?;
        let stored: Vec<usize> =
            build::split(&mut offsets[1..], lens.into_iter()).map(|part| part.iter().sum()).collect();
        (0..rows).for_each(|row| offsets[row + 1] += offsets[row]);
        memory::check(offsets[rows], size_of::<f64>() + size_of::<u32>())?;
        let (mut columns, mut values) = (vec![0; offsets[rows]], Buffer::for_overwrite(offsets[rows])?);
        self.gather(&own.pattern().columns, &mut columns, &stored)?;
        self.gather(own.values(), &mut values, &stored)?;
        Matrix::from(Csr::new(Pattern { cols, offsets, columns }, values)).compact(cx)
    }

    /// Replaces each partial result by its total. All the small ones share one exchange.
    pub(super) fn total(&self, cx: &Context, partials: &mut [(Fold, Matrix)]) -> Result<()> {
        let (ranks, mut own, mut small) = (self.team.ranks, Vec::new(), Vec::new());
        for (fold, x) in partials {
            if x.rows() * x.cols() <= SMALL_CELLS / ranks {
                own.extend_from_slice(&x.cells()?);
                small.push((*fold, x));
            } else if self.each([x.is_sparse().into()]).contains(&[1]) {
                *x = self.sparse_total(cx, *fold, x)?;
            } else {
                self.dense_total(*fold, build::make_dense(x)?.values_mut())?;
            }
        }
        let (mut all, mut start) = (vec![0.0; own.len() * ranks], 0);
        self.gather(&own, &mut all, &vec![own.len(); ranks])?;
        for (fold, x) in small {
            let cells = start..start + x.rows() * x.cols();
            start = cells.end;
            let total = combine(fold, all.chunks(own.len().max(1)).map(|part| &part[cells.clone()]));
            *x = Dense::from_vec(x.rows(), x.cols(), total).into();
        }
        Ok(())
    }

    /// Each rank combines one share of the cells, so it sends less than twice the matrix however many ranks there are.
    fn dense_total(&self, fold: Fold, cells: &mut [f64]) -> Result<()> {
        let lens = self.team.shares(cells.len());
        let own = lens[self.team.rank];
        let mut parts = Buffer::for_overwrite(own * lens.len())?;
        self.scatter(cells, &mut parts, &lens)?;
        self.gather(&combine(fold, parts.chunks(own.max(1))), cells, &lens)
    }

    fn sparse_total(&self, cx: &Context, fold: Fold, x: &Matrix) -> Result<Matrix> {
        let op = BinaryOp::from(fold);
        let all = self.stack(cx, x)?;
        let part = |rank: usize| index::block(cx, &all, rank * x.rows()..(rank + 1) * x.rows(), 0..x.cols());
        (1..self.team.ranks)
            .try_fold(part(0)?, |total, rank| ops::binary(cx, op, Operand::Owned(total), Operand::Owned(part(rank)?)))
    }
}

fn combine<'a>(fold: Fold, mut parts: impl Iterator<Item = &'a [f64]>) -> Vec<f64> {
    let mut total = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        match fold {
            Fold::Sum => build::add_to(&mut total, part),
            _ => total.iter_mut().zip(part).for_each(|(total, &x)| *total = fold.apply(*total, x)),
        }
    }
    total
}
