//! The operators, or the passes, as a Graphviz graph.

use std::fmt::{self, Display, Formatter};

use fusedml_kernel::Term;
use rustc_hash::FxHashMap;

use super::Stage;
use super::diagram::{colour, vertex_label};
use super::report::{BlockReport, Report};

pub(super) struct Graph<'a> {
    pub report: &'a Report<'a>,
    pub stage: Stage,
}

impl Display for Graph<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "digraph {} {{", self.stage.name())?;
        writeln!(out, "  graph [fontname=Helvetica, labeljust=l, style=rounded, color=gray60]")?;
        writeln!(out, "  node [fontname=Helvetica, shape=box, style=\"rounded,filled\", fillcolor=white]")?;
        for (index, block) in self.report.blocks.iter().enumerate() {
            writeln!(out, "  subgraph cluster_block{index} {{\n    label={}", quote(&block.title))?;
            match self.stage {
                Stage::Hops | Stage::Memo => self.hops(out, index, block)?,
                _ => self.passes(out, index, block)?,
            }
            writeln!(out, "  }}")?;
        }
        writeln!(out, "}}")
    }
}

impl Graph<'_> {
    fn hops(&self, out: &mut Formatter, index: usize, block: &BlockReport) -> fmt::Result {
        for (id, hop) in block.hops.iter().enumerate() {
            let mut lines = vec![hop.name.clone(), hop.shape.clone()];
            if let Some(operator) = &hop.operator {
                let operands: Vec<_> = hop.operands.iter().map(|(name, _)| name.as_str()).collect();
                lines[0] += &format!(" = {operator} ({})", operands.join(", "));
            }
            lines.extend(hop.entries.iter().filter(|_| self.stage == Stage::Memo).cloned());
            let fill = if hop.operator.is_some() { "white" } else { "gray92" };
            writeln!(out, "    b{index}h{id} [label={}, fillcolor={fill}]", quote(&lines.join("\n")))?;
            for operand in hop.operands.iter().filter_map(|(_, position)| *position) {
                writeln!(out, "    b{index}h{operand} -> b{index}h{id}")?;
            }
        }
        Ok(())
    }

    fn passes(&self, out: &mut Formatter, index: usize, block: &BlockReport) -> fmt::Result {
        let mut stored = FxHashMap::default();
        for pass in &block.passes {
            let (mut vertices, mut inside, mut edges) = (Vec::new(), String::new(), String::new());
            for (id, (&term, about)) in pass.plan.terms.iter().zip(&pass.terms).enumerate() {
                let mut vertex = format!("p{}t{id}", pass.number);
                match (term, about.value) {
                    (Term::Const(_), _) => {}
                    (Term::Input(_), Some(value)) if let Some(known) = stored.get(&value) => vertex.clone_from(known),
                    (Term::Input(_), Some(value)) => {
                        vertex = format!("b{index}{value}");
                        let label = format!("{}\n{}", vertex_label(pass, id), about.shape);
                        writeln!(out, "    {vertex} [label={}, fillcolor=gray92]", quote(&label))?;
                        stored.insert(value, vertex.clone());
                    }
                    (_, value) => {
                        let mut label = vertex_label(pass, id);
                        if let Some(reason) = &about.stored_because {
                            label += &format!("\n{}\n{reason}", about.shape);
                            stored.extend(value.map(|value| (value, vertex.clone())));
                        }
                        let width = if about.stored_because.is_some() { 2.5 } else { 1.0 };
                        inside += &format!("      {vertex} [label={}, penwidth={width}]\n", quote(&label));
                        for operand in term.operands().filter(|&id| !matches!(pass.plan.term(id), Term::Const(_))) {
                            edges += &format!("    {} -> {vertex}\n", vertices[operand as usize]);
                        }
                    }
                }
                vertices.push(vertex);
            }
            let title = format!("{}, {}", pass.template_name(), self.report.describe(&pass.lines));
            writeln!(out, "    subgraph cluster_pass{} {{", pass.number)?;
            writeln!(out, "      label={} style=\"rounded,filled\" fillcolor=\"{}33\"", quote(&title), colour(pass))?;
            write!(out, "{inside}    }}\n{edges}")?;
        }
        Ok(())
    }
}

fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n"))
}
