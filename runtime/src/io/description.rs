//! What a script or a `.mtd` file says of a data file.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use fusedml_kernel::ScalarType;
use serde_json::{Map, Value as Json, json};

use super::{Part, Privacy, binary, commit, failure, nonzeros};
use crate::frame::CellType;
use crate::{Error, Result, Value, bail};

/// Whatever is `None` was not stated.
#[derive(Clone, Debug, Default)]
pub struct Description {
    pub data_type: Option<DataType>,
    pub value_type: Option<ScalarType>,
    pub format: Option<Format>,
    pub rows: Option<usize>,
    pub cols: Option<usize>,
    pub nonzeros: Option<usize>,
    /// The side of a block in the binary format.
    pub block: Option<usize>,
    pub schema: Option<Vec<CellType>>,
    pub separator: Option<String>,
    /// Between an index and its value, in LIBSVM.
    pub index_separator: Option<String>,
    pub decimal_comma: Option<bool>,
    pub header: Option<bool>,
    /// The lines above the table.
    pub skip: Option<usize>,
    /// The lines below it.
    pub footer: Option<usize>,
    /// Whether a matrix may have empty cells.
    pub fill: Option<bool>,
    /// The value of an empty cell.
    pub default: Option<f64>,
    /// The texts that stand for a missing value.
    pub missing: Option<Vec<String>>,
    /// Writes zeros as empty cells.
    pub sparse: bool,
    pub comment: Option<String>,
    /// The label to write.
    pub privacy: Privacy,
    /// The trace to write beside the file.
    pub lineage: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataType {
    Matrix,
    Frame,
    Scalar,
    List,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Csv,
    Text,
    MatrixMarket,
    Libsvm,
    Binary,
    Npy,
    Npz,
    Parquet,
}

/// Each format with its name, then its other extensions.
const FORMATS: [(Format, &[&str]); 8] = [
    (Format::Csv, &["csv", "tsv"]),
    (Format::Text, &["text", "ijv"]),
    (Format::MatrixMarket, &["mm", "mtx"]),
    (Format::Libsvm, &["libsvm", "svm", "svmlight"]),
    (Format::Binary, &["binary"]),
    (Format::Npy, &["npy"]),
    (Format::Npz, &["npz"]),
    (Format::Parquet, &["parquet", "pq"]),
];
const DATA_TYPES: [(DataType, &[&str]); 4] = [
    (DataType::Matrix, &["matrix"]),
    (DataType::Frame, &["frame"]),
    (DataType::Scalar, &["scalar"]),
    (DataType::List, &["list"]),
];
const VALUE_TYPES: [(ScalarType, &[&str]); 4] = [
    (ScalarType::Double, &["double", "fp64", "fp32"]),
    (ScalarType::Int, &["int", "integer", "int64", "int32"]),
    (ScalarType::Bool, &["boolean"]),
    (ScalarType::Str, &["string"]),
];

fn find<T: Copy>(table: &[(T, &[&str])], what: &str, name: &str) -> Result<T> {
    let known = table.iter().find(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name)));
    known.map(|&(item, _)| item).ok_or_else(|| {
        let names: Vec<_> = table.iter().map(|(_, names)| names[0]).collect();
        Error::new(format!("the {what} \"{name}\" is not supported; use one of {}", names.join(", ")))
    })
}

fn name<T: PartialEq>(table: &[(T, &[&'static str])], item: Option<T>) -> Option<&'static str> {
    table.iter().find(|(known, _)| Some(known) == item.as_ref()).map(|(_, names)| names[0])
}

impl DataType {
    pub fn parse(name: &str) -> Result<Self> {
        find(&DATA_TYPES, "data_type", name)
    }
}

impl Format {
    pub fn parse(name: &str) -> Result<Self> {
        find(&FORMATS, "format", name)
    }

    /// The format that a file's extension names, under any `.gz`.
    pub(super) fn of_name(path: &Path) -> Result<Option<Self>> {
        let name = path.to_string_lossy().to_ascii_lowercase();
        match name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.').unwrap_or_default().1 {
            "h5" | "hdf5" => bail!("{}: the format HDF5 is not supported", path.display()),
            "jsonl" | "ndjson" => bail!("{}: the format JSONL is not supported", path.display()),
            extension => Ok(Self::parse(extension).ok()),
        }
    }

    /// Whether it is another tool's format, which SystemDS does not write.
    pub(super) fn is_foreign(self) -> bool {
        matches!(self, Self::Npy | Self::Npz | Self::Parquet)
    }
}

pub(super) fn metadata_path(path: &Path) -> PathBuf {
    beside(path, ".mtd")
}

pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    // Collecting the components drops a folder's final slash.
    let mut name = path.components().collect::<PathBuf>().into_os_string();
    name.push(suffix);
    name.into()
}

/// The fields of a `.mtd` file, and none if there is no such file.
pub(super) fn metadata_fields(path: &Path) -> Result<Map<String, Json>> {
    match std::fs::read(path) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Map::new()),
        bytes => (bytes.map_err(failure).and_then(|bytes| commit::settle(path, parse_fields(&bytes)?)))
            .map_err(|error| fault(path, &error)),
    }
}

