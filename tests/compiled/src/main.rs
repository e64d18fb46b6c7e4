//! Is the executable of the case whose path ends as the variable `CASE` does. With no `CASE`, lists the cases.
#![forbid(unsafe_code)]
#![warn(clippy::pedantic)]

use std::process::ExitCode;

/// A script's path, and its `main` or why it did not compile.
type Case = (&'static str, Result<fn() -> ExitCode, &'static str>);

include!(concat!(env!("OUT_DIR"), "/cases.rs"));

fn main() -> ExitCode {
    let Ok(wanted) = std::env::var("CASE") else {
        for (path, _) in CASES {
            println!("{path}");
        }
        return ExitCode::SUCCESS;
    };
    match CASES.iter().find(|(path, _)| path.ends_with(&wanted)).expect("there is such a case").1 {
        Ok(main) => main(),
        Err(diagnostics) => {
            eprintln!("{diagnostics}");
            ExitCode::FAILURE
        }
    }
}
