//! What the fuzz targets share. A target passes if its parser returns, with a value or with an error.

use fusedml_runtime::io::{self, DataType, Description, Format, Part};
use fusedml_runtime::matrix::memory;
use fusedml_runtime::{Context, Frame, Settings};

/// Thresholds at which short inputs are parsed in several chunks and stored sparse.
pub fn context() -> Context {
    memory::set_limit(16 << 20);
    Context { settings: Settings { parallel_work: 4, sparse_cells: 8, ..Settings::default() }, ..Context::default() }
}

/// Reads `bytes` as a matrix and as a frame. A first line in braces is their `.mtd` file.
pub fn read(format: Format, bytes: &[u8]) {
    let (first, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').map_or(0, |at| at + 1));
    let (about, bytes) = Description::from_json(first).map_or((Description::default(), bytes), |about| (about, rest));
    for data_type in [DataType::Matrix, DataType::Frame] {
        let about =
            Description { format: Some(format), data_type: about.data_type.or(Some(data_type)), ..about.clone() };
        let _ = io::decode(&context(), &[Part::new("input", bytes.to_vec())], &about);
    }
}

/// A frame of words, numbers and missing cells.
pub fn frame() -> Frame {
    let text = "the cat·1,1.5,a\nÉtés caresses,,b\n,-7,a\nx,1e300,\n";
    let about = Description { data_type: Some(DataType::Frame), ..Description::default() };
    let value = io::decode(&context(), &[Part::new("input.csv", text)], &about);
    value.and_then(|value| value.frame().cloned()).expect("the text is a table")
}