pub(super) fn parse_fields(bytes: &[u8]) -> Result<Map<String, Json>> {
    serde_json::from_slice(bytes.strip_prefix(super::source::BOM).unwrap_or(bytes)).map_err(failure)
}

pub(super) fn fault(path: &Path, error: &Error) -> Error {
    Error::new(format!("{}: {}", path.display(), error.message()))
}

impl Description {
    pub fn parse_value_type(name: &str) -> Result<ScalarType> {
        find(&VALUE_TYPES, "value_type", name)
    }

    pub fn parse_decimal_comma(mark: &str) -> Result<bool> {
        match mark {
            "." | "," => Ok(mark == ","),
            _ => bail!("dec is \".\" or \",\", not \"{mark}\""),
        }
    }

    /// Types between commas. `*` gives none, which makes every column a string.
    pub fn parse_schema(text: &str) -> Result<Vec<CellType>> {
        text.split(',').filter(|name| !matches!(name.trim(), "" | "*")).map(CellType::parse).collect()
    }

    /// Fills what is not stated from a `.mtd` file, if there is one.
    pub(super) fn or_metadata(self, path: &Path) -> Result<Self> {
        let mut other = Self::from_fields(&metadata_fields(path)?).map_err(|error| fault(path, &error))?;
        if self.data_type == Some(DataType::Matrix)
            && matches!(other.data_type, Some(DataType::Scalar | DataType::List))
            && let Some(kind) = name(&DATA_TYPES, other.data_type)
        {
            bail!("{} describes a {kind}; pass data_type=\"{kind}\"", path.display());
        }
        if self.default.is_some() || self.missing.is_some() {
            other.nonzeros = None;
        }
        macro_rules! merged {
            ($($field:ident)*) => { Self { $($field: self.$field.or(other.$field),)* ..self } };
        }
        Ok(merged!(data_type value_type format rows cols nonzeros block schema separator index_separator decimal_comma
            header skip footer fill default missing))
    }

    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        Self::from_fields(&parse_fields(bytes)?)
    }

    fn from_fields(fields: &Map<String, Json>) -> Result<Self> {
        let plain = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let text = |key: &str| fields.get(key).filter(|value| !value.is_null()).map(plain);
        fn parsed<T: std::str::FromStr>(key: &str, text: Option<String>) -> Result<Option<T>> {
            let parse =
                |text: String| text.to_lowercase().parse().map_err(|_| format!("\"{key}\" cannot be {text}").into());
            text.map(parse).transpose()
        }
        // A negative count is unknown.
        let count = |key| Ok::<_, Error>(parsed::<i64>(key, text(key))?.and_then(|count| count.try_into().ok()));
        let list = |key| {
            fields.get(key).map(|list| list.as_array().map_or(vec![plain(list)], |all| all.iter().map(plain).collect()))
        };
        Ok(Self {
            data_type: text("data_type").as_deref().map(DataType::parse).transpose()?,
            value_type: text("value_type")
                .filter(|name| name != "unknown")
                .as_deref()
                .map(Self::parse_value_type)
                .transpose()?,
            format: text("format").as_deref().map(Format::parse).transpose()?,
            rows: count("rows")?,
            cols: count("cols")?,
            nonzeros: count("nnz")?,
            block: count("rows_in_block")?,
            schema: list("schema").map(|names| Self::parse_schema(&names.join(","))).transpose()?,
            separator: text("sep"),
            index_separator: text("indSep"),
            decimal_comma: text("dec").as_deref().map(Self::parse_decimal_comma).transpose()?,
            skip: count("skip")?,
            footer: count("footer")?,
            header: parsed("header", text("header"))?,
            fill: parsed("fill", text("fill"))?,
            default: parsed("default", text("default"))?,
            missing: list("naStrings"),
            ..Self::default()
        })
    }

    /// Adds what a reader needs to know of `value`.
    pub(super) fn of_value(mut self, value: &Value) -> Self {
        let (data_type, shape) = match value {
            Value::Frame(frame) => (DataType::Frame, Some(frame.shape())),
            Value::Matrix(x) => (DataType::Matrix, Some(x.shape())),
            Value::List(list) => (DataType::List, Some((list.len(), 1))),
            _ => (DataType::Scalar, None),
        };
        (self.data_type, self.rows, self.cols) = (Some(data_type), shape.map(|x| x.0), shape.map(|x| x.1));
        self.value_type = value.scalar().map(|x| x.ty()).ok().or(value.matrix().map(|_| ScalarType::Double).ok());
        self.schema = value.frame().ok().map(|frame| frame.columns().map(|column| column.ty()).collect());
        self.nonzeros = value.matrix().ok().filter(|_| !self.format.is_some_and(Format::is_foreign)).map(nonzeros);
        match self.format {
            Some(Format::Csv) => {
                self.separator.get_or_insert(",".into());
                self.header.get_or_insert(false);
            }
            Some(Format::Libsvm) => {
                self.separator.get_or_insert(" ".into());
                self.index_separator.get_or_insert(":".into());
                self.cols = self.cols.map(|cols| cols.saturating_sub(1));
            }
            Some(Format::Binary) if data_type == DataType::Matrix => self.block = Some(binary::BLOCK),
            _ => {}
        }
        self
    }

    /// The text of the `.mtd` file, if there is anything to say. A format that describes itself needs no `layout`.
    pub(super) fn to_json(&self, layout: bool, receipt: Option<Json>) -> Option<String> {
        let schema = |types: &Vec<CellType>| types.iter().map(|ty| ty.name()).collect::<Vec<_>>().join(",");
        let mut fields = json!({
            "data_type": name(&DATA_TYPES, self.data_type),
            "value_type": name(&VALUE_TYPES, self.value_type),
            "format": name(&FORMATS, self.format),
            "rows": self.rows,
            "cols": self.cols,
            "nnz": self.nonzeros,
            "rows_in_block": self.block,
            "cols_in_block": self.block,
            "schema": self.schema.as_ref().map(schema),
            "sep": self.separator,
            "indSep": self.index_separator,
            "header": self.header,
            "description": self.comment,
        });
        if !layout {
            fields = json!({});
        }
        fields["privacy"] = json!((self.privacy != Privacy::None).then(|| self.privacy.name()));
        fields["lineage"] = json!(receipt);
        fields.as_object_mut()?.retain(|_, value| !value.is_null());
        (fields != json!({})).then(|| format!("{fields:#}\n"))
    }

    /// Fails if the data contradicts what is stated.
    pub(super) fn check(&self, part: &Part, shape: (usize, usize), nonzeros: impl Fn() -> Option<usize>) -> Result<()> {
        let counts = [
            ("rows", self.rows, Some(shape.0)),
            ("cols", self.cols, Some(shape.1)),
            ("nnz", self.nonzeros, self.nonzeros.and_then(|_| nonzeros())),
        ];
        for (key, stated, found) in counts {
            if let (Some(stated), Some(found)) = (stated, found)
                && stated != found
            {
                return Err(
                    part.fault(format!("the script or the .mtd file says {key}={stated}, but the data has {found}"))
                );
            }
        }
        Ok(())
    }

    /// The type of each of a frame's columns. One type stands for all.
    pub(super) fn column_types(&self, part: &Part, cols: usize) -> Result<Vec<CellType>> {
        crate::matrix::memory::check(cols, size_of::<crate::frame::Column>())?;
        match self.schema.as_deref().unwrap_or_default() {
            [] => Ok(vec![CellType::String; cols]),
            [ty] => Ok(vec![*ty; cols]),
            types if types.len() == cols => Ok(types.to_vec()),
            types => Err(part.fault(format!("the schema has {} types for {cols} columns", types.len()))),
        }
    }
}
