//! The schedule: the one lowered program, which the VM interprets and the emitter prints as Rust.
//!
//! It is structured code over typed, mutable variables, and obeys Rust's rules for them:
//!
//! - On every path a variable is assigned before it is read, and is not read after a move or a drop until it is
//!   assigned again. Assigning frees what it held.
//! - An instruction reads all its arguments before it assigns its results, which may be the same variables.
//! - A variable that is moved appears nowhere else among the instruction's arguments.
//! - An argument has the type that its position wants, except that anything may stand where a `Value` is wanted.

mod build;
mod coalesce;
mod liveness;
mod order;
mod print;

use cranelift_entity::{PrimaryMap, entity_impl};
use fusedml_kernel::{BinaryOp, Known, Scalar, ScalarType, TermId, UnaryOp};
pub use liveness::inputs;
use smallvec::SmallVec;

use crate::builtins::{Builtin, Kind};
use crate::ir::{self, FuncId, Fused, Merge, Type};
use crate::source::{PlaceId, Sources};

/// Lowers the functions that a program's entries reach.
pub fn build(program: &ir::Program) -> Schedule {
    let mut functions: PrimaryMap<_, _> = program.functions.values().map(build::empty).collect();
    let mut pending = program.entries.clone();
    let mut built = rustc_hash::FxHashSet::default();
    while let Some(id) = pending.pop() {
        if built.insert(id) {
            functions[id] = build_function(program, &program.functions[id]);
            walk(&functions[id].body, &mut |instruction| {
                if let Op::Call(callee) = instruction.op {
                    pending.push(callee);
                }
            });
        }
    }
    Schedule { sources: program.sources.clone(), functions, entries: program.entries.clone() }
}

/// Lowers one function. A call to one that the program lacks has the types of its own arguments and results.
pub fn build_function(program: &ir::Program, function: &ir::Function) -> Function {
    let (mut function, hints) = build::function(program, function);
    coalesce::run(&mut function, hints);
    liveness::mark(&mut function);
    function
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var(u32);
entity_impl!(Var, "t");

#[derive(Clone, Debug)]
pub struct Schedule {
    pub sources: Sources,
    /// Numbered as in the IR. A function that no entry reaches has an empty body and no results.
    pub functions: PrimaryMap<FuncId, Function>,
    pub entries: Vec<FuncId>,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub place: PlaceId,
    /// The function owns its arguments.
    pub params: Vec<Var>,
    pub body: Block,
    /// Distinct variables, which are moved out after the body.
    pub results: Vec<Var>,
    pub vars: PrimaryMap<Var, Variable>,
    /// The values that the terms of its plans stand for, whose names and shapes the emitter uses.
    pub fused_values: rustc_hash::FxHashMap<ir::ValueId, ir::Value>,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub ty: Ty,
    /// Its name in DML. Several variables may have the same one.
    pub name: Option<String>,
}

/// In Rust: `bool`, `i64`, `f64`, `Arc<str>`, `Matrix`, `Frame`, `List` and `Value`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Ty {
    Bool,
    Int,
    Double,
    Str,
    Matrix,
    Frame,
    List,
    Value,
}

pub type Block = Vec<Instruction>;

