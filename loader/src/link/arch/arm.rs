use trapbox_machine::Mode;

use super::{Abi, DynamicTypes, Veneer};
use crate::link::howto::{Operand::*, *};

pub static ABI: Abi = Abi {
    howto,
    prepare: |_| Ok(()),
    // EABI version 5, hard float.
    elf_flags: 0x0500_0400,
    is_rela: false,
    // Thumb: bx pc; nop. ARM: ldr ip, 1f; ldr pc, [ip]; 1: .word slot. That runs on CPUs without Thumb-2 too.
    veneer: Veneer {
        code: &[0x78, 0x47, 0xc0, 0x46, 0x00, 0xc0, 0x9f, 0xe5, 0x00, 0xf0, 0x9c, 0xe5, 0, 0, 0, 0],
        references: &[(12, 2, 0)],
        entry: 4,
        mapping_symbols: &[("$t", 0), ("$a", 4), ("$d", 12)],
    },
    stub: 0xe12f_ff1e_u32.to_le_bytes(),
    dynamic: DynamicTypes {
        word: 2,
        copy: 20,
        address: 21,
        destination: 22,
        indirect: 160,
        module: 17,
        block_offset: 18,
        thread_offset: 19,
        descriptor: 13,
    },
    block_start: |_, alignment| alignment.max(8),
    block_bias: 0,
    addend_in_slot: false,
};

const ARM_JUMP: Jump = Jump { bias: 8, ..Jump::LONG };
const THUMB_JUMP: Jump = Jump { from: Mode::Thumb, bias: 4, ..Jump::LONG };
const THUMB_SHORT: Jump = Jump { to_any_label: false, ..THUMB_JUMP };

pub const PREL31: Field = Field::new(4, &[(0, 31, 0)]).signed(31);
const BRANCH: Field = Field::new(4, &[(2, 24, 0)]).signed(26);
const MOVW: Field = Field::new(4, &[(0, 12, 0), (12, 4, 16)]);
/// The addend of a `movt` is its immediate, unshifted.
const MOVT: Field = MOVW.encoded(|value| value >> 16);

// A wide Thumb instruction is read as one word, so its first halfword is the low one.
const THUMB_MOVW: Field = Field::new(4, &[(0, 8, 16), (8, 3, 28), (11, 1, 10), (12, 4, 0)]);
const THUMB_MOVT: Field = THUMB_MOVW.encoded(|value| value >> 16);
const THUMB_BRANCH: Field = Field::new(4, &[(1, 11, 16), (12, 10, 0), (22, 1, 27), (23, 1, 29), (24, 1, 10)])
    .signed(25)
    .encoded(flip_j_bits)
    .decoded(flip_j_bits);
const THUMB_CONDITIONAL: Field =
    Field::new(4, &[(1, 11, 16), (12, 6, 0), (18, 1, 29), (19, 1, 27), (20, 1, 10)]).signed(21);

/// J1 and J2 are stored inverted in a forward branch.
fn flip_j_bits(value: i64) -> i64 {
    if value < 0 { value } else { value ^ 3 << 22 }
}

/// A load's offset is a magnitude, and a bit that says "add", carried in bit 63.
const fn load_offset(runs: &'static [Run]) -> Field {
    Field::new(4, runs)
        .within(-4095, 4095)
        .encoded(|value| if value < 0 { -value } else { value | i64::MIN })
        .decoded(|bits| if bits < 0 { bits & 0xfff } else { -bits })
}

/// `adr.w` is an `addw` or a `subw`, which differ in two bits, carried in bits 62 and 63.
const THUMB_ADR: Field = Field::new(4, &[(0, 8, 16), (8, 3, 28), (11, 1, 10), (62, 1, 5), (63, 1, 7)])
    .within(-4095, 4095)
    .encoded(|value| if value < 0 { -value | 3 << 62 } else { value })
    .decoded(|bits| if bits < 0 { -(bits & 0xfff) } else { bits });
/// It reaches only forwards, so the addend of -4 is stored as 1020.
const THUMB_LITERAL: Field =
    Field::new(2, &[(2, 8, 0)]).unsigned(10).aligned(4).decoded(|bits| ((bits + 4) & 0x3ff) - 4);

/// A descriptor's call is replaced by a load of the offset that it would have returned. The addend leads from the
/// call to the place, and is odd for Thumb; the load counts from its own pc.
const DESCRIPTOR_ARGUMENT: Field = DATA32.decoded(|addend| addend - if addend & 1 == 1 { 5 } else { 8 });
/// ldr r0, [pc, r0]
const DESCRIPTOR_CALL: Field = DATA32.encoded(|_| 0xe79f_0000);
/// add r0, pc; ldr r0, [r0]
const THUMB_DESCRIPTOR_CALL: Field = DATA32.encoded(|_| 0x6800_4478);

