//! Horizontal sums and differences of one register with itself. Unicorn overwrites lanes before it reads them.

use iced_x86::{Instruction, Mnemonic::*};
use trapbox_machine::Registers;

use crate::bits::sign_extend;

pub fn is_in_place(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Phaddw | Phaddd | Phaddsw | Phsubw | Phsubd | Phsubsw)
        && instruction.op0_register() == instruction.op1_register()
}

/// For an SSE register.
pub fn execute(instruction: &Instruction, registers: &mut Registers) {
    let (mnemonic, register) = (instruction.mnemonic(), &mut registers.vector[instruction.op0_register().number()]);
    let width = if matches!(mnemonic, Phaddd | Phsubd) { 32 } else { 16 };
    let lane = |index: u32| sign_extend((*register >> (index * width)) as u64, width);
    let half = (0..64 / width).fold(0, |half, pair| {
        let (first, second) = (lane(2 * pair), lane(2 * pair + 1));
        let exact = if matches!(mnemonic, Phaddw | Phaddd | Phaddsw) { first + second } else { first - second };
        let result = if matches!(mnemonic, Phaddsw | Phsubsw) { exact.clamp(-0x8000, 0x7fff) } else { exact };
        half | (result as u64 & ((1 << width) - 1)) << (pair * width)
    });
    *register = u128::from(half) << 64 | u128::from(half);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_halves_come_from_the_old_lanes() {
        let phaddd = super::super::decode::instruction(&[0x66, 0x0f, 0x38, 0x02, 0xc0], 0).unwrap();
        let mut registers = Registers::default();
        registers.vector[0] = 8 << 96 | 4 << 64 | 2 << 32 | 1;
        execute(&phaddd, &mut registers);
        assert_eq!(registers.vector[0], 12 << 96 | 3 << 64 | 12 << 32 | 3);
    }
}
