//! What each template can do at an operator: open, fuse, merge and close.

use fusedml_kernel::plan::Template;
use fusedml_kernel::{AggOp, Axis};

use super::Block;
use super::estimate::skips_zeros;
use super::graph::{HopId, Kind};

/// A set of templates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Templates(u8);

impl Templates {
    pub fn contains(self, template: Template) -> bool {
        self.0 & 1 << template as u8 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Template> {
        Template::ALL.into_iter().filter(move |&template| self.contains(template))
    }
}

impl FromIterator<Template> for Templates {
    fn from_iter<I: IntoIterator<Item = Template>>(templates: I) -> Self {
        Self(templates.into_iter().fold(0, |set, template| set | 1 << template as u8))
    }
}

impl Block<'_> {
    /// The templates that can compute a hop together with the plans of some operands, given those plans' open
    /// templates: each must open at the hop or continue one plan, and be able to merge the others.
    pub(super) fn templates_over(&self, id: HopId, operands: &[(usize, Templates)]) -> Templates {
        let fits = |&template: &Template| {
            let starts = self.opens(template, id) || operands.iter().any(|(_, open)| open.contains(template));
            let takes = |&(slot, open): &(usize, Templates)| {
                self.fuses(template, id, slot) && open.iter().any(|other| merges(template, other))
            };
            starts && operands.iter().all(takes)
        };
        Template::ALL.into_iter().filter(fits).collect()
    }

    /// Those of a hop's templates that a consumer may continue.
    pub(super) fn still_open(&self, id: HopId, templates: Templates) -> Templates {
        templates.iter().filter(|&template| !self.closes(template, id)).collect()
    }

    /// Whether a plan of this template can start at the hop.
    fn opens(&self, template: Template, id: HopId) -> bool {
        let kind = self.graph[id].kind;
        match (template, kind) {
            (Template::Cell, Kind::Aggregate(op, _)) => skips_zeros(op),
            (Template::Cell, Kind::Cellwise | Kind::Rbind) => true,
            (Template::Cell, _) => self.is_view(id) || self.is_dot_product(id),
            (Template::MultiAgg, _) => matches!(kind, Kind::Aggregate(_, Axis::All)) || self.is_dot_product(id),
            (Template::Row, Kind::Aggregate(_, axis)) => axis == Axis::Row,
            (Template::Row, _) => kind != Kind::Cellwise && !self.is_view(id),
            (Template::Outer, _) => self.sizes[id].sampled,
        }
    }

    /// Whether a plan of this template can take the hop in through one of its operands.
    fn fuses(&self, template: Template, id: HopId, slot: usize) -> bool {
        let hop = &self.graph[id];
        let reachable = hop.kind.streams(slot) || self.is_view(hop.operands[slot]) && self.reads_views(id, slot);
        reachable
            && match template {
                Template::Cell | Template::MultiAgg => self.opens(template, id),
                Template::Row => true,
                Template::Outer => match hop.kind {
                    Kind::Aggregate(op, _) => op == AggOp::Sum,
                    Kind::Cellwise | Kind::Product | Kind::Contraction | Kind::Expansion => true,
                    _ => false,
                },
            }
    }

    /// Whether the hop ends a plan of this template.
    pub(super) fn closes(&self, template: Template, id: HopId) -> bool {
        let kind = self.graph[id].kind;
        kind.is_sink() || template == Template::Cell && matches!(kind, Kind::Aggregate(..))
    }

    /// Whether the runtime reads the hop in place, or generates it, so that a plan can use it whole.
    pub(super) fn is_view(&self, id: HopId) -> bool {
        let hop = &self.graph[id];
        match hop.kind {
            Kind::Transpose | Kind::Generator | Kind::Slice { rows: true, .. } => true,
            Kind::Slice { .. } => {
                let operand = self.graph[hop.operands[0]].kind;
                operand.is_sink() || matches!(operand, Kind::Leaf | Kind::Transpose | Kind::Slice { rows: true, .. })
            }
            _ => false,
        }
    }

    fn reads_views(&self, id: HopId, slot: usize) -> bool {
        let hop = &self.graph[id];
        match hop.kind {
            // Every slice would generate the whole matrix again.
            Kind::Slice { .. } => self.graph[hop.operands[slot]].kind != Kind::Generator,
            kind => kind != Kind::Generator,
        }
    }

    fn is_dot_product(&self, id: HopId) -> bool {
        self.graph[id].kind == Kind::Contraction && self.sizes[id].cells() == 1.0
    }
}

/// Whether a plan of one template can hold a plan of the other.
fn merges(template: Template, other: Template) -> bool {
    other == template || other == Template::Cell || (template, other) == (Template::Row, Template::Outer)
}
