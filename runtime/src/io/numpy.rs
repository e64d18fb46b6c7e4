//! NumPy's `.npy` arrays, and the `.npz` archives in which SciPy keeps a sparse matrix.

use std::borrow::Cow;
use std::io::{BufWriter, Cursor, Write};

use fusedml_kernel::distribute::Layout;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::entries::{Entry, Repeated, assemble, canonical};
use super::source::read_within_limit;
use super::{Part, Sink, failure, visit_cells};
use crate::builtins::build;
use crate::cluster::{self, Split};
use crate::matrix::{Buffer, Pattern, memory};
use crate::{Context, Csr, Dense, Matrix, Result, Storage, bail, ops, parallel};

const MAGIC: &[u8] = b"\x93NUMPY";
/// The cells that one task converts.
const PIECE: usize = 1 << 16;

/// An array whose bytes are all there.
struct Array<'a> {
    shape: Vec<usize>,
    by_column: bool,
    kind: TypeChar,
    size: usize,
    big_endian: bool,
    bytes: &'a [u8],
}

impl<'a> Array<'a> {
    fn parse(mut bytes: &'a [u8]) -> Result<Self> {
        let (length, text) = match bytes.strip_prefix(MAGIC) {
            Some([1, _, a, b, text @ ..]) => (u32::from_le_bytes([*a, *b, 0, 0]), text),
            Some([_, _, a, b, c, d, text @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), text),
            _ => bail!("this is not a NumPy array"),
        };
        let Some(text) = text.get(..length as usize) else { bail!("the header claims more than the file holds") };
        // The header's parser recurses, and multiplies the extents unchecked.
        let numbers = text.split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
        let is_plain = text.iter().filter(|byte| b"([{".contains(byte)).count() == 2 && text.trim_ascii().len() < 200;
        if !is_plain || numbers.clone().count() > 3 {
            bail!("only arrays of plain numbers in one or two dimensions are supported");
        }
        if numbers.map(<[u8]>::len).sum::<usize>() > 19 {
            bail!("the header claims more than the file holds");
        }
        let header = NpyHeader::from_reader(&mut bytes).map_err(failure)?;
        let DType::Plain(ty) = header.dtype() else { bail!("arrays of records are not supported") };
        let shape: Vec<_> = header.shape().iter().map(|&extent| extent as usize).collect();
        let Some(size) = ty.num_bytes().filter(|&size| size > 0) else {
            bail!("arrays of Python objects are not supported")
        };
        let claimed = shape.iter().fold(size, |bytes, &extent| bytes.saturating_mul(extent));
        if claimed != bytes.len() {
            bail!("the header claims {claimed} bytes of cells, but the file holds {}", bytes.len());
        }
        let (by_column, big_endian) = (header.order() == Order::Fortran, ty.endianness() == Endianness::Big);
        Ok(Self { shape, by_column, kind: ty.type_char(), size, big_endian, bytes })
    }

    /// Converts every cell into `out`.
    fn decode<T: Send>(&self, cx: &Context, out: &mut [T], convert: impl Fn(f64) -> T + Sync) -> Result<()> {
        macro_rules! decode {
            ($ty:ty, $to_double:expr) => {{
                let pieces = out.chunks_mut(PIECE).zip(self.bytes.as_chunks().0.chunks(PIECE));
                parallel::for_each(cx, self.bytes.len() / 4, pieces, |(out, cells)| {
                    let read =
                        |cell| if self.big_endian { <$ty>::from_be_bytes(cell) } else { <$ty>::from_le_bytes(cell) };
                    out.iter_mut().zip(cells).for_each(|(out, &cell)| *out = convert($to_double(read(cell))));
                })
            }};
        }
        match (self.kind, self.size) {
            (TypeChar::Float, 8) => decode!(f64, f64::from),
            (TypeChar::Float, 4) => decode!(f32, f64::from),
            (TypeChar::Float, 2) => decode!(u16, from_half),
            (TypeChar::Int, 8) => decode!(i64, |x| x as f64),
            (TypeChar::Int, 4) => decode!(i32, f64::from),
            (TypeChar::Int, 2) => decode!(i16, f64::from),
            (TypeChar::Int, 1) => decode!(i8, f64::from),
            (TypeChar::Uint, 8) => decode!(u64, |x| x as f64),
            (TypeChar::Uint, 4) => decode!(u32, f64::from),
            (TypeChar::Uint, 2) => decode!(u16, f64::from),
            (TypeChar::Uint | TypeChar::Bool, 1) => decode!(u8, f64::from),
            (kind, size) => bail!("the dtype {}{size} is not supported; convert it to float64", kind.to_str()),
        }
        Ok(())
    }

    fn len(&self) -> usize {
        self.bytes.len() / self.size
    }

