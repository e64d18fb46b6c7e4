//! Apache Parquet files of flat columns.

use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use parquet::basic::{Compression, ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::column::page::PageReader;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{BoolType, ByteArrayType, DataType, DoubleType, FloatType, Int32Type, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::{ColumnDescPtr, Type};

use super::progress::Progress;
use super::source::NOT_UTF8;
use super::{Part, Sink, failure};
use crate::builtins::build;
use crate::frame::{CELL_WORK, Cell, CellType, Column};
use crate::{Context, Dense, Error, Frame, Matrix, Result, Value, bail, parallel};

/// The cells that are decoded, or gathered for writing, at once.
const BATCH_CELLS: usize = 1 << 20;
const GROUP_ROWS: usize = 1 << 17;

impl From<ParquetError> for Error {
    fn from(cause: ParquetError) -> Self {
        failure(cause)
    }
}

/// A row group's columns, ready to be decoded.
struct Group<'a> {
    part: &'a Part,
    rows: usize,
    columns: Vec<Decoder>,
}

struct Decoder {
    about: ColumnDescPtr,
    reader: ColumnReader,
}

/// A null is NaN in a matrix, and missing in a frame.
pub fn read(cx: &Context, parts: &[Part], as_frame: bool) -> Result<Value> {
    let (mut groups, mut schema) = (Vec::new(), None);
    for part in parts {
        let found = guarded(|| open(part, &mut groups)).map_err(|error| part.fault(error))?;
        if *schema.get_or_insert_with(|| found.clone()) != found {
            return Err(part.fault("its columns differ from those of the first part"));
        }
    }
    let schema = schema.unwrap_or_default();
    let rows = groups.iter().fold(0, |rows: usize, group| rows.saturating_add(group.rows));
    Ok(if as_frame {
        read_frame(cx, groups, schema)?.into()
    } else {
        read_matrix(cx, groups, rows, schema.len())?.into()
    })
}

/// The library panics on some damaged pages. This makes that an error, and keeps the panic's report off stderr.
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static IS_GUARDED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    static HOOK: Once = Once::new();
    if cfg!(panic = "unwind") {
        HOOK.call_once(|| {
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                if !IS_GUARDED.get() {
                    report(info);
                }
            }));
        });
    }
    IS_GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    IS_GUARDED.set(false);
    outcome.unwrap_or_else(|_| bail!("the file is damaged"))
}

/// Adds the row groups of a part, and returns the names and types of its columns.
fn open<'a>(part: &'a Part, groups: &mut Vec<Group<'a>>) -> Result<Vec<(String, CellType)>> {
    let file = SerializedFileReader::new(bytes::Bytes::from_owner(part.clone()))?;
    let all = file.metadata().file_metadata().schema_descr().columns().iter().enumerate();
    // pandas keeps its row labels in a column of their own.
    let kept: Vec<_> = all.filter(|(_, about)| !about.name().starts_with("__index_level_")).collect();
    for at in 0..file.num_row_groups() {
        let group = file.get_row_group(at)?;
        let rows = group.metadata().num_rows();
        let decoder = |&(col, about): &(usize, &ColumnDescPtr)| {
            let chunk = group.metadata().column(col);
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
            let size = chunk.compressed_size();
            if rows < 0
                || chunk.num_values() < rows
                || start.min(size) < 0
                || start.saturating_add(size) as usize > part.bytes().len()
                || cells_in_pages(&mut *group.get_column_page_reader(col)?)? < rows as usize
            {
                bail!("the footer claims more than the file holds");
            }
            Ok(Decoder { about: about.clone(), reader: group.get_column_reader(col)? })
        };
        groups.push(Group {
            part,
            rows: rows.max(0) as usize,
            columns: kept.iter().map(decoder).collect::<Result<_>>()?,
        });
    }
    kept.iter().map(|(_, about)| Ok((about.name().to_owned(), cell_type(about)?))).collect()
}

/// Reads only the pages' headers.
fn cells_in_pages(pages: &mut dyn PageReader) -> Result<usize> {
    let mut cells = 0_usize;
    while let Some(page) = pages.peek_next_page()? {
        cells = cells.saturating_add(page.num_levels.filter(|_| !page.is_dict).unwrap_or(0));
        pages.skip_next_page()?;
    }
    Ok(cells)
}

fn cell_type(about: &ColumnDescPtr) -> Result<CellType> {
    Ok(match (about.physical_type(), about.converted_type()) {
        _ if about.path().parts().len() > 1 || about.max_rep_level() > 0 => {
            bail!("the column {} is nested", about.path())
        }
        (_, ConvertedType::DECIMAL) | (Physical::INT64, ConvertedType::UINT_64) | (Physical::DOUBLE, _) => {
            CellType::Fp64
        }
        (Physical::BOOLEAN, _) => CellType::Boolean,
        (Physical::INT64 | Physical::INT96, _) | (Physical::INT32, ConvertedType::UINT_32) => CellType::Int64,
        (Physical::INT32, _) => CellType::Int32,
        (Physical::FLOAT, _) => CellType::Fp32,
        (Physical::BYTE_ARRAY, _) => CellType::String,
        (other, _) => bail!("the column {} has the type {other}, which is not supported", about.path()),
    })
}

