//! One round of canonicalisation: the [`Editor`] over every node, and the control flow around them.
//!
//! Decided branches and loops give way to the region that runs, a branch that stops becomes a guard ahead of its
//! alternative, and what a condition implies is known wherever it holds.

use fusedml_kernel::{BinaryOp, UnaryOp};
use rustc_hash::FxHashMap;

use super::Log;
use super::editor::Editor;
use super::expr::Expr;
use super::loops::trip_count;
use crate::builtins::Effect;
use crate::ir::{Function, NodeId, Op, RegionId, Type, ValueId, infer};

/// The stamps must be current. Returns whether another round may find more.
pub fn run(f: &mut Function, log: &mut Log, last_round: bool) -> bool {
    let body = f.body;
    let mut walk = Walk { e: Editor::new(f, log, last_round), facts: FxHashMap::default() };
    walk.region(body, None);
    walk.e.changed
}

/// Whether a region that is entered always ends the run.
pub fn stops(f: &Function, region: RegionId) -> bool {
    f[region].nodes.iter().any(|&node| is_stop(f, node))
}

fn is_stop(f: &Function, node: NodeId) -> bool {
    matches!(f[node].op, Op::Builtin(builtin) if builtin.is("stop"))
}

struct Walk<'a> {
    e: Editor<'a>,
    /// The constant that a value equals, from some point to the end of a region.
    facts: FxHashMap<ValueId, (ValueId, RegionId)>,
}

