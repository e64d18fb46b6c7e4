//! What a caller chooses about one compilation.

use std::collections::BTreeMap;

use crate::fusion;
use crate::ir::{Program, Stamp, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub entry: Entry,
    /// The text of each `$name` argument, by its name without the `$`. `$1` is named `1`.
    pub arguments: BTreeMap<String, String>,
    /// Looks up, when the program runs, each `$name` that [`Self::arguments`] does not fix. For executables.
    pub late_arguments: bool,
    /// Makes each variable that the top level reads before any assignment one more input, a matrix. For macros.
    pub free_inputs: bool,
    /// Library functions that `eval` can call though no string literal names them.
    pub keep: Vec<String>,
    /// With [`Entry::Functions`], what is known of the matrix parameters of these names.
    pub hints: BTreeMap<String, Stamp>,
    /// Makes each `write` put a trace beside its output.
    pub lineage: bool,
    /// Off leaves only the passes that correctness needs.
    pub optimize: bool,
    /// Stops applying rewrite rules after this many, to find by bisection the one that changes an answer.
    pub rewrite_limit: Option<usize>,
    pub fusion: fusion::Options,
}

/// What of the script is called from outside.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// The top level, as a function from the variables `inputs` to the variables `outputs`.
    Script { inputs: Vec<(String, Stamp)>, outputs: Vec<String> },
    /// Every function that the script defines, in order. The top level is ignored.
    Functions,
}

impl Options {
    /// A hint speaks of the calls from outside, so an entry that DML calls too keeps its declared types.
    pub(crate) fn apply_hints(&self, program: &mut Program) {
        if self.hints.is_empty() {
            return;
        }
        let called: Vec<_> = program.functions.values().flat_map(|f| f.calls().map(|(_, callee)| callee)).collect();
        for &entry in program.entries.iter().filter(|entry| !called.contains(entry)) {
            let function = &mut program.functions[entry];
            for &param in &function.regions[function.body].params {
                let value = &mut function.values[param];
                let hint = value.name.as_ref().and_then(|name| self.hints.get(name));
                if let (Type::Matrix, Some(hint)) = (value.stamp.ty, hint) {
                    value.stamp = hint.clone();
                }
            }
        }
    }
}

impl Default for Entry {
    fn default() -> Self {
        Self::Script { inputs: Vec::new(), outputs: Vec::new() }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            entry: Entry::default(),
            arguments: BTreeMap::new(),
            late_arguments: false,
            free_inputs: false,
            keep: Vec::new(),
            hints: BTreeMap::new(),
            lineage: false,
            optimize: true,
            rewrite_limit: None,
            fusion: fusion::Options::default(),
        }
    }
}
