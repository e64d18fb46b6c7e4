//! Reading and writing files. To add a format, give it a [`Format`] and an arm in [`read()`] and in [`write()`].

mod binary;
mod cells;
mod commit;
mod csv;
mod description;
mod entries;
mod libsvm;
mod lineage;
mod list;
mod market;
mod numbers;
mod numpy;
#[cfg(feature = "parquet")]
mod parquet;
mod privacy;
mod progress;
mod ranks;
mod sink;
mod source;
#[cfg(test)]
mod tests;
mod trace;

use std::path::Path;

use commit::Commit;
pub use description::{DataType, Description, Format};
use fusedml_kernel::ScalarType;
pub use lineage::{Lineage, Replay};
pub use privacy::Privacy;
use sink::Sink;
pub use sink::replace_file;
pub use source::Part;
pub use trace::{Trace, value_checksum};

use crate::frame::{Cell, Column};
use crate::{Context, Error, Frame, Matrix, Result, Scalar, Storage, Value, bail, cluster};

/// Reads a file, or a folder of parts. What `stated` leaves open comes from the `.mtd` file, then from the data.
pub fn read(cx: &Context, path: &str, stated: Description) -> Result<Value> {
    let path = local(path)?;
    let about = stated.or_metadata(&description::metadata_path(path))?;
    if about.data_type == Some(DataType::List) {
        return list::read(cx, path, &about).map(Value::from);
    }
    let about = Description { format: about.format.or(Format::of_name(path)?), ..about };
    let parts = Part::open_all(path)?;
    cx.lineage.note_input(path, &parts)?;
    decode(cx, &parts, &about)
}

/// The value in the parts of one file.
pub fn decode(cx: &Context, parts: &[Part], about: &Description) -> Result<Value> {
    let Some(first) = parts.first() else { bail!("there is no file to read") };
    if about.data_type == Some(DataType::Scalar) {
        return read_scalar(first, about.value_type.unwrap_or(ScalarType::Double));
    }
    let format = match about.format {
        _ if first.text().starts_with(market::BANNER) => Format::MatrixMarket,
        Some(format) => format,
        None if first.bytes().starts_with(binary::MAGIC) => Format::Binary,
        None => Format::of_name(first.path())?.unwrap_or(Format::Text),
    };
    let as_frame = about.data_type == Some(DataType::Frame);
    let value: Value = match (format, parts) {
        (Format::Csv, _) => csv::read(cx, parts, about)?,
        (Format::Text, _) if as_frame => cells::read_frame(parts, about)?.into(),
        (Format::Text, _) => cells::read_matrix(cx, parts, about)?.into(),
        (Format::MatrixMarket, _) => market::read(cx, parts)?.into(),
        (Format::Libsvm, _) => libsvm::read(cx, parts, about)?.into(),
        (Format::Binary, _) => binary::read(cx, parts, about)?,
        (Format::Npy, [part]) if let Some(x) = numpy::map_npy(part) => x.into(),
        (Format::Npy, [part]) => numpy::read_npy(cx, part.bytes()).map_err(|error| part.fault(error))?.into(),
        (Format::Npz, [part]) => numpy::read_npz(cx, part.bytes()).map_err(|error| part.fault(error))?.into(),
        (Format::Npy | Format::Npz, _) => return Err(first.fault("NumPy's formats do not come in parts")),
        #[cfg(feature = "parquet")]
        (Format::Parquet, _) => parquet::read(cx, parts, as_frame)?,
        #[cfg(not(feature = "parquet"))]
        (Format::Parquet, _) => bail!("{NO_PARQUET}"),
    };
    // A stated schema overrides the types that a file gives its columns.
    let typed = |frame: Frame| -> Result<Value> {
        if about.schema.as_ref().is_none_or(Vec::is_empty) {
            return Ok(frame.into());
        }
        let types = about.column_types(first, frame.cols())?;
        let converted = frame.map_columns(cx, |col, column| Column::collect(types[col], column.iter()));
        Ok(converted.map_err(|error| first.fault(error))?.into())
    };
    // LIBSVM's `cols` leaves out the label.
    let label = usize::from(format == Format::Libsvm);
    match value {
        Value::Matrix(x) => {
            about.check(first, (x.rows(), x.cols() - label), || Some(nonzeros(&x)))?;
            Ok(if as_frame { typed(Frame::from_matrix(cx, &cluster::exchange::whole(cx, x)?)?)? } else { x.into() })
        }
        _ => {
            let frame = value.frame()?;
            about.check(first, frame.shape(), || None)?;
            match about.data_type {
                Some(DataType::Matrix) => Ok(frame.to_matrix(cx)?.into()),
                _ if format == Format::Parquet => typed(frame.clone()),
                _ => Ok(value),
            }
        }
    }
}

#[cfg(not(feature = "parquet"))]
const NO_PARQUET: &str = "Parquet files need the cargo feature `parquet`";

