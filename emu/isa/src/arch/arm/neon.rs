//! Which NEON instructions need more than NEON.

use super::{PC, extensions::*, only, plain};
use crate::{
    bits::Bits,
    decode::{Decoded, Kind},
    extension::Set,
};

pub fn data_processing(word: u32) -> Decoded {
    let (opcode, size) = (word.bits(11, 8), word.bits(21, 20));
    if word & 0x01a0_0f10 == 0x0120_0d10 || word & 0x0180_0f50 == 0x0180_0d00 && size != 3 {
        // The holes beside the floating-point `vmul` and beside `vqdmull`.
        return only(Kind::Undefined);
    }
    let more = match (word.bit(23), word.bit(4)) {
        (false, _) => three_of_one_length(word),
        // Conversions to and from fixed point, unless it is an immediate.
        (true, true) => FULLFP16.when(matches!(opcode, 12 | 13) && word.bits(21, 19) != 0),
        _ if size == 3 => two_registers(word).when(word.bit(24) && !word.bit(11)),
        // By a scalar.
        _ if word.bit(6) => RDMA.when(opcode >= 14) | FULLFP16.when(matches!(opcode, 1 | 5 | 9) && size == 1),
        // vmull.p64
        _ => AES.when(opcode == 14 && size == 2),
    };
    plain(NEON | more)
}

/// `vld1` and its kin. A base of pc and a list that goes past `d31` are unpredictable.
pub fn structure_transfer(word: u32) -> Decoded {
    let (first, elements) = (word.bits(22, 22) << 4 | word.bits(15, 12), word.bits(9, 8) + 1);
    let span = match word.bits(11, 10) {
        _ if !word.bit(23) => [4, 7, 4, 4, 3, 5, 3, 1, 2, 3, 2].get(word.bits(11, 8) as usize).copied().unwrap_or(1),
        3 if elements == 1 => 1 + word.bits(5, 5),
        size => 1 + (elements - 1) * (1 + [0, word.bits(5, 5), word.bits(6, 6), word.bits(5, 5)][size as usize]),
    };
    let aligns_three = word.bit(23) && elements == 3 && word.bit(4);
    if word.bits(19, 16) == PC || first + span > 32 || aligns_three { only(Kind::Undefined) } else { plain(NEON) }
}

fn three_of_one_length(word: u32) -> Set {
    let half = FULLFP16.when(word.bit(20));
    match (word.bits(11, 8), word.bit(4), word.bit(24)) {
        (11 | 12, true, true) => RDMA,
        (12, true, false) => VFPV4 | half,
        (12, false, _) => SHA2,
        (15, true, true) => FP_ARMV8 | half,
        (13.., ..) => half,
        _ => Set::NONE,
    }
}

fn two_registers(word: u32) -> Set {
    let half = FULLFP16.when(word.bits(19, 18) == 1);
    match (word.bits(17, 16), word.bits(10, 7)) {
        (0, 6 | 7) => AES,
        (1, 5) | (2, 7) => SHA2,
        (2, 12) if word.bit(6) => BF16,
        (2, 12 | 14) => FP16,
        (2, 8..) | (3, ..8) => FP_ARMV8 | half,
        (1, 8..) | (3, 10..) => half,
        _ => Set::NONE,
    }
}

/// An instruction that Armv8 has put in the coprocessor space.
pub struct Extension {
    mask: u32,
    bits: u32,
    pub name: &'static str,
    pub needs: Set,
}

pub fn three_register_extension(word: u32) -> Option<&'static Extension> {
    const fn row(mask: u32, bits: u32, name: &'static str, needs: Set) -> Extension {
        Extension { mask, bits, name, needs }
    }
    const COMPLEX_HALF: Set = Set::of(&[FCMA, FULLFP16]);
    static ROWS: &[Extension] = &[
        row(0xfe30_0f10, 0xfc20_0800, "vcmla.f16", COMPLEX_HALF),
        row(0xfe30_0f10, 0xfc30_0800, "vcmla.f32", FCMA),
        row(0xfeb0_0f10, 0xfc80_0800, "vcadd.f16", COMPLEX_HALF),
        row(0xfeb0_0f10, 0xfc90_0800, "vcadd.f32", FCMA),
        row(0xff80_0f10, 0xfe00_0800, "vcmla.f16", COMPLEX_HALF),
        row(0xff80_0f10, 0xfe80_0800, "vcmla.f32", FCMA),
        row(0xfdb0_0f10, 0xfc20_0d00, "vsdot.s8", DOTPROD),
        row(0xfdb0_0f10, 0xfc20_0d10, "vudot.u8", DOTPROD),
        row(0xffb0_0f10, 0xfc20_0810, "vfmal.f16", FP16FML),
        row(0xffb0_0f10, 0xfca0_0810, "vfmsl.f16", FP16FML),
        row(0xffb0_0f10, 0xfe00_0810, "vfmal.f16", FP16FML),
        row(0xffb0_0f10, 0xfe10_0810, "vfmsl.f16", FP16FML),
        row(0xfdb0_0f10, 0xfc00_0d00, "vdot.bf16", BF16),
        row(0xffb0_0f50, 0xfc00_0c40, "vmmla.bf16", BF16),
        row(0xfdb0_0f50, 0xfc30_0810, "vfmab.bf16", BF16),
        row(0xfdb0_0f50, 0xfc30_0850, "vfmat.bf16", BF16),
        row(0xffb0_0f50, 0xfc20_0c40, "vsmmla.s8", I8MM),
        row(0xffb0_0f50, 0xfc20_0c50, "vummla.u8", I8MM),
        row(0xffb0_0f50, 0xfca0_0c40, "vusmmla.s8", I8MM),
        row(0xffb0_0f10, 0xfca0_0d00, "vusdot.s8", I8MM),
        row(0xffb0_0f10, 0xfe80_0d00, "vusdot.s8", I8MM),
        row(0xffb0_0f10, 0xfe80_0d10, "vsudot.u8", I8MM),
    ];
    ROWS.iter().find(|row| word & row.mask == row.bits)
}
