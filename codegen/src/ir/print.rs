//! The IR as text. Constants are written where they are used, and values and symbols are numbered as they appear.

use std::fmt::{self, Display, Write};

use fusedml_kernel::{AggOp, Axis, Scalar};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Dim, Function, NodeId, Op, Program, RegionId, Remark, ValueId};

impl Display for Program {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (index, id) in self.callees_first().into_iter().rev().enumerate() {
            out.write_str(if index > 0 { "\n" } else { "" })?;
            Printer::new(Some(self), &self.functions[id]).function(out)?;
        }
        Ok(())
    }
}

impl Program {
    /// What the optimiser did, as comment lines. A function that is optimised again repeats itself, which is left out.
    pub fn trace(&self) -> String {
        let mut seen = FxHashSet::default();
        let line = |remark: &Remark| {
            let span = self.sources.places[remark.place].span;
            let (file, line, column) = self.sources.locate(span);
            Some(format!("# {file}:{line}:{column}: {}\n", remark.text)).filter(|text| seen.insert(text.clone()))
        };
        self.remarks.iter().filter_map(line).collect()
    }
}

impl Display for Function {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        Printer::new(None, self).function(out)
    }
}

impl Op {
    /// The operator's name, in DML's spelling where it has one.
    pub fn name(&self) -> String {
        match self {
            Self::Const(Scalar::Str(text)) => return format!("{text:?}"),
            Self::Const(number) => return number.to_string(),
            Self::Aggregate(op, axis) => return aggregate_name(*op, *axis),
            Self::Coerce(ty) => return format!("as.{ty}"),
            Self::Call(callee) => return callee.to_string(),
            Self::Null => "_",
            Self::Unary(op) => op.spelling(),
            Self::Binary(op) => op.spelling(),
            Self::Select => "ifelse",
            Self::MatMul => "%*%",
            Self::Transpose => "t",
            Self::Rows => "nrow",
            Self::Cols => "ncol",
            Self::Slice => "slice",
            Self::AssignSlice => "assign",
            Self::GetCell => "get_cell",
            Self::SetCell => "set_cell",
            Self::Fill => "fill",
            Self::Seq => "seq",
            Self::Builtin(builtin) => builtin.names[0],
            Self::If { .. } => "if",
            Self::While { .. } => "while",
            Self::For { parallel: None, .. } => "for",
            Self::For { .. } => "parfor",
            Self::Fused(_) => "fused",
        }
        .to_owned()
    }
}

fn aggregate_name(op: AggOp, axis: Axis) -> String {
    let plural = if matches!(op, AggOp::IndexMax | AggOp::IndexMin) { "" } else { "s" };
    match axis {
        Axis::All => format!("{op:?}").to_lowercase(),
        Axis::Row => format!("row{op:?}{plural}"),
        Axis::Col => format!("col{op:?}{plural}"),
    }
}

struct Printer<'a> {
    program: Option<&'a Program>,
    f: &'a Function,
    names: FxHashMap<ValueId, String>,
    /// How many values have had each DML name; the empty name counts temporaries.
    versions: FxHashMap<&'a str, usize>,
    symbols: FxHashMap<u32, u32>,
}

impl<'a> Printer<'a> {
    fn new(program: Option<&'a Program>, f: &'a Function) -> Self {
        Self { program, f, names: FxHashMap::default(), versions: FxHashMap::default(), symbols: FxHashMap::default() }
    }

    fn function(&mut self, out: &mut dyn Write) -> fmt::Result {
        write!(out, "function {}", self.f.name)?;
        self.region(out, self.f.body, 0)?;
        writeln!(out)
    }

    fn region(&mut self, out: &mut dyn Write, id: RegionId, indent: usize) -> fmt::Result {
        let region = &self.f[id];
        if !region.params.is_empty() {
            let params: Vec<_> =
                region.params.iter().map(|&v| format!("{}: {}", self.value(v), self.stamp(v))).collect();
            write!(out, " |{}|", params.join(", "))?;
        }
        writeln!(out, " {{")?;
        for &node in &region.nodes {
            self.node(out, node, indent + 2)?;
        }
        if !region.results.is_empty() {
            writeln!(out, "{:indent$}  yield {}", "", self.values(&region.results).join(", "))?;
        }
        write!(out, "{:indent$}}}", "")
    }

    fn node(&mut self, out: &mut dyn Write, id: NodeId, indent: usize) -> fmt::Result {
        let node = &self.f[id];
        let name = match (&node.op, self.program) {
            (Op::Const(_) | Op::Null, _) => return Ok(()),
            (Op::Call(callee), Some(program)) => format!("call {}", program.functions[*callee].name),
            (op, _) => op.name(),
        };
        write!(out, "{:indent$}", "")?;
        if !node.results.is_empty() {
            write!(out, "{} = ", self.values(&node.results).join(", "))?;
        }
        match self.values(&node.args).as_slice() {
            [a, b] if !name.starts_with(|first: char| first.is_alphabetic() || first == '_') => {
                write!(out, "{a} {name} {b}")?
            }
            args => write!(out, "{name}({})", args.join(", "))?,
        }
        for (index, region) in node.op.regions().into_iter().enumerate() {
            if index > 0 {
                out.write_str(if let Op::If { .. } = node.op { " else" } else { " do" })?;
            }
            self.region(out, region, indent)?;
        }
        if !node.results.is_empty() {
            let stamps: Vec<_> = node.results.iter().map(|&result| self.stamp(result)).collect();
            write!(out, "  : {}", stamps.join(", "))?;
        }
        writeln!(out)
    }

    fn values(&mut self, values: &[ValueId]) -> Vec<String> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    fn value(&mut self, value: ValueId) -> String {
        if let Some(op @ (Op::Const(_) | Op::Null)) = self.f.definition(value).map(|node| &node.op) {
            return op.name();
        }
        let name = self.names.entry(value).or_insert_with(|| {
            let name = self.f[value].name.as_deref().unwrap_or_default();
            let version = self.versions.entry(name).or_default();
            *version += 1;
            if *version == 1 && !name.is_empty() { name.to_owned() } else { format!("{name}${version}") }
        });
        name.clone()
    }

    fn stamp(&mut self, value: ValueId) -> String {
        let mut stamp = self.f.stamp(value).clone();
        for dim in [&mut stamp.rows, &mut stamp.cols] {
            if let Dim::Symbol(symbol) = dim {
                let next = self.symbols.len() as u32 + 1;
                *symbol = *self.symbols.entry(*symbol).or_insert(next);
            }
        }
        stamp.to_string()
    }
}
