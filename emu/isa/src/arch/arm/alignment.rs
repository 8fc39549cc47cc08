//! The transfers that fault on a misaligned address even where plain loads and stores don't (Arm DDI 0406, A3.2.1).

use trapbox_machine::Mode;

use super::{Encoding, PC, multiword};
use crate::{
    alignment::{AlignmentRule, Rules},
    bits::Bits,
};

pub fn rules(mode: Mode, bytes: &[u8], _: u64) -> Rules {
    let rule = Encoding::fetch(mode, bytes).and_then(rule).filter(|rule| rule.base != Some(PC as u8));
    [rule.map(|rule| AlignmentRule { is_narrow: true, ..rule }), None]
}

fn rule(encoding: Encoding) -> Option<AlignmentRule> {
    match encoding {
        _ if let Some(word) = encoding.as_coprocessor() => vector(word),
        _ if let Some(rule) = multiword::rule(encoding) => Some(rule),
        // ldrex, strex, lda, stl and their kin
        Encoding::A32(word) if word & 0x0f80_00f0 == 0x0180_0090 && word >> 28 != 15 => {
            Some(on_base(word, 0, [4, 8, 1, 2][word.bits(22, 21) as usize]))
        }
        // ldrex and strex of a word
        Encoding::Thumb32(word) if word & 0xffe0_0000 == 0xe840_0000 => {
            Some(on_base(word, (4 * word.bits(7, 0)).into(), 4))
        }
        // The other sizes, lda and stl. The rest of the group is tbb and tbh.
        Encoding::Thumb32(word) if word & 0xffe0_0000 == 0xe8c0_0000 && word.bits(7, 6) != 0 => {
            Some(on_base(word, 0, 1 << word.bits(5, 4)))
        }
        _ => None,
    }
}

fn on_base(word: u32, offset: i64, multiple_of: u32) -> AlignmentRule {
    AlignmentRule::new(word.bits(19, 16) as usize, offset, multiple_of as u8)
}

fn vector(word: u32) -> Option<AlignmentRule> {
    if word >> 24 == 0xf4 {
        return stated_alignment(word).map(|size| on_base(word, 0, size));
    }
    // vldr, vstr, vldm and vstm
    let is_transfer = word & 0x0e00_0e00 == 0x0c00_0a00 && word.bits(24, 23) != 0 && word >> 28 != 15;
    let distance = if word.bit(24) { i64::from(4 * word.bits(7, 0)) } else { 0 };
    is_transfer.then(|| on_base(word, if word.bit(23) { distance } else { -distance }, 4))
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
