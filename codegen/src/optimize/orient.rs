//! Turns wide matrices on their side, where samples are columns.
//!
//! A pass goes over rows, so `W %*% tanh(V %*% X)` needs each step whole, while `tanh(t(X) %*% t(V)) %*% t(W)` is one
//! pass. The wide values that flow into each other are turned together or not at all. A turned value keeps its number and
//! holds the transpose; each use that expects the other way gets a `t`.

use cranelift_entity::{EntityRef, EntitySet, SecondaryMap};
use fusedml_kernel::{AggOp, Axis};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Log;
use super::builder::Builder;
use super::expr::Expr;
use super::loops::trip_count;
use crate::builtins::Effect;
use crate::classes::Classes;
use crate::ir::{Function, NodeId, Op, RegionId, Type, ValueId, infer};

/// What turning gains for each cell, in reads of it: where a product or an aggregate over columns takes a stored
/// matrix, and where it takes one that then need not be stored.
const READ_BY_ROWS: f64 = 1.0;
const NOT_STORED: f64 = 3.0;
/// What it loses where a pass reads a transpose in place, and where one must be copied.
const READ_TURNED: f64 = -0.5;
const COPIED: f64 = -3.0;
const NEVER: f64 = f64::NEG_INFINITY;
const GUESSED_TRIPS: u64 = 10;
/// An operand of up to this many cells costs nothing to turn.
const SMALL_CELLS: u64 = 1 << 14;

pub fn run(f: &mut Function, log: &mut Log) -> bool {
    let (epochs, gains, entered) = Default::default();
    let mut survey = Survey { f, classes: Classes::new(f.values.len()), epochs, epoch: 0, gains, entered };
    survey.region(f.body, 1.0);
    let turned = survey.worthwhile();
    if turned.iter().next().is_none() || !log.allows_rewrite() {
        return false;
    }
    turn(f, log, f.body, &turned, &[]);
    for value in turned.iter() {
        f[value].name = f[value].name.take().map(|name| format!("t_{name}"));
    }
    infer::function(f);
    true
}

struct Survey<'a> {
    f: &'a Function,
    classes: Classes,
    /// For each value that could be turned, how often the clock may have been read before it.
    epochs: SecondaryMap<ValueId, Option<u32>>,
    epoch: u32,
    gains: Vec<(ValueId, f64)>,
    /// The other wide values that each region reads.
    entered: FxHashSet<(RegionId, ValueId)>,
}

impl Survey<'_> {
    fn worthwhile(mut self) -> EntitySet<ValueId> {
        let mut totals: FxHashMap<usize, f64> = FxHashMap::default();
        for (value, gain) in self.gains {
            *totals.entry(self.classes.find(value.index())).or_default() += gain;
        }
        let candidates = self.epochs.iter().filter(|(_, epoch)| epoch.is_some()).map(|(value, _)| value);
        let gains = |value: &ValueId| totals.get(&self.classes.find(value.index())).is_some_and(|&sum| sum > 0.0);
        let mut turned = EntitySet::new();
        turned.extend(candidates.filter(gains));
        turned
    }

    fn cells(&self, value: ValueId) -> f64 {
        self.f.stamp(value).cells().unwrap_or(1) as f64
    }

    /// `repeats` estimates how often the region runs.
    fn region(&mut self, region: RegionId, repeats: f64) {
        for &id in &self.f[region].nodes {
            match self.f[id].op {
                Op::If { .. } | Op::While { .. } | Op::For { .. } => self.control(id, repeats),
                _ => self.operator(region, id, repeats),
            }
        }
        if region == self.f.body {
            self.f[region].results.iter().for_each(|&result| _ = self.flow(result, None, COPIED, 1.0));
        }
    }

    fn operator(&mut self, region: RegionId, id: NodeId, repeats: f64) {
        let (f, node) = (self.f, &self.f[id]);
        self.epoch += u32::from(f.own_effect(id) == Effect::Clock);
        let Some(&value) = node.results.first().filter(|_| can_turn(f, id)) else {
            let gain = |arg| match node.op {
                Op::MatMul if arg == node.args[0] => READ_BY_ROWS,
                Op::MatMul => READ_TURNED,
                Op::Aggregate(op, _) if !matches!(op, AggOp::IndexMax | AggOp::IndexMin) => 0.0,
                Op::Transpose => 0.0,
                _ => COPIED,
            };
            return node.args.iter().for_each(|&arg| _ = self.flow(arg, None, gain(arg), repeats));
        };
        self.epochs[value] = Some(self.epoch);
        let is_across = matches!(node.op, Op::MatMul | Op::Aggregate(..));
        for &arg in node.args.iter().filter(|&&arg| f.stamp(arg).is_wide()) {
            if !self.flow(arg, Some(value), if is_across { NOT_STORED } else { 0.0 }, repeats) {
                let is_new = self.entered.insert((region, arg));
                let gain = f64::from(is_across) * READ_BY_ROWS + f64::from(is_new) * READ_TURNED;
                self.gains.push((value, gain * self.cells(arg) * repeats));
            }
        }
    }

    fn control(&mut self, id: NodeId, repeats: f64) {
        let (f, node) = (self.f, &self.f[id]);
        let is_loop = node.op.loop_body().is_some();
        let (before, has_clock) = (self.epoch, f.effect(id) == Effect::Clock);
        let may_turn = !has_clock && !matches!(node.op, Op::For { parallel: Some(_), .. });
        self.epoch += u32::from(has_clock);
        for (index, &result) in node.results.iter().enumerate().filter(|&(_, &x)| may_turn && f.stamp(x).is_wide()) {
            for merged in f.merged(id, index) {
                self.epochs[merged] = Some(before);
                self.classes.join(result.index(), merged.index());
            }
        }
        let inner = repeats * if is_loop { trip_count(f, id).unwrap_or(GUESSED_TRIPS) as f64 } else { 1.0 };
        node.op.regions().into_iter().for_each(|region| self.region(region, inner));
        for (index, &result) in node.results.iter().enumerate() {
            let user = self.epochs[result].map(|_| result);
            for (value, repeats) in f.incoming(id, index).into_iter().zip([repeats, inner]) {
                if !self.flow(value, user, if user.is_some() { 0.0 } else { COPIED }, repeats) && user.is_some() {
                    // What a call, a branch or a loop gives may be a variable that has no value yet.
                    let is_set = |op: &Op| op.regions().is_empty() && !matches!(op, Op::Call(_) | Op::Null);
                    let gain = if f.definition(value).is_some_and(|node| is_set(&node.op)) { COPIED } else { NEVER };
                    self.gains.push((result, gain * self.cells(value) * repeats.max(1.0)));
                }
            }
        }
    }

    /// Notes a use of a value that could be turned, and says whether that ties it to `user`.
    fn flow(&mut self, value: ValueId, user: Option<ValueId>, gain: f64, repeats: f64) -> bool {
        let Some(epoch) = self.epochs[value] else { return false };
        // Turning it before the clock is read would move work out of what is timed.
        let is_current = epoch == self.epoch;
        self.gains.push((value, if is_current { gain * self.cells(value) * repeats } else { NEVER }));
        user.filter(|_| is_current).map(|user| self.classes.join(value.index(), user.index())).is_some()
    }
}

