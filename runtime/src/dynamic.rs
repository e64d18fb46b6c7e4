//! Operators on values whose types are known only at run time.

use fusedml_kernel::{BinaryOp, UnaryOp};

use crate::builtins::ranks::gather;
use crate::fused::Operand;
use crate::text::concatenate;
use crate::{Context, Frame, Result, Scalar, Value, bail, ops};

pub fn unary(cx: &Context, op: UnaryOp, x: Value) -> Result<Value> {
    match x {
        Value::Scalar(x) => Ok(Scalar::unary(op, &x)?.into()),
        x => Ok(ops::unary(cx, op, into_operand(x)?)?.into()),
    }
}

pub fn binary(cx: &Context, op: BinaryOp, a: Value, b: Value) -> Result<Value> {
    match (a, b) {
        (Value::Scalar(Scalar::Str(a)), Value::Scalar(Scalar::Str(b))) if op == BinaryOp::Add => {
            Ok(concatenate(format_args!("{a}{b}"))?.into())
        }
        (Value::Scalar(a), Value::Scalar(b)) => Ok(Scalar::binary(op, &a, &b)?.into()),
        (a @ Value::Frame(_), b) | (a, b @ Value::Frame(_)) => {
            Ok(Frame::compare(cx, op, &gather(cx, a)?, &gather(cx, b)?)?.into())
        }
        (a, b) => Ok(ops::binary(cx, op, into_operand(a)?, into_operand(b)?)?.into()),
    }
}

pub fn select(cx: &Context, test: Value, yes: Value, no: Value) -> Result<Value> {
    if [&test, &yes, &no].iter().any(|x| matches!(x, Value::Matrix(_))) {
        return Ok(ops::select(cx, into_operand(test)?, into_operand(yes)?, into_operand(no)?)?.into());
    }
    Ok(if test.to_bool()? { yes } else { no })
}

pub fn rows(_: &Context, x: Value) -> Result<Value> {
    Ok((shape(&x)?.0 as i64).into())
}

pub fn cols(_: &Context, x: Value) -> Result<Value> {
    Ok((shape(&x)?.1 as i64).into())
}

pub fn transpose(cx: &Context, x: Value) -> Result<Value> {
    Ok(ops::transpose(cx, x.matrix()?)?.into())
}

pub fn scalar(_: &Context, x: Value) -> Result<Value> {
    Ok(x.to_scalar()?.into())
}

/// A matrix or a number, as the input of a fused plan.
#[inline]
pub fn operand(x: &Value) -> Result<Operand<'_>> {
    match x {
        Value::Matrix(x) => Ok(Operand::Matrix(x)),
        other => number(other),
    }
}

#[inline]
pub fn into_operand(x: Value) -> Result<Operand<'static>> {
    match x {
        Value::Matrix(x) => Ok(Operand::Owned(x)),
        other => number(&other),
    }
}

fn number(x: &Value) -> Result<Operand<'static>> {
    match x {
        Value::Scalar(Scalar::Bool(_) | Scalar::Int(_) | Scalar::Double(_)) => Ok(Operand::Scalar(x.to_double()?)),
        other => bail!("expected a matrix or a number, found {}", other.kind()),
    }
}

fn shape(x: &Value) -> Result<(usize, usize)> {
    match x {
        Value::Matrix(x) => Ok(x.shape()),
        Value::Frame(frame) => Ok(frame.shape()),
        Value::List(list) => Ok((list.len(), 1)),
        other => bail!("{} has no rows and columns", other.kind()),
    }
}
