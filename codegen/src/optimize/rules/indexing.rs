//! Slices, sizes and shapes.

use fusedml_kernel::BinaryOp;

use super::*;
use crate::ir::{Dim, Type};

/// Whether each pair of bounds, of rows and of columns, spans the whole of a matrix.
fn spans(e: &Editor, x: ValueId, bounds: [ValueId; 4]) -> [bool; 2] {
    let is = |bound, extent: Dim| e.ty(bound) == Type::Null || e.stamp(bound).extent.same(extent);
    let (rows, cols) = e.shape(x);
    [is(bounds[0], Dim::ONE) && is(bounds[1], rows), is(bounds[2], Dim::ONE) && is(bounds[3], cols)]
}

/// `X[1:nrow(X), 1:ncol(X)]` is `X`, and `X[i, 1:ncol(X)]` is `X[i, ]`.
pub fn whole_slice(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Slice(x, bounds) = e.expr(value) else { return None };
    let whole = if e.is_matrix(x) { spans(e, x, bounds) } else { return None };
    if whole == [true, true] {
        return Some(x);
    }
    let null = e.null();
    let simpler = std::array::from_fn(|index| if whole[index / 2] { null } else { bounds[index] });
    (simpler != bounds).then(|| e.build(Slice(x, simpler)))
}

/// An assignment to all of a matrix replaces it.
pub fn whole_assignment(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let AssignSlice(x, bounds, new) = e.expr(value) else { return None };
    match e.ty(new) {
        _ if !e.is_matrix(x) || spans(e, x, bounds) != [true, true] => None,
        Type::Matrix => (e.shape(new) == e.shape(x)).then_some(new),
        ty => ty.is_number().then(|| e.fill_like(new, x)),
    }
}

/// `(A %*% B)[i, ]` is `A[i, ] %*% B`; likewise for columns.
pub fn slice_of_product(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Slice(product, [top, bottom, left, right]) = e.expr(value) else { return None };
    let MatMul(a, b) = e.sole(product) else { return None };
    let all = e.null();
    let (a, b) = (e.build(Slice(a, [top, bottom, all, all])), e.build(Slice(b, [all, all, left, right])));
    Some(e.build_for(product, MatMul(a, b)))
}

/// `(X * Y)[i, ]` is `X[i, ] * Y[i, ]` where nothing is broadcast.
pub fn slice_of_cellwise(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Slice(whole, bounds) = e.expr(value) else { return None };
    let (Unary(..) | Binary(..) | Select(..)) = e.sole(whole) else { return None };
    let args = e.args(whole);
    let is_sliceable = |arg| e.is_matrix(arg) && e.shape(arg) == e.shape(whole) && !e.is_updated(arg);
    if !args.iter().all(|&arg| e.ty(arg).is_number() || is_sliceable(arg)) {
        return None;
    }
    let parts: Args =
        args.iter().map(|&arg| if e.is_matrix(arg) { e.build(Slice(arg, bounds)) } else { arg }).collect();
    Some(e.op(e.definition(whole)?.op.clone(), &parts))
}

/// The size of `X - Y` or of `X[i:j, ]` comes from its operands, so that asking for it does not store the matrix.
pub fn size_of_intermediate(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let (size, axis, x): (fn(ValueId) -> Expr, usize, ValueId) = match e.expr(value) {
        Rows(x) => (Rows, 0, x),
        Cols(x) => (Cols, 1, x),
        _ => return None,
    };
    let extent = |e: &Editor, x| <[Dim; 2]>::from(e.shape(x))[axis];
    let is_origin = e.last_round && e.is_matrix(x) && e.args(x).iter().all(|&arg| extent(e, arg) != extent(e, x));
    match e.expr(x) {
        Binary(..) | Select(..) if is_origin => {
            let operands: Vec<_> = e.args(x).iter().copied().filter(|&arg| !e.ty(arg).is_scalar()).collect();
            operands.iter().all(|&operand| e.is_matrix(operand)).then_some(())?;
            let sizes: Vec<_> = operands.into_iter().map(|operand| e.build(size(operand))).collect();
            sizes.into_iter().reduce(|a, b| {
                let one = e.constant(1);
                let is_broadcast = e.build(Binary(BinaryOp::Eq, a, one));
                e.build(Select(is_broadcast, b, a))
            })
        }
        Slice(_, bounds) if is_origin && bounds[axis * 2..][..2].iter().all(|&bound| e.ty(bound).is_number()) => {
            let [first, last] = [0, 1].map(|end| e.build(Coerce(Type::Int, bounds[axis * 2 + end])));
            let (distance, one) = (e.build(Binary(BinaryOp::Sub, last, first)), e.constant(1));
            Some(e.build(Binary(BinaryOp::Add, distance, one)))
        }
        _ => None,
    }
}

/// `length(X)` is `nrow(X) * ncol(X)`, which stamps can follow.
pub fn length_of_matrix(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let x = Some(e.args(value)[0]).filter(|&x| e.is_matrix(x))?;
    let (rows, cols) = (e.build(Rows(x)), e.build(Cols(x)));
    Some(if e.number(cols) == Some(1.0) { rows } else { e.build(Binary(BinaryOp::Mul, rows, cols)) })
}

/// `matrix(X, nrow(X), ncol(X))` is `X`, and `matrix(x, n, m)` of a number fills.
pub fn same_shape_reshape(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let [x, rows, cols, _] = e.args(value)[..] else { return None };
    if e.ty(x).is_number() {
        return Some(e.build(Fill(x, rows, cols)));
    }
    (e.is_matrix(x) && e.shape(x) == (e.stamp(rows).extent, e.stamp(cols).extent)).then_some(x)
}

/// `t(cumsum(t(X)))` is `rowcumsum(X)`, where there is no sparsity to lose.
pub fn sums_along_rows(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Builtin("cumsum", turned) = e.sole(e.args(value)[0]) else { return None };
    let Transpose(x) = e.expr(turned) else { return None };
    (e.stamp(x).density == Some(1.0)).then(|| e.builtin("rowcumsum", &[x]))?
}

pub fn double_reverse(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Builtin("rev", x) = e.expr(e.args(value)[0]) else { return None };
    e.is_matrix(x).then_some(x)
}
