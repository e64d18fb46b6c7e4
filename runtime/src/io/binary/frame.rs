//! The blocks of a frame in the binary format.

use super::{BLOCK, CUT_SHORT, Cursor, Record, header, push_counts, push_record};
use crate::frame::{Cell, CellType, Column};
use crate::io::Sink;
use crate::{Context, Frame, Result, bail};

/// Each type with its code in a schema, and the code of its array.
const CODES: [(CellType, u8, u8); 7] = [
    (CellType::Fp32, 3, 5),
    (CellType::Fp64, 4, 6),
    (CellType::Int32, 5, 3),
    (CellType::Int64, 6, 4),
    (CellType::Boolean, 7, BOOLEANS),
    (CellType::String, 8, 0),
    (CellType::Character, 12, 7),
];
const BOOLEANS: u8 = 1;
const BITS: u8 = 2;
/// An array, then booleans that tell which of its cells are present.
const OPTIONAL: u8 = 9;

pub(super) fn read(records: Vec<Record>) -> Result<Frame> {
    let blocks = records.into_iter().map(|Record { part, mut key, value }| {
        key.long().and_then(|row| Ok((row, part, read_block(value)?))).map_err(|error| part.fault(error))
    });
    let mut blocks = blocks.collect::<Result<Vec<_>>>()?;
    blocks.sort_by_key(|block| block.0);
    let mut frame = Frame::default();
    for (row, part, block) in blocks {
        if row != frame.rows() as i64 + 1 {
            return Err(part.fault(format!("the block at row {} is missing", frame.rows() + 1)));
        }
        frame.append_rows(&block).map_err(|error| part.fault(error))?;
    }
    Ok(frame)
}

