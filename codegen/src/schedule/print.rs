//! The schedule as text, for `explain --stage instructions`.

use std::fmt;

use fusedml_kernel::Scalar;

use super::{Arg, Block, Dynamic, Function, Instruction, Op, Schedule, Var};

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (id, function) in
            self.functions.iter().filter(|(_, function)| !function.vars.is_empty() || !function.body.is_empty())
        {
            let printer = Printer { schedule: self, function };
            writeln!(f, "function {} {id}({}) {{", function.name, printer.declare(&function.params))?;
            printer.block(f, &function.body, 1)?;
            if !function.results.is_empty() {
                writeln!(f, "  return {}", join(function.results.iter().map(|&var| printer.var(var))))?;
            }
            writeln!(f, "}}")?;
        }
        Ok(())
    }
}

impl Op {
    /// A few words for a listing or a profile.
    pub fn label(&self) -> String {
        match self {
            Self::Unary(op) | Self::Dynamic(Dynamic::Unary(op)) => op.spelling().into(),
            Self::Binary(op) | Self::Dynamic(Dynamic::Binary(op)) => op.spelling().into(),
            Self::Dynamic(op) => format!("{op:?}").to_lowercase(),
            Self::Builtin(builtin) => builtin.names[0].trim_start_matches('_').into(),
            Self::Fused(fused) => fused.label(),
            Self::Call(id) => format!("call {id}"),
            Self::GetCell => "get_cell".into(),
            Self::SetCell => "set_cell".into(),
            Self::If { .. } => "if".into(),
            Self::While { .. } => "while".into(),
            Self::For { parallel, .. } => if parallel.is_some() { "parfor" } else { "for" }.into(),
            other => format!("{other:?}").to_lowercase(),
        }
    }
}

impl crate::ir::Fused {
    fn label(&self) -> String {
        use fusedml_kernel::Term;
        match (self.template, self.plan.terms.last()) {
            (Some(template), _) => format!("fused {}", template.name()),
            (None, Some(Term::Unary(op, _))) => op.spelling().into(),
            (None, Some(Term::Binary(op, ..))) => op.spelling().into(),
            (None, Some(Term::MatMul(..))) => "%*%".into(),
            (None, Some(Term::Aggregate(op, axis, _))) => format!("{op:?} of {axis:?}").to_lowercase(),
            (None, term) => {
                let text = term.map(|term| format!("{term:?}").to_lowercase()).unwrap_or_default();
                text.chars().take_while(char::is_ascii_alphabetic).collect()
            }
        }
    }
}

struct Printer<'a> {
    schedule: &'a Schedule,
    function: &'a Function,
}

impl Printer<'_> {
    fn block(&self, f: &mut fmt::Formatter, block: &Block, depth: usize) -> fmt::Result {
        block.iter().try_for_each(|instruction| self.instruction(f, instruction, depth))
    }

    fn instruction(&self, f: &mut fmt::Formatter, instruction: &Instruction, depth: usize) -> fmt::Result {
        let (indent, label) = ("  ".repeat(depth), instruction.op.label());
        let args = join(instruction.args.iter().map(|arg| self.arg(arg)));
        let (opening, middle) = match &instruction.op {
            Op::If { .. } => (format!("if {args} {{"), "} else {".into()),
            Op::While { .. } => ("loop {".into(), format!("}} while {args} {{")),
            Op::For { counter, parallel, .. } => {
                let merges = parallel.iter().flatten().map(|&(var, merge)| format!(" [{} {merge:?}]", self.var(var)));
                (format!("{label} {} in {args}{} {{", self.var(*counter), merges.collect::<String>()), String::new())
            }
            _ if instruction.results.is_empty() => (format!("{label}({args})"), String::new()),
            _ => (format!("{} = {label}({args})", self.declare(&instruction.results)), String::new()),
        };
        let sources = &self.schedule.sources;
        let (file, line, _) = sources.locate(sources.places[instruction.place].span);
        writeln!(f, "{:<72} # {file}:{line}", indent.clone() + &opening)?;
        for (at, block) in instruction.op.blocks().enumerate() {
            if at > 0 {
                writeln!(f, "{indent}{middle}")?;
            }
            self.block(f, block, depth + 1)?;
        }
        instruction.op.blocks().take(1).try_for_each(|_| writeln!(f, "{indent}}}"))
    }

    fn declare(&self, vars: &[Var]) -> String {
        join(vars.iter().map(|&var| format!("{}: {:?}", self.var(var), self.function.vars[var].ty)))
    }

    fn var(&self, var: Var) -> String {
        self.function.vars[var].name.as_ref().map_or_else(|| var.to_string(), |name| format!("{name}#{}", var.as_u32()))
    }

    fn arg(&self, arg: &Arg) -> String {
        match arg {
            Arg::Read(var) => self.var(*var),
            Arg::Move(var) => format!("move {}", self.var(*var)),
            Arg::Const(Scalar::Str(text)) => format!("{text:?}"),
            Arg::Const(scalar) => scalar.to_string(),
            Arg::Null => "null".into(),
        }
    }
}

fn join(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
