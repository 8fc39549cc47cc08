//! Each 16-bit instruction as the 32-bit one that it stands for, as in the manual's "RVC Instruction Set Listings" and
//! its chapters on Zcb and Zcmop.

use std::sync::LazyLock;

use super::{
    Instruction,
    Mnemonic::{self, *},
    extensions::*,
    row::{Row, scatter, scatter_signed},
};
use crate::{bits::Bits, extension::Set};

const ZERO: u8 = 0;
const RA: u8 = 1;
const SP: u8 = 2;

/// The first match counts.
#[rustfmt::skip]
static FORMS: &[Form] = &[
    reserved(          "000 00000000 ... 00"),
    form("c.addi4spn", "000 ........ ... 00",     C, |h| i_type(Addi, h.rs2_prime(), SP, h.spn_offset())),
    form("c.fld",      "001 ... ... .. ... 00",   C, |h| h.load(Fld, h.double_offset())),
    form("c.lw",       "010 ... ... .. ... 00",   C, |h| h.load(Lw, h.word_offset())),
    form("c.ld",       "011 ... ... .. ... 00",   C, |h| h.load(Ld, h.double_offset())),
    form("c.lbu",      "100 000 ... .. ... 00", ZCB, |h| h.load(Lbu, h.byte_offset())),
    form("c.lhu",      "100 001 ... 0. ... 00", ZCB, |h| h.load(Lhu, h.half_offset())),
    form("c.lh",       "100 001 ... 1. ... 00", ZCB, |h| h.load(Lh, h.half_offset())),
    form("c.sb",       "100 010 ... .. ... 00", ZCB, |h| h.store(Sb, h.byte_offset())),
    form("c.sh",       "100 011 ... 0. ... 00", ZCB, |h| h.store(Sh, h.half_offset())),
    form("c.fsd",      "101 ... ... .. ... 00",   C, |h| h.store(Fsd, h.double_offset())),
    form("c.sw",       "110 ... ... .. ... 00",   C, |h| h.store(Sw, h.word_offset())),
    form("c.sd",       "111 ... ... .. ... 00",   C, |h| h.store(Sd, h.double_offset())),

    form("c.addi",     "000 . ..... ..... 01",     C, |h| i_type(Addi, h.rd(), h.rd(), h.immediate())),
    reserved(          "001 . 00000 ..... 01"),
    form("c.addiw",    "001 . ..... ..... 01",     C, |h| i_type(Addiw, h.rd(), h.rd(), h.immediate())),
    form("c.li",       "010 . ..... ..... 01",     C, |h| i_type(Addi, h.rd(), ZERO, h.immediate())),
    MAY_BE_OPERATION,
    reserved(          "011 0 ..... 00000 01"),
    form("c.addi16sp", "011 . 00010 ..... 01",     C, |h| i_type(Addi, SP, SP, h.sp_step())),
    form("c.lui",      "011 . ..... ..... 01",     C, |h| i_type(Lui, h.rd(), ZERO, h.immediate() << 12)),
    form("c.srli",     "100 . 00 ... ..... 01",    C, |h| h.with_constant(Srli, h.shamt())),
    form("c.srai",     "100 . 01 ... ..... 01",    C, |h| h.with_constant(Srai, h.shamt())),
    form("c.andi",     "100 . 10 ... ..... 01",    C, |h| h.with_constant(Andi, h.immediate())),
    form("c.sub",      "100 0 11 ... 00 ... 01",   C, |h| h.with_register(Sub)),
    form("c.xor",      "100 0 11 ... 01 ... 01",   C, |h| h.with_register(Xor)),
    form("c.or",       "100 0 11 ... 10 ... 01",   C, |h| h.with_register(Or)),
    form("c.and",      "100 0 11 ... 11 ... 01",   C, |h| h.with_register(And)),
    form("c.subw",     "100 1 11 ... 00 ... 01",   C, |h| h.with_register(Subw)),
    form("c.addw",     "100 1 11 ... 01 ... 01",   C, |h| h.with_register(Addw)),
    form("c.mul",      "100 1 11 ... 10 ... 01", ZCB, |h| h.with_register(Mul)),
    form("c.zext.b",   "100 1 11 ... 11 000 01", ZCB, |h| h.with_constant(Andi, 0xff)),
    form("c.sext.b",   "100 1 11 ... 11 001 01", ZCB, |h| h.unary(SextB)),
    form("c.zext.h",   "100 1 11 ... 11 010 01", ZCB, |h| h.unary(ZextH)),
    form("c.sext.h",   "100 1 11 ... 11 011 01", ZCB, |h| h.unary(SextH)),
    form("c.zext.w",   "100 1 11 ... 11 100 01", ZCB, |h| h.unary(AddUw)),
    form("c.not",      "100 1 11 ... 11 101 01", ZCB, |h| h.with_constant(Xori, -1)),
    form("c.j",        "101 ........... 01",       C, |h| i_type(Jal, ZERO, ZERO, h.jump_offset())),
    form("c.beqz",     "110 ... ... ..... 01",     C, |h| s_type(Beq, h.rs1_prime(), ZERO, h.branch_offset())),
    form("c.bnez",     "111 ... ... ..... 01",     C, |h| s_type(Bne, h.rs1_prime(), ZERO, h.branch_offset())),

    form("c.slli",     "000 . ..... ..... 10", C, |h| i_type(Slli, h.rd(), h.rd(), h.shamt())),
    form("c.fldsp",    "001 . ..... ..... 10", C, |h| i_type(Fld, h.rd(), SP, h.ldsp_offset())),
    reserved(          "010 . 00000 ..... 10"),
    form("c.lwsp",     "010 . ..... ..... 10", C, |h| i_type(Lw, h.rd(), SP, h.lwsp_offset())),
    reserved(          "011 . 00000 ..... 10"),
    form("c.ldsp",     "011 . ..... ..... 10", C, |h| i_type(Ld, h.rd(), SP, h.ldsp_offset())),
    reserved(          "100 0 00000 00000 10"),
    form("c.jr",       "100 0 ..... 00000 10", C, |h| i_type(Jalr, ZERO, h.rd(), 0)),
    form("c.mv",       "100 0 ..... ..... 10", C, |h| r_type(Add, h.rd(), ZERO, h.rs2())),
    form("c.ebreak",   "100 1 00000 00000 10", C, |_| i_type(Ebreak, ZERO, ZERO, 0)),
    form("c.jalr",     "100 1 ..... 00000 10", C, |h| i_type(Jalr, RA, h.rd(), 0)),
    form("c.add",      "100 1 ..... ..... 10", C, |h| r_type(Add, h.rd(), h.rd(), h.rs2())),
    form("c.fsdsp",    "101 ...... ..... 10",  C, |h| s_type(Fsd, SP, h.rs2(), h.sdsp_offset())),
    form("c.swsp",     "110 ...... ..... 10",  C, |h| s_type(Sw, SP, h.rs2(), h.swsp_offset())),
    form("c.sdsp",     "111 ...... ..... 10",  C, |h| s_type(Sd, SP, h.rs2(), h.sdsp_offset())),
];

