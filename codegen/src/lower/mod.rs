//! The checker: a syntax tree to the IR.

use crate::ir::Program;
use crate::{Diagnostic, Diagnostics, Loader, Options, Script};

pub fn run(_: Script, _: &mut dyn Loader, _: &Options) -> Result<Program, Diagnostics> {
    Err(Diagnostics {
        sources: Default::default(),
        list: vec![Diagnostic::error(None, "the parser is not written yet")],
    })
}
