//! The schedule's order, moves and variables.

use fusedml_codegen::ir::{Dim, Stamp};
use fusedml_codegen::{Entry, FileLoader, Options, Script};
use regex_lite::Regex;

/// The instructions of a script over the matrices `X` and `Y`, without types, numbers of variables and places.
fn listing(text: &str) -> Vec<String> {
    let inputs = ["X", "Y"].map(|name| (name.to_owned(), Stamp::matrix(Dim::Unknown, Dim::Unknown))).into();
    let options = Options { entry: Entry::Script { inputs, outputs: vec!["X".into()] }, ..Options::default() };
    let schedule = fusedml_codegen::compile(Script::new("s.dml", text), &mut FileLoader::default(), &options).unwrap();
    let noise = Regex::new(r" +# s\.dml.*|#\d+|: [A-Z]\w+").unwrap();
    let temporary = Regex::new(r"\bt\d+").unwrap();
    let plain = |line: &str| temporary.replace_all(&noise.replace_all(line.trim(), ""), "t").into_owned();
    schedule.to_string().lines().map(plain).collect()
}

#[track_caller]
fn assert_in_order(listing: &[String], wanted: &[&str]) {
    let mut lines = listing.iter();
    assert!(wanted.iter().all(|wanted| lines.any(|line| line.contains(wanted))), "{}", listing.join("\n"));
}

#[test]
fn a_loop_updates_what_it_carries_with_no_copy() {
    let lines = listing("for (i in 1:9) { if (i > 2) X[i, 1] = as.scalar(X[i - 1, 1]); X = X * Y + 1 }");
    assert_in_order(&lines, &["for i in", "X = set_cell(", "X = fused cell(move X, Y)", "}", "drop(move Y)"]);
    assert!(!lines.iter().any(|line| line.contains("assign")), "{}", lines.join("\n"));
}

#[test]
fn readers_of_a_matrix_go_before_its_update() {
    let lines = listing("old = X; X[1, ] = Y; print(toString(cumsum(old)))");
    assert_in_order(&lines, &["cumsum(X)", "assign_slice(move X", "print("]);
}

#[test]
fn a_large_value_is_reduced_before_the_next_is_made() {
    let lines = listing("A = cumsum(X); B = cumsum(Y); print(median(A) + median(B))");
    assert_in_order(&lines, &["A = cumsum(", "median(", "B = cumsum(", "median("]);
}

#[test]
fn a_value_is_freed_on_the_branch_that_does_not_use_it() {
    assert_in_order(&listing("if (time() > 0) X = X + Y"), &["if ", "move Y", "} else {", "drop(move Y)"]);
}
