//! Making signals pending, and choosing the thread that takes them.

use std::rc::Rc;

use super::{Action, Effect, Pending, Signal, SignalInfo, SignalSet, SignalSource, code};
use crate::{
    Errno, Kernel, Pid, ThreadId,
    process::{Resource, State},
    syscall::Call,
    wait::WaitKey,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Process(Pid),
    Thread(ThreadId),
}

impl Kernel {
    /// Forces a signal that the thread's own instruction caused. If it is blocked or ignored, it kills.
    pub fn raise(&mut self, thread: ThreadId, info: SignalInfo) {
        let Some(thread) = self.threads.get_mut(thread) else { return };
        let process = &mut self.processes[thread.pid];
        let signals = &mut thread.signals;
        if signals.mask.contains(info.signal) || process.action(info.signal).handler == Action::IGNORE {
            Rc::make_mut(&mut process.actions)[info.signal.index()].handler = Action::DEFAULT;
            signals.mask = signals.mask - info.signal.into();
        }
        signals.pending.discard(info.signal.into());
        signals.pending.push(info);
        signals.alerted = true;
    }

    /// Sends a signal from outside the sandbox, as a debugger does.
    pub fn inject_signal(&mut self, thread: ThreadId, signal: Signal) {
        self.notify(Target::Thread(thread), SignalInfo::from_kernel(signal));
    }

    /// Sends a signal whose sender has no use for an error.
    pub(crate) fn notify(&mut self, target: Target, info: SignalInfo) {
        let _ = self.send_signal(target, info);
    }

    /// Returns whether the signal was queued, rather than ignored or merged with a pending one.
    pub(crate) fn send_signal(&mut self, target: Target, info: SignalInfo) -> Result<bool, Errno> {
        let signal = info.signal;
        let (pid, first) = match target {
            Target::Thread(id) => (self.threads.get(id).ok_or(Errno::ESRCH)?.pid, id),
            Target::Process(pid) => match self.processes.get(pid).ok_or(Errno::ESRCH)?.threads.first() {
                Some(&first) => (pid, first),
                None => return Ok(false),
            },
        };
        self.apply_job_control(pid, signal);
        let process = &self.processes[pid];
        let limit = process.limits.soft(Resource::Sigpending);
        // A blocked signal is kept, since its action may change before it is unblocked.
        if process.effect(signal) == Effect::Nothing && !self.threads[first].signals.mask.contains(signal) {
            return Ok(false);
        }
        let pending = self.pending_of(target);
        // A timer's signal has its own place in the queue.
        let is_timer = info.code == code::TIMER && matches!(info.source, SignalSource::Timer { .. });
        if !is_timer && !signal.is_real_time() && pending.set.contains(signal) {
            return Ok(false);
        }
        if signal.is_real_time() && pending.len() as u64 >= limit && !is_timer {
            if info.code != code::USER {
                return Err(Errno::EAGAIN);
            } else if pending.set.contains(signal) {
                return Ok(false);
            }
        }
        pending.push(info);
        self.waits.wake(WaitKey::Signals(pid));
        match target {
            _ if signal == Signal::KILL => self.kill_soon(pid, info),
            Target::Thread(id) if self.threads[id].signals.mask.contains(signal) => {}
            Target::Thread(id) => self.direct(id, signal),
            Target::Process(_) => self.alert_one(pid, signal),
        }
        Ok(true)
    }

    /// Everything that is pending for the thread or its process, blocked or not.
    pub(crate) fn pending_signals(&self, thread: ThreadId) -> SignalSet {
        let thread = &self.threads[thread];
        thread.signals.pending.set | self.processes[thread.pid].pending.set
    }

    pub(crate) fn dequeue_signal(&mut self, thread: ThreadId, among: SignalSet) -> Option<SignalInfo> {
        let thread = &mut self.threads[thread];
        let pid = thread.pid;
        let info = thread.signals.pending.pop(among).or_else(|| self.processes[pid].pending.pop(among))?;
        Some(self.timer_signal_taken(pid, info))
    }

    pub(crate) fn set_mask(&mut self, thread: ThreadId, mask: SignalSet) {
        let thread = &mut self.threads[thread];
        let (pid, signals) = (thread.pid, &mut thread.signals);
        let (old, shared) = (signals.mask, self.processes[pid].pending.set);
        let was_alerted = signals.alerted;
        signals.mask = mask - SignalSet::UNBLOCKABLE;
        signals.alerted |= !((signals.pending.set | shared) - signals.mask).is_empty();
        if was_alerted {
            self.hand_over_signals(pid, mask - old);
        }
    }

