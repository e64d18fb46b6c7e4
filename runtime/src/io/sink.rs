//! An output file that takes its name only once it is whole.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use tempfile::NamedTempFile;

use super::failure;
use super::source::is_hidden;
use crate::frame::CELL_WORK;
use crate::interrupt::Temporary;
use crate::{Context, Result, bail, parallel};

pub struct Sink {
    file: File,
    path: PathBuf,
    /// The file being written and the one that it will replace. None for a device or a pipe.
    pending: Option<(Temporary<NamedTempFile>, PathBuf)>,
    gzip: bool,
}

impl Sink {
    pub fn create(path: &Path) -> Result<Self> {
        let gzip = is_gzipped(path);
        let old = fs::metadata(path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file() && !old.is_dir()) || path == Path::new("/dev/stdout") {
            return Self::append(path, path);
        }
        if path.is_dir() && !holds_only_parts(path).map_err(failure)? {
            bail!("it is a folder, and not one of part files");
        }
        // A link keeps pointing at its file.
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(failure)?;
        let folder = target.parent().unwrap_or(&target);
        fs::create_dir_all(folder).map_err(failure)?;
        let make = || tempfile::Builder::new().prefix(".fusedml").make_in(folder, |path| File::create_new(path));
        let temporary = Temporary::new(make).map_err(failure)?;
        let file = temporary.as_file().try_clone().map_err(failure)?;
        if let Some(old) = old.filter(fs::Metadata::is_file) {
            file.set_permissions(old.permissions()).map_err(failure)?;
        }
        Ok(Self { file, path: path.into(), pending: Some((temporary, target)), gzip })
    }

    /// Adds to the end of `file`, which is `path` or will become it.
    pub fn append(file: &Path, path: &Path) -> Result<Self> {
        let file = File::options().append(true).open(file).map_err(failure)?;
        Ok(Self { file, path: path.into(), pending: None, gzip: is_gzipped(path) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the bytes wait for [`Self::rename`].
    pub fn is_pending(&self) -> bool {
        self.pending.is_some()
    }

    /// Where the bytes are until then.
    pub fn pending_path(&self) -> &Path {
        self.pending.as_ref().map_or(&self.path, |(temporary, _)| temporary.path())
    }

    /// The file, for a library that compresses by itself.
    pub fn file(&self) -> Result<&File> {
        if self.gzip {
            bail!("this format cannot be gzipped");
        }
        Ok(&self.file)
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.packed(bytes.to_vec()).and_then(|bytes| (&self.file).write_all(&bytes)).map_err(failure)
    }

    /// Each piece is a gzip member of its own, so that threads can pack them.
    fn packed(&self, bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        if !self.gzip {
            return Ok(bytes);
        }
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(3));
        encoder.write_all(&bytes)?;
        encoder.finish()
    }

    /// Formats `count` pieces, of `cells` cells in all, in parallel, and writes them in order.
    pub fn write_pieces(
        &self,
        cx: &Context,
        count: usize,
        cells: usize,
        format: impl Fn(usize, &mut Vec<u8>) -> Result<()> + Sync,
    ) -> Result<()> {
        if count == 0 {
            // Even an empty gzip file has a member.
            return self.write(&[]);
        }
        // The next piece to write, and those that wait for it.
        let queue = Mutex::new((0, BTreeMap::new()));
        let failed = std::sync::OnceLock::new();
        let write = |piece| {
            let mut bytes = Vec::with_capacity((cells / count).min(1 << 20) * 8);
            format(piece, &mut bytes)?;
            let bytes = self.packed(bytes).map_err(failure)?;
            let (next, waiting) = &mut *queue.lock().unwrap_or_else(PoisonError::into_inner);
            waiting.insert(piece, bytes);
            while let Some(bytes) = waiting.remove(next) {
                (&self.file).write_all(&bytes).map_err(failure)?;
                *next += 1;
            }
            Ok(())
        };
        let pieces = (0..count).take_while(|_| failed.get().is_none());
        parallel::for_each(cx, cells.saturating_mul(CELL_WORK), pieces, |piece| {
            _ = write(piece).map_err(|error| failed.set(error))
        });
        failed.into_inner().map_or(Ok(()), Err)
    }

    /// [`Self::write_pieces`] over ranges of rows.
    pub fn write_rows(
        &self,
        cx: &Context,
        rows: usize,
        cells: usize,
        format: impl Fn(Range<usize>, &mut Vec<u8>) + Sync,
    ) -> Result<()> {
        let step = (cx.settings.parallel_work / 4 / cells.div_ceil(rows.max(1)).max(1)).clamp(1, rows.max(1));
        self.write_pieces(cx, rows.div_ceil(step), cells, |piece, out| {
            format(piece * step..rows.min((piece + 1) * step), out);
            Ok(())
        })
    }

    /// Puts the file in place.
    pub fn rename(self) -> io::Result<()> {
        let Some((temporary, target)) = self.pending else { return Ok(()) };
        if !target.is_dir() {
            return Ok(temporary.inner.into_temp_path().persist(target)?);
        }
        // A file cannot replace a folder in one step, so the folder moves aside and is removed last.
        let aside = tempfile::Builder::new().prefix(".fusedml").tempdir_in(target.parent().unwrap_or(&target))?;
        let old = aside.path().join("old");
        fs::rename(&target, &old)?;
        // If it cannot move back, it must outlive `aside`.
        let restore = |_: &_| _ = fs::rename(&old, &target).map_err(|_| aside.keep());
        Ok(temporary.inner.into_temp_path().persist(&target).inspect_err(restore)?)
    }
}

/// Puts these bytes in place of a file, which stays as it was after a failure.
pub fn replace_file(path: &Path, bytes: &[u8], permissions: Option<fs::Permissions>) -> Result<()> {
    let replace = || {
        let sink = Sink::create(path)?;
        sink.file()?.write_all(bytes).map_err(failure)?;
        if let Some(permissions) = permissions.filter(|_| sink.pending.is_some()) {
            sink.file.set_permissions(permissions).map_err(failure)?;
        }
        sink.rename().map_err(failure)
    };
    replace().map_err(|error| format!("cannot write {}: {}", path.display(), error.message()).into())
}

fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// Whether a folder is what SystemDS or Spark writes in place of one file.
fn holds_only_parts(folder: &Path) -> io::Result<bool> {
    let mut parts = 0;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_part = name.starts_with("part-") || name.starts_with("0-m-");
        let is_marker = is_hidden(&entry.path()) && (name.ends_with(".crc") || name == "_SUCCESS");
        if !entry.file_type()?.is_file() || !(is_part || is_marker) {
            return Ok(false);
        }
        parts += usize::from(is_part);
    }
    Ok(parts > 0)
}
