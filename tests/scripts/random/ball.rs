//! A naive dense evaluator that shares no code with the product. Each cell is a ball: a value, and how far from it
//! rounding and reordering may take a right answer.

/// Several times the rounding error of any one operator, or of a sum of these sizes.
const ROUNDING: f64 = 1e-13;

#[derive(Clone, Copy, Debug)]
pub struct Ball {
    /// A zero is negative where its sign is not certain.
    pub value: f64,
    pub radius: f64,
}

impl Ball {
    /// Any answer passes, as where rounding decides a comparison.
    pub const UNKNOWN: Self = Self { value: 0.0, radius: f64::INFINITY };

    pub fn exact(value: f64) -> Self {
        Self { value, radius: 0.0 }
    }

    /// A computed value. Small multiples of a power of two stay exact in any order of evaluation.
    fn rounded(value: f64, radius: f64, magnitude: f64) -> Self {
        if radius.is_nan() || radius > 1e100 {
            Self::UNKNOWN
        } else if !value.is_finite() {
            Self::exact(value)
        } else if value != 0.0 && !(1e-100..1e100).contains(&value.abs()) {
            Self::UNKNOWN
        } else {
            let is_exact = radius == 0.0 && is_dyadic(magnitude) && is_dyadic(value);
            Self {
                value: if value == 0.0 { -0.0 } else { value },
                radius: if is_exact { 0.0 } else { radius + ROUNDING * magnitude },
            }
        }
    }

    pub fn is_known(self) -> bool {
        self.radius.is_finite()
    }

    pub fn holds(self, x: f64) -> bool {
        !self.is_known()
            || x == self.value
            || x.is_nan() && self.value.is_nan()
            || (x - self.value).abs() <= self.radius
    }

    /// Whether rounding leaves open which side of `x` it is on.
    fn straddles(self, x: Self) -> bool {
        let radius = self.radius + x.radius;
        radius > 0.0 && (self.value - x.value).abs() <= radius
    }

    fn is_near_zero(self) -> bool {
        self.straddles(Self::exact(0.0))
    }

    fn ends(self) -> [f64; 2] {
        if self.radius == 0.0 { [self.value; 2] } else { [self.value - self.radius, self.value + self.radius] }
    }

    fn map(self, other: Self, f: impl Fn(f64, f64) -> f64) -> Self {
        if !self.is_known() || !other.is_known() {
            return Self::UNKNOWN;
        }
        let value = f(self.value, other.value);
        let corners = self.ends().into_iter().flat_map(|a| other.ends().map(|b| f(a, b)));
        let moved = corners.filter(|&corner| corner != value && !(corner.is_nan() && value.is_nan()));
        Self::rounded(value, moved.map(|corner| (corner - value).abs()).sum::<f64>().abs(), value.abs())
    }

    pub fn unary(self, op: &str) -> Self {
        let is_fragile = match op {
            "!" | "sign" | "sqrt" | "log" => self.is_near_zero(),
            "sin" => self.radius > 1e-6,
            _ => false,
        };
        let f = |x: f64, _| match op {
            "-" => -x,
            "!" => f64::from(x == 0.0),
            "abs" => x.abs(),
            "sign" if x == 0.0 => 0.0,
            "sign" => x.signum(),
            "round" => (x + 0.5).floor(),
            "floor" => x.floor(),
            "ceil" => x.ceil(),
            "sqrt" => x.sqrt(),
            "exp" => x.exp(),
            "log" => x.ln(),
            "tanh" => x.tanh(),
            "sin" => x.sin(),
            "is.nan" => f64::from(x.is_nan()),
            _ => unreachable!("{op}"),
        };
        let mut result = if is_fragile || op == "round" && self.value.abs() > 1e15 {
            Self::UNKNOWN
        } else {
            self.map(Self::exact(0.0), f)
        };
        // Vector maths may miss by an ulp even where the true value is round.
        if ["exp", "log", "tanh", "sin"].contains(&op) && result.value.is_finite() {
            result.radius += ROUNDING * result.value.abs();
        }
        result
    }

    pub fn binary(self, op: &str, other: Self) -> Self {
        let (a, b) = (self, other);
        let has_unsigned_divisor = b.value == 0.0 && b.value.is_sign_negative() && a.value != 0.0;
        let is_fragile = match op {
            "/" | "%/%" => b.is_near_zero() || has_unsigned_divisor || b.value == 0.0 && a.is_near_zero(),
            "%%" => a.radius + b.radius > 0.0,
            "==" | "!=" => a.straddles(b),
            "&" | "|" => a.is_near_zero() || b.is_near_zero(),
            _ => false,
        };
        let f = |a: f64, b: f64| match op {
            "+" => a + b,
            "-" => a - b,
            "*" => a * b,
            "/" => a / b,
            "^" => a.powf(b),
            "%/%" => (a / b).trunc(),
            "%%" => a - (a / b).trunc() * b,
            "min" | "max" if a.is_nan() || b.is_nan() => f64::NAN,
            "min" => a.min(b),
            "max" => a.max(b),
            "==" => f64::from(a == b),
            "!=" => f64::from(a != b),
            "<" => f64::from(a < b),
            "<=" => f64::from(a <= b),
            ">" => f64::from(a > b),
            ">=" => f64::from(a >= b),
            "&" => f64::from(a != 0.0 && b != 0.0),
            "|" => f64::from(a != 0.0 || b != 0.0),
            _ => unreachable!("{op}"),
        };
        if is_fragile { Self::UNKNOWN } else { a.map(b, f) }
    }

