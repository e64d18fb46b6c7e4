//! Tells the build script of the `fusedml` command, which embeds these sources, where they are.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=folder={}", std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets it"));
}
