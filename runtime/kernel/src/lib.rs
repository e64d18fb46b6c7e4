//! What fusedml's operators mean, from one scalar to one fused pass. Depends on std alone.

pub mod bind;
mod cell_loop;
pub mod counter;
pub mod distribute;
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

/// The part of this crate that rustc needs to compile a [`Body`] or a scalar loop, as paths and contents.
pub const SOURCES: &[(&str, &str)] = &[
    ("lib.rs", "pub mod counter; pub mod op; pub mod scalar; pub mod scalar_loop; pub mod simd;"),
    ("counter.rs", include_str!("counter.rs")),
    ("op.rs", include_str!("op.rs")),
    ("scalar.rs", include_str!("scalar.rs")),
    ("scalar_loop.rs", include_str!("scalar_loop.rs")),
    ("simd/mod.rs", include_str!("simd/mod.rs")),
    ("simd/body.rs", include_str!("simd/body.rs")),
    ("simd/element.rs", include_str!("simd/element.rs")),
    ("simd/level.rs", include_str!("simd/level.rs")),
    ("simd/maths.rs", include_str!("simd/maths.rs")),
    ("simd/pair.rs", include_str!("simd/pair.rs")),
    ("simd/portable.rs", include_str!("simd/portable.rs")),
    ("simd/vector.rs", include_str!("simd/vector.rs")),
    ("simd/x86.rs", include_str!("simd/x86.rs")),
];

/// How [`SOURCES`] and the kernels that use them are compiled.
pub const RUSTC_FLAGS: [&str; 5] =
    ["--edition=2024", "--cap-lints=allow", "-Copt-level=3", "-Ccodegen-units=1", "-Cpanic=abort"];
