//! Random plans, which no planner need have chosen, on operands of every layout, against plain loops.

use fastrand::Rng;
use fusedml_runtime::fused::{Operand, Operator, Output};
use fusedml_runtime::kernel::plan::Literal;
use fusedml_runtime::kernel::{AggOp, Axis, BinaryOp, Plan, Term, TermId, UnaryOp};
use fusedml_runtime::matrix::{CsrBuilder, DenseView, View};
use fusedml_runtime::{Context, Csr, Dense, Element, Matrix, Settings};
use ndarray::{Array2, ShapeBuilder, s};

/// A plan under construction, with the value of each term. Cells are small dyadic numbers, so that every order of
/// summation gives the same result.
struct Case {
    rng: Rng,
    sizes: [usize; 4],
    special: bool,
    plan: Plan,
    values: Vec<Array2<f64>>,
    inputs: Vec<Array2<f64>>,
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let tall = if seed.is_multiple_of(8) { 300 } else { 40 };
        let sizes = [1, rng.usize(0..6), rng.usize(2..20), rng.usize(8..tall)];
        let mut case = Self {
            special: rng.u8(..3) == 0,
            rng,
            sizes,
            plan: Plan::default(),
            values: Vec::new(),
            inputs: Vec::new(),
        };
        let shape = (case.size(), case.size());
        let mut last = case.input(shape);
        for _ in 0..case.rng.usize(1..10) {
            let before = (case.plan.terms.len(), case.inputs.len());
            let from = if case.rng.u8(..4) > 0 { last } else { case.rng.u32(..=last) };
            let next = case.grow(from);
            if case.values[before.0..]
                .iter()
                .flatten()
                .any(|x| x.is_finite() && (x.abs() > 128.0 || (x * 4.0).fract() != 0.0))
            {
                case.plan.terms.truncate(before.0);
                case.values.truncate(before.0);
                case.inputs.truncate(before.1);
            } else {
                last = next;
            }
        }
        case.plan.outputs = (0..case.rng.usize(..3)).map(|_| case.rng.u32(..=last)).chain([last]).collect();
        case
    }

    fn size(&mut self) -> usize {
        self.sizes[[0, 1, 2, 2, 3, 3][self.rng.usize(..6)]]
    }

    fn push(&mut self, term: Term, value: Array2<f64>) -> TermId {
        self.values.push(value);
        self.plan.push(term)
    }

    fn number(&mut self, x: usize) -> TermId {
        self.push(Term::Const(Literal(x as f64)), Array2::from_elem((1, 1), x as f64))
    }

    fn input(&mut self, shape: (usize, usize)) -> TermId {
        let (density, lowest) = ([0.05, 0.2, 1.0][self.rng.usize(..3)], if self.rng.bool() { -2 } else { 1 });
        let mut cell = || if self.rng.f64() < density { f64::from(self.rng.i8(lowest..=2)) } else { 0.0 };
        let mut x = Array2::from_shape_simple_fn(shape, &mut cell);
        if self.special && !x.is_empty() && self.rng.bool() {
            x[[self.rng.usize(..shape.0), self.rng.usize(..shape.1)]] =
                [f64::NAN, f64::INFINITY, f64::NEG_INFINITY][self.rng.usize(..3)];
        }
        self.inputs.push(x.clone());
        self.push(Term::Input(self.inputs.len() as u32 - 1), x)
    }

    fn with_shape(&mut self, shape: (usize, usize)) -> TermId {
        let known: Vec<_> = (0..self.values.len()).filter(|&id| self.values[id].dim() == shape).collect();
        match self.rng.u8(..12) {
            0..5 if !known.is_empty() => known[self.rng.usize(..known.len())] as TermId,
            5 => {
                let x = self.with_shape((shape.1, shape.0));
                self.transposed(x)
            }
            6 => {
                let inner = self.size();
                let (a, b) = (self.input((shape.0, inner)), self.with_shape((inner, shape.1)));
                self.product(a, b)
            }
            7 => {
                let cell = self.rng.usize(..3);
                let [value, rows, cols] = [cell, shape.0, shape.1].map(|x| self.number(x));
                self.push(Term::Fill { value, rows, cols }, Array2::from_elem(shape, cell as f64))
            }
            8 if shape.1 == 1 && shape.0 > 0 => {
                let [from, to] = [shape.0, 1].map(|x| self.number(x));
                self.push(
                    Term::Seq { from, to, step: None },
                    Array2::from_shape_fn(shape, |(row, _)| (shape.0 - row) as f64),
                )
            }
            _ => self.input(shape),
        }
    }

    fn broadcastable(&mut self, (rows, cols): (usize, usize)) -> TermId {
        match self.rng.u8(..8) {
            0 => self.with_shape((rows, 1)),
            1 => self.with_shape((1, cols)),
            2 => self.with_shape((1, 1)),
            3 => self.some_number(),
            _ => self.with_shape((rows, cols)),
        }
    }

    fn some_number(&mut self) -> TermId {
        let x = self.rng.usize(..3);
        self.number(x)
    }

    fn transposed(&mut self, x: TermId) -> TermId {
        self.push(Term::Transpose(x), self.values[x as usize].t().to_owned())
    }

    fn cbind(&mut self, a: TermId, b: TermId) -> TermId {
        let joined = ndarray::concatenate![ndarray::Axis(1), self.values[a as usize], self.values[b as usize]];
        self.push(Term::Cbind(a, b), joined)
    }

    fn product(&mut self, a: TermId, b: TermId) -> TermId {
        let (left, right) = (&self.values[a as usize], &self.values[b as usize]);
        let cell = |(row, col)| left.row(row).iter().zip(right.column(col)).map(|(a, b)| a * b).sum();
        self.push(Term::MatMul(a, b), Array2::from_shape_fn((left.nrows(), right.ncols()), cell))
    }

    fn cellwise(&mut self, term: Term, f: impl Fn(&[f64]) -> f64) -> TermId {
        let operands: Vec<_> = term.operands().map(|id| &self.values[id as usize]).collect();
        let extent = |axis: usize| operands.iter().map(|x| x.shape()[axis]).find(|&extent| extent != 1).unwrap_or(1);
        let cell = |(row, col)| f(&operands.iter().map(|x| x[[row % x.nrows(), col % x.ncols()]]).collect::<Vec<_>>());
        let value = Array2::from_shape_fn((extent(0), extent(1)), cell);
        self.push(term, value)
    }

    fn grow(&mut self, x: TermId) -> TermId {
        use {BinaryOp::*, UnaryOp::*};
        let value = self.values[x as usize].clone();
        let ((rows, cols), size) = (value.dim(), self.size());
        match self.rng.u8(..19) {
            0 => {
                let op = [Neg, Not, Abs, Sign, IsNan, Round][self.rng.usize(..6)];
                self.cellwise(Term::Unary(op, x), |x| op.apply(x[0]))
            }
            1 => {
                let (a, b) = (self.broadcastable((rows, cols)), self.broadcastable((rows, cols)));
                self.cellwise(Term::Select(x, a, b), |x| if x[0] != 0.0 { x[1] } else { x[2] })
            }
            2 | 3 => {
                let op = [AggOp::Sum, AggOp::Sum, AggOp::Min, AggOp::Max][self.rng.usize(..4)];
                let fold = |cells: &mut dyn Iterator<Item = &f64>| {
                    cells.fold(op.fold().identity(), |a, &b| op.fold().apply(a, b))
                };
                let (axis, result) = match self.rng.u8(..3) {
                    0 => (Axis::All, Array2::from_elem((1, 1), fold(&mut value.iter()))),
                    1 => (Axis::Row, Array2::from_shape_fn((rows, 1), |(row, _)| fold(&mut value.row(row).iter()))),
                    _ => (Axis::Col, Array2::from_shape_fn((1, cols), |(_, col)| fold(&mut value.column(col).iter()))),
                };
                self.push(Term::Aggregate(op, axis, x), result)
            }
            4 if self.rng.bool() || cols == 0 => self.transposed(x),
            4 => {
                let (op, sign) = [(AggOp::IndexMax, 1.0), (AggOp::IndexMin, -1.0)][self.rng.usize(..2)];
                let is_extreme = |row: usize, col: usize| {
                    value.row(row).iter().all(|x| x.is_nan() || sign * x <= sign * value[[row, col]])
                };
                let index = |(row, _)| {
                    (0..cols)
                        .rfind(|&col| !value[[row, col]].is_nan() && is_extreme(row, col))
                        .map_or(1.0, |col| col as f64 + 1.0)
                };
                self.push(Term::Aggregate(op, Axis::Row, x), Array2::from_shape_fn((rows, 1), index))
            }
            5 => {
                let b = self.with_shape((cols, size));
                self.product(x, b)
            }
            6 | 7 => {
                let a = self.with_shape((rows, size));
                let [a, b] = if self.rng.bool() { [a, x] } else { [x, a] };
                let a = self.transposed(a);
                self.product(a, b)
            }
            8 => {
                let b = self.with_shape((rows, size));
                self.cbind(x, b)
            }
            10 => {
                let b = self.with_shape((size, cols));
                let joined = ndarray::concatenate![ndarray::Axis(0), value, self.values[b as usize]];
                self.push(Term::Rbind(x, b), joined)
            }
            11 if cols > 0 => {
                let col = self.rng.usize(..cols);
                let first = self.number(col + 1);
                self.push(Term::Cols { x, first, last: first }, value.slice(s![.., col..=col]).to_owned())
            }
            12 if cols == 1 => {
                let b = self.with_shape((rows, 1));
                let c = self.with_shape((rows, 1));
                let pair = self.cbind(x, b);
                self.cbind(pair, c)
            }
            9 if rows.min(cols) > 0 => {
                let (from, to) = (self.rng.usize(..rows.min(cols)), rows.min(cols));
                let [first, last] = [from + 1, to].map(|bound| self.number(bound));
                match self.rng.bool() {
                    true => self.push(Term::Rows { x, first, last }, value.slice(s![from..to, ..]).to_owned()),
                    false => self.push(Term::Cols { x, first, last }, value.slice(s![.., from..to]).to_owned()),
                }
            }
            _ => {
                let op = [Add, Sub, Mul, Mul, Mul, Min, Max, Ne, Gt, And][self.rng.usize(..10)];
                let other = self.broadcastable((rows, cols));
                let [a, b] = if self.rng.bool() { [x, other] } else { [other, x] };
                self.cellwise(Term::Binary(op, a, b), |x| op.apply(x[0], x[1]))
            }
        }
    }

    fn check<T: Element>(&mut self, operator: &Operator, seed: u64) {
        let small = |rng: &mut Rng, usual| [rng.usize(1..64), usual][rng.usize(..2)];
        let (usual, rng) = (Settings::default(), &mut self.rng);
        let (parallel_work, tile_cells) = (small(rng, usual.parallel_work), small(rng, usual.tile_cells));
        let cx = Context {
            settings: Settings { parallel_work, tile_cells, sparse_cells: 4, ..usual },
            ..Context::default()
        };
        // Only operands that are all dense and packed can take a tape.
        let is_packed = rng.bool();
        let stored: Vec<_> = self.inputs.iter().map(|x| Stored::<T>::new(x, is_packed, rng)).collect();
        let mut operands: Vec<_> = stored.iter().map(|x| x.operand(rng)).collect();
        let mut outputs: Vec<_> = self.plan.outputs.iter().map(|_| Output::default()).collect();
        operator.run(&cx, &mut operands, &mut outputs).unwrap();
        for (&id, output) in self.plan.outputs.iter().zip(outputs) {
            let (got, wanted) = (output.into_matrix(), &self.values[id as usize]);
            let same =
                |(got, wanted): (&T, &f64)| got.to_f64() == *wanted || (got.to_f64().is_nan() && wanted.is_nan());
            let is_right = got.shape() == wanted.dim() && got.cells().unwrap().iter().zip(wanted).all(same);
            assert!(is_right, "seed {seed}: term {id} of {:?}\ngives {got:?}\nnot {wanted}", self.plan);
        }
    }
}

