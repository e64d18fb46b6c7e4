//! Turns a `for` loop over cells, rows or columns into operators on all of them at once.
//!
//! Each value of the body that depends on the counter is a number, or a matrix one line thick. Its vector form stacks
//! these lines, one for each value of the counter. Every carried value must be a sum, a minimum or a maximum over the
//! iterations, or a matrix in which each iteration reads and writes only its own line.

use fusedml_kernel::{AggOp, Axis, BinaryOp};
use rustc_hash::FxHashMap;

use super::Log;
use super::builder::Builder;
use super::expr::{Args, Expr};
use super::loops::trip_count;
use crate::builtins::Effect;
use crate::ir::{Dim, Function, NodeId, Op, RegionId, Type, ValueId};

/// A shorter loop on numbers alone is done sooner than a pass is set up.
const MIN_SCALAR_TRIPS: u64 = 16;

pub fn run(f: &mut Function, log: &mut Log) -> bool {
    let mut replacements = FxHashMap::default();
    for region in f.regions_within(f.body) {
        let mut nodes = Vec::new();
        for node in std::mem::take(&mut f[region].nodes) {
            let Some((body, axis)) = candidate(f, node).filter(|_| log.allows_rewrite()) else {
                nodes.push(node);
                continue;
            };
            let place = f[node].place;
            let mut lifter = Lifter::new(Builder::new(f, place), node, body, axis);
            if let Some(results) = lifter.lift_body(node, body) {
                nodes.append(&mut lifter.b.nodes);
                replacements.extend(f[node].results.iter().copied().zip(results));
                log.rewrote(place, "vectorized");
            } else {
                nodes.push(node);
            }
        }
        f[region].nodes = nodes;
    }
    f.replace_all(replacements)
}

/// The body of a loop that may be vectorised, and whether its counter picks rows (0) or columns (1).
fn candidate(f: &Function, node: NodeId) -> Option<(RegionId, usize)> {
    let Op::For { body, .. } = f[node].op else { return None };
    let (step, trips, nodes) = (f[node].args[2], trip_count(f, node), &f[body].nodes);
    let is_dense_range = f.ty(step) == Type::Null || (trips > Some(0) && f.stamp(step).number()?.abs() == 1.0);
    let is_plain = |&id: &NodeId| f[id].op.regions().is_empty() && f.own_effect(id) == Effect::Pure;
    let has_matrices = nodes.iter().any(|&id| matches!(f[id].op, Op::Slice | Op::AssignSlice));
    let is_short = !has_matrices && trips.is_some_and(|trips| trips < MIN_SCALAR_TRIPS);
    if !is_dense_range || is_short || !nodes.iter().all(is_plain) {
        return None;
    }
    let counter = f[body].params[0];
    let axis = nodes.iter().rev().find_map(|&id| match Expr::of(f, *f[id].results.first()?) {
        Expr::GetCell(_, row, col) | Expr::SetCell(_, row, col, _) => [row, col].iter().position(|&at| at == counter),
        Expr::Slice(_, bounds) | Expr::AssignSlice(_, bounds, _) => {
            Some(bounds.iter().position(|&at| at == counter)? / 2)
        }
        _ => None,
    });
    Some((body, axis?))
}

/// What a value of the body stands for outside the loop.
#[derive(Clone, Copy)]
enum Form {
    /// The same in every iteration.
    Invariant(ValueId),
    /// The counter, plus an invariant integer: its lowest and highest value.
    Index([ValueId; 2]),
    /// One line for each iteration.
    Lines(ValueId),
    /// A carried value, as it enters the loop.
    Carried(ValueId),
    /// A carried value, as it leaves the loop.
    Final { param: ValueId, value: ValueId },
}

struct Lifter<'a> {
    b: Builder<'a>,
    axis: usize,
    counter: ValueId,
    forms: FxHashMap<ValueId, Form>,
}

impl<'a> Lifter<'a> {
    fn new(mut b: Builder<'a>, node: NodeId, body: RegionId, axis: usize) -> Self {
        let [from, to] = [0, 1].map(|at| b.build(Expr::Coerce(Type::Int, b.f[node].args[at])));
        let range = [BinaryOp::Min, BinaryOp::Max].map(|op| b.build(Expr::Binary(op, from, to)));
        let (counter, params) = (b.f[body].params[0], &b.f[body].params[1..]);
        let carried = params.iter().zip(b.f[node].initial()).map(|(&param, &initial)| (param, Form::Carried(initial)));
        Self { forms: carried.chain([(counter, Form::Index(range))]).collect(), b, axis, counter }
    }