const MAY_BE_OPERATION: Form = form("c.mop.n", "011 0 0...1 00000 01", ZCMOP, |_| i_type(Addi, ZERO, ZERO, 0));

struct Form {
    bits: u32,
    mask: u32,
    /// Beyond what the full instruction needs.
    needs: Set,
    /// `None` for a reserved encoding.
    expand: Option<fn(Half) -> Instruction>,
}

/// `pattern` has the bits from 15 down, with a dot for each of an operand's.
const fn form(name: &str, pattern: &str, needs: Set, expand: fn(Half) -> Instruction) -> Form {
    let mut form = Form { bits: 0, mask: 0, needs, expand: Some(expand) };
    let mut symbols = pattern.as_bytes();
    let mut width = 0;
    while let [symbol, rest @ ..] = symbols {
        if *symbol != b' ' {
            form.bits = form.bits << 1 | (*symbol == b'1') as u32;
            form.mask = form.mask << 1 | (*symbol != b'.') as u32;
            width += 1;
        }
        symbols = rest;
    }
    assert!(width == 16, "{}", name);
    form
}

const fn reserved(pattern: &str) -> Form {
    Form { expand: None, ..form("reserved", pattern, Set::NONE, |_| unreachable!()) }
}

/// With the extensions that the short form needs beyond those of the long one.
#[inline]
pub fn expand(half: u32) -> Option<(Instruction, Set)> {
    /// `funct3` and the quadrant, which every pattern fixes.
    fn key(half: u32) -> usize {
        (half.bits(15, 13) << 2 | half.bits(1, 0)) as usize
    }
    static INDEX: LazyLock<[Vec<&Form>; 32]> = LazyLock::new(|| {
        let mut index = [const { Vec::new() }; 32];
        FORMS.iter().for_each(|form| index[key(form.bits)].push(form));
        index
    });
    let form = INDEX[key(half)].iter().find(|form| half & form.mask == form.bits)?;
    Some((form.expand?(Half(half)), form.needs))
}

