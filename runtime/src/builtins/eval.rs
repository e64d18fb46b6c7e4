//! Matches the arguments of `eval` to the parameters of the function that it names.

use crate::{Context, List, Result, Value, bail};

/// One entry for each parameter, `Null` where none was given. With `spread`, a lone list holds the arguments.
pub fn arguments(_: &Context, given: &List, function: &str, spread: bool, params: &[Value]) -> Result<List> {
    let given = match given.entries() {
        [Value::List(inner)] if spread => inner,
        _ => given,
    };
    if given.len() > params.len() {
        bail!("`{function}` takes at most {} arguments, not {}", params.len(), given.len());
    }
    let mut matched = vec![Value::Null; params.len()];
    for (position, value) in given.entries().iter().enumerate() {
        let at = match given.name(position) {
            None => position,
            Some(name) => match params.iter().position(|param| param.scalar().is_ok_and(|it| it.to_text() == *name)) {
                Some(at) => at,
                None => bail!("`{function}` has no parameter `{name}`"),
            },
        };
        matched[at] = value.clone();
    }
    List::new(matched)
}

pub fn argument(_: &Context, arguments: &List, position: i64) -> Result<(Value, bool)> {
    let value = arguments.entries().get(position as usize).cloned().unwrap_or_default();
    let is_given = !matches!(value, Value::Null);
    Ok((value, is_given))
}

pub fn check(_: &Context, function: &str, known: bool) -> Result<()> {
    if !known {
        bail!(
            "`eval` knows no function `{function}`; it can call the script's own functions, and library functions \
             that a string literal or `--keep NAME` names"
        );
    }
    Ok(())
}