    /// Finds other threads for those of the process's signals that one of its threads will no longer take.
    pub(crate) fn hand_over_signals(&mut self, pid: Pid, signals: SignalSet) {
        let orphaned = self.processes[pid].pending.set & signals;
        if !orphaned.is_empty() {
            orphaned.iter().for_each(|signal| self.alert_one(pid, signal));
        }
    }

    pub(crate) fn discard_signals(&mut self, pid: Pid, signals: SignalSet) {
        let process = &mut self.processes[pid];
        process.pending.discard(signals);
        for &id in &process.threads {
            if !(self.threads[id].signals.pending.set & signals).is_empty() {
                self.threads[id].signals.pending.discard(signals);
            }
        }
    }

    fn pending_of(&mut self, target: Target) -> &mut Pending {
        match target {
            Target::Thread(id) => &mut self.threads[id].signals.pending,
            Target::Process(pid) => &mut self.processes[pid].pending,
        }
    }

    /// What stop and continue signals do when they are sent, whatever their action.
    fn apply_job_control(&mut self, pid: Pid, signal: Signal) {
        if SignalSet::STOPPING.contains(signal) {
            self.discard_signals(pid, Signal::CONT.into());
        } else if signal == Signal::CONT {
            self.discard_signals(pid, SignalSet::STOPPING);
            self.continue_process(pid);
        }
    }

    /// No thread of the process may run another instruction.
    fn kill_soon(&mut self, pid: Pid, info: SignalInfo) {
        let process = &mut self.processes[pid];
        if !process.pending.set.contains(Signal::KILL) {
            process.pending.push(info);
        }
        if matches!(process.state, State::Stopped(_)) {
            self.resume_threads(pid);
        }
        self.processes[pid].threads.clone().into_iter().for_each(|thread| self.alert(thread));
    }

    /// As on Linux, the main thread has the first claim. The signal of a CPU-time timer goes to who used the time.
    fn alert_one(&mut self, pid: Pid, signal: Signal) {
        let threads = &self.processes[pid].threads;
        let is_profiling = matches!(signal, Signal::PROF | Signal::VTALRM);
        let running = self.scheduler.current().filter(|current| is_profiling && threads.contains(current));
        let mut candidates = running.into_iter().chain(threads.iter().copied());
        if let Some(thread) = candidates.find(|&id| !self.threads[id].signals.mask.contains(signal)) {
            self.direct(thread, signal);
        }
    }

    fn direct(&mut self, thread: ThreadId, signal: Signal) {
        self.alert(thread);
        if self.processes[self.threads[thread].pid].effect(signal) == Effect::Kill {
            self.hurry(thread);
        }
    }

    fn alert(&mut self, thread: ThreadId) {
        self.threads[thread].signals.alerted = true;
        self.wake_thread(thread);
    }
}

impl Call<'_> {
    /// Sends the calling thread a signal that its syscall has earned, such as SIGPIPE.
    pub fn send_self(&mut self, signal: Signal) {
        let info = self.signal_from_caller(signal, code::USER);
        self.kernel.notify(Target::Thread(self.thread), info);
    }

    pub(super) fn signal_from_caller(&self, signal: Signal, code: i32) -> SignalInfo {
        SignalInfo { signal, code, source: SignalSource::Process { pid: self.pid, uid: crate::USER_ID, value: 0 } }
    }

    /// Whether a signal handler will run if this syscall blocks now.
    pub fn is_interrupted(&self) -> bool {
        self.kernel.next_signal(self.thread).is_some_and(|(_, effect)| effect == Effect::Handler)
    }

    /// Replaces the signal mask until the syscall ends. Does nothing for a null pointer.
    pub fn use_temporary_mask(&mut self, address: u64, size: u64) -> Result<(), Errno> {
        if address != 0 && !self.attempt.is_retry {
            let mask = self.read_signal_set(address, size)?;
            let signals = &mut self.kernel.threads[self.thread].signals;
            signals.saved_mask.get_or_insert(signals.mask);
            self.kernel.set_mask(self.thread, mask);
        }
        Ok(())
    }

    pub fn read_signal_set(&mut self, address: u64, size: u64) -> Result<SignalSet, Errno> {
        crate::errno::require(size == 8, Errno::EINVAL)?;
        Ok(SignalSet(self.read_number(address, 8)?) - SignalSet::UNBLOCKABLE)
    }
}
