//! From a choice of fused edges to passes: each stored result gets a plan, and plans that stream the same data
//! share one pass.
//!
//! Grouping is list scheduling, so it cannot make a cycle. The cheapest plan that is ready runs first, which leaves
//! the dear ones time to gather company, and it takes along each ready plan that streams something which it streams.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use smallvec::SmallVec;

use super::Block;
use super::cost::{Cost, Meter};
use super::graph::{HopId, Kind};
use super::memo::{MAX_OPERATORS, Slots};

/// Each stored matrix is one more stream for the prefetcher, and is held from this pass on.
const MAX_STORED: usize = 8;
const MAX_OUTPUTS: usize = 32;

/// Which plans may share a pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grouping {
    None,
    /// Those that stream the same input or intermediate.
    Siblings,
    /// Also a stored result and its consumers.
    Full,
}

/// The hops of one pass.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    /// In ascending order.
    pub members: Vec<HopId>,
    pub outputs: SmallVec<[HopId; 4]>,
    pub cost: Cost,
}

/// A stored result with the operators fused into it, or an opaque node.
#[derive(Default)]
struct Unit {
    members: Vec<HopId>,
    /// The values that it streams and others might.
    streams: Vec<HopId>,
    cost: Cost,
    /// Units that can run only after this one's pass.
    blocked: Vec<HopId>,
    /// Units that can take this one's result in the same pass.
    followers: Vec<HopId>,
    waiting_for: usize,
    is_done: bool,
    /// Of the units that stream this hop: those that are ready, and how many are not yet done.
    ready_readers: VecDeque<HopId>,
    pending_readers: usize,
    /// The last walk, and the last pass, that reached this hop.
    walk: usize,
    streamed_by: usize,
}

pub(super) struct Grouper<'a> {
    block: &'a Block<'a>,
    grouping: Grouping,
    pub meter: Meter<'a>,
    /// By hop. They keep their buffers from one call to the next, since a search makes hundreds.
    units: Vec<Unit>,
    is_unit: Vec<bool>,
    ready: BinaryHeap<Reverse<(u64, HopId)>>,
    stack: Vec<HopId>,
    /// Counts walks and passes.
    clock: usize,
    /// The hops visited so far, which is what its time depends on.
    pub visits: usize,
}

impl<'a> Grouper<'a> {
    pub fn new(block: &'a Block<'a>, grouping: Grouping) -> Self {
        let count = block.graph.hops.len();
        let units = std::iter::repeat_with(Unit::default).take(count).collect();
        let (ready, stack) = Default::default();
        Self {
            block,
            grouping,
            meter: Meter::new(block),
            units,
            is_unit: vec![false; count],
            ready,
            stack,
            clock: 0,
            visits: 0,
        }
    }

    /// Visits the passes that compute a range of the block, in an order that they can run in. `fused` holds the
    /// fused operands of each hop. What lies before the range is taken as stored.
    pub fn passes(&mut self, range: Range<HopId>, fused: &[Slots], mut visit: impl FnMut(&Group)) {
        self.visits += range.len();
        self.find_units(&range, fused);
        for id in range.clone() {
            if self.is_unit[id] {
                self.build_unit(id, range.start, fused);
            }
        }
        for id in range {
            if self.is_unit[id] && self.units[id].waiting_for == 0 {
                self.make_ready(id);
            }
        }
        let mut group = Group { members: Vec::new(), outputs: SmallVec::new(), cost: Cost::default() };
        while let Some(Reverse((_, seed))) = self.ready.pop() {
            if self.units[seed].is_done {
                continue;
            }
            self.gather(seed, &mut group);
            for &output in &group.outputs {
                for at in 0..self.units[output].blocked.len() {
                    self.release(self.units[output].blocked[at]);
                }
            }
            if !group.members.is_empty() {
                visit(&group);
            }
        }
    }

