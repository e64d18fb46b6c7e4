//! Unrolls a loop whose iterations can share a pass.
//!
//! Where each row of a carried matrix follows from that row alone, several iterations become one pass over memory. Where
//! an iteration starts with an aggregate of it, that joins the pass that made the matrix.

use fusedml_kernel::{Axis, BinaryOp};
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::expr::{Args, Expr};
use super::loops::Trips;
use super::{Log, cost};
use crate::builtins::Effect;
use crate::ir::{Function, NodeId, Op, RegionId, Type, ValueId};

/// The most operators on matrices in all iterations of a loop that goes, and in the body of one that stays.
const WHOLE_OPERATORS: u64 = 160;
const BODY_OPERATORS: u64 = 64;
/// The most nodes of any kind in a body that is copied.
const BODY_NODES: usize = 200;
/// A matrix of this many cells has left the second cache by the next pass.
const LARGE_CELLS: u64 = 1 << 17;
/// A loop over smaller ones saves only calls, and needs this many iterations to repay the planning.
const MANY_TRIPS: u64 = 1 << 12;

/// When a value of an iteration can be had.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ready {
    /// Before any pass.
    Always,
    /// Row by row, as the previous iteration makes its rows.
    ByRows,
    /// Once a pass has ended.
    Later,
}

pub fn run(f: &mut Function, log: &mut Log) -> bool {
    let chosen: FxHashMap<_, _> = f.nodes_within(f.body).filter_map(|node| Some((node, choose(f, node)?))).collect();
    let mut replacements = FxHashMap::default();
    for region in f.regions_within(f.body) {
        let mut nodes = Vec::new();
        for node in std::mem::take(&mut f[region].nodes) {
            match chosen.get(&node).filter(|_| log.allows_rewrite()) {
                Some(&(body, trips, factor)) => {
                    log.rewrote(f[node].place, "unrolled");
                    nodes.append(&mut unroll(f, node, body, trips, factor, &mut replacements));
                }
                None => nodes.push(node),
            }
        }
        f[region].nodes = nodes;
    }
    f.replace_all(replacements);
    !chosen.is_empty()
}

/// A loop's body, its iterations, and how many of them are to be planned together.
fn choose(f: &Function, node: NodeId) -> Option<(RegionId, Trips, u64)> {
    let Op::For { body, parallel: None } = f[node].op else { return None };
    let (trips, nodes) = (Trips::of(f, node)?, &f[body].nodes);
    // A pass over non-zeros gains little from sharing, and must prove each step sparse before it starts.
    let is_sparse = |&value: &ValueId| {
        f.stamp(value).density.is_some_and(|density| density < 1.0) || cost::is_expanding_product(f, value)
    };
    let is_plain = |&id: &NodeId| {
        f[id].op.regions().is_empty() && f.own_effect(id) == Effect::Pure && !f[id].args.iter().any(is_sparse)
    };
    let is_read_unset = |(&initial, &param): (&ValueId, &ValueId)| {
        f.ty(initial) == Type::Null && f.uses_within(body).any(|used| used == param)
    };
    if nodes.len() > BODY_NODES
        || !nodes.iter().all(is_plain)
        || f[node].initial().iter().zip(&f[body].params[1..]).any(is_read_unset)
    {
        return None;
    }
    let operators = nodes.iter().filter(|&&id| f[id].args.iter().any(|&arg| f.stamp(arg).is_matrix())).count() as u64;
    let is_whole = trips.count.saturating_mul(operators) <= WHOLE_OPERATORS;
    let factor = if is_whole { trips.count } else { BODY_OPERATORS / operators };
    trips.step.checked_mul(factor as i64)?;
    (factor > 1 && operators > 0 && shares_a_pass(f, node, body, trips.count)).then_some((body, trips, factor))
}

