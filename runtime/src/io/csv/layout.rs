//! Works out what was not stated of a CSV file: its separator, where its table starts and ends, and its width.

use super::META;
use super::records::{Field, Records, is_blank};
use crate::io::source::{Chunk, NOT_UTF8};
use crate::io::{Description, Part, numbers};
use crate::{Context, Error, Result, bail};

/// The records that decide the separator and the width.
pub const SAMPLE: usize = 50;
/// Past this many bytes, a few records are enough.
const SAMPLE_BYTES: usize = 1 << 18;
/// In order of preference for a matrix, whose numbers may hold commas.
const SEPARATORS: [&str; 4] = ["\t", ";", "|", ","];

pub struct Layout<'a> {
    pub separator: &'a [u8],
    /// The columns of the table.
    pub cols: usize,
    /// Whether each line ends with a separator, which starts no column.
    pub trailing_separator: bool,
    pub header: Vec<Field<'a>>,
    /// SystemDS's notes on the columns of a frame.
    pub notes: Vec<Vec<Field<'a>>>,
    /// Whether even numbers are quoted, so that a missing cell can only be written `""`.
    pub quotes_all: bool,
    /// The rows of the table in each part.
    pub bodies: Vec<Chunk<'a>>,
}

/// A record with the text that starts at it.
type Record<'a> = (&'a [u8], Vec<Field<'a>>);

impl<'a> Layout<'a> {
    pub fn detect(cx: &Context, parts: &'a [Part], about: &'a Description, is_frame: bool) -> Result<Self> {
        let mut filled = parts.iter().filter(|part| !part.text().is_empty());
        let part = filled.next().unwrap_or(&parts[0]);
        if matches!(part.bytes(), [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            return Err(part.fault(NOT_UTF8));
        }
        let mut text = part.whole();
        (0..about.skip.unwrap_or(0)).map_while(|_| text.next_line()).count();
        let mut separator = about.separator.as_deref().map(str::as_bytes);
        // Excel names the separator on a line of its own.
        if let [b's', b'e', b'p', b'=', _, b'\r' | b'\n', ..] = text.text {
            separator.get_or_insert(&text.text[4..5]);
            text.next_line();
        }
        let separator = separator.map_or_else(|| detect_separator(text, about.cols, is_frame), Ok)?;
        if separator.is_empty() || separator.iter().any(|byte| b"\"\r\n".contains(byte)) {
            bail!("sep cannot be empty, or hold a quote or a line end");
        }

        let mut others: Vec<_> = filled.map(Part::whole).collect();
        cut_footer(others.last_mut().unwrap_or(&mut text), separator, about.footer.unwrap_or(0));

        let mut records = Records { rest: text, separator };
        let sample = sample(records.clone());
        let cols = usual_width(&sample).0;
        let (title, has_header) = preamble(&sample, cols, about, is_frame);
        if let Some((start, _)) = sample.get(title).filter(|_| title > 0 || has_header) {
            records.rest.text = start;
        }
        if title > 0 || has_header && cols == 1 && about.header.is_none() {
            let last = part.line_of(records.rest.text) - usize::from(title > 0);
            cx.warn(
                part.fault(format!("lines up to {last} are not read as data; skip= and header= say otherwise"))
                    .message(),
            );
        }
        let (mut header, mut notes) = (Vec::new(), Vec::new());
        let header_line = has_header.then(|| records.rest.lines().next()).flatten();
        if has_header {
            records.next(&mut header)?;
        }
        while is_frame && records.rest.text.starts_with(META.as_bytes()) {
            records.next(notes.push_mut(Vec::new()))?;
        }
        // Spark repeats the header in every part.
        let others = others.into_iter().map(|mut body| {
            if body.lines().next() == header_line {
                body.next_line();
            }
            body
        });
        let bodies = std::iter::once(records.rest).chain(others).collect();
        let cols = if cols == 0 { about.cols.unwrap_or(0) } else { cols };
        let fields =
            || sample.iter().skip(title).filter(|(_, fields)| !is_blank(fields)).flat_map(|(_, fields)| fields);
        let quotes_all = fields().all(|field| field.quoted) && fields().any(is_number);
        let mut layout = Self { separator, cols, trailing_separator: false, header, notes, quotes_all, bodies };
        layout.trim(cx, about);
        Ok(layout)
    }

    /// Leaves out what spreadsheets add: a separator at the end of every line, and rows of bare separators below
    /// the data. Where the size or the filling of empty cells is stated, they are cells.
    fn trim(&mut self, cx: &Context, about: &Description) {
        let (separator, fills) = (self.separator, about.fill.is_some() || about.default.is_some());
        let warn = |part: &Part, message| cx.warn(part.fault(message).message());
        if let (None, false, Some(body)) = (about.rows, fills, self.bodies.last_mut()) {
            let last = last_data(body.text, separator).unwrap_or(0);
            let end = memchr::memchr(body.line_end, &body.text[last..]).map_or(body.text.len(), |at| last + at + 1);
            if !body.text[end..].trim_ascii().is_empty() {
                warn(body.part, "rows of bare separators at the end are left out; rows= or default= keeps them");
            }
            body.text = &body.text[..end];
        }
        let ends_with_separator = |line: &[u8]| {
            let blanks = line.iter().rev().take_while(|byte| byte.is_ascii_whitespace() && !separator.contains(byte));
            let line = &line[..line.len() - blanks.count()];
            line.is_empty() || line.ends_with(separator)
        };
        self.trailing_separator = self.cols > 1
            && about.cols.map_or(!fills, |cols| cols == self.cols - 1)
            && self.header.get(self.cols - 1).is_none_or(Field::is_empty)
            && self.bodies.iter().flat_map(|body| body.lines()).all(ends_with_separator);
        self.cols -= usize::from(self.trailing_separator);
        if self.trailing_separator && self.header.is_empty() && about.cols.is_none() {
            warn(self.bodies[0].part, "the last column is empty and left out; cols= or default= keeps it");
        }
    }

    pub fn chunks(&self, cx: &Context) -> Vec<Chunk<'a>> {
        self.bodies.iter().flat_map(|body| body.split(cx)).collect()
    }

