//! Encodings that no assembler emits, and that Unicorn would silently run as something else.

use iced_x86::{Code, Instruction, Mnemonic};

pub fn is_misread(instruction: &Instruction, bytes: &[u8]) -> bool {
    let prefixes = super::encoding::prefixes(bytes);
    let selectors = [0x66, 0xf2, 0xf3].iter().filter(|selector| prefixes.contains(selector)).count();
    let is_vector = |operand| instruction.op_register(operand).is_xmm() || instruction.op_register(operand).is_mm();
    match instruction.mnemonic() {
        // With a REX prefix it takes `ah` for `spl`.
        Mnemonic::Lahf | Mnemonic::Sahf => prefixes.iter().any(|prefix| prefix >> 4 == 4),
        Mnemonic::Enter => instruction.code() == Code::Enterw_imm16_imm8,
        // It sign-extends the count.
        Mnemonic::Ret => instruction.op_count() == 1 && instruction.immediate16() >= 0x8000,
        // It clears the upper half of a register that it doesn't write.
        Mnemonic::Cmpxchg => instruction.op0_register().is_gpr32(),
        // With REX.W it takes the environment for twice as long.
        Mnemonic::Fnsave | Mnemonic::Frstor => prefixes.iter().any(|prefix| prefix >> 3 == 9),
        // CPUs disagree on these.
        Mnemonic::Loope | Mnemonic::Loopne => prefixes.iter().any(|prefix| prefix & 0xfe == 0xf2),
        Mnemonic::Cvtsd2si | Mnemonic::Cvtss2si | Mnemonic::Cvttsd2si | Mnemonic::Cvttss2si => selectors > 1,
        // In the three-byte maps it extends the number of an MMX register.
        _ if instruction.op0_register().is_mm() && matches!(bytes[prefixes.len()..], [0x0f, 0x38 | 0x3a, ..]) => {
            selectors > 0 || prefixes.iter().any(|prefix| prefix & 0xf4 == 0x44)
        }
        // Of several prefixes that select the operation, it obeys the wrong one.
        _ => selectors > 1 && (0..instruction.op_count()).any(is_vector),
    }
}
