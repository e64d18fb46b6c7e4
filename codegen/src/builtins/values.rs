//! Printing, lists, and conversions between the kinds of value.

#[macro_export]
#[doc(hidden)]
macro_rules! value_builtins {
    ($declare:ident) => {
        $declare! {
            /// Prints a value on a line. With more arguments, the first is a format as for Java's `String.format`.
            "print" => text::print("x": Any, "values": Rest) -> () Ordered;
            /// The first rows and columns of a matrix or frame as text. A negative limit shows all.
            "toString" => text::to_string(
                "target": Any, "rows": Int = 100, "cols": Int = 100, "decimal": Int = 3, "sparse": Bool = false,
                "sep": Str = " ", "linesep": Str = "\n"
            ) -> (Str) Pure;
            /// A list of the arguments, which may have names.
            "list" => list::list("entries": Rest) -> (List) Pure;
            /// A list from each name followed by its value.
            "__named_list" => list::named_list("pairs": Rest) -> (List) Pure;
            /// The list without one entry, and the list of that entry.
            "remove" => list::remove("list": Owned, "position": Any) -> (List, List) Pure;
            /// The number of cells of a matrix or frame, or of entries of a list.
            "length" => list::length("x": Any) -> (Int) Pure;
            /// The one cell of a matrix or frame, or the one entry of a list.
            "as.scalar" | "castAsScalar" => cast::as_scalar("x": Any) -> (Scalar) Pure, stamp as_scalar;
            /// A scalar, a frame, the one entry of a list, or a list of scalars as a matrix.
            "as.matrix" => cast::as_matrix("x": Any) -> (Matrix) Pure, stamp as_matrix;
            /// A scalar, a matrix or the one entry of a list as a frame, its columns named by a list.
            "as.frame" => cast::as_frame("x": Any, "names": MaybeAny) -> (Frame) Pure;
            /// The list that is the one entry of a list.
            "as.list" => cast::as_list("x": List) -> (List) Pure;
        }
    };
}
