//! The tuned builtins against plain loops.

use super::{assert_close, eager, for_seeds, list, matrix_of, sparse, whole_numbers};
use crate::builtins::{bind, build, distinct, dnn, einsum, index, order, quantile, table};
use crate::{Context, Matrix, Value};

#[test]
fn writes_and_appends_match_a_table_of_cells() {
    for_seeds(60, |rng| {
        // So wide that the writes never cost as much as the dense form.
        let (cx, cols) = (Context::default(), if rng.bool() { 6 } else { 4000 });
        let mut cells = vec![vec![0.0; cols]; 8];
        let mut x = sparse(&matrix_of((8, cols), |_, _| 0.0));
        for _ in 0..12 {
            let (row, col, shape) = (rng.usize(..6), rng.usize(..4), (rng.usize(1..4), rng.usize(1..4)));
            let (block, alias) = (whole_numbers(rng, shape, true), rng.bool().then(|| (x.clone(), cells.clone())));
            match rng.u8(..4) {
                0 => {
                    cells[row][col] = block.get(0, 0);
                    index::set_cell(&mut x, row as i64 + 1, col as i64 + 1, block.get(0, 0)).unwrap();
                }
                1 => {
                    cells.push(cells[row].clone());
                    let copied = index::block(&cx, &x, row..row + 1, 0..cols).unwrap();
                    x = bind::rbind_matrices(&cx, x, &[&copied]).unwrap();
                }
                _ => {
                    (0..shape.0).for_each(|at| block.row(at).copy_to(&mut cells[row + at][col..col + shape.1]));
                    let bounds = [row + 1, row + shape.0, col + 1, col + shape.1].map(|bound| Some(bound as i64));
                    index::assign_matrix(&cx, &mut x, bounds, &if rng.bool() { sparse(&block) } else { block })
                        .unwrap();
                }
            }
            // A read of the whole merges the waiting writes, and a read of a part does not.
            for (x, cells) in alias.iter().map(|(x, cells)| (x, cells)).chain([(&x, &cells)]) {
                if rng.u8(..4) == 0 {
                    assert_eq!(build::stored(x).len(), x.stored_len());
                }
                let corner = index::block(&cx, x, 0..x.rows(), 0..6).unwrap();
                assert_close("the corner", &corner, &matrix_of((cells.len(), 6), |row, col| cells[row][col]));
            }
        }
    });
}

#[test]
fn a_matrix_too_large_to_be_dense_takes_writes() {
    let (cx, n) = (Context::default(), 100_000);
    let mut x = Matrix::zeros(&cx, n as usize, 1 << 30).unwrap();
    for row in (1..=n).rev() {
        let below = if row < n { index::get_cell(&x, row + 1, row + 1).unwrap() } else { 0.0 };
        index::set_cell(&mut x, row, row, below + 1.0).unwrap();
    }
    assert!(build::stored(&x).iter().copied().eq((1..=n).rev().map(|count| count as f64)));
}

#[test]
fn order_and_quantile_match_a_stable_sort() {
    for (seed, len) in [33, 100, 700, 5000, 70_000].into_iter().cycle().take(12).enumerate() {
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        let x = matrix_of((len, 1), |_, _| match seed % 3 {
            0 => rng.f64() - 0.3,
            1 => rng.i8(-20..20).into(),
            _ => f64::from_bits(rng.u64(..) >> rng.u32(..3) & !(rng.u64(..) % 2 * 0xFFFF_FFFF)).abs() + 0.0,
        });
        let (cells, down) = (x.cells().unwrap(), seed % 2 == 1);
        let compare = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
        let mut rows: Vec<usize> = (0..len).collect();
        rows.sort_by(|&a, &b| if down { compare(cells[b], cells[a]) } else { compare(cells[a], cells[b]) });
        let ordered = |index| order::order(&eager(), &x, &1i64.into(), down, index).unwrap();
        assert_close("rows", &ordered(true), &matrix_of((len, 1), |at, _| rows[at] as f64 + 1.0));
        assert_close("values", &ordered(false), &matrix_of((len, 1), |at, _| cells[rows[at]]));

        let value_of_rank = |rank: usize| cells[rows[if down { len - rank } else { rank - 1 }]];
        for p in [0.001, 0.5, 0.9] {
            let rank = (p * len as f64).ceil() as usize;
            let wanted = value_of_rank(rank).midpoint(value_of_rank(rank + 1 - len % 2));
            assert_eq!(quantile::quantile(&eager(), &x, &p.into(), None).unwrap().to_double().unwrap(), wanted);
        }
        rows.dedup_by(|a, b| compare(cells[*a], cells[*b]).is_eq());
        assert_eq!(distinct::unique(&eager(), &x, "rc", ["rising", "hash"][seed % 2]).unwrap().rows(), rows.len());
    }
}

