//! Inlining and specialisation, over a cache of function graphs keyed by argument stamps.
//!
//! A function is optimised once for the stamps of its callers' arguments. A call that does not fit them generalises
//! them by `meet` and rebuilds the graph; stamps only widen, so rebuilding ends. Each call site takes a copy of the
//! graph, which its own arguments then specialise. A call that is not inlined goes to one of a few versions of its
//! function.

use std::rc::Rc;

use cranelift_entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::copy::{Copier, compact};
use super::expr::Expr;
use super::simplify::stops;
use super::{Log, canonicalize, dead, finish};
use crate::ir::{FuncId, Function, NodeId, Op, Program, RegionId, Stamp, Type, ValueId};
use crate::source::{Place, PlaceId, Sources};

/// A graph of this many nodes is no larger than the call that it replaces.
const TRIVIAL_NODES: usize = 12;
/// The largest graph that is inlined at more than one place.
const CALLEE_BUDGET: usize = 600;
/// How many nodes such graphs may add to one function.
const CALLER_BUDGET: usize = 6000;
/// How often inlining and canonicalisation alternate in one function.
const ROUNDS: usize = 4;
/// How deeply regions may nest through inlining.
const MAX_NESTING: usize = 48;
/// How many calls deep a node may be inlined, and so how many graphs may be under construction at once.
const MAX_CALL_DEPTH: usize = 16;
/// How many nodes may be copied in all: this many for each one in the program, and a fixed allowance. It keeps the
/// time linear.
const WORK_PER_NODE: usize = 12;
const BASE_WORK: usize = 200_000;
/// How many versions of a function keep the stamps of one call, before the next ones generalise.
const EXACT_VERSIONS: usize = 2;

pub fn run(program: &mut Program, log: &mut Log) {
    let order = program.callees_first();
    let (mut recursive, mut finished, mut call_sites) = (EntitySet::new(), EntitySet::new(), SecondaryMap::new());
    for &id in &order {
        for (_, callee) in program.functions[id].calls() {
            call_sites[callee] += 1;
            if !finished.contains(callee) {
                recursive.insert(callee);
            }
        }
        finished.insert(id);
    }
    let nodes: usize = order.iter().map(|&id| program.functions[id].nodes.len()).sum();
    let mut calls = Calls {
        originals: &program.functions,
        sources: &mut program.sources,
        log,
        recursive,
        call_sites,
        graphs: SecondaryMap::new(),
        versions: SecondaryMap::new(),
        output: PrimaryMap::new(),
        work: BASE_WORK + WORK_PER_NODE * nodes,
        depth: 0,
    };
    program.entries = program.entries.iter().map(|&entry| calls.output.push(calls.originals[entry].clone())).collect();
    let mut next = 0;
    while next < calls.output.len() {
        calls.complete(FuncId::new(next));
        next += 1;
    }
    program.functions = calls.output;
    drop_unused_parameters(program);
}

struct Calls<'a> {
    originals: &'a PrimaryMap<FuncId, Function>,
    sources: &'a mut Sources,
    log: &'a mut Log,
    /// One function on each cycle of calls. These are never inlined.
    recursive: EntitySet<FuncId>,
    call_sites: SecondaryMap<FuncId, usize>,
    graphs: SecondaryMap<FuncId, Option<Rc<Graph>>>,
    /// For each original, its versions in the output and the stamps that they were made for.
    versions: SecondaryMap<FuncId, Vec<(Vec<Stamp>, FuncId)>>,
    output: PrimaryMap<FuncId, Function>,
    work: usize,
    depth: usize,
}

/// A function, optimised for arguments that fit `stamps`.
struct Graph {
    stamps: Vec<Stamp>,
    function: Function,
    size: usize,
    nesting: usize,
    /// The longest chain of inlined calls in it.
    call_depth: usize,
}

struct Site {
    call: NodeId,
    callee: FuncId,
    /// How often it is expected to run for each run of its function.
    frequency: f64,
    nesting: usize,
}

