//! "Data Processing -- Immediate" and "Data Processing -- Register".

use trapbox_machine::Bits;

use super::{
    Instruction, require,
    table::{Row, rows},
};
use crate::{
    ir::{
        BinaryOp::{self, Add, And, AndNot, Div, Or, OrNot, Sub, Xor, XorNot},
        Builder, Condition, FlagOp, Helper, Op, Operand, Reg, Shift, Size, Test, UnaryOp, Width,
    },
    soft::{CRC32, CRC32C},
};

pub const ROWS: &[Row] = rows! {
    // PC-relative addressing
    "adr" "0 immlo 10000 immhi Rd" address(0);
    "adrp" "1 immlo 10000 immhi Rd" address(12);

    // Add/subtract (immediate)
    "add" "sf 0 0 100010 sh imm12 Rn Rd" add_immediate(Plain(Add));
    "adds" "sf 0 1 100010 sh imm12 Rn Rd" add_immediate(Flagged(FlagOp::Add));
    "sub" "sf 1 0 100010 sh imm12 Rn Rd" add_immediate(Plain(Sub));
    "subs" "sf 1 1 100010 sh imm12 Rn Rd" add_immediate(Flagged(FlagOp::Sub));

    // Min/max (immediate)
    "smax" "sf 0 0 1000111 0000 imm8 Rn Rd" extremum_immediate(Condition::Greater);
    "umax" "sf 0 0 1000111 0001 imm8 Rn Rd" extremum_immediate(Condition::Above);
    "smin" "sf 0 0 1000111 0010 imm8 Rn Rd" extremum_immediate(Condition::Less);
    "umin" "sf 0 0 1000111 0011 imm8 Rn Rd" extremum_immediate(Condition::Below);

    // Logical (immediate)
    "and" "sf 00 100100 N immr imms Rn Rd" logical_immediate(Plain(And));
    "orr" "sf 01 100100 N immr imms Rn Rd" logical_immediate(Plain(Or));
    "eor" "sf 10 100100 N immr imms Rn Rd" logical_immediate(Plain(Xor));
    "ands" "sf 11 100100 N immr imms Rn Rd" logical_immediate(Flagged(FlagOp::And));

    // Move wide (immediate)
    "movn" "sf 00 100101 hw imm16 Rd" move_wide(!0);
    "movz" "sf 10 100101 hw imm16 Rd" move_wide(0);
    "movk" "sf 11 100101 hw imm16 Rd" move_and_keep();

    // Bitfield, and extract
    "sbfm" "sf 00 100110 N immr imms Rn Rd" bitfield(Rest::SignExtended);
    "bfm" "sf 01 100110 N immr imms Rn Rd" bitfield(Rest::Kept);
    "ubfm" "sf 10 100110 N immr imms Rn Rd" bitfield(Rest::Zeroed);
    "extr" "sf 00 100111 N 0 Rm imms Rn Rd" extract();

    // Logical (shifted register)
    "and" "sf 00 01010 shift 0 Rm imm6 Rn Rd" shifted_register(Plain(And));
    "bic" "sf 00 01010 shift 1 Rm imm6 Rn Rd" shifted_register(Plain(AndNot));
    "orr" "sf 01 01010 shift 0 Rm imm6 Rn Rd" shifted_register(Plain(Or));
    "orn" "sf 01 01010 shift 1 Rm imm6 Rn Rd" shifted_register(Plain(OrNot));
    "eor" "sf 10 01010 shift 0 Rm imm6 Rn Rd" shifted_register(Plain(Xor));
    "eon" "sf 10 01010 shift 1 Rm imm6 Rn Rd" shifted_register(Plain(XorNot));
    "ands" "sf 11 01010 shift 0 Rm imm6 Rn Rd" shifted_register(Flagged(FlagOp::And));
    "bics" "sf 11 01010 shift 1 Rm imm6 Rn Rd" shifted_register(Flagged(FlagOp::AndNot));

    // Add/subtract (shifted register), and (extended register)
    "add" "sf 0 0 01011 shift 0 Rm imm6 Rn Rd" add_shifted(Plain(Add));
    "adds" "sf 0 1 01011 shift 0 Rm imm6 Rn Rd" add_shifted(Flagged(FlagOp::Add));
    "sub" "sf 1 0 01011 shift 0 Rm imm6 Rn Rd" add_shifted(Plain(Sub));
    "subs" "sf 1 1 01011 shift 0 Rm imm6 Rn Rd" add_shifted(Flagged(FlagOp::Sub));
    "add" "sf 0 0 01011 00 1 Rm option imm3 Rn Rd" add_extended(Plain(Add));
    "adds" "sf 0 1 01011 00 1 Rm option imm3 Rn Rd" add_extended(Flagged(FlagOp::Add));
    "sub" "sf 1 0 01011 00 1 Rm option imm3 Rn Rd" add_extended(Plain(Sub));
    "subs" "sf 1 1 01011 00 1 Rm option imm3 Rn Rd" add_extended(Flagged(FlagOp::Sub));

    // Add/subtract (with carry)
    "adc" "sf 0 0 11010000 Rm 000000 Rn Rd" with_carry(Add, Condition::AboveOrEqual);
    "adcs" "sf 0 1 11010000 Rm 000000 Rn Rd" two_sources(Flagged(FlagOp::AddWithCarry));
    "sbc" "sf 1 0 11010000 Rm 000000 Rn Rd" with_carry(Sub, Condition::Below);
    "sbcs" "sf 1 1 11010000 Rm 000000 Rn Rd" two_sources(Flagged(FlagOp::SubWithCarry));

    // Conditional compare (register), and (immediate)
    "ccmn" "sf 0 1 11010010 Rm cond 00 Rn 0 nzcv" compare_with_register(FlagOp::Add);
    "ccmp" "sf 1 1 11010010 Rm cond 00 Rn 0 nzcv" compare_with_register(FlagOp::Sub);
    "ccmn" "sf 0 1 11010010 imm5 cond 10 Rn 0 nzcv" compare_with_immediate(FlagOp::Add);
    "ccmp" "sf 1 1 11010010 imm5 cond 10 Rn 0 nzcv" compare_with_immediate(FlagOp::Sub);

    // Conditional select
    "csel" "sf 0 0 11010100 Rm cond 00 Rn Rd" select(Otherwise::Same);
    "csinc" "sf 0 0 11010100 Rm cond 01 Rn Rd" select(Otherwise::Incremented);
    "csinv" "sf 1 0 11010100 Rm cond 00 Rn Rd" select(Otherwise::Inverted);
    "csneg" "sf 1 0 11010100 Rm cond 01 Rn Rd" select(Otherwise::Negated);

    // Data-processing (2 source)
    "udiv" "sf 0 0 11010110 Rm 000010 Rn Rd" two_sources(Plain(Div { signed: false, by_zero: 0 }));
    "sdiv" "sf 0 0 11010110 Rm 000011 Rn Rd" two_sources(Plain(Div { signed: true, by_zero: 0 }));
    "lslv" "sf 0 0 11010110 Rm 001000 Rn Rd" two_sources(Plain(BinaryOp::Shift(Shift::Left)));
    "lsrv" "sf 0 0 11010110 Rm 001001 Rn Rd" two_sources(Plain(BinaryOp::Shift(Shift::Right)));
    "asrv" "sf 0 0 11010110 Rm 001010 Rn Rd" two_sources(Plain(BinaryOp::Shift(Shift::Arithmetic)));
    "rorv" "sf 0 0 11010110 Rm 001011 Rn Rd" two_sources(Plain(BinaryOp::Shift(Shift::RotateRight)));
    "crc32b crc32h crc32w crc32x" "sf 0 0 11010110 Rm 0100 size Rn Rd" checksum(CRC32);
    "crc32cb crc32ch crc32cw crc32cx" "sf 0 0 11010110 Rm 0101 size Rn Rd" checksum(CRC32C);
    "smax" "sf 0 0 11010110 Rm 011000 Rn Rd" extremum(Condition::Greater);
    "umax" "sf 0 0 11010110 Rm 011001 Rn Rd" extremum(Condition::Above);
    "smin" "sf 0 0 11010110 Rm 011010 Rn Rd" extremum(Condition::Less);
    "umin" "sf 0 0 11010110 Rm 011011 Rn Rd" extremum(Condition::Below);

    // Data-processing (1 source)
    "rbit" "sf 1 0 11010110 00000 000000 Rn Rd" one_source(UnaryOp::ReverseBits);
    "rev16" "sf 1 0 11010110 00000 000001 Rn Rd" reverse_in_halfwords();
    "rev" "0 1 0 11010110 00000 000010 Rn Rd" one_source(UnaryOp::SwapBytes);
    "rev32" "1 1 0 11010110 00000 000010 Rn Rd" reverse_in_words();
    "rev" "1 1 0 11010110 00000 000011 Rn Rd" one_source(UnaryOp::SwapBytes);
    "clz" "sf 1 0 11010110 00000 000100 Rn Rd" one_source(UnaryOp::LeadingZeros);
    "cls" "sf 1 0 11010110 00000 000101 Rn Rd" count_leading_signs();
    "ctz" "sf 1 0 11010110 00000 000110 Rn Rd" one_source(UnaryOp::TrailingZeros);
    "cnt" "sf 1 0 11010110 00000 000111 Rn Rd" one_source(UnaryOp::CountOnes);
    "abs" "sf 1 0 11010110 00000 001000 Rn Rd" absolute();

    // Data-processing (3 source). U makes it unsigned. In a high product Ra should be all ones, and is ignored.
    "madd msub" "sf 00 11011 000 Rm o0 Ra Rn Rd" multiply_add();
    "smaddl smsubl umaddl umsubl" "1 00 11011 U 01 Rm o0 Ra Rn Rd" multiply_add_long();
    "smulh" "1 00 11011 0 10 Rm 0 Ra Rn Rd" two_sources(Plain(BinaryOp::MulHigh { signed: true }));
    "umulh" "1 00 11011 1 10 Rm 0 Ra Rn Rd" two_sources(Plain(BinaryOp::MulHigh { signed: false }));
};

