//! The two kinds of body of a cell loop: compiled code, and the evaluator until there is some.
#![allow(unsafe_code)]

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use fusedml_kernel::evaluator::Evaluator;
use fusedml_kernel::simd::{self, Entry, LoopCall};
use fusedml_kernel::tile::primitives;
use fusedml_kernel::{Body, CellLoop, Fold};

use crate::{Context, Element};

/// Supplies compiled loops at run time.
pub trait LoopCompiler: Send + Sync {
    /// These loops are about to run on the evaluator, each over that many cells. Code for them may be
    /// [installed](LoopKernel::install) now or at any later time. It is called often, from any thread.
    fn evaluating(&self, loops: &[(&Arc<LoopKernel>, usize)]);
}

/// One cell loop of one operator.
pub struct LoopKernel<T: Element = f64> {
    code: CellLoop,
    compiled: OnceLock<Entry<T>>,
    evaluator: Evaluator<T>,
    is_compound: bool,
    /// For the [`LoopCompiler`], so that it need not look the loop up on every call.
    pub note: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl<T: Element> LoopKernel<T> {
    pub fn code(&self) -> &CellLoop {
        &self.code
    }

    /// Switches to compiled code, from the next tile on.
    ///
    /// # Safety
    /// `entry` was compiled from [`Self::code`] for the active level, and stays loaded for the life of the process.
    pub unsafe fn install(&self, entry: Entry<T>) {
        self.compiled.get_or_init(|| entry);
    }

    /// Whether it has code, or gains nothing from any.
    #[inline]
    pub(super) fn is_settled(&self) -> bool {
        !self.is_compound || self.is_compiled()
    }

    #[inline]
    pub(super) fn is_compiled(&self) -> bool {
        self.compiled.get().is_some()
    }

    #[inline]
    pub(super) fn scratch_cells(&self) -> usize {
        self.evaluator.scratch_cells()
    }

    /// # Safety
    /// As for [`Evaluator::run`]; `scratch` goes unused once the loop is compiled.
    #[inline]
    pub(super) unsafe fn run(&self, call: &LoopCall<T>, scratch: *mut T) {
        // SAFETY: the caller's, with that of `install`.
        unsafe {
            match self.compiled.get() {
                Some(entry) => entry(call),
                None => self.evaluator.run(call, scratch),
            }
        }
    }
}

/// Tells the run's compiler of the loops that lack code.
#[inline]
pub(super) fn report<'a, T: Element>(cx: &Context, loops: impl Iterator<Item = (&'a Arc<LoopKernel<T>>, usize)>) {
    let Some(compiler) = &cx.compiler else { return };
    let unsettled = loops.filter(|(kernel, _)| !kernel.is_settled());
    let doubles = unsettled.filter_map(|(kernel, cells)| Some(((kernel as &dyn Any).downcast_ref()?, cells)));
    let loops: smallvec::SmallVec<[_; 8]> = doubles.collect();
    if !loops.is_empty() {
        compiler.evaluating(&loops);
    }
}

/// A body that was compiled ahead of time.
#[derive(Clone)]
pub struct CompiledLoop<T> {
    fingerprint: u64,
    inputs: usize,
    folds: Vec<Option<Fold>>,
    entry: Entry<T>,
}

impl<T: Element> CompiledLoop<T> {
    /// `fingerprint` is that of the [`CellLoop`] which the body was emitted from.
    pub fn new<B: Body<I, O>, const I: usize, const O: usize>(fingerprint: u64) -> Self {
        Self { fingerprint, inputs: I, folds: B::FOLDS.to_vec(), entry: simd::entry::<T, B, I, O>() }
    }

    /// The signature is compared too, so that a wrong fingerprint cannot corrupt memory.
    fn fits(&self, code: &CellLoop) -> bool {
        let folds = code.outputs.iter().map(|(_, fold)| fold);
        self.inputs == code.inputs && self.folds.iter().eq(folds) && self.fingerprint == code.fingerprint()
    }
}

/// The loops that one operator has met.
#[derive(Default)]
pub(super) struct Loops<T: Element> {
    pub attached: OnceLock<Vec<CompiledLoop<T>>>,
    kernels: Mutex<Vec<Arc<LoopKernel<T>>>>,
}

impl<T: Element> Loops<T> {
    pub fn kernel(&self, code: &CellLoop) -> Arc<LoopKernel<T>> {
        let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = kernels.iter().find(|kernel| kernel.code == *code) {
            return known.clone();
        }
        let attached = self.attached.get().into_iter().flatten().find(|compiled| compiled.fits(code));
        let kernel = Arc::new(LoopKernel {
            code: code.clone(),
            compiled: attached.map_or_else(OnceLock::new, |compiled| compiled.entry.into()),
            evaluator: (primitives().evaluator)(code),
            is_compound: code.is_compound(),
            note: OnceLock::new(),
        });
        kernels.push(kernel.clone());
        kernel
    }
}
