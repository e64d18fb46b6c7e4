//! Branches and loops. A variable that only some paths assign travels with a boolean that says whether one did.

use std::rc::Rc;

use super::Result;
use super::builder::{Binding, Builder, described};
use super::liveness::Names;
use crate::Diagnostic;
use crate::ir::{Merge, NodeId, Op, RegionId, Stamp, Type, ValueId};
use crate::source::Span;
use crate::syntax::{Expr, For, Statement};

/// A loop is lowered again when a variable's type widens. From this round on the types that still do become
/// unknown, which bounds the time that a long chain of variables can take.
const PRECISE_ROUNDS: usize = 6;

/// A variable that flows out of a region.
pub struct Slot {
    pub name: Rc<str>,
    /// Whether its boolean follows it.
    pub flagged: bool,
}

/// A loop whose regions are complete.
pub struct Loop {
    pub slots: Vec<Slot>,
    initial: Vec<ValueId>,
    pub body: RegionId,
    /// Every value that the loop computes has at least this id.
    pub first_value: ValueId,
    /// The variables that every iteration assigns.
    pub always_assigned: Names,
}

impl Builder<'_, '_> {
    fn condition(&mut self, condition: &Expr) -> Result<ValueId> {
        let value = self.expression(condition)?;
        if let ty @ (Type::Frame | Type::List) = self.f.ty(value) {
            return Err(Diagnostic::error(condition.span, format!("{} cannot be a condition", described(ty))));
        }
        self.coerce(value, Type::Bool, condition.span)
    }

    fn is_assigned(&self, name: &str) -> bool {
        self.lookup(name).is_some_and(|binding| binding.assigned.is_none())
    }

    /// The values that carry these variables out of the current region.
    fn pack(&mut self, slots: &[Slot], bindings: &[Option<Binding>], span: Span) -> Vec<ValueId> {
        let mut values = Vec::new();
        for (slot, binding) in slots.iter().zip(bindings) {
            values.push(binding.map(|binding| binding.value).unwrap_or_else(|| self.null(span)));
            if slot.flagged {
                let assigned = binding.and_then(|binding| binding.assigned);
                values.push(assigned.unwrap_or_else(|| self.constant(binding.is_some(), span)));
            }
        }
        values
    }

    fn pack_current(&mut self, slots: &[Slot], span: Span) -> Vec<ValueId> {
        let bindings: Vec<_> = slots.iter().map(|slot| self.variables.get(&slot.name).copied()).collect();
        self.pack(slots, &bindings, span)
    }

    fn unpack(&mut self, slots: &[Slot], values: &[ValueId]) {
        let mut at = 0;
        for slot in slots {
            self.bind(&slot.name, Binding { value: values[at], assigned: slot.flagged.then(|| values[at + 1]) });
            at += 1 + usize::from(slot.flagged);
        }
    }

    pub fn branch(&mut self, statement: &Statement, condition: &Expr, blocks: [&[Statement]; 2]) -> Result<()> {
        let (flow, span) = (self.liveness.flow(statement), statement.span);
        let condition = self.condition(condition)?;
        let regions = [self.f.new_region(), self.f.new_region()];
        let ends = [0, 1].map(|arm| {
            self.inside(regions[arm], |builder| {
                builder.block(blocks[arm]);
                let bindings = flow.outlives.iter().map(|name| builder.variables.get(name).copied());
                (bindings.collect::<Vec<_>>(), builder.stopped)
            })
        });
        let in_doubt = |index: usize| {
            ends.iter().any(|(bindings, stopped)| !stopped && bindings[index].is_none_or(|it| it.assigned.is_some()))
        };
        let slots =
            flow.outlives.iter().enumerate().map(|(at, name)| Slot { name: name.clone(), flagged: in_doubt(at) });
        let slots: Vec<_> = slots.collect();
        for (region, (bindings, _)) in regions.into_iter().zip(&ends) {
            self.f[region].results = self.inside(region, |builder| builder.pack(&slots, bindings, span));
        }
        let results = self.join(condition, regions, span);
        self.unpack(&slots, &results);
        self.stopped = ends.iter().all(|&(_, stopped)| stopped);
        Ok(())
    }

    pub fn while_loop(&mut self, statement: &Statement, condition: &Expr, body: &[Statement]) -> Result<()> {
        let flow = self.liveness.flow(statement);
        let mut head = self.region;
        let lowered = self.repeat(statement.span, &(&flow.outlives | &flow.repeats), |builder, slots| {
            head = builder.f.new_region();
            let stamps: Vec<_> =
                builder.f[builder.region].params.iter().map(|&it| builder.f.stamp(it).clone()).collect();
            let params: Vec<_> = stamps.into_iter().map(|stamp| builder.f.add_param(head, stamp)).collect();
            let test = builder.inside(head, |builder| {
                builder.unpack(slots, &params);
                builder.condition(condition)
            })?;
            builder.f[head].results = vec![test];
            builder.block(body);
            Ok(())
        })?;
        let node = self.node(Op::While { condition: head, body: lowered.body }, &lowered.initial, statement.span);
        self.leave_loop(node, &lowered);
        Ok(())
    }

