//! Instruments that find the end of one thread's step, forwards and backwards. The others run as they would anyway.

use std::ops::Range;

use trapbox_linux::{Event, SignalInfo, ThreadId};
use trapbox_machine::{DataAccess, Registers};

use super::breakpoints::{Points, Reason};
use crate::runner::{Instrument, Moment, Needs, Now, Scene, Verdict};

pub(super) enum Goal<'a> {
    /// One instruction, and more for as long as pc stays in this range.
    Leave(Range<u64>),
    /// On riscv64 gdb steps by a breakpoint after the instruction. This tells of it at once, where the thread would
    /// otherwise get there only in its next turn, after others have run past the breakpoint that gdb has lifted.
    AdjacentBreakpoint(&'a Points),
}

pub(super) struct StepForward<'a> {
    thread: ThreadId,
    goal: Option<Goal<'a>>,
    /// Whether a step over a syscall that blocks lasts until it returns.
    awaits_syscall: bool,
    is_in_syscall: bool,
    pub done: Option<Reason>,
}

impl<'a> StepForward<'a> {
    pub fn new(thread: ThreadId, goal: Goal<'a>, awaits_syscall: bool) -> Self {
        Self { thread, goal: Some(goal), awaits_syscall, is_in_syscall: false, done: None }
    }

    pub fn thread(&self) -> ThreadId {
        self.thread
    }

    fn finish(&mut self, reason: Option<Reason>) -> Verdict {
        (self.goal, self.done) = (None, reason);
        Verdict::pause_if(reason.is_some())
    }
}

impl Instrument for StepForward<'_> {
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        needs.steps |= now.thread == self.thread && self.goal.is_some();
        needs.events = true;
    }

    fn stepped(&mut self, now: &Now<'_>, _: &Registers, _: &[DataAccess]) -> Verdict {
        match self.goal.as_ref().filter(|_| now.thread == self.thread) {
            None => Verdict::Continue,
            Some(Goal::AdjacentBreakpoint(points)) => self.finish(points.breakpoint_at(now.registers.pc)),
            Some(Goal::Leave(_)) if self.awaits_syscall && now.kernel.is_in_syscall(self.thread) => {
                self.is_in_syscall = true;
                Verdict::Continue
            }
            Some(Goal::Leave(range)) if range.contains(&now.registers.pc) => Verdict::Continue,
            Some(Goal::Leave(_)) => self.finish(Some(Reason::Step)),
        }
    }

    fn event(&mut self, _: &Scene<'_>, event: &Event) -> Verdict {
        let thread = match *event {
            Event::SyscallFinished { thread, .. } if self.is_in_syscall => thread,
            Event::HandlerEntered { thread, .. } => thread,
            _ => return Verdict::Continue,
        };
        let is_over = thread == self.thread && matches!(self.goal, Some(Goal::Leave(_)));
        if is_over { self.finish(Some(Reason::Step)) } else { Verdict::Continue }
    }
}

/// Finds the last moment before `limit` at which a thread was about to run an instruction.
pub(super) struct StepBack {
    thread: ThreadId,
    limit: Moment,
    /// When the thread's present stretch began.
    running_since: Option<Moment>,
    last: Option<Moment>,
}

impl StepBack {
    pub fn new(thread: ThreadId, limit: Moment) -> Self {
        Self { thread, limit, running_since: None, last: None }
    }

    /// `end` is where the review has stopped.
    pub fn found(&mut self, end: Moment) -> Option<Moment> {
        self.end_stretch(end);
        self.last
    }

    fn end_stretch(&mut self, now: Moment) {
        if let Some(start) = self.running_since.take().filter(|start| start.instructions < now.instructions) {
            self.last = Some(Moment { instructions: now.instructions - 1, ..start });
        }
    }
}

impl Instrument for StepBack {
    fn prepare(&mut self, now: &Now<'_>, _: &mut Needs) {
        self.end_stretch(now.moment);
        self.running_since = (now.thread == self.thread).then_some(now.moment);
    }

    /// From a handler, a step back leads to the instruction that faulted. At the fault itself pc is there already.
    fn signal(&mut self, now: &Now<'_>, info: &SignalInfo, _: bool) -> Verdict {
        let faulted = self.running_since.filter(|_| info.address().is_some() && now.moment < self.limit);
        self.end_stretch(now.moment);
        self.last = faulted.map(|start| Moment { instructions: now.moment.instructions, ..start }).or(self.last);
        Verdict::Continue
    }
}
