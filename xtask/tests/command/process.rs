//! How a run ends.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::{Outcome, Sandbox, outcome};

/// Starts the script as a terminal would: a shell that runs the tests in the background has them ignore Ctrl-C.
#[allow(unsafe_code)]
fn start(command: &mut Command) -> (Child, impl Iterator<Item = String> + use<>) {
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

/// Sends Ctrl-C once `is_ready` holds, and checks that it ends the process.
fn interrupt_when(mut child: Child, is_ready: impl Fn() -> bool) {
    while !is_ready() {
        assert!(child.try_wait().unwrap().is_none(), "{:?}", child.wait_with_output());
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGINT));
}

#[test]
fn a_missing_file_is_named() {
    let sandbox = Sandbox::with("print(1)\nprint(sum(read('absent.csv')))");
    sandbox.write("sourcing.dml", "source('absent.dml') as absent");
    let lines = [
        "absent.dml",
        "s.dml",
        "sourcing.dml",
        "compile absent.dml",
        "replay absent.lineage",
        "s.dml --bundle absent.bundle",
        "s.dml --config absent.xml",
    ];
    lines.into_iter().for_each(|line| sandbox.run(line).fails(1, "absent."));
    assert_eq!(sandbox.names("."), ["s.dml", "sourcing.dml"]);
}

#[test]
fn a_full_disk_leaves_the_old_file_and_no_other() {
    let sandbox = Sandbox::with("write(rand(rows=100, cols=100), 'out', format='csv')");
    sandbox.write("out", "old");
    let logreg = concat!("compile '", env!("CARGO_MANIFEST_DIR"), "/../examples/logreg.dml' --emit rust -o out");
    for line in ["s.dml --jit off", logreg] {
        outcome(&mut sandbox.after("trap '' XFSZ; ulimit -f 2", line)).fails(1, "cannot write out");
        assert_eq!(sandbox.names("."), ["out", "s.dml"]);
        assert_eq!(fs::read_to_string(sandbox.path("out")).unwrap(), "old");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_interrupt_in_a_write_keeps_the_old_file_and_all_that_was_printed() {
    let sandbox = Sandbox::with("for (i in 1:1000) print(i)\nwrite(seq(1, 9), 'out', format='csv')");
    sandbox.write("out", "old");
    // The write waits at the pipe for ever, with its data under a temporary name.
    let (child, lines) = start(&mut sandbox.after("mkfifo out.mtd", "s.dml --jit off"));
    interrupt_when(child, || sandbox.names(".").len() > 3);
    assert_eq!(lines.count(), 1000);
    assert_eq!(sandbox.names("."), ["out", "out.mtd", "s.dml"]);
    assert_eq!(fs::read_to_string(sandbox.path("out")).unwrap(), "old");
}

#[cfg(target_os = "linux")]
#[test]
fn an_interrupt_in_a_compilation_leaves_no_litter() {
    for option in ["--plan-cache adaptive", "--plan-cache off"] {
        let sandbox = Sandbox::with("print(sum(abs(rand(rows=9, cols=9) - 1)))");
        fs::create_dir(sandbox.path("tmp")).unwrap();
        let started = sandbox.path("started");
        let rustc = sandbox.executable("rustc", &format!("touch half '{}'; exec sleep 600", started.display()));
        let mut command = sandbox.after("mkdir -m 700 cache", &format!("s.dml --jit sync {option}"));
        let (child, _) = start(command.env("RUSTC", rustc).env("TMPDIR", sandbox.path("tmp")));
        interrupt_when(child, || started.exists());
        assert_eq!([sandbox.names("tmp"), sandbox.names("cache")].concat(), [""; 0]);
    }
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
fn a_closed_pipe_ends_the_run_quietly() {
    let sandbox = Sandbox::with("while (TRUE) print('line')");
    let (child, lines) = start(&mut sandbox.command("s.dml --jit off"));
    assert_eq!(lines.take(1000).count(), 1000);
    Outcome::from(child.wait_with_output().unwrap()).prints("");

    sandbox.write("warns.dml", "f = function() { x = sql(1) }");
    for line in ["explain s.dml", "compile s.dml --emit rust", "check warns.dml", "completions bash", "cache list"] {
        let (_, closed) = std::io::pipe().unwrap();
        let status = sandbox.command(line).stdout(closed.try_clone().unwrap()).stderr(closed).status().unwrap();
        assert_eq!(status.code(), Some(0), "{line}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_a_fault() {
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    outcome(Sandbox::with("print(1)").command("s.dml").stdout(full)).fails(1, "cannot print");
}

#[test]
fn buffered_lines_arrive_while_a_script_computes_and_an_interrupt_ends_it() {
    let sandbox = Sandbox::with("for (i in 1:1000) print(i)\nwhile (time() >= 0) { }");
    let (child, mut lines) = start(&mut sandbox.command("s.dml --jit off"));
    assert_eq!(lines.nth(999).unwrap(), "1000");
    interrupt_when(child, || true);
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