impl Decoder {
    /// Calls `visit` with each of the next `rows` cells.
    fn decode(&mut self, part: &Part, rows: usize, visit: impl FnMut(Cell) -> Result<()>) -> Result<()> {
        let (about, converted) = (&self.about, self.about.converted_type());
        let scale = (converted == ConvertedType::DECIMAL).then(|| 10_f64.powi(about.type_scale()));
        let whole = |x: i64| Ok(scale.map_or(Cell::Int(x), |scale| Cell::Double(x as f64 / scale)));
        let decimal = |bytes: &[u8]| {
            let sign = if bytes.first().is_some_and(|&byte| byte >= 0x80) { 0xff } else { 0 };
            let magnitude = bytes.iter().fold(0.0, |sum, &byte| sum * 256.0 + f64::from(byte ^ sign));
            Ok(Cell::Double(if sign == 0 { magnitude } else { -1.0 - magnitude } / scale.unwrap_or(1.0)))
        };
        let decoded = guarded(|| match &mut self.reader {
            ColumnReader::BoolColumnReader(reader) => decode(reader, rows, visit, |&x| Ok(Cell::Bool(x))),
            ColumnReader::Int32ColumnReader(reader) if converted == ConvertedType::UINT_32 => {
                decode(reader, rows, visit, |&x| whole((x as u32).into()))
            }
            ColumnReader::Int32ColumnReader(reader) => decode(reader, rows, visit, |&x| whole(x.into())),
            ColumnReader::Int64ColumnReader(reader) if converted == ConvertedType::UINT_64 => {
                decode(reader, rows, visit, |&x| Ok(Cell::Double(x as u64 as f64)))
            }
            ColumnReader::Int64ColumnReader(reader) => decode(reader, rows, visit, |&x| whole(x)),
            ColumnReader::FloatColumnReader(reader) => decode(reader, rows, visit, |&x| Ok(Cell::Float(x))),
            ColumnReader::DoubleColumnReader(reader) => decode(reader, rows, visit, |&x| Ok(Cell::Double(x))),
            ColumnReader::ByteArrayColumnReader(reader) => decode(reader, rows, visit, |x| match scale {
                Some(_) => decimal(x.data()),
                None => str::from_utf8(x.data()).map(Cell::Text).map_err(|_| Error::new(NOT_UTF8)),
            }),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => decode(reader, rows, visit, |x| decimal(x.data())),
            ColumnReader::Int96ColumnReader(reader) => decode(reader, rows, visit, |x| Ok(Cell::Int(x.to_nanos()))),
        });
        decoded.map_err(|error| part.fault(format!("column {}: {error}", about.path())))
    }
}

fn decode<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    mut rows: usize,
    mut visit: impl FnMut(Cell) -> Result<()>,
    cell: impl Fn(&T::T) -> Result<Cell>,
) -> Result<()> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    while rows > 0 {
        levels.clear();
        values.clear();
        let (read, ..) = reader.read_records(rows.min(1 << 13), Some(&mut levels), None, &mut values)?;
        if read == 0 {
            bail!("the footer claims more rows than the file holds");
        }
        rows -= read;
        if values.len() == read {
            values.iter().try_for_each(|value| visit(cell(value)?))?;
        } else {
            let mut values = values.iter();
            levels.iter().try_for_each(|&level| {
                visit((level > 0).then(|| values.next()).flatten().map_or(Ok(Cell::Missing), &cell)?)
            })?;
        }
    }
    Ok(())
}

fn read_frame(cx: &Context, groups: Vec<Group>, schema: Vec<(String, CellType)>) -> Result<Frame> {
    let mut columns: Vec<_> = schema.iter().map(|&(_, ty)| Column::new(ty)).collect();
    for Group { part, rows, columns: decoders } in groups {
        let cells = rows.saturating_mul(schema.len());
        crate::matrix::memory::check(cells, size_of::<Cell>())?;
        let done =
            parallel::map(cx, cells * CELL_WORK, decoders.into_iter().zip(&mut columns), |(mut decoder, column)| {
                decoder.decode(part, rows, |cell| column.push(cell))
            });
        done.into_iter().collect::<Result<()>>()?;
    }
    Ok(Frame::new(columns.first().map_or(0, Column::len), columns).with_names(schema.iter().map(|(name, _)| name)))
}

