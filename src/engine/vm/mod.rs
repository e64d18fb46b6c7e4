//! The interpreter of schedules. It holds no operator's logic, and keeps DML's calls off the native stack.

mod assemble;
mod builtins;
mod code;
mod machine;
mod registers;

use std::sync::atomic::AtomicBool;

use fusedml_codegen::ir::FuncId;
use fusedml_codegen::schedule::Schedule;
use fusedml_codegen::source::{PlaceId, Sources, Span};
use fusedml_codegen::{Diagnostic, Diagnostics};
use fusedml_runtime::{Context, Error, ErrorKind, Place, Result, Value};

use self::code::Code;

/// A script that is ready to run, any number of times and from any number of threads.
pub struct Program {
    sources: Sources,
    functions: Vec<Code>,
    entry: FuncId,
}

impl Program {
    pub fn new(schedule: Schedule) -> Self {
        let Schedule { sources, functions, entries } = schedule;
        let functions = functions.values().map(|function| assemble::assemble(function, &sources)).collect();
        Self { sources, functions, entry: entries[0] }
    }

    /// Calls the first entry. Ends soon after `cancelled` is set.
    pub fn run(&self, cx: &Context, args: Vec<Value>, cancelled: &AtomicBool) -> Result<Vec<Value>> {
        machine::Machine::new(self, cx, cancelled).call(self.entry, args).map_err(|error| {
            if error.kind() != ErrorKind::Fault {
                return error;
            }
            let callers = error.callers().into_iter();
            let report = error.report();
            let report = callers.fold(report, |report, caller| format!("{report}\n  {caller}"));
            error.with_report(report)
        })
    }

    fn code(&self, id: FuncId) -> &Code {
        &self.functions[id.as_u32() as usize]
    }

    /// Adds a place, and the calls that it was inlined through, to an error's trace.
    fn trace(&self, mut error: Error, place: PlaceId) -> Error {
        if error.trace().is_empty() {
            let report = Diagnostic::error(self.sources.places[place].span, error.message()).render(&self.sources);
            error = error.with_report(report);
        }
        self.sources.call_chain(place).fold(error, |error, span| error.at(locate(&self.sources, span)))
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
