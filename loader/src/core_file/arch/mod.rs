//! What differs in a core file from one architecture to the next.

mod aarch64;
mod arm;
mod riscv64;
mod x86_64;

use trapbox_machine::Arch;

use super::layout::RegisterNote;

pub(super) struct CoreAbi {
    /// `e_flags`.
    pub flags: u32,
    /// `NT_PRSTATUS` first.
    pub notes: fn() -> Vec<RegisterNote>,
}

pub(super) fn abi(arch: Arch) -> &'static CoreAbi {
    match arch {
        Arch::Riscv64 => &riscv64::ABI,
        Arch::Aarch64 => &aarch64::ABI,
        Arch::Arm => &arm::ABI,
        Arch::X86_64 => &x86_64::ABI,
    }
}
