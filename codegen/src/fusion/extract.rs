//! Turns the chosen passes into plans, and puts them back among the block's other nodes.

use fusedml_kernel::plan::{Literal, Template};
use fusedml_kernel::{Term, TermId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Block;
use super::cleanup::Draft;
use super::cost::{Cost, Meter};
use super::graph::{HopId, Kind};
use super::group::Group;
use super::template::Templates;
use crate::ir::{Dim, Fused, NodeId, Op, Type, ValueId};

pub(crate) enum Step {
    Keep(NodeId),
    Pass(Box<Pass>),
}

pub(crate) struct Pass {
    /// The node of its last output, which it replaces.
    pub node: NodeId,
    pub fused: Fused,
    pub args: SmallVec<[ValueId; 4]>,
    pub results: SmallVec<[ValueId; 2]>,
    pub group: Group,
}

impl Block<'_> {
    /// Keeps to source order, with each pass where its last output stood, unless something needs it sooner.
    pub(super) fn steps(&self, mut groups: Vec<Group>) -> Vec<Step> {
        self.trim(&mut groups);
        let count = self.graph.hops.len();
        // A pass goes by the id of its last output.
        let mut step_of: Vec<_> = (0..count).map(|id| (self.graph[id].kind == Kind::Opaque).then_some(id)).collect();
        let mut passes = FxHashMap::default();
        for group in groups {
            let Some(&last) = group.outputs.iter().max() else { continue };
            group.outputs.iter().for_each(|&output| step_of[output] = Some(last));
            passes.insert(last, group);
        }

        let mut steps: Vec<_> = self.graph.constants.iter().map(|&node| Step::Keep(node)).collect();
        let mut seen = vec![false; count];
        let mut stack: Vec<_> = (0..count).rev().filter(|&id| step_of[id] == Some(id)).map(|id| (id, false)).collect();
        while let Some((id, is_ready)) = stack.pop() {
            if is_ready {
                let pass = passes.remove(&id).filter(|group| !self.is_copy(&group.members));
                steps.push(pass.map_or(Step::Keep(self.node(id)), |group| Step::Pass(Box::new(self.pass(id, group)))));
            } else if !std::mem::replace(&mut seen[id], true) {
                let needs = passes.get(&id).map_or_else(|| self.graph[id].after.to_vec(), |group| self.needs(group));
                let mut needs: Vec<_> = needs.into_iter().filter_map(|need| step_of[need]).collect();
                needs.sort_unstable();
                stack.push((id, true));
                stack.extend(needs.into_iter().rev().map(|need| (need, false)));
            }
        }
        steps
    }

    pub(crate) fn node(&self, id: HopId) -> NodeId {
        self.graph[id].node.expect("only a leaf has no node")
    }

    /// Whether a pass computes this operand of one of its members, rather than read it.
    pub(crate) fn is_inside(&self, members: &[HopId], id: HopId, slot: usize) -> bool {
        self.memo[id].fusable & 1 << slot != 0 && members.binary_search(&self.graph[id].operands[slot]).is_ok()
    }

    /// The hops that a pass reads.
    pub(crate) fn inputs<'a>(&'a self, members: &'a [HopId]) -> impl Iterator<Item = HopId> + 'a {
        members.iter().flat_map(move |&id| {
            let operands = self.graph[id].operands.iter().enumerate();
            operands.filter(move |&(slot, _)| !self.is_inside(members, id, slot)).map(|(_, &operand)| operand)
        })
    }

    fn needs(&self, group: &Group) -> Vec<HopId> {
        let leaves = self.inputs(&group.members).filter(|&input| self.graph[input].kind == Kind::Leaf);
        let after = group.members.iter().copied().chain(leaves).flat_map(|id| self.graph[id].after.iter().copied());
        after.chain(self.inputs(&group.members)).collect()
    }

    /// Drops the outputs whose readers all came to share their pass, and what only those needed.
    fn trim(&self, groups: &mut [Group]) {
        let mut meter = Meter::new(self);
        let mut is_read: Vec<bool> = self.graph.hops.iter().map(|hop| hop.escapes).collect();
        for group in groups.iter_mut().rev() {
            group.outputs.retain(|output| is_read[*output]);
            let mut is_live: Vec<bool> = group.members.iter().map(|id| group.outputs.contains(id)).collect();
            for (at, &id) in group.members.iter().enumerate().rev() {
                for (_, operand) in self.fusable(id) {
                    if let Ok(operand) = group.members.binary_search(&operand) {
                        is_live[operand] |= is_live[at];
                    }
                }
            }
            group.members = group.members.iter().zip(is_live).filter_map(|(&id, live)| live.then_some(id)).collect();
            group.cost = meter.pass(&group.members, &group.outputs);
            self.inputs(&group.members).for_each(|input| is_read[input] = true);
        }
    }

    /// What each operator would cost in a pass of its own.
    pub(crate) fn unfused_costs(&self) -> impl Iterator<Item = (HopId, Cost)> {
        let mut meter = Meter::new(self);
        let operators = (0..self.graph.hops.len()).filter(|&id| self.graph[id].kind.is_operator());
        operators.map(move |id| (id, meter.pass(&[id], &[id])))
    }

    fn pass(&self, last: HopId, group: Group) -> Pass {
        let mut draft = Draft::default();
        let mut terms: FxHashMap<HopId, TermId> = FxHashMap::default();
        for &id in &group.members {
            let place = self.function[self.node(id)].place;
            let operand = |(slot, operand): (usize, &HopId)| {
                if self.is_inside(&group.members, id, slot) {
                    return Some(terms[operand]);
                }
                let value = self.graph[*operand].value?;
                let stamp = self.function.stamp(value);
                match stamp.number().filter(|_| stamp.ty.is_number()) {
                    Some(number) => Some(draft.term(Term::Const(Literal(number)), (None, place))),
                    None => (stamp.ty != Type::Null).then(|| draft.input(value, place)),
                }
            };
            let operands: SmallVec<[_; 5]> = self.graph[id].operands.iter().enumerate().map(operand).collect();
            terms.insert(id, self.add_terms(&mut draft, id, &operands));
        }
        for output in &group.outputs {
            draft.output(terms[output], self.function.result(self.node(*output)));
        }
        let Draft { plan, origins, args, results, .. } = draft.canonical();
        let fused = Fused { plan, template: self.template(&group), origins };
        Pass { node: self.node(last), fused, args, results, group }
    }

    /// An operand is none where the script left it out.
    fn add_terms(&self, draft: &mut Draft, id: HopId, operands: &[Option<TermId>]) -> TermId {
        let node = &self.function[self.node(id)];
        let mut or_literal = |slot: usize, default: f64| {
            operands[slot].unwrap_or_else(|| draft.term(Term::Const(Literal(default)), (None, node.place)))
        };
        let mut operand = |slot| or_literal(slot, f64::NAN);
        let term = match (self.graph[id].kind, &node.op) {
            (Kind::Contraction | Kind::Expansion, _) => {
                let (a, b) = (operand(0), operand(1));
                Term::MatMul(draft.term(Term::Transpose(a), (Some(node.args[0]), node.place)), b)
            }
            (Kind::Slice { rows, cols }, _) => {
                let whole = self.function.stamp(node.args[0]);
                let end = |extent: Dim| extent.constant().unwrap_or_default() as f64;
                let x = operand(0);
                let rows = rows.then(|| (or_literal(1, 1.0), or_literal(2, end(whole.rows))));
                let cols = cols.then(|| (or_literal(3, 1.0), or_literal(4, end(whole.cols))));
                let origin = |is_last: bool| (is_last.then_some(node.results[0]), node.place);
                let x =
                    rows.map_or(x, |(first, last)| draft.term(Term::Rows { x, first, last }, origin(cols.is_none())));
                return cols.map_or(x, |(first, last)| draft.term(Term::Cols { x, first, last }, origin(true)));
            }
            (kind @ (Kind::Cbind | Kind::Rbind), _) => {
                let join = if kind == Kind::Cbind { Term::Cbind } else { Term::Rbind };
                let (first, last) = (operand(0), operand(operands.len() - 1));
                let middle = operands[1..operands.len() - 1].iter().flatten();
                join(middle.fold(first, |joined, &part| draft.term(join(joined, part), (None, node.place))), last)
            }
            (_, &Op::Unary(op)) => Term::Unary(op, operand(0)),
            (_, &Op::Binary(op)) => Term::Binary(op, operand(0), operand(1)),
            (_, Op::Select) => Term::Select(operand(0), operand(1), operand(2)),
            (_, &Op::Aggregate(op, axis)) => Term::Aggregate(op, axis, operand(0)),
            (_, Op::MatMul) => Term::MatMul(operand(0), operand(1)),
            (_, Op::Transpose) => Term::Transpose(operand(0)),
            (_, Op::Fill) => Term::Fill { value: operand(0), rows: operand(1), cols: operand(2) },
            (_, Op::Seq) => Term::Seq { from: operand(0), to: operand(1), step: operands[2] },
            (_, op) => unreachable!("`{}` is no operator of a plan", op.name()),
        };
        draft.term(term, (Some(node.results[0]), node.place))
    }

    /// The most specific template whose memo entries cover the pass.
    fn template(&self, group: &Group) -> Option<Template> {
        let members = &group.members;
        if members.len() == 1 {
            return None;
        }
        let mut templates: FxHashMap<HopId, Templates> = FxHashMap::default();
        for &id in members {
            let inside = self.fusable(id).filter(|&(slot, _)| self.is_inside(members, id, slot));
            let plans: Vec<_> = inside.map(|(slot, hop)| (slot, self.still_open(hop, templates[&hop]))).collect();
            templates.insert(id, self.templates_over(id, &plans));
        }
        let all_outputs = |template| group.outputs.iter().all(|output| templates[output].contains(template));
        Some(if members.iter().any(|id| self.sizes[*id].masks && templates[id].contains(Template::Outer)) {
            Template::Outer
        } else if group.outputs.len() > 1 && all_outputs(Template::MultiAgg) {
            Template::MultiAgg
        } else if all_outputs(Template::Cell) {
            Template::Cell
        } else {
            Template::Row
        })
    }
}
