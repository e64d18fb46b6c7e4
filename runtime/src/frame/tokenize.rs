//! `tokenize`: from documents to their words or n-grams, with positions, counts or hashes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use regex_lite::Regex;

use super::{CELL_WORK, Cell, CellType, Column, Frame, java, spec};
use crate::builtins::build;
use crate::{Context, Result, bail, parallel};

struct Tokenizer {
    /// Without one, blanks separate the words.
    separator: Option<Regex>,
    /// The lengths of the n-grams, and whether they are of a word's characters rather than of words.
    grams: Option<(RangeInclusive<usize>, bool)>,
    output: Output,
    max_tokens: usize,
    wide: bool,
    padded: bool,
}

#[derive(Clone, Copy)]
enum Output {
    Position,
    Count { sorted: bool },
    Hash { features: usize },
}

/// A token with its 0-based position in the document.
type Token<'a> = (usize, Cow<'a, str>);

pub fn tokenize(cx: &Context, frame: &Frame, spec: &str, max_tokens: usize) -> Result<Frame> {
    let json = spec::parse(spec)?;
    let (algorithm, options) = (&json["algo_params"], &json["out_params"]);
    let grams = match &*spec::text(&json, "algo")? {
        "split" => None,
        "ngram" => {
            let lengths = spec::count(algorithm, "min_gram", Some(1))?..=spec::count(algorithm, "max_gram", Some(2))?;
            match spec::text(algorithm, "ngram_type").map(|kind| kind.to_lowercase()).as_deref().unwrap_or("document") {
                kind @ ("document" | "token") => Some((lengths, kind == "token")),
                other => bail!("the ngram_type \"{other}\" is not document or token"),
            }
        }
        other => bail!("the algo \"{other}\" is not split or ngram"),
    };
    let wide = spec::flag(&json, "format_wide");
    let (output, types) = match &*spec::text(&json, "out")? {
        "position" => (Output::Position, [CellType::Int64, CellType::String]),
        "count" if wide => bail!("counts have no wide format"),
        "count" => (Output::Count { sorted: spec::flag(options, "sort_alpha") }, [CellType::String, CellType::Int64]),
        "hash" => {
            (Output::Hash { features: spec::count(options, "num_features", Some(1 << 20))? }, [CellType::Int64; 2])
        }
        other => bail!("the out \"{other}\" is not position, count or hash"),
    };
    let separator = spec::text(algorithm, "regex").ok().as_deref().map(java::regex).transpose()?;
    let tokenizer =
        Tokenizer { separator, grams, output, max_tokens, wide, padded: spec::flag(&json, "apply_padding") };
    let column = |id| match spec::positive(id) {
        Some(id) if id <= frame.cols() => Ok(frame.column(id - 1)),
        _ => bail!("the frame has no column {id}, which id_cols or tokenize_col names"),
    };
    let (documents, ids) = (
        column(&json["tokenize_col"])?,
        spec::items(&json, "id_cols")?.iter().map(column).collect::<Result<Vec<_>>>()?,
    );
    if wide || tokenizer.padded {
        crate::matrix::memory::check(frame.rows().max(8).saturating_mul(max_tokens), 16 * (ids.len() + 2))?;
    }
    let types =
        [vec![CellType::String; ids.len()], if wide { vec![types[1]; max_tokens] } else { types.into() }].concat();

    let work = frame.rows() * 16 * CELL_WORK;
    let pieces = parallel::map(cx, work, build::blocks(frame.rows(), build::block_len(frame.rows(), work)), |rows| {
        let mut columns: Vec<_> = types.iter().copied().map(Column::new).collect();
        for row in rows {
            let text = documents.get(row).text().unwrap_or_default();
            tokenizer.rows(tokenizer.tokens(&text), &mut |cells| {
                let cells = ids.iter().map(|id| id.get(row)).chain(cells.iter().copied());
                columns.iter_mut().zip(cells).try_for_each(|(column, cell)| column.push(cell))
            })?;
        }
        Ok(columns)
    });
    Frame::from_pieces(cx, &types, pieces.into_iter().collect::<Result<_>>()?)
}

