//! How often a loop runs.

use fusedml_kernel::counter::Counter;
use rustc_hash::FxHashMap;

use crate::builtins::Effect;
use crate::ir::{Function, NodeId, Op, Stamp, Type, ValueId, infer};

/// The counter's values in a `for` loop with constant bounds.
#[derive(Clone, Copy)]
pub struct Trips {
    pub first: i64,
    pub step: i64,
    pub count: u64,
}

impl Trips {
    pub fn of(f: &Function, node: NodeId) -> Option<Self> {
        let (Op::For { .. }, &[from, to, step, ..]) = (&f[node].op, &f[node].args[..]) else { return None };
        let whole = |bound| f.stamp(bound).constant.as_ref()?.to_int().ok();
        let (first, to) = (whole(from)?, whole(to)?);
        let step = if f.ty(step) == Type::Null { (to.cmp(&first) as i64) | 1 } else { whole(step)? };
        Some(Self { first, step, count: Counter::new(first, to, Some(step)).ok()?.remaining() })
    }
}

pub fn trip_count(f: &Function, node: NodeId) -> Option<u64> {
    Trips::of(f, node).map(|trips| trips.count)
}

/// Whether the body is proven to run at least once. A `for` loop with no step does: it counts up or down.
pub fn is_entered(f: &Function, id: NodeId) -> bool {
    let node = &f[id];
    let Op::While { condition, .. } = node.op else {
        return f.ty(node.args[2]) == Type::Null || trip_count(f, id).is_some_and(|count| count > 0);
    };
    let params = f[condition].params.iter().zip(&node.args);
    let mut first: FxHashMap<ValueId, Stamp> = params.map(|(&param, &arg)| (param, f.stamp(arg).clone())).collect();
    for &id in &f[condition].nodes {
        if !f[id].op.regions().is_empty() || f.own_effect(id) != Effect::Pure {
            return false;
        }
        let args: Vec<_> = f[id].args.iter().map(|arg| first.get(arg).unwrap_or(f.stamp(*arg))).collect();
        let stamps = infer::results(f, id, &args);
        first.extend(f[id].results.iter().copied().zip(stamps));
    }
    let test = f[condition].results[0];
    first.get(&test).unwrap_or(f.stamp(test)).number().is_some_and(|test| test != 0.0)
}
