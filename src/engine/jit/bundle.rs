//! One file with compiled kernels for every CPU level of a target.
//!
//! It starts with a manifest in lines of text, which ends at an empty line. The libraries follow, in its order:
//!
//! ```text
//! fusedml-bundle 1
//! abi <hash of the kernel crate>
//! target x86_64-linux-gnu
//! library avx2 <bytes> <hash>
//! ```

use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read, Seek};

use fusedml_kernel::Level;

use super::kernel::abi;

const MAGIC: &str = "fusedml-bundle";
const VERSION: &str = "1";
const MAX_MANIFEST_BYTES: u64 = 4096;
/// The kind of error for a bundle from another version or platform, without which a script still runs.
pub const FOREIGN: io::ErrorKind = io::ErrorKind::Unsupported;

pub fn target() -> String {
    let libc = [(cfg!(target_env = "gnu"), "-gnu"), (cfg!(target_env = "musl"), "-musl")].into_iter();
    let libc: String = libc.filter_map(|(used, name)| used.then_some(name)).collect();
    format!("{}-{}{libc}", std::env::consts::ARCH, std::env::consts::OS)
}

pub fn pack(libraries: &[(Level, Vec<u8>)]) -> Vec<u8> {
    let mut manifest = format!("{MAGIC} {VERSION}\nabi {}\ntarget {}\n", abi(), target());
    for (level, bytes) in libraries {
        let _ = writeln!(manifest, "library {} {} {}", level.name(), bytes.len(), blake3::hash(bytes));
    }
    manifest.bytes().chain([b'\n']).chain(libraries.iter().flat_map(|(_, bytes)| bytes).copied()).collect()
}

/// The library for this level, once the manifest is found to fit and the bytes to be sound.
pub fn unpack(file: impl Read + Seek, level: Level) -> io::Result<Vec<u8>> {
    let refuse = |cause: String| Err(io::Error::other(cause));
    let mut file = BufReader::new(file);
    let lines = (&mut file).take(MAX_MANIFEST_BYTES).lines().map_while(Result::ok);
    let manifest: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let field = |name: &str| manifest.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    if field(MAGIC).is_none() {
        return refuse("it is not a bundle".into());
    }
    let foreign = |cause: String| Err(io::Error::new(FOREIGN, cause));
    let release = "version of fusedml";
    let fields =
        [(MAGIC, release, VERSION.into()), ("target", "platform", target()), ("abi", release, abi().to_string())];
    for (name, title, ours) in fields {
        let Some(theirs) = field(name) else { return refuse("it is damaged".into()) };
        if theirs != ours {
            return foreign(format!("it is for another {title}; compile it again"));
        }
    }
    for line in manifest.iter().filter_map(|line| line.strip_prefix("library ")) {
        let [name, len, hash] = line.split(' ').collect::<Vec<_>>()[..] else { break };
        let Ok(len) = len.parse::<u32>() else { break };
        if name != level.name() {
            file.seek(io::SeekFrom::Current(len.into()))?;
            continue;
        }
        let mut bytes = Vec::new();
        file.take(len.into()).read_to_end(&mut bytes)?;
        return if blake3::hash(&bytes).to_hex() == *hash { Ok(bytes) } else { refuse("it is damaged".into()) };
    }
    refuse(format!("it is damaged: it has no code for the level {}", level.name()))
}
