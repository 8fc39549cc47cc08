//! Finds, by replay, the write that a violation of the calling convention goes back to.

use std::ops::Range;

use trapbox_linux::ThreadId;
use trapbox_machine::{Branch, BranchKind, DataAccess, Flow, Registers, Slot};

use super::rules::{Suspect, X86_DIRECTION_FLAG};
use crate::{
    Error,
    investigation::replay::{History, Rerun},
    report::Address,
    runner::{End, Guest, Halt, Instrument, LONGEST_INSTRUCTION, Moment, Needs, Now, Runner, Verdict, Violation},
};

/// A long function is stepped through for this many instructions at its start, and as many at its end.
const MOST_STEPS: u64 = 200_000;
/// How many callees deep the search goes.
const MOST_LEVELS: usize = 16;

enum Writer {
    Instruction(u64),
    /// Some instruction of a callee, which ran for these instruction counts.
    Callee(Range<u64>),
}

/// Steps through one function and runs through its callees, since their saves and restores change nothing in the end.
struct LastWrite {
    thread: ThreadId,
    slot: Slot,
    until: u64,
    steps: u64,
    /// The callee that is running: where it returns to, the stack pointer in it, the register's value and the time.
    callee: Option<(u64, u64, u128, u64)>,
    /// With the value that it left.
    writer: Option<(Writer, u128)>,
}

impl LastWrite {
    /// Of the flags, only the direction flag is promised to a caller.
    fn value(&self, registers: &Registers) -> u128 {
        registers.get(self.slot) & if self.slot == Slot::Flags { X86_DIRECTION_FLAG.into() } else { u128::MAX }
    }

    fn is_stepping(&self, now: &Now<'_>) -> bool {
        let is_near_end = now.moment.instructions + MOST_STEPS >= self.until;
        now.thread == self.thread && self.callee.is_none() && (self.steps < MOST_STEPS || is_near_end)
    }

    fn is_back(&self, thread: ThreadId, branch: &Branch) -> bool {
        thread == self.thread && self.callee.is_some_and(|(address, sp, ..)| branch.to == address && branch.sp >= sp)
    }
}

impl Instrument for LastWrite {
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        needs.steps |= self.is_stepping(now);
        needs.branches |= self.callee.is_some();
    }

    fn stepped(&mut self, now: &Now<'_>, before: &Registers, _: &[DataAccess]) -> Verdict {
        if now.thread != self.thread {
            return Verdict::Continue;
        }
        self.steps += 1;
        let mut bytes = [0; LONGEST_INSTRUCTION];
        now.memory.peek(now.space, before.pc, &mut bytes);
        let shape = now.cpu.shape(before.mode(now.arch), &bytes);
        let next = before.pc + shape.map_or(0, |shape| u64::from(shape.length));
        let value = self.value(now.registers);
        match shape.and_then(|shape| shape.branch).filter(|_| now.registers.pc != next) {
            Some(BranchKind::Call | BranchKind::IndirectCall) => {
                self.callee = Some((next, now.registers.sp(now.arch), self.value(before), now.moment.instructions));
            }
            _ if value != self.value(before) => self.writer = Some((Writer::Instruction(before.pc), value)),
            _ => {}
        }
        Verdict::Continue
    }

    fn branch(&mut self, thread: ThreadId, branch: &Branch) -> Flow {
        if self.is_back(thread, branch) { Flow::Stop } else { Flow::Continue }
    }

    fn landed(&mut self, now: &Now<'_>, _: &Branch) -> Verdict {
        let value = self.value(now.registers);
        if let Some((.., before, since)) = self.callee.take()
            && before != value
        {
            self.writer = Some((Writer::Callee(since..now.moment.instructions), value));
        }
        Verdict::Continue
    }
}

/// What one pass over a span of instructions has found.
struct Finding {
    writer: Option<Writer>,
    /// The guest before the span's last instruction, which is a call or a return.
    at_branch: Guest,
    branch: u64,
}

