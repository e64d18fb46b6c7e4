//! `read` and `write`.

use crate::io::{self, DataType, Description, Format, Privacy};
use crate::{Context, Result, Value};

#[expect(clippy::too_many_arguments, reason = "they are DML's")]
pub fn read(
    cx: &Context,
    path: &str,
    data_type: Option<&str>,
    value_type: Option<&str>,
    format: Option<&str>,
    rows: Option<i64>,
    cols: Option<i64>,
    nonzeros: Option<i64>,
    block_rows: Option<i64>,
    block_cols: Option<i64>,
    header: Option<bool>,
    separator: Option<&str>,
    fill: Option<bool>,
    default: Option<f64>,
    missing: Option<&Value>,
    schema: Option<&Value>,
    index_separator: Option<&str>,
    decimal: Option<&str>,
    skip: Option<i64>,
    footer: Option<i64>,
) -> Result<Value> {
    // A negative count is unknown.
    let count = |count: Option<i64>| count.and_then(|count| count.try_into().ok());
    let stated = Description {
        data_type: data_type.map(DataType::parse).transpose()?,
        value_type: value_type.map(Description::parse_value_type).transpose()?,
        format: format.map(Format::parse).transpose()?,
        rows: count(rows),
        cols: count(cols),
        nonzeros: count(nonzeros),
        block: count(block_rows.or(block_cols)),
        schema: schema.map(|schema| Description::parse_schema(&super::list::texts(schema)?.join(","))).transpose()?,
        separator: separator.map(str::to_owned),
        index_separator: index_separator.map(str::to_owned),
        decimal_comma: decimal.map(Description::parse_decimal_comma).transpose()?,
        header,
        skip: count(skip),
        footer: count(footer),
        fill,
        default,
        missing: missing.map(super::list::texts).transpose()?,
        ..Description::default()
    };
    io::read(cx, path, stated)
}

#[expect(clippy::too_many_arguments, reason = "they are DML's")]
pub fn write(
    cx: &Context,
    x: &Value,
    path: &str,
    format: Option<&str>,
    header: Option<bool>,
    separator: Option<&str>,
    sparse: bool,
    index_separator: Option<&str>,
    comment: Option<&str>,
    privacy: Option<&str>,
    lineage: Option<&str>,
) -> Result<()> {
    let stated = Description {
        format: format.map(Format::parse).transpose()?,
        header,
        separator: separator.map(str::to_owned),
        sparse,
        index_separator: index_separator.map(str::to_owned),
        comment: comment.map(str::to_owned),
        privacy: privacy.map_or(Ok(Privacy::None), Privacy::parse)?,
        lineage: lineage.map(str::to_owned),
        ..Description::default()
    };
    match &cx.lineage.replay {
        Some(replay) => replay.offer(x, stated),
        None => io::write(cx, x, path, stated),
    }
}
