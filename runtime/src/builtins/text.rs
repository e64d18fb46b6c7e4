//! Builtins that turn values into text.

use crate::text::{Layout, printf};
use crate::{Context, Result, Scalar, Value};

pub fn print(cx: &Context, x: &Value, args: &[Value]) -> Result<()> {
    match x {
        Value::Scalar(Scalar::Str(text)) if args.is_empty() => cx.print(text),
        _ if args.is_empty() => cx.print(&Layout::default().show(x)?),
        _ => {
            let args = args.iter().map(Value::to_scalar).collect::<Result<Vec<_>>>()?;
            cx.print(&printf(&x.scalar()?.to_text(), &args)?)
        }
    }
}

#[expect(clippy::too_many_arguments, reason = "they are DML's")]
pub fn to_string(
    _: &Context,
    x: &Value,
    rows: i64,
    cols: i64,
    decimal: i64,
    sparse: bool,
    separator: &str,
    line_end: &str,
) -> Result<std::sync::Arc<str>> {
    // A negative limit is none.
    let [rows, cols] = [rows, cols].map(|limit| usize::try_from(limit).unwrap_or(usize::MAX));
    // Java shows at most 340 decimals.
    let decimals = u16::try_from(decimal.min(340)).ok();
    Ok(Layout { rows, cols, decimals, sparse, separator, line_end }.show(x)?.into())
}
