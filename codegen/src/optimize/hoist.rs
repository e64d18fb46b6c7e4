//! Loop-invariant code motion.
//!
//! Only a value worth storing leaves its loop, together with copies of the invariant nodes that it needs; the originals
//! stay for their other consumers to fuse with. What may fail leaves only if the loop is sure to reach it before any
//! effect. Otherwise matrix work stays where it is, and the first iteration's value is kept for the others.

use rustc_hash::{FxHashMap, FxHashSet};

use super::builder::{Builder, carry};
use super::expr::{Args, Expr};
use super::loops::is_entered;
use super::{Log, cost};
use crate::builtins::Effect;
use crate::ir::{Dim, Function, NodeId, Op, RegionId, Stamp, Type, ValueId};

/// Arithmetic per cell, in additions, from which computing a cell takes longer than reading it back.
const COSTLY_CELL: u32 = 16;
/// The largest matrix (32 MB) that is kept only to spare reading another.
const SPARE_CELLS: u64 = 1 << 22;

pub fn run(f: &mut Function, log: &mut Log) -> bool {
    let mut changed = false;
    for region in f.regions_within(f.body).into_iter().rev() {
        let mut nodes = Vec::new();
        for node in std::mem::take(&mut f[region].nodes) {
            if f[node].op.loop_body().is_some() && f.effect(node) != Effect::Clock {
                let mut unobserved = true;
                for inner in f[node].op.regions() {
                    unobserved &= f[node].op.loop_body() != Some(inner) || is_entered(f, node);
                    changed |= Loop::analyse(f, node, inner, &mut unobserved).hoist(f, log, &mut nodes);
                }
            }
            nodes.push(node);
        }
        f[region].nodes = nodes;
    }
    changed
}

/// One region of a loop.
struct Loop {
    node: NodeId,
    region: RegionId,
    /// For each invariant node, whether it and all that it needs may run ahead of the loop.
    invariant: FxHashMap<NodeId, bool>,
    /// The invariant nodes that are to run once.
    roots: FxHashSet<NodeId>,
}

/// What a pass would do to compute an invariant matrix without storing any step.
#[derive(Clone, Default)]
struct Work {
    /// A few of the large matrices that it reads.
    reads: Args,
    arithmetic: u32,
    /// Whether it may be much larger than what it reads.
    expands: bool,
}

impl Loop {
    /// `unobserved` says whether this region is sure to be reached before any effect, and is kept up to date.
    fn analyse(f: &Function, node: NodeId, region: RegionId, unobserved: &mut bool) -> Self {
        let mut varying: FxHashSet<ValueId> = f[region].params.iter().copied().collect();
        let mut invariant = FxHashMap::default();
        let mut needed: FxHashSet<ValueId> = f[region].results.iter().copied().collect();
        for &id in &f[region].nodes {
            let (inner, effect) = (&f[id], f.effect(id));
            if effect == Effect::Pure
                && inner.op.regions().is_empty()
                && !inner.args.iter().any(|arg| varying.contains(arg))
            {
                let can_lead = |arg: &ValueId| f[*arg].node.and_then(|arg| invariant.get(&arg)) != Some(&false);
                invariant.insert(id, inner.args.iter().all(can_lead) && (*unobserved || !f.can_fail(id)));
            } else {
                varying.extend(&inner.results);
                needed.extend(&inner.args);
                inner.op.regions().into_iter().for_each(|region| needed.extend(f.uses_within(region)));
                *unobserved &= effect < Effect::Ordered;
            }
        }

        let mut works: FxHashMap<ValueId, Work> = FxHashMap::default();
        let mut worthwhile = FxHashSet::default();
        for &id in f[region].nodes.iter().filter(|id| invariant.contains_key(id)) {
            let Some(&value) = f[id].results.first().filter(|&&value| cost::is_fusable_matrix(f, value)) else {
                worthwhile.insert(id);
                continue;
            };
            let work = work(f, value, &works);
            if is_worth_storing(f, value, &work, &needed) {
                worthwhile.insert(id);
            }
            // Storing a reduction ends the pass that its consumers would repeat.
            if !worthwhile.contains(&id) || f[id].op.is_cellwise() {
                works.insert(value, work);
            }
        }
        let mut roots = FxHashSet::default();
        for &id in f[region].nodes.iter().rev().filter(|id| invariant.contains_key(id)) {
            if f[id].results.iter().any(|result| needed.contains(result)) {
                let touches_data = f[id].args.iter().chain(&f[id].results).any(|&value| !f.ty(value).is_scalar());
                let can_keep = touches_data && f[id].results.len() == 1 && Self::can_carry(f, node, region);
                if worthwhile.contains(&id) && (invariant[&id] || (can_keep && !matches!(f[id].op, Op::GetCell))) {
                    roots.insert(id);
                } else {
                    needed.extend(&f[id].args);
                }
            }
        }
        Self { node, region, invariant, roots }
    }