enum Stored<T: Element> {
    Matrix(Matrix<T>),
    Array(Array2<T>),
}

impl<T: Element> Stored<T> {
    fn new(x: &Array2<f64>, is_packed: bool, rng: &mut Rng) -> Self {
        let dense = Dense::from_vec(x.nrows(), x.ncols(), x.iter().map(|&x| T::from_f64(x)).collect());
        let mut array = match rng.u8(..8) {
            _ if is_packed => return Self::Matrix(dense.into()),
            0 => Array2::default(x.dim().f()),
            1 => Array2::default((x.nrows(), 2 * x.ncols())).slice_move(s![..;-1, ..;2]),
            5 => Array2::default((x.nrows(), x.ncols() + 3)).slice_move(s![..;-1, 3..]),
            2..5 => return Self::Matrix(Csr::from_dense(&dense).unwrap().into()),
            _ => return Self::Matrix(dense.into()),
        };
        array.assign(&dense.view().0);
        Self::Array(array)
    }

    fn operand(&self, rng: &mut Rng) -> Operand<'_, T> {
        match (self, rng.u8(..4)) {
            (Self::Array(x), _) => Operand::View(View::Dense(DenseView(x.view()))),
            (Self::Matrix(x), 0) if x.shape() == (1, 1) => Operand::Scalar(x.get(0, 0).to_f64()),
            (Self::Matrix(x), 0) => Operand::View(x.view()),
            (Self::Matrix(x), 1) => Operand::Matrix(x),
            (Self::Matrix(x), _) => Operand::Owned(x.clone().into_storage().unwrap().into()),
        }
    }
}

