//! Kernels compiled at run time, their cache, and bundles. Whatever goes wrong with them, the answer is right.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use crate::{Outcome, Sandbox, outcome};

const SCRIPT: &str = "X = cumsum(matrix(1, ifdef($rows, 100), 3))\nprint(sum(abs(X - 7.5) / nrow(X) > 0.25))";
const ANSWER: &str = "204.0\n";
const SYNC: &str = "s.dml --jit sync --stats-json stats.json";
const COUNTS: [&str; 3] = ["rustc_calls", "kernels_compiled", "cache_hits"];

/// A sandbox whose cache holds the kernel crate and no kernel.
fn primed(script: &str) -> Sandbox {
    static FILES: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
        let first = Sandbox::with(SCRIPT);
        first.run(SYNC).prints(ANSWER);
        assert_eq!(first.counts(COUNTS), [1, 1, 0]);
        let kept = cached(&first).into_iter().filter(|file| !is_library(file));
        kept.map(|file| (file.file_name().unwrap().into(), fs::read(&file).unwrap())).collect()
    });
    let sandbox = Sandbox::with(script);
    fs::create_dir(sandbox.path("cache")).unwrap();
    set_mode(sandbox.path("cache"), 0o700);
    for (name, bytes) in &*FILES {
        fs::write(sandbox.path("cache").join(name), bytes).unwrap();
        set_mode(sandbox.path("cache").join(name), 0o600);
    }
    sandbox
}

