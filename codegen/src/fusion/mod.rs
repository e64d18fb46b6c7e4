//! The fusion planner: puts every operator on matrices into an [`Op::Fused`].

use std::fmt;
use std::str::FromStr;

use fusedml_kernel::plan::Literal;
use fusedml_kernel::{Plan, Term};

use crate::ir::{Function, Fused, NodeId, Op, Program, Type};

/// How the planner chooses among the plans that the templates allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Selector {
    /// A costed decision for each consumer of a shared result and each change of template.
    #[default]
    Cost,
    /// One costed decision for each shared result.
    CostV1,
    /// Fuses as much as possible, recomputing shared work.
    All,
    /// Materialises every shared result.
    NoRedundancy,
    /// One operator to a plan.
    Off,
}

impl Selector {
    pub const ALL: [Self; 5] = [Self::Cost, Self::CostV1, Self::All, Self::NoRedundancy, Self::Off];

    /// Its spelling after `--fusion`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cost => "cost",
            Self::CostV1 => "cost-v1",
            Self::All => "all",
            Self::NoRedundancy => "no-redundancy",
            Self::Off => "off",
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|selector| selector.name() == name);
        known.ok_or_else(|| format!("`{name}` is not one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    pub selector: Selector,
    /// The bytes that matrices may take. Plans that store a larger intermediate are chosen last.
    pub memory: Option<u64>,
}

/// Plans every function of an optimised program.
pub fn run(program: &mut Program, options: &Options) {
    for function in program.functions.values_mut() {
        run_function(function, options);
    }
}

/// Plans one function, as after its stamps have been refined.
pub fn run_function(function: &mut Function, _options: &Options) {
    for node in function.nodes.keys() {
        if let Some((fused, args)) = alone(function, node) {
            function.nodes[node].op = Op::Fused(Box::new(fused));
            function.nodes[node].args = args;
        }
    }
}

fn alone(function: &Function, id: NodeId) -> Option<(Fused, smallvec::SmallVec<[crate::ir::ValueId; 4]>)> {
    let node = &function.nodes[id];
    let types = || node.args.iter().map(|&arg| function.values[arg].stamp.ty);
    let numeric = |ty| matches!(ty, Type::Matrix | Type::Bool | Type::Int | Type::Double | Type::Number);
    let on_matrices = types().any(|ty| ty == Type::Matrix) && types().all(numeric);
    if !on_matrices && !matches!(node.op, Op::Fill | Op::Seq) {
        return None;
    }
    let mut fused = Fused { plan: Plan::default(), template: None, origins: Vec::new() };
    let mut inputs = smallvec::SmallVec::new();
    let mut terms = Vec::new();
    for &arg in node.args.iter().filter(|&&arg| function.values[arg].stamp.ty != Type::Null) {
        let stamp = &function.values[arg].stamp;
        let literal = stamp.constant.as_ref().filter(|_| stamp.ty != Type::Matrix).and_then(|x| x.to_double().ok());
        let term = literal.map(|x| Term::Const(Literal(x))).unwrap_or_else(|| {
            Term::Input(inputs.iter().position(|&input| input == arg).unwrap_or_else(|| {
                inputs.push(arg);
                inputs.len() - 1
            }) as u32)
        });
        let known = fused.plan.terms.iter().position(|&known| known == term);
        terms.push(known.map(|at| at as u32).unwrap_or_else(|| {
            fused.origins.push((Some(arg), node.place));
            fused.plan.push(term)
        }));
    }
    let term = match node.op {
        Op::Unary(op) => Term::Unary(op, terms[0]),
        Op::Binary(op) => Term::Binary(op, terms[0], terms[1]),
        Op::Select => Term::Select(terms[0], terms[1], terms[2]),
        Op::Aggregate(op, axis) => Term::Aggregate(op, axis, terms[0]),
        Op::MatMul => Term::MatMul(terms[0], terms[1]),
        Op::Transpose => Term::Transpose(terms[0]),
        Op::Fill => Term::Fill { value: terms[0], rows: terms[1], cols: terms[2] },
        Op::Seq => Term::Seq { from: terms[0], to: terms[1], step: terms.get(2).copied() },
        _ => return None,
    };
    let output = fused.plan.push(term);
    fused.plan.outputs.push(output);
    fused.origins.push((Some(node.results[0]), node.place));
    Some((fused, inputs))
}
