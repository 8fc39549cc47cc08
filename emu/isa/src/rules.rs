//! Rules of the hardware that emulators commonly leave out.

use trapbox_machine::{Arch, Mode, Registers};

use crate::arch::isa;

/// Whether the instruction at pc is a RISC-V `sc` whose address isn't reserved. It needs permission to write all the
/// same, which an engine that merely skips the store would miss. So engines decline it.
pub fn is_failing_store_conditional(arch: Arch, bytes: &[u8], registers: &Registers) -> bool {
    arch == Arch::Riscv64 && crate::arch::riscv64::is_failing_store_conditional(bytes, registers)
}

/// Whether the architecture lets the instruction that starts `new` replace the one that starts `old` with no
/// flush, so that running either is right.
pub fn may_replace_unflushed(arch: Arch, mode: Mode, old: &[u8], new: &[u8]) -> bool {
    (isa(arch).may_replace_unflushed)(mode, old, new)
}

/// The address in a pointer that may carry a tag or an authentication code.
pub fn strip_pointer(arch: Arch, pointer: u64) -> u64 {
    if arch == Arch::Aarch64 { crate::pauth::address(pointer) } else { pointer }
}