/// `DecodeShift`.
const SHIFTS: [Shift; 4] = [Shift::Left, Shift::Right, Shift::Arithmetic, Shift::RotateRight];

#[derive(Clone, Copy)]
enum Operation {
    Plain(BinaryOp),
    Flagged(FlagOp),
}
use Operation::{Flagged, Plain};

/// What a bitfield move does with the other bits of its destination.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rest {
    SignExtended,
    Kept,
    Zeroed,
}

/// What a conditional select makes of Rm.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Otherwise {
    Same,
    Incremented,
    Inverted,
    Negated,
}

fn ones(count: u8) -> u64 {
    u64::MAX >> (64 - count)
}

fn shifted(reg: Reg, shift: Shift, amount: u8) -> Operand {
    if amount == 0 { reg.into() } else { Operand::Shifted(reg, shift, amount) }
}

/// `ExtendReg` of Rm, as `option` says.
pub fn extended_register(i: Instruction, shift: u8) -> Operand {
    match (i.rm().source(), Size::from_log2(i.bits(14, 13))) {
        (reg, Size::B64) => shifted(reg, Shift::Left, shift),
        (reg, size) => Operand::Extended { reg, size, signed: i.bit(15), shift },
    }
}

/// An instruction that sets the flags never writes sp, so `plain_dst` is only for the others.
fn apply(b: &mut Builder, i: Instruction, operation: Operation, plain_dst: Reg, left: Reg, right: Operand) {
    match operation {
        Plain(op) => b.binary(op, i.width(), plain_dst, left, right),
        Flagged(op) => b.flagged(op, i.width().size(), i.rd().destination(), left, right),
    }
}