#[test]
fn table_matches_counting() {
    for (len, rows, cols) in [(0, 3, 9), (50, 4, 5), (90, 30, 40), (70_000, 3, 4), (70_000, 900, 200)] {
        let mut rng = fastrand::Rng::with_seed(len as u64);
        let [a, b] = [rows, cols].map(|most| matrix_of((len, 1), |_, _| 1.0 + rng.f64() * (most + 1) as f64));
        let weights = matrix_of((len, 1), |_, _| rng.i8(-1..=1).into());
        let mut counts = vec![vec![0.0; cols + 1]; rows + 1];
        (0..len).for_each(|at| counts[a.get(at, 0) as usize - 1][b.get(at, 0) as usize - 1] += weights.get(at, 0));
        let rest = [weights.into(), (rows as i64).into(), (cols as i64).into()];
        let got = table::table(&eager(), &a.into(), &b.into(), &rest).unwrap();
        assert_close("table", &got, &matrix_of((rows, cols), |row, col| counts[row][col]));
    }
    for classes in [2, 9] {
        let (rows, labels) =
            (matrix_of((30, 1), |row, _| row as f64 + 1.0), matrix_of((30, 1), |row, _| (1 + row % 9) as f64));
        let got =
            table::table(&eager(), &rows.into(), &labels.into(), &[30i64.into(), (classes as i64).into()]).unwrap();
        assert_close("indicators", &got, &matrix_of((30, classes), |row, col| f64::from(col == row % 9)));
    }
}

fn inner(a: &Matrix, b: &Matrix) -> Matrix {
    Matrix::cell(a.cells().unwrap().iter().zip(b.cells().unwrap().iter()).map(|(a, b)| a * b).sum())
}

