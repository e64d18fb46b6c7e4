//! How a table writes its numbers: with a decimal point or comma, and perhaps with grouped thousands.

use std::sync::OnceLock;

use smallvec::SmallVec;

use super::layout::Layout;
use super::records::Records;
use crate::io::source::excerpt;
use crate::io::{Description, numbers};

/// A number's text with a decimal point and no groups.
pub type Plain = SmallVec<[u8; 32]>;

pub struct Notation<'a> {
    layout: &'a Layout<'a>,
    pub decimal_comma: bool,
    is_stated: bool,
    /// Whether each column groups its thousands. Sought only once a cell seems to.
    grouped: OnceLock<Vec<bool>>,
}

impl<'a> Notation<'a> {
    /// Unless it may `guess`, the decimal mark is the stated one or a point.
    pub fn new(layout: &'a Layout<'a>, about: &Description, guess: bool) -> Self {
        let decimal_comma = about.decimal_comma.unwrap_or_else(|| guess && layout.has_decimal_comma());
        Self { layout, decimal_comma, is_stated: about.decimal_comma.is_some(), grouped: OnceLock::new() }
    }

    /// The decimal mark, and the other one, which may group thousands.
    fn marks(&self) -> (u8, u8) {
        if self.decimal_comma { (b',', b'.') } else { (b'.', b',') }
    }

    #[inline]
    pub fn number(&self, text: &[u8], col: usize) -> Option<f64> {
        let as_written = if self.decimal_comma { None } else { numbers::parse(text) };
        as_written.or_else(|| numbers::parse(&self.plain(text, col)?))
    }

    /// Whether [`Self::plain`] could give anything but `text`.
    #[inline]
    pub fn rewrites(&self, text: &[u8]) -> bool {
        self.may_group(text) || self.decimal_comma && text.contains(&b',')
    }

    #[inline]
    fn may_group(&self, text: &[u8]) -> bool {
        text.iter().any(|&byte| byte == self.marks().1 || matches!(byte, b' ' | b'\'' | 0x80..))
    }

    /// None if its marks do not fit, or it is in doubt whether they group thousands.
    #[inline]
    pub fn plain(&self, text: &[u8], col: usize) -> Option<Plain> {
        if !self.may_group(text) {
            return Some(text.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect());
        }
        self.ungrouped(text).filter(|_| self.is_stated || self.grouped.get_or_init(|| self.find_grouped())[col])
    }

    /// The number in `text`, if it has groups of three digits.
    pub fn ungrouped(&self, text: &[u8]) -> Option<Plain> {
        let (text, (decimal, other)) = (str::from_utf8(text).ok()?, self.marks());
        let (whole, fraction) = text.split_once(char::from(decimal)).map_or((text, None), |(a, b)| (a, Some(b)));
        // In a table of one column, a space may be a separator that was not stated.
        let is_mark = |c| c == char::from(other) || "'’\u{a0}\u{202f}".contains(c) || c == ' ' && self.layout.cols > 1;
        let (first, groups) = whole.strip_prefix(['-', '+']).unwrap_or(whole).split_once(is_mark)?;
        let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit()).then_some(text.len());
        let fits = matches!(digits(first), Some(1..=3))
            && !first.starts_with('0')
            && groups.split(is_mark).all(|group| digits(group) == Some(3))
            && fraction.is_none_or(|fraction| digits(fraction) > Some(0));
        let pieces = whole.split(is_mark).chain(fraction.into_iter().flat_map(|fraction| [".", fraction]));
        fits.then(|| pieces.flat_map(str::bytes).collect())
    }

    /// Only a number with both groups and a fraction is proof: `1,234` may be a fraction, and `200,404,500` a list.
    fn find_grouped(&self) -> Vec<bool> {
        let (mut grouped, mut fields) = (vec![false; self.layout.cols], Vec::new());
        for &rest in &self.layout.bodies {
            let mut records = Records { rest, separator: self.layout.separator };
            while let Ok(true) = records.next(&mut fields) {
                for (grouped, field) in grouped.iter_mut().zip(&fields).filter(|(grouped, _)| !**grouped) {
                    *grouped = self.ungrouped(field.text.trim_ascii()).is_some_and(|plain| plain.contains(&b'.'));
                }
            }
        }
        grouped
    }

    /// What is wrong with `text`, if it holds just digits and marks.
    pub fn complaint(&self, text: &[u8]) -> Option<String> {
        let (shown, [decimal, other]) = (excerpt(text), <[u8; 2]>::from(self.marks()).map(char::from));
        if self.ungrouped(text).is_some() {
            let or = text.contains(&self.marks().1).then(|| format!(", and for a fraction dec=\"{other}\""));
            return Some(format!(
                "{shown} is ambiguous: for grouped thousands pass dec=\"{decimal}\"{}",
                or.unwrap_or_default()
            ));
        }
        let is_numeric = text.contains(&self.marks().1) && text.iter().all(|byte| b"0123456789+-.,eE".contains(byte));
        is_numeric.then(|| format!("{shown} is not a number with the decimal mark \"{decimal}\"; see dec= and sep="))
    }
}
