//! What the call graph says of each function.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use crate::ir::FuncId;
use crate::schedule::{Block, Op, Schedule};

pub struct Calls {
    /// For each function that an entry reaches, the functions that it calls.
    callees: BTreeMap<FuncId, BTreeSet<FuncId>>,
    recursive: BTreeSet<FuncId>,
    repeated: BTreeSet<FuncId>,
}

impl Calls {
    /// With `entries_repeat`, the caller outside is taken to call in a loop.
    pub fn of(schedule: &Schedule, entries_repeat: bool) -> Self {
        let mut calls = Self { callees: BTreeMap::new(), recursive: BTreeSet::new(), repeated: BTreeSet::new() };
        let mut in_loops = if entries_repeat { schedule.entries.clone() } else { Vec::new() };
        let mut pending = schedule.entries.clone();
        while let Some(id) = pending.pop() {
            if let Entry::Vacant(entry) = calls.callees.entry(id) {
                let mut callees = BTreeSet::new();
                collect(&schedule.functions[id].body, false, &mut callees, &mut in_loops);
                pending.extend(&callees);
                entry.insert(callees);
            }
        }
        let recurses = |id: &FuncId| calls.reached(calls.callees[id].iter().copied().collect()).contains(id);
        calls.recursive = calls.functions().filter(recurses).collect();
        in_loops.extend(&calls.recursive);
        calls.repeated = calls.reached(in_loops);
        calls
    }

    pub fn functions(&self) -> impl Iterator<Item = FuncId> {
        self.callees.keys().copied()
    }

    pub fn is_recursive(&self, id: FuncId) -> bool {
        self.recursive.contains(&id)
    }

    /// Whether a loop or a recursion may call it.
    pub fn is_repeated(&self, id: FuncId) -> bool {
        self.repeated.contains(&id)
    }

    fn reached(&self, mut pending: Vec<FuncId>) -> BTreeSet<FuncId> {
        let mut reached = BTreeSet::new();
        while let Some(id) = pending.pop() {
            if reached.insert(id) {
                pending.extend(&self.callees[&id]);
            }
        }
        reached
    }
}

fn collect(block: &Block, in_loop: bool, callees: &mut BTreeSet<FuncId>, in_loops: &mut Vec<FuncId>) {
    for instruction in block {
        if let Op::Call(id) = instruction.op {
            callees.insert(id);
            in_loops.extend(in_loop.then_some(id));
        }
        let in_loop = in_loop || !matches!(instruction.op, Op::If { .. });
        instruction.op.blocks().for_each(|nested| collect(nested, in_loop, callees, in_loops));
    }
}