#[test]
fn random_plans_agree_with_plain_loops() {
    let count = std::env::var("FUSEDML_TEST_CASES").map_or(1500, |count| count.parse().unwrap());
    for seed in 0..count {
        let mut case = Case::new(seed);
        let operator = Operator::new(case.plan.clone());
        for _ in 0..4 {
            case.check::<f64>(&operator, seed);
        }
        case.check::<f32>(&operator, seed);
    }
}

fn counting(rows: usize, cols: usize) -> Operand<'static> {
    Operand::Owned(Dense::from_vec(rows, cols, (1..=rows * cols).map(|x| x as f64).collect()).into())
}

fn number(operator: &Operator, operands: &mut [Operand]) -> Option<f64> {
    let mut outputs = [Output::default()];
    operator.run(Context::shared(), operands, &mut outputs).ok().map(|()| outputs[0].take_scalar())
}

#[test]
fn each_call_has_its_own_bounds() {
    let window = Term::Rows { x: 0, first: 1, last: 2 };
    let terms = vec![Term::Input(0), Term::Input(1), Term::Input(2), window, Term::Aggregate(AggOp::Sum, Axis::All, 3)];
    let operator = Operator::new(Plan { terms, outputs: vec![4] });
    let sum = |(first, last)| number(&operator, &mut [counting(4, 2), Operand::Scalar(first), Operand::Scalar(last)]);
    let bounds = [(1.0, 2.0), (3.0, 4.0), (2.0, 4.0), (2.5, 3.5), (4.0, 5.0), (0.0, 1.0), (f64::NAN, f64::NAN)];
    assert_eq!(bounds.map(sum), [Some(10.0), Some(26.0), Some(33.0), Some(18.0), None, None, None]);
}

