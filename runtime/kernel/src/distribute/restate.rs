//! Writes terms in the layouts that their users want. It recurses as deep as the plan, whose size the planner limits.

use std::collections::HashMap;

use super::Layout::{Cols, Rows, Whole};
use super::choose::{Choice, Route};
use super::{Call, Exchange, Kind, Layout, Placed};
use crate::bind::Sequence;
use crate::plan::Literal;
use crate::{AggOp, Axis, BinaryOp, Fold, Term, TermId};

/// A position among the nodes, which is the node's slot too.
type NodeId = TermId;

pub(super) enum Node {
    Input,
    /// A term over nodes, and whether it is cheaper to keep for a later stage than to compute again.
    Local(Term, bool),
    Exchange(Exchange),
}

struct Writer<'a> {
    call: &'a Call<'a>,
    choices: &'a [Choice],
    nodes: Vec<Node>,
    written: HashMap<(TermId, Layout), NodeId>,
}

pub(super) fn outputs(call: &Call, choices: &[Choice]) -> (Vec<Node>, Vec<Placed>) {
    let nodes = call.layouts.iter().map(|_| Node::Input).collect();
    let mut writer = Writer { call, choices, nodes, written: HashMap::new() };
    let outputs = call.plan.outputs.iter().map(|&id| writer.placed(id)).collect();
    (writer.nodes, outputs)
}