    fn can_carry(f: &Function, node: NodeId, region: RegionId) -> bool {
        matches!(f[node].op, Op::While { body, .. } | Op::For { body, parallel: None } if body == region)
    }

    fn hoist(&self, f: &mut Function, log: &mut Log, before: &mut Vec<NodeId>) -> bool {
        if self.roots.is_empty() {
            return false;
        }
        let (nodes, place) = (&f[self.region].nodes, f[self.node].place);
        let leading: Vec<_> =
            nodes.iter().copied().filter(|id| self.roots.contains(id) && self.invariant[id]).collect();
        let mut b = Builder::new(f, place);
        let copies = self.copy_with_operands(&mut b, &leading, &FxHashMap::default());
        before.append(&mut b.nodes);
        let hoisted = leading.iter().flat_map(|&id| &f[id].results);
        let mut stored: FxHashMap<_, _> = hoisted.map(|&value| (value, copies[&value])).collect();

        let mut is_first = None;
        let mut kept = Vec::new();
        for id in std::mem::take(&mut f[self.region].nodes) {
            if self.roots.contains(&id) {
                log.rewrote(f[id].place, if self.invariant[&id] { "hoisted" } else { "computed_once" });
            }
            if self.roots.contains(&id) && !self.invariant[&id] {
                let is_first = *is_first.get_or_insert_with(|| self.first_iteration(f, before));
                let value = self.compute_once(f, id, is_first, &stored, before, &mut kept);
                stored.insert(f.result(id), value);
            }
            kept.push(id);
        }
        f[self.region].nodes = kept;
        f.replace_uses(self.region, |value| stored.get(&value).copied().unwrap_or(value));
        true
    }

    /// Repeats `roots` and the invariant nodes that they need, short of the values in `stored`.
    fn copy_with_operands(
        &self,
        b: &mut Builder,
        roots: &[NodeId],
        stored: &FxHashMap<ValueId, ValueId>,
    ) -> FxHashMap<ValueId, ValueId> {
        let mut copies = FxHashMap::default();
        let mut stack: Vec<_> = roots.iter().rev().copied().collect();
        while let Some(&id) = stack.last() {
            let is_ready = |arg: &&ValueId| copies.contains_key(*arg) || stored.contains_key(*arg);
            let operands = b.f[id].args.iter().filter(|arg| !is_ready(arg)).filter_map(|&arg| b.f[arg].node);
            let pending = stack.len();
            stack.extend(operands.filter(|operand| self.invariant.contains_key(operand)).rev());
            if stack.len() == pending && stack.pop().is_some() && !copies.contains_key(&b.f.result(id)) {
                let args: Args =
                    b.f[id].args.iter().map(|arg| *copies.get(arg).or(stored.get(arg)).unwrap_or(arg)).collect();
                let copy = b.repeat(id, &args);
                copies.extend(b.f[id].results.iter().copied().zip(b.f[copy].results.iter().copied()));
            }
        }
        copies
    }

