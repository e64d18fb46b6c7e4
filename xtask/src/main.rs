//! The `fusedml` command.
#![forbid(unsafe_code)]

mod cache;
mod cli;
mod compile;
mod config;
mod replay;
mod run;
mod systemds;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use fusedml::engine::refusal;
use fusedml_runtime::{ErrorKind, Result, Sink};

use crate::cli::{Cli, Command, Source};

fn main() -> ExitCode {
    fusedml_runtime::interrupt::own_process();
    let words = systemds::translate(std::env::args_os(), &Cli::command());
    match execute(Cli::parse_from(words)) {
        Ok(status) => status,
        Err(error) if error.kind() == ErrorKind::OutputClosed => ExitCode::SUCCESS,
        Err(error) => {
            tell(&error.report());
            ExitCode::FAILURE
        }
    }
}

fn execute(Cli { command, mut common }: Cli) -> Result<ExitCode> {
    config::apply(&mut common)?;
    match command {
        Command::Run { script, explain } => return run::run(&Source { script, common }, explain),
        Command::Explain { script, stage, format } => {
            let source = Source { script, common };
            print(&run::explanation(&source.optimized()?, &source.options().fusion, stage, format))?;
        }
        Command::Compile { script, args } => {
            if let Some(message) = args.conflict() {
                Cli::command().error(clap::error::ErrorKind::ArgumentConflict, message).exit();
            }
            compile::run(&Source { script, common }, &args)?;
        }
        Command::Check { script } => {
            let source = Source { script, common };
            let options = fusedml_codegen::Options { late_arguments: true, ..source.options() };
            let program = fusedml_codegen::check(source.script()?, &mut source.loader(), &options).map_err(refusal)?;
            program.warnings.iter().for_each(|warning| tell(&warning.render(&program.sources)));
        }
        Command::Replay { trace, output } => return replay::run(&trace, output.as_deref(), common),
        Command::Cache { action } => cache::run(action)?,
        Command::Completions { shell } => {
            let mut text = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "fusedml", &mut text);
            print(&String::from_utf8_lossy(&text))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes a command's result to stdout.
fn print(text: &str) -> Result<()> {
    Sink::Stdout.print(text.trim_end())
}

/// Writes to stderr. If that is closed, there is nobody left to tell.
fn tell(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", text.trim_end());
}
