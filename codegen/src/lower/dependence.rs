//! Proves that the iterations of a `parfor` touch different parts of a variable.
//!
//! Each bound of an index becomes a polynomial in the loop's counter and in values that the loop does not change.
//! Two accesses are apart when, in rows or in columns, both move by the same stride and stay within it.

use std::collections::BTreeMap;
use std::rc::Rc;

use fusedml_kernel::{BinaryOp, UnaryOp};
use rustc_hash::FxHashMap;

use crate::ir::{Function, Op, Type, ValueId};
use crate::source::Span;
use crate::syntax::Target;

/// The operators of one bound that are looked at.
const MAX_OPERATORS: u32 = 64;
/// The terms that a product of polynomials may have.
const MAX_TERMS: usize = 64;

#[derive(Default)]
pub struct Accesses {
    pub list: Vec<Access>,
    /// The number of `parfor` loops around the statement that is being lowered.
    pub open_loops: usize,
    /// The start, the end and the step of each counter.
    counters: FxHashMap<ValueId, [ValueId; 3]>,
}

pub struct Access {
    pub name: Rc<str>,
    pub usage: Use,
    /// As a slice takes them. None for the whole variable.
    pub bounds: Option<[ValueId; 4]>,
    pub span: Span,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Read,
    Write,
    Accumulate,
}

impl Accesses {
    pub fn record(&mut self, target: &Target, usage: Use, bounds: Option<[ValueId; 4]>) {
        if self.open_loops > 0 {
            self.list.push(Access { name: target.name.text.clone(), usage, bounds, span: target.span });
        }
    }

    pub fn is_counter(&self, value: ValueId) -> bool {
        self.counters.contains_key(&value)
    }

    pub fn count(&mut self, counter: ValueId, bounds: [ValueId; 3]) {
        self.counters.insert(counter, bounds);
    }
}

/// An access that may meet a write of another iteration. Values from `first_value` on are computed in the loop.
pub fn conflict<'a>(
    f: &Function,
    all: &Accesses,
    counter: ValueId,
    first_value: ValueId,
    accesses: &'a [&'a Access],
) -> Option<&'a &'a Access> {
    let analysis = Analysis { f, counters: &all.counters, counter, first_value };
    let parts: Vec<_> = accesses
        .iter()
        .map(|access| [0, 2].map(|at| analysis.range(access.bounds?[at], access.bounds?[at + 1])))
        .collect();
    let writes = || accesses.iter().zip(&parts).filter(|(access, _)| access.usage != Use::Read).map(|(_, part)| part);
    let apart = |a: &[Option<Range>; 2], b: &[Option<Range>; 2]| {
        a.iter().zip(b).any(|(a, b)| a.as_ref().zip(b.as_ref()).is_some_and(|(a, b)| analysis.apart(a, b)))
    };
    // The usual case, which needs no look at each pair: every access picks the same rows, or the same columns.
    let is_own = |first: &Range, at: usize| {
        analysis.apart(first, first) && parts.iter().all(|part| part[at].as_ref() == Some(first))
    };
    if (0..2).any(|at| parts.first().and_then(|part| part[at].as_ref()).is_some_and(|first| is_own(first, at))) {
        return None;
    }
    accesses.iter().zip(&parts).find(|(_, part)| !writes().all(|write| apart(write, part))).map(|(access, _)| access)
}

/// A value that is the same in every iteration, or the counter.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Atom {
    Value(ValueId),
    /// An operator, by its name, on such values. Two of them with the same operands are one atom.
    Applied(String, Vec<Atom>),
}

/// The coefficient of each product of atoms.
#[derive(Clone, Default, PartialEq)]
struct Polynomial(BTreeMap<Vec<Atom>, f64>);

impl Polynomial {
    fn term(atoms: Vec<Atom>, coefficient: f64) -> Self {
        Self::default().plus(1.0, &Self([(atoms, coefficient)].into()))
    }

    fn plus(mut self, factor: f64, other: &Self) -> Self {
        other.0.iter().for_each(|(atoms, c)| *self.0.entry(atoms.clone()).or_default() += factor * c);
        self.0.retain(|_, c| *c != 0.0);
        self
    }

    fn minus(&self, other: &Self) -> Self {
        self.clone().plus(-1.0, other)
    }

