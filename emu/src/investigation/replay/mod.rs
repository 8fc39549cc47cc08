//! Investigation by replay. A passing run keeps no books; after a fault the guest runs again to the same
//! instruction, silently, with instruments on.

mod branches;
mod history;
mod pages;

use std::cell::RefCell;

use branches::BranchLog;
pub(crate) use history::{Edit, History, Rerun};
use pages::PageHistory;
pub(crate) use pages::{PageQuestion, PageRecord};
use trapbox_linux::{SignalInfo, ThreadId};
use trapbox_machine::Branch;

use crate::{
    Error,
    investigation::stack::{CallRecorder, Registrations},
    runner::{End, Guest, Halt, Instrument, Instruments, Moment, Now, Runner, Verdict},
};

/// Branches are recorded for at most this many instructions before the end. The rest is replayed at full speed.
const RECORDED_INSTRUCTIONS: u64 = 400_000_000;
/// A guest up to this size is replayed whatever its memory limit, since trapbox itself takes more.
const ALWAYS_REPLAYED_BYTES: u64 = 16 << 20;
/// Instructions between two reports of progress.
const STRIDE: u64 = 20_000_000;

/// Is told how many of how many instructions have been replayed.
pub(crate) type Progress<'a> = &'a dyn Fn(u64, u64);

/// What a replay saw on its way to the end.
pub(crate) struct Evidence {
    pub calls: CallRecorder,
    /// Of the thread in question, oldest first.
    pub branches: Vec<Branch>,
}

/// Why there is no evidence.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NoReplay {
    #[error("the guest read more from the host than is kept for replay")]
    JournalFull,
    #[error("a replay would need another {} MiB, which is past --max-memory", .0.div_ceil(1 << 20))]
    PastMemoryLimit(u64),
    #[error("the host has no memory left for a replay; raise `ulimit -v` or `-d`")]
    OutOfMemory,
    #[error("the replay was interrupted")]
    Interrupted,
    #[error("the replay took another course, perhaps since a host file changed during the run")]
    Diverged,
    #[error(transparent)]
    Failed(#[from] Error),
}

/// Replays one history up to one state of the guest.
pub(crate) struct Replay<'a> {
    pub runner: &'a mut Runner,
    pub history: &'a History,
    pub goal: &'a Guest,
    pub thread: ThreadId,
    pub progress: Progress<'a>,
}

impl Replay<'_> {
    pub fn evidence(&mut self) -> Result<Evidence, NoReplay> {
        let (mut calls, mut branches) = (CallRecorder::default(), BranchLog::new(self.thread));
        let goal = self.runner.scene(self.goal).thread(self.thread);
        let mut tables = goal.map(|now| Registrations::leading_to(&now.target())).unwrap_or_default();
        self.run(&mut [&mut tables], &mut [&mut calls, &mut branches])?;
        Ok(Evidence { calls, branches: branches.finish() })
    }

    pub fn page_record(&mut self, question: PageQuestion) -> Result<PageRecord, NoReplay> {
        let calls = RefCell::default();
        let mut pages = PageHistory::new(question, &calls);
        self.run(&mut [&mut pages], &mut [&mut &calls])?;
        Ok(pages.finish())
    }

    fn recorded_from(&self) -> u64 {
        self.goal.moment().instructions.saturating_sub(RECORDED_INSTRUCTIONS)
    }

    /// `always` watches the whole history, and `late` only its last stretch.
    pub fn run(&mut self, always: Instruments<'_, '_>, late: Instruments<'_, '_>) -> Result<(), NoReplay> {
        if !self.goal.kernel.can_replay() {
            return Err(NoReplay::JournalFull);
        }
        // The replay builds the guest's memory anew, beside the goal's and that of any checkpoints.
        let memory = self.goal.kernel.memory();
        let needed = memory.peak();
        if needed > ALWAYS_REPLAYED_BYTES && memory.used_by_all_clones() + needed > memory.options().limit {
            return Err(NoReplay::PastMemoryLimit(needed));
        }
        let mut rerun = self.history.rewind();
        self.advance(&mut rerun, Moment::after(self.recorded_from()), always)?;
        let mut fatal_signal = FatalSignal(self.goal.moment());
        let mut all: Vec<&mut dyn Instrument> = vec![&mut fatal_signal];
        all.extend(always.iter_mut().map(|each| &mut **each as &mut dyn Instrument));
        all.extend(late.iter_mut().map(|each| &mut **each as &mut dyn Instrument));
        let goal = self.goal.moment();
        // A signal or a deadlock comes after the last instruction, and perhaps after another thread was picked.
        // One that a debugger holds back is a moment of its own, and a handler may follow it.
        let runs_into_end =
            matches!(self.goal.end, Some(End::Killed(..) | End::Deadlock)) && self.goal.pending_signal().is_none();
        let until = if runs_into_end { Moment::after(goal.instructions + 1) } else { goal };
        self.advance(&mut rerun, until, &mut all)?;

        let pc = |guest: &Guest| guest.kernel.thread(self.thread).map(|view| view.registers.pc);
        match rerun.guest.end {
            Some(End::Interrupted) => Err(NoReplay::Interrupted),
            _ if (rerun.guest.moment(), pc(&rerun.guest)) == (goal, pc(self.goal)) => Ok(()),
            Some(End::Limit(limit)) if limit.is_memory() => Err(NoReplay::OutOfMemory),
            _ => Err(NoReplay::Diverged),
        }
    }

    fn advance(&mut self, rerun: &mut Rerun, until: Moment, instruments: Instruments<'_, '_>) -> Result<(), Error> {
        let total = self.goal.moment().instructions;
        loop {
            let next = until.min(Moment::after(rerun.guest.moment().instructions + STRIDE));
            if rerun.drive(self.runner, next, instruments)? != Halt::Reached || next == until {
                (self.progress)(rerun.guest.moment().instructions.min(total), total);
                return Ok(());
            }
            (self.progress)(next.instructions, total);
        }
    }
}

/// Pauses before a child dies, while its stack is still there.
struct FatalSignal(Moment);

impl Instrument for FatalSignal {
    fn signal(&mut self, now: &Now<'_>, _: &SignalInfo, fatal: bool) -> Verdict {
        Verdict::pause_if(fatal && now.moment == self.0)
    }
}
