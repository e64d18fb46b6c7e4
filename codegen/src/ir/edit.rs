//! Building, walking and editing functions.

use std::iter::successors;
use std::ops::{Index, IndexMut};

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{FuncId, Function, Node, NodeId, Op, Program, Region, RegionId, Stamp, Type, Value, ValueId};
use crate::source::PlaceId;

macro_rules! arenas {
    ($($id:ty => $item:ty, $arena:ident;)*) => {$(
        impl Index<$id> for Function {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$arena[id]
            }
        }

        impl IndexMut<$id> for Function {
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$arena[id]
            }
        }
    )*};
}

arenas! {
    RegionId => Region, regions;
    NodeId => Node, nodes;
    ValueId => Value, values;
}

impl Op {
    /// The regions that it holds, in the order in which they first run.
    pub fn regions(&self) -> SmallVec<[RegionId; 2]> {
        match *self {
            Self::If { then, otherwise } => smallvec![then, otherwise],
            Self::While { condition, body } => smallvec![condition, body],
            Self::For { body, .. } => smallvec![body],
            _ => SmallVec::new(),
        }
    }

    /// The body of a loop.
    pub fn loop_body(&self) -> Option<RegionId> {
        match *self {
            Self::While { body, .. } | Self::For { body, .. } => Some(body),
            _ => None,
        }
    }

    pub fn is_cellwise(&self) -> bool {
        matches!(self, Self::Unary(_) | Self::Binary(_) | Self::Select)
    }
}

impl Node {
    /// The initial values of a loop's carried values, one for each of its results.
    pub fn initial(&self) -> &[ValueId] {
        &self.args[self.args.len() - self.results.len()..]
    }
}

impl Region {
    /// The parameters that stand for the carried values of `node`, the loop that holds this region.
    pub fn carried(&self, node: &Node) -> &[ValueId] {
        &self.params[self.params.len() - node.results.len()..]
    }
}

impl Function {
    /// A function with an empty body.
    pub fn new(name: String, place: PlaceId) -> Self {
        let mut regions = PrimaryMap::new();
        let body = regions.push(Region::default());
        Self { name, place, body, regions, nodes: PrimaryMap::new(), values: PrimaryMap::new() }
    }

    pub fn new_region(&mut self) -> RegionId {
        self.regions.push(Region::default())
    }

    pub fn add_param(&mut self, region: RegionId, stamp: Stamp) -> ValueId {
        let value = self.values.push(Value { node: None, stamp, name: None });
        self[region].params.push(value);
        value
    }

    pub fn add_result(&mut self, node: NodeId, stamp: Stamp) -> ValueId {
        let value = self.values.push(Value { node: Some(node), stamp, name: None });
        self[node].results.push(value);
        value
    }

    /// A node that no region lists yet. It has its results and their stamps, unless it is a call, a branch, a loop
    /// or fused: those get theirs from [`Self::add_result`].
    pub fn new_node(&mut self, op: Op, args: &[ValueId], place: PlaceId) -> NodeId {
        let count = match &op {
            Op::Builtin(builtin) => builtin.results.len(),
            Op::Call(_) | Op::If { .. } | Op::While { .. } | Op::For { .. } | Op::Fused(_) => 0,
            _ => 1,
        };
        let node = self.nodes.push(Node { op, args: args.into(), results: SmallVec::new(), place });
        for _ in 0..count {
            self.add_result(node, Stamp::default());
        }
        if count > 0 {
            super::infer::node(self, node);
        }
        node
    }

    /// [`Self::new_node`], at the end of a region.
    pub fn append(&mut self, region: RegionId, op: Op, args: &[ValueId], place: PlaceId) -> NodeId {
        let node = self.new_node(op, args, place);
        self[region].nodes.push(node);
        node
    }

    /// A node's first result.
    pub fn result(&self, node: NodeId) -> ValueId {
        self[node].results[0]
    }

    pub fn stamp(&self, value: ValueId) -> &Stamp {
        &self[value].stamp
    }

    pub fn ty(&self, value: ValueId) -> Type {
        self[value].stamp.ty
    }

    /// The node that computes a value.
    pub fn definition(&self, value: ValueId) -> Option<&Node> {
        self[value].node.map(|node| &self[node])
    }

