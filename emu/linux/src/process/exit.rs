//! The end of threads and processes.

use super::{FIRST_PID, INIT, ProcessState, Status};
use crate::{
    Ending, Event, Kernel, Pid, Signal, SignalInfo, SignalSource, ThreadId,
    signal::{Action, ActionFlags, SignalSet, Target, code},
    syscall::{Call, Suspend, SysResult},
    time::{Alarm, Clock},
    wait::WaitKey,
};

/// How long other processes may go on after the first has exited, in nanoseconds: enough for the far end of a pipe
/// to finish, while a daemon doesn't keep the run from ending.
const GRACE: u64 = 100_000_000;

pub(super) fn exit(call: &mut Call<'_>) -> SysResult {
    if call.process().threads.len() == 1 {
        return exit_group(call);
    }
    call.kernel.end_thread(call.thread);
    call.kernel.hand_over_signals(call.pid, SignalSet::ALL);
    call.kernel.hand_over_children(call.pid, call.thread);
    Err(Suspend::NoReturn)
}

pub(super) fn exit_group(call: &mut Call<'_>) -> SysResult {
    call.kernel.end_process(call.pid, Status::Exited(call.args[0] as u8));
    Err(Suspend::NoReturn)
}

impl Kernel {
    pub(crate) fn end_process(&mut self, pid: Pid, status: Status) {
        if pid == FIRST_PID {
            match status {
                Status::Killed(info) => return self.ending = Some(Ending::Killed(info)),
                Status::Exited(code) if self.is_alone(pid) => return self.ending = Some(Ending::Exited(code)),
                Status::Exited(_) => self.alarms.set(Clock::Monotonic, self.now + GRACE, Alarm::EndOfRun),
            }
        }
        self.dismantle(pid, status);
        self.find_new_parent(pid);
        self.hang_up_if_orphaned(self.processes[pid].group, pid);
        self.report_end(pid);
        if self.threads.len() == 0 {
            self.end_run();
        }
    }

    /// For a run whose first process has exited: names another that was still at work.
    pub fn note_on_survivor(&self) -> Option<String> {
        let thread = self.threads.iter().find(|thread| thread.pid != FIRST_PID)?;
        Some(format!(
            "process {} ({}) outlived the program and was ended with it",
            thread.pid,
            thread.name.escape_ascii()
        ))
    }

    /// The first process has exited, and the others have had their time.
    pub(crate) fn end_run(&mut self) {
        if let Some(note) = self.note_on_survivor() {
            self.note(note);
        }
        if let ProcessState::Zombie(Status::Exited(code)) = self.processes[FIRST_PID].state {
            self.ending = Some(Ending::Exited(code));
        }
    }

    /// Takes back a process that hasn't run yet.
    pub(super) fn undo_fork(&mut self, pid: Pid) {
        self.dismantle(pid, Status::Exited(0));
        self.reap(pid);
    }

    pub(crate) fn end_thread(&mut self, id: ThreadId) {
        self.stop_sleeping(id);
        self.leave_processor(id);
        self.release_futexes(id);
        self.memory.forget_thread(id.0);
        self.discard_pending(Target::Thread(id), |_| true);
        let Some(thread) = self.threads.remove(id) else { return };
        self.processes[thread.pid].threads.remove(&id);
        self.files.release_table(thread.table, &mut self.memory);
        self.files.release_context(thread.context);
        self.files.end_wait(id, &mut self.memory);
        self.emit(|| Event::Exited { thread: id });
    }

    /// Lets the thread that called `vfork` go on.
    pub(crate) fn release_parent(&mut self, pid: Pid) {
        self.processes[pid].holds_parent = false;
        self.waits.wake(WaitKey::Process(pid));
    }

    /// Forgets a process that has ended.
    pub(super) fn reap(&mut self, pid: Pid) {
        let Some(process) = self.processes.remove(pid) else { return };
        self.zombies -= 1;
        if let Some(parent) = self.processes.get_mut(process.parent) {
            parent.children.remove(&pid);
            parent.changed_children.remove(&pid);
        }
    }

    fn is_alone(&self, pid: Pid) -> bool {
        self.processes[pid].threads.len() == self.threads.len()
    }

    fn dismantle(&mut self, pid: Pid, status: Status) {
        self.processes[pid].threads.clone().into_iter().for_each(|thread| self.end_thread(thread));
        self.delete_timers(pid, |_| true);
        self.undo_semaphores(pid);
        self.release_space(self.processes[pid].space);
        self.discard_pending(Target::Process(pid), |_| true);
        self.processes[pid].state = ProcessState::Zombie(status);
        self.zombies += 1;
        self.release_parent(pid);
    }

    /// To a child, the end of the thread that made it is its parent's death, though the process goes on.
    fn hand_over_children(&mut self, pid: Pid, ended: ThreadId) {
        let process = &self.processes[pid];
        let Some(&heir) = process.threads.first() else { return };
        let own = process.children.iter().copied().filter(|&child| self.processes[child].parent_thread == ended);
        for child in own.collect::<Vec<_>>() {
            self.processes[child].parent_thread = heir;
            self.tell_of_parents_death(child, pid);
        }
    }

    fn tell_of_parents_death(&mut self, child: Pid, parent: Pid) {
        if let Some(signal) = self.processes[child].attributes.parent_death_signal {
            let info = SignalInfo { signal, code: code::USER, source: SignalSource::Process(parent) };
            self.notify(Target::Process(child), info);
        }
    }

    /// Hands the children of a process that has ended to its nearest ancestor that asked for orphans, or to init.
    fn find_new_parent(&mut self, pid: Pid) {
        let children = std::mem::take(&mut self.processes[pid].children);
        if children.is_empty() {
            return;
        }
        let ancestors = std::iter::successors(self.processes.get(pid), |process| self.processes.get(process.parent));
        let heir = ancestors.skip(1).find(|process| process.attributes.adopts_orphans).map_or(INIT, |heir| heir.id);
        for id in children {
            let child = &mut self.processes[id];
            (child.parent, child.parent_thread, child.exit_signal) = (heir, ThreadId(heir.0), Some(Signal::CHLD));
            let (group, has_ended) = (child.group, child.has_ended());
            if let Some(heir) = self.processes.get_mut(heir) {
                heir.children.insert(id);
            }
            if has_ended {
                self.report_end(id);
                continue;
            }
            self.tell_of_parents_death(id, pid);
            if group != self.processes[pid].group {
                self.hang_up_if_orphaned(group, pid);
            }
        }
    }

    /// Tells the parent, or reaps the process where nobody will.
    fn report_end(&mut self, pid: Pid) {
        let (process, info) = (&self.processes[pid], self.child_info(pid));
        let (parent_id, exit_signal) = (process.parent, process.exit_signal);
        let Some(parent) = self.processes.get_mut(parent_id) else {
            // The first process keeps its status until the run ends.
            return if pid != FIRST_PID {
                self.reap(pid)
            };
        };
        parent.changed_children.insert(pid);
        let action = parent.action(Signal::CHLD);
        let is_ignored = action.handler == Action::IGNORE && exit_signal == Some(Signal::CHLD);
        if is_ignored || action.flags.contains(ActionFlags::NOCLDWAIT) && exit_signal == Some(Signal::CHLD) {
            self.reap(pid);
        }
        if let Some(signal) = exit_signal.filter(|_| !is_ignored) {
            self.notify(Target::Process(parent_id), SignalInfo { signal, ..info });
        }
        self.waits.wake(WaitKey::Children(parent_id));
    }
}
