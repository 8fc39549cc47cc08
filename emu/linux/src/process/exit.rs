//! The end of threads and processes.

use super::{FIRST_PID, INIT, State, Status};
use crate::{
    Ending, Event, Kernel, Pid, Signal, SignalInfo, ThreadId,
    signal::{Action, ActionFlags, Pending, SignalSet, Target},
    syscall::{Call, Suspend, SysResult},
    time::Alarm,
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
                Status::Exited(_) => self.alarms.set(self.now + GRACE, Alarm::EndOfRun),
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

    /// The first process has exited, and the others have had their time.
    pub(crate) fn end_run(&mut self) {
        let survivor = self.threads.iter().next().map(|thread| (thread.pid, thread.name.escape_ascii().to_string()));
        if let Some((pid, name)) = survivor {
            self.note(format!("process {pid} ({name}) outlived the program and was ended with it"));
        }
        if let State::Zombie(Status::Exited(code)) = self.processes[FIRST_PID].state {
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
        let process = &mut self.processes[pid];
        (process.state, process.pending) = (State::Zombie(status), Pending::default());
        self.zombies += 1;
        self.release_parent(pid);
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
            (child.parent, child.exit_signal) = (heir, Some(Signal::CHLD));
            let (group, has_ended, signal) = (child.group, child.has_ended(), child.attributes.parent_death_signal);
            if let Some(heir) = self.processes.get_mut(heir) {
                heir.children.insert(id);
            }
            if has_ended {
                self.report_end(id);
                continue;
            }
            if let Some(signal) = signal {
                self.notify(Target::Process(id), SignalInfo::from_kernel(signal));
            }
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
