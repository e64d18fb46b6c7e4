//! The memo table: every valid partial plan of every operator, found in one bottom-up walk.

use fusedml_kernel::Axis;
use fusedml_kernel::plan::Template;
use smallvec::SmallVec;

use super::Block;
use super::graph::{HopId, Kind};
use super::template::Templates;

/// About the most operators in one result's plan. Larger plans gain nothing, and recomputing them would take quadratic time.
pub(super) const MAX_OPERATORS: usize = 256;
/// A slice of fewer cells may cost less to copy than to bind.
const SMALL_SLICE: f64 = 4096.0;

/// A set of operand positions.
pub(crate) type Slots = u8;

pub(crate) fn slots(set: Slots) -> impl Iterator<Item = usize> {
    (0..Slots::BITS as usize - set.leading_zeros() as usize).filter(move |slot| set & 1 << slot != 0)
}

/// One way to compute an operator.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub template: Template,
    /// The operands that the same plan computes. It reads the others.
    pub fused: Slots,
    pub closed: bool,
}

/// Why an operator's result is stored whatever the selector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// Something other than a plan of this block uses it.
    Escapes,
    /// It is a reduction, complete only when the pass ends.
    Closed,
    /// A consumer needs all of it at once.
    NeededWhole,
    /// It reads a matrix that is updated before a consumer runs.
    Overwritten,
    TooLarge,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Row {
    pub entries: SmallVec<[Entry; 4]>,
    /// The operands that some entry fuses.
    pub fusable: Slots,
    pub obstacle: Option<Obstacle>,
    /// Whether storing the result is worth costing: it is shared, or the template changes after it.
    pub is_choice: bool,
    open: Templates,
    /// An upper bound on the operators in its largest plan.
    operators: usize,
}

impl Block<'_> {
    pub(super) fn explore(&mut self) {
        self.memo = vec![Row::default(); self.graph.hops.len()];
        let mut seen = vec![usize::MAX; self.graph.hops.len()];
        for id in 0..self.graph.hops.len() {
            if self.graph[id].kind.is_operator() {
                self.add_entries(id);
                self.count_operators(id, &mut seen);
            }
        }
        self.find_choices();
        for id in 0..self.graph.hops.len() {
            self.prune(id);
        }
    }

    fn add_entries(&mut self, id: HopId) {
        let operands = self.graph[id].operands.clone();
        let mut row = Row { obstacle: self.graph[id].escapes.then_some(Obstacle::Escapes), ..Row::default() };
        for (slot, &operand) in operands.iter().enumerate().filter(|(_, hop)| self.graph[**hop].kind.is_operator()) {
            match self.obstacle(id, slot) {
                Some(obstacle) => _ = self.memo[operand].obstacle.get_or_insert(obstacle),
                None => row.fusable |= 1 << slot,
            }
        }
        for fused in (0..=row.fusable).filter(|fused| fused & !row.fusable == 0) {
            let plans: SmallVec<[_; 3]> = slots(fused).map(|slot| (slot, self.memo[operands[slot]].open)).collect();
            for template in self.templates_over(id, &plans).iter() {
                row.entries.push(Entry { template, fused, closed: self.closes(template, id) });
            }
        }
        row.open = self.still_open(id, row.entries.iter().map(|entry| entry.template).collect());
        self.memo[id] = row;
    }

    fn obstacle(&self, id: HopId, slot: usize) -> Option<Obstacle> {
        let operand = self.graph[id].operands[slot];
        let plan = &self.memo[operand];
        if plan.open == Templates::default() {
            Some(Obstacle::Closed)
        } else if self.templates_over(id, &[(slot, plan.open)]) == Templates::default() {
            Some(Obstacle::NeededWhole)
        } else if self.graph[operand].deadline.is_some_and(|update| update < id) && !self.sizes[operand].expanded {
            Some(Obstacle::Overwritten)
        } else {
            // The best place to cut is a shared result, where one store ends several paths.
            let limit = match self.graph[operand].users.len() {
                _ if self.sizes[operand].expanded => 2 * MAX_OPERATORS,
                1 => MAX_OPERATORS + MAX_OPERATORS / 4,
                _ => MAX_OPERATORS,
            };
            (plan.operators >= limit).then_some(Obstacle::TooLarge)
        }
    }

    /// The operands that an entry of the hop fuses.
    pub(super) fn fusable(&self, id: HopId) -> impl Iterator<Item = (usize, HopId)> {
        slots(self.memo[id].fusable).map(move |slot| (slot, self.graph[id].operands[slot]))
    }

    fn count_operators(&mut self, id: HopId, seen: &mut [HopId]) {
        let mut count = 1 + self.fusable(id).map(|(_, operand)| self.memo[operand].operators).sum::<usize>();
        // The sum counts shared work once for each path to it, so count exactly before it matters.
        if count >= MAX_OPERATORS {
            count = 0;
            let mut stack = vec![id];
            while let Some(hop) = stack.pop() {
                if std::mem::replace(&mut seen[hop], id) != id {
                    count += 1;
                    stack.extend(self.fusable(hop).map(|(_, operand)| operand));
                }
            }
        }
        self.memo[id].operators = count;
    }

    /// A shared result whose uses all meet again in one plan is computed once there, so it leaves no choice.
    fn find_choices(&mut self) {
        // The nearest result that may be stored, on every path from each hop.
        let mut owners: Vec<HopId> = (0..self.graph.hops.len()).collect();
        for id in (0..owners.len()).rev().filter(|&id| self.graph[id].kind.is_operator()) {
            let (hop, size) = (&self.graph[id], &self.sizes[id]);
            let is_stored = self.memo[id].obstacle.is_some();
            let is_shared = is_stored || hop.users.iter().any(|&user| owners[user] != owners[hop.users[0]]);
            let operand_bytes = hop.operands.first().map_or(0.0, |&operand| self.sizes[operand].bytes());
            let is_choice = match hop.kind {
                Kind::Transpose => is_stored,
                Kind::Slice { .. } => is_shared || size.cells() < SMALL_SLICE,
                // Stored, a narrow result lets its wide operand be read in an earlier pass that needs it anyway.
                Kind::Product | Kind::Aggregate(_, Axis::Row) => is_shared || 4.0 * size.bytes() <= operand_bytes,
                kind => is_shared && !kind.is_sink(),
            };
            self.memo[id].is_choice = is_choice;
            if !is_shared && !is_choice {
                owners[id] = owners[hop.users[0]];
            }
        }
    }

    /// Drops plans of one operator that can go no further, and plans that read an operand which there is no reason
    /// to store.
    fn prune(&mut self, id: HopId) {
        let always: Slots =
            self.fusable(id).map(|(slot, operand)| u8::from(!self.memo[operand].is_choice) << slot).sum();
        let entries = self.memo[id].entries.clone();
        self.memo[id].entries.retain(|entry| {
            let redundant = entry.closed && entry.fused == 0 && entry.template != Template::MultiAgg;
            let dominated = entries.iter().any(|other| {
                let extra = other.fused & !entry.fused;
                other.template == entry.template && other.fused & entry.fused == entry.fused && extra & always != 0
            });
            !redundant && !dominated
        });
    }
}
