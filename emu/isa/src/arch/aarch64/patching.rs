//! Which A64 instructions may replace each other without a flush.

use trapbox_machine::Mode;

use super::decode;
use crate::{
    Replacement,
    bits::{Bits, word},
};

const NOP: u32 = 0xd503_201f;
const ISB: u32 = 0xd503_3fdf;

pub fn replacement(_: Mode, _: u64, old: &[u8], new: &[u8]) -> Replacement {
    let both = |is_of_kind: fn(u32) -> bool| [old, new].into_iter().all(|bytes| word(bytes).is_some_and(is_of_kind));
    if both(does_nothing) {
        Replacement::Equivalent
    } else if both(may_change_while_running) {
        Replacement::Concurrent
    } else {
        Replacement::Unpredictable
    }
}

/// JITs keep data in the operands of such instructions.
fn does_nothing(word: u32) -> bool {
    /// Masks and values. Each of these writes only Rd, and takes 31 there for the zero register.
    const PURE: [(u32, u32); 5] = [
        (0x7f80_0000, 0x1280_0000), // MOVN
        (0x5f80_0000, 0x5280_0000), // MOVZ and MOVK
        (0x1f00_0000, 0x1000_0000), // ADR and ADRP
        (0x5f00_0000, 0x0a00_0000), // AND, BIC, ORR and ORN (shifted register)
        (0x3f20_0000, 0x0b00_0000), // ADD and SUB (shifted register)
    ];
    let is_discarded = word.register(0) == 31 && PURE.iter().any(|(mask, value)| word & mask == *value);
    let is_own_copy = word & 0xffe0_ffe0 == 0xaa00_03e0 && word.register(0) == word.register(16);
    let is_valid = || super::text::has_valid_operands(word);
    word == NOP || is_own_copy || is_discarded && is_valid()
}

/// Arm ARM, "Concurrent modification and execution of instructions".
fn may_change_while_running(word: u32) -> bool {
    let is_exception = word & 0xffc0_001c == 0xd400_0000;
    decode::direct_branch(word).is_some() || is_exception || word == NOP || word == ISB
}
