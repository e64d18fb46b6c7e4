//! The bytes of input files, the pieces that threads parse, and errors that name a place in them.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::failure;
use super::progress::Progress;
use crate::matrix::memory;
use crate::{Context, Error, Result, bail, parallel};

pub const BOM: &[u8] = "\u{feff}".as_bytes();
pub const NOT_UTF8: &str = "this is not UTF-8 text; save the file as UTF-8";
/// Smaller files are read, which is as fast as mapping them.
const MAPPED_BYTES: u64 = 1 << 20;

/// One file's contents, unpacked.
#[derive(Clone)]
pub struct Part {
    path: PathBuf,
    bytes: Arc<dyn AsRef<[u8]> + Send + Sync>,
}

impl Part {
    pub fn new(path: impl Into<PathBuf>, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { path: path.into(), bytes: Arc::new(bytes) }
    }

    /// A file, or the parts in a folder in the order of their numbers.
    pub(super) fn open_all(path: &Path) -> Result<Vec<Self>> {
        let cannot_read =
            |path: &Path, cause: &dyn Display| Error::new(format!("cannot read {}: {cause}", path.display()));
        let mut paths = vec![path.to_owned()];
        if path.is_dir() {
            let list = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
            paths = list.map_err(|cause| cannot_read(path, &cause))?;
            paths.retain(|path| !is_hidden(path) && path.extension().is_none_or(|extension| extension != "mtd"));
            paths.sort_by_cached_key(|path| numbered(&path.to_string_lossy()));
            if paths.is_empty() {
                bail!("cannot read {}: the folder holds no files", path.display());
            }
        }
        paths.iter().map(|path| Self::open(path).map_err(|error| cannot_read(path, &error))).collect()
    }

    fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(failure)?;
        let part = match file.metadata() {
            Ok(metadata) if metadata.is_file() && metadata.len() >= MAPPED_BYTES => {
                Self::new(path, map(&file).map_err(failure)?)
            }
            _ => Self::new(path, read_within_limit(file)?),
        };
        if part.bytes().starts_with(&[0x1f, 0x8b]) {
            let packed = Watched { rest: part.bytes(), path, progress: Progress::new(part.bytes().len()) };
            return Ok(Self::new(path, read_within_limit(flate2::read::MultiGzDecoder::new(packed))?));
        }
        Ok(part)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn contents(&self) -> Arc<dyn AsRef<[u8]> + Send + Sync> {
        self.bytes.clone()
    }

    pub(super) fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    /// The bytes after any byte order mark.
    pub(super) fn text(&self) -> &[u8] {
        self.bytes().strip_prefix(BOM).unwrap_or(self.bytes())
    }

    /// The byte that ends its lines: a carriage return only if there is no line feed.
    fn line_end(&self) -> u8 {
        if memchr::memchr(b'\n', self.bytes()).is_some() { b'\n' } else { b'\r' }
    }

    pub(super) fn fault(&self, message: impl Display) -> Error {
        Error::new(format!("{}: {message}", self.path.display()))
    }

    /// The number of the line where `place`, a slice of this part's bytes, starts.
    pub(super) fn line_of(&self, place: &[u8]) -> usize {
        let offset = place.as_ptr().addr().saturating_sub(self.bytes().as_ptr().addr()).min(self.bytes().len());
        memchr::memchr_iter(self.line_end(), &self.bytes()[..offset]).count() + 1
    }

    /// An error at the 0-based `column` of the line where `place` starts.
    #[cold]
    pub(super) fn fault_at(&self, place: &[u8], column: usize, message: impl Display) -> Error {
        Error::new(format!("{}, line {}, column {}: {message}", self.path.display(), self.line_of(place), column + 1))
    }

    /// All its lines.
    pub(super) fn whole(&self) -> Chunk<'_> {
        Chunk { part: self, text: self.text(), line_end: self.line_end() }
    }
}

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

/// Bytes whose reading shows progress.
struct Watched<'a> {
    rest: &'a [u8],
    path: &'a Path,
    progress: Progress,
}

