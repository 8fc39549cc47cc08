//! Operands and flags of an instruction that is being emulated.

use iced_x86::{Instruction, OpKind, Register};
use trapbox_machine::Registers;

use crate::{Trap, execute::Step};

pub const RAX: usize = 0;
pub const RCX: usize = 1;
pub const RDX: usize = 2;
pub const RBX: usize = 3;

pub const CF: u64 = 1;
pub const PF: u64 = 1 << 2;
pub const AF: u64 = 1 << 4;
pub const ZF: u64 = 1 << 6;
pub const SF: u64 = 1 << 7;
pub const OF: u64 = 1 << 11;
pub const ARITHMETIC_FLAGS: u64 = CF | PF | AF | ZF | SF | OF;

/// Of a memory operand, in an instruction that was decoded at its own address.
pub fn address(instruction: &Instruction, operand: u32, registers: &Registers) -> u64 {
    let value = |register: Register, _, _| {
        Some(match register {
            Register::FS => registers.thread_pointer[0],
            Register::GS => registers.thread_pointer[1],
            _ if register.is_gpr() => registers.gpr[register.full_register().number()],
            _ => 0,
        })
    };
    instruction.virtual_address(operand, 0, value).unwrap_or(0)
}

/// A register operand has 16, 32 or 64 bits.
pub struct Operands<'a, 'b> {
    pub step: &'a mut Step<'b>,
    pub instruction: Instruction,
}

impl Operands<'_, '_> {
    pub fn address(&self, operand: u32) -> u64 {
        address(&self.instruction, operand, self.step.registers)
    }

    /// In bytes.
    pub fn size(&self, operand: u32) -> usize {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self.instruction.op_register(operand).size(),
            _ => self.instruction.memory_size().size(),
        }
    }

    pub fn mask(&self, operand: u32) -> u64 {
        u64::MAX >> (64 - 8 * self.size(operand))
    }

    pub fn read(&mut self, operand: u32) -> Result<u64, Trap> {
        Ok(match self.instruction.op_kind(operand) {
            OpKind::Register => {
                self.step.registers.gpr[self.instruction.op_register(operand).number()] & self.mask(operand)
            }
            OpKind::Memory => self.step.load(self.address(operand), self.size(operand))? as u64,
            _ => self.instruction.immediate8().into(),
        })
    }

    /// An SSE register, or memory.
    pub fn read_vector(&mut self, operand: u32) -> Result<u128, Trap> {
        match self.instruction.op_kind(operand) {
            OpKind::Memory => self.step.load(self.address(operand), self.size(operand)),
            _ => Ok(self.step.registers.vector[self.instruction.op_register(operand).number()]),
        }
    }

    pub fn write(&mut self, operand: u32, value: u64) -> Result<(), Trap> {
        let (size, mask) = (self.size(operand), self.mask(operand));
        if self.instruction.op_kind(operand) == OpKind::Memory {
            return self.step.store(self.address(operand), size, value.into());
        }
        let register = &mut self.step.registers.gpr[self.instruction.op_register(operand).number()];
        let kept = if size == 2 { *register & !mask } else { 0 };
        *register = kept | value & mask;
        Ok(())
    }

    pub fn set_flags(&mut self, affected: u64, values: u64) {
        self.step.registers.flags = self.step.registers.flags & !affected | values;
    }

    pub fn edx_eax(&self) -> u64 {
        let gpr = &self.step.registers.gpr;
        gpr[RDX] << 32 | gpr[RAX] & 0xffff_ffff
    }

    pub fn set_edx_eax(&mut self, value: u64) {
        (self.step.registers.gpr[RDX], self.step.registers.gpr[RAX]) = (value >> 32, value & 0xffff_ffff);
    }
}

pub fn flag_if(flag: u64, condition: bool) -> u64 {
    flag * u64::from(condition)
}