    /// The values of the loop's results.
    fn lift_body(&mut self, node: NodeId, body: RegionId) -> Option<Vec<ValueId>> {
        for id in self.b.f[body].nodes.clone() {
            let &[value] = &self.b.f[id].results[..] else { return None };
            self.b.place = self.b.f[id].place;
            let form = self.lift(id, value)?;
            self.forms.insert(value, form);
        }
        let (f, body) = (&*self.b.f, &self.b.f[body]);
        let result = |(&own, &next)| match self.form(next) {
            Form::Final { param, value } if param == own => Some(value),
            _ => None,
        };
        body.carried(&f[node]).iter().zip(&body.results).map(result).collect()
    }

    fn form(&self, value: ValueId) -> Form {
        self.forms.get(&value).copied().unwrap_or(Form::Invariant(value))
    }

    fn invariant(&self, value: ValueId) -> Option<ValueId> {
        if let Form::Invariant(value) = self.form(value) { Some(value) } else { None }
    }

    fn lift(&mut self, id: NodeId, value: ValueId) -> Option<Form> {
        let node = self.b.f[id].clone();
        if let Some(args) = node.args.iter().map(|&arg| self.invariant(arg)).collect::<Option<Args>>() {
            let copy = self.b.repeat(id, &args);
            return Some(Form::Invariant(self.b.f.result(copy)));
        }
        let ty = self.b.f.ty(value);
        let lines = match Expr::of(self.b.f, value) {
            Expr::GetCell(x, row, col) => self.read(x, [row, row, col, col], true)?,
            Expr::Slice(x, bounds) => self.read(x, bounds, false)?,
            Expr::SetCell(x, row, col, cell) => return self.write(x, [row, row, col, col], cell),
            Expr::AssignSlice(x, bounds, line) => return self.write(x, bounds, line),
            Expr::Binary(op, a, b) if let Some(form) = self.reduce(op, a, b).or_else(|| self.shift(op, a, b)) => {
                return Some(form);
            }
            // Only integers fail on a zero divisor.
            Expr::Binary(BinaryOp::Mod | BinaryOp::IntDiv, _, divisor)
                if matches!(ty, Type::Int | Type::Number) && self.b.f.stamp(divisor).number()? == 0.0 =>
            {
                return None;
            }
            Expr::Unary(..) | Expr::Binary(..) | Expr::Select(..) => {
                let args = node.args.iter().map(|&arg| self.operand(arg)).collect::<Option<Args>>()?;
                self.b.op(node.op, &args)
            }
            Expr::Coerce(Type::Double, x) if self.b.f.ty(x).is_number() => self.operand(x)?,
            Expr::Fill(cell, ..) if self.b.f.stamp(value).cells() == Some(1) => self.operand(cell)?,
            Expr::Aggregate(op @ (AggOp::Sum | AggOp::Mean | AggOp::Min | AggOp::Max), Axis::All, line) => {
                let Form::Lines(lines) = self.form(line) else { return None };
                self.b.build(Expr::Aggregate(op, [Axis::Row, Axis::Col][self.axis], lines))
            }
            Expr::MatMul(a, b) => match (self.axis, self.form(a), self.form(b)) {
                (0, Form::Lines(a), Form::Invariant(b)) | (1, Form::Invariant(a), Form::Lines(b)) => {
                    self.b.build(Expr::MatMul(a, b))
                }
                _ => return None,
            },
            _ => return None,
        };
        Some(Form::Lines(lines))
    }

    /// The vector form of the operand of a cell-wise operator: lines, or what broadcasts over them.
    fn operand(&mut self, value: ValueId) -> Option<ValueId> {
        match self.form(value) {
            Form::Lines(lines) => Some(lines),
            Form::Index([low, high]) => {
                let one = self.b.constant(1);
                let column = self.b.build(Expr::Seq(low, high, one));
                Some(if self.axis == 0 { column } else { self.b.build(Expr::Transpose(column)) })
            }
            Form::Invariant(x) => {
                let stamp = self.b.f.stamp(value);
                let is_line = stamp.is_matrix() && [stamp.rows, stamp.cols][self.axis] == Dim::ONE;
                (stamp.ty.is_number() || is_line).then_some(x)
            }
            _ => None,
        }
    }

