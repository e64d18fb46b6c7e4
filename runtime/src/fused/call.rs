//! One call of an operator: its steps in order.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use fusedml_kernel::bind::{Form, Graph, NodeId, Op, Pass, Sparsity, Step};
use smallvec::SmallVec;

use super::leaf::Leaf;
use super::operator::{Binding, Operator};
use super::proof::Prover;
use super::staged::Staged;
use super::sweep::Sweep;
use super::values::Values;
use super::{Operand, Output, alone};
use crate::matrix::CsrView;
use crate::{Context, Element, Result};

/// Visiting this many absent cells takes about a second.
const COSTLY_CELLS: usize = 1 << 29;

type Forms = SmallVec<[Form; 16]>;

struct Call<'a, 'o, T: Element> {
    cx: &'a Context,
    operator: &'a Operator,
    binding: &'a Binding<T>,
    graph: &'a Graph,
    values: Values<'a, 'o, T>,
}

pub(super) fn run<T: Element>(
    cx: &Context,
    operator: &Operator,
    binding: &Binding<T>,
    inputs: &mut [Operand<T>],
    outputs: &mut [Output<T>],
) -> Result<()> {
    let graph = &binding.graph;
    let mut call = Call { cx, operator, binding, graph, values: Values::new(graph, inputs) };
    for (step, staged) in &binding.steps {
        let (outcome, id) = match step {
            Step::Alone(id) => (call.run_alone(*id), *id),
            Step::Pass(pass) => (call.run_pass(pass, staged, outputs), pass.results[0]),
        };
        outcome.map_err(|error| error.in_term(graph[id].term))?;
    }
    // Views are copied while what they show is still here.
    for &(id, _) in graph.outputs.iter().filter(|output| graph[output.0].op.is_view()) {
        call.values.materialise(cx, id).map_err(|error| error.in_term(graph[id].term))?;
    }
    for (position, (&(id, is_scalar), output)) in graph.outputs.iter().zip(outputs).enumerate() {
        let value = call.values.get_mut(id);
        std::mem::swap(output, value);
        match *output {
            Output::Scalar(x) if !is_scalar => *output = Output::Dense(Leaf::Scalar(x).to_dense(cx)?),
            Output::Scalar(_) => {}
            _ if is_scalar => *output = Output::Scalar(std::mem::take(output).into_scalar()),
            _ => {}
        }
        if graph.outputs[position + 1..].iter().any(|later| later.0 == id) {
            *value = share(output);
        }
    }
    Ok(())
}

impl<T: Element> Call<'_, '_, T> {
    fn run_alone(&mut self, id: NodeId) -> Result<()> {
        if self.binding.has_sparse {
            self.graph[id].op.operands().try_for_each(|operand| self.values.prepare(self.cx, operand))?;
        }
        let value = alone::compute(self.cx, self.values.read(), &self.graph[id])?;
        self.values.store(id, value);
        Ok(())
    }

    fn run_pass(&mut self, pass: &Pass, cached: &OnceLock<Staged<T>>, outputs: &mut [Output<T>]) -> Result<()> {
        if self.binding.has_sparse {
            self.settle_formats(pass)?;
        }
        let (values, mut forms) = (self.values.read(), Forms::new());
        pass.leaves.iter().for_each(|&id| forms.push(values.leaf(id).form()));
        pass.results.iter().for_each(|&id| self.values.store(id, Output::default()));
        if self.binding.has_sparse && forms.contains(&Form::Sparse(None)) {
            return self.sparse_pass(pass, &mut forms);
        }
        let (graph, cache) = (self.graph, self.operator.cache());
        let stage = || Staged::new(graph, pass, &forms, &Sparsity::default(), &cache.loops);
        let known = cached.get_or_init(stage);
        let other = (known.forms[..] != forms[..]).then(|| Box::new(stage()));
        self.dense_pass(pass, other.as_deref().unwrap_or(known), outputs)
    }

