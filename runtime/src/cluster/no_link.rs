//! Stands in for `link.rs` in a build without MPI, where no job can start.

use crate::{Result, bail};

pub use std::marker::Copy as Item;

pub fn start<R>() -> Result<R> {
    bail!("--distributed needs a build with the cargo feature `mpi`; for an executable, compile with --distributed")
}

pub fn stop(_: Option<&dyn Fn()>) -> bool {
    false
}

pub fn all_gather<T>(_: &[T], _: &mut [T], _: &[usize]) -> Result<()> {
    start()
}

pub fn all_to_all(_: &[f64], _: &[usize], _: &mut [f64], _: &[usize]) -> Result<()> {
    start()
}
