//! Everything that a checkpoint holds.

use std::rc::Rc;

use trapbox_isa::Trap;
use trapbox_linux::{Kernel, Limit, Signal, SignalInfo, ThreadId};
use trapbox_machine::memory::UnflushedPatch;

use crate::Fault;

/// Each crash of a child pins a checkpoint, so only the first few get a diagnosis.
const MOST_CHILD_CRASHES: usize = 8;
/// A checkpoint up to this size is pinned whatever the memory limit.
const SMALL_CHECKPOINT: u64 = 16 << 20;

/// A point in a run. Faults and signals retire no instruction, so the count alone can't tell before from after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment {
    pub instructions: u64,
    /// How often a trap was raised, a signal announced or a signal delivered.
    pub detours: u64,
}

impl Moment {
    pub const NEVER: Self = Self::after(u64::MAX);

    /// The first moment at which this many instructions have retired.
    pub const fn after(instructions: u64) -> Self {
        Self { instructions, detours: 0 }
    }
}

/// A trap that was handed to the guest as a signal.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Raised {
    pub thread: ThreadId,
    pub pc: u64,
    pub trap: Trap,
    pub signal: Signal,
    /// Whether a handler has run for it.
    pub handled: bool,
}

/// Why a guest can't go on.
#[derive(Clone, Debug)]
pub(crate) enum End {
    Exited(u8),
    /// The signal is not delivered yet, so the thread's state is as it was.
    Killed(ThreadId, SignalInfo),
    Violation(ThreadId, Violation),
    NotEmulated(ThreadId, Option<&'static str>),
    Deadlock,
    Limit(Limit),
    Interrupted,
}

/// A check that has failed. What the loop finds by itself is put into words on the floor above.
#[derive(Clone, Debug)]
pub(crate) enum Violation {
    /// By an instrument.
    Found(Box<Fault>),
    /// The instruction at pc was written and not flushed.
    StaleInstruction { length: usize },
    /// The thread is exiting, and still owes the flush of a live patch.
    AbandonedPatch(UnflushedPatch),
}

/// A clone is a checkpoint, and is cheap.
#[derive(Clone)]
pub(crate) struct Guest {
    pub kernel: Kernel,
    pub end: Option<End>,
    /// The thread that ran last or is about to.
    pub current: ThreadId,
    pub last_raised: Option<Raised>,
    /// Each is the whole guest as it was when a child got its fatal signal, with that as its `end`.
    pub child_crashes: Vec<Rc<Guest>>,
    pub undiagnosed_crashes: u64,
    /// The addresses of the misaligned instructions that have a note in the report.
    pub(super) fixed_up: Vec<u64>,
    /// The signal that `current` is about to take, and whether it is fatal.
    pub(super) announced: Option<(SignalInfo, bool)>,
    pub(super) detours: u64,
    /// The breakpoint that has been reported and must now be passed.
    pub(super) reported_breakpoint: Option<(Moment, u64)>,
}

impl Guest {
    pub fn new(kernel: Kernel, first_thread: ThreadId) -> Self {
        Self {
            kernel,
            end: None,
            current: first_thread,
            last_raised: None,
            child_crashes: Vec::new(),
            undiagnosed_crashes: 0,
            fixed_up: Vec::new(),
            announced: None,
            detours: 0,
            reported_breakpoint: None,
        }
    }

    pub fn moment(&self) -> Moment {
        Moment { instructions: self.kernel.instructions(), detours: self.detours }
    }

    /// The signal that the current thread is about to take, and whether it is fatal.
    pub fn pending_signal(&self) -> Option<(SignalInfo, bool)> {
        self.announced.filter(|_| self.kernel.has_announced_signal())
    }

    /// Makes a breakpoint at pc stop the thread, even if it has done so before.
    pub fn rearm_breakpoint(&mut self) {
        self.reported_breakpoint = None;
    }

    /// Lets the current thread run its next instruction, even if a breakpoint is there.
    pub fn pass_breakpoint(&mut self) {
        self.reported_breakpoint = self.kernel.thread(self.current).map(|view| (self.moment(), view.registers.pc));
    }

    /// Retires all of a stretch but the syscall instruction that ended it, as if a breakpoint were there. Does nothing,
    /// and returns false, where that breakpoint has been reported.
    pub(super) fn take_back_syscall(&mut self, thread: ThreadId, executed: u64) -> bool {
        let is_reported = executed == 1 && self.reported_breakpoint.is_some_and(|(moment, _)| moment == self.moment());
        if !is_reported {
            self.kernel.retire(thread, executed - 1);
            self.kernel.rewind_syscall(thread);
            self.reported_breakpoint = Some((self.moment(), self.kernel.context(thread).0.pc));
        }
        !is_reported
    }

    pub(super) fn keep_child_crash(&mut self, thread: ThreadId, info: SignalInfo) {
        let memory = self.kernel.memory();
        let pinned: u64 = self.child_crashes.iter().map(|crash| crash.kernel.memory().used()).sum();
        let has_room = memory.used() <= SMALL_CHECKPOINT || pinned + memory.used() <= memory.options().limit / 2;
        if self.child_crashes.len() == MOST_CHILD_CRASHES || !(has_room || self.child_crashes.is_empty()) {
            self.undiagnosed_crashes += 1;
            return;
        }
        let crash = Self { end: Some(End::Killed(thread, info)), child_crashes: Vec::new(), ..self.clone() };
        self.child_crashes.push(Rc::new(crash));
    }
}
