//! From the state that a guest is in to its report.

use trapbox_isa::Trap;
use trapbox_linux::{Signal, SignalInfo, ThreadId};

use super::Sandbox;
use crate::{
    Error, Outcome, Report,
    diagnosis::{self, Case, Symptom},
    replay::{Evidence, History, Replay},
    report::{Child, Thread, guest_text},
    runner::{End, Guest, Now, Runner},
    stack::{Backtrace, MOST_FRAMES, MOST_THREAD_FRAMES},
};

/// A replay needs as much memory again, which the host may not have.
const MOST_REPLAYED_MEMORY: u64 = 2 << 30;

impl Sandbox {
    /// The report on the guest as it is now. Where it has not ended, the outcome is `Stopped`.
    ///
    /// After a fault this runs the guest again, silently, to find out who is to blame.
    pub fn report(&mut self) -> Result<Report, Error> {
        let mut report = self.inspect();
        if self.state.guest.end.is_some() {
            // The command line tells of dropped files by itself, report or not.
            report.notes.extend(self.write_back()?.filter(|_| !self.settings.inherits_stdio));
        }
        Ok(report)
    }

    /// The report, with no effect on the host.
    pub(crate) fn inspect(&mut self) -> Report {
        if let Some(report) = self.report_of_return() {
            return report;
        }
        let progress = self.settings.progress.clone();
        let progress = |done, total| progress.iter().for_each(|tell| tell(done, total));
        let (guest, history) = (&self.state.guest, &self.state.history);
        let mut report = self.plain_report(outcome(guest));
        let mut inquest = Inquest { runner: &mut self.runner, history, progress: &progress };
        inquest.examine(guest, &mut report);
        for crash in &guest.child_crashes {
            inquest.add_child(crash, &mut report);
        }
        report.notes.extend(host_memory_note(guest));
        if guest.undiagnosed_crashes > 0 {
            report.notes.push(format!("{} more children crashed", guest.undiagnosed_crashes));
        }
        report
    }

    /// Brings writable mounts up to date. Returns a line on the changes that stay in memory, if there are any.
    pub(crate) fn write_back(&mut self) -> Result<Option<String>, Error> {
        let dropped = self.state.guest.kernel.finish()?;
        Ok((!dropped.is_empty()).then(|| dropped.to_string()))
    }

    /// A report with nothing on any thread.
    pub(crate) fn plain_report(&self, outcome: Outcome) -> Report {
        let kernel = &self.state.guest.kernel;
        let instructions = kernel.instructions().saturating_sub(self.state.counted_from);
        let mut report = Report::new(&self.runner.cpu, self.settings.seed, instructions, outcome);
        report.notes = kernel.notes().to_vec();
        report.notes.extend(self.instruments.iter().flat_map(|each| each.notes()));
        let [out_from, error_from] = self.state.calls.output_from;
        report.stdout = guest_text(&kernel.captured_since(1, out_from));
        report.stderr = guest_text(&kernel.captured_since(2, error_from));
        self.describe_call(&mut report);
        report
    }

    /// How the guest has ended, without the cost of a report.
    pub(crate) fn outcome(&self) -> Outcome {
        outcome(&self.state.guest)
    }
}

fn outcome(guest: &Guest) -> Outcome {
    match &guest.end {
        None => Outcome::Stopped,
        Some(End::Exited(code)) => Outcome::Exit { code: *code },
        Some(End::Killed(_, info)) => diagnosis::signal_outcome(info),
        Some(End::Violation(..)) => Outcome::Violation,
        Some(End::NotEmulated(..)) => Outcome::Unsupported,
        Some(End::Deadlock) => Outcome::Deadlock,
        Some(End::Limit(limit)) => Outcome::Limit { limit: limit.amount, unit: limit.unit.to_owned() },
        Some(End::Interrupted) => Outcome::Interrupted,
    }
}

struct Inquest<'a> {
    runner: &'a mut Runner,
    history: &'a History,
    progress: crate::replay::Progress<'a>,
}

