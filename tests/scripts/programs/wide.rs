//! Random programs on matrices of a few long rows, which the optimiser may turn on their side.

use fastrand::Rng;
use fusedml_codegen::{FileLoader, Options, Script};
use fusedml_runtime::Settings;

use super::{compare, unoptimised};
use crate::{run, seeds};

const INPUTS: &str = "X = rand(rows=3, cols=4099, seed=1); W = rand(rows=3, cols=3, seed=2) / 3
w = rand(rows=3, cols=1, seed=3); A = X / 2; B = 1 - X; v = colMeans(X)\n";

/// Each keeps its numbers positive and small, so that no sum cancels. `#` stands for any of the wide matrices.
const STATEMENTS: [&str; 22] = [
    "# = W %*% #",
    "# = tanh(W %*% # + w)",
    "# = # / (1 + colSums(#))",
    "# = max(# * #, v)",
    "# = ifelse(X > 0.5, #, 0.25)",
    "# = w %*% v",
    "# = matrix(0.5, 3, 4099)",
    "# = # / (1 + rowMaxs(#))",
    "# = #",
    "v = colMaxs(#)",
    "v = t(w) %*% # / 3",
    "v = sqrt(v + colMeans(#)) / 2",
    "W = # %*% t(#) / 20000",
    "w = # %*% t(v) / 5000",
    "w = rowMeans(#)",
    "print(sum(# * X))",
    "print(sum(# %*% t(X)))",
    "print(sum(rowIndexMax(# + seq(1, 3) * X)))",
    "print(as.scalar(#[2, 4000]))",
    "A[2, 7] = 0.5",
    "start = time()",
    "if (sum(w) < 9) C = W %*% #; print(sum(C))",
];

fn block(rng: &mut Rng, depth: usize) -> String {
    let line = |rng: &mut Rng| match rng.u8(..8) {
        0 if depth < 2 => format!("for (i{depth} in 1:{}) {{\n{}}}", rng.usize(1..20), block(rng, depth + 1)),
        1 if depth < 2 => format!("if (sum(w) > 1.3) {{\n{}}} else {{\n{}}}", block(rng, 2), block(rng, 2)),
        2 if depth == 0 => format!("k = 0\nwhile (k < 2 & max(A) < 99) {{\nk = k + 1\n{}}}", block(rng, 1)),
        _ => {
            // Those that a turned matrix would have to be turned back for are last, and rarer.
            let choices = if rng.bool() { STATEMENTS.len() - 5 } else { STATEMENTS.len() };
            let letters = STATEMENTS[rng.usize(..choices)].char_indices();
            letters
                .map(|(at, c)| if c == '#' { ['A', 'B', 'X'][rng.usize(..if at == 0 { 2 } else { 3 })] } else { c })
                .collect()
        }
    };
    (0..rng.usize(1..7)).map(|_| line(rng) + "\n").collect()
}

#[test]
fn turned_programs() {
    let (mut turned, on) = (0, Options::default());
    let off = unoptimised(&on);
    for seed in seeds(60) {
        let text = format!(
            "{INPUTS}{}print(sum(A * X) + sum(B) + sum(v * X) + sum(W * w))",
            block(&mut Rng::with_seed(seed), 0)
        );
        let script = Script::new("random.dml", text);
        let program = fusedml_codegen::optimized(script.clone(), &mut FileLoader::default(), &on).unwrap();
        turned += usize::from(program.trace().contains("turned"));
        let [fast, plain] = [&on, &off].map(|options| run(script.clone(), options, Settings::default(), Vec::new()));
        compare(fast, plain).unwrap_or_else(|fault| panic!("seed {seed}: {fault}\n{}\n{program}", script.text));
    }
    assert!(turned * 4 > seeds(60).count(), "only {turned} programs were turned");
}
