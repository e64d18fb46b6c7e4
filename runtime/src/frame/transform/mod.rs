//! The `transform*` family: from a frame to a matrix of features, and back. Encoding is fitting the metadata and
//! then applying it, so the two cannot disagree.

mod codebook;
mod plan;

use std::ops::Range;

use codebook::Codebook;
use plan::{Coding, ColumnPlan, Plan};

use super::{CELL_WORK, Cell, CellType, Column, Frame};
use crate::builtins::build;
use crate::{Context, Dense, Matrix, Result, bail, parallel};

pub fn encode(cx: &Context, frame: &Frame, spec: &str) -> Result<(Matrix, Frame)> {
    let plan = Plan::parse(cx, spec, frame)?;
    let fitted = frame.per_column(cx, |col, column| codebook::fit(&plan.columns[col], column))?;
    let rows = fitted.iter().map(|(cells, _)| cells.len()).max().unwrap_or(0);
    let column = |cells: &[String]| {
        Column::collect(CellType::String, (0..rows).map(|row| cells.get(row).map(String::as_str).into()))
    };
    let columns = fitted.iter().map(|(cells, _)| column(cells)).collect::<Result<Vec<_>>>()?;
    let mut meta = Frame::new(rows, columns).with_names(frame.names());
    fitted.into_iter().enumerate().for_each(|(col, (_, note))| *meta.note_mut(col) = note);
    Ok((apply_plan(cx, frame, &plan, &meta, None)?, meta))
}

pub fn apply(cx: &Context, frame: &Frame, spec: &str, meta: &Frame, embedding: Option<&Matrix>) -> Result<Matrix> {
    let plan = Plan::parse(cx, spec, frame)?;
    if plan.by_position || frame.names().eq(meta.names()) {
        if meta.cols() < frame.cols() && plan.columns[meta.cols()..].iter().any(|plan| plan.coding != Coding::Number) {
            bail!("the metadata has {} columns, but the frame has {}", meta.cols(), frame.cols());
        }
        // Columns that pass through need no metadata.
        let mut meta = meta.clone();
        let blank = Column::collect(CellType::String, std::iter::repeat_n(Cell::Missing, meta.rows()))?;
        meta.append_cols(&Frame::new(meta.rows(), vec![blank; frame.cols().saturating_sub(meta.cols())]))?;
        return apply_plan(cx, frame, &plan, &meta, embedding);
    }
    let positions: rustc_hash::FxHashMap<_, _> = meta.names().zip(0..).collect();
    let cols = frame
        .names()
        .map(|name| positions.get(&name).copied().ok_or_else(|| format!("the metadata has no column \"{name}\"")));
    let meta = meta.select_cols(cols.collect::<Result<Vec<usize>, _>>()?.into_iter());
    apply_plan(cx, frame, &plan, &meta, embedding)
}

/// One column of the frame, and the columns of the matrix that stand for it.
struct Feature<'a> {
    plan: &'a ColumnPlan,
    book: Codebook<'a>,
    cols: Range<usize>,
}

/// `types` are those of the cells that will be encoded; `embedded` is the width of an embedding.
fn features<'a>(
    cx: &Context,
    plan: &'a Plan,
    meta: &'a Frame,
    types: impl Fn(usize) -> CellType + Sync,
    embedded: Option<usize>,
) -> Result<Vec<Feature<'a>>> {
    let books = meta.per_column(cx, |col, cells| {
        plan.columns.get(col).map(|plan| Codebook::read(plan, cells, types(col))).transpose()
    })?;
    let mut end: usize = 0;
    let feature = |(plan, book): (&'a ColumnPlan, Codebook<'a>)| {
        let width = match (plan.coding, embedded) {
            (Coding::Embedding, Some(width)) => width,
            (Coding::Embedding, None) => bail!("word_embedding needs transformapply with embedding="),
            (Coding::Words, _) => book.len(),
            _ if plan.dummy => book.len(),
            _ => 1,
        };
        let start = end;
        end = end.saturating_add(width);
        Ok(Feature { plan, book, cols: start..end })
    };
    plan.columns.iter().zip(books.into_iter().flatten()).map(feature).collect()
}

fn width(features: &[Feature]) -> usize {
    features.last().map_or(0, |last| last.cols.end)
}