    /// `i + c` and `i - c`.
    fn shift(&mut self, op: BinaryOp, a: ValueId, b: ValueId) -> Option<Form> {
        let (range, offset) = match (op, self.form(a), self.form(b)) {
            (BinaryOp::Add | BinaryOp::Sub, Form::Index(range), Form::Invariant(offset))
            | (BinaryOp::Add, Form::Invariant(offset), Form::Index(range)) => (range, offset),
            _ => return None,
        };
        let is_whole = self.b.f.ty(offset) == Type::Int;
        is_whole.then(|| Form::Index(range.map(|end| self.b.build(Expr::Binary(op, end, offset)))))
    }

    /// The bounds that cover every iteration, where one index along `axis` follows the counter.
    fn bounds(&self, bounds: [ValueId; 4], axis: usize) -> Option<[ValueId; 4]> {
        let (along, across) = (&bounds[axis * 2..][..2], &bounds[2 - axis * 2..][..2]);
        let (Form::Index([low, high]), true) = (self.form(along[0]), along[0] == along[1]) else { return None };
        let (first, last) = (self.invariant(across[0])?, self.invariant(across[1])?);
        Some(if axis == 0 { [low, high, first, last] } else { [first, last, low, high] })
    }

    fn read(&mut self, x: ValueId, bounds: [ValueId; 4], is_cell: bool) -> Option<ValueId> {
        let (matrix, may_cross) = match self.form(x) {
            _ if !self.b.f.stamp(x).is_matrix() => return None,
            Form::Invariant(matrix) => (matrix, is_cell),
            Form::Carried(matrix) if bounds[self.axis * 2] == self.counter => (matrix, false),
            _ => return None,
        };
        if let Some(bounds) = self.bounds(bounds, self.axis) {
            return Some(self.b.build(Expr::Slice(matrix, bounds)));
        }
        let bounds = self.bounds(bounds, 1 - self.axis).filter(|_| may_cross)?;
        let across = self.b.build(Expr::Slice(matrix, bounds));
        Some(self.b.build(Expr::Transpose(across)))
    }

    fn write(&mut self, x: ValueId, bounds: [ValueId; 4], line: ValueId) -> Option<Form> {
        let (Form::Carried(matrix), f) = (self.form(x), &*self.b.f) else { return None };
        let is_one_cell = f.stamp(x).range(bounds.map(|bound| f.stamp(bound))) == (Dim::ONE, Dim::ONE);
        // A number fills its range, but a matrix is not broadcast over it.
        let new = match self.form(line) {
            _ if !f.stamp(x).is_matrix() || bounds[self.axis * 2] != self.counter => return None,
            Form::Invariant(number) => Some(number).filter(|&number| f.ty(number).is_number())?,
            _ if f.stamp(line).is_matrix() || is_one_cell => self.operand(line)?,
            _ => return None,
        };
        let bounds = self.bounds(bounds, self.axis)?;
        Some(Form::Final { param: x, value: self.b.build(Expr::AssignSlice(matrix, bounds, new)) })
    }

    /// `s + term`, `min(s, term)` and `max(s, term)` for a carried number.
    fn reduce(&mut self, op: BinaryOp, a: ValueId, b: ValueId) -> Option<Form> {
        let (param, initial, term, lines) = match (self.form(a), self.form(b)) {
            (Form::Carried(initial), Form::Lines(lines)) => (a, initial, b, lines),
            (Form::Lines(lines), Form::Carried(initial)) if op != BinaryOp::Sub => (b, initial, a, lines),
            _ => return None,
        };
        let aggregate = match op {
            _ if !self.b.f.ty(param).is_number() || self.b.f.ty(term) != Type::Double => return None,
            BinaryOp::Add | BinaryOp::Sub => AggOp::Sum,
            BinaryOp::Min => AggOp::Min,
            BinaryOp::Max => AggOp::Max,
            _ => return None,
        };
        let total = self.b.build(Expr::Aggregate(aggregate, Axis::All, lines));
        Some(Form::Final { param, value: self.b.build(Expr::Binary(op, initial, total)) })
    }
}
