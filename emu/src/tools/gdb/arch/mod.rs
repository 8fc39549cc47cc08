//! Each architecture's registers, in the features that gdb's manual names.

mod aarch64;
mod arm;
mod riscv64;
mod x86_64;

use trapbox_isa::Cpu;
use trapbox_machine::Arch;

use super::registers::Description;

pub(super) fn of(cpu: &Cpu) -> Description {
    match cpu.arch() {
        Arch::Riscv64 => riscv64::describe(),
        Arch::Aarch64 => aarch64::describe(cpu),
        Arch::Arm => arm::describe(cpu),
        Arch::X86_64 => x86_64::describe(),
    }
}
