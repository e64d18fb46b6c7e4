//! The parts of Java's strings that show in results: hashes, UTF-16 positions and regular expressions.

use regex_lite::Regex;

use crate::{Error, Result};

pub fn hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

pub fn length(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.encode_utf16().count() }
}

/// The distinct texts with their counts, in the order of a `HashMap`: by bucket, then by first appearance.
pub fn tally<T: AsRef<str> + Clone + Eq + std::hash::Hash>(texts: impl Iterator<Item = T>) -> Vec<(T, i64)> {
    // Threads that grow small blocks wait on each other in the allocator.
    let room = texts.size_hint().0.min(256);
    let mut positions = rustc_hash::FxHashMap::with_capacity_and_hasher(room, rustc_hash::FxBuildHasher);
    let mut counts = Vec::with_capacity(room);
    for text in texts {
        let at = *positions.entry(text.clone()).or_insert(counts.len());
        if at == counts.len() {
            counts.push((text, 0));
        }
        counts[at].1 += 1;
    }
    let buckets = (counts.len() * 4).div_ceil(3).next_power_of_two().max(16);
    counts.sort_by_cached_key(|(text, _)| {
        let hash = hash(text.as_ref()) as u32;
        (hash ^ hash >> 16) as usize % buckets
    });
    counts
}

/// Compiles a pattern, with classes such as `\p{Alnum}` respelt.
pub fn regex(pattern: &str) -> Result<Regex> {
    let (mut respelt, mut rest, mut in_class) = (String::new(), pattern, false);
    while let Some(first) = rest.chars().next() {
        if let Some((name, after)) =
            rest.strip_prefix("\\p{").or(rest.strip_prefix("\\P{")).and_then(|rest| rest.split_once('}'))
            && "Alnum Alpha ASCII Blank Cntrl Digit Graph Lower Print Punct Space Upper XDigit"
                .split(' ')
                .any(|known| known == name)
        {
            let class = format!("[:{}{}:]", if rest.starts_with("\\P") { "^" } else { "" }, name.to_lowercase());
            respelt += &if in_class { class } else { format!("[{class}]") };
            rest = after;
            continue;
        }
        in_class = first == '[' || in_class && first != ']';
        let taken: usize = rest.chars().take(if first == '\\' { 2 } else { 1 }).map(char::len_utf8).sum();
        respelt += &rest[..taken];
        rest = &rest[taken..];
    }
    Regex::new(&respelt)
        .map_err(|cause| Error::new(format!("the regular expression {pattern:?} is not supported: {cause}")))
}

/// `String.split`, which drops empty pieces at the end.
pub fn split<'a>(regex: &Regex, text: &'a str) -> Vec<&'a str> {
    let mut pieces: Vec<_> = regex.split(text).collect();
    if regex.find(text).is_some_and(|first| first.end() == 0) {
        pieces.remove(0);
    }
    while !text.is_empty() && pieces.pop_if(|piece| piece.is_empty()).is_some() {}
    pieces
}
