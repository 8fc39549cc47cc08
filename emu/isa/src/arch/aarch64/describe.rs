//! Describes an A64 instruction from its fields. The groups are those of the Arm Architecture Reference Manual,
//! section C4.1, "A64 instruction set encoding".

use trapbox_machine::Mode;

use crate::{
    Condition, Description, Extent, MemoryOperand, Operation,
    bits::{Bits, sign_extend, word},
};

const LR: u8 = 30;
/// As most operands read this number. The others take it for sp.
const ZR: u8 = 31;

pub fn describe(_: Mode, bytes: &[u8], description: &mut Description) -> Option<()> {
    let word = word(bytes)?;
    description.operation = operation(word, description.address);
    description.written = written(word);
    description.memory = scalable_operand(word);
    if let Some((condition, instructions)) = direct_branch(word) {
        description.set_branch(condition, Some(description.address.wrapping_add_signed(4 * instructions)));
    }
    Some(())
}

fn operation(word: u32, address: u64) -> Operation {
    let is = |mask: u32, bits: u32| word & mask == bits;
    let rn = word.number(5);
    match word {
        0xd503_201f => Operation::Nop,
        // mrs of PMCCNTR_EL0, and of PMEVCNTR<n>_EL0 or PMEVTYPER<n>_EL0
        _ if is(0xffff_ffe0, 0xd53b_9d00) || is(0xffff_f800, 0xd53b_e800) => Operation::ReadPerformanceCounter,
        // adr and adrp
        _ if is(0x9f00_0000, 0x1000_0000) => {
            let offset = sign_extend((word.bits(23, 5) << 2 | word.bits(30, 29)).into(), 21);
            Operation::Address(address.wrapping_add_signed(offset))
        }
        _ if is(0x9f00_0000, 0x9000_0000) => Operation::UpperAddress,
        // add, and, cmp and tst, each with an immediate
        _ if is(0x7f80_0000, 0x1100_0000) || is(0x7f80_0000, 0x1200_0000) => Operation::Adjust { source: rn },
        _ if is(0x7f80_001f, 0x7100_001f) => {
            Operation::Compare { register: rn, constant: u64::from(word.bits(21, 10)) << (12 * word.bits(22, 22)) }
        }
        _ if is(0x7f80_001f, 0x7200_001f) => Operation::TestBits { register: rn },
        // ldr with an unsigned offset, ldur, and ldar
        _ if (is(0x3f00_0000, 0x3900_0000) || is(0x3f20_0c00, 0x3800_0000)) && loads_integer(word)
            || is(0x3fff_fc00, 0x08df_fc00) =>
        {
            Operation::Load { base: rn }
        }
        // ldxr, ldaxr, ldxp and ldaxp. With a size below 32 bits, the encoding of a pair is `casp`.
        _ if is(0x3fe0_0000, 0x0840_0000) || is(0xbfe0_0000, 0x8860_0000) => Operation::LoadExclusive,
        _ if is(0xffff_ffe0, 0x04e0_e3e0) => Operation::CountDoublewords,
        _ => Operation::Other,
    }
}

/// With its distance in instructions.
fn direct_branch(word: u32) -> Option<(Condition, i64)> {
    let by_register = if word.bit(24) { Condition::Set(word.number(0)) } else { Condition::Clear(word.number(0)) };
    let by_flags = match word.bits(3, 0) {
        0b0000 => Condition::Equal,
        0b0001 => Condition::NotEqual,
        0b1110 | 0b1111 => Condition::Always,
        _ => Condition::Other,
    };
    Some(match word {
        // b and bl, b.cond, cbz and cbnz, tbz and tbnz
        _ if word & 0x7c00_0000 == 0x1400_0000 => (Condition::Always, word.signed_bits(25, 0)),
        _ if word & 0xff00_0000 == 0x5400_0000 => (by_flags, word.signed_bits(23, 5)),
        _ if word & 0x7e00_0000 == 0x3400_0000 => (by_register, word.signed_bits(23, 5)),
        _ if word & 0x7e00_0000 == 0x3600_0000 => (by_register, word.signed_bits(18, 5)),
        _ => return None,
    })
}

/// The set of one register, or none for the zero register.
fn general(number: u8) -> u32 {
    if number >= ZR { 0 } else { 1 << number }
}

fn general_or_sp(number: u8) -> u32 {
    1 << number
}

fn only_if(condition: bool, set: u32) -> u32 {
    if condition { set } else { 0 }
}