#[test]
fn each_call_has_its_own_shapes() {
    let product = Term::Binary(BinaryOp::Mul, 0, 1);
    let terms = vec![Term::Input(0), Term::Input(1), product, Term::Aggregate(AggOp::Sum, Axis::All, 2)];
    let operator = Operator::new(Plan { terms, outputs: vec![3] });
    let sum = |[a, b, c, d]: [usize; 4]| number(&operator, &mut [counting(a, b), counting(c, d)]);
    let shapes =
        [[2, 2, 2, 2], [1, 30, 1, 30], [2, 2, 1, 2], [2, 3, 3, 2], [1, 1, 1, 1], [0, 2, 0, 2], [30_000, 1, 30_000, 1]];
    let squares = Some(30_000.0 * 30_001.0 * 60_001.0 / 6.0);
    assert_eq!(shapes.map(sum), [Some(30.0), Some(9455.0), Some(16.0), None, Some(1.0), Some(0.0), squares]);
}

#[test]
fn slices_of_any_length_share_a_tape() {
    let [head, tail] = [(2, 3), (4, 5)].map(|(first, last)| Term::Rows { x: 0, first, last });
    let mut terms: Vec<_> = (0..6).map(Term::Input).collect();
    terms.extend([head, tail, Term::Binary(BinaryOp::Mul, 6, 7), Term::Binary(BinaryOp::Add, 8, 1)]);
    let (operator, mut rng) = (Operator::new(Plan { terms, outputs: vec![9] }), Rng::with_seed(1));
    for _ in 0..500 {
        let (rows, cols) = (rng.usize(3..9), rng.usize(1..4));
        let (len, a, b) = (rng.usize(1..=rows), rng.usize(..3), rng.usize(..3));
        // The second slice and the whole operand may be broadcast.
        let [other, added] = [0, 1].map(|_| if rng.u8(..4) == 0 { 1 } else { len });
        let mut operands = vec![counting(rows, cols), counting(added, cols)];
        operands.extend([a + 1, a + len, b + 1, b + other].map(|bound| Operand::Scalar(bound as f64)));
        let mut outputs = [Output::default()];
        let outcome = operator.run(Context::shared(), &mut operands, &mut outputs);
        assert_eq!(outcome.is_ok(), a + len <= rows && b + other <= rows);
        let cell = |row: usize, col: usize| (row * cols + col + 1) as f64;
        let wanted = |(row, col)| cell(a + row, col) * cell(b + row % other, col) + cell(row % added, col);
        if outcome.is_ok() {
            let wanted = Array2::from_shape_fn((len, cols), wanted);
            assert_eq!(*outputs[0].take_matrix().cells().unwrap(), *wanted.as_slice().unwrap());
        }
    }
}

