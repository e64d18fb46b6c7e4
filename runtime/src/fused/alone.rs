//! Nodes that need no pass: scalar arithmetic, and those with an algorithm of their own.

use fusedml_kernel::bind::{Node, NodeId, Op, Sequence};
use fusedml_kernel::{Plan, Term, TermId};

use super::leaf::Leaf;
use super::values::Reader;
use super::{Operand, Operator, Output, sparse};
use crate::matrix::{CsrView, View};
use crate::{Context, Csr, Dense, Element, Matrix, Result, parallel};

pub fn compute<T: Element>(cx: &Context, values: Reader<T>, node: &Node) -> Result<Output<T>> {
    let number = |id| values.number(id);
    Ok(match node.op {
        Op::Cell(term) => Output::Scalar(on_numbers(term, number)),
        Op::Fill(value) => filled(cx, node.rows, node.cols, T::from_f64(number(value)))?,
        Op::Seq(from, to, step, _) => {
            let Sequence { mut from, step, len } = Sequence::new(number(from), number(to), step.map(number))?;
            let mut column = Dense::for_overwrite(len, 1)?;
            for cell in column.values_mut() {
                (*cell, from) = (T::from_f64(from), from + step);
            }
            Output::Dense(column)
        }
        Op::SparseCbind(a, b) | Op::SparseRbind(a, b) => {
            let (mut left, mut right) = (None, None);
            let parts = [as_sparse(cx, values.leaf(a), &mut left)?, as_sparse(cx, values.leaf(b), &mut right)?];
            let joined = match node.op {
                Op::SparseRbind(..) => sparse::stack(parts)?,
                _ => sparse::join(&parts.map(|x| (x, 0..x.cols)))?,
            };
            Output::Matrix(Matrix::from(joined).compact(cx)?)
        }
        Op::SparseIndex(fold, x) => {
            Output::Dense(sparse::index_of(cx, fold, as_sparse(cx, values.leaf(x), &mut None)?)?)
        }
        Op::SparseProduct(a, b) => sparse_product(cx, values, a, b)?,
        _ => unreachable!("the schedule puts every other node in a pass"),
    })
}

/// A cell-wise term.
#[inline]
pub fn on_numbers(term: Term, number: impl Fn(TermId) -> f64) -> f64 {
    match term {
        Term::Unary(op, x) => op.apply(number(x)),
        Term::Binary(op, a, b) => op.apply(number(a), number(b)),
        Term::Select(test, yes, no) => number(if number(test) != 0.0 { yes } else { no }),
        _ => unreachable!("the term is cell-wise"),
    }
}

fn as_sparse<'a, T: Element>(cx: &Context, x: Leaf<'a, T>, copy: &'a mut Option<Csr<T>>) -> Result<CsrView<'a, T>> {
    Ok(match x {
        Leaf::Sparse(x) => x,
        dense => copy.insert(Csr::from_dense(&dense.to_dense(cx)?)?).view(),
    })
}

fn sparse_product<T: Element>(cx: &Context, values: Reader<T>, a: NodeId, b: NodeId) -> Result<Output<T>> {
    let mut copy = None;
    let left = as_sparse(cx, values.leaf(a), &mut copy)?;
    if let Leaf::Sparse(right) = values.leaf(b)
        && values.is_finite(cx, a)
        && values.is_finite(cx, b)
    {
        return sparse::product(cx, left, right).map(Output::Matrix);
    }
    // A pass knows what special values do, and its result is dense, as they would make this one.
    let plan = Plan { terms: vec![Term::Input(0), Term::Input(1), Term::MatMul(0, 1)], outputs: vec![2] };
    let mut operands = [Operand::View(View::Sparse(left)), Operand::Owned(values.leaf(b).to_dense(cx)?.into())];
    let mut result = Output::default();
    Operator::new(plan).run(cx, &mut operands, std::slice::from_mut(&mut result))?;
    Ok(result)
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
