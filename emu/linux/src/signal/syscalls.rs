//! The syscalls that mask, handle and wait for signals.

use trapbox_machine::Arch;

use super::{
    Action, ActionFlags, Effect, Signal, SignalSet, SignalStack,
    deliver::{set_signal_stack, sigreturn},
    kill,
};
use crate::{
    Errno,
    abi::Decoder,
    arch,
    errno::require,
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
    kill(Int, Signal) => kill::kill;
    tkill(Int, Signal) => kill::tkill;
    tgkill(Int, Int, Signal) => kill::tgkill;
    rt_sigqueueinfo(Int, Signal, Pointer) => kill::sigqueueinfo;
    rt_tgsigqueueinfo(Int, Int, Signal, Pointer) => kill::tgsigqueueinfo;
    pidfd_send_signal(Fd, Signal, Pointer, Hex) => kill::pidfd_send_signal;
};

impl Action {
    /// Of the kernel's `struct sigaction`.
    pub fn size(arch: Arch) -> usize {
        (2 + usize::from(arch::abi(arch).has_restorer)) * arch.word_size() + 8
    }
}

pub(crate) fn decode_action(arch: Arch, fields: &mut Decoder) -> Action {
    let (handler, flags) = (fields.word(), ActionFlags::from_bits_truncate(fields.word() as u32));
    let restorer = if arch::abi(arch).has_restorer { fields.word() } else { 0 };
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
        call.process_mut().set_action(signal, action);
        if action.effect(signal) == Effect::Nothing {
            call.kernel.discard_signals(call.pid, signal.into());
        } else if previous.effect(signal) == Effect::Nothing {
            call.kernel.revive_timers(call.pid, signal);
        }
    }
    if old != 0 {
        call.encode(old, |fields| {
            let restorer = arch::abi(arch).has_restorer.then_some(previous.restorer);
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
    require(call.args[1] == 8, Errno::EINVAL)?;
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
        call.kernel.hand_over_signals(call.pid, set);
        if out != 0 {
            call.write(out, &info.encode(call.arch))?;
        }
        return Ok(info.signal.number().into());
    }
    require(!call.has_passed(deadline), Errno::EAGAIN)?;
    let wait = Wait::new("a signal").on(WaitKey::Signals(call.pid)).until(deadline).on_signal(OnSignal::Fail);
    Err(Wait { takes: set, ..wait }.into())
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
