//! The short way for dense operands that fit in the caches. Each pass is one tile, and all that a sweep would work out
//! at every call is recorded once, as a list of actions. Nothing is allocated but new results.
//!
//! An action finds its cells by address. That is sound because a tape first checks that the operands have the shapes
//! and bounds that it was recorded for, and because no action but a loop is given the same cells to read and to write.
#![allow(unsafe_code)]

mod frame;
mod record;

use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use fusedml_kernel::tile::by_element;
use fusedml_kernel::{Fold, Term};

use self::frame::Frame;
use super::leaf::Leaf;
use super::loops::LoopKernel;
use super::workspace::Workspace;
use super::{Operands, Output, sweep};
use crate::matrix::{Buffer, memory};
use crate::{Context, Dense, Element, Result, Settings};

/// The most numbers and bases of a tape; and the most results, and streams of a loop.
const NUMBERS: usize = 128;
const BASES: usize = 64;
const STREAMS: usize = 32;
/// A tape's tile may be this many times a sweep's: it then leaves the first cache, but spares a sweep's set-up.
const TILES: usize = 4;

pub struct Tape<T: Element> {
    /// Base 0 is the scratch memory. Then come the operands, the results and the windows.
    inputs: Vec<Value>,
    outputs: Vec<Outcome>,
    bounds: Vec<Bound>,
    actions: Vec<Action<T>>,
    scratch_cells: usize,
    /// The part of the scratch memory that is the evaluator's.
    evaluator: Cells,
    /// The cells of its largest tile, and its time in additions.
    cells: usize,
    work: usize,
    /// It is only loops over matrices of one shape, or parts that make that shape, and takes any other as well. Its
    /// lengths then count for one cell.
    pub is_flat: bool,
}

/// One of a call's numbers.
type Slot = u8;

#[derive(Clone, Copy, PartialEq)]
enum Value {
    /// A scalar or a 1 x 1 matrix.
    Number(Slot),
    /// Dense, in row-major order with no gaps.
    Matrix((usize, usize)),
    /// Such a matrix of any shape, of which a flat tape reads only parts.
    Sliced,
}

struct Outcome {
    value: Value,
    /// The operands that are dead by the time that it is written.
    may_replace: Vec<usize>,
    /// A loop writes it through a pointer, so it needs no first values.
    is_from_loop: bool,
}

/// What the numbers that decide a shape must be.
enum Bound {
    /// The first and last of `len` rows or columns, out of `extent`.
    Span {
        first: Number,
        last: Number,
        len: usize,
        extent: usize,
    },
    Part(Part),
    Size(Number, usize),
}

/// What a flat tape reads of an operand, which must have the shape of the call.
#[derive(Clone, Copy, Default, PartialEq)]
struct Part {
    input: usize,
    /// The operand's columns, which the windows on its rows were recorded for.
    width: usize,
    /// The first and last, unless it takes all.
    rows: Option<[Number; 2]>,
    cols: Option<[Number; 2]>,
    is_turned: bool,
}

