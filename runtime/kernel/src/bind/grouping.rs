//! Keeps the definitions that a pass's results need, and joins neighbouring cell-wise ones into loops.

use super::lower::{Def, Given, What};
use super::map::Map;
use super::{Graph, Home, Kind, Program, Stage, Tile, TileId};
use crate::plan::{Literal, Term};
use crate::{BinaryOp, CellLoop};

/// A longer loop spills its registers and slows rustc.
const LONGEST_LOOP: usize = 96;
/// The latency of a chain of operators, in units of their costs, beyond which the CPU no longer overlaps enough
/// vectors: five sigmoids in one loop take almost three times as long as in five. Shorter pieces are not worth a loop.
const LONGEST_CHAIN: u32 = 30;
const SHORTEST_CHAIN: u32 = 12;

/// Orders the needed definitions in rounds: in each, first the primitives, then one loop for each domain.
pub(super) struct Grouping<'a> {
    graph: &'a Graph,
    defs: &'a [Def],
    results: &'a [TileId],
    /// For each needed definition, those that use it.
    users: Vec<Option<Vec<TileId>>>,
    tiles: Map<TileId, TileId>,
    program: Program,
}

impl<'a> Grouping<'a> {
    pub fn new(graph: &'a Graph, defs: &'a [Def], results: &'a [TileId]) -> Self {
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

    pub fn into_program(mut self, rows: usize) -> Program {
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
        self.program.stages.push(Stage { kind, inputs, outputs, totals, skips_absent: def.skips_absent });
    }

    fn add_loop(&mut self, members: &[TileId]) {
        let kind = Kind::Loop(self.program.loops.len());
        let mut stage =
            Stage { kind, inputs: Vec::new(), outputs: Vec::new(), totals: Vec::new(), skips_absent: false };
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
