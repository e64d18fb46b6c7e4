//! The toolkit that rewrite rules are written with.
//!
//! The editor lists a function's nodes anew, in order. Each node gets its stamp, and is then folded, rewritten by the
//! first rule that applies, or merged with an equal one. The nodes that a rule builds take the same way.

use std::collections::hash_map::Entry;
use std::ops::Deref;

use cranelift_entity::{EntityRef, EntitySet, SecondaryMap};
use fusedml_kernel::{BinaryOp, Scalar};
use rustc_hash::FxHashMap;

use super::expr::{Args, Expr};
use super::{Log, rules};
use crate::builtins::{self, Effect};
use crate::ir::{Dim, Function, NodeId, Op, RegionId, Type, ValueId, infer};
use crate::source::PlaceId;

/// How deeply the nodes that rules build are themselves rewritten. What is left waits for the next round.
const MAX_RULE_DEPTH: usize = 24;

pub struct Editor<'a> {
    pub f: &'a mut Function,
    pub log: &'a mut Log,
    /// Whether another round may find more.
    pub changed: bool,
    /// In the last round, rules may hide that two extents are equal.
    pub last_round: bool,
    replacements: SecondaryMap<ValueId, Option<ValueId>>,
    /// Never too low, except that a node which a rule has just built may have none yet.
    uses: SecondaryMap<ValueId, u32>,
    updated: EntitySet<ValueId>,
    sites: SecondaryMap<ValueId, Option<Site>>,
    here: Site,
    /// The regions whose values may be used here.
    open: EntitySet<RegionId>,
    /// The nodes of the current region so far.
    nodes: Vec<NodeId>,
    /// With a region where reuse in another one would part the node from its consumers.
    computed: FxHashMap<(Key, Option<RegionId>), NodeId>,
    constants: FxHashMap<ConstantKey, ValueId>,
    /// Constants, which all go at the start of the function.
    prologue: Vec<NodeId>,
    /// The `nrow` and `ncol` of a value, which go right after it so that they do not keep it alive.
    sizes: FxHashMap<ValueId, [Option<NodeId>; 2]>,
    place: PlaceId,
    depth: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Site {
    region: RegionId,
    /// How many times the clock may have been read before it.
    epoch: u32,
}

/// Where the editor was before it entered a region.
pub struct Outer(Site, Vec<NodeId>);

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Operator(Expr),
    Builtin(usize, Args),
}

#[derive(PartialEq, Eq, Hash)]
enum ConstantKey {
    Bits(Type, u64),
    Text(std::sync::Arc<str>),
}

impl Deref for Editor<'_> {
    type Target = Function;

    fn deref(&self) -> &Function {
        self.f
    }
}

