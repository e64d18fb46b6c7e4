//! Privacy labels, from the `.mtd` files of inputs to those of outputs.

use std::fs;

use serde_json::Value as Json;

use crate::Sandbox;

const PRELUDE: &str = "
load = function(string path) return (matrix[double] X) { X = read(path) }
save = function(matrix[double] X, string path) { write(X, path) }
second = function(matrix[double] a, matrix[double] b) return (matrix[double] c) { c = b * 2 }
swap = function(matrix[double] a, matrix[double] b, int n) return (matrix[double] c) {
  if (n == 0) c = a else c = swap(b, a, n - 1)
}
P = read('p'); A = read('a'); N = read('n'); yes = sum(N) > 0
";

/// A statement that assigns `R`, and the label of `R`.
const CASES: &[(&str, &str)] = &[
    ("R = N + 1", ""),
    ("R = exp(P * N) + A", "Private"),
    ("R = t(A * 2 + N)", "PrivateAggregation"),
    ("R = P * 0", "Private"),
    ("R = sum(P * N)", "Private"),
    ("R = sum(A * N)", ""),
    ("R = colSums(A) + N", ""),
    ("R = A / rowSums(A)", "PrivateAggregation"),
    ("R = t(A) %*% (A %*% N[, 1])", ""),
    ("R = t(P) %*% (P %*% N[, 1])", "Private"),
    ("R = sum(N * log(P %*% t(N)))", "Private"),
    ("R = as.scalar(A[1, 1]) + 1", "PrivateAggregation"),
    ("R = N; R[1, ] = A[2, ]", "PrivateAggregation"),
    ("R = cumsum(rbind(N, A))", "PrivateAggregation"),
    ("L = list(N, P); R = as.matrix(L[2])", "Private"),
    ("R = as.frame(A)", "PrivateAggregation"),
    ("R = second(P, N)", ""),
    ("R = second(N, P)", "Private"),
    ("R = swap(N, A, 3)", "PrivateAggregation"),
    ("R = eval('second', list(N, P))", "Private"),
    ("R = load('n')", ""),
    ("R = load('a')", "PrivateAggregation"),
    ("R = N; S = N; for (i in 1:3) { R = S; S = P }", "Private"),
    ("R = N; while (sum(R) < sum(P) * 2) R = R + 1", "Private"),
    ("R = 0; if (sum(P) > 0) R = 1", "Private"),
    ("if (yes) R = read('n') else R = read('p')", ""),
    ("if (sum(P) > 0) R = read('n') else R = N", "Private"),
    ("R = N; for (i in 1:2) R = R + read(ifelse(i == 1, 'a', 'n'))", "PrivateAggregation"),
    ("R = P; i = 0; while (i < 2) { R = read('n'); i += 1 }", ""),
    ("R = N; parfor (i in 1:2) R[i, ] = colSums(read(ifelse(i == 1, 'p', 'n')))", "Private"),
    ("write(P + 1, 'between.npy'); R = read('between.npy')", "Private"),
];

impl Sandbox {
    fn with_labelled_inputs(script: &str) -> Self {
        let sandbox = Self::with(script);
        for (name, label) in [("p", "\"Private\""), ("a", "\"PrivateAggregation\""), ("n", "null")] {
            sandbox.write(name, "1,2\n3,4\n");
            sandbox.set_label(name, label);
        }
        sandbox
    }

    fn set_label(&self, name: &str, label: &str) {
        self.write(&format!("{name}.mtd"), &format!(r#"{{"format": "csv", "privacy": {label}}}"#));
    }

    fn label(&self, name: &str) -> String {
        let metadata: Json = serde_json::from_slice(&fs::read(self.path(&format!("{name}.mtd"))).unwrap()).unwrap();
        metadata["privacy"].as_str().unwrap_or_default().into()
    }
}

#[test]
fn no_plan_loses_a_label() {
    let cases = CASES.iter().enumerate().map(|(at, (case, _))| format!("{case}\nwrite(R, 'out{at}')\n"));
    let script = format!("{PRELUDE}{}save(A, 'saved'); save(N, 'plain')", cases.collect::<String>());
    let selectors = fusedml_codegen::fusion::Selector::ALL.map(|selector| format!("--fusion {}", selector.name()));
    for options in selectors.iter().map(String::as_str).chain(["--no-optimize", "--lineage"]) {
        let sandbox = Sandbox::with_labelled_inputs(&script);
        sandbox.run(&format!("s.dml --jit off {options}")).prints("");
        for (at, (case, label)) in CASES.iter().enumerate() {
            assert_eq!(sandbox.label(&format!("out{at}")), *label, "{case} with {options}");
        }
        assert_eq!(["saved", "plain"].map(|name| sandbox.label(name)), ["PrivateAggregation", ""]);
    }
}

#[test]
fn every_spelling_of_a_label_is_understood_or_refused() {
    let sandbox = Sandbox::with_labelled_inputs("write(read('p'), 'out')");
    for (spelling, label) in [
        ("true", "Private"),
        (r#""None""#, ""),
        (r#""private-aggregation""#, "PrivateAggregation"),
        (r#"{"privacy_level": "Private"}"#, "Private"),
        (
            r#"{"privacy_level": "None", "fine_grained_privacy": {"Private": [], "PrivateAggregation": [[[0], [1]]]}}"#,
            "PrivateAggregation",
        ),
    ] {
        sandbox.set_label("p", spelling);
        sandbox.run("s.dml").prints("");
        assert_eq!(sandbox.label("out"), label, "{spelling}");
    }
    sandbox.set_label("p", r#""Secret""#);
    sandbox.run("s.dml").fails(1, "p.mtd: the privacy label \"Secret\" is not supported");
}

#[test]
fn write_can_raise_a_label_and_cannot_lower_one() {
    let script = "write(1, 'up', privacy='Private'); write(read('p'), 'down', privacy='None')";
    let sandbox = Sandbox::with_labelled_inputs(script);
    sandbox.run("s.dml").prints("");
    assert_eq!(["up", "down"].map(|name| sandbox.label(name)), ["Private"; 2]);
}

#[test]
fn explain_shows_labels() {
    let sandbox = Sandbox::with_labelled_inputs("A = read('a')\nwrite(A * 2, 'cells')\nwrite(sum(A), 'total')");
    let plans = sandbox.run("explain s.dml").stdout;
    let labels =
        "# s.dml:1:5: read(\"a\") is PrivateAggregation\n# s.dml:2:1: write(\"cells\") is PrivateAggregation\n";
    assert!(plans.starts_with(labels) && !plans.contains("total\") is"), "{plans}");
}

#[test]
fn labels_add_nothing_to_a_computation() {
    let work = "for (i in 1:9) X = X * i + sum(X)";
    let hops = |script: &str| Sandbox::with(script).run("explain s.dml --stage hops").stdout;
    assert!(!hops(&format!("X = read('x')\n{work}\nprint(sum(X))")).contains("__"));
    assert!(!hops(&format!("X = seq(1, 9)\n{work}\nwrite(X, 'y')")).contains("__"));
    assert_eq!(hops(&format!("X = read('x')\n{work}\nwrite(X, 'y')")).matches("__").count(), 2);
}
