//! Turns a pass into stages. Each node gets a definition in every domain where it could be wanted; those that the
//! results need are kept, and neighbouring cell-wise ones become loops.

use super::map::{self, Map};
use super::{Domain, Graph, Home, Kind, NodeId, Op, Pass, Program, Stage, Tile, TileId};
use crate::plan::{Literal, Term, TermId};
use crate::simd::MAX_WIDTH;
use crate::{Axis, BinaryOp, CellLoop, Fold};

/// A longer loop spills its registers and slows rustc.
const LONGEST_LOOP: usize = 96;
/// The latency of a chain of operators, in units of their costs, beyond which the CPU no longer overlaps enough
/// vectors: five sigmoids in one loop take almost three times as long as in five. Shorter pieces are not worth a loop.
const LONGEST_CHAIN: u32 = 30;
const SHORTEST_CHAIN: u32 = 12;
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
enum What {
    Given(Given),
    /// A cell-wise term over tiles.
    Cell(Term),
    /// A reduction to a scalar, which a loop does.
    Total(Fold),
    Stage(Kind),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Given {
    At(Home),
    Literal(Literal),
}

struct Def {
    what: What,
    operands: Vec<TileId>,
    domain: Domain,
    node: NodeId,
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
            self.defs.push(Def { what, operands: operands.to_vec(), domain, node });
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
            Op::Fold(fold, _, x) => (Kind::FoldRows(fold), self.folded(fold, x)),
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

/// Orders the needed definitions in rounds: in each, first the primitives, then one loop for each domain.
struct Grouping<'a> {
    graph: &'a Graph,
    defs: &'a [Def],
    results: &'a [TileId],
    /// For each needed definition, those that use it.
    users: Vec<Option<Vec<TileId>>>,
    tiles: Map<TileId, TileId>,
    program: Program,
}

impl<'a> Grouping<'a> {
    fn new(graph: &'a Graph, defs: &'a [Def], results: &'a [TileId]) -> Self {
        let mut users: Vec<Option<Vec<TileId>>> = vec![None; defs.len()];
        results.iter().for_each(|&id| users[id] = Some(Vec::new()));
        for id in (0..defs.len()).rev() {
            if users[id].is_some() {
                defs[id].operands.iter().for_each(|&operand| users[operand].get_or_insert_default().push(id));
            }
        }
        Self { graph, defs, results, users, tiles: Map::default(), program: Program::default() }
    }

    fn in_loop(&self, id: TileId) -> bool {
        matches!(self.defs[id].what, What::Cell(_) | What::Total(_))
    }

    fn rounds(&self) -> Vec<usize> {
        let gap = |operand, user| usize::from(self.in_loop(operand) && !self.in_loop(user));
        let mut rounds = vec![0; self.defs.len()];
        for (id, def) in self.defs.iter().enumerate() {
            rounds[id] = def.operands.iter().map(|&operand| rounds[operand] + gap(operand, id)).max().unwrap_or(0);
        }
        // Cell-wise work waits for its first user, so that it can stay in registers.
        for id in (0..self.defs.len()).rev().filter(|&id| self.in_loop(id)) {
            let users = self.users[id].iter().flatten();
            rounds[id] = users.map(|&user| rounds[user] - gap(id, user)).min().unwrap_or(rounds[id]);
        }
        rounds
    }

    fn into_program(mut self, rows: usize) -> Program {
        let (rounds, defs) = (self.rounds(), self.defs);
        let is_computed = |&id: &TileId| self.users[id].is_some() && !matches!(defs[id].what, What::Given(_));
        let mut order: Vec<_> = (0..defs.len())
            .filter(is_computed)
            .map(|id| (rounds[id], self.in_loop(id).then_some(defs[id].domain), id))
            .collect();
        order.sort_unstable();
        for group in order.chunk_by(|a, b| a.1.is_some() && (a.0, a.1) == (b.0, b.1)) {
            let members: Vec<_> = group.iter().map(|member| member.2).collect();
            match defs[members[0]].what {
                What::Stage(kind) => self.add_primitive(kind, members[0]),
                _ => {
                    let links = self.links(&members);
                    links.iter().flat_map(|link| link.chunks(LONGEST_LOOP)).for_each(|members| self.add_loop(members));
                }
            }
        }
        Program { rows, ..self.program }
    }