fn address(b: &mut Builder, i: Instruction, page_bits: u32) {
    let offset = i.signed_bits(23, 5) << 2 | i64::from(i.bits(30, 29));
    b.set(i.rd().destination(), (b.pc as i64 >> page_bits).wrapping_add(offset) << page_bits);
}

fn add_immediate(b: &mut Builder, i: Instruction, operation: Operation) {
    let immediate = i64::from(i.bits(21, 10)) << if i.bit(22) { 12 } else { 0 };
    apply(b, i, operation, i.rd().or_sp(), i.rn().or_sp(), immediate.into());
}

fn extremum_immediate(b: &mut Builder, i: Instruction, wins: Condition) {
    let is_signed = matches!(wins, Condition::Greater | Condition::Less);
    b.set(Reg::T0, if is_signed { i.signed_bits(17, 10) } else { i.bits(17, 10).into() });
    b.choose(wins, i.width(), i.rd().destination(), i.rn().source(), Reg::T0);
}

/// `DecodeBitMasks`: a run of ones, rotated within an element that repeats.
fn logical_immediate(b: &mut Builder, i: Instruction, operation: Operation) -> Option<()> {
    let imms = i.bits(15, 10);
    let element = 1 << (i.bits(22, 22) << 6 | !imms & 63).checked_ilog2()?;
    let run = imms as u8 % element + 1;
    require(run < element && element <= i.width().bits())?;
    let mask = (u64::MAX / ones(element) * ones(run)).rotate_right(i.bits(21, 16));
    apply(b, i, operation, i.rd().or_sp(), i.rn().source(), (mask as i64).into());
    Some(())
}

