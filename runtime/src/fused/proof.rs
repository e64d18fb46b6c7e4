//! Decides which nodes of a pass need computing only at the non-zeros of a sparse operand.
//!
//! A node follows a *driver*, a pattern, if interval arithmetic shows that it is zero everywhere else. Where that
//! fails in a few rows, the driver is widened to hold those rows whole.

use std::sync::Arc;

use fusedml_kernel::Range;
use fusedml_kernel::bind::{Form, Graph, NodeId, Op, Pass, Sparsity};
use fusedml_kernel::tile::SparseRows;

use super::leaf::Leaf;
use super::sparse;
use crate::matrix::{CsrView, Pattern, memory};
use crate::{Context, Element, Matrix, Result, Storage, parallel};

/// Rows that are tried together before they are tried one by one.
const BAND: usize = 64;
/// The most cells that widening may add beyond the driver's own number.
const WIDENING: usize = 1 << 26;

pub enum Driver<'a, T> {
    Borrowed(CsrView<'a, T>),
    Shared(Arc<Pattern>),
}

impl<T: Element> Driver<'_, T> {
    /// Offsets index the columns directly, and may start above zero.
    #[inline]
    fn parts(&self) -> (&[usize], &[u32], usize) {
        match self {
            Self::Borrowed(x) => (x.offsets, x.columns, x.cols),
            Self::Shared(x) => (&x.offsets, &x.columns, x.cols),
        }
    }

    pub fn cols(&self) -> usize {
        self.parts().2
    }

    /// How many cells are stored above this row.
    #[inline]
    pub fn before(&self, row: usize) -> usize {
        let offsets = self.parts().0;
        offsets[row] - offsets[0]
    }

    pub fn nonzeros(&self) -> usize {
        self.before(self.parts().0.len() - 1)
    }

    #[inline]
    pub fn rows(&self, rows: std::ops::Range<usize>) -> SparseRows<'_> {
        let (offsets, columns, _) = self.parts();
        SparseRows { offsets: &offsets[rows.start..=rows.end], columns: &columns[offsets[rows.start]..] }
    }

    fn row(&self, row: usize) -> &[u32] {
        let (offsets, columns, _) = self.parts();
        &columns[offsets[row]..offsets[row + 1]]
    }

    pub fn to_pattern(&self) -> Arc<Pattern> {
        match self {
            Self::Shared(pattern) => pattern.clone(),
            Self::Borrowed(x) => Arc::new(Pattern {
                cols: x.cols,
                offsets: x.offsets.iter().map(|offset| offset - x.offsets[0]).collect(),
                columns: x.columns[x.offsets[0]..][..x.nonzeros()].to_vec(),
            }),
        }
    }
}

pub struct Proof<'a, T> {
    pub drivers: Vec<Driver<'a, T>>,
    pub sparsity: Sparsity,
    /// The cells of the largest node that would have followed a driver, had it been proven.
    pub unproven_cells: usize,
}

pub struct Prover<'a, 'p, T: Element> {
    pub cx: &'p Context,
    pub graph: &'p Graph,
    pub pass: &'p Pass,
    pub leaves: &'p [Leaf<'a, T>],
    /// For each leaf, the matrix with the same cells, which remembers their range.
    pub sources: &'p [Option<&'a Matrix<T>>],
}

