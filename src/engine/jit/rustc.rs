//! Drives rustc: once for each batch of kernels, and once for the kernel crate unless it built this program.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use blake3::Hash;
use fusedml_kernel::{Level, RUSTC_FLAGS};
use fusedml_runtime::stats::{Count, Stats};

use super::kernel::{abi, key};
use super::store::{Blob, Store};
use super::system;

/// The version of the compiler that built this program, and the kernel crate as that one compiles it.
const BUILT: (&str, &[u8]) =
    (include_str!(concat!(env!("OUT_DIR"), "/version")), include_bytes!(concat!(env!("OUT_DIR"), "/kernel.rlib")));
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// How much of rustc's complaint is passed on.
const COMPLAINT_CHARS: usize = 400;

/// `RUSTC`, or else the `rustc` on the `PATH`.
pub fn find() -> Option<PathBuf> {
    let name = std::env::var_os("RUSTC").filter(|name| !name.is_empty());
    let name = PathBuf::from(name.unwrap_or_else(|| format!("rustc{}", std::env::consts::EXE_SUFFIX).into()));
    if name.components().count() > 1 {
        return std::path::absolute(name).ok().filter(|path| path.is_file());
    }
    // A relative folder on the PATH would let the folder of a script choose the compiler.
    let folders = std::env::var_os("PATH")?;
    let folders = std::env::split_paths(&folders).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(&name)).find(|path| path.is_file())
}

/// The version of the compiler that last wrote to the store, unless another has taken its place. Starts no process.
pub fn remembered_version(store: &Store, program: Option<&Path>) -> Option<String> {
    let memo = store.entry(memo_key())?;
    let (remembered, version) = memo.split_once('\n')?;
    program.is_none_or(|program| fingerprint(program) == remembered).then(|| version.into())
}

fn memo_key() -> Hash {
    key(&[b"compiler"])
}

fn fingerprint(program: &Path) -> String {
    format!("{:?}", program.metadata().map(|metadata| (program, metadata.len(), metadata.modified().ok())).ok())
}

pub struct Rustc<'a> {
    pub program: &'a Path,
    pub store: &'a Store,
    pub stats: &'a Stats,
    /// Ends a compilation early.
    pub stop: &'a AtomicBool,
}

impl Rustc<'_> {
    /// Asks for the version, and leaves it in the store for [`remembered_version`].
    pub fn version(&self) -> io::Result<String> {
        let version = self.run(self.store.workspace()?.path(), ["-vV".into()])?;
        self.store.put_entry(memo_key(), &format!("{}\n{version}", fingerprint(self.program)))?;
        Ok(version)
    }

    /// The bytes of a dynamic library made from this crate root, for CPUs of this level.
    pub fn library(&self, version: &str, source: &str, level: Level) -> io::Result<Vec<u8>> {
        let mut dependency = OsString::from("--extern=fusedml_kernel=");
        dependency.push(self.kernel_crate(version)?);
        // Cell loops name their own features. These let scalar loops round without a call.
        let features = (level > Level::Portable).then(|| "-Ctarget-feature=+avx2,+fma,+bmi2".into());
        let args = ["--crate-type=cdylib".into(), "-Cstrip=symbols".into(), dependency].into_iter().chain(features);
        self.compile("kernels", &[("lib.rs", source)], args)
    }

    fn kernel_crate(&self, version: &str) -> io::Result<PathBuf> {
        let key = key(&[b"kernel crate", abi().as_bytes(), version.as_bytes()]);
        if let Some(path) = self.store.link(key).and_then(|hash| self.store.blob(Blob::KernelCrate, hash)) {
            return Ok(path);
        }
        let bytes = match BUILT {
            (compiler, bytes) if compiler == version => bytes.to_vec(),
            _ => self.compile("fusedml_kernel", fusedml_kernel::SOURCES, ["--crate-type=rlib".into()])?,
        };
        let (hash, path) = self.store.put_blob(Blob::KernelCrate, &bytes)?;
        self.store.put_entry(key, &format!("{hash}\n"))?;
        Ok(path)
    }

    fn compile(
        &self,
        name: &str,
        files: &[(&str, &str)],
        args: impl IntoIterator<Item = OsString>,
    ) -> io::Result<Vec<u8>> {
        let workspace = self.store.workspace()?;
        for (path, text) in files {
            let path = workspace.path().join(path);
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(path, text)?;
        }
        let common = ["lib.rs", "-o", "out", "--crate-name", name].into_iter().chain(RUSTC_FLAGS).map(OsString::from);
        self.stats.add(Count::RustcCalls, 1);
        let start = Instant::now();
        let outcome = self.run(workspace.path(), common.chain(args));
        self.stats.add(Count::RustcMicros, start.elapsed().as_micros() as u64);
        outcome.and_then(|_| fs::read(workspace.path().join("out")))
    }

    /// Gives what it printed. It runs in our own folder, so that no `rust-toolchain.toml` beside a script has a say.
    fn run(&self, workspace: &Path, args: impl IntoIterator<Item = OsString>) -> io::Result<String> {
        let (output, errors) = (workspace.join("stdout"), workspace.join("stderr"));
        let mut command = Command::new(self.program);
        command.args(args).current_dir(workspace).env("TMPDIR", workspace).stdin(Stdio::null());
        let mut child = system::spawn_tree(command.stdout(File::create(&output)?).stderr(File::create(&errors)?))?;
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if self.stop.load(Relaxed) {
                system::kill_tree(&mut child);
                child.wait()?;
                return Err(io::ErrorKind::Interrupted.into());
            }
            std::thread::park_timeout(POLL_INTERVAL);
        };
        if !status.success() {
            let complaint =
                String::from_utf8_lossy(&fs::read(errors)?).split_whitespace().collect::<Vec<_>>().join(" ");
            return Err(io::Error::other(format!("rustc failed ({status}): {complaint:.COMPLAINT_CHARS$}")));
        }
        fs::read_to_string(output)
    }
}
