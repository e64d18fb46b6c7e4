//! Writes a random script, and works out each variable's value on the way.

use fastrand::Rng;

use super::ball::{Ball, Grid};

const UNARY: [&str; 13] =
    ["-", "!", "abs", "sign", "round", "floor", "ceil", "sqrt", "exp", "log", "tanh", "sin", "is.nan"];
const BINARY: [&str; 22] = [
    "+", "+", "-", "-", "*", "*", "*", "*", "/", "/", "%%", "%/%", "min", "max", "==", "!=", "<", "<=", ">", ">=", "&",
    "|",
];
/// Each one's name in the evaluator, and in DML over everything, rows and columns.
const AGGREGATES: [[&str; 4]; 6] = [
    ["sum", "sum", "rowSums", "colSums"],
    ["mean", "mean", "rowMeans", "colMeans"],
    ["min", "min", "rowMins", "colMins"],
    ["max", "max", "rowMaxs", "colMaxs"],
    ["prod", "prod", "rowProds", "colProds"],
    ["var", "var", "rowVars", "colVars"],
];

#[derive(Clone)]
pub struct Variable {
    /// Or a literal's text.
    pub name: String,
    pub value: Grid,
    pub is_scalar: bool,
    pub is_input: bool,
    pub is_used: bool,
}

pub struct Generator {
    rng: Rng,
    /// Few, so that shapes often match.
    extents: [usize; 4],
    has_specials: bool,
    pub variables: Vec<Variable>,
    pub script: String,
}

impl Generator {
    pub fn new(mut rng: Rng) -> Self {
        let mut extent = |choices: &[usize]| *rng.choice(choices).unwrap();
        let long = extent(&[0, 1, 2, 7, 8, 9, 16, 17, 31, 33, 40, 67]);
        let extents =
            [long, extent(&[1, 2, 4, 5, 8, 9, 13, 17, 24, 35]), extent(&[0, 1, 1, 2, 2, 3, 3, 4, 5, 8, 9]), 1];
        Self { extents, has_specials: rng.u8(..3) == 0, rng, variables: Vec::new(), script: String::new() }
    }

