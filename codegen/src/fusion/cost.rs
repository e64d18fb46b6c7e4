//! The cost of one pass: bytes read and written, and arithmetic, as nanoseconds.
//!
//! The rates are those of two AVX-512 cores on the benchmark's inputs. Only their ratios matter.

use fusedml_kernel::{AggOp, BinaryOp};

use super::Block;
use super::estimate::{SPARSE, skips_zeros};
use super::graph::{HopId, Kind};
use crate::ir::Op;

/// Memory is read at about 50 GB/s.
const READ: f64 = 0.02;
/// A write first reads its cache line.
const WRITE: f64 = 2.0 * READ;
/// One addition, the unit of [`BinaryOp::cost`], and about one multiply-add in a dense product.
const ADDITION: f64 = 0.016;
/// How many times dearer an operation is at a non-zero than in a dense tile.
const SPARSE_OVERHEAD: f64 = 8.0;
/// Calling a plan on small operands.
const CALL: f64 = 60.0;
/// An exchange between ranks, and each byte of it, as assumed for a network of 10 Gbit/s.
const EXCHANGE: f64 = 20_000.0;
const SEND: f64 = 0.8;
const CACHE_LINE: f64 = 64.0;
/// An expanded result of a known size up to this may be stored, where that is faster than computing it again.
const EXPANDED_BYTES: f64 = (256 << 20) as f64;
/// Makes storing an oversized result dearer than any way around it.
const OVERSIZED: f64 = 1e6;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub bytes_read: f64,
    pub bytes_written: f64,
    pub nanoseconds: f64,
}

/// Costs passes, with scratch space by hop.
pub(super) struct Meter<'a> {
    block: &'a Block<'a>,
    /// The time for each cell of a hop.
    cell_times: Vec<f64>,
    /// The share of each member's cells that its pass computes; none outside the pass.
    needed: Vec<Option<f64>>,
    /// The pass that last read each hop.
    read_by: Vec<usize>,
    pass: usize,
}

impl<'a> Meter<'a> {
    pub fn new(block: &'a Block<'a>) -> Self {
        let count = block.graph.hops.len();
        let cell_times = (0..count).map(|id| ADDITION * block.additions_per_cell(id)).collect();
        Self { block, cell_times, needed: vec![None; count], read_by: vec![0; count], pass: 0 }
    }

    /// One pass that computes `members`, which are in ascending order, and stores `outputs`.
    pub fn pass(&mut self, members: &[HopId], outputs: &[HopId]) -> Cost {
        let Block { graph, sizes, memo, .. } = self.block;
        self.pass += 1;
        members.iter().for_each(|&id| self.needed[id] = Some(0.0));
        let mut cost = Cost::default();
        for &id in outputs {
            self.needed[id] = Some(1.0);
            cost.bytes_written += sizes[id].bytes();
            cost.nanoseconds += self.block.store_time(id);
        }
        for &id in members.iter().rev() {
            let (hop, size) = (&graph[id], &sizes[id]);
            let share = self.needed[id].unwrap_or(1.0).min(if hop.kind == Kind::Cellwise { size.fill() } else { 1.0 });
            cost.nanoseconds += self.cell_times[id] * size.cells() * (share * SPARSE_OVERHEAD).min(1.0);
            for (slot, &operand) in hop.operands.iter().enumerate() {
                match &mut self.needed[operand] {
                    Some(needed) if memo[id].fusable & 1 << slot != 0 => {
                        *needed = needed.max(if hop.kind == Kind::Cellwise && share < SPARSE { share } else { 1.0 });
                    }
                    _ if slot == 0 && matches!(hop.kind, Kind::Slice { .. }) => {
                        let row_bytes = sizes[operand].bytes() / sizes[operand].rows.max(1.0);
                        cost.bytes_read += size.bytes().max(size.rows * row_bytes.min(CACHE_LINE));
                    }
                    _ if sizes[operand].cells() == 1.0 => {}
                    _ if std::mem::replace(&mut self.read_by[operand], self.pass) == self.pass => {}
                    _ => cost.bytes_read += sizes[operand].bytes(),
                }
            }
        }
        members.iter().for_each(|&id| self.needed[id] = None);
        cost.nanoseconds += self.block.exchange_time(outputs);
        cost.nanoseconds += READ * cost.bytes_read + CALL;
        cost
    }
}

impl Block<'_> {
    pub(super) fn store_time(&self, id: HopId) -> f64 {
        WRITE * self.sizes[id].bytes() * if self.is_oversized(id) { OVERSIZED } else { 1.0 }
    }

    /// A pass over split matrices ends in one exchange, of all its totals.
    fn exchange_time(&self, outputs: &[HopId]) -> f64 {
        let Some(threshold) = self.options.distribute_above else { return 0.0 };
        let is_split = |&id: &HopId| 8.0 * self.sizes[id].cells() > threshold as f64;
        let is_total = |&&id: &&HopId| self.graph[id].kind.is_sink() && self.graph[id].operands.iter().any(is_split);
        let bytes = outputs.iter().filter(is_total).map(|&id| self.sizes[id].bytes()).reduce(|a, b| a + b);
        bytes.map_or(0.0, |bytes| EXCHANGE + SEND * bytes)
    }

    /// Whether it need not be stored, and might not fit if it were.
    pub(crate) fn is_oversized(&self, id: HopId) -> bool {
        let size = &self.sizes[id];
        let over_budget = self.options.memory.is_some_and(|budget| 2.0 * size.bytes() > budget as f64);
        let unbounded = size.expanded && (!size.is_known() || size.sampled || size.bytes() > EXPANDED_BYTES);
        self.memo[id].obstacle.is_none() && (over_budget || unbounded)
    }

    /// Whether the members are one slice or join, which needs no plan.
    pub(super) fn is_copy(&self, members: &[HopId]) -> bool {
        matches!(members, &[only] if matches!(self.graph[only].kind, Kind::Slice { .. } | Kind::Cbind | Kind::Rbind))
    }

    fn additions_per_cell(&self, id: HopId) -> f64 {
        let hop = &self.graph[id];
        let operand = |slot: usize| &self.sizes[hop.operands[slot]];
        let sparse_share = |fill: f64| (fill * SPARSE_OVERHEAD).min(1.0);
        let node = hop.node.map(|node| &self.function.nodes[node]);
        match (hop.kind, node.map(|node| (&node.op, &node.args))) {
            (Kind::Cellwise, Some((Op::Unary(op), _))) => op.cost().into(),
            (Kind::Cellwise, Some((Op::Binary(op), args))) => {
                let exponent = self.function.values[args[1]].stamp.constant.as_ref().filter(|_| *op == BinaryOp::Pow);
                if exponent.is_some_and(|x| x.to_double() == Ok(2.0)) { 1.0 } else { op.cost().into() }
            }
            (Kind::Aggregate(op, _), _) => {
                let share = if skips_zeros(op) { sparse_share(operand(0).fill()) } else { 1.0 };
                let passes = if op == AggOp::Var { 4.0 } else { 1.0 };
                passes * share * operand(0).cells() / self.sizes[id].cells().max(1.0)
            }
            (Kind::Product | Kind::Contraction | Kind::Expansion, _) => {
                operand(1).rows * sparse_share(operand(0).fill() * operand(1).fill())
            }
            (Kind::Cellwise | Kind::Generator | Kind::Cbind | Kind::Rbind, _) => 1.0,
            _ => 0.0,
        }
    }
}
