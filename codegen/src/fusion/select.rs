//! The selectors: which of the edges that the memo table can fuse are fused, and which are cut by storing.

use std::ops::Range;

use super::graph::HopId;
use super::group::{Group, Grouper, Grouping};
use super::memo::Slots;
use super::{Block, Selector};
use crate::classes::Classes;

/// The hops that are costed together. It keeps the search linear in the size of a block.
const WINDOW: usize = 192;
/// How often the search may visit each hop, beyond the decisions of `cost-v1`. A visit takes about 100 ns.
const VISITS_PER_HOP: usize = 200;
/// A smaller window still gets the budget of this many hops.
const LEAST_HOPS: usize = 64;
/// A partition with more points than this gets one greedy sweep and no more.
const MAX_POINTS: usize = 16;

/// The passes that compute the block, in an order that they can run in.
pub(super) fn select(block: &Block) -> Vec<Group> {
    let selector = block.options.selector;
    let grouping = match selector {
        Selector::Off => Grouping::None,
        Selector::NoRedundancy => Grouping::Siblings,
        Selector::All | Selector::CostV1 | Selector::Cost => Grouping::Full,
    };
    let count = block.graph.hops.len();
    let mut grouper = Grouper::new(block, grouping);
    let mut fused = match selector {
        Selector::Off => vec![0; count],
        Selector::All => fuse_where(block, |_, _| true),
        Selector::NoRedundancy => fuse_where(block, |operand, _| !is_shared_work(block, operand)),
        Selector::CostV1 | Selector::Cost => fuse_where(block, |operand, id| {
            // No search sees an edge from one window to another.
            let is_contested = block.memo[operand].is_choice && is_shared_work(block, operand);
            operand / WINDOW == id / WINDOW || !is_contested || block.is_oversized(operand)
        }),
    };
    if matches!(selector, Selector::CostV1 | Selector::Cost) {
        for start in (0..count).step_by(WINDOW) {
            Search::run(block, &mut grouper, start..count.min(start + WINDOW), &mut fused);
        }
    }
    let mut groups = Vec::new();
    grouper.passes(0..count, &fused, |group| groups.push(group.clone()));
    groups
}

fn fuse_where(block: &Block, fuses: impl Fn(HopId, HopId) -> bool) -> Vec<Slots> {
    let slots = |id| block.fusable(id).map(|(slot, operand)| Slots::from(fuses(operand, id)) << slot).sum();
    (0..block.graph.hops.len()).map(slots).collect()
}

fn is_shared_work(block: &Block, id: HopId) -> bool {
    block.memo[id].obstacle.is_some() || block.graph[id].users.len() > 1 && !block.is_view(id)
}

/// One decision: whether a consumer computes an operand, or reads it.
#[derive(Clone, Copy)]
struct Point {
    operand: HopId,
    consumer: HopId,
    slots: Slots,
}

struct Search<'a, 'b> {
    block: &'a Block<'a>,
    grouper: &'b mut Grouper<'a>,
    window: Range<HopId>,
    fused: &'b mut [Slots],
    /// The cheapest assignment so far, for the window's hops.
    best: Vec<Slots>,
    best_time: f64,
    /// The grouper's count of visits at which the search ends.
    last_visit: usize,
    /// The points that branch and bound has decided to cut.
    cuts: Vec<Point>,
}

impl<'a, 'b> Search<'a, 'b> {
    fn run(block: &'a Block<'a>, grouper: &'b mut Grouper<'a>, window: Range<HopId>, fused: &'b mut [Slots]) {
        let points = points(block, &window);
        if points.is_empty() {
            return;
        }
        let (best, cuts) = Default::default();
        let mut search =
            Self { block, grouper, window, fused, best, best_time: f64::INFINITY, last_visit: usize::MAX, cuts };
        search.trial();
        let results = || points.chunk_by(|a, b| a.operand == b.operand);
        for result in results().filter(|result| is_shared_work(block, result[0].operand)) {
            search.try_flip(result);
        }
        if block.options.selector == Selector::CostV1 {
            return;
        }
        points.iter().for_each(|point| search.set(point, !is_shared_work(block, point.operand)));
        search.trial();
        search.restore_best();
        search.last_visit = search.grouper.visits + VISITS_PER_HOP * search.window.len().max(LEAST_HOPS);
        points.chunks(1).for_each(|point| search.try_flip(point));
        let floor = search.floor();
        for mut partition in search.split(&points).into_iter().filter(|part| (2..=MAX_POINTS).contains(&part.len())) {
            if search.is_spent() {
                break;
            }
            search.put_cut_set_first(&mut partition);
            search.branch(&partition, floor);
            search.restore_best();
        }
    }

    fn set(&mut self, point: &Point, fuse: bool) {
        let slots = &mut self.fused[point.consumer];
        *slots = if fuse { *slots | point.slots } else { *slots & !point.slots };
    }

    fn is_fused(&self, point: &Point) -> bool {
        self.fused[point.consumer] & point.slots != 0
    }

