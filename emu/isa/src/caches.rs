//! What architectures and CPUs promise about code that changes.

use trapbox_machine::{Arch, Bits, Mode};

use crate::{Cpu, arch::isa};

/// What may happen where a fetch can see either of two instructions at one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// Neither does anything.
    Equivalent,
    /// One of the two runs, and both are of the kinds that live patching is made of: branches, traps and `nop`.
    Concurrent,
    /// One of the two runs, though they are of other kinds.
    Atomic,
    Unpredictable,
}

/// `old` and `new` are as long as the new instruction.
pub fn replacement(arch: Arch, mode: Mode, pc: u64, old: &[u8], new: &[u8]) -> Replacement {
    (isa(arch).replacement)(mode, pc, old, new)
}

impl Cpu {
    /// Whether a page that is mapped twice may lie twice in the instruction cache, so that a flush by one of its
    /// addresses misses the other. That takes a virtual index that reaches above the offset in a page.
    pub fn icache_has_aliases(&self, page_size: u64) -> bool {
        self.virtual_icache_way().is_some_and(|way| way > page_size)
    }

    /// The largest way of a virtually indexed L1 instruction cache, in bytes, from the core's reference manual.
    pub(crate) fn virtual_icache_way(&self) -> Option<u64> {
        const ARM_LIMITED: u32 = 0x41;
        let is_by_arm = matches!(self.arch(), Arch::Aarch64 | Arch::Arm) && self.model.bits(31, 24) == ARM_LIMITED;
        match self.model.bits(15, 4) {
            _ if !is_by_arm => None,
            // Cortex-A5, A7, A53 and A35 have two ways.
            0xc05 | 0xc07 | 0xd03 | 0xd04 => Some(32 << 10),
            // Cortex-A8, A9 and A55 have four.
            0xc08 | 0xc09 | 0xd05 => Some(16 << 10),
            _ => None,
        }
    }
}