fn written(word: u32) -> u32 {
    let is = |mask: u32, bits: u32| word & mask == bits;
    let rd = word.number(0);
    match word.bits(28, 25) {
        // Data processing, immediate: add, sub, addg and subg, and the logical ones, unless they set the flags.
        0b1000 if word.bit(24) && !word.bit(29) && !is(0x00c0_0000, 0x00c0_0000) => general_or_sp(rd),
        0b1001 if word.bits(24, 23) == 0 && word.bits(30, 29) != 0b11 => general_or_sp(rd),
        0b1000 | 0b1001 => general(rd),
        0b1010 | 0b1011 => written_by_branch_or_system(word),
        // Data processing, register: ccmp and ccmn, rmif, setf8 and setf16 write only the flags.
        0b1101 if is(0x1fe0_0000, 0x1a40_0000) || is(0x3fe0_0000, 0x3a00_0000) && word.bits(15, 10) != 0 => 0,
        // add and sub with an extended register, and irg
        0b0101 if is(0x3f20_0000, 0x0b20_0000) => general_or_sp(rd),
        0b1101 if is(0xffe0_fc00, 0x9ac0_1000) => general_or_sp(rd),
        0b0101 | 0b1101 => general(rd),
        0b0111 | 0b1111 => only_if(moves_float_to_general(word), general(rd)),
        // SVE: addvl, addpl and their streaming forms
        0b0010 if is(0xffa0_f000, 0x0420_5000) => general_or_sp(rd),
        0b0010 => only_if(is_sve_with_scalar_result(word), general(rd)),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => written_by_load_or_store(word),
        _ => 0,
    }
}

fn written_by_branch_or_system(word: u32) -> u32 {
    let is = |mask: u32, bits: u32| word & mask == bits;
    match word {
        // bl, and blr with or without authentication
        _ if is(0xfc00_0000, 0x9400_0000) || is(0xfee0_0000, 0xd620_0000) => general(LR),
        // mrs and sysl, and mrrs
        _ if is(0xffe0_0000, 0xd520_0000) => general(word.number(0)),
        _ if is(0xfff0_0000, 0xd570_0000) => general(word.number(0)) | general(word.number(0) + 1),
        // Hints: xpaclri and paciaz to autibsp, pacia1716 to autib1716, and chkfeat.
        _ if word == 0xd503_20ff || is(0xffff_ff1f, 0xd503_231f) => general(LR),
        _ if is(0xffff_ff3f, 0xd503_211f) => general(17),
        0xd503_251f => general(16),
        _ => 0,
    }
}

fn moves_float_to_general(word: u32) -> bool {
    // Between floats and integers, these opcodes are scvtf, ucvtf and fmov from a general register.
    let is_to_integer = word & 0x5f20_fc00 == 0x1e20_0000 && !matches!(word.bits(18, 16), 0b010 | 0b011 | 0b111);
    let is_to_fixed_point = word & 0x5f26_0000 == 0x1e00_0000;
    let is_smov_or_umov = word & 0xbfe0_ec00 == 0x0e00_2c00;
    is_to_integer || is_to_fixed_point || is_smov_or_umov
}

fn is_sve_with_scalar_result(word: u32) -> bool {
    const MASKS_AND_BITS: [(u32, u32); 6] = [
        // cntb, incb and sqincb, with their kin
        (0xff20_e000, 0x0420_e000),
        // rdvl and rdsvl
        (0xffff_f000, 0x04bf_5000),
        // cntp
        (0xff3f_c000, 0x2520_8000),
        // incp and sqincp, with their kin
        (0xff38_f800, 0x2528_8800),
        // lasta and lastb
        (0xff3e_e000, 0x0520_a000),
        // clasta and clastb
        (0xff3e_e000, 0x0530_a000),
    ];
    MASKS_AND_BITS.iter().any(|&(mask, bits)| word & mask == bits)
}

/// Of a transfer of one register, by its fields `size`, `V` and `opc`. The exception is `prfm`.
fn loads_integer(word: u32) -> bool {
    !word.bit(26) && word.bits(23, 22) != 0 && (word.bits(31, 30), word.bits(23, 22)) != (0b11, 0b10)
}

