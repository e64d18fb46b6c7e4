//! Conversions between scalars, matrices, frames and lists.

use crate::frame::{CellType, Column};
use crate::{Context, Dense, Frame, List, Matrix, Result, Scalar, Value, bail};

pub fn as_scalar(_: &Context, x: &Value) -> Result<Value> {
    let (rows, cols) = match unwrapped(x) {
        x @ Value::Scalar(_) => return Ok(x.clone()),
        Value::Matrix(x) if x.shape() == (1, 1) => return Ok(x.get(0, 0).into()),
        Value::Frame(frame) if frame.shape() == (1, 1) => return Ok(frame.get(0, 0).to_scalar().into()),
        Value::Matrix(x) => x.shape(),
        Value::Frame(frame) => frame.shape(),
        Value::List(list) => bail!("as.scalar takes a list of one entry, not of {}", list.len()),
        Value::Null => bail!("as.scalar was given no value"),
    };
    bail!("as.scalar takes 1 x 1 cells, not {rows} x {cols}")
}

pub fn as_matrix(cx: &Context, x: &Value) -> Result<Matrix> {
    match unwrapped(x) {
        Value::Matrix(x) => Ok(x.clone()),
        Value::Frame(frame) => frame.to_matrix(cx),
        Value::List(list) => {
            let cells = list.entries().iter().map(Value::to_double).collect::<Result<_>>()?;
            Ok(Dense::from_vec(list.len(), 1, cells).into())
        }
        x => x.to_double().map(Matrix::cell),
    }
}

pub fn as_frame(cx: &Context, x: &Value, names: Option<&Value>) -> Result<Frame> {
    let frame = match unwrapped(x) {
        Value::Frame(frame) => frame.clone(),
        Value::Matrix(x) => Frame::from_matrix(cx, x)?,
        Value::List(list) => bail!("as.frame takes a list of one entry, not of {}", list.len()),
        x => {
            let scalar = x.scalar()?;
            let ty = match scalar {
                Scalar::Bool(_) => CellType::Boolean,
                Scalar::Int(_) => CellType::Int64,
                Scalar::Double(_) => CellType::Fp64,
                Scalar::Str(_) => CellType::String,
            };
            Frame::new(1, [Column::collect(ty, [scalar.into()])?])
        }
    };
    let Some(names) = names else { return Ok(frame) };
    let names = super::list::texts(names)?;
    if names.len() != frame.cols() {
        bail!("as.frame was given {} names for {} columns", names.len(), frame.cols());
    }
    Ok(frame.with_names(names))
}

pub fn as_list(_: &Context, list: &List) -> Result<List> {
    Ok(if let [Value::List(inner)] = list.entries() { inner } else { list }.clone())
}

/// What lists of one entry hold.
fn unwrapped(mut x: &Value) -> &Value {
    while let Value::List(list) = x
        && let [entry] = list.entries()
    {
        x = entry;
    }
    x
}
