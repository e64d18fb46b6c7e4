//! Builtins that stop a run or read the clock.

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
        }
    };
}