/// The number of a `c.mop.n`, which does nothing.
pub fn may_be_operation(half: u32) -> Option<u8> {
    (half & MAY_BE_OPERATION.mask == MAY_BE_OPERATION.bits).then(|| Half(half).rd())
}

fn r_type(mnemonic: Mnemonic, rd: u8, rs1: u8, rs2: u8) -> Instruction {
    Instruction { mnemonic, length: 2, rd, rs1, rs2, immediate: 0, word: Row::of(mnemonic).bits }
}

/// Also for the formats U and J.
fn i_type(mnemonic: Mnemonic, rd: u8, rs1: u8, immediate: i64) -> Instruction {
    Instruction { immediate, ..r_type(mnemonic, rd, rs1, ZERO) }
}

/// Also for format B.
fn s_type(mnemonic: Mnemonic, rs1: u8, rs2: u8, immediate: i64) -> Instruction {
    Instruction { immediate, ..r_type(mnemonic, ZERO, rs1, rs2) }
}

/// The fields of "Compressed Instruction Formats". Those with a prime name `x8` to `x15`, and may be the destination.
#[derive(Clone, Copy)]
struct Half(u32);

impl Half {
    fn rd(self) -> u8 {
        self.0.number(7)
    }

    fn rs2(self) -> u8 {
        self.0.number(2)
    }

    fn rs1_prime(self) -> u8 {
        8 + self.0.bits(9, 7) as u8
    }

    fn rs2_prime(self) -> u8 {
        8 + self.0.bits(4, 2) as u8
    }

    fn load(self, mnemonic: Mnemonic, offset: i64) -> Instruction {
        i_type(mnemonic, self.rs2_prime(), self.rs1_prime(), offset)
    }

    fn store(self, mnemonic: Mnemonic, offset: i64) -> Instruction {
        s_type(mnemonic, self.rs1_prime(), self.rs2_prime(), offset)
    }

    fn unary(self, mnemonic: Mnemonic) -> Instruction {
        r_type(mnemonic, self.rs1_prime(), self.rs1_prime(), ZERO)
    }

    fn with_constant(self, mnemonic: Mnemonic, immediate: i64) -> Instruction {
        Instruction { immediate, ..self.unary(mnemonic) }
    }

    fn with_register(self, mnemonic: Mnemonic) -> Instruction {
        Instruction { rs2: self.rs2_prime(), ..self.unary(mnemonic) }
    }

    fn immediate(self) -> i64 {
        scatter_signed(self.0, &[(12, 12, 5), (6, 2, 0)], 6)
    }

    fn shamt(self) -> i64 {
        self.immediate() & 63
    }

    fn sp_step(self) -> i64 {
        scatter_signed(self.0, &[(12, 12, 9), (6, 6, 4), (5, 5, 6), (4, 3, 7), (2, 2, 5)], 10)
    }

    fn spn_offset(self) -> i64 {
        scatter(self.0, &[(12, 11, 4), (10, 7, 6), (6, 6, 2), (5, 5, 3)]).into()
    }

    fn byte_offset(self) -> i64 {
        scatter(self.0, &[(6, 6, 0), (5, 5, 1)]).into()
    }

    fn half_offset(self) -> i64 {
        scatter(self.0, &[(5, 5, 1)]).into()
    }

    fn word_offset(self) -> i64 {
        scatter(self.0, &[(12, 10, 3), (6, 6, 2), (5, 5, 6)]).into()
    }

    fn double_offset(self) -> i64 {
        scatter(self.0, &[(12, 10, 3), (6, 5, 6)]).into()
    }

    fn lwsp_offset(self) -> i64 {
        scatter(self.0, &[(12, 12, 5), (6, 4, 2), (3, 2, 6)]).into()
    }

    fn ldsp_offset(self) -> i64 {
        scatter(self.0, &[(12, 12, 5), (6, 5, 3), (4, 2, 6)]).into()
    }

    fn swsp_offset(self) -> i64 {
        scatter(self.0, &[(12, 9, 2), (8, 7, 6)]).into()
    }

    fn sdsp_offset(self) -> i64 {
        scatter(self.0, &[(12, 10, 3), (9, 7, 6)]).into()
    }

    fn jump_offset(self) -> i64 {
        let pieces = [(12, 12, 11), (11, 11, 4), (10, 9, 8), (8, 8, 10), (7, 7, 6), (6, 6, 7), (5, 3, 1), (2, 2, 5)];
        scatter_signed(self.0, &pieces, 12)
    }

    fn branch_offset(self) -> i64 {
        scatter_signed(self.0, &[(12, 12, 8), (11, 10, 3), (6, 5, 6), (4, 3, 1), (2, 2, 5)], 9)
    }
}
