//! The plan cache on disk.
//!
//! A *blob* is a library, named by the hash of its bytes and checked against that name before each use. An *entry*
//! is a few lines of text under a key; one for a kernel names the blob that holds it. Every file appears by a rename,
//! so any number of processes may share the folder with no lock, and whatever is damaged or missing is only a miss.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use blake3::Hash;
use etcetera::BaseStrategy;
use fusedml_runtime::interrupt::Temporary;
use tempfile::TempDir;

use super::system;

const MAX_BYTES: u64 = 256 << 20;
const BLOCK_BYTES: u64 = 4096;
const ENTRY: &str = "entry";
const TEMPORARY: &str = ".fusedml-tmp-";
/// A temporary file of this age belongs to a process that was killed.
const ABANDONED: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
pub enum Blob {
    Kernels,
    KernelCrate,
}

impl Blob {
    fn extension(self) -> &'static str {
        match self {
            Self::Kernels => std::env::consts::DLL_EXTENSION,
            Self::KernelCrate => "rlib",
        }
    }
}

/// A folder of compiled kernels that no other user can change.
pub struct Store {
    folder: PathBuf,
    _owner: Option<Temporary<TempDir>>,
}

/// A kernel that a [`Store`] holds.
pub struct Listed {
    pub key: String,
    pub description: String,
    pub last_used: SystemTime,
}

impl Store {
    /// `FUSEDML_CACHE_DIR`, or else `fusedml` in the user's cache folder.
    pub fn default_folder() -> Option<PathBuf> {
        let chosen = std::env::var_os("FUSEDML_CACHE_DIR").filter(|folder| !folder.is_empty());
        chosen.map(PathBuf::from).or_else(|| Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("fusedml")))
    }

    pub fn open(folder: &Path) -> io::Result<Self> {
        let folder = folder.canonicalize()?;
        let exposed = |parent: &Path| parent.metadata().map_or(true, |parent| system::lets_others_rename(&parent));
        if !system::is_private(&folder.metadata()?) || folder.ancestors().skip(1).any(exposed) {
            return Err(io::Error::other("another user owns it or can write to it"));
        }
        Ok(Self { folder, _owner: None })
    }

    /// Opens a folder that can be written to, making it if need be.
    pub fn create(folder: &Path) -> io::Result<Self> {
        system::create_private_dir(folder)?;
        let store = Self::open(folder)?;
        store.workspace()?;
        Ok(store)
    }

    /// A store that is deleted when it is dropped.
    pub(super) fn temporary() -> io::Result<Self> {
        let owner = private_dir_in(&std::env::temp_dir())?;
        Ok(Self { folder: owner.path().into(), _owner: Some(owner) })
    }

    /// An empty folder that is deleted when it is dropped.
    pub(super) fn workspace(&self) -> io::Result<Temporary<TempDir>> {
        private_dir_in(&self.folder)
    }

    pub(super) fn entry(&self, key: Hash) -> Option<String> {
        String::from_utf8(read(&self.folder.join(format!("{key}.{ENTRY}")))?).ok()
    }

    pub(super) fn put_entry(&self, key: Hash, text: &str) -> io::Result<()> {
        self.write(&self.folder.join(format!("{key}.{ENTRY}")), text.as_bytes())
    }

    /// The blob that an entry names in its first line.
    pub(super) fn link(&self, key: Hash) -> Option<Hash> {
        self.entry(key)?.lines().next()?.parse().ok()
    }

    /// The file of a blob, if it is sound.
    pub(super) fn blob(&self, kind: Blob, hash: Hash) -> Option<PathBuf> {
        let path = self.blob_path(kind, hash);
        (blake3::hash(&read(&path)?) == hash).then_some(path)
    }

    pub(super) fn put_blob(&self, kind: Blob, bytes: &[u8]) -> io::Result<(Hash, PathBuf)> {
        self.shrink_to(MAX_BYTES.saturating_sub(bytes.len() as u64));
        let hash = blake3::hash(bytes);
        let path = self.blob_path(kind, hash);
        self.write(&path, bytes)?;
        Ok((hash, path))
    }

    fn blob_path(&self, kind: Blob, hash: Hash) -> PathBuf {
        self.folder.join(format!("lib{hash}.{}", kind.extension()))
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = Temporary::new(|| tempfile::Builder::new().prefix(TEMPORARY).tempfile_in(&self.folder))?;
        file.inner.write_all(bytes)?;
        file.inner.persist(path).map(drop).map_err(io::Error::from)
    }

    /// The kernels, the most recently used first, and the bytes that all our files take.
    pub fn list(&self) -> io::Result<(Vec<Listed>, u64)> {
        let files = self.files()?;
        let kernels = files.iter().filter(|file| file.path.extension().is_some_and(|extension| extension == ENTRY));
        let kernels = kernels.filter_map(|file| {
            let text = fs::read_to_string(&file.path).ok()?;
            let (blob, description) = text.split_once('\n')?;
            let key = file.path.file_stem()?.to_string_lossy().into();
            let listed = Listed { key, description: description.trim_end().into(), last_used: file.last_used };
            self.blob_path(Blob::Kernels, blob.parse().ok()?).exists().then_some(listed)
        });
        Ok((kernels.collect(), files.iter().map(|file| file.bytes).sum()))
    }

    /// Removes our own files and no others. Returns how many there were.
    pub fn clear(&self) -> io::Result<usize> {
        let files = self.files()?;
        files.iter().try_for_each(Owned::remove)?;
        Ok(files.len())
    }

    /// Removes what was abandoned, and the least recently used of the rest. Another process may be doing the same.
    fn shrink_to(&self, limit: u64) {
        let mut bytes = 0;
        for file in self.files().unwrap_or_default() {
            bytes += file.bytes;
            let abandoned = || file.last_used.elapsed().is_ok_and(|age| age > ABANDONED);
            if if file.temporary { abandoned() } else { bytes > limit } {
                let _ = file.remove();
            }
        }
    }

    /// Those with our names, the most recently used first.
    fn files(&self) -> io::Result<Vec<Owned>> {
        let owned = |item: io::Result<fs::DirEntry>| {
            let (name, item) = item.ok().and_then(|item| Some((item.file_name().into_string().ok()?, item)))?;
            let (stem, extension) = name.rsplit_once('.')?;
            let is_blob = [Blob::Kernels, Blob::KernelCrate].iter().any(|kind| kind.extension() == extension);
            let hash = if is_blob { stem.strip_prefix("lib") } else { (extension == ENTRY).then_some(stem) };
            let temporary = name.starts_with(TEMPORARY);
            let metadata = (temporary || hash?.parse::<Hash>().is_ok()).then(|| item.metadata())?.ok()?;
            let (bytes, last_used) = (metadata.len().next_multiple_of(BLOCK_BYTES), metadata.modified().ok()?);
            Some(Owned { path: item.path(), bytes, last_used, temporary })
        };
        let mut files: Vec<_> = fs::read_dir(&self.folder)?.filter_map(owned).collect();
        files.sort_by_key(|file| std::cmp::Reverse(file.last_used));
        Ok(files)
    }
}