/// Writes a value, and beside it a `.mtd` file if its format has one or it has a label or a trace.
/// A failure leaves the old files as they were.
pub fn write(cx: &Context, value: &Value, path: &str, stated: Description) -> Result<()> {
    let path = local(path)?;
    let named = || Ok::<_, Error>(Format::of_name(path)?.filter(|format| format.is_foreign()).unwrap_or(Format::Text));
    let format = if let Value::Scalar(_) = value { Format::Text } else { stated.format.map_or_else(named, Ok)? };
    let about = Description { format: Some(format), ..stated }.of_value(value);
    let outcome = match cluster::together() {
        Some(cluster) => ranks::write(cx, cluster, value, path, &about),
        None => put(cx, value, path, &about),
    };
    outcome.map_err(|error: Error| Error::new(format!("cannot write {}: {}", path.display(), error.message())))
}

fn put(cx: &Context, value: &Value, path: &Path, about: &Description) -> Result<()> {
    match value {
        Value::List(entries) => list::write(cx, entries, path, about),
        _ => stage(cx, value, path, about)?.run(),
    }
}

fn stage(cx: &Context, value: &Value, path: &Path, about: &Description) -> Result<Commit> {
    let format = about.format.unwrap_or(Format::Text);
    let sink = Sink::create(path)?;
    match (value, format) {
        (Value::Scalar(x), _) => sink.write(format!("{}\n", Cell::from(x)).as_bytes())?,
        (Value::Frame(frame), Format::Csv) => csv::write_frame(cx, &sink, frame, about)?,
        (Value::Frame(frame), Format::Text) => cells::write_frame(cx, &sink, frame)?,
        (Value::Frame(frame), Format::Binary) => binary::write_frame(cx, &sink, frame)?,
        #[cfg(feature = "parquet")]
        (Value::Frame(frame), Format::Parquet) => parquet::write_frame(&sink, frame)?,
        (Value::Frame(frame), _) => write_matrix(cx, &sink, &frame.to_matrix(cx)?, format, about)?,
        (Value::Matrix(x), _) => write_matrix(cx, &sink, x, format, about)?,
        _ => bail!("there is no value to write"),
    }
    let has_metadata = !format.is_foreign() && format != Format::MatrixMarket;
    let receipt = about.lineage.as_ref().map(|trace| cx.lineage.receipt(trace, value));
    Commit::stage(sink, about.to_json(has_metadata, receipt).as_deref(), about.lineage.as_deref())
}

fn write_matrix(cx: &Context, sink: &Sink, x: &Matrix, format: Format, about: &Description) -> Result<()> {
    match format {
        Format::Csv => csv::write_matrix(cx, sink, x, about),
        Format::Text if about.nonzeros == Some(0) => sink.write(cells::NO_CELLS),
        Format::Text => cells::write_matrix(cx, sink, x),
        Format::MatrixMarket => market::write(cx, sink, x),
        Format::Libsvm => libsvm::write(cx, sink, x, about),
        Format::Binary => binary::write_matrix(cx, sink, x),
        Format::Npy => numpy::write_npy(cx, sink, x),
        Format::Npz => numpy::write_npz(sink, x),
        #[cfg(feature = "parquet")]
        Format::Parquet => parquet::write_matrix(sink, x),
        #[cfg(not(feature = "parquet"))]
        Format::Parquet => bail!("{NO_PARQUET}"),
    }
}

fn local(path: &str) -> Result<&Path> {
    match path.split_once("://") {
        Some(("file", path)) => Ok(Path::new(path)),
        Some((scheme, _)) => bail!("{path}: {scheme}:// is not supported; copy the file to this machine"),
        None => Ok(Path::new(path)),
    }
}

fn read_scalar(part: &Part, ty: ScalarType) -> Result<Value> {
    let text = str::from_utf8(part.text()).map_err(|_| part.fault(source::NOT_UTF8))?;
    let text = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text);
    let scalar = match (ty, Cell::Text(text).number()) {
        (ScalarType::Str, _) => text.into(),
        (ScalarType::Int, _) if let Ok(exact) = text.trim().parse() => Scalar::Int(exact),
        (_, Ok(Some(x))) => Scalar::Double(x).cast(ty)?,
        _ => {
            let text = source::excerpt(text.as_bytes());
            return Err(part.fault(format!("{text} is not a number; for a text, pass value_type=\"string\"")));
        }
    };
    Ok(scalar.into())
}

fn nonzeros(x: &Matrix) -> usize {
    if let Some((split, cluster)) = x.split().zip(cluster::together()) {
        return cluster.each([nonzeros(&split.part)]).as_flattened().iter().sum();
    }
    match x.storage() {
        Storage::Dense(x) => x.nonzeros(),
        Storage::Sparse(x) => x.values().len(),
    }
}

/// Calls `visit` with every cell of a row.
#[inline]
fn visit_cells(x: &Matrix, row: usize, mut visit: impl FnMut(f64)) {
    if let Storage::Dense(x) = x.storage() {
        return x.row(row).iter().for_each(|&value| visit(value));
    }
    let mut next = 0;
    x.row(row).for_each_nonzero(|col, value| {
        (std::mem::replace(&mut next, col + 1)..col).for_each(|_| visit(0.0));
        visit(value);
    });
    (next..x.cols()).for_each(|_| visit(0.0));
}

/// The error of a library or of the system, as one of ours.
fn failure(cause: impl std::fmt::Display) -> Error {
    Error::new(cause.to_string())
}