impl Inquest<'_> {
    fn examine(&mut self, guest: &Guest, report: &mut Report) {
        let thread = match guest.end {
            Some(End::Exited(_)) => return,
            Some(End::Killed(thread, _) | End::Violation(thread, _) | End::NotEmulated(thread, _)) => thread,
            Some(End::Deadlock) => guest.kernel.threads().next().map_or(guest.current, |first| first.id),
            _ => guest.current,
        };
        let symptom = symptom(guest, thread);
        let crash = match &guest.end {
            Some(End::Killed(_, info)) => Some(info.signal).filter(|signal| diagnosis::is_crash(*signal)),
            _ => None,
        };
        let evidence = self.evidence(guest, thread, symptom.is_some() || crash.is_some(), &mut report.notes);
        let scene = self.runner.scene(guest);
        let stack_of = |now: &Now<'_>, registers, most| {
            now.target().backtrace(registers, evidence.as_ref().map(|seen| (&seen.calls, now.thread)), most)
        };
        if guest.kernel.threads().nth(1).is_some() || report.outcome == Outcome::Deadlock {
            let described = guest.kernel.threads().filter_map(|view| {
                let Backtrace { frames, end, .. } =
                    stack_of(&scene.thread(view.id)?, view.registers, MOST_THREAD_FRAMES);
                let (id, pid, name, waiting_for) = (view.id.0, view.pid.0, view.name, view.waiting_for);
                Some(Thread { id, pid, name, waiting_for, frames, unwind_end: Some(end) })
            });
            report.threads = described.collect();
        }
        let Some(now) = scene.thread(thread) else { return };
        report.set_registers(now.registers);
        let mut registers = now.registers.clone();
        if let Some(Symptom::Trap { pc, .. }) = symptom {
            registers.pc = pc;
        }
        let Backtrace { frames, end, notes } = stack_of(&now, &registers, MOST_FRAMES);
        (report.frames, report.unwind_end) = (frames, Some(end));
        report.notes.extend(notes.into_iter().chain(signal_notes(guest, &now)));

        let branches = evidence.as_ref().map_or(&[][..], |evidence| &evidence.branches);
        let case = Case { cpu: now.cpu, target: now.target(), registers: &registers, branches, frames: &report.frames };
        report.code = case.code_around_pc();
        let Some(symptom) = symptom.or_else(|| Symptom::of_signal(&case, crash?)) else { return };
        let (mut fault, page) = diagnosis::diagnose(&case, symptom);
        if let (Some(page), Some(_)) = (page, evidence) {
            let question = page.question(&now);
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
            |now: Now<'_>| now.target().backtrace(now.registers, None, MOST_THREAD_FRAMES).end == "outermost";
        let is_needed = || has_fault || !guest.kernel.threads().filter_map(|view| scene.thread(view.id)).all(is_whole);
        if matches!(guest.end, Some(End::Interrupted)) || !is_needed() {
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

fn symptom(guest: &Guest, thread: ThreadId) -> Option<Symptom> {
    let view = guest.kernel.thread(thread)?;
    match guest.end.as_ref()? {
        End::Violation(_, fault) => Some(Symptom::Known(fault.clone())),
        End::NotEmulated(_, needs) => Some(Symptom::Trap { pc: view.registers.pc, trap: Trap::NotEmulated(*needs) }),
        End::Killed(_, info) => match guest.last_raised {
            Some(raised) if (raised.thread, raised.signal) == (thread, info.signal) && !raised.handled => {
                Some(Symptom::Trap { pc: raised.pc, trap: raised.trap })
            }
            _ => (info.signal == Signal::ABRT && info.sender() == Some(view.pid)).then_some(Symptom::Abort),
        },
        _ => None,
    }
}

/// Under `ulimit -v`, memory runs out before the guest's own limit is reached.
fn host_memory_note(guest: &Guest) -> Option<String> {
    let Some(End::Limit(limit)) = guest.end else { return None };
    let used = guest.kernel.memory().used();
    (limit.is_memory() && limit.amount.saturating_sub(used) >= 1 << 20)
        .then(|| format!("it was the host's address space that ran out, at {} MiB: see `ulimit -v`", used >> 20))
}

/// Where a fatal signal came from, if not straight from an instruction.
fn signal_notes(guest: &Guest, now: &Now<'_>) -> Vec<String> {
    let Some(End::Killed(_, info)) = &guest.end else { return Vec::new() };
    let sent = |info: &SignalInfo| match info.sender()? {
        _ if matches!(info.signal, Signal::ABRT | Signal::PIPE) => None,
        pid if pid == now.pid => Some(format!("the process sent {} to itself", info.signal)),
        pid => Some(format!("process {} sent the {}", pid.0, info.signal)),
    };
    let earlier = guest.last_raised.filter(|raised| raised.handled && raised.thread == now.thread).map(|raised| {
        let address = if let Trap::Memory(fault) = raised.trap { format!(" ({fault})") } else { String::new() };
        format!("earlier, a handler caught {}{address} in {}", raised.signal, now.target().frame_at(raised.pc))
    });
    sent(info).into_iter().chain(earlier).collect()
}