#[derive(Clone, Debug)]
pub struct Instruction {
    pub op: Op,
    pub args: SmallVec<[Arg; 4]>,
    pub results: SmallVec<[Var; 2]>,
    pub place: PlaceId,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Arg {
    /// Copied, borrowed or cloned, as its position needs.
    Read(Var),
    /// The last use of a variable that is not a number, in a position that takes ownership.
    Move(Var),
    Const(Scalar),
    /// `None` for a `Maybe` parameter or a loop's step; elsewhere the `Default` of the type that is wanted.
    Null,
}

/// A *number* is a `Bool`, an `Int` or a `Double`. Functions named here lie in `fusedml_runtime`.
#[derive(Clone, Debug)]
pub enum Op {
    /// `(x)`, owned, of the result's type.
    Assign,
    /// `(x)`, owned: a number to another number type, as Rust's `as` or `!= 0` does; anything else as a `Value` to
    /// the result's type, by `TryFrom<Value>`, which can fail.
    Convert,
    /// `(moved variable)`: frees it.
    Drop,
    /// On numbers of any types: `op.apply` on them as doubles. An `Int` result passes through `checked_int`, which
    /// can fail; a `Bool` result is `!= 0`.
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// `(Bool, yes, no)`, the last two being numbers of the result's type.
    Select,
    /// The texts of any number of numbers and strings, as `Scalar` displays them, joined into a `Str`.
    Concat,
    /// `(Matrix)` to an `Int`.
    Rows,
    Cols,
    /// `(Matrix, Int, Int)` to a `Double`, by `builtins::index::get_cell`.
    GetCell,
    /// `(Int, Int, Double)`: `builtins::index::set_cell` on the result, a `Matrix` that is updated in place.
    SetCell,
    /// The function of this name in `dynamic`, on owned `Value`s, giving a `Value`.
    Dynamic(Dynamic),
    /// One argument for each parameter; a `Rest` takes all that remain, owned. Results have the row's types.
    Builtin(&'static Builtin),
    /// Owned arguments, and results, of the callee's types.
    Call(FuncId),
    /// Each argument is a `Double`, a `Matrix` or a `Value` (see `dynamic::operand`; never moved); each result a
    /// `Double` or a `Matrix`.
    Fused(Box<Fused>),
    /// `(Bool)`.
    If {
        then: Block,
        otherwise: Block,
    },
    /// `(Bool)`, which is read each time that `condition` has run.
    While {
        condition: Block,
        body: Block,
    },
    /// `(Int, Int, Int or Null)`: the body runs for each value of `flow::Counter::new(from, to, step)`, and never
    /// assigns `counter`.
    ///
    /// With `parallel`, the only outer variables that the body assigns are those listed. Each worker runs some of
    /// the iterations on its own clones of them, and `builtins::parfor` merges the clones back.
    For {
        counter: Var,
        body: Block,
        parallel: Option<Vec<(Var, Merge)>>,
    },
}

/// An operator whose operands' types are known only at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dynamic {
    Unary(UnaryOp),
    Binary(BinaryOp),
    Select,
    Rows,
    Cols,
    Transpose,
    /// Checks that the value is a scalar.
    Scalar,
}

impl Ty {
    pub fn is_number(self) -> bool {
        self <= Self::Double
    }

    pub fn scalar(self) -> Option<ScalarType> {
        [ScalarType::Bool, ScalarType::Int, ScalarType::Double, ScalarType::Str].get(self as usize).copied()
    }
}

impl From<Type> for Ty {
    fn from(ty: Type) -> Self {
        match ty {
            Type::Bool => Self::Bool,
            Type::Int => Self::Int,
            Type::Double => Self::Double,
            Type::Str => Self::Str,
            Type::Matrix => Self::Matrix,
            Type::Frame => Self::Frame,
            Type::List => Self::List,
            Type::Null | Type::Number | Type::Scalar | Type::Any => Self::Value,
        }
    }
}

impl From<ScalarType> for Ty {
    fn from(ty: ScalarType) -> Self {
        Type::from(ty).into()
    }
}

/// The type that a builtin's parameter wants.
impl From<Kind> for Ty {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Bool | Kind::MaybeBool => Self::Bool,
            Kind::Int | Kind::MaybeInt => Self::Int,
            Kind::Double | Kind::MaybeDouble => Self::Double,
            Kind::Str | Kind::MaybeStr => Self::Str,
            Kind::Matrix | Kind::MaybeMatrix | Kind::OwnedMatrix => Self::Matrix,
            Kind::Frame => Self::Frame,
            Kind::List => Self::List,
            Kind::Any | Kind::MaybeAny | Kind::Owned | Kind::Rest => Self::Value,
        }
    }
}

impl Function {
    /// The shape that the planner took a term of one of its plans to have.
    pub fn known(&self, fused: &Fused, term: TermId) -> Known {
        let value = fused.origins[term as usize].0.and_then(|value| self.fused_values.get(&value));
        let (rows, cols) = value.map(|value| value.stamp.shape()).unwrap_or_default();
        let [rows, cols] = [rows, cols].map(|dim| usize::try_from(dim.constant()?).ok());
        Known { rows, cols }
    }

    /// The argument's own type; `Null` counts as a `Value`.
    pub fn ty(&self, arg: &Arg) -> Ty {
        match arg {
            Arg::Read(var) | Arg::Move(var) => self.vars[*var].ty,
            Arg::Const(scalar) => scalar.ty().into(),
            Arg::Null => Ty::Value,
        }
    }
}

impl Arg {
    pub fn var(&self) -> Option<Var> {
        match self {
            Self::Read(var) | Self::Move(var) => Some(*var),
            Self::Const(_) | Self::Null => None,
        }
    }
}

impl Op {
    /// The blocks nested in it, in the order in which they first run.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        let blocks = match self {
            Self::If { then, otherwise } => [Some(then), Some(otherwise)],
            Self::While { condition, body } => [Some(condition), Some(body)],
            Self::For { body, .. } => [Some(body), None],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }
}

/// Calls `visit` on every instruction of the block, nested ones included, in the order of the text.
pub fn walk<'a>(block: &'a Block, visit: &mut impl FnMut(&'a Instruction)) {
    for instruction in block {
        visit(instruction);
        instruction.op.blocks().for_each(|nested| walk(nested, visit));
    }
}
