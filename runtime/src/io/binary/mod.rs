//! SystemDS's `binary` format: blocks of a matrix or frame in an uncompressed Hadoop sequence file, big-endian.

mod frame;
mod matrix;

pub use frame::write as write_frame;
pub use matrix::write as write_matrix;

use super::{Description, Part};
use crate::{Context, Result, Value, bail};

pub const MAGIC: &[u8] = b"SEQ\x06";
/// The rows and columns of a block.
pub const BLOCK: usize = 1000;
/// The mark by which Hadoop finds a record from the middle of a file. Any 16 bytes do.
const SYNC: &[u8; 16] = b"\xf1fusedml\x00\xc3\x9a\x5e\x17\xb4\x62\xd8";

/// A key and its block.
struct Record<'a> {
    part: &'a Part,
    key: Cursor<'a>,
    value: Cursor<'a>,
}

pub fn read(cx: &Context, parts: &[Part], about: &Description) -> Result<Value> {
    let (mut records, mut is_frame) = (Vec::new(), None);
    for part in parts {
        let holds_frame = scan(part, &mut records).map_err(|error| part.fault(error))?;
        if *is_frame.get_or_insert(holds_frame) != holds_frame {
            return Err(part.fault("the parts mix a matrix and a frame"));
        }
    }
    Ok(if is_frame == Some(true) { frame::read(records)?.into() } else { matrix::read(cx, &records, about)?.into() })
}

/// Adds the records of a part, and tells whether they are a frame's.
fn scan<'a>(part: &'a Part, records: &mut Vec<Record<'a>>) -> Result<bool> {
    let Some(mut file) = part.bytes().strip_prefix(MAGIC).map(Cursor) else {
        bail!("this is not SystemDS's binary format; pass format=")
    };
    let mut class = || file.byte().and_then(|length| file.take(length.into()));
    let (_, value_class) = (class()?, class()?);
    let is_frame = value_class.ends_with(b".FrameBlock");
    if !is_frame && !value_class.ends_with(b".MatrixBlock") {
        bail!("the file holds neither a matrix nor a frame");
    }
    if file.array()? != [0; 6] {
        bail!("a compressed sequence file is not supported; write it with sysds.io.compression set to none");
    }
    let sync: [u8; 16] = file.array()?;
    while !file.0.is_empty() {
        if let Some(rest) = file.0.strip_prefix(&[0xff; 4]).and_then(|rest| rest.strip_prefix(&sync)) {
            file.0 = rest;
            continue;
        }
        let (length, key_length) = (file.count()?, file.count()?);
        let mut value = Cursor(file.take(length)?);
        records.push(Record { part, key: Cursor(value.take(key_length)?), value });
    }
    Ok(is_frame)
}

/// The bytes that remain to be read. Nothing is allocated for a count before its bytes are taken.
#[derive(Clone, Copy)]
struct Cursor<'a>(&'a [u8]);

const CUT_SHORT: &str = "a block claims more than the file holds; the file is cut short or damaged";

impl<'a> Cursor<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let Some(bytes) = self.0.split_off(..length) else { bail!("{CUT_SHORT}") };
        Ok(bytes)
    }

    /// `count` items of `N` bytes.
    fn items<const N: usize>(&mut self, count: usize) -> Result<&'a [[u8; N]]> {
        Ok(self.take(count.saturating_mul(N))?.as_chunks().0)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.items(1)?[0])
    }

    fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    fn count(&mut self) -> Result<usize> {
        Ok(u32::from_be_bytes(self.array()?) as usize)
    }

    fn long(&mut self) -> Result<i64> {
        self.array().map(i64::from_be_bytes)
    }
}

fn header(key_class: &str, value_class: &str) -> Vec<u8> {
    let [key, value] = [key_class, value_class].map(|class| [&[class.len() as u8], class.as_bytes()].concat());
    [MAGIC, &key, &value, &[0; 6], SYNC].concat()
}

/// Appends a record whose key is the 1-based form of `position`.
fn push_record(out: &mut Vec<u8>, position: &[usize], block: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
    out.extend([0xff; 4].iter().chain(SYNC));
    let start = out.len();
    push_counts(out, [0, 8 * position.len()]);
    out.extend(position.iter().flat_map(|&at| (at as u64 + 1).to_be_bytes()));
    block(out)?;
    let Ok(length) = i32::try_from(out.len() - start - 8) else { bail!("a block is larger than 2 GB") };
    out[start..][..4].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

#[inline]
fn push_counts<const N: usize>(out: &mut Vec<u8>, counts: [usize; N]) {
    out.extend_from_slice(counts.map(|count| (count as u32).to_be_bytes()).as_flattened());
}
