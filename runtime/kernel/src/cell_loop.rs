//! A cell loop as data: the straight-line work between two primitives of a pass. It is what gets compiled.

use std::hash::{Hash, Hasher};

use crate::plan::{Literal, Term, TermId};
use crate::simd::Fold;
use crate::{BinaryOp, UnaryOp};

/// Holds no sizes, and does not say which inputs are scalars, so one compiled body serves them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CellLoop {
    pub inputs: usize,
    /// Only `Input`, `Const` and cell-wise terms. Each input appears once, and in order.
    pub steps: Vec<Term>,
    /// Each is stored, or reduced by its fold. A stored step is never an `Input` or a `Const`.
    pub outputs: Vec<(TermId, Option<Fold>)>,
}

impl CellLoop {
    /// Tells the loops of one plan apart, alike on every target. It is no defence against a forger.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = Fnv(0xcbf2_9ce4_8422_2325);
        self.hash(&mut hasher);
        hasher.finish()
    }

    /// Whether compiling it can beat the evaluator, which has a compiled loop for each single operator.
    pub fn is_compound(&self) -> bool {
        let folds = self.outputs.iter().filter(|(_, fold)| fold.is_some()).count();
        self.steps.iter().filter(|step| step.is_cellwise()).count() + folds > 1
    }

    /// Its time per cell, in additions.
    pub fn cost(&self) -> usize {
        let cost = |step: &Term| match *step {
            Term::Unary(op, _) => UnaryOp::cost(op),
            Term::Binary(op, ..) => op.cost(),
            Term::Const(_) => 0,
            _ => 1,
        };
        self.steps.iter().map(cost).sum::<u32>() as usize + self.outputs.len()
    }

    pub(crate) fn push_input(&mut self) -> TermId {
        self.inputs += 1;
        self.push(Term::Input(self.inputs as u32 - 1))
    }

    /// Small powers become the products that `pow` itself computes for them.
    pub(crate) fn push(&mut self, step: Term) -> TermId {
        if let Term::Binary(BinaryOp::Pow, x, exponent) = step
            && let Term::Const(Literal(power @ (2.0 | 3.0 | 4.0 | -1.0))) = self.steps[exponent as usize]
        {
            if exponent as usize == self.steps.len() - 1 && exponent != x {
                self.steps.pop();
            }
            if power == -1.0 {
                let one = self.push(Term::Const(Literal(1.0)));
                return self.push(Term::Binary(BinaryOp::Div, one, x));
            }
            let square = self.push(Term::Binary(BinaryOp::Mul, x, x));
            let factor = if power == 3.0 { x } else { square };
            return if power == 2.0 { square } else { self.push(Term::Binary(BinaryOp::Mul, square, factor)) };
        }
        self.steps.push(step);
        self.steps.len() as TermId - 1
    }
}

/// FNV-1a, with every integer as 64 little-endian bits, so that neither byte order nor the size of `usize` shows.
struct Fnv(u64);

impl Hasher for Fnv {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    }

    fn write_u64(&mut self, word: u64) {
        self.write(&word.to_le_bytes());
    }

    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }
}
