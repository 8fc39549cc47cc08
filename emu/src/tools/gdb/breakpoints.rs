//! The debugger's breakpoints and watchpoints, and the instrument that notices their hits.

use std::collections::BTreeSet;

use gdbstub::target::ext::{breakpoints::WatchKind, catch_syscalls::CatchSyscallPosition};
use trapbox_linux::{Event, Pid, SignalInfo, ThreadId};
use trapbox_machine::{DataAccess, Registers, Watch};

use crate::runner::{Instrument, Moment, Needs, Now, Scene, Verdict};

/// Of each watchpoint, this much is compared to notice a syscall's write.
const COMPARED_BYTES: u64 = 4096;

/// None of them is in guest memory, so the guest can neither see nor overwrite them.
#[derive(Default)]
pub(super) struct Points {
    software: BTreeSet<u64>,
    hardware: BTreeSet<u64>,
    pub watches: Vec<Watch>,
    /// The numbers of the syscalls to catch. An empty set stands for all.
    pub syscalls: Option<BTreeSet<u64>>,
    /// The breakpoint that gdb was last told of, until it lifts that to step past it. It never lifts one that was in
    /// a library that has been unloaded, and goes on as if it weren't there.
    pub unheeded: Option<u64>,
}

impl Points {
    pub fn set_breakpoint(&mut self, address: u64, is_software: bool, is_set: bool) {
        let addresses = if is_software { &mut self.software } else { &mut self.hardware };
        if is_set {
            addresses.insert(address)
        } else {
            addresses.remove(&address)
        };
        self.unheeded.take_if(|unheeded| *unheeded == address);
    }

    /// After `execve` they mean nothing, and gdb forgets them too.
    pub fn forget_addresses(&mut self) {
        *self = Self { syscalls: self.syscalls.take(), ..Self::default() };
    }

    fn catches(&self, number: u64) -> bool {
        self.syscalls.as_ref().is_some_and(|numbers| numbers.is_empty() || numbers.contains(&number))
    }

    pub fn breakpoint_at(&self, pc: u64) -> Option<Reason> {
        let is_software = self.software.contains(&pc);
        (is_software || self.hardware.contains(&pc)).then_some(Reason::Breakpoint { is_software })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    Breakpoint { is_software: bool },
    Watchpoint { kind: WatchKind, address: u64 },
    Syscall { number: u64, position: CatchSyscallPosition },
    Step,
    Executed,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Hit {
    pub thread: ThreadId,
    pub reason: Reason,
    /// These differ only for a watchpoint, where an instruction lies between them.
    pub before: Moment,
    pub after: Moment,
}

impl Hit {
    pub fn at(moment: Moment, thread: ThreadId, reason: Reason) -> Self {
        Self { thread, reason, before: moment, after: moment }
    }
}

/// Going forwards it pauses at the first hit. In a review of the past it keeps the last.
pub(super) struct HitDetector<'a> {
    points: &'a Points,
    pid: Pid,
    pauses: bool,
    /// The only threads that gdb expects to hear of.
    pub only: Option<Vec<ThreadId>>,
    /// It must get past a breakpoint at its pc, since it was told to step.
    pub leaving: Option<(ThreadId, u64)>,
    pub hit: Option<Hit>,
    /// In a review, the present. What happened on the way there is not in the past.
    limit: Moment,
    /// When the stretch that ran last began.
    stretch: Moment,
    watched_bytes: Vec<Vec<u8>>,
}

impl<'a> HitDetector<'a> {
    pub fn for_first_hit(points: &'a Points, pid: Pid, now: Moment) -> Self {
        Self {
            points,
            pid,
            pauses: true,
            only: None,
            leaving: None,
            hit: None,
            limit: Moment::NEVER,
            stretch: now,
            watched_bytes: Vec::new(),
        }
    }

    pub fn for_last_hit(points: &'a Points, pid: Pid, limit: Moment) -> Self {
        Self { pauses: false, limit, ..Self::for_first_hit(points, pid, Moment::default()) }
    }

    pub fn covers(&self, pid: Pid, thread: ThreadId) -> bool {
        pid == self.pid && self.only.as_ref().is_none_or(|only| only.contains(&thread))
    }

    /// When the last instruction that was tried before `now` was about to run.
    pub fn last_instruction(&self, now: Moment) -> Moment {
        Moment { instructions: now.instructions.saturating_sub(1), ..self.stretch }.max(self.stretch)
    }

    fn record(&mut self, hit: Hit) -> Verdict {
        if !self.pauses || self.hit.is_none() {
            self.hit = Some(hit);
        }
        Verdict::pause_if(self.pauses)
    }

