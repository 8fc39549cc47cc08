//! Continuing and stepping in both directions, as gdb expects them of a process under Linux.

use std::ops::Range;

use gdbstub::target::ext::catch_syscalls::CatchSyscallPosition;
use trapbox_linux::{Kernel, Pid, Signal, SignalInfo, ThreadId};

use super::{
    arch,
    breakpoints::{Hit, HitDetector, Points, Reason},
    excursion::Excursion,
    link::Attention,
    monitor,
    steps::{Goal, StepBack, StepForward},
    timeline::Timeline,
};
use crate::{
    Error, Sandbox,
    runner::{End, Instrument, Moment, Now},
};

/// What gdb asks of the threads. The scheduler picks among them as it always does, whatever is asked.
#[derive(Default)]
pub(super) struct Resume {
    /// The threads that gdb named, each with the signal that it should get.
    pub threads: Vec<(ThreadId, Option<Signal>)>,
    pub step: Option<(ThreadId, Range<u64>)>,
    /// gdb takes the other threads to stand still, so their hits are not reported.
    pub is_exclusive: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Stop {
    Hit(ThreadId, Reason),
    Signal(ThreadId, Signal),
    Executed(ThreadId),
    StartOfHistory(ThreadId),
    Exited(u8),
    Terminated(Signal),
}

/// The first process is the one that is debugged. Its children run unwatched.
pub(super) struct Session<'a> {
    pub timeline: Timeline<'a>,
    pub points: Points,
    pub pid: Pid,
    /// Whether gdb has been told of the signal or the end that the guest is at.
    is_reported: bool,
    /// gdb withholds a signal while it calls a function, and sends it afterwards by its number alone.
    withheld: Option<(ThreadId, SignalInfo)>,
    excursion: Option<Excursion>,
    /// The last stop, if that was before a syscall.
    caught_entry: Option<Moment>,
    remarks: String,
}

impl<'a> Session<'a> {
    pub fn new(sandbox: &'a mut Sandbox, attention: Attention) -> Self {
        let pid = sandbox.guest().kernel.first_pid();
        let timeline = Timeline::new(sandbox, attention);
        Self {
            timeline,
            points: Points::default(),
            pid,
            is_reported: false,
            withheld: None,
            excursion: None,
            caught_entry: None,
            remarks: String::new(),
        }
    }

    pub fn kernel(&self) -> &Kernel {
        &self.timeline.guest().kernel
    }

    pub fn threads(&self) -> impl Iterator<Item = ThreadId> {
        self.kernel().threads().filter(|view| view.pid == self.pid).map(|view| view.id)
    }

