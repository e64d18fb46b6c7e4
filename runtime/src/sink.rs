//! Where a script's output and warnings go.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::{Error, ErrorKind, Result, cluster, interrupt, status};

/// A script that prints no more lines than this needs neither a buffer nor a thread.
const DIRECT_LINES: usize = 256;
const BUFFER_BYTES: usize = 1 << 16;
/// The longest that a line waits in the buffer, so that logs stay current.
const FLUSH_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Default)]
pub enum Sink {
    /// Each line is written at once.
    #[default]
    Stdout,
    /// For a process that owns its stdout, and calls [`Sink::flush`] before it ends.
    BufferedStdout,
    /// Takes each line, without its line break.
    Lines(Arc<dyn Fn(&str) + Send + Sync>),
}

struct Buffer {
    bytes: Vec<u8>,
    lines: usize,
    /// Whether a thread empties the buffer at intervals.
    tended: bool,
}

fn buffer() -> MutexGuard<'static, Buffer> {
    static BUFFER: Mutex<Buffer> = Mutex::new(Buffer { bytes: Vec::new(), lines: 0, tended: false });
    BUFFER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Sink {
    pub fn print(&self, line: &str) -> Result<()> {
        match self {
            _ if cluster::withholds(line, false) => Ok(()),
            Self::Stdout => status::hidden(|| writeln!(io::stdout(), "{line}")).map_err(unwritable),
            Self::BufferedStdout => buffer().print(line).map_err(unwritable),
            Self::Lines(take) => {
                take(line);
                Ok(())
            }
        }
    }

    pub fn warn(&self, message: &str) {
        if cluster::withholds(message, true) {
            return;
        }
        // Keeps the two streams in order. The next print reports a failure.
        let _ = self.flush();
        let _ = status::hidden(|| writeln!(io::stderr(), "warning: {message}"));
    }

    pub fn flush(&self) -> Result<()> {
        match self {
            Self::BufferedStdout => buffer().flush().map_err(unwritable),
            Self::Stdout | Self::Lines(_) => Ok(()),
        }
    }
}

impl Buffer {
    fn print(&mut self, line: &str) -> io::Result<()> {
        self.bytes.extend_from_slice(line.as_bytes());
        self.bytes.push(b'\n');
        self.lines += 1;
        if self.lines == DIRECT_LINES {
            interrupt::watch();
            self.tended = std::thread::Builder::new().spawn(tend).is_ok();
        }
        if self.tended && self.bytes.len() < BUFFER_BYTES { Ok(()) } else { self.flush() }
    }

    /// After a failure the bytes stay, and are tried again at the next print, which reports it.
    fn flush(&mut self) -> io::Result<()> {
        if !self.bytes.is_empty() {
            status::hidden(|| io::stdout().write_all(&self.bytes)).inspect_err(|_| self.tended = false)?;
        }
        self.bytes.clear();
        Ok(())
    }
}

fn tend() {
    while buffer().flush().is_ok() {
        std::thread::sleep(FLUSH_INTERVAL);
    }
}

fn unwritable(cause: io::Error) -> Error {
    let kind = if cause.kind() == io::ErrorKind::BrokenPipe { ErrorKind::OutputClosed } else { ErrorKind::Fault };
    Error::of_kind(kind, format!("cannot print: {cause}"))
}
