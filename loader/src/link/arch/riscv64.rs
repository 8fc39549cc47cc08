use super::{Abi, DynamicTypes, Veneer};
use crate::link::{
    howto::{Operand::*, *},
    object::{Home, Object, Section},
};

pub static ABI: Abi = Abi {
    howto,
    prepare: trim_alignment,
    // Compressed instructions, double-precision float arguments.
    elf_flags: 5,
    is_rela: true,
    // auipc t3, slot; ld t3, slot(t3); jr t3. The pair has the layout of a call's.
    veneer: Veneer {
        code: &[0x17, 0x0e, 0x00, 0x00, 0x03, 0x3e, 0x0e, 0x00, 0x67, 0x00, 0x0e, 0x00],
        references: &[(0, 18, 0)],
        entry: 0,
        mapping_symbols: &[],
    },
    stub: 0x0000_8067_u32.to_le_bytes(),
    dynamic: DynamicTypes {
        word: 2,
        copy: 4,
        address: 2,
        destination: 5,
        indirect: 58,
        module: 7,
        block_offset: 9,
        thread_offset: 11,
        descriptor: 12,
    },
    block_start: |_, _| 0,
    block_bias: 0x800,
    addend_in_slot: false,
};

const ALIGN: u32 = 43;

/// The low 12 bits are signed, so the high 20 are rounded.
const fn rounded(field: Field) -> Field {
    field.within(-0x8000_0800, 0x7fff_f7ff).encoded(|value| value + ((value & 0x800) << 1))
}

const U_TYPE: Field = rounded(Field::new(4, &[(12, 20, 12)]));
const CALL: Field = rounded(Field::new(8, &[(12, 20, 12), (0, 12, 52)]));
const I_TYPE: Field = Field::new(4, &[(0, 12, 20)]);
const S_TYPE: Field = Field::new(4, &[(0, 5, 7), (5, 7, 25)]);
const B_TYPE: Field = Field::new(4, &[(1, 4, 8), (5, 6, 25), (11, 1, 7), (12, 1, 31)]).signed(13).aligned(2);
const J_TYPE: Field = Field::new(4, &[(1, 10, 21), (11, 1, 20), (12, 8, 12), (20, 1, 31)]).signed(21).aligned(2);
const CB_TYPE: Field = Field::new(2, &[(1, 2, 3), (3, 2, 10), (5, 1, 2), (6, 2, 5), (8, 1, 12)]).signed(9).aligned(2);
const CJ_TYPE: Field =
    Field::new(2, &[(1, 3, 3), (4, 1, 11), (5, 1, 2), (6, 1, 7), (7, 1, 6), (8, 2, 9), (10, 1, 8), (11, 1, 12)])
        .signed(12)
        .aligned(2);
const DATA6: Field = Field::new(1, &[(0, 6, 0)]);

howtos! { "R_RISCV_";
    0 "NONE": Nothing, Zero, NOTHING;
    1 "32": Symbol, Zero, DATA32.signed_or_unsigned(32);
    2 "64": Symbol, Zero, DATA64;
    8 "TLS_DTPREL32": BlockOffset, Zero, DATA32;
    9 "TLS_DTPREL64": BlockOffset, Zero, DATA64;
    16 "BRANCH": Branch(Jump::SHORT), Place, B_TYPE;
    17 "JAL": Branch(Jump::SHORT), Place, J_TYPE;
    18 "CALL": Branch(Jump::SHORT), Place, CALL;
    19 "CALL_PLT": Branch(Jump::SHORT), Place, CALL;
    20 "GOT_HI20": Slot(SlotKind::Address), Place, U_TYPE;
    21 "TLS_GOT_HI20": Slot(SlotKind::ThreadOffset), Place, U_TYPE;
    22 "TLS_GD_HI20": Slot(SlotKind::ModuleAndOffset), Place, U_TYPE;
    23 "PCREL_HI20": Symbol, Place, U_TYPE;
    24 "PCREL_LO12_I": Paired, Zero, I_TYPE;
    25 "PCREL_LO12_S": Paired, Zero, S_TYPE;
    26 "HI20": Symbol, Zero, U_TYPE;
    27 "LO12_I": Symbol, Zero, I_TYPE;
    28 "LO12_S": Symbol, Zero, S_TYPE;
    29 "TPREL_HI20": ThreadOffset, Zero, U_TYPE;
    30 "TPREL_LO12_I": ThreadOffset, Zero, I_TYPE;
    31 "TPREL_LO12_S": ThreadOffset, Zero, S_TYPE;
    32 "TPREL_ADD": Nothing, Zero, NOTHING;
    33 "ADD8": Symbol, Zero, DATA8.combining(Combine::Add);
    34 "ADD16": Symbol, Zero, DATA16.combining(Combine::Add);
    35 "ADD32": Symbol, Zero, DATA32.combining(Combine::Add);
    36 "ADD64": Symbol, Zero, DATA64.combining(Combine::Add);
    37 "SUB8": Symbol, Zero, DATA8.combining(Combine::Subtract);
    38 "SUB16": Symbol, Zero, DATA16.combining(Combine::Subtract);
    39 "SUB32": Symbol, Zero, DATA32.combining(Combine::Subtract);
    40 "SUB64": Symbol, Zero, DATA64.combining(Combine::Subtract);
    41 "GOT32_PCREL": Slot(SlotKind::Address), Place, DATA32.signed(32);
    43 "ALIGN": Nothing, Zero, NOTHING;
    44 "RVC_BRANCH": Branch(Jump::SHORT), Place, CB_TYPE;
    45 "RVC_JUMP": Branch(Jump::SHORT), Place, CJ_TYPE;
    51 "RELAX": Nothing, Zero, NOTHING;
    52 "SUB6": Symbol, Zero, DATA6.combining(Combine::Subtract);
    53 "SET6": Symbol, Zero, DATA6;
    54 "SET8": Symbol, Zero, DATA8;
    55 "SET16": Symbol, Zero, DATA16;
    56 "SET32": Symbol, Zero, DATA32;
    57 "32_PCREL": Symbol, Place, DATA32.signed(32);
    59 "PLT32": Symbol, Place, DATA32.signed(32);
    60 "SET_ULEB128": Symbol, Zero, ULEB128;
    61 "SUB_ULEB128": Symbol, Zero, ULEB128.combining(Combine::Subtract);
    // Few C libraries have descriptors, so the offset stands in for one, and `ld a0, 0(a0)` for its call.
    62 "TLSDESC_HI20": Slot(SlotKind::ThreadOffset), Place, U_TYPE;
    63 "TLSDESC_LOAD_LO12": Paired, Zero, I_TYPE;
    64 "TLSDESC_ADD_LO12": Paired, Zero, I_TYPE;
    65 "TLSDESC_CALL": Paired, Zero, DATA32.encoded(|_| 0x0005_3503);
}

