//! The examination of a guest that has stopped: its stacks, the replays that these need, and the diagnosis.

use trapbox_isa::Trap;
use trapbox_linux::{Signal, SignalInfo, ThreadId};
use trapbox_machine::memory::address_space_cap;

use crate::{
    Outcome, Report,
    investigation::{
        checks,
        diagnosis::{self, Case, Symptom},
        replay::{Evidence, History, Progress, Replay},
        stack::{Backtrace, CallRecorder, MOST_FRAMES, MOST_THREAD_FRAMES, ThreadStacks},
    },
    report::{Child, Thread},
    runner::{End, Guest, Now, Runner, Scene},
};

/// A replay needs as much memory again, which the host may not have.
const MOST_REPLAYED_MEMORY: u64 = 2 << 30;

pub(crate) struct Postmortem<'a> {
    pub runner: &'a mut Runner,
    pub history: &'a History,
    pub progress: Progress<'a>,
    pub may_replay: bool,
}

impl Postmortem<'_> {
    pub fn examine(&mut self, guest: &Guest, report: &mut Report) {
        let thread = match guest.end {
            Some(End::Exited(_)) => return,
            Some(End::Killed(thread, _) | End::Violation(thread, _) | End::NotEmulated(thread, _)) => thread,
            Some(End::Deadlock) => guest.kernel.threads().next().map_or(guest.current, |first| first.id),
            _ => guest.current,
        };
        let symptom = symptom(self.runner.scene(guest), thread);
        let evidence = self.evidence(guest, thread, symptom.is_some(), &mut report.notes);
        let (scene, calls) = (self.runner.scene(guest), evidence.as_ref().map(|seen| &seen.calls));
        if guest.kernel.threads().nth(1).is_some() || report.outcome == Outcome::Deadlock {
            report.threads = threads(scene, calls);
        }
        let Some(now) = scene.thread(thread) else { return };
        report.set_registers(now.registers);
        let mut registers = now.registers.clone();
        registers.pc = symptom.as_ref().map_or(registers.pc, |(pc, _)| *pc);
        let Backtrace { frames, end, notes } =
            Backtrace::of(&now.target(), &registers, calls.zip(Some(thread)), MOST_FRAMES);
        (report.frames, report.unwind_end) = (frames, Some(end.name()));
        report.notes.extend(notes.into_iter().chain(signal_notes(guest, &now)));

        let branches = evidence.as_ref().map_or(&[][..], |evidence| &evidence.branches);
        let case = Case { cpu: now.cpu, target: now.target(), registers: &registers, branches, frames: &report.frames };
        report.code = case.code_around_pc();
        if let Some(End::Limit(_)) = guest.end {
            report.notes.extend(diagnosis::note_on_limit(&case));
        }
        let Some((mut fault, page)) = symptom.and_then(|(_, it)| diagnosis::diagnose(&case, it)) else { return };
        if let Some(question) = page.filter(|_| evidence.is_some()).map(|page| page.question(&now)) {
            match self.replay(guest, thread).page_record(question) {
                Ok(record) => diagnosis::add_history(&mut fault, record),
                Err(why) => report.notes.push(format!("the page's history is unknown: {why}")),
            }
        }
        report.fault = Some(fault);
    }

    /// Replays where there is a fault to explain, or a stack that tables don't give whole.
    fn evidence(
        &mut self,
        guest: &Guest,
        thread: ThreadId,
        has_fault: bool,
        notes: &mut Vec<String>,
    ) -> Option<Evidence> {
        let scene = self.runner.scene(guest);
        let is_whole =
            |now: Now<'_>| Backtrace::of(&now.target(), now.registers, None, MOST_THREAD_FRAMES).end.is_whole();
        let is_needed = || has_fault || !guest.kernel.threads().filter_map(|view| scene.thread(view.id)).all(is_whole);
        if !self.may_replay || matches!(guest.end, Some(End::Interrupted)) || !is_needed() {
            return None;
        }
        let why = if guest.kernel.memory().used() > MOST_REPLAYED_MEMORY {
            format!(
                "the guest uses more than {} GiB, and a replay would need as much again",
                MOST_REPLAYED_MEMORY >> 30
            )
        } else {
            match self.replay(guest, thread).evidence() {
                Ok(evidence) => return Some(evidence),
                Err(why) => why.to_string(),
            }
        };
        notes.push(format!("this report lacks the origin, the last branches and recorded frames: {why}"));
        None
    }

    fn replay<'a>(&'a mut self, goal: &'a Guest, thread: ThreadId) -> Replay<'a> {
        Replay { runner: self.runner, history: self.history, goal, thread, progress: self.progress }
    }

    pub fn add_children(&mut self, guest: &Guest, report: &mut Report) {
        for crash in &guest.child_crashes {
            self.add_child(crash, report);
        }
        if guest.undiagnosed_crashes > 0 {
            report.notes.push(format!("{} more children crashed", guest.undiagnosed_crashes));
        }
    }

    fn add_child(&mut self, crash: &Guest, parent: &mut Report) {
        let Some(view) = crash.kernel.thread(crash.current) else { return };
        let mut report = Report::new(&self.runner.cpu, parent.seed, 0, outcome(crash));
        self.examine(crash, &mut report);
        let what =
            report.fault.as_ref().map(|fault| format!(", {}: {}", fault.cause, fault.summary)).unwrap_or_default();
        let frame = report.frames.iter().find(|frame| !frame.system).or(report.frames.first());
        let place = frame.map(|frame| format!(", in {frame}")).unwrap_or_default();
        parent.notes.push(format!("child {} ({}) crashed with {}{what}{place}", view.pid.0, view.name, report.outcome));
        let Report { outcome, fault, frames, .. } = report;
        parent.children.push(Child { pid: view.pid.0, name: view.name, outcome, fault, frames });
    }
}

