//! A mistake is a compile error at the DML token. `TRYBUILD=overwrite` updates the expected errors.

#[test]
fn mistakes_are_compile_errors() {
    trybuild::TestCases::new().compile_fail("tests/mistakes/*.rs");
}
