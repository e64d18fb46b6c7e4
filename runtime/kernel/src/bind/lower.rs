//! Turns a pass into stages. Each node gets a definition in every domain where it could be wanted.

use super::grouping::Grouping;
use super::map::{self, Map};
use super::{Domain, Graph, Home, Kind, NodeId, Op, Pass, Program, TileId};
use crate::plan::{Literal, Term, TermId};
use crate::simd::MAX_WIDTH;
use crate::{Axis, BinaryOp, Fold};

/// The most inputs of one `Cbind` stage. A matrix that is joined to itself again and again has exponentially many.
const MOST_PARTS: usize = 32;
const CACHED_CELLS: usize = 1 << 17;
/// From this width a loop goes row by row, and so reads broadcast and sliced operands in place. Narrower rows would
/// waste too much of their last vector, so those operands are copied to the shape of the tile.
const WIDE: usize = 64;

/// How a leaf is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Scalar,
    /// Dense, in row-major order with no gaps.
    Packed,
    /// Dense, with no gaps inside a row.
    Rows,
    Strided,
    /// With the driver that is its pattern, if the pass goes over its rows.
    Sparse(Option<usize>),
}

/// The patterns that a pass can follow.
#[derive(Debug, Default)]
pub struct Sparsity {
    /// The columns of each driver.
    pub drivers: Vec<usize>,
    /// The computed nodes that are proven zero outside a driver.
    pub support: Map<NodeId, usize>,
}

