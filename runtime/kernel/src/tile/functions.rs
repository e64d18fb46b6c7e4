//! Elementary functions on a slice, for builtins that are not plans.

use super::rows::store_first;
use crate::UnaryOp;
use crate::simd::{Element, Lanes, Vector};

#[inline(always)]
pub fn apply<T: Element, V: Lanes<Element = T>>(op: UnaryOp, cells: &mut [T]) {
    macro_rules! by_vectors {
        ($method:ident) => {
            for group in cells.chunks_mut(V::WIDTH) {
                let mask = V::first(group.len());
                // SAFETY: the mask and the count end with the group.
                unsafe {
                    let x = V::blend(mask, V::load_masked(group.as_ptr(), mask), V::broadcast(group[0]));
                    store_first(x.$method(), group.as_mut_ptr(), group.len());
                }
            }
        };
    }
    match op {
        UnaryOp::Sqrt => by_vectors!(sqrt),
        UnaryOp::Exp => by_vectors!(exp),
        UnaryOp::Log => by_vectors!(ln),
        UnaryOp::Sin => by_vectors!(sin),
        UnaryOp::Cos => by_vectors!(cos),
        UnaryOp::Tanh => by_vectors!(tanh),
        _ => cells.iter_mut().for_each(|x| *x = T::from_f64(op.apply(x.to_f64()))),
    }
}
