//! Makes the two sides of a copy one variable, where their lives do not overlap. So a value that a loop carries is
//! updated where it lies, under its DML name.

use std::cmp::Reverse;

use cranelift_entity::SecondaryMap;

use super::liveness::{self, Live};
use super::{Arg, Block, Function, Op, Var};

/// A copy that should vanish.
pub(super) struct Hint {
    pub target: Var,
    pub source: Var,
    /// Copies in inner blocks get the first claim.
    pub depth: u32,
    /// Whether to join the two even if their names differ.
    pub may_rename: bool,
}

/// Disjoint sets of variables.
#[derive(Default)]
struct Classes(SecondaryMap<Var, Option<Var>>);

impl Classes {
    fn find(&mut self, var: Var) -> Var {
        let root = std::iter::successors(Some(var), |&var| self.0[var]).last().unwrap_or(var);
        let mut member = var;
        while let Some(parent) = self.0[member] {
            self.0[member] = Some(root);
            member = parent;
        }
        root
    }

    fn join(&mut self, root: Var, other: Var) {
        if root != other {
            self.0[other] = Some(root);
        }
    }
}

pub(super) fn run(function: &mut Function, mut hints: Vec<Hint>) {
    // A loop's counter keeps to itself, so that no body assigns it.
    let mut counters = Live::new();
    super::walk(&function.body, &mut |instruction| {
        if let Op::For { counter, .. } = instruction.op {
            counters.insert(counter);
        }
    });
    let ty = |var: Var| function.vars[var].ty;
    hints.retain(|hint| ty(hint.target) == ty(hint.source) && !counters.contains(&hint.source));
    hints.sort_by_key(|hint| Reverse(hint.depth));
    let mut conflicts = conflicts(function, &hints);
    let mut classes = Classes::default();
    for hint in hints {
        let (target, source) = (classes.find(hint.target), classes.find(hint.source));
        let [ours, theirs] = [target, source].map(|var| function.vars[var].name.clone());
        let renames = ours.is_some() && theirs.is_some() && ours != theirs;
        let (few, many) =
            if conflicts[target].len() < conflicts[source].len() { (target, source) } else { (source, target) };
        if target == source
            || (renames && !hint.may_rename)
            || conflicts[few].iter().any(|&other| classes.find(other) == many)
        {
            continue;
        }
        let moved = std::mem::take(&mut conflicts[few]);
        conflicts[many].extend(moved);
        classes.join(many, few);
        function.vars[many].name = ours.or(theirs);
    }
    function.params.iter_mut().chain(&mut function.results).for_each(|var| *var = classes.find(*var));
    rename(&mut function.body, &mut classes);
}

/// For each variable, those that it must not share a place with, among those that copies link it to.
fn conflicts(function: &Function, hints: &[Hint]) -> SecondaryMap<Var, Vec<Var>> {
    let mut webs = Classes::default();
    for hint in hints {
        let (target, source) = (webs.find(hint.target), webs.find(hint.source));
        webs.join(target, source);
    }
    let mut web = SecondaryMap::new();
    hints.iter().flat_map(|hint| [hint.target, hint.source]).for_each(|var| web[var] = Some(webs.find(var)));
    let mut conflicts = SecondaryMap::<Var, Vec<Var>>::new();
    for (assigned, other) in liveness::overlaps(function, &|var| web[var]) {
        conflicts[assigned].push(other);
        conflicts[other].push(assigned);
    }
    conflicts
}

fn rename(block: &mut Block, classes: &mut Classes) {
    block.retain_mut(|instruction| {
        for arg in &mut instruction.args {
            if let Arg::Read(var) | Arg::Move(var) = arg {
                *var = classes.find(*var);
            }
        }
        instruction.results.iter_mut().for_each(|var| *var = classes.find(*var));
        match &mut instruction.op {
            Op::If { then: first, otherwise: second } | Op::While { condition: first, body: second } => {
                rename(first, classes);
                rename(second, classes);
            }
            Op::For { body, parallel, .. } => {
                parallel.iter_mut().flatten().for_each(|(var, _)| *var = classes.find(*var));
                rename(body, classes);
            }
            Op::Assign => return instruction.args[0].var() != Some(instruction.results[0]),
            _ => {}
        }
        true
    });
}
