//! `fusedml compile`, short of building: `.ci/user-crates` and `tests/compiled` run what it emits.

use std::fs;

use crate::{Sandbox, outcome};

const SCRIPT: &str = "X = rand(rows=$rows, cols=3)\nscore = sum(exp(X) * $scale + X)\nprint(score)\n";

#[test]
fn rust_keeps_the_names_and_lines_of_the_script() {
    let rust = Sandbox::with(SCRIPT).run("compile s.dml rows=7 --emit rust").stdout;
    for wanted in
        ["// s.dml:2: score = sum(exp(X) * $scale + X)", "let score = SCORE_KERNEL", "X.exp() * ", "Some(\"7\")"]
    {
        assert!(rust.contains(wanted), "no {wanted} in\n{rust}");
    }
}

#[test]
fn fixed_arguments_are_constants() {
    let rust = Sandbox::with(SCRIPT).run("compile s.dml rows=7 --fixed-arguments --emit rust").stdout;
    assert!(rust.contains("\"scale\"") && !rust.contains("\"rows\""), "{rust}");
}

#[test]
fn check_tells_when_a_module_is_stale() {
    let sandbox = Sandbox::with("twice = function(matrix[double] X) return (matrix[double] Y) { Y = 2 * X }");
    let check = "compile s.dml --emit rust -o s.rs --check";
    sandbox.run(check).fails(1, "cannot read s.rs");
    sandbox.run("compile s.dml --emit rust -o s.rs").prints("");
    assert!(fs::read_to_string(sandbox.path("s.rs")).unwrap().contains("pub fn twice<T: Float>("));
    sandbox.run(check).prints("");
    sandbox.write("s.dml", "twice = function(matrix[double] X) return (matrix[double] Y) { Y = 3 * X }");
    sandbox.run(check).fails(1, "s.rs is out of date");
}

#[test]
fn a_crate_carries_the_runtime_and_only_the_features_it_needs() {
    let sandbox = Sandbox::with("print(sum(inv(read($X))))");
    for _ in 0..2 {
        sandbox.run("compile s.dml --emit crate -o model").prints("");
    }
    let manifest = fs::read_to_string(sandbox.path("model/Cargo.toml")).unwrap();
    assert!(manifest.contains(r#"path = "fusedml/runtime", features = ["io", "linalg"]"#), "{manifest}");
    assert!(
        ["src/main.rs", "fusedml/runtime/kernel/src/lib.rs"]
            .iter()
            .all(|file| sandbox.path("model").join(file).is_file())
    );
}

#[test]
fn nothing_of_the_users_is_replaced() {
    let sandbox = Sandbox::with(SCRIPT);
    sandbox.run("compile s.dml -o ./s.dml").fails(1, "would replace the script");
    sandbox.run("compile s.dml --emit crate -o .").fails(1, "holds other files");
    sandbox.run("compile s.dml --emit crate --check -o x").fails(2, "--check needs --emit rust");
}

#[test]
fn a_missing_toolchain_is_named() {
    let sandbox = Sandbox::with(SCRIPT);
    outcome(sandbox.command("compile s.dml").env("RUSTC", "no-such-rustc")).fails(1, "needs a Rust toolchain");
}
