//! Reading and writing files.

#[macro_export]
#[doc(hidden)]
macro_rules! file_builtins {
    ($declare:ident) => {
        $declare! {
            /// The matrix, frame or scalar in a file or a folder of parts. The page on files explains the options.
            "read" => files::read(
                "iofilename": Str, "data_type": MaybeStr, "value_type": MaybeStr, "format": MaybeStr,
                "rows": MaybeInt, "cols": MaybeInt, "nnz": MaybeInt, "rows_in_block": MaybeInt,
                "cols_in_block": MaybeInt, "header": MaybeBool, "sep": MaybeStr, "fill": MaybeBool,
                "default": MaybeDouble, "naStrings": MaybeAny, "schema": MaybeAny, "indSep": MaybeStr,
                "dec": MaybeStr, "skip": MaybeInt
            ) -> (Any) Ordered, stamp read, feature "io";
            /// Writes a matrix, a frame or a scalar. A failure leaves the old file whole.
            "write" => files::write(
                "x": Any, "iofilename": Str, "format": MaybeStr, "header": MaybeBool, "sep": MaybeStr,
                "sparse": Bool = false, "indSep": MaybeStr, "description": MaybeStr
            ) -> () Ordered, feature "io";
        }
    };
}
