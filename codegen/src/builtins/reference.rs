//! Generates `docs/builtins.md`, and checks that the file is current.

use std::fmt::Write;

use fusedml_kernel::Scalar;

use super::{Builtin, Effect, Kind, LEFT_OUT, Param, rules};
use crate::ir::Type;

/// The builtins that the checker turns into operators of the IR: names, parameters and description.
#[rustfmt::skip]
const OPERATORS: &[(&str, &str, &str)] = &[
    ("abs sign floor ceil ceiling sqrt exp", "x", "Of a number, or of each cell."),
    ("sin cos tan asin acos atan sinh cosh tanh", "x", "Of a number, or of each cell, in radians."),
    ("round", "x", "The nearest whole number. Halves go up."),
    ("log", "x, [base]", "The logarithm, natural by default."),
    ("is.nan is.na isNaN isNA", "x", "Whether a number, or each cell, is NaN."),
    ("is.infinite isInf", "x", "Whether a number, or each cell, is infinite."),
    ("min max pmin pmax", "x, ...", "The extreme of one matrix, or of several operands cell by cell. NaN wins."),
    ("xor", "a, b", "Whether just one is not zero."),
    ("bitwAnd bitwOr bitwXor bitwShiftL bitwShiftR", "a, b", "On 32-bit integers."),
    ("ifelse", "test, yes, no", "Chooses a value, or each cell."),
    ("outer ppred", "a, b, operator", "The operator that a constant string names. A column and a row give every pair."),
    ("sum prod", "x", "Of all cells."),
    ("mean avg", "x, [weights]", "Of all cells."),
    ("var sd", "x", "Of all cells, divided by n - 1."),
    ("rowSums rowMeans rowProds rowMins rowMaxs rowVars rowSds", "x", "Of each row, as a column."),
    ("colSums colMeans colProds colMins colMaxs colVars colSds", "x", "Of each column, as a row."),
    ("rowIndexMax rowIndexMin", "x", "The column of each row's last extreme."),
    ("t", "x", "The transpose."),
    ("nrow ncol", "x", "The number of rows or columns."),
    ("matrix", "data, rows, cols, byrow=TRUE", "A constant matrix, the numbers in a string, or a matrix reshaped."),
    ("seq", "from, to, [incr]", "A column that counts from `from`, by default in steps of 1 or -1."),
    ("as.integer as.double as.logical as.boolean", "x", "A scalar converted. An integer is truncated."),
    ("compress decompress", "x", "Hints, which return their argument."),
    ("exists", "variable", "Whether the variable has been assigned."),
    ("ifdef", "$name, default", "A script argument, or the default."),
    ("eval evalList", "name, ...", "Calls a function by name, and gives its result as a matrix, or its results as a list."),
];

const INTRODUCTION: &str = "\
# Builtins

The native functions of DML. Functions that are written in DML, such as `lm` and `kmeans`, are in
[the language reference](language.md). Arguments go by position or by name, and those in brackets are optional. A crate
that uses `dml!` needs the cargo feature in the last column; the `fusedml` command has them all.

`FUSEDML_UPDATE=1 cargo test --lib reference_is_current` writes this page from the table in `codegen/src/builtins/`.
";

fn parameter(param: &Param) -> String {
    use Kind::*;
    match (&param.default, param.kind) {
        (Some(Scalar::Str(text)), _) => format!("{}={text:?}", param.name),
        (Some(value), _) => format!("{}={value}", param.name),
        (_, Rest) => "...".into(),
        (_, MaybeBool | MaybeInt | MaybeDouble | MaybeStr | MaybeMatrix | MaybeAny) => format!("[{}]", param.name),
        _ => param.name.into(),
    }
}

fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn page() -> Result<String, std::fmt::Error> {
    let mut page = String::from(INTRODUCTION);
    writeln!(page, "\n## Operators\n\nThese fuse with the operators around them.\n")?;
    writeln!(page, "| Name | Parameters | Result |\n| --- | --- | --- |")?;
    for (names, params, doc) in OPERATORS {
        writeln!(page, "| {} | `{params}` | {doc} |", quoted(names.split(' ')))?;
    }
    let areas: [(&str, Vec<Builtin>); 8] = [
        ("Matrices", matrix_builtins!(declare)),
        ("Statistics", statistics_builtins!(declare)),
        ("Linear algebra", linalg_builtins!(declare)),
        ("Neural networks", dnn_builtins!(declare)),
        ("Text, lists and conversions", value_builtins!(declare)),
        ("Frames", frame_builtins!(declare)),
        ("Files", file_builtins!(declare)),
        ("Control", control_builtins!(declare)),
    ];
    for (title, rows) in areas {
        writeln!(page, "\n## {title}\n\n| Name | Parameters | Result | Feature |\n| --- | --- | --- | --- |")?;
        for row in rows.iter().filter(|row| !row.names[0].starts_with("__")) {
            let params = row.params.iter().map(parameter).collect::<Vec<_>>().join(", ");
            let params = quoted(Some(&*params).filter(|params| !params.is_empty()));
            let (names, doc) = (quoted(row.names.iter().copied()), row.doc.trim().replace('|', "\\|"));
            writeln!(page, "| {names} | {params} | {doc} | {} |", quoted(row.feature))?;
        }
    }
    writeln!(
        page,
        "\n## Left out\n\nA call of one of these is an error that says why.\n\n| Name | Why |\n| --- | --- |"
    )?;
    for (names, reason) in LEFT_OUT {
        writeln!(page, "| {} | {}{}. |", quoted(names.iter().copied()), reason[..1].to_uppercase(), &reason[1..])?;
    }
    Ok(page)
}

#[test]
fn reference_is_current() {
    let (path, page) = (concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/builtins.md"), page().unwrap());
    let names = super::all().iter().flat_map(|row| row.names.iter().copied()).chain(crate::lower::sugar::names());
    for name in names.filter(|name| !name.starts_with("__")) {
        assert!(page.contains(&format!("`{name}`")), "`{name}` has no row in the reference");
    }
    if std::env::var_os("FUSEDML_UPDATE").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    let is_current = std::fs::read_to_string(path).is_ok_and(|text| text == page);
    assert!(is_current, "docs/builtins.md is stale: run `FUSEDML_UPDATE=1 cargo test --lib reference_is_current`");
}
