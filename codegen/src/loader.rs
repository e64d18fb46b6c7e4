//! Where sourced scripts and DML-bodied builtins come from. Nothing else in the compiler touches a file.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use crate::syntax::MAX_SCRIPT_BYTES;

/// DML text, and the name that errors call it by. Two scripts of one name are the same script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Script {
    pub name: String,
    pub text: String,
}

impl Script {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    pub fn read(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::from_reader(path.as_ref(), File::open(&path))
    }

    fn from_reader(path: &Path, reader: io::Result<impl Read>) -> io::Result<Self> {
        // One byte past the limit is enough for the parser to refuse the script.
        let text = reader.and_then(|reader| io::read_to_string(reader.take(MAX_SCRIPT_BYTES as u64 + 1)));
        Ok(Self::new(path.to_string_lossy(), text.map_err(|cause| unreadable(path, cause))?))
    }
}

fn unreadable(path: &Path, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("cannot read {}: {cause}", path.display()))
}

pub trait Loader {
    /// The script that `source(path)` means in the script named `importer`.
    fn source(&mut self, path: &str, importer: &str) -> io::Result<Option<Script>>;

    /// The script that defines the DML-bodied builtin `name`.
    fn builtin(&mut self, name: &str) -> io::Result<Option<Script>>;

    /// The `.mtd` file that describes the data file at `path`.
    fn metadata(&mut self, _path: &str) -> Option<Script> {
        None
    }
}

/// Finds scripts in the working directory, beside their importer, and in libraries, in that order.
#[derive(Default)]
pub struct FileLoader {
    libraries: Vec<Library>,
    files_read: Vec<PathBuf>,
}

/// A folder or a jar. A jar's entries have paths as if it were a folder.
struct Library {
    root: PathBuf,
    /// Opened at the first look-up, since a script that needs no library should not pay for the jar's index.
    #[cfg(feature = "jar")]
    jar: Option<zip::ZipArchive<io::BufReader<File>>>,
}

impl FileLoader {
    /// Each library is a folder of scripts, a SystemDS installation or its jar.
    pub fn new(libraries: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let library = |root: &Path| Library {
            root: normalise(root),
            #[cfg(feature = "jar")]
            jar: None,
        };
        Self { libraries: libraries.into_iter().map(|root| library(root.as_ref())).collect(), files_read: Vec::new() }
    }

    /// The files whose change calls for compiling again.
    pub fn files_read(&self) -> &[PathBuf] {
        &self.files_read
    }

    fn in_libraries(&self, folders: &[&str], path: &str) -> Vec<PathBuf> {
        let roots = self.libraries.iter().map(|library| &library.root);
        roots.flat_map(|root| folders.iter().map(|folder| root.join(folder).join(path))).collect()
    }

    fn first_of(&mut self, candidates: impl IntoIterator<Item = PathBuf>) -> io::Result<Option<Script>> {
        for path in candidates.into_iter().map(|path| normalise(&path)) {
            let jar =
                self.libraries.iter_mut().find(|library| path.starts_with(&library.root) && !library.root.is_dir());
            let (script, file) = match jar {
                Some(library) => (library.entry(&path)?, library.root.clone()),
                None => (path.is_file().then(|| Script::read(&path)).transpose()?, path),
            };
            if script.is_some() {
                if !self.files_read.contains(&file) {
                    self.files_read.push(file);
                }
                return Ok(script);
            }
        }
        Ok(None)
    }
}

impl Loader for FileLoader {
    fn source(&mut self, path: &str, importer: &str) -> io::Result<Option<Script>> {
        let near = [PathBuf::from(path), Path::new(importer).with_file_name(path)];
        let in_libraries = self.in_libraries(&["", "scripts"], path);
        let in_script_folders = path.strip_prefix("scripts/").map(|rest| self.in_libraries(&[""], rest));
        self.first_of(near.into_iter().chain(in_libraries).chain(in_script_folders.into_iter().flatten()))
    }

    fn builtin(&mut self, name: &str) -> io::Result<Option<Script>> {
        self.first_of(self.in_libraries(&["scripts/builtin", "builtin", ""], &format!("{name}.dml")))
    }

    fn metadata(&mut self, path: &str) -> Option<Script> {
        Script::read(Path::new(&format!("{}.mtd", path.trim_end_matches('/')))).ok()
    }
}

impl Library {
    #[cfg(feature = "jar")]
    fn entry(&mut self, path: &Path) -> io::Result<Option<Script>> {
        let open = || Ok(zip::ZipArchive::new(io::BufReader::new(File::open(&self.root)?))?);
        let jar = match &mut self.jar {
            Some(jar) => jar,
            closed => closed.insert(open().map_err(|cause| unreadable(&self.root, cause))?),
        };
        let parts: Vec<_> = path.iter().skip(self.root.iter().count()).map(|part| part.to_string_lossy()).collect();
        let index = jar.index_for_name(&parts.join("/"));
        index.map(|index| Script::from_reader(path, jar.by_index(index).map_err(io::Error::from))).transpose()
    }

    #[cfg(not(feature = "jar"))]
    fn entry(&mut self, _: &Path) -> io::Result<Option<Script>> {
        Err(unreadable(&self.root, io::Error::other("it is not a folder, and a jar needs the feature `jar`")))
    }
}

/// Resolves `.` and `..`, so that scripts that source each other by different paths are loaded once.
fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() && !normal.is_symlink() => _ = normal.pop(),
            part => normal.push(part),
        }
    }
    if normal.as_os_str().is_empty() { ".".into() } else { normal }
}

#[cfg(all(test, feature = "jar"))]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_jar_and_a_folder_hold_the_same_scripts() -> io::Result<()> {
        let scratch = tempfile::tempdir()?;
        let (folder, jar) = (scratch.path().join("home"), scratch.path().join("lib.jar"));
        let mut archive = zip::ZipWriter::new(File::create(&jar)?);
        for name in ["scripts/builtin/fit.dml", "scripts/nn/layer.dml", "scripts/nn/util.dml"] {
            std::fs::create_dir_all(folder.join(name).parent().unwrap())?;
            std::fs::write(folder.join(name), name)?;
            archive.start_file(name, zip::write::SimpleFileOptions::default())?;
            archive.write_all(name.as_bytes())?;
        }
        archive.finish()?;
        for (library, files) in [(&folder, 3), (&jar, 1)] {
            let mut loader = FileLoader::new([library]);
            assert_eq!(loader.builtin("fit")?.unwrap().text, "scripts/builtin/fit.dml");
            assert_eq!(loader.builtin("absent")?, None);
            let layer = loader.source("nn/layer.dml", "main.dml")?.unwrap();
            assert_eq!(loader.source("./scripts/nn/layer.dml", "main.dml")?.as_ref(), Some(&layer));
            assert_eq!(loader.source("../nn/util.dml", &layer.name)?.unwrap().text, "scripts/nn/util.dml");
            assert_eq!(loader.files_read().len(), files);
        }
        let absent = FileLoader::new([scratch.path().join("absent.jar")]).builtin("fit");
        assert!(absent.unwrap_err().to_string().contains("absent.jar"));
        Ok(())
    }
}
