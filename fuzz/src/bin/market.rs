#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fusedml_fuzz::read(fusedml_runtime::io::Format::MatrixMarket, bytes));
