//! Single operators on matrices, each a plan of one term.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use fusedml_kernel::{AggOp, Axis, BinaryOp, Plan, Term, UnaryOp};

use crate::fused::{Operand, Operator, Output};
use crate::{Context, Matrix, Result};

pub fn unary(cx: &Context, op: UnaryOp, x: Operand) -> Result<Matrix> {
    run(cx, Term::Unary(op, 0), &mut [x]).map(Output::into_matrix)
}

pub fn binary(cx: &Context, op: BinaryOp, a: Operand, b: Operand) -> Result<Matrix> {
    run(cx, Term::Binary(op, 0, 1), &mut [a, b]).map(Output::into_matrix)
}

pub fn select(cx: &Context, test: Operand, yes: Operand, no: Operand) -> Result<Matrix> {
    run(cx, Term::Select(0, 1, 2), &mut [test, yes, no]).map(Output::into_matrix)
}

pub fn aggregate(cx: &Context, op: AggOp, axis: Axis, x: &Matrix) -> Result<Output> {
    run(cx, Term::Aggregate(op, axis, 0), &mut [Operand::Matrix(x)])
}

pub fn matmul(cx: &Context, a: Operand, b: Operand) -> Result<Matrix> {
    run(cx, Term::MatMul(0, 1), &mut [a, b]).map(Output::into_matrix)
}

pub fn transpose(cx: &Context, x: &Matrix) -> Result<Matrix> {
    run(cx, Term::Transpose(0), &mut [Operand::Matrix(x)]).map(Output::into_matrix)
}

fn run(cx: &Context, term: Term, operands: &mut [Operand]) -> Result<Output> {
    thread_local!(static OPERATORS: RefCell<HashMap<Term, Rc<Operator>>> = RefCell::default());
    let plan = || {
        let count = operands.len() as u32;
        Plan { terms: (0..count).map(Term::Input).chain([term]).collect(), outputs: vec![count] }
    };
    let operator =
        OPERATORS.with_borrow_mut(|all| all.entry(term).or_insert_with(|| Operator::new(plan()).into()).clone());
    let mut outputs = [Output::default()];
    operator.run(cx, operands, &mut outputs)?;
    let [output] = outputs;
    Ok(output)
}
