#![no_main]

use std::io;

use fusedml_codegen::{Loader, Options, Script, fusion, ir, optimize, schedule};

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
    let options = Options::default();
    let mut program = match fusedml_codegen::check(Script::new("input.dml", text), &mut NoFiles, &options) {
        Ok(program) => program,
        Err(diagnostics) => return drop(diagnostics.to_string()),
    };
    ir::verify(&program).expect("the checker gives valid IR");
    optimize::run(&mut program, &options);
    ir::verify(&program).expect("the optimiser gives valid IR");
    fusion::run(&mut program, &options.fusion);
    ir::verify(&program).expect("fusion gives valid IR");
    schedule::build(&program);
});
