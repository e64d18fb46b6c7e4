//! The rewrite rules. Each is a function from a value to a simpler one that equals it, and is listed below.
//!
//! A rule keeps the type and the shape of the result, and every NaN and infinity in it. It may change the sign of a
//! zero in a matrix, and the order of a sum. It never turns a mismatch of shapes into a broadcast.

mod aggregates;
mod algebra;
mod cells;
mod constants;
mod indexing;
mod lists;
mod products;

use super::editor::Editor;
use super::expr::Args;
use super::expr::Expr::{self, *};
use crate::ir::ValueId;

macro_rules! rules {
    ($($operator:pat => $($area:ident::$rule:ident),+;)*) => {
        /// The name of the first rule that applies, and its replacement for the value.
        pub fn apply(e: &mut Editor, value: ValueId) -> Option<(&'static str, ValueId)> {
            let expr = Expr::of(e, value);
            $(if let $operator = expr {
                $(if let Some(simpler) = $area::$rule(e, value) {
                    return Some((stringify!($rule), simpler));
                })+
            })*
            None
        }
    };
}

rules! {
    Coerce(..) | Builtin("as.scalar" | "as.matrix", _) => cells::redundant_cast, cells::cast_of_cell;
    Unary(..) | Binary(..) | Select(..) =>
        cells::cellwise_on_cells, constants::cellwise_on_constant_matrix, constants::constant_matrix_operand,
        products::replicated_operand, products::cellwise_on_transposes;
    Unary(..) => algebra::double_negation, algebra::idempotent_operator, algebra::negated_equality;
    Binary(..) =>
        algebra::neutral_operand, algebra::negated_operand, algebra::same_operands, algebra::truth_against_constant,
        algebra::mask_of_itself, constants::shifted_seq;
    Select(..) => algebra::decided_selection;
    Aggregate(..) =>
        cells::aggregate_to_cell, constants::aggregate_of_constants, aggregates::aggregate_of_one,
        aggregates::aggregate_of_transpose, aggregates::nested_aggregates, aggregates::aggregate_of_rearrangement;
    MatMul(..) =>
        cells::dot_product, constants::empty_product, products::product_with_ones, products::product_with_cell,
        products::negated_factor;
    Transpose(_) =>
        products::double_transpose, constants::transposed_constant, products::transposed_product,
        indexing::sums_along_rows;
    Rows(_) | Cols(_) => indexing::size_of_intermediate, lists::list_length;
    Slice(..) =>
        lists::list_entry, cells::slice_to_cell, indexing::whole_slice, constants::slice_of_constant,
        indexing::slice_of_product, indexing::slice_of_cellwise;
    AssignSlice(..) => lists::list_assignment, cells::assignment_to_cell, indexing::whole_assignment;
    GetCell(..) => constants::slice_of_constant, cells::cell_just_written;
    Builtin("as.scalar" | "as.matrix" | "as.frame" | "as.list", _) => lists::unwrapped_entry;
    Builtin("length", _) => lists::list_length, indexing::length_of_matrix;
    Builtin("cbind" | "rbind", _) => lists::list_append, constants::empty_append;
    Builtin("trace" | "diag", _) => products::diagonal_of_product;
    Builtin("__matrix", _) => indexing::same_shape_reshape;
    Builtin("rev", _) => indexing::double_reverse, constants::reversed_seq;
    Builtin("replace", _) => algebra::replace_as_selection;
    Builtin("lower.tri" | "upper.tri", _) => algebra::triangle_as_selection;
    Builtin("bias_add" | "bias_multiply", _) => algebra::bias_as_broadcast;
}
