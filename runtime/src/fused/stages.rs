//! What each stage but a loop does to the current tile.

use fusedml_kernel::Fold;
use fusedml_kernel::bind::{Domain, Kind, Op, Sequence, Stage, TileId};
use fusedml_kernel::simd::Ahead;
use fusedml_kernel::tile::SparseRows;

use super::absent::{self, Poison};
use super::dense;
use super::feeder::Feeder;
use super::leaf::Leaf;
use super::right::Right;
use crate::Element;
use crate::matrix::CsrView;

/// Up to this width, a dense copy of a sparse row stays in the cache, and finding cells in it beats a merge.
const SCATTERED_COLUMNS: usize = 1 << 17;

impl<T: Element> Feeder<'_, T> {
    pub fn product(&mut self, stage: &Stage, right: &Right<T>, ahead: Ahead) {
        let (from, to) = (stage.inputs[0], stage.outputs[0]);
        let (a, out, cols) = (self.read(from), self.write(to), self.width(to));
        let (b, special) = match right {
            Right::Sparse(b) => return self.product_with_sparse(from, to, *b),
            Right::Panels(b) => return b.multiply(out, self.matrix(from), ahead),
            Right::Dense { cells, special } => (&**cells, special),
        };
        match (self.pattern(from), self.pattern(to)) {
            (_, Some(pattern)) => (self.run.sample_product)(out, pattern, a, b),
            (Some(pattern), None) => {
                if cols == 1 {
                    (self.run.dot_stored)(out, pattern, a, b, &mut self.spare);
                } else {
                    (self.run.sparse_product)(out, pattern, a, b);
                }
                special.iter().for_each(|special| absent::spoil_product(out, pattern, b, special));
            }
            (None, None) => dense::product(out, a, b, [self.rows.len(), self.width(from), cols], ahead),
        }
    }

    /// `b` is finite, so zeros on the left can be skipped.
    fn product_with_sparse(&mut self, from: TileId, to: TileId, b: CsrView<T>) {
        let (a, out, skip_zeros) = (self.read(from), self.write(to), self.sweep.cx.settings.skip_zeros);
        let (stored, mask) = (self.pattern(from), self.pattern(to));
        let add_row = |sums: &mut [T], row: usize| {
            let mut add = |k: usize, factor: T| absent::add_scaled(sums, factor, b.row(k), skip_zeros);
            match stored {
                Some(x) => x.stored(row).for_each(|at| add(x.columns[at] as usize, a[at])),
                None => a[row * b.rows()..][..b.rows()]
                    .iter()
                    .enumerate()
                    .filter(|(_, x)| **x != T::ZERO)
                    .for_each(|(k, &x)| add(k, x)),
            }
        };
        let Some(mask) = mask else {
            out.fill(T::ZERO);
            return out.chunks_mut(b.cols).enumerate().for_each(|(row, out)| add_row(out, row));
        };
        // Sums outside the mask are never read, so they need no clearing.
        self.spare.resize(b.cols.max(self.spare.len()), T::ZERO);
        let sums = &mut self.spare[..b.cols];
        for row in (0..mask.rows()).filter(|&row| !mask.stored(row).is_empty()) {
            mask.stored(row).for_each(|at| sums[mask.columns[at] as usize] = T::ZERO);
            add_row(sums, row);
            mask.stored(row).for_each(|at| out[at] = sums[mask.columns[at] as usize]);
        }
    }

    pub fn cross(&mut self, stage: &Stage, symmetric: bool, ahead: Ahead) {
        let (first, second, rows, run) = (stage.inputs[0], stage.inputs[1], self.rows.len(), self.run);
        let (a, b, pattern) = (self.read(first), self.read(second), self.pattern(first));
        let (sizes @ [.., cols], skip_zeros) =
            ([self.width(first), rows, self.width(second)], self.sweep.cx.settings.skip_zeros);
        let total = self.total(stage.totals[0].0);
        if let Some(pattern) = pattern {
            (run.sparse_cross)(&mut total.cells, pattern, a, b);
            if !skip_zeros && !(run.range)(b).is_finite() {
                total.poison.get_or_insert_with(|| Poison::new(total.cells.len(), cols).into()).add(pattern, b);
            }
        } else {
            dense::cross(&mut total.cells, a, b, sizes, symmetric, ahead);
        }
        total.count_rows(rows);
    }

    pub fn fold_columns(&mut self, stage: &Stage, fold: Fold, ahead: Ahead) {
        let (x, pattern, rows) = (self.read(stage.inputs[0]), self.pattern(stage.inputs[0]), self.rows.len());
        let factors = stage.inputs.get(1).map(|&tile| self.read(tile));
        let total = self.total(stage.totals[0].0);
        let totals = &mut *total.cells;
        match pattern.map(|pattern| pattern.columns.iter().map(|&col| col as usize).zip(x)) {
            Some(cells) if fold == Fold::Sum => cells.for_each(|(col, &x)| totals[col] += x),
            Some(cells) => cells.for_each(|(col, &x)| totals[col] = fold.apply(totals[col], x)),
            None => dense::fold_columns(fold, totals, x, factors, ahead),
        }
        total.count_rows(rows);
    }

    pub fn fold_rows(&mut self, stage: &Stage, fold: Fold, ahead: Ahead) {
        let (x, out) = (self.read(stage.inputs[0]), self.write(stage.outputs[0]));
        let Domain::Stored(driver) = self.sweep.staged.program.tiles[stage.inputs[0]].domain else {
            return dense::fold_rows(fold, out, x, stage.inputs.get(1).map(|&tile| self.read(tile)), ahead);
        };
        let (pattern, cols) = (self.sweep.drivers[driver].rows(self.rows.clone()), self.sweep.drivers[driver].cols());
        (self.run.fold_stored)(fold, out, pattern.offsets, x);
        if fold != Fold::Sum && !stage.skips_absent {
            let with_zeros = out.iter_mut().enumerate().filter(|&(row, _)| pattern.stored(row).len() < cols);
            with_zeros.for_each(|(_, out)| *out = fold.apply(*out, T::ZERO));
        }
    }

    pub fn move_cells(&mut self, stage: &Stage) {
        let (sweep, to) = (self.sweep, stage.outputs[0]);
        let (out, cols, rows) = (self.write(to), self.width(to), self.rows.clone());
        let input = |index: usize| self.read(stage.inputs[index]);
        match (stage.kind, self.pattern(to)) {
            _ if out.is_empty() => {}
            (Kind::Load(leaf), _) if let Leaf::Dense(x) = sweep.leaves[leaf] => (self.run.copy)(out, x.row_range(rows)),
            (Kind::Lookup(leaf), Some(pattern))
                if let Leaf::Sparse(x @ CsrView { cols: ..=SCATTERED_COLUMNS, .. }) = sweep.leaves[leaf] =>
            {
                self.blank_row.resize(x.cols.max(self.blank_row.len()), T::ZERO);
                let blank = &mut self.blank_row[..];
                for (row, (columns, values)) in rows.map(|row| x.row(row)).enumerate() {
                    columns.iter().zip(values).for_each(|(&col, &x)| blank[col as usize] = x);
                    pattern.stored(row).for_each(|at| out[at] = blank[pattern.columns[at] as usize]);
                    columns.iter().for_each(|&col| blank[col as usize] = T::ZERO);
                }
            }
            (Kind::Lookup(leaf), Some(pattern)) => {
                let leaf = sweep.leaves[leaf];
                look_up(out, pattern, if leaf.shape().0 == 1 { leaf } else { leaf.rows(rows) });
            }
            (Kind::Gather, Some(pattern)) => look_up(out, pattern, Leaf::Dense(self.matrix(stage.inputs[0]))),
            (Kind::Spread, Some(pattern)) => {
                input(0).iter().enumerate().for_each(|(row, &x)| out[pattern.stored(row)].fill(x))
            }
            (Kind::Spread, None) => (self.run.spread)(out, input(0)),
            (Kind::Scatter, _) if let Some(x) = self.pattern(stage.inputs[0]) => {
                out.fill(T::ZERO);
                for (row, out) in out.chunks_mut(cols).enumerate() {
                    x.stored(row).for_each(|at| out[x.columns[at] as usize] = input(0)[at]);
                }
            }
            (Kind::Columns(first), _) => {
                let start = sweep.leaves[first].first() as usize - 1;
                (self.run.copy)(out, self.matrix(stage.inputs[0]).col_range(start..start + cols));
            }
            (Kind::Cbind, _) => {
                let mut rest = out;
                for &part in &stage.inputs {
                    (self.run.place)(rest, cols, self.matrix(part));
                    rest = &mut rest[self.width(part)..];
                }
            }
            (Kind::Rbind(parts), _) => {
                let mut top = 0;
                for part in parts.into_iter().flatten().map(|leaf| sweep.leaves[leaf]) {
                    let (from, to) = (rows.start.max(top), rows.end.min(top + part.shape().0));
                    if from < to {
                        let out = &mut out[(from - rows.start) * cols..(to - rows.start) * cols];
                        part.rows(from - top..to - top).copy_to(out);
                    }
                    top += part.shape().0;
                }
            }
            (Kind::Seq(id), _) if let Op::Seq(from, to, step, _) = sweep.graph[id].op => {
                let number = |id| sweep.leaves[sweep.pass.leaves.partition_point(|&leaf| leaf < id)].first();
                let sequence = Sequence::new(number(from), number(to), step.map(number)).expect("it has been measured");
                let first = sequence.from + rows.start as f64 * sequence.step;
                out.iter_mut()
                    .zip(0..)
                    .for_each(|(out, row): (_, i32)| *out = T::from_f64(first + f64::from(row) * sequence.step));
            }
            _ => unreachable!("the stage does not fit its operands"),
        }
    }
}

/// The cells of `x` at the pattern. One row of `x` stands for all.
fn look_up<T: Element>(out: &mut [T], pattern: SparseRows, x: Leaf<T>) {
    for row in 0..pattern.rows() {
        let (wanted, from) = (&pattern.columns[pattern.stored(row)], row.min(x.shape().0 - 1));
        let out = &mut out[pattern.stored(row)];
        match x {
            Leaf::Scalar(x) => out.fill(T::from_f64(x)),
            Leaf::Dense(x) => out.iter_mut().zip(wanted).for_each(|(out, &col)| *out = x.get(from, col as usize)),
            Leaf::Sparse(x) => {
                let ((columns, values), mut i, mut j) = (x.row(from), 0, 0);
                // A merge with no branch on the data, which would be mispredicted half the time.
                while let (Some(&a), Some(&b)) = (wanted.get(i), columns.get(j)) {
                    out[i] = if a == b { values[j] } else { T::ZERO };
                    (i, j) = (i + usize::from(a <= b), j + usize::from(b <= a));
                }
                out[i..].fill(T::ZERO);
            }
        }
    }
}
