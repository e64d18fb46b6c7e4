//! The builtin table. Each native function is declared once, here; the checker, the optimiser, the VM, the emitter
//! and the reference page all derive from its row:
//!
//! ```text
//! /// The sentence for the reference page.
//! "name" | "alias" => module::function("x": Matrix, "by": Int = 1) -> (Matrix) Pure, stamp rule, feature "linalg";
//! ```
//!
//! `module::function` lies under `fusedml_runtime::builtins`. The stamp rule and the feature are optional. A name
//! that starts with `__` cannot be written in DML. Operators that the IR knows by an `Op` of their own have no row
//! under their DML name.

#[macro_use]
mod control;
#[macro_use]
mod matrix;
#[macro_use]
mod dnn;
#[macro_use]
mod linalg;
mod rules;
#[macro_use]
mod statistics;
#[macro_use]
mod files;
#[macro_use]
mod frames;
#[macro_use]
mod values;

use std::sync::LazyLock;

use fusedml_kernel::Scalar;

use crate::ir::{Stamp, Type};

pub struct Builtin {
    /// Its position in [`all`].
    pub index: usize,
    pub names: &'static [&'static str],
    pub doc: &'static str,
    pub module: &'static str,
    pub function: &'static str,
    pub params: Vec<Param>,
    /// In Rust: `bool`, `i64`, `f64`, `Arc<str>`, `Matrix`, `Frame`, `List`, or else `Value`; several make a tuple.
    pub results: &'static [Type],
    pub effect: Effect,
    /// Refines the results' stamps, which start with their declared types, from those of the arguments.
    pub stamp: Option<StampRule>,
    /// The cargo feature of the runtime that it needs.
    pub feature: Option<&'static str>,
}

pub type StampRule = fn(&[&Stamp], &mut [Stamp]);

pub struct Param {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<Scalar>,
}

/// How an argument reaches the runtime's function. A `Maybe` kind is the `Option` of its namesake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `bool`, `i64`, `f64` and `&str`, converted from any scalar.
    Bool,
    Int,
    Double,
    Str,
    /// `&Matrix`, `&Frame`, `&List` and `&Value`.
    Matrix,
    Frame,
    List,
    Any,
    /// `Matrix` and `Value`, moved at their last use, so that they can be updated in place.
    OwnedMatrix,
    Owned,
    MaybeBool,
    MaybeInt,
    MaybeDouble,
    MaybeStr,
    MaybeMatrix,
    MaybeAny,
    /// `&[Value]`: the remaining arguments.
    Rest,
}

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Depends on its arguments alone, though it may fail.
    Pure,
    /// Pure when it is given a `seed` other than -1; otherwise never merged or hoisted.
    Random,
    /// Keeps its order among effects, and is never removed.
    Ordered,
    /// `Ordered`, and no computation moves across it.
    Clock,
}

/// Expands to an array with one element for each area of the table: `$declare! { the area's rows }`.
#[macro_export]
#[doc(hidden)]
macro_rules! for_each_builtin {
    ($declare:ident) => {
        [
            control_builtins!($declare),
            value_builtins!($declare),
            frame_builtins!($declare),
            file_builtins!($declare),
            matrix_builtins!($declare),
            statistics_builtins!($declare),
            linalg_builtins!($declare),
            dnn_builtins!($declare),
        ]
    };
}

macro_rules! declare {
    ($(
        $(#[doc = $doc:literal])*
        $($name:literal)|+ => $module:ident::$function:ident($($param:literal: $kind:ident $(= $default:literal)?),*)
        -> ($($result:ident),*) $effect:ident $(, stamp $rule:ident)? $(, feature $feature:literal)?;
    )*) => {
        vec![$(Builtin {
            index: 0,
            names: &[$($name),+],
            doc: concat!($($doc),*),
            module: stringify!($module),
            function: stringify!($function),
            params: vec![$(Param { name: $param, kind: Kind::$kind, default: None$(.or(Some($default.into())))? }),*],
            results: &[$(Type::$result),*],
            effect: Effect::$effect,
            stamp: None$(.or(Some(rules::$rule as crate::builtins::StampRule)))?,
            feature: None$(.or(Some($feature)))?,
        }),*]
    };
}

#[cfg(test)]
mod reference;

/// SystemDS's builtins that fusedml does not have, and why.
pub(crate) const LEFT_OUT: &[(&[&str], &str)] = &[
    (&["federated", "paramserv", "local"], "it needs SystemDS's workers"),
    (&["autoDiff"], "it works on SystemDS's own plans"),
    (&["sql"], "it needs a Java database driver"),
    (&["tensor"], "every array has two dimensions"),
    (&["quantize_compress"], "matrices are never stored with loss"),
    (&["transformmeta"], "it reads a format that SystemDS no longer writes"),
    (&["range"], "SystemDS does not define its result"),
];

pub fn all() -> &'static [Builtin] {
    static ALL: LazyLock<Vec<Builtin>> = LazyLock::new(|| {
        let rows = for_each_builtin!(declare).into_iter().flatten();
        rows.enumerate().map(|(index, row)| Builtin { index, ..row }).collect()
    });
    &ALL
}

pub fn find(name: &str) -> Option<&'static Builtin> {
    all().iter().find(|builtin| builtin.is(name))
}

impl Builtin {
    pub fn is(&self, name: &str) -> bool {
        self.names.contains(&name)
    }
}

impl std::fmt::Debug for Builtin {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.names[0])
    }
}
