//! A prepared script, and one run of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use fusedml_codegen::ir::Stamp;
use fusedml_codegen::source::Sources;
use fusedml_codegen::syntax::{self, Statement, StatementKind};
use fusedml_codegen::{Diagnostics, Entry, FileLoader, Options, Script};
use fusedml_runtime::{Context, Result, Sink, Value};

use super::jit::lock;
use super::{Engine, IntoValue, Outputs, Program, Tiers, refusal};

/// How many sets of input types, outputs and arguments a script stays compiled for.
const KEPT_PROGRAMS: usize = 16;

/// A script that can run any number of times, from any number of threads. Clones share its compiled forms.
#[derive(Clone)]
pub struct Prepared(Arc<Shared>);

struct Shared {
    engine: Engine,
    tiers: Arc<Tiers>,
    script: Script,
    /// With its inputs, the outputs of a run that names none.
    assigned: BTreeSet<String>,
    /// The most recently used last.
    programs: Mutex<Vec<(Options, Arc<Program>)>>,
}

/// Ends runs from another thread. A run notices between two operators, and fails with
/// [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }
}

/// One run of a script, being set up.
#[must_use = "nothing happens until `run` is called"]
pub struct Run {
    prepared: Prepared,
    inputs: BTreeMap<String, Result<Value>>,
    outputs: BTreeSet<String>,
    arguments: BTreeMap<String, String>,
    sink: Sink,
    printed: Arc<Mutex<String>>,
    cancel: Cancel,
}

impl Prepared {
    pub(super) fn new(engine: Engine, tiers: Arc<Tiers>, script: Script) -> Result<Self> {
        let mut sources = Sources::default();
        let file = sources.add_file(script.name.clone(), script.text.clone());
        let module =
            syntax::parse(file, &script.text).map_err(|fault| refusal(Diagnostics { sources, list: vec![fault] }))?;
        let assigned = assigned(&module.body);
        Ok(Self(Arc::new(Shared { engine, tiers, script, assigned, programs: Mutex::default() })))
    }

    /// A run with nothing set yet.
    pub fn start(&self) -> Run {
        let (inputs, outputs, arguments, sink, printed, cancel) = Default::default();
        Run { prepared: self.clone(), inputs, outputs, arguments, sink, printed, cancel }
    }

    /// Starts a run with [`Run::input`].
    pub fn input(&self, name: impl Into<String>, value: impl IntoValue) -> Run {
        self.start().input(name, value)
    }

    /// Runs a script that takes no inputs.
    pub fn run(&self) -> Result<Outputs> {
        self.start().run()
    }

    fn program(&self, options: Options) -> Result<Arc<Program>> {
        let Shared { engine, tiers, script, programs, .. } = &*self.0;
        let mut programs = lock(programs);
        let program = match programs.iter().position(|(known, _)| *known == options) {
            Some(at) => programs.remove(at).1,
            None => {
                let ir = fusedml_codegen::optimized(script.clone(), &mut FileLoader::new(&engine.libraries), &options);
                Program::new(ir.map_err(refusal)?, &options, tiers.clone()).into()
            }
        };
        if programs.len() == KEPT_PROGRAMS {
            programs.remove(0);
        }
        programs.push((options, program.clone()));
        Ok(program)
    }
}

/// The variables that the block assigns on every path, and that no loop's end removes.
fn assigned(block: &[Statement]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for statement in block {
        names.extend(statement.targets().iter().map(|target| target.name.text.to_string()));
        if let StatementKind::If(_, then, otherwise) = &statement.kind {
            names.extend(&assigned(then) & &assigned(otherwise));
        }
        syntax::walk(std::slice::from_ref(statement), &mut |nested| {
            if let StatementKind::For(head) = &nested.kind {
                names.remove(&*head.counter.text);
            }
        });
    }
    names
}

impl Run {
    /// Gives a variable its first value. A [`Matrix`](crate::Matrix) or an owned `Array2` is not copied.
    pub fn input(mut self, name: impl Into<String>, value: impl IntoValue) -> Self {
        self.inputs.insert(name.into(), value.into_value());
        self
    }

    /// Asks for a variable's last value. A run that asks for none gets its inputs and every variable that is sure to
    /// be assigned, and so can fuse none away.
    pub fn output(mut self, name: impl Into<String>) -> Self {
        self.outputs.insert(name.into());
        self
    }

    /// Sets `$name`. The script is compiled again for each new value, so pass what changes often as an input.
    pub fn argument(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.arguments.insert(name.into(), value.to_string());
        self
    }

    /// Hands each line that the script prints to a function, and not to stdout.
    pub fn on_print(self, take: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { sink: Sink::Lines(Arc::new(take)), ..self }
    }

    /// Keeps what the script prints for [`Outputs::printed`].
    pub fn capture_print(self) -> Self {
        let printed = self.printed.clone();
        self.on_print(move |line| lock(&printed).extend([line, "\n"]))
    }

    pub fn cancel_with(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }

    /// Runs on this thread, and on the rayon pool that it belongs to, or else the global one.
    pub fn run(self) -> Result<Outputs> {
        let Shared { engine, tiers, assigned, .. } = &*self.prepared.0;
        let (mut inputs, mut args) = (Vec::new(), Vec::new());
        for (name, value) in self.inputs {
            let value = value.map_err(|error| format!("the input `{name}` cannot be used: {error}"))?;
            inputs.push((name, Stamp::of(super::vm::type_of(&value))));
            args.push(value);
        }
        let every = || assigned.iter().chain(inputs.iter().map(|(name, _)| name)).cloned().collect();
        let outputs = Vec::from_iter(if self.outputs.is_empty() { every() } else { self.outputs });
        let entry = Entry::Script { inputs, outputs: outputs.clone() };
        let program = self.prepared.program(Options { entry, arguments: self.arguments, ..engine.options.clone() })?;
        let (settings, stats) = (engine.settings.clone(), engine.stats.clone());
        let cx = Context { settings, sink: self.sink, stats, compiler: Some(tiers.clone()), ..Context::default() };
        let values = program.run(&cx, args, &self.cancel.0)?;
        let printed = std::mem::take(&mut *lock(&self.printed));
        Ok(Outputs { values: outputs.into_iter().zip(values).collect(), printed })
    }
}