struct Owned {
    path: PathBuf,
    bytes: u64,
    last_used: SystemTime,
    temporary: bool,
}

impl Owned {
    fn remove(&self) -> io::Result<()> {
        let is_workspace = self.temporary && self.path.is_dir();
        let removed = if is_workspace { fs::remove_dir_all(&self.path) } else { fs::remove_file(&self.path) };
        removed.or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
    }
}

fn private_dir_in(parent: &Path) -> io::Result<Temporary<TempDir>> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    Temporary::new(|| builder.prefix(TEMPORARY).tempdir_in(parent))
}

/// The contents of a file of our own, which is marked as used.
fn read(path: &Path) -> Option<Vec<u8>> {
    let mut file = File::open(path).ok()?;
    file.metadata().ok().filter(|metadata| system::is_private(metadata) && metadata.len() <= MAX_BYTES)?;
    let _ = file.set_modified(SystemTime::now());
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok().map(|_| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_files_go_first() {
        let store = Store::temporary().unwrap();
        let blobs = [1, 2, 3].map(|byte| store.put_blob(Blob::Kernels, &[byte; BLOCK_BYTES as usize]).unwrap());
        for (age, (_, path)) in [300, 200, 100].into_iter().zip(&blobs) {
            File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        assert!(store.blob(Blob::Kernels, blobs[0].0).is_some());
        store.shrink_to(2 * BLOCK_BYTES);
        assert_eq!(blobs.map(|(_, path)| path.exists()), [true, false, true]);
    }
}
