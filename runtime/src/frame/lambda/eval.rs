//! Evaluates a lambda's body as Java would.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use regex_lite::{Captures, Regex};
use smallvec::SmallVec;

use super::porter;
use super::syntax::Expr;
use crate::frame::{Cell, java};
use crate::text::{append, check_length, concatenate};
use crate::{Error, Result, bail};

#[derive(Clone, PartialEq)]
pub enum Val<'a> {
    Null,
    Bool(bool),
    Char(u16),
    Int(i64),
    Double(f64),
    Text(Cow<'a, str>),
    Array(std::sync::Arc<[String]>),
}

impl fmt::Display for Val<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(x) => x.fmt(f),
            Self::Char(unit) => char::from_u32((*unit).into()).unwrap_or('?').fmt(f),
            Self::Int(x) => x.fmt(f),
            Self::Double(x) => Cell::Double(*x).fmt(f),
            Self::Text(text) => f.write_str(text),
            Self::Array(texts) => write!(f, "[{}]", texts.join(", ")),
        }
    }
}

impl Val<'_> {
    fn borrowed(&self) -> Val<'_> {
        if let Self::Text(text) = self { Val::Text(Cow::Borrowed(text)) } else { self.clone() }
    }

    fn truth(&self) -> Result<bool> {
        let Self::Bool(x) = self else { bail!("\"{self}\" is not a boolean") };
        Ok(*x)
    }

    fn whole(&self) -> Option<i64> {
        match *self {
            Self::Int(x) => Some(x),
            Self::Char(unit) => Some(unit.into()),
            _ => None,
        }
    }

    fn real(&self) -> Option<f64> {
        if let Self::Double(x) = *self { Some(x) } else { self.whole().map(|x| x as f64) }
    }
}

fn text(text: impl Into<String>) -> Val<'static> {
    Val::Text(text.into().into())
}

pub fn eval<'a>(expr: &'a Expr, parameters: &'a [Val]) -> Result<Val<'a>> {
    let all = |exprs: &'a [Expr]| exprs.iter().map(|expr| eval(expr, parameters)).collect::<Result<SmallVec<[_; 3]>>>();
    Ok(match expr {
        Expr::Constant(value) => value.borrowed(),
        Expr::Parameter(at) => parameters[*at].borrowed(),
        Expr::Not(operand) => Val::Bool(!eval(operand, parameters)?.truth()?),
        Expr::Chain(first, rest) => {
            rest.iter().try_fold(eval(first, parameters)?, |a, (operator, b)| match (*operator, a) {
                ("&&", a @ Val::Bool(false)) | ("||", a @ Val::Bool(true)) => Ok(a),
                (operator, a) => binary(operator, &a, &eval(b, parameters)?),
            })?
        }
        Expr::Choice(parts) => eval(&parts[if eval(&parts[0], parameters)?.truth()? { 1 } else { 2 }], parameters)?,
        Expr::Array(items) => Val::Array(all(items)?.iter().map(Val::to_string).collect()),
        Expr::Call(name, arguments) => call(name, &all(arguments)?)?,
        Expr::RegexCall(name, regex, arguments) => regex_call(name, regex, &all(arguments)?)?,
    })
}

fn binary(operator: &str, a: &Val, b: &Val) -> Result<Val<'static>> {
    let is_text = matches!(a, Val::Text(_)) || matches!(b, Val::Text(_));
    Ok(match (operator, a.whole().zip(b.whole()), a.real().zip(b.real())) {
        ("&&" | "&", ..) => Val::Bool(a.truth()? & b.truth()?),
        ("||" | "|", ..) => Val::Bool(a.truth()? | b.truth()?),
        ("+", ..) if is_text => text(concatenate(format_args!("{a}{b}"))?),
        ("==" | "!=", _, numbers) => Val::Bool(numbers.map_or(a == b, |(a, b)| a == b) == (operator == "==")),
        ("/" | "%", Some((_, 0)), _) => bail!("division by zero"),
        ("+", Some((a, b)), _) => Val::Int(a.wrapping_add(b)),
        ("-", Some((a, b)), _) => Val::Int(a.wrapping_sub(b)),
        ("*", Some((a, b)), _) => Val::Int(a.wrapping_mul(b)),
        ("/", Some((a, b)), _) => Val::Int(a.wrapping_div(b)),
        ("%", Some((a, b)), _) => Val::Int(a.wrapping_rem(b)),
        (_, _, Some((a, b))) => match operator {
            "+" => Val::Double(a + b),
            "-" => Val::Double(a - b),
            "*" => Val::Double(a * b),
            "/" => Val::Double(a / b),
            "%" => Val::Double(a % b),
            "<" => Val::Bool(a < b),
            "<=" => Val::Bool(a <= b),
            ">" => Val::Bool(a > b),
            _ => Val::Bool(a >= b),
        },
        _ => bail!("`{operator}` takes numbers, not \"{a}\" and \"{b}\""),
    })
}