/// What rules call.
impl Editor<'_> {
    /// How a value is computed. What lies beyond a call of `time()` is opaque, unless it is a constant matrix.
    pub fn expr(&self, value: ValueId) -> Expr {
        let expr = Expr::of(self.f, value);
        let stale = self.sites[value].is_some_and(|site| site.epoch != self.here.epoch);
        if stale && !matches!(expr, Expr::Fill(..)) { Expr::Opaque } else { expr }
    }

    /// [`Self::expr`] of a value that is computed in this region for one use, so that a rewrite can take it apart
    /// without doing its work twice, or more often.
    pub fn sole(&self, value: ValueId) -> Expr {
        let alone = self.uses[value] <= 1 && self.sites[value] == Some(self.here);
        if alone { self.expr(value) } else { Expr::Opaque }
    }

    /// The arguments of the node that computes a value.
    pub fn args(&self, value: ValueId) -> Args {
        self.definition(value).map(|node| node.args[..].into()).unwrap_or_default()
    }

    pub fn is_matrix(&self, value: ValueId) -> bool {
        self.stamp(value).is_matrix()
    }

    pub fn number(&self, value: ValueId) -> Option<f64> {
        self.stamp(value).number()
    }

    pub fn shape(&self, value: ValueId) -> (Dim, Dim) {
        self.stamp(value).shape()
    }

    /// Whether `value` is proven to broadcast to `target` and leave its shape as it is.
    pub fn broadcasts(&self, value: ValueId, target: ValueId) -> bool {
        self.stamp(value).broadcasts_to(self.stamp(target))
    }

    /// Whether computing a value is proven to succeed.
    pub fn succeeds(&self, value: ValueId) -> bool {
        self[value].node.is_none_or(|node| !self.can_fail(node))
    }

    /// Whether reading a value later than the script does would force an update of it to copy it.
    pub fn is_updated(&self, value: ValueId) -> bool {
        self.updated.contains(value)
    }

    pub fn build(&mut self, expr: Expr) -> ValueId {
        let (op, args) = expr.into_parts();
        self.op(op, &args)
    }

    /// Builds a node whose errors name the place of `original`, since it takes over its checks.
    pub fn build_for(&mut self, original: ValueId, expr: Expr) -> ValueId {
        let place = self.definition(original).map_or(self.place, |node| node.place);
        let outer = std::mem::replace(&mut self.place, place);
        let value = self.build(expr);
        self.place = outer;
        value
    }

    pub fn builtin(&mut self, name: &str, args: &[ValueId]) -> Option<ValueId> {
        Some(self.op(Op::Builtin(builtins::find(name)?), args))
    }

    pub fn op(&mut self, op: Op, args: &[ValueId]) -> ValueId {
        let node = self.f.new_node(op, args, self.place);
        args.iter().for_each(|&arg| self.uses[arg] += 1);
        self.operator(node);
        self.resolve(self.result(node))
    }

    pub fn constant(&mut self, value: impl Into<Scalar>) -> ValueId {
        self.op(Op::Const(value.into()), &[])
    }

    pub fn null(&mut self) -> ValueId {
        self.op(Op::Null, &[])
    }

    /// A number as the cell of a matrix would hold it.
    pub fn double(&mut self, number: ValueId) -> ValueId {
        self.build(Expr::Coerce(Type::Double, number))
    }

    /// A matrix of the shape of `like`, with one number in every cell.
    pub fn fill_like(&mut self, cell: ValueId, like: ValueId) -> ValueId {
        let (rows, cols) = (self.build(Expr::Rows(like)), self.build(Expr::Cols(like)));
        self.build(Expr::Fill(cell, rows, cols))
    }
}

/// What the walk over a function calls.
impl<'a> Editor<'a> {
    pub fn new(f: &'a mut Function, log: &'a mut Log, last_round: bool) -> Self {
        Self {
            changed: false,
            last_round,
            replacements: SecondaryMap::with_capacity(f.values.len()),
            uses: f.use_counts(),
            updated: f.updated_values(),
            sites: SecondaryMap::with_capacity(f.values.len()),
            here: Site { region: f.body, epoch: 0 },
            open: EntitySet::new(),
            nodes: Vec::new(),
            computed: FxHashMap::default(),
            constants: FxHashMap::default(),
            prologue: Vec::new(),
            sizes: FxHashMap::default(),
            place: f.place,
            depth: 0,
            f,
            log,
        }
    }

    /// Starts to list a region's nodes anew.
    pub fn enter(&mut self, region: RegionId) -> Outer {
        let outer = Outer(self.here, std::mem::take(&mut self.nodes));
        self.here.region = region;
        self.open.insert(region);
        for param in self[region].params.clone() {
            self.define(param);
        }
        outer
    }

