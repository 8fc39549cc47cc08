//! From a syscall instruction to its handler, and back to the guest.

use trapbox_machine::Mode;

use super::{Attempt, Call, Suspend, Sysno};
use crate::{
    Errno, Event, Kernel, Syscall, ThreadId, arch,
    signal::{ActionFlags, Effect},
    wait::{OnSignal, Wait},
};

/// The guest time that a syscall takes, in nanoseconds. It lets a loop that polls the clock get somewhere.
const SYSCALL_TIME: u64 = 500;

/// A syscall that hasn't finished.
#[derive(Clone)]
pub(crate) struct Blocked {
    pub call: Syscall,
    pub attempt: Attempt,
    pub wait: Wait,
    /// Its place in the wait queues. `None` once the thread is woken.
    pub ticket: Option<u64>,
}

impl Blocked {
    pub fn is_asleep(&self) -> bool {
        self.ticket.is_some()
    }
}

impl Kernel {
    /// The syscall that the thread's registers ask for.
    pub fn requested_syscall(&self, thread: ThreadId) -> Syscall {
        let (abi, registers) = (arch::abi(self.arch), &self.threads[thread].registers);
        let number = u64::from(registers.gpr[abi.syscall_number] as u32);
        let name = Sysno::from_number(self.arch, number).map(Sysno::name);
        Syscall { name, number, args: abi.syscall_arguments.map(|register| registers.gpr[register]) }
    }

    /// Whether the thread has made a syscall that is still to give its result.
    pub fn is_in_syscall(&self, thread: ThreadId) -> bool {
        self.threads.get(thread).is_some_and(|thread| thread.blocked.is_some())
    }

    /// Carries out the syscall whose instruction the thread has just retired.
    pub fn syscall(&mut self, thread: ThreadId) {
        let call = self.requested_syscall(thread);
        self.now += SYSCALL_TIME;
        self.emit(|| Event::SyscallEntered { thread, call });
        self.attempt_syscall(thread, call, Attempt { started: self.now, ..Attempt::default() });
    }

    pub(crate) fn retry_syscall(&mut self, thread: ThreadId) {
        if let Some(blocked) = self.threads[thread].blocked.take() {
            self.attempt_syscall(thread, blocked.call, Attempt { is_retry: true, ..blocked.attempt });
        }
    }

    /// Moves pc back onto the syscall instruction.
    pub fn rewind_syscall(&mut self, thread: ThreadId) {
        let registers = &mut self.threads[thread].registers;
        let length = if registers.mode(self.arch) == Mode::Thumb { 2 } else { arch::abi(self.arch).syscall_length };
        registers.pc = registers.pc.wrapping_sub(length) & self.arch.word_mask();
    }

    fn attempt_syscall(&mut self, id: ThreadId, request: Syscall, attempt: Attempt) {
        let thread = &mut self.threads[id];
        thread.registers.reservation = Default::default();
        let (arch, pid, space) = (self.arch, thread.pid, thread.space);
        let Some(row) = Sysno::from_number(arch, request.number).and_then(Sysno::row) else {
            return self.refuse_syscall(id, request);
        };
        let mut call =
            Call { kernel: self, arch, thread: id, pid, space, sysno: row.sysno, args: request.args, attempt };
        let result = (row.handler)(&mut call);
        let (attempt, has_waited) = (call.attempt, attempt.is_retry || matches!(result, Err(Suspend::Blocked(_))));
        match result {
            Ok(value) => self.finish_syscall(id, request, value),
            Err(Suspend::Failed(errno)) => self.fail_syscall(id, request, errno),
            Err(Suspend::Blocked(wait)) => {
                self.block(id, Blocked { call: request, attempt, wait: *wait, ticket: None })
            }
            Err(Suspend::NoReturn) => {}
        }
        if has_waited && self.threads.get(id).is_some_and(|thread| thread.blocked.is_none()) {
            self.files.end_wait(id, &mut self.memory);
        }
    }

    #[cold]
    fn refuse_syscall(&mut self, thread: ThreadId, call: Syscall) {
        self.note(match call.name {
            Some(name) => format!("the syscall {name} is not implemented; it failed with ENOSYS"),
            None => format!("the syscall number {} is unknown; it failed with ENOSYS", call.number),
        });
        self.fail_syscall(thread, call, Errno::ENOSYS);
    }

    fn fail_syscall(&mut self, thread: ThreadId, call: Syscall, errno: Errno) {
        self.finish_syscall(thread, call, u64::from(errno.number()).wrapping_neg());
    }

    fn finish_syscall(&mut self, id: ThreadId, call: Syscall, value: u64) {
        let thread = &mut self.threads[id];
        thread.registers.gpr[arch::abi(self.arch).syscall_result] = value & self.arch.word_mask();
        let result = value as i64;
        // A signal that a temporary mask let in is delivered under that mask.
        let is_interrupted = thread.signals.alerted && Errno::from_result(result) == Some(Errno::EINTR);
        if thread.signals.saved_mask.is_some() && !is_interrupted {
            self.restore_mask(id);
        }
        self.emit(|| Event::SyscallFinished { thread: id, call, result });
    }

    /// Puts the thread to sleep, unless a signal has something to say.
    fn block(&mut self, id: ThreadId, blocked: Blocked) {
        let must_sleep = loop {
            match (self.next_signal(id), blocked.wait.on_signal) {
                (None, _) => {
                    self.threads[id].signals.alerted = false;
                    break true;
                }
                (Some((_, Effect::Kill)), _) => break false,
                (_, OnSignal::KeepWaiting) => break true,
                (Some((_, Effect::Stop)), _) => break false,
                (Some((info, Effect::Nothing)), _) => self.drop_signal(id, info.signal),
                (Some((info, Effect::Handler)), on_signal) => {
                    let flags = self.processes[self.threads[id].pid].action(info.signal).flags;
                    let is_asked = on_signal == OnSignal::RestartIfAsked && flags.contains(ActionFlags::RESTART);
                    return if is_asked || on_signal == OnSignal::Restart {
                        self.rewind_syscall(id)
                    } else {
                        self.fail_syscall(id, blocked.call, Errno::EINTR)
                    };
                }
            }
        };
        self.threads[id].blocked = Some(Box::new(blocked));
        if must_sleep {
            self.sleep(id);
        }
    }
}
