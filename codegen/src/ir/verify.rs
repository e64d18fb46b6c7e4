//! Checks the invariants that every pass relies on:
//!
//! - A node, a region and a value are each listed once, and a value knows its node.
//! - A value is used only after its definition, in the same region or one inside it.
//! - Each operator, call, branch and loop has as many arguments, parameters and results as its kind asks for.
//! - What flows into the result of a branch, or around a loop, fits the type that it flows into.

use cranelift_entity::EntitySet;

use super::{Function, NodeId, Op, Program, RegionId, ValueId};
use crate::builtins::Kind;

/// Lists every fault in the functions that the entries reach, one on a line.
pub fn verify(program: &Program) -> Result<(), String> {
    let mut faults = Vec::new();
    for id in program.callees_first() {
        let f = &program.functions[id];
        let (defined, visible, listed) = Default::default();
        Verifier { program, f, defined, visible, listed, faults: &mut faults }.region(f.body);
    }
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n")) }
}

struct Verifier<'a> {
    program: &'a Program,
    f: &'a Function,
    defined: EntitySet<ValueId>,
    visible: EntitySet<ValueId>,
    listed: EntitySet<NodeId>,
    faults: &'a mut Vec<String>,
}

impl Verifier<'_> {
    fn check(&mut self, holds: bool, fault: impl FnOnce() -> String) {
        if !holds {
            self.faults.push(format!("{}: {}", self.f.name, fault()));
        }
    }

    fn define(&mut self, values: &[ValueId], node: Option<NodeId>) {
        for &value in values {
            let fresh = self.defined.insert(value);
            self.check(fresh && self.f[value].node == node, || format!("{value} has another definition"));
            self.visible.insert(value);
        }
    }

    fn uses(&mut self, values: &[ValueId]) {
        for &value in values {
            self.check(self.visible.contains(value), || format!("{value} is used where it is not defined"));
        }
    }

    fn region(&mut self, id: RegionId) {
        let (f, region) = (self.f, &self.f[id]);
        self.define(&region.params, None);
        for &node in &region.nodes {
            let fresh = self.listed.insert(node);
            self.check(fresh, || format!("{node} is listed twice"));
            self.uses(&f[node].args);
            if fresh {
                f[node].op.regions().into_iter().for_each(|inner| self.region(inner));
            }
            let counts_agree = self.counts_agree(node);
            self.check(counts_agree, || format!("{node}, `{}`, has a wrong count of values", f[node].op.name()));
            if counts_agree {
                self.flows(node);
            }
            self.define(&f[node].results, Some(node));
        }
        self.uses(&region.results);
        for &value in region.params.iter().chain(region.nodes.iter().flat_map(|&node| &f[node].results)) {
            self.visible.remove(value);
        }
    }

    fn counts_agree(&self, id: NodeId) -> bool {
        let node = &self.f[id];
        let (args, results) = (node.args.len(), node.results.len());
        let signature = |f: &Function, region: RegionId| (f[region].params.len(), f[region].results.len());
        let has = |region, params, results| signature(self.f, region) == (params, results);
        match &node.op {
            Op::Const(_) | Op::Null => (args, results) == (0, 1),
            Op::Unary(_) | Op::Aggregate(..) | Op::Transpose | Op::Rows | Op::Cols | Op::Coerce(_) => {
                (args, results) == (1, 1)
            }
            Op::Binary(_) | Op::MatMul => (args, results) == (2, 1),
            Op::Select | Op::GetCell | Op::Fill | Op::Seq => (args, results) == (3, 1),
            Op::SetCell => (args, results) == (4, 1),
            Op::Slice => (args, results) == (5, 1),
            Op::AssignSlice => (args, results) == (6, 1),
            Op::Builtin(builtin) => {
                let fixed = builtin.params.iter().filter(|param| param.kind != Kind::Rest).count();
                results == builtin.results.len() && (args == fixed || (args > fixed && fixed < builtin.params.len()))
            }
            Op::Call(callee) => {
                let callee = &self.program.functions[*callee];
                signature(callee, callee.body) == (args, results)
            }
            Op::If { then, otherwise } => args == 1 && has(*then, 0, results) && has(*otherwise, 0, results),
            Op::While { condition, body } => args == results && has(*condition, args, 1) && has(*body, args, args),
            Op::For { body, parallel } => {
                args == results + 3
                    && has(*body, results + 1, results)
                    && parallel.as_ref().is_none_or(|merges| merges.len() == results)
            }
            Op::Fused(fused) => results == fused.plan.outputs.len() && fused.origins.len() == fused.plan.terms.len(),
        }
    }

    fn flows(&mut self, id: NodeId) {
        let (f, node) = (self.f, &self.f[id]);
        let (sources, targets): ([&[ValueId]; 2], Vec<&[ValueId]>) = match node.op {
            Op::If { then, otherwise } => ([&f[then].results, &f[otherwise].results], vec![&node.results]),
            Op::While { body, .. } | Op::For { body, .. } => {
                let params = node.op.regions().into_iter().map(|region| f[region].carried(node));
                ([node.initial(), &f[body].results], params.chain([&node.results[..]]).collect())
            }
            _ => return,
        };
        for (&from, &to) in sources.iter().flat_map(|from| targets.iter().flat_map(|to| from.iter().zip(*to))) {
            let (from_ty, to_ty) = (f.ty(from), f.ty(to));
            self.check(from_ty.fits(to_ty), || format!("{from}, a {from_ty}, flows into {to}, a {to_ty}"));
        }
    }
}
