//! Each 16-bit instruction as the 32-bit one that it stands for.

use super::{extensions::*, row::scatter};
use crate::{
    bits::{Bits, sign_extend},
    extension::Set,
};

const RA: u32 = 1;
const SP: u32 = 2;

const ADDI: u32 = 0x13;
const ADD: u32 = 0x33;
const JALR: u32 = 0x67;

fn r_type(bits: u32, rd: u32, rs1: u32, rs2: u32) -> u32 {
    bits | rd << 7 | rs1 << 15 | rs2 << 20
}

/// The immediate goes where `rs2` would.
fn i_type(bits: u32, rd: u32, rs1: u32, immediate: u32) -> u32 {
    r_type(bits, rd, rs1, immediate)
}

fn load(bits: u32, rd: u32, base: u32, offset: u32) -> u32 {
    i_type(bits, rd, base, offset)
}

fn store(bits: u32, source: u32, base: u32, offset: u32) -> u32 {
    r_type(bits, 0, base, source) | scatter(offset, &[(11, 5, 25), (4, 0, 7)])
}

fn signed(half: u32, pieces: &[(u32, u32, u32)], width: u32) -> u32 {
    sign_extend(scatter(half, pieces).into(), width) as u32
}

/// With the extensions that the short form needs beyond those of the long one.
#[inline]
pub fn expand(half: u32) -> Option<(u32, Set)> {
    match half.bits(1, 0) {
        0 => quadrant_0(half),
        1 => quadrant_1(half),
        _ => quadrant_2(half).map(|word| (word, C)),
    }
}

/// `c.mop.n`, which does nothing, and its number.
pub fn may_be_operation(half: u32) -> Option<u32> {
    (half & 0xf8ff == 0x6081).then(|| half.bits(11, 7))
}

fn quadrant_0(half: u32) -> Option<(u32, Set)> {
    let (data, base) = (8 + half.bits(4, 2), 8 + half.bits(9, 7));
    let double = scatter(half, &[(12, 10, 3), (6, 5, 6)]);
    let single = scatter(half, &[(12, 10, 3), (6, 6, 2), (5, 5, 6)]);
    let word = match half.bits(15, 13) {
        0 if half.bits(12, 5) == 0 => return None,
        0 => i_type(ADDI, data, SP, scatter(half, &[(12, 11, 4), (10, 7, 6), (6, 6, 2), (5, 5, 3)])),
        1 => load(0x3007, data, base, double),
        2 => load(0x2003, data, base, single),
        3 => load(0x3003, data, base, double),
        5 => store(0x3027, data, base, double),
        6 => store(0x2023, data, base, single),
        7 => store(0x3023, data, base, double),
        _ => {
            let offset = scatter(half, &[(6, 6, 0), (5, 5, 1)]);
            let word = match (half.bits(12, 10), half.bit(6)) {
                (0, _) => load(0x4003, data, base, offset),
                (1, false) => load(0x5003, data, base, offset),
                (1, true) => load(0x1003, data, base, offset & 2),
                (2, _) => store(0x0023, data, base, offset),
                (3, false) => store(0x1023, data, base, offset),
                _ => return None,
            };
            return Some((word, ZCB));
        }
    };
    Some((word, C))
}

