//! Describes an x86-64 instruction from what iced knows of it.

use iced_x86::{
    CodeSize, ConditionCode, Instruction, InstructionInfoFactory, Mnemonic::*, OpAccess, OpKind, Register, UsedMemory,
};
use trapbox_machine::{Access, Mode};

use super::decode;
use crate::{Condition, Description, Extent, MemoryOperand, Operation};

pub fn describe(_: Mode, bytes: &[u8], description: &mut Description) -> Option<()> {
    let instruction = decode::instruction(bytes, description.address)?;
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(&instruction);
    let written = info.used_registers().iter().filter(|used| is_write(used.access()));
    description.written = written.filter_map(|used| number(used.register())).fold(0, |set, number| set | 1 << number);
    description.memory = info.used_memory().first().and_then(|used| memory(&instruction, used));
    description.operation = operation(&instruction);
    let condition = match instruction.condition_code() {
        _ if instruction.is_loop() || instruction.is_loopcc() || instruction.is_jcx_short() => Condition::Other,
        ConditionCode::None => Condition::Always,
        ConditionCode::e => Condition::Equal,
        ConditionCode::ne => Condition::NotEqual,
        _ => Condition::Other,
    };
    let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
    description.set_branch(condition, is_direct.then(|| instruction.near_branch_target()));
    Some(())
}

fn is_write(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn number(register: Register) -> Option<u8> {
    register.is_gpr().then(|| register.full_register().number() as u8)
}

fn operation(instruction: &Instruction) -> Operation {
    let first = instruction.op0_register();
    match instruction.mnemonic() {
        Nop => Operation::Nop,
        Hlt => Operation::Halt,
        Rdpmc => Operation::ReadPerformanceCounter,
        Lea if instruction.is_ip_rel_memory_operand() => Operation::Address(instruction.ip_rel_memory_address()),
        Mov => instruction.try_immediate(1).map_or(Operation::Other, Operation::MoveConstant),
        Div | Idiv if first.is_gpr32() || first.is_gpr64() => {
            Operation::Divide { divisor: first.number() as u8, bits: 8 * first.size() as u8 }
        }
        _ => Operation::Other,
    }
}

/// `None` where the addresses are in a vector register.
fn memory(instruction: &Instruction, used: &UsedMemory) -> Option<MemoryOperand> {
    if used.vsib_size() != 0 || used.access() == OpAccess::NoMemAccess {
        return None;
    }
    let mnemonic = instruction.mnemonic();
    let is_masked = matches!(used.access(), OpAccess::CondRead | OpAccess::CondWrite | OpAccess::ReadCondWrite)
        || instruction.has_op_mask()
        || matches!(mnemonic, Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq);
    let is_aligned = matches!(mnemonic, Vmovaps | Vmovapd | Vmovdqa | Vmovdqa32 | Vmovdqa64)
        || matches!(mnemonic, Vmovntps | Vmovntpd | Vmovntdq | Vmovntdqa);
    Some(MemoryOperand {
        access: if is_write(used.access()) { Access::Write } else { Access::Read },
        base: number(used.base()),
        index: number(used.index()).map(|index| (index, used.scale().ilog2() as u8)),
        // iced has added rip already.
        offset: used.displacement() as i64,
        is_narrow: used.address_size() == CodeSize::Code32,
        segment: [Register::FS, Register::GS].iter().position(|&segment| segment == used.segment()).map(|n| n as u8),
        extent: Extent::Bytes { size: used.memory_size().size() as u64, is_masked, is_aligned },
    })
}
