//! k-means on ndarray arrays. Rust owns the data and the loop; each iteration is one fused pass over the points.
//!
//! ```sh
//! cargo run --release --example kmeans
//! ```

use fusedml::dml;
use ndarray::{Array2, array, s};

/// Moves the centres until they rest. Gives the mean squared distance of a point from its centre.
fn cluster(points: &Array2<f64>, centres: &mut Array2<f64>) -> fusedml::Result<f64> {
    let mut before = f64::INFINITY;
    loop {
        let (moved, spread): (Array2<f64>, f64) = dml!(
            distances = rowSums(points ^ 2) - 2 * points %*% t(centres) + t(rowSums(centres ^ 2));
            nearest = rowMins(distances);
            members = distances == nearest;
            (t(members) %*% points / t(colSums(members)), mean(nearest))
        )?;
        if spread >= before {
            return Ok(spread);
        }
        (*centres, before) = (moved, spread);
    }
}

/// Points in unit squares around three centres, in turn.
fn scatter(count: usize) -> Array2<f64> {
    let (centres, mut random) = (array![[1.0, 1.0], [4.0, 2.0], [2.0, 5.0]], fastrand::Rng::with_seed(1));
    Array2::from_shape_fn((count, 2), |(row, col)| centres[[row % 3, col]] + random.f64() - 0.5)
}

fn report() -> fusedml::Result<String> {
    let points = scatter(30_000);
    let mut centres = points.slice(s![..3, ..]).to_owned();
    let spread = cluster(&points, &mut centres)?;
    Ok(format!("{centres:.1}\nmean squared distance {spread:.2}"))
}

fn main() -> fusedml::Result<()> {
    println!("{}", report()?);
    Ok(())
}

#[test]
fn it_finds_the_centres() {
    assert_eq!(report().unwrap(), "[[1.0, 1.0],\n [4.0, 2.0],\n [2.0, 5.0]]\nmean squared distance 0.17");
}
