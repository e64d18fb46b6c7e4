//! A `parfor` gives what a plain loop gives, and the same bits on any number of threads.

use super::{assert_close, matrix_of, sparse};
use crate::builtins::index::set_cell;
use crate::builtins::parfor::{self, Merge};
use crate::flow::Counter;
use crate::kernel::BinaryOp;
use crate::{Context, List, Matrix, Result, Value, bail, dynamic};

const ITERATIONS: i64 = 300;

fn on_threads<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

fn body(iterations: Counter, mut values: Vec<Value>) -> Result<Vec<Value>> {
    for i in iterations {
        let [Value::Matrix(small), Value::Matrix(large), Value::Matrix(wide), Value::List(list), sum, last] =
            &mut values[..]
        else {
            unreachable!()
        };
        set_cell(small, i, 1, (i % 3) as f64)?;
        set_cell(large, 1 + i % 7, i, (i % 3) as f64)?;
        set_cell(wide, 1 + i % 2, i * 50, (i % 3) as f64)?;
        list.set(i as usize - 1, Matrix::cell(i as f64).into())?;
        *sum = dynamic::binary(Context::shared(), BinaryOp::Add, std::mem::take(sum), (1.0 / i as f64).into())?;
        if i % 7 == 0 {
            *last = i.into();
        }
    }
    Ok(values)
}

#[test]
fn results_merge_as_in_a_plain_loop() {
    let initial: Vec<Value> = vec![
        matrix_of((300, 1), |_, _| 1.0).into(),
        matrix_of((8, 300), |row, _| if row == 7 { f64::NAN } else { 1.0 }).into(),
        sparse(&matrix_of((3, 40_000), |_, col| f64::from(col % 100 == 99))).into(),
        List::new(vec![0i64.into(); 300]).unwrap().into(),
        Matrix::cell(0.1).into(),
        Value::Null,
    ];
    let counter = Counter::new(1, ITERATIONS, None).unwrap();
    let wanted = body(counter, initial.clone()).unwrap();
    let sums = [1, 2, 5].map(|threads| {
        let merges = [Merge::Disjoint; 4].into_iter().chain([Merge::Sum, Merge::Last]);
        let carried = initial.iter().cloned().zip(merges).collect();
        let got = on_threads(threads, || parfor::run(Context::shared(), counter, carried, &body)).unwrap();
        for at in [0, 1, 2, 4] {
            assert_close("a result", got[at].matrix().unwrap(), wanted[at].matrix().unwrap());
        }
        assert!(got[3].list().unwrap().entries().iter().map(|entry| entry.to_int().unwrap()).eq(1..=ITERATIONS));
        assert_eq!(got[5].to_int().unwrap(), 294);
        got[4].to_double().unwrap()
    });
    assert_eq!(sums, [sums[0]; 3]);
}

#[test]
fn the_first_error_in_iteration_order_wins() {
    let failing = |iterations: Counter, values| match iterations.into_iter().find(|&i| i <= 200) {
        Some(i) => bail!("iteration {i}"),
        None => Ok(values),
    };
    let counter = Counter::new(ITERATIONS, 1, None).unwrap();
    let error = on_threads(4, || parfor::run(Context::shared(), counter, Vec::new(), &failing)).unwrap_err();
    assert_eq!(error.message(), "iteration 200");
}
