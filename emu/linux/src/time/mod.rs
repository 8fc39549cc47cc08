//! Clocks. An instruction takes one nanosecond, and when every thread sleeps the clock jumps.

pub(crate) mod syscalls;
pub(crate) mod timer_syscalls;
mod timers;

use std::{collections::BTreeSet, rc::Rc};

pub(crate) use timers::{TimerId, Timers};

use crate::{Kernel, Pid, ThreadId, abi::NANOSECONDS};

/// The unit of `clock_t`, in nanoseconds.
pub(crate) const TICK: u64 = 10_000_000;
/// Not zero, since programs subtract from the monotonic clock and take zero for "never".
pub(crate) const UPTIME_AT_START: u64 = 1000 * NANOSECONDS;
/// The first process starts at 2026-01-01 00:00:00 UTC.
pub(crate) const BOOT_TIME: u64 = 1_767_225_600 * NANOSECONDS - UPTIME_AT_START;
/// A deadline this far off, some 146 years, never comes. That keeps every clock within 63 bits.
const NEVER: u64 = 1 << 62;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Clock {
    Monotonic,
    Realtime,
    Process(Pid),
    Thread(ThreadId),
}

impl Clock {
    /// The clock that alarms are set on in this one's place, and what to subtract to get its time.
    fn base(self) -> (Self, u64) {
        if self == Self::Realtime { (Self::Monotonic, BOOT_TIME) } else { (self, 0) }
    }

    /// The time on its base at which this clock reads `time`.
    pub fn deadline(self, time: u64) -> u64 {
        time.saturating_sub(self.base().1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Alarm {
    Sleeper(ThreadId),
    Timer(Pid, TimerId),
    EndOfRun,
}

/// Everything that is to happen at a set time.
#[derive(Clone, Default)]
pub(crate) struct Alarms(Rc<BTreeSet<(Clock, u64, Alarm)>>);

impl Alarms {
    /// On the monotonic clock. The others stand still while nobody runs.
    pub fn earliest(&self) -> Option<u64> {
        self.first_on(Clock::Monotonic).map(|(deadline, _)| deadline)
    }

    /// `clock` is never the real-time one: see [`Clock::base`].
    pub fn set(&mut self, clock: Clock, deadline: u64, alarm: Alarm) {
        if deadline < NEVER {
            Rc::make_mut(&mut self.0).insert((clock, deadline, alarm));
        }
    }

    pub fn cancel(&mut self, clock: Clock, deadline: u64, alarm: Alarm) {
        Rc::make_mut(&mut self.0).remove(&(clock, deadline, alarm));
    }

    fn first_on(&self, clock: Clock) -> Option<(u64, Alarm)> {
        let &(found, deadline, alarm) = self.0.range((clock, 0, Alarm::Sleeper(ThreadId(0)))..).next()?;
        (found == clock).then_some((deadline, alarm))
    }
}

impl Kernel {
    pub(crate) fn realtime(&self) -> u64 {
        BOOT_TIME + self.now
    }

    pub(crate) fn read_clock(&self, clock: Clock) -> u64 {
        match clock {
            Clock::Monotonic => self.now,
            Clock::Realtime => self.realtime(),
            Clock::Process(pid) => self.process_cpu_time(pid),
            Clock::Thread(thread) => self.thread_cpu_time(thread),
        }
    }

    pub(crate) fn thread_cpu_time(&self, id: ThreadId) -> u64 {
        let running = self.scheduler.running(self.now).filter(|&(current, _)| current == id);
        self.threads.get(id).map_or(0, |thread| thread.cpu_time) + running.map_or(0, |(_, used)| used)
    }

    pub(crate) fn process_cpu_time(&self, pid: Pid) -> u64 {
        let running = self.scheduler.running(self.now).filter(|&(current, _)| self.threads[current].pid == pid);
        self.processes.get(pid).map_or(0, |process| process.cpu_time) + running.map_or(0, |(_, used)| used)
    }

    /// Acts on the alarms that are due. Returns the monotonic time of the next, if the running thread goes on.
    pub(crate) fn ring_alarms(&mut self) -> Option<u64> {
        loop {
            let &(last_clock, ..) = self.alarms.0.last()?;
            let running = self.scheduler.current().filter(|_| last_clock != Clock::Monotonic);
            let cpu_clocks = running.map(|thread| [Clock::Process(self.threads[thread].pid), Clock::Thread(thread)]);
            let clocks = cpu_clocks.into_iter().flatten().chain([Clock::Monotonic]);
            let firsts = clocks.filter_map(|clock| {
                let (deadline, alarm) = self.alarms.first_on(clock)?;
                Some((deadline.saturating_sub(self.read_clock(clock)), clock, deadline, alarm))
            });
            let (remaining, clock, deadline, alarm) = firsts.min()?;
            if remaining > 0 {
                return Some(self.now + remaining);
            }
            self.alarms.cancel(clock, deadline, alarm);
            match alarm {
                Alarm::Sleeper(thread) => self.wake_thread(thread),
                Alarm::Timer(pid, id) => self.expire_timer(pid, id),
                Alarm::EndOfRun => self.end_run(),
            }
        }
    }
}