    /// A negative or fractional index becomes one that is out of range.
    fn indices(&self, cx: &Context) -> Result<Vec<u32>> {
        let mut out = memory::indices(self.len())?;
        self.decode(cx, &mut out, |x| if f64::from(x as u32) == x { x as u32 } else { u32::MAX })?;
        Ok(out)
    }

    fn sizes(&self, cx: &Context) -> Result<Vec<usize>> {
        let mut out = memory::indices(self.len())?;
        self.decode(cx, &mut out, |x| if x as usize as f64 == x { x as usize } else { usize::MAX })?;
        Ok(out)
    }
}

fn from_half(bits: u16) -> f64 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 31), f64::from(bits & 1023) / 1024.0);
    let magnitude = match exponent {
        0 => fraction * 2_f64.powi(-14),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (1.0 + fraction) * 2_f64.powi(exponent - 15),
    };
    if bits >> 15 == 1 { -magnitude } else { magnitude }
}

/// A matrix too large for memory, read in place if the file holds it just as memory would.
pub fn map_npy(part: &Part) -> Option<Matrix> {
    let array = Array::parse(part.bytes()).ok()?;
    let is_native = (array.kind, array.size, array.big_endian) == (TypeChar::Float, 8, cfg!(target_endian = "big"));
    if !is_native || array.by_column || memory::check_with_reserve(array.bytes.len(), 1).is_ok() {
        return None;
    }
    Matrix::mapped(part.contents(), *array.shape.first()?, *array.shape.get(1).unwrap_or(&1))
}

/// An array of one dimension is a column.
pub fn read_npy(cx: &Context, bytes: &[u8]) -> Result<Matrix> {
    let array = Array::parse(bytes)?;
    let (rows, cols) = (*array.shape.first().unwrap_or(&1), *array.shape.get(1).unwrap_or(&1));
    if rows.max(cols) > bytes.len().max(u32::MAX as usize) {
        bail!("the header claims more than the file holds");
    }
    if let (layout @ Layout::Rows, own) = cluster::own_rows((rows, cols))
        && !array.by_column
    {
        let (mut part, row_bytes) = (Dense::for_overwrite(own.len(), cols)?, cols * array.size);
        let bytes = &array.bytes[own.start * row_bytes..own.end * row_bytes];
        Array { bytes, ..array }.decode(cx, part.values_mut(), |value| value)?;
        return Ok(Split::matrix(layout, (rows, cols), build::compact(cx, part.into())?));
    }
    let mut x = if array.by_column { Dense::for_overwrite(cols, rows) } else { Dense::for_overwrite(rows, cols) }?;
    array.decode(cx, x.values_mut(), |value| value)?;
    build::compact(cx, if array.by_column { ops::transpose(cx, &x.into())? } else { x.into() })
}

/// A sparse matrix in CSR, CSC or COO form, or an archive of one dense array.
pub fn read_npz(cx: &Context, bytes: &[u8]) -> Result<Matrix> {
    let archive = ZipArchive::new(Cursor::new(bytes)).map_err(failure)?;
    if archive.len() == 1 {
        return read_npy(cx, &unpack(archive, bytes, 0)?);
    }
    const NAMES: [&str; 7] = ["data", "indices", "row", "col", "indptr", "shape", "format"];
    let members = parallel::map(cx, bytes.len(), NAMES, |name| {
        let index = archive.index_for_name(&format!("{name}.npy"))?;
        Some((name, unpack(archive.clone(), bytes, index)))
    });
    let member = |name: &str| match members.iter().flatten().find(|member| member.0 == name) {
        Some((_, bytes)) => Array::parse(bytes.as_ref().map_err(|error| failure(error.message()))?),
        None => bail!("the archive has no array \"{name}\": it is neither one array nor a SciPy sparse matrix"),
    };
    let form: Vec<u8> = member("format")?.bytes.iter().copied().filter(|&byte| byte != 0).collect();
    let (rows, cols) = match member("shape")?.sizes(cx)?[..] {
        [rows, cols] if rows.max(cols) <= u32::MAX as usize => (rows, cols),
        _ => bail!("a sparse matrix has two extents, each at most {}", u32::MAX),
    };
    let mut values = Buffer::for_overwrite(member("data")?.len())?;
    member("data")?.decode(cx, &mut values, |value| value)?;
    let inside = |indices: &[u32], limit: usize| {
        indices.len() == values.len() && indices.iter().copied().reduce(u32::max).is_none_or(|at| (at as usize) < limit)
    };
    const DAMAGED: &str = "the indices do not fit the shape and the values";
    match &form[..] {
        b"csr" | b"csc" => {
            let (major, minor) = if form == b"csr" { (rows, cols) } else { (cols, rows) };
            let (offsets, columns) = (member("indptr")?.sizes(cx)?, member("indices")?.indices(cx)?);
            let spans_all = offsets.len() == major + 1 && offsets[0] == 0 && offsets[major] == values.len();
            if !spans_all || !offsets.is_sorted() || !inside(&columns, minor) {
                bail!("{DAMAGED}");
            }
            let x = canonical(Pattern { cols: minor, offsets, columns }, values, Repeated::Sum)?.into();
            if form == b"csr" { x } else { ops::transpose(cx, &x)? }.compact(cx)
        }
        b"coo" => {
            let (row, col) = (member("row")?.indices(cx)?, member("col")?.indices(cx)?);
            if !inside(&row, rows) || !inside(&col, cols) {
                bail!("{DAMAGED}");
            }
            let entries = row.into_iter().zip(col).zip(&*values).map(|((row, col), &value)| Entry { row, col, value });
            assemble(cx, (rows, cols), vec![entries.collect()], Repeated::Sum)
        }
        _ => bail!("the sparse form {} is not supported; save it with tocsr()", super::source::excerpt(&form)),
    }
}