fn apply_plan(cx: &Context, frame: &Frame, plan: &Plan, meta: &Frame, embedding: Option<&Matrix>) -> Result<Matrix> {
    let features = features(cx, plan, meta, |col| frame.column(col).ty(), embedding.map(Matrix::cols))?;
    let fills = frame.per_column(cx, |col, column| {
        let Feature { plan, book, .. } = &features[col];
        match (&plan.impute, &meta.note(col).fill, embedding) {
            (_, _, Some(rows)) if plan.coding == Coding::Embedding && rows.rows() < book.len() => {
                bail!("the embedding has {} rows for {} words", rows.rows(), book.len())
            }
            (Some(_), Some(fill), _) => book.encode_fill(fill, column.ty()),
            (Some(plan::Impute::Constant(fill)), None, _) => book.encode_fill(fill, column.ty()),
            (Some(_), None, _) if column.iter().any(|cell| !cell.is_blank()) => {
                bail!("the metadata has no value to impute")
            }
            _ => Ok(f64::NAN),
        }
    })?;
    let codes = frame.map_to_dense(cx, |col, cell| {
        features[col].book.encode(cell).map(|code| if code.is_nan() { fills[col] } else { code })
    })?;
    let is_single =
        |feature: &Feature| !feature.plan.dummy && !matches!(feature.plan.coding, Coding::Words | Coding::Embedding);
    if features.iter().all(|feature| is_single(feature) && !feature.plan.omit) {
        return build::compact(cx, codes.into());
    }

    let omitted: Vec<_> = (0..frame.cols()).filter(|&col| features[col].plan.omit).collect();
    let kept: Vec<_> =
        (0..frame.rows()).filter(|&row| !omitted.iter().any(|&col| frame.get(row, col).is_blank())).collect();
    let expand = |row: usize, put: &mut dyn FnMut(usize, f64)| {
        for (col, (feature, &code)) in features.iter().zip(codes.row(kept[row])).enumerate() {
            let start = feature.cols.start;
            match (feature.plan.coding, embedding) {
                _ if is_single(feature) => put(start, code),
                (Coding::Words, _) => {
                    let codes = feature.book.encode_words(frame.get(kept[row], col));
                    codes.chunk_by(usize::eq).for_each(|same| put(start + same[0] - 1, same.len() as f64));
                }
                _ if code.is_nan() => {}
                (Coding::Embedding, Some(rows)) => {
                    rows.row(code as usize - 1).for_each_nonzero(|col, value| put(start + col, value))
                }
                _ => put(start + code as usize - 1, 1.0),
            }
        }
    };
    let shape = (kept.len(), width(&features));
    let per_row: usize = features
        .iter()
        .map(|feature| if feature.plan.coding == Coding::Embedding { feature.cols.len() } else { 1 })
        .sum();
    if cx.settings.prefers_sparse(shape.0, shape.1, shape.0.saturating_mul(per_row)) {
        return build::sparse(cx, shape, shape.0 * per_row * CELL_WORK, &|row, out| {
            expand(row, &mut |col, value| out.push(col, value))
        });
    }
    build::dense(cx, shape, |row, out| {
        out.fill(0.0);
        expand(row, &mut |col, value| out[col] = value);
    })
}

pub fn decode(cx: &Context, x: &Matrix, spec: &str, meta: &Frame) -> Result<Frame> {
    let plan = Plan::parse(cx, spec, meta)?;
    if plan.columns.iter().any(|plan| matches!(plan.coding, Coding::Words | Coding::Embedding)) {
        bail!("bag_of_words and word_embedding cannot be decoded");
    }
    let mut features = features(cx, &plan, meta, |_| CellType::String, None)?;
    if !plan.columns.iter().any(|plan| plan.dummy) {
        // The matrix may hold just the first columns, or more than the metadata describes.
        features.truncate(x.cols());
    } else if width(&features) != x.cols() {
        bail!("the metadata describes {} columns, but the matrix has {}", width(&features), x.cols());
    }
    let columns =
        parallel::map(cx, x.rows() * features.len() * CELL_WORK, &features, |Feature { plan, book, cols }| {
            let cell = |row| {
                if !plan.dummy {
                    return book.decode(x.get(row, cols.start));
                }
                let mut code = None;
                x.row(row).slice(cols.clone()).for_each_nonzero(|col, _| _ = code.get_or_insert(col + 1));
                code.map_or(Cell::Missing, |code| book.decode(code as f64))
            };
            let is_number = !plan.dummy && matches!(book, Codebook::Number | Codebook::Hash(_));
            Column::collect(if is_number { CellType::Fp64 } else { CellType::String }, (0..x.rows()).map(cell))
        });
    Ok(Frame::new(x.rows(), columns.into_iter().collect::<Result<Vec<_>>>()?).with_names(meta.names()))
}

/// For each column of the frame: its position, and the first and last of its columns in the matrix.
pub fn column_map(cx: &Context, meta: &Frame, spec: &str) -> Result<Matrix> {
    let plan = Plan::parse(cx, spec, meta)?;
    let features = features(cx, &plan, meta, |_| CellType::String, None)?;
    let cells = features.iter().zip(1..).flat_map(|(feature, col)| [col, feature.cols.start + 1, feature.cols.end]);
    Ok(Dense::from_vec(features.len(), 3, cells.map(|cell| cell as f64).collect()).into())
}

/// A row with 1 for each column of the matrix that stands for a category.
pub fn categorical_mask(cx: &Context, meta: &Frame, spec: &str) -> Result<Matrix> {
    let plan = Plan::parse(cx, spec, meta)?;
    let features = features(cx, &plan, meta, |_| CellType::String, None)?;
    let mut mask = Dense::zeros(1, width(&features))?;
    for feature in features.iter().filter(|feature| !matches!(feature.plan.coding, Coding::Number | Coding::Words)) {
        mask.values_mut()[feature.cols.clone()].fill(1.0);
    }
    Ok(mask.into())
}
