//! Runs fused plans: [`Operator`] binds one to its operands, and drives the passes that result.

mod absent;
mod alone;
mod call;
mod dense;
mod feeder;
mod leaf;
mod lent;
mod loops;
mod operand;
mod operator;
mod prefetch;
mod proof;
mod right;
mod sparse;
mod staged;
mod stages;
mod sweep;
mod tape;
mod totals;
mod values;
mod workspace;

pub use leaf::Leaf;
pub use loops::{CompiledLoop, LoopCompiler, LoopKernel};
pub use operand::{Operand, Operands, Output};
pub use operator::Operator;
