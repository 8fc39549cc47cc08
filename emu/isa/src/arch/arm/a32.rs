//! The A32 instruction set, by the encoding tables of the Arm manual.

use trapbox_machine::BranchKind;

use super::{LR, PC, SP, branch, coprocessor, extensions::*, neon, only, plain, return_or_jump};
use crate::{
    bits::Bits,
    decode::{Decoded, Kind},
    extension::Set,
};

pub fn decode(word: u32) -> Decoded {
    match word.bits(27, 25) {
        _ if word >> 28 == 15 => unconditional(word),
        0 if word & 0x90 == 0x90 => multiply_or_extra_transfer(word),
        0 if word & 0x0190_0080 == 0x0100_0000 => miscellaneous(word),
        // The multiplications of halfwords.
        0 if word & 0x0190_0000 == 0x0100_0000 => plain(Set::NONE),
        // movw and movt
        1 if word & 0x01b0_0000 == 0x0100_0000 => plain(THUMB2),
        // The hints.
        1 if word & 0x01ff_f000 == 0x0120_f000 => plain(Set::NONE),
        1 if word & 0x01f0_0000 == 0x0160_0000 => only(Kind::Privileged),
        0 | 1 => data_processing(word),
        3 if word.bit(4) => media(word),
        2 | 3 if word & 0x0050_f000 == 0x0010_f000 => return_or_jump(word.bits(19, 16) == SP && !word.bit(24)),
        2 | 3 => plain(Set::NONE),
        4 if word.bit(22) => only(Kind::Privileged),
        // An APCS frame is left by loading sp along with pc.
        4 if word.bit(20) && word.bit(PC) => {
            return_or_jump(word.bits(19, 16) == SP || word.bit(SP) && word.bits(19, 16) == 11)
        }
        4 => plain(Set::NONE),
        5 => branch(if word.bit(24) { BranchKind::Call } else { BranchKind::Jump }),
        7 if word.bit(24) => only(Kind::Syscall),
        _ => coprocessor::decode(word),
    }
}

fn data_processing(word: u32) -> Decoded {
    let has_no_result = word.bits(24, 23) == 2;
    if has_no_result || word.bits(15, 12) != PC {
        plain(Set::NONE)
    } else if word.bit(20) {
        // A return from an exception.
        only(Kind::Privileged)
    } else {
        return_or_jump(word & 0x0fff_ffff == 0x01a0_f000 | LR)
    }
}

fn multiply_or_extra_transfer(word: u32) -> Decoded {
    match (word.bits(6, 5), word.bits(24, 20)) {
        // mls
        (0, 0x06) => plain(THUMB2),
        (0, 0x05 | 0x07) => only(Kind::Undefined),
        (0, 0x00..=0x0f) => plain(Set::NONE),
        // swp and swpb, which Linux emulates where the CPU has dropped them.
        (0, 0x10 | 0x14) if word.bits(11, 8) == 0 => plain(Set::NONE),
        // Exclusives, and their kin that acquire and release.
        (0, 0x18..) => plain(V8.when(word.bits(9, 8) != 3)),
        (0, _) => only(Kind::Undefined),
        // ldrht and its kin
        _ => plain(THUMB2.when(!word.bit(24) && word.bit(21))),
    }
}

fn miscellaneous(word: u32) -> Decoded {
    match (word.bits(6, 4), word.bits(22, 21)) {
        // mrs and msr, of the saved status or a banked register.
        (0, _) if word.bit(22) || word.bit(9) => only(Kind::Privileged),
        (0 | 5, _) | (1, 3) => plain(Set::NONE),
        (1 | 2, 1) => return_or_jump(word.bits(3, 0) == LR),
        (3, 1) => branch(BranchKind::IndirectCall),
        (4, 0..=2) => plain(CRC),
        // hlt and bkpt
        (7, 0 | 1) if word >> 28 == 14 => only(Kind::Deliberate),
        // eret, hvc and smc
        (6, 3) | (7, 2 | 3) => only(Kind::Privileged),
        _ => only(Kind::Undefined),
    }
}

fn media(word: u32) -> Decoded {
    match (word.bits(24, 20), word.bits(7, 5)) {
        (0x1f, 7) if word >> 28 == 14 => only(Kind::Deliberate),
        (0x1f, 7) => only(Kind::Undefined),
        // smmls, with pc as its addend
        (0x15, 6 | 7) if word.bits(15, 12) == PC => only(Kind::Undefined),
        (0x11 | 0x13, 0) => plain(IDIV),
        // rbit, sbfx, ubfx, bfi and bfc
        (0x0f, 1) | (0x1a | 0x1b | 0x1e | 0x1f, 2 | 6) | (0x1c | 0x1d, 0 | 4) => plain(THUMB2),
        _ => plain(Set::NONE),
    }
}

fn unconditional(word: u32) -> Decoded {
    let is_preload = word.bits(15, 12) == 15 && word.bits(21, 20) == 1 && !(word.bit(25) && word.bit(4));
    match word.bits(27, 24) {
        // setend
        1 if word & 0xffff_fdff == 0xf101_0000 => plain(Set::NONE),
        // cps, which a program may run to no effect.
        1 if word & 0xfff1_fe20 == 0xf100_0000 => plain(Set::NONE),
        2 | 3 => neon::data_processing(word),
        4 if !word.bit(20) => neon::structure_transfer(word),
        5 if word & 0xffff_ff00 == 0xf57f_f000 => barrier(word),
        // pli
        4 | 6 if is_preload && word.bit(22) => plain(V7),
        // Hints that have no meaning yet.
        4 | 6 if word.bits(22, 20) == 1 && !(word.bit(25) && word.bit(4)) => plain(MP),
        // pld and pldw
        5 | 7 if is_preload => plain(MP.when(!word.bit(22))),
        // srs and rfe
        8 | 9 if word & 0xfe5f_ffe0 == 0xf84d_0500 || word & 0xfe50_ffff == 0xf810_0a00 => only(Kind::Privileged),
        10 | 11 => branch(BranchKind::Call),
        12..=14 => coprocessor::decode(word),
        _ => only(Kind::Undefined),
    }
}

fn barrier(word: u32) -> Decoded {
    match word.bits(7, 0) {
        // clrex
        0x1f => plain(Set::NONE),
        0x40..=0x6f => plain(V7),
        0x70 => plain(SB),
        _ => only(Kind::Undefined),
    }
}
