//! Stamp inference, to a fixed point through loops.
//!
//! The stamps of a function's parameters, and of the results of calls and fused nodes, are taken as given; all others
//! are recomputed. An extent that stays unknown gets a symbol named after the value that first has it. A value may
//! flow into a parameter or a result of a wider type: an integer into a `Number`, or `Null` into anything.

use cranelift_entity::{EntityRef, EntitySet, SecondaryMap};
use smallvec::SmallVec;

use super::{Dim, Function, NodeId, Op, Program, RegionId, Stamp, Type, ValueId, ranges, transfer};

/// After this many rounds over one loop its carried values keep only their types, and after each as many again those
/// widen. That bounds the time taken by a long chain of variables that each take the next one's value.
const PRECISE_ROUNDS: usize = 12;

/// Infers every function that the entries reach. A call's results get the stamps of its callee's.
pub fn program(program: &mut Program) {
    for id in program.callees_first() {
        let calls: Vec<_> = program.functions[id].calls().collect();
        for (call, callee) in calls {
            for index in 0..program.functions[id][call].results.len() {
                let callee = &program.functions[callee];
                let stamp = callee.stamp(callee[callee.body].results[index]).without_symbols();
                let caller = &mut program.functions[id];
                let result = caller[call].results[index];
                set(caller, result, stamp);
            }
        }
        function(&mut program.functions[id]);
    }
}

pub fn function(f: &mut Function) {
    run(f, false);
}

/// Ignores the branches that a constant condition rules out. They must be removed before the stamps are relied on.
pub(crate) fn function_along_live_paths(f: &mut Function) {
    run(f, true);
}

/// Recomputes the stamps of a node that holds no region from those of its arguments.
pub fn node(f: &mut Function, id: NodeId) {
    let stamps = results(f, id, &f[id].args.iter().map(|&arg| f.stamp(arg)).collect::<SmallVec<[_; 8]>>());
    for (index, stamp) in stamps.into_iter().enumerate() {
        set(f, f[id].results[index], stamp);
    }
}

/// The stamps that a node's results would have for arguments with these.
pub(crate) fn results(f: &Function, id: NodeId, args: &[&Stamp]) -> SmallVec<[Stamp; 1]> {
    let node = &f[id];
    match node.op {
        Op::Builtin(builtin) => {
            let mut stamps: SmallVec<_> = builtin.results.iter().map(|&ty| Stamp::of(ty)).collect();
            if let Some(rule) = builtin.stamp {
                rule(args, &mut stamps);
            }
            stamps
        }
        Op::Call(_) | Op::Fused(_) => node.results.iter().map(|&result| f.stamp(result).without_symbols()).collect(),
        Op::Slice if args[0].is_matrix() => {
            let stamp = transfer::stamp(&node.op, args);
            let length = |at: usize| ranges::constant_length(f, node.args[at], node.args[at + 1]);
            [Stamp { rows: length(1).unwrap_or(stamp.rows), cols: length(3).unwrap_or(stamp.cols), ..stamp }].into()
        }
        _ => [transfer::stamp(&node.op, args)].into(),
    }
}

/// Gives a value its stamp, and its own symbols for the extents that this leaves unknown.
pub(crate) fn set(f: &mut Function, value: ValueId, mut stamp: Stamp) {
    let name = |dim: &mut Dim, offset| {
        if *dim == Dim::Unknown {
            *dim = Dim::Symbol(value.index() as u32 * 2 + offset);
        }
    };
    if matches!(stamp.ty, Type::Matrix | Type::Frame) {
        name(&mut stamp.rows, 0);
        name(&mut stamp.cols, 1);
    } else {
        (stamp.rows, stamp.cols) = (Dim::Unknown, Dim::Unknown);
    }
    match &stamp.constant {
        Some(constant) => stamp.extent = Stamp::of_constant(constant.clone()).extent,
        None if stamp.ty.is_number() => name(&mut stamp.extent, 0),
        None => stamp.extent = Dim::Unknown,
    }
    f[value].stamp = stamp;
}

fn run(f: &mut Function, live_paths: bool) {
    for param in f[f.body].params.clone() {
        set(f, param, f.stamp(param).clone());
    }
    let (carried, unassigned, lengths) = Default::default();
    let mut inference = Inference { f, live_paths, carried, unassigned, waits: true, loops: 0, lengths };
    inference.region(inference.f.body);
    if inference.unassigned.iter().next().is_some() {
        inference.waits = false;
        inference.lengths.clear();
        inference.region(inference.f.body);
    }
}

struct Inference<'a> {
    f: &'a mut Function,
    live_paths: bool,
    /// For a loop's result: what its initial value was, and what that widened to, when the loop was last visited.
    carried: SecondaryMap<ValueId, Option<Box<(Stamp, Stamp)>>>,
    /// The nodes that read a variable which no round has assigned so far.
    unassigned: EntitySet<NodeId>,
    /// Whether such nodes give `Null`, in the hope that a later round of their loop brings the operand's type.
    waits: bool,
    loops: usize,
    /// Emptied whenever nodes are visited again, since their symbols may then come to mean other lengths.
    lengths: ranges::Lengths,
}

