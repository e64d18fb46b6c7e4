//! Which constants are compiled into a kernel. One that the compiler worked out, such as `1 / nrow(X)`, is passed as
//! an argument instead, so that the kernel serves other inputs too.

use fusedml_codegen::ir::Fused;
use fusedml_codegen::source::PlaceId;
use fusedml_kernel::plan::Literal;
use fusedml_kernel::{BinaryOp, Plan, Term};

use super::Program;
use crate::engine::jit::PlanCache;

/// Rewrites bring these in.
const COMMON: [f64; 4] = [0.0, 1.0, 2.0, 0.5];
/// How much of a line is searched, so that a script of one long line takes linear time.
const SEARCHED_BYTES: usize = 1000;

/// Whether a constant that is used at this place becomes a literal: it does if that line spells it.
pub fn is_compiled_in(program: &Program, place: PlaceId, x: f64) -> bool {
    let spelled = || {
        let sources = &program.ir.sources;
        let span = sources.places[place].span;
        let (before, after) = sources.files[span.file].text.as_bytes().split_at(span.start as usize);
        let in_line = |&&byte: &&u8| byte != b'\n';
        let start = before.len() - before.iter().rev().take(SEARCHED_BYTES).take_while(in_line).count();
        let end = before.len() + after.iter().take(SEARCHED_BYTES).take_while(in_line).count();
        let line = String::from_utf8_lossy(&sources.files[span.file].text.as_bytes()[start..end]).replace("e-", "e~");
        let mut words = line.split(|c: char| !(c.is_alphanumeric() || "._~".contains(c)));
        words.any(|word| word.replace('~', "-").parse() == Ok(x.abs()))
    };
    program.tiers.options().plan_cache == PlanCache::Constant
        || !x.is_finite()
        || COMMON.contains(&x.abs())
        || spelled()
}

/// The plan with its other constants as further inputs, and their values.
pub fn lift(program: &Program, fused: &Fused, inputs: usize) -> (Plan, Vec<f64>) {
    let (mut plan, mut lifted) = (fused.plan.clone(), Vec::new());
    let users = || fused.plan.terms.iter().zip(&fused.origins).filter(|(term, _)| term.is_cellwise());
    for (id, term) in (0..).zip(&mut plan.terms) {
        let Term::Const(Literal(x)) = *term else { continue };
        // A power with a small exponent becomes a product.
        let keeps = |(user, &(_, place)): (&Term, &(_, PlaceId))| {
            matches!(*user, Term::Binary(BinaryOp::Pow, _, exponent) if exponent == id)
                || is_compiled_in(program, place, x)
        };
        let mut users = users().filter(|(user, _)| user.operands().any(|operand| operand == id)).peekable();
        if users.peek().is_some() && !users.any(keeps) {
            *term = Term::Input((inputs + lifted.len()) as u32);
            lifted.push(x);
        }
    }
    (plan, lifted)
}
