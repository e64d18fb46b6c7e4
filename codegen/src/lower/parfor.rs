//! `parfor`: how each variable that outlives an iteration is merged, or why it cannot be.

use super::Result;
use super::builder::Builder;
use super::control::{Loop, Slot};
use super::dependence::{self, Access, Use};
use super::liveness::Flow;
use crate::Diagnostic;
use crate::ir::{Merge, Type};
use crate::syntax::{ExprKind, For, Statement};

/// All but `check` tune SystemDS's scheduler, and mean nothing here.
const OPTIONS: [&str; 10] =
    ["check", "par", "mode", "opt", "tasksize", "taskpartitioner", "datapartitioner", "resultmerge", "log", "profile"];

impl Builder<'_, '_> {
    pub fn parfor(&mut self, statement: &Statement, head: &For) -> Result<()> {
        let checks = checks(head)?;
        let flow = self.liveness.flow(statement);
        let carried = &flow.outlives | &flow.repeats;
        let before: Vec<_> = carried.iter().map(|name| self.lookup(name)).collect();
        let first_access = self.accesses.list.len();
        self.accesses.open_loops += 1;
        let lowered = self.counted(statement, head);
        self.accesses.open_loops -= 1;
        let (bounds, lowered) = lowered?;

        let mut merges = Some(Vec::new());
        for (slot, before) in lowered.slots.iter().zip(&before) {
            let accesses = self.accesses.list[first_access..].iter().filter(|access| access.name == slot.name);
            let outer = before.map(|binding| self.f.ty(binding.value));
            let merge = self.merge(slot, outer, &accesses.collect::<Vec<_>>(), &flow, &lowered, checks);
            // A library's loop that cannot be proved independent still has its sequential meaning.
            let merge = merge.or_else(|error| if self.is_in_main_script() { Err(error) } else { Ok(None) })?;
            merges = merges.zip(merge).map(|(mut merges, merge)| {
                merges.extend([merge].into_iter().chain(slot.flagged.then_some(Merge::Last)));
                merges
            });
        }
        self.finish_counted(statement, bounds, &lowered, merges);
        // As in SystemDS, what an unchecked loop assigns to an outer scalar stays inside it.
        for (name, before) in carried.iter().zip(before) {
            if let Some(before) = before.filter(|before| !checks && self.f.ty(before.value).is_scalar()) {
                self.bind(name, before);
            }
        }
        Ok(())
    }

    /// None where the iterations must run in order. `outer` is the variable's type before the loop.
    fn merge(
        &self,
        slot: &Slot,
        outer: Option<Type>,
        accesses: &[&Access],
        flow: &Flow,
        lowered: &Loop,
        checks: bool,
    ) -> Result<Option<Merge>> {
        let name = &slot.name;
        let is_overwritten = lowered.always_assigned.contains(name) && !flow.repeats.contains(name);
        let whole_write = accesses.iter().find(|access| access.usage != Use::Read && access.bounds.is_none());
        let (merge, conflict) = match (outer, whole_write) {
            (None, _) => return Ok(is_overwritten.then_some(Merge::Last)),
            (Some(Type::Matrix), Some(_)) if accesses.iter().all(|access| access.usage == Use::Accumulate) => {
                (Some(Merge::Sum), None)
            }
            (_, Some(write)) => (None, Some((write, format!("every iteration of this `parfor` may assign `{name}`")))),
            // The counter of this loop, or of one inside it.
            _ if accesses.iter().all(|access| access.usage == Use::Read) => {
                (is_overwritten.then_some(Merge::Last), None)
            }
            _ => {
                let counter = self.f[lowered.body].params[0];
                let shared = checks
                    .then(|| dependence::conflict(&self.f, &self.accesses, counter, lowered.first_value, accesses));
                // SystemDS accepts a read by the counter of an inner loop, though it cannot prove it apart either.
                let is_inner =
                    |bound: &_| bound >= &lowered.first_value && *bound != counter && self.accesses.is_counter(*bound);
                if shared.flatten().is_some_and(|it| it.usage == Use::Read && it.bounds.iter().flatten().any(is_inner))
                {
                    return Ok(None);
                }
                let message = format!("this part of `{name}` may be one that another iteration of the `parfor` writes");
                (Some(Merge::Disjoint), shared.flatten().map(|access| (access, message)))
            }
        };
        match conflict {
            Some((access, message)) if checks => Err(Diagnostic::error(access.span, message)
                .note("use `for`, or add `check=0` if the iterations are independent")),
            _ => Ok(merge.filter(|_| !slot.flagged)),
        }
    }
}

fn checks(head: &For) -> Result<bool> {
    let mut checks = true;
    for option in &head.options {
        match (option.name.as_ref().map_or("", |name| &name.text), &option.value.kind) {
            ("check", ExprKind::Literal(value)) => checks = value.to_double() != Ok(0.0),
            ("check", _) => return Err(Diagnostic::error(option.value.span, "`check` must be 0 or 1")),
            (name, _) if OPTIONS.contains(&name) => {}
            (name, _) => {
                let span = option.name.as_ref().map_or(option.value.span, |name| name.span);
                let error = Diagnostic::error(span, "`parfor` has no such option").suggest(name, OPTIONS);
                return Err(error.note(format!("its options are {}", OPTIONS.join(", "))));
            }
        }
    }
    Ok(checks)
}
