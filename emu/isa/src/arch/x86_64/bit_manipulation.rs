//! BMI, BMI2, ADX, LZCNT, MOVBE and the locked `neg`. Flags that the manual leaves undefined are cleared.

use iced_x86::Mnemonic::*;

use super::{
    extensions::LZCNT,
    operands::{AF, ARITHMETIC_FLAGS, CF, OF, Operands, PF, RDX, SF, ZF, flag_if},
};
use crate::{Trap, bits::sign_extend};

pub fn execute(operands: &mut Operands) -> Result<(), Trap> {
    match operands.instruction.mnemonic() {
        Andn | Bextr | Blsi | Blsmsk | Blsr | Bzhi => logic(operands),
        Movbe | Pdep | Pext | Rorx | Sarx | Shlx | Shrx => rearrange(operands),
        Adcx => add_with_carry(operands, CF),
        Adox => add_with_carry(operands, OF),
        Mulx => multiply(operands),
        Neg => negate(operands),
        Lzcnt => leading_zeros(operands),
        _ => Err(operands.step.not_emulated()),
    }
}

fn width(operands: &Operands) -> u32 {
    8 * operands.size(0) as u32
}

fn sources(operands: &mut Operands) -> Result<(u64, u64), Trap> {
    Ok((operands.read(1)?, if operands.instruction.op_count() > 2 { operands.read(2)? } else { 0 }))
}

fn low_bits(value: u64, count: u32) -> u64 {
    value & !u64::MAX.unbounded_shl(count)
}

fn logic(operands: &mut Operands) -> Result<(), Trap> {
    let (width, mnemonic, (a, b)) = (width(operands), operands.instruction.mnemonic(), sources(operands)?);
    let (start, length) = (b as u32 & 0xff, b as u32 >> 8 & 0xff);
    let (result, carry) = match mnemonic {
        Andn => (!a & b, false),
        Bextr => (low_bits(a.unbounded_shr(start), length), false),
        Blsi => (a & a.wrapping_neg(), a != 0),
        Blsmsk => (a ^ a.wrapping_sub(1), a == 0),
        Blsr => (a & a.wrapping_sub(1), a == 0),
        _ => (low_bits(a, start), start >= width),
    };
    let negative = mnemonic != Bextr && sign_extend(result, width) < 0;
    operands.set_flags(ARITHMETIC_FLAGS, flag_if(CF, carry) | flag_if(ZF, result == 0) | flag_if(SF, negative));
    operands.write(0, result)
}

fn rearrange(operands: &mut Operands) -> Result<(), Trap> {
    let (width, (a, b)) = (width(operands), sources(operands)?);
    let count = b as u32 % width;
    let selected = (0..width).filter(|position| b >> position & 1 != 0).zip(0..);
    let result = match operands.instruction.mnemonic() {
        Movbe => a.swap_bytes() >> (64 - width),
        Pdep => selected.map(|(to, from)| (a >> from & 1) << to).sum(),
        Pext => selected.map(|(from, to)| (a >> from & 1) << to).sum(),
        Rorx => a >> count | a.unbounded_shl(width - count),
        Sarx => (sign_extend(a, width) >> count) as u64,
        Shlx => a << count,
        _ => a >> count,
    };
    operands.write(0, result)
}

fn add_with_carry(operands: &mut Operands, flag: u64) -> Result<(), Trap> {
    let carry = operands.step.registers.flags & flag != 0;
    let sum = u128::from(operands.read(0)?) + u128::from(operands.read(1)?) + u128::from(carry);
    operands.set_flags(flag, flag_if(flag, sum >> width(operands) != 0));
    operands.write(0, sum as u64)
}

fn negate(operands: &mut Operands) -> Result<(), Trap> {
    if !operands.instruction.has_lock_prefix() {
        return Err(operands.step.not_emulated());
    }
    let (value, width) = (operands.read(0)?, width(operands));
    let result = sign_extend(value.wrapping_neg(), width);
    operands.write(0, result as u64)?;
    let flags = [
        (CF, value != 0),
        (PF, (result as u8).count_ones().is_multiple_of(2)),
        (AF, value & 15 != 0),
        (ZF, value == 0),
        (SF, result < 0),
        (OF, value == 1 << (width - 1)),
    ];
    operands.set_flags(ARITHMETIC_FLAGS, flags.into_iter().map(|(flag, is_set)| flag_if(flag, is_set)).sum());
    Ok(())
}

fn multiply(operands: &mut Operands) -> Result<(), Trap> {
    let product = u128::from(operands.read(2)?) * u128::from(operands.step.registers.gpr[RDX] & operands.mask(0));
    operands.write(1, product as u64)?;
    operands.write(0, (product >> width(operands)) as u64)
}

fn leading_zeros(operands: &mut Operands) -> Result<(), Trap> {
    let source = operands.read(1)?;
    if operands.step.cpu.allowed.contains(LZCNT) {
        let count = source.leading_zeros() - (64 - width(operands));
        operands.set_flags(ARITHMETIC_FLAGS, flag_if(CF, source == 0) | flag_if(ZF, count == 0));
        return operands.write(0, count.into());
    }
    // An older CPU ignores the prefix, and runs `bsr`.
    operands.set_flags(ARITHMETIC_FLAGS, flag_if(ZF, source == 0));
    source.checked_ilog2().map_or(Ok(()), |position| operands.write(0, position.into()))
}