/// `forms` has one entry for each leaf of the pass.
pub fn lower(graph: &Graph, pass: &Pass, forms: &[Form], sparsity: &Sparsity) -> Program {
    let count = pass.nodes.len() + pass.leaves.len();
    let mut lowering = Lowering {
        graph,
        pass,
        forms,
        sparsity,
        defs: Vec::with_capacity(count),
        interned: map::with_capacity(count),
        versions: map::with_capacity(pass.nodes.len()),
    };
    for &id in pass.nodes.iter().filter(|&&id| !graph[id].op.is_sink() && !matches!(graph[id].op, Op::Fill(_))) {
        let drivers = (0..sparsity.drivers.len()).filter(|&driver| sparsity.drivers[driver] == graph[id].cols);
        for domain in drivers.map(Domain::Stored).chain([Domain::Dense(graph[id].cols)]) {
            let tile = lowering.define(id, domain);
            lowering.versions.insert((id, domain), tile);
        }
    }
    let results: Vec<_> = pass.results.iter().map(|&id| lowering.result(id)).collect();
    let mut program = Grouping::new(graph, &lowering.defs, &results).into_program(pass.rows);
    program.assign_scratch();
    program.find_overwrites(|leaf| pass.disposable.contains(&pass.leaves[leaf]));
    program.flatten();
    program
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum What {
    Given(Given),
    /// A cell-wise term over tiles.
    Cell(Term),
    /// A reduction to a scalar, which a loop does.
    Total(Fold),
    Stage(Kind),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Given {
    At(Home),
    Literal(Literal),
}

pub(super) struct Def {
    pub what: What,
    pub operands: Vec<TileId>,
    pub domain: Domain,
    pub node: NodeId,
    /// As for a [`Stage`](super::Stage).
    pub skips_absent: bool,
}

struct Lowering<'a> {
    graph: &'a Graph,
    pass: &'a Pass,
    forms: &'a [Form],
    sparsity: &'a Sparsity,
    defs: Vec<Def>,
    interned: Map<(What, Vec<TileId>, Domain, NodeId), TileId>,
    versions: Map<(NodeId, Domain), TileId>,
}

impl Lowering<'_> {
    fn add(&mut self, what: What, operands: &[TileId], domain: Domain, node: NodeId) -> TileId {
        *self.interned.entry((what, operands.to_vec(), domain, node)).or_insert_with(|| {
            self.defs.push(Def { what, operands: operands.to_vec(), domain, node, skips_absent: false });
            self.defs.len() - 1
        })
    }

    fn stage(&mut self, kind: Kind, operands: &[TileId], domain: Domain, node: NodeId) -> TileId {
        self.add(What::Stage(kind), operands, domain, node)
    }

    fn leaf(&self, id: NodeId) -> Option<usize> {
        self.pass.leaves.binary_search(&id).ok()
    }

    fn whole(&self, id: NodeId) -> usize {
        self.leaf(id).expect("the schedule stores what is needed whole")
    }

    /// The node's own domain: its pattern if it has one.
    fn domain(&self, id: NodeId) -> Domain {
        let driver = match self.leaf(id).map(|leaf| self.forms[leaf]) {
            Some(Form::Sparse(driver)) => driver,
            _ => self.sparsity.support.get(&id).copied(),
        };
        driver.map_or(Domain::Dense(self.graph[id].cols), Domain::Stored)
    }

    fn native(&mut self, id: NodeId) -> TileId {
        self.tile(id, self.domain(id))
    }

    fn dense(&mut self, id: NodeId) -> TileId {
        self.tile(id, Domain::Dense(self.graph[id].cols))
    }

    /// The rows of a node that has as many as the pass.
    fn tile(&mut self, id: NodeId, domain: Domain) -> TileId {
        let Some(leaf) = self.leaf(id) else {
            return match self.graph[id].op {
                Op::Fill(value) => self.stage(Kind::Repeat(self.whole(value)), &[], domain, id),
                _ => self.versions[&(id, domain)],
            };
        };
        match (self.forms[leaf], domain) {
            (Form::Scalar, _) => self.stage(Kind::Repeat(leaf), &[], domain, id),
            (Form::Rows | Form::Strided, Domain::Dense(_)) => self.stage(Kind::Load(leaf), &[], domain, id),
            _ if domain == self.domain(id) => self.add(What::Given(Given::At(Home::Leaf(leaf))), &[], domain, id),
            (_, Domain::Stored(_)) => self.stage(Kind::Lookup(leaf), &[], domain, id),
            (_, Domain::Dense(_)) => self.scattered(id),
        }
    }

    fn scattered(&mut self, id: NodeId) -> TileId {
        let stored = self.native(id);
        self.stage(Kind::Scatter, &[stored], Domain::Dense(self.graph[id].cols), id)
    }

    /// An operand of the cell-wise node `user`, broadcast to its shape.
    fn broadcast(&mut self, id: NodeId, user: NodeId, domain: Domain) -> TileId {
        let (node, user) = (self.graph[id], self.graph[user]);
        let is_wide = matches!(domain, Domain::Dense(WIDE..));
        let has_rows = |leaf: usize| {
            self.forms[leaf] == Form::Rows || (self.forms[leaf] == Form::Packed && node.rows != user.rows)
        };
        match (node.op, self.leaf(id)) {
            (Op::Fill(value), None) => self.scalar(value),
            (_, Some(_)) if node.shape() == (1, 1) => self.scalar(id),
            (_, Some(leaf)) if is_wide && node.cols == user.cols && has_rows(leaf) => {
                self.add(What::Given(Given::At(Home::Rows(leaf))), &[], domain, id)
            }
            _ if node.shape() == user.shape() => self.tile(id, domain),
            (_, Some(leaf)) if node.rows != user.rows => {
                let kind = if matches!(domain, Domain::Dense(_)) { Kind::Repeat(leaf) } else { Kind::Lookup(leaf) };
                self.stage(kind, &[], domain, id)
            }
            _ => {
                let column = self.dense(id);
                self.stage(Kind::Spread, &[column], if is_wide { Domain::Dense(MAX_WIDTH) } else { domain }, id)
            }
        }
    }

    fn scalar(&mut self, id: NodeId) -> TileId {
        let given = match self.graph[id].op {
            Op::Literal(x) => Given::Literal(x),
            _ => Given::At(Home::Scalar(self.whole(id))),
        };
        self.add(What::Given(given), &[], Domain::Dense(1), id)
    }

    fn define(&mut self, id: NodeId, domain: Domain) -> TileId {
        let is_dense = matches!(domain, Domain::Dense(_));
        let (kind, operands) = match self.graph[id].op {
            Op::Cell(_) if is_dense && self.domain(id) != domain => return self.scattered(id),
            Op::Cell(term) => {
                let term = term.map(|operand| self.broadcast(operand, id, domain) as TermId);
                let operands: Vec<_> = term.operands().map(|tile| tile as TileId).collect();
                return self.add(What::Cell(term), &operands, domain, id);
            }
            Op::Product(a, b) => {
                let samples_dense = !is_dense && !matches!(self.forms[self.whole(b)], Form::Sparse(_));
                (Kind::Product(self.whole(b)), vec![if samples_dense { self.dense(a) } else { self.native(a) }])
            }
            _ if !is_dense => (Kind::Gather, vec![self.define(id, Domain::Dense(self.graph[id].cols))]),
            Op::Fold(fold, _, x) if let Some(mask) = self.mask(fold, x) => {
                return self.fold_within(mask, Kind::FoldRows(fold), x, domain, id);
            }
            Op::Fold(fold, _, x) => (Kind::FoldRows(fold), self.folded(fold, x)),
            Op::Index(fold, x) => (Kind::IndexRows(fold), vec![self.dense(x)]),
            Op::Columns(x, first) => (Kind::Columns(self.whole(first)), vec![self.dense(x)]),
            Op::Cbind(..) => {
                let is_whole = |part| self.leaf(part).is_some();
                let parts: Vec<_> = self.graph.parts(id, is_whole).take(MOST_PARTS + 1).collect();
                let parts = if parts.len() > MOST_PARTS { self.graph[id].op.operands().collect() } else { parts };
                (Kind::Cbind, parts.into_iter().map(|part| self.dense(part)).collect())
            }
            Op::Rbind(a, b, c) => (Kind::Rbind([Some(a), Some(b), c].map(|x| Some(self.whole(x?)))), Vec::new()),
            _ => (Kind::Seq(id), Vec::new()),
        };
        self.stage(kind, &operands, domain, id)
    }

    /// The pattern outside which `x` is the fold's identity, as for the maximum of `ifelse(S, X, -Inf)`.
    fn mask(&self, fold: Fold, x: NodeId) -> Option<Domain> {
        let Op::Cell(Term::Select(test, _, otherwise)) = self.graph[x].op else { return None };
        let is_masked = self.graph[otherwise].op == Op::Literal(Literal(fold.identity()))
            && self.graph[test].shape() == self.graph[x].shape();
        Some(self.domain(test)).filter(|mask| is_masked && matches!(mask, Domain::Stored(_)))
    }

    fn fold_within(&mut self, mask: Domain, kind: Kind, x: NodeId, domain: Domain, id: NodeId) -> TileId {
        let cells = self.tile(x, mask);
        let stage = self.stage(kind, &[cells], domain, id);
        self.defs[stage].skips_absent = true;
        stage
    }

    /// The inputs of a fold along rows or columns: `x`, or its two factors where that spares a loop.
    fn folded(&mut self, fold: Fold, x: NodeId) -> Vec<TileId> {
        let graph = self.graph;
        let factors = match graph[x].op {
            Op::Cell(Term::Binary(BinaryOp::Mul, a, b)) => [a, b],
            Op::Cell(Term::Binary(BinaryOp::Pow, a, two)) if graph[two].op == Op::Literal(Literal(2.0)) => [a, a],
            _ => [x, x],
        };
        let is_in_place = |&id: &NodeId| {
            graph[id].shape() == graph[x].shape() && self.leaf(id).is_some_and(|leaf| self.forms[leaf] == Form::Packed)
        };
        let is_computed = self.leaf(x).is_none() && matches!(self.domain(x), Domain::Dense(_));
        // A loop reads two streams from memory faster than a fold does.
        let is_at_hand = factors[0] == factors[1] || graph[x].cells() <= CACHED_CELLS;
        if fold == Fold::Sum && is_computed && is_at_hand && factors.iter().all(is_in_place) {
            return factors.map(|factor| self.dense(factor)).into();
        }
        vec![self.native(x)]
    }

    fn result(&mut self, id: NodeId) -> TileId {
        match self.graph[id].op {
            Op::Fold(fold, Axis::Col, x) if let Some(mask) = self.mask(fold, x) => {
                self.fold_within(mask, Kind::FoldColumns(fold), x, mask, id)
            }
            Op::Fold(fold, axis @ (Axis::All | Axis::Col), x) => {
                let what = if axis == Axis::All { What::Total(fold) } else { What::Stage(Kind::FoldColumns(fold)) };
                let operands = if axis == Axis::All { vec![self.native(x)] } else { self.folded(fold, x) };
                self.add(what, &operands, self.domain(x), id)
            }
            Op::Cross(a, b) => self.cross(id, a, b),
            _ => self.native(id),
        }
    }

    fn cross(&mut self, id: NodeId, a: NodeId, b: NodeId) -> TileId {
        let (p, q) = self.graph[id].shape();
        // Vectors run along the second operand, so a sparse one goes first, or else the one that fills them worse.
        let transposed = match (self.domain(a), self.domain(b)) {
            (Domain::Dense(_), Domain::Dense(_)) => q == 1 || (p > 1 && q * p.div_ceil(8) < p * q.div_ceil(8)),
            (Domain::Stored(_), Domain::Stored(_)) => q > p,
            (_, second) => matches!(second, Domain::Stored(_)),
        };
        let (first, second) = if transposed { (b, a) } else { (a, b) };
        let scales = |scaled: NodeId, x: NodeId| match self.graph[scaled].op {
            Op::Cell(Term::Binary(BinaryOp::Mul, u, v)) => {
                [(u, v), (v, u)].iter().any(|&(u, v)| u == x && self.graph[v].cols == 1)
            }
            _ => false,
        };
        let symmetric =
            p == q && matches!(self.domain(first), Domain::Dense(_)) && (a == b || scales(a, b) || scales(b, a));
        let operands = [self.native(first), self.dense(second)];
        self.stage(Kind::Cross { symmetric, transposed }, &operands, self.domain(first), id)
    }
}