impl Read for Watched<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.rest.read(out).inspect(|&count| self.progress.advance(self.path, count))
    }
}

#[allow(unsafe_code)]
fn map(file: &File) -> io::Result<memmap2::Mmap> {
    // SAFETY: the mapping is only read. `write` replaces a file and never changes one in place; that no other process
    // does so while it is mapped is a documented condition of `read`.
    unsafe { memmap2::Mmap::map(file) }
}

/// Everything that `reader` gives, unless that passes the memory limit.
pub fn read_within_limit(mut reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while reader.by_ref().take(MAPPED_BYTES).read_to_end(&mut bytes).map_err(failure)? > 0 {
        memory::check(bytes.len(), 1)?;
        // `read_to_end` aborts if it finds the buffer full and no memory.
        bytes.try_reserve(bytes.len().min(2 * MAPPED_BYTES as usize)).map_err(|_| Error::new("out of memory"))?;
    }
    Ok(bytes)
}

/// Hadoop's checksums and markers.
pub fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['.', '_']))
}

/// A key that sorts `part-2` before `part-10`.
fn numbered(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    runs.map(|run| (run.len(), run.to_vec())).collect()
}

/// Text from a file, short and safe to show in a message.
pub fn excerpt(text: &[u8]) -> String {
    const SHOWN: usize = 40;
    format!(
        "{:?}{}",
        String::from_utf8_lossy(&text[..text.len().min(SHOWN)]),
        if text.len() > SHOWN { "..." } else { "" }
    )
}

/// Whole lines of one part.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub part: &'a Part,
    pub text: &'a [u8],
    pub line_end: u8,
}

impl<'a> Chunk<'a> {
    /// Takes the next piece for a thread: about a megabyte, by default.
    pub fn next_piece(&mut self, cx: &Context) -> Option<Self> {
        let whole = Some(self.text).filter(|text| !text.is_empty())?;
        self.text = &whole[cx.settings.parallel_work.saturating_mul(8).min(whole.len())..];
        self.next_line();
        Some(Self { text: &whole[..whole.len() - self.text.len()], ..*self })
    }

    pub fn split(mut self, cx: &Context) -> Vec<Self> {
        std::iter::from_fn(|| self.next_piece(cx)).collect()
    }

    /// The pieces of all parts.
    pub fn all(cx: &Context, parts: &'a [Part]) -> Vec<Self> {
        parts.iter().flat_map(|part| part.whole().split(cx)).collect()
    }

    /// Takes the next line, without its end.
    #[inline]
    pub fn next_line(&mut self) -> Option<&'a [u8]> {
        let text = Some(self.text).filter(|text| !text.is_empty())?;
        let end = memchr::memchr(self.line_end, text).unwrap_or(text.len());
        self.text = &text[(end + 1).min(text.len())..];
        Some(&text[..end])
    }

    pub fn lines(mut self) -> impl Iterator<Item = &'a [u8]> {
        std::iter::from_fn(move || self.next_line())
    }
}

/// Runs `parse` on each chunk and its item, in parallel, showing progress. Gives the first error in the file.
pub fn parse_chunks<'a, I: Send, R: Send>(
    cx: &Context,
    chunks: &[Chunk<'a>],
    items: impl IntoIterator<Item = I, IntoIter: Send>,
    parse: impl Fn(Chunk<'a>, I) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let bytes = chunks.iter().map(|chunk| chunk.text.len()).sum();
    let (progress, failed) = (Progress::new(bytes), AtomicUsize::new(usize::MAX));
    let tasks = chunks.iter().zip(items).enumerate().take_while(|&(at, _)| at < failed.load(Relaxed));
    let results = parallel::map(cx, bytes, tasks, |(at, (&chunk, item))| {
        let result = parse(chunk, item).inspect_err(|_| _ = failed.fetch_min(at, Relaxed));
        progress.advance(chunk.part.path(), chunk.text.len());
        result
    });
    results.into_iter().collect()
}
