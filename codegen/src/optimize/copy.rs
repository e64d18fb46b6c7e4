//! Copies nodes from one function into another.

use cranelift_entity::SecondaryMap;

use crate::ir::{Function, Node, NodeId, Op, Region, RegionId, Value, ValueId};
use crate::source::PlaceId;

pub struct Copier<'a, P> {
    from: &'a Function,
    into: &'a mut Function,
    values: SecondaryMap<ValueId, Option<ValueId>>,
    place: P,
}

/// The function without its garbage. Its stamps have lost their symbols.
pub fn compact(f: &Function) -> Function {
    let mut copy = Function::new(f.name.clone(), f.place);
    copy.body = Copier::new(f, &mut copy, |place| place).region(f.body);
    copy
}

impl<'a, P: FnMut(PlaceId) -> PlaceId> Copier<'a, P> {
    pub fn new(from: &'a Function, into: &'a mut Function, place: P) -> Self {
        Self { from, into, values: SecondaryMap::with_capacity(from.values.len()), place }
    }

    /// Copies the nodes of a region with `args` for its parameters. Gives them, and the values of its results.
    pub fn contents(&mut self, region: RegionId, args: &[ValueId]) -> (Vec<NodeId>, Vec<ValueId>) {
        let region = &self.from[region];
        region.params.iter().zip(args).for_each(|(&param, &arg)| self.values[param] = Some(arg));
        let nodes = region.nodes.iter().map(|&node| self.node(node)).collect();
        (nodes, self.copies(&region.results))
    }

    fn region(&mut self, region: RegionId) -> RegionId {
        let params: Vec<_> = self.from[region].params.iter().map(|&param| self.value(param, None)).collect();
        let (nodes, results) = self.contents(region, &params);
        self.into.regions.push(Region { params, nodes, results })
    }

    fn node(&mut self, node: NodeId) -> NodeId {
        let node = &self.from[node];
        let mut op = node.op.clone();
        match &mut op {
            Op::If { then: first, otherwise: second } | Op::While { condition: first, body: second } => {
                (*first, *second) = (self.region(*first), self.region(*second));
            }
            Op::For { body, .. } => *body = self.region(*body),
            _ => {}
        }
        let id = self.into.nodes.next_key();
        let results = node.results.iter().map(|&result| self.value(result, Some(id))).collect();
        let (args, place) = (self.copies(&node.args), (self.place)(node.place));
        self.into.nodes.push(Node { op, args, results, place })
    }

    fn value(&mut self, value: ValueId, node: Option<NodeId>) -> ValueId {
        let Value { stamp, name, .. } = &self.from[value];
        let copy = self.into.values.push(Value { node, stamp: stamp.without_symbols(), name: name.clone() });
        self.values[value] = Some(copy);
        copy
    }

    fn copies<T: FromIterator<ValueId>>(&self, values: &[ValueId]) -> T {
        values.iter().map(|&value| self.values[value].expect("a value is defined before its use")).collect()
    }
}
