//! What the planner saw and chose, in words. Every format is written from this.

use std::collections::BTreeSet;
use std::fmt;

use fusedml_kernel::plan::Template;
use fusedml_kernel::{Plan, Term, distribute};
use rustc_hash::{FxHashMap, FxHashSet};

use super::formula;
use crate::distribute::{Forecast, Placement};
use crate::fusion::extract::{Pass, Step};
use crate::fusion::graph::{HopId, Kind};
use crate::fusion::memo::{Obstacle, slots};
use crate::fusion::{self, Block, Selector};
use crate::ir::{Function, Node, Op, Program, RegionId, ValueId};
use crate::source::{FileId, PlaceId, Sources};

pub(super) type Line = (FileId, u32);

pub(super) struct Report<'a> {
    pub sources: &'a Sources,
    /// The script's own file.
    pub main: Option<FileId>,
    pub selector: Selector,
    pub blocks: Vec<BlockReport>,
}

pub(super) struct BlockReport {
    pub title: String,
    pub hops: Vec<HopReport>,
    pub passes: Vec<PassReport>,
    /// Bytes moved by one run of the block, fused and not.
    pub moved: Bytes,
    pub moved_unfused: Bytes,
}

/// An operator, or a matrix that operators read.
pub(super) struct HopReport {
    pub name: String,
    /// None for an input.
    pub operator: Option<String>,
    /// Their names, and their positions in the block's list if they are in it.
    pub operands: Vec<(String, Option<usize>)>,
    pub shape: String,
    /// Its memo entries.
    pub entries: Vec<String>,
}

pub(super) struct PassReport {
    /// Counts from 1 through the whole program.
    pub number: usize,
    pub template: Option<Template>,
    pub plan: Plan,
    pub terms: Vec<TermReport>,
    pub lines: BTreeSet<Line>,
    pub read: Bytes,
    pub written: Bytes,
    /// Where it runs and what it sends, if there are several ranks.
    pub placement: Option<String>,
}

pub(super) struct TermReport {
    pub value: Option<ValueId>,
    /// Inputs, outputs and shared terms have one.
    pub name: Option<String>,
    pub expression: String,
    pub shape: String,
    /// Why it is an output.
    pub stored_because: Option<String>,
}

impl PassReport {
    pub fn template_name(&self) -> &'static str {
        self.template.map_or("single", Template::name)
    }

    /// The named terms that it computes, with their names.
    pub fn statements(&self) -> impl Iterator<Item = (&str, &TermReport)> {
        let computed = self.terms.iter().zip(&self.plan.terms).filter(|(_, term)| !matches!(term, Term::Input(_)));
        computed.filter_map(|(term, _)| Some((term.name.as_deref()?, term)))
    }
}

/// An amount of memory traffic.
#[derive(Clone, Copy, Default)]
pub(super) struct Bytes {
    pub count: f64,
    /// Some size behind it is unknown.
    pub is_guess: bool,
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let units = ["B", "kB", "MB", "GB", "TB", "PB"];
        let step = ((self.count.max(1.0).log10() / 3.0) as usize).min(units.len() - 1);
        let amount = self.count / 1000_f64.powi(step as i32);
        let decimals = usize::from(step > 0 && amount < 10.0);
        write!(f, "{}{amount:.decimals$} {}", if self.is_guess { "~" } else { "" }, units[step])
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let exchanges = match self {
            Self::Local => return f.write_str("local"),
            Self::Unknown => return f.write_str("distributed if it turns out large"),
            Self::Distributed(division) => division.stages.iter().flat_map(|stage| &stage.exchanges).map(|it| &it.0),
        };
        let [totals, gathers] = [true, false].map(|wanted| {
            let those = exchanges.clone().filter(|it| matches!(it.kind, distribute::Kind::Total(_)) == wanted);
            Bytes { count: those.fold(0.0, |bytes, it| bytes + 8.0 * it.cells() as f64), is_guess: false }
        });
        write!(f, "distributed, sends {totals} of totals, gathers {gathers}")
    }
}

impl<'a> Report<'a> {
    pub fn new(program: &'a Program, options: &fusion::Options) -> Self {
        let sources = &program.sources;
        let mut blocks = Vec::new();
        for id in program.callees_first().into_iter().rev() {
            let function = &program.functions[id];
            let mut writer = Writer::new(sources, function, options.distribute_above.map(Forecast::new));
            let mut found = Vec::new();
            fusion::plan(function, options, |region, block, steps| {
                if steps.iter().any(|step| matches!(step, Step::Pass(_))) {
                    found.push(writer.block(region, block, &steps));
                }
            });
            blocks.append(&mut found);
        }
        for (number, pass) in blocks.iter_mut().flat_map(|block| &mut block.passes).enumerate() {
            pass.number = number + 1;
        }
        let main = program.entries.first().map(|&entry| sources.places[program.functions[entry].place].span.file);
        Self { sources, main, selector: options.selector, blocks }
    }

