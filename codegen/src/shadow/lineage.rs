//! Prepares a program to say how its values were computed.
//!
//! The steps behind a value are its slice of the lowered program, so a loop's body is there once and nothing is logged
//! while it runs. What the run adds is its *position*: a hash of the calls and iterations that led to a node. An
//! unseeded draw takes its seed from the run's one seed and its position, and a replay knows its `write` by position.
//! Stored traces depend on how positions are made, so that changes only with the trace's version.

use std::io;

use rustc_hash::{FxHashMap, FxHashSet};

use super::slice::{nodes, slice};
use super::{End, Reach, argument, is_builtin, separate_entries};
use crate::builtins::Effect;
use crate::ir::{Function, NodeId, Op, Program, RegionId, Stamp, Type, ValueId};
use crate::source::Sources;
use crate::{Loader, Options, Script};

/// All that compiling a script again takes, as (section, key, value).
pub type Facts = Vec<[String; 3]>;

/// A loader that notes what it hands out.
pub struct Recording<'a> {
    loader: &'a mut dyn Loader,
    pub facts: Facts,
}

/// How a trace names a request for a script.
pub enum Request<'a> {
    Main,
    Source { path: &'a str, importer: &'a str },
    Builtin(&'a str),
}

impl Request<'_> {
    pub fn key(&self) -> String {
        match self {
            Self::Main => "main".into(),
            Self::Source { path, importer } => format!("source {path} in {importer}"),
            Self::Builtin(name) => format!("builtin {name}"),
        }
    }
}

impl<'a> Recording<'a> {
    pub fn new(script: &Script, loader: &'a mut dyn Loader, options: &Options) -> Self {
        let arguments = options.arguments.iter().map(|(name, value)| ["arguments", name, value]);
        let keep = options.keep.iter().map(|name| ["keep", name, ""]);
        let late = options.late_arguments.then_some(["compiler", "late_arguments", ""]);
        let facts = arguments.chain(keep).chain(late).map(|fact| fact.map(String::from)).collect();
        let mut recording = Self { loader, facts };
        recording.note(&Request::Main, script);
        recording
    }

    fn note(&mut self, request: &Request, script: &Script) {
        let facts = [["requests", &request.key(), &script.name], ["scripts", &script.name, &script.text]];
        for fact in facts.map(|fact| fact.map(String::from)) {
            if !self.facts.contains(&fact) {
                self.facts.push(fact);
            }
        }
    }
}

impl Loader for Recording<'_> {
    fn source(&mut self, path: &str, importer: &str) -> io::Result<Option<Script>> {
        Ok(self.loader.source(path, importer)?.inspect(|script| self.note(&Request::Source { path, importer }, script)))
    }

    fn builtin(&mut self, name: &str) -> io::Result<Option<Script>> {
        Ok(self.loader.builtin(name)?.inspect(|script| self.note(&Request::Builtin(name), script)))
    }

    fn metadata(&mut self, path: &str) -> Option<Script> {
        self.loader.metadata(path)
    }
}

/// With `facts`, each `write` gets a trace. Without them, only `lineage` is served.
pub fn run(program: &mut Program, facts: Option<&Facts>) {
    let asks = |f: &Function, node| is_builtin(f, node, "lineage") || (facts.is_some() && is_builtin(f, node, "write"));
    if Reach::new(program, asks).is_empty() {
        return;
    }
    separate_entries(program);
    let mut steps = FxHashMap::<_, FxHashMap<_, _>>::default();
    for (id, f, node) in nodes(program).filter(|&(_, f, node)| asks(f, node)) {
        let slice = slice(program, id, node, &f[node].args[..1]);
        let reads_clock = nodes(&slice).any(|(_, f, node)| is_builtin(f, node, "time"));
        steps.entry(id).or_default().insert(node, Steps { text: slice.to_string(), reads_clock });
    }
    let needs = Reach::new(program, |f: &Function, node| asks(f, node) || f.own_effect(node) == Effect::Random);
    for id in needs.functions.iter() {
        let f = &mut program.functions[id];
        let (body, steps) = (f.body, steps.remove(&id).unwrap_or_default());
        let (nodes, end) = (std::mem::take(&mut f[body].nodes), End { region: body, place: f.place });
        let [position] = if program.entries.contains(&id) {
            let facts = facts.into_iter().flatten().flatten();
            let facts: Vec<_> = facts.map(|text| end.constant(f, &text[..])).collect();
            end.call(f, "__lineage_start", &facts)
        } else {
            [f.add_param(body, Stamp::of(Type::Int))]
        };
        Pass { f, sources: &program.sources, needs: &needs, steps, sites: <_>::default() }.nodes(body, nodes, position);
    }
}