impl Writer<'_> {
    /// The term in its own layout.
    fn placed(&mut self, id: TermId) -> Placed {
        let layout = self.choices[id as usize].layout;
        Placed { slot: self.term(id, layout) as usize, layout, shape: self.call.shape(id) }
    }

    /// An extent of 1 is given whole, to broadcast.
    fn term(&mut self, id: TermId, wanted: Layout) -> NodeId {
        let shape = self.call.shape(id);
        let wanted = if wanted.extent(shape) == 1 { Whole } else { wanted };
        if let Some(&node) = self.written.get(&(id, wanted)) {
            return node;
        }
        let Choice { layout, route, .. } = self.choices[id as usize];
        let node = match (route, wanted) {
            (Route::Across, Whole) => Some(self.across(id)),
            (Route::Gathered, Whole) => Some(self.gather(id, 0..layout.extent(shape))),
            (Route::Gathered, _) if wanted != layout => None,
            (Route::Across, _) => None,
            _ => self.computed(id, wanted),
        };
        let node = node.unwrap_or_else(|| {
            let (x, own) = (self.term(id, Whole), self.call.team.own(wanted.extent(shape)));
            let (first, last) = (self.constant(own.start as f64 + 1.0), self.constant(own.end as f64));
            self.add(if wanted == Rows { Term::Rows { x, first, last } } else { Term::Cols { x, first, last } })
        });
        self.written.insert((id, wanted), node);
        node
    }

    /// None if a part of it can only be cut from the whole.
    fn computed(&mut self, id: TermId, wanted: Layout) -> Option<NodeId> {
        let (call, term) = (self.call, self.call.plan.term(id));
        let own = call.team.own(wanted.extent(call.shape(id)));
        let local = match (term, wanted) {
            (Term::Input(index), _) => return (call.layouts[index as usize] == wanted).then_some(index),
            (_, Whole) => term.map(|operand| self.term(operand, Whole)),
            (Term::Transpose(x), _) => Term::Transpose(self.term(x, wanted.transposed())),
            (Term::MatMul(a, b), Rows) => Term::MatMul(self.term(a, Rows), self.term(b, Whole)),
            (Term::MatMul(a, b), Cols) => Term::MatMul(self.term(a, Whole), self.term(b, Cols)),
            (Term::Rows { .. } | Term::Rbind(..), Rows) | (Term::Cols { .. } | Term::Cbind(..), Cols) => return None,
            (Term::Fill { value, rows, cols }, _) => {
                let (value, len) = (self.term(value, Whole), self.constant(own.len() as f64));
                let (rows, cols) =
                    if wanted == Rows { (len, self.term(cols, Whole)) } else { (self.term(rows, Whole), len) };
                Term::Fill { value, rows, cols }
            }
            (Term::Seq { .. }, _) if call.extents[id as usize].serial => return None,
            (Term::Seq { from, to, step }, _) => {
                let Sequence { from, step, .. } =
                    Sequence::new((call.number)(from), (call.number)(to), step.map(call.number)).ok()?;
                let [from, to] = [own.start, own.end - 1].map(|row| self.constant(from + step * row as f64));
                Term::Seq { from, to, step: Some(self.constant(step)) }
            }
            _ => term.map(|operand| self.term(operand, wanted)),
        };
        let cells = |id| call.shape(id).0 * call.shape(id).1;
        let shrinks = term.operands().any(|operand| cells(operand) > cells(id));
        Some(self.push(Node::Local(local, shrinks && matches!(term, Term::Aggregate(..) | Term::MatMul(..)))))
    }

    fn across(&mut self, id: TermId) -> NodeId {
        match self.call.plan.term(id) {
            Term::MatMul(a, b) => {
                let product = Term::MatMul(self.term(a, Cols), self.term(b, Rows));
                self.total(id, Fold::Sum, product)
            }
            Term::Aggregate(op, axis, x) => self.aggregate(id, op, axis, x),
            Term::Rows { x, first, .. } | Term::Cols { x, first, .. } => {
                let start = (self.call.number)(first) as usize - 1;
                self.gather(x, start..start + self.choices[x as usize].layout.extent(self.call.shape(id)))
            }
            _ => unreachable!("no other term runs across an extent"),
        }
    }

    fn aggregate(&mut self, id: TermId, op: AggOp, axis: Axis, x: TermId) -> NodeId {
        use BinaryOp::{Add, Div, Mul, Ne, Sub};
        let Placed { slot, shape: (rows, cols), .. } = self.placed(x);
        let x = slot as NodeId;
        if !matches!(op, AggOp::Mean | AggOp::Var) {
            return self.total(id, op.fold(), Term::Aggregate(op, axis, x));
        }
        let sum = |this: &mut Self, x| this.total(id, Fold::Sum, Term::Aggregate(AggOp::Sum, axis, x));
        let count = match axis {
            Axis::All => rows * cols,
            Axis::Row => cols,
            Axis::Col => rows,
        } as f64;
        let (total, all) = (sum(self, x), self.constant(count));
        let mean = self.add(Term::Binary(Div, total, all));
        if op == AggOp::Mean {
            return mean;
        }
        // Zeros are counted apart, so that a sparse matrix is visited at its non-zeros alone.
        let (zero, deviation) = (self.constant(0.0), self.add(Term::Binary(Sub, x, mean)));
        let deviation = self.add(Term::Select(x, deviation, zero));
        let [squares, stored] = [Term::Binary(Mul, deviation, deviation), Term::Binary(Ne, x, zero)].map(|term| {
            let cells = self.add(term);
            sum(self, cells)
        });
        let (absent, freedom) = (self.add(Term::Binary(Sub, all, stored)), self.constant(count - 1.0));
        let steps = [(Mul, mean), (Mul, mean), (Add, squares), (Div, freedom)];
        steps.into_iter().fold(absent, |value, (op, other)| self.add(Term::Binary(op, value, other)))
    }

    fn total(&mut self, id: TermId, fold: Fold, partial: Term) -> NodeId {
        let source = Placed { slot: self.add(partial) as usize, layout: Whole, shape: self.call.shape(id) };
        self.push(Node::Exchange(Exchange { kind: Kind::Total(fold), source }))
    }

    fn gather(&mut self, id: TermId, range: std::ops::Range<usize>) -> NodeId {
        let source = self.placed(id);
        self.push(Node::Exchange(Exchange { kind: Kind::Gather(range), source }))
    }

    fn constant(&mut self, x: f64) -> NodeId {
        self.add(Term::Const(Literal(x)))
    }

    fn add(&mut self, term: Term) -> NodeId {
        self.push(Node::Local(term, false))
    }

    fn push(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() as NodeId - 1
    }
}
