//! Waiting for a child to end, stop or continue.

use super::{Process, ProcessState, Status};
use crate::{
    Errno, Kernel, Pid, Signal, SignalInfo, SignalSource,
    errno::require,
    signal::{SIGINFO_SIZE, code, details_offset},
    syscall::{Call, Names, Subject, Suspend, SysResult, named_bits, syscalls},
    wait::{Wait, WaitKey},
};

const ID_TYPES: Names = &[(0, "P_ALL"), (1, "P_PID"), (2, "P_PGID"), (3, "P_PIDFD")];

pub(crate) const SYSCALLS: Subject = syscalls! { "Waiting for processes";
    wait4(Int, OutWaitStatus, Flags(OPTIONS), Pointer) => wait4, "no process leaves a core dump";
    waitid(Enum(ID_TYPES), Int, Pointer, Flags(OPTIONS), Pointer) => waitid;
    pidfd_open(Int, Hex) -> Fd => pidfd_open;
};

named_bits! { OPTIONS: u32;
    WNOHANG = 1, WSTOPPED = 2, WEXITED = 4, WCONTINUED = 8, WNOWAIT = 0x100_0000, __WNOTHREAD = 0x2000_0000,
    __WALL = 0x4000_0000, __WCLONE = 0x8000_0000,
}

#[derive(Clone, Copy)]
enum Selection {
    All,
    One(Pid),
    Group(Pid),
}

impl Kernel {
    /// The SIGCHLD that tells of a child's present state. One that runs has been continued.
    pub(super) fn child_info(&self, pid: Pid) -> SignalInfo {
        let child = &self.processes[pid];
        let (code, status) = match child.state {
            ProcessState::Running => (code::CHILD_CONTINUED, Signal::CONT.number()),
            ProcessState::Stopped(signal) => (code::CHILD_STOPPED, signal.number()),
            ProcessState::Zombie(Status::Exited(code)) => (code::CHILD_EXITED, code),
            ProcessState::Zombie(Status::Killed(info)) => (code::CHILD_KILLED, info.signal.number()),
        };
        let source = SignalSource::Child { pid, status: status.into(), cpu_time: child.cpu_time };
        SignalInfo { signal: Signal::CHLD, code, source }
    }
}

/// A change of state that a wait has found.
struct Found {
    pid: Pid,
    state: ProcessState,
    info: SignalInfo,
    cpu_time: u64,
}

/// `None` where there are children but no news, and `WNOHANG` was given.
fn wait(call: &mut Call<'_>, selection: Selection, options: u32) -> Result<Option<Found>, Suspend> {
    let is_selected = |child: &&Process| {
        let is_clone = child.exit_signal != Some(Signal::CHLD);
        (options & __WNOTHREAD == 0 || child.parent_thread == call.thread)
            && (options & __WALL != 0 || is_clone == (options & __WCLONE != 0))
            && match selection {
                Selection::All | Selection::One(_) => true,
                Selection::Group(group) => child.group == group,
            }
    };
    let wanted = |child: &Process| match child.state {
        ProcessState::Running => WCONTINUED,
        ProcessState::Stopped(_) => WSTOPPED,
        ProcessState::Zombie(_) => WEXITED,
    };
    let (parent, processes) = (call.process(), &call.kernel.processes);
    let ids = if let Selection::One(pid) = selection { pid..=pid } else { Pid(0)..=Pid(u32::MAX) };
    let mut changed = parent.changed_children.range(ids.clone()).map(|&pid| &processes[pid]).filter(is_selected);
    let Some(child) = changed.find(|child| options & wanted(child) != 0) else {
        let mut children = parent.children.range(ids).map(|&pid| &processes[pid]).filter(is_selected);
        require(children.any(|child| !child.has_ended()), Errno::ECHILD)?;
        let wait = Wait::new("a child to change state").on(WaitKey::Children(call.pid));
        return if options & WNOHANG != 0 { Ok(None) } else { Err(wait.into()) };
    };

    let (pid, state, cpu_time) = (child.id, child.state, child.cpu_time + child.children_cpu_time);
    let info = call.kernel.child_info(pid);
    if options & WNOWAIT == 0 {
        call.process_mut().changed_children.remove(&pid);
        if matches!(state, ProcessState::Zombie(_)) {
            call.process_mut().children_cpu_time += cpu_time;
            call.kernel.reap(pid);
        }
    }
    Ok(Some(Found { pid, state, info, cpu_time }))
}