fn threads(scene: Scene<'_>, calls: Option<&CallRecorder>) -> Vec<Thread> {
    let mut stacks = ThreadStacks::new();
    let described = scene.guest.kernel.threads().filter_map(|view| {
        let Backtrace { frames, end, .. } =
            stacks.next(&scene.thread(view.id)?.target(), view.registers, calls.zip(Some(view.id)));
        let (id, pid, name, waiting_for) = (view.id.0, view.pid.0, view.name, view.waiting_for);
        Some(Thread { id, pid, name, waiting_for, frames, unwind_end: Some(end.name()) })
    });
    described.collect()
}

/// With the address of the instruction that it belongs to.
fn symptom(scene: Scene<'_>, thread: ThreadId) -> Option<(u64, Symptom)> {
    let guest = scene.guest;
    let now = scene.thread(thread)?;
    let pc = now.registers.pc;
    let symptom = match guest.end.as_ref()? {
        End::Violation(_, violation) => Symptom::Known(Box::new(checks::describe(&now, violation))),
        End::NotEmulated(_, needs) => Symptom::Trap(Trap::NotEmulated(*needs)),
        End::Killed(_, info) => match guest.last_raised {
            // A thread that is still at the trap had no room for its handler, or a handler that raised it again.
            Some(it) if (it.thread, it.signal) == (thread, info.signal) && (!it.handled || it.pc == pc) => {
                return Some((it.pc, Symptom::Trap(it.trap)));
            }
            _ if info.signal == Signal::ABRT && info.sender() == Some(now.pid) => Symptom::Abort,
            _ if info.signal.is_crash() => Symptom::Signal(info.signal),
            _ => return None,
        },
        _ => return None,
    };
    Some((pc, symptom))
}

/// Where a fatal signal came from, if not straight from an instruction.
fn signal_notes(guest: &Guest, now: &Now<'_>) -> Vec<String> {
    let Some(End::Killed(_, info)) = &guest.end else { return Vec::new() };
    let sent = |info: &SignalInfo| match info.sender()? {
        pid if pid == now.pid && matches!(info.signal, Signal::ABRT | Signal::PIPE) => None,
        pid if pid == now.pid => Some(format!("the process sent {} to itself", info.signal)),
        pid => Some(format!("process {} sent the {}", pid.0, info.signal)),
    };
    let caught = guest.last_raised.filter(|it| it.handled && it.thread == now.thread && it.pc != now.registers.pc);
    let earlier = caught.map(|raised| {
        let address = if let Trap::Memory(fault) = raised.trap { format!(" ({fault})") } else { String::new() };
        format!("earlier, a handler caught {}{address} in {}", raised.signal, now.target().frame_at(raised.pc))
    });
    sent(info).into_iter().chain(earlier).collect()
}

pub(crate) fn outcome(guest: &Guest) -> Outcome {
    match &guest.end {
        None => Outcome::Stopped,
        Some(End::Exited(code)) => Outcome::Exit { code: *code },
        Some(End::Killed(_, info)) => diagnosis::signal_outcome(info),
        Some(End::Violation(..)) => Outcome::Violation,
        Some(End::NotEmulated(..)) => Outcome::Unsupported,
        Some(End::Deadlock) => Outcome::Deadlock,
        Some(End::Limit(limit)) => limit_outcome(guest, *limit),
        Some(End::Interrupted) => Outcome::Interrupted,
    }
}

/// Under `ulimit -v` or `-d`, memory runs out before the guest's own limit is reached.
fn limit_outcome(guest: &Guest, limit: trapbox_linux::Limit) -> Outcome {
    let memory = guest.kernel.memory();
    let is_own = memory.is_exhausted() && limit.amount.saturating_sub(memory.peak()) < 1 << 20;
    if limit.is_memory() && !is_own {
        let limit = address_space_cap().unwrap_or(memory.used());
        return Outcome::Limit { limit, unit: "bytes that the host would give".to_owned() };
    }
    Outcome::Limit { limit: limit.amount, unit: limit.unit.to_owned() }
}
