//! Builtins that make lists and take them apart.

use crate::{Context, List, Result, Value, bail};

pub fn list(_: &Context, entries: &[Value]) -> Result<List> {
    List::new(entries.to_vec())
}

/// `pairs` holds each name, or `Null`, before its value.
pub fn named_list(_: &Context, pairs: &[Value]) -> Result<List> {
    let pairs =
        pairs.as_chunks().0.iter().map(|[name, value]| (value.clone(), name.scalar().ok().map(|x| x.to_text())));
    let (entries, names) = pairs.unzip();
    List::named(entries, names)
}

pub fn remove(_: &Context, list: Value, position: &Value) -> Result<(List, List)> {
    let Value::List(mut rest) = list else { bail!("`remove` takes a list, not {}", list.kind()) };
    let removed = rest.remove(position)?;
    Ok((rest, removed))
}

pub fn length(_: &Context, x: &Value) -> Result<i64> {
    let (rows, cols) = match x {
        Value::Matrix(x) => x.shape(),
        Value::Frame(frame) => frame.shape(),
        Value::List(list) => (list.len(), 1),
        _ => bail!("`length` takes a matrix, a frame or a list, not {}", x.kind()),
    };
    Ok((rows as i64).saturating_mul(cols as i64))
}

/// A scalar, or each entry of a list, as a string.
pub(super) fn texts(value: &Value) -> Result<Vec<String>> {
    let entries = value.list().map_or(std::slice::from_ref(value), List::entries);
    entries.iter().map(|entry| Ok(entry.scalar()?.to_string())).collect()
}
