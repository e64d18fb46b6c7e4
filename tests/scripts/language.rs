//! What the parser and the checker accept and refuse.

use std::io;

use fusedml_codegen::ir::{self, Op, Program};
use fusedml_codegen::syntax::{MAX_NESTING, MAX_SCRIPT_BYTES};
use fusedml_codegen::{FileLoader, Loader, Options, Script, schedule};

use crate::{entries, folder};

fn check(text: &str) -> Result<Program, String> {
    check_with(text, &mut FileLoader::default(), &Options::default())
}

fn check_with(text: &str, loader: &mut dyn Loader, options: &Options) -> Result<Program, String> {
    fusedml_codegen::check(Script::new("s.dml", text), loader, options).map_err(|refusal| refusal.to_string())
}

#[track_caller]
fn assert_refused(text: &str, parts: &[&str]) {
    let report = check(text).err().unwrap_or_else(|| panic!("accepted: {text}"));
    assert!(parts.iter().all(|part| report.contains(part)), "wanted {parts:?} in\n{report}");
}

#[test]
fn errors_name_the_place_and_the_cause() {
    let cases: &[(&str, &[&str])] = &[
        ("total = 1\nprint(totl)", &["s.dml:2:7", "2 | print(totl)", "did you mean `total`?"]),
        ("x = colsums(seq(1, 2))", &["s.dml:1:5", "did you mean `colSums`?"]),
        ("x = matrix(0, rows=1, col=1)", &["no parameter `col`", "did you mean `cols`?"]),
        ("x = seq(from=1, from=2)", &["given twice"]),
        ("x = xgboost(1)", &["--lib"]),
        ("x = _design(seq(1, 2), 0)", &["no function `_design`"]),
        ("x = __slice(1)", &["no function `__slice`"]),
        ("x = federated(1)", &["leaves out SystemDS's builtin `federated`"]),
        ("x = print(1)", &["`print` gives no result"]),
        ("f = function() return (int y) { }", &["`y` is never assigned"]),
        ("f = function(int a = f()) return (int y) { y = a }\nf()", &["defaults are nested"]),
        ("f = function() { }\nf = function() { }", &["s.dml:2:1", "defined twice"]),
        ("f = function(float x) { }", &["expected a type"]),
        ("x = 1\ny = x[1]", &["cannot be indexed"]),
        ("x = sum(list(1))", &["expected a matrix, found a list"]),
        ("print(\"X: \" + seq(1, 2))", &["toString"]),
        ("x = 'é' + é", &["s.dml:1:11", "`é` has no meaning"]),
        ("x = \"open", &["s.dml:1:5", "never closed"]),
        ("if (TRUE) {\n  x = 1", &["s.dml:1:11", "never closed"]),
        ("x = 1\nif (x<-1) x = 2", &["write `< -`"]),
        ("x = 1:3", &["seq(a, b)"]),
        ("x = 99999999999999999999", &["too large"]),
        ("x = a\ny = x + 1\nz = b", &["`a` is not defined", "`b` is not defined"]),
    ];
    cases.iter().for_each(|(text, parts)| assert_refused(text, parts));
}

#[test]
fn what_systemds_finds_late_is_a_warning_in_a_function() {
    let program = check("f = function() { x = sql(1)\n x = order(by=1) }").unwrap();
    let warnings: Vec<_> = program.warnings.iter().map(|warning| warning.render(&program.sources)).collect();
    assert!(matches!(&warnings[..], [a, b] if a.contains("leaves out") && b.contains("s.dml:2:6")), "{warnings:?}");
}

#[test]
fn byte_order_marks_and_carriage_returns_are_white_space() {
    assert_refused("\u{feff}a = 1 # one\r\nb = a\r\nc = d\r\n", &["s.dml:3:5"]);
}

#[test]
fn parfor_runs_in_parallel_what_it_proves_independent() {
    let script = |body: &str| {
        format!("R = rand(rows=99, cols=99); k = nrow(R); s = 0\nparfor (i in 1:9) {{ {body} }}\nprint(sum(R) + s)")
    };
    let independent = [
        "R[i, ] = R[i, ] * nrow(R)",
        "R[1, 10 - i] = R[2, 3]",
        "R[i, 1] = R[i + 9, 1]",
        "R[2 * i, 1] = R[2 * i + 3, 1]",
        "first = (i - 1) * k + 1; R[first:min(first + k - 1, nrow(R)), ] = 0",
        "for (j in 1:k) R[(i - 1) * k + j, 1] = j",
        "R += i",
        "k = i; R[k, k] = 1",
    ];
    for body in independent {
        let program = check(&script(body)).unwrap();
        let main = &program.functions[program.entries[0]];
        let is_parallel = |node: ir::NodeId| matches!(main[node].op, Op::For { parallel: Some(_), .. });
        assert!(main.nodes_within(main.body).any(is_parallel), "{body}");
    }
    let dependent = [
        "R[1, 1] = i",
        "R[i, 1] = R[i + 8, 1]",
        "R[i, 1] = sum(R)",
        "R[i:i + 1, ] = i",
        "R[i / 2 + 1, 1] = i",
        "R[0.5 * i + 1, 1] = i",
        "R[i, 1] = 1; R[1, i] = 2",
        "for (j in 1:3) R[i + j, 1] = i",
        "R[min(i, 3), 1] = i",
        "R[max(i, 3), 1] = i",
        "R += R",
        "s += i",
        "s = i",
    ];
    dependent.iter().for_each(|body| assert_refused(&script(body), &["s.dml:2:", "check=0"]));
}

