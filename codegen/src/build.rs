//! The compiler for build scripts.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use crate::emit::{self, Interface, Shape};
use crate::ir::{Dim, Stamp, Type};
use crate::{Diagnostics, Entry, FileLoader, Options, Script};

/// Compiles the functions of DML files to Rust, from a build script.
///
/// ```no_run
/// fusedml_codegen::Build::new().file("models/glm.dml").compile()?;
/// # Ok::<(), fusedml_codegen::BuildError>(())
/// ```
///
/// The crate then has `include!(concat!(env!("OUT_DIR"), "/glm.rs"));`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Build {
    files: Vec<PathBuf>,
    libraries: Vec<PathBuf>,
    options: Options,
    runtime_path: Option<String>,
    out_dir: Option<PathBuf>,
}

/// Why a [`Build`] failed. `Debug` shows it as `Display` does, so that `?` in `main` prints it well.
#[non_exhaustive]
pub enum BuildError {
    Script(Diagnostics),
    Io(io::Error),
}

impl Build {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file. `glm.dml` becomes `glm.rs`.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.files.push(path.into());
        self
    }

    /// Gives `$name` a value.
    pub fn argument(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.options.arguments.insert(name.into(), value.to_string());
        self
    }

    /// Adds a folder, or with the feature `jar` a jar, that holds DML-bodied builtins and sourced scripts.
    pub fn library(mut self, path: impl Into<PathBuf>) -> Self {
        self.libraries.push(path.into());
        self
    }

    /// Lets `eval` call a library function that no string literal names.
    pub fn keep(mut self, function: impl Into<String>) -> Self {
        self.options.keep.push(function.into());
        self
    }

    /// Promises the extents of every matrix parameter of this name; `None` leaves one open. Each call checks them.
    pub fn shape(mut self, parameter: &str, rows: impl Into<Option<u64>>, cols: impl Into<Option<u64>>) -> Self {
        let hint = self.hint(parameter);
        [hint.rows, hint.cols] = [rows.into(), cols.into()].map(|extent| extent.map_or(Dim::Unknown, Dim::Const));
        self
    }

    /// Tells the planner what share of a parameter's cells are not zero. Any input still gives the right answer.
    pub fn density(mut self, parameter: &str, share: f64) -> Self {
        self.hint(parameter).density = Some(share.clamp(0.0, 1.0)).filter(|share| !share.is_nan());
        self
    }

    /// The path of the runtime, for a renamed dependency. The default is `::fusedml_runtime` if the package depends
    /// on that, and otherwise `::fusedml::runtime`.
    pub fn runtime_path(mut self, path: impl Into<String>) -> Self {
        self.runtime_path = Some(path.into());
        self
    }

    /// Where the Rust goes, in place of `OUT_DIR`.
    pub fn out_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.out_dir = Some(path.into());
        self
    }

    /// Writes the Rust, and tells cargo to run the build script again when a file that was read changes.
    pub fn compile(&self) -> Result<(), BuildError> {
        let out_dir = self.out_dir.clone().or_else(|| std::env::var_os("OUT_DIR").map(PathBuf::from));
        let out_dir = out_dir.ok_or_else(|| invalid("OUT_DIR is not set: call this from a build script".into()))?;
        // Cargo sets this for the packages that depend on the runtime directly.
        let direct = std::env::var_os("DEP_FUSEDML_RUNTIME_FOLDER").is_some();
        let runtime =
            self.runtime_path.as_deref().unwrap_or(if direct { "::fusedml_runtime" } else { "::fusedml::runtime" });
        let runtime = emit::parse_path(runtime).map_err(invalid)?;
        let options = Options { entry: Entry::Functions, ..self.options.clone() };
        let shapes: Vec<_> = options.hints.iter().map(|(name, stamp)| Shape::of(name, stamp)).collect();
        let mut outputs = Vec::new();
        for file in &self.files {
            rerun_if_changed(file);
            let output = out_dir.join(file.with_extension("rs").file_name().unwrap_or_default());
            if outputs.contains(&output) {
                return Err(invalid(format!("two files would both become {}", output.display())));
            }
            let mut loader = FileLoader::new(&self.libraries);
            let schedule = crate::compile(Script::read(file).map_err(BuildError::Io)?, &mut loader, &options);
            loader.files_read().iter().for_each(|file| rerun_if_changed(file));
            let rust = emit::source(&schedule.map_err(BuildError::Script)?, Interface::Functions(&shapes), &runtime);
            fs::write(&output, rust).map_err(|cause| invalid(format!("cannot write {}: {cause}", output.display())))?;
            outputs.push(output);
        }
        Ok(())
    }

    fn hint(&mut self, parameter: &str) -> &mut Stamp {
        self.options.hints.entry(parameter.into()).or_insert_with(|| Stamp::of(Type::Matrix))
    }
}

fn rerun_if_changed(file: &Path) {
    // A line break in a name would start another directive.
    println!("cargo::rerun-if-changed={}", file.to_string_lossy().replace(['\n', '\r'], " "));
}

fn invalid(message: String) -> BuildError {
    BuildError::Io(io::Error::other(message))
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Script(diagnostics) => diagnostics.fmt(f),
            Self::Io(cause) => cause.fmt(f),
        }
    }
}

impl fmt::Debug for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl std::error::Error for BuildError {}
