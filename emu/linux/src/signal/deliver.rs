//! Acting on a pending signal: running its handler, stopping the process or killing it.

use std::rc::Rc;

use trapbox_machine::{Arch, Registers};

use super::{Action, ActionFlags, Effect, Signal, SignalInfo, SignalSet, SignalStack};
use crate::{
    Errno, Event, Kernel, Next, ThreadId,
    arch::{self, Delivery, SavedContext},
    errno::require,
    process::Status,
    syscall::{Call, Suspend, SysResult},
};

impl Kernel {
    /// Drops the signal that [`Next::Signal`] has just announced, as a debugger may.
    pub fn suppress_signal(&mut self) {
        if let Some((thread, signal)) = self.scheduler.announced.take() {
            self.dequeue_signal(thread, signal.into());
        }
    }

    /// Whether the signal that [`Next::Signal`] announced is still to be delivered.
    pub fn has_announced_signal(&self) -> bool {
        self.scheduler.announced.is_some()
    }

    /// The signal that the thread would take now.
    pub(crate) fn next_signal(&self, thread: ThreadId) -> Option<(SignalInfo, Effect)> {
        let thread = &self.threads[thread];
        if !thread.signals.alerted {
            return None;
        }
        let process = &self.processes[thread.pid];
        let peek = |among| thread.signals.pending.peek(among).or_else(|| process.pending.peek(among));
        let info = peek(Signal::KILL.into()).or_else(|| peek(SignalSet::ALL - thread.signals.mask))?;
        Some((info, process.effect(info.signal)))
    }

    /// Announces the signal the first time, and delivers it the second.
    pub(crate) fn offer_signal(&mut self, thread: ThreadId, info: SignalInfo, effect: Effect) -> Option<Next> {
        let announcement = Some((thread, info.signal));
        if effect != Effect::Nothing && self.scheduler.announced != announcement {
            self.scheduler.announced = announcement;
            return Some(Next::Signal { thread, info, fatal: effect == Effect::Kill });
        }
        self.scheduler.announced = None;
        let info = self.dequeue_signal(thread, info.signal.into())?;
        let pid = self.threads[thread].pid;
        match effect {
            Effect::Nothing => {}
            Effect::Handler => self.enter_handler(thread, info),
            Effect::Stop => self.stop_process(pid, info.signal),
            Effect::Kill => self.end_process(pid, Status::Killed(info)),
        }
        None
    }

    /// Ends a temporary mask, unless a handler is about to do so when it returns.
    pub(crate) fn restore_mask(&mut self, thread: ThreadId) {
        if let Some(mask) = self.threads[thread].signals.saved_mask.take() {
            self.set_mask(thread, mask);
        }
    }

    fn enter_handler(&mut self, id: ThreadId, mut info: SignalInfo) {
        let (arch, signal) = (self.arch, info.signal);
        let thread = &mut self.threads[id];
        let process = &mut self.processes[thread.pid];
        let action = process.action(signal);
        if action.flags.contains(ActionFlags::RESETHAND) {
            Rc::make_mut(&mut process.actions)[signal.index()].handler = Action::DEFAULT;
        }
        if let (super::SignalSource::Fault { address, .. }, false) =
            (&mut info.source, action.flags.contains(ActionFlags::EXPOSE_TAGBITS))
        {
            *address = crate::syscall::untagged(arch, *address);
        }

        let (signals, sp) = (&mut thread.signals, thread.registers.sp(arch));
        let stack = signals.stack;
        let switches = action.flags.contains(ActionFlags::ONSTACK) && stack.size != 0 && !stack.is_in_use(sp);
        let below =
            if switches { stack.base.wrapping_add(stack.size) } else { sp.wrapping_sub(arch.convention().red_zone) };
        let delivery = Delivery {
            info,
            action,
            below,
            mask: signals.saved_mask.take().unwrap_or(signals.mask),
            stack: if stack.size == 0 { stack.seen_from(sp) } else { stack },
            vdso: self.spaces[thread.space].vdso,
            cpu: &self.cpu,
        };
        let mut registers = Registers { reservation: Default::default(), ..thread.registers.clone() };
        let frame = (arch::abi(arch).push_frame)(&delivery, &mut registers);
        let address = registers.sp(arch);
        let overflows = arch == Arch::X86_64 && (switches || stack.is_in_use(sp)) && !stack.contains(address);
        let is_written =
            |frame: &arch::Frame| !overflows && self.memory.write(thread.space, address, &frame.bytes).is_ok();
        let Some(frame) = frame.filter(is_written) else { return self.fail_delivery(id, signal, address) };

        if stack.flags & SignalStack::AUTO_DISARM != 0 {
            signals.stack = SignalStack::default();
        }
        let deferred = if action.flags.contains(ActionFlags::NODEFER) { SignalSet::default() } else { signal.into() };
        let mask = signals.mask | action.mask | deferred;
        let interrupted_pc = std::mem::replace(&mut thread.registers, registers).pc;
        self.set_mask(id, mask);
        let trampoline = arch.code_address(frame.trampoline);
        self.emit(|| Event::HandlerEntered { thread: id, signal, interrupted_pc, interrupted_sp: sp, trampoline });
    }

    fn fail_delivery(&mut self, thread: ThreadId, signal: Signal, address: u64) {
        self.note(format!("the handler for {signal} couldn't run: there is no room for its frame at {address:#x}"));
        if signal == Signal::SEGV {
            let process = &mut self.processes[self.threads[thread].pid];
            Rc::make_mut(&mut process.actions)[signal.index()].handler = Action::DEFAULT;
        }
        self.raise(thread, SignalInfo::from_kernel(Signal::SEGV));
    }
}

/// `rt_sigreturn`, and arm's `sigreturn`.
pub(super) fn sigreturn(call: &mut Call<'_>) -> SysResult {
    let mut registers = call.kernel.threads[call.thread].registers.clone();
    let thread = call.thread;
    match (arch::abi(call.arch).pop_frame)(call, &mut registers) {
        Ok(SavedContext { mask, stack }) => {
            call.kernel.threads[thread].registers = registers;
            call.kernel.set_mask(thread, mask);
            // Linux lets this fail quietly, as it does while the thread is still on that stack.
            let _ = stack.map(|stack| set_signal_stack(call, stack));
            call.kernel.emit(|| Event::HandlerReturned { thread });
        }
        Err(_) => {
            call.kernel.note("a signal handler returned through a damaged signal frame".to_owned());
            call.kernel.raise(thread, SignalInfo::from_kernel(Signal::SEGV));
        }
    }
    Err(Suspend::NoReturn)
}

pub(super) fn set_signal_stack(call: &mut Call<'_>, new: SignalStack) -> Result<(), Errno> {
    let thread = &mut call.kernel.threads[call.thread];
    require(!thread.signals.stack.is_in_use(thread.registers.sp(call.arch)), Errno::EPERM)?;
    thread.signals.stack = match new.flags & !SignalStack::AUTO_DISARM {
        SignalStack::DISABLE => SignalStack { base: 0, size: 0, ..new },
        0 | SignalStack::ON_STACK if new.size >= arch::abi(call.arch).min_signal_stack => new,
        0 | SignalStack::ON_STACK => return Err(Errno::ENOMEM),
        _ => return Err(Errno::EINVAL),
    };
    Ok(())
}
