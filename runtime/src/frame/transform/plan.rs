//! What a transformation's spec asks of each column.

use serde_json::Value as Json;

use crate::frame::spec;
use crate::{Context, Frame, Result, bail};

pub struct Plan {
    pub columns: Vec<ColumnPlan>,
    /// Whether columns are named by position.
    pub by_position: bool,
}

#[derive(Clone, Default)]
pub struct ColumnPlan {
    pub coding: Coding,
    /// Whether its code becomes one column for each value.
    pub dummy: bool,
    /// Whether a row is left out where this column is blank.
    pub omit: bool,
    pub impute: Option<Impute>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Coding {
    #[default]
    Number,
    Recode,
    /// Into this many codes.
    Hash(usize),
    Bins {
        count: usize,
        equal_width: bool,
    },
    /// One column for each word, with its count.
    Words,
    /// Recoded, and the code replaced by a row of a matrix.
    Embedding,
}

#[derive(Clone)]
pub enum Impute {
    Mean,
    Mode,
    Constant(String),
}

const KEYS: [&str; 10] =
    ["ids", "K", "recode", "dummycode", "bin", "hash", "impute", "omit", "bag_of_words", "word_embedding"];

impl Plan {
    /// The plan for the columns of `frame`.
    pub fn parse(cx: &Context, text: &str, frame: &Frame) -> Result<Self> {
        let json = spec::parse(text)?;
        if let Some(key) =
            json.as_object().into_iter().flat_map(|fields| fields.keys()).find(|key| !KEYS.contains(&key.as_str()))
        {
            bail!("\"{key}\" is not supported in a spec; use {}", KEYS.join(", "));
        }
        let by_position = spec::flag(&json, "ids");
        let positions: rustc_hash::FxHashMap<_, _> = frame.names().zip(0..).collect();
        let mut columns = vec![ColumnPlan::default(); frame.cols()];
        // Calls `set` for each column that is listed under a key, with its item.
        let mut each = |key, set: &dyn Fn(&mut ColumnPlan, &Json) -> Result<()>| {
            for item in spec::items(&json, key)? {
                let id = item.get("id").or(item.get("name")).unwrap_or(item);
                let (named, numbered) =
                    (positions.get(&*spec::plain(id)).copied(), spec::positive(id).map(|id| id - 1));
                match if by_position { numbered.or(named) } else { named.or(numbered) } {
                    Some(col) if col < columns.len() => set(&mut columns[col], item)?,
                    Some(_) => cx.warn(&format!("the spec's column {id} is ignored: the frame has {}", frame.cols())),
                    None => bail!("the frame has no column {id}, which \"{key}\" in the spec names"),
                }
            }
            Ok(())
        };
        each("recode", &|column, _| column.code(Coding::Recode))?;
        each("hash", &|column, _| column.code(Coding::Hash(spec::count(&json, "K", None)?)))?;
        each("bag_of_words", &|column, _| column.code(Coding::Words))?;
        each("word_embedding", &|column, _| column.code(Coding::Embedding))?;
        each("bin", &|column, item| {
            let equal_width = match &*spec::text(item, "method")?.to_lowercase() {
                "equi-width" => true,
                "equi-height" | "equi-height-approx" => false,
                other => bail!("the binning method \"{other}\" is not equi-width or equi-height"),
            };
            column.code(Coding::Bins { count: spec::count(item, "numbins", Some(1))?, equal_width })
        })?;
        each("dummycode", &|column, _| {
            column.dummy = true;
            if matches!(column.coding, Coding::Hash(_) | Coding::Bins { .. }) {
                Ok(())
            } else {
                column.code(Coding::Recode)
            }
        })?;
        each("omit", &|column, _| {
            column.omit = true;
            Ok(())
        })?;
        each("impute", &|column, item| {
            column.impute = Some(match &*spec::text(item, "method")?.to_lowercase() {
                "global_mean" => Impute::Mean,
                "global_mode" => Impute::Mode,
                "constant" => Impute::Constant(spec::text(item, "value")?),
                other => bail!("the imputation method \"{other}\" is not global_mean, global_mode or constant"),
            });
            Ok(())
        })?;
        Ok(Self { columns, by_position })
    }
}

impl ColumnPlan {
    fn code(&mut self, coding: Coding) -> Result<()> {
        if ![Coding::Number, coding].contains(&std::mem::replace(&mut self.coding, coding)) {
            bail!("a column takes only one of recode, bin, hash, bag_of_words and word_embedding");
        }
        Ok(())
    }
}
