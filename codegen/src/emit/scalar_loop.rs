//! A loop of scalar arithmetic and cell accesses as a kernel of its own, for the VM to call: see
//! `fusedml_kernel::scalar_loop`. Its text holds no names, so equal loops share one compiled body.

use std::collections::BTreeSet;

use fusedml_kernel::Scalar;
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};

use super::scalar::Expr;
use crate::schedule::{self, Arg, Function, Instruction, Op, Ty, Var};
use crate::source::PlaceId;

pub struct ScalarLoop {
    /// Items that define `entry`.
    pub source: String,
    /// What the kernel's numbers are: variables, and constants that are not compiled in.
    pub numbers: Vec<Arg>,
    /// Its matrices, and whether it writes to each.
    pub matrices: Vec<(Var, bool)>,
}

/// Whether this is a loop that a kernel can run whole.
pub fn is_scalar_loop(function: &Function, instruction: &Instruction) -> bool {
    fn fits(function: &Function, instruction: &Instruction) -> bool {
        let numbers = instruction.args.iter().all(|arg| function.ty(arg).is_number())
            && instruction.results.iter().all(|&result| function.vars[result].ty.is_number());
        let own = match instruction.op {
            Op::Assign | Op::Convert | Op::Unary(_) | Op::Binary(_) | Op::Select => numbers,
            Op::If { .. } | Op::While { .. } => numbers,
            Op::Rows | Op::Cols | Op::GetCell | Op::SetCell => !instruction.args.contains(&Arg::Null),
            Op::For { parallel: None, .. } => !instruction.args[..2].contains(&Arg::Null),
            _ => false,
        };
        own && instruction.op.blocks().flatten().all(|nested| fits(function, nested))
    }
    match &instruction.op {
        Op::While { .. } => fits(function, instruction),
        // The VM has read its bounds, and shared out the iterations of a parfor.
        Op::For { body, .. } => body.iter().all(|nested| fits(function, nested)),
        _ => false,
    }
}

