//! A plan with what its calls have learned.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use fusedml_kernel::bind::{self, Extent, Format, Graph, Op, Step};
use fusedml_kernel::tile::by_element;
use fusedml_kernel::{Plan, Term};

use super::loops::{CompiledLoop, Loops};
use super::staged::Staged;
use super::tape::Tape;
use super::{Operand, Operands, Output, call};
use crate::matrix::View;
use crate::{Context, Element, Error, Result, cluster};

/// Shapes remembered for one plan: enough for a function that serves each layer of a network.
const BINDINGS: usize = 8;
/// Most operators meet no more shapes than this.
const FIRST_BINDINGS: usize = 3;

/// Serves one call site, from any number of threads.
pub struct Operator {
    plan: Plan,
    /// Whether the shapes of the inputs give those of all terms, whatever their values.
    has_plain_shapes: bool,
    /// Where the script has it, for warnings.
    pub(super) place: String,
    pub(super) has_warned: AtomicBool,
    pub(crate) stages: cluster::Stages,
    double: Cache<f64>,
    single: Cache<f32>,
}

#[derive(Default)]
pub(super) struct Cache<T: Element> {
    /// These are found with no lock.
    first: [OnceLock<Box<Binding<T>>>; FIRST_BINDINGS],
    /// The most recently used first.
    others: Mutex<Vec<Arc<Binding<T>>>>,
    pub loops: Loops<T>,
    /// The first that any binding had, and the first after it that takes any shape. A call tries these before it binds.
    tape: OnceLock<Arc<Tape<T>>>,
    flat_tape: OnceLock<Arc<Tape<T>>>,
}

/// The plan for some shapes and formats.
pub(super) struct Binding<T: Element> {
    pub extents: Vec<Extent>,
    inputs: Vec<(Format, (usize, usize))>,
    /// Whether any of its values may be sparse.
    pub has_sparse: bool,
    pub graph: Graph,
    /// Each pass keeps its stages for dense leaves. Those for sparse ones depend on a proof about their cells.
    pub steps: Vec<(Step, OnceLock<Staged<T>>)>,
    tape: OnceLock<Option<Arc<Tape<T>>>>,
}

/// Calls go through these, so that the code behind them is compiled in this crate alone.
type Runner<T> = fn(&Operator, &Context, &mut [Operand<T>], &mut [Output<T>]) -> Result<()>;

