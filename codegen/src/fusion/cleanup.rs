//! Builds a plan without repeated terms, and puts it in canonical order.

use std::hash::BuildHasher;

use fusedml_kernel::{Plan, Term, TermId};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::ir::ValueId;
use crate::source::PlaceId;

pub(super) type Origin = (Option<ValueId>, PlaceId);

#[derive(Default)]
pub(super) struct Draft {
    pub plan: Plan,
    pub origins: Vec<Origin>,
    /// The value of each input, and of each output.
    pub args: SmallVec<[ValueId; 4]>,
    pub results: SmallVec<[ValueId; 2]>,
    interned: FxHashMap<Term, TermId>,
}

impl Draft {
    pub fn term(&mut self, term: Term, origin: Origin) -> TermId {
        *self.interned.entry(term).or_insert_with(|| {
            self.origins.push(origin);
            self.plan.push(term)
        })
    }

    pub fn input(&mut self, value: ValueId, place: PlaceId) -> TermId {
        let position = self.args.iter().position(|&arg| arg == value).unwrap_or_else(|| {
            self.args.push(value);
            self.args.len() - 1
        });
        self.term(Term::Input(position as u32), (Some(value), place))
    }

    pub fn output(&mut self, term: TermId, value: ValueId) {
        self.plan.outputs.push(term);
        self.results.push(value);
    }

    /// Orders the outputs by their structure, and terms and inputs as a walk from the outputs first meets them. So the
    /// plan depends neither on the script's names nor on the order of its statements.
    pub fn canonical(&self) -> Self {
        let shapes = self.shapes();
        let mut outputs: Vec<_> = self.plan.outputs.iter().copied().zip(self.results.iter().copied()).collect();
        outputs.sort_by_key(|&(term, _)| shapes[term as usize]);

        let mut ordered = Self::default();
        let mut renamed: Vec<Option<TermId>> = vec![None; self.plan.terms.len()];
        for (output, result) in outputs {
            let mut stack = vec![output];
            while let Some(&id) = stack.last() {
                let (term, origin) = (self.plan.term(id), self.origins[id as usize]);
                if let Some(operand) = term.operands().find(|&operand| renamed[operand as usize].is_none()) {
                    stack.push(operand);
                    continue;
                }
                renamed[id as usize] = Some(match term {
                    Term::Input(position) => ordered.input(self.args[position as usize], origin.1),
                    _ => ordered.term(term.map(|operand| renamed[operand as usize].unwrap_or_default()), origin),
                });
                stack.pop();
            }
            ordered.output(renamed[output as usize].unwrap_or_default(), result);
        }
        ordered
    }

    /// Each term's depth, and a hash of its tree that tells inputs apart only by how often they are used.
    fn shapes(&self) -> Vec<(u32, u32)> {
        let mut uses = vec![0; self.plan.terms.len()];
        self.plan.terms.iter().flat_map(|term| term.operands()).for_each(|operand| uses[operand as usize] += 1);
        let mut shapes: Vec<(u32, u32)> = Vec::new();
        for (term, uses) in self.plan.terms.iter().zip(uses) {
            let depth = term.operands().map(|operand| shapes[operand as usize].0 + 1).max().unwrap_or(0);
            let anonymous = match term {
                Term::Input(_) => Term::Input(uses),
                _ => term.map(|operand| shapes[operand as usize].1),
            };
            shapes.push((depth, FxBuildHasher.hash_one(anonymous) as u32));
        }
        shapes
    }
}
