//! What is done with a sandbox beyond running it, and what reads a file in place of a run.

pub(crate) mod call;
pub(crate) mod core_dump;
pub(crate) mod explain;
pub(crate) mod gdb;
pub(crate) mod scan;
pub(crate) mod trace;
