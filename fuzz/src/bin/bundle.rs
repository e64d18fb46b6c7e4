//! Takes the bundle's module alone, so that nothing here can load a library.
#![no_main]

use std::io::Cursor;

use fusedml_kernel::Level;

#[path = "../../../src/engine/jit/bundle.rs"]
mod bundle;

mod kernel {
    /// Fixed, so that the seeds outlive changes to the kernel crate.
    pub fn abi() -> &'static str {
        "0"
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let libraries: Vec<_> = Level::ALL.into_iter().zip(bytes.split(|&byte| byte == 0).map(<[u8]>::to_vec)).collect();
    let sound = bundle::pack(&libraries);
    for (level, library) in libraries {
        assert_eq!(bundle::unpack(Cursor::new(&sound), level).expect("a sound bundle opens"), library);
    }
    for level in Level::ALL {
        let _ = bundle::unpack(Cursor::new(bytes), level);
    }
});
