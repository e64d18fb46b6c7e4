//! A function on boxed values for each row of the builtin table, derived from that row.

use std::slice::IterMut;
use std::sync::LazyLock;

use fusedml_codegen::builtins::Builtin;
use fusedml_codegen::*;
use fusedml_runtime::{Context, Result, Value};

/// Takes the arguments, and pushes the results.
pub type Adapter = fn(&Context, &mut [Value], &mut Vec<Value>) -> Result<()>;

macro_rules! adapters {
    ($(
        $(#[doc = $doc:literal])*
        $($name:literal)|+ => $module:ident::$function:ident($($param:literal: $kind:ident $(= $default:literal)?),*)
        -> ($($result:ident),*) $effect:ident $(, stamp $rule:ident)? $(, feature $feature:literal)?;
    )*) => {
        vec![$((|cx, args, results| {
            let _args = &mut args.iter_mut();
            fusedml_runtime::builtins::$module::$function(cx, $(take::$kind(_args)?),*)?.push_to(results);
            Ok(())
        }) as Adapter),*]
    };
}

pub fn adapter(builtin: &Builtin) -> Adapter {
    static ALL: LazyLock<Vec<Adapter>> = LazyLock::new(|| for_each_builtin!(adapters).concat());
    ALL[builtin.index]
}

/// For each kind of parameter, the function of its name takes the next argument.
#[allow(non_snake_case, dead_code, reason = "the table decides which kinds are in use")]
mod take {
    use fusedml_runtime::{self as rt, Scalar};

    use super::*;

    type Args<'a> = IterMut<'a, Value>;

    pub fn Any<'a>(args: &mut Args<'a>) -> Result<&'a Value> {
        Ok(args.next().map_or(&Value::Null, |arg| arg))
    }

    pub fn Owned(args: &mut Args) -> Result<Value> {
        Ok(args.next().map(std::mem::take).unwrap_or_default())
    }

    pub fn OwnedMatrix(args: &mut Args) -> Result<rt::Matrix> {
        Owned(args)?.try_into()
    }

    pub fn Rest<'a>(args: &mut Args<'a>) -> Result<&'a [Value]> {
        Ok(std::mem::take(args).into_slice())
    }

    pub fn MaybeAny<'a>(args: &mut Args<'a>) -> Result<Option<&'a Value>> {
        Ok(Some(Any(args)?).filter(|arg| !matches!(arg, Value::Null)))
    }

    fn text(value: &Value) -> Result<&str> {
        match value {
            Value::Scalar(Scalar::Str(text)) => Ok(text),
            other => rt::bail!("expected a string, found {}", other.kind()),
        }
    }

    macro_rules! kinds {
        ($($kind:ident $maybe:ident $ty:ty = $convert:path,)*) => {$(
            #[allow(clippy::needless_lifetimes)]
            pub fn $kind<'a>(args: &mut Args<'a>) -> Result<$ty> {
                $convert(Any(args)?)
            }

            #[allow(clippy::needless_lifetimes)]
            pub fn $maybe<'a>(args: &mut Args<'a>) -> Result<Option<$ty>> {
                MaybeAny(args)?.map($convert).transpose()
            }
        )*};
    }

    kinds! {
        Bool MaybeBool bool = Value::to_bool,
        Int MaybeInt i64 = Value::to_int,
        Double MaybeDouble f64 = Value::to_double,
        Str MaybeStr &'a str = text,
        Matrix MaybeMatrix &'a rt::Matrix = Value::matrix,
        Frame MaybeFrame &'a rt::Frame = Value::frame,
        List MaybeList &'a rt::List = Value::list,
    }
}

trait Results {
    fn push_to(self, results: &mut Vec<Value>);
}

macro_rules! results {
    ($(($($item:ident $at:tt),*))*) => {$(
        impl<$($item: Into<Value>),*> Results for ($($item,)*) {
            fn push_to(self, _results: &mut Vec<Value>) {
                $(_results.push(self.$at.into());)*
            }
        }
    )*};
    ($($single:ty),*) => {$(
        impl Results for $single {
            fn push_to(self, results: &mut Vec<Value>) {
                results.push(self.into());
            }
        }
    )*};
}

results!(() (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));
results!(bool, i64, f64, std::sync::Arc<str>, Value);
results!(fusedml_runtime::Matrix, fusedml_runtime::Frame, fusedml_runtime::List);
