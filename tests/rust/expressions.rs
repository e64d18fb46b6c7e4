//! The forms of an expression, and its errors at run time.

use fusedml::{Result, dml};
use ndarray::{Array1, Array2, array};

use crate::{assert_close, matrix, vector};

struct Model {
    weights: Array1<f64>,
    bias: f64,
}

impl Model {
    fn predict(&self, x: &Array2<f64>) -> Result<Array1<f64>> {
        dml!(x %*% self.weights + self.bias)
    }
}

#[test]
fn fields_and_bindings_are_inputs() -> Result<()> {
    let (model, x) = (Model { weights: vector(3, 1), bias: 0.5 }, matrix(5, 3, 2));
    let wanted = x.dot(&model.weights) + 0.5;
    assert_close(&model.predict(&x)?, &wanted, 1e-14);
    let bound = dml!(w: column[3] = &model.weights; b: double = model.bias * 2.0; x %*% w + b / 2)?;
    assert_close(&bound, &wanted, 1e-14);
    Ok(())
}

#[test]
fn scalars_have_their_annotated_types() -> Result<()> {
    let (x, k, name, twice) = (array![[1.0, 2.0], [3.0, 4.0]], 2_usize, String::from("k"), true);
    let (row, text): (Vec<f64>, String) = dml!(k: int; name: string; twice: boolean; (x[k, ], name + k + twice))?;
    assert_eq!((&row[..], &*text), (&[3.0, 4.0][..], "k2TRUE"));
    let no_arrays: f64 = dml!(k * pi)?;
    assert_eq!(no_arrays, 2.0 * std::f64::consts::PI);
    Ok(())
}

#[test]
fn statements_come_before_the_results() -> Result<()> {
    let (x, y, w) = (matrix(50, 4, 1), vector(50, 2), vector(4, 3));
    let (loss, gradient): (f64, Array1<f64>) = dml! {
        for (step in 1:3) {
            w = w - 0.1 * t(x) %*% (x %*% w - y)
        }
        r = x %*% w - y;
        (sum(r ^ 2), t(x) %*% r)
    }?;
    let w = (0..3).fold(w, |w, _| &w - 0.1 * x.t().dot(&(x.dot(&w) - &y)));
    let r = x.dot(&w) - &y;
    assert!((loss - r.dot(&r)).abs() < 1e-12);
    assert_close(&gradient, &x.t().dot(&r), 1e-12);
    Ok(())
}

#[test]
fn a_string_holds_what_rust_cannot_lex() -> Result<()> {
    let x = array![1.0, 2.0];
    let text: String = dml!("'the sum: ' + sum(x) # it's a comment")?;
    assert_eq!(text, "the sum: 3.0");
    let mixed: f64 = dml!(w: row = &x; "total = sum(w * 1e1)"; total + .5)?;
    assert_eq!(mixed, 30.5);
    Ok(())
}

#[test]
fn it_is_hygienic() -> Result<()> {
    macro_rules! scaled_sum {
        ($x:expr) => {{
            let factor = 10.0;
            dml!(sum($x * factor) %% 7 + as.integer(1_000.5))
        }};
    }
    #[allow(dead_code)]
    struct Matrix;
    let (factor, cx, r#type, evaluate) = ([1.0, 2.0], 1.0, 2.0, 3.0);
    let total: f64 = scaled_sum!(factor.map(|x| x + 1.0))?;
    assert_eq!(total, 1001.0);
    let reserved: f64 = dml!(Ok = cx + r#type; t1 = Ok * evaluate; t1 + Ok)?;
    assert_eq!(reserved, 12.0);
    Ok(())
}

#[test]
fn a_mismatch_gives_both_shapes_and_the_place() {
    let (x, y) = (matrix(3, 2, 1), matrix(4, 5, 2));
    let (line, outcome): (_, Result<f64>) = (line!(), dml!(max(exp(x) %*% y)));
    let error = outcome.unwrap_err();
    assert!(error.message().contains("3 x 2") && error.message().contains("4 x 5"), "{error}");
    let place = &error.trace()[0];
    assert_eq!((&*place.file, place.line), (file!(), line));
    let text = include_str!("expressions.rs").lines().nth(line as usize - 1).unwrap();
    let marked = &text[place.column as usize - 1..];
    assert!(marked.starts_with("%*% y") || marked.starts_with("exp(x) %*% y"), "{marked}");
}

#[test]
fn an_annotation_is_checked() {
    let x = matrix(3, 2, 1);
    let outcome: Result<f64> = dml!(x: matrix[_, 5]; sum(x));
    assert_eq!(outcome.unwrap_err().message(), "`x` is 3 x 2, but its annotation says _ x 5");
}

#[test]
fn one_call_site_serves_many_threads_with_the_same_bits() {
    let x = matrix(3000, 50, 1);
    let total = |threads| -> f64 {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| dml!(sum(x * x + x))).unwrap()
    };
    let totals =
        std::thread::scope(|scope| [1, 2, 3].map(|n| scope.spawn(move || total(n))).map(|t| t.join().unwrap()));
    assert_eq!(totals, [totals[0]; 3]);
}
