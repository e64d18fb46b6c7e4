//! A fused instruction's `static`, and the bodies of its loops.

use fusedml_kernel::{Predicted, Term, TermId, predict_loops};
use proc_macro2::TokenStream;
use quote::quote;

use super::scalar::{double, number, variant};
use super::{Emitter, body};
use crate::ir::Fused;
use crate::schedule::{Function, Instruction};
use crate::source::PlaceId;

impl<'a> Emitter<'a> {
    /// Declares an instruction's kernel, and gives the expression to call it on. A `hot` one gets compiled loops.
    pub(super) fn kernel(
        &mut self,
        function: &Function,
        instruction: &Instruction,
        fused: &Fused,
        hot: bool,
    ) -> TokenStream {
        let result = instruction.results.iter().find_map(|&var| function.vars[var].name.as_deref());
        let stem = result.map_or_else(|| format!("LINE_{}", self.line(instruction.place).1), str::to_uppercase);
        let name = self.names.fresh(&format!("{stem}_KERNEL"));

        let comments = self.quote_kernel(instruction, fused, true);
        let can_fail = |term: &Term| !matches!(term, Term::Unary(..) | Term::Transpose(_));
        let elsewhere = operators(fused).filter(|&(_, term, place)| place != instruction.place && can_fail(term));
        let term_places: Vec<_> = elsewhere.map(|(id, _, place)| (number(id), self.place(place))).collect();
        let term_places = term_places.iter().map(|(id, place)| quote!((#id, (#place))));
        let template = fused.template.map(variant).map_or_else(|| quote!(None), |template| quote!(Some(#template)));
        let (terms, outputs) = (fused.plan.terms.iter().map(term), fused.plan.outputs.iter().map(number));
        let (label, place, gap) = (instruction.op.label(), self.place(instruction.place), self.gap());
        let (loops, bodies) = if hot { self.loops(function, fused, &stem) } else { Default::default() };
        let loops = if loops.is_empty() { None } else { Some(quote!(|| vec![#(#loops),*])) };
        // A static cannot be generic, so generic code supplies the loops for its own element as it calls.
        let (own_loops, generic_loops) = if self.generic { (None, loops) } else { (loops, None) };
        let own_loops = own_loops.unwrap_or_else(|| quote!(Vec::new));
        let generic_loops = generic_loops.map(|loops| quote!(.with::<T>(#loops)));
        let items = self.finished(quote! {
            #gap
            #comments
            static #name: Kernel = Kernel::new(KernelPlan {
                label: #label,
                template: #template,
                terms: &[#(#terms),*],
                outputs: &[#(#outputs),*],
                place: (#place),
                term_places: &[#(#term_places),*],
                loops: #own_loops,
            });
            #bodies
        });
        self.kernels.extend(items);
        quote!(#name #generic_loops)
    }

    /// Comments that repeat the lines of DML that a kernel computes.
    pub(super) fn quote_kernel(
        &mut self,
        instruction: &Instruction,
        fused: &Fused,
        with_positions: bool,
    ) -> TokenStream {
        let mut places: Vec<_> = operators(fused).map(|(.., place)| place).chain([instruction.place]).collect();
        places.sort_by_key(|&place| self.line(place));
        places.dedup_by_key(|place| self.line(*place));
        places.into_iter().map(|place| self.quote_line(place, with_positions)).collect()
    }

    fn line(&self, place: PlaceId) -> (&'a str, u32) {
        let sources = &self.schedule.sources;
        let (file, line, _) = sources.locate(sources.places[place].span);
        (file, line)
    }

    /// A `CompiledLoop` for each loop that the plan is likely to run, and the bodies that are new among them.
    fn loops(&mut self, function: &Function, fused: &Fused, stem: &str) -> (Vec<TokenStream>, TokenStream) {
        let value = |term: TermId| fused.origins[term as usize].0.and_then(|value| function.fused_values.get(&value));
        let known = |term| function.known(fused, term);
        let (mut loops, mut bodies) = (Vec::new(), TokenStream::new());
        for Predicted { code, origins, .. } in predict_loops(&fused.plan, known) {
            if !self.bodies.contains_key(&code) {
                let camel: String = stem.split(['_', '.']).flat_map(capitalised).collect();
                let name = self.names.numbered(&super::names::spell(&format!("{camel}Loop")), 1);
                // The last step of a term is its value.
                let is_whole = |step: usize| origins.get(step + 1) != Some(&origins[step]);
                let step_name = |step| value(origins[step]).filter(|_| is_whole(step))?.name.as_deref();
                bodies.extend([self.gap(), body(&name, &code, step_name)]);
                self.bodies.insert(code.clone(), name);
            }
            let (name, inputs, outputs) = (&self.bodies[&code], number(code.inputs), number(code.outputs.len()));
            let fingerprint = number(code.fingerprint());
            loops.push(quote!(CompiledLoop::new::<#name, #inputs, #outputs>(#fingerprint)));
        }
        (loops, bodies)
    }
}

/// The terms that have operands, with their places.
fn operators(fused: &Fused) -> impl Iterator<Item = (TermId, &Term, PlaceId)> {
    let terms = (0..).zip(&fused.plan.terms).filter(|(_, term)| term.operands().next().is_some());
    terms.map(|(id, term)| (id, term, fused.origins[id as usize].1))
}

fn capitalised(word: &str) -> impl Iterator<Item = char> {
    word.chars().enumerate().map(|(at, c)| if at == 0 { c } else { c.to_ascii_lowercase() })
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
