//! A function's plans: a general one, made at its first call, and those for the stamps that calls were seen to have.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use fusedml_codegen::ir::{self, Dim, FuncId, Stamp, Type};
use fusedml_codegen::{fusion, optimize, schedule};
use fusedml_runtime::stats::Count;
use fusedml_runtime::{Context, Scalar, Value, cluster};

use super::code::Code;
use super::outline::{self, Part};
use super::{Program, assemble};
use crate::engine::jit::lock;

/// How deep parts are cut out of parts. Each level may optimise what it holds once more.
const MAX_DEPTH: usize = 4;
/// How often one run plans a routine again. Stamps only widen, so it would end anyway, but later.
const MAX_REPLANS: usize = 4;
/// How many special plans a routine keeps for later runs.
const KEPT_PLANS: usize = 16;
/// Planning this many nodes takes about as long as a pass over the cells that are worth a second thread.
const NODES_PER_PASS: usize = 16;

pub struct Routine {
    origin: Origin,
    depth: usize,
    params: Vec<Stamp>,
    nodes: usize,
    /// Whether a call can tell more than the parameters' stamps.
    pub is_vague: bool,
    general: OnceLock<Code>,
    /// The most recent last.
    special: Mutex<Vec<(Vec<Stamp>, Arc<Code>)>>,
}

enum Origin {
    Function(FuncId),
    Part(Arc<ir::Function>, Part),
}

/// What one run has seen of a routine. It starts afresh with each run, so that the same inputs get the same plans.
#[derive(Default)]
pub struct History {
    /// The cells that its calls took while it ran on the general plan.
    cells: usize,
    plans: usize,
    /// What the current plan assumes; nothing for the general one.
    stamps: Option<Vec<Stamp>>,
}

/// Which plan a call takes.
pub enum Choice {
    General,
    Same,
    New(Arc<Code>),
}

impl Routine {
    pub fn of_function(program: &ir::Program, id: FuncId) -> Self {
        let function = &program.functions[id];
        Self::new(function, &function[function.body], Origin::Function(id), 0)
    }

    fn new(function: &ir::Function, body: &ir::Region, origin: Origin, depth: usize) -> Self {
        let params: Vec<_> = body.params.iter().map(|&param| function.stamp(param).without_symbols()).collect();
        let regions = body.nodes.iter().flat_map(|&node| function[node].op.regions());
        let nodes = body.nodes.len() + regions.flat_map(|region| function.nodes_within(region)).count();
        let is_vague = params.iter().any(outline::is_vague);
        Self { origin, depth, params, nodes, is_vague, general: OnceLock::new(), special: Mutex::default() }
    }

    pub fn general(&self, program: &Program, cx: &Context) -> &Code {
        self.general.get_or_init(|| self.plan(program, cx, None))
    }

    /// Plans again once the arguments have been large enough to repay it, and whenever they then stop fitting.
    pub fn choose(&self, program: &Program, cx: &Context, args: &[Value], history: &mut History) -> Choice {
        let seen = || args.iter().zip(&self.params).map(|(arg, declared)| observe(arg, declared));
        let stamps: Vec<_> = match &history.stamps {
            Some(planned) if seen().zip(planned).all(|(seen, planned)| widen(planned, &seen) == *planned) => {
                return Choice::Same;
            }
            _ if history.plans == MAX_REPLANS => return Choice::General,
            Some(planned) => seen().zip(planned).map(|(seen, planned)| widen(planned, &seen)).collect(),
            None => {
                let cells =
                    args.iter().filter_map(|arg| if let Value::Matrix(x) = arg { Some(x.shape()) } else { None });
                history.cells =
                    cells.fold(history.cells, |sum, (rows, cols)| sum.saturating_add(rows.saturating_mul(cols)));
                if history.cells < cx.settings.parallel_work.saturating_mul(1 + self.nodes / NODES_PER_PASS) {
                    return Choice::General;
                }
                seen().collect()
            }
        };
        history.plans += 1;
        let mut special = lock(&self.special);
        let code = match special.iter().position(|(known, _)| *known == stamps) {
            Some(at) => special.remove(at).1,
            None => self.plan(program, cx, Some(&stamps)).into(),
        };
        if special.len() == KEPT_PLANS {
            special.remove(0);
        }
        special.push((stamps.clone(), code.clone()));
        history.stamps = Some(stamps);
        Choice::New(code)
    }

    fn plan(&self, program: &Program, cx: &Context, stamps: Option<&[Stamp]>) -> Code {
        let start = Instant::now();
        let (mut function, is_loop) = match &self.origin {
            Origin::Function(id) => (program.ir.functions[*id].clone(), false),
            Origin::Part(whole, part) => (part.function(whole), part.is_loop),
        };
        if let Some(stamps) = stamps {
            function = optimize::compact(&function);
            let params = function[function.body].params.clone();
            params.into_iter().zip(stamps).for_each(|(param, stamp)| function[param].stamp = stamp.clone());
            optimize::function(&mut function);
        }
        let parts = self.cut_parts(program, &mut function, is_loop);
        fusion::run_function(&mut function, &program.fusion);
        let code = Code { parts, ..assemble::assemble(program, &schedule::build_function(&program.ir, &function)) };
        if let Some(stats) = &cx.stats {
            stats.add(Count::PlanningMicros, start.elapsed().as_micros() as u64);
            stats.add(Count::Recompilations, stamps.is_some().into());
        }
        program.tiers.foresee(|| code.kernels(false));
        program.tiers.expect(|| code.forecast());
        code
    }

    /// The parts are called by the numbers that follow those of the program's functions.
    fn cut_parts(&self, program: &Program, function: &mut ir::Function, is_loop: bool) -> Vec<Self> {
        let cuts =
            if program.replans && self.depth < MAX_DEPTH { outline::find(function, is_loop) } else { Vec::new() };
        if cuts.is_empty() {
            return Vec::new();
        }
        let whole = Arc::new(function.clone());
        let parts = cuts.into_iter().zip(program.routines.len() as u32..).map(|((region, range), callee)| {
            let part = outline::cut(function, region, range, FuncId::from_u32(callee));
            Self::new(&whole, &part.region.clone(), Origin::Part(whole.clone(), part), self.depth + 1)
        });
        parts.collect()
    }
}

/// What is worth knowing of an argument: its type, its sizes, and the order of magnitude of its density.
fn observe(arg: &Value, declared: &Stamp) -> Stamp {
    let seen = match arg {
        _ if declared.constant.is_some() || declared.fill.is_some() => return declared.clone(),
        Value::Matrix(x) => {
            let density = |stored: usize| stored.max(1) as f64 / (x.rows() as f64 * x.cols() as f64).max(1.0);
            let rounded = |stored| (density(stored).log2() / 2.0).ceil().exp2().powi(2);
            let density = Some(cluster::sparse_len(x).map_or(1.0, rounded));
            Stamp { density, ..Stamp::matrix(Dim::Const(x.rows() as u64), Dim::Const(x.cols() as u64)) }
        }
        &Value::Scalar(Scalar::Int(n @ 0..)) => Stamp { extent: Dim::Const(n as u64), ..Stamp::of(Type::Int) },
        _ => Stamp::of(super::type_of(arg)),
    };
    if seen.ty.fits(declared.ty) { seen } else { declared.clone() }
}

/// The `meet`, but for densities: two that differ leave none, so that they cause one more plan at most.
fn widen(planned: &Stamp, seen: &Stamp) -> Stamp {
    Stamp { density: planned.density.filter(|_| planned.density == seen.density), ..planned.meet(seen) }
}
