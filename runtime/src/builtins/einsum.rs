//! `einsum`, as a chain of cell-wise products, sums and matrix products.
//!
//! Indices are summed out one at a time, the cheapest first. One that is linked to more than two others would leave a
//! tensor, so where every index is, one of them is looped over instead.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fusedml_kernel::{AggOp, Axis, BinaryOp, Plan, Term};

use super::build::shape_of;
use super::index::block;
use super::rearrange::diag;
use super::reshape::{fill, reshape};
use crate::fused::{Operand, Operator, Output};
use crate::{Context, Matrix, Result, Value, bail, ops};

/// An index that names an extent of 1.
const NONE: char = ' ';

/// A matrix with an index for its rows and one for its columns.
#[derive(Clone)]
struct Factor {
    indices: [char; 2],
    cells: Matrix,
}

pub fn einsum(cx: &Context, spec: &str, operands: &[Value]) -> Result<Value> {
    let spec: String = spec.split_whitespace().collect();
    let Some((inputs, output)) = spec.split_once("->") else { bail!("the subscripts \"{spec}\" have no \"->\"") };
    if inputs.split(',').count() != operands.len() {
        bail!("the subscripts \"{spec}\" are not for {} operands", operands.len());
    }
    let mut sizes = BTreeMap::from([(NONE, 1)]);
    let factors =
        inputs.split(',').zip(operands).map(|(text, operand)| factor(cx, indices(text)?, operand, &mut sizes));
    let (factors, kept) = (factors.collect::<Result<Vec<_>>>()?, indices(output)?);
    if let Some(unknown) = kept.iter().find(|index| !sizes.contains_key(index)) {
        bail!("the result's index {unknown} is in no operand");
    }
    let contraction = Contraction { cx, sizes };
    Ok(match kept {
        [NONE, _] => contraction.run(factors, kept)?.get(0, 0).into(),
        [row, col] if row == col => diag(cx, &contraction.run(factors, [row, NONE])?)?.into(),
        _ => contraction.run(factors, kept)?.into(),
    })
}

fn indices(text: &str) -> Result<[char; 2]> {
    if text.len() > 2 || !text.chars().all(|index| index.is_ascii_alphabetic()) {
        bail!("\"{text}\" is not up to two letters, as the subscripts of a matrix are");
    }
    Ok([0, 1].map(|at| text.chars().nth(at).unwrap_or(NONE)))
}

fn factor(cx: &Context, indices: [char; 2], operand: &Value, sizes: &mut BTreeMap<char, usize>) -> Result<Factor> {
    let mut cells = if let Value::Matrix(x) = operand { x.clone() } else { Matrix::cell(operand.to_double()?) };
    if indices[1] == NONE && cells.rows() == 1 {
        let len = cells.cols();
        cells = reshape(cx, cells, len, 1)?;
    }
    for (index, size) in indices.into_iter().zip([cells.rows(), cells.cols()]) {
        if *sizes.entry(index).or_insert(size) != size {
            let subscripts = String::from_iter(indices);
            bail!("a {} operand does not fit its subscripts \"{}\"", shape_of(&cells), subscripts.trim_end());
        }
    }
    Ok(match indices {
        [row, col] if row == col => Factor { indices: [row, NONE], cells: diag(cx, &cells)? },
        _ => Factor { indices, cells },
    })
}

struct Contraction<'a> {
    cx: &'a Context,
    sizes: BTreeMap<char, usize>,
}