impl Operator {
    pub fn new(plan: Plan) -> Self {
        let takes_bounds =
            |term: &Term| matches!(term, Term::Rows { .. } | Term::Cols { .. } | Term::Fill { .. } | Term::Seq { .. });
        Self {
            has_plain_shapes: !plan.terms.iter().any(takes_bounds),
            plan,
            place: String::new(),
            has_warned: false.into(),
            stages: cluster::Stages::default(),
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
        static DOUBLE: Runner<f64> = Operator::run_anywhere;
        static SINGLE: Runner<f32> = Operator::call;
        by_element::<Runner<T>>(&DOUBLE, &SINGLE)(self, cx, inputs, outputs)
    }

    /// [`Self::run`], if the operands are small and like those of an earlier call. Otherwise returns false, having
    /// changed nothing.
    #[inline(always)]
    pub fn rerun<T: Element>(
        &self,
        cx: &Context,
        inputs: &mut impl Operands<T>,
        outputs: &mut [Output<T>],
    ) -> Result<bool> {
        match self.cache().tape.get() {
            Some(tape) if cluster::together().is_none() => tape.run(cx, inputs, outputs),
            _ => Ok(false),
        }
    }

    fn run_anywhere(&self, cx: &Context, inputs: &mut [Operand], outputs: &mut [Output]) -> Result<()> {
        // Only the script's operators have a place. Those inside builtins must not split their results.
        if let Some(cluster) = cluster::together()
            && cluster.run(cx, self, !self.place.is_empty(), inputs, outputs)?
        {
            return Ok(());
        }
        self.run_here(cx, inputs, outputs)
    }

    #[inline]
    pub(crate) fn run_here(&self, cx: &Context, inputs: &mut [Operand], outputs: &mut [Output]) -> Result<()> {
        self.call(cx, inputs, outputs)
    }

    /// An operator for a part of this one's work, with its place and its compiled loops.
    pub(crate) fn for_stage(&self, plan: Plan) -> Self {
        let stage = Self::new(plan).at(self.place.clone());
        self.double.loops.attached.get().inspect(|&loops| stage.attach(|| loops.clone()));
        stage
    }

    #[inline]
    pub(super) fn cache<T: Element>(&self) -> &Cache<T> {
        by_element(&self.double, &self.single)
    }

    fn call<T: Element>(&self, cx: &Context, inputs: &mut [Operand<T>], outputs: &mut [Output<T>]) -> Result<()> {
        for tape in [&self.cache().tape, &self.cache().flat_tape].into_iter().map_while(OnceLock::get) {
            if tape.run(cx, &mut &mut *inputs, outputs)? {
                return Ok(());
            }
        }
        self.bind_and_run(cx, inputs, outputs)
    }

    #[inline(never)]
    fn bind_and_run<T: Element>(
        &self,
        cx: &Context,
        inputs: &mut [Operand<T>],
        outputs: &mut [Output<T>],
    ) -> Result<()> {
        let cache = self.cache::<T>();
        if self.has_plain_shapes
            && let Some(known) = cache.first.iter().map_while(OnceLock::get).find(|known| known.takes(inputs))
        {
            return self.run_bound(cx, known, inputs, outputs);
        }

        thread_local!(static EXTENTS: Cell<Vec<Extent>> = const { Cell::new(Vec::new()) });
        let mut extents = EXTENTS.take();
        extents.clear();
        let number = |index: usize| inputs[index].first();
        bind::measure(&self.plan, |index| inputs[index].shape(), number, &mut extents)
            .map_err(|(term, message)| Error::new(message).in_term(term))?;
        let bind = || Binding::new(&self.plan, &extents, inputs);
        let fits = |known: &Binding<T>| known.extents == extents && known.takes(inputs);
        if let Some(known) = cache.first.iter().map(|slot| slot.get_or_init(|| bind().into())).find(|known| fits(known))
        {
            EXTENTS.set(extents);
            return self.run_bound(cx, known, inputs, outputs);
        }
        let mut others = cache.others.lock().unwrap_or_else(PoisonError::into_inner);
        let binding = others.iter().position(|known| fits(known)).map_or_else(|| bind().into(), |at| others.remove(at));
        others.truncate(BINDINGS - 1);
        others.insert(0, binding.clone());
        drop(others);
        EXTENTS.set(extents);
        self.run_bound(cx, &binding, inputs, outputs)
    }

    fn run_bound<T: Element>(
        &self,
        cx: &Context,
        binding: &Binding<T>,
        inputs: &mut [Operand<T>],
        outputs: &mut [Output<T>],
    ) -> Result<()> {
        let cache = self.cache();
        let record = || Tape::record(&cx.settings, &self.plan, binding, &cache.loops).map(Arc::new);
        if let Some(tape) = binding.tape.get_or_init(record) {
            if !cache.tape.get_or_init(|| tape.clone()).is_flat && tape.is_flat {
                cache.flat_tape.get_or_init(|| tape.clone());
            }
            if tape.run(cx, &mut &mut *inputs, outputs)? {
                return Ok(());
            }
        }
        call::run(cx, self, binding, inputs, outputs)
    }
}

impl<T: Element> Binding<T> {
    fn new(plan: &Plan, extents: &[Extent], inputs: &[Operand<T>]) -> Self {
        let formats: Vec<_> = inputs.iter().map(format).collect();
        let graph = Graph::new(plan, extents, &formats);
        let may_be_sparse = |op: Op| matches!(op, Op::Fill(_)) || op.finds_pattern();
        Self {
            extents: extents.to_vec(),
            inputs: inputs.iter().map(|input| (format(input), input.shape())).collect(),
            has_sparse: formats.contains(&Format::Sparse) || graph.nodes.iter().any(|node| may_be_sparse(node.op)),
            steps: bind::schedule(&graph).into_iter().map(|step| (step, OnceLock::new())).collect(),
            graph,
            tape: OnceLock::new(),
        }
    }

    pub fn input_shapes(&self) -> impl ExactSizeIterator<Item = (usize, usize)> {
        self.inputs.iter().map(|input| input.1)
    }

    pub fn has_sparse_input(&self) -> bool {
        self.inputs.iter().any(|input| input.0 == Format::Sparse)
    }

    #[inline]
    fn takes(&self, inputs: &[Operand<T>]) -> bool {
        self.inputs.iter().copied().eq(inputs.iter().map(|input| (format(input), input.shape())))
    }
}

#[inline]
fn format<T: Element>(operand: &Operand<T>) -> Format {
    match operand {
        Operand::Scalar(_) => Format::Scalar,
        Operand::View(View::Sparse(_)) => Format::Sparse,
        _ if operand.matrix().is_some_and(|x| x.is_sparse()) => Format::Sparse,
        _ => Format::Dense,
    }
}