    /// Puts each leaf in the format that the pass needs.
    fn settle_formats(&mut self, pass: &Pass) -> Result<()> {
        for &id in &pass.leaves {
            self.values.prepare(self.cx, id)?;
            if let Leaf::Sparse(x) = self.values.read().leaf(id)
                && self.wants_dense(pass, id, x)
            {
                self.values.store(id, Output::Dense(x.to_dense()?));
            }
        }
        Ok(())
    }

    /// Whether a pass is better off, or only right, with this sparse leaf as a dense one.
    fn wants_dense(&self, pass: &Pass, id: NodeId, x: CsrView<T>) -> bool {
        let is_right_operand =
            pass.nodes.iter().any(|&user| matches!(self.graph[user].op, Op::Product(_, b) if b == id));
        let is_nearly_dense =
            self.graph[id].cells() / 8 <= x.nonzeros() || self.graph[id].cells() < self.cx.settings.sparse_cells;
        x.cols <= 1
            || (x.rows() == 1 && pass.rows != 1)
            || (is_right_operand && (is_nearly_dense || !self.values.read().is_finite(self.cx, id)))
    }

    fn dense_pass(&mut self, pass: &Pass, staged: &Staged<T>, outputs: &mut [Output<T>]) -> Result<()> {
        let graph = self.graph;
        if let ([lent @ Output::Lent(_)], [(id, _)]) = (outputs, &graph.outputs[..])
            && pass.results.contains(id)
            && lent.accepts(graph[*id].shape())
        {
            *self.values.get_mut(*id) = std::mem::take(lent);
        }
        let mut overwritten = SmallVec::<[(usize, usize); 4]>::new();
        for &(result, leaf) in &staged.program.overwrites {
            if let (Output::Scalar(_), Op::Input(index)) =
                (self.values.get_mut(pass.results[result]), graph[pass.leaves[leaf]].op)
                && let Some(dead) = self.values.inputs[index].take_unshared()
            {
                *self.values.get_mut(pass.results[result]) = Output::Matrix(dead);
                overwritten.push((result, leaf));
            }
        }
        let ((values, results), mut leaves) = (self.values.split(pass.results.len()), SmallVec::<[_; 8]>::new());
        pass.leaves.iter().for_each(|&id| leaves.push(values.leaf(id)));
        Sweep::new(self.cx, graph, pass, staged, &leaves, &[]).run(results, &overwritten)
    }

    fn sparse_pass(&mut self, pass: &Pass, forms: &mut [Form]) -> Result<()> {
        let (cx, graph) = (self.cx, self.graph);
        let (values, results) = self.values.split(pass.results.len());
        let leaves: Vec<_> = pass.leaves.iter().map(|&id| values.leaf(id)).collect();
        let sources: Vec<_> = pass.leaves.iter().map(|&id| values.source(id)).collect();
        let proof = Prover { cx, graph, pass, leaves: &leaves, sources: &sources }.prove(forms)?;
        if proof.unproven_cells >= COSTLY_CELLS && !self.operator.has_warned.swap(true, Relaxed) {
            let place = if self.operator.place.is_empty() { "a fused operator" } else { &self.operator.place };
            cx.warn(&format!(
                "{place}: visiting all {} cells of a sparse matrix, since its zeros may meet NaN, an infinity or a \
                 division by zero; --skip-zeros visits the non-zeros only",
                proof.unproven_cells
            ));
        }
        let staged = Staged::new(graph, pass, forms, &proof.sparsity, &self.operator.cache().loops);
        Sweep::new(cx, graph, pass, &staged, &leaves, &proof.drivers).run(results, &[])
    }
}

/// A second owner of the same value.
fn share<T: Element>(output: &mut Output<T>) -> Output<T> {
    if let Output::Scalar(x) = *output {
        return Output::Scalar(x);
    }
    let matrix = std::mem::take(output).into_matrix();
    *output = Output::Matrix(matrix.clone());
    Output::Matrix(matrix)
}