impl<'a, T: Element> Prover<'a, '_, T> {
    /// Also gives each sparse leaf that is read by rows its own driver, in `forms`.
    pub fn prove(&self, forms: &mut [Form]) -> Result<Proof<'a, T>> {
        let mut proof = Proof { drivers: self.own_drivers(forms), sparsity: Sparsity::default(), unproven_cells: 0 };
        let mut own: Vec<_> = (0..proof.drivers.len()).collect();
        own.sort_by_key(|&driver| (proof.drivers[driver].cols(), proof.drivers[driver].nonzeros()));
        let alike: Vec<_> = own.chunk_by(|&a, &b| proof.drivers[a].cols() == proof.drivers[b].cols()).collect();
        for members in own.chunks(1).chain(alike.into_iter().filter(|members| members.len() > 1)) {
            self.try_driver(&mut proof, members, forms)?;
        }
        proof.sparsity.drivers = proof.drivers.iter().map(Driver::cols).collect();
        Ok(proof)
    }

    fn is_read(&self, leaf: usize, by_rows: bool) -> bool {
        self.pass.nodes.iter().any(|&id| self.graph.edges(id).any(|edge| edge == (self.pass.leaves[leaf], by_rows)))
    }

    fn own_drivers(&self, forms: &mut [Form]) -> Vec<Driver<'a, T>> {
        let mut drivers: Vec<Driver<T>> = Vec::new();
        for (leaf, form) in forms.iter_mut().enumerate().filter(|&(leaf, _)| self.is_read(leaf, true)) {
            let Leaf::Sparse(x) = self.leaves[leaf] else { continue };
            let is_same = |known: &Driver<T>| {
                let (offsets, columns, cols) = known.parts();
                std::ptr::eq(offsets, x.offsets) && std::ptr::eq(columns, x.columns) && cols == x.cols
            };
            *form = Form::Sparse(Some(drivers.iter().position(is_same).unwrap_or_else(|| {
                drivers.push(match self.sources[leaf].map(Matrix::storage) {
                    Some(Storage::Sparse(whole)) => Driver::Shared(whole.pattern().clone()),
                    _ => Driver::Borrowed(x),
                });
                drivers.len() - 1
            })));
        }
        drivers
    }

    /// Tries the union of the members' patterns on the nodes that follow no driver yet.
    fn try_driver(&self, proof: &mut Proof<'a, T>, members: &[usize], forms: &[Form]) -> Result<()> {
        let (graph, rows, cols) = (self.graph, self.pass.rows, proof.drivers[members[0]].cols());
        let is_member = |leaf: usize| matches!(forms[leaf], Form::Sparse(Some(driver)) if members.contains(&driver));
        let outside = |wanted: &[NodeId], absorbing, range: &dyn Fn(usize) -> Range| {
            let ranges = self.outside(wanted, cols, absorbing, &is_member, range);
            wanted.iter().copied().filter(|&id| ranges[id as usize].is_zero()).collect::<Vec<_>>()
        };
        let is_open = |id: &NodeId| {
            matches!(graph[*id].op, Op::Cell(_)) && graph[*id].cols == cols && !proof.sparsity.support.contains_key(id)
        };
        let open: Vec<_> = self.pass.nodes.iter().copied().filter(is_open).collect();
        // Scanning operands for their ranges is worth it only where ordinary values would give a zero.
        let assumed = |other| move |leaf: usize| if forms[leaf] == Form::Scalar { self.range(leaf) } else { other };
        let hopeful = outside(&open, true, &assumed(Range::between(1.0, 2.0)));
        let mut proven =
            if self.cx.settings.skip_zeros { outside(&hopeful, true, &assumed(Range::ANY)) } else { Vec::new() };
        let doubtful: Vec<_> = hopeful.iter().copied().filter(|id| !proven.contains(id)).collect();
        let ranges: Vec<_> = self.leaves.iter().map(|_| std::cell::OnceCell::new()).collect();
        let whole_range = |leaf: usize| *ranges[leaf].get_or_init(|| self.range(leaf));
        proven.extend(outside(&doubtful, self.cx.settings.skip_zeros, &whole_range));

        let mut whole_rows = Vec::new();
        // A node that only other followers use is computed at their cells, whatever it is elsewhere.
        let is_follower = |id: &NodeId| hopeful.contains(id) || proof.sparsity.support.contains_key(id);
        let others = self.pass.nodes.iter().filter(|id| !is_follower(id));
        let exposed: Vec<_> =
            others.flat_map(|&id| graph[id].op.operands()).chain(self.pass.results.iter().copied()).collect();
        let doubtful: Vec<_> = doubtful.into_iter().filter(|id| exposed.contains(id) && !proven.contains(id)).collect();
        if !doubtful.is_empty() {
            let by_rows: Vec<_> =
                (0..self.leaves.len()).map(|leaf| self.is_read(leaf, true) && !self.is_read(leaf, false)).collect();
            let holds = |rows: std::ops::Range<usize>| {
                let range = |leaf: usize| {
                    if by_rows[leaf] { self.leaves[leaf].rows(rows.clone()).range(self.cx) } else { whole_range(leaf) }
                };
                outside(&doubtful, self.cx.settings.skip_zeros, &range).len() == doubtful.len()
            };
            let bands = (0..rows).step_by(BAND).map(|first| first..rows.min(first + BAND));
            let failing = bands.filter(|band| !holds(band.clone())).flatten().filter(|&row| !holds(row..row + 1));
            let most = (rows / 4).min(WIDENING.max(proof.drivers[members[0]].nonzeros()) / cols);
            whole_rows = failing.take(most + 1).collect();
            if whole_rows.len() <= most {
                proven.extend(doubtful);
            } else {
                whole_rows.clear();
                proof.unproven_cells = proof.unproven_cells.max(rows * cols);
            }
        }

        let mut driver = members[0];
        if !proven.is_empty() && (members.len() > 1 || !whole_rows.is_empty()) {
            let members: Vec<_> = members.iter().map(|&member| &proof.drivers[member]).collect();
            proof.drivers.push(Driver::Shared(union(self.cx, &members, rows, &whole_rows)?.into()));
            driver = proof.drivers.len() - 1;
        }
        proof.sparsity.support.extend(proven.into_iter().map(|id| (id, driver)));
        Ok(())
    }

    fn range(&self, leaf: usize) -> Range {
        let scan = || self.leaves[leaf].range(self.cx);
        self.sources[leaf].map_or_else(scan, |source| source.range(scan))
    }

    /// The ranges of the wanted nodes outside the pattern that the member leaves share.
    fn outside(
        &self,
        wanted: &[NodeId],
        cols: usize,
        absorbing: bool,
        is_member: &dyn Fn(usize) -> bool,
        range: &dyn Fn(usize) -> Range,
    ) -> Vec<Range> {
        const ANYWHERE: usize = 0;
        const OUTSIDE: usize = 1;
        let (graph, count) = (self.graph, self.graph.nodes.len());
        // Only cell-wise work at the driver's width sees the pattern's cells apart from the others.
        let where_read = |id: NodeId, place| {
            if matches!(graph[id].op, Op::Cell(_)) && graph[id].cols == cols { place } else { ANYWHERE }
        };
        let mut needed = [vec![false; count], vec![false; count]];
        let mut ranges = [vec![Range::ANY; count], vec![Range::ANY; count]];
        wanted.iter().for_each(|&id| needed[OUTSIDE][id as usize] = true);
        for place in [OUTSIDE, ANYWHERE] {
            for &id in self.pass.nodes.iter().rev() {
                if needed[place][id as usize] {
                    graph[id].op.operands().for_each(|operand| needed[where_read(id, place)][operand as usize] = true);
                }
            }
        }
        for place in [ANYWHERE, OUTSIDE] {
            for (leaf, &id) in self.pass.leaves.iter().enumerate().filter(|&(_, &id)| needed[place][id as usize]) {
                ranges[place][id as usize] =
                    if place == OUTSIDE && is_member(leaf) { Range::ZERO } else { range(leaf) };
            }
            for &id in self.pass.nodes.iter().filter(|&&id| needed[place][id as usize]) {
                let operands = &ranges[where_read(id, place)];
                ranges[place][id as usize] =
                    graph.range::<T>(graph[id].op, absorbing, |operand| operands[operand as usize]);
            }
        }
        std::mem::take(&mut ranges[OUTSIDE])
    }
}

