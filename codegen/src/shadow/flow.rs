//! Which values pass a privacy label on to which.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use crate::ir::{Dim, FuncId, Function, NodeId, Op, Program, ValueId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Private,
    /// `PrivateAggregation`, which an aggregate does not pass on.
    Aggregation,
}

pub const LEVELS: [Level; 2] = [Level::Private, Level::Aggregation];

const AGGREGATES: [&str; 13] = [
    "length",
    "trace",
    "aggregate",
    "__weighted_mean",
    "moment",
    "cov",
    "quantile",
    "median",
    "interQuartileMean",
    "countDistinct",
    "countDistinctApprox",
    "rowCountDistinct",
    "colCountDistinct",
];

/// For each result of a function, and each level, the positions of the parameters whose label it takes.
pub type Summaries = SecondaryMap<FuncId, Vec<[Vec<usize>; 2]>>;

pub fn summaries(program: &Program) -> Summaries {
    let mut summaries = Summaries::new();
    let called = program.callees_first().into_iter().filter(|id| !program.entries.contains(id));
    let flows: Vec<_> = called.map(|id| (id, Flow::new(&program.functions[id]))).collect();
    // Summaries only grow, and only recursion makes them grow after the first round.
    loop {
        let mut has_grown = false;
        for (id, flow) in &flows {
            let f = &program.functions[*id];
            let position = |value| f[f.body].params.iter().position(|&param| param == value);
            let of = |&result: &ValueId| LEVELS.map(|level| flow.sources(f, &summaries, result, level, position));
            let summary: Vec<_> = f[f.body].results.iter().map(of).collect();
            has_grown |= summary != summaries[*id];
            summaries[*id] = summary;
        }
        if !has_grown {
            return summaries;
        }
    }
}

/// What a function's values do not say of their own origins.
pub struct Flow {
    /// For a result or a parameter of a branch or loop: that node, and the value's position among its results. A
    /// loop's counter has none.
    merged: SecondaryMap<ValueId, Option<(NodeId, Option<usize>)>>,
}

impl Flow {
    pub fn new(f: &Function) -> Self {
        let mut merged = SecondaryMap::new();
        for node in f.nodes_within(f.body).filter(|&node| !f[node].op.regions().is_empty()) {
            for index in 0..f[node].results.len() {
                f.merged(node, index).into_iter().for_each(|value| merged[value] = Some((node, Some(index))));
            }
            if let Op::For { body, .. } = f[node].op {
                merged[f[body].params[0]] = Some((node, None));
            }
        }
        Self { merged }
    }

    /// Walks back from a value to those that `known` has an answer for, and gives the answers in order.
    pub fn sources<T: Ord>(
        &self,
        f: &Function,
        summaries: &Summaries,
        value: ValueId,
        level: Level,
        known: impl Fn(ValueId) -> Option<T>,
    ) -> Vec<T> {
        let (mut found, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![value]);
        while let Some(value) = pending.pop() {
            if !seen.insert(value) {
                continue;
            }
            match (known(value), self.merged[value], f[value].node) {
                (Some(answer), ..) => found.push(answer),
                (None, Some((node, index)), _) => {
                    pending.extend(deciders(f, node));
                    let incoming = index.into_iter().flat_map(|index| f.incoming(node, index));
                    pending.extend(incoming.zip(live_arms(f, node)).filter_map(|(from, lives)| lives.then_some(from)));
                }
                (None, None, Some(node)) => match f[node].op {
                    Op::Call(callee) => {
                        let index = f[node].results.iter().position(|&result| result == value);
                        let params = index.and_then(|index| summaries[callee].get(index));
                        pending
                            .extend(params.into_iter().flat_map(|it| &it[level as usize]).map(|&at| f[node].args[at]));
                    }
                    _ if level == Level::Aggregation && is_aggregate(f, node) => {}
                    _ => pending.extend(&f[node].args),
                },
                (None, None, None) => {}
            }
        }
        found.sort();
        found.dedup();
        found
    }
}

/// The values that decide which arm runs, or how often a loop does. Their labels pass to the node's results.
pub fn deciders(f: &Function, node: NodeId) -> &[ValueId] {
    match f[node].op {
        Op::While { condition, .. } => &f[condition].results,
        Op::For { .. } => &f[node].args[..3],
        _ => &f[node].args,
    }
}

/// Whether each of the two values that flow into a result can do so.
fn live_arms(f: &Function, node: NodeId) -> [bool; 2] {
    match f[node].op {
        Op::If { .. } => f.stamp(f[node].args[0]).number().map_or([true; 2], |test| [test != 0.0, test == 0.0]),
        _ => [true; 2],
    }
}

fn is_aggregate(f: &Function, node: NodeId) -> bool {
    match f[node].op {
        Op::Aggregate(..) | Op::Rows | Op::Cols => true,
        // An outer product adds nothing up.
        Op::MatMul => f.stamp(f[node].args[0]).cols != Dim::ONE && f.stamp(f[node].args[1]).rows != Dim::ONE,
        Op::Builtin(builtin) => AGGREGATES.contains(&builtin.names[0]),
        _ => false,
    }
}
