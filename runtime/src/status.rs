//! One line on a terminal's stderr that tells how far long work has come, and makes way for all other output.

use std::io::{IsTerminal, Write, stderr};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Work that takes no longer than this shows nothing.
pub const QUIET: Duration = Duration::from_secs(1);

/// Returns to the first column, and erases the line.
const ERASE: &str = "\r\x1b[K";
/// A longer line might wrap, and could not be erased.
const WIDTH: usize = 79;

pub fn is_visible() -> bool {
    static VISIBLE: LazyLock<bool> =
        LazyLock::new(|| stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb"));
    *VISIBLE
}

pub fn show(text: &str) {
    if is_visible() {
        let mut is_shown = state();
        *is_shown = true;
        let _ = stderr().write_all(format!("{ERASE}{:.WIDTH$}", text.replace(char::is_control, " ")).as_bytes());
    }
}

/// Erases the line, and keeps it away while `write` runs.
pub fn hidden<T>(write: impl FnOnce() -> T) -> T {
    let mut is_shown = state();
    if std::mem::take(&mut *is_shown) {
        let _ = stderr().write_all(ERASE.as_bytes());
    }
    write()
}

fn state() -> MutexGuard<'static, bool> {
    static IS_SHOWN: Mutex<bool> = Mutex::new(false);
    IS_SHOWN.lock().unwrap_or_else(PoisonError::into_inner)
}
