//! The Thumb half of arm's decoder.

use trapbox_machine::Bits;

use super::arm::{Indexing, LR, PC, SP, multiple, vector_list, with_pc_writes};
use crate::{
    code::{Effect, Flow, Instruction, gather},
    registers::Index,
};

/// The 32-bit forms of `push` and `pop`, without their registers.
const PUSH: u32 = 0xe92d_0000;
const POP: u32 = 0xe8bd_0000;

pub(super) fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let half = |at: usize| Some(u32::from(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?)));
    let target = |offset: i64| address.wrapping_add_signed(4 + offset) & 0xffff_ffff;
    let (length, flow, effects) = match half(0)? {
        half @ ..0xe800 => (2, narrow_flow(half, target), narrow_effects(half)),
        first => {
            let word = first << 16 | half(2)?;
            (4, wide_flow(word, target), wide_effects(word))
        }
    };
    Some(flow.map_or_else(|| with_pc_writes(length, effects), |flow| Instruction::with_flow(length, flow)))
}

fn narrow_flow(half: u32, target: impl Fn(i64) -> u64) -> Option<Flow> {
    Some(match half {
        0x4770 => Flow::Return(LR),
        0x4700..0x4780 => Flow::Indirect,
        0x4780..0x4800 => Flow::Call(None),
        0xbe00..0xbf00 | 0xde00..0xdf00 => Flow::Stop,
        0xd000..0xde00 => Flow::Branch(target(2 * half.signed_bits(7, 0))),
        0xe000.. => Flow::Jump(target(2 * half.signed_bits(10, 0))),
        // cbz, cbnz
        _ if half & 0xf500 == 0xb100 => Flow::Branch(target(gather(half, &[(9, 9, 6), (7, 3, 1)]).into())),
        _ => return None,
    })
}

fn narrow_effects(half: u32) -> Vec<Effect> {
    let (low_register, byte) = (half.bits(10, 8) as Index, i64::from(half.bits(7, 0)));
    let high_register = gather(half, &[(7, 7, 3), (2, 0, 0)]) as Index;
    match half {
        0x3000..0x3800 => vec![Effect::adjust(low_register, byte)],
        0x3800..0x4000 => vec![Effect::adjust(low_register, -byte)],
        0x4400..0x4500 => vec![Effect::Lose(high_register)],
        0x4600..0x4700 => vec![Effect::Add { to: high_register, from: half.bits(6, 3) as Index, amount: 0 }],
        0xa800..0xb000 => vec![Effect::Add { to: low_register, from: SP, amount: 4 * byte }],
        0xb000..0xb080 => vec![Effect::adjust(SP, 4 * byte)],
        0xb080..0xb100 => vec![Effect::adjust(SP, -4 * (byte & 0x7f))],
        0xb400..0xb600 => multiple(PUSH, half.bits(7, 0) | half.bits(8, 8) << LR),
        0xbc00..0xbe00 => multiple(POP, half.bits(7, 0) | half.bits(8, 8) << PC),
        _ => Vec::new(),
    }
}

fn wide_flow(word: u32, target: impl Fn(i64) -> u64) -> Option<Flow> {
    // The two J bits are inverted unless the sign is set.
    let inversion = if !word.bit(26) { 3 << 22 } else { 0 };
    let far = (gather(word, &[(26, 26, 24), (13, 13, 23), (11, 11, 22), (25, 16, 12), (10, 0, 1)]) ^ inversion)
        .signed_bits(24, 0);
    let near = gather(word, &[(26, 26, 20), (11, 11, 19), (13, 13, 18), (21, 16, 12), (10, 0, 1)]).signed_bits(20, 0);
    Some(match word & 0xf800_d000 {
        // udf.w
        _ if word & 0xfff0_f000 == 0xf7f0_a000 => Flow::Stop,
        // tbb, tbh
        _ if word & 0xfff0_ffe0 == 0xe8d0_f000 => Flow::Indirect,
        0xf000_d000 => Flow::Call(Some(target(far))),
        0xf000_c000 => Flow::Call(Some(target(far) & !3)),
        0xf000_9000 => Flow::Jump(target(far)),
        0xf000_8000 if word.bits(25, 23) != 7 => Flow::Branch(target(near)),
        _ => return None,
    })
}

fn wide_effects(word: u32) -> Vec<Effect> {
    let [base, data, target] = [16, 12, 8].map(|low| word.bits(low + 3, low) as Index);
    let is_load = word.bit(20);
    let bit = |bit| word.bit(bit);
    match word >> 20 {
        0xe88..=0xe8b | 0xe90..=0xe93 => multiple(word, word.bits(15, 0)),
        // ldrd, strd
        0xe80..=0xe9f if bit(22) && (bit(24) || bit(21)) => {
            Indexing::of_arm(word, 4 * word.bits(7, 0)).transfer(is_load, &[data, target], base)
        }
        0xec0..=0xedf => vector_list(word),
        0xf84 | 0xf85 if bit(11) && base != PC => {
            let indexing =
                Indexing { is_before: bit(10), is_up: bit(9), writes_back: bit(8), distance: word.bits(7, 0) };
            indexing.transfer(is_load, &[data], base)
        }
        0xf85 => vec![Effect::Lose(data)],
        0xf8c | 0xf8d => vec![Effect::transfer(is_load, data, base, word.bits(11, 0).into())],
        // With the pc as its target, data processing is a comparison.
        0xea0..=0xebf if target != PC => vec![Effect::Lose(target)],
        0xf00..=0xf7f if target != PC && !bit(15) => vec![with_immediate(word, target, base)],
        _ => Vec::new(),
    }
}

fn with_immediate(word: u32, to: Index, from: Index) -> Effect {
    let plain = gather(word, &[(26, 26, 11), (14, 12, 8), (7, 0, 0)]);
    let expanded = match plain >> 8 {
        pattern @ 0..4 => (plain & 0xff) * [1, 0x0001_0001, 0x0100_0100, 0x0101_0101][pattern as usize],
        _ => (0x80 | plain & 0x7f).rotate_right(plain >> 7),
    };
    let amount = match word.bits(25, 20) {
        0x10 | 0x11 => i64::from(expanded),
        0x1a | 0x1b => -i64::from(expanded),
        0x20 => i64::from(plain),
        0x2a => -i64::from(plain),
        _ => return Effect::Lose(to),
    };
    Effect::Add { to, from, amount }
}
