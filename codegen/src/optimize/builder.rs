//! Makes nodes for the passes that restructure a function. It simplifies nothing: the next round does.

use fusedml_kernel::Scalar;
use smallvec::SmallVec;

use super::expr::Expr;
use crate::ir::{Function, NodeId, Op, Region, RegionId, Stamp, ValueId};
use crate::source::PlaceId;

pub struct Builder<'a> {
    pub f: &'a mut Function,
    pub place: PlaceId,
    /// What has been made so far, in order. The caller lists it in a region.
    pub nodes: Vec<NodeId>,
}

impl<'a> Builder<'a> {
    pub fn new(f: &'a mut Function, place: PlaceId) -> Self {
        Self { f, place, nodes: Vec::new() }
    }

    pub fn op(&mut self, op: Op, args: &[ValueId]) -> ValueId {
        let node = self.f.new_node(op, args, self.place);
        self.nodes.push(node);
        self.f.result(node)
    }

    pub fn build(&mut self, expr: Expr) -> ValueId {
        let (op, args) = expr.into_parts();
        self.op(op, &args)
    }

    pub fn constant(&mut self, value: impl Into<Scalar>) -> ValueId {
        self.op(Op::Const(value.into()), &[])
    }

    /// Repeats a node that holds no region, on other arguments.
    pub fn repeat(&mut self, node: NodeId, args: &[ValueId]) -> NodeId {
        let copy = self.f.new_node(self.f[node].op.clone(), args, self.f[node].place);
        for (old, new) in self.f[node].results.clone().into_iter().zip(self.f[copy].results.clone()) {
            self.f[new].name = self.f[old].name.clone();
        }
        self.nodes.push(copy);
        copy
    }

    /// A region of the nodes that `fill` makes, with the one result that it returns.
    pub fn region(&mut self, fill: impl FnOnce(&mut Self) -> ValueId) -> RegionId {
        let outer = std::mem::take(&mut self.nodes);
        let results = vec![fill(self)];
        let nodes = std::mem::replace(&mut self.nodes, outer);
        self.f.regions.push(Region { params: Vec::new(), nodes, results })
    }

    /// A branch between two regions of one result each.
    pub fn choose(&mut self, test: ValueId, then: RegionId, otherwise: RegionId) -> ValueId {
        let node = self.f.new_node(Op::If { then, otherwise }, &[test], self.place);
        self.nodes.push(node);
        let [a, b] = [then, otherwise].map(|region| self.f.stamp(self.f[region].results[0]));
        self.f.add_result(node, a.meet(b))
    }
}

/// Makes a loop carry one more value, and gives its [`Function::merged`] values. The caller adds its next value to
/// the results of the body.
pub fn carry(f: &mut Function, node: NodeId, initial: ValueId, stamp: &Stamp) -> SmallVec<[ValueId; 3]> {
    f[node].args.push(initial);
    let result = f.add_result(node, stamp.clone());
    let params = f[node].op.regions().into_iter().map(|region| f.add_param(region, stamp.clone()));
    [result].into_iter().chain(params).collect()
}
