//! Random expressions that cannot fail. All their finite values are whole and small, so no order of summing rounds.

use fastrand::Rng;

/// Rows and columns: `1`, or the variable `n` or `m`.
pub type Shape = (&'static str, &'static str);

pub const EXTENTS: [&str; 3] = ["1", "n", "m"];
/// Each is declared at the start of the script and of every function.
pub const MATRICES: [(&str, Shape); 8] = [
    ("A", ("n", "m")),
    ("B", ("n", "m")),
    ("Q", ("m", "m")),
    ("u", ("n", "1")),
    ("v", ("n", "1")),
    ("w", ("m", "1")),
    ("r", ("1", "m")),
    ("c", ("1", "1")),
];
/// Their types change as the program runs.
pub const NUMBERS: [&str; 3] = ["s", "x", "k"];

pub struct Generator {
    pub rng: Rng,
    /// The counters of the loops around here, each with the extent that it runs over.
    pub counters: Vec<(String, &'static str)>,
}

impl Generator {
    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())].clone()
    }

    pub fn shape(&mut self) -> Shape {
        self.pick(&MATRICES).1
    }

    /// A valid position along an extent.
    pub fn index(&mut self, extent: &str) -> String {
        let counters = self.counters.iter().filter(|counter| counter.1 == extent).map(|counter| counter.0.clone());
        let mut options: Vec<_> =
            counters.flat_map(|i| [i.clone(), i.clone(), i.clone(), format!("{extent} + 1 - {i}")]).collect();
        options.push(self.pick(&["1", extent, if extent == "1" { "1" } else { "2" }]).to_owned());
        self.pick(&options)
    }

    pub fn number(&mut self, depth: u32) -> String {
        let inner = depth.saturating_sub(1);
        match self.rng.u8(..if depth == 0 { 6 } else { 15 }) {
            0 => self.pick(&["0", "1", "2", "(-1)", "0.0", "1.0", "3.0", "n"]).to_owned(),
            1 | 2 => self.pick(&NUMBERS).to_owned(),
            3 => self.counters.last().map_or("m".to_owned(), |counter| counter.0.clone()),
            4 | 5 => {
                let (name, (rows, cols)) = self.pick(&MATRICES);
                format!("as.scalar({name}[{}, {}])", self.index(rows), self.index(cols))
            }
            6..=8 => format!("({} {} {})", self.number(inner), self.pick(&["+", "-", "*"]), self.number(0)),
            9 => format!("{}({}, {})", self.pick(&["min", "max"]), self.number(inner), self.number(inner)),
            10 | 11 => {
                let shape = self.shape();
                format!("{}({})", self.pick(&["sum", "sum", "min", "max", "nrow", "length"]), self.matrix(shape, inner))
            }
            12 => format!("as.scalar({})", self.matrix(("1", "1"), inner)),
            13 => format!("ifelse({}, {}, {})", self.condition(inner), self.number(inner), self.number(inner)),
            _ => format!("as.scalar(L[{}])", self.pick(&["2", "\"number\""])),
        }
    }

    pub fn condition(&mut self, depth: u32) -> String {
        match self.rng.u8(..if depth == 0 { 6 } else { 8 }) {
            0 => self.pick(&["TRUE", "FALSE", "(n > 2)", "(mode == \"a\")", "(mode != \"b\")"]).to_owned(),
            1 | 2 => "flag".to_owned(),
            3..=5 => format!("({} {} {})", self.number(depth), self.pick(&["<", ">=", "==", "!="]), self.number(0)),
            6 => format!("(!{})", self.condition(depth - 1)),
            _ => format!("({} {} {})", self.condition(depth - 1), self.pick(&["&", "|"]), self.condition(depth - 1)),
        }
    }

    pub fn matrix(&mut self, shape @ (rows, cols): Shape, depth: u32) -> String {
        let (inner, any) = (depth.saturating_sub(1), self.pick(&EXTENTS));
        match self.rng.u8(..if depth == 0 { 5 } else { 20 }) {
            0 => self.constant(shape),
            1..=4 => self.leaf(shape),
            5..=8 => {
                let other = match self.rng.u8(..5) {
                    0 | 1 => self.number(0),
                    2 => self.matrix((rows, "1"), 0),
                    _ => self.matrix(shape, 0),
                };
                let mut operands = [self.matrix(shape, inner), other];
                self.rng.shuffle(&mut operands);
                format!("({} {} {})", operands[0], self.pick(&["+", "-", "*", "*", ">", "!=", "==", "&"]), operands[1])
            }
            9 => format!("{}({})", self.pick(&["abs", "-", "round", "rev", "sign"]), self.matrix(shape, inner)),
            10 => format!("(!{})", self.matrix(shape, inner)),
            11 | 12 => format!("t({})", self.matrix((cols, rows), inner)),
            13..=15 => format!("({} %*% {})", self.matrix((rows, any), inner), self.matrix((any, cols), 0)),
            16 | 17 if cols == "1" => {
                format!("row{}({})", self.pick(&["Sums", "Maxs"]), self.matrix((rows, any), inner))
            }
            16 | 17 if rows == "1" => {
                format!("col{}({})", self.pick(&["Sums", "Mins"]), self.matrix((any, cols), inner))
            }
            16 => format!("ifelse({}, {}, {})", self.condition(0), self.matrix(shape, inner), self.matrix(shape, 0)),
            _ => format!("ifelse({} > 0, {}, {})", self.leaf(shape), self.matrix(shape, inner), self.number(0)),
        }
    }

    fn constant(&mut self, (rows, cols): Shape) -> String {
        format!("matrix({}, {rows}, {cols})", self.pick(&["0", "1", "1", "2", "s"]))
    }

    fn leaf(&mut self, shape @ (rows, cols): Shape) -> String {
        let mut options = Vec::new();
        for (name, own) in MATRICES {
            if own == shape {
                options.extend([name.to_owned(), name.to_owned(), name.to_owned(), format!("{name}[1:{rows}, ]")]);
                options.extend((rows != "1").then(|| format!("rbind({name}[2:{rows}, ], {name}[1, ])")));
                options.extend((cols != "1").then(|| format!("cbind({name}[, 2:{cols}], {name}[, 1])")));
            } else if own == (cols, rows) {
                options.push(format!("t({name})"));
            } else if rows == "1" && own.1 == cols {
                options.push(format!("{name}[{}, ]", self.index(own.0)));
            } else if cols == "1" && own.0 == rows {
                options.push(format!("{name}[, {}]", self.index(own.1)));
            }
        }
        options.push(match shape {
            ("n", "m") => "as.matrix(L[1])".to_owned(),
            (_, "1") => format!("seq(1, {rows}, 1)"),
            _ => self.constant(shape),
        });
        self.pick(&options)
    }
}
