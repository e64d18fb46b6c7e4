//! The fusedml compiler: DML text to a schedule, and to Rust. It runs nothing.
#![forbid(unsafe_code)]

mod build;
pub mod builtins;
mod classes;
pub mod diagnostic;
mod distribute;
pub mod emit;
pub mod explain;
pub mod fusion;
pub mod ir;
mod library;
pub mod loader;
mod lower;
pub mod optimize;
mod options;
pub mod schedule;
mod shadow;
pub mod source;
pub mod syntax;

pub use build::{Build, BuildError};
pub use diagnostic::{Diagnostic, Diagnostics, Severity};
pub use loader::{FileLoader, Loader, Script};
pub use options::{Entry, Options};
pub use shadow::describe_labels;
pub use shadow::lineage::Request;

use crate::ir::Program;

/// Parses and checks a script, and all that it reaches.
pub fn check(script: Script, loader: &mut dyn Loader, options: &Options) -> Result<Program, Diagnostics> {
    let (mut program, facts) = if options.lineage {
        let mut recording = shadow::lineage::Recording::new(&script, loader, options);
        (lower::run(script, &mut recording, options)?, Some(recording.facts))
    } else {
        (lower::run(script, loader, options)?, None)
    };
    options.apply_hints(&mut program);
    shadow::lineage::run(&mut program, facts.as_ref());
    shadow::privacy::run(&mut program);
    Ok(program)
}

/// [`check`], then the whole-program passes.
pub fn optimized(script: Script, loader: &mut dyn Loader, options: &Options) -> Result<Program, Diagnostics> {
    let mut program = check(script, loader, options)?;
    optimize::run(&mut program, options);
    Ok(program)
}

/// [`optimized`], then fusion.
pub fn fused(script: Script, loader: &mut dyn Loader, options: &Options) -> Result<Program, Diagnostics> {
    let mut program = optimized(script, loader, options)?;
    fusion::run(&mut program, &options.fusion);
    Ok(program)
}

/// The whole way: [`fused`], then the schedule that both back ends take.
pub fn compile(script: Script, loader: &mut dyn Loader, options: &Options) -> Result<schedule::Schedule, Diagnostics> {
    Ok(schedule::build(&fused(script, loader, options)?))
}
