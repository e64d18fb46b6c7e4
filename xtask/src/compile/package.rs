//! A cargo package around emitted code, which carries its own copy of the runtime.

use std::fs;
use std::path::Path;

use cargo_metadata::MetadataCommand;

use super::{cannot, sources};

include!(concat!(env!("OUT_DIR"), "/runtime_sources.rs"));

/// The sources of the runtime, by their paths in its workspace.
pub struct Runtime(pub Vec<(String, String)>);

impl Runtime {
    /// That of the cargo project around the working directory, if it has this version. Otherwise the embedded one.
    pub fn find() -> Self {
        let embedded = || FILES.iter().map(|&(path, text)| (path.into(), text.into())).collect();
        Self(of_project().unwrap_or_else(embedded))
    }

    /// Writes a package with one source file, and the runtime in its folder `copy`. It holds no path outside its folder.
    pub fn write_package(
        &self,
        folder: &Path,
        name: &str,
        copy: &str,
        features: &[&str],
        source: (&str, &str),
    ) -> Result<(), String> {
        let mut manifest = format!(
            "[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2024\"\n\n\
             [dependencies]\nfusedml-runtime = {{ path = \"{copy}/runtime\", features = {features:?} }}\n\n\
             [workspace]\nexclude = [\"{copy}\"]\n"
        );
        if !self.0.iter().any(|(path, text)| path == "Cargo.toml" && text.contains("fusedml-kernel")) {
            manifest += &format!("\n[patch.crates-io]\nfusedml-kernel = {{ path = \"{copy}/runtime/kernel\" }}\n");
        }
        let own = [("Cargo.toml", &*manifest), ("Cargo.lock", LOCK_FILE), source];
        let copied = self.0.iter().map(|(path, text)| (folder.join(copy).join(path), text.as_str()));
        own.into_iter().map(|(path, text)| (folder.join(path), text)).chain(copied).try_for_each(|(path, text)| {
            // An unchanged file keeps its time, so that cargo does not rebuild.
            if fs::read_to_string(&path).is_ok_and(|old| old == text) {
                return Ok(());
            }
            let parent = path.parent().unwrap_or(folder);
            fs::create_dir_all(parent).and_then(|()| fs::write(&path, text)).map_err(cannot("write", &path))
        })
    }
}

fn of_project() -> Option<Vec<(String, String)>> {
    // Asking cargo takes time, and an unrelated project is none of our business.
    let here = std::env::current_dir().ok()?;
    let lock = here.ancestors().find_map(|folder| fs::read_to_string(folder.join("Cargo.lock")).ok())?;
    lock.contains("name = \"fusedml-runtime\"").then_some(())?;
    let options = ["--offline", "--locked", "--filter-platform=host-tuple"].map(String::from);
    let metadata = MetadataCommand::new().other_options(options).exec().ok()?;
    let folder = |name: &str| {
        let same = |package: &&cargo_metadata::Package| package.version.to_string() == env!("CARGO_PKG_VERSION");
        let package = metadata.packages.iter().filter(same).find(|package| package.name == name)?;
        Some(package.manifest_path.parent()?.as_std_path())
    };
    sources::read(folder("fusedml-runtime")?, folder("fusedml-kernel")?).ok()
}
