//! The storage format changes no answer, and no shape causes a panic.

use super::{assert_close, eager, for_seeds, list, matrix_of, sparse, whole_numbers};
use crate::builtins::{bind, cumulative, distinct, dnn, einsum, filter, grouped, index, moments, order, quantile};
use crate::builtins::{random, rearrange, reshape, table};
use crate::{Context, Matrix, Result, Value};

/// Two matrices of one shape, and a number from 0 to 5.
type Call = fn(&Context, &Matrix, &Matrix, usize) -> Result<Value>;

fn value(x: &Matrix) -> Value {
    x.clone().into()
}

/// Codes from 1 to 5, in a column.
fn codes(x: &Matrix) -> Matrix {
    matrix_of((x.rows(), 1), |row, _| (1 + (row * 7 + x.cols()) % 5) as f64)
}

fn pattern(k: usize) -> Value {
    [0.0, 1.0, f64::NAN, -2.0, f64::INFINITY, 9.0][k].into()
}

macro_rules! calls {
    (|$cx:ident, $x:ident, $y:ident, $k:ident| $($call:expr,)*) => {
        [$((stringify!($call), (|$cx, $x, $y, $k| {
            let _ = ($x, $y, $k);
            $call.map(Value::from)
        }) as Call),)*]
    };
}

#[test]
fn sparse_and_dense_inputs_agree() {
    let calls = calls! { |cx, x, y, k|
        index::slice_matrix(cx, x, [Some(2), None, Some(k as i64), Some(6)]),
        bind::cbind(cx, value(x), &[value(y), value(x)]),
        bind::rbind(cx, value(x), &[value(y), value(x)]),
        reshape::matrix(cx, value(x), x.cols() as i64, x.rows() as i64, k % 2 == 0),
        reshape::matrix(cx, value(x), k as i64, (x.rows() * x.cols() / k.max(1)) as i64, true),
        table::table(cx, &value(&codes(x)), &2i64.into(), &[value(&index::slice_matrix(cx, y, [None, None, Some(1), Some(1)])?)]),
        order::order(cx, x, &value(&matrix_of((1, 2), |_, at| (2 - at) as f64)), k % 2 == 0, k < 2),
        distinct::unique(cx, x, ["r", "c", "rc"][k % 3], ["rising", "appearance", "hash"][(k + x.rows()) / 2 % 3]),
        distinct::count_distinct(cx, x, ["r", "c", "rc"][k % 3]),
        distinct::row_class_meet(cx, x, y).map(|(classes, sizes)| if k < 3 { classes } else { sizes }),
        filter::remove_empty(cx, &value(x), ["rows", "cols"][k % 2], Some(y).filter(|_| k < 2), k < 4),
        filter::replace(cx, value(x), &pattern(k), &pattern((k + y.rows()) % 6)),
        filter::contains(cx, x, &pattern(k)),
        filter::contains(cx, x, &value(&index::slice_matrix(cx, if k < 3 { x } else { y }, [Some(2), Some(2), None, None])?)),
        rearrange::rev(cx, x),
        rearrange::roll(cx, x, k as i64 - 2),
        rearrange::diag(cx, x),
        rearrange::trace(cx, x),
        rearrange::lower_tri(cx, x, k % 2 == 0, k < 4),
        rearrange::upper_tri(cx, x, k % 2 == 0, k < 4),
        [cumulative::cumsum, cumulative::cumprod, cumulative::cummin, cumulative::cummax][k % 4](cx, x),
        [cumulative::row_cumsum, cumulative::cumsumprod][k % 2](cx, x),
        grouped::aggregate(cx, x, &codes(x), ["sum", "mean", "min", "max", "variance", "count"][k], None, None, None),
        grouped::aggregate(cx, x, &codes(x), "centralmoment", Some(&codes(y)), Some(4), Some(k as i64)),
        moments::moment(cx, x, &(k as i64).into(), None),
        moments::cov(cx, x, y, None),
        quantile::quantile(cx, x, &(k as f64 / 5.0).into(), None),
        quantile::quantile(cx, x, &value(&matrix_of((6, 1), |row, _| row as f64 / 5.0)), None),
        quantile::inter_quartile_mean(cx, x, None),
        quantile::inter_quantile(cx, x, &(k as f64 / 8.0).into(), None),
        einsum::einsum(cx, ["ij,ij->", "ij,ik->jk", "ij,kj->k", "ij,ij->ji", "ii,ij->j", "ij,kl->li"][k], &[value(x), value(y)]),
        [dnn::bias_add, dnn::bias_multiply][k % 2](cx, x.clone(), &matrix_of((2, 1), |_, _| pattern(k).to_double().unwrap())),
        [dnn::max_pool, dnn::avg_pool][k % 2](cx, x, &list(&[x.rows(), 1, 2, x.cols() / 2]), &list(&[2, 2]), &list(&[1, 2]), &list(&[1, 0])),
        dnn::conv2d(cx, x, y, &list(&[x.rows(), 1, 1, x.cols()]), &list(&[y.rows(), 1, 1, y.cols()]), &list(&[1, 1]), &list(&[0, k])),
        random::rand(cx, 9, 1001, 1.0, 2.0, k as f64 / 9.0, ["uniform", "normal", "poisson"][k % 3], 2.0, x.rows() as i64),
    };
    let plain =
        Context { settings: crate::Settings { sparse_density: 0.0, ..Default::default() }, ..Context::default() };
    for (name, call) in calls {
        let successes = std::cell::Cell::new(0);
        for_seeds(120, |rng| {
            let rows = rng.usize(0..10);
            let (shape, special) = ((rows, if rng.u8(..4) == 0 { rows } else { rng.usize(0..10) }), rng.bool());
            let (x, y, k) = (whole_numbers(rng, shape, special), whole_numbers(rng, shape, special), rng.usize(..6));
            let as_matrix =
                |result: Value| result.matrix().cloned().unwrap_or_else(|_| Matrix::cell(result.to_double().unwrap()));
            let wanted = call(&plain, &x, &y, k).map(as_matrix);
            for (x, y) in [(sparse(&x), sparse(&y)), (sparse(&x), y.clone()), (x, sparse(&y))] {
                match (call(&eager(), &x, &y, k).map(as_matrix), &wanted) {
                    (Ok(got), Ok(wanted)) => assert_close(name, &got, wanted),
                    (got, wanted) => assert!(got.is_err() && wanted.is_err(), "{name}: {got:?}, not {wanted:?}"),
                }
            }
            successes.set(successes.get() + usize::from(wanted.is_ok()));
        });
        assert!(successes.get() >= 5, "{name} seldom succeeds");
    }
}
