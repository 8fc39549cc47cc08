//! Which RV64 instructions may replace each other without a flush.

use trapbox_machine::Mode;

use super::{Instruction, Mnemonic};
use crate::{Replacement, bits::Bits};

/// Ziccif, which every application profile has, makes the fetch of a naturally aligned instruction atomic.
pub fn replacement(_: Mode, pc: u64, old: &[u8], new: &[u8]) -> Replacement {
    let whole = |bytes: &[u8]| Instruction::decode(bytes).filter(|found| usize::from(found.length) == new.len());
    let Some(both) = whole(old).zip(whole(new)).map(<[_; 2]>::from) else { return Replacement::Unpredictable };
    if !pc.is_multiple_of(new.len() as u64) {
        // The halves may mix, which is harmless only if one of them stays.
        let has_one_new_half = old[..2] == new[..2] || old[2..] == new[2..];
        let is_idle = has_one_new_half && both.iter().all(does_nothing);
        return if is_idle { Replacement::Equivalent } else { Replacement::Unpredictable };
    }
    if both.iter().all(does_nothing) {
        Replacement::Equivalent
    } else if both.iter().all(|one| does_nothing(one) || is_branch_or_trap(one)) {
        Replacement::Concurrent
    } else {
        Replacement::Atomic
    }
}

/// JITs keep data in the operands of such instructions.
fn does_nothing(instruction: &Instruction) -> bool {
    let Instruction { mnemonic, rd, rs1, immediate, word, .. } = *instruction;
    // LUI, AUIPC, OP-IMM, OP-IMM-32, OP and OP-32
    let is_pure = matches!(word.bits(6, 0), 0x37 | 0x17 | 0x13 | 0x1b | 0x33 | 0x3b);
    let is_own_copy = mnemonic == Mnemonic::Addi && immediate == 0 && rd == rs1;
    is_own_copy || is_pure && rd == 0 && instruction.row().needs(word).is_empty()
}

fn is_branch_or_trap(instruction: &Instruction) -> bool {
    instruction.branch().is_some() || instruction.mnemonic == Mnemonic::Ebreak
}
