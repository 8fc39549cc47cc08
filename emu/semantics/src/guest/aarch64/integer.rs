//! Integer data processing.

use super::{condition, crypto, destination, or_sp, source, width_of};
use crate::{
    guest::{Bits, require},
    ir::{BinaryOp as B, Builder, Condition, FlagOp, Op, Operand, Reg, Shift, Size, Test, UnaryOp, Width},
};

const SHIFTS: [Shift; 4] = [Shift::Left, Shift::Right, Shift::Arithmetic, Shift::RotateRight];

fn width(word: u32) -> Width {
    width_of(word.bit(31))
}

fn ones(count: u8) -> u64 {
    u64::MAX >> (64 - count)
}

fn shifted(reg: Reg, shift: Shift, amount: u8) -> Operand {
    if amount == 0 { reg.into() } else { Operand::Shifted(reg, shift, amount) }
}

/// The register at bit 16, extended as bits 15 to 13 say.
pub fn extended_register(word: u32, shift: u8) -> Operand {
    match (source(word, 16), Size::from_log2(word.bits(14, 13))) {
        (reg, Size::B64) => shifted(reg, Shift::Left, shift),
        (reg, size) => Operand::Extended { reg, size, signed: word.bit(15), shift },
    }
}

fn add_or_subtract(b: &mut Builder, word: u32, dst: Reg, left: Reg, right: Operand) {
    if word.bit(29) {
        let op = if word.bit(30) { FlagOp::Sub } else { FlagOp::Add };
        b.push(Op::Flagged(crate::ir::Flagged::new(op, width(word).size(), destination(word, 0), left, right)));
    } else {
        b.binary(if word.bit(30) { B::Sub } else { B::Add }, width(word), dst, left, right);
    }
}

fn logical(b: &mut Builder, word: u32, dst: Reg, right: Operand, inverted: bool) {
    let (left, ops) =
        (source(word, 5), if inverted { [B::AndNot, B::OrNot, B::XorNot] } else { [B::And, B::Or, B::Xor] });
    if let Some(&op) = ops.get(word.bits(30, 29) as usize) {
        return b.binary(op, width(word), dst, left, right);
    }
    let op = if inverted { FlagOp::AndNot } else { FlagOp::And };
    b.push(Op::Flagged(crate::ir::Flagged::new(op, width(word).size(), destination(word, 0), left, right)));
}

/// A run of ones, rotated within an element that repeats.
fn bitmask(word: u32) -> Option<u64> {
    let element = 1 << (word.bits(22, 22) << 6 | !word.bits(15, 10) & 63).checked_ilog2()?;
    let run = word.bits(15, 10) as u8 % element + 1;
    require(run < element && element <= width(word).bits())?;
    Some((u64::MAX / ones(element) * ones(run)).rotate_right(word.bits(21, 16)))
}

pub fn with_immediate(b: &mut Builder, word: u32) -> Option<()> {
    let (dst, width) = (destination(word, 0), width(word));
    match word.bits(25, 23) {
        0 | 1 => {
            let (offset, page_bits) =
                (word.signed_bits(23, 5) << 2 | i64::from(word.bits(30, 29)), word.bits(31, 31) * 12);
            b.set(dst, ((b.pc as i64 >> page_bits).wrapping_add(offset)) << page_bits);
        }
        2 => {
            let immediate = i64::from(word.bits(21, 10)) << (word.bits(22, 22) * 12);
            add_or_subtract(b, word, or_sp(word, 0), or_sp(word, 5), immediate.into());
        }
        4 => logical(b, word, or_sp(word, 0), (bitmask(word)? as i64).into(), false),
        5 => {
            let shift = word.bits(22, 21) * 16;
            let value = i64::from(word.bits(20, 5)) << shift;
            require(shift < width.bits().into())?;
            match word.bits(30, 29) {
                0 => b.set_at(width, dst, !value),
                2 => b.set_at(width, dst, value),
                3 => b.merge(width, dst, value.into(), 0xffff << shift),
                _ => return None,
            }
        }
        6 | 7 => {
            require(word.bit(22) == word.bit(31) && word.bits(15, 10).max(word.bits(21, 16)) < width.bits().into())?;
            if word.bit(23) { extract(b, word)? } else { bitfield(b, word)? }
        }
        _ => return None,
    }
    Some(())
}

