//! Values as text: `toString`, and the formats of `print`.

mod printf;
mod table;

pub use printf::printf;
pub use table::Layout;
