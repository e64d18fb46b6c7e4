//! The stamp rules that rows of the builtin table name.

use crate::ir::{Dim, Stamp, Type};

pub fn as_scalar(args: &[&Stamp], results: &mut [Stamp]) {
    match args[0].ty {
        Type::Matrix => results[0].ty = Type::Double,
        Type::Bool | Type::Int | Type::Double | Type::Str | Type::Number => results[0] = args[0].clone(),
        _ => {}
    }
}

pub fn as_matrix(args: &[&Stamp], results: &mut [Stamp]) {
    match args[0].ty {
        Type::Matrix => results[0] = args[0].clone(),
        Type::Frame => results[0] = Stamp::matrix(args[0].rows, args[0].cols),
        Type::Null | Type::List | Type::Any => {}
        _ => results[0] = Stamp::matrix(Dim::Const(1), Dim::Const(1)),
    }
}
