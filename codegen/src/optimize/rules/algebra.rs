//! Identities of cell-wise operators that hold for every double.

use fusedml_kernel::BinaryOp::*;
use fusedml_kernel::UnaryOp::*;

use super::*;
use crate::ir::Type;

/// Whether every cell is 0 or 1.
pub fn is_truth(e: &Editor, value: ValueId) -> bool {
    match e.expr(value) {
        _ if !e.is_matrix(value) => e.ty(value) == Type::Bool,
        Unary(op, _) => matches!(op, Not | IsNan | IsInfinite),
        Binary(op, ..) => op.is_comparison() || op.is_logical(),
        _ => false,
    }
}

/// `x`, if it can stand for `value` as far as types go. Integer arithmetic rounds, so it is never skipped.
fn alike(e: &Editor, x: ValueId, value: ValueId) -> Option<ValueId> {
    (e.ty(x) == e.ty(value) && matches!(e.ty(x), Type::Matrix | Type::Double | Type::Bool)).then_some(x)
}

/// `-(-X)` is `X`, and so is `!!X` for a truth value.
pub fn double_negation(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Unary(outer @ (Neg | Not), inner) = e.expr(value) else { return None };
    let Unary(op, x) = e.expr(inner) else { return None };
    alike(e, x, value).filter(|_| op == outer && (op == Neg || is_truth(e, x)))
}

/// `abs(exp(X))` is `exp(X)`, and `round(floor(X))` is `floor(X)`.
pub fn idempotent_operator(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Unary(op @ (Abs | Sign | Round | Floor | Ceil), x) = e.expr(value) else { return None };
    let unchanged = match (op, e.expr(x)) {
        (Abs, Unary(Abs | Exp, _)) | (Sign, Unary(Sign, _)) => true,
        (Round | Floor | Ceil, Unary(Round | Floor | Ceil | Sign, _)) => e.is_matrix(x),
        _ => is_truth(e, x),
    };
    alike(e, x, value).filter(|_| unchanged)
}

/// `!(X == Y)` is `X != Y`. No other comparison has an opposite that holds for NaN.
pub fn negated_equality(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Unary(Not, test) = e.expr(value) else { return None };
    let Binary(op @ (Eq | Ne), a, b) = e.sole(test) else { return None };
    (e.is_matrix(test) || e.ty(test) == Type::Bool)
        .then(|| e.build_for(test, Binary(if op == Eq { Ne } else { Eq }, a, b)))
}

/// `X * 1`, `X / 1`, `X ^ 1`, `X + 0` and `X - 0` are `X`.
pub fn neutral_operand(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Binary(op, a, b) = e.expr(value) else { return None };
    let x = match (op, e.number(a), e.number(b)) {
        (Mul | Div | Pow, _, Some(1.0)) => a,
        (Mul, Some(1.0), _) => b,
        // A scalar's sign of zero shows when it is printed.
        (Add | Sub, _, Some(0.0)) if e.is_matrix(a) => a,
        (Add, Some(0.0), _) if e.is_matrix(b) => b,
        _ => return None,
    };
    alike(e, x, value)
}

/// `0 - X` and `-1 * X` are `-X`; `X + -Y` is `X - Y`, and `X - -Y` is `X + Y`.
pub fn negated_operand(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Binary(op, a, b) = e.expr(value) else { return None };
    let simpler = match (op, e.number(a), e.number(b), e.expr(b)) {
        _ if !e.is_matrix(value) => return None,
        (Sub, Some(0.0), ..) | (Mul, Some(-1.0), ..) => Unary(Neg, b),
        (Mul, _, Some(-1.0), _) => Unary(Neg, a),
        (Add, _, _, Unary(Neg, y)) if e.is_matrix(y) => Binary(Sub, a, y),
        (Sub, _, _, Unary(Neg, y)) if e.is_matrix(y) => Binary(Add, a, y),
        _ => return None,
    };
    Some(e.build(simpler))
}

/// `X * X` is `X ^ 2`, `X + X` is `X * 2`, and `min(X, X)` is `X`: each reads `X` once.
pub fn same_operands(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Binary(op, x, other) = e.expr(value) else { return None };
    let op = match op {
        _ if x != other || !e.is_matrix(x) => return None,
        Min | Max => return Some(x),
        Mul => Pow,
        Add => Mul,
        _ => return None,
    };
    let two = e.constant(2);
    Some(e.build(Binary(op, x, two)))
}

