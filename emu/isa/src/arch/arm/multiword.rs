//! `ldrd`, `strd`, `ldm`, `stm`, `push` and `pop`. The CPU traps where they are misaligned, and Linux then does the
//! transfer word by word (arch/arm/mm/alignment.c).

use trapbox_machine::{Arch, Mode, Registers};

use super::{Encoding, LR, PC, SP};
use crate::{alignment::AlignmentRule, bits::Bits};

pub fn is_fixed_up(bytes: &[u8], registers: &Registers) -> bool {
    let mode = registers.mode(Arch::Arm);
    let is_pc_aligned = mode == Mode::Thumb || registers.pc.is_multiple_of(4);
    let offender = Encoding::fetch(mode, bytes).and_then(rule).and_then(|rule| rule.offender(registers));
    is_pc_aligned && offender.is_some()
}

/// For the address of the first word. `None` for any other instruction.
pub fn rule(encoding: Encoding) -> Option<AlignmentRule> {
    let rule = match encoding {
        Encoding::A32(word) if word >> 28 == 15 => None,
        Encoding::A32(word) if word.bits(27, 25) == 0b100 => multiple(word),
        Encoding::A32(word) if word & 0x0e10_00d0 == 0x0000_00d0 => a32_dual(word),
        Encoding::Thumb32(word) if word & 0xfe40_0000 == 0xe800_0000 => multiple(word),
        Encoding::Thumb32(word) if word & 0xfe40_0000 == 0xe840_0000 && word & 0x0120_0000 != 0 => {
            Some(dual(word, 4 * word.bits(7, 0)))
        }
        Encoding::Thumb16(half) => narrow_multiple(half),
        _ => None,
    };
    rule.filter(|rule| rule.base != Some(PC as u8))
}

fn words_at(base: u32, offset: i64) -> AlignmentRule {
    AlignmentRule { is_narrow: true, ..AlignmentRule::new(base as usize, offset, 4) }
}

/// In bytes. An empty list is no instruction.
fn length(list: u32) -> Option<i64> {
    (list != 0).then(|| 4 * i64::from(list.count_ones()))
}

fn multiple(word: u32) -> Option<AlignmentRule> {
    let length = length(word.bits(15, 0))?;
    // Decrement after, increment after, decrement before, increment before.
    Some(words_at(word.bits(19, 16), [4 - length, 0, -length, 4][word.bits(24, 23) as usize]))
}

fn narrow_multiple(half: u32) -> Option<AlignmentRule> {
    match half >> 9 {
        // push
        0x5a => Some(words_at(SP, -length(half.bits(8, 0))?)),
        // pop
        0x5e => length(half.bits(8, 0)).map(|_| words_at(SP, 0)),
        // stm and ldm
        0x60..=0x67 => length(half.bits(7, 0)).map(|_| words_at(half.bits(10, 8), 0)),
        _ => None,
    }
}

fn a32_dual(word: u32) -> Option<AlignmentRule> {
    let first = word.bits(15, 12);
    match (word.bit(22), word.bits(3, 0)) {
        _ if !first.is_multiple_of(2) || first == LR => None,
        (true, low) => Some(dual(word, word.bits(11, 8) << 4 | low)),
        (false, PC) => None,
        (false, index) => {
            Some(AlignmentRule { index: is_pre_indexed(word).then_some((index as u8, sign(word))), ..dual(word, 0) })
        }
    }
}

fn dual(word: u32, distance: u32) -> AlignmentRule {
    let offset = if is_pre_indexed(word) { i64::from(sign(word)) * i64::from(distance) } else { 0 };
    words_at(word.bits(19, 16), offset)
}

/// The P bit.
fn is_pre_indexed(word: u32) -> bool {
    word.bit(24)
}

/// From the U bit.
fn sign(word: u32) -> i8 {
    if word.bit(23) { 1 } else { -1 }
}