    pub fn for_loop(&mut self, statement: &Statement, head: &For) -> Result<()> {
        let (bounds, lowered) = self.counted(statement, head)?;
        self.finish_counted(statement, bounds, &lowered, None);
        Ok(())
    }

    /// The bounds and the body of a `for` or a `parfor`.
    pub fn counted(&mut self, statement: &Statement, head: &For) -> Result<([ValueId; 3], Loop)> {
        let mut bound = |bound: Option<&Expr>| match bound {
            Some(bound) => self.expression(bound).and_then(|value| self.coerce(value, Type::Int, bound.span)),
            None => Ok(self.null(statement.span)),
        };
        let bounds = [bound(Some(&head.from))?, bound(Some(&head.to))?, bound(head.step.as_ref())?];
        // What these held is dead, and must not widen their types.
        let flow = self.liveness.flow(statement);
        (&flow.kills - &flow.repeats).iter().for_each(|name| self.forget(name));
        let lowered = self.repeat(statement.span, &(&flow.outlives | &flow.repeats), |builder, _| {
            let counter = builder.f.add_param(builder.region, Stamp::of(Type::Int));
            builder.f[builder.region].params.rotate_right(1);
            builder.accesses.count(counter, bounds);
            builder.assign(&head.counter.text, counter);
            builder.block(&head.body);
            Ok(())
        })?;
        Ok((bounds, lowered))
    }

    pub fn finish_counted(
        &mut self,
        statement: &Statement,
        bounds: [ValueId; 3],
        lowered: &Loop,
        parallel: Option<Vec<Merge>>,
    ) {
        let op = Op::For { body: lowered.body, parallel };
        let node = self.node(op, &[&bounds[..], &lowered.initial].concat(), statement.span);
        self.leave_loop(node, lowered);
        // Without a step, the body has run.
        if self.f.ty(bounds[2]) == Type::Null {
            lowered.always_assigned.iter().for_each(|name| self.assign(name, self.variables[name].value));
        }
    }

    fn leave_loop(&mut self, node: NodeId, lowered: &Loop) {
        let params = &self.f[lowered.body].params;
        let params = params[params.len() - lowered.initial.len()..].to_vec();
        let results: Vec<_> =
            params.into_iter().map(|param| self.f.add_result(node, Stamp::of(self.f.ty(param)))).collect();
        self.unpack(&lowered.slots, &results);
    }

    /// Lowers a loop's body until the types of the carried variables hold around it.
    fn repeat(
        &mut self,
        span: Span,
        carried: &Names,
        mut fill: impl FnMut(&mut Self, &[Slot]) -> Result<()>,
    ) -> Result<Loop> {
        let slots: Vec<_> =
            carried.iter().map(|name| Slot { name: name.clone(), flagged: !self.is_assigned(name) }).collect();
        let initial = self.pack_current(&slots, span);
        let first_value = self.f.values.next_key();
        // A loop within another starts from what it came to before, so that nested loops take no exponential time.
        let mut types = self.loop_types.remove(&span).unwrap_or_else(|| vec![Type::Null; slots.len()]);
        self.widen(&mut types, &slots);
        let (errors, accesses) = (self.program.errors.len(), self.accesses.list.len());
        for round in 1.. {
            self.accesses.list.truncate(accesses);
            let (body, mut next) = (self.f.new_region(), types.clone());
            let declared =
                slots.iter().zip(&types).flat_map(|(slot, &ty)| [Some(ty), slot.flagged.then_some(Type::Bool)]);
            let params: Vec<_> = declared.flatten().map(|ty| self.f.add_param(body, Stamp::of(ty))).collect();
            let always_assigned = self.inside(body, |builder| {
                builder.unpack(&slots, &params);
                fill(builder, &slots)?;
                builder.f[body].results = builder.pack_current(&slots, span);
                builder.widen(&mut next, &slots);
                Ok(carried.iter().filter(|name| builder.is_assigned(name)).cloned().collect())
            })?;
            let is_settled = next == types;
            for (ty, next) in types.iter_mut().zip(next) {
                *ty = if round >= PRECISE_ROUNDS && !is_settled { Type::Any } else { next };
            }
            if is_settled || self.program.errors.len() > errors {
                // After an error the body is not lowered again, so what follows must not see stale types.
                params.iter().filter(|_| !is_settled).for_each(|&param| self.f[param].stamp = Stamp::default());
                self.loop_types.insert(span, types);
                return Ok(Loop { slots, initial, body, first_value, always_assigned });
            }
        }
        unreachable!("unknown types do not widen")
    }

    fn widen(&self, types: &mut [Type], slots: &[Slot]) {
        for (ty, slot) in types.iter_mut().zip(slots) {
            *ty = self.lookup(&slot.name).map_or(*ty, |binding| ty.meet(self.f.ty(binding.value)));
        }
    }
}