/// For a truth value T: `T != 0`, `T == 1` and `T & TRUE` are `T`; `T == 0` is `!T`; `T * 0` and `T & FALSE` are zero.
pub fn truth_against_constant(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Binary(op, a, b) = e.expr(value) else { return None };
    let (truth, outcomes) = match (e.number(a), e.number(b)) {
        (_, Some(b)) => (a, [0.0, 1.0].map(|a| op.apply(a, b))),
        (Some(a), _) => (b, [0.0, 1.0].map(|b| op.apply(a, b))),
        _ => return None,
    };
    match outcomes {
        _ if !is_truth(e, truth) || e.ty(truth) != e.ty(value) => None,
        [0.0, 1.0] => Some(truth),
        [1.0, 0.0] if op.is_comparison() => Some(e.build(Unary(Not, truth))),
        [cell, other] if cell == other && e.is_matrix(truth) => {
            let cell = e.constant(cell);
            Some(e.fill_like(cell, truth))
        }
        [cell, other] => (cell == other).then(|| e.constant(cell != 0.0)),
    }
}

/// `(X != 0) * X` is `X`.
pub fn mask_of_itself(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Binary(Mul, a, b) = e.expr(value) else { return None };
    let masks = |mask, x| matches!(e.expr(mask), Binary(Ne, y, zero) if y == x && e.number(zero) == Some(0.0));
    [(a, b), (b, a)].into_iter().find(|&(mask, x)| e.is_matrix(x) && masks(mask, x)).map(|(_, x)| x)
}

/// `ifelse(TRUE, X, Y)` and `ifelse(test, X, X)` are `X`, unless the others widen it.
pub fn decided_selection(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Select(test, yes, no) = e.expr(value) else { return None };
    let chosen = match e.number(test) {
        Some(0.0) => no,
        Some(_) => yes,
        None => Some(yes).filter(|_| yes == no)?,
    };
    let fits = |x| if e.is_matrix(chosen) { e.broadcasts(x, chosen) } else { e.ty(x).is_scalar() };
    [test, yes, no].into_iter().all(fits).then_some(chosen)
}

/// `replace(target=X, pattern=p, replacement=r)` is `ifelse(X == p, r, X)`, which fuses.
pub fn replace_as_selection(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let [x, pattern, replacement] = e.args(value)[..] else { return None };
    let wanted = e.number(pattern).filter(|_| e.is_matrix(x) && e.ty(replacement).is_number())?;
    let found = e.build(if wanted.is_nan() { Unary(IsNan, x) } else { Binary(Eq, x, pattern) });
    Some(e.build(Select(found, replacement, x)))
}

/// `lower.tri` of a large dense intermediate is `ifelse(seq(1, n) > t(seq(1, m)), X, 0)`, which fuses.
pub fn triangle_as_selection(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let (Builtin(name, _), &[x, diagonal, values]) = (e.expr(value), &e.args(value)[..]) else { return None };
    let (Unary(..) | Binary(..) | Select(..) | MatMul(..)) = e.sole(x) else { return None };
    let sizes = [e.shape(x).0.constant()?, e.shape(x).1.constant()?];
    if e.number(values)? == 0.0 || sizes.iter().any(|&size| size < 64) || e.stamp(x).is_sparse() {
        return None;
    }
    let is_kept = if e.number(diagonal)? == 0.0 { Gt } else { Ge };
    let (zero, one, null) = (e.constant(0.0), e.constant(1), e.null());
    let [rows, cols] = sizes.map(|size| {
        let last = e.constant(size as i64);
        e.build(Seq(one, last, null))
    });
    let cols = e.build(Transpose(cols));
    let mask = e.build(if name == "lower.tri" { Binary(is_kept, rows, cols) } else { Binary(is_kept, cols, rows) });
    Some(e.build(Select(mask, x, zero)))
}

/// `bias_add(X, b)` is `X` plus a row that repeats each channel's bias, which fuses. Likewise `bias_multiply`.
pub fn bias_as_broadcast(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let (Builtin(name, _), &[x, bias]) = (e.expr(value), &e.args(value)[..]) else { return None };
    let cols = e.is_matrix(x).then(|| e.build(Cols(x)))?;
    let row = e.builtin("__bias_row", &[bias, cols])?;
    Some(e.build(Binary(if name == "bias_add" { Add } else { Mul }, x, row)))
}
