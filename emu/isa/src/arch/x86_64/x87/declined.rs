//! The x87's ordinary instructions, in the cases that an engine declines: a stack fault, and some stores.

use iced_x86::{Mnemonic::*, OpKind};

use super::unit::{C0, C2, C3, Unit, Value};
use crate::{
    Trap,
    arch::x86_64::{
        encoding::StackUse,
        operands::{ARITHMETIC_FLAGS, CF, Operands, PF, ZF},
    },
    decode::Kind,
};

pub fn execute(unit: &mut Unit, operands: &mut Operands) -> Result<(), Trap> {
    let is_ordinary = operands.step.decoded.kind == Kind::Plain;
    let stack_use = StackUse::of(operands.step.bytes).filter(|_| is_ordinary).ok_or(operands.step.not_emulated())?;
    let (mnemonic, named) = (operands.instruction.mnemonic(), named_register(operands));
    match mnemonic {
        // No manual says what this alias does then.
        Fstpnce if unit.is_empty(0) => return Err(operands.step.not_emulated()),
        Fst | Fstp if operands.instruction.op0_kind() == OpKind::Memory => store(unit, operands)?,
        Fst | Fstp | Fstpnce => {
            let bits = unit.get_bits(0);
            unit.set_bits(named, bits);
        }
        Fxch => {
            let (first, second) = (unit.get_bits(0), unit.get_bits(named));
            unit.set_bits(0, second);
            unit.set_bits(named, first);
        }
        _ if stack_use.faults(unit.state.status, unit.state.in_use) => answer_stack_fault(unit, operands)?,
        _ => return Err(operands.step.not_emulated()),
    }
    (0..operands.instruction.fpu_stack_increment_info().increment()).for_each(|_| unit.pop());
    Ok(())
}

/// The register that an instruction uses besides `st0`, or else that.
fn named_register(Operands { instruction, .. }: &Operands) -> u16 {
    let registers = (0..instruction.op_count()).map(|operand| instruction.op_register(operand));
    let named = registers.filter(|register| register.is_st()).map(|register| register.number() as u16).max();
    named.unwrap_or(matches!(instruction.mnemonic(), Fcompp | Fucompp).into())
}

/// Of a NaN, which is also what an empty register gives.
fn store(unit: &mut Unit, operands: &mut Operands) -> Result<(), Trap> {
    let Value::Nan(bits) = unit.get(0) else { return Err(operands.step.not_emulated()) };
    let size = operands.size(0);
    let narrowed = |fraction_bits: usize| {
        let (sign, fraction) = (1 << (8 * size - 1), u128::from(bits as u64) >> (63 - fraction_bits));
        (sign * (bits >> 79)) | (sign - (1 << (fraction_bits - 1))) | fraction
    };
    let stored = match size {
        4 => narrowed(23),
        8 => narrowed(52),
        _ => bits,
    };
    if unit.is_cancelled() { Ok(()) } else { operands.step.store(operands.address(0), size, stored) }
}

/// Whatever the operation, its result is the indefinite NaN, or "unordered".
fn answer_stack_fault(unit: &mut Unit, operands: &mut Operands) -> Result<(), Trap> {
    let instruction = operands.instruction;
    if let Some(operand) = (0..instruction.op_count()).find(|&operand| instruction.op_kind(operand) == OpKind::Memory) {
        operands.step.load(operands.address(operand), operands.size(operand))?;
    }
    let result = unit.stack_fault();
    match instruction.mnemonic() {
        _ if instruction.fpu_stack_increment_info().increment() < 0 => unit.push(result),
        Fcom | Fcomp | Fcompp | Fucom | Fucomp | Fucompp | Ficom | Ficomp | Ftst => unit.raise(C0 | C2 | C3),
        Fcomi | Fcomip | Fucomi | Fucomip => operands.set_flags(ARITHMETIC_FLAGS, ZF | PF | CF),
        _ if instruction.op0_register().is_st() => unit.set(instruction.op0_register().number() as u16, result),
        _ => unit.set(0, result),
    }
    Ok(())
}
