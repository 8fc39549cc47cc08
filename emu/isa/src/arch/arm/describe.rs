//! Describes an A32 or Thumb instruction from its fields. The groups are those of the ARMv7-A Architecture Reference
//! Manual, chapters A5 and A6.

use trapbox_machine::Mode;

use super::Encoding;
use crate::{
    Condition, Description, Operation,
    bits::{Bits, sign_extend},
};

const SP: u32 = 1 << 13;
const LR: u32 = 1 << 14;
const PC: u32 = 1 << 15;

pub fn describe(mode: Mode, bytes: &[u8], description: &mut Description) -> Option<()> {
    let encoding = Encoding::fetch(mode, bytes)?;
    let pc = (description.address as u32).wrapping_add(if mode == Mode::Thumb { 4 } else { 8 });
    let (operation, written) = match encoding {
        Encoding::A32(word) => (a32_operation(word, pc & !3), written_by_a32(word)),
        Encoding::Thumb16(half) => (short_operation(half, pc & !3), written_by_short(half)),
        Encoding::Thumb32(word) => (long_operation(word, pc & !3), written_by_long(word)),
    };
    description.operation = operation;
    description.written = written & !PC;
    if let Some(branch) = &mut description.branch {
        branch.condition = branch_condition(encoding);
        if let Some((offset, target_mode)) = direct_branch(encoding) {
            let from = if target_mode == Mode::Standard { pc & !3 } else { pc };
            branch.target = Some(displaced(from, offset));
            branch.mode = target_mode;
        }
    }
    Some(())
}

fn displaced(pc: u32, offset: i64) -> u64 {
    pc.wrapping_add(offset as u32).into()
}

fn signed_if(is_added: bool, distance: u32) -> i64 {
    if is_added { distance.into() } else { -i64::from(distance) }
}

/// `b<c>.w`, whose last two conditions encode other instructions.
fn is_long_conditional(word: u32) -> bool {
    word & 0xf800_d000 == 0xf000_8000 && word.bits(25, 23) != 0b111
}

fn branch_condition(encoding: Encoding) -> Condition {
    let cond = match encoding {
        Encoding::A32(word) => word.bits(31, 28),
        Encoding::Thumb16(half @ 0xd000..=0xddff) => half.bits(11, 8),
        // cbz and cbnz
        Encoding::Thumb16(half) if half & 0xf500 == 0xb100 => {
            let register = half.bits(2, 0) as u8;
            return if half.bit(11) { Condition::Set(register) } else { Condition::Clear(register) };
        }
        Encoding::Thumb32(word) if is_long_conditional(word) => word.bits(25, 22),
        _ => return Condition::Always,
    };
    match cond {
        0b0000 => Condition::Equal,
        0b0001 => Condition::NotEqual,
        0b1110 | 0b1111 => Condition::Always,
        _ => Condition::Other,
    }
}

/// The distance from pc, and the instruction set there.
fn direct_branch(encoding: Encoding) -> Option<(i64, Mode)> {
    let thumb = |offset: u32, width| Some((sign_extend(offset.into(), width), Mode::Thumb));
    match encoding {
        // blx, and b and bl
        Encoding::A32(word) if word.bits(31, 25) == 0b111_1101 => {
            thumb(word.bits(23, 0) << 2 | word.bits(24, 24) << 1, 26)
        }
        Encoding::A32(word) if word.bits(27, 25) == 0b101 => Some((word.signed_bits(23, 0) << 2, Mode::Standard)),
        // b<c>, b, and cbz and cbnz
        Encoding::Thumb16(half @ 0xd000..=0xddff) => thumb(half.bits(7, 0) << 1, 9),
        Encoding::Thumb16(half @ 0xe000..=0xe7ff) => thumb(half.bits(10, 0) << 1, 12),
        Encoding::Thumb16(half) if half & 0xf500 == 0xb100 => thumb(half.bits(9, 9) << 6 | half.bits(7, 3) << 1, 8),
        Encoding::Thumb32(word) if is_long_conditional(word) => {
            let top = word.bits(26, 26) << 2 | word.bits(11, 11) << 1 | word.bits(13, 13);
            thumb(top << 18 | word.bits(21, 16) << 12 | word.bits(10, 0) << 1, 21)
        }
        // b.w, bl and blx
        Encoding::Thumb32(word) if word & 0xf800_8000 == 0xf000_8000 && word & 0x5000 != 0 => {
            let as_sign = |bit| u32::from(word.bit(bit) == word.bit(26));
            let top = word.bits(26, 26) << 2 | as_sign(13) << 1 | as_sign(11);
            let offset = top << 22 | word.bits(25, 16) << 12 | word.bits(10, 0) << 1;
            Some((sign_extend(offset.into(), 25), if word.bit(12) { Mode::Thumb } else { Mode::Standard }))
        }
        _ => None,
    }
}