    /// Cuts the cell-wise work of one round into loops whose chains of operators are short.
    fn links(&self, members: &[TileId]) -> Vec<Vec<TileId>> {
        let position = |id: &TileId| members.binary_search(id).ok();
        let latency = |id: TileId| match self.defs[id].what {
            What::Cell(Term::Unary(op, _)) => op.cost(),
            What::Cell(Term::Binary(BinaryOp::Pow, _, power))
                if self.defs[power as usize].what == What::Given(Given::Literal(Literal(2.0))) =>
            {
                1
            }
            What::Cell(Term::Binary(op, ..)) => op.cost(),
            What::Cell(_) => 1,
            _ => 0,
        };
        let mut depths = vec![0; members.len()];
        for (at, &id) in members.iter().enumerate() {
            let operands = self.defs[id].operands.iter().filter_map(position);
            depths[at] = latency(id) + operands.map(|operand| depths[operand]).max().unwrap_or(0);
        }
        // For each member, how many loops follow its own, and the latency from its start to the end of that one.
        let mut places = vec![(0, 0); members.len()];
        for (at, &id) in members.iter().enumerate().rev() {
            let users = self.users[id].iter().flatten().filter_map(position);
            let (later, after) = users.map(|user| places[user]).max().unwrap_or((0, 0));
            let is_cut = after + latency(id) > LONGEST_CHAIN && after.min(depths[at]) >= SHORTEST_CHAIN;
            places[at] = if is_cut { (later + 1, latency(id)) } else { (later, after + latency(id)) };
        }
        let mut links = vec![Vec::new(); places.iter().map(|place| place.0 + 1).max().unwrap_or(0)];
        for (at, &id) in members.iter().enumerate() {
            let reduced = matches!(self.defs[id].what, What::Total(_)).then(|| position(&self.defs[id].operands[0]));
            links[places[reduced.flatten().unwrap_or(at)].0].push(id);
        }
        links.reverse();
        links
    }

    fn result(&self, id: TileId) -> Option<usize> {
        self.results.iter().position(|&result| result == id)
    }

    fn tile(&mut self, id: TileId) -> TileId {
        let home = match self.defs[id].what {
            What::Given(Given::At(home)) => home,
            _ => self.result(id).map_or(Home::Scratch(0), Home::Result),
        };
        *self.tiles.entry(id).or_insert_with(|| {
            self.program.tiles.push(Tile { domain: self.defs[id].domain, home });
            self.program.tiles.len() - 1
        })
    }

    fn add_primitive(&mut self, kind: Kind, id: TileId) {
        let def = &self.defs[id];
        let inputs = def.operands.iter().map(|&operand| self.tile(operand)).collect();
        let (outputs, totals) = match kind {
            Kind::FoldColumns(_) | Kind::Cross { .. } => {
                (Vec::new(), self.result(id).map(|result| (result, def.domain)).into_iter().collect())
            }
            _ => (vec![self.tile(id)], Vec::new()),
        };
        self.program.stages.push(Stage { kind, inputs, outputs, totals });
    }

    fn add_loop(&mut self, members: &[TileId]) {
        let kind = Kind::Loop(self.program.loops.len());
        let mut stage = Stage { kind, inputs: Vec::new(), outputs: Vec::new(), totals: Vec::new() };
        let (mut code, mut origins, mut steps) = (CellLoop::default(), Vec::new(), Map::default());
        let (graph, defs) = (self.graph, self.defs);
        for &id in members {
            let mut step_of = |operand: TileId| {
                let step = match defs[operand].what {
                    What::Given(Given::Literal(x)) => code.push(Term::Const(x)),
                    _ => *steps.entry(operand).or_insert_with(|| {
                        stage.inputs.push(self.tile(operand));
                        code.push_input()
                    }),
                };
                origins.resize(code.steps.len(), graph[defs[operand].node].term);
                step
            };
            if let What::Total(fold) = defs[id].what {
                let step = step_of(defs[id].operands[0]);
                code.outputs.push((step, Some(fold)));
                stage.totals.extend(self.result(id).map(|result| (result, defs[id].domain)));
            } else if let What::Cell(term) = defs[id].what {
                let term = term.map(|operand| step_of(operand as TileId));
                let step = code.push(term);
                origins.truncate(step as usize);
                origins.resize(code.steps.len(), graph[defs[id].node].term);
                steps.insert(id, step);
                if self.result(id).is_some()
                    || self.users[id].iter().flatten().any(|user| members.binary_search(user).is_err())
                {
                    code.outputs.push((step, None));
                    stage.outputs.push(self.tile(id));
                }
            }
        }
        self.program.loops.push((code, origins));
        self.program.stages.push(stage);
    }
}