#[test]
fn nesting_and_size_have_limits() {
    let nests: [(&str, &str, &str, &str); 6] = [
        ("x = ", "(", "x", ")"),
        ("x = ", "abs(", "x", ")"),
        ("x = ", "x ^ ", "x", ""),
        ("", "if (x > 1) x = 1 else ", "x = 2", ""),
        ("", "while (x > 1) { y = x ", "x = y / 2", "}"),
        ("", "for (i in 1:x) ", "x = x / 2", ""),
    ];
    for (start, open, inner, close) in nests {
        let script =
            |depth| format!("x = time()\n{start}{}{inner}{}\nprint(x)", open.repeat(depth), close.repeat(depth));
        ir::verify(&check(&script(MAX_NESTING - 3)).unwrap()).unwrap();
        assert_refused(&script(5000), &["nested more than"]);
    }
    assert_refused(&"\n".repeat(MAX_SCRIPT_BYTES + 1), &["larger than the limit"]);
}

#[test]
fn long_scripts_and_long_expressions_need_no_deep_stack() {
    let sum = format!("x = time()\nprint(x{})", " + x".repeat(10_000));
    let lines: String = (1..25_000).map(|n| format!("v{n} = v{} + 1\nif (v{n} > 5) v{n} = 0\n", n - 1)).collect();
    for script in [sum, format!("v0 = time()\n{lines}print(v24999)")] {
        assert!(check(&script).unwrap().functions.values().any(|function| function.nodes.len() > 10_000));
    }
}

/// A library of one-line functions, which notes what it is asked for.
struct Library(Vec<String>);

impl Loader for Library {
    fn source(&mut self, _: &str, _: &str) -> io::Result<Option<Script>> {
        Ok(None)
    }

    fn builtin(&mut self, name: &str) -> io::Result<Option<Script>> {
        self.0.push(name.into());
        let text = format!("m_{name} = function(matrix[double] X) return (matrix[double] Y) {{ Y = X }}");
        Ok(Some(Script::new(format!("lib/{name}.dml"), text)))
    }
}

#[test]
fn a_library_is_read_lazily_and_comes_before_ours() {
    let mut library = Library(Vec::new());
    let options = Options { keep: vec!["kept".into()], ..Options::default() };
    let script = "X = imputeByMode(scale(scale(seq(1, 2))))\nX = eval(toString(X), X)";
    let program = check_with(script, &mut library, &options).unwrap();
    let files: Vec<_> = program.sources.files.values().map(|file| &file.name[..]).collect();
    assert_eq!(files[..3], ["s.dml", "<library>/preparation.dml", "lib/scale.dml"]);
    assert_eq!(library.0[..3], ["imputeByMode", "scale", "kept"]);
    assert!(program.callees_first().iter().any(|&id| program.functions[id].name == "kept"));
}

/// Splices pieces of the conformance cases into each other. `FUSEDML_FUZZ_CASES` sets how many times.
#[test]
fn damaged_scripts_are_refused_or_give_sound_ir() {
    let paths = ["core", "errors", "lists", "parfor"].map(|group| entries(&folder("conformance").join(group)));
    let paths = paths.iter().flatten().filter(|path| path.extension().is_some_and(|extension| extension == "dml"));
    let texts: Vec<_> = paths.map(|path| Script::read(path).unwrap().text).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..std::env::var("FUSEDML_FUZZ_CASES").map_or(1500, |count| count.parse().unwrap()) {
        let separators: &[char] = if random.bool() { &['\n'] } else { &[' ', '(', ')', '[', ']', ',', '\n'] };
        let [mut pieces, donor] =
            [(); 2].map(|()| texts[random.usize(..texts.len())].split_inclusive(separators).collect::<Vec<_>>());
        for _ in 0..random.usize(1..4) {
            let (at, from) = (random.usize(..pieces.len()), if random.bool() { &donor } else { &pieces });
            let piece = from[random.usize(..from.len())];
            pieces.splice(at..at + random.usize(..2), [piece]);
        }
        let text = pieces.concat();
        let outcome = std::panic::catch_unwind(|| match check(&text) {
            Ok(program) => ir::verify(&program).map(|()| _ = schedule::build(&program)),
            Err(report) => report.contains(".dml:").then_some(()).ok_or(report),
        });
        assert!(matches!(outcome, Ok(Ok(()))), "{outcome:?} for\n{text}");
    }
}
