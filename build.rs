//! Compiles the crate that kernels link against, so that the engine's first use on a machine need not.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "engine")]
    compile_kernel_crate()?;
    Ok(())
}

/// Leaves the library and the version of its compiler in `OUT_DIR`. That version names its host, which is the target.
#[cfg(feature = "engine")]
fn compile_kernel_crate() -> std::io::Result<()> {
    use std::{env, fs, io, path::PathBuf, process::Command};

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let rustc = || Command::new(env::var_os("RUSTC").expect("cargo sets it"));
    for (path, text) in fusedml_kernel::SOURCES {
        let path = out.join(path);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, text)?;
    }
    fs::write(out.join("version"), rustc().arg("-vV").output()?.stdout)?;
    let mut remap = std::ffi::OsString::from("--remap-path-prefix=");
    remap.extend([out.as_os_str(), "=.".as_ref()]);
    let args = ["lib.rs", "-o", "kernel.rlib", "--crate-name=fusedml_kernel", "--crate-type=rlib"];
    let status = rustc().args(args).args(fusedml_kernel::RUSTC_FLAGS).arg(remap).current_dir(&out).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("rustc failed: {status}"))) }
}