fn bitfield(b: &mut Builder, word: u32) -> Option<()> {
    let (dst, src, width) = (destination(word, 0), source(word, 5), width(word));
    let (rotation, top) = (word.bits(21, 16) as u8, word.bits(15, 10) as u8);
    let (from, to) = if top >= rotation { (rotation, 0) } else { (0, width.bits() - rotation) };
    let length = top - from + 1;
    match word.bits(30, 29) {
        1 => b.merge(width, dst, shifted(src, Shift::RotateRight, rotation), ones(length) << to),
        3 => return None,
        opc => b.push(Op::Field { width, dst, src, from, length, to, signed: opc == 0 }),
    }
    Some(())
}

fn extract(b: &mut Builder, word: u32) -> Option<()> {
    require(word.bits(30, 29) == 0 && !word.bit(21))?;
    let (dst, high, low, width) = (destination(word, 0), source(word, 5), source(word, 16), width(word));
    let amount = word.bits(15, 10) as u8;
    if high == low || amount == 0 {
        b.set_at(width, dst, shifted(low, Shift::RotateRight, amount));
    } else {
        b.set_at(width, Reg::T0, shifted(low, Shift::Right, amount));
        b.binary(B::Or, width, dst, Reg::T0, shifted(high, Shift::Left, width.bits() - amount));
    }
    Some(())
}

pub fn with_registers(b: &mut Builder, word: u32) -> Option<()> {
    let (dst, left, amount) = (destination(word, 0), source(word, 5), word.bits(15, 10) as u8);
    let shift = SHIFTS[word.bits(23, 22) as usize];
    let right = (amount < width(word).bits()).then(|| shifted(source(word, 16), shift, amount));
    match (word.bit(28), word.bits(24, 21)) {
        (false, ..8) => logical(b, word, dst, right?, word.bit(21)),
        (false, 8 | 10 | 12) => add_or_subtract(b, word, dst, left, right?),
        (false, 9) if amount & 7 <= 4 => {
            add_or_subtract(b, word, or_sp(word, 0), or_sp(word, 5), extended_register(word, amount & 7));
        }
        (true, 0) if amount == 0 => with_carry(b, word),
        (true, 2) if word & 0x2000_0410 == 0x2000_0000 => conditional_compare(b, word),
        (true, 4) if word & 0x2000_0800 == 0 => conditional_select(b, word),
        (true, 6) if word.bits(30, 29) == 0 => two_sources(b, word)?,
        (true, 6) if word.bits(30, 29) == 2 && word.number(16) == 0 => one_source(b, word)?,
        (true, 8..) if word.bits(30, 29) == 0 => three_sources(b, word)?,
        _ => return None,
    }
    Some(())
}

fn with_carry(b: &mut Builder, word: u32) {
    let (dst, left, right, width) = (destination(word, 0), source(word, 5), source(word, 16), width(word));
    if word.bit(29) {
        let op = if word.bit(30) { FlagOp::SubWithCarry } else { FlagOp::AddWithCarry };
        return b.push(Op::Flagged(crate::ir::Flagged::new(op, width.size(), dst, left, right)));
    }
    let (op, carry) = if word.bit(30) { (B::Sub, Condition::Below) } else { (B::Add, Condition::AboveOrEqual) };
    b.push(Op::SetIf { dst: Reg::T0, test: Test::Flags(carry) });
    b.add(Reg::T0, Reg::T0, right);
    b.binary(op, width, dst, left, Reg::T0);
}

fn conditional_compare(b: &mut Builder, word: u32) {
    let (op, width, left) = (if word.bit(30) { FlagOp::Sub } else { FlagOp::Add }, width(word), source(word, 5));
    let right: Operand = if word.bit(11) { i64::from(word.number(16)).into() } else { source(word, 16).into() };
    b.push(match condition(word.bits(15, 12)) {
        Some(condition) => Op::FlaggedIf { condition, op, width, left, right, otherwise: word.bits(3, 0) as u8 },
        None => Op::Flagged(crate::ir::Flagged::new(op, width.size(), Reg::DISCARD, left, right)),
    });
}

