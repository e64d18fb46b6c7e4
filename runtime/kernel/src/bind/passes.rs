//! Groups the nodes of a graph into as few passes over rows as its data flow allows.
//!
//! A node is *streamed* if its users take it a tile at a time, and *whole* if it must be stored first. Whole nodes
//! that share streamed work are computed in one pass as soon as all that they need exists.

use super::{Graph, NodeId, Op};
use crate::Axis;

#[derive(Debug)]
pub enum Step {
    /// A node that is computed at once from whole operands: scalar arithmetic, or one with an algorithm of its own.
    Alone(NodeId),
    Pass(Pass),
}

#[derive(Debug)]
pub struct Pass {
    pub rows: usize,
    /// What it computes, operands first.
    pub nodes: Vec<NodeId>,
    /// Those of its nodes that it stores.
    pub results: Vec<NodeId>,
    /// What it reads: views, and the results of earlier steps.
    pub leaves: Vec<NodeId>,
    /// Inputs that it reads only row by row, and that nothing reads afterwards.
    pub disposable: Vec<NodeId>,
}

impl Graph {
    /// Whether a pass can compute the node.
    fn is_in_passes(&self, id: NodeId) -> bool {
        match self[id].op {
            Op::Cell(_) => self[id].shape() != (1, 1),
            Op::Seq(.., serial) => !serial,
            Op::SparseIndex(..) => false,
            op => !op.is_view() && !op.finds_pattern(),
        }
    }

    /// The operands, each with whether the node takes it row by row.
    pub fn edges(&self, id: NodeId) -> impl Iterator<Item = (NodeId, bool)> {
        let node = self[id];
        node.op.operands().enumerate().map(move |(position, operand)| {
            let of = self[operand];
            let by_rows = match node.op {
                _ if !self.is_in_passes(id) => false,
                // Whether zeros stay zeros may depend on a column's values, as in `X / rowSums(X)`.
                Op::Cell(_) if node.looks_sparse() && of.cols == 1 && !of.op.is_view() => false,
                Op::Cell(_) => of.rows == node.rows && (of.shape() != (1, 1) || self.is_in_passes(operand)),
                Op::Fold(..) | Op::Index(..) | Op::Cross(..) | Op::Cbind(..) => true,
                Op::Product(..) | Op::Columns(..) => position == 0,
                _ => false,
            };
            (operand, by_rows)
        })
    }

    /// Whether the operand of an edge is computed in the pass of its user, unless it is stored already.
    fn flows(&self, (operand, by_rows): (NodeId, bool)) -> bool {
        by_rows && self.is_in_passes(operand) && !self[operand].op.is_sink()
    }

    /// The rows and cells that computing the node goes over.
    fn sweep(&self, id: NodeId) -> (usize, usize) {
        let operands = self.edges(id).filter(|&(_, by_rows)| by_rows).map(|(operand, _)| self[operand]);
        operands.fold((self[id].rows, self[id].cells()), |(_, cells), of| (of.rows, cells.max(of.cells())))
    }
}

pub fn schedule(graph: &Graph) -> Vec<Step> {
    let count = graph.nodes.len();
    let mut scheduler = Scheduler { graph, whole: vec![false; count], done: vec![false; count], steps: Vec::new() };
    let live = scheduler.find_whole();
    let (groups, sizes) = groups(graph, &live);
    loop {
        let ready = scheduler.run_alone_steps(&live);
        let candidates = || ids(graph).filter(|&id| ready[id as usize] && scheduler.is_pending(id));
        // Small passes go first, since they may let a large one take more results with it.
        let Some(first) = candidates().min_by_key(|&id| sizes[groups[id as usize]]) else { return scheduler.steps };
        let results = candidates().filter(|&id| groups[id as usize] == groups[first as usize]).collect();
        scheduler.add_pass(results);
    }
}

fn ids(graph: &Graph) -> std::ops::Range<NodeId> {
    0..graph.nodes.len() as NodeId
}

/// A group for each node, such that nodes which share rows are in one; and the most cells in each group.
fn groups(graph: &Graph, live: &[bool]) -> (Vec<usize>, Vec<usize>) {
    let count = graph.nodes.len();
    // Element `count + id` stands for the stored value of a node, which joins its readers but not its maker.
    let mut sets = Sets::new(2 * count);
    for id in ids(graph).filter(|&id| live[id as usize]) {
        for edge in graph.edges(id).filter(|&(_, by_rows)| by_rows) {
            sets.join(id as usize, edge.0 as usize + if graph.flows(edge) { 0 } else { count });
        }
    }
    let groups: Vec<_> = (0..count).map(|id| sets.find(id)).collect();
    let mut sizes = vec![0; 2 * count];
    for id in ids(graph).filter(|&id| live[id as usize]) {
        sizes[groups[id as usize]] = sizes[groups[id as usize]].max(graph.sweep(id).1);
    }
    (groups, sizes)
}

