//! The macros under another name, on an older edition, with no threads, and on the matrices of sprs.

use maths::dml;
use ndarray::{Array1, array};
use sprs::{CsMat, CsMatI};

maths::include_dml!("models/scale.dml");

fn main() -> maths::Result<()> {
    let (x, w, v) = (array![[1.0, 0.0], [3.0, 4.0], [0.0, 6.0]], array![1.0, 0.5, 0.25], array![1.0, -1.0]);
    let dense: Array1<f64> = dml!(t(x) %*% (w * (x %*% v)))?;
    assert_eq!(dense, x.t().dot(&(&w * &x.dot(&v))));

    let narrow: CsMatI<f64, u32, usize> = dml!(x * 1)?;
    let (wide, by_column): (CsMat<f64>, _) = (dml!(narrow)?, narrow.to_csc());
    let lower = narrow.slice_outer(1..);
    let sparse: [Array1<f64>; 2] = [dml!(t(narrow) %*% (w * (wide %*% v)))?, dml!(t(by_column) %*% (w * (x %*% v)))?];
    assert_eq!(sparse, [&dense, &dense]);
    let (nonzeros, total): (usize, f64) = dml!((sum(narrow != 0), sum(lower)))?;
    assert_eq!((nonzeros, narrow.nnz(), total), (4, 4, 13.0));

    println!("{}", scale(&x)?.sum());
    Ok(())
}
