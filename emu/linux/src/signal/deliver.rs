//! Acting on a pending signal: running its handler, stopping the process or killing it.

use trapbox_machine::Registers;

use super::{
    Action, ActionFlags, Effect, Signal, SignalInfo, SignalSet, SignalSource, SignalStack,
    frame::{Delivery, SavedContext},
};
use crate::{
    Errno, Event, Kernel, Next, ThreadId, arch,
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
        let effect = process.effect(info.signal);
        // Nobody would be there to continue it.
        let is_void = effect == Effect::Stop && info.signal != Signal::STOP && self.is_orphaned(process.group);
        Some((info, if is_void { Effect::Nothing } else { effect }))
    }

    /// Announces the signal the first time, and delivers it the second.
    pub(crate) fn offer_signal(&mut self, thread: ThreadId, info: SignalInfo, effect: Effect) -> Option<Next> {
        let announcement = Some((thread, info.signal));
        if effect != Effect::Nothing && self.scheduler.announced != announcement {
            self.scheduler.announced = announcement;
            return Some(Next::Signal { thread, info, fatal: effect == Effect::Kill });
        }
        self.scheduler.announced = None;
        let (pid, signal) = (self.threads[thread].pid, info.signal);
        if effect == Effect::Nothing {
            self.drop_signal(thread, signal);
            return None;
        }
        let info = self.dequeue_signal(thread, signal.into())?;
        match effect {
            Effect::Handler => self.enter_handler(thread, info),
            Effect::Stop => self.stop_process(pid, signal),
            _ => self.end_process(pid, Status::Killed(info)),
        }
        None
    }

    /// Ends a temporary mask, unless a handler is about to do so when it returns.
    pub(crate) fn restore_mask(&mut self, thread: ThreadId) {
        if let Some(mask) = self.threads[thread].signals.saved_mask.take() {
            self.set_mask(thread, mask);
        }
    }

    fn enter_handler(&mut self, id: ThreadId, info: SignalInfo) {
        let (signal, process) = (info.signal, &mut self.processes[self.threads[id].pid]);
        let action = process.action(signal);
        if action.flags.contains(ActionFlags::RESETHAND) {
            process.set_action(signal, Action { handler: Action::DEFAULT, ..action });
        }
        let (registers, trampoline) = match self.write_frame(id, info, action) {
            Ok(entry) => entry,
            Err(reason) => return self.fail_delivery(id, signal, &reason),
        };
        let thread = &mut self.threads[id];
        let interrupted = std::mem::replace(&mut thread.registers, registers);
        let signals = &mut thread.signals;
        signals.saved_mask = None;
        if signals.stack.flags & SignalStack::AUTO_DISARM != 0 {
            signals.stack = SignalStack::default();
        }
        let deferred = if action.flags.contains(ActionFlags::NODEFER) { SignalSet::default() } else { signal.into() };
        let mask = signals.mask | action.mask | deferred;
        self.set_mask(id, mask);
        let (interrupted_pc, interrupted_sp) = (interrupted.pc, interrupted.sp(self.arch));
        self.emit(|| Event::HandlerEntered { thread: id, signal, interrupted_pc, interrupted_sp, trampoline });
    }

    /// Returns the handler's registers and what it returns to, or else why it can't run.
    fn write_frame(&mut self, id: ThreadId, mut info: SignalInfo, action: Action) -> Result<(Registers, u64), String> {
        let (arch, thread) = (self.arch, &self.threads[id]);
        let mut is_page_present = false;
        if let SignalSource::Fault { address, access } = &mut info.source {
            let place = arch.untagged(*address);
            let is_accessible = self.memory.mapping(thread.space, place).is_some_and(|it| !it.prot.is_empty());
            is_page_present = is_accessible && access.is_some() && info.signal == Signal::SEGV;
            if !action.flags.contains(ActionFlags::EXPOSE_TAGBITS) {
                *address = place;
            }
        }
        let (stack, sp) = (thread.signals.stack, thread.registers.sp(arch));
        let below = sp.wrapping_sub(arch.convention().red_zone);
        let switches_stack = action.flags.contains(ActionFlags::ONSTACK) && stack.size != 0 && !stack.is_in_use(below);
        let delivery = Delivery {
            info,
            action,
            below: if switches_stack { stack.base.wrapping_add(stack.size) } else { below },
            mask: thread.signals.saved_mask.unwrap_or(thread.signals.mask),
            stack: if stack.size == 0 { stack.seen_from(sp) } else { stack },
            is_nested: stack.is_in_use(sp),
            switches_stack,
            is_page_present,
            vdso: self.spaces[thread.space].vdso,
            cpu: &self.cpu,
        };
        let mut registers = Registers { reservation: Default::default(), ..thread.registers.clone() };
        let frame = (arch::abi(arch).push_frame)(&delivery, &mut registers)?;
        let address = registers.sp(arch);
        let written = self.memory.write(thread.space, self.user_address(id, address), &frame.bytes);
        written.map_err(|_| format!("there is no room for its frame at {address:#x}"))?;
        Ok((registers, arch.code_address(frame.trampoline)))
    }

    fn fail_delivery(&mut self, thread: ThreadId, signal: Signal, reason: &str) {
        self.note(format!("the handler for {signal} couldn't run: {reason}"));
        if signal == Signal::SEGV {
            self.processes[self.threads[thread].pid].set_action(signal, Action::default());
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
