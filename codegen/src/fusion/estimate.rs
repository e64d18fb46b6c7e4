//! The size and density that the planner assumes for each hop. They guide costs and prove nothing.
//!
//! Extents that operators tie together form one class. A class of unknown size is taken to be long, unless it counts
//! the columns of an input, or of a matrix that is made or cut to size.

use fusedml_kernel::{AggOp, Axis, BinaryOp};
use rustc_hash::FxHashMap;

use super::graph::{Graph, HopId, Kind};
use crate::classes::Classes;
use crate::ir::{Dim, Function, Op, Stamp, Type};

const GUESSED_LENGTH: f64 = 1e6;
const GUESSED_WIDTH: f64 = 100.0;
/// For an input of unknown density that masks a product.
const GUESSED_MASK_DENSITY: f64 = 0.01;
/// The runtime stores a matrix sparse below this density.
pub(crate) const SPARSE: f64 = 0.2;
/// How many times its operands' bytes make a result "far larger".
const FAR_LARGER: f64 = 4.0;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size {
    pub rows: f64,
    pub cols: f64,
    /// Equal for hops that have as many rows.
    pub row_class: usize,
    /// Whether `rows` and `cols` are more than guesses.
    pub rows_known: bool,
    pub cols_known: bool,
    /// None where it depends on an input whose density is unknown.
    pub density: Option<f64>,
    /// A product or an outer operator that may be far larger than its operands, or cell-wise work on one.
    pub expanded: bool,
    /// It multiplies or divides an expanded operand and a matrix that may be sparse.
    pub masks: bool,
    /// A product that is likely needed only at the non-zeros of a mask.
    pub sampled: bool,
}

impl Size {
    pub fn cells(&self) -> f64 {
        self.rows * self.cols
    }

    /// The share of its cells that are stored.
    pub fn fill(&self) -> f64 {
        self.density.filter(|&density| density < SPARSE && self.cols > 3.0).unwrap_or(1.0)
    }

    pub fn bytes(&self) -> f64 {
        if self.fill() < 1.0 { 12.0 * self.fill() * self.cells() + 8.0 * self.rows } else { 8.0 * self.cells() }
    }

    pub fn is_known(&self) -> bool {
        self.rows_known && self.cols_known
    }
}

/// Sizes by hop. A contraction that turns out to grow becomes an [`Kind::Expansion`].
pub(super) fn sizes(function: &Function, graph: &mut Graph) -> Vec<Size> {
    let mut estimate = Estimate { function, sizes: Extents::solve(function, graph), graph };
    estimate.spread_densities();
    for id in 0..estimate.sizes.len() {
        estimate.find_expansion(id);
    }
    estimate.mark_masked();
    estimate.spread_densities();
    estimate.sizes
}

fn stamp<'a>(function: &'a Function, graph: &Graph, id: HopId) -> Option<&'a Stamp> {
    graph[id].value.map(|value| &function.values[value].stamp)
}

#[derive(Default)]
struct Extents {
    classes: Classes,
    named: FxHashMap<Dim, usize>,
    /// By the class's representative.
    known: FxHashMap<usize, u64>,
}

