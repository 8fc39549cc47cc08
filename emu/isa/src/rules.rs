//! Rules of the hardware that emulators commonly leave out.

use trapbox_machine::{Arch, Mode, Registers};

use crate::arch::isa;

/// Whether hardware checks an alignment for this instruction that engines check only under `strict_alignment`.
pub fn has_alignment_rule(arch: Arch, mode: Mode, bytes: &[u8]) -> bool {
    (isa(arch).alignment)(mode, bytes, None).is_some()
}

/// The address, or on aarch64 the stack pointer, for which the instruction breaks its alignment rule.
pub fn misaligned_address(arch: Arch, mode: Mode, bytes: &[u8], registers: &Registers) -> Option<u64> {
    let Alignment { address, multiple_of } = (isa(arch).alignment)(mode, bytes, Some(registers))?;
    (!address.is_multiple_of(multiple_of)).then_some(address)
}

/// What an instruction demands.
pub(crate) struct Alignment {
    /// Zero where no registers were given.
    pub address: u64,
    pub multiple_of: u64,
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
