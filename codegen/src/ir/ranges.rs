//! The lengths of index ranges whose bounds are unknown, as those of mini-batches are.

use fusedml_kernel::BinaryOp;
use rustc_hash::FxHashMap;

use super::{Dim, Function, NodeId, Op, Type, ValueId};

/// How many operators deep a bound is followed.
const MAX_DEPTH: u32 = 5;
/// Below this, integer arithmetic that ends in a valid index does not round.
const MAX_COEFFICIENT: i64 = 1 << 30;

/// The length of each range that has been sliced so far, by the extents of its bounds.
pub(super) type Lengths = FxHashMap<[Dim; 2], Dim>;

/// `scale * base + offset`, an integer.
#[derive(Clone, Copy)]
struct Linear {
    base: Option<ValueId>,
    scale: i64,
    offset: i64,
}

fn linear(f: &Function, value: ValueId, depth: u32) -> Option<Linear> {
    let stamp = Some(f.stamp(value)).filter(|stamp| stamp.ty == Type::Int)?;
    let combined = || {
        let node = f.definition(value).filter(|_| depth < MAX_DEPTH)?;
        let Op::Binary(op) = node.op else { return None };
        let (a, b) = (linear(f, node.args[0], depth + 1)?, linear(f, node.args[1], depth + 1)?);
        let base = a.base.xor(b.base);
        let (scale, offset) = match op {
            BinaryOp::Add => (a.scale + b.scale, a.offset + b.offset),
            BinaryOp::Sub => (a.scale - b.scale, a.offset - b.offset),
            BinaryOp::Mul => (a.scale * b.offset + b.scale * a.offset, a.offset * b.offset),
            _ => return None,
        };
        base.map(|_| Linear { base, scale, offset })
    };
    let constant = stamp.extent.constant().map(|n| Linear { base: None, scale: 0, offset: n as i64 });
    let is_small = |form: &Linear| form.scale.abs().max(form.offset.abs()) < MAX_COEFFICIENT;
    Some(constant.or_else(combined).filter(is_small).unwrap_or(Linear { base: Some(value), scale: 1, offset: 0 }))
}

/// The length of a range such as `(i - 1) * 64 + 1 : i * 64`.
pub(super) fn constant_length(f: &Function, first: ValueId, last: ValueId) -> Option<Dim> {
    let (first, last) = (linear(f, first, 0)?, linear(f, last, 0)?);
    let is_parallel = (first.base, first.scale) == (last.base, last.scale) && first.offset <= last.offset;
    is_parallel.then_some(Dim::Const((last.offset - first.offset + 1) as u64))
}

/// Gives a slice of a matrix the symbols of an earlier one with the same bounds.
pub(super) fn share_lengths(f: &mut Function, slice: NodeId, lengths: &mut Lengths) {
    let bounds = [1, 3].map(|at| [at, at + 1].map(|at| f.stamp(f[slice].args[at]).extent));
    let result = f.result(slice);
    let stamp = &mut f[result].stamp;
    for (bounds, length) in bounds.into_iter().zip([&mut stamp.rows, &mut stamp.cols]) {
        if matches!(length, Dim::Symbol(_)) && !bounds.contains(&Dim::Unknown) {
            *length = *lengths.entry(bounds).or_insert(*length);
        }
    }
}
