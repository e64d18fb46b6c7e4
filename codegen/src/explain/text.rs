//! The memo table and the plans as text.

use std::fmt::{self, Display, Formatter};

use super::report::Report;

pub(super) struct Memo<'a>(pub &'a Report<'a>);

impl Display for Memo<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "# Each operator's partial plans, as template(operands that it fuses). A full stop closes one.")?;
        for block in &self.0.blocks {
            writeln!(out, "\n# {}", block.title)?;
            for hop in &block.hops {
                let Some(operator) = &hop.operator else { continue };
                let operands: Vec<_> = hop.operands.iter().map(|(name, _)| name.as_str()).collect();
                let statement = match operands[..] {
                    [a, b] if operator.starts_with("t()") => format!("{} = t({a}) %*% {b}", hop.name),
                    [a, b] if !operator.starts_with(char::is_alphabetic) => {
                        format!("{} = {a} {operator} {b}", hop.name)
                    }
                    _ => format!("{} = {operator}({})", hop.name, operands.join(", ")),
                };
                writeln!(out, "{}", format!("{statement:<32}  {}", hop.entries.join("  ")).trim_end())?;
            }
        }
        Ok(())
    }
}

pub(super) struct Plans<'a>(pub &'a Report<'a>);

impl Display for Plans<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "# The passes that `{}` chose. A figure with ~ rests on guessed sizes.", self.0.selector)?;
        for block in &self.0.blocks {
            writeln!(out, "\n# {}: moves {}, against {} unfused", block.title, block.moved, block.moved_unfused)?;
            for pass in &block.passes {
                let (template, lines) = (pass.template_name(), self.0.describe(&pass.lines));
                let placement = pass.placement.as_ref().map(|placement| format!("; {placement}")).unwrap_or_default();
                writeln!(out, "{template}:  # {lines}; reads {}, writes {}{placement}", pass.read, pass.written)?;
                for (name, term) in pass.statements() {
                    let note = term.stored_because.as_ref().map(|reason| format!("  # {}: {reason}", term.shape));
                    writeln!(out, "  {name} = {}{}", term.expression, note.unwrap_or_default())?;
                }
            }
        }
        Ok(())
    }
}
