//! The limits of `docs/limits.md`. Past each, the answer is a clear error within 2 GB and ten seconds of CPU time.
#![cfg(target_os = "linux")]

use crate::{Outcome, Sandbox, outcome};

/// Less memory makes what fills it fail sooner.
const MEMORY_KIB: usize = 500_000;

impl Sandbox {
    fn capped(&self, line: &str) -> Outcome {
        let caps = format!("ulimit -t 10 && ulimit -d {MEMORY_KIB}");
        outcome(self.after(&caps, &format!("{line} --jit off")).env("FUSEDML_SCRATCH_DIR", "absent"))
    }
}

#[track_caller]
fn assert_refused(script: &str, words: &str) {
    let run = Sandbox::with(script).capped("s.dml");
    [words, "s.dml:"].into_iter().for_each(|words| run.fails(1, words));
    assert!(run.stderr.len() < 4000, "{}", run.stderr);
}

#[test]
fn scripts_have_a_size_and_a_depth() {
    assert_refused(&"x = 1\n".repeat(3 << 20), "limit of 16 MiB");
    Sandbox::with("").capped("/dev/zero").fails(1, "limit of 16 MiB");
    let nested = |depth| format!("x = time()\nprint({}x >= 0{})", "abs(".repeat(depth), ")".repeat(depth));
    Sandbox::with(&nested(190)).capped("s.dml").prints("1.0\n");
    assert_refused(&nested(100_000), "more than 200 levels");
    assert_refused("f = function(int a = f()) return (int y) { y = a }\nf()", "defaults are nested");
    let lambda = format!("x -> {}x{}", "(".repeat(101), ")".repeat(101));
    assert_refused(&format!("print(toString(map(frame('a', 1, 1), '{lambda}')))"), "more than 100 deep");
}

#[test]
fn an_endless_file_is_an_error() {
    assert_refused("print(sum(read('/dev/zero', format='csv')))", "out of memory");
}

#[test]
fn sources_have_a_depth_and_no_cycle() {
    let sandbox = Sandbox::with("source('1.dml') as next\nprint(1)");
    (1..=65).for_each(|file| sandbox.write(&format!("{file}.dml"), &format!("source('{}.dml') as next", file + 1)));
    sandbox.capped("s.dml").fails(1, "more than 64 files deep");
    sandbox.write("64.dml", "");
    sandbox.capped("s.dml").prints("1\n");
    sandbox.write("2.dml", "source('./1.dml') as first");
    sandbox.capped("s.dml").fails(1, "in a cycle: 1.dml -> 2.dml -> 1.dml");
}

#[test]
fn calls_and_lists_have_a_depth() {
    let count = "f = function(int n) return (int x) { x = 0; if (n > 0) x = f(n - 1) + 1 }";
    Sandbox::with(&format!("{count}\nprint(f(9990))")).capped("s.dml").prints("9990\n");
    assert_refused(&format!("{count}\nprint(f(1e6))"), "more than 10000 deep");
    assert_refused("f = function(int n) { parfor (i in 1:1) f(n + 1) }\nf(1)", "more than 10000 deep");
    assert_refused("L = list()\nfor (i in 1:501) L = list(L)\nprint(length(L))", "at most 500 deep");
}

#[test]
fn matrices_formats_and_threads_have_a_size() {
    assert_refused("print(median(matrix(0, 1e9, 1e9)))", "the limit is 9007199254740992 cells");
    assert_refused("X = matrix(0, 1, 2 ^ 32); X[1, 1] = 1; print(sum(X))", "at most 4294967295 columns");
    assert_refused("print('%65536d', 1)", "%65536d");
    Sandbox::with("").run("s.dml --threads 1025").fails(2, "from 1 to 1024");
}

#[test]
fn absurd_allocations_are_errors() {
    let doubling = |start, step| format!("x = {start}\nfor (i in 1:60) x = {step}\nprint(toString(x))");
    let scripts = [
        "print(sum(rand(rows=1e6, cols=1e6)))".into(),
        "print(sum(rand(rows=1e9, cols=1e9, sparsity=1e-6)))".into(),
        "print(sum(sample(1e15, 1e14)))".into(),
        "print(toString(frame('a', rows=1e11, cols=2)))".into(),
        "print(toString(matrix(0, 1e6, 1e6), rows=1e6, cols=1e6))".into(),
        doubling("'ab'", "x + x"),
        doubling("'ab'", "append(x, x)"),
        doubling("list(seq(1, 99))", "list(x, x)"),
        doubling("frame('ab', 1, 1)", "map(x, 'x -> x + x')"),
        doubling("frame('aaa', 1, 1)", r#"map(x, 'x -> x.replace("a", x)')"#),
        doubling("frame('aaa', 1, 1)", r#"map(x, 'x -> x.replaceAll("a", x)')"#),
        "x = frame('ab', 1, 1e5); x = cbind(x, x, x, x, x, x, x, x, x, x, x, x); print(toString(x))".into(),
    ];
    scripts.iter().for_each(|script| assert_refused(script, "out of memory"));
}
