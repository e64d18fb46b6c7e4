//! Which variables will be read again; and from that, moves and drops.

use std::collections::BTreeSet;

use cranelift_entity::EntityRef;
use smallvec::smallvec;

use super::{Arg, Block, Function, Instruction, Op, Ty, Var, Variable};
use crate::source::PlaceId;

pub type Live = BTreeSet<Var>;

type Vars = cranelift_entity::PrimaryMap<Var, Variable>;

/// The variables that the instructions may read before they assign them.
pub fn inputs(block: &[Instruction]) -> Live {
    let mut walk = Walk { live: BTreeSet::new(), group: &|_| None, overlaps: None };
    walk.step_back(block);
    walk.live.into_iter().map(|(_, var)| var).collect()
}

/// Each variable that is assigned, with each other one of its group that is live just after. A group is named by one
/// of its members.
pub(super) fn overlaps(function: &Function, group: &dyn Fn(Var) -> Option<Var>) -> Vec<(Var, Var)> {
    let mut walk = Walk { live: BTreeSet::new(), group, overlaps: Some(Vec::new()) };
    walk.extend(function.results.iter().copied());
    walk.step_back(&function.body);
    walk.assign(&function.params);
    walk.overlaps.unwrap_or_default()
}

/// A step takes time in proportion to its instruction, however many variables are live across it.
struct Walk<'a> {
    /// Each after its group.
    live: BTreeSet<(Option<Var>, Var)>,
    group: &'a dyn Fn(Var) -> Option<Var>,
    /// None if they are not wanted.
    overlaps: Option<Vec<(Var, Var)>>,
}

impl Walk<'_> {
    /// Turns the variables that are live after the block into those that are live before it.
    fn step_back(&mut self, block: &[Instruction]) {
        for instruction in block.iter().rev() {
            match &instruction.op {
                Op::If { then, otherwise } => {
                    let needed = self.aside(then, &mentions(instruction));
                    self.step_back(otherwise);
                    self.extend(needed);
                }
                Op::While { condition, body } => {
                    self.extend(inputs(body).into_iter().chain(reads(instruction)));
                    if self.overlaps.is_some() {
                        self.extend(inputs(condition));
                    }
                    self.step_back(condition);
                    if self.overlaps.is_some() {
                        self.aside(body, &mentions(instruction));
                    }
                    continue;
                }
                Op::For { counter, body, .. } => {
                    self.extend(carried(&instruction.op));
                    self.assign(&[*counter]);
                    if self.overlaps.is_some() {
                        self.aside(body, &mentions(instruction));
                    }
                }
                _ => self.assign(&instruction.results),
            }
            self.extend(reads(instruction));
        }
    }

    /// Steps back through a block that mentions no other variables, and undoes that. Gives those that it left live.
    fn aside(&mut self, block: &[Instruction], mentioned: &Live) -> Vec<Var> {
        let keys: Vec<_> = mentioned.iter().map(|&var| ((self.group)(var), var)).collect();
        let after: Vec<_> = keys.iter().filter(|key| self.live.contains(key)).collect();
        self.step_back(block);
        let before = keys.iter().filter(|key| self.live.remove(key)).map(|&(_, var)| var).collect();
        self.live.extend(after);
        before
    }

    fn assign(&mut self, vars: &[Var]) {
        self.extend(vars.iter().copied());
        for &var in vars {
            if let (Some(overlaps), group @ Some(_)) = (&mut self.overlaps, (self.group)(var)) {
                let members = self.live.range((group, Var::new(0))..).take_while(|key| key.0 == group);
                overlaps.extend(members.filter(|key| key.1 != var).map(|key| (var, key.1)));
            }
        }
        vars.iter().for_each(|&var| _ = self.live.remove(&((self.group)(var), var)));
    }

    fn extend(&mut self, vars: impl IntoIterator<Item = Var>) {
        self.live.extend(vars.into_iter().map(|var| ((self.group)(var), var)));
    }
}

/// What is live between the iterations of a `For`, besides what is live after it.
fn carried(op: &Op) -> Live {
    let Op::For { body, parallel, .. } = op else { unreachable!("called on loops alone") };
    inputs(body).into_iter().chain(parallel.iter().flatten().map(|&(var, _)| var)).collect()
}

/// The variables whose liveness a branch or loop can change.
fn mentions(instruction: &Instruction) -> Live {
    let mut mentioned = Live::new();
    let mut note = |instruction: &Instruction| {
        mentioned.extend(reads(instruction).chain(instruction.results.iter().copied()));
        if let Op::For { counter, parallel, .. } = &instruction.op {
            mentioned.extend(parallel.iter().flatten().map(|&(var, _)| var).chain([*counter]));
        }
    };
    note(instruction);
    instruction.op.blocks().for_each(|block| super::walk(block, &mut note));
    mentioned
}

