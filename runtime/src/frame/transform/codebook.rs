//! How one column maps to numbers. A column of the metadata frame holds it as text: `label·code` for each category,
//! `low·high` for each bin, or the number of hash codes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::{Coding, ColumnPlan, Impute};
use crate::frame::{Cell, CellType, Column, Note, java};
use crate::matrix::memory;
use crate::{Error, Result, bail};

const MARK: char = '·';

/// A category. Numbers compare by value, so that a column's type does not matter.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key<'a> {
    Text(&'a str),
    Whole(i64),
    Bits(u64),
}

impl<'a> Key<'a> {
    #[inline]
    fn of(cell: Cell<'a>) -> Option<Self> {
        Some(match cell {
            Cell::Missing | Cell::Text("") => return None,
            Cell::Text(text) => Self::Text(text),
            Cell::Int(x) => Self::Whole(x),
            _ => match cell.number().ok()?? {
                x if x as i64 as f64 == x => Self::Whole(x as i64),
                x => Self::Bits(if x.is_nan() { f64::NAN } else { x }.to_bits()),
            },
        })
    }
}

/// The cells of a column of metadata, and its note.
pub fn fit(plan: &ColumnPlan, column: &Column) -> Result<(Vec<String>, Note)> {
    let numbers = || -> Result<Vec<f64>> {
        column
            .iter()
            .filter_map(|cell| cell.number().transpose())
            .filter(|x| !x.as_ref().is_ok_and(|x| x.is_nan()))
            .collect()
    };
    let fill = match &plan.impute {
        None => None,
        Some(Impute::Constant(text)) => Some(text.clone()),
        Some(Impute::Mean) => {
            let numbers = numbers()?;
            // The second pass takes out the rounding of the first.
            let mean = |shift: f64| shift + numbers.iter().map(|x| x - shift).sum::<f64>() / numbers.len() as f64;
            let rough = mean(0.0);
            Some(Cell::Double(if rough.is_finite() { mean(rough) } else { rough }).to_string())
        }
        Some(Impute::Mode) => {
            let counts =
                java::tally(column.iter().filter_map(Cell::text).filter(|text| !matches!(&**text, "" | "NaN")));
            counts.into_iter().rev().max_by_key(|&(_, count)| count).map(|(text, _)| text.into_owned())
        }
    };
    let numbered =
        |labels: Vec<String>| labels.into_iter().zip(1..).map(|(label, code)| format!("{label}{MARK}{code}")).collect();
    let cells: Vec<_> = match plan.coding {
        Coding::Number => Vec::new(),
        Coding::Hash(count) => vec![count.to_string()],
        Coding::Recode | Coding::Embedding => {
            let mut seen = FxHashSet::default();
            let cells = column.iter().chain(fill.as_deref().map(|fill| typed(fill, column.ty())));
            numbered(
                cells
                    .filter(|&cell| Key::of(cell).is_some_and(|key| seen.insert(key)))
                    .map(|cell| cell.to_string())
                    .collect(),
            )
        }
        Coding::Words => {
            let mut seen = FxHashSet::default();
            numbered(
                column
                    .iter()
                    .flat_map(words)
                    .filter(|word| !seen.contains(word) && seen.insert(word.clone()))
                    .collect(),
            )
        }
        Coding::Bins { count, equal_width } => {
            let edges = edges(numbers()?, count, equal_width)?;
            edges.windows(2).map(|bin| format!("{}{MARK}{}", Cell::Double(bin[0]), Cell::Double(bin[1]))).collect()
        }
    };
    let codes = (!matches!(plan.coding, Coding::Number | Coding::Hash(_))).then_some(cells.len());
    Ok((cells, Note { codes, fill: fill.map(Into::into) }))
}

fn edges(mut numbers: Vec<f64>, count: usize, equal_width: bool) -> Result<Vec<f64>> {
    memory::check(count, 128)?;
    let (Some(low), Some(high)) = (numbers.iter().copied().reduce(f64::min), numbers.iter().copied().reduce(f64::max))
    else {
        bail!("there are no numbers to bin")
    };
    if equal_width {
        let count = if low == high { 1 } else { count };
        return Ok((0..=count).map(|at| low + at as f64 * (high - low) / count as f64).collect());
    }
    numbers.sort_unstable_by(f64::total_cmp);
    Ok((0..=count).map(|at| numbers[(numbers.len() * at).div_ceil(count).saturating_sub(1)]).collect())
}

/// The runs of letters in a cell, in lower case.
fn words(cell: Cell) -> Vec<String> {
    let text = cell.text().unwrap_or_default();
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// A label as the cell that it was written from.
fn typed(label: &str, ty: CellType) -> Cell<'_> {
    match (ty, label.parse(), Cell::Text(label).number()) {
        (CellType::Character | CellType::String, ..) => Cell::Text(label),
        (_, Ok(whole), _) => Cell::Int(whole),
        (_, _, Ok(Some(x))) if ty == CellType::Fp32 => Cell::Float(x as f32),
        (_, _, Ok(Some(x))) => Cell::Double(x),
        _ => Cell::Text(label),
    }
}

pub enum Codebook<'a> {
    Number,
    /// The label of each code from 1, and the code of each label.
    Labels(Vec<Cell<'a>>, FxHashMap<Key<'a>, usize>),
    Hash(usize),
    Bins {
        edges: Vec<f64>,
        equal_width: bool,
    },
}

