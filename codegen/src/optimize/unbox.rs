//! Escape analysis across control flow. Where a list or a 1 x 1 matrix is made anew on the ways into a branch's result
//! or around a loop, its parts flow instead, and it is rebuilt on the other side. Rules then read the parts, and the
//! rebuilt value is dead unless it escapes.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use super::Log;
use super::builder::{Builder, carry};
use super::expr::{Args, Expr};
use crate::ir::{Dim, Function, NodeId, Op, RegionId, Stamp, Type, ValueId};

/// Lists with more parts flow whole.
const MAX_PARTS: usize = 32;

pub fn run(f: &mut Function, log: &mut Log) -> bool {
    let mut pass = Unbox { f, log, unassigned: EntitySet::new(), rebuilt: FxHashMap::default() };
    pass.region(pass.f.body);
    pass.f.replace_all(pass.rebuilt)
}

struct Unbox<'a> {
    f: &'a mut Function,
    log: &'a mut Log,
    /// The results and parameters that hold nothing on some path.
    unassigned: EntitySet<ValueId>,
    rebuilt: FxHashMap<ValueId, ValueId>,
}

impl Unbox<'_> {
    fn region(&mut self, region: RegionId) {
        let mut nodes = Vec::new();
        for node in std::mem::take(&mut self.f[region].nodes) {
            let (regions, mut after) = (self.f[node].op.regions(), Vec::new());
            if !regions.is_empty() {
                self.note_unassigned(node);
                regions.into_iter().for_each(|inner| self.region(inner));
                self.note_unassigned(node);
                for index in 0..self.f[node].results.len() {
                    self.slot(node, index, &mut nodes, &mut after);
                }
            }
            nodes.push(node);
            nodes.append(&mut after);
        }
        self.f[region].nodes = nodes;
    }

    fn is_unassigned(&self, value: ValueId) -> bool {
        self.f.ty(value) == Type::Null || self.unassigned.contains(value)
    }

    fn note_unassigned(&mut self, node: NodeId) {
        for index in 0..self.f[node].results.len() {
            if self.f.incoming(node, index).into_iter().any(|value| self.is_unassigned(value)) {
                self.unassigned.extend(self.f.merged(node, index));
            }
        }
    }

    /// The operator that makes what flows in, and how many arguments it takes.
    fn constructor(&self, node: NodeId, index: usize) -> Option<(Op, usize)> {
        let (f, incoming) = (&*self.f, self.f.incoming(node, index));
        let stamp = f.stamp(f[node].results[index]);
        if matches!(f[node].op, Op::For { parallel: Some(_), .. }) || incoming.iter().any(|&x| self.is_unassigned(x)) {
            return None;
        }
        if stamp.is_matrix() && stamp.shape() == (Dim::ONE, Dim::ONE) {
            return incoming.iter().any(|&x| matches!(Expr::of(f, x), Expr::Fill(..))).then_some((Op::Fill, 1));
        }
        let [a, b] = [f.definition(incoming[0])?, f.definition(incoming[1])?];
        let (Op::Builtin(maker), Op::Builtin(other)) = (&a.op, &b.op) else { return None };
        let alike = maker.index == other.index && a.args.len() == b.args.len() && a.args.len() <= MAX_PARTS;
        (alike && (maker.is("list") || maker.is("__named_list"))).then(|| (a.op.clone(), a.args.len()))
    }

    fn slot(&mut self, node: NodeId, index: usize, before: &mut Vec<NodeId>, after: &mut Vec<NodeId>) {
        let Some((op, count)) = self.constructor(node, index) else { return };
        let (place, regions, body) = (self.f[node].place, self.f[node].op.regions(), self.f[node].op.loop_body());
        let (incoming, merged) = (self.f.incoming(node, index), self.f.merged(node, index));
        self.log.rewrote(place, "unboxed_across_control_flow");

        let sources = if body.is_some() { [None, body] } else { [Some(regions[0]), Some(regions[1])] };
        let parts = [0, 1].map(|way| {
            let mut b = Builder::new(self.f, place);
            let parts = take_apart(&mut b, &op, incoming[way]);
            let Builder { f, nodes, .. } = b;
            match sources[way] {
                Some(region) => {
                    f[region].nodes.extend(nodes);
                    f[region].results.extend(&parts);
                }
                None => before.extend(nodes),
            }
            parts
        });

        // The parts as each of `merged` sees them.
        let mut seen = vec![Args::new(); merged.len()];
        for &initial in &parts[0][..count] {
            let stamp = Stamp::default();
            let values = match body {
                Some(_) => carry(self.f, node, initial, &stamp),
                None => [self.f.add_result(node, stamp)][..].into(),
            };
            seen.iter_mut().zip(values).for_each(|(parts, value)| parts.push(value));
        }
        for (at, (old, mut parts)) in merged.into_iter().zip(seen).enumerate() {
            let mut b = Builder::new(self.f, place);
            if let Op::Fill = op {
                b.f[parts[0]].name = b.f[old].name.clone();
                parts.extend([b.constant(1); 2]);
            }
            self.rebuilt.insert(old, b.op(op.clone(), &parts));
            match at.checked_sub(1) {
                Some(at) => _ = b.f[regions[at]].nodes.splice(..0, b.nodes),
                None => after.extend(b.nodes),
            }
        }
    }
}

fn take_apart(b: &mut Builder, op: &Op, value: ValueId) -> Args {
    match (op, b.f.definition(value)) {
        (Op::Builtin(_), Some(list)) => list.args[..].into(),
        _ => {
            let one = b.constant(1);
            [b.build(Expr::GetCell(value, one, one))][..].into()
        }
    }
}
