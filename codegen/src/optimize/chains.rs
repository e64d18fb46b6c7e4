//! Regroups products: the cheapest order for a chain of them, and sums pushed into their factors.
//!
//! Regrouping can change which cells are NaN or infinite, but any such cell in a factor reaches the result. So the
//! regrouped result stands if it is finite, and otherwise the script's own order is computed after all.

use cranelift_entity::{EntitySet, SecondaryMap};
use fusedml_kernel::{AggOp, Axis, BinaryOp, UnaryOp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::builder::Builder;
use super::expr::{Args, Expr};
use super::{Log, cost};
use crate::builtins::{self, Effect};
use crate::ir::{Dim, Function, NodeId, Op, RegionId, ValueId};

/// The search takes time cubic in the number of factors.
const MAX_FACTORS: usize = 16;
const MAX_CONE: usize = 64;
/// Regrouping costs a check and ends a fused pass, so it has to save this factor, and this many multiplications.
const MIN_GAIN: f64 = 3.0;
const MIN_SAVING: f64 = 10_000.0;

pub fn run(f: &mut Function, log: &mut Log) -> bool {
    let (uses, mut replacements, mut fallbacks) = (f.use_counts(), FxHashMap::default(), EntitySet::new());
    let expansions = cost::expansions(f);
    for region in f.regions_within(f.body) {
        fallbacks.extend(f[region].nodes.iter().filter_map(|&node| fallback(f, node)));
        if fallbacks.contains(region) {
            continue;
        }
        let mut nodes = Vec::new();
        let all = std::mem::take(&mut f[region].nodes);
        for run in all.split_inclusive(|&node| f.effect(node) == Effect::Clock).collect::<Vec<_>>() {
            let mut chains = find(f, run, &uses, &expansions);
            for &node in run {
                if let Some(chain) = chains.remove(&node) {
                    let place = f[node].place;
                    log.rewrote(place, if chain.sum.is_some() { "sum_of_product" } else { "product_order" });
                    let mut b = Builder::new(f, place);
                    replacements.insert(chain.root, chain.build(&mut b));
                    nodes.append(&mut b.nodes);
                } else {
                    nodes.push(node);
                }
            }
        }
        f[region].nodes = nodes;
    }
    f.replace_all(replacements)
}

/// The region in which a branch that this pass made computes the script's own order.
fn fallback(f: &Function, node: NodeId) -> Option<RegionId> {
    let Op::If { then, otherwise } = f[node].op else { return None };
    let Expr::Unary(UnaryOp::IsNan, difference) = Expr::of(f, f[node].args[0]) else { return None };
    (matches!(Expr::of(f, difference), Expr::Binary(BinaryOp::Sub, a, b) if a == b) && f[otherwise].nodes.is_empty())
        .then_some(then)
}

/// The chains in a run of nodes that are worth regrouping, by the node that ends each.
fn find(
    f: &Function,
    run: &[NodeId],
    uses: &SecondaryMap<ValueId, u32>,
    expansions: &EntitySet<ValueId>,
) -> FxHashMap<NodeId, Chain> {
    if !run.iter().any(|&node| matches!(f[node].op, Op::MatMul)) {
        return FxHashMap::default();
    }
    let values = run.iter().flat_map(|&node| &f[node].results).copied();
    let mut unclaimed: FxHashSet<ValueId> = values.filter(|&value| cost::is_fusable_matrix(f, value)).collect();
    let is_product =
        |value| matches!(Expr::of(f, value), Expr::MatMul(a, b) if f.stamp(a).is_matrix() && f.stamp(b).is_matrix());
    let mut chains = FxHashMap::default();
    for &node in run.iter().rev() {
        let Some(&root) = f[node].results.first() else { continue };
        let (sum, top) = match Expr::of(f, root) {
            Expr::Aggregate(AggOp::Sum, axis, product) => (Some(axis), product),
            _ => (None, root),
        };
        // Other consumers of a large product may sample it, so its sum is still worth taking apart.
        let is_ours = sum.is_none() || uses[top] == 1 || cost::is_expanding_product(f, top);
        if !unclaimed.contains(&top) || !is_product(top) || !is_ours {
            continue;
        }
        let (mut chain, mut spare) = (Chain::new(root, sum, top), MAX_FACTORS - 1);
        let opens = |value| unclaimed.contains(&value) && is_product(value) && (value == top || uses[value] == 1);
        chain.gather(f, top, &mut spare, &opens);
        if chain.plan(f) {
            let is_fused = |value| {
                uses[value] == 1 || expansions.contains(value) || matches!(Expr::of(f, value), Expr::Transpose(_))
            };
            chain.cone = cone(f, root, |value| {
                chain.products.contains(&value) || (unclaimed.contains(&value) && is_fused(value))
            });
            for product in chain.products.iter().filter(|&&product| uses[product] == 1) {
                unclaimed.remove(product);
            }
            chains.insert(node, chain);
        }
    }
    chains
}

/// `root`, and the nearest of the values under it that `includes` accepts.
fn cone(f: &Function, root: ValueId, includes: impl Fn(ValueId) -> bool) -> Vec<ValueId> {
    let (mut cone, mut next) = (vec![root], 0);
    while let Some(node) = cone.get(next).and_then(|&value| f.definition(value)) {
        for &arg in &node.args {
            if cone.len() < MAX_CONE && includes(arg) && !cone.contains(&arg) {
                cone.push(arg);
            }
        }
        next += 1;
    }
    cone
}

struct Chain {
    root: ValueId,
    sum: Option<Axis>,
    /// The product of all the factors.
    top: ValueId,
    factors: Vec<ValueId>,
    /// For each factor but the last, the script's product that joins it to the next.
    products: Vec<ValueId>,
    /// For each range of factors, the last one in the left operand of its best product.
    splits: Vec<Vec<usize>>,
    /// What the fallback computes anew, since a value that it took from outside would have to be stored.
    cone: Vec<ValueId>,
}

/// The size and sparsity of a product, and the multiplications that it takes.
#[derive(Clone, Copy, Default)]
struct Estimate {
    rows: f64,
    cols: f64,
    density: f64,
    cost: f64,
}

impl Estimate {
    fn of(f: &Function, value: ValueId) -> Self {
        let stamp = f.stamp(value);
        let density = stamp.density.unwrap_or(1.0);
        Self { rows: cost::extent(stamp.rows), cols: cost::extent(stamp.cols), density, cost: 0.0 }
    }

    fn times(self, other: Self) -> Self {
        let (inner, term) = (self.cols.min(other.rows), self.density * other.density);
        let density = 1.0 - (1.0 - term).powf(inner);
        let cost = self.cost + other.cost + self.rows * other.cols * (inner * term + density);
        Self { rows: self.rows, cols: other.cols, density, cost }
    }

    /// Summed over its rows, its columns, both or neither.
    fn summed(self, [rows, cols]: [bool; 2]) -> Self {
        let one = |summed, extent| if summed { 1.0 } else { extent };
        let cost = self.cost + self.rows * self.cols * self.density;
        if rows || cols {
            Self { rows: one(rows, self.rows), cols: one(cols, self.cols), density: 1.0, cost }
        } else {
            self
        }
    }
}

impl Chain {
    fn new(root: ValueId, sum: Option<Axis>, top: ValueId) -> Self {
        Self { root, sum, top, factors: Vec::new(), products: Vec::new(), splits: Vec::new(), cone: Vec::new() }
    }

    fn gather(&mut self, f: &Function, value: ValueId, spare: &mut usize, opens: &dyn Fn(ValueId) -> bool) {
        match Expr::of(f, value) {
            Expr::MatMul(a, b) if *spare > 0 && opens(value) => {
                *spare -= 1;
                self.gather(f, a, spare, opens);
                self.products.push(value);
                self.gather(f, b, spare, opens);
            }
            _ => self.factors.push(value),
        }
    }

    /// Whether a factor's rows, and its columns, are summed over.
    fn sums(&self, index: usize) -> [bool; 2] {
        let is = |axis| self.sum == Some(axis) || self.sum == Some(Axis::All);
        [index == 0 && is(Axis::Col), index + 1 == self.factors.len() && is(Axis::Row)]
    }

    /// Finds the best order, and says whether it is worth taking.
    fn plan(&mut self, f: &Function) -> bool {
        let count = self.factors.len();
        let is_empty = |&x: &ValueId| f.stamp(x).rows == Dim::Const(0) || f.stamp(x).cols == Dim::Const(0);
        if (count < 3 && self.sum.is_none()) || self.factors.iter().any(is_empty) {
            return false;
        }
        let mut best = vec![vec![Estimate::default(); count]; count];
        self.splits = vec![vec![0; count]; count];
        for first in (0..count).rev() {
            best[first][first] = Estimate::of(f, self.factors[first]).summed(self.sums(first));
            for last in first + 1..count {
                let options = (first..last).map(|split| (split, best[first][split].times(best[split + 1][last])));
                let cheapest = options.min_by(|a, b| a.1.cost.total_cmp(&b.1.cost));
                (self.splits[first][last], best[first][last]) = cheapest.unwrap_or_default();
            }
        }
        let (before, after) = (self.as_written(f, self.top).cost, best[0][count - 1].cost);
        before > after * MIN_GAIN && before > after + MIN_SAVING
    }

    fn as_written(&self, f: &Function, value: ValueId) -> Estimate {
        match Expr::of(f, value) {
            Expr::MatMul(a, b) if self.products.contains(&value) => self.as_written(f, a).times(self.as_written(f, b)),
            _ => Estimate::of(f, value),
        }
    }

    fn build(&self, b: &mut Builder) -> ValueId {
        let mut checks = Vec::new();
        self.check_shapes(b, self.top, &mut checks);
        let mut regrouped = self.product(b, 0, self.factors.len() - 1);
        let total = b.build(Expr::Aggregate(AggOp::Sum, Axis::All, regrouped));
        if self.sum == Some(Axis::All) {
            regrouped = total;
        }
        // Adding a size leaves the total as finite as it was, and keeps the check from being dead.
        let total = checks.into_iter().fold(total, |total, size| b.build(Expr::Binary(BinaryOp::Add, total, size)));
        let difference = b.build(Expr::Binary(BinaryOp::Sub, total, total));
        let is_special = b.build(Expr::Unary(UnaryOp::IsNan, difference));
        let (as_written, regrouped) =
            (b.region(|b| self.repeat(b, self.root, &mut FxHashMap::default())), b.region(|_| regrouped));
        let result = b.choose(is_special, as_written, regrouped);
        b.f[result].name = b.f[self.root].name.clone();
        result
    }

    /// Makes a mismatch name the shapes that the script multiplies. Gives the first and last factors of `value`.
    fn check_shapes(&self, b: &mut Builder, value: ValueId, checks: &mut Vec<ValueId>) -> [ValueId; 2] {
        let Some(node) = b.f[value].node.filter(|_| self.products.contains(&value)) else { return [value; 2] };
        let [left, right] = [0, 1].map(|side| self.check_shapes(b, b.f[node].args[side], checks));
        if b.f.can_fail(node) {
            let outer = std::mem::replace(&mut b.place, b.f[node].place);
            let sizes = [left, right].map(|[first, last]| [b.build(Expr::Rows(first)), b.build(Expr::Cols(last))]);
            let check = builtins::find("__inner_size").expect("the table has it");
            checks.push(b.op(Op::Builtin(check), sizes.as_flattened()));
            b.place = outer;
        }
        [left[0], right[1]]
    }

    fn product(&self, b: &mut Builder, first: usize, last: usize) -> ValueId {
        if first == last {
            return match self.sums(first) {
                [true, _] => b.build(Expr::Aggregate(AggOp::Sum, Axis::Col, self.factors[first])),
                [_, true] => b.build(Expr::Aggregate(AggOp::Sum, Axis::Row, self.factors[first])),
                _ => self.factors[first],
            };
        }
        let split = self.splits[first][last];
        let (left, right) = (self.product(b, first, split), self.product(b, split + 1, last));
        b.build(Expr::MatMul(left, right))
    }

    /// Computes a value of the cone as the script does.
    fn repeat(&self, b: &mut Builder, value: ValueId, copies: &mut FxHashMap<ValueId, ValueId>) -> ValueId {
        let Some(node) = b.f[value].node.filter(|_| self.cone.contains(&value)) else { return value };
        if !copies.contains_key(&value) {
            let args: Args = b.f[node].args.clone().into_iter().map(|arg| self.repeat(b, arg, copies)).collect();
            let copy = b.repeat(node, &args);
            copies.insert(value, b.f.result(copy));
        }
        copies[&value]
    }
}
