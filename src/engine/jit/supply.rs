//! Finds a kernel's code in the bundles or the store, or has rustc make it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use blake3::Hash;
use fusedml_kernel::Level;
use fusedml_runtime::Sink;
use fusedml_runtime::interrupt::Temporary;
use fusedml_runtime::stats::{Count, Stats};

use super::kernel::{Kernel, crate_root};
use super::native::{Address, Library};
use super::rustc::{self, Rustc};
use super::store::{Blob, Store};
use super::{bundle, lock};

pub struct Supply {
    /// None if nothing is to be kept.
    folder: Option<PathBuf>,
    bundles: Vec<Library>,
    pub stats: Arc<Stats>,
    sink: Sink,
    /// Ends a compilation, and prevents the next.
    pub stop: AtomicBool,
    has_warned: AtomicBool,
    /// The store as it was found, and the version of the compiler that its entries are keyed by.
    found: OnceLock<Option<(Store, String)>>,
    /// Held for a whole compilation.
    workshop: Mutex<Option<Workshop>>,
}

/// All that compiling needs.
struct Workshop {
    program: PathBuf,
    store: Store,
    version: String,
}

impl Supply {
    pub fn new(folder: Option<PathBuf>, bundles: &[PathBuf], stats: Arc<Stats>, sink: Sink) -> Result<Self, String> {
        let unpacked =
            bundles.iter().map(|path| match File::open(path).and_then(|file| bundle::unpack(file, Level::active())) {
                Err(cause) if cause.kind() != bundle::FOREIGN => {
                    Err(format!("the bundle {} cannot be used: {cause}", path.display()))
                }
                bytes => Ok(bytes),
            });
        let unpacked = unpacked.collect::<Result<Vec<_>, _>>()?;
        let (stop, has_warned, found, workshop) = Default::default();
        let mut supply = Self { folder, bundles: Vec::new(), stats, sink, stop, has_warned, found, workshop };
        for (path, bytes) in bundles.iter().zip(unpacked) {
            match bytes.and_then(|bytes| load_bytes(&bytes)) {
                Ok(library) => supply.bundles.push(library),
                Err(cause) => supply.warn(&format!("the bundle {} is not used: {cause}", path.display())),
            }
        }
        Ok(supply)
    }

    pub fn has_bundles(&self) -> bool {
        !self.bundles.is_empty()
    }

    pub fn bundled(&self, kernel: &Kernel) -> Option<Address> {
        self.bundles.iter().find_map(|library| library.find(kernel)).inspect(|_| self.stats.add(Count::BundleHits, 1))
    }

    /// Starts no process, and writes nothing.
    pub fn cached(&self, kernel: &Kernel) -> Option<Address> {
        let found = self.found.get_or_init(|| {
            let store = Store::open(self.folder.as_ref()?).ok()?;
            rustc::remembered_version(&store, rustc::find().as_deref()).map(|version| (store, version))
        });
        found.as_ref().and_then(|(store, version)| self.stored(store, version, kernel))
    }

    fn stored(&self, store: &Store, version: &str, kernel: &Kernel) -> Option<Address> {
        let hash = store.link(kernel.key(version))?;
        let library =
            load_once(hash, || Library::load(&store.blob(Blob::Kernels, hash).ok_or(io::ErrorKind::NotFound)?));
        library.ok()?.find(kernel).inspect(|_| self.stats.add(Count::CacheHits, 1))
    }

    /// An address for each kernel, from at most one library's compilation. After a failure, which the user is told
    /// of, there are never any.
    pub fn compile(&self, kernels: &[&Kernel]) -> Vec<Option<Address>> {
        let compiled = self.in_workshop(|rustc, version| {
            // Another process may have compiled them since they were sought.
            let stored: Vec<_> = kernels.iter().map(|kernel| self.stored(rustc.store, version, kernel)).collect();
            let missing: Vec<_> =
                kernels.iter().zip(&stored).filter(|(_, at)| at.is_none()).map(|(&it, _)| it).collect();
            if missing.is_empty() {
                return Ok(stored);
            }
            let bytes =
                rustc.library(version, &crate_root(missing.iter().copied(), Level::active()), Level::active())?;
            let (hash, path) = rustc.store.put_blob(Blob::Kernels, &bytes)?;
            let library = load_once(hash, || Library::load(&path))?;
            self.stats.add(Count::KernelsCompiled, missing.len() as u64);
            for kernel in missing {
                rustc.store.put_entry(kernel.key(version), &format!("{hash}\n{}\n", kernel.description))?;
            }
            Ok(kernels.iter().zip(stored).map(|(kernel, stored)| stored.or_else(|| library.find(kernel))).collect())
        });
        compiled.unwrap_or_else(|cause| {
            if !self.stop.swap(true, Relaxed) {
                self.warn(&format!("kernels are not compiled, so the script may run slower: {cause}"));
            }
            Vec::new()
        })
    }

    pub fn bundle(&self, kernels: &[Kernel]) -> io::Result<Vec<u8>> {
        let levels = Level::ALL.into_iter().filter(|&level| level == Level::Portable || cfg!(target_arch = "x86_64"));
        self.in_workshop(|rustc, version| {
            let libraries =
                levels.map(|level| Ok((level, rustc.library(version, &crate_root(kernels, level), level)?)));
            Ok(bundle::pack(&libraries.collect::<io::Result<Vec<_>>>()?))
        })
    }

    fn in_workshop<T>(&self, work: impl FnOnce(&Rustc, &str) -> io::Result<T>) -> io::Result<T> {
        let mut workshop = lock(&self.workshop);
        if self.stop.load(Relaxed) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let Workshop { program, store, version } = match &mut *workshop {
            Some(workshop) => workshop,
            closed => closed.insert(self.open_workshop()?),
        };
        work(&self.rustc(program, store), version)
    }

    fn open_workshop(&self) -> io::Result<Workshop> {
        let program = rustc::find().ok_or_else(|| io::Error::other("rustc is not on the PATH"))?;
        let kept = self.folder.as_ref().and_then(|folder| {
            let unusable =
                |cause: &io::Error| self.warn(&format!("the cache {} is not used: {cause}", folder.display()));
            Store::create(folder).inspect_err(unusable).ok()
        });
        let store = kept.map_or_else(Store::temporary, Ok)?;
        Ok(Workshop { version: self.rustc(&program, &store).version()?, program, store })
    }

    fn rustc<'a>(&'a self, program: &'a Path, store: &'a Store) -> Rustc<'a> {
        Rustc { program, store, stats: &self.stats, stop: &self.stop }
    }

    fn warn(&self, message: &str) {
        if !self.has_warned.swap(true, Relaxed) {
            self.sink.warn(message);
        }
    }
}

/// A process loads no library twice, however many engines it makes.
fn load_once(hash: Hash, load: impl FnOnce() -> io::Result<Library>) -> io::Result<Library> {
    static LOADED: LazyLock<Mutex<HashMap<Hash, Library>>> = LazyLock::new(Mutex::default);
    let mut loaded = lock(&LOADED);
    let library = loaded.get(&hash).copied().map_or_else(load, Ok)?;
    loaded.insert(hash, library);
    Ok(library)
}

/// The system loads only files, so the bytes pass through one.
fn load_bytes(bytes: &[u8]) -> io::Result<Library> {
    load_once(blake3::hash(bytes), || {
        let mut file = Temporary::new(|| tempfile::Builder::new().suffix(std::env::consts::DLL_SUFFIX).tempfile())?;
        file.inner.write_all(bytes)?;
        Library::load(&file.inner.into_temp_path())
    })
}
