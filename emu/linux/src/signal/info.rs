//! `siginfo_t`: a signal, and where it came from.

use trapbox_machine::{Access, Arch};

use super::Signal;
use crate::{Pid, abi::Encoder, time::TICK};

pub(crate) const SIGINFO_SIZE: usize = 128;

/// Values of `si_code`.
pub(crate) mod code {
    pub const USER: i32 = 0;
    pub const KERNEL: i32 = 0x80;
    pub const TIMER: i32 = -2;
    pub const TKILL: i32 = -6;
    pub const CHILD_EXITED: i32 = 1;
    pub const CHILD_KILLED: i32 = 2;
    pub const CHILD_STOPPED: i32 = 5;
    pub const CHILD_CONTINUED: i32 = 6;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SignalInfo {
    pub signal: Signal,
    pub code: i32,
    pub source: SignalSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalSource {
    Kernel,
    /// The thread's own instruction. `access` is known for a fault of the memory system.
    Fault {
        address: u64,
        access: Option<Access>,
    },
    Process {
        pid: Pid,
        uid: u32,
        value: u64,
    },
    Child {
        pid: Pid,
        uid: u32,
        status: i32,
        cpu_time: u64,
    },
    Timer {
        id: i32,
        overrun: i32,
        value: u64,
    },
}

impl SignalInfo {
    pub fn fault(signal: Signal, code: i32, address: u64, access: Option<Access>) -> Self {
        Self { signal, code, source: SignalSource::Fault { address, access } }
    }

    pub fn from_kernel(signal: Signal) -> Self {
        Self { signal, code: code::KERNEL, source: SignalSource::Kernel }
    }

    /// `si_addr`, where an instruction caused the signal.
    pub fn address(&self) -> Option<u64> {
        if let SignalSource::Fault { address, .. } = self.source { Some(address) } else { None }
    }

    pub fn sender(&self) -> Option<Pid> {
        if let SignalSource::Process { pid, .. } = self.source { Some(pid) } else { None }
    }

    pub fn code_name(&self) -> Option<&'static str> {
        let names: &[&str] = match (self.code, self.signal) {
            (code::KERNEL, _) => return Some("SI_KERNEL"),
            (..=0, _) => &["SI_USER", "SI_QUEUE", "SI_TIMER", "SI_MESGQ", "SI_ASYNCIO", "SI_SIGIO", "SI_TKILL"],
            (_, Signal::ILL) => {
                &["ILL_ILLOPC", "ILL_ILLOPN", "ILL_ILLADR", "ILL_ILLTRP", "ILL_PRVOPC", "ILL_PRVREG", "ILL_COPROC"]
            }
            (_, Signal::FPE) => {
                &["FPE_INTDIV", "FPE_INTOVF", "FPE_FLTDIV", "FPE_FLTOVF", "FPE_FLTUND", "FPE_FLTRES", "FPE_FLTINV"]
            }
            (_, Signal::SEGV) => &["SEGV_MAPERR", "SEGV_ACCERR"],
            (_, Signal::BUS) => &["BUS_ADRALN", "BUS_ADRERR", "BUS_OBJERR"],
            (_, Signal::TRAP) => &["TRAP_BRKPT", "TRAP_TRACE", "TRAP_BRANCH", "TRAP_HWBKPT"],
            (_, Signal::CHLD) => {
                &["CLD_EXITED", "CLD_KILLED", "CLD_DUMPED", "CLD_TRAPPED", "CLD_STOPPED", "CLD_CONTINUED"]
            }
            _ => &[],
        };
        names.get((self.code.unsigned_abs() - u32::from(self.code > 0)) as usize).copied()
    }

    /// As the guest's `siginfo_t`.
    pub fn encode(&self, arch: Arch) -> Vec<u8> {
        let head = Encoder::new(arch).u32(self.signal.number().into()).i32(0).i32(self.code).align(arch.word_size());
        let whole = match self.source {
            SignalSource::Kernel => head,
            SignalSource::Fault { address, .. } => head.word(address),
            SignalSource::Process { pid, uid, value } => head.u32(pid.0).u32(uid).word(value),
            SignalSource::Child { pid, uid, status, cpu_time } => {
                head.u32(pid.0).u32(uid).i32(status).word(cpu_time / TICK)
            }
            SignalSource::Timer { id, overrun, value } => head.i32(id).i32(overrun).word(value),
        };
        whole.pad_to(SIGINFO_SIZE).finish()
    }

    /// As `struct signalfd_siginfo`, which is the same everywhere.
    pub(crate) fn encode_for_signalfd(&self) -> Vec<u8> {
        let head = Encoder::new(Arch::X86_64).u32(self.signal.number().into()).i32(0).i32(self.code);
        let with_value = |fields: Encoder, value: u64| fields.pad_to(44).u32(value as u32).u64(value);
        let whole = match self.source {
            SignalSource::Kernel => head,
            SignalSource::Fault { address, .. } => head.pad_to(72).u64(address),
            SignalSource::Process { pid, uid, value } => with_value(head.u32(pid.0).u32(uid), value),
            SignalSource::Child { pid, uid, status, cpu_time } => {
                head.u32(pid.0).u32(uid).pad_to(40).i32(status).pad_to(56).u64(cpu_time / TICK)
            }
            SignalSource::Timer { id, overrun, value } => {
                with_value(head.pad_to(24).i32(id).u32(0).i32(overrun), value)
            }
        };
        whole.pad_to(SIGINFO_SIZE).finish()
    }
}