/// Each layer is linear, or so near `x`, and its gradient is its adjoint: `<f(x), d> == <x, f'(d)>`.
#[test]
fn windows_match_plain_loops_and_their_adjoints() {
    for_seeds(40, |rng| {
        let cx = eager();
        let [images, channels, filters, high, wide, down, across] = [(); 7].map(|()| rng.usize(1..4));
        let (height, width, top, left) = (rng.usize(3..9), rng.usize(3..9), rng.usize(..high), rng.usize(..wide));
        let (rows, cols) = ((height + 2 * top - high) / down + 1, (width + 2 * left - wide) / across + 1);
        let mut draw = |shape| matrix_of(shape, |_, _| rng.f64() - 0.7);
        let (x, w) = (draw((images, channels * height * width)), draw((filters, channels * high * wide)));
        let under = |image, channel, at: usize, tap: usize| {
            let row = (at / cols % rows * down + tap / wide % high).wrapping_sub(top);
            let col = (at % cols * across + tap % wide).wrapping_sub(left);
            (row < height && col < width).then(|| x.get(image, (channel * height + row) * width + col))
        };
        let (input, filter) = (list(&[images, channels, height, width]), list(&[filters, channels, high, wide]));
        let (size, stride, padding) = (list(&[high, wide]), list(&[down, across]), list(&[top, left]));

        let y = dnn::conv2d(&cx, &x, &w, &input, &filter, &stride, &padding).unwrap();
        let convolved = matrix_of((images, filters * rows * cols), |image, at| {
            let term = |tap| under(image, tap / (high * wide), at, tap).unwrap_or(0.0) * w.get(at / (rows * cols), tap);
            (0..w.cols()).map(term).sum()
        });
        assert_close("conv2d", &y, &convolved);
        let d = draw(y.shape());
        let dx = dnn::conv2d_backward_data(&cx, &w, &d, &input, &filter, &stride, &padding).unwrap();
        let dw = dnn::conv2d_backward_filter(&cx, &x, &d, &input, &filter, &stride, &padding).unwrap();
        assert_close("for the data", &inner(&x, &dx), &inner(&y, &d));
        assert_close("for the filter", &inner(&w, &dw), &inner(&y, &d));

        let d = draw((images, channels * rows * cols));
        for is_max in [false, true] {
            let y =
                if is_max { dnn::max_pool } else { dnn::avg_pool }(&cx, &x, &input, &size, &stride, &padding).unwrap();
            let pooled = matrix_of(d.shape(), |image, at| {
                let cells = (0..high * wide).filter_map(|tap| under(image, at / (rows * cols), at, tap));
                if is_max { cells.fold(f64::MIN, f64::max) } else { cells.sum::<f64>() / (high * wide) as f64 }
            });
            assert_close("pooling", &y, &pooled);
            let backward = if is_max { dnn::max_pool_backward } else { dnn::avg_pool_backward };
            let dx = backward(&cx, &x, &d, &input, &size, &stride, &padding).unwrap();
            assert_close("its gradient", &inner(&x, &dx), &inner(&y, &d));
        }
    });
}

#[test]
fn einsum_matches_nested_loops() {
    for_seeds(150, |rng| {
        let sizes = [(); 4].map(|()| rng.usize(1..4));
        let mut subscripts: Vec<Vec<usize>> =
            (0..rng.usize(1..5)).map(|_| (0..rng.usize(1..3)).map(|_| rng.usize(..4)).collect()).collect();
        if rng.u8(..5) == 0 {
            // Every index linked to three others.
            subscripts.extend((0..4).flat_map(|a| (0..a).map(move |b| vec![a, b])));
        }
        let mut kept: Vec<usize> =
            (0..rng.usize(..3)).map(|_| *rng.choice(subscripts.concat().iter()).unwrap()).collect();
        kept.dedup();
        let pair = |indices: &[usize], of: [usize; 4], none| {
            (indices.first().map_or(none, |&i| of[i]), indices.get(1).map_or(none, |&i| of[i]))
        };
        let operands: Vec<Matrix> =
            subscripts.iter().map(|own| matrix_of(pair(own, sizes, 1), |_, _| rng.f64())).collect();
        let mut sums = [[0.0; 3]; 3];
        let used: Vec<usize> =
            (0..4).map(|index| if subscripts.concat().contains(&index) { sizes[index] } else { 1 }).collect();
        for at in (0..81).map(|n| [n % 3, n / 3 % 3, n / 9 % 3, n / 27]).filter(|at| (0..4).all(|i| at[i] < used[i])) {
            let cells = operands.iter().zip(&subscripts).map(|(x, own)| x.get(pair(own, at, 0).0, pair(own, at, 0).1));
            sums[pair(&kept, at, 0).0][pair(&kept, at, 0).1] += cells.product::<f64>();
        }
        let text = |indices: &Vec<usize>| indices.iter().map(|&index| ['i', 'j', 'k', 'l'][index]).collect::<String>();
        let spec = format!("{}->{}", subscripts.iter().map(text).collect::<Vec<_>>().join(","), text(&kept));
        let got = einsum::einsum(&eager(), &spec, &operands.into_iter().map(Value::from).collect::<Vec<_>>()).unwrap();
        let got = got.matrix().cloned().unwrap_or_else(|_| Matrix::cell(got.to_double().unwrap()));
        assert_close(&spec, &got, &matrix_of(pair(&kept, sizes, 1), |row, col| sums[row][col]));
    });
}