/// Instructions are numbered from 1 as [`schedule::walk`] meets them, the loop itself first. `compiled_in` says
/// which constants become literals.
pub fn scalar_loop(
    function: &Function,
    the_loop: &Instruction,
    compiled_in: &dyn Fn(PlaceId, f64) -> bool,
) -> ScalarLoop {
    let mut writer = Writer { function, compiled_in, numbers: Vec::new(), matrices: Vec::new(), position: 1 };
    let body = match &the_loop.op {
        Op::For { counter, body, .. } => writer.count(*counter, quote!(&mut values), body),
        _ => writer.repeat(the_loop),
    };
    let loads = writer.numbers.iter().enumerate().map(|(at, arg)| {
        let name = number_name(at);
        match function.ty(arg) {
            Ty::Int => quote!(let mut #name = numbers[#at] as i64;),
            Ty::Bool => quote!(let mut #name = numbers[#at] != 0;),
            _ => quote!(let mut #name = f64::from_bits(numbers[#at]);),
        }
    });
    let needed = needed_after(function, the_loop);
    let stores = writer.store(|arg| arg.var().is_some_and(|var| needed.contains(&var)));
    let (numbers, matrices) = (writer.numbers.len(), writer.matrices.len());
    let source = quote! {
        pub extern "C" fn entry(
            numbers: &mut [u64; #numbers],
            matrices: &mut [Cells; #matrices],
            counter: &mut Counter,
            cancelled: &std::sync::atomic::AtomicBool,
        ) -> u32 {
            let mut values = *counter;
            #(#loads)*
            #body
            #stores
            0
        }
    };
    ScalarLoop { source: source.to_string(), numbers: writer.numbers, matrices: writer.matrices }
}

/// The variables that code outside the loop reads, or that the loop may read when it is entered again.
fn needed_after(function: &Function, the_loop: &Instruction) -> BTreeSet<Var> {
    fn collect(block: &[Instruction], skipped: &Instruction, read: &mut BTreeSet<Var>) {
        for instruction in block.iter().filter(|&instruction| !std::ptr::eq(instruction, skipped)) {
            read.extend(instruction.args.iter().filter_map(Arg::var));
            instruction.op.blocks().for_each(|nested| collect(nested, skipped, read));
        }
    }
    let mut read = schedule::inputs(std::slice::from_ref(the_loop));
    read.extend(&function.results);
    schedule::walk(&function.body, &mut |instruction| {
        if let Op::For { parallel: Some(merged), .. } = &instruction.op {
            read.extend(merged.iter().map(|&(var, _)| var));
        }
    });
    collect(&function.body, the_loop, &mut read);
    read
}

struct Writer<'a> {
    function: &'a Function,
    compiled_in: &'a dyn Fn(PlaceId, f64) -> bool,
    numbers: Vec<Arg>,
    matrices: Vec<(Var, bool)>,
    /// That of the last instruction met.
    position: u32,
}

impl Writer<'_> {
    fn block(&mut self, block: &[Instruction]) -> TokenStream {
        block.iter().map(|instruction| self.instruction(instruction)).collect()
    }

    fn instruction(&mut self, instruction: &Instruction) -> TokenStream {
        self.position += 1;
        let function = self.function;
        let numeric = instruction.args.iter().filter(|arg| function.ty(arg).is_number());
        let args: Vec<_> = numeric.map(|arg| self.number(arg, instruction.place)).collect();
        let (operands, position) =
            (self.store(|arg| arg.var().is_some() && instruction.args.contains(arg)), self.position);
        let fail = quote!({ #operands return #position; });
        let ty = instruction.results.first().map_or(Ty::Bool, |&result| function.vars[result].ty);
        let arg = |at: usize| args[at].clone();
        let value = match &instruction.op {
            Op::Assign | Op::Convert => arg(0).convert(ty),
            &Op::Unary(op) => Expr::unary(op, arg(0), ty, TokenStream::new),
            &Op::Binary(op) => Expr::binary(op, arg(0), arg(1), ty, TokenStream::new),
            Op::Select => Expr::select(&args[0], &args[1], &args[2]),
            Op::Rows | Op::Cols | Op::GetCell => {
                let matrix = self.matrix(instruction.args[0].var().expect("it is not null"), false);
                match instruction.op {
                    Op::Rows => Expr::call(quote!(#matrix.rows()), ty, false),
                    Op::Cols => Expr::call(quote!(#matrix.cols()), ty, false),
                    _ => Expr::call(quote!(#matrix.get(#(#args),*).ok_or(())), ty, true),
                }
            }
            Op::SetCell => {
                let matrix = self.matrix(instruction.results[0], true);
                return quote!(if #matrix.set(#(#args),*).is_none() #fail);
            }
            Op::If { then, otherwise } => {
                let (then, otherwise) = (self.block(then), self.block(otherwise));
                return quote!(if #(#args)* { #then } else { #otherwise });
            }
            Op::While { .. } => return self.repeat(instruction),
            Op::For { counter, body, .. } => {
                let (from, to) = (arg(0), arg(1));
                let step = args.get(2).map_or_else(|| quote!(None), |step| quote!(Some(#step)));
                let values = quote!(match Counter::new(#from, #to, #step) { Ok(values) => values, Err(_) => #fail });
                return self.count(*counter, values, body);
            }
            _ => unreachable!("a scalar loop holds nothing else"),
        };
        let result = self.slot(&Arg::Read(instruction.results[0]));
        if value.fallible {
            quote!(#result = match #value { Ok(x) => x, Err(_) => #fail };)
        } else {
            quote!(#result = #value;)
        }
    }

    fn repeat(&mut self, instruction: &Instruction) -> TokenStream {
        let Op::While { condition, body } = &instruction.op else { unreachable!("called on while loops alone") };
        let (condition, test) = (self.block(condition), self.number(&instruction.args[0], instruction.place));
        let (body, poll) = (self.block(body), poll());
        quote!(loop { #poll #condition if !(#test) { break; } #body })
    }

    fn count(&mut self, counter: Var, values: TokenStream, body: &[Instruction]) -> TokenStream {
        let (counter, body, poll) = (self.slot(&Arg::Read(counter)), self.block(body), poll());
        quote!(for value in (#values) { #poll #counter = value; #body })
    }

    fn number(&mut self, arg: &Arg, place: PlaceId) -> Expr {
        match arg {
            Arg::Const(x)
                if matches!(x, Scalar::Bool(_)) || x.to_double().is_ok_and(|x| (self.compiled_in)(place, x)) =>
            {
                Expr::constant(x)
            }
            _ => Expr::variable(&self.slot(arg), self.function.ty(arg)),
        }
    }

    /// Each use of a constant gets its own, so that the text does not depend on which constants happen to be equal.
    fn slot(&mut self, arg: &Arg) -> Ident {
        let known = arg.var().and_then(|_| self.numbers.iter().position(|number| number == arg));
        number_name(known.unwrap_or_else(|| {
            self.numbers.push(arg.clone());
            self.numbers.len() - 1
        }))
    }

    fn matrix(&mut self, var: Var, written: bool) -> TokenStream {
        let at = self.matrices.iter().position(|&(known, _)| known == var).unwrap_or_else(|| {
            self.matrices.push((var, false));
            self.matrices.len() - 1
        });
        self.matrices[at].1 |= written;
        let at = Literal::usize_unsuffixed(at);
        quote!(matrices[#at])
    }

    fn store(&self, wanted: impl Fn(&Arg) -> bool) -> TokenStream {
        let stores = self.numbers.iter().enumerate().filter(|(_, arg)| wanted(arg)).map(|(at, arg)| {
            let name = number_name(at);
            match self.function.ty(arg) {
                Ty::Int => quote!(numbers[#at] = #name as u64;),
                _ => quote!(numbers[#at] = f64::from(#name).to_bits();),
            }
        });
        stores.collect()
    }
}

fn number_name(at: usize) -> Ident {
    format_ident!("n{at}")
}

fn poll() -> TokenStream {
    quote!(if cancelled.load(std::sync::atomic::Ordering::Relaxed) {
        return 0;
    })
}