impl Inference<'_> {
    fn region(&mut self, region: RegionId) {
        for index in 0..self.f[region].nodes.len() {
            let id = self.f[region].nodes[index];
            match self.f[id].op {
                Op::If { then, otherwise } => self.branch(id, then, otherwise),
                Op::While { body, .. } | Op::For { body, .. } => self.repeat(id, body),
                _ => self.operator(id),
            }
        }
    }

    fn operator(&mut self, id: NodeId) {
        let operator = &self.f[id];
        let needed = match operator.op {
            Op::Unary(_) | Op::Binary(_) | Op::Select | Op::MatMul => &operator.args[..],
            Op::Transpose | Op::Slice | Op::AssignSlice | Op::SetCell => &operator.args[..1],
            Op::Builtin(builtin) if builtin.results == [Type::Any] => operator.args.get(..1).unwrap_or_default(),
            _ => &[],
        };
        if self.waits && self.loops > 0 && needed.iter().any(|&arg| self.f.ty(arg) == Type::Null) {
            self.unassigned.insert(id);
            set(self.f, self.f.result(id), Stamp::of(Type::Null));
        } else {
            self.unassigned.remove(id);
            node(self.f, id);
            if let Op::Slice = self.f[id].op {
                ranges::share_lengths(self.f, id, &mut self.lengths);
            }
        }
    }

    fn branch(&mut self, id: NodeId, then: RegionId, otherwise: RegionId) {
        let decided = self.f.stamp(self.f[id].args[0]).number().filter(|_| self.live_paths);
        let taken = match decided {
            Some(0.0) => [otherwise; 2],
            Some(_) => [then; 2],
            None => [then, otherwise],
        };
        self.region(taken[0]);
        if decided.is_none() {
            self.region(taken[1]);
        }
        for index in 0..self.f[id].results.len() {
            let [a, b] = taken.map(|region| self.f.stamp(self.f[region].results[index]));
            set(self.f, self.f[id].results[index], a.meet(b));
        }
    }

    fn repeat(&mut self, id: NodeId, body: RegionId) {
        let (regions, results) = (self.f[id].op.regions(), self.f[id].results.clone());
        if let Op::For { .. } = self.f[id].op {
            set(self.f, self.f[body].params[0], Stamp::of(Type::Int));
        }
        let initial: Vec<Stamp> = self.f[id].initial().iter().map(|&value| self.f.stamp(value).clone()).collect();
        let mut stamps: Vec<Stamp> = (initial.iter().zip(&results))
            .map(|(initial, &result)| match self.carried[result].as_deref() {
                Some((before, widened)) => widen_alike(initial, before, widened),
                None => initial.clone(),
            })
            .collect();
        self.loops += 1;
        for round in 1.. {
            self.lengths = ranges::Lengths::default();
            for &region in &regions {
                for (index, stamp) in stamps.iter().enumerate() {
                    set(self.f, self.f[region].carried(&self.f[id])[index], stamp.clone());
                }
                self.region(region);
            }
            let mut changed = false;
            for (stamp, &next) in stamps.iter_mut().zip(&self.f[body].results) {
                let mut met = stamp.meet(self.f.stamp(next));
                if stamp.ty == Type::Null {
                    // These symbols may name the extents of one iteration, which the next one names anew.
                    met = met.without_symbols();
                }
                met = match round / PRECISE_ROUNDS {
                    0 => met,
                    2 if met.ty.is_number() => Stamp::of(Type::Number),
                    1 | 2 => Stamp::of(met.ty),
                    _ => Stamp::of(Type::Any),
                };
                changed |= met != *stamp;
                *stamp = met;
            }
            if !changed {
                break;
            }
        }
        self.loops -= 1;
        for ((result, initial), stamp) in results.into_iter().zip(initial).zip(stamps) {
            if self.loops > 0 {
                self.carried[result] = Some(Box::new((initial, stamp.clone())));
            }
            set(self.f, result, stamp);
        }
    }
}

/// Gives up on `initial` what was given up on `before`, so that an inner loop takes one round on a later visit and
/// nested loops do not take exponential time.
fn widen_alike(initial: &Stamp, before: &Stamp, widened: &Stamp) -> Stamp {
    if before.ty == Type::Null || initial.ty == Type::Null {
        return initial.meet(widened);
    }
    let dim = |initial, before, widened| if before == widened { initial } else { Dim::Unknown };
    let ty = if before.ty == widened.ty { initial.ty } else { initial.ty.meet(widened.ty) };
    Stamp {
        ty,
        rows: dim(initial.rows, before.rows, widened.rows),
        cols: dim(initial.cols, before.cols, widened.cols),
        extent: dim(initial.extent, before.extent, widened.extent),
        density: if before.density == widened.density { initial.density } else { initial.meet(widened).density },
        constant: initial.constant.clone().filter(|_| widened.constant.is_some()),
        fill: initial.fill.filter(|_| widened.fill.is_some()),
    }
}
