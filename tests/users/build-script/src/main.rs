//! Functions from a build script.

use ndarray::array;

include!(concat!(env!("OUT_DIR"), "/score.rs"));

fn main() -> fusedml::Result<()> {
    let x = array![[1.0, 2.0], [3.0, 4.0]];
    assert_eq!(score(&x, &x).unwrap_err().message(), "`w` is 2 x 2, but its annotation says 1 x _");
    println!("{}", score(&x, [10.0, 1.0])?);
    Ok(())
}