    /// The cells of a record, unless it has too many or too few.
    #[inline]
    pub fn cells<'f>(&self, part: &Part, record: &'f [Field<'a>]) -> Result<&'f [Field<'a>]> {
        let found = record.len() - usize::from(self.trailing_separator && record.len() > 1);
        if found == self.cols { Ok(&record[..found]) } else { Err(self.ragged(part, record, found)) }
    }

    #[cold]
    fn ragged(&self, part: &Part, record: &[Field], found: usize) -> Error {
        let (cols, separator) = (self.cols, String::from_utf8_lossy(self.separator));
        let message = format!(
            "this row has {found} cells, but the table has {cols}; if {separator:?} is not the separator pass sep=, and \
             for lines above or below the table skip= or footer="
        );
        part.fault_at(record[0].text, found.min(cols), message)
    }

    /// Whether numbers have a decimal comma. One that could group thousands, as in `1,234`, proves nothing.
    pub fn has_decimal_comma(&self) -> bool {
        let is_decimal = |text: &[u8], at: usize| {
            let before = text[..at].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
            let after = text[at + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            before > 0 && after > 0 && (after != 3 || before > 3 || text[at - before] == b'0')
        };
        !self.separator.contains(&b',')
            && self.bodies.iter().any(|body| memchr::memchr_iter(b',', body.text).any(|at| is_decimal(body.text, at)))
    }
}

/// The position of the last byte that is neither a blank nor a separator.
fn last_data(text: &[u8], separator: &[u8]) -> Option<usize> {
    text.iter().rposition(|byte| !byte.is_ascii_whitespace() && !separator.contains(byte))
}

/// Leaves out the last lines that hold anything, and what lies between them.
fn cut_footer(body: &mut Chunk, separator: &[u8], lines: usize) {
    for _ in 0..lines {
        let Some(last) = last_data(body.text, separator) else { return };
        body.text = &body.text[..memchr::memrchr(body.line_end, &body.text[..last]).map_or(0, |end| end + 1)];
    }
}

/// Whether a field starts as a number does.
fn is_number(field: &Field) -> bool {
    matches!(field.text, [b'0'..=b'9', ..] | [b'-' | b'+' | b'.', b'0'..=b'9', ..])
}

/// The first records, with one blank record for each gap between them.
fn sample(mut records: Records) -> Vec<Record> {
    let (mut sample, mut fields): (Vec<Record>, _) = (Vec::new(), Vec::new());
    while let (start, Ok(true)) = (records.rest.text, records.next(&mut fields)) {
        let after_gap = sample.last().is_none_or(|(_, last)| is_blank(last));
        if !(start.starts_with(META.as_bytes()) || is_blank(&fields) && after_gap) {
            sample.push((start, fields.clone()));
        }
        if sample.len() == SAMPLE || sample.len() > 3 && sample[0].0.len() - records.rest.text.len() > SAMPLE_BYTES {
            break;
        }
    }
    sample
}

/// The most usual number of fields (the first of equals), the records that have it, and all records.
fn usual_width(sample: &[Record]) -> (usize, usize, usize) {
    let widths: Vec<_> =
        sample.iter().filter(|(_, fields)| !is_blank(fields)).map(|(_, fields)| fields.len()).collect();
    let counted = widths.iter().rev().map(|&width| (width, widths.iter().filter(|&&other| other == width).count()));
    let (width, count) = counted.max_by_key(|&(_, count)| count).unwrap_or_default();
    (width, count, widths.len())
}

fn detect_separator(text: Chunk, cols: Option<usize>, is_frame: bool) -> Result<&'static [u8]> {
    let fits = |separator: &'static str| {
        let sample = sample(Records { rest: text, separator: separator.as_bytes() });
        let (width, count, all) = usual_width(&sample);
        // Tabs after the last cell are blanks.
        let divides = sample.iter().any(|(_, fields)| fields.iter().skip(1).any(|field| !field.is_empty()));
        (width > 1 && divides && 2 * count > all || Some(width) == cols).then_some((
            separator,
            Some(width) == cols,
            count,
        ))
    };
    let mut candidates: Vec<_> = SEPARATORS.into_iter().filter_map(fits).collect();
    candidates.sort_by_key(|&(separator, stated, count)| {
        std::cmp::Reverse((stated, stated && separator == ",", if is_frame { count } else { 0 }))
    });
    match candidates[..] {
        [(first, false, count), (second, _, other), ..] if is_frame && count == other => {
            Err(text.part.fault(format!("both {first:?} and {second:?} could be the separator; pass sep=")))
        }
        [(separator, ..), ..] => Ok(separator.as_bytes()),
        [] => Ok(b","),
    }
}

