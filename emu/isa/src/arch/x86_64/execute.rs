//! The x86-64 instructions that engines decline.

use iced_x86::Mnemonic::*;
use trapbox_machine::Exception;

use super::{
    bit_manipulation, decode, encoding, horizontal, identity,
    operands::{ARITHMETIC_FLAGS, CF, Operands, RAX, RBX, RCX, RDX},
    reciprocal, strings, x87, xsave,
};
use crate::{Trap, bits::sign_extend, execute::Step};

pub const GENERAL_PROTECTION: Trap = Trap::Exception(Exception::GeneralProtection);

pub fn execute(step: &mut Step) -> Result<(), Trap> {
    step.check_legal()?;
    let instruction = decode::instruction(step.bytes, step.registers.pc).ok_or(Trap::Undefined)?;
    let operands = &mut Operands { step, instruction };
    let registers = &mut *operands.step.registers;
    match instruction.mnemonic() {
        Pause | Serialize => {}
        Cpuid => {
            let answer = identity::cpuid(operands.step.cpu, registers.gpr[RAX] as u32, registers.gpr[RCX] as u32);
            for (register, value) in [RAX, RBX, RCX, RDX].into_iter().zip(answer) {
                registers.gpr[register] = value.into();
            }
        }
        Rdtsc => operands.set_edx_eax(operands.step.ticks(identity::TSC_HERTZ)),
        Rdtscp => {
            // The number of the processor, as with `rdpid`.
            registers.gpr[RCX] = 0;
            operands.set_edx_eax(operands.step.ticks(identity::TSC_HERTZ));
        }
        Rdpid => operands.write(0, 0)?,
        Rdrand | Rdseed => {
            let value = operands.step.platform.random();
            operands.write(0, value)?;
            operands.set_flags(ARITHMETIC_FLAGS, CF);
        }
        Rdfsbase | Rdgsbase => {
            let base = registers.thread_pointer[usize::from(instruction.mnemonic() == Rdgsbase)];
            operands.write(0, base)?;
        }
        Wrfsbase | Wrgsbase => {
            let base = operands.read(0)?;
            if sign_extend(base, 48) as u64 != base {
                return Err(GENERAL_PROTECTION);
            }
            operands.step.registers.thread_pointer[usize::from(instruction.mnemonic() == Wrgsbase)] = base;
        }
        Clflush | Clflushopt | Clwb => _ = operands.step.load(operands.address(0), 1)?,
        Xgetbv if registers.gpr[RCX] as u32 == 0 => operands.set_edx_eax(xsave::COMPONENTS),
        Xgetbv => return Err(GENERAL_PROTECTION),
        Xsave | Xsave64 | Xsaveopt | Xsaveopt64 => xsave::save(operands, false)?,
        Xsavec | Xsavec64 => xsave::save(operands, true)?,
        Xrstor | Xrstor64 => xsave::restore(operands)?,
        _ if horizontal::is_in_place(&instruction) && instruction.op0_register().is_xmm() => {
            horizontal::execute(&instruction, registers);
        }
        _ if strings::is_comparison(&instruction) => strings::execute(operands)?,
        Rcpps | Rcpss | Rsqrtps | Rsqrtss => reciprocal::execute(operands)?,
        _ if matches!(encoding::opcode(operands.step.bytes), [0xd8..=0xdf, ..]) => x87::execute(operands)?,
        _ => bit_manipulation::execute(operands)?,
    }
    Ok(())
}