/// Bytes deleted from a section, in order: where each run started, its length, and how many went before it.
#[derive(Default)]
struct Cuts(Vec<(u64, u64, u64)>);

impl Cuts {
    fn shift(&self, offset: u64) -> u64 {
        match self.0[..self.0.partition_point(|&(start, ..)| start < offset)].last() {
            Some(&(start, length, before)) => offset - before - length.min(offset - start),
            None => offset,
        }
    }
}

/// The assembler pads each alignment for the worst case and leaves it to the linker to delete the excess. No other
/// relaxation is done, since none is needed for the code to be right.
fn trim_alignment(object: &mut Object<'_>) -> Result<(), &'static str> {
    let cuts: Vec<Cuts> = object.sections.iter_mut().map(trim_section).collect::<Result<_, _>>()?;
    for symbol in &mut object.symbols {
        if let Home::Section(index) = symbol.home {
            let end = cuts[index].shift(symbol.value.saturating_add(symbol.size));
            symbol.value = cuts[index].shift(symbol.value);
            symbol.size = end - symbol.value;
        }
    }
    Ok(())
}

fn trim_section(section: &mut Section<'_>) -> Result<Cuts, &'static str> {
    const BAD: &str = "an R_RISCV_ALIGN doesn't cover the padding that it needs";
    let (mut cuts, mut trimmed, mut copied) = (Cuts::default(), Vec::new(), 0);
    for relocation in section.relocations.iter().filter(|relocation| relocation.kind == ALIGN) {
        let padding = u64::from(u16::try_from(relocation.addend).map_err(|_| BAD)?);
        let end = relocation.offset.checked_add(padding).filter(|&end| end <= section.data.len() as u64).ok_or(BAD)?;
        trimmed.extend_from_slice(section.data.get(copied as usize..relocation.offset as usize).ok_or(BAD)?);
        let (start, alignment) = (trimmed.len() as u64, (padding + 1).next_power_of_two());
        let kept = start.next_multiple_of(alignment) - start;
        let excess = padding.checked_sub(kept).ok_or(BAD)?;
        // An odd byte can only follow data; then a `c.nop`, then `nop`s.
        trimmed.extend([0].repeat((kept & 1) as usize));
        trimmed.extend([1, 0].repeat((kept >> 1 & 1) as usize));
        trimmed.extend([0x13, 0, 0, 0].repeat((kept / 4) as usize));
        cuts.0.push((relocation.offset + kept, excess, relocation.offset - start));
        section.alignment = section.alignment.max(alignment);
        copied = end;
    }
    if !cuts.0.is_empty() {
        trimmed.extend_from_slice(&section.data[copied as usize..]);
        section.size = trimmed.len() as u64;
        section.data = trimmed.into();
        section.relocations.iter_mut().for_each(|relocation| relocation.offset = cuts.shift(relocation.offset));
    }
    Ok(cuts)
}