impl Part {
    /// Whether its cells are in row-major order with no gaps, if it has this shape before it is turned.
    #[inline]
    fn is_packed(&self, (rows, cols): (usize, usize)) -> bool {
        rows == 1 || (self.cols.is_none() && (cols == 1 || !self.is_turned))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Number {
    In(Slot),
    Literal(f64),
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Cells {
    base: u8,
    offset: usize,
    len: usize,
}

#[derive(Clone, Copy)]
struct View {
    cells: Cells,
    shape: (usize, usize),
    strides: [isize; 2],
}

enum Action<T: Element> {
    Set(Slot, f64),
    Read(Slot, Cells),
    Compute(Slot, Term),
    /// Fills one vector of the widest level.
    Splat(Cells, Number),
    Fill(Cells, Number),
    Total(Slot, Fold, Cells),
    /// Moves a base to the row or column that a number names, from 1.
    Window {
        base: u8,
        from: Cells,
        first: Slot,
        stride: isize,
    },
    Copy(Cells, View),
    Loop(Loop<T>),
    Spread(Cells, Cells),
    /// Copies rows to where they lie this far apart.
    Place(Cells, usize, View),
    FoldRows(Fold, Cells, Cells, Option<Cells>),
    FoldColumns(Fold, Cells, Cells, Option<Cells>),
    IndexRows(Fold, Cells, Cells),
    Product(Cells, [Cells; 2], [usize; 3]),
    Cross(Cells, [Cells; 2], [usize; 3], bool),
}

struct Loop<T: Element> {
    kernel: Arc<LoopKernel<T>>,
    rows: usize,
    len: usize,
    /// With the steps of their streams.
    inputs: Vec<(Cells, usize, isize)>,
    outputs: Vec<Cells>,
    /// The calls that the evaluator has served.
    evaluated: AtomicUsize,
}

/// Calls go through these, so that the code behind them is compiled in this crate alone.
type Player<T> = fn(&Tape<T>, &Context, &mut Frame<T>, &mut dyn Operands<T>, &mut [Output<T>]) -> Result<bool>;

impl<T: Element> Tape<T> {
    /// Returns false, having changed nothing, if the operands need the long way.
    #[inline(always)]
    pub fn run(&self, cx: &Context, operands: &mut impl Operands<T>, results: &mut [Output<T>]) -> Result<bool> {
        static DOUBLE: Player<f64> = Tape::play;
        static SINGLE: Player<f32> = Tape::play;
        let mut frame = Frame::new();
        if self.take(&mut frame, operands).is_none() {
            return Ok(false);
        }
        by_element::<Player<T>>(&DOUBLE, &SINGLE)(self, cx, &mut frame, operands, results)
    }

    /// Notes where the operands are, if they have the right shapes.
    #[inline(always)]
    fn take(&self, frame: &mut Frame<T>, operands: &impl Operands<T>) -> Option<()> {
        if operands.count() != self.inputs.len() {
            return None;
        }
        for index in 0..operands.count() {
            match (operands.peek(index)?, self.inputs[index]) {
                (Leaf::Scalar(x), Value::Number(slot)) => frame.set_number(slot, x),
                (Leaf::Dense(x), Value::Number(slot)) if x.shape() == (1, 1) => {
                    frame.set_number(slot, x.as_slice()?.first()?.to_f64());
                }
                (Leaf::Dense(x), Value::Matrix(shape))
                    if x.shape() == if self.is_flat { *frame.shape.get_or_insert(x.shape()) } else { shape } =>
                {
                    frame.set_base(1 + index, x.as_slice().filter(|cells| cells.len() > 1)?.as_ptr().cast_mut());
                }
                (Leaf::Dense(x), Value::Sliced) => frame.set_base(1 + index, x.as_slice()?.as_ptr().cast_mut()),
                _ => return None,
            }
        }
        Some(())
    }

    fn play(
        &self,
        cx: &Context,
        frame: &mut Frame<T>,
        operands: &mut dyn Operands<T>,
        results: &mut [Output<T>],
    ) -> Result<bool> {
        if !self.bounds.iter().all(|bound| frame.is_within(bound, operands)) {
            return Ok(false);
        }
        let any_shape = frame.shape;
        let (shape, scale) = (|shape| any_shape.unwrap_or(shape), any_shape.map_or(1, |(rows, cols)| rows * cols));
        if !is_small(&cx.settings, self.cells * scale, self.work.saturating_mul(scale))
            || memory::check_with_reserve(self.cells * scale * results.len(), size_of::<T>()).is_err()
            || results.len() != self.outputs.len()
        {
            return Ok(false);
        }
        let mut workspace = Workspace::take();
        frame.set_base(0, workspace.reserve(self.scratch_cells)?);

        let (mut rooms, mut is_fresh) = ([const { MaybeUninit::uninit() }; STREAMS], 0_u32);
        for (index, (output, result)) in self.outputs.iter().zip(&mut *results).enumerate() {
            let Value::Matrix(recorded) = output.value else { continue };
            let (rows, cols) = shape(recorded);
            let at = if result.accepts((rows, cols)) {
                result.cells_mut()?.as_mut_ptr()
            } else if let Some((input, x)) =
                output.may_replace.iter().find_map(|&input| Some((input, operands.take_unshared(input)?)))
            {
                *result = Output::Matrix(x);
                let at = result.cells_mut()?.as_mut_ptr();
                frame.set_base(1 + input, at);
                at
            } else {
                is_fresh |= 1 << index;
                let mut room = ManuallyDrop::new(Buffer::<T>::room(rows * cols));
                if !output.is_from_loop {
                    room.spare_capacity_mut()[..rows * cols].fill(MaybeUninit::new(T::ZERO));
                }
                let (at, start, _) = *rooms[index].write((room.as_mut_ptr(), room.len(), room.capacity()));
                at.wrapping_add(start)
            };
            frame.set_base(1 + self.inputs.len() + index, at);
        }

        for action in &self.actions {
            // SAFETY: see the module's note.
            unsafe { frame.perform(cx, action, scale, self.evaluator) };
        }

        for (index, (output, result)) in self.outputs.iter().zip(results).enumerate() {
            if !matches!(output.value, Value::Number(_)) && is_fresh & 1 << index == 0 {
                continue;
            }
            if !matches!(result, Output::Scalar(_)) {
                *result = Output::default();
            }
            // An assignment would build the value aside, and the copy would wait for each of its fields to be stored.
            let result = std::ptr::from_mut(result);
            // SAFETY: a scalar needs no destructor. The room was made above, and all its cells have been written.
            unsafe {
                match output.value {
                    Value::Number(slot) => result.write(Output::Scalar(frame.number(Number::In(slot)))),
                    Value::Sliced => unreachable!("only an operand is sliced"),
                    Value::Matrix(recorded) => {
                        let ((rows, cols), (at, start, capacity)) = (shape(recorded), rooms[index].assume_init());
                        let cells = Vec::from_raw_parts(at, start + rows * cols, capacity);
                        result.write(Output::Dense(Dense::in_room(rows, cols, cells, start)));
                    }
                }
            }
        }
        Ok(true)
    }
}

#[inline]
fn is_small(settings: &Settings, cells: usize, work: usize) -> bool {
    cells / TILES <= settings.tile_cells && !sweep::is_worth_sharing(settings, work)
}
