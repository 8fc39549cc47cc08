//! Making signals pending, and choosing the thread that takes them.

use super::{Action, Effect, Pending, Signal, SignalInfo, SignalSet, SignalSource, code};
use crate::{
    Errno, Kernel, Pid, ThreadId, arch,
    errno::require,
    process::{ProcessState, Resource},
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
    pub fn raise(&mut self, id: ThreadId, mut info: SignalInfo) {
        let Some(thread) = self.threads.get_mut(id) else { return };
        if (info.signal, info.code) == (Signal::FPE, code::FLOAT_UNKNOWN) {
            info.code = (arch::abi(self.arch).float_code)(&thread.registers).unwrap_or(info.code);
        }
        let process = &mut self.processes[thread.pid];
        let signals = &mut thread.signals;
        if signals.mask.contains(info.signal) || process.action(info.signal).handler == Action::IGNORE {
            process.set_action(info.signal, Action { handler: Action::DEFAULT, ..process.action(info.signal) });
            signals.mask = signals.mask - info.signal.into();
        }
        signals.alerted = true;
        self.edit_pending(Target::Thread(id), |pending| {
            pending.pop(info.signal.into());
            pending.push(info);
        });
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
        let is_full = self.queued_signals >= process.limits.soft(Resource::Sigpending);
        // A blocked signal is kept, since its action may change before it is unblocked.
        if process.effect(signal) == Effect::Nothing && !self.threads[first].signals.mask.contains(signal) {
            return Ok(false);
        }
        // A timer's signal has its own place in the queue.
        if !matches!(info.source, SignalSource::Timer { .. }) && (is_full || !signal.is_real_time()) {
            require(!signal.is_real_time() || info.code == code::USER, Errno::EAGAIN)?;
            if self.pending_of(target).set.contains(signal) {
                return Ok(false);
            }
        }
        self.edit_pending(target, |pending| pending.push(info));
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
        let info = self.pop_signal(thread, among)?;
        Some(self.timer_signal_taken(self.threads[thread].pid, info))
    }

    /// Takes a signal that has no effect. A timer that sent it rests, or it would keep a sleeping guest busy for ever.
    pub(crate) fn drop_signal(&mut self, thread: ThreadId, signal: Signal) {
        if let Some(info) = self.pop_signal(thread, signal.into()) {
            self.timer_signal_dropped(self.threads[thread].pid, &info);
        }
    }

    fn pop_signal(&mut self, thread: ThreadId, among: SignalSet) -> Option<SignalInfo> {
        let pid = self.threads[thread].pid;
        let mut pop = |target| self.edit_pending(target, |pending| pending.pop(among));
        pop(Target::Thread(thread)).or_else(|| pop(Target::Process(pid)))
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

    /// From the process and all its threads.
    pub(crate) fn discard_signals(&mut self, pid: Pid, signals: SignalSet) {
        let threads = self.processes[pid].threads.iter().copied().map(Target::Thread);
        let holds = |target: &Target| !(self.pending_of(*target).set & signals).is_empty();
        for target in threads.chain([Target::Process(pid)]).filter(holds).collect::<Vec<_>>() {
            self.discard_pending(target, |info| signals.contains(info.signal));
        }
    }

    pub(crate) fn discard_pending(&mut self, target: Target, is_doomed: impl Fn(&SignalInfo) -> bool) {
        let pid = match target {
            Target::Thread(id) => self.threads[id].pid,
            Target::Process(pid) => pid,
        };
        for info in self.edit_pending(target, |pending| pending.discard(is_doomed)) {
            self.timer_signal_dropped(pid, &info);
        }
    }

    fn pending_of(&self, target: Target) -> &Pending {
        match target {
            Target::Thread(id) => &self.threads[id].signals.pending,
            Target::Process(pid) => &self.processes[pid].pending,
        }
    }

    /// The only way to change a queue, since it keeps the count of them all.
    fn edit_pending<T>(&mut self, target: Target, edit: impl FnOnce(&mut Pending) -> T) -> T {
        let pending = match target {
            Target::Thread(id) => &mut self.threads[id].signals.pending,
            Target::Process(pid) => &mut self.processes[pid].pending,
        };
        self.queued_signals -= pending.queue.len() as u64;
        let result = edit(pending);
        self.queued_signals += pending.queue.len() as u64;
        result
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
        if !self.processes[pid].pending.set.contains(Signal::KILL) {
            self.edit_pending(Target::Process(pid), |pending| pending.push(info));
        }
        if matches!(self.processes[pid].state, ProcessState::Stopped(_)) {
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
        let is_masked = |id: ThreadId| self.threads[id].signals.mask.contains(signal);
        let awaits = |id: ThreadId| self.threads[id].blocked.as_ref().is_some_and(|it| it.wait.takes.contains(signal));
        match candidates.find(|&id| !is_masked(id) || awaits(id)) {
            Some(thread) if is_masked(thread) => self.wake_thread(thread),
            Some(thread) => self.direct(thread, signal),
            None => {}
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
        SignalInfo { signal, code, source: SignalSource::Process(self.pid) }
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
        require(size == 8, Errno::EINVAL)?;
        Ok(SignalSet(self.read_number(address, 8)?) - SignalSet::UNBLOCKABLE)
    }
}
