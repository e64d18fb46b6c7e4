//! Java's `String.format`, for scalars.

use crate::frame::Cell;
use crate::{Error, Result, Scalar, bail};

/// The largest width or precision, so that a format cannot ask for gigabytes.
const MAX_WIDTH: usize = u16::MAX as usize;

pub fn printf(format: &str, args: &[Scalar]) -> Result<String> {
    let (mut out, mut rest) = (String::new(), format);
    let (mut next, mut previous) = (0, None);
    while let Some((literal, after)) = rest.split_once('%') {
        out.push_str(literal);
        rest = after;
        let spec = Spec::parse(&mut rest)?;
        let text = match spec.conversion {
            'n' => "\n".into(),
            '%' => "%".into(),
            _ => {
                if !spec.has('<') {
                    previous = Some(spec.position.map_or(next, |position| position.wrapping_sub(1)));
                    next += usize::from(spec.position.is_none());
                }
                let Some(arg) = previous.and_then(|at| args.get(at)) else {
                    bail!("the format has no argument for %{}", spec.text)
                };
                spec.convert(arg)?
            }
        };
        let padding = " ".repeat(spec.width.saturating_sub(text.chars().count()));
        out.extend(if spec.has('-') { [text, padding] } else { [padding, text] });
    }
    Ok(out + rest)
}

/// `%[position$][flags][width][.precision]conversion`.
struct Spec<'a> {
    text: &'a str,
    position: Option<usize>,
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

impl<'a> Spec<'a> {
    fn parse(rest: &mut &'a str) -> Result<Self> {
        let Some(end) = rest.find(|c: char| c.is_ascii_alphabetic() || c == '%') else {
            bail!("the format ends inside %{rest}; write %% for a percent sign")
        };
        let text;
        (text, *rest) = rest.split_at(end + 1);
        let number = |digits: &str| {
            let number = digits.parse().ok().filter(|&number| number <= MAX_WIDTH);
            number.ok_or_else(|| Error::new(format!("%{text} is not a valid format")))
        };
        let (position, body) = text[..end].split_once('$').map_or((None, &text[..end]), |(at, body)| (Some(at), body));
        let (body, precision) = body.split_once('.').map_or((body, None), |(body, digits)| (body, Some(digits)));
        let width = body.trim_start_matches(['-', '#', '+', ' ', '0', ',', '(', '<']);
        Ok(Self {
            text,
            position: position.map(number).transpose()?,
            flags: &body[..body.len() - width.len()],
            width: if width.is_empty() { 0 } else { number(width)? },
            precision: precision.map(number).transpose()?,
            conversion: text.as_bytes()[end].into(),
        })
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn convert(&self, arg: &Scalar) -> Result<String> {
        let clipped = |text: String| text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
        let prefix = |prefix| if self.has('#') { prefix } else { "" };
        let text = match (self.conversion.to_ascii_lowercase(), arg) {
            ('s', _) => clipped(Cell::from(arg).to_string()),
            ('b', _) => clipped((*arg != Scalar::Bool(false)).to_string()),
            ('d', Scalar::Int(x)) => self.signed(*x < 0, &self.grouped(&x.unsigned_abs().to_string())),
            ('x', Scalar::Int(x)) => self.zero_padded(prefix("0x"), &format!("{x:x}"), ""),
            ('o', Scalar::Int(x)) => self.zero_padded(prefix("0"), &format!("{x:o}"), ""),
            ('e' | 'f' | 'g', Scalar::Double(x)) => self.double(*x),
            ('d' | 'x' | 'o', _) => bail!("%{} takes an integer, not {arg}", self.text),
            ('e' | 'f' | 'g', _) => bail!("%{} takes a double, not {arg}", self.text),
            _ => bail!("%{} is not a format: use %s, %b, %d, %x, %o, %f, %e or %g", self.text),
        };
        Ok(if self.conversion.is_ascii_uppercase() { text.to_uppercase() } else { text })
    }

    fn double(&self, x: f64) -> String {
        if x.is_nan() {
            return "NaN".into();
        }
        if x.is_infinite() {
            return Spec { width: 0, ..*self }.signed(x < 0.0, "Infinity");
        }
        let (mut digits, precision) = (Digits::of(x.abs()), self.precision.unwrap_or(6) as i32);
        let text = match self.conversion.to_ascii_lowercase() {
            'e' => digits.scientific(precision),
            'f' => self.grouped(&digits.fixed(precision)),
            _ => {
                let precision = precision.max(1);
                digits.round(precision);
                match digits.point {
                    point if (-3..=precision).contains(&point) => self.grouped(&digits.fixed(precision - point)),
                    _ => digits.scientific(precision - 1),
                }
            }
        };
        let point = if self.has('#') && !text.contains(['.', 'e']) { "." } else { "" };
        self.signed(x.is_sign_negative(), &(text + point))
    }

    fn grouped(&self, number: &str) -> String {
        let mut out = number.to_owned();
        if self.has(',') {
            let whole = number.find('.').unwrap_or(number.len());
            (1..whole).rev().skip(2).step_by(3).for_each(|at| out.insert(at, ','));
        }
        out
    }

    fn signed(&self, negative: bool, magnitude: &str) -> String {
        let (before, after) = match negative {
            true if self.has('(') => ("(", ")"),
            true => ("-", ""),
            false if self.has('+') => ("+", ""),
            false if self.has(' ') => (" ", ""),
            false => ("", ""),
        };
        self.zero_padded(before, magnitude, after)
    }

    fn zero_padded(&self, before: &str, digits: &str, after: &str) -> String {
        let width = if self.has('0') { self.width.saturating_sub(before.len() + after.len()) } else { 0 };
        format!("{before}{digits:0>width$}{after}")
    }
}

/// The shortest decimal digits of a double, which Java rounds half up.
struct Digits {
    digits: Vec<u8>,
    /// How many of them stand before the decimal point.
    point: i32,
}

impl Digits {
    fn of(x: f64) -> Self {
        let text = format!("{x:e}");
        let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
        Self { digits: mantissa.bytes().filter(u8::is_ascii_digit).collect(), point: exponent.parse().unwrap_or(0) + 1 }
    }

    fn digit(&self, at: i32) -> char {
        usize::try_from(at).ok().and_then(|at| self.digits.get(at)).map_or('0', |&digit| digit.into())
    }

    /// Keeps this many significant digits.
    fn round(&mut self, keep: i32) {
        let up = self.digit(keep) >= '5';
        self.digits.truncate(keep.max(0) as usize);
        if up {
            while self.digits.pop_if(|digit| *digit == b'9').is_some() {}
            match self.digits.last_mut() {
                Some(last) => *last += 1,
                None => *self = Self { digits: vec![b'1'], point: self.point + 1 },
            }
        }
    }

    fn fixed(&mut self, decimals: i32) -> String {
        self.round(self.point + decimals);
        let whole = ((self.point - 1).min(0)..self.point).map(|at| self.digit(at));
        let fraction = (self.point..self.point + decimals).map(|at| self.digit(at));
        whole.chain((decimals > 0).then_some('.')).chain(fraction).collect()
    }

    fn scientific(&mut self, decimals: i32) -> String {
        self.round(decimals + 1);
        let exponent = std::mem::replace(&mut self.point, 1) - 1;
        format!("{}e{exponent:+03}", self.fixed(decimals))
    }
}
