//! The `fusedml` command.

fn main() {}
