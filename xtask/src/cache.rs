//! `fusedml cache`.

use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use fusedml::engine::Store;
use fusedml_runtime::Result;

use crate::compile;

#[derive(Clone, Copy, Subcommand)]
pub enum Action {
    /// List the compiled kernels, the most recently used first
    List,
    /// Remove the compiled kernels, and the runtime that `compile` has built
    Clear,
}

pub fn run(action: Action) -> Result<()> {
    let folder = folder()?;
    let text = match (Store::open(&folder), action) {
        (Err(cause), _) if cause.kind() == io::ErrorKind::NotFound => Ok(count(0)),
        (store, Action::List) => store.and_then(|store| list(&store, &folder)),
        (store, Action::Clear) => store.and_then(|store| clear(&store, &folder)),
    };
    crate::print(&text.map_err(|cause| unusable(&folder, &cause))?)
}

/// The cache's folder, made if need be, and checked to be this user's alone.
pub fn private_folder() -> Result<PathBuf, String> {
    let folder = folder()?;
    Store::create(&folder).and_then(|_| folder.canonicalize()).map_err(|cause| unusable(&folder, &cause))
}

fn folder() -> Result<PathBuf, String> {
    Store::default_folder().ok_or_else(|| "there is no cache folder; set FUSEDML_CACHE_DIR".into())
}

fn unusable(folder: &Path, cause: &io::Error) -> String {
    format!("cannot use the cache {}: {cause}; FUSEDML_CACHE_DIR can name another", folder.display())
}

fn built_runtime(folder: &Path) -> Option<PathBuf> {
    Some(compile::runtime_folder(folder)).filter(|runtime| runtime.is_dir())
}

fn list(store: &Store, folder: &Path) -> io::Result<String> {
    let (kernels, bytes) = store.list()?;
    let mut text = String::new();
    for kernel in &kernels {
        let minutes = kernel.last_used.elapsed().unwrap_or_default().as_secs() / 60;
        let age = match minutes {
            ..120 => format!("{minutes} min"),
            120..2880 => format!("{} h", minutes / 60),
            _ => format!("{} days", minutes / 1440),
        };
        let _ = writeln!(text, "{:.16}  {age:>8} ago  {}", kernel.key, kernel.description);
    }
    let _ = write!(text, "{}, {:.1} MB, in {}", count(kernels.len()), bytes as f64 / 1e6, folder.display());
    if let Some(runtime) = built_runtime(folder) {
        let _ = write!(text, "\nthe runtime that `compile` built is in {}", runtime.display());
    }
    Ok(text)
}

fn clear(store: &Store, folder: &Path) -> io::Result<String> {
    let kernels = store.list()?.0.len();
    store.clear()?;
    built_runtime(folder).map(std::fs::remove_dir_all).transpose()?;
    Ok(format!("removed {}", count(kernels)))
}

fn count(kernels: usize) -> String {
    format!("{kernels} kernel{}", if kernels == 1 { "" } else { "s" })
}
