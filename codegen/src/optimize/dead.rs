//! Removes what no result and no effect depends on: nodes, results of branches, and carried values.
//!
//! A pure node goes even if it might have failed. One that is proven to fail stays, and so does every `while` loop,
//! which might never end.

use cranelift_entity::{EntitySet, SecondaryMap};

use crate::builtins::Effect;
use crate::ir::{Function, NodeId, Op, ValueId};

pub fn run(f: &mut Function) {
    keep_only(f, |f, node| {
        f.own_effect(node) >= Effect::Ordered || matches!(f[node].op, Op::While { .. }) || f.must_fail(node)
    });
}

/// Removes all but the function's results, these nodes, and what they depend on.
pub fn keep_only(f: &mut Function, is_kept: impl Fn(&Function, NodeId) -> bool) {
    let regions = f.regions_within(f.body);
    let mut marks = Marks::default();
    for &node in regions.iter().flat_map(|&region| &f[region].nodes) {
        for inner in f[node].op.regions() {
            f[inner].nodes.iter().for_each(|&child| marks.parents[child] = Some(node));
        }
        for index in (0..f[node].results.len()).filter(|_| !f[node].op.regions().is_empty()) {
            f.merged(node, index).into_iter().for_each(|value| marks.slots[value] = Some((node, index)));
        }
        if is_kept(f, node) {
            marks.node(f, node);
        }
    }
    marks.pending.extend(&f[f.body].results);
    while let Some(value) = marks.pending.pop() {
        marks.value(f, value);
    }
    for region in regions {
        f[region].nodes.retain(|&node| marks.nodes.contains(node));
        for index in 0..f[region].nodes.len() {
            drop_dead_slots(f, f[region].nodes[index], &marks.values);
        }
    }
}

#[derive(Default)]
struct Marks {
    parents: SecondaryMap<NodeId, Option<NodeId>>,
    /// For a result of a branch or loop, or a carried parameter: the node, and the position among its results.
    slots: SecondaryMap<ValueId, Option<(NodeId, usize)>>,
    nodes: EntitySet<NodeId>,
    values: EntitySet<ValueId>,
    pending: Vec<ValueId>,
}

impl Marks {
    fn node(&mut self, f: &Function, node: NodeId) {
        let mut next = Some(node);
        while let Some(id) = next.filter(|&id| self.nodes.insert(id)) {
            self.pending.extend(match f[id].op {
                Op::While { condition, .. } => &f[condition].results[..],
                Op::For { .. } => &f[id].args[..3],
                _ => &f[id].args[..],
            });
            next = self.parents[id];
        }
    }

    fn value(&mut self, f: &Function, value: ValueId) {
        if !self.values.insert(value) {
            return;
        }
        if let Some((node, index)) = self.slots[value] {
            self.pending.extend(f.incoming(node, index));
            self.pending.push(f[node].results[index]);
        }
        if let Some(node) = f[value].node {
            self.node(f, node);
        }
    }
}

fn drop_dead_slots(f: &mut Function, node: NodeId, live: &EntitySet<ValueId>) {
    let regions = f[node].op.regions();
    if regions.is_empty() || f[node].results.iter().all(|&result| live.contains(result)) {
        return;
    }
    let keep: Vec<bool> = f[node].results.iter().map(|&result| live.contains(result)).collect();
    // Each list ends with one entry for each result.
    let kept = |len: usize| std::iter::repeat_n(true, len - keep.len()).chain(keep.iter().copied());
    macro_rules! prune {
        ($list:expr) => {{
            let mut kept = kept($list.len());
            $list.retain(|_| kept.next() == Some(true));
        }};
    }
    prune!(f[node].results);
    if let Op::For { parallel: Some(merges), .. } = &mut f[node].op {
        prune!(merges);
    }
    if let Some(body) = f[node].op.loop_body() {
        prune!(f[node].args);
        prune!(f[body].results);
        regions.into_iter().for_each(|region| prune!(f[region].params));
    } else {
        regions.into_iter().for_each(|region| prune!(f[region].results));
    }
}
