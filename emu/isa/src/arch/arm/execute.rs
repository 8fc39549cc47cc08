//! The Arm and Thumb instructions that engines decline.

use trapbox_machine::Arch;

use super::{
    Encoding, PC, condition,
    coprocessor::{READ_COUNTER_FREQUENCY, READ_VIRTUAL_COUNT, system_operation},
    identity::COUNTER_HERTZ,
    multiword::Multiword,
};
use crate::{
    Trap,
    bits::Bits,
    decode::Kind,
    execute::{Step, require_aligned},
};

pub fn execute(step: &mut Step) -> Result<(), Trap> {
    let encoding = Encoding::fetch(step.registers.mode(Arch::Arm), step.bytes).ok_or(Trap::Undefined)?;
    let (flags, it_state) = (step.registers.flags, condition::it_state(step.registers.flags));
    let takes_effect = match encoding {
        Encoding::A32(word) => condition::holds(word >> 28, flags),
        // `bkpt` ignores its IT block.
        Encoding::Thumb16(0xbe00..=0xbeff) => true,
        _ => condition::holds_in_it_block(it_state, flags),
    };
    if takes_effect {
        step.check_legal()?;
        emulate(step, encoding)?;
    }
    step.registers.flags = condition::with_it_state(flags, condition::advanced(it_state));
    Ok(())
}

fn emulate(step: &mut Step, encoding: Encoding) -> Result<(), Trap> {
    match encoding {
        _ if let Some(transfer) = Multiword::decode(encoding).filter(|it| it.is_misaligned(step.registers)) => {
            transfer.execute(step)
        }
        _ if step.decoded.kind != Kind::Special => Err(step.not_emulated()),
        // setend be
        Encoding::A32(0xf101_0200) | Encoding::Thumb16(0xb658) => Err(Trap::NotEmulated(None)),
        Encoding::A32(word) if word & 0x0fb0_0ff0 == 0x0100_0090 => swap(step, word),
        _ if let Some(word) = encoding.as_coprocessor() => match system_operation(word) {
            READ_COUNTER_FREQUENCY => set(step, word, &[(12, COUNTER_HERTZ)]),
            READ_VIRTUAL_COUNT => {
                set(step, word, &[(12, step.ticks(COUNTER_HERTZ)), (16, step.ticks(COUNTER_HERTZ) >> 32)])
            }
            // A barrier.
            _ if step.decoded.needs.is_empty() => Ok(()),
            _ => Err(step.not_emulated()),
        },
        _ => Ok(()),
    }
}

/// Writes each value to the register that the field at that position names.
fn set(step: &mut Step, word: u32, results: &[(u32, u64)]) -> Result<(), Trap> {
    if results.iter().any(|&(field, _)| word.bits(field + 3, field) == PC) {
        return Err(Trap::Undefined);
    }
    for &(field, value) in results {
        step.registers.gpr[word.bits(field + 3, field) as usize] = value & 0xffff_ffff;
    }
    Ok(())
}

fn swap(step: &mut Step, word: u32) -> Result<(), Trap> {
    let registers = [0, 12, 16].map(|field| word.bits(field + 3, field));
    if registers.contains(&PC) {
        return Err(Trap::Undefined);
    }
    let ([new, _, address], size) =
        (registers.map(|n| step.registers.gpr[n as usize]), if word.bit(22) { 1 } else { 4 });
    require_aligned(address, size)?;
    let old = step.load(address, size)?;
    step.store(address, size, new.into())?;
    set(step, word, &[(12, old as u64)])
}