/// Decodes a batch of rows column by column, then turns it into the matrix's rows.
fn read_matrix(cx: &Context, groups: Vec<Group>, rows: usize, cols: usize) -> Result<Matrix> {
    let (mut x, progress) = (Dense::for_overwrite(if cols == 0 { 0 } else { rows }, cols)?, Progress::new(rows));
    let (mut rest, mut batch) = (x.values_mut(), vec![Vec::new(); cols]);
    for Group { part, rows, mut columns } in groups.into_iter().filter(|_| cols > 0) {
        for out in rest.split_off_mut(..rows * cols).unwrap_or_default().chunks_mut(BATCH_CELLS.div_ceil(cols) * cols) {
            let done =
                parallel::map(cx, out.len() * CELL_WORK, columns.iter_mut().zip(&mut batch), |(decoder, cells)| {
                    cells.clear();
                    decoder.decode(part, out.len() / cols, |cell| {
                        let number =
                            cell.number().map_err(|error| Error::new(format!("{error}; pass data_type=\"frame\"")))?;
                        cells.push(number.unwrap_or(f64::NAN));
                        Ok(())
                    })
                });
            done.into_iter().collect::<Result<()>>()?;
            progress.advance(part.path(), out.len() / cols);
            const TILE_ROWS: usize = 256;
            parallel::for_each(cx, out.len(), out.chunks_mut(TILE_ROWS * cols).enumerate(), |(tile, out)| {
                for (col, cells) in batch.iter().enumerate() {
                    out.chunks_mut(cols).zip(&cells[tile * TILE_ROWS..]).for_each(|(row, &cell)| row[col] = cell);
                }
            });
        }
    }
    build::compact(cx, x.into())
}

pub fn write_matrix(sink: &Sink, x: &Matrix) -> Result<()> {
    // Neighbouring columns share cache lines, so they are gathered together.
    const TOGETHER: usize = 8;
    let mut gathered: [Vec<f64>; TOGETHER] = Default::default();
    let schema = (1..=x.cols()).map(|col| (format!("C{col}"), CellType::Fp64));
    write(sink, schema, Repetition::REQUIRED, x.rows(), |rows, col, writer| {
        if col % TOGETHER == 0 {
            gathered.iter_mut().for_each(Vec::clear);
            rows.for_each(|row| {
                (col..x.cols()).zip(&mut gathered).for_each(|(col, cells)| cells.push(x.get(row, col)))
            });
        }
        writer.typed::<DoubleType>().write_batch(&gathered[col % TOGETHER], None, None)
    })
}

pub fn write_frame(sink: &Sink, frame: &Frame) -> Result<()> {
    let schema = frame.names().zip(frame.columns()).map(|(name, column)| (name.into_owned(), column.ty()));
    write(sink, schema, Repetition::OPTIONAL, frame.rows(), |rows, col, writer| {
        let cells = rows.map(|row| frame.get(row, col));
        let levels: Vec<_> = cells.clone().map(|cell| i16::from(cell != Cell::Missing)).collect();
        macro_rules! write_as {
            ($ty:ty, $cell:pat => $value:expr) => {{
                let values: Vec<_> =
                    cells.filter_map(|cell| if let $cell = cell { Some($value) } else { None }).collect();
                writer.typed::<$ty>().write_batch(&values, Some(&levels), None)
            }};
        }
        match frame.column(col).ty() {
            CellType::Boolean => write_as!(BoolType, Cell::Bool(x) => x),
            CellType::Int32 => write_as!(Int32Type, Cell::Int(x) => x as i32),
            CellType::Int64 => write_as!(Int64Type, Cell::Int(x) => x),
            CellType::Fp32 => write_as!(FloatType, Cell::Float(x) => x),
            CellType::Fp64 => write_as!(DoubleType, Cell::Double(x) => x),
            CellType::Character | CellType::String => write_as!(ByteArrayType, Cell::Text(x) => x.into()),
        }
    })
}

/// Calls `write_column` for each column of each group of rows, in order.
fn write(
    sink: &Sink,
    schema: impl Iterator<Item = (String, CellType)>,
    repetition: Repetition,
    rows: usize,
    mut write_column: impl FnMut(Range<usize>, usize, &mut SerializedColumnWriter) -> Result<usize, ParquetError>,
) -> Result<()> {
    let fields = schema.map(|(name, ty)| {
        let physical = match ty {
            CellType::Boolean => Physical::BOOLEAN,
            CellType::Int32 => Physical::INT32,
            CellType::Int64 => Physical::INT64,
            CellType::Fp32 => Physical::FLOAT,
            CellType::Fp64 => Physical::DOUBLE,
            CellType::Character | CellType::String => Physical::BYTE_ARRAY,
        };
        let logical = (physical == Physical::BYTE_ARRAY).then_some(LogicalType::String);
        Type::primitive_type_builder(&name, physical)
            .with_repetition(repetition)
            .with_logical_type(logical)
            .build()
            .map(Arc::new)
    });
    let schema = Type::group_type_builder("schema").with_fields(fields.collect::<Result<_, _>>()?).build()?;
    // The doubles of a matrix seldom repeat, so a dictionary would only cost time.
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(repetition == Repetition::OPTIONAL)
        .set_statistics_enabled(EnabledStatistics::None);
    let out: BufWriter<&File> = BufWriter::with_capacity(1 << 16, sink.file()?);
    let mut file = SerializedFileWriter::new(out, schema.into(), properties.build().into())?;
    for start in (0..rows).step_by(GROUP_ROWS) {
        let (mut group, mut col) = (file.next_row_group()?, 0);
        while let Some(mut writer) = group.next_column()? {
            write_column(start..rows.min(start + GROUP_ROWS), col, &mut writer)?;
            writer.close()?;
            col += 1;
        }
        group.close()?;
    }
    file.into_inner()?.into_inner().map(drop).map_err(failure)
}
