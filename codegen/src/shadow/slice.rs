//! The part of a program that computes some values.

use super::Reach;
use crate::ir::{FuncId, Function, NodeId, Program, ValueId};
use crate::optimize::keep_only;

/// A copy of the program with only what leads to `node` of the function `id`, which keeps only the arguments `kept`.
/// It is for reading, and cannot run. A call stays with all its arguments and results, or not at all.
pub fn slice(program: &Program, id: FuncId, node: NodeId, kept: &[ValueId]) -> Program {
    let target = &program.functions[id];
    let path = Reach::new(program, |f: &Function, other| std::ptr::eq(f, target) && other == node).functions;
    let path = Reach { is_wanted: |_: &Function, _| false, functions: path };
    let mut slice = program.clone();
    slice.functions[id][node].args = kept.into();
    slice.entries.retain(|&entry| path.functions.contains(entry));
    for each in slice.callees_first() {
        let f = &mut slice.functions[each];
        if slice.entries.contains(&each) {
            f.regions[f.body].results.clear();
        }
        keep_only(f, |f, other| (each, other) == (id, node) || path.at(f, other));
    }
    slice
}

/// Every node that the entries can reach, with its function.
pub fn nodes(program: &Program) -> impl Iterator<Item = (FuncId, &Function, NodeId)> {
    program.callees_first().into_iter().rev().flat_map(|id| {
        let f = &program.functions[id];
        f.nodes_within(f.body).map(move |node| (id, f, node))
    })
}