/// A load whose bit 23, `U`, tells the direction.
fn literal(word: u32, pc: u32, distance: u32, size: u8) -> Operation {
    Operation::LoadLiteral { address: displaced(pc, signed_if(word.bit(23), distance)), size }
}

/// `vldr` from pc, and `mrc` of PMCCNTR, which A32 and Thumb encode alike.
fn coprocessor_operation(word: u32, pc: u32) -> Operation {
    match word {
        _ if word & 0x0f3f_0e00 == 0x0d1f_0a00 => literal(word, pc, 4 * word.bits(7, 0), 4 << word.bits(8, 8)),
        _ if word & 0x0fff_0fff == 0x0e19_0f1d => Operation::ReadPerformanceCounter,
        _ => Operation::Other,
    }
}

fn a32_operation(word: u32, pc: u32) -> Operation {
    let is = |mask: u32, bits: u32| word & mask == bits;
    let constant = word.bits(7, 0).rotate_right(2 * word.bits(11, 8));
    let split_distance = word.bits(11, 8) << 4 | word.bits(3, 0);
    match word {
        0xf000_0000.. => Operation::Other,
        // nop, and `mov r0, r0`
        0xe320_f000 | 0xe1a0_0000 => Operation::Nop,
        // adr, forwards and backwards
        _ if is(0x0fef_0000, 0x028f_0000) => Operation::Address(displaced(pc, signed_if(true, constant))),
        _ if is(0x0fef_0000, 0x024f_0000) => Operation::Address(displaced(pc, signed_if(false, constant))),
        _ if is(0x0fef_0010, 0x008f_0000) || is(0x0fe0_001f, 0x0080_000f) => Operation::AddPc,
        // ldr, ldrb, ldrd, ldrsb, and ldrh and ldrsh
        _ if is(0x0f7f_0000, 0x051f_0000) => literal(word, pc, word.bits(11, 0), 4),
        _ if is(0x0f7f_0000, 0x055f_0000) => literal(word, pc, word.bits(11, 0), 1),
        _ if is(0x0f7f_00f0, 0x014f_00d0) => literal(word, pc, split_distance, 8),
        _ if is(0x0f7f_00f0, 0x015f_00d0) => literal(word, pc, split_distance, 1),
        _ if is(0x0f7f_00b0, 0x015f_00b0) => literal(word, pc, split_distance, 2),
        _ => coprocessor_operation(word, pc),
    }
}

fn short_operation(half: u32, pc: u32) -> Operation {
    let address = displaced(pc, (4 * half.bits(7, 0)).into());
    match half {
        // nop, and `mov r8, r8`
        0xbf00 | 0x46c0 => Operation::Nop,
        0xbf00..=0xbfff if half.bits(3, 0) != 0 => Operation::IfThen { count: 4 - half.trailing_zeros() as u8 },
        0x4800..=0x4fff => Operation::LoadLiteral { address, size: 4 },
        0xa000..=0xa7ff => Operation::Address(address),
        _ if half & 0xff78 == 0x4478 => Operation::AddPc,
        _ => Operation::Other,
    }
}

