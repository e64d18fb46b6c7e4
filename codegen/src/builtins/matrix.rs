//! Builtins that make, cut and rearrange matrices.

#[macro_export]
#[doc(hidden)]
macro_rules! matrix_builtins {
    ($declare:ident) => {
        $declare! {
            /// `x[first:last, first:last]`.
            "__slice" => index::slice(
                "x": Any, "first_row": MaybeAny, "last_row": MaybeAny, "first_col": MaybeAny, "last_col": MaybeAny
            ) -> (Any) Pure;
            /// `x[first:last, first:last] = value`.
            "__assign_slice" => index::assign_slice(
                "x": Owned, "first_row": MaybeAny, "last_row": MaybeAny, "first_col": MaybeAny, "last_col": MaybeAny,
                "value": Any
            ) -> (Any) Pure;
            /// `matrix()` of a string or a matrix, or of a value whose type is not known.
            "__matrix" => reshape::matrix("data": Owned, "rows": Int, "cols": Int, "byrow": Bool = true)
                -> (Matrix) Pure, stamp reshape;
            /// Joins matrices or frames, or a list of them, side by side. Adds entries to a list, and lines to a string.
            "cbind" | "append" => bind::cbind("x": Owned, "more": Rest) -> (Any) Pure, stamp cbind;
            /// Joins matrices or frames, or a list of them, one under another.
            "rbind" => bind::rbind("x": Owned, "more": Rest) -> (Any) Pure, stamp rbind;
            /// `table(a, b [, weights] [, rows, cols])` counts each pair of codes, or sums its weights. Codes start at 1.
            /// Pairs with a NaN, or beyond the given size, are left out.
            "table" | "ctable" => table::table("a": Any, "b": Any, "more": Rest) -> (Matrix) Pure, stamp table;
        }
    };
}
