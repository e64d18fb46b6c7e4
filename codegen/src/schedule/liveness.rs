//! Which variables will be read again; and from that, moves and drops.

use std::collections::BTreeSet;

use smallvec::smallvec;

use super::{Arg, Block, Function, Instruction, Op, Ty, Var, Variable};
use crate::source::PlaceId;

pub type Live = BTreeSet<Var>;

type Vars = cranelift_entity::PrimaryMap<Var, Variable>;

/// Sees each variable that is assigned, with those that are live just after.
pub(super) type Observer<'a, 'b> = Option<&'a mut (dyn FnMut(Var, &Live) + 'b)>;

/// The variables that the instructions may read before they assign them.
pub fn inputs(block: &[Instruction]) -> Live {
    let mut live = Live::new();
    step_back(block, &mut live, None);
    live
}

/// Turns the variables that are live after the block into those that are live before it.
pub(super) fn step_back(block: &[Instruction], live: &mut Live, mut observer: Observer) {
    for instruction in block.iter().rev() {
        match &instruction.op {
            Op::If { then, otherwise } => {
                let mut other = live.clone();
                step_back(then, live, observer.as_deref_mut());
                step_back(otherwise, &mut other, observer.as_deref_mut());
                live.extend(other);
            }
            Op::While { condition, body } => {
                live.extend(inputs(body).into_iter().chain(reads(instruction)));
                if observer.is_some() {
                    live.extend(inputs(condition));
                }
                step_back(condition, live, observer.as_deref_mut());
                if observer.is_some() {
                    step_back(body, &mut live.clone(), observer.as_deref_mut());
                }
                continue;
            }
            Op::For { .. } => {
                let (counter, body) = enter_for(&instruction.op, live);
                if let Some(observe) = observer.as_deref_mut() {
                    observe(counter, live);
                    step_back(body, &mut live.clone(), Some(observe));
                }
            }
            _ => {
                if let Some(observe) = observer.as_deref_mut() {
                    live.extend(&instruction.results);
                    instruction.results.iter().for_each(|&result| observe(result, live));
                }
                instruction.results.iter().for_each(|result| _ = live.remove(result));
            }
        }
        live.extend(reads(instruction));
    }
}

/// Turns what is live after a `For` into what is live between its iterations.
fn enter_for<'a>(op: &'a Op, live: &mut Live) -> (Var, &'a Block) {
    let Op::For { counter, body, parallel } = op else { unreachable!("called on loops alone") };
    live.extend(inputs(body).into_iter().chain(parallel.iter().flatten().map(|&(var, _)| var)));
    live.remove(counter);
    (*counter, body)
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
            Op::If { .. } | Op::While { .. } | Op::For { .. } => mark_nested(vars, &mut instruction, live),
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
    if let Op::For { .. } = instruction.op {
        enter_for(&instruction.op, live);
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