impl Extents {
    fn solve(function: &Function, graph: &Graph) -> Vec<Size> {
        let mut extents = Self::default();
        let one = extents.of(Dim::Const(1));
        let mut shapes: Vec<[usize; 2]> = Vec::with_capacity(graph.hops.len());
        for id in 0..graph.hops.len() {
            let shape = match stamp(function, graph, id).filter(|stamp| stamp.ty == Type::Matrix) {
                Some(stamp) => {
                    let operands: Vec<_> = graph[id].operands.iter().map(|&operand| shapes[operand]).collect();
                    let [rows, cols] = extents.derive(graph[id].kind, &operands, one);
                    [(stamp.rows, rows), (stamp.cols, cols)].map(|(dim, derived)| {
                        let stated = extents.of(dim);
                        extents.tie(stated, derived.unwrap_or(stated))
                    })
                }
                None => [one; 2],
            };
            shapes.push(shape);
        }
        let mut is_width = vec![false; extents.classes.len()];
        let has_own_width =
            |kind| matches!(kind, Kind::Leaf | Kind::Generator | Kind::Slice { cols: true, .. } | Kind::Cbind);
        for (_, [_, cols]) in graph.hops.iter().zip(&shapes).filter(|(hop, _)| has_own_width(hop.kind)) {
            is_width[extents.classes.find(*cols)] = true;
        }
        let size = |shape: [usize; 2]| {
            let classes = shape.map(|extent| extents.classes.find(extent));
            let [(rows, rows_known), (cols, cols_known)] = classes.map(|class| match extents.known.get(&class) {
                Some(&known) => (known as f64, true),
                None => (if is_width[class] { GUESSED_WIDTH } else { GUESSED_LENGTH }, false),
            });
            Size { rows, cols, row_class: classes[0], rows_known, cols_known, ..Size::default() }
        };
        shapes.into_iter().map(size).collect()
    }

    /// A result's extents, where they are those of its operands.
    fn derive(&mut self, kind: Kind, operands: &[[usize; 2]], one: usize) -> [Option<usize>; 2] {
        match (kind, operands) {
            (Kind::Cellwise, _) => [0, 1].map(|axis| {
                let mut widest = one;
                for shape in operands {
                    if self.classes.find(shape[axis]) != self.classes.find(one) {
                        widest = if widest == one { shape[axis] } else { self.tie(widest, shape[axis]) };
                    }
                }
                Some(widest)
            }),
            (Kind::Aggregate(_, Axis::Row), [x]) => [Some(x[0]), Some(one)],
            (Kind::Aggregate(_, Axis::Col), [x]) => [Some(one), Some(x[1])],
            (Kind::Product | Kind::Contraction, [a, b]) => {
                let inner = usize::from(kind == Kind::Product);
                self.tie(a[inner], b[0]);
                [Some(a[1 - inner]), Some(b[1])]
            }
            (Kind::Transpose | Kind::Absorbed, [x]) => [Some(x[1]), Some(x[0])],
            (Kind::Slice { rows, cols }, [x, ..]) => [(!rows).then_some(x[0]), (!cols).then_some(x[1])],
            (Kind::Cbind, _) => [operands.iter().map(|x| x[0]).reduce(|a, b| self.tie(a, b)), None],
            (Kind::Rbind, _) => [None, operands.iter().map(|x| x[1]).reduce(|a, b| self.tie(a, b))],
            _ => [None, None],
        }
    }

    fn of(&mut self, dim: Dim) -> usize {
        if let Some(&extent) = self.named.get(&dim) {
            return extent;
        }
        let extent = self.classes.add();
        if dim != Dim::Unknown {
            self.named.insert(dim, extent);
        }
        if let Dim::Const(size) = dim {
            self.known.insert(extent, size);
        }
        extent
    }

    /// Assumes two extents equal, unless both are known. Gives the first.
    fn tie(&mut self, a: usize, b: usize) -> usize {
        let (a, b) = (self.classes.find(a), self.classes.find(b));
        match (self.known.contains_key(&a), self.known.contains_key(&b)) {
            (true, true) => {}
            (true, false) => self.classes.join(a, b),
            (false, _) => self.classes.join(b, a),
        }
        a
    }
}

struct Estimate<'a> {
    function: &'a Function,
    graph: &'a mut Graph,
    sizes: Vec<Size>,
}

