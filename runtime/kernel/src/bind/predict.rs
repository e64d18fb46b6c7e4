//! Foresees the cell loops that a plan will need, so that they can be compiled before its operands exist.

use super::passes::Sets;
use super::{Extent, Form, Format, Graph, Sparsity, Step, lower, schedule};
use crate::plan::{Plan, Term, TermId};
use crate::{Axis, CellLoop};

/// What the compiler knows of one term's shape.
#[derive(Clone, Copy, Debug, Default)]
pub struct Known {
    pub rows: Option<usize>,
    pub cols: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Predicted {
    pub code: CellLoop,
    /// For each step, the term of the plan whose value it is, or is a part of.
    pub origins: Vec<TermId>,
    /// How many stages run it.
    pub uses: usize,
}

/// The compound loops for the likeliest shapes. `known` has an entry for each term; a scalar is 1 x 1. A loop that
/// was not foreseen runs on the evaluator.
pub fn predict_loops(plan: &Plan, known: impl Fn(TermId) -> Known) -> Vec<Predicted> {
    let inputs = plan
        .terms
        .iter()
        .filter_map(|term| if let Term::Input(index) = term { Some(*index as usize + 1) } else { None });
    let formats = vec![Format::Dense; inputs.max().unwrap_or(0)];
    let mut found: Vec<Predicted> = Vec::new();
    for extents in Guesses::new(plan, known).scenarios() {
        let (graph, earlier) = (Graph::new(plan, &extents, &formats), found.len());
        for step in schedule(&graph) {
            let Step::Pass(pass) = step else { continue };
            let form = |&leaf: &TermId| if graph[leaf].shape() == (1, 1) { Form::Scalar } else { Form::Packed };
            let forms: Vec<_> = pass.leaves.iter().map(form).collect();
            for (code, origins) in lower(&graph, &pass, &forms, &Sparsity::default()).loops {
                match found.iter().position(|other| other.code == code) {
                    Some(at) => found[at].uses += usize::from(at >= earlier),
                    None if code.is_compound() => found.push(Predicted { code, origins, uses: 1 }),
                    None => {}
                }
            }
        }
    }
    found
}

/// Dimensions that must be equal, or that are unless one broadcasts. Term `t` has rows `2t` and columns `2t + 1`.
struct Guesses<'a> {
    plan: &'a Plan,
    sets: Sets,
    sizes: Vec<Option<usize>>,
    /// Dimensions that some operator sums or slices over, which are therefore hardly 1.
    wide: Vec<usize>,
}

impl<'a> Guesses<'a> {
    fn new(plan: &'a Plan, known: impl Fn(TermId) -> Known) -> Self {
        let count = 2 * plan.terms.len();
        let mut guesses = Self { plan, sets: Sets::new(count), sizes: vec![None; count], wide: Vec::new() };
        for (id, &term) in (0..).zip(&plan.terms) {
            guesses.constrain(id, term);
            for (dim, size) in dims(id).into_iter().zip([known(id).rows, known(id).cols]) {
                let set = guesses.sets.find(dim);
                guesses.sizes[set] = guesses.sizes[set].or(size);
            }
        }
        guesses
    }

    fn size(&mut self, dim: usize) -> Option<usize> {
        self.sizes[self.sets.find(dim)]
    }

    fn join(&mut self, a: usize, b: usize) {
        let size = self.size(a).or(self.size(b));
        self.sets.join(a, b);
        self.sizes[self.sets.find(a)] = size;
    }

    fn constrain(&mut self, id: TermId, term: Term) {
        let [rows, cols] = dims(id);
        let (equal, ones, wide): (&[_], &[_], &[_]) = match term {
            Term::Input(_) | Term::Fill { .. } => (&[], &[], &[]),
            Term::Const(_) | Term::Aggregate(_, Axis::All, _) => (&[], &[rows, cols], &[]),
            Term::Seq { .. } => (&[], &[cols], &[rows]),
            Term::Aggregate(_, Axis::Row, x) => (&[(rows, dims(x)[0])], &[cols], &[dims(x)[1]]),
            Term::Aggregate(_, Axis::Col, x) => (&[(cols, dims(x)[1])], &[rows], &[dims(x)[0]]),
            Term::MatMul(a, b) => {
                (&[(rows, dims(a)[0]), (cols, dims(b)[1]), (dims(a)[1], dims(b)[0])], &[], &[dims(a)[1]])
            }
            Term::Transpose(x) => (&[(rows, dims(x)[1]), (cols, dims(x)[0])], &[], &[]),
            Term::Cbind(a, b) => (&[(rows, dims(a)[0]), (rows, dims(b)[0])], &[], &[cols]),
            Term::Rbind(a, b) => (&[(cols, dims(a)[1]), (cols, dims(b)[1])], &[], &[rows]),
            Term::Rows { x, .. } => (&[(cols, dims(x)[1])], &[], &[dims(x)[0]]),
            Term::Cols { x, .. } => (&[(rows, dims(x)[0])], &[], &[dims(x)[1]]),
            Term::Unary(..) | Term::Binary(..) | Term::Select(..) => {
                for (axis, dim) in [rows, cols].into_iter().enumerate() {
                    let full: Vec<_> =
                        term.operands().map(|x| dims(x)[axis]).filter(|&of| self.size(of) != Some(1)).collect();
                    self.sizes[dim] = full.is_empty().then_some(1);
                    full.into_iter().for_each(|of| self.join(dim, of));
                }
                return;
            }
        };
        ones.iter().for_each(|&dim| self.sizes[dim] = Some(1));
        equal.iter().for_each(|&(a, b)| self.join(a, b));
        self.wide.extend(wide);
    }

    /// Unknown widths as large, then as 1. A guess that contradicts the plan is left out.
    fn scenarios(mut self) -> impl Iterator<Item = Vec<Extent>> {
        let count = self.plan.terms.len() as TermId;
        let heights = (0..count).map(|id| dims(id)[0]);
        let long: Vec<_> = self.wide.clone().into_iter().chain(heights).map(|dim| self.sets.find(dim)).collect();
        [false, true].into_iter().filter_map(move |narrow| {
            let mut guess = |dim| {
                let set = self.sets.find(dim);
                self.sizes[set].unwrap_or(if narrow && !long.contains(&set) { 1 } else { 100 + set })
            };
            let extents: Vec<_> = (0..count).map(|id| Extent::new(guess(dims(id)[0]), guess(dims(id)[1]))).collect();
            (0..count).all(|id| is_consistent(self.plan, &extents, id)).then_some(extents)
        })
    }
}

fn dims(id: TermId) -> [usize; 2] {
    [2 * id as usize, 2 * id as usize + 1]
}

fn is_consistent(plan: &Plan, extents: &[Extent], id: TermId) -> bool {
    let is_number = |id: TermId| extents[id as usize] == Extent::new(1, 1);
    match plan.term(id) {
        Term::Input(_) => true,
        Term::Cbind(a, b) => extents[a as usize].rows == extents[b as usize].rows,
        Term::Rbind(a, b) => extents[a as usize].cols == extents[b as usize].cols,
        Term::Rows { first, last, .. } | Term::Cols { first, last, .. } => is_number(first) && is_number(last),
        term @ (Term::Fill { .. } | Term::Seq { .. }) => term.operands().all(is_number),
        term => super::extent::extent_of(term, extents, |_| (1, 1), |_| Ok(1.0)) == Ok(extents[id as usize]),
    }
}
