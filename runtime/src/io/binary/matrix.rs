//! The blocks of a matrix in the binary format.

use super::{BLOCK, Cursor, Record, header, push_counts, push_record};
use crate::builtins::build;
use crate::io::entries::{Entry, Repeated, assemble};
use crate::io::{Description, Part, Sink};
use crate::{Context, Dense, Matrix, Result, Storage, bail, parallel};

const EMPTY: u8 = 0;
/// A row, a column and a value for each cell.
const COORDINATES: u8 = 1;
/// For each row, a count and then columns with their values.
const SPARSE: u8 = 2;
const DENSE: u8 = 3;

#[derive(Clone, Copy)]
struct Block<'a> {
    part: &'a Part,
    /// The position of its first cell in the matrix.
    origin: (usize, usize),
    shape: (usize, usize),
    kind: u8,
    body: Cursor<'a>,
}

pub(super) fn read(cx: &Context, records: &[Record], about: &Description) -> Result<Matrix> {
    let side = about.block.filter(|&side| side > 0).unwrap_or(BLOCK).min(u32::MAX as usize);
    let blocks = records.iter().map(|record| Block::parse(record, side).map_err(|error| record.part.fault(error)));
    let mut blocks = blocks.collect::<Result<Vec<_>>>()?;
    blocks.retain(|block| block.shape.0 > 0 && block.shape.1 > 0);
    blocks.sort_by_key(|block| block.origin);
    // Blocks of zeros may be left out. More than stated is reported with the other contradictions.
    let rows = blocks.iter().map(|block| block.origin.0 + block.shape.0).chain(about.rows).max().unwrap_or(0);
    let cols = blocks.iter().map(|block| block.origin.1 + block.shape.1).chain(about.cols).max().unwrap_or(0);
    let is_whole = |block: &Block| block.shape == (side.min(rows - block.origin.0), side.min(cols - block.origin.1));
    if let Some(block) = blocks.iter().find(|block| block.kind != EMPTY && !is_whole(block)) {
        let (height, width) = block.shape;
        return Err(block.part.fault(format!(
            "a block of {height} x {width} does not fit {rows} x {cols} cells in blocks of {side}; check rows=, cols= and \
             rows_in_block=, or the .mtd file"
        )));
    }
    let cells = blocks.iter().map(|block| block.body.0.len() / 8).sum();
    if cx.settings.prefers_sparse(rows, cols, cells) {
        let pieces = parallel::map(cx, cells, &blocks, |block| {
            let mut entries = Vec::with_capacity(block.body.0.len() / 12);
            block.visit(|row, col, value| {
                entries.extend((value != 0.0).then_some(Entry { row: row as u32, col: col as u32, value }))
            })?;
            Ok(entries)
        });
        return assemble(cx, (rows, cols), pieces.into_iter().collect::<Result<_>>()?, Repeated::Last);
    }
    let mut x = Dense::zeros(rows, cols)?;
    let bands = x.values_mut().chunks_mut(side.saturating_mul(cols).max(1)).enumerate();
    let done = parallel::map(cx, cells, bands, |(band, out)| {
        let top = band * side;
        let mut inside = blocks[blocks.partition_point(|block| block.origin.0 < top)..]
            .iter()
            .take_while(|block| block.origin.0 == top);
        inside.try_for_each(|block| block.visit(|row, col, value| out[(row - top) * cols + col] = value))
    });
    done.into_iter().collect::<Result<()>>()?;
    build::compact(cx, x.into())
}

impl<'a> Block<'a> {
    fn parse(record: &Record<'a>, side: usize) -> Result<Self> {
        let Record { part, mut key, value: mut body } = *record;
        let shape = (body.count()?, body.count()?);
        let mut start = |extent: usize| {
            let start = usize::try_from(key.long()?.wrapping_sub(1)).ok().and_then(|index| index.checked_mul(side));
            match start {
                Some(start) if extent <= side && start <= u32::MAX as usize - extent => Ok(start),
                _ => bail!("a block lies outside the matrix; for another block size pass rows_in_block="),
            }
        };
        let origin: Result<_> = start(shape.0).and_then(|row| Ok((row, start(shape.1)?)));
        let kind = body.byte()?;
        if kind == DENSE {
            body.clone().items::<8>(shape.0 * shape.1)?;
        }
        Ok(Self { part, origin: origin?, shape, kind, body })
    }