/// Whether a node gives a wide matrix, whose transpose follows as well from those of its operands.
fn can_turn(f: &Function, id: NodeId) -> bool {
    let fits = |&value: &ValueId| {
        let stamp = f.stamp(value);
        stamp.ty.is_number()
            || (stamp.is_wide() && !stamp.is_sparse())
            || stamp.cells().is_some_and(|n| n <= SMALL_CELLS)
    };
    let value = f.result(id);
    let has_twin = match Expr::of(f, value) {
        Expr::Aggregate(op, axis, _) => axis == Axis::Col && !matches!(op, AggOp::IndexMax | AggOp::IndexMin),
        Expr::Unary(..) | Expr::Binary(..) | Expr::Select(..) | Expr::MatMul(..) | Expr::Fill(..) => true,
        _ => false,
    };
    has_twin && f.stamp(value).is_wide() && f[id].args.iter().all(fits) && !f.can_fail(id)
}

/// `flows_into` are the values that the region's results become.
fn turn(f: &mut Function, log: &mut Log, region: RegionId, turned: &EntitySet<ValueId>, flows_into: &[ValueId]) {
    let place = f.place;
    let mut b = Builder::new(f, place);
    let oriented = |b: &mut Builder, value: ValueId, is_wanted_turned: bool| {
        let is_right = turned.contains(value) == is_wanted_turned || b.f.ty(value) != Type::Matrix;
        if is_right { value } else { b.build(Expr::Transpose(value)) }
    };
    for id in std::mem::take(&mut b.f[region].nodes) {
        let node = b.f[id].clone();
        let (regions, is_turned) = (node.op.regions(), |at: usize| turned.contains(node.results[at]));
        let carried = if node.op.loop_body().is_some() { node.results.len() } else { 0 };
        let turns = regions.is_empty() && node.results.len() == 1 && is_turned(0);
        b.place = node.place;
        for (at, &arg) in node.args.iter().enumerate() {
            let slot = (at + carried).checked_sub(node.args.len());
            b.f[id].args[at] = oriented(&mut b, arg, turns || slot.is_some_and(is_turned));
        }
        if turns {
            match node.op {
                Op::Aggregate(op, _) => b.f[id].op = Op::Aggregate(op, Axis::Row),
                Op::MatMul => b.f[id].args.swap(0, 1),
                Op::Fill => b.f[id].args.swap(1, 2),
                _ => {}
            }
            log.rewrote(node.place, "turned");
        }
        for inner in regions {
            let is_condition = node.op.loop_body().is_some_and(|body| body != inner);
            turn(b.f, log, inner, turned, if is_condition { &[] } else { &node.results });
        }
        b.nodes.push(id);
    }
    for (at, result) in b.f[region].results.clone().into_iter().enumerate() {
        b.f[region].results[at] = oriented(&mut b, result, flows_into.get(at).is_some_and(|&to| turned.contains(to)));
    }
    f[region].nodes = b.nodes;
}
