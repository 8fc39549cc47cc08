//! The last branches of one thread.

use std::collections::VecDeque;

use trapbox_linux::{Event, ThreadId};
use trapbox_machine::{Branch, BranchKind, Flow};

use crate::runner::{Instrument, Needs, Now, Scene, Verdict};

const REMEMBERED: usize = 32;
/// In jumps.
const LONGEST_LOOP: usize = 8;

pub(super) struct BranchLog {
    thread: ThreadId,
    recent: VecDeque<Branch>,
}

impl BranchLog {
    pub fn new(thread: ThreadId) -> Self {
        Self { thread, recent: VecDeque::with_capacity(REMEMBERED) }
    }

    pub fn finish(self) -> Vec<Branch> {
        self.recent.into()
    }
}

impl Instrument for BranchLog {
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        needs.branches |= now.thread == self.thread;
        needs.events = true;
    }

    fn branch(&mut self, thread: ThreadId, branch: &Branch) -> Flow {
        if thread != self.thread {
            return Flow::Continue;
        }
        // A loop would push out the way that led to it, so one without calls is kept as a single turn.
        let mut jumps = self.recent.iter().rev().take_while(|it| it.kind == BranchKind::Jump).take(LONGEST_LOOP);
        if let Some(since) = jumps.position(|earlier| (earlier.from, earlier.to) == (branch.from, branch.to)) {
            self.recent.truncate(self.recent.len() - since);
        } else if self.recent.back().is_none_or(|last| (last.from, last.to) != (branch.from, branch.to)) {
            if self.recent.len() == REMEMBERED {
                self.recent.pop_front();
            }
            self.recent.push_back(*branch);
        }
        Flow::Continue
    }

    /// Where the kernel has moved the thread, no earlier branch explains how it came to its pc.
    fn event(&mut self, _: &Scene<'_>, event: &Event) -> Verdict {
        if let Event::HandlerEntered { thread, .. }
        | Event::HandlerReturned { thread, .. }
        | Event::Executed { thread, .. } = event
            && *thread == self.thread
        {
            self.recent.clear();
        }
        Verdict::Continue
    }

    fn edited(&mut self, scene: &Scene<'_>) {
        let pc = scene.thread(self.thread).map(|now| now.registers.pc);
        if self.recent.back().map(|last| last.to) != pc {
            self.recent.clear();
        }
    }
}
