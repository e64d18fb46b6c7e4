//! Brings work into the region that consumes it, where it can fuse, or need not run at all.
//!
//! A value is recomputed inside a loop or branch when a pass gets it for next to nothing: a constant matrix, a sequence,
//! a product too large to store, or a transpose or cheap function of a matrix that is read there anyway. A value that only one branch needs moves
//! into it, so that a list is built only on the path where it escapes.

use cranelift_entity::{EntitySet, SecondaryMap};
use fusedml_kernel::BinaryOp;
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::expr::{Args, Expr};
use super::{Log, cost};
use crate::builtins::Effect;
use crate::ir::{Function, NodeId, Op, RegionId, Type, ValueId};

/// How many operators deep a value is followed.
const MAX_DEPTH: usize = 8;
/// Arithmetic per cell, in additions, that hides behind reading the cell.
const CHEAP_CELL: u32 = 2;
/// A product of this many cells (1 GiB) is better sampled again and again than stored.
const HUGE_CELLS: u64 = 1 << 27;

pub fn run(f: &mut Function, log: &mut Log) -> bool {
    let (uses, updated, expansions) = (f.use_counts(), f.updated_values(), cost::expansions(f));
    let mut stored = EntitySet::new();
    for region in f.regions_within(f.body) {
        let keepers = f[region].nodes.iter().map(|&node| &f[node]).filter(|node| !cost::fuses(&node.op));
        stored.extend(keepers.flat_map(|node| &node.args).chain(&f[region].results).copied());
    }
    let (sites, scopes) = Default::default();
    let mut pass = Sink { f, log, uses, updated, expansions, stored, sites, scopes, epoch: 0, changed: false };
    pass.region(pass.f.body, false);
    pass.changed
}

struct Sink<'a> {
    f: &'a mut Function,
    log: &'a mut Log,
    uses: SecondaryMap<ValueId, u32>,
    /// Reading one of these later than before would force its update to copy it.
    updated: EntitySet<ValueId>,
    expansions: EntitySet<ValueId>,
    /// The values that something other than a fused pass needs.
    stored: EntitySet<ValueId>,
    /// For a node's result: its position in `scopes`, and how often the clock may have been read before it.
    sites: SecondaryMap<ValueId, Option<(usize, u32)>>,
    scopes: Vec<Scope>,
    epoch: u32,
    changed: bool,
}

struct Scope {
    repeats: bool,
    /// How often each value is used in the region and those inside it.
    uses: FxHashMap<ValueId, u32>,
    copies: FxHashMap<ValueId, ValueId>,
}

