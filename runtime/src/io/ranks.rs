//! `write` in a job. The ranks see the same files, and return together, so each can read what was written.

use std::path::Path;

use fusedml_kernel::distribute::Layout;

use super::{Commit, Description, Format, Sink, csv, numpy, put};
use crate::builtins::ranks::gather;
use crate::cluster::{Cluster, agree};
use crate::{Context, Matrix, Result, Value};

/// The ranks append their rows to a CSV or `.npy` file in turn. Anything else is gathered, and written by the first.
pub fn write(cx: &Context, cluster: &Cluster, value: &Value, path: &Path, about: &Description) -> Result<()> {
    let is_first = cluster.team.rank == 0;
    let is_row_by_row = matches!(about.format, Some(Format::Csv | Format::Npy));
    let split = value.matrix().ok().and_then(Matrix::split).filter(|x| x.layout == Layout::Rows && is_row_by_row);
    let is_file = || !path.starts_with("/dev") && path.metadata().ok().is_none_or(|old| old.is_file());
    let Some(split) = split.filter(|_| cluster.each([is_file().into()])[0] == [1]) else {
        let value = gather(cx, value.clone())?;
        return agree(if is_first { put(cx, &value, path, about) } else { Ok(()) });
    };

    let first = agree(is_first.then(|| Sink::create(path)).transpose())?;
    let name = first.as_ref().map(|sink| sink.pending_path().to_string_lossy()).unwrap_or_default();
    let name = String::from_utf8_lossy(&cluster.messages(name.as_bytes())?[0]).into_owned();
    let append = || {
        let sink = Sink::append(Path::new(&name), path)?;
        if about.format == Some(Format::Csv) {
            let about = Description { header: about.header.filter(|_| is_first), ..about.clone() };
            csv::write_matrix(cx, &sink, &split.part, &about)?;
        } else {
            is_first.then(|| numpy::write_npy_header(&sink, split.shape)).transpose()?;
            numpy::write_npy_rows(cx, &sink, &split.part)?;
        }
        Ok(())
    };
    for turn in 0..cluster.team.ranks {
        agree(if turn == cluster.team.rank { append() } else { Ok(()) })?;
    }
    let metadata = about.to_json(about.format == Some(Format::Csv), None);
    agree(first.map_or(Ok(()), |sink| Commit::stage(sink, metadata.as_deref(), None)?.run()))
}
