//! Job control: groups, sessions, stopping and continuing.

use super::{INIT, LAUNCHER, Process, ProcessState, is_outside};
use crate::{
    Errno, Kernel, Pid, Signal, SignalInfo,
    errno::require,
    signal::{Action, ActionFlags, Target},
    syscall::{Call, Subject, SysResult, syscalls},
    wait::WaitKey,
};

pub(crate) const SYSCALLS: Subject = syscalls! { "Groups and sessions";
    getpgid(Int) => |call| inspect(call, |process| process.group);
    getpgrp() => |call| Ok(call.process().group.0.into());
    getsid(Int) => |call| inspect(call, |process| process.session);
    setpgid(Int, Int) => setpgid;
    setsid() => setsid;
};

impl Kernel {
    pub(crate) fn group_members(&self, group: Pid) -> impl Iterator<Item = Pid> {
        self.processes.iter().filter(move |process| process.group == group).map(|process| process.id)
    }

    /// The running thread is one of the process's. The others stop when their turn comes.
    pub(crate) fn stop_process(&mut self, pid: Pid, signal: Signal) {
        self.processes[pid].state = ProcessState::Stopped(signal);
        self.yield_processor();
        self.report_change(pid);
    }

    pub(crate) fn continue_process(&mut self, pid: Pid) {
        if matches!(self.processes[pid].state, ProcessState::Stopped(_)) {
            self.resume_threads(pid);
            self.report_change(pid);
        }
    }

    /// Ends a stop without telling the parent.
    pub(crate) fn resume_threads(&mut self, pid: Pid) {
        let process = &mut self.processes[pid];
        process.state = ProcessState::Running;
        process.parked.drain(..).for_each(|thread| self.scheduler.admit(thread));
        let parent = process.parent;
        if let Some(parent) = self.processes.get_mut(parent) {
            parent.changed_children.remove(&pid);
        }
    }

    /// Wakes a group's stopped processes, if the process that has `ended` was their last link to a shell.
    pub(super) fn hang_up_if_orphaned(&mut self, group: Pid, ended: Pid) {
        let ended = &self.processes[ended];
        let was_link = if ended.group == group { self.links_group(ended) } else { ended.session != group };
        let is_stopped = |pid| matches!(self.processes[pid].state, ProcessState::Stopped(_));
        if was_link && self.group_members(group).any(is_stopped) && self.is_orphaned(group) {
            for pid in self.group_members(group).collect::<Vec<_>>() {
                self.notify(Target::Process(pid), SignalInfo::from_kernel(Signal::HUP));
                self.notify(Target::Process(pid), SignalInfo::from_kernel(Signal::CONT));
            }
        }
    }

    pub(crate) fn is_orphaned(&self, group: Pid) -> bool {
        let mut members = self.group_members(group).map(|pid| &self.processes[pid]);
        group != LAUNCHER && !members.any(|process| !process.has_ended() && self.links_group(process))
    }

    /// Whether its parent is in another group of the same session.
    fn links_group(&self, process: &Process) -> bool {
        let parent = self.processes.get(process.parent);
        let (group, session) = parent.map_or((process.parent, process.parent), |parent| (parent.group, parent.session));
        process.parent != INIT && group != process.group && session == process.session
    }

    fn report_change(&mut self, pid: Pid) {
        let (parent_id, info) = (self.processes[pid].parent, self.child_info(pid));
        let Some(parent) = self.processes.get_mut(parent_id) else { return };
        parent.changed_children.insert(pid);
        let action = parent.action(Signal::CHLD);
        if action.handler != Action::IGNORE && !action.flags.contains(ActionFlags::NOCLDSTOP) {
            self.notify(Target::Process(parent_id), info);
        }
        self.waits.wake(WaitKey::Children(parent_id));
    }
}

/// Each process outside the sandbox leads a group and a session.
fn inspect(call: &Call<'_>, field: fn(&Process) -> Pid) -> SysResult {
    let named = Pid(call.uint(0));
    let leader = if is_outside(named) { named } else { field(&call.kernel.processes[call.process_argument(0)?]) };
    Ok(leader.0.into())
}

fn setpgid(call: &mut Call<'_>) -> SysResult {
    require(call.int(if call.int(1) == 0 { 0 } else { 1 }) >= 0, Errno::EINVAL)?;
    let pid = call.process_argument(0)?;
    require(call.int(0) == 0 || call.uint(0) == pid.0, Errno::EINVAL)?;
    let group = if call.int(1) == 0 { pid } else { Pid(call.uint(1)) };
    let (session, target) = (call.process().session, &call.kernel.processes[pid]);
    if pid != call.pid {
        require(target.parent == call.pid, Errno::ESRCH)?;
        require(target.session == session, Errno::EPERM)?;
        require(!target.has_executed, Errno::EACCES)?;
    }
    let exists = || call.kernel.group_members(group).any(|member| call.kernel.processes[member].session == session);
    require(
        target.session != pid && (group == pid || (group, session) == (LAUNCHER, LAUNCHER) || exists()),
        Errno::EPERM,
    )?;
    call.kernel.processes[pid].group = group;
    Ok(0)
}

fn setsid(call: &mut Call<'_>) -> SysResult {
    let pid = call.pid;
    require(call.kernel.group_members(pid).next().is_none(), Errno::EPERM)?;
    let process = call.process_mut();
    (process.group, process.session) = (pid, pid);
    Ok(pid.0.into())
}