fn long_operation(word: u32, pc: u32) -> Operation {
    let is = |mask: u32, bits: u32| word & mask == bits;
    let constant = word.bits(26, 26) << 11 | word.bits(14, 12) << 8 | word.bits(7, 0);
    let is_preload = word.bits(15, 12) == 15 && word.bits(22, 21) < 2;
    match word {
        0xf3af_8000 => Operation::Nop,
        // adr, forwards and backwards
        _ if is(0xfbff_8000, 0xf20f_0000) => Operation::Address(displaced(pc, signed_if(true, constant))),
        _ if is(0xfbff_8000, 0xf2af_0000) => Operation::Address(displaced(pc, signed_if(false, constant))),
        // ldr and its narrower kin, and ldrd
        _ if is(0xfe1f_0000, 0xf81f_0000) && !is_preload => literal(word, pc, word.bits(11, 0), 1 << word.bits(22, 21)),
        _ if is(0xff7f_0000, 0xe95f_0000) => literal(word, pc, 4 * word.bits(7, 0), 8),
        _ if is(0xffff_ffe0, 0xe8df_f000) => Operation::TableBranch { entry_size: 1 << word.bits(4, 4) },
        0xec00_0000..=0xeeff_ffff => coprocessor_operation(word, pc),
        _ => Operation::Other,
    }
}

/// The set of the register whose four bits start at `low`.
fn register(word: u32, low: u32) -> u32 {
    1 << word.bits(low + 3, low)
}

fn only_if(condition: bool, set: u32) -> u32 {
    if condition { set } else { 0 }
}

/// `ldm` and `stm`, which A32 and Thumb encode alike.
fn written_by_multiple(word: u32) -> u32 {
    only_if(word.bit(20), word.bits(15, 0)) | only_if(word.bit(21), register(word, 16))
}

/// NEON's loads and stores of elements, likewise.
fn written_by_elements(word: u32) -> u32 {
    only_if(register(word, 0) != PC, register(word, 16))
}

/// The instructions of coprocessors and VFP, likewise.
fn written_by_coprocessor(word: u32) -> u32 {
    match word.bits(25, 21) {
        // mrrc and mcrr
        0b00010 => only_if(word.bit(20), register(word, 12) | register(word, 16)),
        // ldc and stc
        ..=0b01111 => only_if(word.bit(21), register(word, 16)),
        // mrc
        0b10000..=0b10111 => only_if(word.bit(4) && word.bit(20), register(word, 12)),
        _ => 0,
    }
}

fn written_by_a32(word: u32) -> u32 {
    let rd = register(word, 12);
    let rn = register(word, 16);
    let written_back = only_if(!word.bit(24) || word.bit(21), rn);
    // The opcodes of the comparisons encode other instructions where they would set no flags.
    let is_comparison = word.bits(24, 23) == 0b10;
    match word.bits(27, 25) {
        0b101 if word.bits(31, 28) == 0b1111 => LR,
        _ if word & 0xff10_0000 == 0xf400_0000 => written_by_elements(word),
        _ if word.bits(31, 28) == 0b1111 => 0,
        // mul, mla and mls, and the long products
        0b000 if word.bits(7, 4) == 0b1001 && !word.bit(24) => {
            rn | only_if(word.bit(23) || word.bits(22, 21) == 0b10, rd)
        }
        // Synchronization primitives: ldrexd, stl, and the others
        0b000 if word.bits(7, 4) == 0b1001 => match word.bits(23, 20) {
            0b1011 => rd | rd << 1,
            _ => only_if(word.bit(20) || !word.bit(23) || word.bit(9), rd),
        },
        // Extra loads and stores, with ldrd among the stores
        0b000 if word.bit(7) && word.bit(4) => {
            let is_ldrd = !word.bit(20) && word.bits(6, 5) == 0b10;
            written_back | only_if(word.bit(20), rd) | only_if(is_ldrd, rd | rd << 1)
        }
        0b000 | 0b001 if !is_comparison => rd,
        0b000 | 0b001 if word.bit(20) => 0,
        // movw and movt, or msr and the hints
        0b001 => only_if(!word.bit(21), rd),
        // Products of halfwords
        0b000 if word.bit(7) => rn | only_if(word.bits(22, 21) == 0b10, rd),
        0b000 => match (word.bits(6, 4), word.bits(22, 21)) {
            // mrs, clz, crc32, and the saturating sums
            (0b000, 0b00 | 0b10) | (0b001, 0b11) | (0b100 | 0b101, _) => rd,
            // blx
            (0b011, _) => LR,
            _ => 0,
        },
        // Media instructions
        0b011 if word.bit(4) => match word.bits(24, 20) {
            // smlald and smlsld
            0b10100 => rn | rd,
            // The other products, the divisions, and usad8
            0b10000..=0b11000 => rn,
            // udf
            0b11111 if word.bits(7, 5) == 0b111 => 0,
            _ => rd,
        },
        0b010 | 0b011 => written_back | only_if(word.bit(20), rd),
        0b100 => written_by_multiple(word),
        0b101 => only_if(word.bit(24), LR),
        _ => written_by_coprocessor(word),
    }
}

