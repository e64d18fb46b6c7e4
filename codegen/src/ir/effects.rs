//! What a node may do besides giving its results.

use cranelift_entity::EntitySet;
use fusedml_kernel::BinaryOp;

use super::{Dim, Function, NodeId, Op, Stamp, Type, ValueId};
use crate::builtins::Effect;

impl Function {
    /// The strongest effect of a node and of all that it holds. A call may do anything.
    pub fn effect(&self, node: NodeId) -> Effect {
        let inner = self[node].op.regions().into_iter().flat_map(|region| self.nodes_within(region));
        inner.fold(self.own_effect(node), |strongest, node| strongest.max(self.own_effect(node)))
    }

    /// The effect of a node, without that of the regions that it holds.
    pub fn own_effect(&self, node: NodeId) -> Effect {
        let node = &self[node];
        match node.op {
            Op::Call(_) => Effect::Clock,
            Op::Builtin(builtin) if builtin.effect == Effect::Random => {
                let seed = builtin.params.iter().zip(&node.args).find(|(param, _)| param.name == "seed");
                let seed = seed.and_then(|(_, &seed)| self.stamp(seed).number());
                if seed.is_some_and(|seed| seed.trunc() != -1.0) { Effect::Pure } else { Effect::Random }
            }
            Op::Builtin(builtin) => builtin.effect,
            _ => Effect::Pure,
        }
    }

    /// Whether the stamps leave open that a node raises an error, other than for lack of memory.
    pub fn can_fail(&self, node: NodeId) -> bool {
        let node = &self[node];
        let arg = |index: usize| self.stamp(node.args[index]);
        let numeric = |&value: &ValueId| self.ty(value).is_number() || self.stamp(value).is_matrix();
        let all = |test: fn(Type) -> bool| node.args.iter().all(|&value| test(self.ty(value)));
        let succeeds = match node.op {
            Op::Const(_) | Op::Null => true,
            Op::Binary(op) if all(Type::is_scalar) => match self.ty(node.results[0]) {
                Type::Str => true,
                Type::Int | Type::Number if !matches!(op, BinaryOp::Min | BinaryOp::Max) => false,
                _ => op.is_comparison() || all(Type::is_number),
            },
            Op::Select if all(Type::is_scalar) => true,
            Op::Unary(_) => numeric(&node.args[0]),
            Op::Binary(_) | Op::Select => {
                let result = self.stamp(node.results[0]);
                node.args.iter().all(|value| numeric(value) && self.stamp(*value).broadcasts_to(result))
            }

            Op::MatMul => arg(0).is_matrix() && arg(1).is_matrix() && arg(0).cols.same(arg(1).rows),
            Op::Aggregate(..) | Op::Transpose => arg(0).is_matrix(),
            Op::Rows | Op::Cols => matches!(arg(0).ty, Type::Matrix | Type::Frame),
            Op::Slice => {
                arg(0).is_matrix() && within(arg(1), arg(2), arg(0).rows) && within(arg(3), arg(4), arg(0).cols)
            }
            Op::GetCell => {
                arg(0).is_matrix() && within(arg(1), arg(1), arg(0).rows) && within(arg(2), arg(2), arg(0).cols)
            }
            Op::Fill => {
                let is_size = |&size: &ValueId| {
                    self.stamp(size).extent.constant().is_some()
                        || self.definition(size).is_some_and(|size| matches!(size.op, Op::Rows | Op::Cols))
                };
                arg(0).ty.is_number() && node.args[1..].iter().all(is_size)
            }
            Op::Coerce(to) => {
                let from = arg(0).ty;
                from == to || (from.is_number() && to.is_scalar()) || (from.is_scalar() && to == Type::Str)
            }
            _ => false,
        };
        !succeeds
    }

    /// Whether constant shapes or indices prove that a node raises an error.
    pub fn must_fail(&self, node: NodeId) -> bool {
        let node = &self[node];
        let arg = |index: usize| self.stamp(node.args[index]);
        let differ = |a: Dim, b: Dim| a.constant().zip(b.constant()).is_some_and(|(a, b)| a != b);
        let clash = |a, b| differ(a, b) && a != Dim::ONE && b != Dim::ONE;
        let outside = |index: usize, extent: Dim| {
            let past_end = |at| extent.constant().is_some_and(|extent| at >= extent as f64 + 1.0);
            arg(0).is_matrix() && arg(index).number().is_some_and(|at| at < 1.0 || past_end(at))
        };
        match node.op {
            Op::Binary(_) => clash(arg(0).rows, arg(1).rows) || clash(arg(0).cols, arg(1).cols),
            Op::MatMul => differ(arg(0).cols, arg(1).rows),
            Op::Slice | Op::AssignSlice => (1..5).any(|at| outside(at, if at < 3 { arg(0).rows } else { arg(0).cols })),
            Op::GetCell | Op::SetCell => outside(1, arg(0).rows) || outside(2, arg(0).cols),
            _ => false,
        }
    }

    /// The values that are written in place if nothing reads them afterwards.
    pub fn updated_values(&self) -> EntitySet<ValueId> {
        let mut updated = EntitySet::new();
        for node in self.nodes_within(self.body).map(|node| &self[node]) {
            match node.op {
                Op::SetCell | Op::AssignSlice => updated.extend([node.args[0]]),
                Op::While { .. } | Op::For { .. } => updated.extend(node.initial().iter().copied()),
                Op::Builtin(builtin) if builtin.is("cbind") || builtin.is("rbind") => updated.extend([node.args[0]]),
                _ => {}
            }
        }
        updated
    }
}

pub(super) fn within(first: &Stamp, last: &Stamp, extent: Dim) -> bool {
    match (first.extent, last.extent, extent) {
        (Dim::Const(first), Dim::Const(last), Dim::Const(extent)) => 1 <= first && first <= last && last <= extent,
        _ => first.ty == Type::Null && last.ty == Type::Null,
    }
}
