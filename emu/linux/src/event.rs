//! What the kernel tells the run loop.

use crate::{Limit, Signal, SignalInfo, ThreadId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    /// Run this thread for at most `budget` instructions, which is at least one.
    Run {
        thread: ThreadId,
        budget: u64,
    },
    /// About to be delivered; all state is still as it was. Asking again delivers it.
    Signal {
        thread: ThreadId,
        info: SignalInfo,
        fatal: bool,
    },
    Ended(Ending),
}

/// Except after an exit, threads and memory stay as they were, for the report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The first process exited.
    Exited(u8),
    /// The first process was killed.
    Killed(SignalInfo),
    Deadlock,
    Limit(Limit),
    /// The run can go on once the flag is cleared.
    Interrupted,
}

/// A syscall as the guest made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Syscall {
    /// `None` where Linux has no syscall of this number.
    pub name: Option<&'static str>,
    pub number: u64,
    pub args: [u64; 6],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    SyscallEntered {
        thread: ThreadId,
        call: Syscall,
    },
    /// Doesn't come for a syscall that never returns, or that starts over after a signal.
    SyscallFinished {
        thread: ThreadId,
        call: Syscall,
        /// An error is its negated number: see [`crate::Errno::from_result`].
        result: i64,
    },
    /// The registers are now the handler's.
    HandlerEntered {
        thread: ThreadId,
        signal: Signal,
        interrupted_pc: u64,
        interrupted_sp: u64,
        /// Where the handler returns to, without the Thumb bit.
        trampoline: u64,
    },
    /// The registers are now those of the signal frame.
    HandlerReturned {
        thread: ThreadId,
    },
    Spawned {
        parent: ThreadId,
        child: ThreadId,
    },
    /// A thread other than the first of its process exits, and goes on as the first.
    Executed {
        thread: ThreadId,
    },
    Exited {
        thread: ThreadId,
    },
}