    /// A carried value that is true in the first iteration alone.
    fn first_iteration(&self, f: &mut Function, before: &mut Vec<NodeId>) -> ValueId {
        let place = f[self.node].place;
        let mut b = Builder::new(f, place);
        let (yes, no) = (b.constant(true), b.constant(false));
        before.append(&mut b.nodes);
        f[self.region].results.push(no);
        let flag = self.carry(f, yes, &Stamp::of(Type::Bool));
        f[flag].name = Some("first_iteration".to_owned());
        flag
    }

    fn compute_once(
        &self,
        f: &mut Function,
        root: NodeId,
        is_first: ValueId,
        stored: &FxHashMap<ValueId, ValueId>,
        before: &mut Vec<NodeId>,
        body: &mut Vec<NodeId>,
    ) -> ValueId {
        let (original, place) = (f.result(root), f[root].place);
        let mut b = Builder::new(f, place);
        let nothing = b.op(Op::Null, &[]);
        before.append(&mut b.nodes);
        let stamp = b.f.stamp(original).without_symbols();
        let earlier = self.carry(b.f, nothing, &stamp);
        let compute = b.region(|b| self.copy_with_operands(b, &[root], stored)[&original]);
        let reuse = b.region(|_| earlier);
        let value = b.choose(is_first, compute, reuse);
        body.append(&mut b.nodes);
        f[value].name = f[original].name.clone();
        f[self.region].results.push(value);
        value
    }

    /// The body's parameter for a new carried value.
    fn carry(&self, f: &mut Function, initial: ValueId, stamp: &Stamp) -> ValueId {
        let merged = carry(f, self.node, initial, stamp);
        merged[merged.len() - 1]
    }
}

fn work(f: &Function, value: ValueId, works: &FxHashMap<ValueId, Work>) -> Work {
    let mut work = Work { expands: cost::is_expanding_product(f, value), ..Work::default() };
    for &arg in f.definition(value).iter().flat_map(|node| &node.args) {
        let is_large = !f.ty(arg).is_scalar() && f.ty(arg) != Type::Null && !cost::is_small(f, arg);
        let own = Work { reads: Some(arg).into_iter().filter(|_| is_large).collect(), ..Work::default() };
        let operand = works.get(&arg).unwrap_or(&own);
        for &read in &operand.reads {
            if work.reads.len() < work.reads.inline_size() && !work.reads.contains(&read) {
                work.reads.push(read);
            }
        }
        work.arithmetic = work.arithmetic.saturating_add(operand.arithmetic);
        work.expands |= operand.expands;
    }
    work.arithmetic = work.arithmetic.saturating_add(cost::arithmetic(f, value));
    work
}

/// Whether reading a stored value in each iteration beats computing it inside the passes that use it.
fn is_worth_storing(f: &Function, value: ValueId, work: &Work, read_anyway: &FxHashSet<ValueId>) -> bool {
    match Expr::of(f, value) {
        Expr::Transpose(_) | Expr::Slice(..) | Expr::Fill(..) | Expr::Seq(..) => false,
        Expr::Aggregate(..) => true,
        Expr::MatMul(..) => !cost::is_expanding_product(f, value),
        _ if cost::is_small(f, value) => true,
        _ => {
            let stamp = f.stamp(value);
            let is_vector = stamp.rows == Dim::ONE || stamp.cols == Dim::ONE;
            let is_as_large = |read: &&ValueId| {
                let read = f.stamp(**read);
                read.shape() == stamp.shape()
                    && (is_vector || read.density == Some(1.0) || read.density >= stamp.density)
            };
            let replaced = work.reads.iter().filter(is_as_large);
            let saved = replaced.clone().filter(|read| !read_anyway.contains(read)).count();
            let is_light = is_vector || stamp.cells().is_some_and(|cells| cells <= SPARE_CELLS);
            !work.expands && ((saved >= 2 && is_light) || (replaced.count() > 0 && work.arithmetic >= COSTLY_CELL))
        }
    }
}
