//! The order of a region's nodes.
//!
//! Effects, calls and control flow stay where they are. Between them, source order yields only to save memory: what
//! turns large values into numbers runs early, so that they die early, and an update waits for the other readers of
//! its target, so that it need not copy.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::Ty;
use crate::builtins::{Effect, Kind};
use crate::ir::{Function, Node, NodeId, Op, RegionId, ValueId};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    MakesScalars,
    Ordinary,
    WaitsForReaders,
}

pub(super) fn nodes(function: &Function, region: RegionId) -> Vec<NodeId> {
    let mut order = Vec::new();
    let fixed = |&node: &NodeId| is_fixed(&function.nodes[node]);
    for run in function.regions[region].nodes.split_inclusive(fixed) {
        let (free, end) = run.split_at(run.len() - usize::from(run.last().is_some_and(fixed)));
        sort(function, free, &mut order);
        order.extend(end);
    }
    order
}

fn is_fixed(node: &Node) -> bool {
    match node.op {
        Op::Builtin(builtin) => matches!(builtin.effect, Effect::Ordered | Effect::Clock),
        Op::Call(_) | Op::If { .. } | Op::While { .. } | Op::For { .. } => true,
        _ => false,
    }
}

/// The value that the node would rather write over than copy.
fn target(node: &Node) -> Option<ValueId> {
    match node.op {
        Op::SetCell | Op::AssignSlice => Some(node.args[0]),
        Op::Builtin(builtin) => {
            let owned = builtin.params.iter().position(|param| matches!(param.kind, Kind::Owned | Kind::OwnedMatrix));
            owned.map(|at| node.args[at])
        }
        _ => None,
    }
}

fn sort(function: &Function, ids: &[NodeId], order: &mut Vec<NodeId>) {
    let nodes: Vec<_> = ids.iter().map(|&id| &function.nodes[id]).collect();
    let mut readers: FxHashMap<ValueId, Vec<usize>> = FxHashMap::default();
    for (at, node) in nodes.iter().enumerate() {
        node.args.iter().for_each(|&arg| readers.entry(arg).or_default().push(at));
    }
    let readers_of = |value| readers.get(&value).map_or(&[][..], Vec::as_slice);
    let users = |at: usize| nodes[at].results.iter().flat_map(move |&result| readers_of(result)).copied();
    let mut unready = vec![0_u32; nodes.len()];
    (0..nodes.len()).flat_map(users).for_each(|user| unready[user] += 1);

    let rank = |at: usize| {
        let scalars = nodes[at].results.iter().all(|&result| Ty::from(function.values[result].stamp.ty) <= Ty::Str);
        Reverse((if scalars { Urgency::MakesScalars } else { Urgency::Ordinary }, at))
    };
    let mut ready: BinaryHeap<_> = (0..nodes.len()).filter(|&at| unready[at] == 0).map(rank).collect();
    let mut done = vec![false; nodes.len()];
    while let Some(Reverse((urgency, at))) = ready.pop() {
        let still_read = |value| readers_of(value).iter().any(|&reader| reader != at && !done[reader]);
        if urgency != Urgency::WaitsForReaders && target(nodes[at]).is_some_and(still_read) {
            ready.push(Reverse((Urgency::WaitsForReaders, at)));
            continue;
        }
        done[at] = true;
        order.push(ids[at]);
        for user in users(at) {
            unready[user] -= 1;
            ready.extend((unready[user] == 0).then(|| rank(user)));
        }
    }
}
