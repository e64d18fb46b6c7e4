//! The JSON in which a script specifies a transformation. Its strings may go without quotes.

use serde_json::{Map, Value as Json};

use crate::{Error, Result, bail};

pub fn parse(text: &str) -> Result<Json> {
    let (mut strict, mut rest) = (String::new(), text.trim());
    while let Some(first) = rest.chars().next() {
        let mut escaped = false;
        let closes = |c| {
            let closes = c == first && !escaped;
            escaped = c == '\\' && !escaped;
            closes
        };
        let length = match first {
            '{' | '}' | '[' | ']' | ',' | ':' => 1,
            '"' | '\'' => rest[1..].find(closes).map_or(rest.len(), |at| at + 2),
            _ => rest.find(['{', '}', '[', ']', ',', ':']).unwrap_or(rest.len()),
        };
        let token = rest[..length].trim_end();
        rest = rest[length..].trim_start();
        match first {
            ',' if rest.starts_with([']', '}']) => {}
            '{' | '}' | '[' | ']' | ',' | ':' | '"' => strict += token,
            _ if !rest.starts_with(':') && serde_json::from_str::<Json>(token).is_ok() => strict += token,
            _ => strict += &Json::from(token.trim_matches('\'')).to_string(),
        }
    }
    let fields = serde_json::from_str::<Map<_, _>>(&strict);
    fields.map(Json::Object).map_err(|cause| Error::new(format!("the spec is not a JSON object: {cause}")))
}

/// A string without its quotes, or any other value as it is written.
pub fn plain(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn text(object: &Json, key: &str) -> Result<String> {
    object.get(key).map(plain).ok_or_else(|| Error::new(format!("the spec needs \"{key}\" in {object}")))
}

pub fn flag(object: &Json, key: &str) -> bool {
    object.get(key).is_some_and(|value| plain(value).eq_ignore_ascii_case("true"))
}

pub fn positive(value: &Json) -> Option<usize> {
    plain(value).parse().ok().filter(|&x: &f64| x >= 1.0 && x.fract() == 0.0).map(|x| x as usize)
}

/// A whole number from 1 up, which must be there unless it has a default.
pub fn count(object: &Json, key: &str, default: Option<usize>) -> Result<usize> {
    let Some(count) = object.get(key).map_or(default, positive) else {
        bail!("the spec needs a positive whole number for \"{key}\"")
    };
    Ok(count)
}

/// The items of an array; none if it is not there.
pub fn items<'a>(object: &'a Json, key: &str) -> Result<&'a [Json]> {
    match object.get(key).map(|value| value.get("attributes").unwrap_or(value)) {
        None => Ok(&[]),
        Some(Json::Array(items)) => Ok(items),
        Some(_) => bail!("\"{key}\" in the spec must be an array"),
    }
}
