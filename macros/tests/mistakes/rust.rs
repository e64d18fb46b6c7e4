use fusedml::{Result, dml};

fn main() {
    let weights = [1.0, 2.0];
    let _: Result<f64> = dml!(sum(weight ^ 2));
}
