//! Writes a plan as DML.

use fusedml_kernel::{BinaryOp, Plan, Term, TermId, UnaryOp};

use crate::ir::Op;

/// Binding strengths, as DML parses them.
const NOT: u8 = 3;
const SCALING: u8 = 6;
const PRODUCT: u8 = 8;
const NEGATION: u8 = 9;
const POWER: u8 = 10;
const ATOM: u8 = 11;

/// Each term as an expression, in which the operands that have a name go by it.
pub(super) fn expressions(plan: &Plan, names: &[Option<String>]) -> Vec<String> {
    let mut written: Vec<(String, u8)> = Vec::new();
    for &term in &plan.terms {
        let bound = |id: TermId, strength: u8| match (&names[id as usize], &written[id as usize]) {
            (Some(name), _) => name.clone(),
            (None, (text, own)) if *own < strength => format!("({text})"),
            (None, (text, _)) => text.clone(),
        };
        let free = |id| bound(id, 0);
        let range = |first, last| if first == last { free(first) } else { format!("{}:{}", free(first), free(last)) };
        let label = label(term);
        let infix = |a, b, strength| {
            let (left, right) = match strength {
                POWER => (ATOM, POWER),
                PRODUCT if matches!(plan.term(a), Term::MatMul(..)) => (PRODUCT, ATOM),
                PRODUCT => (ATOM, ATOM),
                _ => (strength, strength + 1),
            };
            // DML needs no brackets around a product in `w * (X %*% v)`, but a reader does.
            let is_scaled = |id| strength == SCALING && matches!(plan.term(id), Term::MatMul(..));
            let [left, right] = [(a, left), (b, right)].map(|(id, side)| if is_scaled(id) { ATOM } else { side });
            (format!("{} {label} {}", bound(a, left), bound(b, right)), strength)
        };
        written.push(match term {
            Term::Input(_) => (label, ATOM),
            Term::Const(number) => (label, if number.0 < 0.0 { NEGATION } else { ATOM }),
            Term::Unary(UnaryOp::Neg, x) => (label + &bound(x, POWER), NEGATION),
            Term::Unary(UnaryOp::Not, x) => (label + &bound(x, ATOM), NOT),
            Term::Binary(op, a, b) if let Some(strength) = strength(op) => infix(a, b, strength),
            Term::MatMul(a, b) => infix(a, b, PRODUCT),
            Term::Rows { x, first, last } => (format!("{}[{}, ]", bound(x, ATOM), range(first, last)), ATOM),
            Term::Cols { x, first, last } => (format!("{}[, {}]", bound(x, ATOM), range(first, last)), ATOM),
            _ => (format!("{label}({})", term.operands().map(free).collect::<Vec<_>>().join(", ")), ATOM),
        });
    }
    written.into_iter().map(|(text, _)| text).collect()
}

/// None for an operator that is written as a call.
fn strength(op: BinaryOp) -> Option<u8> {
    match op {
        BinaryOp::Or => Some(1),
        BinaryOp::And => Some(2),
        _ if op.is_comparison() => Some(4),
        BinaryOp::Add | BinaryOp::Sub => Some(5),
        BinaryOp::Mul | BinaryOp::Div => Some(SCALING),
        BinaryOp::Mod | BinaryOp::IntDiv => Some(7),
        BinaryOp::Pow => Some(POWER),
        _ => None,
    }
}

/// A term without its operands.
pub(super) fn label(term: Term) -> String {
    match term {
        Term::Input(position) => format!("input {position}"),
        Term::Const(number) if number.0.is_infinite() => if number.0 > 0.0 { "Inf" } else { "-Inf" }.into(),
        Term::Const(number) => format!("{:?}", number.0).trim_end_matches(".0").into(),
        Term::Unary(op, _) => op.spelling().into(),
        Term::Binary(op, ..) => op.spelling().into(),
        Term::Select(..) => Op::Select.name(),
        Term::Aggregate(op, axis, _) => Op::Aggregate(op, axis).name(),
        Term::MatMul(..) => Op::MatMul.name(),
        Term::Transpose(_) => Op::Transpose.name(),
        Term::Cbind(..) => "cbind".into(),
        Term::Rbind(..) => "rbind".into(),
        Term::Rows { .. } => "rows".into(),
        Term::Cols { .. } => "columns".into(),
        Term::Fill { .. } => "matrix".into(),
        Term::Seq { .. } => "seq".into(),
    }
}