impl<'a> Codebook<'a> {
    /// Reads a column of metadata, for cells of type `ty`.
    pub fn read(plan: &ColumnPlan, meta: &'a Column, ty: CellType) -> Result<Self> {
        let malformed = |cell: Cell| Error::new(format!("the metadata \"{cell}\" was not made with this spec"));
        let pairs = meta.iter().filter(|cell| !cell.is_blank()).map(|cell| match cell {
            Cell::Text(text) => text.rsplit_once(MARK).ok_or_else(|| malformed(cell)),
            _ => Err(malformed(cell)),
        });
        Ok(match plan.coding {
            Coding::Number => Self::Number,
            Coding::Hash(count) => Self::Hash(
                meta.iter()
                    .next()
                    .and_then(|cell| cell.to_string().parse().ok())
                    .filter(|&count| count > 0)
                    .unwrap_or(count),
            ),
            Coding::Recode | Coding::Words | Coding::Embedding => {
                let pairs = pairs.collect::<Result<Vec<_>>>()?;
                let (mut labels, mut codes) =
                    (Vec::new(), FxHashMap::with_capacity_and_hasher(pairs.len(), Default::default()));
                for (label, code) in pairs {
                    let code = code
                        .parse()
                        .ok()
                        .filter(|&code: &usize| code > 0)
                        .ok_or_else(|| malformed(Cell::Text(code)))?;
                    memory::check(code, size_of::<Cell>())?;
                    labels.resize(labels.len().max(code), Cell::Missing);
                    labels[code - 1] = Cell::Text(label);
                    codes.extend(
                        Key::of(typed(label, if plan.coding == Coding::Words { CellType::String } else { ty }))
                            .zip(Some(code)),
                    );
                }
                Self::Labels(labels, codes)
            }
            Coding::Bins { equal_width, .. } => {
                let mut edges = Vec::new();
                for pair in pairs {
                    let (low, high) = pair?;
                    for edge in edges.is_empty().then_some(low).into_iter().chain([high]) {
                        edges.push(edge.parse().map_err(|_| malformed(Cell::Text(edge)))?);
                    }
                }
                if edges.is_empty() {
                    bail!("the metadata holds no bins");
                }
                Self::Bins { edges, equal_width }
            }
        })
    }

    /// The number of codes.
    pub fn len(&self) -> usize {
        match self {
            Self::Number => 1,
            Self::Labels(labels, _) => labels.len(),
            Self::Hash(count) => *count,
            Self::Bins { edges, .. } => edges.len() - 1,
        }
    }

    /// NaN for a cell that is missing or of no known category.
    #[inline]
    pub fn encode(&self, cell: Cell) -> Result<f64> {
        let code = match self {
            Self::Number => cell.number()?,
            Self::Labels(_, codes) => Key::of(cell).and_then(|key| codes.get(&key)).map(|&code| code as f64),
            Self::Hash(count) => hash(cell).map(|hash| (hash.unsigned_abs() as usize % count + 1) as f64),
            Self::Bins { edges, equal_width } => cell.number()?.filter(|x| !x.is_nan()).map(|x| {
                let (count, low) = (edges.len() - 1, edges[0]);
                let bin = match equal_width {
                    true => ((x - low) / (edges[count] - low) * count as f64).ceil() as usize,
                    false => bin_of(&edges[1..], x) + 1,
                };
                bin.clamp(1, count) as f64
            }),
        };
        Ok(code.unwrap_or(f64::NAN))
    }

    /// The code of the value that missing cells take.
    pub fn encode_fill(&self, fill: &str, ty: CellType) -> Result<f64> {
        self.encode(if let Self::Number = self { Cell::Text(fill) } else { typed(fill, ty) })
    }

    /// The codes of a cell's known words, in rising order.
    pub fn encode_words(&self, cell: Cell) -> Vec<usize> {
        let Self::Labels(_, codes) = self else { return Vec::new() };
        let mut found: Vec<_> = words(cell).iter().filter_map(|word| codes.get(&Key::Text(word)).copied()).collect();
        found.sort_unstable();
        found
    }

    /// The label of a code, or the middle of its bin.
    pub fn decode(&self, code: f64) -> Cell<'a> {
        let at = (code.round() as usize).wrapping_sub(1);
        match self {
            Self::Number | Self::Hash(_) => Cell::Double(code),
            Self::Labels(labels, _) => labels.get(at).copied().unwrap_or(Cell::Missing),
            Self::Bins { edges, .. } => match edges.get(at..) {
                Some([low, high, ..]) => Cell::Double(low + (high - low) / 2.0 + (code - code.round()) * (high - low)),
                _ => Cell::Missing,
            },
        }
    }
}

/// The first bin whose upper edge reaches `x`. Among more than ten bins, of which several end at `x`, SystemDS takes
/// the one that a binary search meets first.
fn bin_of(highs: &[f64], x: f64) -> usize {
    let (mut start, mut end) = (0, highs.len());
    while start < end {
        match (start + end - 1) / 2 {
            middle if highs[middle] < x => start = middle + 1,
            middle if highs[middle] == x && highs.len() > 10 => return middle,
            middle => end = middle,
        }
    }
    start
}

/// Java's `hashCode` of a cell.
fn hash(cell: Cell) -> Option<i32> {
    let folded = |bits: u64| (bits ^ bits >> 32) as i32;
    Some(match cell {
        Cell::Missing => return None,
        Cell::Bool(x) => x.into(),
        Cell::Int(x) => i32::try_from(x).unwrap_or(folded(x as u64)),
        Cell::Float(x) => x.to_bits() as i32,
        Cell::Double(x) => folded(x.to_bits()),
        Cell::Text(text) => java::hash(text),
    })
}
