fn main() -> Result<(), fusedml_codegen::BuildError> {
    let build = fusedml_codegen::Build::new().file("models/score.dml").argument("offset", 0.5);
    build.shape("w", 1, None).density("X", 1.0).compile()
}
