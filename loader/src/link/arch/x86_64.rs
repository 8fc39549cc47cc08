use super::{Abi, DynamicTypes, Veneer};
use crate::link::{
    howto::{Operand::*, *},
    object::Object,
};

pub static ABI: Abi = Abi {
    howto,
    prepare: find_branches,
    elf_flags: 0,
    is_rela: true,
    // jmp *slot(%rip)
    veneer: Veneer {
        code: &[0xff, 0x25, 0, 0, 0, 0, 0xcc, 0xcc],
        references: &[(2, PC32, -4)],
        entry: 0,
        mapping_symbols: &[],
    },
    stub: [0xc3, 0xcc, 0xcc, 0xcc],
    dynamic: DynamicTypes {
        word: 1,
        copy: 5,
        address: 6,
        destination: 7,
        indirect: 37,
        module: 16,
        block_offset: 17,
        thread_offset: 18,
        descriptor: 36,
    },
    block_start: |size, alignment| size.next_multiple_of(alignment).wrapping_neg(),
    block_bias: 0,
    addend_in_slot: false,
};

const PC32: u32 = 2;
const PLT32: u32 = 4;
const SIGNED32: Field = DATA32.signed(32);

howtos! { "R_X86_64_";
    0 "NONE": Nothing, Zero, NOTHING;
    1 "64": Symbol, Zero, DATA64;
    2 "PC32": Symbol, Place, SIGNED32;
    3 "GOT32": Slot(SlotKind::Address), Got, SIGNED32;
    4 "PLT32": Branch(Jump { bias: 4, ..Jump::LONG }), Place, SIGNED32;
    9 "GOTPCREL": Slot(SlotKind::Address), Place, SIGNED32;
    10 "32": Symbol, Zero, DATA32.unsigned(32);
    11 "32S": Symbol, Zero, SIGNED32;
    12 "16": Symbol, Zero, DATA16.signed_or_unsigned(16);
    13 "PC16": Symbol, Place, DATA16.signed(16);
    14 "8": Symbol, Zero, DATA8.signed_or_unsigned(8);
    15 "PC8": Symbol, Place, DATA8.signed(8);
    17 "DTPOFF64": BlockOffset, Zero, DATA64;
    18 "TPOFF64": ThreadOffset, Zero, DATA64;
    19 "TLSGD": Slot(SlotKind::ModuleAndOffset), Place, SIGNED32;
    20 "TLSLD": Slot(SlotKind::Module), Place, SIGNED32;
    21 "DTPOFF32": BlockOffset, Zero, SIGNED32;
    22 "GOTTPOFF": Slot(SlotKind::ThreadOffset), Place, SIGNED32;
    23 "TPOFF32": ThreadOffset, Zero, SIGNED32;
    24 "PC64": Symbol, Place, DATA64;
    25 "GOTOFF64": Symbol, Got, DATA64;
    26 "GOTPC32": Got, Place, SIGNED32;
    27 "GOT64": Slot(SlotKind::Address), Got, DATA64;
    28 "GOTPCREL64": Slot(SlotKind::Address), Place, DATA64;
    29 "GOTPC64": Got, Place, DATA64;
    30 "GOTPLT64": Slot(SlotKind::Address), Got, DATA64;
    31 "PLTOFF64": Symbol, Got, DATA64;
    32 "SIZE32": Size, Zero, DATA32.unsigned(32);
    33 "SIZE64": Size, Zero, DATA64;
    34 "GOTPC32_TLSDESC": Slot(SlotKind::Descriptor), Place, SIGNED32;
    35 "TLSDESC_CALL": Nothing, Zero, NOTHING;
    41 "GOTPCRELX": Slot(SlotKind::Address), Place, SIGNED32;
    42 "REX_GOTPCRELX": Slot(SlotKind::Address), Place, SIGNED32;
    43 "CODE_4_GOTPCRELX": Slot(SlotKind::Address), Place, SIGNED32;
    44 "CODE_4_GOTTPOFF": Slot(SlotKind::ThreadOffset), Place, SIGNED32;
    45 "CODE_4_GOTPC32_TLSDESC": Slot(SlotKind::Descriptor), Place, SIGNED32;
}

/// Assemblers give a branch to a local symbol PC32, though a veneer may serve it too. None of these opcodes can be
/// the ModRM byte of a rip-relative operand.
fn find_branches(object: &mut Object<'_>) -> Result<(), &'static str> {
    for section in object.sections.iter_mut().filter(|section| section.is_code()) {
        for relocation in section.relocations.iter_mut().filter(|relocation| relocation.kind == PC32) {
            if let Some([.., 0xe8 | 0xe9] | [.., 0x0f, 0x80..=0x8f]) = section.data.get(..relocation.offset as usize) {
                relocation.kind = PLT32;
            }
        }
    }
    Ok(())
}
