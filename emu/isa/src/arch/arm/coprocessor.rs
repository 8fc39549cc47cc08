//! The coprocessor space: VFP, the system registers, and what Armv8 has added there.

use super::{extensions::*, neon, only, plain};
use crate::{
    bits::Bits,
    decode::{Decoded, Kind},
    extension::Set,
};

/// `mrc` and `mrrc`, without their condition and their registers.
const READ_COUNTER_FREQUENCY: u32 = 0x0e1e_0f10;
const READ_VIRTUAL_COUNT: u32 = 0x0c50_0f1e;

pub fn decode(word: u32) -> Decoded {
    let is_unconditional = word >> 28 == 15;
    let needs = match word.bits(11, 8) {
        8 | 12 | 13 if is_unconditional => neon::three_register_extension(word).map(|row| row.needs),
        9..=11 if is_unconditional => unconditional_float(word),
        9..=11 if word.bits(27, 25) == 6 => transfer(word),
        10 if word & 0x0fe0_0010 == 0x0ee0_0010 && word.bits(19, 16) != 1 => return only(Kind::Privileged),
        9..=11 if word.bit(4) => register_move(word),
        9..=11 => arithmetic(word),
        14 | 15 if !is_unconditional => return system(word),
        _ => None,
    };
    needs.map_or(only(Kind::Undefined), plain)
}

/// The instruction's bits without those that differ between uses of one system register.
fn system_operation(word: u32) -> u32 {
    word & if word.bit(25) { 0x0fff_0fff } else { 0x0ff0_0fff }
}

fn system(word: u32) -> Decoded {
    match system_operation(word) {
        // The two thread registers, of which a program may write one.
        0x0e1d_0f70 | 0x0e1d_0f50 | 0x0e0d_0f50 => plain(Set::NONE),
        // The barriers of ARMv6, which Linux keeps working.
        0x0e07_0f95 | 0x0e07_0f9a | 0x0e07_0fba => plain(Set::NONE),
        READ_COUNTER_FREQUENCY | READ_VIRTUAL_COUNT => plain(TIMER),
        _ if word & 0x0f00_0010 == 0x0e00_0010 || word & 0x0fe0_0000 == 0x0c40_0000 => only(Kind::Privileged),
        _ => only(Kind::Undefined),
    }
}

// The bits that select the upper sixteen of the double registers, for each operand.
const D: u32 = 1 << 22;
const N: u32 = 1 << 7;
const M: u32 = 1 << 5;

/// What the precision needs, given the operands that have it.
fn precision(word: u32, operands: u32) -> Set {
    match word.bits(9, 8) {
        1 => FULLFP16,
        size => VFP | D32.when(size == 3 && word & operands != 0),
    }
}

fn transfer(word: u32) -> Option<Set> {
    let is_half = word.bits(9, 8) == 1;
    match word.bits(24, 21) {
        // vldr and vstr
        mode if mode & 0b1001 == 0b1000 => Some(precision(word, D)),
        _ if is_half => None,
        // vmov, of two core registers
        0b0010 => Some(precision(word, M)),
        // vldm and vstm
        0b0100..=0b0111 | 0b1001 | 0b1011 => {
            Some(precision(word, D) | D32.when(word.bit(8) && word.bits(15, 12) + word.bits(7, 1) > 16))
        }
        _ => None,
    }
}

fn register_move(word: u32) -> Option<Set> {
    match (word.bits(9, 8), word.bits(23, 21)) {
        (3, 0 | 1) if word.bits(6, 5) == 0 => Some(precision(word, N)),
        // vdup, and vmov of a byte or a halfword
        (3, _) => Some(NEON),
        (_, 0) | (2, 7) => Some(precision(word, 0)),
        _ => None,
    }
}

fn arithmetic(word: u32) -> Option<Set> {
    let (is_double, is_half) = (word.bits(9, 8) == 3, word.bits(9, 8) == 1);
    let (needs, operands) = match (word.bits(23, 20) & 0b1011, word.bits(19, 16)) {
        (0b1000, _) if word.bit(6) => return None,
        (0b0000..=0b1000, _) => (VFP, D | N | M),
        (0b1001 | 0b1010, _) => (VFPV4, D | N | M),
        // vmov of a constant
        _ if !word.bit(6) => (VFPV3, D),
        (_, 0) if is_half && !word.bit(7) => return None,
        (_, 0 | 1 | 4) => (VFP, D | M),
        (_, 3) if is_half => return Some(BF16),
        (_, 2) if is_half => return None,
        // vcvtb and vcvtt
        (_, 2 | 3) => (if is_double { FP_ARMV8 } else { FP16 }, if word.bit(16) { M } else { D }),
        (_, 5 | 8) => (VFP, D),
        (_, 7) if word.bit(7) && is_half => return None,
        // Between single and double.
        (_, 7) if word.bit(7) => (VFP | D32.when(!is_double && word & D != 0), M),
        (_, 6 | 7) => (FP_ARMV8, D | M),
        (_, 9) if is_double && word.bit(7) => (JSCVT, M),
        (_, 9) => return None,
        (_, 12 | 13) => (VFP, M),
        // To and from fixed point.
        _ => (VFPV3, D),
    };
    Some(needs | precision(word, operands))
}

fn unconditional_float(word: u32) -> Option<Set> {
    let operands = match word.bits(23, 20) & 0b1011 {
        _ if word & 0x0f00_0010 != 0x0e00_0000 => return None,
        // vsel
        0b0000..=0b0011 if !word.bit(6) => D | N | M,
        // vmaxnm and vminnm
        0b1000 => D | N | M,
        // vmovx and vins
        0b1011 if word & 0x000f_0340 == 0x0000_0240 => return Some(FULLFP16),
        // vrint and vcvt with a rounding mode of their own
        0b1011 if word & 0x000c_00c0 == 0x0008_0040 => D | M,
        0b1011 if word & 0x000c_0040 == 0x000c_0040 => M,
        _ => return None,
    };
    Some(FP_ARMV8 | precision(word, operands))
}
