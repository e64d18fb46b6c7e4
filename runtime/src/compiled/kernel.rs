//! A fused operator of emitted code: a `static` that holds its plan as data.

use std::mem::{forget, replace};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fusedml_kernel::plan::Template;
use fusedml_kernel::{Axis, Plan, Term, TermId};
use smallvec::SmallVec;

use super::place::{Site, Timed, locate};
use crate::fused::{CompiledLoop, Operand, Operator, Output};
use crate::interop::{CowMatrix, Float, Target};
use crate::{Context, Error, Matrix, Result};

pub struct KernelPlan {
    /// What the statistics call it.
    pub label: &'static str,
    pub template: Option<Template>,
    pub terms: &'static [Term],
    pub outputs: &'static [TermId],
    pub place: Site,
    /// The terms that can fail, and come from another place.
    pub term_places: &'static [(TermId, Site)],
    /// The loops compiled for `f64`. Generic code has none here, and calls [`Kernel::with`].
    pub loops: fn() -> Vec<CompiledLoop<f64>>,
}

pub struct Kernel {
    plan: KernelPlan,
    operator: OnceLock<Operator>,
    /// The last call that passed [`Self::check_broadcasts`]: three bits for each input, above one for each output.
    checked: AtomicU64,
}

impl Kernel {
    pub const fn new(plan: KernelPlan) -> Self {
        Self { plan, operator: OnceLock::new(), checked: AtomicU64::new(0) }
    }

    /// Supplies the loops for one element type, the first time.
    #[inline]
    pub fn with<T: Float>(&self, loops: fn() -> Vec<CompiledLoop<T>>) -> &Self {
        self.operator().attach(loops);
        self
    }

    pub fn run<const N: usize, const M: usize>(&self, cx: &Context, mut inputs: [Operand; N]) -> Result<[Output; M]> {
        let mut outputs = std::array::from_fn(|_| Output::default());
        self.call(cx, |operator| operator.run(cx, &mut inputs, &mut outputs))?;
        Ok(outputs)
    }

    /// [`Self::run`], for one result that is a matrix.
    #[inline(never)]
    pub fn matrix<const N: usize>(&self, cx: &Context, inputs: [Operand; N]) -> Result<Matrix> {
        self.run(cx, inputs).map(|[output]| output.into_matrix())
    }

    /// [`Self::run`], for one result that is a number.
    #[inline(never)]
    pub fn scalar<const N: usize>(&self, cx: &Context, inputs: [Operand; N]) -> Result<f64> {
        self.run(cx, inputs).map(|[output]| output.into_scalar())
    }

    /// [`Self::run`], on a caller's arrays.
    #[inline(always)]
    pub fn apply<T: Float, const N: usize, const M: usize>(
        &self,
        cx: &Context,
        mut inputs: [CowMatrix<T>; N],
    ) -> Result<[CowMatrix<'static, T>; M]> {
        let (mut outputs, mut unoriented) = ([const { Output::Scalar(0.0) }; M], [false; M]);
        self.compute(cx, &mut inputs, &mut outputs, &mut unoriented)?;
        let mut results = [const { CowMatrix::number(0.0) }; M];
        // Numbers are all that is forgotten here. With no destructor to call, the results stay in registers.
        for at in 0..M {
            forget(replace(&mut results[at], CowMatrix::taken_from(&mut outputs[at], unoriented[at])));
        }
        forget(outputs);
        Ok(results)
    }

    #[inline(never)]
    fn compute<T: Float, const N: usize>(
        &self,
        cx: &Context,
        inputs: &mut [CowMatrix<T>; N],
        outputs: &mut [Output<T>],
        unoriented: &mut [bool],
    ) -> Result<()> {
        self.orient(inputs, unoriented)?;
        self.call(cx, |operator| {
            if operator.rerun(cx, inputs, outputs)? {
                return Ok(());
            }
            operator.run(cx, &mut operands(inputs)?, outputs)
        })
    }

    /// [`Self::apply`], for one result that goes into the caller's array.
    pub fn apply_into<T: Float, const N: usize>(
        &self,
        cx: &Context,
        mut inputs: [CowMatrix<T>; N],
        mut target: Target<T>,
    ) -> Result<()> {
        self.orient(&inputs, &mut [])?;
        let (mut operands, shape) = (operands(&mut inputs)?, target.cells.dim());
        let mut outputs = [Output::default()];
        let unwritten = match target.cells.as_slice_mut() {
            Some(cells) => {
                self.call(cx, |operator| operator.run_into(cx, &mut operands, cells, shape, target.one_dimensional))?
            }
            None => self
                .call(cx, |operator| operator.run(cx, &mut operands, &mut outputs))
                .map(|()| outputs.into_iter().next())?,
        };
        unwritten.map_or(Ok(()), |mut result| {
            target.assign(CowMatrix::taken_from(&mut result, false)).map_err(|error| self.locate(error))
        })
    }

    #[inline]
    fn call<R>(&self, cx: &Context, run: impl FnOnce(&Operator) -> Result<R>) -> Result<R> {
        let timed = Timed::new(cx, self.plan.label, self.plan.template, self.plan.place);
        let outcome = run(self.operator());
        timed.charge();
        outcome.map_err(|error| self.locate(error))
    }

