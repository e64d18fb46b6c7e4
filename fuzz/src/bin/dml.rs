#![no_main]

use std::io;

use fusedml_codegen::{Loader, Options, Script};

/// Keeps a script from naming files.
struct NoFiles;

impl Loader for NoFiles {
    fn source(&mut self, _: &str, _: &str) -> io::Result<Option<Script>> {
        Ok(None)
    }

    fn builtin(&mut self, _: &str) -> io::Result<Option<Script>> {
        Ok(None)
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    match fusedml_codegen::check(Script::new("input.dml", text), &mut NoFiles, &Options::default()) {
        Ok(program) => fusedml_codegen::ir::verify(&program).expect("the checker gives valid IR"),
        Err(diagnostics) => drop(diagnostics.to_string()),
    }
});
