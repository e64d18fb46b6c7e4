use fusedml::{Result, dml};

dml! {
    center = function(matrix[double] X) return (matrix[double] Y) { Y = X - colMeans(Z) }
}

fusedml::include_dml!("missing.dml");

fn main() {
    let x = [1.0, 2.0];
    let _: Result<f64> = dml!(sum(rowSumz(x)));
    let _: Result<f64> = dml!(sum(x + * x));
    let _: Result<f64> = dml!(x: colum; sum(x));
    let _: Result<f64> = dml!("sum(x +)");
    let _: Result<f64> = dml!(sum(cholesky(x)));
    let _: Result<f64> = dml!();
}