fn quadrant_1(half: u32) -> Option<(u32, Set)> {
    let (rd, immediate) = (half.bits(11, 7), signed(half, &[(12, 12, 5), (6, 2, 0)], 6));
    let word = match half.bits(15, 13) {
        0 => i_type(ADDI, rd, rd, immediate),
        1 if rd != 0 => i_type(0x1b, rd, rd, immediate),
        2 => i_type(ADDI, rd, 0, immediate),
        3 if immediate == 0 => return may_be_operation(half).map(|_| (ADDI, ZCMOP)),
        3 if rd == SP => {
            i_type(ADDI, SP, SP, signed(half, &[(12, 12, 9), (6, 6, 4), (5, 5, 6), (4, 3, 7), (2, 2, 5)], 10))
        }
        3 => 0x37 | rd << 7 | immediate << 12,
        4 => return arithmetic(half, immediate),
        5 => {
            let pieces =
                [(12, 12, 11), (11, 11, 4), (10, 9, 8), (8, 8, 10), (7, 7, 6), (6, 6, 7), (5, 3, 1), (2, 2, 5)];
            0x6f | scatter(signed(half, &pieces, 12), &[(20, 20, 31), (10, 1, 21), (11, 11, 20), (19, 12, 12)])
        }
        6 | 7 => {
            let offset = signed(half, &[(12, 12, 8), (11, 10, 3), (6, 5, 6), (4, 3, 1), (2, 2, 5)], 9);
            r_type(0x63 | half.bits(13, 13) << 12, 0, 8 + half.bits(9, 7), 0)
                | scatter(offset, &[(12, 12, 31), (10, 5, 25), (4, 1, 8), (11, 11, 7)])
        }
        _ => return None,
    };
    Some((word, C))
}

fn arithmetic(half: u32, immediate: u32) -> Option<(u32, Set)> {
    let (rd, rs2) = (8 + half.bits(9, 7), 8 + half.bits(4, 2));
    Some(match (half.bits(11, 10), scatter(half, &[(12, 12, 2), (6, 5, 0)]) as usize) {
        (0, _) => (i_type(0x5013, rd, rd, immediate & 63), C),
        (1, _) => (i_type(0x4000_5013, rd, rd, immediate & 63), C),
        (2, _) => (i_type(0x7013, rd, rd, immediate), C),
        // sub, xor, or, and, subw and addw
        (_, which @ 0..6) => (r_type([0x4000_0033, 0x4033, 0x6033, 0x7033, 0x4000_003b, 0x3b][which], rd, rd, rs2), C),
        (_, 6) => (r_type(0x0200_0033, rd, rd, rs2), ZCB),
        _ => {
            // zext.b, sext.b, zext.h, sext.h, zext.w and not
            let unary = [0x0ff0_7013, 0x6040_1013, 0x0800_403b, 0x6050_1013, 0x0800_003b, 0xfff0_4013];
            (r_type(*unary.get(half.bits(4, 2) as usize)?, rd, rd, 0), ZCB)
        }
    })
}

fn quadrant_2(half: u32) -> Option<u32> {
    let (rd, rs2) = (half.bits(11, 7), half.bits(6, 2));
    let (from_stack, to_stack) =
        (scatter(half, &[(12, 12, 5), (6, 5, 3), (4, 2, 6)]), scatter(half, &[(12, 10, 3), (9, 7, 6)]));
    Some(match half.bits(15, 13) {
        0 => i_type(0x1013, rd, rd, scatter(half, &[(12, 12, 5), (6, 2, 0)])),
        1 => load(0x3007, rd, SP, from_stack),
        2 if rd != 0 => load(0x2003, rd, SP, scatter(half, &[(12, 12, 5), (6, 4, 2), (3, 2, 6)])),
        3 if rd != 0 => load(0x3003, rd, SP, from_stack),
        4 => match (half.bit(12), rd, rs2) {
            (false, 0, 0) => return None,
            (false, _, 0) => i_type(JALR, 0, rd, 0),
            (false, ..) => r_type(ADD, rd, 0, rs2),
            (true, 0, 0) => super::decode::EBREAK,
            (true, _, 0) => i_type(JALR, RA, rd, 0),
            (true, ..) => r_type(ADD, rd, rd, rs2),
        },
        5 => store(0x3027, rs2, SP, to_stack),
        6 => store(0x2023, rs2, SP, scatter(half, &[(12, 9, 2), (8, 7, 6)])),
        7 => store(0x3023, rs2, SP, to_stack),
        _ => return None,
    })
}
