//! Embeds the runtime's sources, so that `fusedml compile` needs neither the checkout nor a published runtime.

#[path = "src/compile/sources.rs"]
mod sources;

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let variable = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let (runtime, kernel) = (variable("DEP_FUSEDML_RUNTIME_FOLDER"), variable("DEP_FUSEDML_KERNEL_FOLDER"));
    for input in [&runtime, &kernel].into_iter().flat_map(|folder| sources::PARTS.map(|part| folder.join(part))) {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    // A package has its own lock file, and a checkout has the workspace's. It names the versions that this build
    // has downloaded already.
    let package = variable("CARGO_MANIFEST_DIR");
    let lock = package.ancestors().take(2).map(|folder| folder.join("Cargo.lock")).find(|lock| lock.is_file());
    lock.iter().for_each(|lock| println!("cargo::rerun-if-changed={}", lock.display()));
    let lock = lock.map(fs::read_to_string).transpose()?.unwrap_or_default();
    let files = sources::read(&runtime, &kernel)?;
    let items = format!("const FILES: &[(&str, &str)] = &{files:?};\nconst LOCK_FILE: &str = {lock:?};\n");
    fs::write(variable("OUT_DIR").join("runtime_sources.rs"), items)
}