#[test]
fn dot_products_of_any_length_share_a_tape() {
    let mut terms: Vec<_> = (0..5).map(Term::Input).collect();
    terms.extend([Term::Rows { x: 0, first: 2, last: 2 }, Term::Cols { x: 5, first: 3, last: 4 }, Term::Transpose(6)]);
    terms.extend([Term::Rows { x: 1, first: 3, last: 4 }, Term::Binary(BinaryOp::Mul, 7, 8)]);
    terms.push(Term::Aggregate(AggOp::Sum, Axis::All, 9));
    let (operator, mut rng) = (Operator::new(Plan { terms, outputs: vec![10] }), Rng::with_seed(1));
    for _ in 0..500 {
        let (rows, cols, width) = (rng.usize(1..4), rng.usize(6..8), rng.usize(1..3));
        let (row, first, last) = (rng.usize(1..4), rng.usize(1..4), rng.usize(3..8));
        let mut operands = vec![counting(rows, cols), counting(7, width)];
        operands.extend([row, first, last].map(|bound| Operand::Scalar(bound as f64)));
        let of_row = |at: usize| (at - 1) * width + 1..=at * width;
        let wanted: usize = (first..=last).map(|at| ((row - 1) * cols + at) * of_row(at).sum::<usize>()).sum();
        assert_eq!(number(&operator, &mut operands), (row <= rows && last <= cols).then_some(wanted as f64));
    }
}

#[test]
fn a_long_chain_is_cut_into_loops_that_share_their_code() {
    let mut plan = Plan { terms: vec![Term::Input(0), Term::Input(1)], outputs: Vec::new() };
    let mut x = 0;
    for _ in 0..5 {
        let power = plan.push(Term::Unary(UnaryOp::Exp, x));
        x = plan.push(Term::Binary(BinaryOp::Div, 1, power));
    }
    plan.outputs.push(x);
    let loops = fusedml_kernel::predict_loops(&plan, |_| Default::default());
    assert_eq!(loops.iter().map(|found| found.code.steps.len()).collect::<Vec<_>>(), [4]);
    let mut outputs = [Output::default()];
    Operator::new(plan).run(Context::shared(), &mut [counting(9, 3), counting(9, 3)], &mut outputs).unwrap();
    let wanted = (1..=27).map(f64::from).map(|y| (0..5).fold(y, |x, _| y / UnaryOp::Exp.apply(x)));
    assert_eq!(*outputs[0].take_matrix().cells().unwrap(), wanted.collect::<Vec<_>>());
}

