//! SSE4.2's string comparisons. Unicorn gets the search for a substring wrong at its edges, and can't take a huge length.

use iced_x86::{Instruction, Mnemonic::*};

use super::operands::{ARITHMETIC_FLAGS, CF, OF, Operands, RAX, RCX, RDX, SF, ZF, flag_if};
use crate::{
    Trap,
    bits::{Bits, sign_extend},
};

const SUBSTRING: u32 = 3;

pub fn is_comparison(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Pcmpestri | Pcmpestri64 | Pcmpestrm | Pcmpestrm64 | Pcmpistri | Pcmpistrm)
}

pub fn is_substring_search(instruction: &Instruction) -> bool {
    is_comparison(instruction) && u32::from(instruction.immediate8()).bits(3, 2) == SUBSTRING
}

pub fn execute(operands: &mut Operands) -> Result<(), Trap> {
    let (mnemonic, control) = (operands.instruction.mnemonic(), u32::from(operands.instruction.immediate8()));
    let width = 8 << control.bits(0, 0);
    let count = 128 / width as usize;
    let (pattern, text) = (string(operands, 0, control)?, string(operands, 1, control)?);
    let is_set = |place: usize| {
        let is_inverted = control.bit(4) && (!control.bit(5) || place < text.len());
        matches_at(control.bits(3, 2), (&pattern, &text), place, count) != is_inverted
    };
    let places: Vec<_> = (0..count).filter(|&place| is_set(place)).collect();
    let registers = &mut *operands.step.registers;
    if matches!(mnemonic, Pcmpestri | Pcmpestri64 | Pcmpistri) {
        registers.gpr[RCX] = *if control.bit(6) { places.last() } else { places.first() }.unwrap_or(&count) as u64;
    } else {
        let step = if control.bit(6) { width as usize } else { 1 };
        registers.vector[0] = places.iter().map(|place| ((1_u128 << step) - 1) << (place * step)).sum();
    }
    let found = flag_if(CF, !places.is_empty()) | flag_if(OF, places.first() == Some(&0));
    operands.set_flags(ARITHMETIC_FLAGS, found | flag_if(SF, pattern.len() < count) | flag_if(ZF, text.len() < count));
    Ok(())
}

/// The operand's characters, up to its length or its terminator.
fn string(operands: &mut Operands, operand: u32, control: u32) -> Result<Vec<i64>, Trap> {
    let (vector, width) = (operands.read_vector(operand)?, 8 << control.bits(0, 0));
    let characters = (0..128 / width).map(|place| {
        let bits = (vector >> (place * width)) as u64 & ((1 << width) - 1);
        if control.bit(1) { sign_extend(bits, width) } else { bits as i64 }
    });
    let length = operands.step.registers.gpr[[RAX, RDX][operand as usize]];
    let length = match operands.instruction.mnemonic() {
        Pcmpistri | Pcmpistrm => return Ok(characters.take_while(|&character| character != 0).collect()),
        Pcmpestri64 | Pcmpestrm64 => length as i64,
        _ => sign_extend(length, 32),
    };
    Ok(characters.take(length.unsigned_abs().min(16) as usize).collect())
}

/// `count` is how many characters a register holds.
fn matches_at(operation: u32, (pattern, text): (&[i64], &[i64]), place: usize, count: usize) -> bool {
    let character = text.get(place);
    match operation {
        0 => character.is_some_and(|character| pattern.contains(character)),
        1 => character
            .is_some_and(|character| pattern.chunks_exact(2).any(|ends| (ends[0]..=ends[1]).contains(character))),
        2 => pattern.get(place) == character,
        _ => pattern.iter().zip(place..count).all(|(wanted, place)| text.get(place) == Some(wanted)),
    }
}
