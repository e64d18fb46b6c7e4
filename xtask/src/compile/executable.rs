//! Builds an executable: the runtime once, by cargo, into a shared folder; then each script by one call of rustc.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cargo_metadata::Message;
use fusedml_runtime::interrupt::Temporary;
use fusedml_runtime::io::replace_file;

use super::cannot;
use super::package::Runtime;

/// The runtime's features, in the groups that are built. Each build has all the groups before its own, and serves
/// every script that needs no more, so that there are few builds.
const TIERS: [&[&str]; 4] = [&[], &["frames", "io", "stats"], &["linalg"], &["parquet"]];

pub struct Toolchain {
    /// Ours alone. Cargo and rustc run in it, so that no project's configuration picks another compiler.
    folder: PathBuf,
    /// What `rustc -vV` says.
    version: String,
    /// Always named: cargo then ignores a configured default, and keeps the flags from procedural macros.
    target: String,
}

impl Toolchain {
    pub fn new(folder: PathBuf, target: Option<&str>) -> Result<Self, String> {
        fs::create_dir_all(&folder).map_err(cannot("make", &folder))?;
        let version = String::from_utf8_lossy(&run(tool("RUSTC", "rustc", &folder).arg("-vV"))?).into_owned();
        let host = version.lines().find_map(|line| line.strip_prefix("host: "));
        Ok(Self { target: target.or(host).ok_or("rustc does not name its host")?.into(), folder, version })
    }

    /// Compiles the text of a `main.rs` that needs these features of the runtime.
    pub fn build(&self, rust: &str, features: &[&str], output: &Path) -> fusedml_runtime::Result<()> {
        let runtime = self.runtime(features)?;
        let scratch =
            Temporary::new(|| tempfile::tempdir_in(&self.folder)).map_err(cannot("write in", &self.folder))?;
        let (source, built) = (scratch.path().join("main.rs"), scratch.path().join("model"));
        fs::write(&source, rust).map_err(cannot("write", &source))?;

        let mut rustc = tool("RUSTC", "rustc", scratch.path());
        rustc.env("TMPDIR", scratch.path()).args([
            "main.rs",
            "--crate-name=model",
            "--edition=2024",
            "--cap-lints=allow",
        ]);
        // A damaged Parquet file becomes an error by unwinding.
        let panic = if features.contains(&"parquet") { "-Cpanic=unwind" } else { "-Cpanic=abort" };
        rustc.args(["-Copt-level=3", panic, "-Cstrip=debuginfo"]).arg("-o").arg(&built);
        rustc.arg(format!("--extern=fusedml_runtime={}", runtime.display()));
        // The second holds the procedural macros, which are the host's.
        for folder in [runtime.with_file_name(""), self.folder.join("target/release/deps")] {
            rustc.arg(format!("-Ldependency={}", folder.display()));
        }
        rustc.args(self.for_target("LINKER").map(|linker| format!("-Clinker={linker}")));
        run(rustc.arg(format!("--target={}", self.target)).args(self.flags()))?;
        let read = || Ok((fs::read(&built)?, fs::metadata(&built)?.permissions()));
        let (bytes, permissions) = read().map_err(cannot("read", &built))?;
        replace_file(output, &bytes, Some(permissions))
    }

    /// Cargo's variable of this name for the target.
    fn for_target(&self, name: &str) -> Option<String> {
        env::var(format!("CARGO_TARGET_{}_{name}", self.target.to_uppercase().replace(['-', '.'], "_"))).ok()
    }

    /// The user's flags for rustc, from the first of the variables that cargo would read.
    fn flags(&self) -> Vec<String> {
        if let Ok(encoded) = env::var("CARGO_ENCODED_RUSTFLAGS") {
            return encoded.split_terminator('\x1f').map(String::from).collect();
        }
        let flags = env::var("RUSTFLAGS").ok().or_else(|| self.for_target("RUSTFLAGS"));
        let flags = flags.or_else(|| env::var("CARGO_BUILD_RUSTFLAGS").ok()).unwrap_or_default();
        flags.split_whitespace().map(String::from).collect()
    }

