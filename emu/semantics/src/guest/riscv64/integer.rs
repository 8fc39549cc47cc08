//! Integer arithmetic: I, M, Zba, Zbb, Zbs and Zicond.

use super::{funct3, rd, rs1, rs2};
use crate::{
    guest::{Bits, require},
    ir::{BinaryOp as B, Builder, Condition, Op, Operand, Reg, Shift, Size, Test, UnaryOp, Width},
};

/// The opcodes that end in `w` differ in one bit.
fn width(word: u32) -> Width {
    if word.bit(3) { Width::Signed32 } else { Width::Full }
}

fn unsigned_word(reg: Reg, shift: u8) -> Operand {
    Operand::Extended { reg, size: Size::B32, signed: false, shift }
}

pub fn with_immediate(b: &mut Builder, word: u32) -> Option<()> {
    let (dst, src, width, full) = (rd(word), rs1(word), width(word), !word.bit(3));
    let (immediate, amount) = (word.signed_bits(31, 20), word.bits(25, 20));
    match (funct3(word), word.bits(31, 20)) {
        (1, 0x600) => b.unary(UnaryOp::LeadingZeros, width, dst, src),
        (1, 0x601) => b.unary(UnaryOp::TrailingZeros, width, dst, src),
        (1, 0x602) => b.unary(UnaryOp::CountOnes, width, dst, src),
        (1, 0x604 | 0x605) if full => b.set(dst, Operand::extended(src, Size::from_log2(amount), true)),
        (1, 0x080..=0x0bf) if !full => b.set(dst, unsigned_word(src, amount as u8)),
        (5, 0x6b8) if full => b.unary(UnaryOp::SwapBytes, width, dst, src),
        (5, 0x287) if full => spread_bytes(b, dst, src),
        (1 | 5, _) => {
            require(amount < width.bits().into())?;
            shift(b, word, word.bits(31, 26) << 1, i64::from(amount).into())?;
        }
        _ => basic(b, word, immediate.into())?,
    }
    Some(())
}

/// `orc.b`: a bit for each byte that isn't zero, times 255.
fn spread_bytes(b: &mut Builder, dst: Reg, src: Reg) {
    const LOW_BITS: i64 = 0x7f7f_7f7f_7f7f_7f7f;
    b.and(Reg::T0, src, LOW_BITS);
    b.add(Reg::T0, Reg::T0, LOW_BITS);
    b.or(Reg::T0, Reg::T0, src);
    b.and(Reg::T0, Reg::T0, !LOW_BITS);
    b.set(Reg::T0, Operand::Shifted(Reg::T0, Shift::Right, 7));
    b.binary(B::Mul, Width::Full, dst, Reg::T0, 0xff);
}

/// What has the same `funct3` with an immediate and with a register.
fn basic(b: &mut Builder, word: u32, right: Operand) -> Option<()> {
    let (dst, left) = (rd(word), rs1(word));
    require(funct3(word) == 0 || !word.bit(3))?;
    match funct3(word) {
        0 => b.binary(B::Add, width(word), dst, left, right),
        2 => b.push(Op::SetIf { dst, test: Test::compare(left, Condition::Less, right) }),
        3 => b.push(Op::SetIf { dst, test: Test::compare(left, Condition::Below, right) }),
        4 => b.binary(B::Xor, Width::Full, dst, left, right),
        6 => b.or(dst, left, right),
        _ => b.and(dst, left, right),
    }
    Some(())
}

/// Shifts, rotations and operations on single bits.
fn shift(b: &mut Builder, word: u32, funct7: u32, amount: Operand) -> Option<()> {
    let (dst, src, full) = (rd(word), rs1(word), !word.bit(3));
    let mut by = |shift, dst, src| b.binary(B::Shift(shift), width(word), dst, src, amount);
    match (funct7, funct3(word)) {
        (0x00, 1) => by(Shift::Left, dst, src),
        (0x00, 5) => by(Shift::Right, dst, src),
        (0x20, 5) => by(Shift::Arithmetic, dst, src),
        (0x30, 5) => by(Shift::RotateRight, dst, src),
        (0x30, 1) if word.bit(5) => by(Shift::RotateLeft, dst, src),
        (0x24, 5) if full => {
            by(Shift::Right, dst, src);
            b.and(dst, dst, 1);
        }
        (0x14 | 0x24 | 0x34, 1) if full => {
            let bit = if let Operand::Imm(amount) = amount {
                Operand::Imm(1 << amount)
            } else {
                b.set(Reg::T0, 1);
                b.binary(B::Shift(Shift::Left), Width::Full, Reg::T0, Reg::T0, amount);
                Reg::T0.into()
            };
            b.binary([B::Or, B::AndNot, B::Xor][funct7 as usize / 16 - 1], Width::Full, dst, src, bit);
        }
        _ => return None,
    }
    Some(())
}

pub fn with_register(b: &mut Builder, word: u32) -> Option<()> {
    let (dst, left, right, width, full) = (rd(word), rs1(word), rs2(word), width(word), !word.bit(3));
    match (word.bits(31, 25), funct3(word)) {
        (0x01, _) => multiply_or_divide(b, word)?,
        (0x05, choice @ 4..) if full => {
            let conditions = [Condition::Less, Condition::Below, Condition::Greater, Condition::Above];
            b.choose(conditions[choice as usize - 4], width, dst, left, right);
        }
        (0x07, 5) if full => b.select(dst, Test::compare(right, Condition::NotEqual, 0), left, Reg::ZERO),
        (0x07, 7) if full => b.select(dst, Test::compare(right, Condition::Equal, 0), left, Reg::ZERO),
        (funct7, 1 | 5) => shift(b, word, funct7, right.into())?,
        (0x00, _) => basic(b, word, right.into())?,
        (0x20, 0) => b.binary(B::Sub, width, dst, left, right),
        (0x20, 4) if full => b.binary(B::XorNot, width, dst, left, right),
        (0x20, 6) if full => b.binary(B::OrNot, width, dst, left, right),
        (0x20, 7) if full => b.binary(B::AndNot, width, dst, left, right),
        (0x10, twice @ (2 | 4 | 6)) if full => b.add(dst, right, Operand::Shifted(left, Shift::Left, twice as u8 / 2)),
        (0x10, twice @ (2 | 4 | 6)) | (0x04, twice @ 0) if !full => {
            b.add(dst, right, unsigned_word(left, twice as u8 / 2));
        }
        (0x04, 4) if !full && right == Reg::ZERO => b.and(dst, left, 0xffff),
        _ => return None,
    }
    Some(())
}

fn multiply_or_divide(b: &mut Builder, word: u32) -> Option<()> {
    let (dst, left, right, signed) = (rd(word), rs1(word), rs2(word), !word.bit(12));
    let op = match funct3(word) {
        0 => B::Mul,
        1..=3 if word.bit(3) => return None,
        1 | 3 => B::MulHigh { signed: !word.bit(13) },
        // mulhsu: the unsigned product is too large by the right operand where the left one is negative.
        2 => {
            b.and(Reg::T0, right, Operand::Shifted(left, Shift::Arithmetic, 63));
            b.binary(B::MulHigh { signed: false }, Width::Full, Reg::T1, left, right);
            b.binary(B::Sub, Width::Full, dst, Reg::T1, Reg::T0);
            return Some(());
        }
        4 | 5 => B::Div { signed, by_zero: -1 },
        _ => B::Rem { signed },
    };
    b.binary(op, width(word), dst, left, right);
    Some(())
}
