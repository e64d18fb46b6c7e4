//! One self-contained page: the script beside its passes, then every stage as text.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

use fusedml_kernel::plan::Template;

use super::Stage;
use super::diagram::{Diagram, colour, template_colour};
use super::report::{BlockReport, Line, PassReport, Report};

pub(super) struct Page<'a> {
    pub report: &'a Report<'a>,
    /// In the order of [`Stage::ALL`].
    pub listings: [String; 5],
    pub stage: Stage,
}

/// Text that stays text, in an element or a quoted attribute.
pub(super) struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(&self.0.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;"))
    }
}

impl Display for Page<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let report = self.report;
        let name = Escaped(report.main.map_or("", |file| &report.sources.files[file].name));
        writeln!(out, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
        writeln!(out, r#"<meta name="viewport" content="width=device-width, initial-scale=1">"#)?;
        writeln!(out, "<title>{name}: fusedml explain</title>\n<style>\n{}</style>", include_str!("page.css"))?;
        write!(out, "<header><h1>{name}</h1><p>Planned by <code>{}</code>.", report.selector)?;
        write!(out, " Each coloured box is one pass over the data. Only its filled operators are stored.")?;
        write!(out, " A figure with ~ rests on guessed sizes.</p><p>")?;
        for template in Template::ALL.into_iter().map(Some).chain([None]) {
            let label = template.map_or("single operator", Template::name);
            write!(out, r#"<span class="chip" style="--pass:{}">{label}</span> "#, template_colour(template))?;
        }
        writeln!(out, "</p></header>\n<main><aside>")?;
        self.script(out)?;
        writeln!(out, "</aside><div>")?;
        if report.blocks.is_empty() {
            writeln!(out, "<p>This script has no operators on matrices.</p>")?;
        }
        report.blocks.iter().try_for_each(|block| self.block(out, block))?;
        for (stage, listing) in Stage::ALL.into_iter().zip(&self.listings) {
            let open = if stage == self.stage && stage != Stage::Plans { " open" } else { "" };
            writeln!(
                out,
                "<details{open}><summary>{}</summary><pre>{}</pre></details>",
                stage.name(),
                Escaped(listing)
            )?;
        }
        writeln!(out, "</div></main>\n<script>\n{}</script>\n</html>", include_str!("page.js"))
    }
}

impl Page<'_> {
    /// The files that have operators, each line with a link to the passes that compute it.
    fn script(&self, out: &mut Formatter) -> fmt::Result {
        let mut passes_at: BTreeMap<Line, Vec<&PassReport>> = BTreeMap::new();
        for pass in self.report.blocks.iter().flat_map(|block| &block.passes) {
            pass.lines.iter().for_each(|&line| passes_at.entry(line).or_default().push(pass));
        }
        let files: BTreeSet<_> = passes_at.keys().map(|line| line.0).chain(self.report.main).collect();
        for id in files {
            let file = &self.report.sources.files[id];
            writeln!(out, "<h2>{}</h2><table class=\"script\">", Escaped(&file.name))?;
            for (number, text) in (1..).zip(file.text.lines()) {
                write!(out, r#"<tr id="{id}-{number}"><th>{number}<td>{}<td>"#, Escaped(text))?;
                for pass in passes_at.get(&(id, number)).into_iter().flatten() {
                    let (number, colour) = (pass.number, colour(pass));
                    write!(out, r##"<a class="chip" style="--pass:{colour}" href="#pass{number}">{number}</a> "##)?;
                }
                writeln!(out)?;
            }
            writeln!(out, "</table>")?;
        }
        Ok(())
    }

    fn block(&self, out: &mut Formatter, block: &BlockReport) -> fmt::Result {
        writeln!(out, "<section><h2>{}</h2><table class=\"traffic\">", Escaped(&block.title))?;
        let most = block.moved.count.max(block.moved_unfused.count).max(1.0);
        for (label, bytes) in [("unfused", block.moved_unfused), ("fused", block.moved)] {
            let percent = 100.0 * bytes.count / most;
            writeln!(
                out,
                r#"<tr><th>{label}<td>{bytes} moved<td><div class="{label}" style="width:{percent:.1}%"></div>"#
            )?;
        }
        writeln!(out, "</table>")?;
        block.passes.iter().try_for_each(|pass| self.pass(out, pass))?;
        writeln!(out, "</section>")
    }

    fn pass(&self, out: &mut Formatter, pass: &PassReport) -> fmt::Result {
        let rows: Vec<_> = pass.lines.iter().map(|(file, line)| format!("{file}-{line}")).collect();
        let (number, colour, rows) = (pass.number, colour(pass), rows.join(" "));
        writeln!(out, r#"<article id="pass{number}" style="--pass:{colour}" data-lines="{rows}">"#)?;
        write!(out, r#"<h3><span class="chip">{number}</span> {}"#, pass.template_name())?;
        let lines = self.report.describe(&pass.lines);
        writeln!(out, " <small>{}; reads {}, writes {}</small></h3>", Escaped(&lines), pass.read, pass.written)?;
        writeln!(out, "<figure>{}</figure><dl>", Diagram(pass))?;
        for (name, term) in pass.statements() {
            write!(out, "<dt><code>{} = {}</code>", Escaped(name), Escaped(&term.expression))?;
            match &term.stored_because {
                Some(reason) => writeln!(out, "<dd>{}, stored: {}", term.shape, Escaped(reason))?,
                None => writeln!(out, "<dd>{}, never stored", term.shape)?,
            }
        }
        writeln!(out, "</dl></article>")
    }
}
