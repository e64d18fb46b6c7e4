//! The planner's view of one block: its operators as a DAG of hops, and what must run before what.

use cranelift_entity::SecondaryMap;
use fusedml_kernel::{AggOp, Axis};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::memo::{MAX_OPERATORS, Slots};
use crate::builtins::{Effect, Kind as Passing};
use crate::ir::{Dim, Function, NodeId, Op, Type, ValueId};

/// A position in [`Graph::hops`].
pub(crate) type HopId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A value that no hop of the block computes.
    Leaf,
    /// A node that no plan can hold.
    Opaque,
    /// A transpose that only contractions use. They read its operand.
    Absorbed,
    Cellwise,
    /// `Fill` or `Seq`.
    Generator,
    Aggregate(AggOp, Axis),
    /// `A %*% B`, which streams the rows of A.
    Product,
    /// `t(A) %*% B`, which streams the rows of both. Its operands are A and B.
    Contraction,
    /// `t(A) %*% B` that may be larger than A and B, so streams the rows of the result. Its operands are A and B.
    Expansion,
    Transpose,
    Slice {
        rows: bool,
        cols: bool,
    },
    Cbind,
    /// It reads whole operands, and streams the rows of the result.
    Rbind,
}

impl Kind {
    /// Whether a plan can hold it.
    pub fn is_operator(self) -> bool {
        !matches!(self, Self::Leaf | Self::Opaque | Self::Absorbed)
    }

    /// Whether its result is complete only at the end of a pass.
    pub fn is_sink(self) -> bool {
        matches!(self, Self::Aggregate(_, Axis::All | Axis::Col) | Self::Contraction)
    }