    /// As in `lines 3-5, 9; lib.dml lines 2`.
    pub fn describe(&self, lines: &BTreeSet<Line>) -> String {
        let lines: Vec<Line> = lines.iter().copied().collect();
        let files = lines.chunk_by(|a, b| a.0 == b.0).map(|lines| {
            let runs = lines.chunk_by(|a, b| a.1 + 1 == b.1).map(|run| match run {
                [(_, first), .., (_, last)] => format!("{first}-{last}"),
                _ => run[0].1.to_string(),
            });
            let file = lines[0].0;
            let prefix =
                if Some(file) == self.main { String::new() } else { format!("{} ", self.sources.files[file].name) };
            format!("{prefix}line{} {}", if lines.len() > 1 { "s" } else { "" }, runs.collect::<Vec<_>>().join(", "))
        });
        files.collect::<Vec<_>>().join("; ")
    }
}

struct Writer<'a> {
    sources: &'a Sources,
    function: &'a Function,
    /// The node that holds each region.
    holders: FxHashMap<RegionId, &'a Node>,
    /// The names given in the current block, and how many values have had each variable's.
    names: FxHashMap<ValueId, String>,
    versions: FxHashMap<&'a str, usize>,
    forecast: Option<Forecast>,
}

impl<'a> Writer<'a> {
    fn new(sources: &'a Sources, function: &'a Function, forecast: Option<Forecast>) -> Self {
        let nodes = function.nodes_within(function.body).map(|node| &function[node]);
        let holders = nodes.flat_map(|node| node.op.regions().into_iter().map(move |region| (region, node))).collect();
        Self { sources, function, holders, names: FxHashMap::default(), versions: FxHashMap::default(), forecast }
    }

    fn block(&mut self, region: RegionId, block: &Block, steps: &[Step]) -> BlockReport {
        self.names.clear();
        self.versions.clear();
        let (mut passes, mut kept) = (Vec::new(), FxHashSet::default());
        for step in steps {
            match step {
                Step::Keep(node) => _ = kept.insert(*node),
                Step::Pass(pass) => passes.push(self.pass(region, block, pass)),
            }
        }
        let is_guess = passes.iter().any(|pass| pass.read.is_guess);
        let mut moved = passes.iter().map(|pass| pass.read.count + pass.written.count).sum();
        let mut moved_unfused = 0.0;
        for (id, cost) in block.unfused_costs() {
            moved_unfused += cost.bytes_read + cost.bytes_written;
            if kept.contains(&block.node(id)) {
                moved += cost.bytes_read + cost.bytes_written;
            }
        }
        let [moved, moved_unfused] = [moved, moved_unfused].map(|count| Bytes { count, is_guess });
        BlockReport { title: self.title(region), hops: self.hops(block), passes, moved, moved_unfused }
    }

    fn title(&self, region: RegionId) -> String {
        let function = self.function;
        let Some(node) = self.holders.get(&region) else { return function.name.clone() };
        let part = match node.op {
            Op::If { otherwise, .. } if otherwise == region => "else of the ",
            Op::While { condition, .. } if condition == region => "condition of the ",
            _ => "",
        };
        format!("{}, {part}{} at line {}", function.name, node.op.name(), self.line(node.place).1)
    }

    fn line(&self, place: PlaceId) -> Line {
        let span = self.sources.places[place].span;
        (span.file, self.sources.locate(span).1)
    }

    /// Where one variable stands for several values of a block, the later ones get primes.
    fn name(&mut self, value: ValueId) -> String {
        let variable = self.function[value].name.as_deref().unwrap_or_default();
        let name = self.names.entry(value).or_insert_with(|| {
            match *self.versions.entry(variable).and_modify(|version| *version += 1).or_insert(0) {
                version if variable.is_empty() => format!("${}", version + 1),
                version @ ..3 => variable.to_owned() + &"'".repeat(version),
                version => format!("{variable}'{version}"),
            }
        });
        name.clone()
    }

    fn shape(&self, value: ValueId) -> String {
        let stamp = self.function.stamp(value);
        if !stamp.is_matrix() {
            return "scalar".into();
        }
        let [rows, cols] = [stamp.rows, stamp.cols].map(|dim| dim.constant().map_or("?".into(), |dim| dim.to_string()));
        let density = stamp.density.filter(|&density| density > 0.0 && density < fusion::estimate::SPARSE);
        format!("{rows} x {cols}{}", density.map(|density| format!(", density {density:.0e}")).unwrap_or_default())
    }

