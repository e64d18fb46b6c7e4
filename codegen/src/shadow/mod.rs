//! Values that travel beside the script's own: privacy labels, and the positions that lineage needs.
//!
//! They are added to the IR as it is lowered, so no rewrite or fusion plan can change them, and both back ends run
//! them as ordinary code. A program that has no use for them is left as it is.

mod flow;
pub(crate) mod lineage;
pub(crate) mod privacy;
mod slice;

use cranelift_entity::EntitySet;
use fusedml_kernel::Scalar;

pub use self::privacy::describe_labels;
use crate::builtins;
use crate::ir::{FuncId, Function, NodeId, Op, Program, RegionId, ValueId};
use crate::source::PlaceId;

fn is_builtin(f: &Function, node: NodeId, name: &str) -> bool {
    matches!(f[node].op, Op::Builtin(builtin) if builtin.is(name))
}

/// Where a builtin's node has the argument of this name.
fn argument(f: &Function, node: NodeId, name: &str) -> usize {
    let Op::Builtin(builtin) = f[node].op else { unreachable!("only builtins name their arguments") };
    builtin.params.iter().position(|param| param.name == name).expect("the table has this parameter")
}

/// The functions that can come to a node of some kind, in their own bodies or through calls.
struct Reach<P> {
    is_wanted: P,
    functions: EntitySet<FuncId>,
}

impl<P: Fn(&Function, NodeId) -> bool> Reach<P> {
    fn new(program: &Program, is_wanted: P) -> Self {
        let (mut reach, order) = (Self { is_wanted, functions: EntitySet::new() }, program.callees_first());
        // Only recursion leaves anything for a second round to find.
        loop {
            let mut has_grown = false;
            for &id in &order {
                let f = &program.functions[id];
                if !reach.functions.contains(id) && reach.within(f, f.body) {
                    has_grown = reach.functions.insert(id);
                }
            }
            if !has_grown {
                return reach;
            }
        }
    }

    fn is_empty(&self) -> bool {
        self.functions.iter().next().is_none()
    }

    /// Whether a node is of the kind, or a call that can come to one.
    fn at(&self, f: &Function, node: NodeId) -> bool {
        (self.is_wanted)(f, node) || matches!(f[node].op, Op::Call(callee) if self.functions.contains(callee))
    }

    fn within(&self, f: &Function, region: RegionId) -> bool {
        f.nodes_within(region).any(|node| self.at(f, node))
    }

    fn inside(&self, f: &Function, node: NodeId) -> bool {
        f[node].op.regions().into_iter().any(|region| self.within(f, region))
    }
}

/// An entry keeps its signature, so one that DML calls too is entered through a copy.
fn separate_entries(program: &mut Program) {
    let called: Vec<_> = program.functions.values().flat_map(|f| f.calls().map(|(_, callee)| callee)).collect();
    for entry in program.entries.iter_mut().filter(|entry| called.contains(entry)) {
        *entry = program.functions.push(program.functions[*entry].clone());
    }
}

/// The end of a region, where nodes are added.
#[derive(Clone, Copy)]
struct End {
    region: RegionId,
    place: PlaceId,
}

impl End {
    fn value(self, f: &mut Function, op: Op, args: &[ValueId]) -> ValueId {
        let node = f.append(self.region, op, args, self.place);
        f.result(node)
    }

    fn constant(self, f: &mut Function, value: impl Into<Scalar>) -> ValueId {
        self.value(f, Op::Const(value.into()), &[])
    }

    fn call<const N: usize>(self, f: &mut Function, name: &str, args: &[ValueId]) -> [ValueId; N] {
        let builtin = builtins::find(name).expect("the table has this row");
        let node = f.append(self.region, Op::Builtin(builtin), args, self.place);
        std::array::from_fn(|index| f[node].results[index])
    }
}
