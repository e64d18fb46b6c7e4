//! How much memory the system lets this process have, where it tells.

use std::fs::read_to_string;
use std::path::Path;

/// The least of the machine's memory, the limits of the process's cgroups, and what its resource limits have left.
pub fn available() -> Option<usize> {
    let kib = |file, key| figure(file, key).map(|kib| kib.saturating_mul(1024));
    let left = |limit, used| {
        Some(figure("/proc/self/limits", limit)?.saturating_sub(kib("/proc/self/status", used).unwrap_or(0)))
    };
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = [
        kib("/proc/meminfo", "MemTotal:"),
        cgroup_limit(Path::new("/sys/fs/cgroup"), &groups),
        left("Max data size", "VmData:"),
        left("Max address space", "VmSize:"),
    ];
    limits.into_iter().flatten().min()
}

/// The size past which writing to a file would kill the process.
#[cfg(all(feature = "io", target_os = "linux"))]
pub fn largest_file() -> Option<usize> {
    figure("/proc/self/limits", "Max file size")
}

/// The number after `key` on the line that starts with it.
fn figure(file: impl AsRef<Path>, key: &str) -> Option<usize> {
    read_to_string(file).ok()?.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

/// The tightest limit on the groups that `/proc/self/cgroup` lists, and on those above them, in either version.
fn cgroup_limit(root: &Path, groups: &str) -> Option<usize> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (folder, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        groups.filter_map(|group| figure(folder.join(group).join(file), "")).min()
    };
    groups.lines().filter_map(limit).min()
}

#[cfg(all(test, feature = "io"))]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_counts_in_either_version() {
        let root = tempfile::tempdir().unwrap();
        let limits = [
            ("a/memory.max", "300"),
            ("a/b/memory.max", "max"),
            ("memory/memory.limit_in_bytes", "9223372036854771712"),
            ("memory/c/memory.limit_in_bytes", "200"),
        ];
        for (file, limit) in limits.map(|(file, limit)| (root.path().join(file), limit)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, format!("{limit}\n")).unwrap();
        }
        assert_eq!(cgroup_limit(root.path(), "0::/a/b\n"), Some(300));
        assert_eq!(cgroup_limit(root.path(), "5:cpu:/a\n4:memory:/c/unmounted\n0::/\n"), Some(200));
        assert_eq!(cgroup_limit(root.path(), "0::/\n"), None);
    }
}
