//! Which thread runs, and for how long.
//!
//! Threads take turns on one processor. Every decision is made at a time that follows from the guest's instructions
//! and the seed, so it doesn't matter how often [`Kernel::next`] is asked, nor how a budget is cut up.

use std::{collections::VecDeque, sync::atomic::Ordering};

use trapbox_machine::{Random, Registers};

use crate::{
    Ending, Kernel, Next, Signal, ThreadId,
    process::ProcessState,
    signal::Effect,
    time::Alarm,
    wait::{OnSignal, WaitKey},
};

/// Keeps Ctrl-C prompt. The end of such a budget changes nothing.
const MAX_BUDGET: u64 = 1 << 24;
/// How often, in nanoseconds, a busy guest looks for input from the host that one of its threads waits for.
const HOST_POLL_INTERVAL: u64 = 1 << 22;
/// A thread that has the same registers after this many instructions is taken to be spinning. It is a multiple of
/// the length of most short loops.
const SPIN_TEST: u64 = 840;

#[derive(Clone)]
pub(crate) struct Scheduler {
    current: Option<ThreadId>,
    /// When `current` began its turn.
    since: u64,
    /// A thread that has the processor to itself has no slice.
    slice: Option<Slice>,
    /// Threads that have exited since they joined are skipped.
    ready: VecDeque<ThreadId>,
    next_host_poll: Option<u64>,
    random: Random,
    /// The signal that [`Next::Signal`] last told of.
    pub announced: Option<(ThreadId, Signal)>,
}

#[derive(Clone, Copy)]
struct Slice {
    end: u64,
    /// When to take a fingerprint of the thread's registers, until that is done.
    spin_test: Option<u64>,
    fingerprint: Option<u64>,
}

impl Scheduler {
    pub fn new(random: Random) -> Self {
        let ready = VecDeque::new();
        Self { current: None, since: 0, slice: None, ready, next_host_poll: None, random, announced: None }
    }

    pub fn current(&self) -> Option<ThreadId> {
        self.current
    }

    /// The running thread, and the time it has used that isn't yet on its account.
    pub fn running(&self, now: u64) -> Option<(ThreadId, u64)> {
        Some((self.current?, now - self.since))
    }

    /// A thread that jumps the queue now and then makes for more orders of events than strict turns would.
    pub fn admit(&mut self, thread: ThreadId) {
        if !self.ready.is_empty() && self.random.below(4) == 0 {
            self.ready.push_front(thread);
        } else {
            self.ready.push_back(thread);
        }
    }

    /// Most slices are long, since switches cost host time. One in eight is short, to land in the narrow windows
    /// after a thread starts or wakes another. Each power of two in either range is equally likely.
    ///
    /// A thread that was spinning gets just long enough to be tested again. Otherwise threads that hand work back and
    /// forth without a syscall would waste a whole slice each time.
    fn draw_slice(&mut self, now: u64, was_spinning: bool) -> Slice {
        let length = if was_spinning {
            SPIN_TEST + 128 + self.random.below(256)
        } else {
            let is_short = self.random.below(8) == 0;
            let magnitude = 1 << if is_short { 4 + self.random.below(10) } else { 14 + self.random.below(5) };
            magnitude + self.random.below(magnitude)
        };
        Slice {
            end: now + length,
            spin_test: length.checked_sub(SPIN_TEST).map(|delay| now + delay),
            fingerprint: None,
        }
    }
}

impl Kernel {
    /// Wakes sleepers, delivers signals and picks the thread to run. Ask after every syscall and fault.
    #[allow(clippy::should_implement_trait, reason = "the answers depend on what the caller does in between")]
    pub fn next(&mut self) -> Next {
        loop {
            self.check_memory();
            if let Some(ending) = &self.ending {
                return Next::Ended(ending.clone());
            }
            if self.interrupt.load(Ordering::Relaxed) {
                return Next::Ended(Ending::Interrupted);
            }
            let next_alarm = self.ring_alarms();
            if self.ending.is_some() {
                continue;
            }
            self.collect_woken();
            let Some(thread) = self.scheduler.current else {
                self.pick_thread();
                continue;
            };
            if self.needs_attention(thread) {
                match self.attend(thread) {
                    Some(next) => return next,
                    None => continue,
                }
            }
            if self.scheduler.next_host_poll.is_some_and(|time| time <= self.now) {
                self.poll_host_briefly();
                continue;
            }
            let pause = self.follow_slice(thread);
            if self.scheduler.current.is_some() {
                let stops = [pause, self.scheduler.next_host_poll, next_alarm].into_iter().flatten();
                return Next::Run { thread, budget: stops.fold(self.now + MAX_BUDGET, u64::min) - self.now };
            }
        }
    }

    /// Begins the running thread's slice or ends it, if either is due. Returns when to look again.
    fn follow_slice(&mut self, thread: ThreadId) -> Option<u64> {
        if self.scheduler.slice.is_none() && !self.scheduler.ready.is_empty() {
            self.scheduler.slice = Some(self.scheduler.draw_slice(self.now, self.threads[thread].was_spinning));
        }
        let slice = self.scheduler.slice.as_mut()?;
        if slice.spin_test.take_if(|time| *time <= self.now).is_some() {
            slice.fingerprint = Some(fingerprint(&self.threads[thread].registers));
        }
        if self.now < slice.end {
            return Some(slice.spin_test.unwrap_or(slice.end));
        }
        let thread = &mut self.threads[thread];
        thread.was_spinning = slice.fingerprint == Some(fingerprint(&thread.registers));
        self.yield_processor();
        None
    }

