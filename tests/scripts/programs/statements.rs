//! Random statements and functions, one statement on a line.

use fastrand::Rng;

use super::expressions::{Generator, MATRICES, NUMBERS};

const FUNCTIONS: usize = 3;
const SIGNATURE: &str = "(matrix[double] X, double x, boolean flag, string mode) return (matrix[double] A, double s)";
const DECLARATIONS: &str = "n = nrow(X); m = ncol(X); s = 0; k = 2; A = X; B = matrix(1, n, m); G = X[1, ]
Q = (t(X) %*% X) %% 5; u = X[, 1]; v = matrix(0, n, 1); w = t(X[2, ]); r = colMaxs(X); c = X[2, 2]
L = list(cells=B, number=k)
";

/// A script over the matrix `X`, which has at least two rows and two columns.
pub fn program(rng: Rng, statements: usize) -> String {
    let mut writer = Writer { g: Generator { rng, counters: Vec::new() }, functions: 0, names: 0 };
    let mut functions = String::new();
    for index in 0..FUNCTIONS {
        functions += &format!("f{index} = function{SIGNATURE} {{\n{DECLARATIONS}{}}}\n", writer.block(1));
        writer.functions += 1;
    }
    let mut text = format!("x = 1.0; flag = TRUE; mode = \"a\"\n{DECLARATIONS}");
    let shown = MATRICES.iter().map(|matrix| matrix.0).chain(["G", "as.matrix(L[1])"]).filter(|_| writer.g.rng.bool());
    let ending: String = shown.map(|name| format!("print(toString({name}))\n")).collect();
    let number = writer.g.pick(&NUMBERS);
    (0..statements).for_each(|_| text += &writer.statement(3));
    format!("{text}{ending}print({number})\n{functions}")
}

struct Writer {
    g: Generator,
    /// How many functions may be called.
    functions: usize,
    names: usize,
}

impl Writer {
    fn block(&mut self, depth: u32) -> String {
        (0..self.g.rng.usize(1..4)).map(|_| self.statement(depth)).collect()
    }

    fn fresh(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn statement(&mut self, depth: u32) -> String {
        let g = &mut self.g;
        let ((target, shape @ (rows, cols)), number) = (g.pick(&MATRICES), g.pick(&NUMBERS));
        let line = match g.rng.u8(..if depth == 0 { 18 } else { 30 }) {
            0 | 1 => format!("{target} = {} %% 7", g.matrix(shape, 3)),
            2 => format!("{target} = {}", g.matrix(shape, 0)),
            3 | 4 => format!("{number} = {} %% 9", g.number(3)),
            5 => format!("{number} = {}", g.number(0)),
            6 | 7 => format!("{target}[{}, {}] = {} %% 5", g.index(rows), g.index(cols), g.number(2)),
            8 => format!("{target}[{}, ] = {} %% 5", g.index(rows), g.matrix(("1", cols), 2)),
            9 => format!("{target}[, {}] = {} %% 5", g.index(cols), g.matrix((rows, "1"), 2)),
            10 => format!("flag = {}; mode = \"{}\"", g.condition(1), g.pick(&["a", "b"])),
            11 => format!("print(\"value \" + {})", g.number(3)),
            12 => format!("L = list(cells={}, number={})", g.matrix(("n", "m"), 0), g.number(0)),
            13 => {
                let (row, entry) = (g.matrix(("1", "m"), 0), g.number(0));
                g.pick(&[format!("G = rbind(G, {row})"), format!("L[2] = {entry}"), "now = time()".to_owned()])
            }
            14 => {
                let (test, row) = (g.condition(1), g.pick(&["3", "4", "k + 1"]));
                let stop = format!("if ({test} & {}) stop(\"stopped\")", g.condition(0));
                g.pick(&[stop, format!("if ({test}) print(sum(X[{row}, ]))"), "print(sum(X[1:3, ] * 2))".to_owned()])
            }
            15 => {
                let (value, uses) = (g.matrix(shape, 2), g.matrix(shape, 0));
                let (temporary, between) = (self.fresh("T"), self.statement(depth.saturating_sub(1)));
                let header = self.g.pick(&["if (flag)", "for (again in 1:2)", ""]);
                format!("{temporary} = {value}\n{between}{header} {target} = ({temporary} * {uses}) %% 7")
            }
            16 | 17 if self.functions > 0 => {
                let (callee, mode) = (g.rng.usize(..self.functions), g.pick(&["\"a\"", "\"b\"", "mode"]));
                let args = format!("{}, {}, {}, {mode}", g.matrix(("n", "m"), 0), g.number(0), g.condition(0));
                format!("[{}, {number}] = f{callee}({args})", g.pick(&["A", "B"]))
            }
            16 | 17 => format!("c = (c + {}) %% 7", g.matrix(("1", "1"), 2)),
            18 | 19 => format!("if ({}) {{\n{}}}", g.condition(2), self.block(depth - 1)),
            20 | 21 => {
                let test = g.condition(2);
                format!("if ({test}) {{\n{}}} else {{\n{}}}", self.block(depth - 1), self.block(depth - 1))
            }
            22 => {
                let (limit, test) = (g.pick(&["0", "2", "3", "min(k, 3)"]), g.condition(0));
                let (count, body) = (self.fresh("count"), self.block(depth - 1));
                format!("{count} = 0\nwhile ({count} < {limit} & {test}) {{\n{body}{count} = {count} + 1\n}}")
            }
            23 | 24 => {
                let range = g
                    .pick(&["1:1", "1:2", "3:1", "seq(1, n - 3, 1)", "seq(2, 1, 1)"])
                    .replace("n - 3", "min(n - 3, 2)");
                format!("for ({} in {range}) {{\n{}}}", self.fresh("round"), self.block(depth - 1))
            }
            25 | 26 => {
                let (range, step) = (g.pick(&["1:3", "1:59", "seq(90, 2, -3)"]), g.matrix(shape, 1));
                let total = g.pick(&["", &format!("; x = (x + sum({target})) %% 9")]).to_owned();
                let counter = self.fresh("step");
                format!("for ({counter} in {range}) {{ {target} = ({target} * 2 + {step} + {counter}) %% 7{total} }}")
            }
            _ => self.element_loop(depth),
        };
        line + "\n"
    }

    fn element_loop(&mut self, depth: u32) -> String {
        let (counter, extent) = (self.fresh("i"), self.g.pick(&["n", "m"]));
        let range = self.g.pick(&[format!("1:{extent}"), format!("2:{extent}"), format!("{extent}:1")]);
        self.g.counters.push((counter.clone(), extent));
        let g = &mut self.g;
        let (target, (rows, cols)) = g.pick(&MATRICES);
        let body = match g.rng.u8(..6) {
            0 => format!("x = x + {} %% 5\n", g.number(2)),
            1 => format!("s = {}(s, {})\n", g.pick(&["min", "max"]), g.number(0)),
            2 => format!("{target}[{}, {}] = {} %% 5\n", g.index(rows), g.index(cols), g.number(1)),
            3 => format!("{target}[{}, ] = {} %% 5\n", g.index(rows), g.matrix(("1", cols), 1)),
            4 if depth > 1 && g.counters.len() < 2 => self.element_loop(1) + "\n",
            _ => self.statement(0),
        };
        self.g.counters.pop();
        format!("for ({counter} in {range}) {{\n{body}}}\nx = x %% 9")
    }
}
