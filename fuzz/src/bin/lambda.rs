#![no_main]

libfuzzer_sys::fuzz_target!(|java: &str| {
    let (cx, frame) = (fusedml_fuzz::context(), fusedml_fuzz::frame());
    for (cols, margin) in [(0..1, 0), (1..2, 0), (0..3, 1)] {
        let _ = fusedml_runtime::builtins::transform::map(&cx, &frame.select_cols(cols), java, margin);
    }
});
