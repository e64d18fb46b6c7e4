//! Lists whose entries are known. Once every read goes to an entry itself, the list is dead unless it escapes.

use fusedml_kernel::Scalar;

use super::*;
use crate::ir::{Op, Type};

/// Longer lists are left whole, since each update here copies the entries.
const MAX_ENTRIES: usize = 64;

/// The name, if it was given one, and the value of each entry.
type Entries = Vec<(Option<ValueId>, ValueId)>;

fn entries(e: &Editor, list: ValueId) -> Option<Entries> {
    let node = e.definition(list).filter(|node| node.args.len() <= 2 * MAX_ENTRIES)?;
    match node.op {
        Op::Builtin(builtin) if builtin.is("list") => Some(node.args.iter().map(|&entry| (None, entry)).collect()),
        Op::Builtin(builtin) if builtin.is("__named_list") => {
            let name = |name| Some(name).filter(|&name| e.ty(name) != Type::Null);
            Some(node.args.chunks_exact(2).map(|pair| (name(pair[0]), pair[1])).collect())
        }
        _ => None,
    }
}

fn build(e: &mut Editor, entries: &[(Option<ValueId>, ValueId)]) -> Option<ValueId> {
    if entries.iter().all(|(name, _)| name.is_none()) {
        return e.builtin("list", &entries.iter().map(|&(_, entry)| entry).collect::<Args>());
    }
    let null = e.null();
    e.builtin(
        "__named_list",
        &entries.iter().flat_map(|&(name, entry)| [name.unwrap_or(null), entry]).collect::<Args>(),
    )
}

/// The 0-based position that a constant index, or name, picks.
fn position(e: &Editor, entries: &Entries, [first, last, left, right]: [ValueId; 4]) -> Option<usize> {
    if first != last || e.ty(left) != Type::Null || e.ty(right) != Type::Null {
        return None;
    }
    let wanted @ Scalar::Str(_) = e.stamp(first).constant.as_ref()? else {
        return (e.stamp(first).extent.constant()? as usize).checked_sub(1).filter(|&at| at < entries.len());
    };
    let may_match = |name: ValueId| e.ty(name) != Type::Str || e.stamp(name).constant.iter().all(|name| name == wanted);
    entries.iter().position(|(name, _)| name.is_some_and(may_match)).filter(|&at| entries[at].0 == Some(first))
}

/// `list(a, b)[2]` is `list(b)`.
pub fn list_entry(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let Slice(list, bounds) = e.expr(value) else { return None };
    let entries = entries(e, list)?;
    let at = position(e, &entries, bounds)?;
    build(e, &entries[at..=at])
}

/// `as.matrix(list(X))` is `as.matrix(X)`; likewise the other casts.
pub fn unwrapped_entry(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let (Builtin(cast, list), mut args) = (e.expr(value), e.args(value)) else { return None };
    let [(_, entry)] = entries(e, list)?[..] else { return None };
    if cast == "as.list" {
        return (e.ty(entry) == Type::List).then_some(entry);
    }
    args[0] = entry;
    e.builtin(cast, &args)
}

pub fn list_length(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let (Rows(list) | Builtin("length", list)) = e.expr(value) else { return None };
    Some(e.constant(entries(e, list)?.len() as i64))
}

/// `append(list(a), b)` is `list(a, b)`, as is `append(list(a), list(b))`.
pub fn list_append(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let (Builtin("cbind", _), &[list, entry]) = (e.expr(value), &e.args(value)[..]) else { return None };
    let mut all = entries(e, list).filter(|entries| entries.len() < MAX_ENTRIES)?;
    all.push(match (e.ty(entry), entries(e, entry).as_deref()) {
        (_, Some(&[single])) => single,
        (Type::List | Type::Any | Type::Null, None) => return None,
        _ => (None, entry),
    });
    build(e, &all)
}

/// `L[2] = x` makes a list with that entry replaced.
pub fn list_assignment(e: &mut Editor, value: ValueId) -> Option<ValueId> {
    let AssignSlice(list, bounds, new) = e.expr(value) else { return None };
    let mut all = entries(e, list)?;
    let at = position(e, &all, bounds)?;
    all[at].1 = match (e.ty(new), entries(e, new).as_deref()) {
        (_, Some(&[(None, entry)])) => entry,
        (Type::List | Type::Any | Type::Null, _) => return None,
        _ => new,
    };
    build(e, &all)
}
