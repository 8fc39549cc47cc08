//! The syscalls that send, mask, handle and wait for signals.

use std::rc::Rc;

use trapbox_machine::Arch;

use super::{
    Action, ActionFlags, Effect, SIGINFO_SIZE, Signal, SignalInfo, SignalSet, SignalSource, SignalStack, Target, code,
    deliver::{set_signal_stack, sigreturn},
};
use crate::{
    Errno, Pid, ThreadId,
    abi::Decoder,
    errno::require,
    process::is_outside,
    syscall::{Call, Names, Subject, SysResult, syscalls},
    wait::{OnSignal, Wait, WaitKey},
};

const HOW: Names = &[(0, "SIG_BLOCK"), (1, "SIG_UNBLOCK"), (2, "SIG_SETMASK")];

pub(crate) const SYSCALLS: Subject = syscalls! { "Signals";
    rt_sigaction(Signal, InSignalAction, OutSignalAction, Size) => sigaction;
    rt_sigprocmask(Enum(HOW), InSignalSet, OutSignalSet, Size) => sigprocmask;
    rt_sigpending(OutSignalSet, Size) => sigpending;
    rt_sigsuspend(InSignalSet, Size) => sigsuspend;
    rt_sigtimedwait(InSignalSet, Pointer, InTimespec, Size) => sigtimedwait;
    rt_sigtimedwait_time64(InSignalSet, Pointer, InTimespec, Size) => sigtimedwait;
    rt_sigreturn() => sigreturn;
    sigreturn() => sigreturn;
    sigaltstack(Pointer, Pointer) => sigaltstack;
    pause() => pause;
    restart_syscall() => |_| Err(Errno::EINTR.into());
    kill(Int, Signal) => kill;
    tkill(Int, Signal) => tkill;
    tgkill(Int, Int, Signal) => tgkill;
    rt_sigqueueinfo(Int, Signal, Pointer) => sigqueueinfo;
    rt_tgsigqueueinfo(Int, Int, Signal, Pointer) => tgsigqueueinfo;
    pidfd_send_signal(Fd, Signal, Pointer, Hex) => pidfd_send_signal;
};

fn has_restorer(arch: Arch) -> bool {
    arch != Arch::Riscv64
}

impl Action {
    /// Of the kernel's `struct sigaction`.
    pub fn size(arch: Arch) -> usize {
        (2 + usize::from(has_restorer(arch))) * arch.word_size() + 8
    }
}

pub(crate) fn decode_action(arch: Arch, fields: &mut Decoder) -> Action {
    let (handler, flags) = (fields.word(), ActionFlags::from_bits_truncate(fields.word() as u32));
    let restorer = if has_restorer(arch) { fields.word() } else { 0 };
    let mask = SignalSet(u64::from(fields.u32()) | u64::from(fields.u32()) << 32) - SignalSet::UNBLOCKABLE;
    Action { handler, flags, restorer, mask }
}

fn sigaction(call: &mut Call<'_>) -> SysResult {
    let [_, new, old, set_size, ..] = call.args;
    let arch = call.arch;
    require(set_size == 8, Errno::EINVAL)?;
    let new = if new == 0 { None } else { Some(decode_action(arch, &mut call.decode(new, Action::size(arch))?)) };
    let signal = Signal::new(call.int(0)).ok_or(Errno::EINVAL)?;
    let previous = call.process().action(signal);
    if let Some(action) = new {
        require(!SignalSet::UNBLOCKABLE.contains(signal), Errno::EINVAL)?;
        Rc::make_mut(&mut call.process_mut().actions)[signal.index()] = action;
        if action.effect(signal) == Effect::Nothing {
            call.kernel.discard_signals(call.pid, signal.into());
        } else if previous.effect(signal) == Effect::Nothing {
            call.kernel.revive_timers(call.pid, signal);
        }
    }
    if old != 0 {
        call.encode(old, |fields| {
            let restorer = has_restorer(arch).then_some(previous.restorer);
            let fields = fields.word(previous.handler).word(previous.flags.bits().into()).words(restorer);
            fields.bytes(&previous.mask.0.to_le_bytes())
        })?;
    }
    Ok(0)
}

fn sigprocmask(call: &mut Call<'_>) -> SysResult {
    let [_, new, old, size, ..] = call.args;
    require(size == 8, Errno::EINVAL)?;
    let previous = call.kernel.threads[call.thread].signals.mask;
    if new != 0 {
        let set = call.read_signal_set(new, size)?;
        let mask = match call.int(0) {
            0 => previous | set,
            1 => previous - set,
            2 => set,
            _ => return Err(Errno::EINVAL.into()),
        };
        call.kernel.set_mask(call.thread, mask);
    }
    if old != 0 {
        call.write_number(old, 8, previous.0)?;
    }
    Ok(0)
}

fn sigpending(call: &mut Call<'_>) -> SysResult {
    let [address, size, ..] = call.args;
    require(size <= 8, Errno::EINVAL)?;
    let pending = call.kernel.pending_signals(call.thread) & call.kernel.threads[call.thread].signals.mask;
    call.write_number(address, size as usize, pending.0)?;
    Ok(0)
}

fn sigsuspend(call: &mut Call<'_>) -> SysResult {
    require(call.args[0] != 0, Errno::EFAULT)?;
    call.use_temporary_mask(call.args[0], call.args[1])?;
    pause(call)
}

fn pause(_: &mut Call<'_>) -> SysResult {
    Err(Wait::new("a signal").on_signal(OnSignal::Fail).into())
}