    /// Whether it can take this operand a block of rows at a time.
    pub fn streams(self, slot: usize) -> bool {
        match self {
            Self::Cellwise | Self::Aggregate(..) | Self::Contraction | Self::Cbind => true,
            Self::Product | Self::Slice { rows: false, .. } => slot == 0,
            _ => false,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Hop {
    pub kind: Kind,
    /// None for a leaf.
    pub node: Option<NodeId>,
    /// None for an opaque node.
    pub value: Option<ValueId>,
    /// An operator's arguments, by position.
    pub operands: SmallVec<[HopId; 3]>,
    /// The operators that use it, each once.
    pub users: SmallVec<[HopId; 2]>,
    /// What else must come first, if it runs at all.
    pub after: SmallVec<[HopId; 2]>,
    /// Something other than the block's operators needs its value.
    pub escapes: bool,
    /// The node that may update a matrix which this operator, or one before it, reads. Reading it after that would
    /// turn the update into a copy.
    pub deadline: Option<HopId>,
}

/// Hops are in source order, operands first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Graph {
    pub hops: Vec<Hop>,
    /// Literals, which depend on nothing.
    pub constants: Vec<NodeId>,
}

impl Graph {
    /// `uses` counts the uses of each value in the whole function.
    pub fn new(function: &Function, nodes: &[NodeId], uses: &SecondaryMap<ValueId, u32>) -> Self {
        let mut builder = Builder {
            function,
            graph: Self::default(),
            hop_of: FxHashMap::default(),
            opaque_source: FxHashMap::default(),
            readers: FxHashMap::default(),
            cell_readers: FxHashMap::default(),
            streamed_uses: FxHashMap::default(),
            uses,
            last_effect: None,
            last_draw: None,
            last_fence: None,
        };
        let streams = |op: &Op| op.is_cellwise() || matches!(op, Op::Aggregate(..) | Op::MatMul);
        for node in nodes.iter().map(|&node| &function[node]).filter(|node| streams(&node.op)) {
            node.args.iter().for_each(|&arg| *builder.streamed_uses.entry(arg).or_default() += 1);
        }
        for &node in nodes {
            builder.add(node);
        }
        let Builder { mut graph, hop_of, .. } = builder;
        let mut inner_uses = vec![0; graph.hops.len()];
        for node in graph.hops.iter().filter(|hop| hop.kind.is_operator()).filter_map(|hop| hop.node) {
            for hop in function.nodes[node].args.iter().filter_map(|arg| hop_of.get(arg)) {
                inner_uses[*hop] += 1;
            }
        }
        for (hop, inner) in graph.hops.iter_mut().zip(inner_uses) {
            hop.escapes = inner == 0 || hop.value.is_some_and(|value| uses[value] > inner);
        }
        graph.link_users();
        graph.spread_deadlines();
        graph
    }

    fn link_users(&mut self) {
        for id in (0..self.hops.len()).rev() {
            let hop = &mut self.hops[id];
            if hop.kind == Kind::Transpose && hop.users.is_empty() && !hop.escapes {
                hop.kind = Kind::Absorbed;
                continue;
            }
            for operand in hop.operands.clone() {
                let users = &mut self.hops[operand].users;
                if users.last() != Some(&id) {
                    users.push(id);
                }
            }
        }
    }

    fn spread_deadlines(&mut self) {
        for id in 0..self.hops.len() {
            let hop = &self.hops[id];
            let operands = hop.operands.iter().map(|&operand| &self.hops[operand]).filter(|hop| !hop.kind.is_sink());
            let deadline = operands.chain([hop]).filter_map(|hop| hop.deadline).filter(|&update| update > id).min();
            self.hops[id].deadline = deadline;
            if let Some(update) = deadline {
                self.hops[update].after.push(id);
            }
        }
    }
}

impl std::ops::Index<HopId> for Graph {
    type Output = Hop;

    fn index(&self, id: HopId) -> &Hop {
        &self.hops[id]
    }
}

struct Builder<'a> {
    function: &'a Function,
    graph: Graph,
    /// The operator or leaf that stands for a value.
    hop_of: FxHashMap<ValueId, HopId>,
    opaque_source: FxHashMap<ValueId, HopId>,
    /// The operators that have read each value. They stay above what is sure to update it.
    readers: FxHashMap<ValueId, Vec<HopId>>,
    /// What has read only a part of each matrix. A copy would dwarf that, so it stays above all that might update it.
    cell_readers: FxHashMap<ValueId, Vec<HopId>>,
    /// How often each value is used by operators that go over all of it, and how often at all.
    streamed_uses: FxHashMap<ValueId, u32>,
    uses: &'a SecondaryMap<ValueId, u32>,
    last_effect: Option<HopId>,
    /// Unseeded draws keep their order, for a run with one seed to repeat under any plan.
    last_draw: Option<HopId>,
    /// The last loop. Nothing moves above one, where it would hold memory for an unknown time.
    last_fence: Option<HopId>,
}

impl Builder<'_> {
    fn add(&mut self, id: NodeId) {
        let function = self.function;
        let node = &function.nodes[id];
        if matches!(node.op, Op::Const(_) | Op::Null) {
            return self.graph.constants.push(id);
        }
        let effect = function.effect(id);
        let (is_effect, may_draw) = (effect >= Effect::Ordered, effect >= Effect::Random);
        let is_fence = node.op.loop_body().is_some();
        let stays_below_effects = is_effect || function.can_fail(id);
        let anchors =
            [self.last_fence, self.last_effect.filter(|_| stays_below_effects), self.last_draw.filter(|_| may_draw)];
        let anchors = anchors.into_iter().flatten().collect();
        let hop = match classify(function, id) {
            Kind::Opaque => self.add_opaque(id, anchors),
            // A result that is kept is better made by the builtin, which appends in place.
            Kind::Rbind if self.streamed_uses.get(&node.results[0]) != Some(&self.uses[node.results[0]]) => {
                self.add_opaque(id, anchors)
            }
            kind => self.add_operator(id, kind, anchors),
        };
        if matches!(node.op, Op::Slice | Op::GetCell) {
            self.cell_readers.entry(node.args[0]).or_default().push(hop);
        }
        self.last_effect = is_effect.then_some(hop).or(self.last_effect);
        self.last_draw = may_draw.then_some(hop).or(self.last_draw);
        self.last_fence = is_fence.then_some(hop).or(self.last_fence);
    }

    fn add_operator(&mut self, id: NodeId, mut kind: Kind, after: SmallVec<[HopId; 2]>) -> HopId {
        let node = &self.function.nodes[id];
        let mut operands: SmallVec<[HopId; 3]> = node.args.iter().map(|&arg| self.operand(arg)).collect();
        if kind == Kind::Product
            && self.graph[operands[0]].kind == Kind::Transpose
            && let turned = self.graph[operands[0]].operands[0]
            && self.contracts(turned, operands[1])
        {
            (kind, operands[0]) = (Kind::Contraction, turned);
        }
        let hop = self.push(kind, Some(id), Some(node.results[0]), after);
        for value in operands.iter().filter_map(|&operand| self.graph[operand].value) {
            self.readers.entry(value).or_default().push(hop);
        }
        self.graph.hops[hop].operands = operands;
        hop
    }

    /// Whether `t(a) %*% b` should stream the rows of its operands. The few long rows of a wide `a` are worth that only
    /// where `b` comes from them.
    fn contracts(&self, a: HopId, b: HopId) -> bool {
        let mut open = vec![b];
        let upstream = std::iter::from_fn(|| {
            let id = open.pop()?;
            let Hop { kind, operands, .. } = &self.graph[id];
            let streamed = operands.iter().enumerate().filter(|&(slot, _)| !kind.is_sink() && kind.streams(slot));
            open.extend(streamed.map(|(_, &operand)| operand));
            Some(id)
        });
        let is_wide = self.graph[a].value.is_some_and(|value| self.function.stamp(value).is_wide());
        !is_wide || upstream.take(MAX_OPERATORS).any(|id| id == a)
    }

