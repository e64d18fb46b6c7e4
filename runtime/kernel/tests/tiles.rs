//! The primitives along rows against plain loops, at each size where one of them changes its course.

use fastrand::Rng;
use fusedml_kernel::simd::Ahead;
use fusedml_kernel::tile::{LONG_ROW, SparseRows, primitives};
use fusedml_kernel::{Element, Fold};

fn widths() -> impl Iterator<Item = usize> {
    (1..70).chain([LONG_ROW - 1, LONG_ROW, LONG_ROW + 1, LONG_ROW + 37])
}

fn cells<T: Element>(rng: &mut Rng, count: usize, among: &[f64]) -> Vec<T> {
    (0..count).map(|_| T::from_f64(among[rng.usize(..among.len())])).collect()
}

/// Few and small, so that there are ties and every order of summation is exact.
const WHOLE: [f64; 5] = [-2.0, -1.0, 0.0, 1.0, 3.0];

fn dot<T: Element>(a: &[T], b: &[T]) -> T {
    a.iter().zip(b).fold(T::ZERO, |sum, (&a, &b)| sum + a * b)
}

fn dense_rows<T: Element>() {
    let (run, ahead, mut rng) = (primitives::<T>(), Ahead::default(), Rng::with_seed(1));
    for (rows, width) in [1, 3, 4, 9, 16, 19].into_iter().flat_map(|rows| widths().map(move |width| (rows, width))) {
        let [x, y] = [(); 2].map(|()| cells::<T>(&mut rng, rows * width, &WHOLE));
        let (mut out, v) = (vec![T::ZERO; rows], &y[..width]);
        (run.dot_rows)(&mut out, &x, v, ahead);
        assert!(out.iter().copied().eq(x.chunks(width).map(|row| dot(row, v))), "{rows} x {width}");
        (run.sum_row_products)(&mut out, &x, &y, ahead);
        let expected = x.chunks(width).zip(y.chunks(width)).map(|(a, b)| dot(a, b));
        assert!(out.iter().copied().eq(expected), "{rows} x {width}");

        let spread: Vec<_> = (0..width).map(|at| at as f64).chain([f64::NAN]).collect();
        for among in [&WHOLE[..], &spread, &[f64::NAN], &[f64::NAN, f64::NEG_INFINITY], &[f64::INFINITY, -0.0, 0.0]] {
            let x = cells::<T>(&mut rng, rows * width, among);
            for (fold, sign) in [(Fold::Max, 1.0), (Fold::Min, -1.0)] {
                let last_best = |row: &[T]| {
                    let numbered = row.iter().map(|x| sign * x.to_f64()).zip(1..);
                    numbered.fold((f64::NEG_INFINITY, 1), |best, cell| if cell.0 >= best.0 { cell } else { best }).1
                };
                (run.index_rows)(fold, &mut out, &x, ahead);
                let expected: Vec<_> = x.chunks(width).map(|row| T::from_f64(last_best(row).into())).collect();
                assert_eq!(out, expected, "{fold:?} of {rows} x {width}");
            }
        }
    }
}

fn sparse_rows<T: Element>() {
    const ROWS: usize = 7;
    const COLS: usize = 23;
    let (run, mut rng) = (primitives::<T>(), Rng::with_seed(2));
    for width in widths() {
        let stored: Vec<_> =
            (0..ROWS * COLS).map(|at| (at / COLS, at % COLS)).filter(|at| rng.usize(..6) < at.0).collect();
        let offsets: Vec<_> = (0..=ROWS).map(|row| stored.partition_point(|at| at.0 < row)).collect();
        let columns: Vec<_> = stored.iter().map(|at| at.1 as u32).collect();
        let x = SparseRows { offsets: &offsets, columns: &columns };
        let [values, u, v] = [stored.len(), ROWS * width, COLS * width].map(|len| cells::<T>(&mut rng, len, &WHOLE));

        let (mut product, mut cross, mut samples, mut dots) =
            (vec![T::ZERO; u.len()], v.clone(), vec![], [T::ZERO; ROWS]);
        for (&(row, col), &value) in stored.iter().zip(&values) {
            for k in 0..width {
                product[row * width + k] += value * v[col * width + k];
                cross[col * width + k] += value * u[row * width + k];
            }
            samples.push(dot(&u[row * width..][..width], &v[col * width..]));
            dots[row] += value * v[col];
        }

        let check = |expected: &[T], mut out: Vec<T>, primitive: &dyn Fn(&mut [T])| {
            primitive(&mut out);
            assert_eq!(out, expected, "width {width}");
        };
        check(&product, u.clone(), &|out| (run.sparse_product)(out, x, &values, &v));
        check(&cross, v.clone(), &|out| (run.sparse_cross)(out, x, &values, &u));
        check(&samples, values.clone(), &|out| (run.sample_product)(out, x, &u, &v));
        check(&dots, vec![T::ONE; ROWS], &|out| (run.dot_stored)(out, x, &values, &v, &mut Vec::new()));
    }
}

#[test]
fn dense_rows_of_any_width() {
    dense_rows::<f64>();
    dense_rows::<f32>();
}

#[test]
fn sparse_rows_by_operands_of_any_width() {
    sparse_rows::<f64>();
    sparse_rows::<f32>();
}
