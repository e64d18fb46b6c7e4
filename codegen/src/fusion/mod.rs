//! The fusion planner: puts every operator on matrices into an [`Op::Fused`].
//!
//! It works on blocks: the parts of a region between readings of the clock. For each, `graph` builds the DAG,
//! `estimate` sizes it, `memo` lists the partial plans that each `template` allows, and `select` chooses
//! among them, with `group` forming passes and `cost` pricing them. Then `extract` writes each pass as a plan.

mod cleanup;
pub(crate) mod cost;
pub(crate) mod estimate;
pub(crate) mod extract;
pub(crate) mod graph;
mod group;
pub(crate) mod memo;
mod select;
mod template;

use std::fmt;
use std::str::FromStr;

use self::extract::{Pass, Step};
use self::graph::Graph;
use crate::builtins::Effect;
use crate::ir::{Function, Op, Program, RegionId};

/// How the planner chooses among the plans that the templates allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Selector {
    /// A costed decision for each consumer of a shared result and each change of template.
    #[default]
    Cost,
    /// One costed decision for each shared result.
    CostV1,
    /// Fuses as much as possible, recomputing shared work.
    All,
    /// Materialises every shared result.
    NoRedundancy,
    /// One operator to a plan.
    Off,
}

impl Selector {
    pub const ALL: [Self; 5] = [Self::Cost, Self::CostV1, Self::All, Self::NoRedundancy, Self::Off];

    /// Its spelling after `--fusion`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cost => "cost",
            Self::CostV1 => "cost-v1",
            Self::All => "all",
            Self::NoRedundancy => "no-redundancy",
            Self::Off => "off",
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        by_name(name, Self::ALL, Self::name)
    }
}

/// Parses the value of an option.
pub(crate) fn by_name<T: Copy, const N: usize>(
    name: &str,
    all: [T; N],
    name_of: fn(T) -> &'static str,
) -> Result<T, String> {
    let known = all.into_iter().find(|&choice| name_of(choice) == name);
    known.ok_or_else(|| format!("`{name}` is not one of {}", all.map(name_of).join(", ")))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    pub selector: Selector,
    /// The bytes that matrices may take. An intermediate of more than half that is stored only if it must be.
    pub memory: Option<u64>,
    /// Plans for several ranks, over which matrices of more than this many bytes are split.
    pub distribute_above: Option<u64>,
}

/// Plans every function of an optimised program.
pub fn run(program: &mut Program, options: &Options) {
    for function in program.functions.values_mut() {
        run_function(function, options);
    }
}

/// Plans one function, as after its stamps have been refined.
pub fn run_function(function: &mut Function, options: &Options) {
    let mut regions = Vec::new();
    plan(function, options, |region, _, steps| regions.push((region, steps)));
    regions.iter().for_each(|(region, _)| function[*region].nodes.clear());
    for (region, step) in
        regions.into_iter().flat_map(|(region, steps)| steps.into_iter().map(move |step| (region, step)))
    {
        let node = match step {
            Step::Keep(node) => node,
            Step::Pass(pass) => {
                let Pass { node, fused, args, results, .. } = *pass;
                results.iter().for_each(|&result| function[result].node = Some(node));
                let target = &mut function[node];
                (target.op, target.args, target.results) = (Op::Fused(Box::new(fused)), args, results);
                node
            }
        };
        function[region].nodes.push(node);
    }
    drop_unused_literals(function);
    if options.distribute_above.is_some() {
        crate::distribute::run(function);
    }
}

/// One block, and what the planner knows of each of its hops.
pub(crate) struct Block<'a> {
    pub function: &'a Function,
    pub options: &'a Options,
    pub graph: Graph,
    pub sizes: Vec<estimate::Size>,
    pub memo: Vec<memo::Row>,
}

/// Visits each block with the steps that are to replace it, region by region and in order.
pub(crate) fn plan(function: &Function, options: &Options, mut visit: impl FnMut(RegionId, &Block, Vec<Step>)) {
    let uses = function.use_counts();
    for region in function.regions_within(function.body) {
        for nodes in function[region].nodes.split_inclusive(|&node| function.effect(node) == Effect::Clock) {
            let mut graph = Graph::new(function, nodes, &uses);
            let sizes = estimate::sizes(function, &mut graph);
            let mut block = Block { function, options, graph, sizes, memo: Vec::new() };
            block.explore();
            let steps = block.steps(select::select(&block));
            visit(region, &block, steps);
        }
    }
}

/// Plans hold their own literals.
fn drop_unused_literals(function: &mut Function) {
    let uses = function.use_counts();
    for region in function.regions_within(function.body) {
        function.regions[region].nodes.retain(|&node| {
            let node = &function.nodes[node];
            !matches!(node.op, Op::Const(_) | Op::Null) || uses[node.results[0]] > 0
        });
    }
}