fn call(name: &str, arguments: &[Val]) -> Result<Val<'static>> {
    use Val::{Array, Bool, Char, Double, Int, Text};
    let outside = |at: i64, length: usize| Error::new(format!("position {at} is outside a length of {length}"));
    let unit = |text: &str, at: i64| text.encode_utf16().nth(at as usize);
    let position = |text: &str, found: Option<usize>| Int(found.map_or(-1, |at| java::length(&text[..at]) as i64));
    let substring = |text: &str, start: i64, end: Option<i64>| {
        let units: Vec<_> = text.encode_utf16().collect();
        let (end, length) = (end.unwrap_or(units.len() as i64), units.len());
        let units = units.get(start as usize..end as usize).ok_or_else(|| outside(start.max(end), length))?;
        Ok::<_, Error>(Text(String::from_utf16_lossy(units).into()))
    };
    let not_a_number = |text: &Val| Error::new(format!("\"{text}\" is not a number for {name}"));
    Ok(match (name, arguments) {
        ("[]", [Array(items), Int(at)]) => text(items.get(*at as usize).ok_or_else(|| outside(*at, items.len()))?),
        ("length", [Array(items)]) => Int(items.len() as i64),
        ("length", [Text(x)]) => Int(java::length(x) as i64),
        ("isEmpty", [Text(x)]) => Bool(x.is_empty()),
        ("toLowerCase", [Text(x)]) => text(x.to_lowercase()),
        ("toUpperCase", [Text(x)]) => text(x.to_uppercase()),
        ("trim" | "strip", [Text(x)]) => text(x.trim()),
        ("hashCode", [Text(x)]) => Int(java::hash(x).into()),
        ("toString" | "String.valueOf", [x]) => text(x.to_string()),
        ("equals", [a, b]) => Bool(a == b),
        ("equalsIgnoreCase", [Text(a), Text(b)]) => Bool(a.to_lowercase() == b.to_lowercase()),
        ("contains", [Text(x), Text(part)]) => Bool(x.contains(&**part)),
        ("startsWith", [Text(x), Text(part)]) => Bool(x.starts_with(&**part)),
        ("endsWith", [Text(x), Text(part)]) => Bool(x.ends_with(&**part)),
        ("indexOf", [Text(x), part @ (Text(_) | Char(_))]) => position(x, x.find(&part.to_string())),
        ("lastIndexOf", [Text(x), part @ (Text(_) | Char(_))]) => position(x, x.rfind(&part.to_string())),
        ("charAt", [Text(x), Int(at)]) => Char(unit(x, *at).ok_or_else(|| outside(*at, java::length(x)))?),
        ("substring", [Text(x), Int(start)]) => substring(x, *start, None)?,
        ("substring", [Text(x), Int(start), Int(end)]) => substring(x, *start, Some(*end))?,
        ("concat", [Text(a), Text(b)]) => text(concatenate(format_args!("{a}{b}"))?),
        ("replace", [Text(x), Text(old), Text(new)]) => {
            replaced(x, x.match_indices(&**old).map(|(at, _)| (at..at + old.len(), ())), |out, ()| append(out, new))?
        }
        ("replace", [Text(x), old @ Char(_), new @ Char(_)]) => text(x.replace(&old.to_string(), &new.to_string())),
        ("Integer.valueOf" | "Integer.parseInt" | "Long.valueOf" | "Long.parseLong", [x]) => {
            Int(x.whole().or_else(|| x.to_string().parse().ok()).ok_or_else(|| not_a_number(x))?)
        }
        ("Double.valueOf" | "Double.parseDouble", [x]) => {
            Double(x.to_string().trim().parse().map_err(|_| not_a_number(x))?)
        }
        ("Math.abs", [Int(x)]) => Int(x.wrapping_abs()),
        ("Math.abs", [Double(x)]) => Double(x.abs()),
        ("Math.min", [Int(a), Int(b)]) => Int(*a.min(b)),
        ("Math.max", [Int(a), Int(b)]) => Int(*a.max(b)),
        ("PorterStemmer.stem", [Text(x)]) => text(porter::stem(x)),
        ("UtilFunctions.getAsciiAtIdx", [Text(x), Int(at)]) => Int(unit(x, at.wrapping_sub(1)).unwrap_or(0).into()),
        ("UtilFunctions.splitRecodeEntry", [Text(x)]) => {
            let Some((label, code)) = x.rsplit_once('·') else { bail!("\"{x}\" is not a label with its code") };
            Array([label.into(), code.into()].into())
        }
        ("UtilFunctions.jaccardSim", [Text(a), Text(b)]) => {
            // An empty string counts as one character.
            let [a, b] = [a, b].map(|x| x.chars().chain(x.is_empty().then_some('\0')).collect::<BTreeSet<_>>());
            Double(1.0 / a.union(&b).count() as f64 * a.intersection(&b).count() as f64)
        }
        ("UtilFunctions.getWordErrorRate", [Text(a), Text(b)]) => Double(word_error_rate(a, b)),
        _ => bail!("`{name}` is not supported, or not with these arguments"),
    })
}

