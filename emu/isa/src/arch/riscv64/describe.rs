//! Describes an RV64 instruction from its row.

use trapbox_machine::Mode;

use super::{Instruction, Mnemonic::*, csr, decode::fetch, vector};
use crate::{Condition, Description, Extent, MemoryOperand, Operation};

pub fn describe(_: Mode, bytes: &[u8], description: &mut Description) -> Option<()> {
    let fetched = fetch(bytes)?;
    let Some(instruction) = fetched.scalar else {
        description.written = vector::integer_destination(fetched.word).map_or(0, |rd| 1 << rd & !1);
        description.memory = vector::unit_stride_operand(fetched.word);
        return Some(());
    };
    let Instruction { mnemonic, rd, rs1, rs2, immediate, .. } = instruction;
    description.written =
        instruction.integer_destination().map_or(0, |rd| if mnemonic == AmocasQ { 0b11 << rd } else { 1 << rd });
    description.memory = memory(&instruction);
    description.operation = match mnemonic {
        Addi if (rd, rs1, immediate) == (0, 0, 0) => Operation::Nop,
        Auipc => Operation::UpperAddress,
        Csrrs | Csrrc | Csrrsi | Csrrci if is_performance_counter(instruction.csr()) => {
            Operation::ReadPerformanceCounter
        }
        _ => Operation::Other,
    };
    let target = Some(description.address.wrapping_add_signed(immediate));
    match mnemonic {
        Jal => description.set_branch(Condition::Always, target),
        Beq if rs2 == 0 => description.set_branch(Condition::Clear(rs1), target),
        Bne if rs2 == 0 => description.set_branch(Condition::Set(rs1), target),
        Beq | Bne | Blt | Bge | Bltu | Bgeu => description.set_branch(Condition::Other, target),
        _ => {}
    }
    Some(())
}

fn is_performance_counter(number: u16) -> bool {
    (csr::CYCLE..=csr::HPMCOUNTER31).contains(&number) && number != csr::TIME
}

fn memory(instruction: &Instruction) -> Option<MemoryOperand> {
    let is_store = match instruction.mnemonic {
        Lb | Lbu | Lh | Lhu | Lw | Lwu | Ld | Flh | Flw | Fld | Flq | Lr => false,
        Sb | Sh | Sw | Sd | Fsh | Fsw | Fsd | Fsq | Sc | Amocas | AmocasQ => true,
        Amoswap | Amoadd | Amoxor | Amoand | Amoor | Amomin | Amomax | Amominu | Amomaxu => true,
        _ => return None,
    };
    let extent = Extent::Bytes { size: instruction.width().into(), is_masked: false, is_aligned: false };
    Some(MemoryOperand::new(is_store, instruction.rs1, instruction.immediate, extent))
}
