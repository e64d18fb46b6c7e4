//! Carries the privacy labels of the files that are read to the files that are written.
//!
//! A label is two booleans, one for each [`Level`]. [`Flow`] works out which labels reach a value, so operators get no
//! code, and nor do branches, loops and functions that only compute. Labels are held in values only where they enter,
//! at `read`, and where they must cross the edge of a region or function that touches files.

use std::fmt::Write;

use fusedml_kernel::BinaryOp;
use rustc_hash::FxHashMap;

use super::flow::{self, Flow, LEVELS, Summaries};
use super::slice::{nodes, slice};
use super::{End, Reach, argument, is_builtin, separate_entries};
use crate::ir::{Function, Merge, NodeId, Op, Program, RegionId, Stamp, Type, ValueId};

/// For each level, the booleans of which any one sets it.
type Sources = [Vec<ValueId>; 2];
type Label = [ValueId; 2];
type Files = Reach<fn(&Function, NodeId) -> bool>;

pub fn run(program: &mut Program) {
    let uses = |name| nodes(program).any(|(_, f, node)| is_builtin(f, node, name));
    if !uses("write") || !uses("read") {
        return;
    }
    separate_entries(program);
    let reads = Files::new(program, |f, node| is_builtin(f, node, "read"));
    let touches = Files::new(program, |f, node| is_builtin(f, node, "read") || is_builtin(f, node, "write"));
    let summaries = flow::summaries(program);
    for id in touches.functions.iter() {
        let (is_called, f) = (!program.entries.contains(&id), &mut program.functions[id]);
        let (flow, end) = (Flow::new(f), End { region: f.body, place: f.place });
        let (params, results) = (f[f.body].params.clone(), f[f.body].results.clone());
        let mut pass = Pass { f, flow, summaries: &summaries, reads: &reads, touches: &touches, held: <_>::default() };
        if is_called {
            pass.add_params(end.region, &params);
        }
        pass.region(end.region);
        if is_called && reads.functions.contains(id) {
            let labels = pass.labels(end, &results);
            f[end.region].results.extend(labels);
        }
    }
}

struct Pass<'a> {
    f: &'a mut Function,
    flow: Flow,
    summaries: &'a Summaries,
    reads: &'a Files,
    touches: &'a Files,
    /// The values whose labels other values hold.
    held: FxHashMap<ValueId, Label>,
}