    fn hops(&mut self, block: &Block) -> Vec<HopReport> {
        let mut hops: Vec<HopReport> = Vec::new();
        let mut positions = vec![None; block.graph.hops.len()];

        for (id, hop) in block.graph.hops.iter().enumerate() {
            let is_shown = |&value: &ValueId| {
                hop.kind.is_operator() || hop.kind == Kind::Leaf && self.function.stamp(value).is_matrix()
            };
            let Some(value) = hop.value.filter(is_shown) else { continue };
            let operand = |&operand: &HopId| {
                let value = block.graph[operand].value?;
                let name = match self.function.definition(value).map(|node| &node.op) {
                    Some(op @ (Op::Const(_) | Op::Null)) => op.name(),
                    _ => self.name(value),
                };
                Some((name, positions[operand]))
            };
            let operands: Vec<_> = hop.operands.iter().filter_map(operand).collect();
            let entries = block.memo[id].entries.iter().map(|entry| {
                let fused: Vec<_> = slots(entry.fused).map(|slot| operands[slot].0.as_str()).collect();
                format!("{}({}){}", entry.template.name(), fused.join(", "), if entry.closed { "." } else { "" })
            });
            let entries = entries.collect();
            let operator = hop.node.map(|node| match hop.kind {
                Kind::Contraction | Kind::Expansion => "t() %*%".into(),
                _ => self.function[node].op.name(),
            });
            let name = self.name(value);
            positions[id] = Some(hops.len());
            hops.push(HopReport { name, operator, operands, shape: self.shape(value), entries });
        }
        hops
    }

    fn pass(&mut self, region: RegionId, block: &Block, pass: &Pass) -> PassReport {
        let Pass { fused, group, .. } = pass;
        let names = self.term_names(pass);
        let expressions = formula::expressions(&fused.plan, &names);
        let describe = |((name, expression), &(value, _)): (_, &(Option<ValueId>, PlaceId))| {
            let shape = value.map(|value| self.shape(value)).unwrap_or_default();
            TermReport { value, name, expression, shape, stored_because: None }
        };
        let mut terms: Vec<_> = names.into_iter().zip(expressions).zip(&fused.origins).map(describe).collect();
        for (&term, &result) in fused.plan.outputs.iter().zip(&pass.results) {
            let hop = group.outputs.iter().find(|&&id| block.graph[id].value == Some(result));
            terms[term as usize].stored_because = hop.map(|&id| self.reason(region, block, id));
        }
        let mut touched = block.inputs(&group.members).chain(group.outputs.iter().copied());
        let is_guess = touched.any(|id| !block.sizes[id].is_known());
        let [read, written] = [group.cost.bytes_read, group.cost.bytes_written].map(|count| Bytes { count, is_guess });
        let lines = group.members.iter().map(|&id| self.line(self.function[block.node(id)].place)).collect();
        let placement =
            self.forecast.as_mut().map(|it| it.pass(self.function, fused, &pass.args, &pass.results).to_string());
        PassReport {
            placement,
            number: 0,
            template: fused.template,
            plan: fused.plan.clone(),
            terms,
            lines,
            read,
            written,
        }
    }

    fn term_names(&mut self, pass: &Pass) -> Vec<Option<String>> {
        let plan = &pass.fused.plan;
        let mut uses = vec![0; plan.terms.len()];
        plan.terms.iter().flat_map(|term| term.operands()).for_each(|operand| uses[operand as usize] += 1);
        plan.outputs.iter().for_each(|&output| uses[output as usize] += 2);
        let mut order: Vec<usize> = (0..plan.terms.len()).collect();
        order.sort_by_key(|&id| !matches!(plan.terms[id], Term::Input(_)));
        let mut names = vec![None; plan.terms.len()];
        for id in order {
            let is_named = match plan.terms[id] {
                Term::Input(_) => true,
                Term::Transpose(_) => plan.outputs.contains(&(id as u32)),
                _ => uses[id] > 1,
            };
            names[id] = pass.fused.origins[id].0.filter(|_| is_named).map(|value| self.name(value));
        }
        names
    }

    fn reason(&self, region: RegionId, block: &Block, id: HopId) -> String {
        let hop = &block.graph[id];
        let reason = match block.memo[id].obstacle {
            _ if hop.kind.is_sink() => "a reduction, complete only when its pass ends",
            Some(Obstacle::Escapes) => {
                let value = self.function.result(block.node(id));
                let mut opaque = block.graph.hops[id..].iter().filter(|hop| hop.kind == Kind::Opaque);
                let takes = |node: &&Node| {
                    let mut inner = node.op.regions().into_iter().flat_map(|region| self.function.uses_within(region));
                    node.args.contains(&value) || inner.any(|used| used == value)
                };
                match opaque.find_map(|hop| hop.node.map(|node| &self.function[node]).filter(takes)) {
                    Some(user) => {
                        let name = if let Op::Call(_) = user.op { "call".into() } else { user.op.name() };
                        return format!(
                            "used by `{}` at line {}",
                            name.trim_start_matches('_'),
                            self.line(user.place).1
                        );
                    }
                    None if !self.function[region].results.contains(&value) => "used after a call or time()",
                    None if region == self.function.body => "a result of the function",
                    None => "carried out of the block",
                }
            }
            Some(Obstacle::Closed | Obstacle::NeededWhole) => "a consumer needs all of it at once",
            Some(Obstacle::Overwritten) => "it reads a matrix that is updated before a consumer runs",
            Some(Obstacle::TooLarge) => "its plan has reached the size limit",
            None => match block.options.selector {
                Selector::Off => "fusion is off",
                Selector::NoRedundancy => "shared, and this selector computes nothing twice",
                _ if hop.users.len() > 1 => "shared, and cheaper to store than to compute again",
                _ => "cheaper to store than to compute in its consumer's pass",
            },
        };
        reason.into()
    }
}
