//! What `explain` shows, and what the planner promises of its plans.

use fusedml_codegen::explain::{Format, Stage, render};
use fusedml_codegen::ir::{Dim, Op, Program, Stamp};
use fusedml_codegen::{Entry, FileLoader, Options, Script, fusion};
use fusedml_kernel::Plan;

fn optimized(name: &str, text: &str) -> Program {
    let inputs = ["X", "Y", "Z"].map(|name| (name.into(), Stamp::matrix(Dim::Const(100_000), Dim::Const(100))));
    let options = Options { entry: Entry::Script { inputs: inputs.into(), outputs: Vec::new() }, ..Options::default() };
    let program = fusedml_codegen::optimized(Script::new(name, text), &mut FileLoader::default(), &options);
    program.unwrap_or_else(|diagnostics| panic!("{diagnostics}"))
}

fn explain(text: &str, stage: Stage, format: Format) -> String {
    render(&optimized("model.dml", text), &fusion::Options::default(), stage, format)
}

fn plans(text: &str) -> Vec<Plan> {
    let mut program = optimized("model.dml", text);
    fusion::run(&mut program, &fusion::Options::default());
    let main = &program.functions[program.entries[0]];
    let plan = |node| if let Op::Fused(fused) = &main.nodes[node].op { Some(fused.plan.clone()) } else { None };
    main.nodes_within(main.body).filter_map(plan).collect()
}

#[test]
fn equal_plans_are_equal_whatever_their_names_and_order() {
    let first = plans("D = X - Y; a = sum(D * Z); b = max(abs(D)); print(a + b)");
    assert_eq!(first.len(), 1);
    assert_eq!(first, plans("E = Z - X; top = max(abs(E)); total = sum(E * Y); print(top / total)"));
    assert_ne!(first, plans("D = X - Y; a = sum(D * X); b = max(abs(D)); print(a + b)"));
}

#[test]
fn the_memo_table_keeps_only_plans_that_might_be_chosen() {
    let memo = explain(
        "A = exp(X); B = A * Y; r = rowSums(B); s = sum(A); print(s); print(toString(r))",
        Stage::Memo,
        Format::Text,
    );
    let entries = |name: &str| {
        let line = memo.lines().find(|line| line.starts_with(name)).unwrap();
        line.split("  ").skip(1).map(str::trim).filter(|entry| !entry.is_empty()).collect::<Vec<_>>()
    };
    // A is shared, so B may read it or compute it. B is not, so nothing reads it.
    assert_eq!(entries("B ="), ["cell()", "cell(A)"]);
    assert_eq!(entries("r ="), ["cell(B).", "row(B)"]);
    assert_eq!(entries("s ="), ["multi_agg().", "cell(A).", "multi_agg(A)."]);
}

#[test]
fn plans_say_what_moves_and_why_a_result_is_stored() {
    let text = explain("A = exp(X) * Y\nprint(toString(cumsum(A)))", Stage::Plans, Format::Text);
    assert!(text.contains("moves 240 MB, against 400 MB unfused"), "{text}");
    assert!(text.contains("A = exp(X) * Y  # 100000 x 100: used by `cumsum` at line 2"), "{text}");
}

#[test]
fn a_script_stays_text_in_every_format() {
    let program = optimized("<b>\"x\".dml", "print(\"</pre><img src=x>&lt;\" + sum(X * (Y < 1)))");
    for stage in Stage::ALL {
        let page = render(&program, &fusion::Options::default(), stage, Format::Html);
        assert!(!page.contains("<img") && !page.contains("<b>"));
        assert!(page.contains("&lt;/pre&gt;&lt;img src=x&gt;&amp;lt;"));
        let graph = render(&program, &fusion::Options::default(), stage, Format::Dot);
        assert!(graph.contains(" -> ") && !graph.contains("\"x\""), "{graph}");
    }
}

#[test]
fn a_long_chain_is_cut_into_plans_of_bounded_size() {
    let plans = plans(&format!("A = X\n{}print(sum(A))", "A = abs(A - Y) * A\n".repeat(400)));
    let operators = |plan: &Plan| plan.terms.iter().filter(|term| term.is_cellwise()).count();
    assert_eq!(plans.iter().map(operators).sum::<usize>(), 1200);
    assert!((3..=6).contains(&plans.len()), "{} plans", plans.len());
}