impl Pass<'_> {
    fn region(&mut self, region: RegionId) {
        for node in std::mem::take(&mut self.f[region].nodes) {
            let end = End { region, place: self.f[node].place };
            let is_compound = self.reads.inside(self.f, node);
            match self.f[node].op {
                Op::If { .. } if is_compound => self.branch(node),
                Op::While { body, .. } | Op::For { body, .. } if is_compound => self.repeat(end, node, body),
                Op::Call(_) if self.touches.at(self.f, node) => self.call(end, node),
                _ if is_builtin(self.f, node, "read") => {
                    let path = self.f[node].args[0];
                    self.held.insert(self.f.result(node), end.call(self.f, "__privacy", &[path]));
                }
                _ if is_builtin(self.f, node, "write") => self.write(end, node),
                _ => self.f[node].op.regions().into_iter().for_each(|inner| self.region(inner)),
            }
            self.f[region].nodes.push(node);
            if is_compound {
                self.add_deciders(end, node);
            }
        }
    }

    fn write(&mut self, end: End, node: NodeId) {
        let sources = self.sources(&self.f[node].args[..1]);
        if sources.iter().any(|sources| !sources.is_empty()) {
            let ([private, aggregation], at) = (self.join(end, sources), argument(self.f, node, "privacy"));
            let stated = self.f[node].args[at];
            [self.f[node].args[at]] = end.call(self.f, "__label", &[private, aggregation, stated]);
        }
    }

    fn call(&mut self, end: End, node: NodeId) {
        let labels = self.labels(end, &self.f[node].args.clone());
        self.f[node].args.extend(labels);
        if self.reads.at(self.f, node) {
            self.add_results(node);
        }
    }

    fn branch(&mut self, node: NodeId) {
        for region in self.f[node].op.regions() {
            self.region(region);
            let labels = self.labels(End { region, place: self.f[node].place }, &self.f[region].results.clone());
            self.f[region].results.extend(labels);
        }
        self.add_results(node);
    }

    fn repeat(&mut self, end: End, node: NodeId, body: RegionId) {
        let initial = self.f[node].initial().to_vec();
        let initial = self.labels(end, &initial);
        for region in self.f[node].op.regions() {
            let carried = self.f[region].carried(&self.f[node]).to_vec();
            self.add_params(region, &carried);
            self.region(region);
        }
        let (count, end) = (self.f[node].results.len(), End { region: body, ..end });
        let mut next = self.labels(end, &self.f[body].results.clone());
        if let Op::For { parallel: Some(merges), .. } = &mut self.f[node].op {
            // A boolean that can only become true has the value that any iteration changed it to.
            merges.extend(vec![Merge::Last; 2 * count]);
            let before = self.f[body].params[1 + count..].to_vec();
            for (next, before) in next.iter_mut().zip(before) {
                *next = end.value(self.f, Op::Binary(BinaryOp::Or), &[before, *next]);
            }
        }
        self.f[body].results.extend(next);
        self.f[node].args.extend(initial);
        self.add_results(node);
        if let Op::While { condition, .. } = self.f[node].op {
            // After the loop, its condition is what it was on the final values.
            for inner in self.f.nodes_within(condition) {
                self.f[inner].results.iter().for_each(|result| _ = self.held.remove(result));
            }
            for (&param, result) in self.f[condition].params.iter().zip(&self.f[node].results).take(count) {
                self.held.insert(param, self.held[result]);
            }
        }
    }

    /// Gives the results of a branch or loop the labels of what decided its course.
    fn add_deciders(&mut self, end: End, node: NodeId) {
        let deciders = self.sources(flow::deciders(self.f, node));
        for result in self.f[node].results.clone() {
            if let Some(&own) = self.held.get(&result) {
                let label = self.join(end, [0, 1].map(|level| [&[own[level]], &deciders[level][..]].concat()));
                self.held.insert(result, label);
            }
        }
    }

    fn add_params(&mut self, region: RegionId, labelled: &[ValueId]) {
        for &value in labelled {
            self.held.insert(value, LEVELS.map(|_| self.f.add_param(region, Stamp::of(Type::Bool))));
        }
    }

    fn add_results(&mut self, node: NodeId) {
        for value in self.f[node].results.clone() {
            self.held.insert(value, LEVELS.map(|_| self.f.add_result(node, Stamp::of(Type::Bool))));
        }
    }

    fn sources(&self, values: &[ValueId]) -> Sources {
        LEVELS.map(|level| {
            let held = |value| self.held.get(&value).map(|label| label[level as usize]);
            values.iter().flat_map(|&value| self.flow.sources(self.f, self.summaries, value, level, held)).collect()
        })
    }

    fn join(&mut self, end: End, sources: Sources) -> Label {
        sources.map(|sources| {
            let any = sources.into_iter().reduce(|a, b| end.value(self.f, Op::Binary(BinaryOp::Or), &[a, b]));
            any.unwrap_or_else(|| end.constant(self.f, false))
        })
    }

    /// The label of each value in turn.
    fn labels(&mut self, end: End, values: &[ValueId]) -> Vec<ValueId> {
        values.iter().flat_map(|&value| self.join(end, self.sources(&[value]))).collect()
    }
}

/// A comment line for each `read` of a labelled file whose path is known by now, and for each `write` that such a label
/// can reach. `label_of` gives a file's label as `__privacy` does.
pub fn describe_labels(program: &Program, label_of: impl Fn(&str) -> [bool; 2]) -> String {
    let path = |f: &Function, value| f.stamp(value).constant.as_ref().map(|path| path.to_text());
    let of_file = |f: &Function, node: NodeId| path(f, f[node].args[0]).map_or([false; 2], |path| label_of(&path));
    let of_write = |id, f: &Function, node: NodeId| {
        let slice = slice(program, id, node, &[f[node].args[argument(f, node, "privacy")]]);
        let inputs: Vec<_> = nodes(&slice).filter(|&(_, f, node)| is_builtin(f, node, "__privacy")).collect();
        [0, 1].map(|level| {
            let is_used = |f: &Function, node: NodeId| f.uses_within(f.body).any(|it| it == f[node].results[level]);
            inputs.iter().any(|&(_, f, node)| of_file(f, node)[level] && is_used(f, node))
        })
    };
    let mut text = String::new();
    for (name, path_at) in [("read", 0), ("write", 1)] {
        for (id, f, node) in nodes(program).filter(|&(_, f, node)| is_builtin(f, node, name)) {
            let label = match if name == "read" { of_file(f, node) } else { of_write(id, f, node) } {
                [true, _] => "Private",
                [_, true] => "PrivateAggregation",
                _ => continue,
            };
            let (file, line, column) = program.sources.locate(program.sources.places[f[node].place].span);
            let path = path(f, f[node].args[path_at]).map_or("...".into(), |path| format!("{path:?}"));
            _ = writeln!(text, "# {file}:{line}:{column}: {name}({path}) is {label}");
        }
        if text.is_empty() {
            break;
        }
    }
    text
}
