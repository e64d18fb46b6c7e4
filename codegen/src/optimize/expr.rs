//! A node with one result, in a form that patterns match and build.

use fusedml_kernel::{AggOp, Axis, BinaryOp, UnaryOp};
use smallvec::{SmallVec, smallvec};

use crate::ir::{Function, Op, Type, ValueId};

pub type Args = SmallVec<[ValueId; 6]>;

/// The operands are those of the [`Op`] of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Unary(UnaryOp, ValueId),
    Binary(BinaryOp, ValueId, ValueId),
    Select(ValueId, ValueId, ValueId),
    Aggregate(AggOp, Axis, ValueId),
    MatMul(ValueId, ValueId),
    Transpose(ValueId),
    Rows(ValueId),
    Cols(ValueId),
    Slice(ValueId, [ValueId; 4]),
    AssignSlice(ValueId, [ValueId; 4], ValueId),
    GetCell(ValueId, ValueId, ValueId),
    SetCell(ValueId, ValueId, ValueId, ValueId),
    Fill(ValueId, ValueId, ValueId),
    Seq(ValueId, ValueId, ValueId),
    Coerce(Type, ValueId),
    /// A builtin's first name and its first argument. Matched, but not built.
    Builtin(&'static str, ValueId),
    /// A constant, a parameter, or the result of any other node.
    Opaque,
}

impl Expr {
    pub fn of(f: &Function, value: ValueId) -> Self {
        let Some(node) = f.definition(value).filter(|node| node.results.len() == 1) else { return Self::Opaque };
        match (&node.op, &node.args[..]) {
            (&Op::Unary(op), &[x]) => Self::Unary(op, x),
            (&Op::Binary(op), &[a, b]) => Self::Binary(op, a, b),
            (Op::Select, &[test, yes, no]) => Self::Select(test, yes, no),
            (&Op::Aggregate(op, axis), &[x]) => Self::Aggregate(op, axis, x),
            (Op::MatMul, &[a, b]) => Self::MatMul(a, b),
            (Op::Transpose, &[x]) => Self::Transpose(x),
            (Op::Rows, &[x]) => Self::Rows(x),
            (Op::Cols, &[x]) => Self::Cols(x),
            (Op::Slice, &[x, a, b, c, d]) => Self::Slice(x, [a, b, c, d]),
            (Op::AssignSlice, &[x, a, b, c, d, new]) => Self::AssignSlice(x, [a, b, c, d], new),
            (Op::GetCell, &[x, row, col]) => Self::GetCell(x, row, col),
            (Op::SetCell, &[x, row, col, new]) => Self::SetCell(x, row, col, new),
            (Op::Fill, &[cell, rows, cols]) => Self::Fill(cell, rows, cols),
            (Op::Seq, &[from, to, step]) => Self::Seq(from, to, step),
            (&Op::Coerce(ty), &[x]) => Self::Coerce(ty, x),
            (Op::Builtin(builtin), &[first, ..]) => Self::Builtin(builtin.names[0], first),
            _ => Self::Opaque,
        }
    }

    pub fn into_parts(self) -> (Op, Args) {
        match self {
            Self::Unary(op, x) => (Op::Unary(op), smallvec![x]),
            Self::Binary(op, a, b) => (Op::Binary(op), smallvec![a, b]),
            Self::Select(test, yes, no) => (Op::Select, smallvec![test, yes, no]),
            Self::Aggregate(op, axis, x) => (Op::Aggregate(op, axis), smallvec![x]),
            Self::MatMul(a, b) => (Op::MatMul, smallvec![a, b]),
            Self::Transpose(x) => (Op::Transpose, smallvec![x]),
            Self::Rows(x) => (Op::Rows, smallvec![x]),
            Self::Cols(x) => (Op::Cols, smallvec![x]),
            Self::Slice(x, [a, b, c, d]) => (Op::Slice, smallvec![x, a, b, c, d]),
            Self::AssignSlice(x, [a, b, c, d], new) => (Op::AssignSlice, smallvec![x, a, b, c, d, new]),
            Self::GetCell(x, row, col) => (Op::GetCell, smallvec![x, row, col]),
            Self::SetCell(x, row, col, new) => (Op::SetCell, smallvec![x, row, col, new]),
            Self::Fill(cell, rows, cols) => (Op::Fill, smallvec![cell, rows, cols]),
            Self::Seq(from, to, step) => (Op::Seq, smallvec![from, to, step]),
            Self::Coerce(ty, x) => (Op::Coerce(ty), smallvec![x]),
            Self::Builtin(..) | Self::Opaque => unreachable!("{self:?} does not describe a whole node"),
        }
    }
}