/// `None` where the replay doesn't get through the span.
fn search(
    runner: &mut Runner,
    mut rerun: Rerun,
    thread: ThreadId,
    slot: Slot,
    until: u64,
) -> Result<Option<Finding>, Error> {
    let mut search = LastWrite { thread, slot, until, steps: 0, callee: None, writer: None };
    for stop in [until.saturating_sub(MOST_STEPS), until.saturating_sub(1)] {
        if rerun.drive(runner, Moment::after(stop), &mut [&mut search])? != Halt::Reached {
            return Ok(None);
        }
    }
    let at_branch = rerun.guest.clone();
    // Edits at the span's end are the host's, so this goes past the history.
    runner.drive(&mut rerun.guest, Moment::after(until), &mut [])?;
    let (Some(before), Some(after)) = (at_branch.kernel.thread(thread), rerun.guest.kernel.thread(thread)) else {
        return Ok(None);
    };
    let (branch, value) = (before.registers.pc, search.value(before.registers));
    let is_sp = slot == Slot::Gpr(runner.cpu.arch().convention().sp);
    let writer = match (search.callee, search.writer.take()) {
        // The branch may load the register itself, as arm's `pop {r4, pc}` does.
        _ if !is_sp && search.value(after.registers) != value => Some(Writer::Instruction(branch)),
        (Some((.., at_call, since)), _) if at_call != value => Some(Writer::Callee(since..until)),
        (_, Some((writer, written))) if written == value => Some(writer),
        // Nothing has made room on the stack, or given it back.
        _ => (is_sp && search.steps < MOST_STEPS).then_some(Writer::Instruction(branch)),
    };
    Ok(Some(Finding { writer, at_branch, branch }))
}

/// As [`search`], where no write is looked for.
fn step_back(runner: &mut Runner, mut rerun: Rerun, thread: ThreadId, until: u64) -> Result<Option<Finding>, Error> {
    let is_there = rerun.drive(runner, Moment::after(until.saturating_sub(1)), &mut [])? == Halt::Reached;
    let branch = rerun.guest.kernel.thread(thread).filter(|_| is_there).map(|view| view.registers.pc);
    Ok(branch.map(|branch| Finding { writer: None, at_branch: rerun.guest, branch }))
}

/// A violation is seen only after the call or return that commits it. This names the last write to the register as
/// its origin, and takes the guest back to that branch, where the culprit is still on the stack.
pub(crate) fn investigate(
    runner: &mut Runner,
    history: &History,
    guest: &mut Guest,
    suspect: Suspect,
) -> Result<(), Error> {
    let Some(End::Violation(thread, Violation::Found(mut fault))) = guest.end.clone() else { return Ok(()) };
    if !guest.kernel.can_replay() {
        return Ok(());
    }
    let Suspect { slot, since } = suspect;
    let end = guest.moment().instructions;
    let mut start = history.rewind();
    let mut search_in = |span: Range<u64>| {
        let Some(slot) = slot else { return step_back(runner, start.clone(), thread, span.end) };
        start.drive(runner, Moment::after(span.start), &mut [])?;
        search(runner, start.clone(), thread, slot, span.end)
    };
    let Some(Finding { mut writer, at_branch, branch }) = search_in(since..end)? else { return Ok(()) };
    for _ in 0..MOST_LEVELS {
        let Some(Writer::Callee(span)) = writer else { break };
        writer = search_in(span)?.and_then(|finding| finding.writer);
    }
    if let (Some(Writer::Instruction(pc)), Some(now)) = (writer, runner.scene(&at_branch).thread(thread)) {
        let origin = now.target().frame_at(pc);
        if let Some(register) = fault.register.as_ref().filter(|_| pc != branch) {
            fault.details.push(format!("{register} was last written by {origin}"));
        }
        fault.origin = Some(origin);
    }
    if at_branch.current == thread && at_branch.moment().instructions + 1 == end {
        fault.pc = Address(branch);
        *guest = at_branch;
    }
    guest.end = Some(End::Violation(thread, Violation::Found(fault)));
    Ok(())
}