impl Calls<'_> {
    /// Optimises a function of the output, and points its remaining calls at versions in the output.
    fn complete(&mut self, id: FuncId) {
        let placeholder = Function::new(String::new(), self.output[id].place);
        let mut f = std::mem::replace(&mut self.output[id], placeholder);
        self.optimize(&mut f);
        finish(&mut f, self.log);
        for (call, callee) in f.calls().collect::<Vec<_>>() {
            f[call].op = Op::Call(self.version(callee, self.argument_stamps(&f, call, callee)));
        }
        self.output[id] = compact(&f);
    }

    fn optimize(&mut self, f: &mut Function) {
        canonicalize(f, self.log);
        let mut budget = CALLER_BUDGET;
        for _ in 0..ROUNDS {
            if !self.inline_round(f, &mut budget) {
                break;
            }
            canonicalize(f, self.log);
        }
    }

    fn inline_round(&mut self, f: &mut Function, budget: &mut usize) -> bool {
        let (mut sites, _) = survey(f);
        sites.sort_by(|a, b| b.frequency.total_cmp(&a.frequency));
        let (mut bodies, mut replacements) = (FxHashMap::default(), FxHashMap::default());
        for site in sites {
            let Some(graph) = self.graph_to_inline(f, &site, budget) else { continue };
            let (nodes, results) = self.inline(f, site.call, site.callee, &graph.function);
            replacements.extend(f[site.call].results.iter().copied().zip(results));
            bodies.insert(site.call, nodes);
        }
        for region in f.regions_within(f.body) {
            let nodes = f[region]
                .nodes
                .iter()
                .flat_map(|node| bodies.get(node).map_or(std::slice::from_ref(node), |body| body));
            f[region].nodes = nodes.copied().collect();
        }
        f.replace_all(replacements);
        !bodies.is_empty()
    }

    fn graph_to_inline(&mut self, f: &mut Function, site: &Site, budget: &mut usize) -> Option<Rc<Graph>> {
        if self.recursive.contains(site.callee) || self.depth >= MAX_CALL_DEPTH || self.work == 0 {
            return None;
        }
        let (place, name) = (f[site.call].place, &self.originals[site.callee].name);
        let stamps = self.argument_stamps(f, site.call, site.callee);
        let mut graph = self.graph(site.callee, &stamps, place);
        let is_only_call = self.call_sites[site.callee] == 1;
        let allowed = if site.frequency > 0.0 { CALLEE_BUDGET.min(*budget).max(TRIVIAL_NODES) } else { TRIVIAL_NODES };
        let has_more_constants = stamps.iter().zip(&graph.stamps).any(|(own, cached)| own.constant != cached.constant);
        if graph.size > allowed && has_more_constants {
            graph = self.build(&graph.function, stamps);
            self.log.note(place, format!("specialised `{name}` for its constant arguments: {} nodes", graph.size));
        }
        let call_depth = self.sources.call_chain(place).count() + graph.call_depth;
        let is_too_deep = site.nesting + graph.nesting > MAX_NESTING || call_depth > MAX_CALL_DEPTH;
        if (graph.size > allowed && !is_only_call) || is_too_deep {
            let size = graph.size;
            self.log.note(
                place,
                format!("warning: `{name}` is over the inlining budget with {size} nodes; it stays a call"),
            );
            let callee = &graph.function;
            for (result, &returned) in f[site.call].results.clone().into_iter().zip(&callee[callee.body].results) {
                if callee.ty(returned) != Type::Null && callee.ty(returned).fits(f.ty(result)) {
                    f[result].stamp = callee.stamp(returned).clone();
                }
            }
            return None;
        }
        self.log.note(place, format!("inlined `{name}`: {} nodes", graph.size));
        *budget = budget.saturating_sub(if is_only_call { 0 } else { graph.size });
        self.work = self.work.saturating_sub(graph.size);
        Some(graph)
    }

    /// What is known of a call's arguments once they have the types that the callee declares.
    fn argument_stamps(&self, f: &Function, call: NodeId, callee: FuncId) -> Vec<Stamp> {
        let is_recursive = self.recursive.contains(callee);
        let callee = &self.originals[callee];
        let stamp = |(&arg, &param)| match f.stamp(arg) {
            stamp if stamp.ty == Type::Null || !stamp.ty.fits(callee.ty(param)) => Stamp::of(callee.ty(param)),
            stamp if is_recursive => Stamp::of(stamp.ty),
            stamp => stamp.without_symbols(),
        };
        f[call].args.iter().zip(&callee[callee.body].params).map(stamp).collect()
    }

    /// The cached graph of a function, after making it fit these stamps.
    fn graph(&mut self, id: FuncId, stamps: &[Stamp], place: PlaceId) -> Rc<Graph> {
        let original = &self.originals[id];
        let (decision, graph) = match self.graphs[id].clone() {
            Some(graph) if fit(stamps, &graph.stamps) => ("reused", graph),
            Some(graph) => ("generalised", self.build(original, meet(stamps, &graph.stamps))),
            None => ("built", self.build(original, stamps.to_vec())),
        };
        let stamps: Vec<_> = graph.stamps.iter().map(Stamp::to_string).collect();
        self.log.note(place, format!("{decision} the graph of `{}` for ({})", original.name, stamps.join(", ")));
        self.graphs[id] = Some(graph.clone());
        graph
    }

    fn build(&mut self, source: &Function, stamps: Vec<Stamp>) -> Rc<Graph> {
        let mut f = with_parameters(source, &stamps);
        self.work = self.work.saturating_sub(f.nodes.len());
        self.depth += 1;
        self.optimize(&mut f);
        self.depth -= 1;
        let function = compact(&f);
        let size = function.nodes.values().filter(|node| !matches!(node.op, Op::Const(_) | Op::Null)).count();
        let call_depth =
            function.nodes.values().map(|node| self.sources.call_chain(node.place).count()).max().unwrap_or(0);
        Rc::new(Graph { stamps, size, call_depth, nesting: survey(&function).1, function })
    }

    /// The nodes that stand for a call, and the values of its results.
    fn inline(
        &mut self,
        f: &mut Function,
        call: NodeId,
        callee: FuncId,
        graph: &Function,
    ) -> (Vec<NodeId>, Vec<ValueId>) {
        let (node, original) = (f[call].clone(), &self.originals[callee]);
        let mut b = Builder::new(f, node.place);
        let convert = |b: &mut Builder, x, ty| if b.f.ty(x).fits(ty) { x } else { b.build(Expr::Coerce(ty, x)) };
        let params = node.args.iter().zip(&original[original.body].params);
        let args: Vec<_> = params.map(|(&arg, &param)| convert(&mut b, arg, original.ty(param))).collect();
        let mut places = FxHashMap::default();
        let inlined = |place| inlined_place(self.sources, place, node.place, &mut places);
        let (nodes, results) = Copier::new(graph, b.f, inlined).contents(graph.body, &args);
        b.nodes.extend(nodes);
        let results = results.into_iter().zip(node.results).map(|(result, declared)| {
            let (ty, name) = (b.f.ty(declared), b.f[declared].name.take());
            let result = convert(&mut b, result, ty);
            if name.is_some() && !args.contains(&result) {
                b.f[result].name = name;
            }
            result
        });
        let results = results.collect();
        (b.nodes, results)
    }

    fn version(&mut self, id: FuncId, mut stamps: Vec<Stamp>) -> FuncId {
        let versions = &self.versions[id];
        let is_full = versions.len() >= EXACT_VERSIONS || self.work == 0;
        if let Some(&(_, version)) = versions.iter().find(|(key, _)| *key == stamps || (is_full && fit(&stamps, key))) {
            return version;
        }
        if is_full {
            stamps = versions.iter().fold(stamps, |stamps, (key, _)| meet(&stamps, key));
        }
        let graph = self.graphs[id].as_ref().filter(|graph| fit(&stamps, &graph.stamps));
        let f = with_parameters(graph.map_or(&self.originals[id], |graph| &graph.function), &stamps);
        self.work = self.work.saturating_sub(f.nodes.len());
        let version = self.output.push(f);
        self.versions[id].push((stamps, version));
        version
    }
}