    fn add_opaque(&mut self, id: NodeId, mut after: SmallVec<[HopId; 2]>) -> HopId {
        let node = &self.function.nodes[id];
        let hop = self.graph.hops.len();
        let updated = match node.op {
            Op::AssignSlice | Op::SetCell => &node.args[..1],
            _ if node.op.loop_body().is_some() => node.initial(),
            _ => &[],
        };
        let updated = updated.iter().filter(|&&value| self.function.stamp(value).is_matrix());
        let mut late: Vec<_> = updated.flat_map(|value| self.readers.remove(value).unwrap_or_default()).collect();
        let captured = node.op.regions().into_iter().flat_map(|region| self.function.uses_within(region));
        for value in node.args.iter().copied().chain(captured) {
            let operator = self.hop_of.get(&value).filter(|&&hop| self.graph[hop].kind.is_operator());
            after.extend(operator.or(self.opaque_source.get(&value)).copied());
            if may_update_inputs(&node.op) {
                late.extend(self.cell_readers.remove(&value).unwrap_or_default());
            }
        }
        for reader in late {
            self.graph.hops[reader].deadline.get_or_insert(hop);
        }
        after.sort_unstable();
        after.dedup();
        self.opaque_source.extend(node.results.iter().map(|&result| (result, hop)));
        self.push(Kind::Opaque, Some(id), None, after)
    }

    fn operand(&mut self, value: ValueId) -> HopId {
        self.hop_of.get(&value).copied().unwrap_or_else(|| {
            let source = self.opaque_source.get(&value).copied();
            self.push(Kind::Leaf, None, Some(value), source.into_iter().collect())
        })
    }

    fn push(&mut self, kind: Kind, node: Option<NodeId>, value: Option<ValueId>, after: SmallVec<[HopId; 2]>) -> HopId {
        let (operands, users) = Default::default();
        let id = self.graph.hops.len();
        self.graph.hops.push(Hop { kind, node, value, operands, users, after, escapes: false, deadline: None });
        self.hop_of.extend(value.map(|value| (value, id)));
        id
    }
}

fn classify(function: &Function, id: NodeId) -> Kind {
    let node = &function.nodes[id];
    let stamp = |slot: usize| &function.values[node.args[slot]].stamp;
    let types = || node.args.iter().map(|&arg| function.values[arg].stamp.ty);
    // A scalar of unknown type, such as an executable's `$name`, must be a number beside a matrix.
    let is_operand = |ty: Type| matches!(ty, Type::Matrix | Type::Scalar) || ty.is_number();
    let on_matrices = types().any(|ty| ty == Type::Matrix) && types().all(is_operand);
    let joins = |most: usize| (2..=most).contains(&node.args.len()) && types().all(|ty| ty == Type::Matrix);
    let is_sparse = |slot: usize| stamp(slot).is_sparse();
    match node.op {
        Op::Fill | Op::Seq => Kind::Generator,
        Op::Unary(_) | Op::Binary(_) | Op::Select if on_matrices => Kind::Cellwise,
        Op::Aggregate(op, axis) if on_matrices => Kind::Aggregate(op, axis),
        Op::MatMul if on_matrices => Kind::Product,
        Op::Transpose if on_matrices => Kind::Transpose,
        Op::Builtin(builtin) if builtin.is("cbind") && joins(Slots::BITS as usize) => Kind::Cbind,
        Op::Builtin(builtin) if builtin.is("rbind") && joins(3) && !(0..node.args.len()).any(is_sparse) => Kind::Rbind,
        Op::Slice if stamp(0).ty == Type::Matrix && types().skip(1).all(|ty| ty == Type::Null || ty.is_number()) => {
            let given = |slot| stamp(slot).ty != Type::Null;
            // A plan spells out both bounds, so an open end needs a known extent.
            let has_end = |first, extent| !given(first) || given(first + 1) || matches!(extent, Dim::Const(_));
            let (rows, cols) = (given(1) || given(2), given(3) || given(4));
            let one_cell = rows && cols && node.args[1] == node.args[2] && node.args[3] == node.args[4];
            let fits = (rows || cols) && !one_cell && has_end(1, stamp(0).rows) && has_end(3, stamp(0).cols);
            if fits { Kind::Slice { rows, cols } } else { Kind::Opaque }
        }
        _ => Kind::Opaque,
    }
}

fn may_update_inputs(op: &Op) -> bool {
    match op {
        Op::AssignSlice | Op::SetCell | Op::Call(_) | Op::If { .. } | Op::While { .. } | Op::For { .. } => true,
        Op::Builtin(builtin) => {
            builtin.params.iter().any(|param| matches!(param.kind, Passing::Owned | Passing::OwnedMatrix))
        }
        _ => false,
    }
}