impl Contraction<'_> {
    /// Recurses at most once for each letter.
    fn run(&self, mut factors: Vec<Factor>, kept: [char; 2]) -> Result<Matrix> {
        loop {
            let summed = factors.iter().flat_map(|x| x.indices).filter(|index| *index != NONE && !kept.contains(index));
            let cost = |(_, linked): &(char, Vec<char>)| {
                (linked.len() > 2, linked.iter().fold(1usize, |cells, index| cells.saturating_mul(self.sizes[index])))
            };
            let Some((index, linked)) = summed.map(|index| (index, linked(&factors, index))).min_by_key(cost) else {
                return self.product(factors, kept);
            };
            if linked.len() > 2 {
                return self.loop_over(index, &factors, kept);
            }
            let with_index = factors.extract_if(.., |x| x.indices.contains(&index)).collect();
            factors.push(self.sum_out(index, with_index, &linked)?);
        }
    }

    fn sum_out(&self, index: char, factors: Vec<Factor>, linked: &[char]) -> Result<Factor> {
        let [row, col] = [0, 1].map(|at| linked.get(at).copied().unwrap_or(NONE));
        let (left, right): (Vec<_>, Vec<_>) =
            factors.into_iter().partition(|x| row != NONE && x.indices.contains(&row));
        let (cells, indices) = match (&left[..], &right[..]) {
            ([], _) => (self.sums(Axis::Col, &self.product(right, [index, NONE])?)?, [NONE, NONE]),
            ([first, ..], []) if first.indices[0] == index => {
                (self.sums(Axis::Col, &self.product(left, [index, row])?)?, [NONE, row])
            }
            (_, []) => (self.sums(Axis::Row, &self.product(left, [row, index])?)?, [row, NONE]),
            ([first, ..], _) if first.indices[0] == index => {
                static CROSS: LazyLock<Operator> = LazyLock::new(|| {
                    let terms = vec![Term::Input(0), Term::Input(1), Term::Transpose(0), Term::MatMul(2, 1)];
                    Operator::new(Plan { terms, outputs: vec![3] })
                });
                let (left, right) = (self.product(left, [index, row])?, self.product(right, [index, col])?);
                let mut product = [Output::default()];
                CROSS.run(self.cx, &mut [Operand::Matrix(&left), Operand::Matrix(&right)], &mut product)?;
                (std::mem::take(&mut product[0]).into_matrix(), [row, col])
            }
            _ => {
                let (left, right) = (self.product(left, [row, index])?, self.product(right, [index, col])?);
                (ops::matmul(self.cx, Operand::Owned(left), Operand::Owned(right))?, [row, col])
            }
        };
        Ok(Factor { indices, cells })
    }

    fn sums(&self, axis: Axis, x: &Matrix) -> Result<Matrix> {
        Ok(ops::aggregate(self.cx, AggOp::Sum, axis, x)?.into_matrix())
    }

    /// The cell-wise product of factors that between them have just these indices.
    fn product(&self, factors: Vec<Factor>, [row, col]: [char; 2]) -> Result<Matrix> {
        let mut oriented = factors.into_iter().map(|Factor { indices, cells }| {
            let is_turned = (indices[0] != NONE && indices[0] != row) || (indices[1] != NONE && indices[1] != col);
            if is_turned { ops::transpose(self.cx, &cells) } else { Ok(cells) }
        });
        let first = oriented.next().unwrap_or_else(|| Ok(Matrix::cell(1.0)))?;
        oriented.try_fold(first, |product, x| self.binary(BinaryOp::Mul, product, x?))
    }

    fn binary(&self, op: BinaryOp, a: Matrix, b: Matrix) -> Result<Matrix> {
        ops::binary(self.cx, op, Operand::Owned(a), Operand::Owned(b))
    }

    fn loop_over(&self, index: char, factors: &[Factor], kept: [char; 2]) -> Result<Matrix> {
        let zeros = fill(self.cx, 0.0, self.sizes[&kept[0]], self.sizes[&kept[1]])?;
        (0..self.sizes[&index]).try_fold(zeros, |total, at| {
            let fixed = factors.iter().map(|Factor { indices, cells }| {
                let [rows, cols] = indices.map(|other| if other == index { at..at + 1 } else { 0..self.sizes[&other] });
                let indices = indices.map(|other| if other == index { NONE } else { other });
                Ok(Factor { indices, cells: block(self.cx, cells, rows, cols)? })
            });
            self.binary(BinaryOp::Add, total, self.run(fixed.collect::<Result<_>>()?, kept)?)
        })
    }
}

/// The other indices of the factors that have this one.
fn linked(factors: &[Factor], index: char) -> Vec<char> {
    let others = factors.iter().filter(|x| x.indices.contains(&index)).flat_map(|x| x.indices);
    let mut linked: Vec<char> = others.filter(|&other| other != index && other != NONE).collect();
    linked.sort_unstable();
    linked.dedup();
    linked
}