fn written_by_load_or_store(word: u32) -> u32 {
    let rt = general(word.number(0));
    let rt2 = general(word.number(10));
    let rs = general(word.number(16));
    let base = general_or_sp(word.number(5));
    let is_simd = word.bit(26);
    let loads = word.bit(22);
    match (word.bits(29, 28), word.bit(24), word.bit(21)) {
        // Structures
        (0b00, ..) if is_simd => only_if(word.bit(23), base),
        // casp, cas, and the exclusive and ordered accesses
        (0b00, _, true) if !word.bit(23) && !word.bit(31) => rs | general(word.number(16) + 1),
        (0b00, _, true) if word.bit(23) => rs,
        (0b00, _, is_pair) if loads => rt | only_if(is_pair, rt2),
        (0b00, ..) => only_if(!word.bit(23), rs),
        // Literals
        (0b01, false, _) => only_if(!is_simd && word.bits(31, 30) != 0b11, rt),
        // Memory tags
        (0b01, true, true) => only_if(word.bit(10), base) | only_if(loads && word.bits(11, 10) == 0, rt),
        // Memory copy and memory set
        (0b01, true, false) if word.bits(11, 10) == 0b01 => rt | base | only_if(word.bits(23, 22) != 0b11, rs),
        // ldapur and stlur
        (0b01, true, false) => only_if(loads_integer(word), rt),
        // Pairs
        (0b10, ..) => only_if(word.bit(23), base) | only_if(loads && !is_simd, rt | rt2),
        // Atomics, and ldraa and ldrab
        (_, false, true) if word.bits(11, 10) == 0 => rt,
        (_, false, true) if word.bit(10) => rt | only_if(word.bit(11), base),
        // Pre- and post-indexed
        (_, false, false) if word.bit(10) => base | only_if(loads_integer(word), rt),
        _ => only_if(loads_integer(word), rt),
    }
}

/// The contiguous loads and stores of SVE and SME, but for `ldnf1`, which never faults.
fn scalable_operand(word: u32) -> Option<MemoryOperand> {
    let at =
        |is_store, offset, vectors| MemoryOperand::new(is_store, word.number(5), offset, Extent::Scalable { vectors });
    let indexed = |is_store, shift: u32| {
        let index = Some((word.number(16), shift as u8)).filter(|&(index, _)| index != ZR);
        MemoryOperand { index, ..at(is_store, 0, 0) }
    };
    // The field `dtype` of a load that extends the sign holds the complement of the size in memory.
    let size_of_dtype = |high: u32, low: u32| if low >= high { high } else { 3 - high };
    let msz = word.bits(24, 23);
    let imm4 = word.signed_bits(19, 16);
    let imm9 = word.signed_bits(21, 16) << 3 | i64::from(word.bits(12, 10));
    let registers = i64::from(word.bits(22, 21)) + 1;
    Some(match (word.bits(31, 25), word.bits(15, 13)) {
        // ldr and str of a predicate or a vector
        (0b100_0010 | 0b111_0010, 0b000 | 0b010) if word.bits(24, 22) == 0b110 => at(word.bit(30), 0, imm9),
        // ld1r
        (0b100_0010, 0b100..) if word.bit(22) => {
            at(false, i64::from(word.bits(21, 16) << size_of_dtype(msz, word.bits(14, 13))), 0)
        }
        // ld1rq and ld1ro, ld1 and ldff1, ldnt1 and ld2 to ld4
        (0b101_0010, 0b000 | 0b110) => indexed(false, msz),
        (0b101_0010, 0b001) if !word.bit(20) => at(false, imm4 << (4 + word.bits(21, 21)), 0),
        (0b101_0010, 0b010 | 0b011) => indexed(false, size_of_dtype(msz, word.bits(22, 21))),
        (0b101_0010, 0b101) if !word.bit(20) => at(false, 0, imm4),
        (0b101_0010, 0b111) if !word.bit(20) => at(false, 0, imm4 * registers),
        // st1, stnt1 and st2 to st4
        (0b111_0010, 0b010 | 0b011) => indexed(true, msz),
        (0b111_0010, 0b111) => at(true, 0, if word.bit(20) { imm4 * registers } else { imm4 }),
        // SME: ldr and str of ZA, ld1q and st1q, and the other slices of a tile
        (0b111_0000, _) if word.bits(24, 22) == 0b100 => at(word.bit(21), 0, word.bits(3, 0).into()),
        (0b111_0000, _) => indexed(word.bit(21), if word.bit(24) { 4 } else { word.bits(23, 22) }),
        // SME2: two or four vectors
        (0b101_0000, _) if !word.bit(23) && word.bit(22) => at(word.bit(21), 0, imm4 << (1 + word.bits(15, 15))),
        (0b101_0000, _) if !word.bit(23) => indexed(word.bit(21), word.bits(14, 13)),
        _ => return None,
    })
}
