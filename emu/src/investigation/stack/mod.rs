//! From addresses to modules, symbols and stacks, for a live guest and a core file alike.

#[cfg(test)]
mod audit;
pub(crate) mod jit;
mod modules;
mod names;
mod recorder;
mod system;
mod target;
mod walk;

pub(crate) use jit::Registrations;
pub(crate) use modules::Modules;
pub(crate) use names::{Backtrace, ThreadStacks};
pub(crate) use recorder::{CallRecorder, RunningCall, pushed_by_call};
pub(crate) use system::is_system_file;
pub(crate) use target::{ABSENT_INODE, Target};
pub(crate) use walk::frames_through_jumps;

/// In a report: of the thread that stopped, and of each of the others.
pub(crate) const MOST_FRAMES: usize = 250_000;
pub(crate) const MOST_THREAD_FRAMES: usize = 1000;
