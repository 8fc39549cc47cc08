//! `siginfo_t`: a signal, and where it came from.

use trapbox_machine::{Access, Arch};

use super::{Signal, SignalSet};
use crate::{
    Pid, USER_ID,
    abi::{Decoder, Encoder},
    time::TICK,
};

pub(crate) const SIGINFO_SIZE: usize = 128;
/// How much of it Linux keeps of one that a guest queues.
pub(super) const KEPT_SIZE: usize = 48;

/// Where the fields that depend on the code start.
pub(crate) fn details_offset(arch: Arch) -> usize {
    12usize.next_multiple_of(arch.word_size())
}

/// Values of `si_code`.
pub(crate) mod code {
    pub const USER: i32 = 0;
    pub const KERNEL: i32 = 0x80;
    pub const TIMER: i32 = -2;
    pub const MESSAGE_QUEUE: i32 = -3;
    pub const TKILL: i32 = -6;
    pub const FLOAT_UNKNOWN: i32 = 14;
    pub const CHILD_EXITED: i32 = 1;
    pub const CHILD_KILLED: i32 = 2;
    pub const CHILD_STOPPED: i32 = 5;
    pub const CHILD_CONTINUED: i32 = 6;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SignalInfo {
    pub signal: Signal,
    pub code: i32,
    pub(crate) source: SignalSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SignalSource {
    Kernel,
    /// The thread's own instruction. `access` is known for a fault of the memory system.
    Fault {
        address: u64,
        access: Option<Access>,
    },
    Process(Pid),
    /// The sender wrote the `siginfo_t` itself, so its fields may say anything.
    Queued {
        sender: Pid,
        bytes: [u8; KEPT_SIZE],
    },
    Child {
        pid: Pid,
        status: i32,
        cpu_time: u64,
    },
    Timer {
        id: i32,
        overrun: i32,
        value: u64,
    },
    /// A descriptor became ready. `band` has the bits of `poll`.
    File {
        band: u32,
        descriptor: i32,
    },
}

impl SignalInfo {
    pub fn fault(signal: Signal, code: i32, address: u64, access: Option<Access>) -> Self {
        Self { signal, code, source: SignalSource::Fault { address, access } }
    }

    /// Where no more is known of it, as in a core file.
    pub fn with_code(signal: Signal, code: i32) -> Self {
        Self { signal, code, source: SignalSource::Kernel }
    }

    pub(crate) fn from_kernel(signal: Signal) -> Self {
        Self::with_code(signal, code::KERNEL)
    }

    /// As `sigqueue` would send it, with this code.
    pub(crate) fn with_value(arch: Arch, signal: Signal, code: i32, sender: Pid, value: u64) -> Self {
        let head = Encoder::new(arch).pad_to(8).i32(code).pad_to(details_offset(arch));
        let mut bytes = [0; KEPT_SIZE];
        bytes.copy_from_slice(&head.u32(sender.0).u32(USER_ID).word(value).pad_to(KEPT_SIZE).finish());
        Self { signal, code, source: SignalSource::Queued { sender, bytes } }
    }

    /// `si_addr`, where an instruction caused the signal.
    pub fn address(&self) -> Option<u64> {
        if let SignalSource::Fault { address, .. } = self.source { Some(address) } else { None }
    }

    pub fn sender(&self) -> Option<Pid> {
        match self.source {
            SignalSource::Process(sender) | SignalSource::Queued { sender, .. } => Some(sender),
            _ => None,
        }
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
        let number = Encoder::new(arch).u32(self.signal.number().into());
        let head = |number: Encoder| number.i32(0).i32(self.code).pad_to(details_offset(arch));
        let whole = match self.source {
            SignalSource::Kernel => head(number),
            SignalSource::Fault { address, .. } => head(number).word(address),
            SignalSource::Process(pid) => head(number).u32(pid.0).u32(USER_ID),
            SignalSource::Queued { bytes, .. } => number.bytes(&bytes[4..]),
            SignalSource::Child { pid, status, cpu_time } => {
                head(number).u32(pid.0).u32(USER_ID).i32(status).word(cpu_time / TICK)
            }
            SignalSource::Timer { id, overrun, value } => head(number).i32(id).i32(overrun).word(value),
            SignalSource::File { band, descriptor } => head(number).word(band.into()).i32(descriptor),
        };
        whole.pad_to(SIGINFO_SIZE).finish()
    }

    /// As `struct signalfd_siginfo`, which has a place for each field of `siginfo_t`. The code says which it has.
    pub(crate) fn encode_for_signalfd(&self, arch: Arch) -> Vec<u8> {
        let bytes = self.encode(arch);
        let head = Encoder::new(arch).bytes(&bytes[..12]);
        let mut details = Decoder::new(arch, bytes[details_offset(arch)..].to_vec());
        let with_value = |fields: Encoder, value: u64| fields.pad_to(44).u32(value as u32).u64(value);
        let whole = match self.code {
            code::TIMER => with_value(head.pad_to(24).u32(details.u32()).u32(0).u32(details.u32()), details.word()),
            ..=-1 => with_value(head.u32(details.u32()).u32(details.u32()), details.word()),
            1..code::KERNEL if SignalSet::SYNCHRONOUS.contains(self.signal) => head.pad_to(72).u64(details.word()),
            1..code::KERNEL if self.signal == Signal::CHLD => {
                let child = head.u32(details.u32()).u32(details.u32()).pad_to(40).u32(details.u32());
                child.pad_to(56).u64(details.word()).u64(details.word())
            }
            1..code::KERNEL => {
                let band = details.word();
                head.pad_to(20).u32(details.u32()).u32(0).u32(band as u32)
            }
            _ => head.u32(details.u32()).u32(details.u32()),
        };
        whole.pad_to(SIGINFO_SIZE).finish()
    }
}
