//! The boundary with loaded code: all that trusts a library to hold what its symbols say.
#![allow(unsafe_code)]

use std::io;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use fusedml_kernel::counter::Counter;
use fusedml_kernel::scalar_loop::{self, Cells};
use fusedml_kernel::simd;
use fusedml_runtime::fused::LoopKernel;

use super::Kernel;

/// It stays loaded for the life of the process, since any operator may hold its code.
#[derive(Clone, Copy)]
pub struct Library(&'static libloading::Library);

/// A kernel's entry point, whose real type follows from the kernel's source.
#[derive(Clone, Copy)]
pub struct Address(unsafe extern "C" fn());

impl Library {
    /// For a file that we compiled for the active level, or that the user named as a bundle, and whose hash is sound.
    pub fn load(path: &Path) -> io::Result<Self> {
        // SAFETY: such a library has no initialisers but those of Rust's std.
        let library = unsafe { libloading::Library::new(path) }.map_err(|error| {
            let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
            io::Error::other(format!("cannot load compiled code: {cause}"))
        })?;
        Ok(Self(Box::leak(Box::new(library))))
    }

    pub fn find(self, kernel: &Kernel) -> Option<Address> {
        // SAFETY: a symbol of this name is a static that holds a function pointer.
        unsafe {
            self.0.get::<*const unsafe extern "C" fn()>(kernel.symbol().as_bytes()).ok().map(|entry| Address(**entry))
        }
    }
}

impl Address {
    /// For the address of [`Kernel::cell_loop`] of the same loop.
    pub fn install(self, site: &LoopKernel) {
        // SAFETY: a symbol is named by the hash of its source, so this is that loop's entry, at the active level.
        unsafe { site.install(std::mem::transmute::<unsafe extern "C" fn(), simd::Entry<f64>>(self.0)) }
    }

    /// For the address of a scalar loop, with the numbers and matrices that the emitter listed beside its source.
    pub fn run(
        self,
        numbers: &mut [u64],
        matrices: &mut [Cells],
        counter: &mut Counter,
        cancelled: &AtomicBool,
    ) -> u32 {
        // SAFETY: a symbol is named by the hash of its source, so this is that loop's entry, which takes arrays of
        // these lengths and is otherwise safe code.
        unsafe {
            let entry = std::mem::transmute::<unsafe extern "C" fn(), scalar_loop::Entry>(self.0);
            entry(numbers.as_mut_ptr(), matrices.as_mut_ptr(), counter, cancelled)
        }
    }
}