fn written_by_short(half: u32) -> u32 {
    let low = 1 << half.bits(2, 0);
    let high = 1 << half.bits(10, 8);
    let loads = half.bit(11);
    match half {
        // cmp with an immediate; tst, cmp and cmn; cmp of any two registers
        0x2800..=0x2fff | 0x4200..=0x423f | 0x4280..=0x42ff | 0x4500..=0x45ff => 0,
        // Shifts, sums, and the other data processing
        ..=0x1fff | 0x4000..=0x43ff => low,
        // mov, add and sub with an immediate; ldr of a literal; adr, and add of sp
        0x2000..=0x3fff | 0x4800..=0x4fff | 0xa000..=0xafff => high,
        // add and mov of any registers
        0x4400..=0x46ff => low << (8 * half.bits(7, 7)),
        // blx
        0x4780..=0x47ff => LR,
        // Loads at a register offset, at an immediate one, and from sp
        0x5600..=0x5fff => low,
        0x6000..=0x8fff => only_if(loads, low),
        0x9000..=0x9fff => only_if(loads, high),
        // add and sub of sp, and push; pop
        0xb000..=0xb0ff | 0xb400..=0xb5ff => SP,
        0xbc00..=0xbdff => SP | half.bits(7, 0),
        // Extensions, and reversals of bytes
        0xb200..=0xb2ff | 0xba00..=0xba7f | 0xbac0..=0xbaff => low,
        // stm and ldm
        0xc000..=0xcfff => high | only_if(loads, half.bits(7, 0)),
        _ => 0,
    }
}

/// Comparisons and preloads have pc in the place of a destination.
fn written_by_long(word: u32) -> u32 {
    let rn = register(word, 16);
    let rt = register(word, 12);
    let rd = register(word, 8);
    let loads = word.bit(20);
    match word >> 24 {
        0xe8 | 0xe9 if !word.bit(22) => written_by_multiple(word),
        // ldrd and strd
        0xe8 | 0xe9 if word.bit(24) || word.bit(21) => only_if(loads, rt | rd) | only_if(word.bit(21), rn),
        // ldrex and strex
        0xe8 if !word.bit(23) => only_if(loads, rt) | only_if(!loads, rd),
        // The other exclusive and ordered accesses, and the table branches
        0xe8 if loads => rt | only_if(word.bits(6, 4) == 0b111, rd),
        0xe8 => only_if(word.bit(6), register(word, 0)),
        // Data processing
        0xea | 0xeb | 0xfa => rd,
        0xf0..=0xf7 if !word.bit(15) => rd,
        // bl and blx, and mrs
        0xf0..=0xf7 => only_if(word.bit(14), LR) | only_if(word & 0xffe0_d000 == 0xf3e0_8000, rd),
        0xec..=0xee => written_by_coprocessor(word),
        0xf9 if !loads => written_by_elements(word),
        // Loads and stores of one register
        0xf8 | 0xf9 => only_if(loads, rt) | only_if(!word.bit(23) && word.bit(11) && word.bit(8), rn),
        // Products and divisions
        0xfb => rd | only_if(word.bit(23), rt),
        _ => 0,
    }
}