fn shares_a_pass(f: &Function, node: NodeId, body: RegionId, trips: u64) -> bool {
    let carried = || f[body].carried(&f[node]).iter().copied().zip(f[body].results.iter().copied());
    let is_large = |value| f.stamp(value).cells().is_none_or(|cells| cells >= LARGE_CELLS);
    let is_streamed = |(value, next): (ValueId, ValueId)| {
        let is_from_pass =
            f.definition(next).is_some_and(|node| node.op.is_cellwise() || matches!(node.op, Op::MatMul));
        f.stamp(value).is_matrix() && is_from_pass
    };
    let first = |pair @ (value, _)| match pair {
        _ if is_streamed(pair) => (value, Ready::ByRows),
        _ if f.ty(value).is_scalar() => (value, Ready::Always),
        _ => (value, Ready::Later),
    };
    let mut ready: FxHashMap<_, _> = carried().map(first).collect();
    trace(f, body, &mut ready);
    // A number or a small matrix that comes from a total holds up the whole of the next iteration.
    for (value, next) in carried() {
        if ready.get(&next) == Some(&Ready::Later) && !(f.stamp(value).is_matrix() && is_large(value)) {
            ready.insert(value, Ready::Later);
        }
    }
    let reduced = trace(f, body, &mut ready);
    let goes_by_rows = |(value, next)| [value, next].iter().all(|value| ready.get(value) == Some(&Ready::ByRows));
    let has_barrier = ready.values().any(|&ready| ready == Ready::Later);
    let gains = |pair @ (value, _)| goes_by_rows(pair) && (is_large(value) || (trips >= MANY_TRIPS && !has_barrier));
    // A pass that runs ahead would hold a copy from each iteration for such a reader.
    let is_late_reader = |&id: &NodeId| {
        let waits = |arg: &ValueId| ready.get(arg) == Some(&Ready::ByRows) && is_large(*arg);
        let is_total =
            matches!(f[id].op, Op::Aggregate(..)) || matches!(f[id].op, Op::MatMul) && reduced.contains(&f[id].args[1]);
        !is_total && f[id].args.iter().any(waits) && f[id].results.iter().any(|result| ready[result] == Ready::Later)
    };
    if carried().any(goes_by_rows) && f[body].nodes.iter().any(is_late_reader) {
        return false;
    }
    reduced.iter().copied().any(is_large) || carried().any(gains)
}

/// Finds when each value of the body is ready. Gives those that are reduced over their rows as they go by.
fn trace(f: &Function, body: RegionId, ready: &mut FxHashMap<ValueId, Ready>) -> Vec<ValueId> {
    let mut reduced = Vec::new();
    for node in f[body].nodes.iter().map(|&id| &f[id]) {
        let of = |value: &ValueId| ready.get(value).copied().unwrap_or(Ready::Always);
        let latest = node.args.iter().map(of).max().unwrap_or(Ready::Always);
        let when = match node.results.first().map_or(Expr::Opaque, |&value| Expr::of(f, value)) {
            Expr::Rows(_) | Expr::Cols(_) => Ready::Always,
            _ if latest != Ready::ByRows || node.op.is_cellwise() => latest,
            Expr::Aggregate(_, Axis::Row, _) => latest,
            Expr::MatMul(_, right) if of(&right) == Ready::Always && cost::cells(f, right) < LARGE_CELLS as f64 => {
                latest
            }
            Expr::Aggregate(.., x) => {
                reduced.push(x);
                Ready::Later
            }
            Expr::MatMul(left, x) if matches!(Expr::of(f, left), Expr::Transpose(_)) => {
                reduced.push(x);
                Ready::Later
            }
            _ => Ready::Later,
        };
        ready.extend(node.results.iter().map(|&value| (value, when)));
    }
    reduced
}

/// The nodes that take the loop's place: the iterations that fill no whole group, then a loop over the groups.
fn unroll(
    f: &mut Function,
    node: NodeId,
    body: RegionId,
    Trips { first, step, count }: Trips,
    factor: u64,
    replacements: &mut FxHashMap<ValueId, ValueId>,
) -> Vec<NodeId> {
    let peeled = if factor == count { count } else { count % factor };
    let counter = |trip: u64| first.wrapping_add(step.wrapping_mul(trip as i64));
    let (place, mut values) = (f[node].place, f[node].initial().to_vec());
    let mut b = Builder::new(f, place);
    for trip in 0..peeled {
        let counter = b.constant(counter(trip));
        values = iteration(&mut b, body, counter, &values);
    }
    if peeled == count {
        replacements.extend(b.f[node].results.iter().copied().zip(values));
        return b.nodes;
    }
    let bounds = [counter(peeled), counter(count - factor), step * factor as i64].map(|bound| b.constant(bound));
    b.f[node].args = bounds.into_iter().chain(values).collect();
    b.nodes.push(node);
    let outer = std::mem::take(&mut b.nodes);
    let (start, mut values) = (b.f[body].params[0], b.f[body].params[1..].to_vec());
    for trip in 0..factor as i64 {
        let distance = b.constant(step * trip);
        let counter = b.build(Expr::Binary(BinaryOp::Add, start, distance));
        values = iteration(&mut b, body, counter, &values);
    }
    (b.f[body].nodes, b.f[body].results) = (b.nodes, values);
    outer
}

/// Repeats the body on these carried values, and gives the next ones.
fn iteration(b: &mut Builder, body: RegionId, counter: ValueId, carried: &[ValueId]) -> Vec<ValueId> {
    let region = b.f[body].clone();
    let mut copies: FxHashMap<_, _> = region.params.into_iter().zip([counter].iter().chain(carried).copied()).collect();
    for node in region.nodes {
        let args: Args = b.f[node].args.iter().map(|arg| *copies.get(arg).unwrap_or(arg)).collect();
        let copy = b.repeat(node, &args);
        copies.extend(b.f[node].results.iter().copied().zip(b.f[copy].results.iter().copied()));
    }
    region.results.iter().map(|result| *copies.get(result).unwrap_or(result)).collect()
}
