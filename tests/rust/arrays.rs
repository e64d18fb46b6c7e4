//! What goes in and what comes out.

use fusedml::{Column, CsrView, Matrix, Result, Row, dml};
use ndarray::{Array1, Array2, ArrayRef2, array, s};

use crate::{assert_close, matrix, vector};

#[test]
fn f32_arrays_get_f32_kernels() -> Result<()> {
    let (x, v) = (matrix(70, 9, 1), vector(9, 2));
    let (narrow_x, narrow_v) = (x.mapv(to_f32), v.mapv(to_f32));
    let found: Array1<f32> = dml!(tanh(narrow_x %*% narrow_v) * 2)?;
    assert_close(&found.mapv(f64::from), &(x.dot(&v).mapv(f64::tanh) * 2.0), 1e-5);

    // In `f64` the small term would survive.
    let (one, tiny) = ([1.0_f32, 1.0], [1e-10_f32, 1e-10]);
    let absorbed: Vec<f32> = dml!((one + tiny) == one)?;
    assert_eq!(absorbed, [1.0, 1.0]);
    Ok(())
}

#[allow(clippy::cast_possible_truncation)]
fn to_f32(x: f64) -> f32 {
    x as f32
}

#[test]
fn builtins_work_on_f32_and_on_views() -> Result<()> {
    let x = array![[1.0_f32, 2.0], [3.0, 4.0]];
    let view = x.t();
    let found: Array2<f32> = dml!(y = rbind(view, view * 2); y[1, 1] = 9; y + as.scalar(view[1, 2]))?;
    assert_eq!(found, array![[12.0, 6.0], [5.0, 7.0], [5.0, 9.0], [7.0, 11.0]]);
    Ok(())
}

#[test]
fn every_dense_kind_binds() -> Result<()> {
    let owned = array![[1.0, 2.0], [3.0, 4.0]];
    let (view, shared, dynamic) = (owned.view(), owned.to_shared(), owned.clone().into_dyn());
    let (reference, handle): (&ArrayRef2<f64>, _) = (&owned, Matrix::try_from(owned.clone())?);
    let total: Array2<f64> = dml!(owned + view + shared + dynamic + reference + handle)?;
    assert_eq!(total, &owned * 6.0);

    let (fixed, list, strided) = ([1.0, 2.0], vec![1.0, 2.0], owned.column(1));
    let (slice, count, flag) = (&list[..], 3_usize, true);
    let total: Vec<f64> = dml!((fixed + list + slice + strided) * count + flag)?;
    assert_eq!(total, [16.0, 31.0]);

    let (row, cube) = (array![1.0, 2.0], ndarray::Array3::<f64>::zeros((1, 1, 1)).into_dyn());
    let (repeated, empty) = (row.broadcast((3, 2)).unwrap(), owned.slice(s![..0, ..]));
    let sums: (f64, f64) = dml!((sum(repeated), sum(empty)))?;
    assert_eq!(sums, (9.0, 0.0));
    let refused: Result<f64> = dml!(sum(cube));
    assert!(refused.unwrap_err().message().contains("not 3"));
    Ok(())
}

#[test]
fn csr_parts_are_read_in_place() -> Result<()> {
    let x = CsrView::new(3, &[0, 2, 2, 3], &[0, 2, 1], &[1.0, 2.0, 3.0])?;
    let v = [1.0, 10.0, 100.0];
    let product: Vec<f64> = dml!(x: sparse(0.3); x %*% v)?;
    assert_eq!(product, [201.0, 0.0, 30.0]);
    let doubled: Array2<f64> = dml!(rbind(x[1, ], x[3, ]) * 2)?;
    assert_eq!(doubled, array![[2.0, 0.0, 4.0], [0.0, 6.0, 0.0]]);
    Ok(())
}

#[test]
fn a_result_takes_the_type_that_is_asked_for() -> Result<()> {
    let x = array![[1.0, 2.0], [3.0, 4.0]];
    let found: (f32, usize, bool, Array1<f64>, Array2<f64>, String) =
        dml!((sum(x), nrow(x), max(x) > 3, colSums(x), sum(x), "rows: " + nrow(x)))?;
    assert_eq!(found, (10.0, 2, true, array![4.0, 6.0], array![[10.0]], "rows: 2".into()));

    let (number, vector, whole): (Result<f64>, Result<Vec<f64>>, Result<usize>) = (dml!(x), dml!(x), dml!(mean(x)));
    assert!(number.unwrap_err().message().contains("2 x 2"));
    assert!(vector.unwrap_err().message().contains("2 x 2"));
    assert!(whole.unwrap_err().message().contains("2.5"));
    Ok(())
}

#[test]
fn an_aligned_result_goes_back_in_as_a_handle() -> Result<()> {
    let x = matrix(40, 30, 1);
    let doubled: Array2<f64> = dml!(x * 2)?;
    let handle = Matrix::try_from(doubled)?;
    let back: Array2<f64> = dml!(handle / 2)?;
    assert_eq!(back, x);
    Ok(())
}

#[test]
fn a_result_is_written_into_any_layout() -> Result<()> {
    let x = array![[1.0, 2.0], [3.0, 4.0]];
    let (mut out, mut sums) = (Array2::zeros((2, 4)), vec![0.0; 2]);
    dml!(x + 1 => out.slice_mut(s![.., ..;2]))?;
    dml!(colSums(x) => &mut sums)?;
    assert_eq!((&out, &sums[..]), (&array![[2.0, 0.0, 3.0, 0.0], [4.0, 0.0, 5.0, 0.0]], &[4.0, 6.0][..]));
    dml!(rbind(x[2, 1], x[1, 1]) => &mut sums)?;
    assert_eq!(sums, [3.0, 1.0]);

    let mut flat = Array2::zeros((1, 4));
    let error = dml!(x + 1 => &mut flat).unwrap_err();
    assert_eq!(error.message(), "the result is 2 x 2, but its destination is 1 x 4");
    assert_eq!(flat.sum(), 0.0);
    Ok(())
}

#[test]
fn a_one_dimensional_input_is_broadcast_only_when_annotated() -> Result<()> {
    let (x, w) = (array![[1.0, 2.0], [3.0, 4.0]], array![10.0, 100.0]);
    let unsure: [Result<Array2<f64>>; 3] = [dml!(x * w), dml!(exp(w + 1) / x), dml!(w - t(w))];
    for outcome in unsure {
        assert!(outcome.unwrap_err().message().contains("one-dimensional"));
    }
    let (column, row) = (Column(&w), Row(&w));
    let by_column: [Array2<f64>; 2] = [dml!(w: column; x * w)?, dml!(x * column)?];
    let by_row: [Array2<f64>; 3] = [dml!(w: row; x * w)?, dml!(x * row)?, dml!(x * t(w))?];
    assert!(by_column.iter().all(|found| found == array![[10.0, 20.0], [300.0, 400.0]]));
    assert!(by_row.iter().all(|found| found == &x * &w));
    Ok(())
}
