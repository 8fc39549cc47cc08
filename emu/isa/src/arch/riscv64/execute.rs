//! The RV64 instructions that engines decline.

use trapbox_machine::{Access, MemoryFault, Registers, Reservation};

use super::{
    decode::fetch,
    extensions::{ZABHA, ZCMOP},
    float,
    identity::{BLOCK_SIZE, TIME_HERTZ},
    row::{Effect, Row, immediate},
};
use crate::{
    Trap,
    bits::{Bits, sign_extend, word},
    decode::Kind,
    execute::{Step, require_aligned},
};

pub fn execute(step: &mut Step) -> Result<(), Trap> {
    step.check_legal()?;
    let word = fetch(step.bytes).and_then(|fetched| fetched.word).ok_or(Trap::Undefined)?;
    let row = Row::find(word).ok_or_else(|| step.not_emulated())?;
    let (rs1, rs2) = (step.registers.gpr[word.register(15)], step.registers.gpr[word.register(20)]);
    let constant = row.operands.chars().find_map(|letter| immediate(letter, word));
    let (address, size) = (rs1.wrapping_add_signed(constant.unwrap_or(0)), 1 << word.bits(13, 12));
    let signed = |value: u64| sign_extend(value, 8 * size as u32) as u64;
    let result = match row.effect {
        _ if step.decoded.needs == ZCMOP => None,
        _ if is_failing_store_conditional(step.bytes, step.registers) => Some(fail_to_store(step, address, size)?),
        Effect::Nothing => None,
        Effect::Integer(function) => Some(function(rs1, constant.map_or(rs2, i64::cast_unsigned))),
        Effect::Load if word.bit(14) => Some(step.load(address, size)? as u64),
        Effect::Load => Some(signed(step.load(address, size)? as u64)),
        Effect::Store => step.store(address, size, rs2.into()).map(|()| None)?,
        Effect::Atomic(function) if step.decoded.needs == ZABHA => {
            require_aligned(address, size)?;
            let old = signed(step.load(address, size)? as u64);
            step.store(address, size, function(old, signed(rs2)).into())?;
            Some(old)
        }
        Effect::CompareAndSwap => Some(signed_unless_pair(compare_and_swap(step, word, address)?, word)),
        Effect::ReadTime if step.decoded.kind == Kind::Special => Some(step.ticks(TIME_HERTZ)),
        Effect::CleanBlock => step.load(address, 1).map(|_| None)?,
        Effect::ZeroBlock => {
            step.platform.write(address & !(BLOCK_SIZE - 1), &[0; BLOCK_SIZE as usize]).map(|()| None)?
        }
        Effect::Float(operation) => float::execute(step, operation, word, address)?,
        Effect::Unknown | Effect::Atomic(_) | Effect::ReadTime => return Err(step.not_emulated()),
    };
    if let (Some(result), rd @ 1..) = (result, word.register(7)) {
        step.registers.gpr[rd] = result;
    }
    Ok(())
}

fn is_store_conditional(word: u32) -> bool {
    word & 0xf800_607f == 0x1800_202f
}

pub fn is_failing_store_conditional(bytes: &[u8], registers: &Registers) -> bool {
    let Reservation { address, size, .. } = registers.reservation;
    let is_reserved = |word: u32| size != 0 && address == registers.gpr[word.register(15)];
    word(bytes).is_some_and(|word| is_store_conditional(word) && !is_reserved(word))
}

/// Returns the status of an `sc` that fails. The specification lets none retire that fails the permission checks.
fn fail_to_store(step: &mut Step, address: u64, size: usize) -> Result<u64, Trap> {
    require_aligned(address, size)?;
    let old = step.load(address, size).map_err(|trap| match trap {
        Trap::Memory(fault) => Trap::Memory(MemoryFault { access: Access::Write, ..fault }),
        other => other,
    })?;
    step.store(address, size, old)?;
    step.registers.reservation = Reservation::default();
    Ok(1)
}

fn signed_unless_pair(value: u64, word: u32) -> u64 {
    sign_extend(value, 8 << word.bits(14, 12).min(3)) as u64
}

/// Returns the low part of the old value. The 128-bit form uses pairs of registers, and sets the odd one here.
fn compare_and_swap(step: &mut Step, word: u32, address: u64) -> Result<u64, Trap> {
    let (size, rd) = (1 << word.bits(14, 12), word.register(7));
    require_aligned(address, size)?;
    let gpr = &step.registers.gpr;
    let pair = |n: usize| if n == 0 { 0 } else { u128::from(gpr[n | 1]) << 64 | u128::from(gpr[n]) };
    let (expected, new) = (pair(rd) & u128::MAX >> (128 - 8 * size), pair(word.register(20)));
    let old = step.load(address, size)?;
    // It needs permission to write even where the comparison fails.
    step.store(address, size, if old == expected { new } else { old })?;
    if size == 16 && rd != 0 {
        step.registers.gpr[rd + 1] = (old >> 64) as u64;
    }
    Ok(old as u64)
}