/// How many records are a title, and whether a header follows them.
fn preamble(sample: &[Record], cols: usize, about: &Description, is_frame: bool) -> (usize, bool) {
    if !about.header.unwrap_or(!is_frame) {
        return (0, false);
    }
    let filled = |fields: &[Field]| fields.iter().filter(|field| !field.is_empty()).count();
    // A word of a name, and not a number, however spoilt.
    let is_word = |field: &Field| {
        let is_missing = about.missing.iter().flatten().any(|text| text.as_bytes() == field.text);
        field.text.iter().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii())
            && !field.text[0].is_ascii_digit()
            && numbers::parse(field.text).is_none()
            && !is_missing
    };
    let has_names = |fields: &[Field]| fields.iter().any(is_word) && !fields.iter().any(is_number);

    // A title is narrower than the table. It ends at an empty row, or else has one cell on each line.
    let narrow =
        sample.iter().take_while(|(_, fields)| filled(fields) == 0 || filled(fields) < cols && is_word(&fields[0]));
    let to_gap =
        narrow.clone().enumerate().filter(|(_, (_, fields))| filled(fields) == 0).last().map_or(0, |(at, _)| at + 1);
    let lone = narrow.skip(to_gap).take_while(|(_, fields)| fields.len() == 1 && (cols > 2 || !is_frame)).count();
    let starts_with_word = sample.first().is_some_and(|(_, fields)| is_word(&fields[0]));
    let title =
        if starts_with_word && about.skip.is_none() && to_gap + lone < sample.len() { to_gap + lone } else { 0 };
    let named = sample.get(title).is_some_and(|(_, fields)| has_names(fields));
    (title, named || about.header.is_some() && (is_frame || title == 0))
}
