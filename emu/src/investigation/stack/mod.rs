//! Stacks: the unwinder's account, the record of calls, and the two joined.

#[cfg(test)]
mod audit;
mod backtrace;
mod recorder;
mod registrations;
mod walk;

pub(crate) use backtrace::{Backtrace, ThreadStacks};
pub(crate) use recorder::{CallRecorder, RunningCall};
pub(crate) use registrations::Registrations;
pub(crate) use walk::frames_through_jumps;

/// In a report: of the thread that stopped, and of each of the others.
pub(crate) const MOST_FRAMES: usize = 250_000;
pub(crate) const MOST_THREAD_FRAMES: usize = 1000;
