//! One call of an operator: its steps in order, and the whole values between them.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use fusedml_kernel::bind::{Form, Graph, NodeId, Op, Pass, Sequence, Sparsity, Step};
use fusedml_kernel::{Plan, Term};
use smallvec::SmallVec;

use super::direct::Direct;
use super::leaf::Leaf;
use super::operator::{Binding, Operator};
use super::proof::Prover;
use super::staged::Staged;
use super::sweep::{Results, Sweep};
use super::{Operand, Output, sparse};
use crate::matrix::{CsrView, View};
use crate::{Context, Csr, Dense, Element, Matrix, Result, parallel};

/// Visiting this many absent cells takes about a second.
const COSTLY_CELLS: usize = 1 << 29;

pub struct Call<'a, 'o, T: Element> {
    cx: &'a Context,
    operator: &'a Operator,
    binding: &'a Binding<T>,
    graph: &'a Graph,
    inputs: &'a mut [Operand<'o, T>],
    /// The nodes that are stored. A view is here only if it could not be read in place.
    values: SmallVec<[(NodeId, Output<T>); 4]>,
}

impl<'a, 'o, T: Element> Call<'a, 'o, T> {
    pub(super) fn new(
        cx: &'a Context,
        operator: &'a Operator,
        binding: &'a Binding<T>,
        inputs: &'a mut [Operand<'o, T>],
    ) -> Self {
        Self { cx, operator, binding, graph: &binding.graph, inputs, values: SmallVec::new() }
    }

    pub fn run(&mut self, outputs: &mut [Output<T>]) -> Result<()> {
        let graph = self.graph;
        for (step, staged) in &self.binding.steps {
            let (outcome, id) = match step {
                Step::Alone(id) => (self.run_alone(*id), *id),
                Step::Pass(pass) => (self.run_pass(pass, staged, outputs), pass.results[0]),
            };
            outcome.map_err(|error| error.in_term(graph[id].term))?;
        }
        // Views are copied while what they show is still here.
        for &(id, _) in graph.outputs.iter().filter(|output| graph[output.0].op.is_view()) {
            self.materialise(id).map_err(|error| error.in_term(graph[id].term))?;
        }
        for (position, (&(id, is_scalar), output)) in graph.outputs.iter().zip(outputs).enumerate() {
            let at = self.position(id).expect("every output has been stored");
            *output = std::mem::take(&mut self.values[at].1);
            if is_scalar {
                *output = Output::Scalar(std::mem::take(output).into_scalar());
            } else if let Output::Scalar(x) = *output {
                *output = Output::Dense(Leaf::Scalar(x).to_dense(self.cx)?);
            }
            if graph.outputs[position + 1..].iter().any(|later| later.0 == id) {
                self.values[at].1 = share(output);
            }
        }
        Ok(())
    }

    #[inline]
    fn position(&self, id: NodeId) -> Option<usize> {
        self.values.iter().rposition(|value| value.0 == id)
    }

    /// The node must be stored, or a [prepared](Self::prepare) view.
    fn leaf(&self, id: NodeId) -> Leaf<'_, T> {
        let node = &self.graph[id];
        let start = |first| self.leaf(first).first() as usize - 1;
        let leaf = match (self.position(id), node.op) {
            (Some(at), _) => Leaf::from(&self.values[at].1),
            (_, Op::Input(index)) => Leaf::from(&self.inputs[index]),
            (_, Op::Literal(x) | Op::Size(x)) => Leaf::Scalar(x.0),
            (_, Op::RowWindow(x, first)) => self.leaf(x).rows(start(first)..start(first) + node.rows),
            (_, Op::Transposed(x) | Op::ColWindow(x, _)) => match (self.leaf(x), node.op) {
                (Leaf::Dense(x), Op::ColWindow(_, first)) => {
                    Leaf::Dense(x.col_range(start(first)..start(first) + node.cols))
                }
                (Leaf::Dense(x), _) => Leaf::Dense(x.transposed()),
                (scalar, _) => scalar,
            },
            _ => unreachable!("the schedule stores a node before it is read"),
        };
        if node.shape() == (1, 1) { Leaf::Scalar(leaf.first()) } else { leaf }
    }

    /// The matrix that has exactly the node's cells, in any order.
    fn source(&self, id: NodeId) -> Option<&Matrix<T>> {
        match (self.position(id).map(|at| &self.values[at].1), self.graph[id].op) {
            (Some(Output::Matrix(x)), _) => Some(x),
            (None, Op::Input(index)) => self.inputs[index].matrix(),
            (None, Op::Transposed(x)) => self.source(x),
            _ => None,
        }
    }

    /// Stores a view that CSR cannot show in place.
    fn prepare(&mut self, id: NodeId) -> Result<()> {
        let node = self.graph[id];
        let (Op::Transposed(of) | Op::RowWindow(of, _) | Op::ColWindow(of, _)) = node.op else { return Ok(()) };
        self.prepare(of)?;
        let (None, Leaf::Sparse(x)) = (self.position(id), self.leaf(of)) else { return Ok(()) };
        let made = match node.op {
            Op::Transposed(_) => sparse::transpose(x)?,
            Op::ColWindow(_, first) => {
                let start = self.leaf(first).first() as usize - 1;
                sparse::join(&[(x, start..start + node.cols)])?
            }
            _ => return Ok(()),
        };
        self.values.push((id, Output::Matrix(made.into())));
        Ok(())
    }

    fn materialise(&mut self, id: NodeId) -> Result<()> {
        self.prepare(id)?;
        let value = match (self.graph[id].op, self.leaf(id)) {
            _ if self.position(id).is_some() => return Ok(()),
            (Op::Input(index), _) if let Some(x) = self.inputs[index].matrix() => Output::Matrix(x.clone()),
            (_, Leaf::Scalar(x)) => Output::Scalar(x),
            (_, Leaf::Sparse(x)) => Output::Matrix(Matrix::from(sparse::join(&[(x, 0..x.cols)])?).compact(self.cx)?),
            (_, dense) => Output::Dense(dense.to_dense(self.cx)?),
        };
        self.values.push((id, value));
        Ok(())
    }

    fn run_alone(&mut self, id: NodeId) -> Result<()> {
        let (node, cx) = (self.graph[id], self.cx);
        node.op.operands().try_for_each(|operand| self.prepare(operand))?;
        let number = |id| self.leaf(id).first();
        let value = match node.op {
            Op::Cell(Term::Unary(op, x)) => Output::Scalar(op.apply(number(x))),
            Op::Cell(Term::Binary(op, a, b)) => Output::Scalar(op.apply(number(a), number(b))),
            Op::Cell(Term::Select(test, yes, no)) => Output::Scalar(number(if number(test) != 0.0 { yes } else { no })),
            Op::Fill(value) => filled(cx, node.rows, node.cols, T::from_f64(number(value)))?,
            Op::Seq(from, to, step, _) => {
                let Sequence { mut from, step, len } = Sequence::new(number(from), number(to), step.map(number))?;
                let mut column = Dense::for_overwrite(len, 1)?;
                for cell in column.values_mut() {
                    (*cell, from) = (T::from_f64(from), from + step);
                }
                Output::Dense(column)
            }
            Op::SparseCbind(a, b) => {
                let (mut left, mut right) = (None, None);
                let parts = [self.as_sparse(a, &mut left)?, self.as_sparse(b, &mut right)?];
                Output::Matrix(Matrix::from(sparse::join(&parts.map(|x| (x, 0..x.cols)))?).compact(cx)?)
            }
            Op::SparseProduct(a, b) => self.sparse_product(a, b)?,
            _ => unreachable!("the schedule puts every other node in a pass"),
        };
        self.values.push((id, value));
        Ok(())
    }

    fn as_sparse<'s>(&'s self, id: NodeId, copy: &'s mut Option<Csr<T>>) -> Result<CsrView<'s, T>> {
        Ok(match self.leaf(id) {
            Leaf::Sparse(x) => x,
            dense => copy.insert(Csr::from_dense(&dense.to_dense(self.cx)?)?).view(),
        })
    }

    fn is_finite(&self, id: NodeId) -> bool {
        let scan = || self.leaf(id).range(self.cx);
        self.cx.settings.skip_zeros || self.source(id).map_or_else(scan, |x| x.range(scan)).is_finite()
    }

    fn sparse_product(&self, a: NodeId, b: NodeId) -> Result<Output<T>> {
        let mut copy = None;
        let left = self.as_sparse(a, &mut copy)?;
        if let Leaf::Sparse(right) = self.leaf(b)
            && self.is_finite(a)
            && self.is_finite(b)
        {
            return sparse::product(self.cx, left, right).map(Output::Matrix);
        }
        // A pass knows what special values do, and its result is dense, as they would make this one.
        let plan = Plan { terms: vec![Term::Input(0), Term::Input(1), Term::MatMul(0, 1)], outputs: vec![2] };
        let mut operands = [Operand::View(View::Sparse(left)), Operand::Owned(self.leaf(b).to_dense(self.cx)?.into())];
        let mut result = Output::default();
        Operator::new(plan).run(self.cx, &mut operands, std::slice::from_mut(&mut result))?;
        Ok(result)
    }

    /// Whether a pass is better off, or only right, with this sparse leaf as a dense one.
    fn wants_dense(&self, pass: &Pass, id: NodeId, x: CsrView<T>) -> bool {
        let is_right_operand =
            pass.nodes.iter().any(|&user| matches!(self.graph[user].op, Op::Product(_, b) if b == id));
        let is_nearly_dense =
            self.graph[id].cells() / 8 <= x.nonzeros() || self.graph[id].cells() < self.cx.settings.sparse_cells;
        x.cols <= 1
            || (x.rows() == 1 && pass.rows != 1)
            || (is_right_operand && (is_nearly_dense || !self.is_finite(id)))
    }

    fn run_pass(&mut self, pass: &Pass, cached: &OnceLock<Staged<T>>, outputs: &mut [Output<T>]) -> Result<()> {
        let mut forms = SmallVec::<[Form; 8]>::new();
        for &id in &pass.leaves {
            self.prepare(id)?;
            let mut form = self.leaf(id).form();
            if let (Form::Sparse(_), Leaf::Sparse(x)) = (form, self.leaf(id))
                && self.wants_dense(pass, id, x)
            {
                self.values.push((id, Output::Dense(x.to_dense()?)));
                form = Form::Packed;
            }
            forms.push(form);
        }
        let is_sparse = forms.contains(&Form::Sparse(None));
        let results = if is_sparse {
            self.sparse_pass(pass, &mut forms)?
        } else {
            self.dense_pass(pass, &forms, cached, outputs)?
        };
        self.values.extend(pass.results.iter().copied().zip(results));
        Ok(())
    }

    fn dense_pass(
        &mut self,
        pass: &Pass,
        forms: &[Form],
        cached: &OnceLock<Staged<T>>,
        outputs: &mut [Output<T>],
    ) -> Result<Results<T>> {
        let (graph, cache) = (self.graph, self.operator.cache());
        let stage = || Staged::new(graph, pass, forms, &Sparsity::default(), &cache.loops);
        let known = cached.get_or_init(|| {
            let staged = stage();
            if let (1, Some(direct)) =
                (self.binding.steps.len(), Direct::new(self.operator.plan(), graph, pass, &staged))
            {
                cache.direct.get_or_init(|| direct);
            }
            staged
        });
        let other = (known.forms != forms).then(|| Box::new(stage()));
        let staged = other.as_deref().unwrap_or(known);

        let mut results: Results<T> = pass.results.iter().map(|_| Output::default()).collect();
        if let ([lent @ Output::Lent(_)], [(id, _)]) = (outputs, &graph.outputs[..])
            && let Some(result) = pass.results.iter().position(|result| result == id)
            && lent.accepts(graph[*id].shape())
        {
            results[result] = std::mem::take(lent);
        }
        let mut overwritten = SmallVec::<[(usize, usize); 4]>::new();
        for &(result, leaf) in &staged.program.overwrites {
            if let (Output::Scalar(_), Op::Input(index)) = (&results[result], graph[pass.leaves[leaf]].op)
                && let Some(dead) = self.inputs[index].take_unshared()
            {
                results[result] = Output::Matrix(dead);
                overwritten.push((result, leaf));
            }
        }
        let leaves: SmallVec<[_; 8]> = pass.leaves.iter().map(|&id| self.leaf(id)).collect();
        Sweep::new(self.cx, graph, pass, staged, &leaves, &[]).run(results, &overwritten)
    }

    fn sparse_pass(&self, pass: &Pass, forms: &mut [Form]) -> Result<Results<T>> {
        let (cx, graph) = (self.cx, self.graph);
        let leaves: Vec<_> = pass.leaves.iter().map(|&id| self.leaf(id)).collect();
        let sources: Vec<_> = pass.leaves.iter().map(|&id| self.source(id)).collect();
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
        let results = pass.results.iter().map(|_| Output::default()).collect();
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

fn filled<T: Element>(cx: &Context, rows: usize, cols: usize, value: T) -> Result<Output<T>> {
    if value.to_f64().to_bits() == 0 {
        // Zeros are mostly made to be written over, which a dense matrix does best.
        let is_huge = rows * cols / 256 >= cx.settings.sparse_cells;
        return Ok(if is_huge {
            Output::Matrix(Matrix::zeros(cx, rows, cols)?)
        } else {
            Output::Dense(Dense::zeros(rows, cols)?)
        });
    }
    let mut x = Dense::for_overwrite(rows, cols)?;
    parallel::for_each(cx, rows * cols / 2, x.values_mut().chunks_mut(1 << 18), |cells| cells.fill(value));
    Ok(Output::Dense(x))
}