    /// A term of a matrix product. Fused multiply-add keeps what rounding drops, as from `1.25 * 0.1`.
    fn unrounded_times(self, other: Self) -> Self {
        let term = self.binary("*", other);
        let dropped = self.value.mul_add(other.value, -term.value).abs();
        Self { radius: term.radius + if dropped.is_finite() { dropped } else { 0.0 }, ..term }
    }

    pub fn select(self, yes: Self, no: Self) -> Self {
        match self.is_near_zero() || !self.is_known() {
            true => Self::UNKNOWN,
            false if self.value != 0.0 => yes,
            false => no,
        }
    }

    pub fn aggregate(op: &str, cells: &[Self]) -> Self {
        if cells.iter().any(|cell| !cell.is_known()) {
            return Self::UNKNOWN;
        }
        let count = Self::exact(cells.len() as f64);
        let fold = |op| cells.iter().copied().reduce(|a, b| a.binary(op, b)).unwrap();
        let finite = || cells.iter().map(|cell| cell.value.abs()).filter(|value| value.is_finite());
        match op {
            "sum" => {
                let total = |part: fn(&Self) -> f64| cells.iter().map(part).sum::<f64>();
                Self::rounded(total(|cell| cell.value), total(|cell| cell.radius).abs(), finite().sum::<f64>().abs())
            }
            "mean" => {
                let mean = Self::aggregate("sum", cells).binary("/", count);
                Self {
                    radius: mean.radius + if mean.value.is_finite() { ROUNDING * mean.value.abs() } else { 0.0 },
                    ..mean
                }
            }
            "min" | "max" => fold(op),
            // In some order, the product might overflow.
            "prod" if finite().filter(|&value| value > 0.0).map(|value| value.log10().abs()).sum::<f64>() > 90.0 => {
                Self::UNKNOWN
            }
            "prod" => fold("*"),
            "var" if finite().count() < cells.len().max(2) => Self::UNKNOWN,
            "var" => {
                let mean = Self::aggregate("mean", cells);
                let squares: Vec<_> =
                    cells.iter().map(|cell| cell.binary("-", mean).binary("^", Self::exact(2.0))).collect();
                let variance = Self::aggregate("sum", &squares).binary("/", Self::exact(count.value - 1.0));
                Self {
                    radius: variance.radius + ROUNDING * finite().map(|value| value * value).sum::<f64>(),
                    ..variance
                }
            }
            "index" if cells.iter().any(|cell| cell.radius > 0.0 || cell.value.is_nan()) => Self::UNKNOWN,
            "index" => {
                let largest = fold("max");
                let last = cells.iter().rposition(|cell| cell.value == largest.value);
                last.filter(|_| largest.is_known()).map_or(Self::UNKNOWN, |at| Self::exact(at as f64 + 1.0))
            }
            _ => unreachable!("{op}"),
        }
    }
}

fn is_dyadic(x: f64) -> bool {
    x.abs() < 1e6 && (x * 4096.0).fract() == 0.0
}

/// A matrix, or as 1 x 1 a scalar.
#[derive(Clone)]
pub struct Grid {
    pub rows: usize,
    pub cols: usize,
    pub cells: Vec<Ball>,
}

impl Grid {
    pub fn new(rows: usize, cols: usize, mut cell: impl FnMut(usize, usize) -> Ball) -> Self {
        Self { rows, cols, cells: (0..rows * cols).map(|at| cell(at / cols, at % cols)).collect() }
    }

    /// An extent of 1 broadcasts.
    pub fn at(&self, row: usize, col: usize) -> Ball {
        self.cells[row % self.rows * self.cols + col % self.cols]
    }

    pub fn cellwise<const N: usize>(operands: [&Self; N], f: impl Fn([Ball; N]) -> Ball) -> Self {
        let extent = |of: fn(&Self) -> usize| operands.into_iter().map(of).find(|&extent| extent != 1).unwrap_or(1);
        Self::new(extent(|x| x.rows), extent(|x| x.cols), |row, col| f(operands.map(|x| x.at(row, col))))
    }

    pub fn transpose(&self) -> Self {
        Self::new(self.cols, self.rows, |row, col| self.at(col, row))
    }

    pub fn by_row(&self, op: &str) -> Self {
        Self::new(self.rows, 1, |row, _| Ball::aggregate(op, &self.cells[row * self.cols..][..self.cols]))
    }

    pub fn product(&self, other: &Self) -> Self {
        Self::new(self.rows, other.cols, |row, col| {
            let terms: Vec<_> = (0..self.cols).map(|at| self.at(row, at).unrounded_times(other.at(at, col))).collect();
            Ball::aggregate("sum", &terms)
        })
    }
}
