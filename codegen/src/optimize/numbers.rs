//! Makes a double of a number whose type depends on the path taken, as `s = 0` does before `s = s + 0.5` in a loop,
//! wherever nothing can tell an integer from the double that equals it.

use cranelift_entity::{EntitySet, SecondaryMap};
use fusedml_kernel::{BinaryOp, UnaryOp};
use smallvec::SmallVec;

use super::Log;
use super::builder::{Builder, carry};
use super::expr::Expr;
use super::loops::is_entered;
use crate::builtins::Kind;
use crate::ir::{Function, NodeId, Op, RegionId, Stamp, Type, ValueId};

pub fn run(f: &mut Function, log: &mut Log) -> bool {
    let is_mixed = |node: NodeId| f[node].results.iter().any(|&result| f.ty(result) == Type::Number);
    if !f.nodes_within(f.body).any(is_mixed) {
        return false;
    }
    let (observed, uses) = (observed(f), f.use_counts());
    let mut pass = Numbers { f, log, observed, uses, changed: false };
    pass.region(pass.f.body);
    pass.changed
}

/// The values whose type may show: in a text, a list, a call, or the type of another such value.
fn observed(f: &Function) -> EntitySet<ValueId> {
    let mut pending = f[f.body].results.clone();
    let mut takes_type_from: SecondaryMap<ValueId, SmallVec<[ValueId; 2]>> = SecondaryMap::new();
    for id in f.nodes_within(f.body) {
        let node = &f[id];
        let has = |test: fn(Type) -> bool| node.args.iter().any(|&arg| test(f.ty(arg)));
        match node.op {
            Op::If { .. } | Op::While { .. } | Op::For { .. } => {
                let is_entered = node.op.loop_body().is_some() && is_entered(f, id);
                for index in 0..node.results.len() {
                    let incoming = f.incoming(id, index);
                    f.merged(id, index).into_iter().for_each(|value| takes_type_from[value].extend(incoming));
                    if is_entered {
                        takes_type_from[node.results[index]] = incoming[1..].into();
                    }
                }
            }
            Op::Binary(_) | Op::Select if has(|ty| !ty.is_number() && ty != Type::Matrix) => pending.extend(&node.args),
            Op::Binary(_) | Op::Select if has(|ty| ty == Type::Matrix) => {}
            Op::Binary(_) if has(|ty| ty == Type::Double) => {}
            // Only integers fail on a zero divisor.
            Op::Binary(BinaryOp::Mod | BinaryOp::IntDiv) => pending.extend(&node.args),
            Op::Binary(op) if op.is_comparison() || op.is_logical() || matches!(op, BinaryOp::Div | BinaryOp::Pow) => {}
            Op::Binary(_) | Op::Unary(UnaryOp::Neg) => takes_type_from[node.results[0]] = node.args[..].into(),
            Op::Select => takes_type_from[node.results[0]] = node.args[1..].into(),
            Op::Coerce(Type::Bool | Type::Int | Type::Double) => {}
            Op::Unary(_) | Op::Slice | Op::GetCell | Op::SetCell | Op::Fill | Op::Seq => {}
            Op::AssignSlice if f.stamp(node.args[0]).is_matrix() => {}
            Op::Builtin(builtin) => {
                let kinds = builtin.params.iter().map(|param| param.kind).chain(std::iter::repeat(Kind::Rest));
                let converts = |kind| matches!(kind, Kind::Int | Kind::Double | Kind::MaybeInt | Kind::MaybeDouble);
                pending.extend(node.args.iter().zip(kinds).filter(|&(_, kind)| !converts(kind)).map(|(arg, _)| arg));
            }
            _ => pending.extend(&node.args),
        }
    }
    let mut observed = EntitySet::new();
    while let Some(value) = pending.pop() {
        if observed.insert(value) {
            pending.extend(&takes_type_from[value]);
        }
    }
    observed
}

struct Numbers<'a> {
    f: &'a mut Function,
    log: &'a mut Log,
    observed: EntitySet<ValueId>,
    uses: SecondaryMap<ValueId, u32>,
    changed: bool,
}

impl Numbers<'_> {
    fn region(&mut self, region: RegionId) {
        let mut nodes = Vec::new();
        for node in std::mem::take(&mut self.f[region].nodes) {
            let regions = self.f[node].op.regions();
            regions.iter().for_each(|&inner| self.region(inner));
            for index in 0..self.f[node].results.len() {
                if self.f.ty(self.f[node].results[index]) == Type::Number && self.convert(node, index, &mut nodes) {
                    self.log.rewrote(self.f[node].place, "number_to_double");
                    self.changed = true;
                }
            }
            nodes.push(node);
        }
        self.f[region].nodes = nodes;
    }

    /// Converts a value at the end of a list of nodes.
    fn double(&mut self, value: ValueId, node: NodeId, nodes: &mut Vec<NodeId>) -> ValueId {
        if matches!(self.f.ty(value), Type::Null | Type::Double) {
            return value;
        }
        let place = self.f[node].place;
        let mut b = Builder::new(self.f, place);
        let double = b.build(Expr::Coerce(Type::Double, value));
        nodes.append(&mut b.nodes);
        double
    }

    /// Converts the value of a region's result at its end.
    fn double_result(&mut self, region: RegionId, index: usize, node: NodeId) -> ValueId {
        let mut nodes = std::mem::take(&mut self.f[region].nodes);
        let double = self.double(self.f[region].results[index], node, &mut nodes);
        self.f[region].nodes = nodes;
        double
    }

    fn convert(&mut self, node: NodeId, index: usize, before: &mut Vec<NodeId>) -> bool {
        let result = self.f[node].results[index];
        let is_observed = self.observed.contains(result);
        match self.f[node].op {
            Op::Select if !is_observed => {
                for at in 1..3 {
                    self.f[node].args[at] = self.double(self.f[node].args[at], node, before);
                }
            }
            Op::If { then, otherwise } if !is_observed => {
                for region in [then, otherwise] {
                    self.f[region].results[index] = self.double_result(region, index, node);
                }
            }
            Op::While { body, .. } | Op::For { body, parallel: None } => {
                let ([initial, next], merged) = (self.f.incoming(node, index), self.f.merged(node, index));
                let params = &merged[1..];
                let keeps_result = is_observed && !(self.f.ty(next) == Type::Double && is_entered(self.f, node));
                if params.iter().any(|&param| self.observed.contains(param))
                    || (keeps_result && params.iter().all(|&param| self.uses[param] == 0))
                {
                    return false;
                }
                let (initial, next) = (self.double(initial, node, before), self.double_result(body, index, node));
                if keeps_result {
                    self.carry_beside(node, params, initial);
                    self.f[body].results.push(next);
                    return true;
                }
                let at = self.f[node].args.len() - self.f[node].results.len() + index;
                (self.f[node].args[at], self.f[body].results[index]) = (initial, next);
            }
            _ => return false,
        }
        self.f[result].stamp = Stamp::of(Type::Double);
        true
    }

    /// The loop computes with a double of its own, and carries the number only to give it as a result.
    fn carry_beside(&mut self, node: NodeId, params: &[ValueId], initial: ValueId) {
        let doubles = carry(self.f, node, initial, &Stamp::of(Type::Double));
        for ((region, &param), &double) in self.f[node].op.regions().into_iter().zip(params).zip(&doubles[1..]) {
            self.f[double].name = self.f[param].name.clone();
            self.f.replace_uses(region, |value| if value == param { double } else { value });
        }
    }
}