impl Estimate<'_> {
    fn op(&self, id: HopId) -> Option<&Op> {
        self.graph[id].node.map(|node| &self.function.nodes[node].op)
    }

    /// What an operand holds in most of its cells: a literal's value, or zero if it may be sparse.
    fn background(&self, id: HopId) -> Option<f64> {
        let stamp = stamp(self.function, self.graph, id)?;
        match stamp.ty {
            Type::Matrix => self.sizes[id].density.is_none_or(|density| density < 1.0).then_some(0.0),
            _ => stamp.constant.as_ref()?.to_double().ok(),
        }
    }

    fn spread_densities(&mut self) {
        for id in 0..self.sizes.len() {
            self.sizes[id].density = self.density(id);
        }
    }

    fn density(&self, id: HopId) -> Option<f64> {
        let hop = &self.graph[id];
        let stamp = stamp(self.function, self.graph, id).filter(|stamp| stamp.ty == Type::Matrix);
        let (Some(stamp), size) = (stamp, &self.sizes[id]) else { return Some(1.0) };
        let operand = |slot: usize| self.sizes[hop.operands[slot]].density;
        let background = |slot: usize| self.background(hop.operands[slot]);
        let lesser = || match (operand(0), operand(1)) {
            (Some(a), Some(b)) => Some(a.min(b)),
            (a, b) => a.or(b).filter(|&known| known < SPARSE),
        };
        match (hop.kind, self.op(id)) {
            _ if size.cols < 4.0 => Some(1.0),
            (Kind::Leaf, _) => stamp.density.or(size.density),
            (Kind::Transpose | Kind::Absorbed | Kind::Slice { .. }, _) => operand(0),
            (Kind::Cbind | Kind::Rbind, _) => {
                (0..hop.operands.len()).try_fold(0.0, |most, at| Some(operand(at)?.max(most)))
            }
            (Kind::Generator, Some(Op::Fill)) if background(0) == Some(0.0) => Some(0.0),
            (Kind::Product | Kind::Contraction | Kind::Expansion, _) => match (operand(0), operand(1)) {
                (Some(a), Some(b)) => Some((a * b * self.sizes[hop.operands[1]].rows).min(1.0)),
                _ => Some(1.0),
            },
            (_, Some(Op::Unary(op))) if op.apply(0.0) == 0.0 => operand(0),
            (_, Some(Op::Binary(BinaryOp::Mul | BinaryOp::And))) => lesser(),
            (_, Some(Op::Binary(BinaryOp::Div))) => operand(0),
            (_, Some(Op::Binary(op)))
                if background(0).zip(background(1)).is_some_and(|(a, b)| op.apply(a, b) == 0.0) =>
            {
                let matrices = hop.operands.iter().filter(|&&operand| self.sizes[operand].cells() > 1.0);
                matrices.map(|&operand| self.sizes[operand].density).sum::<Option<f64>>().map(|sum| sum.min(1.0))
            }
            _ => Some(1.0),
        }
    }

    fn find_expansion(&mut self, id: HopId) {
        let (hop, size) = (&self.graph[id], self.sizes[id]);
        let operands = || hop.operands.iter().map(|&operand| &self.sizes[operand]);
        let grows = size.bytes() > FAR_LARGER * operands().map(Size::bytes).sum::<f64>();
        let expanded = match hop.kind {
            Kind::Product => grows || self.may_grow(id),
            Kind::Contraction => grows && size.is_known(),
            Kind::Cellwise | Kind::Cbind => grows || operands().any(|operand| operand.expanded),
            _ => false,
        };
        let masks = self.mask_operands(id).is_some();
        if expanded && hop.kind == Kind::Contraction {
            self.graph.hops[id].kind = Kind::Expansion;
        }
        self.sizes[id] = Size { expanded: expanded && !masks, masks, ..size };
    }

    /// Whether what is unknown of a product's operands leaves room for a far larger result.
    fn may_grow(&self, id: HopId) -> bool {
        let [a, b] = [0, 1].map(|slot| &self.sizes[self.graph[id].operands[slot]]);
        let size = &self.sizes[id];
        let inner = if b.rows_known { b.rows } else { GUESSED_WIDTH / FAR_LARGER };
        let may_be_long = |known: bool, extent: f64| !known || extent > FAR_LARGER * inner;
        let may_fill_in = a.density.is_none() && b.density.is_none() && size.cells() >= a.cells().max(b.cells());
        let is_thin = b.rows_known && size.is_known();
        may_fill_in || !is_thin && may_be_long(size.rows_known, size.rows) && may_be_long(size.cols_known, size.cols)
    }

    /// Whether it is `t(A) %*% B` of two inputs and nothing says which way it goes.
    fn is_ambiguous_contraction(&self, id: HopId) -> bool {
        let hop = &self.graph[id];
        let inputs = || hop.operands.iter().all(|&operand| self.graph[operand].kind == Kind::Leaf);
        hop.kind == Kind::Contraction && hop.operands[0] != hop.operands[1] && inputs() && self.may_grow(id)
    }

    /// The driver and the expanded operand of a mask.
    fn mask_operands(&self, id: HopId) -> Option<(HopId, HopId)> {
        let hop = &self.graph[id];
        let orders: &[[usize; 2]] = match (hop.kind, self.op(id)?) {
            (Kind::Cellwise, Op::Binary(BinaryOp::Mul | BinaryOp::And)) => &[[0, 1], [1, 0]],
            (Kind::Cellwise, Op::Binary(BinaryOp::Div) | Op::Select) => &[[0, 1]],
            _ => return None,
        };
        orders.iter().map(|slots| (hop.operands[slots[0]], hop.operands[slots[1]])).find(|&(driver, other)| {
            let size = &self.sizes[driver];
            let may_drive = size.cells() == self.sizes[id].cells() && size.density.is_none_or(|known| known < SPARSE);
            may_drive && !size.expanded && (self.sizes[other].expanded || self.is_ambiguous_contraction(other))
        })
    }

    /// Walks from each mask to the products that it samples, and to the inputs that drive it.
    fn mark_masked(&mut self) {
        let count = self.sizes.len();
        // For what lies under a mask: whether that mask itself suggests a sparse driver.
        let mut masked: Vec<Option<bool>> = vec![None; count];
        let mut drives = vec![false; count];
        for id in (0..count).rev() {
            if let Some((driver, other)) = self.mask_operands(id) {
                let divides = matches!(self.op(id), Some(Op::Binary(BinaryOp::Div)));
                let is_pattern = self.graph[driver].kind == Kind::Cellwise;
                let suggests = divides || is_pattern || self.sizes[driver].density.is_some();
                masked[other] = masked[other].max(Some(suggests));
                drives[driver] = true;
            }
            let hop = &self.graph[id];
            for &operand in &hop.operands {
                drives[operand] |= drives[id] && self.sizes[operand].density.is_none();
                if hop.kind == Kind::Cellwise && self.sizes[operand].expanded {
                    masked[operand] = masked[operand].max(masked[id]);
                }
            }
            match (hop.kind, masked[id]) {
                (Kind::Leaf, _) if drives[id] => _ = self.sizes[id].density.get_or_insert(GUESSED_MASK_DENSITY),
                (Kind::Product | Kind::Contraction | Kind::Expansion, Some(suggested)) => {
                    let [a, b] = [hop.operands[0], hop.operands[1]];
                    let looks_outer = hop.kind != Kind::Product || self.graph[b].kind == Kind::Transpose || a == b;
                    self.sizes[id].sampled = suggested || looks_outer || self.sizes[id].is_known();
                    self.sizes[id].expanded = true;
                    if hop.kind == Kind::Contraction {
                        self.graph.hops[id].kind = Kind::Expansion;
                    }
                }
                _ => {}
            }
        }
    }
}

/// Whether an aggregate needs only the non-zeros of its operand and their number.
pub(super) fn skips_zeros(op: AggOp) -> bool {
    !matches!(op, AggOp::IndexMax | AggOp::IndexMin)
}