/// Disjoint sets of small numbers.
pub(super) struct Sets(Vec<usize>);

impl Sets {
    pub fn new(count: usize) -> Self {
        Self((0..count).collect())
    }

    pub fn find(&mut self, mut x: usize) -> usize {
        while self.0[x] != x {
            self.0[x] = self.0[self.0[x]];
            x = self.0[x];
        }
        x
    }

    pub fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b)] = a.min(b);
    }
}

struct Scheduler<'a> {
    graph: &'a Graph,
    whole: Vec<bool>,
    done: Vec<bool>,
    steps: Vec<Step>,
}

impl Scheduler<'_> {
    fn is_pending(&self, id: NodeId) -> bool {
        self.whole[id as usize] && !self.done[id as usize]
    }

    /// Marks the whole nodes, and returns which nodes any output needs.
    fn find_whole(&mut self) -> Vec<bool> {
        self.graph.outputs.iter().for_each(|&(id, _)| self.whole[id as usize] = true);
        let mut live = self.whole.clone();
        for id in ids(self.graph).rev() {
            for edge in self.graph.edges(id).filter(|_| live[id as usize]).collect::<Vec<_>>() {
                live[edge.0 as usize] = true;
                self.whole[edge.0 as usize] |= !self.graph.flows(edge);
            }
        }
        live
    }

    /// Schedules all that is ready and needs no pass. Returns which nodes a pass could compute now.
    fn run_alone_steps(&mut self, live: &[bool]) -> Vec<bool> {
        let (graph, mut ready) = (self.graph, vec![false; live.len()]);
        for id in ids(graph).filter(|&id| live[id as usize]) {
            let is_at_hand =
                |edge: (NodeId, bool)| self.done[edge.0 as usize] || (graph.flows(edge) && ready[edge.0 as usize]);
            ready[id as usize] = graph.edges(id).all(is_at_hand);
            let is_alone = !graph.is_in_passes(id) || matches!(graph[id].op, Op::Fill(_));
            if ready[id as usize] && is_alone && self.is_pending(id) {
                self.done[id as usize] = true;
                if !graph[id].op.is_view() {
                    self.steps.push(Step::Alone(id));
                }
            }
        }
        ready
    }

    /// Which nodes must be computed or read to get these.
    fn cone(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<bool> {
        let mut needed = vec![false; self.whole.len()];
        roots.into_iter().for_each(|id| needed[id as usize] = true);
        for id in ids(self.graph).rev() {
            if needed[id as usize] && !self.done[id as usize] {
                self.graph[id].op.operands().for_each(|operand| needed[operand as usize] = true);
            }
        }
        needed
    }

    fn add_pass(&mut self, mut results: Vec<NodeId>) {
        let (graph, needed) = (self.graph, self.cone(results.iter().copied()));
        let (leaves, nodes): (Vec<_>, Vec<_>) =
            ids(graph).filter(|&id| needed[id as usize]).partition(|&id| self.done[id as usize]);
        results.iter().for_each(|&id| self.done[id as usize] = true);
        let mut later = self.cone(ids(graph).filter(|&id| self.is_pending(id)));
        // A later pass recomputes cell-wise work, but not a reduction or a product that is cheaper to read.
        for &id in nodes.iter().rev() {
            if let Op::Fold(_, Axis::Row, x) | Op::Index(_, x) | Op::Product(x, _) = graph[id].op
                && later[id as usize]
                && !self.done[id as usize]
                && graph[id].cols <= graph[x].cols
                && graph[id].cols <= 1024
            {
                results.push(id);
                self.done[id as usize] = true;
                later = self.cone(ids(graph).filter(|&id| self.is_pending(id)));
            }
        }
        for id in ids(graph) {
            graph.edges(id).filter(|&(_, by_rows)| !by_rows).for_each(|(operand, _)| later[operand as usize] = true);
        }
        graph.outputs.iter().for_each(|&(id, _)| later[id as usize] = true);
        let is_disposable = |&id: &NodeId| matches!(graph[id].op, Op::Input(_)) && !later[id as usize];
        let disposable = leaves.iter().copied().filter(is_disposable).collect();
        self.steps.push(Step::Pass(Pass { rows: graph.sweep(results[0]).0, nodes, results, leaves, disposable }));
    }
}
