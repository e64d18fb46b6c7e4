#![no_main]

use fusedml_runtime::{Context, Sink};

libfuzzer_sys::fuzz_target!(|format: &str| {
    let cx = Context { sink: Sink::Lines(std::sync::Arc::new(|_| {})), ..Context::default() };
    let values = [(-99.95).into(), 1e-300.into(), i64::MIN.into(), "é".into(), true.into()];
    let _ = fusedml_runtime::builtins::text::print(&cx, &format.into(), &values);
});
