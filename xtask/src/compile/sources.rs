//! The runtime's sources as a workspace of their own. The build script shares this file.

use std::path::Path;
use std::{fs, io};

/// What a build needs of a package.
pub const PARTS: [&str; 3] = ["Cargo.toml", "build.rs", "src"];

/// The path and text of each file, in order, from the folders of the two packages.
pub fn read(runtime: &Path, kernel: &Path) -> io::Result<Vec<(String, String)>> {
    let mut files = vec![("Cargo.toml".into(), workspace_manifest(runtime)?)];
    let mut pending = Vec::new();
    for (name, folder) in [("runtime", runtime), ("runtime/kernel", kernel)] {
        pending.extend(PARTS.map(|part| (format!("{name}/{part}"), folder.join(part))));
    }
    while let Some((name, path)) = pending.pop() {
        if !path.is_dir() {
            files.push((name, fs::read_to_string(path)?));
            continue;
        }
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            // Editors and file managers leave files of their own among the sources.
            if entry.path().is_dir() || entry.path().extension().is_some_and(|extension| extension == "rs") {
                pending.push((format!("{name}/{}", entry.file_name().display()), entry.path()));
            }
        }
    }
    files.sort();
    Ok(files)
}

/// Holds the tables that the manifests of a checkout inherit from. Those of packages inherit nothing.
fn workspace_manifest(runtime: &Path) -> io::Result<String> {
    let mut manifest = String::from("[workspace]\nmembers = [\"runtime\", \"runtime/kernel\"]\nresolver = \"3\"\n\n");
    if fs::read_to_string(runtime.join("Cargo.toml"))?.contains("workspace = true") {
        let mut inherited = false;
        for line in fs::read_to_string(runtime.with_file_name("Cargo.toml"))?.split_inclusive('\n') {
            inherited = if line.starts_with('[') { line.starts_with("[workspace.") } else { inherited };
            manifest.extend(inherited.then_some(line));
        }
    }
    Ok(manifest)
}
