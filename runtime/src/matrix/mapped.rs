//! Cells that a buffer does not allocate: those of another matrix, or those in a mapped file, which the system pages in
//! and out as a pass goes through its blocks.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;

use super::{Element, Matrix, Storage};

pub struct Mapped<T> {
    cells: NonNull<[T]>,
    pub capacity: usize,
    /// Neither an input file nor another matrix is ever written.
    is_read_only: bool,
    owner: Arc<dyn Send + Sync>,
}

// SAFETY: it owns, or shares for reading, plain numbers.
unsafe impl<T: Element> Send for Mapped<T> {}
// SAFETY: as above.
unsafe impl<T: Element> Sync for Mapped<T> {}

impl<T> std::fmt::Debug for Mapped<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} mapped cells", self.cells.len())
    }
}

impl<T: Element> Mapped<T> {
    /// The cells of a dense matrix, for reading.
    pub fn lent_by(x: &Matrix<T>) -> Option<Self> {
        let Storage::Dense(dense) = x.storage() else { return None };
        let owner = match dense.buffer().mapped().filter(|mapped| mapped.is_read_only) {
            // A loan of a loan would make a chain of any length.
            Some(mapped) => mapped.owner.clone(),
            // While this clone lives, `x` is shared, so its cells neither move nor change.
            None => Arc::new(x.clone()),
        };
        Some(Self { cells: dense.values().into(), capacity: dense.values().len(), is_read_only: true, owner })
    }

    /// The last `len` cells of a file's contents, if they are aligned.
    #[cfg(feature = "io")]
    pub fn input(contents: Arc<dyn AsRef<[u8]> + Send + Sync>, len: usize) -> Option<Self> {
        let bytes = (*contents).as_ref();
        let bytes = &bytes[bytes.len().checked_sub(len.checked_mul(size_of::<T>())?)?..];
        let cells = NonNull::slice_from_raw_parts(NonNull::from(bytes).cast::<T>(), len);
        cells.cast::<T>().is_aligned().then_some(Self {
            cells,
            capacity: len,
            is_read_only: true,
            owner: Arc::new(contents),
        })
    }

    /// Zeros in a file that has no name, so that no exit can leave it behind. The error says why there is no such file.
    #[cfg(all(feature = "io", target_os = "linux"))]
    pub fn scratch(len: usize) -> Result<Self, String> {
        // The usual temporary folder is often in memory itself.
        let folder = std::env::var_os("FUSEDML_SCRATCH_DIR").filter(|it| !it.is_empty()).unwrap_or("/var/tmp".into());
        let mut mapping = map_scratch(folder.as_ref(), len.saturating_mul(size_of::<T>())).map_err(|cause| {
            format!(
                "the scratch folder {} cannot take it: {cause}; FUSEDML_SCRATCH_DIR names another",
                folder.display()
            )
        })?;
        let cells = NonNull::slice_from_raw_parts(NonNull::from(&mut *mapping).cast::<T>(), len);
        Ok(Self { cells, capacity: len, is_read_only: false, owner: Arc::new(mapping) })
    }

    #[cfg(not(all(feature = "io", target_os = "linux")))]
    pub fn scratch(_: usize) -> Result<Self, String> {
        Err("spilling to disk needs Linux and the feature `io`".into())
    }

    pub fn cells(&self) -> &[T] {
        // SAFETY: the owner lives as long as `self`, and any bits are a valid element.
        unsafe { self.cells.as_ref() }
    }

    /// # Panics
    /// If it is read-only.
    pub fn cells_mut(&mut self) -> &mut [T] {
        assert!(!self.is_read_only);
        // SAFETY: as above, and a writable mapping has this one owner.
        unsafe { self.cells.as_mut() }
    }

    pub fn set_len(&mut self, len: usize) {
        self.cells = NonNull::slice_from_raw_parts(self.cells.cast(), len.min(self.capacity));
    }
}

/// Takes at most half of the disk's free space, so that the machine and the script's outputs keep some.
#[cfg(all(feature = "io", target_os = "linux"))]
fn map_scratch(folder: &std::path::Path, bytes: usize) -> std::io::Result<memmap2::MmapMut> {
    use std::io::Error;
    use std::os::fd::AsRawFd;

    let file = tempfile::tempfile_in(folder)?;
    // SAFETY: the descriptor is open, and zeros are a valid `statvfs`.
    let free = unsafe {
        let mut disk: libc::statvfs = std::mem::zeroed();
        if libc::fstatvfs(file.as_raw_fd(), &mut disk) != 0 {
            return Err(Error::last_os_error());
        }
        u128::from(disk.f_bavail) * u128::from(disk.f_frsize)
    };
    let room = (free / 2).min(super::capacity::largest_file().unwrap_or(usize::MAX) as u128);
    if bytes as u128 > room {
        return Err(Error::other(format!("it has room for {} MB", room / 1_000_000)));
    }
    // SAFETY: the descriptor is open, and no other process can reach the file to shorten it.
    unsafe {
        // Blocks are taken now, since a full disk would otherwise kill the process at some later write.
        match libc::posix_fallocate(file.as_raw_fd(), 0, bytes.try_into().map_err(Error::other)?) {
            0 => memmap2::MmapMut::map_mut(&file),
            code => Err(Error::from_raw_os_error(code)),
        }
    }
}