/// `t(X) %*% exp(X %*% V)`, with the sum and the column sums of the exponentials.
fn gradient_bits(threads: usize) -> Vec<u64> {
    let terms = vec![
        Term::Input(0),
        Term::Input(1),
        Term::MatMul(0, 1),
        Term::Unary(UnaryOp::Exp, 2),
        Term::Transpose(0),
        Term::MatMul(4, 3),
        Term::Aggregate(AggOp::Sum, Axis::All, 3),
        Term::Aggregate(AggOp::Sum, Axis::Col, 3),
    ];
    let operator = Operator::new(Plan { terms, outputs: vec![5, 6, 7] });
    let mut rng = Rng::with_seed(1);
    let mut random = |rows, cols| {
        Operand::Owned(Dense::from_vec(rows, cols, (0..rows * cols).map(|_| rng.f64() - 0.5).collect()).into())
    };
    let (mut operands, mut outputs) = ([random(5000, 13), random(13, 3)], <[Output; 3]>::default());
    let cx = Context { settings: Settings { parallel_work: 64, ..Settings::default() }, ..Context::default() };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    pool.install(|| operator.run(&cx, &mut operands, &mut outputs)).unwrap();
    outputs.into_iter().flat_map(|x| x.into_matrix().cells().unwrap().into_owned()).map(f64::to_bits).collect()
}

#[test]
fn bits_do_not_depend_on_threads() {
    assert_eq!(gradient_bits(1), gradient_bits(5));
}

/// The last of these terms, which follow a 200,000 x 200,000 input whose even rows hold one 3 each.
fn on_huge_sparse(terms: &[Term]) -> Output {
    let mut builder = CsrBuilder::new(200_000, 200_000).unwrap();
    for row in 0..200_000 {
        builder.push(row / 2, if row % 2 == 0 { 3.0 } else { 0.0 });
        builder.end_row();
    }
    let plan = Plan { terms: [&[Term::Input(0)], terms].concat(), outputs: vec![terms.len() as TermId] };
    let (x, mut outputs) = (Operand::Owned(builder.finish().into()), [Output::default()]);
    Operator::new(plan).run(Context::shared(), &mut [x], &mut outputs).unwrap();
    std::mem::take(&mut outputs[0])
}

#[test]
fn replacing_nan_after_a_division_keeps_a_matrix_sparse() {
    let normalised = on_huge_sparse(&[
        Term::Aggregate(AggOp::Sum, Axis::Row, 0),
        Term::Binary(BinaryOp::Div, 0, 1),
        Term::Unary(UnaryOp::IsNan, 2),
        Term::Const(Literal(0.0)),
        Term::Select(3, 4, 2),
    ]);
    let normalised = normalised.into_matrix();
    assert_eq!((normalised.stored_len(), normalised.get(2, 1)), (100_000, 1.0));
}

#[test]
fn an_extreme_takes_absent_cells_as_one() {
    let of_shifted = |op, axis| {
        let shifted = [Term::Const(Literal(-5.0)), Term::Binary(BinaryOp::Add, 0, 1)];
        on_huge_sparse(&[&shifted[..], &[Term::Aggregate(op, axis, 2)]].concat()).into_matrix()
    };
    assert_eq!([AggOp::Max, AggOp::Min].map(|op| of_shifted(op, Axis::All).get(0, 0)), [-2.0, -5.0]);
    assert_eq!(of_shifted(AggOp::Max, Axis::Row).cells().unwrap()[..2], [-2.0, -5.0]);
    assert_eq!(of_shifted(AggOp::Max, Axis::Col).cells().unwrap()[99_999..100_001], [-2.0, -5.0]);
}

#[test]
fn a_sum_counts_absent_cells() {
    let terms =
        [Term::Const(Literal(1.0)), Term::Binary(BinaryOp::Add, 0, 1), Term::Aggregate(AggOp::Sum, Axis::All, 2)];
    assert_eq!(on_huge_sparse(&terms).into_scalar(), 4e10 + 3e5);
}