    fn times(&self, other: &Self) -> Option<Self> {
        let pairs = self.0.iter().flat_map(|a| other.0.iter().map(move |b| (a, b)));
        (self.0.len() * other.0.len() <= MAX_TERMS).then(|| {
            pairs.fold(Self::default(), |sum, ((a, c), (b, d))| {
                let mut atoms = [&a[..], b].concat();
                atoms.sort();
                sum.plus(1.0, &Self::term(atoms, c * d))
            })
        })
    }

    fn constant(&self) -> Option<f64> {
        self.0.keys().all(Vec::is_empty).then(|| self.0.values().sum())
    }

    /// Truncation keeps two indices apart that differ by this much.
    fn is_at_least_one(&self) -> bool {
        self.constant().is_some_and(|gap| gap >= 1.0)
    }
}

/// Bounds on a value, or on the indices of an access.
#[derive(Clone, PartialEq)]
struct Range {
    low: Polynomial,
    high: Polynomial,
}

impl Range {
    fn exactly(value: Polynomial) -> Self {
        Self { low: value.clone(), high: value }
    }

    fn plus(self, factor: f64, other: &Self) -> Self {
        let (low, high) = if factor < 0.0 { (&other.high, &other.low) } else { (&other.low, &other.high) };
        Self { low: self.low.plus(factor, low), high: self.high.plus(factor, high) }
    }

    fn times(&self, other: &Self) -> Option<Self> {
        let scaled = |a: &Self, b: &Self| Some(Self::exactly(Polynomial::default()).plus(a.value()?.constant()?, b));
        let exact = || self.value()?.times(other.value()?).map(Self::exactly);
        scaled(self, other).or_else(|| scaled(other, self)).or_else(exact)
    }

    fn value(&self) -> Option<&Polynomial> {
        (self.low == self.high).then_some(&self.low)
    }
}

struct Analysis<'a> {
    f: &'a Function,
    counters: &'a FxHashMap<ValueId, [ValueId; 3]>,
    counter: ValueId,
    first_value: ValueId,
}

