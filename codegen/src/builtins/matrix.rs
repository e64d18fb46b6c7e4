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
            /// Random cells: uniform from `min` to `max`, standard normal, or Poisson with mean `lambda`. A share
            /// `sparsity` of them is filled. With a seed other than -1, the numbers are SystemDS's.
            "rand" | "Rand" => random::rand(
                "rows": Int = 1, "cols": Int = 1, "min": Double = 0.0, "max": Double = 1.0, "sparsity": Double = 1.0,
                "pdf": Str = "uniform", "lambda": Double = 1.0, "seed": Int = -1
            ) -> (Matrix) Random, stamp rand;
            /// A column of `size` random whole numbers from 1 to `range`. In `sample(range, size, 42)`, 42 is the seed.
            "sample" => random::sample("range": Int, "size": Int, "replace": Any = false, "seed": MaybeInt)
                -> (Matrix) Random, stamp sample;
            /// The rows sorted by one column, or by several in turn, or their numbers. Stable; NaN is the greatest value.
            "order" => order::order(
                "target": Matrix, "by": Any = 1, "decreasing": Bool = false, "index.return": Bool = false
            ) -> (Matrix) Pure, stamp order;
            /// The `"rows"` or `"cols"` that have a non-zero, or at which `select` has one. With none left, one of zeros
            /// unless `empty.return` is false.
            "removeEmpty" => filter::remove_empty(
                "target": Any, "margin": Str, "select": MaybeMatrix, "empty.return": Bool = true
            ) -> (Any) Pure, stamp remove_empty;
            /// A matrix or frame with the cells that equal `pattern`, which may be NaN, replaced.
            "replace" => filter::replace("target": Owned, "pattern": Any, "replacement": Any) -> (Any) Pure, stamp replace;
            /// Whether a cell equals a number, which may be NaN, or a row equals a row vector.
            "contains" => filter::contains("target": Matrix, "pattern": Any) -> (Bool) Pure;
            /// The rows in reverse order.
            "rev" => rearrange::rev("x": Matrix) -> (Matrix) Pure, stamp same_cells;
            /// The rows moved down by `shift`, wrapping around.
            "roll" => rearrange::roll("x": Matrix, "shift": Int) -> (Matrix) Pure, stamp same_cells;
            /// The diagonal matrix of a column, or the diagonal of a square matrix as a column.
            "diag" => rearrange::diag("x": Matrix) -> (Matrix) Pure, stamp diag;
            /// The sum of the diagonal of a square matrix.
            "trace" | "tr" => rearrange::trace("x": Matrix) -> (Double) Pure;
            /// Ones below the diagonal, or with `values` the cells there, and zeros elsewhere.
            "lower.tri" => rearrange::lower_tri("target": Matrix, "diag": Bool = false, "values": Bool = false)
                -> (Matrix) Pure, stamp same_shape;
            /// Ones above the diagonal, or with `values` the cells there, and zeros elsewhere.
            "upper.tri" => rearrange::upper_tri("target": Matrix, "diag": Bool = false, "values": Bool = false)
                -> (Matrix) Pure, stamp same_shape;
            /// Running sums down each column.
            "cumsum" => cumulative::cumsum("x": Matrix) -> (Matrix) Pure, stamp same_shape;
            /// Running products down each column.
            "cumprod" => cumulative::cumprod("x": Matrix) -> (Matrix) Pure, stamp same_shape;
            /// Running minima down each column.
            "cummin" => cumulative::cummin("x": Matrix) -> (Matrix) Pure, stamp same_shape;
            /// Running maxima down each column.
            "cummax" => cumulative::cummax("x": Matrix) -> (Matrix) Pure, stamp same_shape;
            /// Running sums along each row.
            "rowcumsum" => cumulative::row_cumsum("x": Matrix) -> (Matrix) Pure, stamp same_shape;
            /// The column `z[i] = x[i, 1] + x[i, 2] * z[i - 1]`.
            "cumsumprod" => cumulative::cumsumprod("x": Matrix) -> (Matrix) Pure, stamp per_row;
        }
    };
}
