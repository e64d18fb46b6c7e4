//! A plan with what its calls have learned.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use fusedml_kernel::Plan;
use fusedml_kernel::bind::{self, Extent, Format, Graph, Step};
use fusedml_kernel::tile::by_element;
use smallvec::SmallVec;

use super::call::Call;
use super::direct::Direct;
use super::leaf::Leaf;
use super::loops::{CompiledLoop, Loops};
use super::staged::Staged;
use super::{Operand, Output};
use crate::matrix::View;
use crate::{Context, Element, Error, Result};

/// Shapes remembered for one plan: enough for a function that serves each layer of a network.
const BINDINGS: usize = 8;

/// Serves one call site, from any number of threads.
pub struct Operator {
    plan: Plan,
    /// Where the script has it, for warnings.
    pub(super) place: String,
    pub(super) has_warned: AtomicBool,
    double: Cache<f64>,
    single: Cache<f32>,
}

#[derive(Default)]
pub(super) struct Cache<T: Element> {
    /// The most recently used first.
    bindings: Mutex<Vec<Arc<Binding<T>>>>,
    pub loops: Loops<T>,
    pub direct: OnceLock<Direct<T>>,
}

/// The plan for some shapes and formats.
pub(super) struct Binding<T: Element> {
    extents: Vec<Extent>,
    formats: Vec<Format>,
    pub graph: Graph,
    /// Each pass keeps its stages for dense leaves. Those for sparse ones depend on a proof about their cells.
    pub steps: Vec<(Step, OnceLock<Staged<T>>)>,
}

/// Calls go through these, so that the code behind them is compiled in this crate alone.
struct Runner<T: Element>(fn(&Operator, &Context, &mut [Operand<T>], &mut [Output<T>]) -> Result<()>);

impl Operator {
    pub fn new(plan: Plan) -> Self {
        Self {
            plan,
            place: String::new(),
            has_warned: false.into(),
            double: Cache::default(),
            single: Cache::default(),
        }
    }

    /// Names its place in the script, as `file:line:column`.
    pub fn at(self, place: String) -> Self {
        Self { place, ..self }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Supplies the loops that were compiled ahead of time. Only the first call for an element counts.
    pub fn attach<T: Element>(&self, loops: impl FnOnce() -> Vec<CompiledLoop<T>>) {
        self.cache().loops.attached.get_or_init(loops);
    }

    /// Computes one output for each of the plan's. An error names the failing [term](Error::term).
    #[inline]
    pub fn run<T: Element>(&self, cx: &Context, inputs: &mut [Operand<T>], outputs: &mut [Output<T>]) -> Result<()> {
        static DOUBLE: Runner<f64> = Runner(Operator::call);
        static SINGLE: Runner<f32> = Runner(Operator::call);
        by_element::<Runner<T>>(&DOUBLE, &SINGLE).0(self, cx, inputs, outputs)
    }

    #[inline]
    pub(super) fn cache<T: Element>(&self) -> &Cache<T> {
        by_element(&self.double, &self.single)
    }

    fn call<T: Element>(&self, cx: &Context, inputs: &mut [Operand<T>], outputs: &mut [Output<T>]) -> Result<()> {
        if let Some(direct) = self.cache().direct.get()
            && direct.run(cx, inputs, outputs)?
        {
            return Ok(());
        }
        let binding = self.bind(inputs)?;
        Call::new(cx, self, &binding, inputs).run(outputs)
    }

    fn bind<T: Element>(&self, inputs: &[Operand<T>]) -> Result<Arc<Binding<T>>> {
        thread_local!(static EXTENTS: Cell<Vec<Extent>> = const { Cell::new(Vec::new()) });
        let mut extents = EXTENTS.take();
        extents.clear();
        let number = |index: usize| Leaf::from(&inputs[index]).first();
        bind::measure(&self.plan, |index| inputs[index].shape(), number, &mut extents)
            .map_err(|(term, message)| Error::new(message).in_term(term))?;
        let formats: SmallVec<[Format; 16]> = inputs.iter().map(format).collect();

        let mut bindings = self.cache().bindings.lock().unwrap_or_else(PoisonError::into_inner);
        match bindings.iter().position(|known| known.extents == extents && known.formats[..] == formats[..]) {
            Some(at) => bindings.swap(0, at),
            None => {
                let graph = Graph::new(&self.plan, &extents, &formats);
                let steps = bind::schedule(&graph).into_iter().map(|step| (step, OnceLock::new())).collect();
                bindings.truncate(BINDINGS - 1);
                bindings
                    .insert(0, Binding { extents: extents.clone(), formats: formats.to_vec(), graph, steps }.into());
            }
        }
        EXTENTS.set(extents);
        Ok(bindings[0].clone())
    }
}

fn format<T: Element>(operand: &Operand<T>) -> Format {
    match operand {
        Operand::Scalar(_) => Format::Scalar,
        Operand::View(View::Sparse(_)) => Format::Sparse,
        _ if operand.matrix().is_some_and(|x| x.is_sparse()) => Format::Sparse,
        _ => Format::Dense,
    }
}
