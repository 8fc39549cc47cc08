//! Timers that send signals: `setitimer`'s, POSIX's, and the limit on CPU time.
//!
//! A periodic timer rests from when it fires until its signal is taken. So one whose signal is blocked or ignored
//! costs nothing, and doesn't hide a deadlock.

use std::collections::BTreeMap;

use super::{Alarm, Clock};
use crate::{
    Kernel, Pid, Signal, SignalInfo, SignalSource,
    abi::NANOSECONDS,
    process::Resource,
    signal::{Target, code},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TimerId {
    /// One of `setitimer`'s three or the CPU limit's two, by the signal that it sends.
    Builtin(Signal),
    Posix(i32),
}

impl TimerId {
    /// A POSIX timer sets a place aside for its signal.
    fn queue_places(self) -> u64 {
        matches!(self, Self::Posix(_)).into()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Timers {
    pub(super) all: BTreeMap<TimerId, Timer>,
    pub(super) next_id: i32,
}

#[derive(Clone, Copy)]
pub(super) struct Timer {
    pub clock: Clock,
    pub notice: Option<(Target, Signal)>,
    pub value: u64,
    /// On the clock's base. While the timer rests, it is the time at which it fired.
    pub expiry: Option<u64>,
    pub interval: u64,
    pub has_signal_pending: bool,
    /// The periods that passed while its last signal waited.
    pub overrun: i32,
}

impl Timer {
    pub fn new(clock: Clock, notice: Option<(Target, Signal)>, value: u64) -> Self {
        Self { clock, notice, value, expiry: None, interval: 0, has_signal_pending: false, overrun: 0 }
    }

    /// A timer that fired faster would leave no time for anything but its handler. On Linux too the signals of such
    /// a timer merge: it looks at CPU time only once a tick, and an interrupt takes microseconds.
    fn min_period(&self) -> u64 {
        if matches!(self.clock, Clock::Process(_) | Clock::Thread(_)) { 1_000_000 } else { 10_000 }
    }

    /// The first expiry after `now`, and how many lie between the recorded one and that.
    fn next_expiry(&self, now: u64) -> Option<(u64, u64)> {
        let expiry = self.expiry?;
        let Some(late) = now.checked_sub(expiry) else { return Some((expiry, 0)) };
        let missed = late.checked_div(self.interval)?;
        Some(((expiry + missed * self.interval).saturating_add(self.interval), missed))
    }
}

impl Kernel {
    /// Its interval, and the time until it next expires.
    pub(super) fn timer_setting(&self, timer: &Timer) -> (u64, u64) {
        let now = self.read_clock(timer.clock.base().0);
        (timer.interval, timer.next_expiry(now).map_or(0, |(expiry, _)| expiry - now))
    }

    /// Adds a timer, or replaces the one with this id.
    pub(super) fn set_timer(&mut self, pid: Pid, id: TimerId, timer: Timer) {
        self.delete_timer(pid, id);
        if let Some(expiry) = timer.expiry.filter(|_| timer.notice.is_some()) {
            self.alarms.set(timer.clock.base().0, expiry, Alarm::Timer(pid, id));
        }
        self.processes[pid].timers.all.insert(id, timer);
        self.queued_signals += id.queue_places();
    }

    pub(super) fn delete_timer(&mut self, pid: Pid, id: TimerId) {
        let Some(timer) = self.processes[pid].timers.all.remove(&id) else { return };
        self.queued_signals -= id.queue_places();
        if let Some(expiry) = timer.expiry {
            self.alarms.cancel(timer.clock.base().0, expiry, Alarm::Timer(pid, id));
        }
    }

    pub(crate) fn delete_timers(&mut self, pid: Pid, is_doomed: impl Fn(&TimerId) -> bool) {
        let doomed: Vec<_> = self.processes[pid].timers.all.keys().copied().filter(is_doomed).collect();
        doomed.into_iter().for_each(|id| self.delete_timer(pid, id));
    }

    /// SIGXCPU each second from the soft limit on, and SIGKILL at the hard one.
    pub(crate) fn apply_cpu_limit(&mut self, pid: Pid) {
        let limits = &self.processes[pid].limits;
        for (signal, seconds) in
            [(Signal::XCPU, limits.soft(Resource::Cpu)), (Signal::KILL, limits.hard(Resource::Cpu))]
        {
            let timer = Timer::new(Clock::Process(pid), Some((Target::Process(pid), signal)), 0);
            match seconds.checked_mul(NANOSECONDS) {
                None => self.delete_timer(pid, TimerId::Builtin(signal)),
                expiry => {
                    self.set_timer(pid, TimerId::Builtin(signal), Timer { expiry, interval: NANOSECONDS, ..timer })
                }
            }
        }
    }

    pub(super) fn expire_timer(&mut self, pid: Pid, id: TimerId) {
        let Some(timer) = self.processes[pid].timers.all.get(&id).copied() else { return };
        let Some((target, signal)) = timer.notice.filter(|_| !timer.has_signal_pending) else { return };
        let info = match id {
            TimerId::Builtin(_) => SignalInfo::from_kernel(signal),
            TimerId::Posix(id) => SignalInfo {
                signal,
                code: code::TIMER,
                source: SignalSource::Timer { id, overrun: 0, value: timer.value },
            },
        };
        let has_signal_pending = self.send_signal(target, info) == Ok(true) && matches!(id, TimerId::Posix(_));
        self.processes[pid].timers.all.insert(id, Timer { has_signal_pending, ..timer });
    }

    /// Starts the timer that sent this signal again, and fills in how many periods it missed.
    pub(crate) fn timer_signal_taken(&mut self, pid: Pid, mut info: SignalInfo) -> SignalInfo {
        match &mut info.source {
            SignalSource::Timer { id, overrun, .. } => *overrun = self.restart_timer(pid, TimerId::Posix(*id)),
            _ => drop(self.restart_timer(pid, TimerId::Builtin(info.signal))),
        }
        info
    }

    /// Lets the timer that sent this signal rest, since the signal had no effect.
    pub(crate) fn timer_signal_dropped(&mut self, pid: Pid, info: &SignalInfo) {
        if let SignalSource::Timer { id, .. } = info.source
            && let Some(timer) = self.processes[pid].timers.all.get_mut(&TimerId::Posix(id))
        {
            timer.has_signal_pending = false;
        }
    }

    /// Starts the timers again that rest because this signal was ignored.
    pub(crate) fn revive_timers(&mut self, pid: Pid, signal: Signal) {
        let timers = self.processes[pid].timers.all.iter();
        let resting = timers.filter(|(_, timer)| timer.notice.is_some_and(|(_, sent)| sent == signal));
        for id in resting.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.restart_timer(pid, id);
        }
    }

    /// Returns its overrun.
    fn restart_timer(&mut self, pid: Pid, id: TimerId) -> i32 {
        let Some(timer) = self.processes[pid].timers.all.get(&id).copied() else { return 0 };
        let now = self.read_clock(timer.clock.base().0);
        let is_early = timer.expiry.is_none_or(|expiry| now < expiry);
        let rest = if is_early || timer.interval == 0 { 0 } else { timer.min_period().saturating_sub(timer.interval) };
        let next = timer.next_expiry(now + rest);
        let overrun = next.map_or(0, |(_, missed)| missed.try_into().unwrap_or(i32::MAX));
        let expiry = next.map(|(expiry, _)| expiry);
        self.set_timer(pid, id, Timer { expiry, overrun, has_signal_pending: false, ..timer });
        overrun
    }
}
