//! Builtins that stop a run, read the clock or pass arguments.

#[macro_export]
#[doc(hidden)]
macro_rules! control_builtins {
    ($declare:ident) => {
        $declare! {
            /// Ends the run with an error.
            "stop" => control::stop("message": Str) -> () Ordered;
            /// Ends the run with an error unless the condition holds.
            "assert" => control::assert("condition": Bool) -> () Ordered;
            /// Nanoseconds on a clock that never runs backward.
            "time" => control::time() -> (Int) Clock;
            /// The value of `$name` in an executable.
            "__argument" => control::argument("name": Str) -> (Scalar) Pure;
            "__has_argument" => control::has_argument("name": Str) -> (Bool) Pure;
            /// The arguments of an `eval`, in the order of the function's parameters.
            "__eval_arguments" => eval::arguments("given": List, "function": Str, "spread": Bool, "params": Rest)
                -> (List) Pure;
            /// One of those, and whether it was given.
            "__eval_argument" => eval::argument("arguments": List, "position": Int) -> (Any, Bool) Pure;
            "__eval_check" => eval::check("function": Str, "known": Bool) -> () Ordered;
            /// Fails as the product of matrices of these shapes would.
            "__inner_size" => control::inner_size("rows": Int, "cols": Int, "other_rows": Int, "other_cols": Int)
                -> (Int) Pure;
            /// A matrix with all its cells on every rank, and one with each rank's rows alone if it is large.
            "__gather" => ranks::gather("x": Owned) -> (Any) Pure;
            "__split" => ranks::split("x": Owned) -> (Any) Pure;
        }
    };
}