/// `imm16` in its place, and how far it was shifted.
fn wide_immediate(i: Instruction) -> Option<(i64, u32)> {
    let shift = 16 * i.bits(22, 21);
    (shift < i.width().bits().into()).then(|| (i64::from(i.bits(20, 5)) << shift, shift))
}

fn move_wide(b: &mut Builder, i: Instruction, inverted_bits: i64) -> Option<()> {
    let (value, _) = wide_immediate(i)?;
    b.set_at(i.width(), i.rd().destination(), value ^ inverted_bits);
    Some(())
}

fn move_and_keep(b: &mut Builder, i: Instruction) -> Option<()> {
    let (value, shift) = wide_immediate(i)?;
    merge(b, i, value.into(), 0xffff << shift);
    Some(())
}

fn merge(b: &mut Builder, i: Instruction, src: Operand, mask: u64) {
    let dst = i.rd().destination();
    if dst != Reg::DISCARD {
        b.merge(i.width(), dst, src, mask);
    }
}

/// A six-bit position in a register. N has to equal `sf`.
fn position(i: Instruction, field: u32) -> Option<u8> {
    (i.bit(22) == i.bit(31) && field < i.width().bits().into()).then_some(field as u8)
}

fn bitfield(b: &mut Builder, i: Instruction, rest: Rest) -> Option<()> {
    let immr = position(i, i.bits(21, 16))?;
    let imms = position(i, i.bits(15, 10))?;
    let src = i.rn().source();
    let width = i.width();
    let (from, to) = if imms >= immr { (immr, 0) } else { (0, width.bits() - immr) };
    let length = imms - from + 1;
    if rest == Rest::Kept {
        merge(b, i, shifted(src, Shift::RotateRight, immr), ones(length) << to);
    } else {
        let signed = rest == Rest::SignExtended;
        b.push(Op::Field { width, dst: i.rd().destination(), src, from, length, to, signed });
    }
    Some(())
}

fn extract(b: &mut Builder, i: Instruction) -> Option<()> {
    let amount = position(i, i.bits(15, 10))?;
    let dst = i.rd().destination();
    let [high, low] = [i.rn().source(), i.rm().source()];
    let width = i.width();
    if high == low || amount == 0 {
        b.set_at(width, dst, shifted(low, Shift::RotateRight, amount));
    } else {
        b.set_at(width, Reg::T0, shifted(low, Shift::Right, amount));
        b.binary(Or, width, dst, Reg::T0, shifted(high, Shift::Left, width.bits() - amount));
    }
    Some(())
}

fn shift_kind(i: Instruction) -> Shift {
    SHIFTS[i.bits(23, 22) as usize]
}

fn shifted_register(b: &mut Builder, i: Instruction, operation: Operation) -> Option<()> {
    let amount = i.bits(15, 10) as u8;
    require(amount < i.width().bits())?;
    apply(b, i, operation, i.rd().destination(), i.rn().source(), shifted(i.rm().source(), shift_kind(i), amount));
    Some(())
}

fn add_shifted(b: &mut Builder, i: Instruction, operation: Operation) -> Option<()> {
    require(shift_kind(i) != Shift::RotateRight)?;
    shifted_register(b, i, operation)
}

fn add_extended(b: &mut Builder, i: Instruction, operation: Operation) -> Option<()> {
    let shift = i.bits(12, 10) as u8;
    require(shift <= 4)?;
    apply(b, i, operation, i.rd().or_sp(), i.rn().or_sp(), extended_register(i, shift));
    Some(())
}

/// Adds or subtracts one more where the flags meet `carries`.
fn with_carry(b: &mut Builder, i: Instruction, op: BinaryOp, carries: Condition) {
    b.push(Op::SetIf { dst: Reg::T0, test: Test::Flags(carries) });
    b.add(Reg::T0, Reg::T0, i.rm().source());
    b.binary(op, i.width(), i.rd().destination(), i.rn().source(), Reg::T0);
}

fn compare_with_register(b: &mut Builder, i: Instruction, op: FlagOp) {
    conditional_compare(b, i, op, i.rm().source().into());
}