    /// Gives the current region the nodes that were kept and built since it was entered.
    pub fn leave(&mut self, Outer(site, outer_nodes): Outer) {
        let (region, kept) = (self.here.region, std::mem::replace(&mut self.nodes, outer_nodes));
        self.open.remove(region);
        self.here = Site { epoch: self.here.epoch, ..site };
        let mut nodes = if region == self.body { std::mem::take(&mut self.prologue) } else { Vec::new() };
        let sizes = |values: &[ValueId], nodes: &mut Vec<NodeId>| {
            nodes.extend(values.iter().filter_map(|value| self.sizes.get(value)).flatten().flatten());
        };
        sizes(&self[region].params, &mut nodes);
        for node in kept {
            nodes.push(node);
            sizes(&self[node].results, &mut nodes);
        }
        self.f[region].nodes = nodes;
    }

    pub fn region(&self) -> RegionId {
        self.here.region
    }

    pub fn is_open(&self, region: RegionId) -> bool {
        self.open.contains(region)
    }

    pub fn is_used(&self, value: ValueId) -> bool {
        self.uses[value] > 0
    }

    /// Nothing computed so far may be reused from here on.
    pub fn read_clock(&mut self) {
        self.here.epoch += 1;
    }

    /// What stands for a value now.
    pub fn resolve(&self, mut value: ValueId) -> ValueId {
        while let Some(replacement) = self.replacements[value] {
            value = replacement;
        }
        value
    }

    pub fn replace(&mut self, old: ValueId, new: ValueId) {
        self.replacements[old] = Some(new);
        self.uses[new] = self.uses[new].saturating_add(self.uses[old]);
        if self.is_updated(old) {
            self.updated.insert(new);
        }
        if self[new].name.is_none() && self.stamp(new).constant.is_none() && self.ty(new) != Type::Null {
            self.f[new].name = self.f[old].name.take();
        }
    }

    /// Lists a node as it is.
    pub fn keep(&mut self, node: NodeId) {
        self.nodes.push(node);
        for result in self[node].results.clone() {
            self.define(result);
        }
    }

    /// Replaces a value whose stamp says all about it.
    fn define(&mut self, value: ValueId) {
        self.sites[value] = Some(self.here);
        let stamp = self.stamp(value);
        let is_literal = self.definition(value).is_some_and(|node| matches!(node.op, Op::Fill));
        if !self.is_used(value) || self.replacements[value].is_some() {
            return;
        }
        if let Some(constant) = stamp.constant.clone() {
            let constant = self.constant(constant);
            self.replace(value, constant);
        } else if let (Some(cell), Dim::Const(rows), Dim::Const(cols)) = (stamp.fill, stamp.rows, stamp.cols)
            && !is_literal
            && self.succeeds(value)
        {
            let [cell, rows, cols] =
                [Scalar::Double(cell.0), (rows as i64).into(), (cols as i64).into()].map(|x| self.constant(x));
            let fill = self.build(Expr::Fill(cell, rows, cols));
            self.replace(value, fill);
        }
    }

    /// Simplifies a node that holds no region, and whose arguments have been resolved.
    pub fn operator(&mut self, node: NodeId) {
        if let Op::Const(_) | Op::Null = self[node].op {
            return self.intern(node);
        }
        infer::node(self.f, node);
        let effect = self.own_effect(node);
        if effect == Effect::Clock {
            self.read_clock();
        }
        if effect != Effect::Pure || self.must_fail(node) {
            return self.keep(node);
        }
        let outer = std::mem::replace(&mut self.place, self.f[node].place);
        let simpler = if let [result] = self[node].results[..] { self.simpler(result) } else { None };
        if let Some(simpler) = simpler {
            self.substitute(node, &[simpler]);
        } else if !self.measure(node) {
            self.merge(node);
        }
        self.place = outer;
    }

    fn substitute(&mut self, node: NodeId, values: &[ValueId]) {
        for arg in self[node].args.clone() {
            self.uses[arg] = self.uses[arg].saturating_sub(1);
        }
        for (old, &new) in self[node].results.clone().into_iter().zip(values) {
            self.replace(old, new);
        }
    }

