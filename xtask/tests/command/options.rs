//! Both spellings of the command line.

use crate::{Sandbox, outcome};

const CHAIN: &str = "X = rand(rows=300, cols=20, seed=1)\nprint(sum(X * X + X) > 0)";

#[test]
fn both_spellings_pass_arguments() {
    let sandbox = Sandbox::with("print($a + 1); print(ifdef($b, 'none'))");
    for line in [
        "run s.dml a=2 b=x=y",
        "s.dml a=2 b=x=y",
        "-f s.dml -nvargs a=2 b=x=y",
        "--threads 1 -exec singlenode -nvargs a=2 b=x=y -debug -f s.dml --fusion off",
        "--jit off run --memory 1GiB s.dml --nvargs a=2 b=x=y",
    ] {
        sandbox.run(line).prints("3\nx=y\n");
    }
    sandbox.run("-s print($1+$2);print($3) -args 1 -2.5 word --jit off").prints("-1.5\nword\n");
}

#[test]
fn a_misspelt_argument_gets_a_warning() {
    Sandbox::with("print(ifdef($rate, 1))").run("s.dml rat=2").warns("1\n", "does not read `$rat`");
}

#[test]
fn a_script_may_have_the_name_of_a_command() {
    let sandbox = Sandbox::with("");
    sandbox.write("check", "print(1)");
    sandbox.run("-f check").prints("1\n");
}

#[test]
fn a_wrong_call_has_status_2() {
    let sandbox = Sandbox::with("print(1)");
    for (line, words) in [
        ("", "Usage"),
        ("run", "SCRIPT"),
        ("explian s.dml", "'explain'"),
        ("s.dml --jit soon", "auto, sync, off"),
        ("s.dml --threads 0", "from 1 to"),
        ("s.dml --memory lots", "a size such as"),
        ("s.dml --lib nowhere", "nowhere"),
        ("s.dml word", "NAME=VALUE"),
        ("s.dml --unknown", "--unknown"),
        ("compile s.dml s.dml", "only a bundle"),
    ] {
        sandbox.run(line).fails(2, words);
    }
}

#[test]
fn statistics_name_the_source_line() {
    let sandbox = Sandbox::with(CHAIN);
    let run = sandbox.run("-f s.dml -stats 1 --stats-json stats.json");
    assert_eq!(run.stdout, "TRUE\n");
    assert_eq!(run.stderr.matches("s.dml:").count(), 1, "{}", run.stderr);
    let stats = sandbox.stats();
    assert_eq!(stats["fused"], serde_json::json!({"cell": 1, "multi_agg": 0, "row": 0, "outer": 0}));
    assert!(stats["peak_matrix_bytes"].as_u64().unwrap() >= 48_000);
    let hitters = stats["heavy_hitters"].as_array().unwrap();
    assert!(hitters.iter().any(|site| site["operator"] == "fused cell" && site["line"] == 2 && site["calls"] == 1));
}

#[test]
fn a_configuration_file_gives_defaults() {
    let sandbox = Sandbox::with(CHAIN);
    let settings =
        "<!-- <sysds.a>1</sysds.a> --><sysds.codegen.enabled>false</sysds.codegen.enabled><sysds.b/><sysds.c/>";
    sandbox.write("c.xml", &format!("<root>{settings}</root>"));
    for (options, passes) in [("", 0), ("--fusion cost", 1)] {
        sandbox
            .run(&format!("s.dml -config c.xml --stats-json stats.json {options}"))
            .warns("TRUE\n", ": sysds.b, sysds.c");
        assert_eq!(sandbox.stats()["fused"]["cell"], passes);
    }
    sandbox.run("s.dml -config s.dml").fails(1, "cannot read s.dml");
}

#[test]
fn a_seed_makes_unseeded_draws_repeat() {
    let sandbox = Sandbox::with("print(sum(rand(rows=3, cols=3)))");
    let [first, again, other] =
        ["-seed 7", "--seed 7", "-seed -8"].map(|seed| sandbox.run(&format!("s.dml {seed}")).stdout);
    assert!(first == again && first != other && !other.is_empty());
}

#[test]
fn a_library_comes_from_the_option_or_the_environment() {
    let sandbox = Sandbox::with("print(triple(2))");
    std::fs::create_dir(sandbox.path("lib")).unwrap();
    sandbox.write("lib/triple.dml", "s_triple = function(int x) return (int y) { y = 3 * x }");
    sandbox.run("s.dml --lib lib").prints("6\n");
    outcome(sandbox.command("s.dml").env("FUSEDML_LIB", "lib")).prints("6\n");
    outcome(sandbox.command("s.dml").env("SYSTEMDS_ROOT", "lib")).prints("6\n");
}

#[test]
fn check_and_explain_run_nothing() {
    let sandbox = Sandbox::with("stop('ran ' + ifdef($why, ''))");
    sandbox.run("check s.dml").prints("");
    assert!(sandbox.run("explain s.dml --stage instructions").stdout.contains("stop(\"ran \")"));
    let explained = sandbox.run("s.dml -explain runtime");
    explained.fails(1, "stop(\"ran \")");
    assert_eq!(explained.stdout, "");
    assert!(sandbox.run("completions bash").stdout.contains("--plan-cache"));
}

#[test]
fn systemds_builtins_get_its_order_of_unique_and_its_rounding_of_nan() {
    let body =
        r#"(matrix[double] X) return (string s) { s = toString(t(unique(X)), decimal=0) + round(sum(X) * NaN) }"#;
    let script = r#"X = matrix("3 1 4 2", 4, 1); print(intersect(X)); print(union(X)); print(own(X))"#;
    let sandbox = Sandbox::with(script);
    for name in ["intersect", "union", "own"] {
        sandbox.write(&format!("{name}.dml"), &format!("{name} = function{body}"));
    }
    sandbox.run("run s.dml --lib .").prints("1 4 2 3\n0.0\n3 1 4 2\n0.0\n1 2 3 4\nNaN\n");
}
