//! Matrices larger than `--memory`.
#![cfg(target_os = "linux")]

use std::fs;

use crate::{Outcome, Sandbox, outcome};

/// 1.6 MB.
const X: &str = "X = rand(rows=4000, cols=50, seed=1)";

impl Sandbox {
    /// Runs with a scratch folder of its own, which must be left empty.
    fn spilling(&self, line: &str) -> Outcome {
        fs::create_dir_all(self.path("scratch")).unwrap();
        let outcome = outcome(self.command(line).args(["--jit", "off"]).env("FUSEDML_SCRATCH_DIR", "scratch"));
        assert_eq!(fs::read_dir(self.path("scratch")).unwrap().count(), 0);
        outcome
    }

    /// Runs under a shell's `ulimit`.
    fn limited(&self, limit: &str, line: &str, scratch: &str) -> Outcome {
        let mut shell = self.after(&format!("ulimit {limit}"), &format!("{line} --jit off --threads 1"));
        outcome(shell.env("FUSEDML_SCRATCH_DIR", scratch))
    }
}

#[test]
fn spilled_matrices_give_the_same_output() {
    let sandbox = Sandbox::with(&format!(
        "{X}
         for (i in 1:3) X = X * 2 + i
         X[7, ] = X[8, ]
         grown = matrix(0, 0, 50)
         for (i in 0:39) grown = rbind(grown, X[i * 100 + 1:i * 100 + 100, ])
         print(sum(grown != X) + ' ' + sum(cumsum(X)) + ' ' + sum(t(X) %*% rev(X[, 1])))"
    ));
    let in_memory = sandbox.spilling("s.dml").stdout;
    assert!(in_memory.starts_with("0.0 "), "{in_memory}");
    sandbox.spilling("s.dml --memory 500K --stats-json stats.json").prints(&in_memory);
    assert!(sandbox.counts(["peak_matrix_bytes"])[0] <= 500_000);
}

#[test]
fn a_mapped_input_takes_no_memory_and_is_never_changed() {
    let sandbox = Sandbox::with(&format!("{X}; write(X, 'x.npy'); print(sum(X))"));
    let sum = sandbox.spilling("s.dml --memory 500K").stdout;
    let bytes = fs::read(sandbox.path("x.npy")).unwrap();

    sandbox.write("s.dml", "print(sum(read('x.npy')))");
    outcome(sandbox.command("s.dml --memory 500K").env("FUSEDML_SCRATCH_DIR", "absent")).prints(&sum);

    sandbox.write(
        "s.dml",
        "A = read('x.npy'); A[1, 1] = 5
         B = read('x.npy'); for (i in 1:3) B[i, 2] = 6
         C = read('x.npy'); for (i in 1:3) C = C * 0 + 7
         D = read('x.npy'); D = rbind(D, matrix(8, 1, 50))
         print(max(A) + max(B) + max(C) + max(D))",
    );
    sandbox.spilling("s.dml --memory 500K").prints("26.0\n");
    assert!(fs::read(sandbox.path("x.npy")).unwrap() == bytes);

    sandbox.write("s.dml", "X = read('x.npy'); write(X * 0, 'x.npy'); print(sum(X)); print(sum(read('x.npy')))");
    sandbox.spilling("s.dml --memory 500K").prints(&format!("{sum}0.0\n"));
}

#[test]
fn what_fits_nowhere_is_an_error_with_its_line_and_size() {
    let sandbox = Sandbox::with("print(1)\nprint(sum(rand(rows=2000, cols=2000)))");
    for (run, cause) in [
        (sandbox.limited("-f 100", "s.dml --memory 10M", "."), "it has room for 0 MB"),
        (outcome(sandbox.command("s.dml --memory 10M").env("FUSEDML_SCRATCH_DIR", "absent")), "folder absent"),
    ] {
        ["needs 32 MB", "limit of 10 MB", "s.dml:2:", cause].iter().for_each(|words| run.fails(1, words));
    }
    sandbox.write("s.dml", &format!("{X}; print(sum(X)); stop('late')"));
    sandbox.spilling("s.dml --memory 500K").fails(1, "late");
}

#[test]
fn the_default_limit_respects_resource_limits() {
    let sandbox = Sandbox::with("print(sum(rand(rows=20000, cols=20000)))");
    for resource in ["-d", "-v"] {
        let run = sandbox.limited(&format!("{resource} 900000"), "s.dml", "absent");
        run.fails(1, "needs 3200 MB");
        let limit = run.stderr.split("a limit of ").nth(1).and_then(|rest| rest.split(' ').next()?.parse::<u32>().ok());
        assert!(limit.is_some_and(|limit| limit < 900), "{}", run.stderr);
    }
}