fn wait4(call: &mut Call<'_>) -> SysResult {
    let [_, status, _, usage, ..] = call.args;
    let options = call.uint(2);
    require(options & !(WNOHANG | WSTOPPED | WCONTINUED | __WNOTHREAD | __WALL | __WCLONE) == 0, Errno::EINVAL)?;
    let selection = match call.int(0) {
        i32::MIN => return Err(Errno::ESRCH.into()),
        -1 => Selection::All,
        0 => Selection::Group(call.process().group),
        group @ ..0 => Selection::Group(Pid(group.unsigned_abs())),
        pid => Selection::One(Pid(pid as u32)),
    };
    let Some(found) = wait(call, selection, options | WEXITED)? else { return Ok(0) };
    if status != 0 {
        let word = match found.state {
            ProcessState::Running => 0xffff,
            ProcessState::Stopped(signal) => u32::from(signal.number()) << 8 | 0x7f,
            ProcessState::Zombie(Status::Exited(code)) => u32::from(code) << 8,
            ProcessState::Zombie(Status::Killed(info)) => info.signal.number().into(),
        };
        call.write_u32(status, word)?;
    }
    if usage != 0 {
        call.write_usage(usage, found.cpu_time)?;
    }
    Ok(found.pid.0.into())
}

fn waitid(call: &mut Call<'_>) -> SysResult {
    let [_, _, out, _, usage, _] = call.args;
    let found = wait_by_id(call);
    if let (Ok(Some(found)), 1..) = (&found, usage) {
        call.write_usage(usage, found.cpu_time)?;
    }
    // Only the fields up to the status are written, with zeros even where the syscall fails.
    if out != 0 && !matches!(found, Err(Suspend::Blocked(_))) {
        let bytes = if let Ok(Some(found)) = &found { found.info.encode(call.arch) } else { vec![0; SIGINFO_SIZE] };
        call.write(out, &bytes[..details_offset(call.arch) + 12])?;
    }
    found.map(|_| 0)
}

fn wait_by_id(call: &mut Call<'_>) -> Result<Option<Found>, Suspend> {
    let (id, mut options) = (call.int(1), call.uint(3));
    let known = OPTIONS.iter().fold(0, |all, (bit, _)| all | *bit as u32);
    require(options & !known == 0 && options & (WEXITED | WSTOPPED | WCONTINUED) != 0, Errno::EINVAL)?;
    let may_hang = options & WNOHANG == 0;
    let selection = match (call.int(0), id) {
        (0, _) => Selection::All,
        (1, 1..) => Selection::One(Pid(id as u32)),
        (2, 0) => Selection::Group(call.process().group),
        (2, 1..) => Selection::Group(Pid(id as u32)),
        (3, 0..) => {
            let (pid, is_nonblocking) = crate::fs::pidfd_target(call, id)?;
            options |= u32::from(is_nonblocking) * WNOHANG;
            Selection::One(pid)
        }
        _ => return Err(Errno::EINVAL.into()),
    };
    let found = wait(call, selection, options)?;
    require(found.is_some() || !may_hang, Errno::EAGAIN)?;
    Ok(found)
}

fn pidfd_open(call: &mut Call<'_>) -> SysResult {
    const NONBLOCK: u32 = 0o4000;
    require(call.int(0) > 0 && call.uint(1) & !NONBLOCK == 0, Errno::EINVAL)?;
    let pid = call.process_argument(0)?;
    require(pid.0 == call.uint(0), Errno::EINVAL)?;
    crate::fs::open_pidfd(call, pid, call.uint(1) != 0)
}
