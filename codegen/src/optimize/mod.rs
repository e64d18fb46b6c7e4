//! The whole-program passes. None changes what a script prints or computes, beyond the rounding of reordered sums and
//! the sign of zero, and none moves work across `time()`.

mod builder;
mod calls;
mod chains;
mod copy;
mod cost;
mod dead;
mod editor;
mod expr;
mod hoist;
mod loops;
mod numbers;
mod orient;
mod rules;
mod simplify;
mod sink;
mod unbox;
mod unroll;
mod vectorize;

pub use self::copy::compact;
pub(crate) use self::dead::keep_only;
use crate::Options;
use crate::ir::{Function, Program, Remark, infer};
use crate::source::PlaceId;

/// Canonicalisation stops after this many rounds, though more might be found. Few functions need more than five.
const MAX_ROUNDS: usize = 16;

/// Leaves every stamp inferred, also when optimisation is off.
pub fn run(program: &mut Program, options: &Options) {
    if options.optimize {
        let mut log = Log { remarks: Vec::new(), rewrites_left: options.rewrite_limit };
        calls::run(program, &mut log);
        program.remarks = log.remarks;
    }
    infer::program(program);
}

/// Optimises one function that has not been fused for the stamps that its parameters now have. Calls stay as they are.
pub fn function(f: &mut Function) {
    let log = &mut Log { remarks: Vec::new(), rewrites_left: None };
    canonicalize(f, log);
    finish(f, log);
}

/// The passes that make a function smaller or plainer, until none finds more.
fn canonicalize(f: &mut Function, log: &mut Log) {
    for _ in 0..MAX_ROUNDS {
        infer::function_along_live_paths(f);
        let simplified = simplify::run(f, log, false);
        dead::run(f);
        if !(simplified || unbox::run(f, log) || numbers::run(f, log) || vectorize::run(f, log)) {
            break;
        }
    }
}

/// The passes that weigh costs, and so run once, when no more will be inlined.
fn finish(f: &mut Function, log: &mut Log) {
    let passes: [fn(&mut Function, &mut Log) -> bool; 6] =
        [chains::run, orient::run, |f, log| simplify::run(f, log, true), hoist::run, unrolled, sink::run];
    infer::function(f);
    for pass in passes {
        if pass(f, log) {
            dead::run(f);
            infer::function(f);
        }
    }
    dead::run(f);
}

/// Copies of a body have constants to fold and work in common.
fn unrolled(f: &mut Function, log: &mut Log) -> bool {
    let changed = unroll::run(f, log);
    if changed {
        infer::function(f);
        simplify::run(f, log, true);
    }
    changed
}

/// What the passes did, for `explain`.
struct Log {
    remarks: Vec<Remark>,
    rewrites_left: Option<usize>,
}

impl Log {
    fn allows_rewrite(&self) -> bool {
        self.rewrites_left != Some(0)
    }

    fn rewrote(&mut self, place: PlaceId, rule: &'static str) {
        self.rewrites_left = self.rewrites_left.map(|left| left.saturating_sub(1));
        self.remarks.push(Remark { place, text: rule.into() });
    }

    fn note(&mut self, place: PlaceId, text: String) {
        self.remarks.push(Remark { place, text: text.into() });
    }
}
