//! Elementary functions on a slice, for builtins that are not plans.

use crate::UnaryOp;
use crate::simd::{Ahead, Element, LoopCall, Stream};

/// Applies the operator to each cell, in place.
pub fn apply<T: Element>(op: UnaryOp, cells: &mut [T]) {
    let (len, at) = (cells.len(), cells.as_mut_ptr());
    let input = Stream { at: at.cast_const(), step: 1, row_step: 0 };
    // SAFETY: the loop has one input and one output, which may be the same cells.
    unsafe { op.entry()(&LoopCall { rows: 1, len, inputs: &input, outputs: &at, ahead: Ahead::default() }) };
}