    fn find_units(&mut self, range: &Range<HopId>, fused: &[Slots]) {
        let Block { graph, memo, .. } = self.block;
        for id in range.clone() {
            let hop = &graph[id];
            // Users are listed last first.
            let is_stored = memo[id].obstacle.is_some() || hop.users.first().is_some_and(|&user| user >= range.end);
            self.is_unit[id] = hop.kind == Kind::Opaque || hop.kind.is_operator() && is_stored;
            for (slot, operand) in self.block.fusable(id) {
                self.is_unit[operand] |= fused[id] & 1 << slot == 0;
            }
            let unit = &mut self.units[id];
            for list in [&mut unit.members, &mut unit.streams, &mut unit.blocked, &mut unit.followers] {
                list.clear();
            }
            (unit.waiting_for, unit.is_done) = (0, false);
        }
    }

    fn build_unit(&mut self, root: HopId, start: HopId, fused: &[Slots]) {
        let Block { graph, sizes, .. } = self.block;
        if graph[root].kind == Kind::Opaque {
            return graph[root].after.iter().for_each(|&before| self.wait(root, before, start, false));
        }
        let rows = self.block.pass_rows(root);
        let mut members = std::mem::take(&mut self.units[root].members);
        let mut streams = std::mem::take(&mut self.units[root].streams);
        streams.extend((!graph[root].kind.is_sink()).then_some(root));
        self.clock += 1;
        self.stack.push(root);
        while let Some(id) = self.stack.pop() {
            members.push(id);
            let hop = &graph[id];
            hop.after.iter().for_each(|&before| self.wait(root, before, start, false));
            for (slot, &operand) in hop.operands.iter().enumerate() {
                let source = &graph[operand];
                let is_streamed = hop.kind.streams(slot) && sizes[operand].row_class == rows;
                let is_new = self.units[operand].walk != self.clock;
                let is_shared = source.users.len() > 1 || self.is_unit[operand];
                if is_streamed && is_shared && sizes[operand].cells() > 1.0 && !streams.contains(&operand) {
                    streams.push(operand);
                }
                if source.kind == Kind::Leaf {
                    source.after.iter().for_each(|&before| self.wait(root, before, start, false));
                } else if fused[id] & 1 << slot == 0 || operand < start {
                    let is_fusable = self.block.memo[id].fusable & 1 << slot != 0;
                    self.wait(root, operand, start, is_streamed && is_fusable && self.grouping == Grouping::Full);
                } else if is_new {
                    self.units[operand].walk = self.clock;
                    self.stack.push(operand);
                }
            }
        }
        members.sort_unstable();
        self.visits += members.len();
        let only_moves = members.iter().all(|&id| self.block.is_view(id)) || self.block.is_copy(&members);
        if only_moves || self.grouping == Grouping::None {
            streams.clear();
        }
        streams.iter().for_each(|&stream| self.units[stream].pending_readers += 1);
        let cost = self.meter.pass(&members, &[root]);
        let unit = &mut self.units[root];
        (unit.members, unit.streams, unit.cost) = (members, streams, cost);
    }

    fn wait(&mut self, unit: HopId, before: HopId, start: HopId, may_follow: bool) {
        if before >= start && self.is_unit[before] {
            let before = &mut self.units[before];
            if may_follow { &mut before.followers } else { &mut before.blocked }.push(unit);
            self.units[unit].waiting_for += 1;
        }
    }

    /// Whether that was the last thing that the unit waited for.
    fn release(&mut self, id: HopId) -> bool {
        self.units[id].waiting_for -= 1;
        let is_ready = self.units[id].waiting_for == 0;
        if is_ready {
            self.make_ready(id);
        }
        is_ready
    }

    fn make_ready(&mut self, id: HopId) {
        self.ready.push(Reverse((self.units[id].cost.nanoseconds.to_bits(), id)));
        for at in 0..self.units[id].streams.len() {
            let stream = self.units[id].streams[at];
            self.units[stream].ready_readers.push_back(id);
        }
    }

