//! Where each variable of a function is declared, and whether it is `mut`.
//!
//! A position counts instructions in the order of the text, from 1. Parameters are declared at 0.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::schedule::{Block, Function, Instruction, Op, Var};

#[derive(Clone, Default)]
pub struct Usage {
    /// The position of its first assignment.
    first: Option<usize>,
    /// The instruction that holds the first assignment, in the innermost block that holds every mention.
    declared: usize,
    pub last: usize,
    /// A `Drop` is not a read.
    pub reads: usize,
    pub writes: usize,
    last_write: usize,
    written_twice: bool,
    /// The position of the latest loop that assigns it.
    written_in_loop: Option<usize>,
}

impl Usage {
    pub fn is_mutable(&self) -> bool {
        self.written_twice || self.written_in_loop.is_some_and(|position| self.declared <= position)
    }

    /// Whether the instruction at this position can declare it as it assigns it.
    pub fn starts_at(&self, position: usize) -> bool {
        self.first == Some(position) && self.declared == position
    }

    /// Whether the instruction at this position is the only one to assign it, and one other reads it.
    pub fn is_temporary_at(&self, position: usize) -> bool {
        self.reads == 1 && self.writes == 1 && self.starts_at(position)
    }

    /// Whether the block that starts after this position declares it.
    pub fn is_declared_after(&self, position: usize) -> bool {
        self.declared > position
    }
}

#[derive(Default)]
pub struct Locals {
    pub usage: SecondaryMap<Var, Usage>,
    /// The variables that are declared before the branch or loop at a position, which assigns them.
    pub declared_before: FxHashMap<usize, Vec<Var>>,
    position: usize,
    /// The positions of the instructions of each open block.
    blocks: Vec<Vec<usize>>,
    loops: Vec<usize>,
    /// The `then` blocks whose `else` is open.
    not_taken: Vec<Range<usize>>,
}

impl Locals {
    pub fn of(function: &Function) -> Self {
        let mut locals = Self { blocks: vec![vec![0]], ..Self::default() };
        function.params.iter().for_each(|&param| locals.write(param));
        function.body.iter().for_each(|instruction| locals.instruction(instruction));
        locals.position += 1;
        function.results.iter().for_each(|&result| locals.read(result));
        for (var, usage) in locals.usage.iter() {
            if usage.reads > 0 && usage.first.is_some_and(|first| first != usage.declared) {
                locals.declared_before.entry(usage.declared).or_default().push(var);
            }
        }
        locals
    }

    fn instruction(&mut self, instruction: &Instruction) {
        self.position += 1;
        let position = self.position;
        self.blocks.last_mut().expect("the function's block stays open").push(position);
        let args = || instruction.args.iter().filter_map(|arg| arg.var());
        match &instruction.op {
            Op::Drop => args().for_each(|var| self.mention(var)),
            Op::If { then, otherwise } => {
                args().for_each(|var| self.read(var));
                self.block(then);
                self.not_taken.push(position + 1..self.position + 1);
                self.block(otherwise);
                self.not_taken.pop();
            }
            Op::While { condition, body } => {
                self.loops.push(position);
                self.blocks.push(Vec::new());
                condition.iter().for_each(|instruction| self.instruction(instruction));
                // The test comes after the last instruction of the condition, which may declare a namesake.
                self.position += 1;
                args().for_each(|var| self.read(var));
                body.iter().for_each(|instruction| self.instruction(instruction));
                self.blocks.pop();
                self.loops.pop();
            }
            Op::For { counter, body, parallel } => {
                args().for_each(|var| self.read(var));
                self.write(*counter);
                self.usage[*counter].written_in_loop = None;
                self.loops.push(position);
                self.block(body);
                for &(var, _) in parallel.iter().flatten() {
                    self.read(var);
                    self.write(var);
                    self.usage[var].last += 1;
                }
                self.loops.pop();
            }
            op => {
                args().chain(matches!(op, Op::SetCell).then(|| instruction.results[0])).for_each(|var| self.read(var));
                instruction.results.iter().for_each(|&result| self.write(result));
            }
        }
    }

    fn block(&mut self, block: &Block) {
        self.blocks.push(Vec::new());
        block.iter().for_each(|instruction| self.instruction(instruction));
        self.blocks.pop();
    }

    fn read(&mut self, var: Var) {
        self.mention(var);
        self.usage[var].reads += 1;
    }

    fn write(&mut self, var: Var) {
        let usage = &mut self.usage[var];
        if usage.first.is_none() {
            (usage.first, usage.declared) = (Some(self.position), self.position);
        } else if !self.not_taken.iter().any(|branch| branch.contains(&usage.last_write)) {
            usage.written_twice = true;
        }
        usage.written_in_loop = usage.written_in_loop.max(self.loops.last().copied());
        (usage.writes, usage.last_write) = (usage.writes + 1, self.position);
        self.mention(var);
    }

    fn mention(&mut self, var: Var) {
        let usage = &mut self.usage[var];
        usage.last = self.position;
        let holder = |block: &Vec<usize>| block[..block.partition_point(|&at| at <= usage.declared)].last().copied();
        usage.declared = self.blocks.iter().rev().find_map(holder).unwrap_or_default();
    }
}
