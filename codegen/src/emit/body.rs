//! A cell loop as a `Body`: what happens to one vector of cells.
//!
//! The code needs `Body`, `Fold` and `Vector` of `fusedml-kernel` in scope.

use fusedml_kernel::{BinaryOp, CellLoop, Term, UnaryOp};
use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::names::{Names, ident};
use super::scalar::{Expr, double, number, variant};
use crate::schedule::Ty;

/// The most operators in one expression.
const FOLDED_OPERATORS: usize = 8;

/// Declares the type `name`, and implements `Body` for it. `step_name` gives a step's name in DML, if it has one.
pub fn body<'a>(name: &Ident, code: &CellLoop, step_name: impl Fn(usize) -> Option<&'a str>) -> TokenStream {
    let mut uses = vec![0; code.steps.len()];
    let outputs = code.outputs.iter().map(|&(step, _)| step);
    code.steps.iter().flat_map(|step| step.operands()).chain(outputs.clone()).for_each(|step| uses[step as usize] += 1);

    let (mut names, mut inputs, mut statements) = (Names::default(), Vec::new(), Vec::new());
    // Each step's expression, and how many operators that holds.
    let mut values: Vec<(Expr, usize)> = Vec::new();
    for (at, &step) in code.steps.iter().enumerate() {
        let mut variable = |stem| match step_name(at) {
            Some(name) => names.fresh(name),
            None => names.numbered(stem, 1),
        };
        let operators = 1 + step.operands().map(|operand| values[operand as usize].1).sum::<usize>();
        let named = |name: Ident| (Expr::variable(&name, Ty::Double), 0);
        values.push(match step {
            Term::Input(_) => {
                let name = variable("x");
                inputs.push(if uses[at] > 0 { quote!(#name) } else { quote!(_) });
                named(name)
            }
            Term::Const(literal) => {
                let value = double(literal.0);
                (Expr::call(quote!(V::splat(#value)), Ty::Double, false), 0)
            }
            _ => {
                let value = operator(step, step.operands().map(|operand| &values[operand as usize].0).collect());
                if uses[at] > 1 || uses[at] == 1 && (step_name(at).is_some() || operators >= FOLDED_OPERATORS) {
                    let name = variable("t");
                    statements.push(quote!(let #name = #value;));
                    named(name)
                } else {
                    (value, operators)
                }
            }
        });
    }

    let (input_count, output_count) = (number(code.inputs), number(code.outputs.len()));
    let folds = code.outputs.iter().map(|(_, fold)| fold.map(variant).map_or(quote!(None), |fold| quote!(Some(#fold))));
    let outputs = outputs.map(|step| &values[step as usize].0);
    quote! {
        enum #name {}
        impl Body<#input_count, #output_count> for #name {
            const FOLDS: [Option<Fold>; #output_count] = [#(#folds),*];
            #[inline(always)]
            fn cells<V: Vector>([#(#inputs),*]: [V; #input_count]) -> [V; #output_count] {
                #(#statements)*
                [#(#outputs),*]
            }
        }
    }
}

fn operator(step: Term, operands: Vec<&Expr>) -> Expr {
    let method = match step {
        Term::Unary(UnaryOp::Neg, _) => return operands[0].clone().prefixed(quote!(-)),
        Term::Binary(op @ (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div), ..) => {
            return Expr::binary(op, operands[0].clone(), operands[1].clone(), Ty::Double, TokenStream::new);
        }
        Term::Unary(op, _) => op.method(),
        Term::Binary(op, ..) => op.method(),
        _ => "select",
    };
    let (receiver, method, rest) = (operands[0].receiver(), ident(method), &operands[1..]);
    Expr::call(quote!(#receiver.#method(#(#rest),*)), Ty::Double, false)
}