struct Steps {
    text: String,
    reads_clock: bool,
}

struct Pass<'a, P> {
    f: &'a mut Function,
    sources: &'a Sources,
    needs: &'a Reach<P>,
    steps: FxHashMap<NodeId, Steps>,
    sites: FxHashSet<i64>,
}

impl<P: Fn(&Function, NodeId) -> bool> Pass<'_, P> {
    /// Adds nodes to the end of a region that runs at `position`.
    fn nodes(&mut self, region: RegionId, nodes: Vec<NodeId>, position: ValueId) {
        for node in nodes {
            let end = End { region, place: self.f[node].place };
            if self.needs.at(self.f, node) {
                self.operator(end, node, position);
            } else if self.needs.inside(self.f, node) {
                self.compound(end, node, position);
            }
            self.f[region].nodes.push(node);
        }
    }

    fn compound(&mut self, end: End, node: NodeId, outer: ValueId) {
        for region in self.f[node].op.regions() {
            let (nodes, inside) = (std::mem::take(&mut self.f[region].nodes), End { region, ..end });
            let position = match self.f[node].op {
                Op::For { .. } => self.step(inside, outer, Some(self.f[region].params[0])),
                Op::While { body, .. } => {
                    let position = self.f.add_param(region, Stamp::of(Type::Int));
                    if region == body {
                        let (first, next) = (self.step(end, outer, None), self.step(inside, position, None));
                        self.f[node].args.push(first);
                        self.f[body].results.push(next);
                        self.f.add_result(node, Stamp::of(Type::Int));
                    }
                    position
                }
                _ => outer,
            };
            self.nodes(region, nodes, position);
        }
    }

    fn operator(&mut self, end: End, node: NodeId, outer: ValueId) {
        if is_builtin(self.f, node, "lineage") {
            self.f[node].args[0] = end.constant(self.f, &self.steps[&node].text[..]);
            return;
        }
        let position = self.step(end, outer, None);
        let f = &mut *self.f;
        if let Op::Call(_) = f[node].op {
            f[node].args.push(position);
        } else if let Some(Steps { text, reads_clock }) = self.steps.get(&node) {
            let args = [position, end.constant(f, &text[..]), end.constant(f, *reads_clock)];
            let at = argument(f, node, "lineage");
            [f[node].args[at]] = end.call(f, "__trace", &args);
        } else if is_builtin(f, node, "sample") {
            let at = ["replace", "seed"].map(|name| argument(f, node, name));
            let [replace, seed] = at.map(|at| f[node].args[at]);
            [f[node].args[at[0]], f[node].args[at[1]]] = end.call(f, "__sample_seed", &[position, replace, seed]);
        } else {
            let at = argument(f, node, "seed");
            let seed = f[node].args[at];
            [f[node].args[at]] = end.call(f, "__seed", &[position, seed]);
        }
    }

    /// The position one step on from `outer`, at a site that is known by its line and column.
    fn step(&mut self, end: End, outer: ValueId, counter: Option<ValueId>) -> ValueId {
        let (_, line, column) = self.sources.locate(self.sources.places[end.place].span);
        let mut site = i64::from(line) << 32 | i64::from(column) << 8;
        // A default argument is lowered at each call, and so has one place for several nodes.
        while !self.sites.insert(site) {
            site += 1;
        }
        let args = [outer, end.constant(self.f, site), counter.unwrap_or_else(|| end.constant(self.f, 0_i64))];
        end.call::<1>(self.f, "__position", &args)[0]
    }
}