fn fit(stamps: &[Stamp], key: &[Stamp]) -> bool {
    stamps.iter().zip(key).all(|(stamp, key)| stamp.fits(key))
}

fn meet(a: &[Stamp], b: &[Stamp]) -> Vec<Stamp> {
    a.iter().zip(b).map(|(a, b)| a.meet(b)).collect()
}

fn with_parameters(source: &Function, stamps: &[Stamp]) -> Function {
    let mut f = source.clone();
    source[source.body].params.iter().zip(stamps).for_each(|(&param, stamp)| f[param].stamp = stamp.clone());
    f
}

/// A function's calls, and how deeply its regions nest. A loop is taken to run eight times, a branch half of the time,
/// and one that stops never.
fn survey(f: &Function) -> (Vec<Site>, usize) {
    let mut context: SecondaryMap<RegionId, (f64, usize)> = SecondaryMap::with_default((1.0, 0));
    let (mut sites, mut deepest) = (Vec::new(), 0);
    for region in f.regions_within(f.body) {
        let (frequency, nesting) = context[region];
        deepest = nesting;
        for &node in &f[region].nodes {
            if let Op::Call(callee) = f[node].op {
                sites.push(Site { call: node, callee, frequency, nesting });
            }
            for inner in f[node].op.regions() {
                let runs = if f[node].op.loop_body().is_some() { 8.0 } else { 0.5 };
                context[inner] = (if stops(f, inner) { 0.0 } else { frequency * runs }, nesting + 1);
            }
        }
    }
    (sites, deepest)
}

/// `place`, with `call` added to the end of its chain of calls. Chains are at most [`MAX_CALL_DEPTH`] long.
fn inlined_place(
    sources: &mut Sources,
    place: PlaceId,
    call: PlaceId,
    known: &mut FxHashMap<PlaceId, PlaceId>,
) -> PlaceId {
    if let Some(&inlined) = known.get(&place) {
        return inlined;
    }
    let Place { span, inlined_at } = sources.places[place];
    let outer = inlined_at.map_or(call, |outer| inlined_place(sources, outer, call, known));
    *known.entry(place).or_insert(sources.places.push(Place { span, inlined_at: Some(outer) }))
}

/// Drops the parameters that a version does not read, so that an argument such as a matrix of ones need not be made.
fn drop_unused_parameters(program: &mut Program) {
    let mut is_read: SecondaryMap<FuncId, Vec<bool>> = SecondaryMap::new();
    for (id, f) in program.functions.iter_mut().skip(program.entries.len()) {
        let (uses, body) = (f.use_counts(), f.body);
        is_read[id] = f[body].params.iter().map(|&param| uses[param] > 0).collect();
        f[body].params.retain(|&param| uses[param] > 0);
    }
    for f in program.functions.values_mut() {
        for (call, callee) in f.calls().collect::<Vec<_>>() {
            let mut is_read = is_read[callee].iter();
            f[call].args.retain(|_| is_read.next() == Some(&true));
        }
        dead::run(f);
    }
}