impl Tokenizer {
    fn tokens<'a>(&self, text: &'a str) -> Vec<Token<'a>> {
        let (mut passed, mut position) = (0, 0);
        let pieces: &mut dyn Iterator<Item = &str> = match &self.separator {
            Some(separator) => &mut separator.split(text),
            None => &mut text.split_ascii_whitespace(),
        };
        let mut words = Vec::with_capacity(text.len().min(32));
        words.extend(pieces.filter(|word| !word.is_empty()).map(|word| {
            let start = word.as_ptr().addr() - text.as_ptr().addr();
            position += java::length(&text[std::mem::replace(&mut passed, start)..start]);
            (position, Cow::from(word))
        }));
        let Some((lengths, of_characters)) = &self.grams else { return words };
        let lengths = |most: usize| lengths.clone().take_while(move |&length| length <= most);
        if *of_characters {
            let grams = words.iter().flat_map(|(position, word)| {
                let letters: Vec<_> = word.chars().collect();
                let grams = lengths(letters.len()).flat_map(|length| letters.windows(length).enumerate());
                grams.map(|(at, gram)| (position + at, gram.iter().copied().collect())).collect::<Vec<Token>>()
            });
            return grams.collect();
        }
        let joined = |gram: &[Token<'a>]| match gram {
            [word] => word.clone(),
            _ => (
                gram[0].0,
                format!("\"('{}')\"", gram.iter().map(|(_, word)| &**word).collect::<Vec<_>>().join("', '")).into(),
            ),
        };
        lengths(words.len()).flat_map(|length| words.windows(length)).map(joined).collect()
    }

    /// Calls `emit` with each row that a document gives, less its ids.
    fn rows(&self, tokens: Vec<Token>, emit: &mut dyn FnMut(&[Cell]) -> Result<()>) -> Result<()> {
        let (mut counts, mut hashes);
        let (pairs, padding): (Vec<_>, _) = match self.output {
            Output::Position if self.wide => {
                let padding = std::iter::repeat(if self.padded { Cell::Text("") } else { Cell::Missing });
                return emit(
                    &tokens
                        .iter()
                        .map(|(_, text)| Cell::Text(text))
                        .chain(padding)
                        .take(self.max_tokens)
                        .collect::<Vec<_>>(),
                );
            }
            Output::Position => (
                tokens.iter().map(|(at, text)| [Cell::Int(*at as i64 + 1), Cell::Text(text)]).collect(),
                [Cell::Int(-1), Cell::Text("")],
            ),
            Output::Count { sorted } => {
                counts = java::tally(tokens.iter().map(|(_, text)| &**text));
                if sorted {
                    counts.sort_unstable();
                }
                (
                    counts.iter().map(|&(text, count)| [Cell::Text(text), Cell::Int(count)]).collect(),
                    [Cell::Text(""), Cell::Int(-1)],
                )
            }
            Output::Hash { features } => {
                hashes = BTreeMap::new();
                for (_, text) in &tokens {
                    *hashes.entry(i64::from(java::hash(text)).rem_euclid(features.min(1 << 31) as i64)).or_insert(0) +=
                        1;
                }
                if self.wide {
                    return emit(
                        &(0..self.max_tokens as i64)
                            .map(|hash| Cell::Int(*hashes.get(&hash).unwrap_or(&0)))
                            .collect::<Vec<_>>(),
                    );
                }
                (
                    hashes.iter().map(|(hash, &count)| [Cell::Int(hash + 1), Cell::Int(count)]).collect(),
                    [Cell::Int(0); 2],
                )
            }
        };
        let padding = std::iter::repeat_n(padding, if self.padded { self.max_tokens } else { 0 });
        pairs.into_iter().chain(padding).take(self.max_tokens).try_for_each(|pair| emit(&pair))
    }
}
