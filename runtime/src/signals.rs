//! The signals that ask a process to end.
#![allow(unsafe_code)]

use std::io;

/// On such a signal, a thread runs `last_work` and keeps its result while the signal ends the process. A signal that
/// is ignored, as under `nohup`, or that has a handler, is left as it is. Call it once.
#[cfg(target_os = "linux")]
pub fn catch<Kept: 'static>(last_work: fn() -> Kept) -> io::Result<()> {
    use std::io::Read;
    use std::os::fd::IntoRawFd;
    use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

    static PIPE: AtomicI32 = AtomicI32::new(-1);

    extern "C" fn forward(signal: libc::c_int) {
        // SAFETY: a handler may call it, and the pipe is never closed.
        unsafe { libc::write(PIPE.load(SeqCst), [signal as u8].as_ptr().cast(), 1) };
    }

    let (mut reader, writer) = io::pipe()?;
    PIPE.store(writer.into_raw_fd(), SeqCst);
    std::thread::Builder::new().spawn(move || {
        let mut signal = [0];
        if reader.read_exact(&mut signal).is_ok() {
            let (_kept, signal) = (last_work(), signal[0].into());
            // SAFETY: none of the calls touches memory.
            unsafe {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
                // The first process of a container survives that.
                libc::_exit(128 + signal);
            }
        }
    })?;
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: zeros are a valid `sigaction`, and `forward` has the type of a handler.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            if libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
                libc::signal(signal, forward as *const () as libc::sighandler_t);
            }
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn catch<Kept>(_: fn() -> Kept) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