    /// A region and all those inside it, each before those that it holds.
    pub fn regions_within(&self, region: RegionId) -> Vec<RegionId> {
        let (mut regions, mut next) = (vec![region], 0);
        while let Some(&region) = regions.get(next) {
            regions.extend(self[region].nodes.iter().flat_map(|&node| self[node].op.regions()));
            next += 1;
        }
        regions
    }

    /// The nodes of a region and of all those inside it, region by region.
    pub fn nodes_within(&self, region: RegionId) -> impl Iterator<Item = NodeId> {
        self.regions_within(region).into_iter().flat_map(|region| self[region].nodes.iter().copied())
    }

    /// The values that a region, or one inside it, takes as an argument or gives as a result; once for each use.
    pub fn uses_within(&self, region: RegionId) -> impl Iterator<Item = ValueId> {
        self.regions_within(region).into_iter().flat_map(|region| {
            let args = self[region].nodes.iter().flat_map(|&node| &self[node].args);
            args.chain(&self[region].results).copied()
        })
    }

    pub fn use_counts(&self) -> SecondaryMap<ValueId, u32> {
        let mut counts = SecondaryMap::with_capacity(self.values.len());
        self.uses_within(self.body).for_each(|value| counts[value] += 1);
        counts
    }

    /// Redirects every use within a region.
    pub fn replace_uses(&mut self, region: RegionId, mut replacement: impl FnMut(ValueId) -> ValueId) {
        for region in self.regions_within(region) {
            let region = &mut self.regions[region];
            for &node in &region.nodes {
                self.nodes[node].args.iter_mut().for_each(|arg| *arg = replacement(*arg));
            }
            region.results.iter_mut().for_each(|result| *result = replacement(*result));
        }
    }

    /// Redirects the uses of each key to its value, or to what that is redirected to. Says whether there were any keys.
    pub fn replace_all(&mut self, mut replacements: FxHashMap<ValueId, ValueId>) -> bool {
        if replacements.is_empty() {
            return false;
        }
        self.replace_uses(self.body, |value| {
            let chain: SmallVec<[ValueId; 4]> = successors(Some(value), |old| replacements.get(old).copied()).collect();
            let last = chain[chain.len() - 1];
            replacements.extend(chain[..chain.len() - 1].iter().map(|&old| (old, last)));
            last
        });
        true
    }

    /// The two values that flow into a result of a branch or loop: those of its arms, or the initial and the next one.
    pub fn incoming(&self, node: NodeId, index: usize) -> [ValueId; 2] {
        let (node, regions) = (&self[node], self[node].op.regions());
        match node.op.loop_body() {
            Some(body) => [node.initial()[index], self[body].results[index]],
            None => [0, 1].map(|arm| self[regions[arm]].results[index]),
        }
    }

    /// What [`Self::incoming`] values flow into: the result, then the parameter in each region of a loop.
    pub fn merged(&self, node: NodeId, index: usize) -> SmallVec<[ValueId; 3]> {
        let node = &self[node];
        let repeated = node.op.regions().into_iter().filter(|_| node.op.loop_body().is_some());
        [node.results[index]].into_iter().chain(repeated.map(|region| self[region].carried(node)[index])).collect()
    }

    /// Its calls, and whom they call.
    pub fn calls(&self) -> impl Iterator<Item = (NodeId, FuncId)> {
        self.nodes_within(self.body).filter_map(|node| match self[node].op {
            Op::Call(callee) => Some((node, callee)),
            _ => None,
        })
    }
}

impl Program {
    /// The functions that the entries reach. Each comes after those that it calls, except along a cycle.
    pub fn callees_first(&self) -> Vec<FuncId> {
        let (mut order, mut seen) = (Vec::new(), SecondaryMap::<FuncId, bool>::new());
        let mut stack: Vec<_> = self.entries.iter().rev().map(|&entry| (entry, false)).collect();
        while let Some((id, finished)) = stack.pop() {
            if finished {
                order.push(id);
            } else if !std::mem::replace(&mut seen[id], true) {
                stack.push((id, true));
                stack.extend(self.functions[id].calls().map(|(_, callee)| (callee, false)));
            }
        }
        order
    }
}
