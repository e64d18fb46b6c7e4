#![no_main]

use fusedml_runtime::builtins::transform;

libfuzzer_sys::fuzz_target!(|spec: &str| {
    let (cx, frame) = (fusedml_fuzz::context(), fusedml_fuzz::frame());
    let _ = transform::tokenize(&cx, &frame, spec, 3);
    let _ = transform::apply(&cx, &frame, spec, &frame, None);
    if let Ok((x, meta)) = transform::encode(&cx, &frame, spec) {
        let _ = transform::decode(&cx, &x, spec, &meta);
    }
});
