//! Branch target identification. Every instruction clears BTYPE, but for indirect branches, which set it.

use crate::bits::Bits;

/// Where PSTATE keeps BTYPE.
pub const SHIFT: u32 = 10;
pub const MASK: u64 = 3 << SHIFT;

/// BTYPE after this instruction, which lies in a guarded page or not.
#[inline]
pub fn type_after(word: u32, guarded: bool) -> u8 {
    // br and blr, with or without authentication
    if word & 0xfedf_f000 != 0xd61f_0000 {
        0
    } else if word.bit(21) {
        2
    } else if guarded && !matches!(word.register(5), 16 | 17) {
        3
    } else {
        1
    }
}

/// Whether this instruction may run in a guarded page while BTYPE is `btype`.
#[inline]
pub fn is_landing_pad(word: u32, btype: u8) -> bool {
    match word {
        _ if btype == 0 => true,
        // bti c, and paciasp and pacibsp with SCTLR_EL1.BT0 set, as Linux has it
        0xd503_245f | 0xd503_233f | 0xd503_237f => btype != 3,
        // bti j
        0xd503_249f => btype != 2,
        // bti jc
        0xd503_24df => true,
        // The exceptions of brk and hlt come first.
        _ => matches!(word & 0xffe0_001f, 0xd420_0000 | 0xd440_0000),
    }
}
