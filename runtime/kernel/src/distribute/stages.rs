//! Cuts nodes into stages. A node belongs to the first stage at which the exchanges behind it have been made.

use super::restate::Node;
use super::{Division, Placed, Stage};
use crate::Term;

pub(super) fn cut(nodes: &[Node], outputs: Vec<Placed>) -> Division {
    let (mut rounds, mut stored) = (vec![0; nodes.len()], vec![false; nodes.len()]);
    outputs.iter().for_each(|output| stored[output.slot] = true);
    for (id, node) in nodes.iter().enumerate() {
        match node {
            Node::Input => stored[id] = true,
            Node::Local(term, _) => rounds[id] = term.operands().map(|of| rounds[of as usize]).max().unwrap_or(0),
            Node::Exchange(exchange) => {
                let source = exchange.source.slot;
                (rounds[id], stored[id], stored[source]) = (rounds[source] + 1, true, true);
            }
        }
    }
    // The last stage that computes or reads each node.
    let mut needed = rounds.clone();
    for (id, node) in nodes.iter().enumerate().rev() {
        let &Node::Local(term, is_worth_keeping) = node else { continue };
        stored[id] |= is_worth_keeping && needed[id] > rounds[id];
        let last = if stored[id] { rounds[id] } else { needed[id] };
        term.operands().for_each(|of| needed[of as usize] = needed[of as usize].max(last));
    }
    let stages = (0..=rounds.iter().copied().max().unwrap_or(0)).map(|round| stage(nodes, &rounds, &stored, round));
    Division { slots: nodes.len(), stages: stages.collect(), outputs }
}

fn stage(nodes: &[Node], rounds: &[usize], stored: &[bool], round: usize) -> Stage {
    let computed = |id: usize| match nodes[id] {
        Node::Local(term, _) if !stored[id] || rounds[id] == round => Some(term),
        _ => None,
    };
    let is_result = |id: usize| stored[id] && computed(id).is_some();
    let mut used: Vec<_> = (0..nodes.len()).map(is_result).collect();
    for id in (0..nodes.len()).rev() {
        if let Some(term) = computed(id).filter(|_| used[id]) {
            term.operands().for_each(|of| used[of as usize] = true);
        }
    }
    let (mut stage, mut terms) = (Stage::default(), vec![0; nodes.len()]);
    for (id, node) in nodes.iter().enumerate() {
        if let Node::Exchange(exchange) = node
            && rounds[id] == round + 1
        {
            stage.exchanges.push((exchange.clone(), id));
        }
        if !used[id] {
            continue;
        }
        let term = computed(id).map(|term| term.map(|of| terms[of as usize])).unwrap_or_else(|| {
            stage.inputs.push(id);
            Term::Input(stage.inputs.len() as u32 - 1)
        });
        terms[id] = stage.plan.push(term);
        if is_result(id) {
            stage.plan.outputs.push(terms[id]);
            stage.outputs.push(id);
        }
    }
    stage
}