    /// Fills `group` with the seed and all that joins it.
    fn gather(&mut self, seed: HopId, group: &mut Group) {
        self.clock += 1;
        group.members.clear();
        group.outputs.clear();
        let mut candidates: SmallVec<[HopId; 16]> = SmallVec::from_slice(&[seed]);
        let mut next = 0;
        while let Some(&id) = candidates.get(next) {
            next += 1;
            if id != seed && !self.may_join(id, group) {
                continue;
            }
            self.units[id].is_done = true;
            group.outputs.push(id);
            for at in 0..self.units[id].members.len() {
                let member = self.units[id].members[at];
                if std::mem::replace(&mut self.units[member].walk, self.clock) != self.clock {
                    group.members.push(member);
                }
            }
            for at in 0..self.units[id].streams.len() {
                let stream = self.units[id].streams[at];
                self.units[stream].pending_readers -= 1;
                if std::mem::replace(&mut self.units[stream].streamed_by, self.clock) != self.clock {
                    candidates.extend(self.first_readers(stream));
                }
                if self.units[stream].pending_readers == 0 {
                    self.units[stream].ready_readers.clear();
                }
            }
            for at in 0..self.units[id].followers.len() {
                let follower = self.units[id].followers[at];
                candidates.extend(self.release(follower).then_some(follower));
            }
        }
        group.cost = self.units[seed].cost;
        if group.outputs.len() > 1 {
            group.members.sort_unstable();
            group.cost = self.meter.pass(&group.members, &group.outputs);
        }
    }

    /// More of a stream's ready readers than one pass can take. Forgets those among them that are done.
    fn first_readers(&mut self, stream: HopId) -> SmallVec<[HopId; 16]> {
        let mut readers = SmallVec::new();
        while readers.len() < 2 * MAX_OUTPUTS
            && let Some(reader) = self.units[stream].ready_readers.pop_front()
        {
            readers.extend((!self.units[reader].is_done).then_some(reader));
        }
        readers.iter().rev().for_each(|&reader| self.units[stream].ready_readers.push_front(reader));
        readers
    }

    fn may_join(&self, id: HopId, group: &Group) -> bool {
        let Block { graph, sizes, options, .. } = self.block;
        let unit = &self.units[id];
        if unit.is_done || group.outputs.len() >= MAX_OUTPUTS {
            return false;
        }
        let is_shared = |stream: HopId| self.units[stream].streamed_by == self.clock;
        let largest = |keep: &dyn Fn(HopId) -> bool| {
            unit.streams.iter().filter(|&&stream| keep(stream)).map(|&stream| sizes[stream].bytes()).reduce(f64::max)
        };
        let Some(saved) = largest(&is_shared) else { return false };
        // It keeps for a later pass that may save it a much larger read.
        let hoped_for = largest(&|stream| {
            let readers = &self.units[stream];
            let ready = readers.ready_readers.iter().take(MAX_OUTPUTS).filter(|&&other| !self.units[other].is_done);
            stream != id && !is_shared(stream) && readers.pending_readers > ready.count()
        });
        let stored = || group.outputs.iter().chain([&id]).filter(|&&output| !graph[output].kind.is_sink());
        let stored_bytes = || stored().map(|&output| sizes[output].bytes()).sum::<f64>();
        let has_room = graph[id].kind.is_sink()
            || stored().count() <= MAX_STORED
                && options.memory.is_none_or(|budget| 2.0 * stored_bytes() <= budget as f64);
        let added = unit.members.iter().filter(|&&member| self.units[member].walk != self.clock).count();
        has_room
            && group.members.len() + added <= 2 * MAX_OPERATORS
            && self.block.pass_rows(id) == self.block.pass_rows(group.outputs[0])
            && hoped_for.is_none_or(|bytes| bytes <= 4.0 * saved)
    }
}

impl Block<'_> {
    /// The class of the rows that a pass for this result streams.
    fn pass_rows(&self, root: HopId) -> usize {
        let hop = &self.graph[root];
        self.sizes[if hop.kind.is_sink() { hop.operands[0] } else { root }].row_class
    }
}