    pub fn thread(&self, thread: ThreadId) -> Option<Now<'_>> {
        self.timeline.sandbox.scene().thread(thread).filter(|now| now.pid == self.pid)
    }

    /// This thread, or another where it doesn't exist now.
    pub fn live_thread(&self, wanted: ThreadId) -> ThreadId {
        if self.thread(wanted).is_some() { wanted } else { self.threads().next().unwrap_or(ThreadId(self.pid.0)) }
    }

    /// Lines for gdb's console.
    pub fn take_remarks(&mut self) -> String {
        std::mem::take(&mut self.remarks)
    }

    /// Makes a change that gdb has asked for. `may_begin_call` says whether gdb starts a function call like this.
    pub fn edit(&mut self, thread: ThreadId, may_begin_call: bool, edit: impl Fn(&mut Kernel) + 'static) {
        if may_begin_call && self.excursion.is_none() {
            self.excursion =
                Some(Excursion { thread, origin: self.timeline.bookmark(), was_reported: self.is_reported });
        }
        self.points.unheeded = None;
        self.timeline.edit(edit);
        if let Some(call) = self.excursion.take_if(|call| call.has_left_no_trace(&self.timeline.guest().kernel)) {
            self.timeline.return_to(call.origin);
            (self.is_reported, self.withheld) = (call.was_reported, None);
        }
    }

    /// Leaves the guest at the furthest point of its history.
    pub fn leave(mut self, kills: bool) {
        self.timeline.return_to_frontier();
        let is_dying = self.timeline.guest().pending_signal().is_some_and(|(_, is_fatal)| is_fatal);
        if kills && !is_dying && !self.timeline.is_over() {
            let thread = self.present_thread();
            self.timeline.edit(move |kernel| kernel.inject_signal(thread, Signal::KILL));
        }
    }

    pub fn forward(&mut self, resume: &Resume) -> Result<Stop, Error> {
        if let Some(stop) = self.ending()? {
            return Ok(stop);
        }
        self.excursion.take_if(|call| !call.is_under_way(&self.timeline.guest().kernel));
        let sent = self.send_signals(resume);
        let stop = self.run(resume, sent)?;
        match stop {
            Stop::Executed(_) => {
                self.points.forget_addresses();
                self.timeline.forget_past();
            }
            Stop::Hit(thread, Reason::Breakpoint { .. }) => {
                self.points.unheeded = self.thread(thread).map(|now| now.registers.pc);
            }
            _ => {}
        }
        self.note_syscall_entry(stop);
        self.is_reported = matches!(stop, Stop::Signal(..));
        Ok(stop)
    }

    /// One instruction of `stepping`, or else to the last hit.
    pub fn backward(&mut self, stepping: Option<ThreadId>) -> Result<Stop, Error> {
        let thread = stepping.unwrap_or_else(|| self.present_thread());
        if !self.timeline.can_go_back() {
            self.remarks += "trapbox: can't go back, since the guest read more from the host than is kept for replay\n";
            return Ok(Stop::StartOfHistory(thread));
        }
        (self.is_reported, self.excursion, self.points.unheeded) = (false, None, None);
        let (limit, mut end) = (self.timeline.moment(), self.timeline.moment());
        loop {
            let mut detector = HitDetector::for_last_hit(&self.points, self.pid, limit);
            detector.only = stepping.map(|thread| vec![thread]);
            let mut step = StepBack::new(thread, limit);
            let Some(start) = self.timeline.review(end, &mut [&mut detector, &mut step])? else {
                self.timeline.seek(self.timeline.start())?;
                return Ok(Stop::StartOfHistory(self.live_thread(thread)));
            };
            let stepped = stepping.and(step.found(end)).map(|moment| Hit::at(moment, thread, Reason::Step));
            if let Some(End::Interrupted) = self.timeline.guest().end {
                return Ok(Stop::Terminated(Signal::INT));
            } else if let Some(hit) = [stepped, detector.hit].into_iter().flatten().max_by_key(|hit| hit.before) {
                self.timeline.seek(if self.steps_over_watchpoints() { hit.after } else { hit.before })?;
                let stop = Stop::Hit(hit.thread, hit.reason);
                self.note_syscall_entry(stop);
                return Ok(stop);
            } else if self.timeline.take_interrupt() {
                self.timeline.seek(start)?;
                return Ok(Stop::Signal(self.present_thread(), Signal::INT));
            }
            end = start;
        }
    }

    /// gdb has nothing to lift in order to get past a syscall that it has caught.
    fn note_syscall_entry(&mut self, stop: Stop) {
        let is_entry = matches!(stop, Stop::Hit(_, Reason::Syscall { position: CatchSyscallPosition::Entry, .. }));
        self.caught_entry = is_entry.then(|| self.timeline.moment());
    }

    fn present_thread(&self) -> ThreadId {
        self.live_thread(self.timeline.guest().current)
    }

    fn steps_over_watchpoints(&self) -> bool {
        arch::of(self.kernel().cpu()).steps_over_watchpoints
    }

    /// Delivers, withholds or replaces the signal that gdb was told of. Returns the signals that gdb has made up.
    fn send_signals(&mut self, resume: &Resume) -> Vec<(ThreadId, Signal)> {
        let mut sent: Vec<_> = resume.threads.iter().filter_map(|&(thread, signal)| Some((thread, signal?))).collect();
        let guest = self.timeline.guest();
        if let Some((info, _)) = guest.pending_signal().filter(|_| self.is_reported) {
            let (thread, count) = (guest.current, sent.len());
            sent.retain(|signal| *signal != (thread, info.signal));
            if sent.len() == count {
                self.withheld = Some((thread, info));
                self.timeline.edit(Kernel::suppress_signal);
            }
        }
        for &(thread, signal) in &sent {
            match self.withheld.take_if(|(owner, info)| (*owner, info.signal) == (thread, signal)) {
                Some((_, info)) if info.address().is_some() => self.timeline.edit(move |it| it.raise(thread, info)),
                _ => self.timeline.edit(move |kernel| kernel.inject_signal(thread, signal)),
            }
        }
        sent
    }

    fn run(&mut self, resume: &Resume, mut sent: Vec<(ThreadId, Signal)>) -> Result<Stop, Error> {
        let start = self.timeline.moment();
        let must_pass = self.points.unheeded.take().is_some() || self.caught_entry == Some(start);
        let points = std::mem::take(&mut self.points);
        let mut detector = HitDetector::for_first_hit(&points, self.pid, start);
        detector.only = resume.is_exclusive.then(|| resume.threads.iter().map(|(thread, _)| *thread).collect());
        detector.leaving =
            resume.step.as_ref().and_then(|&(thread, _)| Some((thread, self.thread(thread)?.registers.pc)));
        let mut step = match (&resume.step, detector.only.as_deref()) {
            (Some((thread, range)), only) => {
                Some(StepForward::new(*thread, Goal::Leave(range.clone()), only.is_none()))
            }
            (None, Some(&[thread])) => Some(StepForward::new(thread, Goal::AdjacentBreakpoint(&points), false)),
            (None, _) => None,
        };
        let guest = self.timeline.sandbox.guest_mut();
        if must_pass {
            guest.pass_breakpoint()
        } else {
            guest.rearm_breakpoint()
        }
        guest.kernel.record_events(true);
        let stop = loop {
            let is_new = !self.is_reported || self.timeline.moment() != start;
            if let Some(stop) = is_new.then(|| self.signal_stop(&detector, &mut sent)).flatten() {
                break stop;
            }
            let mut watchers: Vec<&mut dyn Instrument> = vec![&mut detector];
            watchers.extend(step.as_mut().map(|step| step as &mut dyn Instrument));
            let is_settled = self.timeline.advance(Moment::NEVER, &mut watchers)?;
            if let Some(stop) = self.stop_after_leg(&detector, step.as_ref(), is_settled)? {
                break stop;
            }
        };
        self.points = points;
        Ok(stop)
    }

    fn signal_stop(&self, detector: &HitDetector<'_>, sent: &mut Vec<(ThreadId, Signal)>) -> Option<Stop> {
        let guest = self.timeline.guest();
        let ((info, is_fatal), now) = (guest.pending_signal()?, self.thread(guest.current)?);
        if let Some(index) = sent.iter().position(|signal| *signal == (now.thread, info.signal)) {
            sent.remove(index);
            return None;
        }
        let is_wanted = info.signal != Signal::KILL && (is_fatal || detector.covers(now.pid, now.thread));
        is_wanted.then_some(Stop::Signal(now.thread, info.signal))
    }

    fn stop_after_leg(
        &mut self,
        detector: &HitDetector<'_>,
        step: Option<&StepForward<'_>>,
        is_settled: bool,
    ) -> Result<Option<Stop>, Error> {
        let now = self.timeline.moment();
        let stepped = step.and_then(|step| Some(Hit::at(now, step.thread(), step.done?)));
        let Some(hit) = detector.hit.or(stepped).filter(|hit| self.thread(hit.thread).is_some()) else {
            self.is_reported &= !self.timeline.is_over();
            if is_settled && self.timeline.is_over() || !self.timeline.take_interrupt() {
                return self.ending();
            } else if !is_settled {
                // A thread that waits for input is shown at its syscall instruction, as under ptrace.
                self.timeline.seek(detector.last_instruction(now))?;
            }
            return Ok(self
                .signal_stop(detector, &mut Vec::new())
                .or(Some(Stop::Signal(self.present_thread(), Signal::INT))));
        };
        let goal = if self.steps_over_watchpoints() { hit.before } else { hit.after };
        if goal.instructions < now.instructions {
            self.timeline.seek(goal)?;
            // The next hit is then replayed from here, and not from further back.
            self.timeline.checkpoint();
        }
        Ok(Some(match hit.reason {
            Reason::Executed => Stop::Executed(hit.thread),
            reason => Stop::Hit(hit.thread, reason),
        }))
    }

    /// An end that Linux doesn't have is first shown as a signal, so that it can be looked at and left backwards.
    fn ending(&mut self) -> Result<Option<Stop>, Error> {
        let signal = match &self.timeline.guest().end {
            None if self.timeline.is_over() => {
                self.remarks += &format!("trapbox: {}\n", self.timeline.sandbox.inspect().outcome);
                return Ok(Some(Stop::Exited(0)));
            }
            None => return Ok(None),
            Some(End::Exited(code)) => return Ok(Some(Stop::Exited(*code))),
            Some(End::Killed(_, info)) => return Ok(Some(Stop::Terminated(info.signal))),
            Some(End::Interrupted) => return Ok(Some(Stop::Terminated(Signal::INT))),
            Some(End::Violation(..)) => Signal::ABRT,
            Some(End::NotEmulated(..)) => Signal::ILL,
            Some(End::Deadlock) => Signal::STOP,
            Some(End::Limit(_)) => Signal::XCPU,
        };
        if std::mem::replace(&mut self.is_reported, true) {
            return Ok(Some(Stop::Terminated(signal)));
        }
        let report = monitor::explain(self.timeline.sandbox);
        self.remarks += &format!("trapbox: {}\n", report.lines().next().unwrap_or_default());
        Ok(Some(Stop::Signal(self.present_thread(), signal)))
    }
}
