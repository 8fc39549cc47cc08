//! The signal that Linux sends for a trap.

use trapbox_machine::{Arch, Exception, FaultKind, Mode};

use crate::{Trap, arch::isa};

/// Signal numbers and codes are the same on all four architectures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrapSignal {
    pub signal: i32,
    pub code: i32,
    /// `si_addr`, where that is not the pc that the handler sees.
    pub address: Option<u64>,
    /// Whether the handler sees a pc after the instruction, as with `int3`.
    pub pc_after: bool,
}

const SIGILL: i32 = 4;
const SIGTRAP: i32 = 5;
const SIGBUS: i32 = 7;
const SIGFPE: i32 = 8;
const SIGKILL: i32 = 9;
const SIGSEGV: i32 = 11;
const SI_KERNEL: i32 = 0x80;

impl TrapSignal {
    pub(crate) const ILL_ILLOPC: Self = Self::new(SIGILL, 1);
    pub(crate) const ILL_ILLOPN: Self = Self::new(SIGILL, 2);
    pub(crate) const TRAP_BRKPT: Self = Self::new(SIGTRAP, 1);
    pub(crate) const TRAP_KERNEL: Self = Self::new(SIGTRAP, SI_KERNEL).at(0);
    pub(crate) const SEGV_KERNEL: Self = Self::new(SIGSEGV, SI_KERNEL).at(0);
    pub(crate) const BUS_KERNEL: Self = Self::new(SIGBUS, SI_KERNEL).at(0);
    const SEGV_MAPERR: Self = Self::new(SIGSEGV, 1);
    const SEGV_ACCERR: Self = Self::new(SIGSEGV, 2);
    const BUS_ADRALN: Self = Self::new(SIGBUS, 1);
    const BUS_ADRERR: Self = Self::new(SIGBUS, 2);
    const FPE_INTDIV: Self = Self::new(SIGFPE, 1);
    const FPE_FLTUNK: Self = Self::new(SIGFPE, 14);
    const KILLED: Self = Self::new(SIGKILL, SI_KERNEL).at(0);

    const fn new(signal: i32, code: i32) -> Self {
        Self { signal, code, address: None, pc_after: false }
    }

    const fn at(self, address: u64) -> Self {
        Self { address: Some(address), ..self }
    }

    pub(crate) const fn after(self) -> Self {
        Self { pc_after: true, ..self }
    }
}

/// [`Trap::NotEmulated`] is not for the guest to see; it gives the signal of an undefined instruction.
pub fn signal_for(arch: Arch, mode: Mode, trap: &Trap, bytes: &[u8]) -> TrapSignal {
    (isa(arch).signal)(mode, trap, bytes).unwrap_or(match *trap {
        Trap::Deliberate
        | Trap::MissingExtension(_)
        | Trap::NotEmulated(_)
        | Trap::Privileged
        | Trap::Undefined
        | Trap::Exception(Exception::Undefined | Exception::BranchTarget) => TrapSignal::ILL_ILLOPC,
        Trap::Memory(fault) => match fault.kind {
            FaultKind::Unmapped => TrapSignal::SEGV_MAPERR.at(fault.address),
            FaultKind::Protection => TrapSignal::SEGV_ACCERR.at(fault.address),
            FaultKind::NoData => TrapSignal::BUS_ADRERR.at(fault.address),
            FaultKind::OutOfMemory => TrapSignal::KILLED,
        },
        Trap::Exception(Exception::Misaligned { address }) => TrapSignal::BUS_ADRALN.at(address),
        Trap::Exception(Exception::Divide) => TrapSignal::FPE_INTDIV,
        Trap::Exception(Exception::FloatingPoint) => TrapSignal::FPE_FLTUNK,
        Trap::Exception(Exception::GeneralProtection) => TrapSignal::SEGV_KERNEL,
    })
}
