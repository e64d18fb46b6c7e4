//! The type that `read` gives, which fusion needs before the file is opened.

use super::builder::Builder;
use crate::builtins::Builtin;
use crate::ir::{Type, ValueId};
use crate::source::Span;

impl Builder<'_, '_> {
    /// Fills in a `data_type` that was left out, as SystemDS does: from the `.mtd` file if the path is known by now,
    /// and otherwise with a matrix. A schema means a frame.
    pub fn state_data_type(&mut self, read: &Builtin, args: &mut [ValueId], span: Span) {
        let position = |name| read.params.iter().position(|param| param.name == name).unwrap_or_default();
        let (data_type, schema) = (position("data_type"), position("schema"));
        if self.f.ty(args[data_type]) != Type::Null {
            return;
        }
        let path = self.f.stamp(args[0]).constant.clone();
        let metadata = path.and_then(|path| self.program.modules.loader.metadata(&path.to_text()));
        // Between the quotes stand the key, the colon and the value.
        let described =
            metadata.as_ref().and_then(|file| file.text.split('"').skip_while(|&key| key != "data_type").nth(2));
        let usual = if self.f.ty(args[schema]) == Type::Null { "matrix" } else { "frame" };
        args[data_type] = self.constant(described.unwrap_or(usual), span);
    }
}
