//! Shows each stage of a compilation, as text, as a Graphviz graph or as one HTML page.

mod diagram;
mod dot;
mod formula;
mod html;
mod report;
mod text;

use std::str::FromStr;

use quote::quote;

use self::report::Report;
use crate::emit::{self, Interface};
use crate::ir::Program;
use crate::{fusion, schedule};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// The optimised IR, and what the optimiser did.
    Hops,
    /// The partial plans of each operator.
    Memo,
    /// The chosen passes.
    #[default]
    Plans,
    Instructions,
    Rust,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Dot,
    Html,
}

impl Stage {
    pub const ALL: [Self; 5] = [Self::Hops, Self::Memo, Self::Plans, Self::Instructions, Self::Rust];

    pub fn name(self) -> &'static str {
        ["hops", "memo", "plans", "instructions", "rust"][self as usize]
    }
}

impl Format {
    pub const ALL: [Self; 3] = [Self::Text, Self::Dot, Self::Html];

    pub fn name(self) -> &'static str {
        ["text", "dot", "html"][self as usize]
    }
}

impl FromStr for Stage {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        fusion::by_name(name, Self::ALL, Self::name)
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        fusion::by_name(name, Self::ALL, Self::name)
    }
}

/// Explains a program that is optimised and not yet fused. The page holds every stage, with `stage` unfolded. The
/// last two stages have the graph of the plans, since they run those passes.
pub fn render(program: &Program, options: &fusion::Options, stage: Stage, format: Format) -> String {
    let report = Report::new(program, options);
    let as_text = |stage| {
        let schedule = || {
            let mut program = program.clone();
            fusion::run(&mut program, options);
            schedule::build(&program)
        };
        match stage {
            Stage::Hops => format!("{program}{}", program.trace()),
            Stage::Memo => text::Memo(&report).to_string(),
            Stage::Plans => text::Plans(&report).to_string(),
            Stage::Instructions => schedule().to_string(),
            Stage::Rust => emit::source(
                &schedule(),
                Interface::Script { defaults: &[], skip_zeros: false },
                &quote!(fusedml_runtime),
            ),
        }
    };
    match format {
        Format::Text => as_text(stage),
        Format::Dot => dot::Graph { report: &report, stage }.to_string(),
        Format::Html => html::Page { report: &report, listings: Stage::ALL.map(as_text), stage }.to_string(),
    }
}