    fn simpler(&mut self, value: ValueId) -> Option<ValueId> {
        if let Some(constant) = self.stamp(value).constant.clone() {
            return Some(self.constant(constant));
        }
        self.changed |= self.depth >= MAX_RULE_DEPTH;
        if self.depth >= MAX_RULE_DEPTH || !self.log.allows_rewrite() {
            return None;
        }
        self.depth += 1;
        let rewritten = rules::apply(self, value);
        self.depth -= 1;
        let (rule, simpler) = rewritten?;
        self.log.rewrote(self.place, rule);
        self.changed = true;
        Some(simpler)
    }

    fn intern(&mut self, node: NodeId) {
        let key = match &self[node].op {
            Op::Const(Scalar::Str(text)) => ConstantKey::Text(text.clone()),
            Op::Const(Scalar::Double(x)) => ConstantKey::Bits(Type::Double, x.to_bits()),
            Op::Const(whole) => ConstantKey::Bits(whole.ty().into(), whole.to_int().unwrap_or_default() as u64),
            _ => ConstantKey::Bits(Type::Null, 0),
        };
        let value = self.result(node);
        match *self.constants.entry(key).or_insert(value) {
            known if known != value => self.replace(value, known),
            _ => {
                infer::node(self.f, node);
                self.prologue.push(node);
            }
        }
    }

    /// Takes `nrow` and `ncol` from the value that the extent's symbol is named after.
    fn measure(&mut self, node: NodeId) -> bool {
        let (Op::Rows | Op::Cols, &[size]) = (&self[node].op, &self[node].results[..]) else { return false };
        let extent @ Dim::Symbol(symbol) = self.stamp(size).extent else { return false };
        let (origin, axis) = (ValueId::new(symbol as usize / 2), symbol as usize % 2);
        let visible = |site: &Site| self.is_open(site.region) && self.replacements[origin].is_none();
        let Some(site) = self.sites[origin].filter(visible) else { return false };
        let stamp = self.stamp(origin);
        if stamp.extent == extent {
            let known = self.build(Expr::Coerce(Type::Int, origin));
            self.substitute(node, &[known]);
        } else if [stamp.rows, stamp.cols][axis] != extent {
            return false;
        } else if let Some(known) = self.sizes.entry(origin).or_default()[axis] {
            self.substitute(node, &[self.result(known)]);
        } else {
            self.sizes.entry(origin).or_default()[axis] = Some(node);
            self.f[node].op = [Op::Rows, Op::Cols][axis].clone();
            self.f[node].args[0] = origin;
            self.sites[size] = Some(site);
        }
        true
    }

    /// Reuses an equal node, or lists this one.
    fn merge(&mut self, node: NodeId) {
        let Some(&first) = self[node].results.first() else { return self.keep(node) };
        let key = match (&self[node].op, Expr::of(self.f, first)) {
            (Op::Builtin(builtin), _) => Key::Builtin(builtin.index, self[node].args[..].into()),
            (_, Expr::Opaque) => return self.keep(node),
            (_, Expr::Binary(op, a, b)) if commutes(op, self.ty(first)) => {
                Key::Operator(Expr::Binary(op, a.min(b), a.max(b)))
            }
            (_, expr) => Key::Operator(expr),
        };
        let scope = Some(self.here.region).filter(|_| super::cost::is_virtual(self.f, first));
        match self.computed.entry((key, scope)) {
            Entry::Occupied(mut entry) => {
                let known = self.f[*entry.get()].results.clone();
                let usable = |site: Site| self.open.contains(site.region) && site.epoch == self.here.epoch;
                if self.sites[known[0]].is_some_and(usable) {
                    return self.substitute(node, &known);
                }
                entry.insert(node);
            }
            Entry::Vacant(entry) => _ = entry.insert(node),
        }
        self.keep(node);
    }
}

fn commutes(op: BinaryOp, result: Type) -> bool {
    let arithmetic = op == BinaryOp::Mul || (op == BinaryOp::Add && (result.is_number() || result == Type::Matrix));
    arithmetic || op.is_logical() || matches!(op, BinaryOp::Eq | BinaryOp::Ne)
}
