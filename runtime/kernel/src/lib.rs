//! What fusedml's operators mean, from one scalar to one fused pass. Depends on std alone.

pub mod bind;
mod cell_loop;
pub mod counter;
pub mod evaluator;
pub mod op;
pub mod plan;
mod range;
pub mod scalar;
pub mod scalar_loop;
pub mod simd;
pub mod tile;

pub use bind::{Known, Predicted, predict_loops};
pub use cell_loop::CellLoop;
pub use op::{AggOp, Axis, BinaryOp, UnaryOp};
pub use plan::{Plan, Term, TermId};
pub use range::Range;
pub use scalar::{Scalar, ScalarType};
pub use simd::{Body, Element, Fold, Level, Vector};

/// The text of the [`simd`] module, as paths and contents. Under a crate root that says `pub mod simd;`, it is all
/// that rustc needs to compile a [`Body`].
pub const SIMD_SOURCES: &[(&str, &str)] = &[
    ("simd/mod.rs", include_str!("simd/mod.rs")),
    ("simd/body.rs", include_str!("simd/body.rs")),
    ("simd/element.rs", include_str!("simd/element.rs")),
    ("simd/level.rs", include_str!("simd/level.rs")),
    ("simd/maths.rs", include_str!("simd/maths.rs")),
    ("simd/portable.rs", include_str!("simd/portable.rs")),
    ("simd/vector.rs", include_str!("simd/vector.rs")),
    ("simd/x86.rs", include_str!("simd/x86.rs")),
];
