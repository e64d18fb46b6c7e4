//! The public functions through which Rust calls DML.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};

use super::function::tuple;
use super::names::Names;
use super::scalar::number;
use super::{Emitter, Shape};
use crate::ir::FuncId;
use crate::schedule::{Function, Ty, Var};

/// What the wrappers of one entry share.
struct Signature {
    names: Vec<Ident>,
    params: Vec<TokenStream>,
    /// Names for the results, and the statement that binds them.
    results: Vec<Ident>,
    call: TokenStream,
}

impl Emitter<'_> {
    /// `name`, whose matrices come back as `Array2`, and `name_as`, whose caller chooses their types.
    pub(super) fn export(&mut self, id: FuncId, name: &Ident, shapes: &[Shape]) -> TokenStream {
        let function = &self.schedule.functions[id];
        let ty = |var: &Var| function.vars[*var].ty;
        let generic = function.params.iter().any(|var| ty(var) == Ty::Matrix);
        let (element, generics) = if generic { (quote!(T), quote!(T: Float,)) } else { (quote!(f64), quote!()) };
        let Signature { names, params, results, call } = self.signature(id, &element, shapes, false);
        let (docs, gap) = (self.docs(function), self.gap());
        let errors = quote! {
            ///
            /// # Errors
            /// If the inputs do not fit together, or the DML fails. The error names the place.
        };
        let (chosen, types, values) = self.results(function, &results, |ty| ty == Ty::Matrix, &quote!(?));
        self.exports.push(name.clone());
        if chosen.is_empty() {
            let generics = generic.then(|| quote!(<T: Float>));
            return quote!(#gap #docs #errors pub fn #name #generics(#(#params),*) -> Result<#types> { #call #values });
        }
        let arrays = function.results.iter().map(|var| match ty(var) {
            Ty::Matrix => quote!(Array2<#element>),
            ty => self.exported_ty(ty),
        });
        let arrays = tuple(&arrays.collect::<Vec<_>>());
        let (name_as, plain) = (self.names.fresh(&format!("{name}_as")), generic.then(|| quote!(<T: Float>)));
        let summary = format!(" [`{name}`], with each matrix as the type that the caller asks for.");
        self.exports.push(name_as.clone());
        quote! {
            #gap #docs #errors
            pub fn #name #plain(#(#params),*) -> Result<#arrays> {
                #name_as(#(#names),*)
            }
            #gap #[doc = #summary] #errors
            pub fn #name_as<#generics #(#chosen: FromDml<#element>),*>(#(#params),*) -> Result<#types> {
                #call
                #values
            }
        }
    }

    /// `evaluate`, which takes a `T` that settles the element type, then the destination if there is one, then the
    /// parameters.
    pub(super) fn expression(&mut self, id: FuncId, shapes: &[Shape]) -> TokenStream {
        let function = &self.schedule.functions[id];
        let Signature { params, results, call, .. } = self.signature(id, &quote!(T), shapes, true);
        if self.writes_result {
            let out = super::names::ident(super::names::DESTINATION);
            return quote! {
                pub fn evaluate<T: Float>(_: T, mut #out: impl Destination<T>, #(#params),*) -> Result<()> {
                    #call
                    Ok(())
                }
            };
        }
        let check = self.check(function.place);
        let is_chosen = |ty| !matches!(ty, Ty::Str | Ty::Frame | Ty::List);
        let (chosen, types, values) = self.results(function, &results, is_chosen, &check);
        quote! {
            pub fn evaluate<T: Float, #(#chosen: FromDml<T>),*>(_: T, #(#params),*) -> Result<#types> {
                #call
                #values
            }
        }
    }

    fn signature(&mut self, id: FuncId, element: &TokenStream, shapes: &[Shape], by_reference: bool) -> Signature {
        let function = &self.schedule.functions[id];
        let check = self.check(function.place);
        let mut scope: Names = self.names.clone();
        scope.forget(&self.variables);
        let mut name = |var: Var, otherwise: &str| {
            scope.fresh(&function.vars[var].name.as_deref().unwrap_or(otherwise).to_lowercase())
        };
        let (mut names, mut params, mut args) = (Vec::new(), Vec::new(), Vec::new());
        for &var in &function.params {
            let (dml_name, ty) = (function.vars[var].name.as_deref().unwrap_or_default(), function.vars[var].ty);
            let shape = shapes.iter().find(|shape| shape.name == dml_name);
            let name = name(var, "argument");
            let annotated = shape.filter(|shape| shape.rows.or(shape.cols).is_some()).map(|shape| {
                let extent = |extent: Option<u64>| extent.map(number).map_or(quote!(None), |n| quote!(Some(#n)));
                let (rows, cols) = (extent(shape.rows), extent(shape.cols));
                quote!(.annotated(#dml_name, #rows, #cols) #check)
            });
            let (param, arg) = match ty {
                Ty::Matrix => (quote!(impl Input<#element>), quote!(Input::bind(&#name) #check #annotated)),
                Ty::Str => (quote!(&str), quote!(Arc::from(#name))),
                // The macro passes a reference to a number of any type.
                _ if by_reference => (quote!(impl Input<f64>), quote!(FromDml::from_dml(Input::bind(&#name)?) #check)),
                ty => (self.exported_ty(ty), quote!(#name)),
            };
            params.push(quote!(#name: #param));
            names.push(name);
            args.push(arg);
        }
        let mut results: Vec<_> = function.results.iter().map(|&var| name(var, "result")).collect();
        if self.writes_result {
            let out = super::names::ident(super::names::DESTINATION);
            args.push(quote!(#out.cells()));
            results.clear();
        }
        let body = &self.functions[&id];
        let pattern = tuple(&results.iter().map(|name| quote!(#name)).collect::<Vec<_>>());
        let binding = (!results.is_empty()).then(|| quote!(let #pattern =));
        Signature { names, params, results, call: quote!(#binding #body::<#element>(Context::shared(), #(#args),*)?;) }
    }

    /// The type parameters for the results whose types the caller chooses, the types of all, and their `Result`.
    fn results(
        &self,
        function: &Function,
        names: &[Ident],
        is_chosen: impl Fn(Ty) -> bool,
        check: &TokenStream,
    ) -> (Vec<Ident>, TokenStream, TokenStream) {
        let (mut chosen, mut types, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (&var, name) in function.results.iter().zip(names) {
            let ty = function.vars[var].ty;
            if is_chosen(ty) {
                let (param, value) = (format_ident!("R{}", chosen.len() + 1), as_matrix(ty, name, check));
                types.push(quote!(#param));
                values.push(quote!(FromDml::from_dml(#value) #check));
                chosen.push(param);
            } else {
                types.push(self.exported_ty(ty));
                values.push(if ty == Ty::Str { quote!(#name.to_string()) } else { quote!(#name) });
            }
        }
        let mut last = tuple(&values).into_iter().collect::<Vec<_>>();
        let outcome = match last.pop_if(|token| token.to_string() == "?") {
            Some(_) => last.into_iter().collect(),
            None => quote!(Ok(#(#last)*)),
        };
        (chosen, tuple(&types), outcome)
    }

    fn exported_ty(&self, ty: Ty) -> TokenStream {
        if ty == Ty::Str { quote!(String) } else { self.ty(ty, &quote!('_)) }
    }

    /// The comment above the function: Markdown after `#'`, and plain text after `#`.
    fn docs(&self, function: &Function) -> TokenStream {
        let sources = &self.schedule.sources;
        let span = sources.places[function.place].span;
        let before = &sources.files[span.file].text[..span.start as usize];
        let above = before.rsplit('\n').skip(1).map(str::trim);
        let mut comment: Vec<_> = above.map_while(|line| line.strip_prefix('#')).map(super::printable).collect();
        comment.reverse();
        let markdown: Option<Vec<_>> = comment.iter().map(|line| line.strip_prefix('\'').map(str::to_owned)).collect();
        let summary = format!(" The DML function `{}`.", super::printable(&function.name));
        let lines = match markdown {
            _ if comment.is_empty() => vec![summary],
            Some(lines) => lines,
            None => {
                let ticks = comment.iter().flat_map(|line| line.split(|c| c != '`')).map(str::len).max();
                let fence = format!(" {}", "`".repeat(ticks.unwrap_or(0).max(2) + 1));
                [vec![summary, String::new(), format!("{fence}text")], comment, vec![fence]].concat()
            }
        };
        quote!(#(#[doc = #lines])*)
    }
}

/// A result of any type as a `CowMatrix`.
pub(super) fn as_matrix(ty: Ty, name: &impl ToTokens, check: &TokenStream) -> TokenStream {
    match ty {
        Ty::Matrix => quote!(#name),
        Ty::Double => quote!(CowMatrix::number(#name)),
        _ => quote!(CowMatrix::try_from(&Value::from(#name)) #check),
    }
}
