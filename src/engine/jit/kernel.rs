//! What gets compiled, and the hashes that name it.

use std::sync::LazyLock;

use blake3::{Hash, Hasher};
use fusedml_codegen::emit::library;
use fusedml_kernel::{CellLoop, Level, Term};

/// Raise it when compiled code and its caller change their agreement in a way that no kernel's source shows.
const ABI_VERSION: &str = "1";

/// The source of one entry point. It holds no names and no sizes, so equal loops have equal kernels.
#[derive(Clone)]
pub struct Kernel {
    pub id: Hash,
    /// For `cache list`.
    pub description: String,
    source: String,
}

impl Kernel {
    pub fn cell_loop(code: &CellLoop) -> Self {
        let operators = code.steps.iter().filter_map(|step| match step {
            Term::Unary(op, _) => Some(op.spelling().to_owned()),
            Term::Binary(op, ..) => Some(op.spelling().to_owned()),
            Term::Select(..) => Some("ifelse".to_owned()),
            _ => None,
        });
        let folds = code.outputs.iter().filter_map(|(_, fold)| fold.map(|fold| format!("{fold:?}").to_lowercase()));
        let words = operators.chain(folds).collect::<Vec<_>>().join(" ");
        let description = format!("cell loop, {} in, {} out: {words:.60}", code.inputs, code.outputs.len());
        Self::new(library::cell_loop(code), description)
    }

    pub fn scalar_loop(source: String, matrices: usize) -> Self {
        Self::new(source, format!("scalar loop over {matrices} matrices"))
    }

    fn new(source: String, description: String) -> Self {
        Self { id: key(&[abi().as_bytes(), source.as_bytes()]), description, source }
    }

    pub fn symbol(&self) -> String {
        format!("fusedml_{}", self.id)
    }

    /// Its key in the store.
    pub fn key(&self, compiler_version: &str) -> Hash {
        let (machine, level) = (super::bundle::target(), Level::active().name());
        key(&[self.id.as_bytes(), compiler_version.as_bytes(), machine.as_bytes(), level.as_bytes()])
    }
}

/// The root of a crate that exports these kernels.
pub fn crate_root<'a>(kernels: impl IntoIterator<Item = &'a Kernel>, level: Level) -> String {
    library::root(kernels.into_iter().map(|kernel| (kernel.symbol(), kernel.source.as_str())), level)
}

/// Stands for the kernel crate's text and the way in which its code is called.
pub fn abi() -> &'static Hash {
    static ABI: LazyLock<Hash> = LazyLock::new(|| {
        let files = fusedml_kernel::SOURCES.iter().flat_map(|&(path, text)| [path, text]);
        key(&[ABI_VERSION, env!("CARGO_PKG_VERSION")].into_iter().chain(files).map(str::as_bytes).collect::<Vec<_>>())
    });
    &ABI
}

pub fn key(parts: &[&[u8]]) -> Hash {
    let mut hasher = Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
    }
    hasher.finalize()
}
