//! The IR: structured SSA.
//!
//! A function is a tree of regions. A region lists its nodes with every operand before its use and effects in
//! source order; it may use any value of the regions around it. Nodes and values that no region lists are garbage.

mod edit;
mod effects;
pub mod infer;
mod print;
mod ranges;
mod stamp;
mod transfer;
mod verify;

use cranelift_entity::{PrimaryMap, entity_impl};
use fusedml_kernel::plan::Template;
use fusedml_kernel::{AggOp, Axis, BinaryOp, Plan, Scalar, UnaryOp};
use smallvec::SmallVec;
pub use stamp::{Dim, Stamp, Type};
pub use verify::verify;

use crate::builtins::Builtin;
use crate::source::{PlaceId, Sources};

macro_rules! ids {
    ($($name:ident $prefix:literal),*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(u32);
        entity_impl!($name, $prefix);
    )*};
}

ids!(FuncId "f", RegionId "r", NodeId "n", ValueId "v");

#[derive(Clone, Debug)]
pub struct Program {
    pub sources: Sources,
    pub functions: PrimaryMap<FuncId, Function>,
    /// The functions that are called from outside: a script's top level, or those that become Rust functions.
    pub entries: Vec<FuncId>,
    /// Mistakes that become errors only if the program reaches them.
    pub warnings: Vec<crate::Diagnostic>,
    /// What the optimiser did, in order.
    pub remarks: Vec<Remark>,
}

/// The name of a rule that was applied, or a decision about a call.
#[derive(Clone, Debug)]
pub struct Remark {
    pub place: PlaceId,
    pub text: std::borrow::Cow<'static, str>,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub place: PlaceId,
    /// Its parameters and results are the function's.
    pub body: RegionId,
    pub regions: PrimaryMap<RegionId, Region>,
    pub nodes: PrimaryMap<NodeId, Node>,
    pub values: PrimaryMap<ValueId, Value>,
}

#[derive(Clone, Debug, Default)]
pub struct Region {
    pub params: Vec<ValueId>,
    pub nodes: Vec<NodeId>,
    pub results: Vec<ValueId>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub args: SmallVec<[ValueId; 4]>,
    pub results: SmallVec<[ValueId; 2]>,
    pub place: PlaceId,
}

#[derive(Clone, Debug)]
pub struct Value {
    /// The node that computes it; none for a region's parameter.
    pub node: Option<NodeId>,
    pub stamp: Stamp,
    /// The DML variable that it was first assigned to.
    pub name: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Op {
    Const(Scalar),
    /// See [`Type::Null`].
    Null,
    /// These three work on scalars, matrices or both; the stamps say which.
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// `(test, yes, no)`.
    Select,
    Aggregate(AggOp, Axis),
    MatMul,
    Transpose,
    /// `nrow` and `ncol`.
    Rows,
    Cols,
    /// `(x, first row, last row, first column, last column)` of a matrix, frame or list. A bound that was left out
    /// is `Null`; `x[i, ]` passes `i` twice.
    Slice,
    /// The arguments of `Slice`, then the new contents. Gives the updated `x`.
    AssignSlice,
    /// `(matrix, row, column)` to a double.
    GetCell,
    /// `(matrix, row, column, number)` to the updated matrix.
    SetCell,
    /// `(number, rows, columns)`.
    Fill,
    /// `(from, to, step or Null)`.
    Seq,
    /// Converts a scalar to this scalar type, or checks that a value is of this other type, as a call does.
    Coerce(Type),
    /// One argument for each parameter, `Null` where an optional one was left out; a `Rest` takes all that remain.
    Builtin(&'static Builtin),
    Call(FuncId),
    /// `(condition)`. Neither region has parameters; the node's results are those of the one that ran.
    If {
        then: RegionId,
        otherwise: RegionId,
    },
    /// `(carried...)`. Both regions take the carried values. `condition` gives one boolean, and `body` the next
    /// carried values.
    While {
        condition: RegionId,
        body: RegionId,
    },
    /// `(from, to, step or Null, carried...)`, the first three integers. `body` takes the counter, then the carried
    /// values. With `parallel`, iterations start from the initial values, and each result is merged as it says.
    For {
        body: RegionId,
        parallel: Option<Vec<Merge>>,
    },
    /// Made by fusion, from every operator on matrices that a plan can hold, also where it stands alone.
    Fused(Box<Fused>),
}

/// How `parfor` combines what its iterations did to one carried value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// Each wrote its own cells or entries.
    Disjoint,
    /// Each added to it with `+=`.
    Sum,
    /// The last iteration's value stands.
    Last,
}

/// The node's arguments are the plan's inputs, and its results the plan's outputs.
#[derive(Clone, Debug)]
pub struct Fused {
    pub plan: Plan,
    /// None for a single operator.
    pub template: Option<Template>,
    /// For each term, the value that it stands for and the place that an error in it names.
    pub origins: Vec<(Option<ValueId>, PlaceId)>,
}