/// The cells of any member, and all those of the listed rows.
fn union<T: Element>(cx: &Context, members: &[&Driver<T>], rows: usize, whole_rows: &[usize]) -> Result<Pattern> {
    let cols = members[0].cols();
    let most = members.iter().map(|member| member.nonzeros()).sum::<usize>() + whole_rows.len() * cols;
    memory::check(most, 2 * size_of::<u32>())?;
    let band = rows.div_ceil(16).max(1);
    let bands = parallel::map(cx, 4 * most, (0..rows).step_by(band), |first| {
        let end = rows.min(first + band);
        let room = members.iter().map(|member| member.before(end) - member.before(first)).sum();
        let (mut pattern, mut so_far) =
            (Pattern { cols, offsets: vec![0], columns: Vec::with_capacity(room) }, Vec::new());
        for row in first..end {
            let start = pattern.columns.len();
            if whole_rows.binary_search(&row).is_ok() {
                pattern.columns.extend(0..cols as u32);
            } else {
                merge(members[0].row(row), members.get(1).map_or(&[], |second| second.row(row)), &mut pattern.columns);
                for member in members.iter().skip(2) {
                    so_far.clear();
                    so_far.extend(pattern.columns.drain(start..));
                    merge(&so_far, member.row(row), &mut pattern.columns);
                }
            }
            pattern.offsets.push(pattern.columns.len());
        }
        pattern
    });
    Ok(sparse::stacked(cols, bands.iter()))
}

fn merge(a: &[u32], b: &[u32], out: &mut Vec<u32>) {
    let (mut i, mut j) = (0, 0);
    while let (Some(&x), Some(&y)) = (a.get(i), b.get(j)) {
        out.push(x.min(y));
        (i, j) = (i + usize::from(x <= y), j + usize::from(y <= x));
    }
    out.extend(a[i..].iter().chain(&b[j..]));
}