    /// Lets a thread that has a fatal signal take it before any other thread of its process goes on.
    pub(crate) fn hurry(&mut self, id: ThreadId) {
        if self.scheduler.current == Some(id) {
            return;
        }
        if self.scheduler.current.is_some_and(|current| self.threads[current].pid == self.threads[id].pid) {
            self.scheduler.slice = Some(Slice { end: self.now, spin_test: None, fingerprint: None });
        }
        if let Some(place) = self.scheduler.ready.iter().position(|&ready| ready == id) {
            self.scheduler.ready.remove(place);
            self.scheduler.ready.push_front(id);
        }
    }

    /// Sends the running thread to the back of the queue.
    pub(crate) fn yield_processor(&mut self) {
        if let Some(thread) = self.scheduler.current {
            self.leave_processor(thread);
            self.scheduler.ready.push_back(thread);
        }
    }

    /// Does nothing unless the thread is running.
    pub(crate) fn leave_processor(&mut self, id: ThreadId) {
        if let Some((_, used)) = self.scheduler.running(self.now).filter(|&(current, _)| current == id) {
            let thread = &mut self.threads[id];
            thread.cpu_time += used;
            thread.registers.reservation = Default::default();
            self.processes[thread.pid].cpu_time += used;
            (self.scheduler.current, self.scheduler.slice) = (None, None);
        }
    }

    /// Takes the running thread, which is blocked, off the processor until what it waits for happens.
    pub(crate) fn sleep(&mut self, id: ThreadId) {
        let Some(blocked) = &mut self.threads[id].blocked else { return };
        blocked.ticket = Some(self.waits.join(id, &blocked.wait.keys));
        if let Some(deadline) = blocked.wait.deadline {
            self.alarms.set(blocked.wait.clock, deadline, Alarm::Sleeper(id));
        }
        if blocked.wait.keys.contains(&WaitKey::Host) {
            self.scheduler.next_host_poll.get_or_insert(self.now + HOST_POLL_INTERVAL);
        }
        self.leave_processor(id);
    }

    /// Does nothing unless the thread sleeps.
    pub(crate) fn wake_thread(&mut self, id: ThreadId) {
        if self.stop_sleeping(id) {
            self.scheduler.admit(id);
        }
    }

    /// Returns whether the thread slept.
    pub(crate) fn stop_sleeping(&mut self, id: ThreadId) -> bool {
        let Some(blocked) = self.threads.get_mut(id).and_then(|thread| thread.blocked.as_mut()) else { return false };
        let Some(ticket) = blocked.ticket.take() else { return false };
        self.waits.leave(ticket, &blocked.wait.keys);
        if let Some(deadline) = blocked.wait.deadline {
            self.alarms.cancel(blocked.wait.clock, deadline, Alarm::Sleeper(id));
        }
        true
    }

    /// Drops a thread's place in the queue, before its id is given to another.
    pub(crate) fn forget_turn(&mut self, id: ThreadId) {
        self.scheduler.ready.retain(|&ready| ready != id);
    }

    fn collect_woken(&mut self) {
        self.send_signals_of_files();
        for key in self.files.take_woken() {
            self.waits.wake(WaitKey::File(key));
        }
        if !self.waits.woken.is_empty() {
            std::mem::take(&mut self.waits.woken).into_iter().for_each(|thread| self.wake_thread(thread));
        }
    }

    fn pick_thread(&mut self) {
        let Some(id) = self.scheduler.ready.pop_front() else { return self.idle() };
        let Some(thread) = self.threads.get(id) else { return };
        if matches!(self.processes[thread.pid].state, ProcessState::Stopped(_)) {
            self.processes[thread.pid].parked.push(id);
        } else {
            (self.scheduler.current, self.scheduler.since) = (Some(id), self.now);
        }
    }

    /// Nobody can run: waits for the host or moves the clock on, if either can help.
    fn idle(&mut self) {
        let next_alarm = self.alarms.earliest();
        if self.awaits_host() {
            self.files.poll_host(next_alarm.map(|time| time - self.now));
            self.collect_woken();
            if !self.scheduler.ready.is_empty() || next_alarm.is_none() || self.interrupt.load(Ordering::Relaxed) {
                return;
            }
        }
        match next_alarm {
            Some(time) => self.now = time,
            None => self.ending = Some(Ending::Deadlock),
        }
    }

    fn awaits_host(&self) -> bool {
        self.waits.waiters(WaitKey::Host).next().is_some()
    }

    fn poll_host_briefly(&mut self) {
        self.scheduler.next_host_poll = self.awaits_host().then(|| {
            self.files.poll_host(Some(0));
            self.now + HOST_POLL_INTERVAL
        });
    }

    fn needs_attention(&self, id: ThreadId) -> bool {
        let thread = &self.threads[id];
        thread.blocked.is_some() || thread.signals.alerted
    }

    /// Takes one step with the running thread's unfinished syscall or its signals.
    fn attend(&mut self, id: ThreadId) -> Option<Next> {
        let on_signal = self.threads[id].blocked.as_ref().map(|blocked| blocked.wait.on_signal);
        match (self.next_signal(id), on_signal) {
            (Some((info, effect)), None) | (Some((info, effect @ Effect::Kill)), _) => {
                return self.offer_signal(id, info, effect);
            }
            // The syscall doesn't notice a stop: it goes on afterwards.
            (Some((info, effect @ Effect::Stop)), Some(on_signal)) if on_signal != OnSignal::KeepWaiting => {
                return self.offer_signal(id, info, effect);
            }
            (_, Some(_)) => self.retry_syscall(id),
            (None, None) => {
                self.threads[id].signals.alerted = false;
                self.restore_mask(id);
            }
        }
        None
    }
}

fn fingerprint(registers: &Registers) -> u64 {
    registers
        .gpr
        .iter()
        .fold(registers.pc, |hash, value| (hash.rotate_left(5) ^ value).wrapping_mul(0x517c_c1b7_2722_0a95))
}