    /// The runtime's library, built now if no build has the features.
    fn runtime(&self, features: &[&str]) -> Result<PathBuf, String> {
        let sources = Runtime::find();
        let is_setting = |name: &str| name.starts_with("CARGO_PROFILE_RELEASE_");
        let mut settings: Vec<_> = env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())).collect();
        settings.sort();
        let key = |text: String| blake3::hash(text.as_bytes()).to_hex()[..16].to_owned();
        // Cargo names a library by its path within the package, so each version of the sources needs its own.
        let copy = key(format!("{:?}", sources.0));
        let package = self.folder.join(&copy);
        // MPI is in no tier: an executable that does not use it must not need its library.
        let mpi: &[&str] = if features.contains(&"mpi") { &["mpi"] } else { &[] };
        let build = key(format!("{:?}", (&self.version, &self.target, self.flags(), settings, mpi)));
        let record = |tier: usize| package.join(format!("{build}-{tier}.built"));
        let tier = TIERS.iter().rposition(|tier| tier.iter().any(|feature| features.contains(feature))).unwrap_or(0);
        let built = || {
            let recorded = (tier..TIERS.len()).filter_map(|tier| fs::read_to_string(record(tier)).ok());
            recorded.map(|library| self.folder.join(library)).find(|library| library.is_file())
        };
        if let Some(library) = built() {
            return Ok(library);
        }

        crate::tell(&format!("Building the runtime in {}. Later compiles reuse it.", self.folder.display()));
        let lock = self.folder.join("lock");
        let _held = File::create(&lock).and_then(|file| file.lock().map(|()| file)).map_err(cannot("lock", &lock))?;
        if let Some(library) = built() {
            return Ok(library);
        }
        sources.write_package(
            &package,
            "runtime",
            &copy,
            &[&TIERS[..=tier].concat(), mpi].concat(),
            ("src/lib.rs", ""),
        )?;
        let library = self.cargo_build(&package)?;
        let relative = library.strip_prefix(&self.folder).unwrap_or(&library);
        fs::write(record(tier), relative.to_string_lossy().as_bytes()).map_err(cannot("write in", &package))?;
        Ok(library)
    }

    fn cargo_build(&self, package: &Path) -> Result<PathBuf, String> {
        let mut cargo = tool("CARGO", "cargo", package);
        cargo.args(["build", "--release", "--message-format=json-render-diagnostics"]);
        cargo.envs(["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name, self.folder.join("target"))));
        // With link-time optimisation the libraries would hold no machine code.
        cargo.arg("--config=profile.release.lto=false").arg(format!("--target={}", self.target));
        let messages = run(cargo.stderr(Stdio::inherit()))?;
        let files = Message::parse_stream(&messages[..]).flat_map(|message| match message {
            Ok(Message::CompilerArtifact(artifact)) if artifact.target.name == "fusedml_runtime" => artifact.filenames,
            _ => Vec::new(),
        });
        let library = files.into_iter().find(|file| file.extension() == Some("rlib"));
        library.map(PathBuf::from).ok_or_else(|| "cargo did not say where it put the runtime".into())
    }
}

/// The program that the variable names, or else the usual one, to run in this folder.
fn tool(variable: &str, name: &str, folder: &Path) -> Command {
    let mut command = Command::new(env::var_os(variable).filter(|program| !program.is_empty()).unwrap_or(name.into()));
    command.current_dir(folder).stdin(Stdio::null());
    command
}

/// What the command prints on stdout, if it succeeds.
fn run(command: &mut Command) -> Result<Vec<u8>, String> {
    let program = command.get_program().display().to_string();
    let missing =
        |cause| format!("cannot run {program}: {cause}\nCompiling needs a Rust toolchain; `fusedml run` needs none.");
    let output = command.output().map_err(missing)?;
    if !output.status.success() {
        return Err(format!("{program} failed\n{}", String::from_utf8_lossy(&output.stderr)).trim_end().into());
    }
    Ok(output.stdout)
}