howtos! { "R_ARM_";
    0 "NONE": Nothing, Zero, NOTHING;
    1 "PC24": Branch(ARM_JUMP), Place, BRANCH.aligned(4);
    2 "ABS32": Symbol, Zero, DATA32;
    3 "REL32": Symbol, Place, DATA32;
    4 "LDR_PC_G0": Symbol, Place, load_offset(&[(0, 12, 0), (63, 1, 23)]);
    5 "ABS16": Symbol, Zero, DATA16.signed_or_unsigned(16);
    8 "ABS8": Symbol, Zero, DATA8.signed_or_unsigned(8);
    10 "THM_CALL": Branch(Jump { can_exchange: true, ..THUMB_JUMP }), Place, THUMB_BRANCH;
    11 "THM_PC8": Symbol, AlignedPlace, THUMB_LITERAL;
    24 "GOTOFF32": Symbol, Got, DATA32;
    25 "BASE_PREL": Got, Place, DATA32;
    26 "GOT_BREL": Slot(SlotKind::Address), Got, DATA32;
    27 "PLT32": Branch(ARM_JUMP), Place, BRANCH.aligned(4);
    28 "CALL": Branch(Jump { can_exchange: true, ..ARM_JUMP }), Place, BRANCH;
    29 "JUMP24": Branch(ARM_JUMP), Place, BRANCH.aligned(4);
    30 "THM_JUMP24": Branch(THUMB_JUMP), Place, THUMB_BRANCH;
    38 "TARGET1": Symbol, Zero, DATA32;
    40 "V4BX": Nothing, Zero, NOTHING;
    41 "TARGET2": Slot(SlotKind::Address), Place, DATA32;
    42 "PREL31": Symbol, Place, PREL31;
    43 "MOVW_ABS_NC": Symbol, Zero, MOVW;
    44 "MOVT_ABS": Symbol, Zero, MOVT;
    45 "MOVW_PREL_NC": Symbol, Place, MOVW;
    46 "MOVT_PREL": Symbol, Place, MOVT;
    47 "THM_MOVW_ABS_NC": Symbol, Zero, THUMB_MOVW;
    48 "THM_MOVT_ABS": Symbol, Zero, THUMB_MOVT;
    49 "THM_MOVW_PREL_NC": Symbol, Place, THUMB_MOVW;
    50 "THM_MOVT_PREL": Symbol, Place, THUMB_MOVT;
    51 "THM_JUMP19": Branch(THUMB_SHORT), Place, THUMB_CONDITIONAL;
    53 "THM_ALU_PREL_11_0": Symbol, AlignedPlace, THUMB_ADR;
    54 "THM_PC12": Symbol, AlignedPlace, load_offset(&[(0, 12, 16), (63, 1, 7)]);
    90 "TLS_GOTDESC": Slot(SlotKind::ThreadOffset), Place, DESCRIPTOR_ARGUMENT;
    91 "TLS_CALL": Slot(SlotKind::ThreadOffset), Zero, DESCRIPTOR_CALL;
    93 "THM_TLS_CALL": Slot(SlotKind::ThreadOffset), Zero, THUMB_DESCRIPTOR_CALL;
    95 "GOT_ABS": Slot(SlotKind::Address), Zero, DATA32;
    96 "GOT_PREL": Slot(SlotKind::Address), Place, DATA32;
    102 "THM_JUMP11": Branch(THUMB_SHORT), Place, Field::new(2, &[(1, 11, 0)]).signed(12);
    103 "THM_JUMP8": Branch(THUMB_SHORT), Place, Field::new(2, &[(1, 8, 0)]).signed(9);
    104 "TLS_GD32": Slot(SlotKind::ModuleAndOffset), Place, DATA32;
    105 "TLS_LDM32": Slot(SlotKind::Module), Place, DATA32;
    106 "TLS_LDO32": BlockOffset, Zero, DATA32;
    107 "TLS_IE32": Slot(SlotKind::ThreadOffset), Place, DATA32;
    108 "TLS_LE32": ThreadOffset, Zero, DATA32;
}

/// Whether the call at the start of `place` is a `blx`.
pub fn exchanges(from: Mode, place: &[u8]) -> bool {
    match from {
        Mode::Standard => place.get(3).is_some_and(|byte| byte & 0xfe == 0xfa),
        Mode::Thumb => place.get(3).is_some_and(|byte| byte & 0x10 == 0),
    }
}

/// Makes the call at the start of `place`, whose distance is already stored, a `blx` or a `bl`.
pub fn set_exchange(from: Mode, place: &mut [u8], exchange: bool, distance: i64) {
    let was = exchanges(from, place);
    let Some(byte) = place.get_mut(3) else { return };
    match (from, exchange) {
        (Mode::Standard, true) => *byte = 0xfa | (distance >> 1 & 1) as u8,
        (Mode::Standard, false) if was => *byte = 0xeb,
        (Mode::Standard, false) => {}
        (Mode::Thumb, true) => *byte &= !0x10,
        (Mode::Thumb, false) => *byte |= 0x10,
    }
}
