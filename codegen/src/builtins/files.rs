//! Reading and writing files, with their lineage and privacy labels.

#[macro_export]
#[doc(hidden)]
macro_rules! file_builtins {
    ($declare:ident) => {
        $declare! {
            /// The matrix, frame, scalar or list in a file or a folder of parts. The page on files explains the options.
            "read" => files::read(
                "iofilename": Str, "data_type": MaybeStr, "value_type": MaybeStr, "format": MaybeStr,
                "rows": MaybeInt, "cols": MaybeInt, "nnz": MaybeInt, "rows_in_block": MaybeInt,
                "cols_in_block": MaybeInt, "header": MaybeBool, "sep": MaybeStr, "fill": MaybeBool,
                "default": MaybeDouble, "naStrings": MaybeAny, "schema": MaybeAny, "indSep": MaybeStr,
                "dec": MaybeStr, "skip": MaybeInt, "footer": MaybeInt
            ) -> (Any) Ordered, stamp read, feature "io";
            /// Writes a matrix, a frame, a scalar or a list. A failure leaves the old file whole.
            "write" => files::write(
                "x": Any, "iofilename": Str, "format": MaybeStr, "header": MaybeBool, "sep": MaybeStr,
                "sparse": Bool = false, "indSep": MaybeStr, "description": MaybeStr, "privacy": MaybeStr,
                "lineage": MaybeStr
            ) -> () Ordered, feature "io";
            /// The steps that computed a value, the run's seed and the files read so far, as text.
            "lineage" => lineage::lineage("x": Any) -> (Str) Ordered, feature "io";
            "__lineage_start" => lineage::start("facts": Rest) -> (Int) Ordered, feature "io";
            "__position" => lineage::position("outer": Int, "site": Int, "counter": Int) -> (Int) Pure, feature "io";
            /// The seed of a draw: the stated one, or else one from the run's seed and the position.
            "__seed" => lineage::seed("position": Int, "stated": Int) -> (Int) Ordered, feature "io";
            "__sample_seed" => lineage::sample_seed("position": Int, "replace": Any, "stated": MaybeInt)
                -> (Bool, Int) Ordered, feature "io";
            "__trace" => lineage::trace("position": Int, "steps": Str, "reads_clock": Bool)
                -> (Str) Ordered, feature "io";
            /// Whether a file is `Private`, and whether it is `PrivateAggregation`.
            "__privacy" => lineage::privacy("iofilename": Str) -> (Bool, Bool) Ordered, feature "io";
            "__label" => lineage::label("private": Bool, "aggregation": Bool, "stated": MaybeStr)
                -> (Str) Pure, feature "io";
        }
    };
}