/// A member of the archive in `bytes`, which is not copied unless it is compressed.
fn unpack<'a>(mut archive: ZipArchive<Cursor<&'a [u8]>>, bytes: &'a [u8], index: usize) -> Result<Cow<'a, [u8]>> {
    let file = archive.by_index(index).map_err(failure)?;
    let start = file.data_start().filter(|_| file.compression() == CompressionMethod::Stored);
    let Some(stored) = start.and_then(|start| bytes.get(start as usize..)?.get(..file.size() as usize)) else {
        return read_within_limit(file).map(Cow::from);
    };
    let mut crc = flate2::Crc::new();
    crc.update(stored);
    if crc.sum() != file.crc32() {
        bail!("an array does not match its checksum, so the archive is damaged");
    }
    Ok(stored.into())
}

fn header(dtype: &str, shape: &str) -> Vec<u8> {
    // NumPy aligns the cells to 64 bytes.
    let text = format!("{:117}\n", format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({shape}), }}"));
    [MAGIC, &[1, 0, text.len() as u8, 0], text.as_bytes()].concat()
}

pub fn write_npy(cx: &Context, sink: &Sink, x: &Matrix) -> Result<()> {
    write_npy_header(sink, x.shape())?;
    write_npy_rows(cx, sink, x)
}

pub fn write_npy_header(sink: &Sink, (rows, cols): (usize, usize)) -> Result<()> {
    sink.write(&header("<f8", &format!("{rows}, {cols}")))
}

pub fn write_npy_rows(cx: &Context, sink: &Sink, x: &Matrix) -> Result<()> {
    sink.write_rows(cx, x.rows(), x.rows().saturating_mul(x.cols()), |rows, out| match x.storage() {
        Storage::Dense(x) => {
            out.extend(x.values()[rows.start * x.cols()..rows.end * x.cols()].iter().flat_map(|x| x.to_le_bytes()))
        }
        Storage::Sparse(_) => rows.for_each(|row| visit_cells(x, row, |value| out.extend(value.to_le_bytes()))),
    })
}

pub fn write_npz(sink: &Sink, x: &Matrix) -> Result<()> {
    let x = match x.storage() {
        Storage::Dense(x) => &Csr::from_dense(x)?,
        Storage::Sparse(x) => x,
    };
    let mut archive = ZipWriter::new(BufWriter::new(sink.file()?));
    let long = |x: &usize| (*x as i64).to_le_bytes();
    add_member(&mut archive, "format", header("|S3", ""), &[*b"csr"], |text| *text)?;
    add_member(&mut archive, "shape", header("<i8", "2,"), &[x.rows(), x.cols()], long)?;
    let (Pattern { offsets, columns, .. }, count) = (&**x.pattern(), format!("{},", x.values().len()));
    add_member(&mut archive, "indptr", header("<i8", &format!("{},", offsets.len())), offsets, long)?;
    let dtype = if i32::try_from(x.cols()).is_ok() { "<i4" } else { "<u4" };
    add_member(&mut archive, "indices", header(dtype, &count), columns, |col| col.to_le_bytes())?;
    add_member(&mut archive, "data", header("<f8", &count), x.values(), |value| value.to_le_bytes())?;
    archive.finish().map_err(failure)?.flush().map_err(failure)
}

fn add_member<T, const N: usize>(
    archive: &mut ZipWriter<BufWriter<&std::fs::File>>,
    name: &str,
    header: Vec<u8>,
    items: &[T],
    encode: impl Fn(&T) -> [u8; N],
) -> Result<()> {
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    archive.start_file(format!("{name}.npy"), options).map_err(failure)?;
    let pieces = items.chunks(PIECE).map(|piece| piece.iter().map(&encode).collect::<Vec<_>>().into_flattened());
    std::iter::once(header).chain(pieces).try_for_each(|bytes| archive.write_all(&bytes)).map_err(failure)
}
