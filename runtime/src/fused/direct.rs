//! The short way for a plan that is one cell loop, on operands of one tile: no binding, and no allocation but for
//! new results. It gives the bits that the long way would.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fusedml_kernel::bind::{Graph, Home, Op, Pass};
use fusedml_kernel::simd::{Ahead, LoopCall, MAX_WIDTH, Stream};
use fusedml_kernel::{AggOp, Axis, Fold, Plan, Term};

use super::leaf::Leaf;
use super::loops::{self, LoopKernel};
use super::staged::Staged;
use super::totals::{Lanes, fold_lanes};
use super::workspace::Workspace;
use super::{Operand, Output};
use crate::{Context, Dense, Element, Result};

/// The most inputs, and the most outputs.
const MOST: usize = 16;
const REPORTED_TOGETHER: usize = 16;

pub struct Direct<T: Element> {
    kernel: Arc<LoopKernel<T>>,
    /// For each input of the loop: the operand, and whether it must be 1 x 1.
    inputs: Vec<(usize, bool)>,
    /// For each output of the loop: the plan's, and its fold.
    outputs: Vec<(usize, Option<Fold>)>,
    /// The calls that the evaluator has served.
    evaluated: AtomicUsize,
}

impl<T: Element> Direct<T> {
    /// From the one pass of a binding, if any operands of one shape would bind in the same way.
    pub fn new(plan: &Plan, graph: &Graph, pass: &Pass, staged: &Staged<T>) -> Option<Self> {
        let ignores_shape = |term: &Term| {
            let is_total =
                matches!(term, Term::Aggregate(AggOp::Sum | AggOp::Min | AggOp::Max | AggOp::Prod, Axis::All, _));
            is_total || term.is_cellwise() || matches!(term, Term::Input(_) | Term::Const(_))
        };
        let ([stage], [kernel]) = (&staged.program.stages[..], &staged.kernels[..]) else { return None };
        let operand = |leaf: usize| if let Op::Input(index) = graph[pass.leaves[leaf]].op { Some(index) } else { None };
        let input = |&tile: &usize| match staged.program.tiles[tile].home {
            Home::Leaf(leaf) => Some((operand(leaf)?, false)),
            Home::Scalar(leaf) => Some((operand(leaf)?, true)),
            _ => None,
        };
        let (mut stores, mut totals) = (stage.outputs.iter(), stage.totals.iter());
        let output = |&(_, fold): &(_, Option<Fold>)| {
            let result = match fold {
                Some(_) => totals.next()?.0,
                None => {
                    if let Home::Result(result) = staged.program.tiles[*stores.next()?].home {
                        result
                    } else {
                        return None;
                    }
                }
            };
            Some((graph.outputs.iter().position(|output| output.0 == pass.results[result])?, fold))
        };
        let inputs: Vec<_> = stage.inputs.iter().map(input).collect::<Option<_>>()?;
        let outputs: Vec<_> = kernel.code().outputs.iter().map(output).collect::<Option<_>>()?;
        let fits = outputs.len() == graph.outputs.len() && inputs.len().max(outputs.len()) <= MOST;
        (fits && plan.terms.iter().all(ignores_shape)).then(|| Self {
            kernel: kernel.clone(),
            inputs,
            outputs,
            evaluated: 0.into(),
        })
    }

    /// Returns false, having changed nothing, if the operands need the long way.
    #[inline]
    pub fn run(&self, cx: &Context, operands: &mut [Operand<T>], results: &mut [Output<T>]) -> Result<bool> {
        let mut streams = [MaybeUninit::<Stream<T>>::uninit(); MOST];
        let mut scalars = [MaybeUninit::<Lanes<T>>::uninit(); MOST];
        let mut shape = None;
        for ((&(index, is_scalar), stream), scalar) in self.inputs.iter().zip(&mut streams).zip(&mut scalars) {
            let leaf = Leaf::from(&operands[index]);
            stream.write(match leaf {
                _ if is_scalar && leaf.shape() == (1, 1) => Stream {
                    at: scalar.write(Lanes([T::from_f64(leaf.first()); MAX_WIDTH])).0.as_ptr(),
                    step: 0,
                    row_step: 0,
                },
                Leaf::Dense(x)
                    if !is_scalar
                        && *shape.get_or_insert(x.shape()) == x.shape()
                        && let Some(cells) = x.as_slice() =>
                {
                    Stream { at: cells.as_ptr(), step: 1, row_step: 0 }
                }
                _ => return Ok(false),
            });
        }
        let Some((rows, cols)) = shape.filter(|(rows, cols)| (2..=cx.settings.tile_cells).contains(&(rows * cols)))
        else {
            return Ok(false);
        };

        let mut outputs = [MaybeUninit::<*mut T>::uninit(); MOST];
        let mut totals = [MaybeUninit::<Lanes<T>>::uninit(); MOST];
        let mut dead = self.inputs.iter().zip(&mut streams).filter(|(input, _)| !input.1);
        for ((&(index, fold), output), total) in self.outputs.iter().zip(&mut outputs).zip(&mut totals) {
            output.write(if let Some(fold) = fold {
                total.write(Lanes::identity(fold)).0.as_mut_ptr()
            } else if results[index].accepts((rows, cols)) {
                results[index].cells_mut()?.as_mut_ptr()
            } else if let Some((x, stream)) =
                dead.find_map(|(input, stream)| Some((operands[input.0].take_unshared()?, stream)))
            {
                results[index] = Output::Matrix(x);
                let at = results[index].cells_mut()?.as_mut_ptr();
                stream.write(Stream { at, step: 1, row_step: 0 });
                at
            } else {
                results[index] = Output::Dense(Dense::for_overwrite(rows, cols)?);
                results[index].cells_mut()?.as_mut_ptr()
            });
        }

        let (len, ahead) = (rows * cols, Ahead::default());
        let call = LoopCall { rows: 1, len, inputs: streams.as_ptr().cast(), outputs: outputs.as_ptr().cast(), ahead };
        if self.kernel.is_compiled() || (self.kernel.is_settled() && self.kernel.scratch_cells() == 0) {
            // SAFETY: there is a stream for each input of the loop and a target for each output, all of `len` cells.
            unsafe { self.kernel.run(&call, std::ptr::null_mut()) };
        } else {
            // A lost count does no harm, and a locked instruction would cost as much as a small loop.
            let calls = self.evaluated.load(Relaxed);
            self.evaluated.store(calls.wrapping_add(1), Relaxed);
            if calls < REPORTED_TOGETHER || calls.is_multiple_of(REPORTED_TOGETHER) {
                loops::report(
                    cx,
                    [(&self.kernel, if calls < REPORTED_TOGETHER { len } else { len * REPORTED_TOGETHER })].into_iter(),
                );
            }
            // SAFETY: as above, with the scratch memory that the evaluator asks for.
            unsafe { self.kernel.run(&call, Workspace::take().reserve(self.kernel.scratch_cells())?) };
        }
        for (&(index, fold), total) in self.outputs.iter().zip(&totals) {
            if let Some(fold) = fold {
                // SAFETY: written above, since this output has a fold.
                results[index] = Output::Scalar(fold_lanes(fold, unsafe { total.assume_init_ref() }));
            }
        }
        Ok(true)
    }
}
