//! Blocks and assignments.

use fusedml_kernel::BinaryOp;

use super::builder::Builder;
use super::dependence::Use;
use super::{MAX_ERRORS, Result};
use crate::ir::{Op, Type, ValueId};
use crate::syntax::{Expr, ExprKind, Statement, StatementKind, Target};

impl Builder<'_, '_> {
    /// Reports each statement that is wrong, and goes on as if it had assigned its variables.
    pub fn block(&mut self, block: &[Statement]) {
        for statement in block {
            if self.program.errors.len() < MAX_ERRORS
                && let Err(error) = self.statement(statement)
            {
                let unknown = self.recover(error, statement.span);
                self.liveness.flow(statement).writes.iter().for_each(|name| self.assign(name, unknown));
            }
        }
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        match &statement.kind {
            StatementKind::Assign(targets, value) => self.assignment(targets, value),
            StatementKind::Accumulate(target, value) => self.accumulate(target, value),
            StatementKind::If(condition, then, otherwise) => self.branch(statement, condition, [then, otherwise]),
            StatementKind::While(condition, body) => self.while_loop(statement, condition, body),
            StatementKind::For(head) if head.parallel => self.parfor(statement, head),
            StatementKind::For(head) => self.for_loop(statement, head),
        }
    }

    fn assignment(&mut self, targets: &[Target], value: &Expr) -> Result<()> {
        let values = match &value.kind {
            ExprKind::Call(name, args) => self.call(name, args, targets.len(), value.span)?,
            _ => vec![self.expression(value)?],
        };
        for (target, mut value) in targets.iter().zip(values) {
            if target.index.is_some() {
                let is_one_cell =
                    target.index.iter().flat_map(|index| index.iter()).all(|range| range.bounds().count() == 1);
                let in_matrix = self.lookup(&target.name.text).is_some_and(|x| self.f.ty(x.value) == Type::Matrix);
                if is_one_cell && in_matrix && self.fresh_cell(value).is_some() {
                    value = self.as_scalar(value, target.span);
                }
                let part = self.part(target, Use::Write)?;
                value = self.replace_part(part, value, target);
            } else {
                self.accesses.record(target, Use::Write, None);
            }
            self.assign(&target.name.text, value);
        }
        Ok(())
    }

    fn accumulate(&mut self, target: &Target, increment: &Expr) -> Result<()> {
        let increment = self.expression(increment)?;
        let updated = if target.index.is_some() {
            let part = self.part(target, Use::Write)?;
            let is_number = self.is_cell(&part) && self.f.ty(increment).is_number();
            let before = self.emit(Op::Slice, &part, target.span);
            let before = if is_number { self.as_scalar(before, target.span) } else { before };
            let after = self.binary(BinaryOp::Add, before, increment, target.span)?;
            self.replace_part(part, after, target)
        } else {
            self.accesses.record(target, Use::Accumulate, None);
            let before = self.read(&target.name)?;
            self.binary(BinaryOp::Add, before, increment, target.span)?
        };
        self.assign(&target.name.text, updated);
        Ok(())
    }

    fn replace_part(&mut self, part: [ValueId; 5], contents: ValueId, target: &Target) -> ValueId {
        if self.is_cell(&part) && self.f.ty(contents).is_number() {
            self.emit(Op::SetCell, &[part[0], part[1], part[3], contents], target.span)
        } else {
            self.emit(Op::AssignSlice, &[&part[..], &[contents]].concat(), target.span)
        }
    }
}