fn regex_call(name: &str, regex: &Regex, arguments: &[Val]) -> Result<Val<'static>> {
    Ok(match (name, arguments) {
        ("matches", [Val::Text(x)]) => Val::Bool(regex.is_match(x)),
        ("split", [Val::Text(x)]) => Val::Array(java::split(regex, x).into_iter().map(str::to_owned).collect()),
        ("replaceAll" | "replaceFirst", [Val::Text(x), Val::Text(new)]) => {
            let limit = if name == "replaceFirst" { 1 } else { usize::MAX };
            if new.contains(['$', '\\']) {
                let found = regex.captures_iter(x).filter_map(|groups| Some((groups.get(0)?.range(), groups)));
                replaced(x, found.take(limit), |out, groups| expand(out, new, &groups))?
            } else {
                replaced(x, regex.find_iter(x).map(|found| (found.range(), ())).take(limit), |out, ()| {
                    append(out, new)
                })?
            }
        }
        _ => bail!("`{name}` is not supported with these arguments"),
    })
}

/// A text with some spans written anew. It can grow to the square of its length, where the libraries' own would abort.
fn replaced<M>(
    old: &str,
    spans: impl Iterator<Item = (Range<usize>, M)>,
    write: impl Fn(&mut String, M) -> Result<()>,
) -> Result<Val<'static>> {
    let (mut out, mut kept) = (String::with_capacity(old.len()), 0);
    for (span, found) in spans {
        out.push_str(&old[kept..span.start]);
        write(&mut out, found)?;
        kept = span.end;
    }
    Ok(text(out + &old[kept..]))
}

/// Appends a replacement in which `$1` is a group, and a backslash keeps the next character as it is.
fn expand(out: &mut String, template: &str, groups: &Captures) -> Result<()> {
    check_length(out.len() + template.len())?;
    let mut chars = template.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => out.extend(chars.next()),
            '$' if let Some(digit) = chars.next_if(char::is_ascii_digit) => {
                append(out, groups.get(usize::from(digit as u8 - b'0')).map_or("", |group| group.as_str()))?;
            }
            _ => out.push(c),
        }
    }
    Ok(())
}

/// The edit distance between the words of two texts, over the length of the longer.
fn word_error_rate(a: &str, b: &str) -> f64 {
    let [a, b] = [a, b].map(|text| text.trim_end_matches(' ').split(' ').collect::<Vec<_>>());
    let mut distances: Vec<_> = (0..=b.len()).collect();
    for (row, word) in a.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut distances[0], row + 1);
        for (col, other) in b.iter().enumerate() {
            let best = (diagonal + usize::from(word != other)).min(distances[col] + 1).min(distances[col + 1] + 1);
            diagonal = std::mem::replace(&mut distances[col + 1], best);
        }
    }
    distances[b.len()] as f64 / a.len().max(b.len()) as f64
}
