//! Which RV64 instructions may replace each other without a flush.

use trapbox_machine::Mode;

use super::{
    decode::{EBREAK, fetch},
    row::Row,
};
use crate::{Replacement, bits::Bits};

/// Ziccif, which every application profile has, makes the fetch of a naturally aligned instruction atomic.
pub fn replacement(_: Mode, pc: u64, old: &[u8], new: &[u8]) -> Replacement {
    let whole = |bytes: &[u8]| fetch(bytes).filter(|fetched| usize::from(fetched.length) == new.len())?.word;
    let Some(words) = whole(old).zip(whole(new)).map(<[u32; 2]>::from) else { return Replacement::Unpredictable };
    if !pc.is_multiple_of(new.len() as u64) {
        // The halves may mix, which is harmless only if one of them stays.
        let has_one_new_half = old[..2] == new[..2] || old[2..] == new[2..];
        let is_idle = has_one_new_half && words.into_iter().all(does_nothing);
        return if is_idle { Replacement::Equivalent } else { Replacement::Unpredictable };
    }
    if words.into_iter().all(does_nothing) {
        Replacement::Equivalent
    } else if words.into_iter().all(|word| does_nothing(word) || is_branch_or_trap(word)) {
        Replacement::Concurrent
    } else {
        Replacement::Atomic
    }
}

/// JITs keep data in the operands of such instructions.
fn does_nothing(word: u32) -> bool {
    const ADDI: u32 = 0x13;
    // LUI, AUIPC, OP-IMM, OP-IMM-32, OP and OP-32
    let is_pure = matches!(word.bits(6, 0), 0x37 | 0x17 | 0x13 | 0x1b | 0x33 | 0x3b);
    let is_own_copy = word & 0xfff0_707f == ADDI && word.register(7) == word.register(15);
    is_own_copy || is_pure && word.register(7) == 0 && Row::find(word).is_some_and(|row| row.needs(word).is_empty())
}

fn is_branch_or_trap(word: u32) -> bool {
    // BRANCH, JALR and JAL
    matches!(word.bits(6, 0), 0x63 | 0x67 | 0x6f) || word == EBREAK
}