    /// Costs the current assignment.
    fn trial(&mut self) -> f64 {
        let mut time = 0.0;
        self.grouper.passes(self.window.clone(), self.fused, |group| time += group.cost.nanoseconds);
        if time < self.best_time {
            self.best_time = time;
            self.best = self.fused[self.window.clone()].to_vec();
        }
        time
    }

    fn restore_best(&mut self) {
        self.fused[self.window.clone()].copy_from_slice(&self.best);
    }

    fn is_spent(&self) -> bool {
        self.grouper.visits >= self.last_visit
    }

    fn try_flip(&mut self, points: &[Point]) {
        if self.is_spent() {
            return;
        }
        points.iter().for_each(|point| self.set(point, !self.is_fused(point)));
        self.trial();
        self.restore_best();
    }

    /// The time that no assignment beats: one pass that computes everything once, and stores only what it must.
    fn floor(&mut self) -> f64 {
        let members: Vec<_> = self.window.clone().filter(|&id| self.block.graph[id].kind.is_operator()).collect();
        let stored: Vec<_> = members.iter().copied().filter(|&id| self.block.memo[id].obstacle.is_some()).collect();
        self.grouper.meter.pass(&members, &stored).nanoseconds
    }

    /// Branch and bound. Leaves the points as cheap as it found them, and gives that time. `bound` is the floor plus
    /// the writes that the cuts so far cause.
    fn branch(&mut self, points: &[Point], bound: f64) -> f64 {
        if bound >= self.best_time || self.is_spent() {
            return f64::INFINITY;
        }
        let Some((point, rest)) = points.split_first() else {
            return self.trial();
        };
        let was_fused = self.is_fused(point);
        let mut best = (f64::INFINITY, points.iter().map(|point| self.is_fused(point)).collect::<Vec<_>>());
        for fuse in [was_fused, !was_fused] {
            self.set(point, fuse);
            let time = if fuse { self.branch(rest, bound) } else { self.branch_below_cut(*point, rest, bound) };
            if time < best.0 {
                best = (time, points.iter().map(|point| self.is_fused(point)).collect());
            }
        }
        points.iter().zip(best.1).for_each(|(point, fuse)| self.set(point, fuse));
        best.0
    }

    /// Where the cuts leave the remaining points in separate parts, each part is searched alone.
    fn branch_below_cut(&mut self, cut: Point, rest: &[Point], mut bound: f64) -> f64 {
        let is_stored = self.block.memo[cut.operand].obstacle.is_some();
        if !is_stored && self.cuts.iter().all(|other| other.operand != cut.operand) {
            bound += self.block.store_time(cut.operand);
        }
        self.cuts.push(cut);
        let parts = if rest.len() > 2 { self.split(rest) } else { vec![rest.to_vec()] };
        let time = parts.iter().map(|part| self.branch(part, bound)).fold(f64::INFINITY, f64::min);
        self.cuts.pop();
        time
    }

    /// Groups points by the parts of the window that edges other than the cuts connect.
    fn split(&self, points: &[Point]) -> Vec<Vec<Point>> {
        let start = self.window.start;
        let mut classes = Classes::new(self.window.len());
        for id in self.window.clone() {
            for (_, operand) in self.block.fusable(id).filter(|&(_, operand)| operand >= start) {
                if !self.cuts.iter().any(|cut| (cut.operand, cut.consumer) == (operand, id)) {
                    classes.join(operand - start, id - start);
                }
            }
        }
        let mut labelled: Vec<_> = points.iter().map(|&point| (classes.find(point.operand - start), point)).collect();
        labelled.sort_by_key(|&(part, _)| part);
        labelled.chunk_by(|a, b| a.0 == b.0).map(|part| part.iter().map(|&(_, point)| point).collect()).collect()
    }

    /// Starts with the result whose storing splits the other points most evenly.
    fn put_cut_set_first(&mut self, points: &mut [Point]) {
        let largest_part = |operand: &HopId| {
            let rest: Vec<Point>;
            (self.cuts, rest) = points.iter().partition(|point| point.operand == *operand);
            self.split(&rest).iter().map(Vec::len).max()
        };
        let first = points.iter().map(|point| point.operand).min_by_key(largest_part);
        self.cuts.clear();
        points.sort_by_key(|point| Some(point.operand) != first);
    }
}

/// The window's decisions, later results first: storing one of those settles much that lies before it.
fn points(block: &Block, window: &Range<HopId>) -> Vec<Point> {
    let mut points = Vec::new();
    for operand in window.clone().rev().filter(|&id| block.memo[id].is_choice) {
        for &consumer in block.graph[operand].users.iter().filter(|user| window.contains(user)) {
            let slots = block.fusable(consumer).map(|(slot, hop)| Slots::from(hop == operand) << slot).sum();
            points.extend((slots != 0).then_some(Point { operand, consumer, slots }));
        }
    }
    points
}
