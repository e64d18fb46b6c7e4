//! The interpreter of schedules. It holds no operator's logic, and keeps DML's calls off the native stack.
#![forbid(unsafe_code)]

mod assemble;
mod builtins;
mod code;
mod constants;
mod machine;
mod outline;
mod progress;
mod registers;
mod routine;
mod steps;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fusedml_codegen::source::{PlaceId, Sources, Span};
use fusedml_codegen::{Diagnostic, Diagnostics, Options, fusion, ir};
use fusedml_runtime::{Context, Error, Place, Result, Value, status};

use self::machine::Machine;
use self::progress::Progress;
use self::routine::Routine;
use super::jit::Tiers;

/// A script that is ready to run, any number of times and from any number of threads. Each function is fused and
/// scheduled when it is first called.
pub struct Program {
    ir: ir::Program,
    fusion: fusion::Options,
    /// Whether to plan again with the sizes that a run finds.
    replans: bool,
    tiers: Arc<Tiers>,
    progress: Option<Progress>,
    /// One for each function of the IR.
    routines: Vec<Routine>,
}

impl Program {
    /// Takes what [`fusedml_codegen::optimized`] gave for these options.
    pub fn new(ir: ir::Program, options: &Options, tiers: Arc<Tiers>) -> Self {
        let routines = ir.functions.keys().map(|id| Routine::of_function(&ir, id)).collect();
        Self { ir, fusion: options.fusion, replans: options.optimize, tiers, progress: None, routines }
    }

    /// Shows the progress of long loops, if stderr is a terminal. For a program that has not run, and runs once.
    pub fn with_progress(self) -> Self {
        Self { progress: status::is_visible().then(Progress::default), ..self }
    }

    /// Calls the first entry. Ends soon after `cancelled` is set. Cell loops are compiled only if the context's
    /// `compiler` is set, as to this program's [`Tiers`].
    pub fn run(&self, cx: &Context, args: Vec<Value>, cancelled: &AtomicBool) -> Result<Vec<Value>> {
        let run = || Machine::call(self, cx, cancelled, self.routine(self.ir.entries[0]), args);
        let outcome = match &self.progress {
            Some(progress) => progress.shown_during(&self.ir.sources, run),
            None => run(),
        };
        outcome.map_err(|error| {
            let report = error.callers().iter().fold(error.report(), |report, caller| format!("{report}\n  {caller}"));
            error.with_report(report)
        })
    }

    /// The bytes of a bundle with the kernels that these programs are likely to need, on inputs of any size.
    pub fn bundle(programs: &[Self], tiers: &Tiers) -> Result<Vec<u8>> {
        let mut kernels = Vec::new();
        for program in programs {
            let mut routines: Vec<_> = program.ir.callees_first().into_iter().map(|id| program.routine(id)).collect();
            while let Some(routine) = routines.pop() {
                let code = routine.general(program, Context::shared());
                kernels.extend(code.kernels(true));
                routines.extend(&code.parts);
            }
        }
        tiers.bundle(kernels)
    }

    fn routine(&self, id: ir::FuncId) -> &Routine {
        &self.routines[id.as_u32() as usize]
    }

    /// Adds a place, and the calls that it was inlined through, to an error's trace.
    fn trace(&self, mut error: Error, place: PlaceId) -> Error {
        let sources = &self.ir.sources;
        if error.trace().is_empty() {
            let report = Diagnostic::error(sources.places[place].span, error.message()).render(sources);
            error = error.with_report(report);
        }
        sources.call_chain(place).fold(error, |error, span| error.at(locate(sources, span)))
    }
}

pub fn type_of(value: &Value) -> ir::Type {
    match value {
        Value::Null => ir::Type::Any,
        Value::Scalar(x) => x.ty().into(),
        Value::Matrix(_) => ir::Type::Matrix,
        Value::Frame(_) => ir::Type::Frame,
        Value::List(_) => ir::Type::List,
    }
}

fn locate(sources: &Sources, span: Span) -> Place {
    let (file, line, column) = sources.locate(span);
    Place { file: file.to_owned().into(), line, column }
}

/// The compiler's complaints as one error: the first gives its message and place, and its report shows them all.
pub fn refusal(diagnostics: Diagnostics) -> Error {
    let first = diagnostics.list.first();
    let error = Error::new(first.map_or("the script cannot be compiled", |first| &first.message));
    let place = first.and_then(|first| first.span).map(|span| locate(&diagnostics.sources, span));
    place.into_iter().fold(error, Error::at).with_report(diagnostics.to_string())
}
