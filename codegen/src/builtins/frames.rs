//! Frames: making and repairing them, and turning them into features.

#[macro_export]
#[doc(hidden)]
macro_rules! frame_builtins {
    ($declare:ident) => {
        $declare! {
            /// A frame from its cells row by row, from one row, or from one value. Columns are strings by default.
            "frame" => frame::frame("data": Any, "rows": Int, "cols": Int, "schema": MaybeAny) -> (Frame) Pure;
            /// A row with the name of each column.
            "colnames" => frame::column_names("x": Frame) -> (Frame) Pure;
            /// A row with the type of each column.
            "typeof" => frame::type_of("x": Frame) -> (Frame) Pure;
            /// A row with the narrowest type that the cells of each column spell.
            "detectSchema" => frame::detect_schema("x": Frame) -> (Frame) Pure;
            /// Converts each column to the type that a row names.
            "applySchema" => frame::apply_schema("x": Frame, "schema": Frame) -> (Frame) Pure;
            /// Makes missing the cells that do not spell their column's type.
            "dropInvalidType" => frame::drop_invalid_type("x": Frame, "schema": Frame) -> (Frame) Pure;
            /// Makes missing the cells that are longer than their column's limit; -1 is none.
            "dropInvalidLength" => frame::drop_invalid_length("x": Frame, "limits": Matrix) -> (Frame) Pure;
            /// Swaps two cells of a row where each spells the type of the other's column.
            "valueSwap" => frame::value_swap("x": Frame, "schema": Frame) -> (Frame) Pure;
            /// Copies one row into every row of a frame.
            "freplicate" => frame::replicate("x": Frame, "row": Frame) -> (Frame) Pure;
            /// Encodes a frame as a JSON spec says, giving a matrix and the metadata that repeats or undoes it.
            "transformencode" => transform::encode("target": Frame, "spec": Str)
                -> (Matrix, Frame) Pure, feature "frames";
            /// Encodes a frame with the metadata of an earlier `transformencode`.
            "transformapply" => transform::apply("target": Frame, "spec": Str, "meta": Frame, "embedding": MaybeMatrix)
                -> (Matrix) Pure, feature "frames";
            /// Turns codes back into labels, and bins into their middles.
            "transformdecode" => transform::decode("target": Matrix, "spec": Str, "meta": Frame)
                -> (Frame) Pure, feature "frames";
            /// For each column of the metadata: its position, and its first and last encoded column.
            "transformcolmap" => transform::column_map("target": Frame, "spec": Str)
                -> (Matrix) Pure, feature "frames";
            /// A row with 1 for each encoded column that stands for a category.
            "getCategoricalMask" => transform::categorical_mask("meta": Frame, "spec": Str)
                -> (Matrix) Pure, feature "frames";
            /// Splits a column of documents into words or n-grams, as a JSON spec says.
            "tokenize" => transform::tokenize("target": Frame, "spec": Str, "max_tokens": Int)
                -> (Frame) Pure, feature "frames";
            /// Applies a Java lambda to each cell (margin 0), row (1) or column (2).
            "map" => transform::map("target": Frame, "function": Str, "margin": Int = 0)
                -> (Frame) Pure, feature "frames";
        }
    };
}
