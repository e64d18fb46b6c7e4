//! Runs a fused plan on split matrices, as the [stages](fusedml_kernel::distribute) that it divides into.

use std::mem::{replace, take};
use std::sync::{Arc, Mutex, PoisonError};

use fusedml_kernel::distribute::{Call, Division, Exchange, Kind, Layout, Placed, Slot, Stage};
use fusedml_kernel::{Plan, Term, bind};

use super::{Cluster, Split, exchange};
use crate::fused::{Operand, Operator, Output};
use crate::{Context, Error, Matrix, Result};

/// The local plans that one operator remembers.
const KEPT_STAGES: usize = 32;

/// The operators for the stages of one plan, the most recently used last.
#[derive(Default)]
pub struct Stages(Mutex<Vec<Arc<Operator>>>);

impl Stages {
    fn operator(&self, whole: &Operator, plan: &Plan) -> Arc<Operator> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let found = known.iter().position(|operator| operator.plan() == plan);
        let operator = found.map_or_else(|| whole.for_stage(plan.clone()).into(), |at| known.remove(at));
        if known.len() == KEPT_STAGES {
            known.remove(0);
        }
        known.push(operator.clone());
        operator
    }
}

impl Cluster {
    /// Returns false, with nothing done, if every rank is to compute all of the plan. Unless `may_split`, that is
    /// whenever no input is split.
    pub fn run(
        &self,
        cx: &Context,
        operator: &Operator,
        may_split: bool,
        inputs: &mut [Operand],
        outputs: &mut [Output],
    ) -> Result<bool> {
        let layout = |input: &Operand| input.matrix().and_then(Matrix::split).map_or(Layout::Whole, |x| x.layout);
        if !may_split && inputs.iter().all(|input| layout(input) == Layout::Whole) {
            return Ok(false);
        }
        let (plan, mut extents) = (operator.plan(), Vec::new());
        let input_number = |index: usize| inputs[index].first();
        bind::measure(plan, |index| inputs[index].shape(), input_number, &mut extents)
            .map_err(|(term, message)| Error::new(message).in_term(term))?;
        let number = |id| match plan.term(id) {
            Term::Input(index) => input_number(index as usize),
            Term::Const(x) => x.0,
            _ => unreachable!("a bound is an input or a constant"),
        };
        let layouts: Vec<_> = inputs.iter().map(layout).collect();
        let call = Call { team: self.team, plan, extents: &extents, layouts: &layouts, number: &number };
        if call.is_local() {
            return Ok(false);
        }
        let division = call.divide();
        self.run_stages(cx, operator, &division, inputs, outputs).map_err(|error| error.in_term(plan.outputs[0]))?;
        Ok(true)
    }

    fn run_stages(
        &self,
        cx: &Context,
        operator: &Operator,
        division: &Division,
        inputs: &mut [Operand],
        outputs: &mut [Output],
    ) -> Result<()> {
        let held = inputs.iter_mut().map(|input| match replace(input, Operand::Scalar(0.0)) {
            Operand::Scalar(x) => Output::Scalar(x),
            Operand::Matrix(x) => Output::Matrix(x.clone()),
            Operand::Owned(x) => Output::Matrix(x),
            Operand::View(_) => unreachable!("a script's operands are matrices"),
        });
        let mut slots = Slots(held.chain(std::iter::repeat_with(Output::default)).take(division.slots).collect());
        for (at, stage) in division.stages.iter().enumerate() {
            let is_read_later = |slot: Slot| {
                let exchanges = division.stages[at..].iter().flat_map(|stage| &stage.exchanges);
                let placed = exchanges.map(|(exchange, _)| &exchange.source).chain(&division.outputs);
                let inputs = division.stages[at + 1..].iter().flat_map(|stage| stage.inputs.iter().copied());
                placed.map(|placed| placed.slot).chain(inputs).any(|read| read == slot)
            };
            if !stage.outputs.is_empty() {
                let mut operands: Vec<_> =
                    stage.inputs.iter().map(|&slot| slots.operand(slot, is_read_later(slot))).collect();
                let mut results: Vec<_> = stage.outputs.iter().map(|_| Output::default()).collect();
                operator.stages.operator(operator, &stage.plan).run_here(cx, &mut operands, &mut results)?;
                stage.outputs.iter().zip(results).for_each(|(&slot, result)| slots.0[slot] = result);
            }
            self.exchange(cx, stage, &mut slots)?;
        }
        for (output, &placed) in outputs.iter_mut().zip(&division.outputs) {
            *output = Output::Matrix(slots.placed(placed));
        }
        Ok(())
    }

    fn exchange(&self, cx: &Context, stage: &Stage, slots: &mut Slots) -> Result<()> {
        let (mut partials, mut totals) = (Vec::new(), Vec::new());
        for (Exchange { kind, source }, result) in &stage.exchanges {
            match kind {
                Kind::Total(fold) => {
                    partials.push((*fold, take(&mut slots.0[source.slot]).into_matrix()));
                    totals.push(*result);
                }
                Kind::Gather(range) => {
                    let (x, (rows, cols)) = (slots.placed(*source), source.shape);
                    let cut = x.split().filter(|_| range.len() < source.layout.extent(source.shape));
                    slots.0[*result] = Output::Matrix(match (cut, source.layout) {
                        (None, _) => exchange::whole(cx, x)?,
                        (Some(split), Layout::Cols) => exchange::block(cx, split, 0..rows, range.clone())?,
                        (Some(split), _) => exchange::block(cx, split, range.clone(), 0..cols)?,
                    });
                }
            }
        }
        self.total(cx, &mut partials)?;
        totals.into_iter().zip(partials).for_each(|(slot, (_, total))| slots.0[slot] = Output::Matrix(total));
        Ok(())
    }
}

/// A split input stays as it came. Any other slot holds what this rank computed.
struct Slots(Vec<Output>);

impl Slots {
    fn share(&mut self, slot: Slot) -> Output {
        if let Output::Scalar(x) = self.0[slot] {
            return Output::Scalar(x);
        }
        let x = take(&mut self.0[slot]).into_matrix();
        self.0[slot] = Output::Matrix(x.clone());
        Output::Matrix(x)
    }

    fn operand(&mut self, slot: Slot, is_read_later: bool) -> Operand<'static> {
        match if is_read_later { self.share(slot) } else { take(&mut self.0[slot]) } {
            Output::Scalar(x) => Operand::Scalar(x),
            other => {
                let x = other.into_matrix();
                Operand::Owned(x.split().map_or(&x, |split| &split.part).clone())
            }
        }
    }

    fn placed(&mut self, Placed { slot, layout, shape }: Placed) -> Matrix {
        let x = self.share(slot).into_matrix();
        if x.split().is_some() { x } else { Split::matrix(layout, shape, x) }
    }
}
