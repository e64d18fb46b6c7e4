//! How a run ends.

use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};

use crate::{Outcome, Sandbox, outcome};

/// Starts the script as a terminal would: a shell that runs the tests in the background has them ignore Ctrl-C.
#[allow(unsafe_code)]
fn start(sandbox: &Sandbox) -> (Child, impl Iterator<Item = String>) {
    let mut command = sandbox.command("s.dml --jit off");
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            Ok(())
        });
    }
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    (child, lines)
}

#[test]
fn a_missing_script_is_named() {
    Sandbox::with("").run("absent.dml").fails(1, "cannot read absent.dml");
}

#[test]
fn a_fault_shows_its_line_and_its_callers_after_all_that_was_printed() {
    let script = "cell = function(matrix[double] X, int i) return (double x) { x = as.scalar(X[i, 1]) }\n\
                  down = function(int n) return (double x) { if (n > 0) x = down(n - 1) else x = cell(seq(1, 3), 4 + n) }\n\
                  for (i in 1:1000) print(i)\n\
                  parfor (i in 1:2) print(down(i))";
    let run = Sandbox::with(script).run("s.dml");
    run.fails(1, "1 | cell = function");
    assert_eq!(run.stdout.lines().count(), 1000);
    let lines = run.stderr.split("s.dml:").skip(1).map(|place| &place[..1]);
    assert_eq!(lines.collect::<Vec<_>>(), ["1", "2", "2", "4"], "{}", run.stderr);
}

#[test]
fn recursion_is_deep_and_has_a_limit() {
    let sandbox =
        Sandbox::with("f = function(int n) return (int x) { x = 0; if (n > 0) x = f(n - 1) + 1 }\nprint(f($n))");
    sandbox.run("s.dml n=9000").prints("9000\n");
    let run = sandbox.run("s.dml n=1000000");
    run.fails(1, "nested more than 10000 deep");
    assert!(run.stderr.lines().count() < 40, "{}", run.stderr);
    sandbox.write("s.dml", "f = function(int n) { parfor (i in 1:1) f(n + 1) }\nf(1)");
    sandbox.run("s.dml").fails(1, "nested more than 10000 deep");
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let sandbox = Sandbox::with("while (TRUE) print('line')");
    let (child, lines) = start(&sandbox);
    assert_eq!(lines.take(1000).count(), 1000);
    Outcome::from(child.wait_with_output().unwrap()).prints("");
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_a_fault() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    outcome(Sandbox::with("print(1)").command("s.dml").stdout(full)).fails(1, "cannot print");
}

#[test]
fn buffered_lines_arrive_while_a_script_computes_and_an_interrupt_ends_it() {
    let sandbox = Sandbox::with("for (i in 1:1000) print(i)\nwhile (time() >= 0) { }");
    let (mut child, mut lines) = start(&sandbox);
    assert_eq!(lines.nth(999).unwrap(), "1000");
    assert!(sandbox.program("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGINT));
}

#[test]
fn what_follows_a_read_is_planned_with_its_sizes_and_adds_no_caller_to_an_error() {
    // In the order of the text, the product would pass the memory limit.
    let script = "A = read('a'); B = read('b')\nfor (i in 1:2) { P = A %*% B %*% (A * i); print(median(P)) }\nprint(sum(A %*% A))";
    let sandbox = Sandbox::with(script);
    sandbox
        .write("w.dml", "A = matrix(1, 400000, 1); write(A, 'a', format='binary'); write(t(A), 'b', format='binary')");
    sandbox.run("w.dml").prints("");
    let run = sandbox.run("s.dml --memory 100M --jit off --stats-json stats.json");
    run.fails(1, "s.dml:3:");
    assert_eq!(run.stdout, "400000.0\n800000.0\n");
    assert!(!run.stderr.contains("called from") && sandbox.counts(["recompilations"]) != [0], "{}", run.stderr);
}