impl Sink<'_> {
    fn region(&mut self, region: RegionId, repeats: bool) {
        let mut uses = FxHashMap::default();
        if region != self.f.body {
            self.f.uses_within(region).for_each(|value| *uses.entry(value).or_default() += 1);
        }
        self.scopes.push(Scope { repeats, uses, copies: FxHashMap::default() });
        let mut nodes = Vec::new();
        for node in std::mem::take(&mut self.f[region].nodes) {
            for index in 0..self.f[node].args.len() {
                self.f[node].args[index] = self.operand(self.f[node].args[index], node, 0, &mut nodes);
            }
            let repeats = self.f[node].op.loop_body().is_some();
            let effect = if repeats { self.f.effect(node) } else { self.f.own_effect(node) };
            self.epoch += u32::from(effect == Effect::Clock);
            self.f[node].op.regions().into_iter().for_each(|inner| self.region(inner, repeats));
            if let ([result], Effect::Pure, []) = (&self.f[node].results[..], effect, &self.f[node].op.regions()[..]) {
                self.sites[*result] = Some((self.scopes.len() - 1, self.epoch));
            }
            nodes.push(node);
        }
        self.f[region].nodes = nodes;
        self.scopes.pop();
    }

    /// What `consumer` should read for `value`: the value itself, or a copy that is added to `nodes`.
    fn operand(&mut self, value: ValueId, consumer: NodeId, depth: usize, nodes: &mut Vec<NodeId>) -> ValueId {
        let here = self.scopes.len() - 1;
        let (Some((home, _)), Some(node)) = (self.sites[value], self.f[value].node) else { return value };
        if home >= here || !(self.is_free(value, consumer, depth) || self.moves(value, depth)) {
            return value;
        }
        if let Some(&copy) = self.scopes[here].copies.get(&value).filter(|&&copy| self.is_current(copy)) {
            return copy;
        }
        let mut args: Args = self.f[node].args[..].into();
        for arg in &mut args {
            *self.scopes[here].uses.entry(*arg).or_default() += u32::from(self.uses[*arg] == 1);
            *arg = self.operand(*arg, node, depth + 1, nodes);
        }
        let place = self.f[node].place;
        let mut b = Builder::new(self.f, place);
        let copy = b.repeat(node, &args);
        nodes.push(copy);
        let copy = self.f.result(copy);
        self.sites[copy] = Some((here, self.epoch));
        self.scopes[here].copies.insert(value, copy);
        self.log.rewrote(place, "sunk");
        self.changed = true;
        copy
    }

    fn is_current(&self, value: ValueId) -> bool {
        self.sites[value].is_some_and(|(_, epoch)| epoch == self.epoch)
    }

    fn matrix_operands(&self, value: ValueId) -> impl Iterator<Item = ValueId> {
        let args = self.f.definition(value).into_iter().flat_map(|node| node.args.iter().copied());
        args.filter(|&arg| !self.f.ty(arg).is_scalar() && self.f.ty(arg) != Type::Null)
    }

    fn can_wait(&self, value: ValueId, depth: usize) -> bool {
        depth < MAX_DEPTH
            && self.is_current(value)
            && self.matrix_operands(value).all(|arg| !self.updated.contains(arg))
    }

    /// The outermost loop that lies between a value and here.
    fn loop_entered(&self, value: ValueId) -> Option<&Scope> {
        self.scopes.iter().skip(self.sites[value]?.0 + 1).find(|scope| scope.repeats)
    }

    /// Whether the pass of `consumer` computes a value at less cost than it would read it.
    fn is_free(&self, value: ValueId, consumer: NodeId, depth: usize) -> bool {
        let (f, op) = (&*self.f, &self.f[consumer].op);
        let appends = matches!(op, Op::Builtin(builtin) if builtin.is("cbind"));
        let streams = op.is_cellwise() || matches!(op, Op::Aggregate(..));
        let outermost = self.loop_entered(value);
        let innermost = outermost.and(self.scopes.iter().rfind(|scope| scope.repeats));
        let reads = |scope: &Scope, x| scope.uses.get(&x).is_some_and(|&uses| uses > 0);
        match Expr::of(f, value) {
            _ if !cost::is_fusable_matrix(f, value) || cost::is_small(f, value) => false,
            Expr::Fill(..) => streams || appends,
            _ if !self.can_wait(value, depth) => false,
            Expr::Seq(..) => streams,
            _ if cost::fuses(op) && self.is_too_large_to_store(value, outermost.is_some()) => true,
            Expr::Transpose(x) => matches!(op, Op::MatMul) && innermost.is_none_or(|scope| reads(scope, x)),
            // Stored, the outcome of a comparison may be sparse and spare its consumers most of their cells.
            Expr::Binary(op, ..) if outermost.is_some() && op.is_comparison() && op != BinaryOp::Ne => false,
            Expr::Unary(..) | Expr::Binary(..) if streams && cost::arithmetic(f, value) <= CHEAP_CELL => {
                let large: Args = self.matrix_operands(value).filter(|&x| !cost::is_small(f, x)).collect();
                let is_read = |x| outermost.or(self.scopes.last()).is_some_and(|scope| reads(scope, x));
                matches!(large[..], [x] if is_read(x) && f.stamp(x).shape() == f.stamp(value).shape())
            }
            _ => false,
        }
    }

    /// A product of unknown size is computed once more in a branch, but not again and again in a loop.
    fn is_too_large_to_store(&self, value: ValueId, enters_loop: bool) -> bool {
        let is_huge = self.f.stamp(value).cells().map_or(!enters_loop, |cells| cells >= HUGE_CELLS);
        is_huge && !self.stored.contains(value) && self.expansions.contains(value)
    }

    /// Whether only this branch needs a value, and taking it in stores nothing that was fused before.
    fn moves(&self, value: ValueId, depth: usize) -> bool {
        let uses_here = self.scopes.last().and_then(|scope| scope.uses.get(&value));
        uses_here == Some(&self.uses[value]) && self.loop_entered(value).is_none() && self.is_movable(value, depth)
    }

    fn is_movable(&self, value: ValueId, depth: usize) -> bool {
        let follows = |x| !cost::is_fusable_matrix(self.f, x) || (self.uses[x] == 1 && self.is_movable(x, depth + 1));
        let has_matrix = matches!(self.f.ty(value), Type::Matrix | Type::Frame);
        (has_matrix || matches!(self.f.ty(value), Type::List | Type::Str))
            && self.f.stamp(value).constant.is_none()
            && self.can_wait(value, depth)
            && (!has_matrix || self.matrix_operands(value).all(follows))
    }
}