impl Walk<'_> {
    fn region(&mut self, region: RegionId, condition: Option<(ValueId, bool)>) {
        let outer = self.e.enter(region);
        if let Some((test, holds)) = condition {
            self.assume(test, holds);
        }
        let results = self.splice(region);
        self.e.f[region].results = results;
        self.e.leave(outer);
    }

    /// Moves a region's nodes into the current one, and gives its results.
    fn splice(&mut self, region: RegionId) -> Vec<ValueId> {
        for node in std::mem::take(&mut self.e.f[region].nodes) {
            for index in 0..self.e[node].args.len() {
                self.e.f[node].args[index] = self.known(self.e[node].args[index]);
            }
            match self.e[node].op {
                Op::If { then, otherwise } => self.branch(node, then, otherwise),
                Op::While { body, .. } | Op::For { body, .. } => self.repeat(node, body),
                _ => self.e.operator(node),
            }
        }
        self.e[region].results.iter().map(|&result| self.e.resolve(result)).collect()
    }

    fn known(&self, value: ValueId) -> ValueId {
        let value = self.e.resolve(value);
        self.facts.get(&value).filter(|&&(_, region)| self.e.is_open(region)).map_or(value, |&(constant, _)| constant)
    }

    fn assume(&mut self, test: ValueId, holds: bool) {
        let mut pending = vec![(test, holds)];
        while let Some((test, holds)) = pending.pop() {
            if self.e.ty(test) != Type::Bool || self.e.stamp(self.known(test)).constant.is_some() {
                continue;
            }
            self.facts.insert(test, (self.e.constant(holds), self.e.region()));
            match (Expr::of(&self.e, test), holds) {
                (Expr::Unary(UnaryOp::Not, x), _) => pending.push((x, !holds)),
                (Expr::Binary(BinaryOp::And, a, b), true) | (Expr::Binary(BinaryOp::Or, a, b), false) => {
                    pending.extend([(a, holds), (b, holds)]);
                }
                (Expr::Binary(BinaryOp::Eq, x, constant), true) | (Expr::Binary(BinaryOp::Ne, x, constant), false)
                    if self.e.stamp(constant).constant.is_some()
                        && self.e.ty(x) == self.e.ty(constant)
                        && (self.e.ty(x) == Type::Str || self.is_small_integer(constant)) =>
                {
                    self.facts.insert(x, (constant, self.e.region()));
                }
                _ => {}
            }
        }
    }

    /// Integers compare as doubles, so two large ones may be equal and yet differ.
    fn is_small_integer(&self, value: ValueId) -> bool {
        self.e.ty(value) == Type::Int && self.e.number(value).is_some_and(|x| x.abs() < 1e15)
    }

    fn replace_all(&mut self, old: &[ValueId], new: &[ValueId]) {
        old.iter().zip(new).for_each(|(&old, &new)| self.e.replace(old, new));
        self.e.changed = true;
    }

    /// Puts a region in the place of the node that holds it.
    fn dissolve(&mut self, results: &[ValueId], region: RegionId, args: &[ValueId]) {
        self.replace_all(&self.e[region].params.clone(), args);
        let values = self.splice(region);
        self.replace_all(results, &values);
    }

    fn branch(&mut self, node: NodeId, then: RegionId, otherwise: RegionId) {
        let (test, results) = (self.e[node].args[0], self.e[node].results.clone());
        if let Some(decided) = self.e.number(test) {
            return self.dissolve(&results, if decided != 0.0 { then } else { otherwise }, &[]);
        }
        let guard = [(then, otherwise, true), (otherwise, then, false)].into_iter().find(|arms| stops(&self.e, arms.0));
        if let Some((stopping, going, stops_if)) = guard {
            return self.guard(node, stopping, going, stops_if);
        }
        self.region(then, Some((test, true)));
        self.region(otherwise, Some((test, false)));
        for (index, &result) in results.iter().enumerate() {
            let [a, b] = [then, otherwise].map(|region| self.e[region].results[index]);
            let stamp = self.e.stamp(a).meet(self.e.stamp(b));
            infer::set(self.e.f, result, stamp);
            if a == b && self.e.is_used(result) {
                self.replace_all(&[result], &[a]);
            }
        }
        self.e.keep(node);
    }

    /// Leaves only the arm that stops in the branch, so that the other can fuse with what follows.
    fn guard(&mut self, node: NodeId, stopping: RegionId, going: RegionId, stops_if: bool) {
        let (test, results) = (self.e[node].args[0], std::mem::take(&mut self.e.f[node].results));
        let reached = self.e[stopping].nodes.iter().take_while(|&&inner| !is_stop(&self.e, inner)).count() + 1;
        self.e.f[stopping].nodes.truncate(reached);
        self.e.f[stopping].results.clear();
        self.region(stopping, Some((test, stops_if)));
        self.e.keep(node);
        self.assume(test, !stops_if);
        if !results.is_empty() || !self.e[going].nodes.is_empty() {
            self.dissolve(&results, going, &[]);
            self.e.f[going].results.clear();
        }
    }

    fn repeat(&mut self, node: NodeId, body: RegionId) {
        let (initial, results) = (self.e[node].initial().to_vec(), self.e[node].results.clone());
        match (&self.e[node].op, trip_count(&self.e, node)) {
            (&Op::While { condition, .. }, _) if self.e.number(self.e[condition].results[0]) == Some(0.0) => {
                self.dissolve(&[], condition, &initial);
                return self.replace_all(&results, &initial);
            }
            (_, Some(0)) => return self.replace_all(&results, &initial),
            (_, Some(1)) => {
                let counter = self.e.build(Expr::Coerce(Type::Int, self.e[node].args[0]));
                return self.dissolve(&results, body, &[&[counter], &initial[..]].concat());
            }
            _ => {}
        }
        let regions = self.e[node].op.regions();
        for index in self.unchanging(node, body) {
            for &region in &regions {
                self.replace_all(&[self.e[region].carried(&self.e[node])[index]], &[initial[index]]);
            }
            self.replace_all(&[results[index]], &[initial[index]]);
        }
        if self.e.effect(node) == Effect::Clock {
            self.e.read_clock();
        }
        for region in regions {
            self.region(region, None);
        }
        let is_new = |index: usize| self.e.resolve(results[index]) == results[index];
        self.e.changed |= self.unchanging(node, body).into_iter().any(is_new);
        self.e.keep(node);
    }

    /// The positions of the carried values that every iteration hands on as it found them.
    fn unchanging(&self, node: NodeId, body: RegionId) -> Vec<usize> {
        let (node, body) = (&self.e[node], &self.e[body]);
        let unchanged = |&index: &usize| {
            [body.carried(node)[index], node.initial()[index]].contains(&self.e.resolve(body.results[index]))
        };
        (0..node.results.len()).filter(unchanged).collect()
    }
}
