//! Cuts out of a function the parts whose plans would gain from sizes that only a run can tell, and calls them
//! instead. So there is one place where the VM looks at sizes and plans again: a call.
//!
//! Those parts are loops over matrices of unknown size, and all that follows the reading of such matrices.

use std::collections::BTreeSet;
use std::ops::Range;

use fusedml_codegen::builtins::Effect;
use fusedml_codegen::ir::{FuncId, Function, Node, NodeId, Op, Region, RegionId, Stamp, Type, ValueId};

/// Some nodes of a function, as a function. Its values are those of the whole, so their stamps still hold.
pub struct Part {
    pub region: Region,
    /// It is one loop, which must not be cut out again.
    pub is_loop: bool,
}

impl Part {
    pub fn function(&self, whole: &Function) -> Function {
        let mut function = whole.clone();
        self.region.params.iter().for_each(|&param| function[param].node = None);
        function.body = function.regions.push(self.region.clone());
        function
    }
}

/// Whether running would tell the planner more than this.
pub fn is_vague(stamp: &Stamp) -> bool {
    stamp.ty == Type::Any || (stamp.is_matrix() && (stamp.cells().is_none() || stamp.density.is_none()))
}

/// Where the parts lie: each is a range of one region's nodes.
pub fn find(function: &Function, is_loop: bool) -> Vec<(RegionId, Range<usize>)> {
    let tail = (!is_loop).then(|| after_reading(function)).flatten();
    let mut cuts = Vec::from_iter(tail.map(|start| (function.body, start..function[function.body].nodes.len())));
    let mut regions = vec![function.body];
    while let Some(region) = regions.pop() {
        let is_body = region == function.body;
        for (at, &id) in function[region].nodes.iter().enumerate().take(tail.filter(|_| is_body).unwrap_or(usize::MAX))
        {
            let op = &function[id].op;
            if op.loop_body().is_some() && !(is_loop && is_body) && gains(function, &[id]) {
                cuts.push((region, at..at + 1));
            } else if !matches!(op, Op::For { parallel: Some(_), .. }) {
                // Workers keep to the general plans, so that no answer depends on how iterations are shared out.
                regions.extend(op.regions());
            }
        }
    }
    cuts
}

/// Replaces the nodes by a call.
pub fn cut(function: &mut Function, region: RegionId, range: Range<usize>, callee: FuncId) -> Part {
    let nodes = function[region].nodes[range.clone()].to_vec();
    let (literals, params): (Vec<_>, Vec<_>) = inputs(function, &nodes)
        .into_iter()
        .partition(|&input| function.definition(input).is_some_and(|node| matches!(node.op, Op::Const(_) | Op::Null)));
    let is_loop = nodes.len() == 1 && function[nodes[0]].op.loop_body().is_some();
    let made = nodes.iter().flat_map(|&node| &function[node].results).copied();
    let results: Vec<_> = made.filter(|result| is_loop || function[region].results.contains(result)).collect();
    let (op, place) = (Op::Call(callee), function[nodes[0]].place);
    let call = function.nodes.push(Node { op, args: params[..].into(), results: results[..].into(), place });
    results.iter().for_each(|&result| function[result].node = Some(call));
    function[region].nodes.splice(range, [call]);
    let nodes = literals.into_iter().filter_map(|literal| function[literal].node).chain(nodes).collect();
    Part { region: Region { params, nodes, results }, is_loop }
}

/// The position after the last of the reads that come before the function's first heavy work.
fn after_reading(function: &Function) -> Option<usize> {
    let nodes = &function[function.body].nodes;
    let reads = |&id: &NodeId| {
        matches!(function[id].op, Op::Builtin(builtin) if builtin.effect == Effect::Ordered)
            && function[id].results.iter().any(|&result| is_vague(function.stamp(result)))
    };
    let is_heavy = |&id: &NodeId| matches!(function[id].op, Op::MatMul) || function[id].op.loop_body().is_some();
    let first = nodes.iter().position(reads)?;
    let heavy = nodes[first..].iter().position(is_heavy).map_or(nodes.len(), |at| first + at);
    let start = nodes[..heavy].iter().rposition(reads)? + 1;
    // A cut would have such a matrix stored, where fusion might never have made it.
    let could_fuse = |&input: &ValueId| {
        function.stamp(input).is_matrix() && function.definition(input).is_some_and(|node| is_fusable(&node.op))
    };
    (gains(function, &nodes[start..]) && !inputs(function, &nodes[start..]).iter().any(could_fuse)).then_some(start)
}

fn is_fusable(op: &Op) -> bool {
    op.is_cellwise() || matches!(op, Op::MatMul | Op::Transpose | Op::Aggregate(..) | Op::Fill | Op::Seq | Op::Slice)
}

/// Whether the nodes take a vague matrix, and leave the planner a choice.
fn gains(function: &Function, nodes: &[NodeId]) -> bool {
    let on_matrices = |&id: &NodeId| {
        let node = &function[id];
        is_fusable(&node.op) && node.args.iter().any(|&arg| matches!(function.ty(arg), Type::Matrix | Type::Any))
    };
    within(function, nodes).filter(on_matrices).nth(1).is_some()
        && inputs(function, nodes).iter().any(|&input| is_vague(function.stamp(input)))
}

fn within<'a>(function: &'a Function, nodes: &'a [NodeId]) -> impl Iterator<Item = NodeId> + 'a {
    let nested = |&id: &NodeId| function[id].op.regions().into_iter().flat_map(|region| function.nodes_within(region));
    nodes.iter().copied().chain(nodes.iter().flat_map(nested))
}

/// The values that the nodes use and do not make.
fn inputs(function: &Function, nodes: &[NodeId]) -> BTreeSet<ValueId> {
    let (mut used, mut made) = (BTreeSet::new(), BTreeSet::new());
    for node in within(function, nodes).map(|id| &function[id]) {
        used.extend(&node.args);
        made.extend(&node.results);
        for region in node.op.regions() {
            used.extend(&function[region].results);
            made.extend(&function[region].params);
        }
    }
    &used - &made
}
