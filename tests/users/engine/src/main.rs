//! A script that is known only at run time.

use ndarray::array;

fn main() -> fusedml::Result<()> {
    let x = array![[1.0, 2.0], [3.0, 4.0]];
    let out = fusedml::Engine::new().prepare("total = sum(X ^ 2)")?.input("X", &x).output("total").run()?;
    println!("{}", out.get::<f64>("total")?);
    Ok(())
}
