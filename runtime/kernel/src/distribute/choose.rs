//! The layout of each term: that which sends the fewest cells, given those of its operands.

use super::Layout::{Cols, Rows, Whole};
use super::{Call, Layout};
use crate::{AggOp, Axis, Term, TermId};

#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub layout: Layout,
    /// The cells that must be gathered to have it in another layout: none if every rank could compute it all.
    pub weight: f64,
    pub route: Route,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    /// In any layout, it is computed from its operands in the layouts that suit that one.
    Computed,
    /// In another layout than its own, it is gathered.
    Gathered,
    /// It runs across a split extent, so it is whole after an exchange.
    Across,
}

pub(super) fn choices(call: &Call) -> Vec<Choice> {
    let mut choices: Vec<Choice> = Vec::with_capacity(call.plan.terms.len());
    for (id, &term) in (0..).zip(&call.plan.terms) {
        let (own, cells) = (layout(call, &choices, id), cells(call, id));
        let behind: f64 = term.operands().map(|operand| choices[operand as usize].weight).sum();
        let (weight, route) = match (own, term) {
            (None, _) => (0.0, Route::Across),
            (Some(Whole), _) => (0.0, Route::Computed),
            (_, Term::Input(_)) => (cells, Route::Gathered),
            (_, Term::Transpose(_)) => (behind, Route::Computed),
            _ if behind > 0.0 && cells <= behind => (cells, Route::Gathered),
            _ => (behind, Route::Computed),
        };
        let layout = own.filter(|&own| own != Whole).unwrap_or_else(|| call.team.layout(call.shape(id)));
        choices.push(Choice { layout, weight, route });
    }
    choices
}

fn cells(call: &Call, id: TermId) -> f64 {
    call.shape(id).0 as f64 * call.shape(id).1 as f64
}

/// None for a term that runs across a split extent.
fn layout(call: &Call, choices: &[Choice], id: TermId) -> Option<Layout> {
    let (term, of) = (call.plan.term(id), |id: TermId| choices[id as usize]);
    if let Term::Input(index) = term {
        return Some(call.layouts[index as usize]);
    }
    let split = term.operands().map(of).filter(|operand| operand.layout != Whole);
    let rank = |choice: &Choice| (choice.weight as u64, choice.layout == Rows);
    let Some(heaviest) = split.max_by_key(rank) else { return Some(Whole) };
    let by_rows = if call.team.can_split(call.shape(id).0) { Rows } else { Whole };
    match (term, heaviest.layout) {
        (Term::Aggregate(AggOp::IndexMax | AggOp::IndexMin, ..) | Term::Cbind(..), _) => Some(by_rows),
        (Term::Rbind(..), _) => Some(Whole),
        (Term::Aggregate(_, Axis::Row, _), Rows) | (Term::Aggregate(_, Axis::Col, _), Cols) => Some(heaviest.layout),
        (Term::Aggregate(..), _) => None,
        (Term::Rows { .. }, Rows) | (Term::Cols { .. }, Cols) => (heaviest.weight == 0.0).then_some(Whole),
        (Term::Transpose(_), layout) => Some(layout.transposed()),
        (Term::MatMul(a, b), _) => product(call, choices, id, a, b),
        (_, layout) => Some(layout),
    }
}

fn product(call: &Call, choices: &[Choice], id: TermId, a: TermId, b: TermId) -> Option<Layout> {
    let change = |id: TermId, wanted| match choices[id as usize] {
        Choice { layout, .. } if layout == wanted || layout == Whole => 0.0,
        // Nothing is sent, but every rank does work that could have been shared.
        Choice { weight: 0.0, .. } => cells(call, id),
        Choice { weight, .. } => weight,
    };
    let ways = [
        (Some(Rows), call.shape(a).0, change(a, Rows) + change(b, Whole)),
        (None, call.shape(a).1, change(a, Cols) + change(b, Rows) + cells(call, id)),
        (Some(Cols), call.shape(b).1, change(a, Whole) + change(b, Cols)),
    ];
    let possible = ways.into_iter().filter(|way| call.team.can_split(way.1));
    possible.min_by(|a, b| a.2.total_cmp(&b.2)).map_or(Some(Whole), |way| way.0)
}
