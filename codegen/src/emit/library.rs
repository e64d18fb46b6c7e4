//! The crate that rustc gets at run time. No text of a script reaches it: only operators and numbers.

use fusedml_kernel::{CellLoop, Level};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::body::body;
use super::scalar::variant;

/// Items that define `entry`, for the `LEVEL` of the crate around them.
pub fn cell_loop(code: &CellLoop) -> String {
    let (name, inputs, outputs) = (format_ident!("Kernel"), code.inputs, code.outputs.len());
    let body = body(&name, code, |_| None);
    quote! {
        #body
        const entry: simd::Entry<f64> = simd::entry_at::<f64, #name, #inputs, #outputs, { LEVEL as u8 }>;
    }
    .to_string()
}

/// Exports the `entry` of each source under its symbol, as a static that holds the function's address.
pub fn root<'a>(kernels: impl IntoIterator<Item = (String, &'a str)>, level: Level) -> String {
    let modules = kernels.into_iter().map(|(symbol, source)| {
        let (symbol, source) = (format_ident!("{symbol}"), source.parse::<TokenStream>().expect("it was tokens"));
        quote! {
            mod #symbol {
                use super::*;
                #source
                #[unsafe(no_mangle)]
                static #symbol: Address = Address(entry as *const ());
            }
        }
    });
    let level = variant(level);
    quote! {
        use fusedml_kernel::counter::Counter;
        use fusedml_kernel::op::{BinaryOp, UnaryOp};
        use fusedml_kernel::scalar::checked_int;
        use fusedml_kernel::scalar_loop::Cells;
        use fusedml_kernel::simd::{self, Body, Fold, Level, Vector};

        const LEVEL: Level = #level;
        #[repr(transparent)]
        struct Address(*const ());
        // SAFETY: it is the address of code.
        unsafe impl Sync for Address {}
        #(#modules)*
    }
    .to_string()
}
