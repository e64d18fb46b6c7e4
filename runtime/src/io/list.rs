//! Lists, as SystemDS stores them: a folder with a file `POSITION_NAME` and its `.mtd` file for each entry.

use std::fs;
use std::path::Path;

use super::description::{beside, metadata_path};
use super::source::is_hidden;
use super::{DataType, Description, Format, failure};
use crate::interrupt::{self, Temporary};
use crate::{Context, Error, List, Result, Value, bail};

/// Stands in a file's name for an entry that has none.
const UNNAMED: &str = "null";

/// The 0-based position and the name in the name of a file.
fn entry_of(file: &str) -> Option<(usize, &str)> {
    let (position, name) = file.split_once('_')?;
    Some((position.parse().ok()?, name))
}

/// The names in a folder, less the hidden ones.
fn files_in(folder: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>).map_err(failure)?;
    let shown = entries.into_iter().filter(|entry| !is_hidden(&entry.path()));
    Ok(shown.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect())
}

pub fn read(cx: &Context, folder: &Path, about: &Description) -> Result<List> {
    let fault = |cause: &str| Error::new(format!("cannot read the list {}: {cause}", folder.display()));
    let files = files_in(folder).map_err(|error| fault(error.message()))?;
    let data = files.iter().filter(|file| !file.ends_with(".mtd"));
    let mut found: Vec<_> = data.filter_map(|file| Some((entry_of(file)?, folder.join(file)))).collect();
    found.sort();
    let count = about.rows.unwrap_or(found.len());
    if !found.iter().map(|((position, _), _)| *position).eq(0..count) {
        return Err(fault(&format!("it should have {count} files whose names start with 0_, 1_ and so on")));
    }
    let entries = found.iter().map(|(_, path)| super::read(cx, &path.to_string_lossy(), Description::default()));
    let names = found.iter().map(|&((_, name), _)| (name != UNNAMED).then(|| name.into()));
    List::named(entries.collect::<Result<_>>()?, names.collect())
}

/// Writes everything in a temporary folder, from where it replaces the old files.
pub fn write(cx: &Context, list: &List, path: &Path, about: &Description) -> Result<()> {
    if !matches!(about.format, Some(Format::Text | Format::Csv | Format::Binary)) {
        bail!("the format of a list is \"text\", \"csv\" or \"binary\"");
    }
    if path.exists() && !path.is_file() && !holds_a_list(path)? {
        bail!("it exists, and is neither a file nor a folder that holds only a list");
    }
    // A link keeps pointing at its folder.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(failure)?;
    let parent = target.parent().unwrap_or(&target);
    fs::create_dir_all(parent).map_err(failure)?;
    let scratch = Temporary::new(|| tempfile::Builder::new().prefix(".fusedml").tempdir_in(parent)).map_err(failure)?;
    let (new, old) = (scratch.path().join("new"), scratch.path().join("old"));

    let receipt = about.lineage.as_ref().map(|trace| cx.lineage.receipt(trace, &list.clone().into()));
    write_folder(cx, list, &new, about, receipt)?;
    let mut moves = vec![(target.clone(), old.clone()), (new.clone(), target)];
    if let Some(trace) = &about.lineage {
        fs::write(beside(&new, ".lineage"), trace).map_err(failure)?;
        moves.push((beside(&new, ".lineage"), beside(path, ".lineage")));
    }
    moves.push((metadata_path(&new), metadata_path(path)));
    moves.retain(|(from, _)| from.exists());
    let _together = interrupt::postpone();
    for (done, (from, to)) in moves.iter().enumerate() {
        let undo = |_: &_| moves[..done].iter().rev().for_each(|(from, to)| _ = fs::rename(to, from));
        fs::rename(from, to).inspect_err(undo).map_err(failure)?;
    }
    Ok(())
}

fn holds_a_list(folder: &Path) -> Result<bool> {
    let is_described = || Description::default().or_metadata(&metadata_path(folder)).map(|about| about.data_type);
    let files = files_in(folder)?;
    Ok(is_described()? == Some(DataType::List) && files.iter().all(|file| entry_of(file).is_some()))
}

fn write_folder(
    cx: &Context,
    list: &List,
    folder: &Path,
    about: &Description,
    receipt: Option<serde_json::Value>,
) -> Result<()> {
    fs::create_dir(folder).map_err(failure)?;
    for (position, entry) in list.entries().iter().enumerate() {
        let name = list.name(position).map(|name| &**name);
        if let Some(name) = name.filter(|name| *name == UNNAMED || name.ends_with(".mtd") || name.contains(['/', '\\']))
        {
            bail!("an entry named \"{name}\" cannot be stored; give it another name");
        }
        let path = folder.join(format!("{position}_{}", name.unwrap_or(UNNAMED)));
        let format = if let Value::Scalar(_) = entry { Some(Format::Text) } else { about.format };
        let about = Description { format, lineage: None, ..about.clone() }.of_value(entry);
        match entry {
            Value::List(inner) => write_folder(cx, inner, &path, &about, None)?,
            _ => super::put(cx, entry, &path, &about)?,
        }
    }
    fs::write(metadata_path(folder), about.to_json(true, receipt).unwrap_or_default()).map_err(failure)
}
