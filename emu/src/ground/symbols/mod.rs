//! From addresses to modules, symbols and unwind tables, for a live guest and a core file alike.

mod frames;
pub(crate) mod jit;
mod modules;
mod system;
mod target;

pub(crate) use modules::{Modules, reported_method};
pub(crate) use system::is_system_file;
pub(crate) use target::{ABSENT_INODE, HOST_LABEL, Target};