    pub fn add_statement(&mut self) {
        let x = self.any_matrix();
        let (rows, cols) = (x.value.rows, x.value.cols);
        match self.rng.u8(..34) {
            0..4 => _ = self.unary(&x),
            4..13 => {
                let (op, other) = (self.pick(&BINARY), self.broadcast(&x));
                _ = if self.rng.u8(..3) == 0 { self.binary(&other, op, &x) } else { self.binary(&x, op, &other) };
            }
            13 => {
                let exponent = literal(self.pick(&[2.0, 2.0, 3.0, 1.0, 0.0]));
                self.binary(&x, "^", &exponent);
            }
            14 => {
                let (yes, no) = (self.broadcast(&x), self.matrix(rows, cols));
                let value = Grid::cellwise([&x.value, &yes.value, &no.value], |[test, yes, no]| test.select(yes, no));
                self.assign(format!("ifelse({}, {}, {})", x.name, yes.name, no.name), value);
            }
            15..21 => self.aggregate(&x),
            21..23 => _ = self.times_any(&x),
            23..25 => _ = self.transposed_times_any(&x),
            25 => _ = self.transpose(&x),
            26 if rows * cols > 0 => self.slice(&x),
            27 | 32 => self.join(&x),
            33 if cols > 0 => self.join_columns(&x),
            28 if rows * cols > 0 => self.generate(&x),
            29 => self.interrupt(&x),
            _ => self.masked_product(&x),
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *self.rng.choice(choices).unwrap()
    }

    fn extent(&mut self) -> usize {
        self.pick(&self.extents.clone())
    }

    /// Mostly one of the latest variables that fit.
    fn reuse(&mut self, fits: impl Fn(&Variable) -> bool) -> Option<Variable> {
        let mut fitting = self.variables.iter_mut().rev().filter(|variable| fits(variable));
        let variable = fitting.find(|_| self.rng.u8(..5) < 3)?;
        variable.is_used = true;
        Some(variable.clone())
    }

    fn any_matrix(&mut self) -> Variable {
        let reused = self.reuse(|variable| !variable.is_scalar);
        reused.unwrap_or_else(|| self.input(self.extents[0], self.extents[1]))
    }

    fn matrix(&mut self, rows: usize, cols: usize) -> Variable {
        let reused = self.reuse(|x| !x.is_scalar && (x.value.rows, x.value.cols) == (rows, cols));
        reused.unwrap_or_else(|| self.input(rows, cols))
    }

    fn input(&mut self, rows: usize, cols: usize) -> Variable {
        let density = self.pick(&[1.0, 1.0, 1.0, 1.0, 0.5, 0.15, 0.15, 0.03, 0.0]);
        let (lowest, specials) =
            (self.pick(&[-8, -8, 1]), if self.has_specials { self.pick(&[0.0, 0.01, 0.1]) } else { 0.0 });
        let value = Grid::new(rows, cols, |_, _| {
            Ball::exact(match (self.rng.f64() < density, self.rng.f64() < specials) {
                (false, _) => 0.0,
                (true, true) => self.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]),
                (true, false) => f64::from(self.rng.i8(lowest..=8)) / 4.0,
            })
        });
        self.define(Variable { name: "X".into(), value, is_scalar: false, is_input: true, is_used: true })
    }

    fn scalar(&mut self) -> Variable {
        let number = self.pick(&[0.0, 1.0, 1.0, -1.0, 2.0, 0.5, -1.25, 3.0, 0.1]);
        let number =
            if self.has_specials && self.rng.u8(..12) == 0 { self.pick(&[f64::NAN, f64::INFINITY]) } else { number };
        self.reuse(|variable| variable.is_scalar).unwrap_or_else(|| literal(number))
    }

    /// An operand that broadcasts against `x`, or that `x` broadcasts against.
    fn broadcast(&mut self, x: &Variable) -> Variable {
        if self.rng.u8(..4) == 0 {
            return self.scalar();
        }
        let [rows, cols] = [x.value.rows, x.value.cols].map(|extent| match self.rng.u8(..4) {
            0 if extent == 1 => self.extent(),
            0 => 1,
            _ => extent,
        });
        self.matrix(rows, cols)
    }

    fn define(&mut self, mut variable: Variable) -> Variable {
        variable.name += &self.variables.len().to_string();
        self.variables.push(variable.clone());
        variable
    }

    fn assign(&mut self, expression: String, value: Grid) -> Variable {
        let variable =
            self.define(Variable { name: "v".into(), value, is_scalar: false, is_input: false, is_used: false });
        self.script += &format!("{} = {expression}\n", variable.name);
        variable
    }

    /// For a step inside one statement's pattern.
    fn consume(&mut self, variable: Variable) -> Variable {
        self.variables.iter_mut().for_each(|other| other.is_used |= other.name == variable.name);
        variable
    }

    fn unary(&mut self, x: &Variable) -> Variable {
        let op = self.pick(&UNARY);
        self.assign(format!("{op}({})", x.name), Grid::cellwise([&x.value], |[x]| x.unary(op)))
    }

    fn binary(&mut self, a: &Variable, op: &str, b: &Variable) -> Variable {
        let is_call = op.starts_with('m');
        let text =
            if is_call { format!("{op}({}, {})", a.name, b.name) } else { format!("{} {op} {}", a.name, b.name) };
        self.assign(text, Grid::cellwise([&a.value, &b.value], |[a, b]| a.binary(op, b)))
    }

    fn aggregate(&mut self, x: &Variable) {
        let is_sum = x.value.cells.is_empty() || self.rng.bool();
        let [op, all, by_row, by_col] = if is_sum { AGGREGATES[0] } else { self.pick(&AGGREGATES) };
        let (name, value) = match self.rng.u8(..10) {
            0 if !is_sum => ("rowIndexMax", x.value.by_row("index")),
            0..4 => (by_row, x.value.by_row(op)),
            4..7 => (by_col, x.value.transpose().by_row(op).transpose()),
            _ => (all, Grid::new(1, 1, |_, _| Ball::aggregate(op, &x.value.cells))),
        };
        self.assign(format!("{name}({})", x.name), value);
        self.variables.last_mut().unwrap().is_scalar = name == all;
    }

    fn transpose(&mut self, x: &Variable) -> Variable {
        self.assign(format!("t({})", x.name), x.value.transpose())
    }

    fn product(&mut self, a: &Variable, b: &Variable) -> Variable {
        self.assign(format!("{} %*% {}", a.name, b.name), a.value.product(&b.value))
    }

    fn times_any(&mut self, x: &Variable) -> Variable {
        let cols = self.extent();
        let right = self.matrix(x.value.cols, cols);
        self.product(x, &right)
    }

    fn transposed_times_any(&mut self, x: &Variable) -> Variable {
        let cols = self.extent();
        let mut pair = [x.clone(), self.matrix(x.value.rows, cols)];
        self.rng.shuffle(&mut pair);
        let [a, b] = pair;
        self.assign(format!("t({}) %*% {}", a.name, b.name), a.value.transpose().product(&b.value))
    }

    fn slice(&mut self, x: &Variable) {
        let [(rows, top, row_text), (cols, left, col_text)] = [x.value.rows, x.value.cols].map(|extent| {
            let length = self.extent().clamp(1, extent).max(if self.rng.bool() { extent - 1 } else { 1 });
            let first = self.rng.usize(..=extent - length);
            if self.rng.bool() {
                (extent, 0, String::new())
            } else {
                (length, first, format!("{}:{}", first + 1, first + length))
            }
        });
        let value = Grid::new(rows, cols, |row, col| x.value.at(top + row, left + col));
        self.assign(format!("{}[{row_text}, {col_text}]", x.name), value);
    }

    /// `cbind` or `rbind` of two or three matrices.
    fn join(&mut self, x: &Variable) {
        let is_down = self.rng.bool();
        let turn = |grid: &Grid| if is_down { grid.clone() } else { grid.transpose() };
        let (mut names, mut joined) = (x.name.clone(), turn(&x.value));
        for _ in 0..self.rng.usize(1..3) {
            let length = self.extent();
            let part = if is_down { self.matrix(length, joined.cols) } else { self.matrix(joined.cols, length) };
            names += &format!(", {}", part.name);
            joined.cells.extend(turn(&part.value).cells);
            joined.rows += length;
        }
        self.assign(format!("{}({names})", if is_down { "rbind" } else { "cbind" }), turn(&joined));
    }

    /// Some columns of a matrix, in any order.
    fn join_columns(&mut self, x: &Variable) {
        let picked: Vec<_> = (0..self.extent().clamp(2, 9)).map(|_| self.rng.usize(..x.value.cols)).collect();
        let parts: Vec<_> = picked.iter().map(|col| format!("{}[, {}]", x.name, col + 1)).collect();
        let value = Grid::new(x.value.rows, picked.len(), |row, col| x.value.at(row, picked[col]));
        self.assign(format!("cbind({})", parts.join(", ")), value);
    }

    /// A constant matrix or a sequence, combined with `x`.
    fn generate(&mut self, x: &Variable) {
        let (name, rows, cols) = (&x.name, x.value.rows, x.value.cols);
        let other = if self.rng.bool() {
            let cell = self.scalar();
            let value = Grid::new(rows, cols, |_, _| cell.value.at(0, 0));
            self.assign(format!("matrix({}, rows=nrow({name}), cols={cols})", cell.name), value)
        } else {
            self.assign(format!("seq(1, nrow({name}))"), Grid::new(rows, 1, |row, _| Ball::exact(row as f64 + 1.0)))
        };
        let (other, op) = (self.consume(other), self.pick(&BINARY));
        self.binary(x, op, &other);
    }

    /// A statement that no plan can hold.
    fn interrupt(&mut self, x: &Variable) {
        let name = &x.name;
        match self.rng.u8(..4) {
            0 => self.script += &format!("print(sum({name}))\n"),
            1 => self.script += &format!("if (sum({name} > 0) < 0) stop(\"unreachable\")\n"),
            2 if !x.value.cells.is_empty() => {
                let mut value = x.value.clone();
                value.cells[0] = Ball::exact(1.5);
                let updated = self.assign(name.clone(), value);
                self.script += &format!("{}[1, 1] = 1.5\n", updated.name);
            }
            _ => self.script += "assert(time() >= 0)\n",
        }
    }

    /// `x` with a function of a product of its shape, then perhaps a consumer.
    fn masked_product(&mut self, x: &Variable) {
        let (rows, cols, rank) = (x.value.rows, x.value.cols, self.extents[2]);
        let mut inner = match self.rng.u8(..4) {
            0 if rows == cols => self.product(x, x),
            0 | 1 => {
                let (w, h) = (self.matrix(rows, rank), self.matrix(rank, cols));
                self.product(&w, &h)
            }
            _ => {
                let (u, v) = (self.matrix(rows, rank), self.matrix(cols, rank));
                self.assign(format!("{} %*% t({})", u.name, v.name), u.value.product(&v.value.transpose()))
            }
        };
        for _ in 0..self.rng.u8(..3) {
            let (operand, op) = (self.consume(inner), self.pick(&["+", "-", "*"]));
            let other = if self.rng.bool() { x.clone() } else { self.scalar() };
            inner = if self.rng.bool() { self.unary(&operand) } else { self.binary(&operand, op, &other) };
        }
        let mask = if self.rng.u8(..3) == 0 { self.binary(x, "!=", &literal(0.0)) } else { x.clone() };
        let (mask, op, inner) = (self.consume(mask), self.pick(&["*", "*", "/"]), self.consume(inner));
        let masked = self.binary(&mask, op, &inner);
        match self.rng.u8(..4) {
            0 => return,
            1 => self.aggregate(&masked),
            2 => _ = self.times_any(&masked),
            _ => _ = self.transposed_times_any(&masked),
        }
        self.consume(masked);
    }
}

fn literal(number: f64) -> Variable {
    let value = Grid::new(1, 1, |_, _| Ball::exact(number));
    Variable {
        name: format!("({number:?})").replace("inf", "Inf"),
        value,
        is_scalar: true,
        is_input: false,
        is_used: true,
    }
}