fn read_block(mut body: Cursor) -> Result<Frame> {
    let (rows, cols, is_plain) = (body.count()?, body.count()?, body.byte()? != 0);
    let (mut columns, mut names, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..cols {
        let code = body.byte()? as i8;
        let Some(&(ty, ..)) = CODES.iter().find(|known| known.1 == code.unsigned_abs()) else {
            bail!("columns of kind {code} are not supported")
        };
        if !is_plain {
            names.push(read_text(&mut body)?);
            notes.push((body.long()?, read_text(&mut body)?));
        }
        columns.push(match rows == 0 {
            true => Column::new(ty),
            false if code < 0 => bail!("a column claims {rows} cells, but holds none"),
            false if body.0.first() == Some(&OPTIONAL) => {
                body.byte()?;
                let (cells, present) = (read_array(&mut body, rows)?, read_array(&mut body, rows)?);
                let cells = cells.iter().zip(present.iter());
                Column::collect(
                    ty,
                    cells.map(|(cell, present)| if present == Cell::Bool(true) { cell } else { Cell::Missing }),
                )?
            }
            false => read_array(&mut body, rows)?,
        });
    }
    let mut frame = Frame::new(rows, columns).with_names(names);
    for (col, (codes, fill)) in notes.into_iter().enumerate() {
        frame.note_mut(col).codes = codes.try_into().ok();
        frame.note_mut(col).set_from_text(true, &fill);
    }
    Ok(frame)
}

fn read_array(body: &mut Cursor, rows: usize) -> Result<Column> {
    let code = body.byte()?;
    if code == BITS {
        let (_, count) = (body.count()?, body.count()?);
        let words = body.items(count)?;
        if words.len() * 64 < rows {
            bail!("{CUT_SHORT}");
        }
        let bit = |row: usize| Cell::Bool(u64::from_be_bytes(words[row / 64]) >> (row % 64) & 1 == 1);
        return Column::collect(CellType::Boolean, (0..rows).map(bit));
    }
    let Some(&(ty, ..)) = CODES.iter().find(|known| known.2 == code) else {
        bail!("arrays of kind {code} are not supported")
    };
    if ty == CellType::String {
        body.long()?;
    }
    let mut column = Column::new(ty);
    for _ in 0..rows {
        let text;
        column.push(match ty {
            CellType::Boolean => Cell::Bool(body.byte()? != 0),
            CellType::Int32 => Cell::Int(i32::from_be_bytes(body.array()?).into()),
            CellType::Int64 => Cell::Int(body.long()?),
            CellType::Fp32 => Cell::Float(f32::from_be_bytes(body.array()?)),
            CellType::Fp64 => Cell::Double(f64::from_be_bytes(body.array()?)),
            CellType::Character | CellType::String => {
                text = if ty == CellType::String {
                    read_text(body)?
                } else {
                    String::from_utf16_lossy(&[u16::from_be_bytes(body.array()?)])
                };
                if text.is_empty() { Cell::Missing } else { Cell::Text(&text) }
            }
        })?;
    }
    Ok(column)
}

/// Java's modified UTF-8, in which each UTF-16 unit is encoded by itself.
fn read_text(body: &mut Cursor) -> Result<String> {
    let length = u16::from_be_bytes(body.array()?);
    let units = body.take(length.into())?.chunk_by(|_, next| next & 0xc0 == 0x80).map(|bytes| {
        let lead = u16::from(bytes[0] & [0x7f, 0x1f, 0x0f][bytes.len().min(3) - 1]);
        bytes[1..].iter().fold(lead, |unit, byte| unit << 6 | u16::from(byte & 0x3f))
    });
    Ok(char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
}

fn push_text(out: &mut Vec<u8>, text: &str) -> Result<()> {
    let start = out.len();
    out.extend([0; 2]);
    for unit in text.encode_utf16() {
        let tail = |shift: u16| 0x80 | (unit >> shift & 0x3f) as u8;
        match unit {
            1..0x80 => out.push(unit as u8),
            0 | 0x80..0x800 => out.extend([0xc0 | (unit >> 6) as u8, tail(0)]),
            _ => out.extend([0xe0 | (unit >> 12) as u8, tail(6), tail(0)]),
        }
    }
    let Ok(length) = u16::try_from(out.len() - start - 2) else {
        bail!("a text in the binary format has at most 65535 bytes")
    };
    out[start..][..2].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

pub fn write(cx: &Context, sink: &Sink, frame: &Frame) -> Result<()> {
    sink.write(&header("org.apache.hadoop.io.LongWritable", "org.apache.sysds.runtime.frame.data.FrameBlock"))?;
    sink.write_pieces(cx, frame.rows().div_ceil(BLOCK).max(1), frame.rows() * frame.cols(), |block, out| {
        let rows = block * BLOCK..frame.rows().min((block + 1) * BLOCK);
        push_record(out, &[rows.start], |out| {
            push_counts(out, [rows.len(), frame.cols()]);
            out.push(0);
            for (col, column) in frame.columns().enumerate() {
                let (ty, schema_code, array_code) =
                    CODES.into_iter().find(|known| known.0 == column.ty()).unwrap_or(CODES[0]);
                out.push(schema_code);
                push_text(out, &frame.name(col))?;
                out.extend(frame.note(col).to_texts().0.to_be_bytes());
                push_text(out, frame.note(col).fill.as_deref().unwrap_or_default())?;
                if !rows.is_empty() {
                    push_array(out, ty, array_code, rows.clone().map(|row| column.get(row)))?;
                }
            }
            Ok(())
        })
    })
}

fn push_array<'a>(
    out: &mut Vec<u8>,
    ty: CellType,
    code: u8,
    cells: impl Iterator<Item = Cell<'a>> + Clone,
) -> Result<()> {
    let is_optional = ty != CellType::String && cells.clone().any(|cell| cell == Cell::Missing);
    out.extend(is_optional.then_some(OPTIONAL));
    out.push(code);
    if ty == CellType::String {
        // SystemDS's estimate of its memory, which it makes anew if this is negative.
        out.extend((-1_i64).to_be_bytes());
    }
    for cell in cells.clone() {
        let text = if let Cell::Text(text) = cell { text } else { "" };
        let number = || cell.number().map(Option::unwrap_or_default);
        match (ty, cell) {
            (CellType::String, _) => push_text(out, text)?,
            (CellType::Character, _) => out.extend(text.encode_utf16().next().unwrap_or(0).to_be_bytes()),
            (CellType::Boolean, _) => out.push(number()? as u8),
            (CellType::Int32, _) => out.extend((number()? as i32).to_be_bytes()),
            (CellType::Int64, Cell::Int(x)) => out.extend(x.to_be_bytes()),
            (CellType::Fp32, _) => out.extend((number()? as f32).to_be_bytes()),
            (CellType::Int64 | CellType::Fp64, _) => out.extend(number()?.to_be_bytes()),
        }
    }
    if is_optional {
        out.push(BOOLEANS);
        out.extend(cells.map(|cell| u8::from(cell != Cell::Missing)));
    }
    Ok(())
}
