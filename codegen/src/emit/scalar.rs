//! Arithmetic on DML's numbers as Rust expressions.
//!
//! They need `UnaryOp`, `BinaryOp` and `checked_int` of `fusedml-kernel` in scope. Where one can fail, the
//! caller's `check` gives the tokens that follow its `Result<_, String>`, such as `?`.

use fusedml_kernel::{BinaryOp, Scalar, UnaryOp};
use proc_macro2::{Ident, Literal, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};

use crate::schedule::Ty;

/// Integers beyond this compare as the doubles that they round to.
const EXACT_INTS: u64 = 1 << 53;

#[derive(Clone, Debug)]
pub struct Expr {
    tokens: TokenStream,
    precedence: Precedence,
    pub ty: Ty,
    constant: Option<Scalar>,
    /// It can return early, so it must be evaluated even where its value is not needed.
    pub fallible: bool,
}

/// Rust's, loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    If,
    Or,
    And,
    Compare,
    BitOr,
    BitAnd,
    Sum,
    Product,
    Cast,
    Prefix,
    Postfix,
}

impl ToTokens for Expr {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.tokens.to_tokens(tokens);
    }
}

/// The path of a field-less variant, as in `BinaryOp::Add`.
pub fn variant<T: std::fmt::Debug>(value: T) -> TokenStream {
    let ty = format_ident!("{}", std::any::type_name::<T>().rsplit("::").next().unwrap_or_default());
    let variant = format_ident!("{}", format!("{value:?}"));
    quote!(#ty::#variant)
}

/// A literal with `_` between the thousands, as in `1_000_000.000_01`.
pub fn number(digits: impl ToString) -> TokenStream {
    let text = digits.to_string();
    let (sign, text) = text.strip_prefix('-').map_or((None, &*text), |rest| (Some(quote!(-)), rest));
    let (whole, rest) = text.split_at(text.find(['.', 'e']).unwrap_or(text.len()));
    let (fraction, exponent) = rest.split_at(rest.find('e').unwrap_or(rest.len()));
    let (point, fraction) = fraction.split_at(fraction.len().min(1));
    let grouped = |groups: Vec<&[u8]>, digits| groups.join(if digits > 4 { &b"_"[..] } else { &[] });
    let whole = grouped(whole.as_bytes().rchunks(3).rev().collect(), whole.len());
    let fraction = grouped(fraction.as_bytes().chunks(3).collect(), fraction.len());
    let text = [&whole, point.as_bytes(), &fraction, exponent.as_bytes()].concat();
    let literal: Literal = String::from_utf8_lossy(&text).parse().expect("it is a number");
    quote!(#sign #literal)
}

pub fn double(x: f64) -> TokenStream {
    match x {
        _ if x.is_nan() => quote!(f64::NAN),
        f64::INFINITY => quote!(f64::INFINITY),
        f64::NEG_INFINITY => quote!(f64::NEG_INFINITY),
        _ => number(format!("{x:?}")),
    }
}

impl Expr {
    pub fn variable(name: &Ident, ty: Ty) -> Self {
        Self::call(name.to_token_stream(), ty, false)
    }

    /// Anything that binds as tightly as a call.
    pub fn call(tokens: TokenStream, ty: Ty, fallible: bool) -> Self {
        Self { tokens, precedence: Precedence::Postfix, ty, constant: None, fallible }
    }

    /// A string is a `&str`.
    pub fn constant(value: &Scalar) -> Self {
        let (tokens, negative) = match value {
            Scalar::Bool(x) => (quote!(#x), false),
            Scalar::Int(x) => (number(x), *x < 0),
            Scalar::Double(x) => (double(*x), x.is_sign_negative()),
            Scalar::Str(text) => (Literal::string(text).to_token_stream(), false),
        };
        let precedence = if negative { Precedence::Prefix } else { Precedence::Postfix };
        Self { tokens, precedence, ty: value.ty().into(), constant: Some(value.clone()), fallible: false }
    }

    /// An extent of a matrix, from a `usize`.
    pub fn extent(tokens: &TokenStream) -> Self {
        Self { precedence: Precedence::Cast, ..Self::call(quote!(#tokens as i64), Ty::Int, false) }
    }

    /// The same number in another type, as `as` or `!= 0` gives it.
    pub fn convert(self, to: Ty) -> Self {
        let folded = self.constant.as_ref().zip(to.scalar()).and_then(|(value, to)| value.cast(to).ok());
        match (self.ty, to, folded) {
            (from, ..) if from == to => self,
            (.., Some(value)) => Self::constant(&value),
            (from, Ty::Bool, _) => self.compare(quote!(!=), Self::constant(&Scalar::Int(0)).convert(from)),
            (Ty::Bool, Ty::Int, _) => Self::call(quote!(i64::from(#self)), to, self.fallible),
            (Ty::Bool, ..) => Self::call(quote!(f64::from(#self)), to, self.fallible),
            _ => {
                let (x, ty) = (self.within(Precedence::Cast), if to == Ty::Int { quote!(i64) } else { quote!(f64) });
                Self { precedence: Precedence::Cast, ..Self::call(quote!(#x as #ty), to, self.fallible) }
            }
        }
    }

    /// `op x`, of type `ty`.
    pub fn unary(op: UnaryOp, x: Self, ty: Ty, check: impl FnOnce() -> TokenStream) -> Self {
        match (op, ty) {
            (UnaryOp::Not, _) => x.convert(Ty::Bool).negated().convert(ty),
            (UnaryOp::Neg, Ty::Int) => Self::binary(BinaryOp::Sub, Self::constant(&Scalar::Int(0)), x, ty, check),
            (UnaryOp::Neg, _) => x.convert(Ty::Double).prefixed(quote!(-)).convert(ty),
            _ => {
                let (op, x) = (variant(op), x.convert(Ty::Double));
                Self::call(quote!(#op.apply(#x)), Ty::Double, x.fallible).narrowed(ty, check)
            }
        }
    }

    /// `a op b`, of type `ty`.
    pub fn binary(op: BinaryOp, a: Self, b: Self, ty: Ty, check: impl FnOnce() -> TokenStream) -> Self {
        let symbol = || op.spelling().parse::<TokenStream>().expect("DML spells it as Rust does");
        let both = |ty| [a.clone().convert(ty), b.clone().convert(ty)];
        let exact =
            |x: &Self| x.ty == Ty::Int && !matches!(x.constant, Some(Scalar::Int(x)) if x.unsigned_abs() > EXACT_INTS);
        let result = match op {
            _ if op.is_comparison() => {
                let [a, b] = both(if exact(&a) && exact(&b) && a.constant.is_none() { Ty::Int } else { Ty::Double });
                a.compare(symbol(), b)
            }
            _ if op.is_logical() => {
                let [a, b] = both(Ty::Bool);
                match (op, b.fallible) {
                    (BinaryOp::And, false) => a.infix(quote!(&&), Precedence::And, &b),
                    (BinaryOp::And, true) => a.infix(quote!(&), Precedence::BitAnd, &b),
                    (BinaryOp::Or, false) => a.infix(quote!(||), Precedence::Or, &b),
                    (BinaryOp::Or, true) => a.infix(quote!(|), Precedence::BitOr, &b),
                    _ => a.compare(quote!(!=), b),
                }
            }
            _ if ty == Ty::Int && a.ty.max(b.ty) <= Ty::Int => {
                let ([a, b], op, check) = (both(Ty::Int), variant(op), check());
                return Self::call(quote!(#op.on_ints(#a, #b) #check), ty, true);
            }
            BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div => {
                let [a, b] = both(Ty::Double);
                let sum = matches!(op, BinaryOp::Add | BinaryOp::Sub);
                a.infix(symbol(), if sum { Precedence::Sum } else { Precedence::Product }, &b)
            }
            _ => {
                let ([a, b], op) = (both(Ty::Double), variant(op));
                Self::call(quote!(#op.apply(#a, #b)), Ty::Double, a.fallible || b.fallible)
            }
        };
        result.narrowed(ty, check)
    }

    /// Evaluates only the value that is chosen.
    pub fn select(test: &Self, yes: &Self, no: &Self) -> Self {
        let fallible = test.fallible || yes.fallible || no.fallible;
        // Two bare literals would make an `i32`.
        let yes = match yes.constant {
            Some(Scalar::Int(x)) => &Self::call(Literal::i64_suffixed(x).to_token_stream(), Ty::Int, false),
            _ => yes,
        };
        Self { precedence: Precedence::If, ..Self::call(quote!(if #test { #yes } else { #no }), yes.ty, fallible) }
    }

    /// Whether it is `!x`.
    pub fn is_negation(&self) -> bool {
        self.precedence == Precedence::Prefix && self.ty == Ty::Bool
    }

    pub fn negated(self) -> Self {
        if !self.is_negation() {
            return self.prefixed(quote!(!));
        }
        let operand: TokenStream = self.tokens.into_iter().skip(1).collect();
        let trees = Vec::from_iter(operand.clone());
        match &trees[..] {
            [TokenTree::Group(group)] => Self { tokens: group.stream(), precedence: Precedence::If, ..self },
            _ => Self { tokens: operand, precedence: Precedence::Postfix, ..self },
        }
    }

    pub fn prefixed(self, operator: TokenStream) -> Self {
        let operand = self.within(Precedence::Postfix);
        Self { tokens: quote!(#operator #operand), precedence: Precedence::Prefix, constant: None, ..self }
    }

    /// Fit to have a method called on it.
    pub fn receiver(&self) -> TokenStream {
        self.within(Precedence::Postfix)
    }

    fn narrowed(self, ty: Ty, check: impl FnOnce() -> TokenStream) -> Self {
        if (self.ty, ty) == (Ty::Double, Ty::Int) {
            let check = check();
            return Self::call(quote!(checked_int(#self) #check), ty, true);
        }
        self.convert(ty)
    }

    fn compare(self, operator: TokenStream, other: Self) -> Self {
        // After `as`, a `<` would open type arguments.
        let ends_in_type =
            self.tokens.clone().into_iter().last().is_some_and(|last| matches!(&*last.to_string(), "i64" | "f64"));
        let a = self.within(if ends_in_type && operator.to_string() == "<" {
            Precedence::Prefix
        } else {
            Precedence::BitOr
        });
        let b = other.within(Precedence::BitOr);
        let compared = Self::call(quote!(#a #operator #b), Ty::Bool, self.fallible || other.fallible);
        Self { precedence: Precedence::Compare, ..compared }
    }

    fn infix(&self, operator: TokenStream, precedence: Precedence, other: &Self) -> Self {
        let a = self.within(precedence);
        let b = if other.precedence > precedence { quote!(#other) } else { quote!((#other)) };
        Self { precedence, ..Self::call(quote!(#a #operator #b), self.ty, self.fallible || other.fallible) }
    }

    fn within(&self, precedence: Precedence) -> TokenStream {
        if self.precedence >= precedence { quote!(#self) } else { quote!((#self)) }
    }
}