impl Analysis<'_> {
    fn range(&self, first: ValueId, last: ValueId) -> Option<Range> {
        let bound = |value, is_low| {
            self.bounds(value, is_low, &mut { MAX_OPERATORS }).filter(|_| self.f.ty(value) != Type::Null)
        };
        Some(Range { low: bound(first, true)?.low, high: bound(last, false)?.high })
    }

    /// A `max` bounds a value only from below and a `min` from above, so they count only on that side of a range.
    fn bounds(&self, value: ValueId, is_low: bool, fuel: &mut u32) -> Option<Range> {
        let clamp = if is_low { BinaryOp::Max } else { BinaryOp::Min };
        match self.f.definition(value) {
            Some(node) if matches!(node.op, Op::Binary(op) if op == clamp) && value >= self.first_value => {
                let moves =
                    |range: &Range| self.stride(&range.low).is_some_and(|stride| stride.constant() != Some(0.0));
                node.args.iter().filter_map(|&arg| self.of(arg, fuel)).max_by_key(moves)
            }
            _ => self.of(value, fuel),
        }
    }

    fn of(&self, value: ValueId, fuel: &mut u32) -> Option<Range> {
        *fuel = fuel.checked_sub(1)?;
        let atom = |atom| Range::exactly(Polynomial::term(vec![atom], 1.0));
        if let Some(number) = self.f.stamp(value).number() {
            return Some(Range::exactly(Polynomial::term(Vec::new(), number)));
        }
        if value == self.counter {
            return Some(atom(Atom::Value(value)));
        }
        if let Some(&[from, to, _]) = self.counters.get(&value).filter(|_| value >= self.first_value) {
            return self.hull(from, to, fuel);
        }
        let computed = self.f.definition(value).and_then(|node| match node.op {
            Op::Binary(BinaryOp::Add) => Some(self.of(node.args[0], fuel)?.plus(1.0, &self.of(node.args[1], fuel)?)),
            Op::Binary(BinaryOp::Sub) => Some(self.of(node.args[0], fuel)?.plus(-1.0, &self.of(node.args[1], fuel)?)),
            Op::Binary(BinaryOp::Mul) => self.of(node.args[0], fuel)?.times(&self.of(node.args[1], fuel)?),
            Op::Unary(UnaryOp::Neg) => {
                Some(Range::exactly(Polynomial::default()).plus(-1.0, &self.of(node.args[0], fuel)?))
            }
            // Indices are truncated anyway.
            Op::Coerce(Type::Int | Type::Double | Type::Number) => self.of(node.args[0], fuel),
            _ => None,
        });
        computed.filter(|_| self.f.ty(value).is_number()).or_else(|| self.invariant(value, fuel).map(atom))
    }

    /// The values of a counter. Its loop is taken to count up unless its bounds show that it counts down.
    fn hull(&self, from: ValueId, to: ValueId, fuel: &mut u32) -> Option<Range> {
        let (from, to) = (self.bounds(from, true, fuel)?, self.bounds(to, false, fuel)?);
        let descends = from.low.minus(&to.high).is_at_least_one()
            || (to.low.constant().is_some() && from.low.constant().is_none());
        Some(if descends { Range { low: to.low, high: from.high } } else { Range { low: from.low, high: to.high } })
    }

    fn invariant(&self, value: ValueId, fuel: &mut u32) -> Option<Atom> {
        *fuel = fuel.saturating_sub(1);
        let applied = self.f.definition(value).filter(|_| *fuel > 0).and_then(|node| {
            let name = match &node.op {
                op @ (Op::Const(_) | Op::Unary(_) | Op::Binary(_) | Op::Rows | Op::Cols | Op::Coerce(_)) => {
                    format!("{op:?}")
                }
                _ => return None,
            };
            Some(Atom::Applied(name, node.args.iter().map(|&arg| self.invariant(arg, fuel)).collect::<Option<_>>()?))
        });
        applied.or((value < self.first_value).then_some(Atom::Value(value)))
    }

    /// The coefficient of the counter, if the polynomial is linear in it.
    fn stride(&self, polynomial: &Polynomial) -> Option<Polynomial> {
        let counter = Atom::Value(self.counter);
        polynomial.0.iter().try_fold(Polynomial::default(), |stride, (atoms, &coefficient)| {
            let others: Vec<_> = atoms.iter().filter(|&atom| *atom != counter).cloned().collect();
            match atoms.len() - others.len() {
                0 => Some(stride),
                1 => Some(stride.plus(1.0, &Polynomial::term(others, coefficient))),
                _ => None,
            }
        })
    }

    fn apart(&self, a: &Range, b: &Range) -> bool {
        let over_all = self.over_all_iterations(a).zip(self.over_all_iterations(b));
        over_all.is_some_and(|(a, b)| a.low.minus(&b.high).is_at_least_one() || b.low.minus(&a.high).is_at_least_one())
            || self.interleaved(a, b).unwrap_or(false)
    }

    fn over_all_iterations(&self, range: &Range) -> Option<Range> {
        let [from, to, _] = self.counters[&self.counter];
        let widen = |bound: &Polynomial| {
            let stride = self.stride(bound)?.constant()?;
            let fixed = Range::exactly(bound.minus(&Polynomial::term(vec![Atom::Value(self.counter)], stride)));
            if stride == 0.0 {
                Some(fixed)
            } else {
                Some(fixed.plus(stride, &self.hull(from, to, &mut { MAX_OPERATORS })?))
            }
        };
        Some(Range { low: widen(&range.low)?.low, high: widen(&range.high)?.high })
    }

    /// Whether both move by one stride, and never reach where the other is in another iteration.
    fn interleaved(&self, a: &Range, b: &Range) -> Option<bool> {
        let stride = self.stride(&a.low)?;
        if [&a.high, &b.low, &b.high].into_iter().any(|bound| self.stride(bound).as_ref() != Some(&stride)) {
            return None;
        }
        let step = self.counters[&self.counter][2];
        let step = self.of(step, &mut { MAX_OPERATORS }).filter(|_| self.f.ty(step) != Type::Null);
        let stride = step.and_then(|step| stride.times(step.value()?)).unwrap_or(stride);
        let reaches = [a.high.minus(&b.low), b.high.minus(&a.low)];
        let fits =
            |sign| reaches.iter().all(|reach| Polynomial::default().plus(sign, &stride).minus(reach).is_at_least_one());
        // Points that are no multiple of the stride apart, as `2 * i` and `2 * i + 3` are.
        let out_of_step = || {
            let (gap, stride) = (a.value()?.minus(b.value()?).constant()?, stride.constant()?);
            Some(stride != 0.0 && gap.fract() == 0.0 && stride.fract() == 0.0 && gap % stride != 0.0)
        };
        Some(fits(1.0) || fits(-1.0) || out_of_step()?)
    }
}
