//! What the compiler puts around builtins in a distributed program. Outside a job, both give their argument back.

use crate::cluster::exchange;
use crate::{Context, Result, Value};

pub fn gather(cx: &Context, x: Value) -> Result<Value> {
    if let Value::Matrix(x) = x { exchange::whole(cx, x).map(Value::from) } else { Ok(x) }
}

pub fn split(cx: &Context, x: Value) -> Result<Value> {
    if let Value::Matrix(x) = x { exchange::keep_own(cx, x).map(Value::from) } else { Ok(x) }
}
