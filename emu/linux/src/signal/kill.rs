//! The syscalls that send signals.

use super::{Signal, SignalInfo, SignalSource, Target, code, info::KEPT_SIZE};
use crate::{
    Errno, Pid, ThreadId,
    errno::require,
    process::{LAUNCHER, is_outside},
    syscall::{Call, SysResult},
};

/// A signal as it was asked for. Linux looks for the target before it checks the number.
#[derive(Clone, Copy)]
struct Request {
    number: i32,
    code: i32,
    source: SignalSource,
}

impl Request {
    fn plain(call: &Call<'_>, index: usize, code: i32) -> Self {
        Self { number: call.int(index), code, source: SignalSource::Process(call.pid) }
    }

    /// The signal at `index` with the `siginfo_t` after it.
    fn queued(call: &mut Call<'_>, index: usize) -> Result<Self, Errno> {
        let mut fields = call.decode(call.args[index + 1], KEPT_SIZE)?;
        let mut bytes = [0; KEPT_SIZE];
        fields.fill(&mut bytes);
        let source = SignalSource::Queued { sender: call.pid, bytes };
        Ok(Self { number: call.int(index), code: fields.seek(8).i32(), source })
    }

    /// Only towards itself may a thread pose as the kernel, `kill` or `tkill`.
    fn checked_for(self, call: &Call<'_>, target: u32) -> Result<Self, Errno> {
        require(target == call.thread.0 || self.code < 0 && self.code != code::TKILL, Errno::EPERM).map(|()| self)
    }

    /// `None` for signal 0, which only asks whether the target exists.
    fn info(self) -> Result<Option<SignalInfo>, Errno> {
        let signal = (self.number != 0).then(|| Signal::new(self.number).ok_or(Errno::EINVAL)).transpose()?;
        Ok(signal.map(|signal| SignalInfo { signal, code: self.code, source: self.source }))
    }
}

fn send_to_process(call: &mut Call<'_>, id: u32, request: Request) -> SysResult {
    let pid = call.kernel.process_of(ThreadId(id));
    if is_outside(pid) {
        require(request.info()?.is_none() && pid == LAUNCHER, Errno::EPERM)?;
        return Ok(0);
    }
    require(call.kernel.processes.contains(pid), Errno::ESRCH)?;
    request.info()?.map(|info| call.kernel.send_signal(Target::Process(pid), info)).transpose()?;
    Ok(0)
}

fn send_to_thread(call: &mut Call<'_>, pid: Option<Pid>, id: ThreadId, request: Request) -> SysResult {
    let owner = call.kernel.process_of(id);
    require(call.kernel.processes.contains(owner) && pid.is_none_or(|pid| pid == owner), Errno::ESRCH)?;
    if let Some(info) = request.info()?.filter(|_| call.kernel.threads.contains(id)) {
        call.kernel.send_signal(Target::Thread(id), info)?;
    }
    Ok(0)
}

fn positive(call: &Call<'_>, index: usize) -> Result<u32, Errno> {
    require(call.int(index) > 0, Errno::EINVAL).map(|()| call.uint(index))
}

pub(super) fn kill(call: &mut Call<'_>) -> SysResult {
    let request = Request::plain(call, 1, code::USER);
    let targets: Vec<Pid> = match call.int(0) {
        1.. => return send_to_process(call, call.uint(0), request),
        -1 => call.kernel.processes.iter().map(|process| process.id).filter(|&pid| pid != call.pid).collect(),
        0 => call.kernel.group_members(call.process().group).collect(),
        group => call.kernel.group_members(Pid(group.unsigned_abs())).collect(),
    };
    require(!targets.is_empty(), Errno::ESRCH)?;
    if let Some(info) = request.info()? {
        targets.into_iter().for_each(|pid| call.kernel.notify(Target::Process(pid), info));
    }
    Ok(0)
}

pub(super) fn tkill(call: &mut Call<'_>) -> SysResult {
    send_to_thread(call, None, ThreadId(positive(call, 0)?), Request::plain(call, 1, code::TKILL))
}

pub(super) fn tgkill(call: &mut Call<'_>) -> SysResult {
    let (pid, id) = (positive(call, 0)?, positive(call, 1)?);
    send_to_thread(call, Some(Pid(pid)), ThreadId(id), Request::plain(call, 2, code::TKILL))
}

pub(super) fn sigqueueinfo(call: &mut Call<'_>) -> SysResult {
    let request = Request::queued(call, 1)?.checked_for(call, call.uint(0))?;
    send_to_process(call, call.uint(0), request)
}

pub(super) fn tgsigqueueinfo(call: &mut Call<'_>) -> SysResult {
    let (request, pid, id) = (Request::queued(call, 2)?, positive(call, 0)?, positive(call, 1)?);
    send_to_thread(call, Some(Pid(pid)), ThreadId(id), request.checked_for(call, id)?)
}

pub(super) fn pidfd_send_signal(call: &mut Call<'_>) -> SysResult {
    require(call.uint(3) == 0, Errno::EINVAL)?;
    let pid = crate::fs::signal_target(call, call.int(0))?;
    if call.args[2] == 0 {
        return send_to_process(call, pid.0, Request::plain(call, 1, code::USER));
    }
    let request = Request::queued(call, 1)?;
    require(call.read_u32(call.args[2])? == call.uint(1), Errno::EINVAL)?;
    send_to_process(call, pid.0, request.checked_for(call, pid.0)?)
}