fn reads(instruction: &Instruction) -> impl Iterator<Item = Var> {
    let updated = matches!(instruction.op, Op::SetCell).then(|| instruction.results[0]);
    instruction.args.iter().filter_map(Arg::var).chain(updated)
}

/// Keeps only the moves that are last uses, and drops each other large value where it dies.
pub(super) fn mark(function: &mut Function) {
    let mut live = function.results.iter().copied().collect();
    mark_block(&function.vars, &mut function.body, &mut live);
    prepend_drops(
        &function.vars,
        &mut function.body,
        &function.params.iter().copied().collect(),
        &live,
        function.place,
    );
}

fn mark_block(vars: &Vars, block: &mut Block, live: &mut Live) {
    let mut reversed = Vec::with_capacity(block.len());
    while let Some(mut instruction) = block.pop() {
        if matches!(instruction.op, Op::Assign) && !live.contains(&instruction.results[0]) {
            continue;
        }
        let dead = match instruction.op {
            Op::If { .. } | Op::While { .. } | Op::For { .. } => {
                // The rest pass through, and would be copied for nothing.
                let mut own = mentions(&instruction).into_iter().filter(|var| live.remove(var)).collect();
                let dead = mark_nested(vars, &mut instruction, &mut own);
                live.extend(own);
                dead
            }
            _ => mark_plain(vars, &mut instruction, live),
        };
        reversed.extend(drops(vars, dead.into_iter().rev(), instruction.place));
        reversed.push(instruction);
    }
    block.extend(reversed.into_iter().rev());
}

/// Gives the variables that hold a dead value after the instruction.
fn mark_plain(vars: &Vars, instruction: &mut Instruction, live: &mut Live) -> Live {
    let read: Vec<_> = reads(instruction).collect();
    let mut dead: Live = read.iter().chain(&instruction.results).copied().filter(|var| !live.contains(var)).collect();
    instruction.results.iter().for_each(|result| _ = live.remove(result));
    for arg in &mut instruction.args {
        let Arg::Move(var) = *arg else { continue };
        if vars[var].ty.is_number() || live.contains(&var) || read.iter().filter(|&&other| other == var).count() > 1 {
            *arg = Arg::Read(var);
        } else if !instruction.results.contains(&var) {
            dead.remove(&var);
        }
    }
    live.extend(read);
    dead
}

fn mark_nested(vars: &Vars, instruction: &mut Instruction, live: &mut Live) -> Live {
    let (after, place) = (live.clone(), instruction.place);
    let args: Vec<_> = reads(instruction).collect();
    if let Op::For { counter, .. } = instruction.op {
        live.extend(carried(&instruction.op));
        live.remove(&counter);
    }
    let mark_body = |body: &mut Block, mut live: Live, held: &Live| {
        mark_block(vars, body, &mut live);
        prepend_drops(vars, body, held, &live, place);
    };
    // What a loop holds when it ends.
    let held = match &mut instruction.op {
        Op::If { then, otherwise } => {
            let (mut first, mut second) = (after.clone(), after.clone());
            mark_block(vars, then, &mut first);
            mark_block(vars, otherwise, &mut second);
            *live = &first | &second;
            prepend_drops(vars, then, live, &first, place);
            prepend_drops(vars, otherwise, live, &second, place);
            live.extend(args);
            Live::new()
        }
        Op::While { condition, body } => {
            // The condition runs again after the body.
            live.extend(inputs(body).into_iter().chain(inputs(condition)).chain(args));
            let held = live.clone();
            mark_block(vars, condition, live);
            mark_body(body, live.clone(), &held);
            held
        }
        Op::For { body, .. } => {
            let held = live.clone();
            mark_body(body, held.clone(), &held);
            live.extend(args);
            held
        }
        _ => unreachable!("no other instruction has blocks"),
    };
    &held - &after
}

fn prepend_drops(vars: &Vars, block: &mut Block, held: &Live, needed: &Live, place: PlaceId) {
    block.splice(0..0, drops(vars, held.difference(needed).copied(), place));
}

fn drops(vars: &Vars, dead: impl Iterator<Item = Var>, place: PlaceId) -> impl Iterator<Item = Instruction> {
    let large = dead.filter(|&var| vars[var].ty > Ty::Str);
    large.map(move |var| Instruction { op: Op::Drop, args: smallvec![Arg::Move(var)], results: smallvec![], place })
}
