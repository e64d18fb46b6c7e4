//! Compares printed text: exactly, but for the last digits of decimal numbers.

use std::sync::LazyLock;

use regex_lite::Regex;

const TOLERANCE: f64 = 1e-9;

pub fn compare<'a>(
    got: impl IntoIterator<Item = &'a str>,
    wanted: impl IntoIterator<Item = &'a str>,
) -> Result<(), String> {
    let (mut got, mut wanted) = (got.into_iter(), wanted.into_iter());
    for number in 1.. {
        match (got.next(), wanted.next()) {
            (None, None) => break,
            (Some(got), Some(wanted)) if is_same(got.trim_end(), wanted.trim_end()) => {}
            (got, wanted) => return Err(format!("line {number} of the output is {got:?}, not {wanted:?}")),
        }
    }
    Ok(())
}

fn is_same(got: &str, wanted: &str) -> bool {
    static DECIMAL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"-?\d+\.\d+([eE][-+]?\d+)?").unwrap());
    let numbers = |line| DECIMAL.find_iter(line).map(|number| number.as_str().parse::<f64>().unwrap());
    let is_close = |(a, b): (f64, f64)| (a - b).abs() <= TOLERANCE * a.abs().max(b.abs());
    got == wanted || DECIMAL.split(got).eq(DECIMAL.split(wanted)) && numbers(got).zip(numbers(wanted)).all(is_close)
}
