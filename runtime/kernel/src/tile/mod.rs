//! The tuned primitives that a pass applies to one tile. A dense tile is a slice of whole rows.
//!
//! Each checks its lengths on entry, so all are safe to call.
#![allow(unsafe_code)]

mod columns;
mod functions;
mod index;
mod layout;
mod product;
mod rows;
mod sparse;

use std::any::Any;

pub use layout::Strided;
pub use product::{DEPTH, panel_cols};
pub use rows::LONG_ROW;
pub use sparse::SparseRows;

use crate::evaluator::Evaluator;
use crate::simd::{Ahead, Element, Fold, Job, Lanes, specialise};
use crate::{CellLoop, Range, UnaryOp};

macro_rules! primitives {
    ($($(#[$doc:meta])* $module:ident::$name:ident($($arg:ident: $ty:ty),*) $(-> $result:ty)?;)*) => {
        /// The primitives for one element, on the active SIMD level.
        pub struct Primitives<T> {
            $($(#[$doc])* pub $name: for<'a> fn($($ty),*) $(-> $result)?,)*
            /// Applies the operator to each cell, in place.
            pub apply: fn(UnaryOp, &mut [T]),
            pub evaluator: fn(&CellLoop) -> Evaluator<T>,
        }

        impl<T: Element> Primitives<T> {
            const fn new() -> Self {
                Self {
                    $($name: |$($arg),*| {
                        struct Call<'a, T> { $($arg: $ty),* }
                        impl<T: Element> Job<T> for Call<'_, T> {
                            #[allow(unused_parens)]
                            type Output = ($($result)?);
                            #[inline(always)]
                            fn run<V: Lanes<Element = T>>(self) -> Self::Output {
                                $module::$name::<T, V>($(self.$arg),*)
                            }
                        }
                        specialise(Call { $($arg),* })
                    },)*
                    apply: functions::apply,
                    evaluator: Evaluator::new,
                }
            }
        }
    };
}

primitives! {
    /// `out = a %*% b`, or with `add`, `out += a %*% b`. The rows of `out` are `stride` apart.
    product::product(out: &'a mut [T], stride: usize, a: Strided<'a, T>, b: Strided<'a, T>, add: bool, ahead: Ahead);
    /// `out = x %*% v`.
    rows::dot_rows(out: &'a mut [T], x: &'a [T], v: &'a [T], ahead: Ahead);
    /// Reduces each row of `x`.
    rows::fold_rows(fold: Fold, out: &'a mut [T], x: &'a [T], ahead: Ahead);
    /// The last column, from 1, of each row's minimum or maximum, NaN aside; 1 if there is none.
    index::index_rows(fold: Fold, out: &'a mut [T], x: &'a [T], ahead: Ahead);
    /// `out = rowSums(x * y)`.
    rows::sum_row_products(out: &'a mut [T], x: &'a [T], y: &'a [T], ahead: Ahead);
    /// `totals += colSums(x * y)`.
    columns::sum_column_products(totals: &'a mut [T], x: &'a [T], y: &'a [T], ahead: Ahead);
    /// `totals += t(x) %*% weights`.
    columns::weigh_columns(totals: &'a mut [T], x: &'a [T], weights: &'a [T], ahead: Ahead);
    /// Folds each column of `x` into its total.
    columns::fold_columns(fold: Fold, totals: &'a mut [T], x: &'a [T], ahead: Ahead);
    columns::range(x: &'a [T]) -> Range;
    /// Fills each row of `out` with its cell of `column`.
    layout::spread(out: &'a mut [T], column: &'a [T]);
    /// Copies `x` in row-major order.
    layout::copy(out: &'a mut [T], x: Strided<'a, T>);
    /// Copies the rows of `x` to `out`, where they are `stride` apart.
    layout::place(out: &'a mut [T], stride: usize, x: Strided<'a, T>);
    /// Reduces the stored values of each row.
    sparse::fold_stored(fold: Fold, out: &'a mut [T], offsets: &'a [usize], values: &'a [T]);
    /// `out = x %*% v`, over the stored cells of `x`. It may use `spare` as scratch memory.
    sparse::dot_stored(out: &'a mut [T], x: SparseRows<'a>, values: &'a [T], v: &'a [T], spare: &'a mut Vec<T>);
    /// `out = x %*% b`, over the stored cells of `x`.
    sparse::sparse_product(out: &'a mut [T], x: SparseRows<'a>, values: &'a [T], b: &'a [T]);
    /// `totals += t(x) %*% b`, over the stored cells of `x`.
    sparse::sparse_cross(totals: &'a mut [T], x: SparseRows<'a>, values: &'a [T], b: &'a [T]);
    /// `u %*% t(v)` at the stored cells of `x`.
    sparse::sample_product(out: &'a mut [T], x: SparseRows<'a>, u: &'a [T], v: &'a [T]);
}

/// The primitives are instantiated in this crate alone, whoever calls them.
#[inline]
pub fn primitives<T: Element>() -> &'static Primitives<T> {
    static DOUBLE: Primitives<f64> = Primitives::new();
    static SINGLE: Primitives<f32> = Primitives::new();
    by_element(&DOUBLE, &SINGLE)
}

/// Whichever of the two is of the wanted type.
///
/// # Panics
/// If neither is.
#[inline(always)]
pub fn by_element<'a, R: Any>(double: &'a dyn Any, single: &'a dyn Any) -> &'a R {
    double.downcast_ref().or(single.downcast_ref()).expect("an element is f64 or f32")
}

/// Calls a function that is inlined once for each fold.
macro_rules! for_fold {
    ($fold:expr, |$known:ident| $call:expr) => {
        match $fold {
            Fold::Sum => {
                let $known = Fold::Sum;
                $call
            }
            Fold::Min => {
                let $known = Fold::Min;
                $call
            }
            Fold::Max => {
                let $known = Fold::Max;
                $call
            }
            Fold::Prod => {
                let $known = Fold::Prod;
                $call
            }
        }
    };
}
pub(crate) use for_fold;

/// What a reduction multiplies its cells by.
#[derive(Clone, Copy)]
enum Factors<X> {
    None,
    /// Those of a matrix product, with fused multiply-add.
    Weights(X),
    /// A tile of the same shape. Each product is rounded, as it would be in a cell loop.
    Cells(X),
}

/// The width of a tile with these cells and rows.
#[inline(always)]
fn width_of(cells: usize, rows: usize) -> usize {
    let width = cells.checked_div(rows).unwrap_or(0);
    assert_eq!(width * rows, cells);
    width
}