    fn record_watch(&mut self, now: &Now<'_>, watch: &Watch, address: u64) -> Verdict {
        let kind = match (watch.reads, watch.writes) {
            (true, true) => WatchKind::ReadWrite,
            (true, false) => WatchKind::Read,
            (false, _) => WatchKind::Write,
        };
        let reason = Reason::Watchpoint { kind, address: address.max(watch.addresses.start) };
        self.record(Hit { thread: now.thread, reason, before: self.last_instruction(now.moment), after: now.moment })
    }

    fn record_syscall(&mut self, now: &Now<'_>, number: u64, position: CatchSyscallPosition) -> Verdict {
        match self.points.catches(number) && now.moment < self.limit {
            true => self.record(Hit::at(now.moment, now.thread, Reason::Syscall { number, position })),
            false => Verdict::Continue,
        }
    }

    fn look(&self, now: &Now<'_>) -> Vec<Vec<u8>> {
        let contents = |Watch { addresses, writes, .. }: &Watch| {
            let mut bytes =
                vec![0; if *writes { COMPARED_BYTES.min(addresses.end - addresses.start) as usize } else { 0 }];
            now.memory.peek(now.space, addresses.start, &mut bytes);
            bytes
        };
        self.points.watches.iter().map(contents).collect()
    }

    /// Hardware misses what `read` and the like write. Whoever asks who changed a value wants to know that too.
    fn compare_watched(&mut self, now: &Now<'_>) -> Verdict {
        let (contents, points) = (self.look(now), self.points);
        let changed = contents.iter().zip(&self.watched_bytes).position(|(new, old)| new != old);
        self.watched_bytes = contents;
        changed.map_or(Verdict::Continue, |index| self.record_watch(now, &points.watches[index], 0))
    }
}

impl Instrument for HitDetector<'_> {
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        self.stretch = now.moment;
        needs.events = true;
        // A stub that is served at a breakpoint outvotes the pause there, so it is asked for again.
        needs.steps |= self.pauses && self.hit.is_some();
        if self.covers(now.pid, now.thread) {
            let left = self.leaving.take_if(|(thread, _)| *thread == now.thread).map(|(_, pc)| pc);
            let breakpoints = self.points.software.iter().chain(&self.points.hardware);
            needs.breakpoints.extend(breakpoints.filter(|address| Some(**address) != left));
            needs.stops_before_syscalls |= self.points.syscalls.is_some();
            needs.watches.extend_from_slice(&self.points.watches);
            self.watched_bytes = self.look(now);
        }
    }

    fn breakpoint(&mut self, now: &Now<'_>) -> Verdict {
        let reason = self.points.breakpoint_at(now.registers.pc).filter(|_| self.covers(now.pid, now.thread));
        reason.map_or(Verdict::Continue, |reason| self.record(Hit::at(now.moment, now.thread, reason)))
    }

    fn before_syscall(&mut self, now: &Now<'_>) -> Verdict {
        self.record_syscall(now, now.kernel.requested_syscall(now.thread).number, CatchSyscallPosition::Entry)
    }

    fn stepped(&mut self, _: &Now<'_>, _: &Registers, _: &[DataAccess]) -> Verdict {
        Verdict::pause_if(self.pauses && self.hit.is_some())
    }

    fn accessed(&mut self, now: &Now<'_>, _: u64, accesses: &[DataAccess]) -> Verdict {
        let touched = |watch: &'_ Watch| accesses.iter().find(|access| watch.covers(access)).map(|it| it.address);
        let points = self.points;
        let found = points.watches.iter().find_map(|watch| Some((watch, touched(watch)?)));
        let Some((watch, address)) = found.filter(|_| self.covers(now.pid, now.thread)) else {
            return Verdict::Continue;
        };
        self.watched_bytes = self.look(now);
        self.record_watch(now, watch, address)
    }

    fn event(&mut self, scene: &Scene<'_>, event: &Event) -> Verdict {
        match *event {
            Event::SyscallFinished { thread, call, .. } => {
                let Some(now) = scene.thread(thread).filter(|now| self.covers(now.pid, thread)) else {
                    return Verdict::Continue;
                };
                self.compare_watched(&now).or(self.record_syscall(&now, call.number, CatchSyscallPosition::Return))
            }
            Event::Executed { thread } if thread.0 == self.pid.0 => {
                self.record(Hit::at(scene.guest.moment(), thread, Reason::Executed))
            }
            // Otherwise nothing could stop the others.
            Event::Exited { thread }
                if self.pauses && self.only.as_ref().is_some_and(|only| only.contains(&thread)) =>
            {
                self.only = None;
                Verdict::Continue
            }
            _ => Verdict::Continue,
        }
    }

    fn signal(&mut self, now: &Now<'_>, _: &SignalInfo, _: bool) -> Verdict {
        Verdict::pause_if(self.pauses && (now.pid == self.pid || self.hit.is_some()))
    }
}
