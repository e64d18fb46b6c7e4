//! Readies a fused function for several ranks, where a matrix may be split.
//!
//! Plans, calls, branches and loops take split matrices as they are. This pass gathers those that a builtin or a
//! `parfor` needs whole, and splits what builtins give. So lists and the bodies of `parfor` hold only whole matrices.

use fusedml_kernel::bind::Extent;
use fusedml_kernel::distribute::{Call, Division, Layout, Team};
use fusedml_kernel::{Term, TermId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::builtins;
use crate::ir::{Function, Fused, NodeId, Op, RegionId, Type, ValueId};

/// Builtins whose first argument may be split.
const TAKE_SPLIT: [&str; 3] = ["length", "write", "__matrix"];
/// Builtins that loops call on their own results, which would then be gathered again.
const STAY_WHOLE: [&str; 3] = ["cbind", "rbind", "as.matrix"];

pub fn run(function: &mut Function) {
    let mut pending = vec![function.body];
    while let Some(region) = pending.pop() {
        for node in std::mem::take(&mut function[region].nodes) {
            let mut editor = Editor { function, region, node };
            let (first_whole, splits) = match editor.function[node].op {
                Op::Builtin(builtin) => {
                    let is_among = |names: &[&str]| names.iter().any(|name| builtin.is(name));
                    (usize::from(is_among(&TAKE_SPLIT)), !is_among(&STAY_WHOLE))
                }
                Op::Slice => (usize::MAX, true),
                Op::AssignSlice => (0, false),
                Op::For { body, parallel: Some(_) } => {
                    editor.gather_captured(body);
                    (0, false)
                }
                ref op => {
                    pending.extend(op.regions());
                    (usize::MAX, false)
                }
            };
            for at in first_whole..editor.function[node].args.len() {
                editor.function[node].args[at] = editor.gather(editor.function[node].args[at]);
            }
            editor.function[region].nodes.push(node);
            if splits {
                editor.split_results();
            }
        }
    }
}

/// Adds nodes around one, at the end of its region.
struct Editor<'a> {
    function: &'a mut Function,
    region: RegionId,
    node: NodeId,
}

impl Editor<'_> {
    fn may_be_matrix(&self, value: ValueId) -> bool {
        matches!(self.function.ty(value), Type::Matrix | Type::Any)
    }

    /// Returns the result, which has the stamp and name of the argument.
    fn call(&mut self, name: &str, value: ValueId) -> ValueId {
        let builtin = builtins::find(name).expect("the table has the rows for ranks");
        let node = self.function.append(self.region, Op::Builtin(builtin), &[value], self.function[self.node].place);
        let result = self.function.result(node);
        self.function[result] = crate::ir::Value { node: Some(node), ..self.function[value].clone() };
        result
    }

    fn gather(&mut self, value: ValueId) -> ValueId {
        if self.may_be_matrix(value) { self.call("__gather", value) } else { value }
    }

    fn gather_captured(&mut self, body: RegionId) {
        let function = &*self.function;
        let params = function.regions_within(body).into_iter().flat_map(|region| &function[region].params);
        let results = function.nodes_within(body).flat_map(|node| &function[node].results);
        let mut seen: FxHashSet<_> = params.chain(results).copied().collect();
        let captured: Vec<_> = function.uses_within(body).filter(|&value| seen.insert(value)).collect();
        let whole: FxHashMap<_, _> = captured.into_iter().map(|value| (value, self.gather(value))).collect();
        self.function.replace_uses(body, |value| whole.get(&value).copied().unwrap_or(value));
    }

    /// The split takes over each result's number, so that no use has to change.
    fn split_results(&mut self) {
        for (at, result) in self.function[self.node].results.clone().into_iter().enumerate() {
            if self.may_be_matrix(result) {
                let fresh = self.call("__split", result);
                let split = self.function[fresh].node.replace(self.node).expect("it is the result of a node");
                (self.function[self.node].results[at], self.function[split].args[0]) = (fresh, fresh);
                (self.function[split].results[0], self.function[result].node) = (result, Some(split));
            }
        }
    }
}

/// Foresees what the ranks will make of a function's passes, from the sizes that are known.
pub(crate) struct Forecast {
    team: Team,
    layouts: FxHashMap<ValueId, Layout>,
}

pub(crate) enum Placement {
    Local,
    Distributed(Division),
    Unknown,
}

impl Forecast {
    pub fn new(threshold: u64) -> Self {
        Self { team: Team { rank: 0, ranks: 2, threshold }, layouts: FxHashMap::default() }
    }

    /// Takes the passes in order. A value that no pass made is taken to be split if it is large.
    pub fn pass(&mut self, function: &Function, fused: &Fused, args: &[ValueId], results: &[ValueId]) -> Placement {
        let plan = &fused.plan;
        let shape = |value: ValueId| match function.stamp(value) {
            stamp if stamp.ty.is_scalar() => Some((1, 1)),
            stamp => Some((stamp.rows.constant()? as usize, stamp.cols.constant()? as usize)),
        };
        let extent = |(term, origin): (&Term, &(Option<ValueId>, _))| match term {
            Term::Const(_) => Some(Extent::new(1, 1)),
            _ => shape(origin.0?).map(|(rows, cols)| Extent::new(rows, cols)),
        };
        let layout = |&arg: &ValueId| self.layouts.get(&arg).copied().or_else(|| Some(self.team.layout(shape(arg)?)));
        let extents = plan.terms.iter().zip(&fused.origins).map(extent).collect::<Option<Vec<_>>>();
        let Some((extents, layouts)) = extents.zip(args.iter().map(layout).collect::<Option<Vec<_>>>()) else {
            return Placement::Unknown;
        };
        // Where a slice or a sequence starts changes no size.
        let number = |_: TermId| 1.0;
        let call = Call { team: self.team, plan, extents: &extents, layouts: &layouts, number: &number };
        if call.is_local() {
            return Placement::Local;
        }
        let division = call.divide();
        self.layouts.extend(results.iter().zip(&division.outputs).map(|(&result, placed)| (result, placed.layout)));
        Placement::Distributed(division)
    }
}
