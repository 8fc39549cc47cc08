//! The Thumb instruction set, by the encoding tables of the Arm manual.

use trapbox_machine::BranchKind;

use super::{LR, PC, SP, a32, branch, extensions::*, only, plain, return_or_jump};
use crate::{
    bits::Bits,
    decode::{Decoded, Kind},
    extension::Set,
};

fn with_thumb2(decoded: Decoded) -> Decoded {
    Decoded { needs: decoded.needs | THUMB2, ..decoded }
}

#[inline]
pub fn decode_short(half: u32) -> Decoded {
    let source = half.bits(6, 3);
    match half >> 8 {
        // add and mov, to pc
        0x44 | 0x46 if half & 0x87 == 0x87 => return_or_jump(half.bit(9) && source == LR),
        0x47 if half.bit(7) => branch(BranchKind::IndirectCall),
        0x47 => return_or_jump(source == LR),
        // cbz and cbnz
        0xb1 | 0xb3 | 0xb9 | 0xbb => with_thumb2(branch(BranchKind::Jump)),
        // setend
        0xb6 if half & 0xf7 == 0x50 => plain(Set::NONE),
        // cps
        0xb6 if half & 0xe8 == 0x60 => plain(Set::NONE),
        0xb6..=0xb8 => only(Kind::Undefined),
        // hlt
        0xba if half.bits(7, 6) == 2 => only(Kind::Deliberate),
        0xbd => branch(BranchKind::Return),
        // bkpt and udf
        0xbe | 0xde => only(Kind::Deliberate),
        // it, and the hints
        0xbf => plain(THUMB2),
        0xdf => only(Kind::Syscall),
        0xd0.. => branch(BranchKind::Jump),
        _ => plain(Set::NONE),
    }
}

/// The same instruction in A32, where it is for a coprocessor, VFP or NEON.
#[inline]
pub fn as_coprocessor(word: u32) -> Option<u32> {
    let rest = word & 0x00ff_ffff;
    match word >> 24 {
        0xef => Some(0xf200_0000 | rest),
        0xff => Some(0xf300_0000 | rest),
        0xf9 if !word.bit(20) => Some(0xf400_0000 | rest),
        0xec..=0xee | 0xfc..=0xfe => Some(word),
        _ => None,
    }
}

pub fn decode_long(word: u32) -> Decoded {
    // Before Thumb-2, `bl` and `blx` were pairs of halfwords, with less reach.
    if word & 0xf800_e800 == 0xf000_e800 && word & 0x1001 != 1 {
        return branch(BranchKind::Call);
    }
    with_thumb2(match word >> 24 {
        _ if let Some(word) = as_coprocessor(word) => a32::decode(word),
        0xe8 | 0xe9 => multiple_or_exclusive(word),
        0xf0..=0xf7 if word.bit(15) => branch_or_control(word),
        // A store relative to pc.
        0xf8 if word.bits(20, 16) == PC => only(Kind::Undefined),
        0xf8 | 0xf9 if word.bit(20) && word.bits(15, 12) == PC => load_to_pc(word),
        0xfa if word & 0x00e0_f0c0 == 0x00c0_f080 => plain(CRC),
        // smmls, with pc as its addend
        0xfb if word & 0x00f0_f000 == 0x0060_f000 => only(Kind::Undefined),
        0xfb if word & 0x00d0_00f0 == 0x0090_00f0 => plain(IDIV),
        _ => plain(Set::NONE),
    })
}

fn multiple_or_exclusive(word: u32) -> Decoded {
    match (word.bit(22), word.bits(24, 23)) {
        // srs and rfe
        (false, 0 | 3) if word & 0x001f_ffe0 == 0x000d_c000 || word & 0x0010_ffff == 0x0010_c000 => {
            only(Kind::Privileged)
        }
        (false, 0 | 3) => only(Kind::Undefined),
        (false, _) if word.bit(20) && word.bit(PC) => return_or_jump(word.bits(19, 16) == SP),
        // tbb and tbh
        _ if word & 0xfff0_00e0 == 0xe8d0_0000 => branch(BranchKind::IndirectJump),
        // ldrd and ldrexd, with pc as their first register
        _ if word & 0x0050_f000 == 0x0050_f000 && (word & 0x0120_0000 != 0 || word & 0x0080_0070 == 0x0080_0070) => {
            only(Kind::Undefined)
        }
        // lda, stl and their exclusive forms
        _ => plain(V8.when(word & 0xffe0_0080 == 0xe8c0_0080)),
    }
}

/// Narrower loads to pc are preloads.
fn load_to_pc(word: u32) -> Decoded {
    let base = word.bits(19, 16);
    match (word.bit(24), word.bits(22, 21)) {
        (false, 2) => return_or_jump(base == SP && !word.bit(23) && word.bits(11, 8) == 0xb),
        (false, 1) => plain(MP.when(base != PC)),
        (true, 0) => plain(V7),
        _ => plain(Set::NONE),
    }
}

fn branch_or_control(word: u32) -> Decoded {
    match (word.bit(14), word.bit(12), word.bits(26, 20)) {
        (true, false, _) if word.bit(0) => only(Kind::Undefined),
        (true, ..) => branch(BranchKind::Call),
        (_, true, _) => branch(BranchKind::Jump),
        (.., operation) if operation & 0x38 != 0x38 => branch(BranchKind::Jump),
        // msr and mrs, but not of the saved status or a banked register
        (.., 0x38 | 0x3e) if !word.bit(5) => plain(Set::NONE),
        // cps, and the hints
        (.., 0x3a) => plain(Set::NONE),
        (.., 0x3b) => match word.bits(7, 4) {
            2 | 4..=6 => plain(V7),
            7 => plain(SB),
            _ => only(Kind::Undefined),
        },
        // bxj
        (.., 0x3c) => branch(BranchKind::IndirectJump),
        (.., 0x7f) if word.bit(13) => only(Kind::Deliberate),
        (.., 0x38..=0x3f | 0x7e | 0x7f) => only(Kind::Privileged),
        _ => only(Kind::Undefined),
    }
}
