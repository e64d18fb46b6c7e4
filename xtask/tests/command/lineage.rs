//! `--lineage`, `lineage` and `replay`.

use std::fs;

use crate::Sandbox;

const FIT: &str = "
source('noise.dml') as noise
X = read('x.csv')
unrelated = cumsum(X)
print(sum(unrelated))
write(unrelated, 'other')
w = rand(rows=3, cols=1) + sample(9, 3)
i = 0
while (i < $steps) {
  w = w - 0.01 * t(X) %*% (X %*% w) + noise::draw(3)
  i += 1
  write(w, 'w' + i + '.npy')
}
W = matrix(0, 3, 40)
parfor (j in 1:40) W[, j] = w + noise::draw(3)
write(W / sum(W * W), 'W.npy')
";

impl Sandbox {
    fn fitting() -> Self {
        let sandbox = Self::with(FIT);
        sandbox.write("noise.dml", "draw = function(int n) return (matrix[double] E) { E = rand(rows=n, cols=1) }");
        sandbox.write("x.csv", "0.1,0.2,0.3\n0.4,0.5,0.6\n");
        sandbox
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    #[track_caller]
    fn succeeds(&self, line: &str) {
        let run = self.run(line);
        assert_eq!((run.status, &*run.stderr), (Some(0), ""));
    }
}

#[test]
fn a_replay_gives_the_same_bits_and_has_no_other_effect() {
    for options in ["", "--fusion off --no-optimize", "--fusion all"] {
        let sandbox = Sandbox::fitting();
        sandbox.succeeds(&format!("s.dml steps=3 --lineage --threads 3 {options}"));
        ["s.dml", "noise.dml", "other"].iter().for_each(|name| fs::remove_file(sandbox.path(name)).unwrap());
        for name in ["w2.npy", "W.npy"] {
            sandbox.run(&format!("replay {name}.lineage -o again.npy --threads 1")).prints("");
            assert_eq!(sandbox.bytes("again.npy"), sandbox.bytes(name), "{name} with {options}");
        }
        assert!(!sandbox.path("other").exists());
    }
}

#[test]
fn the_trace_is_the_same_under_every_plan() {
    let sandbox = Sandbox::fitting();
    let trace = |options: &str| {
        sandbox.succeeds(&format!("s.dml steps=2 --lineage {options}"));
        sandbox.text("W.npy.lineage")
    };
    let first = trace("--seed 1 --no-optimize");
    for selector in fusedml_codegen::fusion::Selector::ALL {
        assert_eq!(trace(&format!("--seed 1 --fusion {}", selector.name())), first);
    }
    assert_ne!(trace(""), trace(""), "each run has a seed of its own");
}

#[test]
fn no_two_draws_share_a_seed() {
    let sandbox = Sandbox::with(
        "f = function(matrix[double] E = rand(rows=1, cols=1)) return (matrix[double] R) {
           R = rbind(E, rand(rows=1, cols=1))
         }
         R = matrix(0, 0, 1)
         for (i in 1:4) { j = 0; while (j < 4) { R = rbind(R, f(), f()); j += 1 } }
         write(countDistinct(R), 'count')
         print(sum(rand(rows=2, cols=2, seed=7)) + sum(sample(99, 5, 7)))",
    );
    let seeded = sandbox.run("s.dml").stdout;
    sandbox.run("s.dml --lineage").prints(&seeded);
    assert_eq!(sandbox.text("count").trim().parse(), Ok(64.0));
}

#[test]
fn a_loop_is_stored_once() {
    let sandbox = Sandbox::with("s = 0.0\nfor (i in 1:$n) s = s + sum(rand(rows=1, cols=1))\nwrite(s, 's')");
    let lines = [2, 5000].map(|n| {
        sandbox.succeeds(&format!("s.dml n={n} --lineage --jit off"));
        sandbox.text("s.lineage").lines().count()
    });
    assert_eq!(lines[0], lines[1]);
    sandbox.run("replay s.lineage --jit off").prints(&sandbox.text("s"));
}

#[test]
fn lineage_gives_the_steps_behind_one_value() {
    let sandbox = Sandbox::fitting();
    sandbox.write("s.dml", "X = read('x.csv'); Y = cumsum(X); write(Y, 'y'); print(lineage(exp(t(X))))");
    let text = sandbox.run("s.dml").stdout;
    assert!(["read(", "t(", "exp(", "input \"x.csv\": 24 bytes"].iter().all(|step| text.contains(step)), "{text}");
    assert!(!text.contains("cumsum") && !sandbox.path("y.lineage").exists(), "{text}");
}

#[test]
fn what_cannot_be_replayed_is_refused() {
    let sandbox = Sandbox::fitting();
    sandbox.succeeds("s.dml steps=1 --lineage");
    let trace = sandbox.text("W.npy.lineage");
    for (text, words) in [
        (trace.replace("0.01", "0.02"), "is damaged"),
        (trace[..trace.len() / 2].into(), "is damaged"),
        (trace.replacen("lineage 1", "lineage 2", 1), "of version 2"),
        (FIT.into(), "not a lineage trace"),
    ] {
        sandbox.write("bad", &text);
        sandbox.run("replay bad").fails(1, words);
    }
    sandbox.write("W.npy.mtd", &sandbox.text("W.npy.mtd").replace("\"value\": \"", "\"value\": \"0"));
    sandbox.run("replay W.npy.lineage").fails(1, "bits differ");
    sandbox.write("x.csv", "0.1,0.2,0.3\n0.4,0.5,0.7\n");
    sandbox.run("replay W.npy.lineage").fails(1, "x.csv or its .mtd file has changed");

    sandbox.write("s.dml", "write(time(), 'now')");
    sandbox.succeeds("s.dml --lineage");
    sandbox.run("replay now.lineage").fails(1, "depends on `time()`");
}

#[test]
fn text_stays_text() {
    let sandbox = Sandbox::with("write($text + '\\n\"}', 'out')");
    sandbox.succeeds("s.dml --lineage text=\");stop('é\\");
    sandbox.run("replay out.lineage").prints(&sandbox.text("out"));
}

#[test]
fn a_trace_never_outlives_its_value() {
    let sandbox = Sandbox::with("write(1, 'out')");
    sandbox.succeeds("s.dml --lineage");
    assert!(sandbox.path("out.lineage").exists());
    sandbox.succeeds("s.dml");
    assert!(!sandbox.path("out.lineage").exists());

    fs::create_dir(sandbox.path("out.lineage")).unwrap();
    sandbox.write("s.dml", "write(2, 'out')");
    sandbox.run("s.dml --lineage").fails(1, "cannot write");
    assert_eq!(sandbox.text("out"), "1\n");
}

/// The fixture was made by the first release that wrote traces, and is never made again.
#[test]
fn a_trace_of_version_1_still_replays() {
    let sandbox = Sandbox::fitting();
    sandbox.write("old.lineage", include_str!("fixtures/version-1.lineage"));
    sandbox.run("replay old.lineage").prints(include_str!("fixtures/version-1.csv"));
}