fn compare_with_immediate(b: &mut Builder, i: Instruction, op: FlagOp) {
    conditional_compare(b, i, op, i64::from(i.bits(20, 16)).into());
}

fn conditional_compare(b: &mut Builder, i: Instruction, op: FlagOp, right: Operand) {
    let left = i.rn().source();
    match i.condition() {
        Some(condition) => b.push(Op::FlaggedIf { condition, op, width: i.width(), left, right, otherwise: i.nzcv() }),
        None => b.flagged(op, i.width().size(), Reg::DISCARD, left, right),
    }
}

fn select(b: &mut Builder, i: Instruction, change: Otherwise) {
    let dst = i.rd().destination();
    let [then, otherwise] = [i.rn().source(), i.rm().source()];
    let Some(condition) = i.condition() else { return b.set_at(i.width(), dst, then) };
    let is_cset = change == Otherwise::Incremented && [then, otherwise] == [Reg::ZERO; 2];
    if is_cset {
        return b.push(Op::SetIf { dst, test: Test::Flags(condition.opposite()) });
    }
    let invert = matches!(change, Otherwise::Inverted | Otherwise::Negated);
    let increment = matches!(change, Otherwise::Incremented | Otherwise::Negated);
    b.push(Op::Select { width: i.width(), dst, test: Test::Flags(condition), then, otherwise, invert, increment });
}

fn two_sources(b: &mut Builder, i: Instruction, operation: Operation) {
    apply(b, i, operation, i.rd().destination(), i.rn().source(), i.rm().source().into());
}

fn checksum(b: &mut Builder, i: Instruction, step: Helper) -> Option<()> {
    let size = Size::from_log2(i.bits(11, 10));
    require((i.width() == Width::Full) == (size == Size::B64))?;
    b.call(step, i.rd().destination(), &[i.rn().source(), i.rm().source()], size.bytes().into());
    Some(())
}

fn extremum(b: &mut Builder, i: Instruction, wins: Condition) {
    b.choose(wins, i.width(), i.rd().destination(), i.rn().source(), i.rm().source());
}

fn one_source(b: &mut Builder, i: Instruction, op: UnaryOp) {
    b.unary(op, i.width(), i.rd().destination(), i.rn().source());
}

fn reverse_in_halfwords(b: &mut Builder, i: Instruction) {
    let src = i.rn().source();
    b.binary(BinaryOp::Shift(Shift::Right), i.width(), Reg::T0, src, 8);
    b.set(Reg::T1, shifted(src, Shift::Left, 8));
    b.merge(i.width(), Reg::T1, Reg::T0.into(), 0x00ff_00ff_00ff_00ff);
    b.set(i.rd().destination(), Reg::T1);
}

fn reverse_in_words(b: &mut Builder, i: Instruction) {
    let dst = i.rd().destination();
    b.unary(UnaryOp::SwapBytes, Width::Full, dst, i.rn().source());
    b.set(dst, shifted(dst, Shift::RotateRight, 32));
}

fn count_leading_signs(b: &mut Builder, i: Instruction) {
    let src = i.rn().source();
    b.binary(Xor, i.width(), Reg::T0, src, shifted(src, Shift::Arithmetic, 1));
    b.unary(UnaryOp::LeadingZeros, i.width(), Reg::T0, Reg::T0);
    b.add(i.rd().destination(), Reg::T0, -1);
}

fn absolute(b: &mut Builder, i: Instruction) {
    b.binary(Sub, i.width(), Reg::T0, Reg::ZERO, i.rn().source());
    b.choose(Condition::Greater, i.width(), i.rd().destination(), i.rn().source(), Reg::T0);
}

fn multiply_add(b: &mut Builder, i: Instruction) {
    accumulate_product(b, i, Operand::from);
}

fn multiply_add_long(b: &mut Builder, i: Instruction) {
    accumulate_product(b, i, |factor| Operand::extended(factor, Size::B32, !i.bit(23)));
}

/// `o0` makes it subtract.
fn accumulate_product(b: &mut Builder, i: Instruction, factor: impl Fn(Reg) -> Operand) {
    let [left, right] = [i.rn().source(), i.rm().source()].map(factor);
    let dst = i.rd().destination();
    b.push(Op::MulAdd { width: i.width(), dst, addend: i.ra().source(), left, right, subtract: i.bit(15) });
}
