//! The transfers that fault on a misaligned address even where plain loads and stores don't.

use trapbox_machine::{Mode, Registers};

use super::{Encoding, PC, SP};
use crate::{bits::Bits, rules::Alignment};

/// The base register, the offset of the first access from it, and the alignment.
type Rule = (u32, i64, u64);

pub fn alignment(mode: Mode, bytes: &[u8], registers: Option<&Registers>) -> Option<Alignment> {
    let value = |number: u32| registers.map_or(0, |registers| registers.gpr[number as usize]);
    let encoding = Encoding::fetch(mode, bytes)?;
    let (base, offset, multiple_of) = match encoding {
        _ if let Some(word) = encoding.as_coprocessor() => vector(word)?,
        Encoding::A32(word) if word >> 28 == 15 => return None,
        Encoding::A32(word) if word.bits(27, 25) == 4 => multiple(word),
        // ldrd and strd
        Encoding::A32(word) if word & 0x0e10_00d0 == 0x0000_00d0 => {
            let constant = word.bits(11, 8) << 4 | word.bits(3, 0);
            indexed(word, if word.bit(22) { constant } else { value(word.bits(3, 0)) as u32 })
        }
        Encoding::Thumb32(word) if word & 0xfe40_0000 == 0xe800_0000 => multiple(word),
        Encoding::Thumb32(word) if word & 0xfe40_0000 == 0xe840_0000 && word & 0x0120_0000 != 0 => {
            indexed(word, 4 * word.bits(7, 0))
        }
        // lda and stl
        Encoding::A32(word) if word & 0x0fc0_03f0 == 0x0180_0090 => (word.bits(19, 16), 0, 4),
        Encoding::A32(word) if word & 0x0fe0_03f0 == 0x01e0_0090 => (word.bits(19, 16), 0, 2),
        Encoding::Thumb32(word) if word & 0xffe0_00c0 == 0xe8c0_0080 => (word.bits(19, 16), 0, 1 << word.bits(5, 4)),
        Encoding::Thumb16(half) => match half >> 9 {
            // push, pop, stm and ldm
            0x5a => (SP, -4 * i64::from(half.bits(8, 0).count_ones()), 4),
            0x5e => (SP, 0, 4),
            0x60..=0x67 => (half.bits(10, 8), 0, 4),
            _ => return None,
        },
        _ => return None,
    };
    let address = value(base).wrapping_add_signed(offset) & 0xffff_ffff;
    (base != PC).then_some(Alignment { address, multiple_of })
}

fn indexed(word: u32, distance: u32) -> Rule {
    let offset = if word.bit(23) { i64::from(distance) } else { -i64::from(distance) };
    (word.bits(19, 16), if word.bit(24) { offset } else { 0 }, 4)
}

fn multiple(word: u32) -> Rule {
    let size = 4 * i64::from(word.bits(15, 0).count_ones());
    (word.bits(19, 16), [4 - size, 0, -size, 4][word.bits(24, 23) as usize], 4)
}

fn vector(word: u32) -> Option<Rule> {
    if word >> 24 == 0xf4 {
        return stated_alignment(word).map(|size| (word.bits(19, 16), 0, size.into()));
    }
    let is_transfer = word & 0x0e00_0e00 == 0x0c00_0a00 && word.bits(24, 23) != 0 && word >> 28 != 15;
    is_transfer.then(|| indexed(word, 4 * word.bits(7, 0)))
}

/// In bytes: what `vld1` and its kin promise with an operand such as `[r0:128]`.
fn stated_alignment(word: u32) -> Option<u32> {
    if !word.bit(23) {
        return (word.bits(5, 4) != 0).then(|| 4 << word.bits(5, 4));
    }
    let (elements, to_all_lanes) = (word.bits(9, 8) + 1, word.bits(11, 10) == 3);
    let size = if to_all_lanes { word.bits(7, 6) } else { word.bits(11, 10) };
    match (elements, size) {
        (4, 2) if !to_all_lanes => (word.bits(5, 4) != 0).then(|| 4 << word.bits(5, 4)),
        _ if !word.bit(4) => None,
        (4, 2 | 3) => Some(2 << size),
        _ => Some(elements << size),
    }
}