fn cached(sandbox: &Sandbox) -> Vec<PathBuf> {
    fs::read_dir(sandbox.path("cache")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn is_library(file: &std::path::Path) -> bool {
    file.extension().is_some_and(|extension| extension == std::env::consts::DLL_EXTENSION)
}

fn set_mode(path: PathBuf, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

fn without_rustc(mut command: Command) -> Outcome {
    outcome(command.env("PATH", "/nonexistent").env_remove("RUSTC"))
}

/// A run in which no file of fusedml's own can pass 50 blocks. The signal for that kills it, unless `trap` says not.
fn with_small_files(sandbox: &Sandbox, trap: &str) -> Command {
    let real = std::env::var("RUSTC").unwrap_or("rustc".into());
    let rustc = sandbox.executable("rustc", &format!("ulimit -S -f unlimited; exec '{real}' \"$@\""));
    let mut command = sandbox.after(&format!("{trap} ulimit -c 0; ulimit -S -f 50"), SYNC);
    command.env("RUSTC", rustc);
    command
}

#[test]
fn a_second_run_finds_its_kernels_under_other_names_and_sizes_and_with_no_rustc() {
    let sandbox = primed(SCRIPT);
    sandbox.run(SYNC).prints(ANSWER);
    assert_eq!(sandbox.counts(COUNTS), [1, 1, 0]);
    sandbox.write("s.dml", &SCRIPT.replace('X', "renamed"));
    sandbox.run(&format!("{SYNC} rows=1000")).prints("2229.0\n");
    assert_eq!(sandbox.counts(COUNTS), [0, 0, 1]);
    without_rustc(sandbox.command(SYNC)).prints(ANSWER);
    assert_eq!(sandbox.counts(COUNTS), [0, 0, 1]);

    sandbox.run(&format!("{SYNC} --plan-cache constant")).prints(ANSWER);
    assert_eq!(sandbox.counts(COUNTS), [1, 1, 0]);
}

#[test]
fn another_compiler_builds_the_kernel_crate_first() {
    let (sandbox, real) = (Sandbox::with(SCRIPT), std::env::var("RUSTC").unwrap_or("rustc".into()));
    let rustc = sandbox.executable("rustc", &format!("[ \"$1\" = -vV ] && echo another; exec '{real}' \"$@\""));
    outcome(sandbox.command(SYNC).env("RUSTC", rustc)).prints(ANSWER);
    assert_eq!(sandbox.counts(COUNTS), [2, 1, 0]);
}

#[test]
fn changing_scalars_and_sizes_compile_few_kernels() {
    let sandbox =
        primed("s = 0\nfor (i in 1:1000) s = s + sum(abs(cumsum(matrix(1, i, 2)) * i - s / i) >= 0)\nprint(s)");
    sandbox.run(SYNC).prints("1001000.0\n");
    assert!((1..=3).contains(&sandbox.counts(["kernels_compiled"])[0]), "{}", sandbox.stats());
}

#[test]
fn scalar_loops_give_the_same_output_and_errors_on_both_tiers() {
    let script = "A = cumsum(matrix(1, 30, 1)); B = A; x = 0.5; n = 27; steps = 0; odd = FALSE\n\
        while (n != 1) { odd = n %% 2 == 1; if (odd) n = 3 * n + 1 else n = n %/% 2; steps = steps + 1 }\n\
        for (i in 2:nrow(A)) for (j in seq(i, 1, -3)) { x = sin(x) + exp(-x) ^ 1.5; A[i, 1] = as.scalar(A[j, 1]) / 3 + x }\n\
        R = matrix(0, 8, 1); parfor (i in 1:8) R[i, 1] = as.scalar(A[i, 1]) * i\n\
        print(steps + ' ' + odd + ' ' + x + ' ' + sum(A) + ' ' + sum(B) + ' ' + sum(R))\n\
        k = as.integer(as.scalar(B[$fault, 1]))\n\
        for (i in 1:99) { if (k == 1) x = x + as.scalar(A[i, 1]); if (k == 2) n = n * 7 + 1; for (j in seq(1, 2, k - 3)) x = x + j }\n\
        print(x + n)";
    let sandbox = primed(script);
    for (fault, words) in [(1, "[31, 1]"), (2, "64-bit"), (3, "step"), (4, "")] {
        let [compiled, interpreted] =
            [SYNC, "s.dml --jit off"].map(|line| sandbox.run(&format!("{line} fault={fault}")));
        compiled.fails(i32::from(fault < 4), words);
        assert!(compiled.stdout.starts_with("111 FALSE "), "{}", compiled.stdout);
        assert_eq!((compiled.stdout, compiled.stderr), (interpreted.stdout, interpreted.stderr));
        let [compiled, found, left] = sandbox.counts(["kernels_compiled", "cache_hits", "kernels_evaluated"]);
        assert!(compiled + found >= 3 && left == 0, "{}", sandbox.stats());
    }
}

#[test]
fn eight_processes_may_race_on_an_empty_cache() {
    let sandbox = Sandbox::with(SCRIPT);
    let start = || sandbox.command("s.dml --jit sync").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    for racer in std::array::from_fn::<_, 8, _>(|_| start()) {
        Outcome::from(racer.wait_with_output().unwrap()).prints(ANSWER);
    }
    sandbox.run(SYNC).prints(ANSWER);
    assert_eq!(sandbox.counts(COUNTS), [0, 0, 1]);
}

#[test]
fn a_kill_in_mid_write_leaves_nothing_that_is_loaded() {
    let sandbox = primed(SCRIPT);
    assert!(with_small_files(&sandbox, "").output().unwrap().status.signal().is_some());
    let is_partial = |file: &PathBuf| file.is_file() && file.to_string_lossy().contains(".fusedml-tmp-");
    assert!(cached(&sandbox).iter().any(is_partial));
    sandbox.run(SYNC).prints(ANSWER);
    assert_eq!(sandbox.counts(COUNTS), [1, 1, 0]);
}

#[test]
fn a_full_disk_is_told_of_once() {
    let sandbox = primed(SCRIPT);
    let before = cached(&sandbox).len();
    outcome(&mut with_small_files(&sandbox, "trap '' XFSZ;")).warns(ANSWER, "kernels are not compiled");
    assert_eq!(cached(&sandbox).len(), before);
}

#[test]
fn damaged_files_are_rebuilt() {
    let sandbox = primed(SCRIPT);
    sandbox.run(SYNC).prints(ANSWER);
    let truncate: fn(&mut Vec<u8>) = |bytes| bytes.truncate(bytes.len() / 3);
    let flip: fn(&mut Vec<u8>) = |bytes| bytes[40] ^= 4;
    for (damage, everything) in [(truncate, false), (flip, false), (flip, true), (truncate, true)] {
        for file in cached(&sandbox).into_iter().filter(|file| everything || is_library(file)) {
            let mut bytes = fs::read(&file).unwrap();
            damage(&mut bytes);
            fs::write(file, bytes).unwrap();
        }
        sandbox.run(SYNC).prints(ANSWER);
        assert_eq!(sandbox.counts(COUNTS), [1, 1, 0]);
    }
    sandbox.run(SYNC).prints(ANSWER);
    assert_eq!(sandbox.counts(COUNTS), [0, 0, 1]);
}

#[test]
fn a_failing_or_missing_rustc_is_told_of_once() {
    let sandbox = Sandbox::with(&format!("{SCRIPT}\nwhile (time() < 0) {{ }}\nprint(sum(X * X + 3))"));
    let answer = format!("{ANSWER}1015950.0\n");
    let rustc = sandbox.executable("rustc", "[ \"$1\" = -vV ] || { echo out of order >&2; exit 1; }");
    outcome(sandbox.command(SYNC).env("RUSTC", rustc)).warns(&answer, "out of order");
    assert_eq!(sandbox.counts(COUNTS), [1, 0, 0]);
    without_rustc(sandbox.command(SYNC)).warns(&answer, "rustc is not on the PATH");
}

#[test]
fn a_cache_that_others_can_write_to_is_not_used() {
    let sandbox = primed(SCRIPT);
    sandbox.run(SYNC).prints(ANSWER);
    set_mode(sandbox.path("cache"), 0o777);
    sandbox.run(SYNC).warns(ANSWER, "another user");
    assert_eq!(sandbox.counts(COUNTS), [1, 1, 0]);
    sandbox.run("cache list").fails(1, "another user");
}

#[test]
fn a_short_script_starts_no_rustc_and_a_hot_one_leaves_none_behind() {
    let sandbox = Sandbox::with(SCRIPT);
    let (pid, gate) = (sandbox.path("pid"), sandbox.path("gate"));
    let script = format!("echo $$ > '{}'; echo 1 > new; mv new '{}'; exec sleep 600", pid.display(), gate.display());
    let rustc = sandbox.executable("rustc", &script);
    outcome(sandbox.command("s.dml").env("RUSTC", &rustc)).prints(ANSWER);
    assert!(!pid.exists() && !sandbox.path("cache").exists());

    // The script stays hot until the compiler has started.
    sandbox.write("gate", "0\n");
    let script = "x = 0; started = 0\nwhile (started == 0) {\nfor (i in 1:100000) x = x + i %% 3\n\
                  started = sum(read('gate', format='csv')) }\nprint(x > 0)";
    sandbox.write("s.dml", script);
    outcome(sandbox.command("s.dml").env("RUSTC", rustc)).prints("TRUE\n");
    let is_alive = format!("kill -0 {}", fs::read_to_string(pid).unwrap());
    assert_ne!(outcome(sandbox.program("sh").args(["-c", &is_alive])).status, Some(0));
    assert_eq!(cached(&sandbox), [] as [PathBuf; 0]);
}

#[test]
fn clearing_the_cache_removes_only_our_own_files() {
    let sandbox = primed(SCRIPT);
    sandbox.run(SYNC).prints(ANSWER);
    let listed = sandbox.run("cache list").stdout;
    assert!(listed.contains("cell loop") && listed.contains("1 kernel,"), "{listed}");
    ["cache/libmine.so", "cache/notes.entry"].into_iter().for_each(|name| sandbox.write(name, "mine"));
    sandbox.run("cache clear").prints("removed 1 kernel\n");
    assert_eq!(cached(&sandbox).len(), 2);
}

#[test]
fn a_bundle_serves_several_scripts_at_any_size_and_level_with_no_toolchain() {
    let sandbox = primed(SCRIPT);
    sandbox.write("other.dml", "s = 0\nfor (i in 1:1000) s = s + i %% 7\nprint(s)");
    sandbox.run("compile s.dml other.dml --emit bundle").prints("");
    fs::remove_dir_all(sandbox.path("cache")).unwrap();
    for (line, answer) in [("s.dml rows=1000", "2229.0\n"), ("other.dml", "3003\n")] {
        for level in ["portable", "avx2", "avx512"] {
            let mut command = sandbox.command(&format!("{line} --bundle s.bundle --stats-json stats.json"));
            command.env("FUSEDML_SIMD", level);
            without_rustc(command).prints(answer);
            assert_eq!(sandbox.counts(["bundle_hits", "kernels_evaluated"]), [1, 0]);
        }
    }

    let bundle = fs::read(sandbox.path("s.bundle")).unwrap();
    let changed = |field: &str| {
        let at = bundle.windows(field.len()).position(|window| window == field.as_bytes()).unwrap() + field.len();
        [&bundle[..at], b"other", &bundle[at..]].concat()
    };
    let with = |bytes: &[u8]| {
        fs::write(sandbox.path("other.bundle"), bytes).unwrap();
        sandbox.run("s.dml --bundle other.bundle")
    };
    for (field, words) in [("fusedml-bundle ", "another version"), ("abi ", "another version"), ("target ", "platform")]
    {
        with(&changed(field)).warns(ANSWER, words);
    }
    with(&bundle[..1000]).fails(1, "damaged");
    with(SCRIPT.as_bytes()).fails(1, "not a bundle");
}

#[test]
fn a_bundle_of_the_first_release_still_opens() {
    let sandbox = Sandbox::with(SCRIPT);
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/fixtures/version-0.1.0.bundle.gz");
    let unpack = format!("gzip -dc '{fixture}' > old.bundle");
    let run = outcome(&mut sandbox.after(&unpack, "s.dml --bundle old.bundle --jit off --stats-json stats.json"));
    match sandbox.counts(["bundle_hits"]) {
        [0] => run.warns(ANSWER, "old.bundle is not used: it is for another"),
        _ => run.prints(ANSWER),
    }
}

#[test]
fn a_cache_that_cannot_be_written_or_loaded_from_is_told_of_once_and_leaves_no_litter() {
    let sandbox = primed(SCRIPT);
    fs::create_dir(sandbox.path("tmp")).unwrap();
    let run = |name, value| outcome(sandbox.command(SYNC).env("TMPDIR", sandbox.path("tmp")).env(name, value));
    // Permissions would not stop root.
    run("FUSEDML_CACHE_DIR", sandbox.path("s.dml/cache")).warns(ANSWER, "is not used");
    assert_eq!(sandbox.counts(COUNTS), [1, 1, 0]);
    // The loader refuses this library as it does one on a `noexec` mount.
    let real = std::env::var("RUSTC").unwrap_or("rustc".into());
    let rustc = sandbox.executable("rustc", &format!("[ \"$1\" = -vV ] && exec '{real}' -vV; echo text > out"));
    run("RUSTC", rustc).warns(ANSWER, "cannot load compiled code");
    assert!(sandbox.names("tmp").is_empty() && sandbox.names("cache").iter().all(|name| !name.starts_with('.')));
}
