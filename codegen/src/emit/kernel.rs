//! A fused instruction's `static`.

use fusedml_kernel::{Term, TermId};
use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::Emitter;
use super::scalar::{double, number, variant};
use crate::ir::Fused;
use crate::schedule::Instruction;
use crate::source::PlaceId;

impl Emitter<'_> {
    /// Declares the kernel of an instruction whose first named result is `result`.
    pub(super) fn kernel(
        &mut self,
        _function: &crate::schedule::Function,
        instruction: &Instruction,
        fused: &Fused,
        result: Option<&str>,
        _hot: bool,
    ) -> Ident {
        let sources = &self.schedule.sources;
        let line = |place: PlaceId| {
            let (file, line, _) = sources.locate(sources.places[place].span);
            (file, line)
        };
        let stem = result.map_or_else(|| format!("LINE_{}", line(instruction.place).1), str::to_uppercase);
        let name = self.names.fresh(&format!("{stem}_KERNEL"));

        let operators = (0..).zip(&fused.plan.terms).filter(|(_, term)| term.operands().next().is_some());
        let places: Vec<_> =
            operators.map(|(id, term): (TermId, _)| (id, term, fused.origins[id as usize].1)).collect();
        let mut quoted: Vec<_> = places.iter().map(|&(.., place)| place).chain([instruction.place]).collect();
        quoted.sort_by_key(|&place| line(place));
        quoted.dedup_by_key(|place| line(*place));
        let comments: TokenStream = quoted.into_iter().map(|place| self.quote_line(place, true)).collect();

        let can_fail = |term: &Term| !matches!(term, Term::Unary(..) | Term::Transpose(_));
        let elsewhere = places.into_iter().filter(|&(_, term, place)| place != instruction.place && can_fail(term));
        let term_places: Vec<_> = elsewhere.map(|(id, _, place)| (number(id), self.place(place))).collect();
        let term_places = term_places.iter().map(|(id, place)| quote!((#id, (#place))));
        let template = fused.template.map(variant).map_or_else(|| quote!(None), |template| quote!(Some(#template)));
        let (terms, outputs) = (fused.plan.terms.iter().map(term), fused.plan.outputs.iter().map(number));
        let (label, place, gap) = (instruction.op.label(), self.place(instruction.place), self.gap());
        self.kernels.extend(quote! {
            #gap
            #comments
            static #name: Kernel = Kernel::new(KernelPlan {
                label: #label,
                template: #template,
                terms: &[#(#terms),*],
                outputs: &[#(#outputs),*],
                place: (#place),
                term_places: &[#(#term_places),*],
            });
        });
        name
    }
}

/// `Debug` spells a term as Rust does, but for the paths of its operators, and for doubles.
fn term(term: &Term) -> TokenStream {
    let operands = term.operands().map(number);
    match *term {
        Term::Const(literal) => {
            let value = double(literal.0);
            quote!(Term::Const(Literal(#value)))
        }
        Term::Unary(op, _) => {
            let op = variant(op);
            quote!(Term::Unary(#op, #(#operands),*))
        }
        Term::Binary(op, ..) => {
            let op = variant(op);
            quote!(Term::Binary(#op, #(#operands),*))
        }
        Term::Aggregate(op, axis, _) => {
            let (op, axis) = (variant(op), variant(axis));
            quote!(Term::Aggregate(#op, #axis, #(#operands),*))
        }
        _ => format!("Term::{term:?}").parse().expect("its fields are integers"),
    }
}
