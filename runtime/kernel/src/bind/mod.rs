//! Binds a plan to the shapes and formats of one call. It looks at no cell, so the compiler can use it too.
//!
//! 1. [`measure`] finds the shape of every term, or the first that is wrong.
//! 2. [`Graph`] restates the terms in the few operators that the runtime has, choosing how each product runs.
//! 3. [`schedule`] groups them into passes over rows.
//! 4. [`lower`] turns one pass into stages over a tile, once the formats of its operands are known.
#![forbid(unsafe_code)]

mod aggregates;
mod extent;
mod graph;
mod grouping;
mod joins;
mod lower;
mod map;
mod passes;
mod predict;
mod program;
mod restate;

pub use extent::{Extent, Sequence, measure};
pub use graph::{Format, Graph, Node, NodeId, Op};
pub use lower::{Form, Sparsity, lower};
pub use passes::{Pass, Step, schedule};
pub use predict::{Known, Predicted, predict_loops};
pub use program::{Domain, Home, Kind, Program, Stage, Tile, TileId};
