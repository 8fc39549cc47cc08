use super::{Abi, DynamicTypes, Veneer};
use crate::link::howto::{Operand::*, *};

pub static ABI: Abi = Abi {
    howto,
    prepare: |_| Ok(()),
    elf_flags: 0,
    is_rela: true,
    // adrp x16, slot; ldr x17, [x16, :lo12:slot]; br x17
    veneer: Veneer {
        code: &[0x10, 0x00, 0x00, 0x90, 0x11, 0x02, 0x40, 0xf9, 0x20, 0x02, 0x1f, 0xd6],
        references: &[(0, 275, 0), (4, 286, 0)],
        entry: 0,
        mapping_symbols: &[("$x", 0)],
    },
    stub: 0xd65f_03c0_u32.to_le_bytes(),
    dynamic: DynamicTypes {
        word: 257,
        copy: 1024,
        address: 1025,
        destination: 1026,
        indirect: 1032,
        module: 1028,
        block_offset: 1029,
        thread_offset: 1030,
        descriptor: 1031,
    },
    block_start: |_, alignment| alignment.max(16),
    block_bias: 0,
    addend_in_slot: true,
};

const ADR: Field = Field::new(4, &[(0, 2, 29), (2, 19, 5)]).signed(21);
const ADRP_UNCHECKED: Field = Field::new(4, &[(12, 2, 29), (14, 19, 5)]);
const ADRP: Field = ADRP_UNCHECKED.signed(33);
const LITERAL: Field = Field::new(4, &[(2, 19, 5)]).signed(21).aligned(4);
const JUMP: Field = Field::new(4, &[(2, 26, 0)]).signed(28).aligned(4);
const HIGH12: Field = Field::new(4, &[(12, 12, 10)]).unsigned(24);
const LOW15: Field = Field::new(4, &[(3, 12, 10)]).unsigned(15).aligned(8);

/// The low 12 bits of an address, in an access of `1 << scale` bytes.
const fn low12(scale: usize) -> Field {
    const RUNS: [&[Run]; 5] = [&[(0, 12, 10)], &[(1, 11, 10)], &[(2, 10, 10)], &[(3, 9, 10)], &[(4, 8, 10)]];
    Field::new(4, RUNS[scale]).aligned(1 << scale)
}

/// The nth 16 bits of a value, in a `movz` or `movk`.
const fn group(n: usize) -> Field {
    const RUNS: [&[Run]; 4] = [&[(0, 16, 5)], &[(16, 16, 5)], &[(32, 16, 5)], &[(48, 16, 5)]];
    Field::new(4, RUNS[n])
}

/// The same in a `movz`, which becomes `movn` for a negative value. Bit 63 carries the choice.
const fn signed_group(n: usize) -> Field {
    const RUNS: [&[Run]; 3] = [&[(0, 16, 5), (63, 1, 30)], &[(16, 16, 5), (63, 1, 30)], &[(32, 16, 5), (63, 1, 30)]];
    Field::new(4, RUNS[n]).signed(16 * n as u32 + 17).encoded(|value| if value < 0 { !value } else { value | i64::MIN })
}

const ADDRESS: Operand = Slot(SlotKind::Address);
const GENERAL: Operand = Slot(SlotKind::ModuleAndOffset);
const LOCAL: Operand = Slot(SlotKind::Module);
const INITIAL: Operand = Slot(SlotKind::ThreadOffset);
const DESCRIPTOR: Operand = Slot(SlotKind::Descriptor);

