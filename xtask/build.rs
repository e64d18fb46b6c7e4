//! Embeds the runtime's sources, so that `fusedml compile` needs neither the checkout nor a published runtime.

#[path = "src/compile/sources.rs"]
mod sources;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let variable = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    // In a checkout the paths are relative, since cargo keeps what a build script said when the checkout moves.
    let (runtime, kernel, lock) = if Path::new("../runtime/kernel/Cargo.toml").is_file() {
        ("../runtime".into(), "../runtime/kernel".into(), "../Cargo.lock")
    } else {
        (variable("DEP_FUSEDML_RUNTIME_FOLDER"), variable("DEP_FUSEDML_KERNEL_FOLDER"), "Cargo.lock")
    };
    for input in [&runtime, &kernel].into_iter().flat_map(|folder| sources::PARTS.map(|part| folder.join(part))) {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    // It names the versions that this build has downloaded already.
    println!("cargo::rerun-if-changed={lock}");
    let lock = if Path::new(lock).is_file() { fs::read_to_string(lock)? } else { String::new() };
    let files = sources::read(&runtime, &kernel)?;
    let items = format!("const FILES: &[(&str, &str)] = &{files:?};\nconst LOCK_FILE: &str = {lock:?};\n");
    fs::write(variable("OUT_DIR").join("runtime_sources.rs"), items)
}
