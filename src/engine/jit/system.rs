//! What the kernel compiler needs of the operating system beyond std.
#![allow(unsafe_code)]

pub use imp::*;

#[cfg(unix)]
mod imp {
    use std::fs::{DirBuilder, Metadata};
    use std::io;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    use std::os::unix::process::CommandExt;
    use std::path::Path;
    use std::process::{Child, Command};

    pub fn create_private_dir(path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    /// Whether this user owns it, and nobody else may write to it.
    pub fn is_private(metadata: &Metadata) -> bool {
        metadata.uid() == user() && metadata.mode() & 0o022 == 0
    }

    /// Whether a stranger can rename what this folder holds.
    pub fn lets_others_rename(folder: &Metadata) -> bool {
        let (open, sticky) = (folder.mode() & 0o002 != 0, folder.mode() & 0o1000 != 0);
        ![0, user()].contains(&folder.uid()) || (open && !sticky)
    }

    fn user() -> u32 {
        // SAFETY: the call takes nothing and cannot fail.
        unsafe { libc::geteuid() }
    }

    /// Starts a process that [`kill_tree`] can end with its children. On Linux it also dies with this thread.
    pub fn spawn_tree(command: &mut Command) -> io::Result<Child> {
        #[cfg(target_os = "linux")]
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            });
        }
        command.process_group(0).spawn()
    }

    /// For a child that has not been waited for.
    pub fn kill_tree(child: &mut Child) {
        // SAFETY: the call touches no memory, and the group's id is ours until its leader is waited for.
        unsafe { libc::killpg(child.id() as libc::pid_t, libc::SIGKILL) };
    }
}

/// Here a user's cache folder is private through the permissions that it inherits.
#[cfg(not(unix))]
mod imp {
    use std::fs::Metadata;
    use std::io;
    use std::path::Path;
    use std::process::{Child, Command};

    pub fn create_private_dir(path: &Path) -> io::Result<()> {
        std::fs::create_dir_all(path)
    }

    pub fn is_private(_: &Metadata) -> bool {
        true
    }

    pub fn lets_others_rename(_: &Metadata) -> bool {
        false
    }

    pub fn spawn_tree(command: &mut Command) -> io::Result<Child> {
        command.spawn()
    }

    pub fn kill_tree(child: &mut Child) {
        let _ = child.kill();
    }
}