fn sigtimedwait(call: &mut Call<'_>) -> SysResult {
    let [set, out, timeout, size, ..] = call.args;
    let set = call.read_signal_set(set, size)?;
    let deadline = call.read_timeout(timeout)?.map(|timeout| call.deadline_after(timeout));
    if let Some(info) = call.kernel.dequeue_signal(call.thread, set) {
        if out != 0 {
            call.write(out, &info.encode(call.arch))?;
        }
        return Ok(info.signal.number().into());
    }
    require(!call.has_passed(deadline), Errno::EAGAIN)?;
    Err(Wait::new("a signal").on(WaitKey::Signals(call.pid)).until(deadline).on_signal(OnSignal::Fail).into())
}

fn sigaltstack(call: &mut Call<'_>) -> SysResult {
    let [new, old, ..] = call.args;
    let thread = &call.kernel.threads[call.thread];
    let previous = thread.signals.stack.seen_from(thread.registers.sp(call.arch));
    if new != 0 {
        let stack = SignalStack::decode(&mut call.decode(new, 3 * call.arch.word_size())?);
        set_signal_stack(call, stack)?;
    }
    if old != 0 {
        call.encode(old, |fields| previous.encode(fields))?;
    }
    Ok(0)
}

/// `None` for signal 0, which only asks whether the target exists.
fn signal_argument(call: &Call<'_>, index: usize, code: i32) -> Result<Option<SignalInfo>, Errno> {
    let number = call.int(index);
    let signal = (number != 0).then(|| Signal::new(number).ok_or(Errno::EINVAL)).transpose()?;
    Ok(signal.map(|signal| call.signal_from_caller(signal, code)))
}

/// The signal at `index` with the `siginfo_t` after it.
fn queued_signal(call: &mut Call<'_>, index: usize, is_to_self: bool) -> Result<Option<SignalInfo>, Errno> {
    let mut fields = call.decode(call.args[index + 1], SIGINFO_SIZE)?;
    let code = fields.seek(8).i32();
    require(is_to_self || code < 0 && code != code::TKILL, Errno::EPERM)?;
    fields.seek(12usize.next_multiple_of(call.arch.word_size()));
    let source = SignalSource::Process { pid: Pid(fields.u32()), uid: fields.u32(), value: fields.word() };
    Ok(signal_argument(call, index, code)?.map(|info| SignalInfo { source, ..info }))
}

fn send_to_process(call: &mut Call<'_>, id: i32, info: Option<SignalInfo>) -> SysResult {
    let pid = call.kernel.threads.get(ThreadId(id as u32)).map_or(Pid(id as u32), |thread| thread.pid);
    if is_outside(pid) {
        return if info.is_none() { Ok(0) } else { Err(Errno::EPERM.into()) };
    }
    require(call.kernel.processes.contains(pid), Errno::ESRCH)?;
    info.map(|info| call.kernel.send_signal(Target::Process(pid), info)).transpose()?;
    Ok(0)
}

fn send_to_thread(call: &mut Call<'_>, pid: Option<i32>, id: i32, info: Option<SignalInfo>) -> SysResult {
    require(id > 0 && pid.is_none_or(|pid| pid > 0), Errno::EINVAL)?;
    let id = ThreadId(id as u32);
    // The first thread of a process can be named for as long as the process.
    let first = || call.kernel.processes.get(Pid(id.0)).map(|process| process.id);
    let owner = call.kernel.threads.get(id).map(|thread| thread.pid).or_else(first).ok_or(Errno::ESRCH)?;
    require(pid.is_none_or(|pid| Pid(pid as u32) == owner), Errno::ESRCH)?;
    if let Some(info) = info.filter(|_| call.kernel.threads.contains(id)) {
        call.kernel.send_signal(Target::Thread(id), info)?;
    }
    Ok(0)
}

fn kill(call: &mut Call<'_>) -> SysResult {
    let info = signal_argument(call, 1, code::USER)?;
    let targets: Vec<Pid> = match call.int(0) {
        id @ 1.. => return send_to_process(call, id, info),
        -1 => call.kernel.processes.iter().map(|process| process.id).filter(|&pid| pid != call.pid).collect(),
        0 => call.kernel.group_members(call.process().group).collect(),
        group => call.kernel.group_members(Pid(group.unsigned_abs())).collect(),
    };
    require(!targets.is_empty(), Errno::ESRCH)?;
    if let Some(info) = info {
        targets.into_iter().for_each(|pid| call.kernel.notify(Target::Process(pid), info));
    }
    Ok(0)
}

fn tkill(call: &mut Call<'_>) -> SysResult {
    let info = signal_argument(call, 1, code::TKILL)?;
    send_to_thread(call, None, call.int(0), info)
}

fn tgkill(call: &mut Call<'_>) -> SysResult {
    let info = signal_argument(call, 2, code::TKILL)?;
    send_to_thread(call, Some(call.int(0)), call.int(1), info)
}

fn sigqueueinfo(call: &mut Call<'_>) -> SysResult {
    let info = queued_signal(call, 1, call.uint(0) == call.thread.0)?;
    send_to_process(call, call.int(0), info)
}

fn tgsigqueueinfo(call: &mut Call<'_>) -> SysResult {
    let info = queued_signal(call, 2, call.uint(1) == call.thread.0)?;
    send_to_thread(call, Some(call.int(0)), call.int(1), info)
}

fn pidfd_send_signal(call: &mut Call<'_>) -> SysResult {
    require(call.uint(3) == 0, Errno::EINVAL)?;
    let (pid, _) = crate::fs::pidfd_target(call, call.int(0))?;
    let info = match call.args[2] {
        0 => signal_argument(call, 1, code::USER)?,
        _ => queued_signal(call, 1, pid == call.pid)?,
    };
    send_to_process(call, pid.0 as i32, info)
}