    #[inline]
    fn operator(&self) -> &Operator {
        self.operator.get().unwrap_or_else(|| self.start())
    }

    #[cold]
    fn start(&self) -> &Operator {
        let KernelPlan { terms, outputs, place: (source, line, column), loops, .. } = self.plan;
        self.operator.get_or_init(|| {
            let plan = Plan { terms: terms.to_vec(), outputs: outputs.to_vec() };
            let operator = Operator::new(plan).at(source.place(line, column).to_string());
            let loops = loops();
            if !loops.is_empty() {
                operator.attach(|| loops);
            }
            operator
        })
    }

    #[cold]
    fn locate(&self, error: Error) -> Error {
        let own = self.plan.term_places.iter().find(|(term, _)| Some(*term) == error.term());
        let (source, line, column) = own.map_or(self.plan.place, |(_, place)| *place);
        locate(error, source, line, column)
    }

    /// [`Self::check_broadcasts`], unless the last call had the same kinds of shape.
    #[inline]
    fn orient<T: Float, const N: usize>(&self, inputs: &[CowMatrix<T>; N], outputs: &mut [bool]) -> Result<()> {
        if inputs.iter().all(|input| !input.unoriented) {
            return Ok(());
        }
        let kind = |input: &CowMatrix<T>| {
            let (rows, cols) = input.shape();
            u64::from(rows > 1) | u64::from(cols > 1) << 1 | u64::from(input.unoriented) << 2
        };
        let kinds = inputs.iter().fold(0, |kinds, input| kinds << 3 | kind(input));
        let (fits, checked) = (N <= 16 && outputs.len() <= 16, self.checked.load(Relaxed));
        if fits && checked >> 16 == kinds {
            outputs.iter_mut().enumerate().for_each(|(at, output)| *output = checked >> at & 1 == 1);
            return Ok(());
        }
        self.check_broadcasts(&inputs.each_ref().map(|input| (input.shape(), input.unoriented)), outputs)?;
        self.checked
            .store(kinds << 16 | outputs.iter().rfold(0, |bits, &output| bits << 1 | u64::from(output)), Relaxed);
        Ok(())
    }

    /// DML would broadcast a one-dimensional input as a column and ndarray as a row, so neither is guessed.
    /// Marks the outputs that follow cell by cell from such an input.
    #[cold]
    fn check_broadcasts(&self, inputs: &[((usize, usize), bool)], outputs: &mut [bool]) -> Result<()> {
        /// Whether a term has several rows and several columns; `false` where its bounds' values decide.
        #[derive(Clone, Copy, Default)]
        struct Spread {
            tall: bool,
            wide: bool,
            unoriented: bool,
        }
        let mut terms = SmallVec::<[Spread; 32]>::new();
        for &term in self.plan.terms {
            let of = |id: TermId| terms[id as usize];
            let shaped = |tall, wide| Spread { tall, wide, unoriented: false };
            let spread = match term {
                Term::Input(at) => {
                    let ((rows, cols), unoriented) = inputs[at as usize];
                    Spread { tall: rows > 1, wide: cols > 1, unoriented }
                }
                Term::Const(_) => Spread::default(),
                Term::Aggregate(_, axis, x) => shaped(axis == Axis::Row && of(x).tall, axis == Axis::Col && of(x).wide),
                Term::MatMul(a, b) => shaped(of(a).tall, of(b).wide),
                Term::Transpose(x) => shaped(of(x).wide, of(x).tall),
                Term::Cbind(a, _) => shaped(of(a).tall, true),
                Term::Rbind(a, _) => shaped(true, of(a).wide),
                Term::Rows { x, first, last } => shaped(first != last, of(x).wide),
                Term::Cols { x, first, last } => shaped(of(x).tall, first != last),
                Term::Fill { .. } | Term::Seq { .. } => shaped(true, false),
                Term::Unary(..) | Term::Binary(..) | Term::Select(..) => {
                    term.operands().map(of).fold(Spread::default(), |a, b| Spread {
                        tall: a.tall | b.tall,
                        wide: a.wide | b.wide,
                        unoriented: a.unoriented | b.unoriented,
                    })
                }
            };
            if spread.unoriented && spread.wide {
                let error = Error::new(
                    "a one-dimensional input would be broadcast over several columns: \
                     annotate it as `column` or `row`, or wrap it in `Column` or `Row`",
                );
                return Err(self.locate(error.in_term(terms.len() as TermId)));
            }
            terms.push(spread);
        }
        outputs.iter_mut().zip(self.plan.outputs).for_each(|(output, &id)| *output = terms[id as usize].unoriented);
        Ok(())
    }
}

fn operands<'a, T: Float, const N: usize>(inputs: &mut [CowMatrix<'a, T>; N]) -> Result<[Operand<'a, T>; N]> {
    let mut operands = [const { Operand::Scalar(0.0) }; N];
    for (operand, input) in operands.iter_mut().zip(inputs) {
        *operand = replace(input, CowMatrix::number(0.0)).into_operand()?;
    }
    Ok(operands)
}