howtos! { "R_AARCH64_";
    0 "NONE": Nothing, Zero, NOTHING;
    256 "NONE": Nothing, Zero, NOTHING;
    257 "ABS64": Symbol, Zero, DATA64;
    258 "ABS32": Symbol, Zero, DATA32.signed_or_unsigned(32);
    259 "ABS16": Symbol, Zero, DATA16.signed_or_unsigned(16);
    260 "PREL64": Symbol, Place, DATA64;
    261 "PREL32": Symbol, Place, DATA32.signed(32);
    262 "PREL16": Symbol, Place, DATA16.signed(16);
    263 "MOVW_UABS_G0": Symbol, Zero, group(0).unsigned(16);
    264 "MOVW_UABS_G0_NC": Symbol, Zero, group(0);
    265 "MOVW_UABS_G1": Symbol, Zero, group(1).unsigned(32);
    266 "MOVW_UABS_G1_NC": Symbol, Zero, group(1);
    267 "MOVW_UABS_G2": Symbol, Zero, group(2).unsigned(48);
    268 "MOVW_UABS_G2_NC": Symbol, Zero, group(2);
    269 "MOVW_UABS_G3": Symbol, Zero, group(3);
    270 "MOVW_SABS_G0": Symbol, Zero, signed_group(0);
    271 "MOVW_SABS_G1": Symbol, Zero, signed_group(1);
    272 "MOVW_SABS_G2": Symbol, Zero, signed_group(2);
    273 "LD_PREL_LO19": Symbol, Place, LITERAL;
    274 "ADR_PREL_LO21": Symbol, Place, ADR;
    275 "ADR_PREL_PG_HI21": Symbol, Page, ADRP;
    276 "ADR_PREL_PG_HI21_NC": Symbol, Page, ADRP_UNCHECKED;
    277 "ADD_ABS_LO12_NC": Symbol, Zero, low12(0);
    278 "LDST8_ABS_LO12_NC": Symbol, Zero, low12(0);
    279 "TSTBR14": Branch(Jump::SHORT), Place, Field::new(4, &[(2, 14, 5)]).signed(16).aligned(4);
    280 "CONDBR19": Branch(Jump::SHORT), Place, LITERAL;
    282 "JUMP26": Branch(Jump::LONG), Place, JUMP;
    283 "CALL26": Branch(Jump::LONG), Place, JUMP;
    284 "LDST16_ABS_LO12_NC": Symbol, Zero, low12(1);
    285 "LDST32_ABS_LO12_NC": Symbol, Zero, low12(2);
    286 "LDST64_ABS_LO12_NC": Symbol, Zero, low12(3);
    287 "MOVW_PREL_G0": Symbol, Place, signed_group(0);
    288 "MOVW_PREL_G0_NC": Symbol, Place, group(0);
    289 "MOVW_PREL_G1": Symbol, Place, signed_group(1);
    290 "MOVW_PREL_G1_NC": Symbol, Place, group(1);
    291 "MOVW_PREL_G2": Symbol, Place, signed_group(2);
    292 "MOVW_PREL_G2_NC": Symbol, Place, group(2);
    293 "MOVW_PREL_G3": Symbol, Place, group(3);
    299 "LDST128_ABS_LO12_NC": Symbol, Zero, low12(4);
    300 "MOVW_GOTOFF_G0": ADDRESS, Got, signed_group(0);
    301 "MOVW_GOTOFF_G0_NC": ADDRESS, Got, group(0);
    302 "MOVW_GOTOFF_G1": ADDRESS, Got, signed_group(1);
    303 "MOVW_GOTOFF_G1_NC": ADDRESS, Got, group(1);
    304 "MOVW_GOTOFF_G2": ADDRESS, Got, signed_group(2);
    305 "MOVW_GOTOFF_G2_NC": ADDRESS, Got, group(2);
    306 "MOVW_GOTOFF_G3": ADDRESS, Got, group(3);
    307 "GOTREL64": Symbol, Got, DATA64;
    308 "GOTREL32": Symbol, Got, DATA32.signed(32);
    309 "GOT_LD_PREL19": ADDRESS, Place, LITERAL;
    310 "LD64_GOTOFF_LO15": ADDRESS, Got, LOW15;
    311 "ADR_GOT_PAGE": ADDRESS, Page, ADRP;
    312 "LD64_GOT_LO12_NC": ADDRESS, Zero, low12(3);
    313 "LD64_GOTPAGE_LO15": ADDRESS, GotPage, LOW15;
    314 "PLT32": Symbol, Place, DATA32.signed(32);
    512 "TLSGD_ADR_PREL21": GENERAL, Place, ADR;
    513 "TLSGD_ADR_PAGE21": GENERAL, Page, ADRP;
    514 "TLSGD_ADD_LO12_NC": GENERAL, Zero, low12(0);
    515 "TLSGD_MOVW_G1": GENERAL, Got, signed_group(1);
    516 "TLSGD_MOVW_G0_NC": GENERAL, Got, group(0);
    517 "TLSLD_ADR_PREL21": LOCAL, Place, ADR;
    518 "TLSLD_ADR_PAGE21": LOCAL, Page, ADRP;
    519 "TLSLD_ADD_LO12_NC": LOCAL, Zero, low12(0);
    523 "TLSLD_MOVW_DTPREL_G2": BlockOffset, Zero, signed_group(2);
    524 "TLSLD_MOVW_DTPREL_G1": BlockOffset, Zero, signed_group(1);
    525 "TLSLD_MOVW_DTPREL_G1_NC": BlockOffset, Zero, group(1);
    526 "TLSLD_MOVW_DTPREL_G0": BlockOffset, Zero, signed_group(0);
    527 "TLSLD_MOVW_DTPREL_G0_NC": BlockOffset, Zero, group(0);
    528 "TLSLD_ADD_DTPREL_HI12": BlockOffset, Zero, HIGH12;
    529 "TLSLD_ADD_DTPREL_LO12": BlockOffset, Zero, low12(0).unsigned(12);
    530 "TLSLD_ADD_DTPREL_LO12_NC": BlockOffset, Zero, low12(0);
    531 "TLSLD_LDST8_DTPREL_LO12": BlockOffset, Zero, low12(0).unsigned(12);
    532 "TLSLD_LDST8_DTPREL_LO12_NC": BlockOffset, Zero, low12(0);
    533 "TLSLD_LDST16_DTPREL_LO12": BlockOffset, Zero, low12(1).unsigned(12);
    534 "TLSLD_LDST16_DTPREL_LO12_NC": BlockOffset, Zero, low12(1);
    535 "TLSLD_LDST32_DTPREL_LO12": BlockOffset, Zero, low12(2).unsigned(12);
    536 "TLSLD_LDST32_DTPREL_LO12_NC": BlockOffset, Zero, low12(2);
    537 "TLSLD_LDST64_DTPREL_LO12": BlockOffset, Zero, low12(3).unsigned(12);
    538 "TLSLD_LDST64_DTPREL_LO12_NC": BlockOffset, Zero, low12(3);
    539 "TLSIE_MOVW_GOTTPREL_G1": INITIAL, Got, signed_group(1);
    540 "TLSIE_MOVW_GOTTPREL_G0_NC": INITIAL, Got, group(0);
    541 "TLSIE_ADR_GOTTPREL_PAGE21": INITIAL, Page, ADRP;
    542 "TLSIE_LD64_GOTTPREL_LO12_NC": INITIAL, Zero, low12(3);
    543 "TLSIE_LD_GOTTPREL_PREL19": INITIAL, Place, LITERAL;
    544 "TLSLE_MOVW_TPREL_G2": ThreadOffset, Zero, signed_group(2);
    545 "TLSLE_MOVW_TPREL_G1": ThreadOffset, Zero, signed_group(1);
    546 "TLSLE_MOVW_TPREL_G1_NC": ThreadOffset, Zero, group(1);
    547 "TLSLE_MOVW_TPREL_G0": ThreadOffset, Zero, signed_group(0);
    548 "TLSLE_MOVW_TPREL_G0_NC": ThreadOffset, Zero, group(0);
    549 "TLSLE_ADD_TPREL_HI12": ThreadOffset, Zero, HIGH12;
    550 "TLSLE_ADD_TPREL_LO12": ThreadOffset, Zero, low12(0).unsigned(12);
    551 "TLSLE_ADD_TPREL_LO12_NC": ThreadOffset, Zero, low12(0);
    552 "TLSLE_LDST8_TPREL_LO12": ThreadOffset, Zero, low12(0).unsigned(12);
    553 "TLSLE_LDST8_TPREL_LO12_NC": ThreadOffset, Zero, low12(0);
    554 "TLSLE_LDST16_TPREL_LO12": ThreadOffset, Zero, low12(1).unsigned(12);
    555 "TLSLE_LDST16_TPREL_LO12_NC": ThreadOffset, Zero, low12(1);
    556 "TLSLE_LDST32_TPREL_LO12": ThreadOffset, Zero, low12(2).unsigned(12);
    557 "TLSLE_LDST32_TPREL_LO12_NC": ThreadOffset, Zero, low12(2);
    558 "TLSLE_LDST64_TPREL_LO12": ThreadOffset, Zero, low12(3).unsigned(12);
    559 "TLSLE_LDST64_TPREL_LO12_NC": ThreadOffset, Zero, low12(3);
    560 "TLSDESC_LD_PREL19": DESCRIPTOR, Place, LITERAL;
    561 "TLSDESC_ADR_PREL21": DESCRIPTOR, Place, ADR;
    562 "TLSDESC_ADR_PAGE21": DESCRIPTOR, Page, ADRP;
    563 "TLSDESC_LD64_LO12": DESCRIPTOR, Zero, low12(3);
    564 "TLSDESC_ADD_LO12": DESCRIPTOR, Zero, low12(0);
    565 "TLSDESC_OFF_G1": DESCRIPTOR, Got, signed_group(1);
    566 "TLSDESC_OFF_G0_NC": DESCRIPTOR, Got, group(0);
    567 "TLSDESC_LDR": Nothing, Zero, NOTHING;
    568 "TLSDESC_ADD": Nothing, Zero, NOTHING;
    569 "TLSDESC_CALL": Nothing, Zero, NOTHING;
    570 "TLSLE_LDST128_TPREL_LO12": ThreadOffset, Zero, low12(4).unsigned(12);
    571 "TLSLE_LDST128_TPREL_LO12_NC": ThreadOffset, Zero, low12(4);
    572 "TLSLD_LDST128_DTPREL_LO12": BlockOffset, Zero, low12(4).unsigned(12);
    573 "TLSLD_LDST128_DTPREL_LO12_NC": BlockOffset, Zero, low12(4);
    1029 "TLS_DTPREL": BlockOffset, Zero, DATA64;
}