fn conditional_select(b: &mut Builder, word: u32) {
    let (dst, then, otherwise, width) = (destination(word, 0), source(word, 5), source(word, 16), width(word));
    let (code, invert, increment) = (word.bits(15, 12), word.bit(30), word.bit(10));
    match (condition(code), condition(code ^ 1)) {
        (_, Some(opposite)) if (then, otherwise, invert, increment) == (Reg::ZERO, Reg::ZERO, false, true) => {
            b.push(Op::SetIf { dst, test: Test::Flags(opposite) });
        }
        (Some(holds), _) => {
            b.push(Op::Select { width, dst, test: Test::Flags(holds), then, otherwise, invert, increment })
        }
        (None, _) => b.set_at(width, dst, then),
    }
}

fn two_sources(b: &mut Builder, word: u32) -> Option<()> {
    let op = match word.bits(15, 10) {
        2 | 3 => B::Div { signed: word.bit(10), by_zero: 0 },
        8..=11 => B::Shift(SHIFTS[word.bits(11, 10) as usize]),
        16..=23 => return crypto::checksum(b, word),
        _ => return None,
    };
    b.binary(op, width(word), destination(word, 0), source(word, 5), source(word, 16));
    Some(())
}

fn one_source(b: &mut Builder, word: u32) -> Option<()> {
    let (dst, src, width) = (destination(word, 0), source(word, 5), width(word));
    match (word.bits(15, 10), word.bit(31)) {
        (0, _) => b.unary(UnaryOp::ReverseBits, width, dst, src),
        (1, _) => {
            b.binary(B::Shift(Shift::Right), width, Reg::T0, src, 8);
            b.set(Reg::T1, shifted(src, Shift::Left, 8));
            b.merge(width, Reg::T1, Reg::T0.into(), 0x00ff_00ff_00ff_00ff);
            b.set(dst, Reg::T1);
        }
        (2, false) | (3, true) => b.unary(UnaryOp::SwapBytes, width, dst, src),
        (2, true) => {
            b.unary(UnaryOp::SwapBytes, width, dst, src);
            b.set(dst, shifted(dst, Shift::RotateRight, 32));
        }
        (4, _) => b.unary(UnaryOp::LeadingZeros, width, dst, src),
        (5, _) => {
            b.binary(B::Xor, width, dst, src, shifted(src, Shift::Arithmetic, 1));
            b.unary(UnaryOp::LeadingZeros, width, dst, dst);
            b.add(dst, dst, -1);
        }
        _ => return None,
    }
    Some(())
}

fn three_sources(b: &mut Builder, word: u32) -> Option<()> {
    let (dst, factors, signed) = (destination(word, 0), [source(word, 5), source(word, 16)], !word.bit(23));
    let [left, right] = match (word.bits(23, 21), word.bit(31)) {
        (0, _) => factors.map(Operand::from),
        (1 | 5, true) => factors.map(|factor| Operand::extended(factor, Size::B32, signed)),
        (2 | 6, true) if !word.bit(15) => {
            b.binary(B::MulHigh { signed }, Width::Full, dst, factors[0], factors[1]);
            return Some(());
        }
        _ => return None,
    };
    b.push(Op::MulAdd { width: width(word), dst, addend: source(word, 10), left, right, subtract: word.bit(15) });
    Some(())
}

/// FEAT_CSSC.
pub fn short_compare_or_count(b: &mut Builder, word: u32) -> Option<()> {
    let (dst, src, width) = (destination(word, 0), source(word, 5), width(word));
    let choose = |b: &mut Builder, choice: u32, other| {
        let condition = [Condition::Greater, Condition::Above, Condition::Less, Condition::Below][choice as usize];
        b.choose(condition, width, dst, src, other);
    };
    match word & 0x7fff_fc00 {
        0x5ac0_1800 => b.unary(UnaryOp::TrailingZeros, width, dst, src),
        0x5ac0_1c00 => b.unary(UnaryOp::CountOnes, width, dst, src),
        0x5ac0_2000 => {
            b.binary(B::Sub, width, Reg::T0, Reg::ZERO, src);
            choose(b, 0, Reg::T0);
        }
        _ if word & 0x7fe0_f000 == 0x1ac0_6000 => choose(b, word.bits(11, 10), source(word, 16)),
        _ if word & 0x7ff0_0000 == 0x11c0_0000 => {
            b.set(Reg::T0, if word.bit(18) { word.bits(17, 10).into() } else { word.signed_bits(17, 10) });
            choose(b, word.bits(19, 18), Reg::T0);
        }
        _ => return None,
    }
    Some(())
}