    /// Calls `visit` with the row and column in the matrix, and the value, of each stored cell.
    #[inline]
    fn visit(&self, mut visit: impl FnMut(usize, usize, f64)) -> Result<()> {
        let (Self { origin: (top, left), shape: (rows, cols), .. }, mut body) = (*self, self.body);
        let mut visit_all = || {
            if self.kind == DENSE {
                for (row, cells) in body.items(rows * cols)?.chunks(cols).enumerate() {
                    cells
                        .iter()
                        .enumerate()
                        .for_each(|(col, &cell)| visit(top + row, left + col, f64::from_be_bytes(cell)));
                }
                return Ok(());
            }
            let mut cell = |body: &mut Cursor, row: usize, has_col: bool| {
                let (col, value) = (if has_col { body.count()? } else { 0 }, f64::from_be_bytes(body.array()?));
                if row >= rows || col >= cols {
                    bail!("a cell lies outside its block");
                }
                visit(top + row, left + col, value);
                Ok(())
            };
            match self.kind {
                EMPTY => Ok(()),
                COORDINATES => {
                    (0..body.count()?).try_for_each(|_| body.count().and_then(|row| cell(&mut body, row, cols > 1)))
                }
                SPARSE => {
                    body.take(if rows * cols > i32::MAX as usize { 8 } else { 4 })?;
                    (0..rows).try_for_each(|row| (0..body.count()?).try_for_each(|_| cell(&mut body, row, true)))
                }
                kind => bail!("blocks of kind {kind} are not supported"),
            }
        };
        visit_all().map_err(|error| self.part.fault(error))
    }
}

pub fn write(cx: &Context, sink: &Sink, x: &Matrix) -> Result<()> {
    const CLASSES: &str = "org.apache.sysds.runtime.matrix.data";
    sink.write(&header(&format!("{CLASSES}.MatrixIndexes"), &format!("{CLASSES}.MatrixBlock")))?;
    let (bands, across) = (x.rows().div_ceil(BLOCK), x.cols().div_ceil(BLOCK));
    let spans = |band: usize, at: usize| {
        (band * BLOCK..x.rows().min((band + 1) * BLOCK), at * BLOCK..x.cols().min((at + 1) * BLOCK))
    };
    if let Storage::Dense(x) = x.storage() {
        return sink.write_pieces(cx, bands * across, x.values().len(), |piece, out| {
            let (rows, cols) = spans(piece / across, piece % across);
            push_record(out, &[piece / across, piece % across], |out| {
                push_counts(out, [rows.len(), cols.len()]);
                out.push(DENSE);
                rows.for_each(|row| out.extend(x.row(row)[cols.clone()].iter().flat_map(|value| value.to_be_bytes())));
                Ok(())
            })
        });
    }
    sink.write_pieces(cx, bands, x.stored_len(), |band, out| {
        // The last block is written even if it is empty, since it tells the shape.
        let mut blocks = std::collections::BTreeMap::from_iter(across.checked_sub(1).map(|last| (last, Vec::new())));
        for row in spans(band, 0).0 {
            x.row(row).for_each_nonzero(|col, value| {
                blocks.entry(col / BLOCK).or_default().push((row % BLOCK, col % BLOCK, value))
            });
        }
        blocks.into_iter().try_for_each(|(at, cells)| {
            let (rows, cols) = spans(band, at);
            push_record(out, &[band, at], |out| {
                push_counts(out, [rows.len(), cols.len()]);
                out.push(if cells.is_empty() { EMPTY } else { COORDINATES });
                if !cells.is_empty() {
                    push_counts(out, [cells.len()]);
                }
                for (row, col, value) in cells {
                    if cols.len() > 1 {
                        push_counts(out, [row, col])
                    } else {
                        push_counts(out, [row])
                    }
                    out.extend(value.to_be_bytes());
                }
                Ok(())
            })
        })
    })
}
